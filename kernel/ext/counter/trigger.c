// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggers: actions that wait for a counter to reach a threshold.
 *
 * Firing one only queues a request or changes a value, and never fires another directly. What it
 * sets off is deferred work, within the same budget as any other. Each fires only once, so a cycle
 * of triggers comes to an end.
 */

#include "ext/counter/counter.h"

static struct skiff_trigger *trigger_of(const struct rb_node *node)
{
	return rb_entry_safe((struct rb_node *)node, struct skiff_trigger, in_cntr);
}

static int compare(const void *key, const struct rb_node *node)
{
	const struct skiff_trigger_name *a = key, *b = &trigger_of(node)->name;

	if (a->threshold != b->threshold)
		return a->threshold < b->threshold ? -1 : 1;
	return (a->ticket > b->ticket) - (a->ticket < b->ticket);
}

static bool fires_before(struct rb_node *a, const struct rb_node *b)
{
	return compare(&trigger_of(a)->name, b) < 0;
}

static void free_trigger(struct skiff_cntr_context *shared, struct skiff_trigger *trigger)
{
	if (trigger->qp && trigger->target)
		atomic_dec(&trigger->target->attachments);
	atomic_dec(&shared->triggers);
	kfree(trigger);
}

static void release_wqe(struct skiff_qp *qp, struct skiff_internal_wqe *wqe)
{
	/* It has fired, so its counter may be gone. */
	free_trigger(qp->context->cntrs, container_of(wqe, struct skiff_trigger, wqe));
}

/*
 * A program that sees the count must be able to destroy the counter, so the trigger lets go of it
 * first. Destroying it waits for this read-side section.
 */
static bool count_completion(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
			     const struct skiff_request *request)
{
	struct skiff_cntr *target = container_of(wqe, struct skiff_trigger, wqe)->target;

	skiff_assert_read_locked();
	release_wqe(qp, wqe);
	if (request->status)
		skiff_cntr_count_error(target);
	else
		skiff_cntr_count(target, 1, request->byte_len);
	return true;
}

/*
 * Allocates a trigger whose request has room for @data_bytes of SGEs or inline data. It counts
 * against the context's limit until it is cancelled, or has fired and its QP is done with the
 * request.
 */
struct skiff_trigger *skiff_trigger_alloc(struct skiff_cntr *cntr, u64 threshold, size_t data_bytes)
{
	struct skiff_trigger *trigger;

	if (!atomic_add_unless(&cntr->shared->triggers, 1, SKIFF_MAX_TRIGGERS))
		return ERR_PTR(-ENOSPC);
	trigger = kzalloc(sizeof(*trigger) + data_bytes, GFP_KERNEL_ACCOUNT);
	if (!trigger) {
		atomic_dec(&cntr->shared->triggers);
		return ERR_PTR(-ENOMEM);
	}
	trigger->cntr = cntr;
	trigger->name.threshold = threshold;
	trigger->name.ticket = atomic64_inc_return(&cntr->shared->tickets);
	trigger->wqe.release = release_wqe;
	return trigger;
}

/* Has @target count the request of a trigger that has been given its QP. */
void skiff_trigger_count_on(struct skiff_trigger *trigger, struct skiff_cntr *target)
{
	atomic_inc(&target->attachments);
	trigger->target = target;
	trigger->wqe.complete = count_completion;
}

void skiff_trigger_free(struct skiff_trigger *trigger)
{
	free_trigger(trigger->cntr->shared, trigger);
}

static void unlink(struct skiff_trigger *trigger)
{
	lockdep_assert_held(&trigger->cntr->shared->lock);
	rb_erase_cached(&trigger->in_cntr, &trigger->cntr->triggers);
	list_del(&trigger->in_target);
}

