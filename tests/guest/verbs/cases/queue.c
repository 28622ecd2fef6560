// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Work queues and CQs as rings: signalling, filling up and wrapping. */
#include "../../harness/harness.h"

static void selective_signalling(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *chain = many(end, opcode, 40, 12);

	for (int i = 0; i < 12; i++)
		if (i % 4 != 3)
			chain[i].wr.send_flags = 0;
	run(end, chain, 12);
}

static void signal_all(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *chain;
	struct end *end;

	setup.signal_all = true;
	end = pair_with(setup);
	chain = many(end, opcode, 40, 3);
	for (int i = 0; i < 3; i++)
		chain[i].wr.send_flags = 0;
	run(end, chain, 3);
}

/* Five is not a power of two, so a ring may well be larger than the depth that it grants. */
static struct end *shallow_pair(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.cap.max_send_wr = 5;
	setup.cap.max_recv_wr = 5;
	return pair_with(setup);
}

static void full_send_queue(void)
{
	struct end *end = shallow_pair();
	int depth = end->setup.cap.max_send_wr;
	struct request *sends = many(end, IBV_WR_SEND, 8, depth + 1);

	/* With no receive posted, none of these can finish. */
	for (int i = 0; i < depth; i++)
		post(end, &sends[i], 1);
	CHECK_EQUAL(try_post(end, &sends[depth], 1, NULL), ENOMEM);
	for (int i = 0; i <= depth; i++) {
		prepare(end, &sends[i], 1);
		finish(end, &sends[i], 1);
		if (!i)
			post(end, &sends[depth], 1);
	}
}

static void chain_overfills_send_queue(void)
{
	struct end *end = shallow_pair();
	int depth = end->setup.cap.max_send_wr, bad;
	struct request *sends = many(end, IBV_WR_SEND, 8, depth + 2);

	CHECK_EQUAL(try_post(end, sends, depth + 2, &bad), ENOMEM);
	CHECK_EQUAL(bad, depth);
	for (int i = 0; i < depth; i++) {
		prepare(end, &sends[i], 1);
		finish(end, &sends[i], 1);
	}
	exchange(end, IBV_WR_SEND, 8);
}

static void full_receive_queue(void)
{
	struct end *end = shallow_pair();
	int depth = end->peer->setup.cap.max_recv_wr;
	struct request *sends = many(end, IBV_WR_SEND, 8, depth + 1);

	prepare(end, sends, depth);
	CHECK_EQUAL(try_receive(end->peer, new_id(), NULL, 0), ENOMEM);
	for (int i = 0; i <= depth; i++) {
		post(end, &sends[i], 1);
		finish(end, &sends[i], 1);
		if (!i)
			prepare(end, &sends[depth], 1);
	}
}

/* One completion frees the slots of all before it, by the time that it is seen. */
static void wrap_with_full_batches(enum ibv_wr_opcode opcode)
{
	struct end *end = shallow_pair();
	int sends = end->setup.cap.max_send_wr, receives = end->peer->setup.cap.max_recv_wr;
	int batch = sends < receives ? sends : receives;
	struct request *chain = many(end, opcode, 24, batch);

	for (int round = 0; round < 20; round++) {
		step("round %d", round);
		for (int i = 0; i < batch; i++) {
			scramble(chain[i].local);
			chain[i].wr.wr_id = new_id();
			chain[i].wr.send_flags = i == batch - 1 ? IBV_SEND_SIGNALED : 0;
		}
		run(end, chain, batch);
	}
}

static void wrap_with_odd_batches(void)
{
	struct end *end = shallow_pair();
	int count = 3 * end->setup.send_cq->cqe;
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 11, count);

	for (int i = 0; i < count; i += 3)
		run(end, &sends[i], 3);
}

static void smallest_queues(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *ends[2];

	setup.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	for (int i = 0; i < 2; i++) {
		struct side *side = i ? &far : &near;

		setup.send_cq = new_cq(side, 1, NULL);
		setup.recv_cq = setup.send_cq;
		ends[i] = new_end(side, setup);
	}
	join(ends[0], ends[1]);
	for (int round = 0; round < 10; round++)
		exchange(ends[round % 3 == 2], IBV_WR_SEND, 8);
}

static void psn_wrap(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	/* Between two messages, and then inside one of three packets. */
	for (setup.psn = 0xfffffd; setup.psn <= 0xffffff; setup.psn += 2) {
		struct end *end = pair_with(setup);

		step("from PSN %#x", setup.psn);
		run(end, many(end, opcode, 2 * mtu_bytes(setup.mtu) + 1, 5), 5);
	}
}

static void poll_in_batches(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 11);
	struct wait wait = {};
	struct ibv_wc wc[4];

	post(end, writes, 11);
	linger();
	CHECK_EQUAL(ibv_poll_cq(end->setup.send_cq, 0, wc), 0);
	for (int done = 0; done < 11; wait_more(&wait, "11 completions")) {
		int found = poll_cq(end->setup.send_cq, COUNT_OF(wc), wc);

		CHECK(done + found <= 11);
		for (int i = 0; i < found; i++) {
			CHECK_EQUAL(wc[i].status, IBV_WC_SUCCESS);
			CHECK_EQUAL(wc[i].wr_id, writes[done].wr.wr_id);
			model_effect(&writes[done++]);
		}
	}
}

static const struct test_case cases[] = {
	EACH(selective_signalling, PLAIN_COPIES | ATOMICS, DATA),
	EACH(signal_all, PLAIN_COPIES, 0),
	CASE(full_send_queue, 0),
	CASE(chain_overfills_send_queue, CLASSIC),
	CASE(full_receive_queue, 0),
	EACH(wrap_with_full_batches, PLAIN_COPIES, DATA),
	CASE(wrap_with_odd_batches, DATA),
	CASE(smallest_queues, 0),
	EACH(psn_wrap, PLAIN_COPIES | ATOMICS, DATA | CLASSIC),
	CASE(poll_in_batches, 0),
};

TOPIC(queue, cases)
