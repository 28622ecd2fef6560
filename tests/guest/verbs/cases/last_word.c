// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A program that spins on the word that ends a message, and then reads the rest. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../../harness/harness.h"

#define ROUNDS 250
/* Both halves of the word change in each round. */
#define NUMBER_OF(round) ((round)*0x0101010101010101ULL)

/* The main thread fills this in before the watcher starts; only @seen changes after. */
struct watch {
	struct slice target;
	atomic_int seen;
};

static void *watch_the_word(void *argument)
{
	struct watch *watch = argument;
	const uint8_t *bytes = bytes_of(watch->target);
	size_t payload = watch->target.length - sizeof(uint64_t);

	for (int round = 1; round <= ROUNDS; watch->seen = round++) {
		uint64_t word;

		for (int spins = 1;
		     (word = __atomic_load_n((const uint64_t *)(bytes + payload),
					     __ATOMIC_ACQUIRE)) == NUMBER_OF(round - 1);
		     spins++)
			if (spins % 20000 == 0)
				sched_yield();
		CHECK_EQUAL(word, NUMBER_OF(round));
		for (size_t i = payload; i--;)
			CHECK_EQUAL(bytes[i], round);
	}
	return NULL;
}

/* @length bytes that end @past bytes after a page boundary. */
static struct slice ending_at(struct side *side, size_t length, size_t past)
{
	size_t page = getpagesize();
	struct slice whole = memory(side, length + page);

	return part(whole, (past - address_of(whole) - length) % page, length);
}

static void watch_rounds(enum ibv_wr_opcode opcode, size_t length, size_t source_past)
{
	bool read = opcode == IBV_WR_RDMA_READ;
	struct slice source = ending_at(read ? &far : &near, length, source_past);
	struct watch watch = { .target = ending_at(read ? &near : &far, length, 64) };
	struct end *end = pair(IBV_QPT_RC);
	pthread_t watcher;

	memset(bytes_of(watch.target), 0, length);
	CHECK_OK(pthread_create(&watcher, NULL, watch_the_word, &watch));
	for (int round = 1; round <= ROUNDS; round++) {
		memset(bytes_of(source), round, length);
		model_accept(source);
		exchange_between(end, opcode, read ? watch.target : source,
				 read ? source : watch.target);
		WAIT_UNTIL(watch.seen == round);
	}
	CHECK_OK(pthread_join(watcher, NULL));
}

static void cut_by_a_page(enum ibv_wr_opcode opcode)
{
	watch_rounds(opcode, 512, 4);
}

static void cut_by_a_packet(enum ibv_wr_opcode opcode)
{
	watch_rounds(opcode, mtu_bytes(largest_mtu()) + 4, 64);
}

static const struct test_case cases[] = {
	EACH(cut_by_a_page, PLAIN_COPIES, CLASSIC),
	EACH(cut_by_a_packet, PLAIN_COPIES, CLASSIC),
};

TOPIC(last_word, cases)