/* The trigger may fire, and be freed, before this returns. */
void skiff_trigger_add(struct skiff_trigger *trigger)
{
	struct skiff_cntr *cntr = trigger->cntr;

	spin_lock_bh(&cntr->shared->lock);
	/*
	 * If the counter has just been set back, its earlier level is still firing triggers. That
	 * level came before this trigger and must not fire it, so finish with it first.
	 */
	while (cntr->peak) {
		spin_unlock_bh(&cntr->shared->lock);
		skiff_cntr_settle(cntr, NULL);
		cond_resched();
		spin_lock_bh(&cntr->shared->lock);
	}
	rb_add_cached(&trigger->in_cntr, &cntr->triggers, fires_before);
	list_add_tail(&trigger->in_target,
		      trigger->qp ? &trigger->qp->sq.internal->pending : &trigger->target->updates);
	spin_unlock_bh(&cntr->shared->lock);
	skiff_cntr_settle(cntr, NULL);
}

/* Fires the counter's first trigger if that is due, and returns whether it was. */
bool skiff_trigger_fire_next(struct skiff_cntr *cntr)
{
	struct skiff_trigger *trigger = trigger_of(rb_first_cached(&cntr->triggers));

	lockdep_assert_held(&cntr->shared->lock);
	if (!trigger || trigger->name.threshold > skiff_cntr_level(cntr)) {
		cntr->peak = 0;
		return false;
	}
	unlink(trigger);
	if (trigger->qp) {
		skiff_internal_add(trigger->qp, &trigger->wqe);
	} else {
		skiff_cntr_change(trigger->target, &trigger->update);
		skiff_trigger_free(trigger);
	}
	return true;
}

/* Returns the number of successes at which the first trigger will be due. */
u64 skiff_triggers_alarm(const struct skiff_cntr *cntr)
{
	const struct skiff_trigger *trigger = trigger_of(rb_first_cached(&cntr->triggers));
	u64 errors = skiff_cntr_errors(cntr);

	return trigger ? trigger->name.threshold - min(errors, trigger->name.threshold) : U64_MAX;
}

static bool cancel(struct skiff_trigger *trigger)
{
	if (!trigger)
		return false;
	unlink(trigger);
	skiff_trigger_free(trigger);
	return true;
}

int skiff_trigger_cancel(struct skiff_cntr *cntr, const struct skiff_trigger_name *name)
{
	bool found;

	spin_lock_bh(&cntr->shared->lock);
	found = cancel(trigger_of(rb_find(name, &cntr->triggers.rb_root, compare)));
	spin_unlock_bh(&cntr->shared->lock);
	return found ? 0 : -ENOENT;
}

/* Cancels all that wait on @cntr, last first, so that none fires after an earlier one has gone. */
void skiff_triggers_cancel_on(struct skiff_cntr *cntr)
{
	bool more = true;

	/* The loop is bounded because another thread may keep adding triggers. */
	for (u32 i = 0; more && i < SKIFF_MAX_TRIGGERS; i++) {
		spin_lock_bh(&cntr->shared->lock);
		more = cancel(trigger_of(rb_last(&cntr->triggers.rb_root)));
		spin_unlock_bh(&cntr->shared->lock);
		cond_resched();
	}
}

/* Cancels all that would act on one QP or counter. @triggers is that object's list of them. */
void skiff_triggers_cancel_for(struct skiff_cntr_context *shared, struct list_head *triggers)
{
	bool more = true;

	for (u32 i = 0; more && i < SKIFF_MAX_TRIGGERS; i++) {
		spin_lock_bh(&shared->lock);
		more = cancel(list_first_entry_or_null(triggers, struct skiff_trigger, in_target));
		spin_unlock_bh(&shared->lock);
		cond_resched();
	}
}

void skiff_qp_cancel_triggers(struct skiff_qp *qp)
{
	struct skiff_internal_queue *internal = READ_ONCE(qp->sq.internal);

	if (internal)
		skiff_triggers_cancel_for(qp->context->cntrs, &internal->pending);
}
