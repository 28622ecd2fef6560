/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A hold is a bounded stretch of data-path work on one CPU, with softirqs off. Whatever is looked
 * up during a hold stays allocated until it ends, because destroying means: unpublish, call
 * skiff_holds_wait(), free. That costs neither a shared count nor an RCU grace period.
 */
#ifndef SKIFF_MEM_HOLD_H
#define SKIFF_MEM_HOLD_H

#include <linux/bottom_half.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>

/* Odd while the CPU is in a hold. Written by that CPU alone. */
DECLARE_PER_CPU(unsigned long, skiff_hold_sequence);

static inline bool skiff_hold_active(void)
{
	return this_cpu_read(skiff_hold_sequence) & 1;
}

/* Holds do not nest. */
static inline void skiff_hold_begin(void) __acquires(RCU)
{
	local_bh_disable();
	rcu_read_lock();
	__this_cpu_inc(skiff_hold_sequence);
	/* Either the waiter sees this hold, or this hold misses what the waiter unpublished. */
	smp_mb();
}

static inline void skiff_hold_end(void) __releases(RCU)
{
	unsigned long *sequence = this_cpu_ptr(&skiff_hold_sequence);

	/* Pairs with the acquire in skiff_holds_wait(). */
	smp_store_release(sequence, *sequence + 1);
	rcu_read_unlock();
	local_bh_enable();
}

void skiff_holds_wait(void);
void skiff_holds_spin(void);

#endif
