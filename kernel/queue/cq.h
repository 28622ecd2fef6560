/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device's end of a completion queue. */
#ifndef SKIFF_QUEUE_CQ_H
#define SKIFF_QUEUE_CQ_H

#include <linux/hrtimer.h>
#include <linux/workqueue.h>

#include "queue/ring.h"

/* What a completion says of the tag that a message has matched. */
struct skiff_tag_info {
	u64 tag;
	u32 context;
};

/* An event that is due waits for @count completions, or until the first is @period_us old. */
struct skiff_moderation {
	u16 period_us; /* 0 for no moderation */
	u16 count; /* 0 for no limit */
	u32 held; /* how many completions are waiting; the timer is pending while there are any */
};

struct skiff_cq {
	struct ib_cq ib;
	struct skiff_context *context; /* NULL for a kernel client */

	spinlock_t lock; /* guards up to @memory; it is the innermost lock, with softirqs off */
	bool has_handler; /* it has a completion handler, or has ever had an eventfd */
	bool overrun; /* it has been full, and takes no more entries */
	bool has_timestamps;
	struct eventfd_ctx *eventfd; /* of the wait set that it is in, or NULL */
	u32 produced; /* the index of the next entry */
	u32 limit; /* entries before it have room, and need no timestamp */
	struct skiff_ring ring;
	struct skiff_moderation moderation;
	struct skiff_shared memory;

	struct hrtimer moderation_timer;
	struct mutex resize_lock; /* keeps @ring and @memory in step; nests outside @lock */

	/* For a kernel client. */
	spinlock_t poll_lock; /* guards the client's end, with interrupts off */
	unsigned long pending; /* atomic bits: which of its handlers @work is to call */
	struct work_struct work;
};

#define to_skiff_cq(cq) container_of(cq, struct skiff_cq, ib)

void skiff_cq_init(struct skiff_cq *cq);
void skiff_cq_shape(struct skiff_ring *ring, u32 entries);
int skiff_cq_switch_ring(struct skiff_cq *cq, const struct skiff_ring *ring,
			 const struct skiff_ring_layout *layout);
int skiff_cq_moderate(struct ib_cq *ib, u16 count, u16 period_us);
void skiff_cq_flush_events(struct skiff_cq *cq);
bool __skiff_cq_prepare(struct skiff_cq *cq);
void __skiff_cq_notify(struct skiff_cq *cq, bool solicited);

/*
 * Locks the CQ, with softirqs off, and returns its next entry for a completion of @qp. The caller
 * writes the entry, never reads it, as the process can change it, and calls skiff_cq_end(). Returns
 * NULL, with the CQ unlocked, if it has overrun, which is final.
 */
static __always_inline struct skiff_cqe *skiff_cq_begin(struct skiff_cq *cq, struct ib_qp *qp)
{
	struct skiff_cqe *entry;

	spin_lock(&cq->lock);
	if (unlikely(cq->produced == cq->limit) && !__skiff_cq_prepare(cq)) {
		spin_unlock(&cq->lock);
		return NULL;
	}
	entry = skiff_ring_entry(&cq->ring, cq->produced);
	if (!cq->context)
		entry->kernel_qp = (uintptr_t)qp;
	/* Sparse cannot follow a lock that is held on only one way out. */
	__release(&cq->lock);
	return entry;
}

/* @solicited is also true for an error. */
static __always_inline void skiff_cq_end(struct skiff_cq *cq, struct skiff_cqe *entry,
					 bool solicited)
{
	__acquire(&cq->lock);
	/*
	 * The entry and the data that it reports are written first. Pairs with the acquire in
	 * peek(), or in the provider.
	 */
	smp_store_release(&entry->stamp, SKIFF_CQE_STAMP(cq->produced));
	cq->produced++;
	if (cq->has_handler)
		__skiff_cq_notify(cq, solicited);
	spin_unlock(&cq->lock);
}

/*
 * Has a poll that finds the CQ empty kick the QP with this doorbell. Returns false if it is to kick
 * another. The word is only advice to the process, so a race over it does no harm. In a read-side
 * section, which keeps the ring of a CQ that is being resized.
 */
static inline bool skiff_cq_ask_for_kick(struct skiff_cq *cq, u32 doorbell)
{
	u32 *word = &READ_ONCE(cq->ring.header)->kick;

	if (READ_ONCE(*word))
		return false;
	WRITE_ONCE(*word, doorbell + 1);
	return true;
}

static inline void skiff_cq_cancel_kick(struct skiff_cq *cq, u32 doorbell)
{
	u32 *word = &READ_ONCE(cq->ring.header)->kick;

	if (READ_ONCE(*word) == doorbell + 1)
		WRITE_ONCE(*word, 0);
}

/* Calls kernel clients' handlers. */
extern struct workqueue_struct *skiff_handler_wq;

#endif
