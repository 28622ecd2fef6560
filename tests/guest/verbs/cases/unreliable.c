// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* UC queue pairs: connected, but with no acknowledgements. */
#include "../../harness/harness.h"

static void sizes(enum ibv_wr_opcode opcode)
{
	size_t mtu = mtu_bytes(largest_mtu());
	size_t lengths[] = { 0, 1, 2, 3, 7, mtu - 1, mtu, mtu + 1, 2 * mtu + 1, 64 * KIB };
	struct end *end = pair(IBV_QPT_UC);

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		step("%zu bytes", lengths[i]);
		exchange(end, opcode, lengths[i]);
	}
}

static void psn_wrap(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_UC);
	struct end *end;

	setup.psn = 0xfffffe;
	end = pair_with(setup);
	run(end, many(end, opcode, 9000, 3), 3);
}

/* A WRITE that lands shows that what was sent before it has come and gone. */
static void expect_dropped(struct end *end, struct request lost)
{
	post(end, &lost, 1);
	expect_sent(end, &lost);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	exchange(end, IBV_WR_SEND, 9000);
	expect_state(end->peer, IBV_QPS_RTS);
}

static void no_receive(void)
{
	struct end *end = pair(IBV_QPT_UC);

	expect_dropped(end, sized(end, IBV_WR_SEND, 8));
	expect_dropped(end, sized(end, IBV_WR_SEND, 9000));
}

static void unknown_rkey(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request lost = sized(end, IBV_WR_RDMA_WRITE, 9000);

	set_rkey(&lost, lost.remote.buffer->mr->rkey ^ 0x5a5a0000);
	expect_dropped(end, lost);
}

static void past_end(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request lost = sized(end, IBV_WR_RDMA_WRITE, 9000);

	set_remote_address(&lost, address_of(lost.remote) + 1);
	expect_dropped(end, lost);
}

/* A gap looks like lost messages, and the start of the next one ends it. */
static void gap_in_sequence(void)
{
	struct end *end = pair(IBV_QPT_UC);

	exchange(end, IBV_WR_SEND, 8);
	move_to(end, IBV_QPS_RESET);
	end->setup.psn += 1000;
	raise_to(end, IBV_QPS_RTS);
	exchange(end, IBV_WR_SEND, 9000);
	exchange(end, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
}

static void peer_gone(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request send = sized(end, IBV_WR_SEND, 8);

	release(end->peer->qp);
	post(end, &send, 1);
	expect_sent(end, &send);
	expect_state(end, IBV_QPS_RTS);
}

static void unknown_lkey(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request bad = sized(end, IBV_WR_SEND, 8);

	bad.sge.lkey ^= 0x5a5a0000;
	expect_send_queue_fault(end, bad, IBV_WC_LOC_PROT_ERR);
}

static void opcode_not_for_uc(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request bad = sized(end, opcode, 8);

	CHECK_EQUAL(try_post(end, &bad, 1, NULL), EINVAL);
	exchange(end, IBV_WR_SEND, 8);
}

static void qp_forbids(void)
{
	struct setup setup = defaults(IBV_QPT_UC);
	struct request lost;
	struct end *end;

	setup.access = 0;
	end = pair_with(setup);
	lost = sized(end, IBV_WR_RDMA_WRITE, 8);
	post(end, &lost, 1);
	expect_sent(end, &lost);
	exchange(end, IBV_WR_SEND, 8);
}

/* The sender learns nothing of it. */
static void expect_receiver_fails(struct end *end, struct request send, struct ibv_sge target,
				  enum ibv_wc_status status)
{
	uint64_t id = new_id(), waiting;

	CHECK_OK(try_receive(end->peer, id, &target, 1));
	waiting = receive(end->peer, send.remote);
	post(end, &send, 1);
	expect_sent(end, &send);
	expect_receive(end->peer, id, status);
	expect_receive(end->peer, waiting, IBV_WC_WR_FLUSH_ERR);
	expect_state(end->peer, IBV_QPS_ERR);
	expect_state(end, IBV_QPS_RTS);
}

static void receive_too_short(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request send = sized(end, IBV_WR_SEND, 8);

	expect_receiver_fails(end, send, sge_of(part(send.remote, 0, 7)), IBV_WC_LOC_LEN_ERR);
}

static void receive_unknown_lkey(void)
{
	for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
		struct end *end = pair(type);
		struct request send = sized(end, IBV_WR_SEND, 8);
		struct ibv_sge target = sge_of(send.remote);

		step("QP type %d", type);
		target.lkey ^= 0x5a5a0000;
		expect_receiver_fails(end, send, target, IBV_WC_LOC_PROT_ERR);
	}
}

static void established_in_rtr(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_UC));

	introduce(end, new_end(&far, defaults(IBV_QPT_UC)));
	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTR);
	exchange(end, IBV_WR_SEND, 8);
	expect_event(&far, IBV_EVENT_COMM_EST, end->peer->qp);
	exchange(end, IBV_WR_SEND, 8);
}

/* The verbs let a UC QP ask for it, though RoCE has no packet for it. */
static void may_ask_to_invalidate(void)
{
	struct setup setup = defaults(IBV_QPT_UC);
	struct request send;
	struct end *end;

	setup.send_ops = IBV_QP_EX_WITH_SEND_WITH_INV;
	end = pair_with(setup);
	send = sized(end, IBV_WR_SEND_WITH_INV, 8);
	CHECK_EQUAL(try_post(end, &send, 1, NULL), EINVAL);
	exchange(end, IBV_WR_SEND, 8);
}

static const struct test_case cases[] = {
	CASE(may_ask_to_invalidate, EXTENDED),
	EACH(sizes, SENDS | WRITES, DATA),
	EACH(psn_wrap, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), DATA | CLASSIC),
	CASE(no_receive, DATA | CLASSIC),
	CASE(unknown_rkey, CLASSIC),
	CASE(past_end, CLASSIC),
	CASE(gap_in_sequence, DATA | CLASSIC),
	CASE(peer_gone, CLASSIC),
	CASE(unknown_lkey, CLASSIC),
	EACH(opcode_not_for_uc, READS | ATOMICS, CLASSIC),
	CASE(qp_forbids, CLASSIC),
	CASE(receive_too_short, CLASSIC),
	CASE(receive_unknown_lkey, CLASSIC),
	CASE(established_in_rtr, CLASSIC),
};

TOPIC(unreliable, cases)
