// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/sched.h>

#include "mem/hold.h"

DEFINE_PER_CPU(unsigned long, skiff_hold_sequence);

static void wait_for_holds(bool may_sleep)
{
	int cpu;

	/* Pairs with the barrier in skiff_hold_begin(). */
	smp_mb();
	for_each_possible_cpu(cpu) {
		const unsigned long *sequence = per_cpu_ptr(&skiff_hold_sequence, cpu);
		/* Pairs with the release in skiff_hold_end(). */
		unsigned long seen = smp_load_acquire(sequence);

		/* The same pairing. */
		while ((seen & 1) && smp_load_acquire(sequence) == seen) {
			if (may_sleep)
				cond_resched();
			cpu_relax();
		}
	}
}

/* Returns once every hold that had begun has ended. */
void skiff_holds_wait(void)
{
	might_sleep();
	wait_for_holds(true);
}

/* The same, for a caller that cannot sleep and is in no hold. */
void skiff_holds_spin(void)
{
	wait_for_holds(false);
}
