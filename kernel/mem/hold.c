// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/sched.h>

#include "mem/hold.h"

DEFINE_PER_CPU(unsigned long, skiff_hold_sequence);

/* Returns once every hold that had begun has ended. */
void skiff_holds_wait(void)
{
	int cpu;

	might_sleep();
	/* Pairs with the barrier in skiff_hold_begin(). */
	smp_mb();
	for_each_possible_cpu(cpu) {
		const unsigned long *sequence = per_cpu_ptr(&skiff_hold_sequence, cpu);
		/* Pairs with the release in skiff_hold_end(). */
		unsigned long seen = smp_load_acquire(sequence);

		/* The same pairing. */
		while ((seen & 1) && smp_load_acquire(sequence) == seen) {
			cond_resched();
			cpu_relax();
		}
	}
}
