// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The slow half of the provider's lock. */

#include <sched.h>

#include "provider.h"

#define SPINS_PER_YIELD 1000

/* In a guest or a container, the holder may be waiting for this very CPU. */
void skiff_lock_contended(struct skiff_lock *lock)
{
	for (unsigned int spins = 1;
	     load_relaxed(&lock->held) || __atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
	     spins++)
		if (!(spins % SPINS_PER_YIELD))
			sched_yield();
}
