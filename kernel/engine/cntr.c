// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/eventfd.h>

#include "engine/cntr.h"
#include "engine/engine.h"

/* Under one hold of the feed lock. */
#define FIRE_BATCH 64

/* Under the context's feed lock. */
struct watch {
	struct list_head node;
	struct eventfd_ctx *eventfd;
	u64 threshold;
	bool met;
};

static void work(struct work_struct *item)
{
	skiff_cntr_settle(container_of(item, struct skiff_cntr, work));
}

/* Its memory has been made. */
void skiff_cntr_init(struct skiff_cntr *cntr)
{
	cntr->tally.values = cntr->memory.addr;
	cntr->tally.alarm = U64_MAX;
	INIT_LIST_HEAD(&cntr->watches);
	INIT_LIST_HEAD(&cntr->updates);
	INIT_LIST_HEAD(&cntr->deferred);
	INIT_WORK(&cntr->work, work);
}

static void free_watch(struct watch *watch)
{
	eventfd_ctx_put(watch->eventfd);
	kfree(watch);
}

/* No QP has it, and no method can find it. When this returns nothing uses it. */
void skiff_cntr_stop(struct skiff_cntr *cntr)
{
	struct watch *watch, *next;

	skiff_triggers_cancel_on(cntr);
	skiff_triggers_cancel_for(cntr->context, &cntr->updates);
	spin_lock_bh(&cntr->context->deferred_lock);
	cntr->dead = true;
	list_del(&cntr->deferred);
	spin_unlock_bh(&cntr->context->deferred_lock);
	/* A hold may have found it just before. */
	skiff_holds_wait();
	cancel_work_sync(&cntr->work);
	/* A thread still waits only if the device is being removed. */
	list_for_each_entry_safe(watch, next, &cntr->watches, node) {
		eventfd_signal(watch->eventfd);
		free_watch(watch);
	}
}

static int check_attach(const struct skiff_qp *qp, unsigned long kinds)
{
	unsigned int kind;

	if (qp->transport.state > IB_QPS_INIT)
		return -EINVAL;
	for_each_set_bit(kind, &kinds, SKIFF_COUNTED_KINDS)
		if (qp->transport.extras->tallies[kind])
			return -EBUSY;
	return 0;
}

int skiff_cntr_attach(struct skiff_cntr *cntr, struct skiff_qp *qp, unsigned long kinds)
{
	int err = skiff_qp_extend(qp, false);
	unsigned int kind;

	if (err)
		return err;
	skiff_qp_lock_both(qp);
	err = check_attach(qp, kinds);
	if (!err) {
		atomic_add(hweight_long(kinds), &cntr->attachments);
		for_each_set_bit(kind, &kinds, SKIFF_COUNTED_KINDS)
			qp->transport.extras->tallies[kind] = &cntr->tally;
	}
	skiff_qp_unlock_both(qp);
	return err;
}

static struct skiff_cntr *cntr_of(struct skiff_tally *tally)
{
	return container_of(tally, struct skiff_cntr, tally);
}

void skiff_cntrs_detach(struct skiff_extras *extras)
{
	for (unsigned int kind = 0; kind < SKIFF_COUNTED_KINDS; kind++)
		if (extras->tallies[kind])
			atomic_dec(&cntr_of(extras->tallies[kind])->attachments);
}

void skiff_host_alarm(struct skiff_tally *tally)
{
	skiff_revisit_cntr(cntr_of(tally));
}

/* In a hold. The worker serves it, or the process itself if that keeps the worker off the CPU. */
void skiff_cntr_defer(struct skiff_cntr *cntr)
{
	struct skiff_context *context = cntr->context;

	spin_lock(&context->deferred_lock);
	if (!cntr->dead) {
		list_move_tail(&cntr->deferred, &context->deferred_cntrs);
		WRITE_ONCE(context->page->work_waiting, 1);
		queue_work(skiff_turn_queue, &cntr->work);
	}
	spin_unlock(&context->deferred_lock);
}

/* In a hold. Serves the counter that was deferred first, and returns whether more wait. */
bool skiff_cntrs_serve_deferred(struct skiff_context *context)
{
	struct skiff_cntr *cntr;
	bool more;

	spin_lock(&context->deferred_lock);
	cntr = list_first_entry_or_null(&context->deferred_cntrs, struct skiff_cntr, deferred);
	if (cntr)
		list_del_init(&cntr->deferred);
	more = !list_empty(&context->deferred_cntrs);
	spin_unlock(&context->deferred_lock);
	if (cntr)
		skiff_revisit_cntr(cntr);
	skiff_revisit(this_cpu_ptr(skiff_cpus));
	return more;
}

