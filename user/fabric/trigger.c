// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggered operations. The device fires requests and changes of counters by itself. A receive
 * needs matching against the unexpected messages, so the provider fires that.
 */

#include "fabric.h"

static int read_trigger(const struct fi_deferred_work *work,
			const struct fi_triggered_context *context, struct cntr **cntr,
			__u64 *threshold)
{
	if (work) {
		*cntr = to_cntr(work->triggering_cntr);
		*threshold = work->threshold;
		return 0;
	}
	if (!context || context->event_type != FI_TRIGGER_THRESHOLD ||
	    !context->trigger.threshold.cntr)
		return refuse(EP_DATA, FI_EINVAL,
			      "FI_TRIGGER needs a context with a counter and a threshold");
	*cntr = to_cntr(context->trigger.threshold.cntr);
	*threshold = context->trigger.threshold.threshold;
	return 0;
}

static bool is_receive(const struct op *op)
{
	return op->entry.flags & FI_RECV;
}

/* The trigger is that of @work or, if that is NULL, of the operation's context. */
int trigger_prepare(struct op *op, const struct fi_deferred_work *work)
{
	struct domain *domain = op->ep->domain;
	int err = read_trigger(work, op->entry.op_context, &op->trigger, &op->name.threshold);

	if (!err && op->trigger->domain != domain)
		err = -FI_EDOMAIN;
	if (!err && !is_receive(op))
		err = ep_promise(op->ep, 1);
	if (err)
		return err;
	op->work = work;
	op->triggered = true;
	TAILQ_INSERT_TAIL(&domain->triggered, op, in_domain);
	return 0;
}

void trigger_forget(struct op *op)
{
	TAILQ_REMOVE(&op->ep->domain->triggered, op, in_domain);
	if (!is_receive(op))
		op->ep->promised--;
}

int trigger_request(struct op *op, const struct skiff_send_wqe *wqe)
{
	size_t data = wqe->count * (wqe->flags & SKIFF_WR_INLINE ? 1 : sizeof(*wqe->sge));
	bool counts = op->work_cntr && op->device_counts;
	struct ib_uverbs_attr attrs[] = {
		attr_cntr(op->trigger),
		attr_request(op->name.threshold),
		skiff_attr_out(SKIFF_ATTR_RESPONSE, &op->name.ticket, sizeof(op->name.ticket)),
		attr_queue(op->conn->qp),
		skiff_attr_in(SKIFF_ATTR_OPERATION, wqe, sizeof(*wqe) + data),
		skiff_attr_object(SKIFF_ATTR_TARGET_CNTR,
				  counts ? op->work_cntr->device->handle : 0),
	};
	int err = skiff_call(op->ep->domain->client->command_fd, SKIFF_OBJECT_CNTR,
			     SKIFF_METHOD_CNTR_TRIGGER_POST, attrs, ARRAY_SIZE(attrs) - !counts);

	return err == ENOSPC ? -FI_EAGAIN : -err;
}

/* Thresholds mostly rise, so the search starts at the end. */
void trigger_receive(struct op *op)
{
	struct cntr *cntr = op->trigger;
	struct op *before = TAILQ_LAST(&cntr->waiting, op_list);

	if (!before)
		LIST_INSERT_HEAD(&cntr->domain->awaited, cntr, in_awaited);
	while (before && before->name.threshold > op->name.threshold)
		before = TAILQ_PREV(before, op_list, node);
	if (before)
		TAILQ_INSERT_AFTER(&cntr->waiting, before, op, node);
	else
		TAILQ_INSERT_HEAD(&cntr->waiting, op, node);
	triggers_fire_receives(cntr->domain);
	triggers_watch(cntr->domain);
}

static void stop_waiting(struct op *op)
{
	struct cntr *cntr = op->trigger;

	TAILQ_REMOVE(&cntr->waiting, op, node);
	op->trigger = NULL;
	if (!TAILQ_EMPTY(&cntr->waiting))
		return;
	LIST_REMOVE(cntr, in_awaited);
	cntr_watch(cntr, cntr->domain->device_fd, 0, SKIFF_WATCH_END);
}

static struct op *first_due(struct domain *domain)
{
	struct cntr *cntr;

	LIST_FOREACH(cntr, &domain->awaited, in_awaited)
		if (TAILQ_FIRST(&cntr->waiting)->name.threshold <= cntr_level(cntr))
			return TAILQ_FIRST(&cntr->waiting);
	return NULL;
}

/* One that finds its message at once may be counted, and so make others due. */
void triggers_fire_receives(struct domain *domain)
{
	struct op *op;

	while ((op = first_due(domain))) {
		stop_waiting(op);
		receive_post(op);
	}
}

/* Has @device_fd signalled when a receive may be due. A watch goes by successes alone. */
void triggers_watch(struct domain *domain)
{
	struct cntr *cntr;

	LIST_FOREACH(cntr, &domain->awaited, in_awaited) {
		uint64_t threshold = TAILQ_FIRST(&cntr->waiting)->name.threshold;

		cntr_watch(cntr, domain->device_fd,
			   threshold - MIN(threshold, skiffdv_read_cntr_error(cntr->device)), 0);
	}
}

static void forget_update(struct domain *domain, struct op *op)
{
	TAILQ_REMOVE(&domain->triggered, op, in_domain);
	domain->updates--;
	op_free(domain, op);
}

