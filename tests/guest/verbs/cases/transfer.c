// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One RC message at a time: sizes, alignments, path MTUs and kinds of memory region. */
#include "../../harness/harness.h"

static void exchange_sizes(struct end *end, enum ibv_wr_opcode opcode, const size_t *sizes,
			   int count)
{
	for (int i = 0; i < count; i++) {
		step("%zu bytes at MTU %zu", sizes[i], mtu_bytes(end->setup.mtu));
		exchange(end, opcode, sizes[i]);
	}
}

static void small(enum ibv_wr_opcode opcode)
{
	static const size_t sizes[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8 };

	exchange_sizes(pair(IBV_QPT_RC), opcode, sizes, COUNT_OF(sizes));
}

static void around_every_mtu(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	for (setup.mtu = IBV_MTU_256; setup.mtu <= largest_mtu(); setup.mtu++) {
		size_t mtu = mtu_bytes(setup.mtu);
		size_t sizes[] = { mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 1 };

		exchange_sizes(pair_with(setup), opcode, sizes, COUNT_OF(sizes));
	}
}

static void large(enum ibv_wr_opcode opcode)
{
	/* The last shows that the sequence numbers still agree. */
	static const size_t sizes[] = { 64 * KIB, MIB + 3, 1 };

	exchange_sizes(pair(IBV_QPT_RC), opcode, sizes, COUNT_OF(sizes));
}

static void many_small_packets(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_256;
	exchange(pair_with(setup), opcode, 64 * KIB + 1);
}

static void odd_alignments(enum ibv_wr_opcode opcode)
{
	static const size_t skews[][2] = { { 1, 0 }, { 0, 3 }, { 5, 5 }, { 7, 2 }, { 4, 6 } };
	struct end *end = pair(IBV_QPT_RC);

	for (int i = 0; i < COUNT_OF(skews); i++) {
		size_t length = i % 2 ? 13 + i : 8 * KIB + i;

		step("%zu bytes, skewed by %zu and %zu", length, skews[i][0], skews[i][1]);
		exchange_between(end, opcode, skewed_memory(&near, length, skews[i][0]),
				 skewed_memory(&far, length, skews[i][1]));
	}
}

static struct slice page_aligned(struct slice slice)
{
	size_t gap = -address_of(slice) % (4 * KIB);

	return part(slice, gap, slice.length - gap);
}

static void page_boundaries(enum ibv_wr_opcode opcode)
{
	/* Local offset, remote offset and length. */
	static const size_t spans[][3] = {
		{ 0, 0, 4096 },	   { 4095, 8191, 2 }, { 4095, 0, 1 },
		{ 4096, 1, 4095 }, { 1, 4095, 8192 },
	};
	struct slice local = page_aligned(memory(&near, 20 * KIB));
	struct slice remote = page_aligned(memory(&far, 20 * KIB));
	struct end *end = pair(IBV_QPT_RC);

	for (int i = 0; i < COUNT_OF(spans); i++) {
		step("span %d", i);
		scramble(opcode == IBV_WR_RDMA_READ ? remote : local);
		exchange_between(end, opcode, part(local, spans[i][0], spans[i][2]),
				 part(remote, spans[i][1], spans[i][2]));
		check_memory(local);
		check_memory(remote);
	}
}

static void larger_receive(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);

	/* The padding of the last packet must not reach the buffer. */
	exchange_between(end, opcode, memory(&near, 5), memory(&far, 64));
	exchange_between(end, opcode, memory(&near, 4 * KIB + 1), memory(&far, 16 * KIB));
}

static void immediate_leaves_receive_buffer(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE_WITH_IMM, 100);

	write.receive_id = receive(end->peer, memory(&far, 10));
	post(end, &write, 1);
	finish(end, &write, 1);
}

static struct slice memory_at(struct side *side, size_t length, uint64_t page)
{
	struct slice slice = unregistered(length, 0);

	/* The RDMA core wants an address and its iova at the same place in their pages. */
	return register_at(slice, side->pd, FULL_ACCESS, page + address_of(slice) % (4 * KIB));
}

static void iova(enum ibv_wr_opcode opcode)
{
	static const uint64_t pages[] = { 0, 0xfffff000, 0xfedcba9876540000 };
	size_t length = is_atomic(opcode) ? 8 : 9000;
	struct end *end = pair(IBV_QPT_RC);

	for (int i = 0; i < COUNT_OF(pages); i++) {
		struct slice local = memory_at(&near, 16 * KIB, pages[i]);
		struct slice remote = memory_at(&far, 16 * KIB, pages[(i + 1) % COUNT_OF(pages)]);

		step("base %d", i);
		exchange_between(end, opcode, part(local, 16 * KIB - length, length),
				 part(remote, 4 * KIB + 8, length));
	}
}

static void least_rights(enum ibv_wr_opcode opcode)
{
	int local = BIT(opcode) & (READS | ATOMICS) ? IBV_ACCESS_LOCAL_WRITE : 0;
	int remote = IBV_ACCESS_LOCAL_WRITE;

	if (is_atomic(opcode))
		remote |= IBV_ACCESS_REMOTE_ATOMIC;
	else if (opcode == IBV_WR_RDMA_WRITE)
		remote |= IBV_ACCESS_REMOTE_WRITE;
	else if (opcode == IBV_WR_RDMA_READ)
		remote = IBV_ACCESS_REMOTE_READ;
	exchange_between(pair(IBV_QPT_RC), opcode, memory_in(near.pd, 8, local),
			 memory_in(far.pd, 8, remote));
}

static void no_sge(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request empty = sized(end, opcode, 0);

	empty.wr.num_sge = 0;
	/* A message without bytes has no key or address to check. */
	set_rkey(&empty, 0);
	set_remote_address(&empty, 0);
	if (BIT(opcode) & TWO_SIDED) {
		empty.receive_id = new_id();
		CHECK_OK(try_receive(end->peer, empty.receive_id, NULL, 0));
	}
	post(end, &empty, 1);
	finish(end, &empty, 1);
	exchange(end, opcode, 8);
}

static void both_directions(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *out = many(end, opcode, 9001, 8), *back = many(end->peer, opcode, 7003, 8);

	prepare(end, out, 8);
	prepare(end->peer, back, 8);
	for (int i = 0; i < 8; i++) {
		post(end, &out[i], 1);
		post(end->peer, &back[i], 1);
	}
	finish(end, out, 8);
	finish(end->peer, back, 8);
}

static void connected_to_itself(enum ibv_wr_opcode opcode)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));

	join(end, end);
	exchange(end, opcode, 8);
	run(end, many(end, opcode, 9001, 3), 3);
}

static const struct test_case cases[] = {
	EACH(small, COPIES, DATA),
	EACH(around_every_mtu, COPIES, DATA | CLASSIC),
	EACH(large, COPIES, DATA | CLASSIC),
	EACH(many_small_packets, PLAIN_COPIES, DATA),
	EACH(odd_alignments, PLAIN_COPIES, DATA | CLASSIC),
	EACH(page_boundaries, PLAIN_COPIES, DATA | CLASSIC),
	EACH(larger_receive, SENDS, DATA),
	CASE(immediate_leaves_receive_buffer, DATA),
	EACH(iova, PLAIN_COPIES | ATOMICS, DATA),
	EACH(least_rights, PLAIN_COPIES | ATOMICS, DATA | CLASSIC),
	EACH(no_sge, COPIES, DATA),
	EACH(both_directions, PLAIN_COPIES | ATOMICS, DATA | CLASSIC),
	EACH(connected_to_itself, COPIES | ATOMICS, CLASSIC),
};

TOPIC(transfer, cases)
