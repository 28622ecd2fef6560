// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/eventfd.h>

#include "engine/cq.h"
#include "engine/engine.h"

static_assert(!(SKIFF_WC_GRH ^ IB_WC_GRH));
static_assert(!(SKIFF_WC_WITH_IMM ^ IB_WC_WITH_IMM));
static_assert(!(SKIFF_WC_WITH_INV ^ IB_WC_WITH_INVALIDATE));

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

/* A work item never runs twice at once, and neither may a CQ's handler. */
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

/* A process's handlers only queue an event. A kernel client's may take the locks it posts under. */
static void notify(struct skiff_cq *cq, unsigned int which)
{
	if (cq->context) {
		call_handler(cq, which);
		return;
	}
	set_bit(which, &cq->pending);
	queue_work(skiff_handler_queue, &cq->work);
}

static __always_inline void raise_event(struct skiff_cq *cq)
{
	if (xchg(&cq->ring.header->arm, 0))
		notify(cq, CALL_COMPLETION_HANDLER);
}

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

/* The CQ stays armed meanwhile, so the completions that follow come here too. */
static noinline void hold_event(struct skiff_cq *cq)
{
	struct skiff_moderation *moderation = &cq->moderation;

	if (++moderation->held == moderation->count)
		release_held(cq);
	else if (moderation->held == 1)
		hrtimer_start(&cq->moderation_timer, (u64)moderation->period_us * NSEC_PER_USEC,
			      HRTIMER_MODE_REL_SOFT);
}

static noinline void notify_if_armed(struct skiff_cq *cq, bool solicited)
{
	u32 wanted = solicited ? SKIFF_ARM_ANY | SKIFF_ARM_SOLICITED : SKIFF_ARM_ANY;

	/* Either the client that arms and then polls sees the entry, or we see it armed. */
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
static noinline bool prepare_entry(struct skiff_cq *cq)
{
	if (!find_room(cq))
		return false;
	if (cq->has_timestamps) {
		write_timestamps(skiff_ring_entry(&cq->ring, cq->produced));
		cq->limit = cq->produced + 1;
	}
	return true;
}

static __always_inline bool push(struct skiff_cq *cq, const struct skiff_completion *completion,
				 struct ib_qp *qp, const struct skiff_tag_info *info,
				 bool solicited)
{
	struct skiff_cqe *entry;

	spin_lock(&cq->lock);
	if (unlikely(cq->produced == cq->limit) && !prepare_entry(cq)) {
		spin_unlock(&cq->lock);
		return false;
	}

	entry = skiff_ring_entry(&cq->ring, cq->produced);
	entry->completion = *completion;
	if (info) {
		entry->tag = info->tag;
		entry->tag_context = info->context;
	} else if (!cq->context) {
		entry->kernel_qp = (uintptr_t)qp;
	}
	/* The entry and the data that it reports come first. Pairs with the poller's acquire. */
	smp_store_release(&entry->stamp, SKIFF_CQE_STAMP(cq->produced));
	cq->produced++;

	if (cq->has_handler)
		notify_if_armed(cq, solicited || completion->status);
	spin_unlock(&cq->lock);
	return true;
}

/* With softirqs off. Returns false if the queue has overrun, which is for good. */
bool skiff_cq_push(struct skiff_cq *cq, const struct skiff_completion *completion, struct ib_qp *qp,
		   bool solicited)
{
	return push(cq, completion, qp, NULL, solicited);
}

bool skiff_cq_push_tagged(struct skiff_cq *cq, const struct skiff_completion *completion,
			  const struct skiff_tag_info *info, bool solicited)
{
	return push(cq, completion, NULL, info, solicited);
}

/* What the old setting was holding back goes now. */
void skiff_cq_moderate(struct skiff_cq *cq, u16 count, u16 period_us)
{
	spin_lock_bh(&cq->lock);
	release_held(cq);
	cq->moderation.count = count;
	cq->moderation.period_us = period_us;
	spin_unlock_bh(&cq->lock);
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

/* Only a completion starts the timer, and none can come any more. The timer queues the work. */
void skiff_cq_stop(struct skiff_cq *cq)
{
	hrtimer_cancel(&cq->moderation_timer);
	cancel_work_sync(&cq->work);
}
