// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggers. Firing one only queues a request or changes a value, and never fires another: what it
 * sets off waits for the same budget as any other work. Each fires once, so a cycle runs out.
 */

#include "engine/cntr.h"
#include "engine/engine.h"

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

/* It has a place in the context's table, until it is cancelled or its work has been taken. */
struct skiff_trigger *skiff_trigger_alloc(struct skiff_cntr *cntr, u64 threshold)
{
	struct skiff_context *context = cntr->context;
	struct skiff_trigger *trigger;

	if (!atomic_add_unless(&context->triggers, 1, SKIFF_MAX_TRIGGERS))
		return ERR_PTR(-ENOSPC);
	trigger = kzalloc(sizeof(*trigger), GFP_KERNEL_ACCOUNT);
	if (!trigger) {
		atomic_dec(&context->triggers);
		return ERR_PTR(-ENOMEM);
	}
	trigger->cntr = cntr;
	trigger->name.threshold = threshold;
	trigger->name.ticket = atomic64_inc_return(&context->tickets);
	return trigger;
}

void skiff_trigger_free(struct skiff_trigger *trigger)
{
	atomic_dec(&trigger->cntr->context->triggers);
	kfree(trigger->errand);
	kfree(trigger);
}

static void unlink(struct skiff_trigger *trigger)
{
	lockdep_assert_held(&trigger->cntr->context->feed_lock);
	rb_erase_cached(&trigger->in_cntr, &trigger->cntr->triggers);
	list_del(&trigger->in_target);
}

/* It may fire, and be gone, at once. */
void skiff_trigger_add(struct skiff_trigger *trigger)
{
	struct skiff_cntr *cntr = trigger->cntr;

	spin_lock_bh(&cntr->context->feed_lock);
	/* What the counter once was is not meant for this one. */
	while (cntr->peak) {
		spin_unlock_bh(&cntr->context->feed_lock);
		skiff_cntr_settle(cntr);
		cond_resched();
		spin_lock_bh(&cntr->context->feed_lock);
	}
	rb_add_cached(&trigger->in_cntr, &cntr->triggers, fires_before);
	list_add_tail(&trigger->in_target, trigger->qp ? &skiff_qp_extras(trigger->qp)->triggers :
							 &trigger->target->updates);
	spin_unlock_bh(&cntr->context->feed_lock);
	skiff_cntr_settle(cntr);
}

/* In a hold, under the feed lock. Returns whether one was due. */
bool skiff_trigger_fire_next(struct skiff_cntr *cntr)
{
	struct skiff_trigger *trigger = trigger_of(rb_first_cached(&cntr->triggers));

	if (!trigger || trigger->name.threshold > skiff_cntr_level(cntr)) {
		cntr->peak = 0;
		return false;
	}
	unlink(trigger);
	if (trigger->qp) {
		/* The errand takes over its place in the table. */
		skiff_feed_add(trigger->qp, trigger->errand);
		kfree(trigger);
	} else {
		skiff_cntr_change(trigger->target, &trigger->update);
		skiff_trigger_free(trigger);
	}
	return true;
}

/* The successes at which the next is due. */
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

	spin_lock_bh(&cntr->context->feed_lock);
	found = cancel(trigger_of(rb_find(name, &cntr->triggers.rb_root, compare)));
	spin_unlock_bh(&cntr->context->feed_lock);
	return found ? 0 : -ENOENT;
}

/* From the last, so that none fires after an earlier one was cancelled. */
void skiff_triggers_cancel_on(struct skiff_cntr *cntr)
{
	bool more = true;

	/* Another thread may keep adding them. */
	for (u32 i = 0; more && i < SKIFF_MAX_TRIGGERS; i++) {
		spin_lock_bh(&cntr->context->feed_lock);
		more = cancel(trigger_of(rb_last(&cntr->triggers.rb_root)));
		spin_unlock_bh(&cntr->context->feed_lock);
		cond_resched();
	}
}

/* @triggers is the list of the QP or counter that they would act on. */
void skiff_triggers_cancel_for(struct skiff_context *context, struct list_head *triggers)
{
	bool more = true;

	for (u32 i = 0; more && i < SKIFF_MAX_TRIGGERS; i++) {
		spin_lock_bh(&context->feed_lock);
		more = cancel(list_first_entry_or_null(triggers, struct skiff_trigger, in_target));
		spin_unlock_bh(&context->feed_lock);
		cond_resched();
	}
}

void skiff_qp_cancel_triggers(struct skiff_qp *qp)
{
	/* Pairs with the release in start_feeding(). */
	if (smp_load_acquire(&qp->fed))
		skiff_triggers_cancel_for(qp->context, &skiff_qp_extras(qp)->triggers);
}
