// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Messages of exactly max_msg_sz, 4 GiB into their regions. A region maps a few huge pages: one
 * over and over before the message, one at its start, one over and over within it, one at its end,
 * and one just past its end.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

#define CHUNK_BYTES ((size_t)2 * MIB)
#define MESSAGE_START (1ULL << 32)
#define MESSAGE_BYTES (1ULL << 31)
#define MESSAGE_END (MESSAGE_START + MESSAGE_BYTES)
#define REGION_BYTES (MESSAGE_END + CHUNK_BYTES)
#define LARGE_COPIES (BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE_WITH_IMM) | READS)

enum chunk {
	BEFORE,
	FIRST,
	MIDDLE,
	LAST,
	PAST_END,
	CHUNKS,
};

static const size_t offsets[CHUNKS] = {
	0, MESSAGE_START, MESSAGE_START + CHUNK_BYTES, MESSAGE_END - CHUNK_BYTES, MESSAGE_END,
};

struct region {
	uint8_t *reserved, *bytes;
	uint64_t iova;
	struct ibv_mr *mr;
	/* Each word of a chunk begins as this, plus its offset in the region. */
	uint64_t stamp;
};

static enum chunk chunk_at(size_t offset)
{
	enum chunk chunk = PAST_END;

	while (offset < offsets[chunk])
		chunk--;
	return chunk;
}

static void map_chunks(struct region *region)
{
	int file = memfd_create("chunks", MFD_HUGETLB);

	CHECK_OK(ftruncate(file, CHUNKS * CHUNK_BYTES));
	region->reserved = mmap(NULL, REGION_BYTES + CHUNK_BYTES, PROT_NONE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(region->reserved != MAP_FAILED);
	region->bytes = region->reserved + -(uintptr_t)region->reserved % CHUNK_BYTES;
	for (size_t at = 0; at < REGION_BYTES; at += CHUNK_BYTES)
		CHECK(mmap(region->bytes + at, CHUNK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED, file, chunk_at(at) * CHUNK_BYTES) != MAP_FAILED);
	close(file);
}

static void destroy_region(void *object)
{
	struct region *region = object;

	CHECK_OK(ibv_dereg_mr(region->mr));
	CHECK_OK(munmap(region->reserved, REGION_BYTES + CHUNK_BYTES));
	free(region);
}

/* The device's blocks can be no larger than the alignment of @iova. */
static struct region *new_region(struct side *side, uint64_t iova)
{
	struct region *region = MUST(malloc(sizeof(*region)));

	map_chunks(region);
	region->iova = iova;
	region->stamp = new_id() << 40;
	for (enum chunk chunk = BEFORE; chunk < CHUNKS; chunk++)
		for (size_t at = offsets[chunk]; at < offsets[chunk] + CHUNK_BYTES; at += 8)
			*(uint64_t *)(region->bytes + at) = region->stamp + at;
	region->mr =
		MUST(ibv_reg_mr_iova2(side->pd, region->bytes, REGION_BYTES, iova, FULL_ACCESS));
	return own(region, NULL, destroy_region);
}

/* The message must hold what @source began with, and the rest must be as it was. */
static void check_region(const struct region *region, const struct region *source)
{
	for (enum chunk chunk = BEFORE; chunk < CHUNKS; chunk++) {
		uint64_t stamp = (chunk == BEFORE || chunk == PAST_END ? region : source)->stamp;

		for (size_t at = offsets[chunk]; at < offsets[chunk] + CHUNK_BYTES; at += 8)
			if (*(uint64_t *)(region->bytes + at) != stamp + at)
				fail("the word at offset %#zx is wrong", at);
	}
}

static struct request post_message(struct end *end, enum ibv_wr_opcode opcode, size_t length,
				   const struct region *local, const struct region *remote)
{
	struct ibv_sge target = { remote->iova + MESSAGE_START, MESSAGE_BYTES + CHUNK_BYTES,
				  remote->mr->lkey };
	struct request one = {
		.wr = { .wr_id = new_id(), .num_sge = 1, .opcode = opcode },
		.sge = { local->iova + MESSAGE_START, length, local->mr->lkey },
		.local.length = length,
		.receive_id = new_id(),
	};

	one.wr.send_flags = IBV_SEND_SIGNALED;
	set_remote_address(&one, target.addr);
	set_rkey(&one, remote->mr->rkey);
	CHECK_OK(try_receive(end->peer, one.receive_id, &target, 1));
	post(end, &one, 1);
	return one;
}

static void transfer(enum ibv_wr_opcode opcode, struct setup setup)
{
	struct region *local = new_region(&near, CHUNK_BYTES), *remote = new_region(&far, 4 * KIB);
	const struct region *source = opcode == IBV_WR_RDMA_READ ? remote : local;
	struct end *end = pair_with(setup);
	struct request one;

	CHECK_EQUAL(near.port.max_msg_sz, MESSAGE_BYTES);
	one = post_message(end, opcode, MESSAGE_BYTES, local, remote);
	expect_sent(end, &one);
	if (opcode != IBV_WR_RDMA_READ)
		expect_arrived(end->peer, &one);
	step("one byte more");
	one = post_message(end, opcode, MESSAGE_BYTES + 1, local, remote);
	expect_send(end, one.wr.wr_id, IBV_WC_LOC_LEN_ERR);
	step("the local region");
	check_region(local, source);
	step("the remote region");
	check_region(remote, source);
}

/* At this MTU a message takes up exactly half of all PSNs. */
static void direct_message(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_256;
	transfer(opcode, setup);
}

static void wire_message(enum ibv_wr_opcode opcode)
{
	transfer(opcode, defaults(IBV_QPT_RC));
}

static const struct test_case cases[] = {
	EACH(direct_message, LARGE_COPIES, CLASSIC),
	EACH(wire_message, LARGE_COPIES, CLASSIC),
};

TOPIC(largest, cases)
