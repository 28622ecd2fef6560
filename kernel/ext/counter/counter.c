// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Signals eventfds and fires triggers as counters advance. */

#include <linux/eventfd.h>

#include "ext/counter/counter.h"

/* How many triggers are fired before the shared lock is dropped. */
#define FIRE_BATCH 64

/* An eventfd that is signalled at @threshold successes or an error. Under the shared lock. */
struct watch {
	struct list_head node;
	struct eventfd_ctx *eventfd;
	u64 threshold;
	u64 errors; /* it is met while the counter has any other number */
	bool met; /* when it was last checked; only a change to true is signalled */
};

static void free_watch(struct watch *watch)
{
	eventfd_ctx_put(watch->eventfd);
	kfree(watch);
}

/* Prepares to free a counter that is attached to no QP and that no method can find any more. */
void skiff_cntr_stop(struct skiff_cntr *cntr)
{
	struct watch *watch, *next;

	skiff_triggers_cancel_on(cntr);
	skiff_triggers_cancel_for(cntr->shared, &cntr->updates);
	spin_lock_bh(&cntr->shared->queued_lock);
	WRITE_ONCE(cntr->deferred.dead, true);
	list_del(&cntr->in_queued);
	spin_unlock_bh(&cntr->shared->queued_lock);
	/* A read-side section may have deferred work on it just before it was marked dead. */
	skiff_synchronize();
	cancel_work_sync(&cntr->work);
	/* Watches are left only if the device is being removed. Wake whoever waits on them. */
	list_for_each_entry_safe(watch, next, &cntr->watches, node) {
		eventfd_signal(watch->eventfd);
		free_watch(watch);
	}
}

/*
 * Leaves the counter to a worker. The process is asked to help too, because one that spins on the
 * counter may be keeping the worker off its CPU.
 */
static void queue(struct skiff_deferred *deferred)
{
	struct skiff_cntr *cntr = container_of(deferred, struct skiff_cntr, deferred);

	spin_lock(&cntr->shared->queued_lock);
	if (!deferred->dead) {
		list_move_tail(&cntr->in_queued, &cntr->shared->queued);
		skiff_doorbells_ask_for_help(cntr->context, true);
		queue_work(skiff_run_wq, &cntr->work);
	}
	spin_unlock(&cntr->shared->queued_lock);
}

/* Serves the counter that has waited longest for a worker, and returns whether more wait. */
bool skiff_cntrs_serve_queued(struct skiff_context *context)
{
	struct skiff_cntr *cntr;
	bool more;

	skiff_assert_read_locked();
	spin_lock(&context->cntrs->queued_lock);
	cntr = list_first_entry_or_null(&context->cntrs->queued, struct skiff_cntr, in_queued);
	if (cntr)
		list_del_init(&cntr->in_queued);
	more = !list_empty(&context->cntrs->queued);
	spin_unlock(&context->cntrs->queued_lock);
	if (cntr)
		skiff_defer(&cntr->deferred);
	skiff_run_deferred(SKIFF_RUN_BUDGET, false);
	return more;
}

