// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opens endpoints, and waits for their completions. */

#include <sched.h>
#include <time.h>

#include "fixture.h"

struct end *a, *b;
static struct end *ends[8];

void expect_at(const char *file, int line, const char *what, long long got, long long wanted)
{
	if (got == wanted)
		return;
	printf("# %s:%d: %s is %lld, not %lld\n", file, line, what, got, wanted);
	exit(1);
}

struct fi_info *hints_for(struct options options)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = options.caps ?: ALL_CAPS;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("skiff");
	hints->domain_attr->mr_mode = options.mr_mode;
	hints->domain_attr->data_progress = options.progress;
	hints->rx_attr->total_buffered_recv = options.buffered;
	return hints;
}

static struct fid_cq *open_cq(struct end *end, uint64_t flags)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct fid_cq *cq;

	MUST(fi_cq_open(end->domain, &attr, &cq, NULL));
	MUST(fi_ep_bind(end->ep, &cq->fid, flags));
	return cq;
}

static void bind_cntrs(struct end *end, enum fi_cntr_events events)
{
	static const uint64_t flags[] = { FI_SEND,  FI_RECV,	    FI_READ,
					  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };
	struct fi_cntr_attr attr = { .events = events, .wait_obj = FI_WAIT_FD };

	for (int i = 0; i < DIRECTIONS; i++) {
		MUST(fi_cntr_open(end->domain, &attr, &end->cntrs[i], NULL));
		MUST(fi_ep_bind(end->ep, &end->cntrs[i]->fid, flags[i]));
	}
}

struct end *open_end(struct options options)
{
	uint64_t selective = options.selective ? FI_SELECTIVE_COMPLETION : 0;
	const char *address = getenv(options.second ? "B_IP" : "A_IP");
	struct fi_info *hints = hints_for(options);
	struct end *end = calloc(1, sizeof(*end));
	size_t length = sizeof(end->name), slot = 0;

	MUST(fi_getinfo(FI_VERSION(1, 17), address, NULL, FI_SOURCE, hints, &end->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(end->info->fabric_attr, &end->fabric, NULL));
	MUST(fi_domain(end->fabric, end->info, &end->domain, NULL));
	MUST(fi_av_open(end->domain,
			&(struct fi_av_attr){ .type = options.second ? FI_AV_MAP : FI_AV_TABLE },
			&end->av, NULL));
	MUST(fi_endpoint(end->domain, end->info, &end->ep, NULL));
	MUST(fi_ep_bind(end->ep, &end->av->fid, 0));
	end->tx = open_cq(end, FI_TRANSMIT | selective);
	end->rx = open_cq(end, FI_RECV | selective);
	if (options.counted)
		bind_cntrs(end, options.events);
	if (options.name)
		MUST(fi_setname(&end->ep->fid, (void *)options.name, end->info->src_addrlen));
	MUST(fi_enable(end->ep));
	MUST(fi_getname(&end->ep->fid, end->name, &length));
	while (ends[slot])
		slot++;
	ends[slot] = end;
	return end;
}

void close_end(struct end *end)
{
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (ends[i] == end)
			ends[i] = NULL;
	EXPECT(fi_close(&end->tx->fid), -FI_EBUSY);
	MUST(fi_close(&end->ep->fid));
	for (int i = 0; i < DIRECTIONS && end->cntrs[i]; i++)
		MUST(fi_close(&end->cntrs[i]->fid));
	MUST(fi_close(&end->tx->fid));
	MUST(fi_close(&end->rx->fid));
	MUST(fi_close(&end->av->fid));
	MUST(fi_close(&end->domain->fid));
	MUST(fi_close(&end->fabric->fid));
	fi_freeinfo(end->info);
	free(end);
}

fi_addr_t meet(struct end *end, const void *name)
{
	fi_addr_t addr;

	EXPECT(fi_av_insert(end->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

void open_pair(struct options options)
{
	a = open_end(options);
	options.second = true;
	b = open_end(options);
	a->peer = meet(a, b->name);
	b->peer = meet(b, a->name);
}

/* It adds one to A's count of sends, and to B's of receives. */
void connect_pair(void)
{
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	POST(fi_send(a->ep, NULL, 0, NULL, a->peer, NULL));
	expect_completion(a->tx, NULL, 0);
	expect_completion(b->rx, NULL, 0);
}

struct fid_cntr *open_cntr(struct end *end)
{
	struct fid_cntr *cntr;

	MUST(fi_cntr_open(end->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC }, &cntr,
			  NULL));
	return cntr;
}

struct fid_mr *expose(struct end *end, void *buffer, size_t length, uint64_t key)
{
	struct fid_mr *mr;

	MUST(fi_mr_reg(end->domain, buffer, length, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0,
		       &mr, NULL));
	return mr;
}

/* The pause lets the guest's one CPU run the threads that connect, and the device's page faults. */
void let_all_progress(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (ends[i])
			fi_cq_read(ends[i]->tx, NULL, 0);
	nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL);
}

struct fi_cq_err_entry next_completion(struct fid_cq *cq, fi_addr_t *sender)
{
	struct fi_cq_err_entry entry = {};
	ssize_t result;

	while ((result = fi_cq_readfrom(cq, &entry, 1, sender)) == -FI_EAGAIN)
		let_all_progress();
	EXPECT(result == -FI_EAVAIL ? fi_cq_readerr(cq, &entry, 0) : result, 1);
	return entry;
}

struct fi_cq_err_entry expect_completion(struct fid_cq *cq, void *context, int err)
{
	struct fi_cq_err_entry entry = next_completion(cq, &(fi_addr_t){ 0 });

	EXPECT(entry.err, err);
	EXPECT(entry.op_context, context);
	return entry;
}

void expect_none(struct fid_cq *cq)
{
	for (int i = 0; i < 20; i++)
		let_all_progress();
	EXPECT(fi_cq_read(cq, &(struct fi_cq_tagged_entry){}, 1), -FI_EAGAIN);
}

void await_count(struct fid_cntr *cntr, uint64_t count)
{
	while (fi_cntr_read(cntr) < count)
		let_all_progress();
	EXPECT(fi_cntr_read(cntr), count);
}

static unsigned char byte_at(size_t place, int seed)
{
	return place * 7 + (place >> 8) + seed * 31 + 1;
}

void *pattern(size_t length, int seed)
{
	unsigned char *data = malloc(length + 1);

	for (size_t i = 0; i < length; i++)
		data[i] = byte_at(i, seed);
	return data;
}

void expect_pattern(const void *data, size_t length, int seed)
{
	size_t same = 0;

	while (same < length && ((const unsigned char *)data)[same] == byte_at(same, seed))
		same++;
	EXPECT(same, length);
}
