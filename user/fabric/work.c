// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A domain's deferred work: reads each kind of request, and starts it as a triggered operation. */

#include "fabric.h"

static ssize_t queue_message(struct transfer *transfer, const struct fi_op_msg *op, bool sends)
{
	*transfer = (struct transfer){ transfer->ep, FI_MSG | (sends ? FI_SEND : FI_RECV),
				       op->flags | FI_TRIGGER, transfer_of_msg(&op->msg),
				       .work = transfer->work };
	return sends ? start_send(transfer) : start_receive(transfer);
}

static ssize_t queue_tagged(struct transfer *transfer, const struct fi_op_tagged *op, bool sends)
{
	*transfer =
		(struct transfer){ transfer->ep,	   FI_TAGGED | (sends ? FI_SEND : FI_RECV),
				   op->flags | FI_TRIGGER, transfer_of_msg(&op->msg),
				   .tag = op->msg.tag,	   .ignore = op->msg.ignore,
				   .work = transfer->work };
	return sends ? start_send(transfer) : start_receive(transfer);
}

static ssize_t queue_transfer(struct transfer *transfer, const struct fi_deferred_work *work)
{
	switch (work->op_type) {
	case FI_OP_SEND:
	case FI_OP_RECV:
		return queue_message(transfer, work->op.msg, work->op_type == FI_OP_SEND);
	case FI_OP_TSEND:
	case FI_OP_TRECV:
		return queue_tagged(transfer, work->op.tagged, work->op_type == FI_OP_TSEND);
	case FI_OP_READ:
	case FI_OP_WRITE:
		transfer->kind = FI_RMA | (work->op_type == FI_OP_READ ? FI_READ : FI_WRITE);
		transfer->flags = work->op.rma->flags | FI_TRIGGER;
		return start_rma(transfer, &work->op.rma->msg);
	case FI_OP_ATOMIC:
		transfer->flags = work->op.atomic->flags | FI_TRIGGER;
		return start_atomic(transfer, &work->op.atomic->msg, NULL, NULL);
	case FI_OP_FETCH_ATOMIC:
		transfer->flags = work->op.fetch_atomic->flags | FI_TRIGGER;
		return start_atomic(transfer, &work->op.fetch_atomic->msg, NULL,
				    &work->op.fetch_atomic->fetch);
	default:
		transfer->flags = work->op.compare_atomic->flags | FI_TRIGGER;
		return start_atomic(transfer, &work->op.compare_atomic->msg,
				    &work->op.compare_atomic->compare,
				    &work->op.compare_atomic->fetch);
	}
}

static bool is_foreign(const struct domain *domain, struct fid_cntr *cntr)
{
	return cntr && to_cntr(cntr)->domain != domain;
}

static int queue_work(struct domain *domain, const struct fi_deferred_work *work)
{
	struct transfer transfer = { .work = work };

	if (!work || !work->triggering_cntr || !work->op.msg ||
	    (unsigned int)work->op_type > FI_OP_CNTR_ADD)
		return refuse(DOMAIN, FI_EINVAL,
			      "deferred work needs a triggering counter and a known operation");
	if (is_foreign(domain, work->triggering_cntr) || is_foreign(domain, work->completion_cntr))
		return -FI_EDOMAIN;
	if (work->op_type >= FI_OP_CNTR_SET) {
		if (work->completion_cntr || !work->op.cntr->cntr)
			return refuse(
				DOMAIN, FI_EINVAL,
				"work on a counter names that one, and no completion counter");
		return is_foreign(domain, work->op.cntr->cntr) ? -FI_EDOMAIN :
								 trigger_update(domain, work);
	}
	/* Each of the other structs starts with its endpoint. */
	transfer.ep = to_handle(work->op.msg->ep)->ep;
	return transfer.ep->domain == domain ? queue_transfer(&transfer, work) : -FI_EDOMAIN;
}

int control_work(struct domain *domain, int command, struct fi_deferred_work *work)
{
	switch (command) {
	case FI_QUEUE_WORK:
		return queue_work(domain, work);
	case FI_CANCEL_WORK:
		return work ? triggers_withdraw(domain, NULL, work) : -FI_EINVAL;
	case FI_FLUSH_WORK:
		return triggers_withdraw(domain, work ? to_cntr(work->triggering_cntr) : NULL,
					 NULL);
	default:
		return -FI_ENOSYS;
	}
}
