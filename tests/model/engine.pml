/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An engine thread falls asleep, or loses the context, while a program posts and the device defers
 * work. Every post must be served, and every deferred run done.
 *
 * A sweep's read-side section has a barrier too. It is left out, because falling asleep does not count on it.
 */

#define RING 1 /* user/ring/doorbell.c ring_bell set_bits_and_fence( */
#define ANSWER 2 /* kernel/queue/doorbell.h skiff_doorbell_answer atomic_fetch_andnot( */
#define SLEEP 3 /* kernel/sched/thread.c set_awake smp_mb() */
#define DEFER 4 /* kernel/queue/doorbell.h skiff_doorbell_ring atomic_fetch_or( */
#define READ_LOCK 5 /* kernel/lib/sync.h skiff_read_lock smp_mb() */

#define INDEX 0
#define BELL 1
#define QP_LOCK 2
#define POLLED 3
#define THREAD_LOCK 4
#define WORDS 5
#define CPUS 3

#include "parts/memory.pml"
#include "parts/qp.pml"

bool wanted = true;
bool attached = true; /* under THREAD_LOCK */

/* skiff_doorbell_ring_and_unlock() */
active proctype poster()
{
	started;
	do
	:: posted < 2 ->
		publish();
		if
		:: load(POLLED) ->
			update(RING, BELL, 1);
			if
			:: load(POLLED) -> goto next
			:: else
			fi
		:: else
		fi;
		wanted = true;
		run_qp();
next:		skip
	:: break
	od
}

inline set_awake(awake)
{
	lock(THREAD_LOCK);
	if
	:: attached -> store(POLLED, awake)
	:: else
	fi;
	unlock(THREAD_LOCK);
	fence(SLEEP)
}

inline sweep()
{
	lock(THREAD_LOCK);
	busy = attached && load(BELL);
	if
	:: busy -> run_qp()
	:: else
	fi;
	unlock(THREAD_LOCK)
}

/* run() in thread.c */
active proctype engine()
{
	bool busy;

	started;
end:	do
	:: wanted || busy ->
		set_awake(1);
		do
		:: sweep();
			if
			:: busy
			:: else -> break
			fi
		od;
		wanted = false;
		set_awake(0);
		sweep()
	od
}

active proctype device()
{
	started;
	if
	:: /* queue_deferred(). If nobody polls, the worker does the run. */
		run_owed = true;
		update(DEFER, BELL, 1);
		if
		:: load(POLLED)
		:: else -> run_owed = false
		fi
	:: /* skiff_threads_remove_context() */
		lock(THREAD_LOCK);
		attached = false;
		store(POLLED, 0);
		unlock(THREAD_LOCK);
		fence(READ_LOCK);
		serve_if_rung()
	:: skip
	fi
}

init
{
	run_machine();
	assert(served == posted && !run_owed)
}