/* Signals the watches that have come due. Returns the lowest threshold not yet reached. */
static u64 signal_watches(struct skiff_cntr *cntr, int *cost)
{
	u64 successes = skiff_cntr_successes(cntr);
	u64 errors = skiff_cntr_errors(cntr);
	struct watch *watch;
	u64 alarm = U64_MAX;

	list_for_each_entry(watch, &cntr->watches, node) {
		bool met = errors != watch->errors || successes >= watch->threshold;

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

/* Fires the triggers and signals the watches that are due, and sets the next alarm. */
static int serve(struct skiff_deferred *deferred, bool in_softirq)
{
	struct skiff_cntr *cntr = container_of(deferred, struct skiff_cntr, deferred);
	u64 successes, alarm, now;
	int fired = 0, cost;

	spin_lock(&cntr->shared->lock);
	successes = skiff_cntr_successes(cntr);
	while (fired < FIRE_BATCH && skiff_trigger_fire_next(cntr))
		fired++;
	cost = (fired + 1) * SKIFF_SPAN_COST;
	alarm = signal_watches(cntr, &cost);
	alarm = min(alarm, skiff_triggers_alarm(cntr));
	/* Pairs with skiff_cntr_count(): either it sees the alarm, or we see its count. */
	smp_store_mb(cntr->alarm, alarm);
	now = skiff_cntr_successes(cntr);
	if (fired == FIRE_BATCH || (now != successes && now >= alarm))
		skiff_defer(&cntr->deferred);
	spin_unlock(&cntr->shared->lock);
	return cost;
}

static const struct skiff_deferred_ops deferred_ops = { serve, queue };

/*
 * Applies @update unless it is NULL. Then serves the counter, and whatever that sets off, for as
 * long as one budget lasts.
 */
void skiff_cntr_settle(struct skiff_cntr *cntr, const struct skiff_cntr_update *update)
{
	skiff_read_lock();
	if (update) {
		spin_lock(&cntr->shared->lock);
		skiff_cntr_change(cntr, update);
		spin_unlock(&cntr->shared->lock);
	}
	skiff_defer(&cntr->deferred);
	skiff_run_deferred(SKIFF_RUN_BUDGET, false);
	skiff_read_unlock();
}

static void work(struct work_struct *item)
{
	skiff_cntr_settle(container_of(item, struct skiff_cntr, work), NULL);
}

/* The caller has set the counter's context and allocated its memory. */
void skiff_cntr_init(struct skiff_cntr *cntr)
{
	cntr->values = cntr->memory.addr;
	cntr->shared = cntr->context->cntrs;
	cntr->deferred.ops = &deferred_ops;
	cntr->alarm = U64_MAX;
	INIT_LIST_HEAD(&cntr->watches);
	INIT_LIST_HEAD(&cntr->updates);
	INIT_LIST_HEAD(&cntr->in_queued);
	INIT_WORK(&cntr->work, work);
}

/* Sets up context->cntrs, which is freed with kfree() when the context is. */
int skiff_cntrs_open(struct skiff_context *context)
{
	context->cntrs = kzalloc(sizeof(*context->cntrs), GFP_KERNEL_ACCOUNT);
	if (!context->cntrs)
		return -ENOMEM;
	spin_lock_init(&context->cntrs->lock);
	spin_lock_init(&context->cntrs->queued_lock);
	INIT_LIST_HEAD(&context->cntrs->queued);
	return 0;
}

/* Sets or adds to one of the counter's values, and defers serving it. */
void skiff_cntr_change(struct skiff_cntr *cntr, const struct skiff_cntr_update *update)
{
	bool errors = update->flags & SKIFF_UPDATE_ERROR;
	atomic64_t *value = &cntr->values[errors];

	lockdep_assert_held(&cntr->shared->lock);
	if (update->flags & SKIFF_UPDATE_SET) {
		u64 other = atomic64_read(&cntr->values[!errors]);

		/*
		 * The old value may have made triggers due that have not fired yet. Counting takes
		 * no lock, so only an exchange can tell what that value was.
		 */
		cntr->peak = skiff_cntr_level_at(cntr, atomic64_xchg(value, update->value), other);
		cntr->was_set = true;
	} else {
		atomic64_add_return(update->value, value);
	}
	skiff_defer(&cntr->deferred);
}

/* Removes the watch of @eventfd from the counter and returns it, or NULL if there is none. */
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

/* Replaces any earlier watch of @eventfd. On success it takes over the caller's reference. */
int skiff_cntr_watch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd, u64 threshold,
		     u64 errors)
{
	struct watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT), *old;
	bool full;

	if (!watch)
		return -ENOMEM;
	watch->eventfd = eventfd;
	watch->threshold = threshold;
	watch->errors = errors;
	spin_lock_bh(&cntr->shared->lock);
	old = take_watch(cntr, eventfd);
	full = cntr->watch_count == SKIFF_MAX_WATCHES;
	if (!full) {
		list_add(&watch->node, &cntr->watches);
		cntr->watch_count++;
	}
	spin_unlock_bh(&cntr->shared->lock);
	if (full) {
		kfree(watch);
		return -ENOSPC;
	}
	if (old)
		free_watch(old);
	skiff_cntr_settle(cntr, NULL);
	return 0;
}

int skiff_cntr_unwatch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd)
{
	struct watch *watch;

	spin_lock_bh(&cntr->shared->lock);
	watch = take_watch(cntr, eventfd);
	spin_unlock_bh(&cntr->shared->lock);
	if (!watch)
		return -ENOENT;
	free_watch(watch);
	return 0;
}