/* Returns the lowest threshold that is still to be reached. */
static u64 signal_watches(struct skiff_cntr *cntr, int *cost)
{
	u64 successes = skiff_cntr_successes(cntr);
	bool failed = skiff_cntr_errors(cntr);
	struct watch *watch;
	u64 alarm = U64_MAX;

	list_for_each_entry(watch, &cntr->watches, node) {
		bool met = failed || successes >= watch->threshold;

		*cost += SKIFF_STEP_COST;
		if (met && (!watch->met || cntr->was_set)) {
			eventfd_signal(watch->eventfd);
			*cost += SKIFF_SPAN_COST;
		}
		watch->met = met;
		if (!met)
			alarm = min(alarm, watch->threshold);
	}
	cntr->was_set = false;
	return alarm;
}

/* Acts on the counter's values, in a hold and with no lock held. Returns the cost. */
int skiff_cntr_serve(struct skiff_cntr *cntr)
{
	u64 successes, alarm, now;
	int fired = 0, cost;

	spin_lock(&cntr->context->feed_lock);
	successes = skiff_cntr_successes(cntr);
	while (fired < FIRE_BATCH && skiff_trigger_fire_next(cntr))
		fired++;
	cost = (fired + 1) * SKIFF_SPAN_COST;
	alarm = signal_watches(cntr, &cost);
	alarm = min(alarm, skiff_triggers_alarm(cntr));
	/* Either a count sees the alarm, or we see the count. */
	smp_store_mb(cntr->tally.alarm, alarm);
	now = skiff_cntr_successes(cntr);
	if (fired == FIRE_BATCH || (now != successes && now >= alarm))
		skiff_revisit_cntr(cntr);
	spin_unlock(&cntr->context->feed_lock);
	return cost;
}

/* Serves the counter and what that sets off, within a budget. Outside a hold. */
void skiff_cntr_settle(struct skiff_cntr *cntr)
{
	skiff_hold_begin();
	skiff_revisit_cntr(cntr);
	skiff_revisit(this_cpu_ptr(skiff_cpus));
	skiff_hold_end();
}

/* In a hold. */
void skiff_cntr_change(struct skiff_cntr *cntr, const struct skiff_cntr_update *update)
{
	bool errors = update->flags & SKIFF_UPDATE_ERROR;
	atomic64_t *value = &cntr->tally.values[errors];

	lockdep_assert_held(&cntr->context->feed_lock);
	if (update->flags & SKIFF_UPDATE_SET) {
		u64 other = atomic64_read(&cntr->tally.values[!errors]);

		/* Counts take no lock, so only the exchange knows what the value came to. */
		cntr->peak = skiff_cntr_level_at(cntr, atomic64_xchg(value, update->value), other);
		cntr->was_set = true;
	} else {
		atomic64_add_return(update->value, value);
	}
	skiff_revisit_cntr(cntr);
}

void skiff_cntr_update(struct skiff_cntr *cntr, const struct skiff_cntr_update *update)
{
	skiff_hold_begin();
	spin_lock(&cntr->context->feed_lock);
	skiff_cntr_change(cntr, update);
	spin_unlock(&cntr->context->feed_lock);
	skiff_revisit(this_cpu_ptr(skiff_cpus));
	skiff_hold_end();
}

static struct watch *take_watch(struct skiff_cntr *cntr, const struct eventfd_ctx *eventfd)
{
	struct watch *watch;

	list_for_each_entry(watch, &cntr->watches, node) {
		if (watch->eventfd == eventfd) {
			list_del(&watch->node);
			cntr->watch_count--;
			return watch;
		}
	}
	return NULL;
}

/* It replaces the eventfd's earlier watch. If it succeeds, it keeps the caller's reference. */
int skiff_cntr_watch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd, u64 threshold)
{
	struct watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT), *old;
	bool full;

	if (!watch)
		return -ENOMEM;
	watch->eventfd = eventfd;
	watch->threshold = threshold;
	spin_lock_bh(&cntr->context->feed_lock);
	old = take_watch(cntr, eventfd);
	full = cntr->watch_count == SKIFF_MAX_WATCHES;
	if (!full) {
		list_add(&watch->node, &cntr->watches);
		cntr->watch_count++;
	}
	spin_unlock_bh(&cntr->context->feed_lock);
	if (full) {
		kfree(watch);
		return -ENOSPC;
	}
	if (old)
		free_watch(old);
	skiff_cntr_settle(cntr);
	return 0;
}

int skiff_cntr_unwatch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd)
{
	struct watch *watch;

	spin_lock_bh(&cntr->context->feed_lock);
	watch = take_watch(cntr, eventfd);
	spin_unlock_bh(&cntr->context->feed_lock);
	if (!watch)
		return -ENOENT;
	free_watch(watch);
	return 0;
}
