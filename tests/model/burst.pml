/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A burst's timer ends its watch while the program posts and never polls. No post may be left. */

#define RING 1 /* user/ring/doorbell.c ring_bell set_bits_and_fence( */
#define END_BURST 2 /* kernel/sched/timer.c end_burst smp_mb() */
/* Nothing depends on these here. */
#define ANSWER 254
#define ANNOUNCE 255

#include "parts/provider.pml"

/* run_due() */
active proctype timer()
{
	started;
end:	do
	:: watching ->
		lock(QP_LOCK);
		watching = false;
		store(WATCHED, 0);
		fence(END_BURST);
		fetch();
		unlock(QP_LOCK)
	od
}

init
{
	run_machine();
	assert(served == posted)
}
