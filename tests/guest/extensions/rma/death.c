// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Every call that waits, with a peer that dies, never starts or falls silent. */
#include <stdlib.h>

#include "cases.h"

/* It is waited out, but a slow guest must also be able to connect within it. */
#define BRIEF_MS 8000
#define VICTIM 1

/* The victim dies once the others are asleep in the call that follows. */
static void die_when_awaited(void)
{
	step();
	if (rank != VICTIM)
		return;
	for (int other = 0; other < ranks; other++) {
		await_steps(other, shared->steps[rank]);
		if (other != VICTIM)
			await_state(other, 'S');
	}
	die();
}

static void connect_all(void)
{
	size_t size;

	for (int other = 0; other < ranks; other++)
		OK(skiff_rma_window_size(window, other, &size));
	meet();
}

static void in_collectives(void)
{
	struct skiff_rma_window *second;

	OK(skiff_rma_fence(window, 0));
	die_when_awaited();
	EXPECT(skiff_rma_fence(window, 0), ECONNRESET);
	EXPECT(put_word(rank, 0, 1), EPERM);
	for (int i = 0; i < 3; i++)
		EXPECT(skiff_rma_barrier(rma), ECONNRESET);
	EXPECT(skiff_rma_window_create(rma, NULL, 0, 0, &second), ECONNRESET);
}

/* Ranks 0 and 2 finish their epochs with each other all the same. */
static void in_groups(void)
{
	int group[] = { VICTIM, 2 - rank }, err;

	connect_all();
	if (rank != VICTIM) {
		OK(skiff_rma_post(window, group, 2));
		OK(skiff_rma_start(window, group, 2));
	}
	die_when_awaited();
	if (rank)
		EXPECT(put_word(VICTIM, 0, 1), ECONNRESET);
	OK(put_word(2 - rank, 0, 9));
	err = skiff_rma_complete(window);
	/* Rank 0 may have signalled the victim in time. */
	EXPECT(err == ECONNRESET || (!rank && !err), true);
	err = rank ? EAGAIN : skiff_rma_wait(window);
	while (err == EAGAIN)
		err = skiff_rma_test(window);
	EXPECT(err, ECONNRESET);
	EXPECT(words[0], 9);
}

/* The get's data has arrived when its target dies. */
static void before_a_flush(void)
{
	uint64_t word;
	size_t size;

	OK(skiff_rma_fence(window, 0));
	if (rank == VICTIM) {
		while (!__atomic_load_n(&words[1], __ATOMIC_ACQUIRE))
			sched_yield();
		die();
	}
	OK(skiff_rma_get(window, VICTIM, 0, &word, sizeof(word)));
	OK(put_word(VICTIM, 1, 1));
	while (!skiff_rma_window_size(window, VICTIM, &size))
		sched_yield();
	EXPECT(skiff_rma_flush(window, VICTIM), ECONNRESET);
	word = 7;
	EXPECT(skiff_rma_fence(window, 0), ECONNRESET);
	EXPECT(word, 7);
}

static void in_accesses(void)
{
	uint64_t word;
	size_t size;
	int err;

	connect_all();
	if (rank == 2)
		OK(skiff_rma_lock_all(window));
	else if (!rank)
		OK(skiff_rma_lock(window, VICTIM, SKIFF_RMA_SHARED));
	if (rank != VICTIM)
		OK(skiff_rma_flush(window, VICTIM));
	meet();
	if (rank == VICTIM)
		die();
	do
		err = skiff_rma_get(window, VICTIM, 0, &word, 8) ?: skiff_rma_flush(window, VICTIM);
	while (!err);
	EXPECT(err, ECONNRESET);
	EXPECT(put_word(VICTIM, 0, 1), ECONNRESET);
	EXPECT(skiff_rma_window_size(window, VICTIM, &size), ECONNRESET);
	EXPECT(rank ? skiff_rma_unlock_all(window) : skiff_rma_unlock(window, VICTIM), ECONNRESET);
	EXPECT(skiff_rma_lock(window, VICTIM, SKIFF_RMA_EXCLUSIVE), ECONNRESET);
	OK(skiff_rma_lock(window, 2 - rank, SKIFF_RMA_EXCLUSIVE));
	EXPECT(fetch_add(2 - rank, 0, 1), 0);
	OK(skiff_rma_unlock(window, 2 - rank));
}

/* It has rank 0's lock to itself, shares rank 2's, and has had rank 3's. */
static void holding_locks(void)
{
	connect_all();
	if (rank == VICTIM) {
		OK(skiff_rma_lock(window, 3, SKIFF_RMA_SHARED));
		OK(skiff_rma_unlock(window, 3));
		OK(skiff_rma_lock(window, 0, SKIFF_RMA_EXCLUSIVE));
		OK(skiff_rma_lock(window, 2, SKIFF_RMA_SHARED));
	}
	meet();
	die_when_awaited();
	EXPECT(skiff_rma_lock(window, 0, rank ? SKIFF_RMA_SHARED : SKIFF_RMA_EXCLUSIVE),
	       ENOTRECOVERABLE);
	EXPECT(skiff_rma_lock(window, 2, SKIFF_RMA_EXCLUSIVE), ENOTRECOVERABLE);
	OK(skiff_rma_lock_all(window));
	EXPECT(put_word(0, 0, 1), ENOTRECOVERABLE);
	OK(put_word(2, 0, 1));
	OK(skiff_rma_unlock_all(window));

	OK(skiff_rma_lock(window, 3, rank ? SKIFF_RMA_EXCLUSIVE : SKIFF_RMA_SHARED));
	if (!rank)
		usleep(600000);
	OK(skiff_rma_unlock(window, 3));
}

static void never_started(void)
{
	if (rank == VICTIM)
		die();
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	meet();
	EXPECT(skiff_rma_window_create(rma, NULL, 0, 0, &window), ETIMEDOUT);
	EXPECT(skiff_rma_barrier(rma), ETIMEDOUT);
	meet();
	EXPECT(skiff_rma_close(rma), ETIMEDOUT);
}

/* Nothing is outstanding when the link goes, so only a probe can end the wait. */
static void silent_host(void)
{
	connect_all();
	OK(skiff_rma_post(window, &right, 1));
	OK(skiff_rma_barrier(rma));
	meet();
	if (!rank)
		OK(system(getenv("CUT_LINK") ?: "false"));
	EXPECT(skiff_rma_wait(window), ECONNRESET);
}

const struct rma_case death_cases[] = {
	{ "a death ends every collective on every rank", in_collectives, 5, .fatal = true },
	{ "a death ends the waits of its groups", in_groups, 3, .fatal = true },
	{ "a flush that fails gives the buffers back", before_a_flush, 2, .fatal = true },
	{ "a dead target fails accesses and locks, and no other does", in_accesses, 3,
	  .fatal = true },
	{ "a lock that a dead rank holds is reported", holding_locks, 4, .fatal = true },
	{ "a rank that never starts is given up", never_started, 3, .bare = true,
	  .timeout_ms = BRIEF_MS },
	{ "a silent host is found out", silent_host, 2, .fatal = true, .timeout_ms = BRIEF_MS,
	  .cuts_link = true },
	{},
};
