/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One thread posts in a burst whose timer never comes. Another spins on the CQ, or arms it to sleep.
 * No post may be left waiting while it spins, or while the CQ is armed.
 */

#define RING 1 /* user/ring/doorbell.c ring_bell set_bits_and_fence( */
#define ANSWER 2 /* kernel/queue/doorbell.h skiff_doorbell_answer atomic_fetch_andnot( */
#define ANNOUNCE 3 /* user/ring/doorbell.c announce_deferral exchange_and_fence( */
#define ARMED 4 /* user/ring/doorbell.c skiff_doorbell_cq_armed exchange_and_fence( */
#define TAKE 5 /* user/ring/doorbell.c skiff_doorbell_serve_waiting exchange_and_fence( */
/* These need only be atomic. */
#define CLAIM 254
#define DISARMED 255

#include "parts/provider.pml"

/* skiff_doorbell_cq_armed() */
inline arm()
{
	update(ARMED, CQ_ARMED, 1);
	if
	:: load(DEFERRING) ->
		update(CLAIM, DEFERRING, 0);
		serve_if_rung()
	:: else
	fi
}

active proctype waiter()
{
	started;
	do
	:: arm();
		if
		:: update(DISARMED, CQ_ARMED, 0)
		:: goto asleep
		fi
	:: break
	od;

	/* skiff_doorbell_serve_waiting() */
end:	do
	:: load(DEFERRED) ->
		update(TAKE, DEFERRED, 0);
		serve_if_rung()
	od;
asleep:	skip
}

init
{
	run_machine();
	assert(served == posted)
}
