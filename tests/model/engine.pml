/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An engine thread falls asleep, or loses the context, while a program posts and the device defers
 * work. Every post must be served, and every deferred turn taken.
 *
 * A sweep's hold has a barrier too. It is left out, because falling asleep does not count on it.
 */

#define RING 1 /* user/ring/doorbell.c ring_bell __ATOMIC_SEQ_CST */
#define ANSWER 2 /* kernel/engine/doorbell.h skiff_doorbell_answer atomic_fetch_andnot( */
#define SLEEP 3 /* kernel/engine/poller.c set_awake smp_mb() */
#define DEFER 4 /* kernel/engine/doorbell.h skiff_doorbell_ring atomic_fetch_or( */
#define HOLD 5 /* kernel/mem/hold.h skiff_hold_begin smp_mb() */

#define INDEX 0
#define BELL 1
#define QP_LOCK 2
#define POLLED 3
#define POLLER_LOCK 4
#define WORDS 5
#define CPUS 3

#include "parts/memory.pml"
#include "parts/qp.pml"

bool wanted = true;
bool attached = true; /* under POLLER_LOCK */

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
	lock(POLLER_LOCK);
	if
	:: attached -> store(POLLED, awake)
	:: else
	fi;
	unlock(POLLER_LOCK);
	fence(SLEEP)
}

inline sweep()
{
	lock(POLLER_LOCK);
	busy = attached && load(BELL);
	if
	:: busy -> run_qp()
	:: else
	fi;
	unlock(POLLER_LOCK)
}

/* run() in poller.c */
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
	:: /* skiff_qp_defer(). If nobody polls, the worker takes the turn. */
		turn_owed = true;
		update(DEFER, BELL, 1);
		if
		:: load(POLLED)
		:: else -> turn_owed = false
		fi
	:: /* skiff_pollers_remove_context() */
		lock(POLLER_LOCK);
		attached = false;
		store(POLLED, 0);
		unlock(POLLER_LOCK);
		fence(HOLD);
		serve_if_rung()
	:: skip
	fi
}

init
{
	run_machine();
	assert(served == posted && !turn_owed)
}
