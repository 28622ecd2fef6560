// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Inline data is copied by the post, from memory that needs no key. */
#include "../../harness/harness.h"

static struct request inline_request(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
	size_t room = length + (end->setup.type == IBV_QPT_UD ? GRH_BYTES : 0);
	struct request made = request(end, opcode, unregistered(length, 1), memory(&far, room));

	made.wr.send_flags |= IBV_SEND_INLINE;
	made.sge.lkey = 0xdeadbeef;
	return made;
}

static void run_sizes(struct end *end, enum ibv_wr_opcode opcode)
{
	size_t sizes[] = { 0, 1, 7, 16, 33, 255, end->setup.cap.max_inline_data };

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct request one = inline_request(end, opcode, sizes[i]);

		step("%zu bytes", sizes[i]);
		run(end, &one, 1);
	}
}

static void sizes(enum ibv_wr_opcode opcode)
{
	run_sizes(pair(IBV_QPT_RC), opcode);
}

static void datagram(enum ibv_wr_opcode opcode)
{
	run_sizes(pair(IBV_QPT_UD), opcode);
}

static void two_packets(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_256;
	setup.cap.max_inline_data = 257;
	run_sizes(pair_with(setup), IBV_WR_SEND);
}

static void gathered(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request one = inline_request(end, opcode, 100);
	struct ibv_sge sges[] = {
		sge_of(part(one.local, 0, 3)),
		sge_of(part(one.local, 3, 0)),
		sge_of(part(one.local, 3, 90)),
		sge_of(part(one.local, 93, 7)),
	};

	one.wr.sg_list = sges;
	one.wr.num_sge = COUNT_OF(sges);
	run(end, &one, 1);
}

/* Without a receive the request is sent again, long after its buffer was reused. */
static void buffer_reusable_at_once(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request one = inline_request(end, opcode, 200);
	struct slice reused = unregistered(200, 0);

	model_copy(reused, one.local);
	memcpy(bytes_of(reused), bytes_of(one.local), reused.length);
	one.sge = sge_of(reused);
	post(end, &one, 1);
	scramble(reused);
	linger();
	prepare(end, &one, 1);
	finish(end, &one, 1);
}

/* UCX flushes and keeps connections alive with this. */
static void empty_write_without_key(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request one = inline_request(end, IBV_WR_RDMA_WRITE, 0);

	one.wr.num_sge = 0;
	set_rkey(&one, 0);
	set_remote_address(&one, 0);
	run(end, &one, 1);
	expect_state(end->peer, IBV_QPS_RTS);
}

static const struct test_case cases[] = {
	EACH(sizes, SENDS | WRITES, DATA),
	EACH(datagram, SENDS, DATA),
	CASE(two_packets, DATA),
	EACH(gathered, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), DATA),
	EACH(buffer_reusable_at_once, TWO_SIDED, DATA),
	CASE(empty_write_without_key, DATA),
};

TOPIC(inline, cases)
