// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waits for read-side sections to end, and keeps each CPU's list of deferred work. */
#include <linux/sched.h>
#include <linux/string.h>

#include "lib/sync.h"

#define MAX_DEFERRED 8

DEFINE_PER_CPU(unsigned long, skiff_read_sequence);
DEFINE_PER_CPU(unsigned int, skiff_deferred_count);
static DEFINE_PER_CPU(struct skiff_deferred *, deferred_work[MAX_DEFERRED]);

static void wait_for_readers(bool may_sleep)
{
	int cpu;

	/* Pairs with the barrier in skiff_read_lock(). */
	smp_mb();
	for_each_possible_cpu(cpu) {
		const unsigned long *sequence = per_cpu_ptr(&skiff_read_sequence, cpu);
		/* Pairs with the release in skiff_read_unlock(). */
		unsigned long seen = smp_load_acquire(sequence);

		/* An odd sequence is an open section. This acquire has the same partner. */
		while ((seen & 1) && smp_load_acquire(sequence) == seen) {
			if (may_sleep)
				cond_resched();
			cpu_relax();
		}
	}
}

/* Returns once every read-side section that had begun has ended. */
void skiff_synchronize(void)
{
	might_sleep();
	wait_for_readers(true);
}

/* The same, for a caller that cannot sleep and is in no section itself. */
void skiff_synchronize_atomic(void)
{
	wait_for_readers(false);
}

/* Has @deferred done once this CPU has dropped its locks, and before its section ends. */
void skiff_defer(struct skiff_deferred *deferred)
{
	struct skiff_deferred **list = this_cpu_ptr(deferred_work);
	unsigned int *count = this_cpu_ptr(&skiff_deferred_count);

	skiff_assert_read_locked();
	if (READ_ONCE(deferred->dead))
		return;
	for (unsigned int i = 0; i < *count; i++)
		if (list[i] == deferred)
			return;
	if (*count < MAX_DEFERRED)
		list[(*count)++] = deferred;
	else
		skiff_defer_to_worker(deferred);
}

/* One item may defer the next without end, so the worker takes over once @budget is spent. */
int __skiff_run_deferred(int budget, bool in_softirq)
{
	struct skiff_deferred **list = this_cpu_ptr(deferred_work);
	unsigned int *count = this_cpu_ptr(&skiff_deferred_count);
	int spent = 0;

	while (*count) {
		struct skiff_deferred *deferred = list[0];

		memmove(list, list + 1, --*count * sizeof(*list));
		if (spent < budget)
			spent += deferred->ops->run(deferred, in_softirq);
		else
			skiff_defer_to_worker(deferred);
	}
	return spent;
}
