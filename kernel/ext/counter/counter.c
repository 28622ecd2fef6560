// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counts the operations of QPs, and signals eventfds and fires triggers as counters advance. */

#include <linux/eventfd.h>

#include "ext/counter/counter.h"

/* How many triggers are fired before the shared lock is dropped. */
#define FIRE_BATCH 64

/* An eventfd that is signalled at @threshold successes or any error. Under the shared lock. */
struct watch {
	struct list_head node;
	struct eventfd_ctx *eventfd;
	u64 threshold;
	bool met; /* when it was last checked; only a change to true is signalled */
};

/* A QP's counters, by what they count. Both of its link's locks guard changes. */
struct attachments {
	struct skiff_observer observer;
	/* By 1 + enum skiff_counted. Entry 0 stays NULL, for the operations that nothing counts. */
	struct skiff_cntr *cntrs[1 + SKIFF_COUNTED_KINDS];
};

#define COUNTED(requester, responder)                                        \
	{                                                                    \
		1 + SKIFF_COUNTED_##requester, 1 + SKIFF_COUNTED_##responder \
	}

/* The index in @cntrs for each operation and role. */
static const u8 kinds[SKIFF_OPS][2] = {
	[SKIFF_OP_SEND] = COUNTED(SEND, RECV),
	[SKIFF_OP_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_ATOMIC_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_READ] = COUNTED(READ, REMOTE_READ),
	[SKIFF_OP_COMPARE_SWAP] = COUNTED(ATOMIC, REMOTE_ATOMIC),
	[SKIFF_OP_FETCH_ADD] = COUNTED(ATOMIC, REMOTE_ATOMIC),
	[SKIFF_OP_TYPED_ATOMIC] = COUNTED(ATOMIC, REMOTE_ATOMIC),
};

#define to_attachments(pointer) container_of(pointer, struct attachments, observer)

static void count_success(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op,
			  u32 messages, u32 bytes)
{
	struct skiff_cntr *cntr = to_attachments(observer)->cntrs[kinds[op][role]];

	/*
	 * The addition is a full barrier, and pairs with smp_store_mb() in serve(): either we see
	 * the new alarm, or serve() sees this count.
	 */
	if (cntr && (u64)atomic64_add_return(cntr->bytes ? bytes : messages, &cntr->values[0]) >=
			    READ_ONCE(cntr->alarm))
		skiff_defer(&cntr->deferred);
}

static void count_error(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op)
{
	struct skiff_cntr *cntr = to_attachments(observer)->cntrs[kinds[op][role]];

	if (!cntr)
		return;
	atomic64_add_return(1, &cntr->values[1]);
	skiff_defer(&cntr->deferred);
}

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

static int attach(struct skiff_cntr *cntr, struct attachments *attachments, unsigned long wanted)
{
	unsigned int kind;

	for_each_set_bit(kind, &wanted, SKIFF_COUNTED_KINDS)
		if (attachments->cntrs[1 + kind])
			return -EBUSY;
	atomic_add(hweight_long(wanted), &cntr->attachments);
	for_each_set_bit(kind, &wanted, SKIFF_COUNTED_KINDS)
		attachments->cntrs[1 + kind] = cntr;
	return 0;
}

/* @wanted has a bit for each enum skiff_counted. */
int skiff_cntr_attach(struct skiff_cntr *cntr, struct skiff_qp *qp, unsigned long wanted)
{
	struct attachments *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	struct skiff_transport *transport = &qp->link.transport;
	int err = -EINVAL;

	if (!fresh)
		return -ENOMEM;
	fresh->observer = (struct skiff_observer){ count_success, count_error };
	skiff_link_lock(&qp->link);
	if (skiff_state(transport) <= IB_QPS_INIT) {
		if (!skiff_observer(transport)) {
			skiff_set_observer(transport, &fresh->observer);
			fresh = NULL;
		}
		err = attach(cntr, to_attachments(skiff_observer(transport)), wanted);
	}
	skiff_link_unlock(&qp->link);
	kfree(fresh);
	return err;
}

/* Detaches all counters from a QP that has been stopped. */
void skiff_cntrs_detach(struct skiff_qp *qp)
{
	struct attachments *attachments;

	if (!skiff_observer(&qp->link.transport))
		return;
	attachments = to_attachments(skiff_observer(&qp->link.transport));
	for (unsigned int i = 0; i < ARRAY_SIZE(attachments->cntrs); i++)
		if (attachments->cntrs[i])
			atomic_dec(&attachments->cntrs[i]->attachments);
	kfree(attachments);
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
	/* Pairs with count_success(): either it sees the alarm, or we see its count. */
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
int skiff_cntr_watch(struct skiff_cntr *cntr, struct eventfd_ctx *eventfd, u64 threshold)
{
	struct watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT), *old;
	bool full;

	if (!watch)
		return -ENOMEM;
	watch->eventfd = eventfd;
	watch->threshold = threshold;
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
