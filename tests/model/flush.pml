/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A QP fails while a program posts receives. Every one of them must be flushed. */

#define POST 1 /* user/ring/recv.h skiff_rq_kick_if_flushing __atomic_thread_fence(__ATOMIC_SEQ_CST) */
#define FLUSH 2 /* kernel/queue/recv.c skiff_rq_publish_flags smp_store_mb( */

#define INDEX 0
#define FLUSHING 1
#define QP_LOCK 2
#define WORDS 3
#define CPUS 2

#include "parts/memory.pml"

byte posted, flushed;

inline flush_receives()
{
	lock(QP_LOCK);
	update(FLUSH, FLUSHING, 1);
	flushed = load(INDEX);
	unlock(QP_LOCK)
}

active proctype poster()
{
	started;
	do
	:: posted < 2 ->
		posted++;
		store(INDEX, posted);
		fence(POST);
		if
		:: load(FLUSHING) -> flush_receives()
		:: else
		fi
	:: break
	od
}

active proctype device()
{
	started;
	flush_receives()
}

init
{
	run_machine();
	assert(flushed == posted)
}
