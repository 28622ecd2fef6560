// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device's end of a completion queue: writes its entries, and raises its events. */
#include <linux/eventfd.h>

#include "queue/cq.h"

struct workqueue_struct *skiff_handler_wq;

/* The bits of a CQ's @pending. */
enum {
	CALL_COMPLETION_HANDLER,
	CALL_EVENT_HANDLER,
};

static void call_handler(struct skiff_cq *cq, unsigned int which)
{
	struct ib_event event = {
		.device = cq->ib.device,
		.element.cq = &cq->ib,
		.event = IB_EVENT_CQ_ERR,
	};

	if (which == CALL_COMPLETION_HANDLER && cq->ib.comp_handler)
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
	else if (which == CALL_EVENT_HANDLER && cq->ib.event_handler)
		cq->ib.event_handler(&event, cq->ib.cq_context);
}

/* A CQ's handler must not run twice at once, which a work item guarantees. */
static void call_pending_handlers(struct work_struct *work)
{
	struct skiff_cq *cq = container_of(work, struct skiff_cq, work);

	/* A handler may raise a softirq, and expects it to run. */
	local_bh_disable();
	for (unsigned int which = 0; which <= CALL_EVENT_HANDLER; which++)
		if (test_and_clear_bit(which, &cq->pending))
			call_handler(cq, which);
	local_bh_enable();
}

/*
 * A process's handlers only queue an event, and are called at once. A kernel client's may take the
 * locks that it posts under, and so are called from a workqueue.
 */
static void notify(struct skiff_cq *cq, unsigned int which)
{
	if (cq->context) {
		call_handler(cq, which);
		return;
	}
	set_bit(which, &cq->pending);
	queue_work(skiff_handler_wq, &cq->work);
}

static void raise_event(struct skiff_cq *cq)
{
	if (xchg(&cq->ring.header->arm, 0))
		notify(cq, CALL_COMPLETION_HANDLER);
}

/* Raises the event that moderation is holding back, if there is one. */
static void release_held(struct skiff_cq *cq)
{
	lockdep_assert_held(&cq->lock);
	if (!cq->moderation.held)
		return;
	cq->moderation.held = 0;
	/* A timer that has already fired can at worst release the next event early. */
	hrtimer_try_to_cancel(&cq->moderation_timer);
	raise_event(cq);
}

static enum hrtimer_restart end_period(struct hrtimer *timer)
{
	struct skiff_cq *cq = container_of(timer, struct skiff_cq, moderation_timer);

	spin_lock(&cq->lock);
	release_held(cq);
	spin_unlock(&cq->lock);
	return HRTIMER_NORESTART;
}

/* Holds an event back. The CQ stays armed meanwhile, so later completions are counted here too. */
static noinline void hold_event(struct skiff_cq *cq)
{
	struct skiff_moderation *moderation = &cq->moderation;

	if (++moderation->held == moderation->count)
		release_held(cq);
	else if (moderation->held == 1)
		hrtimer_start(&cq->moderation_timer, (u64)moderation->period_us * NSEC_PER_USEC,
			      HRTIMER_MODE_REL_SOFT);
}

void __skiff_cq_notify(struct skiff_cq *cq, bool solicited)
{
	u32 wanted = solicited ? SKIFF_ARM_ANY | SKIFF_ARM_SOLICITED : SKIFF_ARM_ANY;

	/*
	 * Pairs with the barrier in skiff_client_arm_cq(), or in the provider. Either the client
	 * that arms and then polls sees the entry, or we see the CQ armed.
	 */
	smp_mb();
	if (READ_ONCE(cq->ring.header->arm) & wanted) {
		if (unlikely(cq->moderation.period_us))
			hold_event(cq);
		else
			raise_event(cq);
	}
	if (cq->eventfd && READ_ONCE(cq->ring.header->watch) && xchg(&cq->ring.header->watch, 0))
		eventfd_signal(cq->eventfd);
}

/* Moves @limit up to what the client has consumed. A CQ that is still full has overrun. */
static bool find_room(struct skiff_cq *cq)
{
	u32 consumed = skiff_ring_client_index(&cq->ring);

	if (cq->overrun)
		return false;
	if (cq->produced - consumed <= cq->ring.mask) {
		cq->limit = consumed + skiff_ring_depth(&cq->ring);
		return true;
	}
	cq->overrun = true;
	notify(cq, CALL_EVENT_HANDLER);
	return false;
}

static void write_timestamps(struct skiff_cqe *entry)
{
	ktime_t now = ktime_get();
	struct timespec64 wall = ktime_to_timespec64(ktime_mono_to_real(now));

	entry->device_clock = ktime_to_ns(now);
	entry->wall_seconds = wall.tv_sec;
	entry->wall_nanoseconds = wall.tv_nsec;
}

/* A CQ with timestamps comes here for each entry, so that other CQs need no test for them. */
bool __skiff_cq_prepare(struct skiff_cq *cq)
{
	if (!find_room(cq))
		return false;
	if (cq->has_timestamps) {
		write_timestamps(skiff_ring_entry(&cq->ring, cq->produced));
		cq->limit = cq->produced + 1;
	}
	return true;
}

/* An event that the old setting was holding back is raised now. */
int skiff_cq_moderate(struct ib_cq *ib, u16 count, u16 period_us)
{
	struct skiff_cq *cq = to_skiff_cq(ib);

	spin_lock_bh(&cq->lock);
	release_held(cq);
	cq->moderation.count = count;
	cq->moderation.period_us = period_us;
	spin_unlock_bh(&cq->lock);
	return 0;
}

/* When this returns, the handlers have been called for all earlier completions. */
void skiff_cq_flush_events(struct skiff_cq *cq)
{
	spin_lock_bh(&cq->lock);
	release_held(cq);
	spin_unlock_bh(&cq->lock);
	flush_work(&cq->work);
}

void skiff_cq_init(struct skiff_cq *cq)
{
	spin_lock_init(&cq->lock);
	spin_lock_init(&cq->poll_lock);
	mutex_init(&cq->resize_lock);
	INIT_WORK(&cq->work, call_pending_handlers);
	hrtimer_setup(&cq->moderation_timer, end_period, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}

void skiff_cq_shape(struct skiff_ring *ring, u32 entries)
{
	skiff_ring_shape(ring, entries, sizeof(struct skiff_cqe));
}

/*
 * Resizes the CQ by switching it to @ring. That leaves room for the entries that are still to be
 * polled, which the provider moves over when it finds @layout in the old ring.
 */
int skiff_cq_switch_ring(struct skiff_cq *cq, const struct skiff_ring *ring,
			 const struct skiff_ring_layout *layout)
{
	struct skiff_ring_header *old = cq->ring.header;
	u32 consumed = skiff_ring_client_index(&cq->ring);

	lockdep_assert_held(&cq->lock);
	if (cq->overrun || cq->produced - consumed > skiff_ring_depth(ring))
		return skiff_refuse(cq->ib.device, -EINVAL,
				    "the CQ has overrun, or holds too much");

	ring->header->client_index = consumed;
	ring->header->arm = xchg(&old->arm, 0);
	ring->header->watch = xchg(&old->watch, 0);
	old->device_index = cq->produced;
	old->successor = *layout;
	cq->limit = cq->produced;
	cq->ring = *ring;
	cq->ib.cqe = skiff_ring_depth(ring);
	return 0;
}
