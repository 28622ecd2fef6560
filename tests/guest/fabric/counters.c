// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counters, waiting, triggered operations and deferred work. */

#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fixture.h"

#define EVENTS_BYTES 1

static uint64_t cells[8];

/* Three sends, of which one is a rendezvous and one unexpected; two reads; and three writes. */
static void do_one_of_each(void)
{
	char *data = pattern(100 * KIB, 0), *buffer = malloc(100 * KIB);
	uint64_t word = 1;

	expose(b, cells, sizeof(cells), 1);
	POST(fi_trecv(b->ep, buffer, 100 * KIB, NULL, b->peer, 1, 0, NULL));
	POST(fi_recv(b->ep, buffer, 10, NULL, b->peer, NULL));
	POST(fi_tsend(a->ep, data, 100 * KIB, NULL, a->peer, 1, NULL));
	POST(fi_inject(a->ep, data, 10, a->peer));
	POST(fi_tsend(a->ep, data, 200, NULL, a->peer, 2, NULL));
	POST(fi_read(a->ep, buffer, 16, NULL, a->peer, 0, 1, NULL));
	POST(fi_fetch_atomic(a->ep, &word, 1, NULL, buffer, NULL, a->peer, 0, 1, FI_UINT64, FI_SUM,
			     NULL));
	POST(fi_inject_write(a->ep, data, 4, a->peer, 8, 1));
	POST(fi_write(a->ep, data, 32, NULL, a->peer, 8, 1, NULL));
	POST(fi_atomic(a->ep, &word, 1, NULL, a->peer, 0, 1, FI_UINT64, FI_SUM, NULL));
	for (int i = 0; i < 6; i++)
		expect_completion(a->tx, NULL, 0);
	POST(fi_trecv(b->ep, buffer, 300, NULL, b->peer, 2, 0, NULL));
}

static void expect_counts(uint64_t messages, uint64_t reads, uint64_t writes)
{
	const uint64_t at_a[DIRECTIONS] = { messages, 0, reads, writes };
	const uint64_t at_b[DIRECTIONS] = { 0, messages, 0, 0, reads, writes };

	for (int i = 0; i < DIRECTIONS; i++) {
		await_count(a->cntrs[i], at_a[i]);
		await_count(b->cntrs[i], at_b[i]);
		EXPECT(fi_cntr_readerr(a->cntrs[i]) + fi_cntr_readerr(b->cntrs[i]), 0);
	}
}

static void each_operation_counts_once(void)
{
	open_pair((struct options){ .counted = true });
	do_one_of_each();
	expect_counts(3, 2, 3);
}

static void counting_bytes(void)
{
	open_pair((struct options){ .counted = true, .events = EVENTS_BYTES });
	do_one_of_each();
	expect_counts(100 * KIB + 210, 24, 44);
}

static void a_counter_of_one_mr(void)
{
	struct fid_mr *mr, *read_only;
	struct fid_cntr *cntr;

	open_pair((struct options){});
	cntr = open_cntr(b);
	mr = expose(b, cells, 8, 1);
	expose(b, cells + 1, 8, 2);
	MUST(fi_mr_bind(mr, &cntr->fid, FI_REMOTE_WRITE));
	POST(fi_write(a->ep, "other", 5, NULL, a->peer, 0, 2, NULL));
	POST(fi_read(a->ep, cells + 2, 8, NULL, a->peer, 0, 1, NULL));
	POST(fi_write(a->ep, "this", 4, NULL, a->peer, 0, 1, NULL));
	POST(fi_atomic(a->ep, cells + 3, 1, NULL, a->peer, 0, 1, FI_UINT64, FI_SUM, NULL));
	/* An empty write succeeds whatever its key, and must not count where it has no right. */
	MUST(fi_mr_reg(b->domain, cells, 8, FI_REMOTE_READ, 0, 3, 0, &read_only, NULL));
	MUST(fi_mr_bind(read_only, &cntr->fid, FI_REMOTE_WRITE));
	POST(fi_write(a->ep, NULL, 0, NULL, a->peer, 0, 3, NULL));
	for (int i = 0; i < 5; i++)
		expect_completion(a->tx, NULL, 0);
	await_count(cntr, 2);
	MUST(fi_close(&read_only->fid));
	EXPECT(fi_close(&cntr->fid), -FI_EBUSY);
	MUST(fi_close(&mr->fid));
	MUST(fi_close(&cntr->fid));
}