/* Nothing reports that an update has fired. The search is made whenever their number doubles. */
static void forget_fired_updates(struct domain *domain)
{
	struct op *op, *next;

	if (domain->updates < 2 * domain->updates_kept + 64)
		return;
	for (op = TAILQ_FIRST(&domain->triggered); op; op = next) {
		next = TAILQ_NEXT(op, in_domain);
		if (op->kind == OP_UPDATE && op->name.threshold <= cntr_level(op->trigger))
			forget_update(domain, op);
	}
	domain->updates_kept = domain->updates;
}

int trigger_update(struct domain *domain, const struct fi_deferred_work *work)
{
	struct cntr *cntr = to_cntr(work->triggering_cntr), *target = to_cntr(work->op.cntr->cntr);
	struct skiffdv_trigger trigger = { .cntr = cntr->device, .threshold = work->threshold };
	struct op *op = calloc(1, sizeof(*op));
	int err;

	if (!op)
		return -FI_ENOMEM;
	forget_fired_updates(domain);
	err = skiffdv_post_triggered_update(target->device,
					    work->op_type == FI_OP_CNTR_SET ? SKIFFDV_CNTR_SET :
									      SKIFFDV_CNTR_ADD,
					    work->op.cntr->value, &trigger);
	if (err) {
		free(op);
		return err == ENOSPC ? -FI_EAGAIN : -err;
	}
	op->kind = OP_UPDATE;
	op->trigger = cntr;
	op->name = (struct skiff_trigger_name){ trigger.threshold, trigger.ticket };
	op->work = work;
	TAILQ_INSERT_TAIL(&domain->triggered, op, in_domain);
	domain->updates++;
	return 0;
}

/*
 * Ends an operation that has not fired, with a completion unless @error is 0. Returns false if it
 * has fired.
 */
bool trigger_withdraw(struct domain *domain, struct op *op, int error)
{
	bool in_time = op->trigger;

	if (in_time && is_receive(op))
		stop_waiting(op);
	else if (in_time)
		in_time = !call_device(domain, CNTR, CNTR_CANCEL, attr_cntr(op->trigger),
				       attr_request(op->name));
	op->trigger = NULL;
	if (op->kind == OP_UPDATE) {
		forget_update(domain, op);
		return in_time;
	}
	if (!in_time)
		return false;
	if (!is_receive(op))
		TAILQ_REMOVE(op->kind == OP_RENDEZVOUS ? &op->conn->peer->rendezvous :
							 &op->conn->posted,
			     op, node);
	if (op->kind == OP_MULTI)
		op->entry.flags |= FI_MULTI_RECV;
	op->device_counts = false;
	if (error)
		op_finish(op, error);
	else
		op_discard(op);
	return true;
}

#define for_each_triggered(op, next, domain)         \
	for (op = TAILQ_FIRST(&(domain)->triggered); \
	     op && (next = TAILQ_NEXT(op, in_domain), true); op = next)

void triggers_fail(struct conn *conn)
{
	struct domain *domain = conn->ep->domain;
	struct op *op, *next;

	for_each_triggered(op, next, domain)
		if (op->ep && !is_receive(op) && op->conn == conn)
			trigger_withdraw(domain, op, conn->error);
}

bool trigger_cancel(struct ep *ep, void *context)
{
	struct op *op, *next;

	for_each_triggered(op, next, ep->domain)
		if (op->ep == ep && op->entry.op_context == context &&
		    trigger_withdraw(ep->domain, op, FI_ECANCELED))
			return true;
	return false;
}

void triggers_discard(struct ep *ep)
{
	struct op *op, *next;

	for_each_triggered(op, next, ep->domain)
		if (op->ep == ep)
			trigger_withdraw(ep->domain, op, 0);
}

/* Drops @work or, if that is NULL, all that waits for @cntr or, if that is too, everything. */
int triggers_withdraw(struct domain *domain, const struct cntr *cntr,
		      const struct fi_deferred_work *work)
{
	struct op *op, *next;
	bool found = false;

	for_each_triggered(op, next, domain)
		if (work ? op->work == work : cntr ? op->trigger == cntr : !!op->work)
			found |= trigger_withdraw(domain, op, 0);
	return found || !work ? 0 : -FI_ENOENT;
}

/*
 * Work that waits for the counter itself goes with it. A request is counted just before its
 * completion is written, so the program may know of one that is still in its list here.
 */
static bool is_awaiting_work(const struct cntr *cntr)
{
	const struct op *op;

	TAILQ_FOREACH(op, &cntr->domain->triggered, in_domain) {
		bool is_due = !op->trigger || op->name.threshold <= cntr_level(op->trigger);

		if (op->work_cntr == cntr && (is_due ? !op->device_counts : op->trigger != cntr))
			return true;
	}
	return false;
}

/* Destroys the device's counter, unless deferred work has yet to be counted there. */
int triggers_release(struct cntr *cntr)
{
	struct domain *domain = cntr->domain;
	struct op *op;
	int err;

	domain_progress(domain);
	triggers_fire_receives(domain);
	if (is_awaiting_work(cntr))
		return -FI_EBUSY;
	triggers_withdraw(domain, cntr, NULL);
	err = skiffdv_destroy_cntr(cntr->device);
	if (err)
		return -err;
	cntr->device = NULL;
	TAILQ_FOREACH(op, &domain->triggered, in_domain)
		if (op->work_cntr == cntr)
			op->work_cntr = NULL;
	return 0;
}
