/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A client arms its CQ, polls it empty and sleeps, while the device completes. It must not sleep on
 * an entry that it asked to hear of, no arming may bring two events, and the provider must count the
 * CQ as armed for as long as it sleeps.
 */

#define NOTIFY 1 /* kernel/queue/cq.c __skiff_cq_notify smp_mb() */
#define PROVIDER_ARM 2 /* user/ring/cq.c skiff_cq_arm __atomic_thread_fence(__ATOMIC_SEQ_CST) */
#define KERNEL_ARM 3 /* kernel/queue/client.c skiff_client_arm_cq atomic_fetch_or( */
/* This need only be atomic. */
#define DISARM 255

#define STAMPS 0
#define ARM 1
#define WORDS 2
#define CPUS 2

#define ARM_SOLICITED 1
#define ARM_ANY 2

#include "parts/memory.pml"

byte produced, consumed, last_solicited;
byte armings, events, events_read;
byte asked;
bool counted; /* the provider's cq->armed */
byte arming_fence;

/* skiff_cq_end() */
active proctype device()
{
	byte mask, old;

	started;
	do
	:: produced < 3 ->
		produced++;
		if
		:: mask = ARM_ANY
		:: mask = ARM_ANY | ARM_SOLICITED;
			last_solicited = produced
		fi;
		store(STAMPS, produced);
		fence(NOTIFY);
		if
		:: load(ARM) & mask ->
			exchange(DISARM, ARM, 0, old);
			events = events + (old != 0)
		:: else
		fi
	:: break
	od
}

/* skiff_client_arm_cq() in the module, or skiff_cq_arm() in user/ring */
inline arm()
{
	armings++;
	if
	:: asked = ARM_ANY
	:: asked = ARM_SOLICITED
	fi;
	atomic {
		bits = load(ARM) | asked;
		update(arming_fence, ARM, bits)
	};
	counted = true
}

active proctype client()
{
	byte bits;

	started;
	if
	:: arming_fence = KERNEL_ARM
	:: arming_fence = PROVIDER_ARM
	fi;
	do
	:: arm();
		consumed = load(STAMPS);
		/* It may read an event that it knows of only after it has armed again. */
		if
		:: events_read < events && armings < 3 -> arm(); consumed = load(STAMPS)
		:: skip
		fi;
end:		events_read < events;
		events_read++;
		/* cq_event() */
		counted = counted && load(ARM)
	od
}

init
{
	run_machine();
	assert(consumed >= (asked == ARM_ANY -> produced : last_solicited));
	assert(events <= armings && counted)
}
