// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Fetch-and-add and compare-and-swap. */
#include "../../harness/harness.h"

static void add_carries(void)
{
	/* The old value and the addend. */
	static const uint64_t sums[][2] = {
		{ 0, 0 },
		{ 0xff, 1 },
		{ 0xffffffff, 1 },
		{ UINT64_MAX, 2 },
		{ 0x0102030405060708, -0x1111ULL },
	};
	struct end *end = pair(IBV_QPT_RC);
	struct request add = sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);

	for (int i = 0; i < COUNT_OF(sums); i++) {
		step("sum %d", i);
		set_word(add.remote, sums[i][0]);
		add.wr.wr.atomic.compare_add = sums[i][1];
		run(end, &add, 1);
	}
}

static void swap_compares_every_byte(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request swap = sized(end, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	uint64_t old = model_word(swap.remote);

	for (int byte = 0; byte < 8; byte++) {
		step("a difference in byte %d", byte);
		swap.wr.wr.atomic.compare_add = old ^ 1ULL << 8 * byte;
		run(end, &swap, 1);
	}
	step("no difference");
	swap.wr.wr.atomic.compare_add = old;
	run(end, &swap, 1);
	CHECK(model_word(swap.remote) != old);
}

static void unaligned_result(enum ibv_wr_opcode opcode)
{
	exchange_between(pair(IBV_QPT_RC), opcode, skewed_memory(&near, 8, 3), memory(&far, 8));
}

/* More than max_rd_atomic at once, each seeing the one before. */
static void pipelined(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *chain = many(end, opcode, 8, 16);

	for (int i = 1; i < 16; i++) {
		chain[i] = request(end, opcode, chain[i].local, chain[0].remote);
		if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
			chain[i].wr.wr.atomic.compare_add = chain[i - 1].wr.wr.atomic.swap;
	}
	run(end, chain, 16);
}

static const struct test_case cases[] = {
	CASE(add_carries, DATA),
	CASE(swap_compares_every_byte, DATA),
	EACH(unaligned_result, ATOMICS, DATA),
	EACH(pipelined, ATOMICS, DATA),
};

TOPIC(atomic, cases)
