/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device's end of a completion queue. */
#ifndef SKIFF_ENGINE_CQ_H
#define SKIFF_ENGINE_CQ_H

#include <linux/hrtimer.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>

#include "engine/ring.h"
#include "transport/extras.h"

/* An event that is due waits for @count completions, or until the first is @period_us old. */
struct skiff_moderation {
	u16 period_us; /* 0 for no moderation */
	u16 count; /* 0 for no limit */
	u32 held; /* completions that wait; while there are any, the timer is to come */
};

struct skiff_cq {
	struct ib_cq ib;
	struct skiff_context *context; /* NULL for a kernel client */

	spinlock_t lock; /* guards up to @memory; it is the innermost lock, with softirqs off */
	bool has_handler; /* or has ever had an eventfd */
	bool overrun;
	bool has_timestamps;
	struct eventfd_ctx *eventfd; /* of the set that it is in */
	u32 produced;
	u32 limit; /* entries before it have room, and need no timestamp */
	struct skiff_ring ring;
	struct skiff_moderation moderation;
	struct skiff_shared memory;

	struct hrtimer moderation_timer;
	struct mutex resize_lock;

	/* For a kernel client. */
	spinlock_t poll_lock; /* guards the client's end, with interrupts off */
	unsigned long pending; /* atomic bits: which of its handlers @work is to call */
	struct work_struct work;
};

static inline struct skiff_cq *to_skiff_cq(struct ib_cq *cq)
{
	return container_of(cq, struct skiff_cq, ib);
}

void skiff_cq_init(struct skiff_cq *cq);
void skiff_cq_stop(struct skiff_cq *cq);
void skiff_cq_moderate(struct skiff_cq *cq, u16 count, u16 period_us);
void skiff_cq_flush_events(struct skiff_cq *cq);
bool skiff_cq_push(struct skiff_cq *cq, const struct skiff_completion *completion, struct ib_qp *qp,
		   bool solicited);
bool skiff_cq_push_tagged(struct skiff_cq *cq, const struct skiff_completion *completion,
			  const struct skiff_tag_info *info, bool solicited);

#endif
