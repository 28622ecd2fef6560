// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A responder that is not ready, or not there. */
#include "../../harness/harness.h"

static size_t three_packets(void)
{
	return 2 * mtu_bytes(largest_mtu()) + 1;
}

static void rnr_waits(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);
	size_t sizes[] = { 0, 8, three_packets(), 70 * KIB };
	struct end *end;

	/* An RNR NAK must not use up these retries, and 7 of its own must not be a count. */
	setup.retry_count = 1;
	setup.timeout = 20;
	setup.rnr_timer = 8;
	end = pair_with(setup);
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct request chain[] = { sized(end, opcode, sizes[i]),
					   sized(end, IBV_WR_RDMA_WRITE, 8) };

		step("%zu bytes", sizes[i]);
		post(end, chain, 2);
		linger();
		expect_empty(end->setup.send_cq);
		check_memory(chain[1].remote);
		prepare(end, chain, 1);
		finish(end, chain, 2);
	}
}

static void rnr_does_not_repeat_atomic(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[] = {
		sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8),
		sized(end, IBV_WR_SEND, 8),
		sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8),
		sized(end, IBV_WR_RDMA_READ, three_packets()),
	};

	post(end, chain, 4);
	finish(end, chain, 1);
	linger();
	prepare(end, chain, 4);
	finish(end, chain + 1, 3);
}

static void expect_exhaustion(struct end *end, enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	struct request chain[] = { sized(end, opcode, 8), sized(end, IBV_WR_RDMA_WRITE, 8) };

	post(end, chain, 2);
	expect_send(end, chain[0].wr.wr_id, status);
	expect_send(end, chain[1].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
	expect_state(end, IBV_QPS_ERR);
	/* A WRITE may be placed before its immediate finds that there is no receive. */
	if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		model_accept(chain[0].remote);
}

static void rnr_exceeded(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.rnr_timer = 1;
	for (setup.rnr_retry = 0; setup.rnr_retry <= 6; setup.rnr_retry += 6) {
		struct end *end = pair_with(setup);

		step("%d retries", setup.rnr_retry);
		expect_exhaustion(end, opcode, IBV_WC_RNR_RETRY_EXC_ERR);
		expect_state(end->peer, IBV_QPS_RTS);
	}
}

/* The wait is the one that the responder asks for: here 123 ms, against 10 us. */
static void rnr_timer_is_the_responders(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end, *peer;
	struct request send;

	setup.rnr_retry = 6;
	setup.rnr_timer = 1;
	end = new_end(&near, setup);
	setup.rnr_timer = 27;
	peer = new_end(&far, setup);
	send = sized(join(end, peer), IBV_WR_SEND, 8);
	post(end, &send, 1);
	linger();
	prepare(end, &send, 1);
	finish(end, &send, 1);
}

static struct end *impatient_pair(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.timeout = 8;
	setup.retry_count = 2;
	return pair_with(setup);
}

static void peer_in_error(enum ibv_wr_opcode opcode)
{
	struct end *end = impatient_pair();

	move_to(end->peer, IBV_QPS_ERR);
	expect_exhaustion(end, opcode, IBV_WC_RETRY_EXC_ERR);
}

static void peer_in_reset(void)
{
	struct end *end = impatient_pair();

	move_to(end->peer, IBV_QPS_RESET);
	expect_exhaustion(end, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
}

static void peer_destroyed(void)
{
	struct end *end = impatient_pair();

	release(end->peer->qp);
	expect_exhaustion(end, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
}

static void peer_expects_earlier_psn(void)
{
	struct end *end = impatient_pair();

	move_to(end, IBV_QPS_RESET);
	end->setup.psn += 100;
	raise_to(end, IBV_QPS_RTS);
	expect_exhaustion(end, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
}

static void peer_ready_late(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request chain[4];
	struct end *end;

	/* 134 ms, eight times over. */
	setup.timeout = 15;
	end = new_end(&near, setup);
	introduce(end, new_end(&far, setup));
	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_INIT);
	chain[0] = sized(end, IBV_WR_SEND, three_packets());
	chain[1] = sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	chain[2] = sized(end, IBV_WR_RDMA_READ, three_packets());
	chain[3] = sized(end, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
	prepare(end, chain, 4);
	post(end, chain, 4);
	linger();
	expect_empty(end->peer->setup.recv_cq);
	move_to(end->peer, IBV_QPS_RTR);
	finish(end, chain, 4);
	expect_event(&far, IBV_EVENT_COMM_EST, end->peer->qp);
}

/* A timeout of 0 means never, so this request stays until it is flushed. */
static void no_timeout(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request write;
	struct end *end;

	setup.timeout = 0;
	setup.retry_count = 0;
	end = pair_with(setup);
	move_to(end->peer, IBV_QPS_ERR);
	write = sized(end, IBV_WR_RDMA_WRITE, 8);
	post(end, &write, 1);
	linger();
	linger();
	expect_empty(end->setup.send_cq);
	move_to(end, IBV_QPS_ERR);
	expect_send(end, write.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

static const struct test_case cases[] = {
	EACH(rnr_waits, TWO_SIDED, DATA | CLASSIC),
	CASE(rnr_does_not_repeat_atomic, DATA | CLASSIC),
	EACH(rnr_exceeded, TWO_SIDED, DATA),
	CASE(rnr_timer_is_the_responders, DATA | CLASSIC),
	EACH(peer_in_error, PLAIN_COPIES | ATOMICS, CLASSIC),
	CASE(peer_in_reset, 0),
	CASE(peer_destroyed, 0),
	CASE(peer_expects_earlier_psn, CLASSIC),
	CASE(peer_ready_late, DATA | CLASSIC),
	CASE(no_timeout, CLASSIC),
};

TOPIC(retry, cases)
