// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What locks exclude, and what they do not need. */

#include "cases.h"

#define ROUNDS 40

static int change(int *count, int by)
{
	return __atomic_add_fetch(count, by, __ATOMIC_SEQ_CST);
}

static void write_under_lock(void)
{
	uint64_t count;

	OK(skiff_rma_lock(window, 0, SKIFF_RMA_EXCLUSIVE));
	EXPECT(change(&shared->writers, 1), 1);
	OK(skiff_rma_get(window, 0, 0, &count, sizeof(count)));
	OK(skiff_rma_flush(window, 0));
	usleep(500);
	OK(put_word(0, 0, count + 1));
	EXPECT(change(&shared->readers, 0), 0);
	change(&shared->writers, -1);
	OK(skiff_rma_unlock(window, 0));
}

static void read_under_lock(bool all)
{
	OK(all ? skiff_rma_lock_all(window) : skiff_rma_lock(window, 0, SKIFF_RMA_SHARED));
	OK(skiff_rma_flush(window, 0));
	change(&shared->readers, 1);
	usleep(500);
	EXPECT(change(&shared->writers, 0), 0);
	change(&shared->readers, -1);
	OK(all ? skiff_rma_unlock_all(window) : skiff_rma_unlock(window, 0));
}

static void contention(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		write_under_lock();
		read_under_lock(round % 2);
	}
	OK(skiff_rma_barrier(rma));
	EXPECT(words[0], rank ? 0 : ROUNDS * ranks);
}

/* If any of these locks had to wait, the ranks would never meet. */
static void sharing(void)
{
	OK(skiff_rma_lock(window, 0, SKIFF_RMA_SHARED));
	meet();
	OK(skiff_rma_unlock(window, 0));

	if (rank)
		OK(skiff_rma_lock_all(window));
	meet();
	if (rank)
		fetch_add(1, 0, 1);
	else
		OK(skiff_rma_lock(window, 2, SKIFF_RMA_EXCLUSIVE));
	meet();
	OK(rank ? skiff_rma_unlock_all(window) : skiff_rma_unlock(window, 2));
}

static void stopped_target(void)
{
	OK(skiff_rma_fence(window, 0));
	OK(skiff_rma_flush(window, 0));
	OK(skiff_rma_fence(window, SKIFF_RMA_FENCE_LAST));
	if (!rank) {
		raise(SIGSTOP);
		EXPECT(words[0], 2 * ROUNDS);
		return;
	}
	await_state(0, 'T');
	for (int round = 0; round < ROUNDS; round++)
		write_under_lock();
	step();
	if (rank == 1) {
		await_steps(2, 1);
		OK(kill(shared->pids[0], SIGCONT));
	}
}

/* The waiters look into the holder's health several times meanwhile. */
static void slow_holder(void)
{
	if (rank == 1)
		OK(skiff_rma_lock(window, 0, SKIFF_RMA_EXCLUSIVE));
	meet();
	if (rank == 1) {
		sleep(1);
		OK(put_word(0, 0, 5));
	} else {
		OK(skiff_rma_lock(window, 0, rank ? SKIFF_RMA_SHARED : SKIFF_RMA_EXCLUSIVE));
		EXPECT(fetch_add(0, 0, 0), 5);
	}
	OK(skiff_rma_unlock(window, 0));
}

const struct rma_case lock_cases[] = {
	{ "an exclusive lock excludes all others under contention", contention, .ranks = 4 },
	{ "shared locks are shared, and lock-all takes only what it uses", sharing, .ranks = 3 },
	{ "locks work on a stopped process", stopped_target, .ranks = 3 },
	{ "a slow holder is waited for", slow_holder, .ranks = 3 },
	{},
};
