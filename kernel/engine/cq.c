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

static noinline void notify_if_armed(struct skiff_cq *cq, bool solicited)
{
	u32 *arm = &cq->ring.header->arm;

	/* Either the client that arms and then polls sees the entry, or we see it armed. */
	smp_mb();
	if ((READ_ONCE(*arm) & (solicited ? SKIFF_ARM_ANY | SKIFF_ARM_SOLICITED : SKIFF_ARM_ANY)) &&
	    xchg(arm, 0))
		notify(cq, CALL_COMPLETION_HANDLER);
	if (cq->eventfd && READ_ONCE(cq->ring.header->watch) && xchg(&cq->ring.header->watch, 0))
		eventfd_signal(cq->eventfd);
}

static noinline bool find_room(struct skiff_cq *cq)
{
	u32 consumed = skiff_ring_client_index(&cq->ring);

	if (cq->overrun)
		return false;
	if (cq->produced - consumed <= cq->ring.mask) {
		cq->consumed = consumed;
		return true;
	}
	cq->overrun = true;
	notify(cq, CALL_EVENT_HANDLER);
	return false;
}

static __always_inline bool push(struct skiff_cq *cq, const struct skiff_completion *completion,
				 struct ib_qp *qp, const struct skiff_tag_info *info,
				 bool solicited)
{
	struct skiff_cqe *entry;

	spin_lock(&cq->lock);
	if (cq->produced - cq->consumed > cq->ring.mask && !find_room(cq)) {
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

void skiff_cq_init(struct skiff_cq *cq)
{
	spin_lock_init(&cq->lock);
	spin_lock_init(&cq->poll_lock);
	mutex_init(&cq->resize_lock);
	INIT_WORK(&cq->work, call_pending_handlers);
}
