// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_resize_cq(). */
#include "../../harness/harness.h"

static struct end *receiver_with_cq(int entries)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.cap.max_recv_wr = 64;
	setup.recv_cq = new_cq(&far, entries, NULL);
	return join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, setup));
}

/* Leaves the receive completions unpolled. A WRITE behind them shows that they are there. */
static void deliver(struct end *end, struct request *sends, int count)
{
	prepare(end, sends, count);
	for (int i = 0; i < count; i++) {
		post(end, &sends[i], 1);
		expect_sent(end, &sends[i]);
		model_effect(&sends[i]);
	}
	exchange(end, IBV_WR_RDMA_WRITE, 1);
}

static void collect(struct end *end, struct request *sends, int count)
{
	for (int i = 0; i < count; i++)
		expect_arrived(end->peer, &sends[i]);
}

static void resize(struct ibv_cq *cq, int entries)
{
	CHECK_OK(ibv_resize_cq(cq, entries));
	CHECK(cq->cqe >= entries);
}

static void grow(void)
{
	struct end *end = receiver_with_cq(4);
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 8, 43);

	/* The completions that are waiting then lie across the end of the ring. */
	run(end, sends, 3);
	deliver(end, sends + 3, 4);
	resize(end->peer->setup.recv_cq, 40);
	deliver(end, sends + 7, 36);
	collect(end, sends + 3, 40);
}

static void shrink(void)
{
	struct end *end = receiver_with_cq(64);
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 8, 30);
	struct ibv_cq *cq = end->peer->setup.recv_cq;

	deliver(end, sends, 20);
	CHECK_EQUAL(ibv_resize_cq(cq, 3), EINVAL);
	collect(end, sends, 17);
	resize(cq, 3);
	collect(end, sends + 17, 3);
	for (int i = 20; i < 30; i += 2)
		run(end, sends + i, 2);
}

static void under_traffic(void)
{
	struct end *end = receiver_with_cq(16);

	for (int round = 0; round < 8; round++) {
		struct request *sends = many(end, IBV_WR_SEND, 9000, 8);

		prepare(end, sends, 8);
		post(end, sends, 8);
		resize(end->peer->setup.recv_cq, round % 2 ? 8 : 200);
		resize(end->setup.send_cq, round % 2 ? 200 : 8);
		finish(end, sends, 8);
	}
}

static void bad_sizes(void)
{
	struct end *end = receiver_with_cq(4);
	struct ibv_cq *cq = end->peer->setup.recv_cq;
	int before = cq->cqe;

	CHECK_EQUAL(ibv_resize_cq(cq, 0), EINVAL);
	CHECK_EQUAL(ibv_resize_cq(cq, far.limits.max_cqe + 1), EINVAL);
	CHECK_EQUAL(cq->cqe, before);
	exchange(end, IBV_WR_SEND, 8);
}

static const struct test_case cases[] = {
	CASE(grow, 0),
	CASE(shrink, 0),
	CASE(under_traffic, 0),
	CASE(bad_sizes, CLASSIC),
};

TOPIC(resize_cq, cases)
