// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A post needs no kick if somebody has promised to look at its ring: an engine thread that is
 * awake, or the QP's timer during a burst. The poster publishes, fences, and reads the promise. The
 * device withdraws a promise, fences, and looks once more. So one of them sees the other.
 */

#include <sys/ioctl.h>

#include "doorbell.h"

/* A batch this heavy repays a kick of its own. */
#define SMALL_WEIGHT (4096 + SKIFF_POST_WEIGHT)
/* About one train. */
#define MAX_DEFERRED_WEIGHT (64 * SKIFF_POST_WEIGHT)
/* A run shorter than this saves less than its timer costs. */
#define BURST_POSTS 4

int skiff_kick(struct skiff_context *context, unsigned long request, uint32_t doorbell)
{
	return ioctl(context->kick_fd, request, (unsigned long)doorbell) ? errno : 0;
}

/* A full fence. */
static void ring_bell(struct skiff_qp *qp)
{
	__atomic_fetch_or(qp->bell_word, qp->bell_bit, __ATOMIC_SEQ_CST);
}

static bool kick_if_rung(struct skiff_context *context, uint32_t doorbell)
{
	return (load_relaxed(&context->page->bells[doorbell / 32]) >> doorbell % 32 & 1) &&
	       !skiff_kick(context, SKIFF_KICK_QP, doorbell);
}

bool skiff_doorbell_serve_waiting(struct skiff_cq *cq)
{
	uint32_t deferred = load_relaxed(&cq->deferred) ? exchange(&cq->deferred, 0) : 0;
	struct skiff_context *context = cq->context;

	if (deferred && kick_if_rung(context, deferred - 1))
		return true;
	return load_relaxed(&context->page->work_waiting) &&
	       !skiff_kick(context, SKIFF_KICK_HELP, 0);
}

static void serve_deferred(struct skiff_context *context)
{
	if (load_ordered(&context->deferring) && exchange(&context->deferring, 0))
		skiff_kick(context, SKIFF_KICK_ALL, 0);
}

/* What an empty poll does, for a program that looks at counters instead. */
void skiff_doorbell_progress(struct skiff_context *context)
{
	store_relaxed(&context->waits, load_relaxed(&context->waits) + 1);
	serve_deferred(context);
	if (load_relaxed(&context->page->work_waiting))
		skiff_kick(context, SKIFF_KICK_HELP, 0);
}

/* A program that sleeps on a CQ will not poll, so nothing may wait for that any more. */
void skiff_doorbell_cq_armed(struct skiff_context *context)
{
	__atomic_add_fetch(&context->armed_cqs, 1, __ATOMIC_SEQ_CST);
	serve_deferred(context);
}

void skiff_doorbell_cq_disarmed(struct skiff_context *context)
{
	__atomic_sub_fetch(&context->armed_cqs, 1, __ATOMIC_SEQ_CST);
}

/* A CQ looks after one QP at a time, and the one that makes way is served now. */
static void leave_to_poll(struct skiff_qp *qp, struct skiff_cq *cq)
{
	uint32_t other = exchange(&cq->deferred, qp->doorbell + 1);

	if (other && other != qp->doorbell + 1)
		kick_if_rung(qp->context, other - 1);
}

/* The first deferred post of a run tells those who might have to serve it early. */
static void announce_deferral(struct skiff_qp *qp)
{
	exchange(&qp->context->deferring, 1);
	leave_to_poll(qp, to_cq(qp->verbs.qp.send_cq));
	leave_to_poll(qp, qp->other_cq);
}

static bool is_watched(const struct skiff_qp *qp)
{
	return load_ordered(&qp->send_ring.header->flags) & SKIFF_RING_WATCHED;
}

static bool try_to_defer(struct skiff_qp *qp)
{
	struct skiff_context *context = qp->context;

	if (qp->run.unkicked >= MAX_DEFERRED_WEIGHT || !is_watched(qp))
		return false;

	ring_bell(qp);
	if (unlikely(!load_ordered(&context->deferring) ||
		     load_relaxed(&to_cq(qp->verbs.qp.send_cq)->deferred) != qp->doorbell + 1 ||
		     load_relaxed(&qp->other_cq->deferred) != qp->doorbell + 1))
		announce_deferral(qp);
	/* Either whoever arms a CQ sees the bell, or we see the CQ armed. */
	return !load_ordered(&context->armed_cqs) && is_watched(qp);
}

/* Returns the kick that the batch needs, or 0. */
static unsigned long choose_kick(struct skiff_qp *qp, uint64_t weight)
{
	uint32_t polls = load_relaxed(&to_cq(qp->verbs.qp.send_cq)->polls) +
			 load_relaxed(&qp->other_cq->polls) + load_relaxed(&qp->context->waits);
	bool small = weight <= SMALL_WEIGHT;
	struct skiff_run *run = &qp->run;

	if (run->polls_seen != polls) {
		/* The first post of a run may be the only one, so it never waits. */
		run->polls_seen = polls;
		run->previous_length = run->length;
		run->length = 1;
	} else {
		run->length += run->length < BURST_POSTS;
		run->unkicked += weight;
		if (small && try_to_defer(qp))
			return 0;
	}

	run->unkicked = 0;
	if (small && (run->length == BURST_POSTS || run->previous_length == BURST_POSTS) &&
	    !load_relaxed(&qp->context->armed_cqs))
		return SKIFF_KICK_BURST;
	return SKIFF_KICK_QP;
}

static bool leave_to_engine(struct skiff_qp *qp)
{
	const uint32_t *polled = &qp->context->page->polled;

	if (!load_relaxed(polled))
		return false;
	ring_bell(qp);
	return load_ordered(polled);
}

/* A batch has been published. Other threads may post while this one is in the kernel. */
int skiff_doorbell_ring_and_unlock(struct skiff_qp *qp, uint64_t weight)
{
	unsigned long request = leave_to_engine(qp) ? 0 : choose_kick(qp, weight);

	skiff_unlock(&qp->send_lock);
	return request ? skiff_kick(qp->context, request, qp->doorbell) : 0;
}