static void adding_setting_and_waiting(void)
{
	struct fid_cntr *cntr;

	a = open_end((struct options){});
	cntr = open_cntr(a);
	MUST(fi_cntr_add(cntr, 9));
	MUST(fi_cntr_set(cntr, 5));
	MUST(fi_cntr_add(cntr, 2));
	MUST(fi_cntr_wait(cntr, 7, 0));
	EXPECT(fi_cntr_wait(cntr, 8, 10), -FI_ETIMEDOUT);
	MUST(fi_cntr_adderr(cntr, 3));
	EXPECT(fi_cntr_wait(cntr, 8, PATIENCE_MS), -FI_EAVAIL);
	EXPECT(fi_cntr_readerr(cntr), 3);
	EXPECT(fi_cntr_wait(cntr, 8, 10), -FI_ETIMEDOUT);
	EXPECT(fi_cntr_read(cntr), 7);
}

static void *send_later(void *unused)
{
	usleep(30000);
	MUST(fi_inject(a->ep, "w", 1, a->peer));
	return NULL;
}

static void expect_a_message_soon(void)
{
	pthread_t thread;

	POST(fi_recv(b->ep, cells, 1, NULL, FI_ADDR_UNSPEC, NULL));
	MUST(pthread_create(&thread, NULL, send_later, NULL));
}

static void sleep_in_epoll(struct fid *fid)
{
	int epoll = epoll_create1(0), fd;

	MUST(fi_control(fid, FI_GETWAIT, &fd));
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }));
	MUST(fi_trywait(b->fabric, &fid, 1));
	EXPECT(epoll_wait(epoll, &(struct epoll_event){}, 1, 0), 0);
	expect_a_message_soon();
	EXPECT(epoll_wait(epoll, &(struct epoll_event){}, 1, PATIENCE_MS), 1);
	expect_completion(b->rx, NULL, 0);
}

static void sleepers_are_woken(void)
{
	struct fi_cq_tagged_entry entry;

	open_pair((struct options){ .counted = true });
	connect_pair();
	EXPECT(fi_cq_sread(b->rx, &entry, 1, NULL, 10), -FI_EAGAIN);
	expect_a_message_soon();
	EXPECT(fi_cq_sread(b->rx, &entry, 1, NULL, -1), 1);
	expect_a_message_soon();
	MUST(fi_cntr_wait(b->cntrs[RECEIVES], 3, -1));
	expect_completion(b->rx, NULL, 0);
	sleep_in_epoll(&b->rx->fid);
	EXPECT(fi_cntr_read(b->cntrs[RECEIVES]), 4);
	sleep_in_epoll(&b->cntrs[RECEIVES]->fid);
}

static void *write_soon(void *unused)
{
	usleep(50000);
	POST(fi_inject_write(a->ep, "s", 1, a->peer, 0, 1));
	return NULL;
}

static void a_wait_set(void)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_SET };
	struct fid_cntr *cntr;

	open_pair((struct options){});
	MUST(fi_wait_open(b->fabric, &(struct fi_wait_attr){ .wait_obj = FI_WAIT_UNSPEC },
			  &attr.wait_set));
	MUST(fi_cntr_open(b->domain, &attr, &cntr, NULL));
	MUST(fi_mr_bind(expose(b, cells, 8, 1), &cntr->fid, FI_REMOTE_WRITE));
	EXPECT(fi_wait(attr.wait_set, 10), -FI_ETIMEDOUT);
	MUST(pthread_create(&(pthread_t){ 0 }, NULL, write_soon, NULL));
	MUST(fi_wait(attr.wait_set, -1));
	EXPECT(fi_cntr_read(cntr), 1);
}

static void triggered_sends_go_in_the_order_of_thresholds(void)
{
	struct fi_triggered_context contexts[3];
	char words[] = "???", got[3] = "";
	struct fid_cntr *cntr;

	open_pair((struct options){});
	cntr = open_cntr(a);
	for (int i = 0; i < 3; i++) {
		struct fi_msg msg = {
			&(struct iovec){ words + i, 1 }, NULL, 1, a->peer, contexts + i, 0
		};

		contexts[i] =
			(struct fi_triggered_context){ FI_TRIGGER_THRESHOLD, { { cntr, 3 - i } } };
		MUST(fi_sendmsg(a->ep, &msg, FI_TRIGGER));
		POST(fi_recv(b->ep, got + i, 1, NULL, FI_ADDR_UNSPEC, got + i));
	}
	expect_none(b->rx);
	MUST(fi_cancel(&a->ep->fid, contexts + 1));
	expect_completion(a->tx, contexts + 1, FI_ECANCELED);
	memcpy(words, "abc", 3);
	MUST(fi_cntr_add(cntr, 3));
	expect_completion(a->tx, contexts + 2, 0);
	expect_completion(a->tx, contexts, 0);
	expect_completion(b->rx, got, 0);
	expect_completion(b->rx, got + 1, 0);
	MUST(strcmp(got, "ca"));
	MUST(fi_close(&cntr->fid));
}

