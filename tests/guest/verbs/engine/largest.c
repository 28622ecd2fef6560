// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Messages of exactly max_msg_sz. A window maps a few chunks of memory: one at its start, one at
 * its end, one just past its end, and one over and over in between.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

#define CHUNK_BYTES ((size_t)MIB)

enum chunk {
	FIRST,
	MIDDLE,
	LAST,
	PAST_END,
	CHUNKS,
};

struct window {
	uint8_t *bytes;
	size_t size;
	struct ibv_mr *mr;
};

static size_t message_bytes(void)
{
	return near.port.max_msg_sz;
}

static uint8_t *chunk_in(const struct window *window, enum chunk chunk)
{
	return window->bytes +
	       (chunk < LAST ? chunk * CHUNK_BYTES : window->size - (CHUNKS - chunk) * CHUNK_BYTES);
}

static enum chunk chunk_at(const struct window *window, const uint8_t *place)
{
	for (enum chunk chunk = FIRST; chunk < CHUNKS; chunk++)
		if (place == chunk_in(window, chunk))
			return chunk;
	return MIDDLE;
}

static void destroy_window(void *object)
{
	struct window *window = object;

	CHECK_OK(ibv_dereg_mr(window->mr));
	CHECK_OK(munmap(window->bytes, window->size));
	free(window);
}

static struct window *new_window(struct side *side)
{
	struct window *window = MUST(malloc(sizeof(*window)));
	int file = memfd_create("chunks", 0);

	CHECK_OK(ftruncate(file, CHUNKS * CHUNK_BYTES));
	window->size = message_bytes() + CHUNK_BYTES;
	window->bytes = mmap(NULL, window->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(window->bytes != MAP_FAILED);
	for (uint8_t *at = window->bytes; at < window->bytes + window->size; at += CHUNK_BYTES)
		CHECK(mmap(at, CHUNK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file,
			   chunk_at(window, at) * CHUNK_BYTES) == at);
	close(file);
	window->mr = MUST(ibv_reg_mr(side->pd, window->bytes, window->size, FULL_ACCESS));
	return own(window, NULL, destroy_window);
}

static void fill(const struct window *window, struct slice random)
{
	for (enum chunk chunk = FIRST; chunk < CHUNKS; chunk++) {
		scramble(random);
		memcpy(chunk_in(window, chunk), bytes_of(random), CHUNK_BYTES);
	}
}

static void transfer(struct end *end, enum ibv_wr_opcode opcode, const struct window *local,
		     const struct window *remote)
{
	struct ibv_sge target = { (uintptr_t)remote->bytes, remote->size, remote->mr->lkey };
	struct request one = {
		.wr = { .wr_id = new_id(), .num_sge = 1, .opcode = opcode },
		.sge = { (uintptr_t)local->bytes, message_bytes(), local->mr->lkey },
		.local.length = message_bytes(),
		.receive_id = new_id(),
	};

	one.wr.send_flags = IBV_SEND_SIGNALED;
	set_remote_address(&one, target.addr);
	set_rkey(&one, remote->mr->rkey);
	if (opcode != IBV_WR_RDMA_READ)
		CHECK_OK(try_receive(end->peer, one.receive_id, &target, 1));
	post(end, &one, 1);
	expect_sent(end, &one);
	if (opcode != IBV_WR_RDMA_READ)
		expect_arrived(end->peer, &one);
}

static void message(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ };
	struct window *local = new_window(&near), *remote = new_window(&far);
	struct slice random = unregistered(CHUNK_BYTES, 0);
	struct end *end = pair(IBV_QPT_RC);

	CHECK_EQUAL(message_bytes(), 1LL << 31);
	for (int i = 0; i < COUNT_OF(opcodes); i++) {
		step("opcode %d", opcodes[i]);
		fill(local, random);
		fill(remote, random);
		transfer(end, opcodes[i], local, remote);
		for (enum chunk chunk = FIRST; chunk < PAST_END; chunk++)
			CHECK_OK(memcmp(chunk_in(local, chunk), chunk_in(remote, chunk),
					CHUNK_BYTES));
		/* The remote one was filled last. */
		CHECK_OK(memcmp(chunk_in(remote, PAST_END), bytes_of(random), CHUNK_BYTES));
		CHECK(memcmp(chunk_in(local, PAST_END), bytes_of(random), 8));
	}
}

static const struct test_case cases[] = {
	CASE(message, CLASSIC),
};

TOPIC(largest, cases)
