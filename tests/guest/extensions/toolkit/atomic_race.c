// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Threads add one to each element of a vector, each through its own connection, while the CPU's
 * atomics do the same to the first half. No addition may be lost, or done twice.
 */
#include <sched.h>

#include "atomic.h"

#define RANKS 3
#define BATCH 8
/* All ranks' rounds together fit in every type. */
#define ROUNDS (5 * BATCH)
/* A float still counts exactly. */
#define MOST_SWEEPS 1000000
#define VECTOR_BYTES SKIFF_ATOMIC_MAX_BYTES

/* The main thread fills this in, and then leaves it to the rank's own until that is done. */
struct rank {
	struct end *end;
	struct slice results; /* a vector for each round */
	struct typed request;
	pthread_t thread;
	atomic_bool done;
};

static void *add_remotely(void *argument)
{
	struct rank *rank = argument;
	struct typed request = rank->request;

	for (int round = 1; round <= ROUNDS; round++) {
		request.wr.send_flags = round % BATCH ? 0 : IBV_SEND_SIGNALED;
		if (round % BATCH)
			CHECK_OK(try_post_typed(rank->end, request));
		else
			run_typed(rank->end, request, IBV_WC_SUCCESS);
		request.wr.result_addr += VECTOR_BYTES;
	}
	rank->done = true;
	return NULL;
}

/* The guest is little-endian, so a word's low bytes are the element. */
static bool replace(void *element, size_t size, uint64_t old, uint64_t new)
{
	if (size == 1)
		return __sync_bool_compare_and_swap((uint8_t *)element, old, new);
	if (size == 2)
		return __sync_bool_compare_and_swap((uint16_t *)element, old, new);
	if (size == 4)
		return __sync_bool_compare_and_swap((uint32_t *)element, old, new);
	return __sync_bool_compare_and_swap((uint64_t *)element, old, new);
}

static void add_locally(int type, uint8_t *element, const uint8_t *one)
{
	uint64_t old = 0, new;

	do {
		memcpy(&old, element, element_size(type));
		new = old;
		reference_apply(SKIFF_ATOMIC_SUM, type, &new, one, NULL);
	} while (!replace(element, element_size(type), old, new));
}

/* Returns how often it has added to each element of the first half. */
static int sweep_until_done(int type, struct slice target, const uint8_t *one,
			    const struct rank *rank)
{
	int sweeps = 0;

	for (; element_size(type) <= 8 && !rank->done && sweeps < MOST_SWEEPS; sweeps++) {
		for (size_t at = 0; at < VECTOR_BYTES / 2; at += element_size(type))
			add_locally(type, bytes_of(target) + at, one);
		sched_yield();
	}
	return sweeps;
}

static void fill(int type, struct slice vector, int number)
{
	for (size_t at = 0; at < vector.length; at += element_size(type))
		set_element(type, bytes_of(vector) + at, number);
	model_accept(vector);
}

/* Each number below the total was fetched once, and by each rank in rising order. */
static void check_fetched(int type, const struct rank *ranks, struct slice target, size_t at)
{
	uint8_t wanted[LARGEST_ELEMENT];
	int rounds[RANKS] = {};

	/* For the padding. */
	memcpy(wanted, bytes_of(target) + at, element_size(type));
	for (int number = 0, i; number < RANKS * ROUNDS; number++) {
		set_element(type, wanted, number);
		for (i = 0; i < RANKS; i++)
			if (rounds[i] < ROUNDS &&
			    !memcmp(bytes_of(ranks[i].results) + rounds[i] * VECTOR_BYTES + at,
				    wanted, element_size(type)))
				break;
		if (i == RANKS)
			fail("no rank has fetched %d", number);
		rounds[i]++;
	}
}

static void race(int type, struct rank *ranks, struct slice target, struct slice ones)
{
	int sweeps = 0;

	step("%s", atomic_type_names[type]);
	fill(type, target, 0);
	fill(type, ones, 1);
	for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
		rank->request =
			typed_request(SKIFFDV_ATOMIC_SUM, type, target, ones, rank->results);
		rank->done = false;
		CHECK_OK(pthread_create(&rank->thread, NULL, add_remotely, rank));
	}
	for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
		sweeps += sweep_until_done(type, target, bytes_of(ones), rank);
		CHECK_OK(pthread_join(rank->thread, NULL));
		model_accept(rank->results);
	}
	for (size_t at = 0; at < VECTOR_BYTES; at += element_size(type))
		set_element(type, target.buffer->model + target.offset + at,
			    RANKS * ROUNDS + (at < VECTOR_BYTES / 2 ? sweeps : 0));
	check_guarded(target);
	check_fetched(type, ranks, target, VECTOR_BYTES / 2);
	check_fetched(type, ranks, target, VECTOR_BYTES - element_size(type));
}

static void every_type(void)
{
	struct slice target = typed_target(), ones = memory(&near, VECTOR_BYTES);
	struct rank ranks[RANKS];

	for (int i = 0; i < RANKS; i++) {
		ranks[i].end = typed_pair(defaults(IBV_QPT_RC), true);
		ranks[i].results = memory(&near, ROUNDS * VECTOR_BYTES);
	}
	for (int type = 0; type < ATOMIC_TYPES; type++)
		if (reference_exists(SKIFF_ATOMIC_SUM, type))
			race(type, ranks, target, ones);
}

static void lossy_every_type(void)
{
	int64_t repeats = counter(&far, "duplicate_request");

	every_type();
	CHECK(counter(&far, "duplicate_request") > repeats);
}

static const struct test_case cases[] = {
	CASE(every_type, CLASSIC),
	CASE(lossy_every_type, CLASSIC),
};

TOPIC(atomic_race, cases)