static void deferred_work(void)
{
	struct fi_op_rma write = { .msg = { &(struct iovec){ "w", 1 }, NULL, 1, 0,
					    &(struct fi_rma_iov){ 0, 1, 1 }, 1, NULL, 0 } };
	struct fi_op_msg receive = { .msg = { &(struct iovec){ cells + 1, 1 }, NULL, 1,
					      FI_ADDR_UNSPEC, NULL, 0 } };
	struct fi_deferred_work works[4];
	struct fid_cntr *start, *done;
	struct fi_op_cntr add;

	open_pair((struct options){ .counted = true });
	expose(b, cells, 8, 1);
	start = open_cntr(a);
	done = open_cntr(a);
	write.ep = a->ep;
	receive.ep = a->ep;
	add = (struct fi_op_cntr){ start, 10 };
	works[0] = (struct fi_deferred_work){ {}, 1, start, done, FI_OP_WRITE, { .rma = &write } };
	works[1] = (struct fi_deferred_work){ {}, 1, done, NULL, FI_OP_CNTR_ADD, { .cntr = &add } };
	works[2] =
		(struct fi_deferred_work){ {}, 11, start, done, FI_OP_RECV, { .msg = &receive } };
	works[3] = works[1];
	for (size_t i = 0; i < ARRAY_SIZE(works); i++)
		MUST(fi_control(&a->domain->fid, FI_QUEUE_WORK, works + i));
	MUST(fi_control(&a->domain->fid, FI_CANCEL_WORK, works + 3));
	EXPECT(fi_close(&done->fid), -FI_EBUSY);
	POST(fi_send(b->ep, "r", 1, NULL, b->peer, NULL));
	expect_completion(b->tx, NULL, 0);
	expect_none(a->rx);
	EXPECT(cells[0] | cells[1], 0);

	MUST(fi_cntr_add(start, 1));
	MUST(fi_cntr_wait(done, 2, PATIENCE_MS));
	EXPECT(fi_cntr_read(start), 11);
	EXPECT(cells[0] << 8 | cells[1], 'w' << 8 | 'r');
	EXPECT(fi_control(&a->domain->fid, FI_CANCEL_WORK, works), -FI_ENOENT);
	/* None of it had FI_COMPLETION. */
	expect_none(a->tx);
	EXPECT(fi_cntr_read(a->cntrs[WRITES]) + fi_cntr_read(a->cntrs[RECEIVES]), 0);
	MUST(fi_close(&start->fid));
	MUST(fi_close(&done->fid));
}

static void remote_counters_need_events_only_with_rma(void)
{
	char *data = pattern(MIB, 1);
	struct fid_ep *ep;

	open_pair((struct options){ .caps = FI_MSG, .counted = true });
	POST(fi_recv(b->ep, malloc(MIB), MIB, NULL, FI_ADDR_UNSPEC, NULL));
	POST(fi_send(a->ep, data, MIB, NULL, a->peer, NULL));
	await_count(a->cntrs[SENDS], 1);
	EXPECT(fi_cntr_read(a->cntrs[REMOTE_READS]), 0);

	a = open_end((struct options){ .caps = FI_RMA });
	MUST(fi_endpoint(a->domain, a->info, &ep, NULL));
	EXPECT(fi_ep_bind(ep, &open_cntr(a)->fid, FI_REMOTE_WRITE), -FI_EBADFLAGS);
}

const struct test counter_tests[] = {
	TEST(remote_counters_need_events_only_with_rma),
	TEST(each_operation_counts_once),
	TEST(counting_bytes),
	TEST(a_counter_of_one_mr),
	TEST(adding_setting_and_waiting),
	TEST(sleepers_are_woken),
	TEST(a_wait_set),
	TEST(triggered_sends_go_in_the_order_of_thresholds),
	TEST(deferred_work),
	{},
};
