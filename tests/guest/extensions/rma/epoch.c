// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The rules of epochs, and post, start, complete and wait. */

#include "cases.h"

static void expect_no_access(int target)
{
	const enum skiffdv_atomic_type type = SKIFFDV_UINT64;
	uint64_t word = 1;

	EXPECT(put_word(target, 0, 1), EPERM);
	EXPECT(skiff_rma_get(window, target, 0, &word, 8), EPERM);
	EXPECT(skiff_rma_accumulate(window, target, 0, SKIFFDV_ATOMIC_SUM, type, 1, &word), EPERM);
	EXPECT(skiff_rma_fetch_op(window, target, 0, SKIFFDV_ATOMIC_SUM, type, 1, &word, &word),
	       EPERM);
	EXPECT(skiff_rma_compare_swap(window, target, 0, SKIFFDV_ATOMIC_CSWAP, type, 1, &word,
				      &word, &word),
	       EPERM);
	EXPECT(skiff_rma_flush(window, target), EPERM);
}

static void expect_no_epoch(void)
{
	expect_no_access(right);
	EXPECT(skiff_rma_flush_all(window), EPERM);
	EXPECT(skiff_rma_unlock(window, right), EPERM);
	EXPECT(skiff_rma_unlock_all(window), EPERM);
	EXPECT(skiff_rma_complete(window), EPERM);
	EXPECT(skiff_rma_wait(window), EPERM);
	EXPECT(skiff_rma_test(window), EPERM);
}

static void expect_busy(bool by_fence)
{
	EXPECT(skiff_rma_lock(window, right, SKIFF_RMA_SHARED), EBUSY);
	EXPECT(skiff_rma_lock_all(window), EBUSY);
	EXPECT(skiff_rma_start(window, &right, 1), EBUSY);
	if (by_fence) {
		EXPECT(skiff_rma_post(window, &left, 1), EBUSY);
		return;
	}
	EXPECT(skiff_rma_fence(window, 0), EBUSY);
	EXPECT(skiff_rma_window_destroy(window), EBUSY);
}

static void rules(void)
{
	expect_no_epoch();
	EXPECT(skiff_rma_fence(window, 2), EOPNOTSUPP);
	OK(skiff_rma_fence(window, 0));
	OK(put_word(right, 1, 1));
	expect_busy(true);
	OK(skiff_rma_fence(window, SKIFF_RMA_FENCE_LAST));
	expect_no_epoch();

	EXPECT(skiff_rma_lock(window, right, 0), EINVAL);
	EXPECT(skiff_rma_lock(window, ranks, SKIFF_RMA_SHARED), EINVAL);
	EXPECT(skiff_rma_unlock(window, -1), EINVAL);
	OK(skiff_rma_lock(window, right, SKIFF_RMA_SHARED));
	expect_busy(false);
	expect_no_access(left);
	EXPECT(skiff_rma_unlock(window, left), EPERM);
	EXPECT(skiff_rma_unlock_all(window), EPERM);
	OK(skiff_rma_lock(window, left, SKIFF_RMA_SHARED));
	OK(skiff_rma_unlock(window, right));
	expect_no_access(right);
	OK(skiff_rma_flush(window, left));
	OK(skiff_rma_unlock(window, left));
	expect_no_epoch();

	OK(skiff_rma_lock_all(window));
	OK(put_word(right, 1, 1));
	expect_busy(false);
	EXPECT(skiff_rma_unlock(window, right), EPERM);
	OK(skiff_rma_unlock_all(window));
	expect_no_epoch();
	OK(skiff_rma_barrier(rma));
	EXPECT(words[0], 0);
}

static void group_rules(void)
{
	int twice[] = { left, left }, beyond[] = { left, ranks };

	EXPECT(skiff_rma_post(window, twice, 2), EINVAL);
	EXPECT(skiff_rma_start(window, beyond, 2), EINVAL);
	EXPECT(skiff_rma_start(window, NULL, 1), EINVAL);
	OK(skiff_rma_post(window, &left, 1));
	EXPECT(skiff_rma_post(window, &left, 1), EBUSY);
	EXPECT(skiff_rma_fence(window, 0), EBUSY);
	EXPECT(skiff_rma_window_destroy(window), EBUSY);
	OK(skiff_rma_start(window, &right, 1));
	expect_busy(false);
	expect_no_access(left);
	OK(skiff_rma_complete(window));
	OK(skiff_rma_wait(window));
	expect_no_epoch();

	OK(skiff_rma_post(window, NULL, 0));
	OK(skiff_rma_wait(window));
	OK(skiff_rma_start(window, &rank, 1));
	EXPECT(put_word(rank, 0, 1), EDEADLK);
	OK(skiff_rma_post(window, &rank, 1));
	OK(put_word(rank, 0, 2));
	EXPECT(skiff_rma_wait(window), EDEADLK);
	OK(skiff_rma_complete(window));
	OK(skiff_rma_wait(window));
	EXPECT(words[0], 2);
}

/* Rank 0 is the target. Each side sleeps in its call while the other holds back. */
static void groups_wait(void)
{
	int origins[] = { 1, 2 }, target = 0, err;

	if (rank) {
		OK(skiff_rma_start(window, &target, 1));
		step();
		OK(put_word(target, rank, rank));
		await_steps(target, 1);
		await_state(target, 'S');
		OK(skiff_rma_complete(window));
		OK(skiff_rma_start(window, &target, 1));
		OK(put_word(target, rank, 10 * rank));
		OK(skiff_rma_complete(window));
		return;
	}
	for (int origin = 1; origin <= 2; origin++) {
		await_steps(origin, 1);
		await_state(origin, 'S');
		EXPECT(words[origin], 0);
	}
	OK(skiff_rma_post(window, origins, 2));
	EXPECT(skiff_rma_test(window), EAGAIN);
	step();
	OK(skiff_rma_wait(window));
	EXPECT(words[1] + words[2], 3);
	OK(skiff_rma_post(window, origins, 2));
	while ((err = skiff_rma_test(window)) == EAGAIN)
		sched_yield();
	OK(err);
	EXPECT(words[1] + words[2], 30);
}

static void changing_groups(void)
{
	for (int round = 1; round <= 40; round++) {
		int target = (rank + round) % ranks,
		    origin = (rank + ranks - round % ranks) % ranks;

		OK(skiff_rma_post(window, &origin, 1));
		OK(skiff_rma_start(window, &target, 1));
		OK(put_word(target, 0, round * 10 + rank));
		OK(skiff_rma_complete(window));
		OK(skiff_rma_wait(window));
		sched_yield();
		EXPECT(words[0], round * 10 + origin);
	}
}

const struct rma_case epoch_cases[] = {
	{ "fences and locks refuse what is outside them", rules, .ranks = 3 },
	{ "groups refuse what is outside them", group_rules, .ranks = 3 },
	{ "an access waits for the post, and a wait for every complete", groups_wait, .ranks = 3 },
	{ "groups change from epoch to epoch", changing_groups, .ranks = 4 },
	{},
};
