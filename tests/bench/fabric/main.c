// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The cost of libfabric's operations, with one thread at both ends.
 *
 *	bench-fabric A_ADDRESS B_ADDRESS PROVIDER/OPERATION:NUMBER...
 *
 * PROVIDER is skiff, rxm or tcp. OPERATION is "tag", a message of NUMBER bytes with its receive and
 * both completions; "fetch-add"; or "peers", an 8-byte message to an endpoint that has so many
 * peers and a receive for each. It prints lines of "LABEL[/memory] VALUE", in nanoseconds or in
 * bytes.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include "../profiler/marks.h"

#define WARM_ROUNDS 300
#define ROUNDS 200
/* The kernel frees what set-up has left at a time of its own, which spoils one sample. */
#define SAMPLES 5
#define MUST(call) must(#call, call)
/* A provider may refuse a post until it has connected. */
#define POST(call)                                      \
	do {                                            \
		ssize_t result;                         \
		while ((result = (call)) == -FI_EAGAIN) \
			stir();                         \
		must(#call, result);                    \
	} while (0)

struct end {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	unsigned int completions;
};

static struct end a, b;
static size_t size;
static uint64_t outgoing[8192], incoming[8192], cell, round_number;
static struct fid_mr *cell_mr;

static void must(const char *call, ssize_t result)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror(-result));
}

static void open_domain(struct end *end, const char *provider, const char *address)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = FI_TAGGED | FI_DIRECTED_RECV | FI_ATOMIC;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	MUST(fi_getinfo(FI_VERSION(1, 17), address, NULL, FI_SOURCE, hints, &end->info));
	MUST(fi_fabric(end->info->fabric_attr, &end->fabric, NULL));
	MUST(fi_domain(end->fabric, end->info, &end->domain, NULL));
	MUST(fi_av_open(end->domain, &(struct fi_av_attr){}, &end->av, NULL));
	MUST(fi_cq_open(end->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
			&end->cq, NULL));
	fi_freeinfo(hints);
}

static void open_endpoint(struct end *end)
{
	MUST(fi_endpoint(end->domain, end->info, &end->ep, NULL));
	MUST(fi_ep_bind(end->ep, &end->av->fid, 0));
	MUST(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(end->ep));
}

static fi_addr_t meet(struct end *end, const struct end *other)
{
	char name[64];
	fi_addr_t addr;

	MUST(fi_getname(&other->ep->fid, name, &(size_t){ sizeof(name) }));
	MUST(fi_av_insert(end->av, name, 1, &addr, 0, NULL));
	return addr;
}

static void poll_once(struct end *end)
{
	struct fi_cq_tagged_entry entry;
	ssize_t result = fi_cq_read(end->cq, &entry, 1);

	if (result != -FI_EAGAIN)
		must("fi_cq_read", result);
	end->completions += result == 1;
}

static void stir(void)
{
	poll_once(&b);
	poll_once(&a);
	usleep(100);
}

/* The other end is polled only if this one has to wait, as it may have to do the work. */
static void await(struct end *end, struct end *other)
{
	for (int polls = 0; !end->completions; polls++) {
		if (polls)
			poll_once(other);
		if (polls > 8)
			sched_yield();
		poll_once(end);
	}
	end->completions--;
}

static void tagged_message(void)
{
	size_t last = size / sizeof(*outgoing) - 1;

	outgoing[0] = ++round_number;
	outgoing[last] = round_number;
	POST(fi_trecv(b.ep, incoming, size, NULL, b.peer, 1, 0, NULL));
	POST(fi_tsend(a.ep, outgoing, size, NULL, a.peer, 1, NULL));
	await(&b, &a);
	await(&a, &b);
	if (incoming[0] != round_number || incoming[last] != round_number)
		errx(1, "a message's data is wrong");
}

static void fetch_add(void)
{
	uint64_t addr = b.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)&cell : 0;
	uint64_t one = 1, old;

	POST(fi_fetch_atomic(a.ep, &one, 1, NULL, &old, NULL, a.peer, addr, fi_mr_key(cell_mr),
			     FI_UINT64, FI_SUM, NULL));
	await(&a, &b);
	if (old != round_number++)
		errx(1, "a fetched value is wrong");
}

static double free_bytes(void)
{
	return (double)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

/* They share a domain. Both ends of each connection are on this host, and pay alike for it. */
static void add_peers(const char *label, const char *provider, const char *address, size_t count)
{
	struct fid_ep **eps = calloc(count, sizeof(*eps));
	fi_addr_t *addrs = calloc(count, sizeof(*addrs));
	struct end others = {};
	double before;

	open_domain(&others, provider, address);
	for (size_t i = 0; i < count; i++) {
		open_endpoint(&others);
		eps[i] = others.ep;
		addrs[i] = meet(&b, &others);
	}
	others.peer = meet(&others, &b);
	before = free_bytes();
	for (size_t i = 0; i < count; i++) {
		POST(fi_trecv(b.ep, NULL, 0, NULL, addrs[i], 2, 0, NULL));
		POST(fi_tinject(eps[i], NULL, 0, others.peer, 2));
		while (!b.completions)
			stir();
		b.completions--;
		POST(fi_trecv(b.ep, NULL, 0, NULL, addrs[i], 1, 0, NULL));
	}
	printf("%s/memory %.0f\n", label, (before - free_bytes()) / count / 2);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static void measure(const char *label, void (*operation)(void))
{
	double times[SAMPLES + 1];

	for (int round = 0; round < WARM_ROUNDS; round++)
		operation();
	mark(MARK_FORGET);
	mark(MARK_OPEN);
	times[0] = now();
	for (int sample = 1; sample <= SAMPLES; sample++) {
		for (int round = 0; round < ROUNDS; round++)
			operation();
		times[sample] = now();
	}
	profile_row(label, SAMPLES * ROUNDS);
	for (int sample = 1; sample <= SAMPLES; sample++)
		printf("%s %.4f\n", label, (times[sample] - times[sample - 1]) / ROUNDS);
}

/* The endpoints of earlier labels are left open, and idle. */
static void run(const char *label, char *const *addresses)
{
	char name[16], operation[16], provider[32];
	size_t number;

	if (sscanf(label, "%15[a-z]/%15[a-z-]:%zu", name, operation, &number) != 3 || !number)
		errx(2, "%s is not PROVIDER/OPERATION:NUMBER", label);
	size = strcmp(operation, "tag") ? sizeof(cell) : number;
	if (size < sizeof(*outgoing) || size > sizeof(outgoing))
		errx(2, "%s: a message has 8 to %zu bytes", label, sizeof(outgoing));
	snprintf(provider, sizeof(provider), "%s%s", strcmp(name, "rxm") ? name : "verbs",
		 strcmp(name, "skiff") ? ";ofi_rxm" : "");
	open_domain(&a, provider, addresses[0]);
	open_domain(&b, provider, addresses[1]);
	open_endpoint(&a);
	open_endpoint(&b);
	a.peer = meet(&a, &b);
	b.peer = meet(&b, &a);
	cell = 0;
	round_number = 0;
	MUST(fi_mr_reg(b.domain, &cell, sizeof(cell), FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0,
		       &cell_mr, NULL));
	if (!strcmp(operation, "peers") && number > 1)
		add_peers(label, provider, addresses[0], number - 1);
	measure(label, strcmp(operation, "fetch-add") ? tagged_message : fetch_add);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: bench-fabric A_ADDRESS B_ADDRESS PROVIDER/OPERATION:NUMBER...");
	for (int i = 3; i < argc; i++)
		run(argv[i], argv + 1);
	return 0;
}
