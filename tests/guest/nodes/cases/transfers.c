// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Every kind of transfer between two machines, in both directions, with every byte checked. */
#include "meeting.h"

#define DEPTH 64
/* Nothing repairs a loss on UC or UD, so these fit into the receive ring of any of the NICs. */
#define UNRELIABLE_BURST 32
#define UNRELIABLE_BYTES (100 * KIB + 3)

enum order {
	IN_TURN,
	AT_ONCE
};

static struct end *open_end(enum ibv_qp_type type)
{
	struct setup setup = defaults(type);

	setup.cap.max_send_wr = DEPTH;
	setup.cap.max_recv_wr = DEPTH;
	/* The sequence numbers wrap within the first long message. */
	setup.psn = 0xffffe0;
	meet();
	return distant_pair(setup);
}

static void send_ours(struct end *end, struct request *requests, int count)
{
	post(end, requests, count);
	for (int i = 0; i < count; i++)
		expect_sent(end, &requests[i]);
}

static void expect_theirs(struct end *end, struct request *requests, int count)
{
	for (struct request *next = requests; next < requests + count; next++) {
		if (BIT(next->wr.opcode) & TWO_SIDED)
			expect_arrived(end, next);
		model_effect(next);
		/* Nothing tells either side that an unreliable WRITE has landed. */
		if (end->setup.type == IBV_QPT_UC && next->wr.opcode == IBV_WR_RDMA_WRITE)
			WAIT_UNTIL(matches_model(next->remote));
	}
}

static void cross(struct end *end, struct request *requests, int count, enum order order)
{
	aim_at_twins(requests, count);
	/* This posts receives at the peer's peer, which is our own end. */
	prepare(end->peer, requests, count);
	keep_step();
	if (order == IN_TURN && is_listener())
		keep_step();
	send_ours(end, requests, count);
	if (order == IN_TURN && !is_listener())
		keep_step();
	keep_step();
	expect_theirs(end, requests, count);
	audit_owned();
	/* A failure on either machine must end the case on both. */
	keep_step();
}

static void cross_many(struct end *end, enum ibv_wr_opcode opcode, size_t length, int count)
{
	step("%d of %zu bytes", count, length);
	cross(end, many(end, opcode, length, count), count, IN_TURN);
}

static void cross_sizes(struct end *end, enum ibv_wr_opcode opcode, size_t longest)
{
	size_t mtu = mtu_bytes(end->setup.mtu);
	const size_t sizes[] = { 0, 1, mtu - 1, mtu, mtu + 1, 3 * mtu, 64 * KIB + 1, longest };

	for (int i = 0; i < COUNT_OF(sizes); i++)
		if (sizes[i] <= longest)
			cross_many(end, opcode, sizes[i], 1);
}

static void reliable(enum ibv_wr_opcode opcode)
{
	struct end *end = open_end(IBV_QPT_RC);

	cross_sizes(end, opcode, MIB + 3);
	cross_many(end, opcode, 5 * KIB + 1, DEPTH);
}

static void atomic(enum ibv_wr_opcode opcode)
{
	struct end *end = open_end(IBV_QPT_RC);
	struct request *requests = many(end, opcode, 0, DEPTH);

	/* Every other comparison fails, and must leave its word alone. */
	for (int i = 0; i < DEPTH; i += 2)
		requests[i].wr.wr.atomic.compare_add++;
	step("%d atomics", DEPTH);
	cross(end, requests, DEPTH, IN_TURN);
}

/* Lone packets and trains alternate, and requests share each direction with responses. */
static void mixed(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	  IBV_WR_RDMA_WRITE,	      IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	static const size_t sizes[] = { 8, 70 * KIB + 1, 300, 9 * KIB };
	struct end *end = open_end(IBV_QPT_RC);
	struct request requests[DEPTH];

	for (int i = 0; i < DEPTH; i++)
		requests[i] =
			sized(end, opcodes[i % COUNT_OF(opcodes)], sizes[i % COUNT_OF(sizes)]);
	step("%d requests each way at once", DEPTH);
	cross(end, requests, DEPTH, AT_ONCE);
}

static void unreliable(enum ibv_wr_opcode opcode)
{
	struct end *end = open_end(IBV_QPT_UC);

	cross_sizes(end, opcode, UNRELIABLE_BYTES);
	cross_many(end, opcode, 2 * KIB + 1, UNRELIABLE_BURST);
}

static void datagram(enum ibv_wr_opcode opcode)
{
	struct end *end = open_end(IBV_QPT_UD);
	size_t mtu = mtu_bytes(end->setup.mtu);

	cross_sizes(end, opcode, mtu);
	cross_many(end, opcode, mtu, UNRELIABLE_BURST);
}

static const struct test_case rc_cases[] = {
	EACH(reliable, COPIES, CLASSIC),
	EACH(atomic, ATOMICS, CLASSIC),
	CASE(mixed, CLASSIC),
};

static const struct test_case uc_cases[] = { EACH(unreliable, SENDS | WRITES, CLASSIC) };
static const struct test_case ud_cases[] = { EACH(datagram, SENDS, CLASSIC) };

TOPIC(rc, rc_cases)
TOPIC(uc, uc_cases)
TOPIC(ud, ud_cases)
