/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion counters, and what waits for them: eventfds and triggers. */
#ifndef SKIFF_ENGINE_CNTR_H
#define SKIFF_ENGINE_CNTR_H

#include <linux/rbtree.h>

#include "engine/feed.h"

/* A count is one atomic on the mapped page. Only a count that reaches the alarm takes a lock. */
struct skiff_cntr {
	struct skiff_tally tally;
	/* Fixed. */
	struct skiff_context *context;
	struct skiff_shared memory;
	atomic_t attachments;
	struct work_struct work;
	/* Under the context's deferred lock. */
	struct list_head deferred;
	bool dead; /* nothing may start the work any more */
	/* Under the context's feed lock. */
	struct list_head watches;
	u32 watch_count;
	bool was_set; /* since the watches were looked at: one may be met for a second time */
	struct rb_root_cached triggers; /* by threshold, and then by ticket */
	struct list_head updates; /* the triggers that are to change it */
	u64 peak; /* its level before it was set, until the triggers for that have fired */
};

static inline u64 skiff_cntr_successes(const struct skiff_cntr *cntr)
{
	return atomic64_read_acquire(&cntr->tally.values[0]);
}

static inline u64 skiff_cntr_errors(const struct skiff_cntr *cntr)
{
	return atomic64_read_acquire(&cntr->tally.values[1]);
}

static inline u64 skiff_cntr_level_at(const struct skiff_cntr *cntr, u64 value, u64 other)
{
	u64 level;

	return check_add_overflow(value, other, &level) ? U64_MAX : max(level, cntr->peak);
}

/* What triggers go by. */
static inline u64 skiff_cntr_level(const struct skiff_cntr *cntr)
{
	return skiff_cntr_level_at(cntr, skiff_cntr_successes(cntr), skiff_cntr_errors(cntr));
}

/* cntr.c */
void skiff_cntr_init(struct skiff_cntr *cntr);
void skiff_cntr_stop(struct skiff_cntr *cntr);
int skiff_cntr_attach(struct skiff_cntr *cntr, struct skiff_qp *qp, unsigned long kinds);
void skiff_cntrs_detach(struct skiff_extras *extras);
int skiff_cntr_watch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd, u64 threshold);
int skiff_cntr_unwatch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd);
void skiff_cntr_update(struct skiff_cntr *cntr, const struct skiff_cntr_update *update);
void skiff_cntr_change(struct skiff_cntr *cntr, const struct skiff_cntr_update *update);
void skiff_cntr_settle(struct skiff_cntr *cntr);
int skiff_cntr_serve(struct skiff_cntr *cntr);
void skiff_cntr_defer(struct skiff_cntr *cntr);
bool skiff_cntrs_serve_deferred(struct skiff_context *context);

/* It posts @errand to @qp, or else updates @target. Under the context's feed lock once added. */
struct skiff_trigger {
	struct rb_node in_cntr;
	struct list_head in_target;
	struct skiff_cntr *cntr;
	struct skiff_trigger_name name;
	struct skiff_qp *qp;
	struct skiff_errand *errand;
	struct skiff_cntr *target;
	struct skiff_cntr_update update;
};

/* trigger.c */
struct skiff_trigger *skiff_trigger_alloc(struct skiff_cntr *cntr, u64 threshold);
void skiff_trigger_free(struct skiff_trigger *trigger);
void skiff_trigger_add(struct skiff_trigger *trigger);
int skiff_trigger_cancel(struct skiff_cntr *cntr, const struct skiff_trigger_name *name);
void skiff_triggers_cancel_on(struct skiff_cntr *cntr);
void skiff_triggers_cancel_for(struct skiff_context *context, struct list_head *triggers);
void skiff_qp_cancel_triggers(struct skiff_qp *qp);
bool skiff_trigger_fire_next(struct skiff_cntr *cntr);
u64 skiff_triggers_alarm(const struct skiff_cntr *cntr);

#endif
