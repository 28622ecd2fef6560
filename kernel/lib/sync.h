/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Read-side sections, and the work that is deferred until the end of one.
 *
 * All data-path work runs in a read-side section: a bounded stretch on one CPU with softirqs off.
 * As with RCU, an object that was looked up in a section stays allocated until the section ends,
 * because to destroy one is to unpublish it, call skiff_synchronize(), and only then free it.
 * Unlike an RCU grace period, that waits for microseconds, which matters to programs that
 * deregister memory all the time.
 */
#ifndef SKIFF_LIB_SYNC_H
#define SKIFF_LIB_SYNC_H

#include <linux/bottom_half.h>
#include <linux/lockdep.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>

#include "lib/limits.h"

/* Odd while the CPU is in a section. Written by that CPU alone. */
DECLARE_PER_CPU(unsigned long, skiff_read_sequence);
DECLARE_PER_CPU(unsigned int, skiff_deferred_count);

static inline bool skiff_read_lock_held(void)
{
	return this_cpu_read(skiff_read_sequence) & 1;
}

#define skiff_assert_read_locked() lockdep_assert(skiff_read_lock_held())

/* Sections do not nest. */
static inline void skiff_read_lock(void) __acquires(RCU)
{
	local_bh_disable();
	rcu_read_lock();
	__this_cpu_inc(skiff_read_sequence);
	/*
	 * Either the waiter sees this section, or this section misses what was unpublished. Pairs
	 * with the barrier in wait_for_readers().
	 */
	smp_mb();
}

static inline void skiff_read_unlock(void) __releases(RCU)
{
	unsigned long *sequence = this_cpu_ptr(&skiff_read_sequence);

	/* Nothing would keep the objects behind deferred work alive after this. */
	lockdep_assert(!this_cpu_read(skiff_deferred_count));
	/* Pairs with the acquire in wait_for_readers(). */
	smp_store_release(sequence, *sequence + 1);
	rcu_read_unlock();
	local_bh_enable();
}

void skiff_synchronize(void);
void skiff_synchronize_atomic(void);

struct skiff_deferred;

/* How one kind of deferred work is done. Both are called in a read-side section. */
struct skiff_deferred_ops {
	/* Does it now, with no lock held, and returns the cost. See skiff_run_deferred(). */
	int (*run)(struct skiff_deferred *deferred, bool in_softirq);
	/* Hands it to a workqueue instead, under whatever locks the caller has. */
	void (*queue)(struct skiff_deferred *deferred);
};

/*
 * Work that cannot be done where the need for it arises, because that would take locks in the wrong
 * order. It is part of the object that it works on.
 */
struct skiff_deferred {
	const struct skiff_deferred_ops *ops; /* fixed */
	bool dead; /* set before the skiff_synchronize() that precedes the object's end */
};

void skiff_defer(struct skiff_deferred *deferred);
int __skiff_run_deferred(int budget, bool in_softirq);

static inline void skiff_defer_to_worker(struct skiff_deferred *deferred)
{
	deferred->ops->queue(deferred);
}

/*
 * Does what this section has deferred, and returns the cost. Every section that may have deferred
 * something calls it before it ends, with no lock held. If the section runs @in_softirq, a QP gets
 * only what its last run left of its budget, so that a flood of packets cannot keep the CPU there.
 */
static inline int skiff_run_deferred(int budget, bool in_softirq)
{
	if (likely(!this_cpu_read(skiff_deferred_count)))
		return 0;
	return __skiff_run_deferred(budget, in_softirq);
}

#endif
