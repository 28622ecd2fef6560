/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Completion counters, and the two things that can wait for one: eventfds, and triggers that post a
 * request or change another counter. A counter learns of a QP's operations by being the observer of
 * its transport. docs/toolkit.md has the behaviour.
 */
#ifndef SKIFF_EXT_COUNTER_COUNTER_H
#define SKIFF_EXT_COUNTER_COUNTER_H

#include <linux/rbtree.h>
#include <rdma/skiff_toolkit.h>

#include "sched/sched.h"

/* What the counters of one context share. */
struct skiff_cntr_context {
	spinlock_t lock; /* guards their watches and triggers; nests outside an internal queue's */
	atomic_t triggers; /* waiting, or fired and not yet taken by their QP */
	atomic64_t tickets; /* the last ticket given out; it tells triggers apart */
	spinlock_t queued_lock; /* guards @queued; no lock of ours nests inside it */
	struct list_head queued; /* the counters that were left to the worker */
};

/*
 * A completion counter. To count is one atomic addition on the page that the process maps, and only
 * a count that reaches @alarm leads to further work.
 */
struct skiff_cntr {
	/* Fixed. */
	atomic64_t *values; /* successes and errors; the process can write them too */
	bool bytes; /* it counts bytes and not messages */
	struct skiff_context *context;
	struct skiff_cntr_context *shared;
	struct skiff_shared memory; /* the page that holds @values */

	atomic_t attachments; /* one for each MR, trigger, and kind on a QP, that it counts */
	struct skiff_deferred deferred; /* acts on its values; marked dead under the queued lock */
	struct work_struct work; /* does the same, when a read-side section cannot */
	struct list_head in_queued; /* in the shared list, while it waits for @work */

	/* Under the shared lock. */
	u64 alarm; /* the successes at which something next falls due; also read without the lock */
	struct list_head watches;
	u32 watch_count;
	bool was_set; /* since the watches were last checked, so one may be met again */
	struct rb_root_cached triggers; /* by threshold, and then by ticket */
	struct list_head updates; /* the triggers that are to change it */
	u64 peak; /* its level just before it was set, until the triggers due by then have fired */
};

/*
 * When its counter reaches the threshold in @name, it posts @wqe to @qp or, if that is NULL,
 * applies @update to @target. With a QP, any @target counts the request when it completes. The
 * shared lock guards it once it has been added.
 */
struct skiff_trigger {
	struct rb_node in_cntr;
	struct list_head in_target; /* in the QP's pending list, or the target's updates */
	struct skiff_cntr *cntr;
	struct skiff_trigger_name name;
	struct skiff_qp *qp;
	struct skiff_cntr *target;
	struct skiff_cntr_update update;
	struct skiff_internal_wqe wqe;
};

static inline u64 skiff_cntr_successes(const struct skiff_cntr *cntr)
{
	return atomic64_read_acquire(&cntr->values[0]);
}

static inline u64 skiff_cntr_errors(const struct skiff_cntr *cntr)
{
	return atomic64_read_acquire(&cntr->values[1]);
}

static inline u64 skiff_cntr_level_at(const struct skiff_cntr *cntr, u64 value, u64 other)
{
	u64 level;

	return check_add_overflow(value, other, &level) ? U64_MAX : max(level, cntr->peak);
}

/* The value that triggers compare with their thresholds: successes plus errors, or the peak. */
static inline u64 skiff_cntr_level(const struct skiff_cntr *cntr)
{
	return skiff_cntr_level_at(cntr, skiff_cntr_successes(cntr), skiff_cntr_errors(cntr));
}

/* For the verbs. */
extern const struct uapi_definition skiff_cntr_methods[], skiff_counting_methods[],
	skiff_mr_counting_methods[];
int skiff_cntrs_open(struct skiff_context *context);
bool skiff_cntrs_serve_queued(struct skiff_context *context);
void skiff_cntrs_detach(struct skiff_qp *qp);
void skiff_cntr_detach_region(struct skiff_region *region);
void skiff_qp_cancel_triggers(struct skiff_qp *qp);

/* attach.c */
void skiff_cntr_count(struct skiff_cntr *cntr, u32 messages, u32 bytes);
void skiff_cntr_count_error(struct skiff_cntr *cntr);
int skiff_cntr_attach(struct skiff_cntr *cntr, struct skiff_qp *qp, unsigned long wanted);
int skiff_cntr_attach_region(struct skiff_cntr *cntr, struct skiff_region *region, u32 wanted);
int skiff_qp_set_counting(struct skiff_qp *qp, u32 flags);

/* counter.c */
void skiff_cntr_init(struct skiff_cntr *cntr);
void skiff_cntr_stop(struct skiff_cntr *cntr);
int skiff_cntr_watch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd, u64 threshold,
		     u64 errors);
int skiff_cntr_unwatch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd);
void skiff_cntr_change(struct skiff_cntr *cntr, const struct skiff_cntr_update *update);
void skiff_cntr_settle(struct skiff_cntr *cntr, const struct skiff_cntr_update *update);

/* trigger.c */
struct skiff_trigger *skiff_trigger_alloc(struct skiff_cntr *cntr, u64 threshold,
					  size_t data_bytes);
void skiff_trigger_count_on(struct skiff_trigger *trigger, struct skiff_cntr *target);
void skiff_trigger_free(struct skiff_trigger *trigger);
void skiff_trigger_add(struct skiff_trigger *trigger);
int skiff_trigger_cancel(struct skiff_cntr *cntr, const struct skiff_trigger_name *name);
void skiff_triggers_cancel_on(struct skiff_cntr *cntr);
void skiff_triggers_cancel_for(struct skiff_cntr_context *shared, struct list_head *triggers);
bool skiff_trigger_fire_next(struct skiff_cntr *cntr);
u64 skiff_triggers_alarm(const struct skiff_cntr *cntr);

#endif
