// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Operations: their memory, their buffers, and what happens when one ends. */

#include "fabric.h"

/* The fields after @status are left as they are. Returns NULL if there is no memory. */
struct op *op_new(struct ep *ep, enum op_kind kind, uint64_t flags, void *context)
{
	struct op *op = SLIST_FIRST(&ep->domain->free_ops);

	if (likely(op))
		SLIST_REMOVE_HEAD(&ep->domain->free_ops, in_free);
	else
		op = malloc(sizeof(*op));
	if (!op)
		return NULL;
	/* A memset() of this much is a string instruction, which is slow to start. */
	op->ep = ep;
	op->kind = kind;
	op->tag_state = TAG_NONE;
	op->reported = false;
	op->discards = false;
	op->device_counts = false;
	op->triggered = false;
	op->cntr = NULL;
	op->work_cntr = NULL;
	op->bounce = NULL;
	op->parent = NULL;
	op->entry = (struct fi_cq_tagged_entry){ .op_context = context, .flags = flags };
	op->size = 0;
	op->sender = FI_ADDR_NOTAVAIL;
	op->lost = 0;
	op->error = 0;
	op->status = 0;
	return op;
}

/* For one that holds nothing. Its endpoint may be gone. */
void op_free(struct domain *domain, struct op *op)
{
	SLIST_INSERT_HEAD(&domain->free_ops, op, in_free);
}

/* The last receive of a buffer that takes no more is the one that gives the buffer back. */
static void leave_parent(struct op *op)
{
	struct op *parent = op->parent;

	if (--parent->children || !parent->retired)
		return;
	op->entry.flags |= FI_MULTI_RECV;
	op->reported = true;
	op_discard(parent);
}

static void let_go(struct op *op)
{
	/* The key of a failed send must die with it, as a peer may still have the request. */
	if (op->kind == OP_RENDEZVOUS && op->source)
		source_put(op->ep->domain, op->source, !op->bounce && !op->error);
	if (unlikely(op->bounce))
		free(op->bounce);
	if (unlikely(op->triggered))
		trigger_forget(op);
	if (unlikely(op->parent))
		leave_parent(op);
}

/* Ends an operation that is in no list, with no completion. */
noinline void op_discard(struct op *op)
{
	op->error = FI_ECANCELED;
	let_go(op);
	op_free(op->ep->domain, op);
}

void ops_discard(struct op_list *list)
{
	struct op *op;

	while ((op = TAILQ_FIRST(list))) {
		TAILQ_REMOVE(list, op, node);
		op_discard(op);
	}
}

/* Ends an operation that is in no list. @error is positive, or 0. */
void op_finish(struct op *op, int error)
{
	struct cq *cq = op->entry.flags & (FI_RECV | FI_REMOTE_WRITE) ? op->ep->rx_cq :
									op->ep->tx_cq;

	op->error = error;
	if (!op->device_counts && op->cntr)
		cntr_count(op->cntr, op);
	if (!op->device_counts && op->work_cntr)
		cntr_count(op->work_cntr, op);
	let_go(op);
	if (!cq || !(op->reported || error)) {
		op_free(op->ep->domain, op);
		return;
	}
	TAILQ_INSERT_TAIL(&cq->done, op, node);
	cq->count++;
	if (unlikely(cq->waiter.armed))
		waiter_wake(&cq->waiter);
}

/* Deferred work shows at the endpoint's CQ and counters only if it has FI_COMPLETION. */
void op_aim_counters(struct op *op, const struct transfer *transfer, enum direction direction)
{
	const struct ep *ep = op->ep;

	if (unlikely(transfer->work)) {
		op->reported = transfer->flags & FI_COMPLETION;
		op->cntr = op->reported ? ep->cntrs[direction] : NULL;
		op->work_cntr = to_cntr(transfer->work->completion_cntr);
		return;
	}
	op->reported = (transfer->flags | (direction == RECEIVES ? ep->rx_always : ep->tx_always)) &
			       FI_COMPLETION &&
		       !(transfer->flags & NO_CONTEXT);
	op->cntr = ep->cntrs[direction];
}

/* No message is longer than MAX_MESSAGE_BYTES, so the rest of a buffer is left out. */
void op_set_buffer(struct op *op, const struct iovec *iov, size_t count)
{
	size_t left = MAX_MESSAGE_BYTES;

	op->sge_count = 0;
	for (size_t i = 0; i < count; i++) {
		uint32_t length = MIN(iov[i].iov_len, left);

		if (length)
			op->sge[op->sge_count++] = (struct skiff_sge){ (uintptr_t)iov[i].iov_base,
								       length,
								       op->ep->domain->lkey };
		left -= length;
	}
}

void op_cut_buffer(struct op *op, size_t length)
{
	uint32_t count = 0;

	for (; count < op->sge_count && length; count++) {
		op->sge[count].length = MIN(op->sge[count].length, length);
		length -= op->sge[count].length;
	}
	op->sge_count = count;
}

size_t op_room(const struct op *op)
{
	size_t room = 0;

	for (uint32_t i = 0; i < op->sge_count; i++)
		room += op->sge[i].length;
	return room;
}

/* Copies as much as fits. */
void op_scatter(const struct op *op, const void *data, size_t length)
{
	for (uint32_t i = 0; i < op->sge_count && length; i++) {
		size_t part = MIN(op->sge[i].length, length);

		memcpy((void *)(uintptr_t)op->sge[i].addr, data, part);
		data = (const char *)data + part;
		length -= part;
	}
}
