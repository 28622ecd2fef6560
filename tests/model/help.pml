/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A program spins on its CQ and starves the worker. It must do every run that is deferred. */

#define HELP 1 /* kernel/verbs/kick.c help smp_mb() */
#define ANSWER 2 /* kernel/queue/doorbell.h skiff_doorbell_answer atomic_fetch_andnot( */
/* Here it need only be a release. */
#define DEFER 255

#define INDEX 0
#define BELL 1
#define QP_LOCK 2
#define WORK_WAITING 3
#define WORDS 4
#define CPUS 2

#include "parts/memory.pml"
#include "parts/qp.pml"

/* queue_deferred(). As far as the bell goes, a deferred run is a post. */
active proctype device()
{
	started;
	do
	:: posted < 3 ->
		publish();
		update(DEFER, BELL, 1);
		store(WORK_WAITING, 1)
	:: break
	od
}

/* help() */
active proctype spinner()
{
	started;
end:	do
	:: load(WORK_WAITING) ->
		update(HELP, WORK_WAITING, 0);
		serve_if_rung()
	od
}

init
{
	run_machine();
	assert(served == posted)
}
