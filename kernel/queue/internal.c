// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Internal WQEs: the send requests that the device posts for itself, such as a triggered operation
 * or the READ of a rendezvous. They wait in a list beside the ring, and join the send queue in
 * order with the ring's entries.
 */

#include "queue/qp.h"

/* Gives the QP an internal queue, unless it has one. It may sleep, unlike skiff_internal_add(). */
int skiff_internal_enable(struct skiff_qp *qp)
{
	struct skiff_internal_queue *internal;

	if (READ_ONCE(qp->sq.internal))
		return 0;
	internal = kmalloc(sizeof(*internal), GFP_KERNEL_ACCOUNT);
	if (!internal)
		return -ENOMEM;
	spin_lock_init(&internal->lock);
	INIT_LIST_HEAD(&internal->ready);
	INIT_LIST_HEAD(&internal->posted);
	INIT_LIST_HEAD(&internal->pending);
	/* Another thread may be doing the same. */
	if (cmpxchg(&qp->sq.internal, NULL, internal))
		kfree(internal);
	return 0;
}

/* The WQE goes after all that the client has posted so far. The QP is run as deferred work. */
void skiff_internal_add(struct skiff_qp *qp, struct skiff_internal_wqe *wqe)
{
	struct skiff_internal_queue *internal = qp->sq.internal;

	wqe->request.internal = true;
	wqe->request.owned = wqe->complete;
	spin_lock(&internal->lock);
	wqe->after = skiff_ring_client_index(&qp->sq.ring);
	list_add_tail(&wqe->node, &internal->ready);
	spin_unlock(&internal->lock);
	skiff_defer(&qp->link.deferred);
}

/* Whether a ring entry goes before @wqe. The index is read anew, as it may just have moved. */
static bool follows_ring(const struct skiff_sq *sq, const struct skiff_internal_wqe *wqe)
{
	u32 posted = skiff_sq_waiting(sq);

	return posted && posted <= skiff_sq_room(sq) && skiff_before(sq->next, wqe->after);
}

/* Copies the oldest WQE to @request, unless there is none or a ring entry is to go before it. */
bool skiff_internal_take(struct skiff_qp *qp, struct skiff_request *request)
{
	struct skiff_internal_queue *internal = qp->sq.internal;
	struct skiff_internal_wqe *wqe;

	spin_lock(&internal->lock);
	wqe = list_first_entry_or_null(&internal->ready, struct skiff_internal_wqe, node);
	if (wqe && follows_ring(&qp->sq, wqe))
		wqe = NULL;
	else if (wqe && wqe->complete)
		list_move_tail(&wqe->node, &internal->posted);
	else if (wqe)
		list_del(&wqe->node);
	spin_unlock(&internal->lock);
	if (!wqe)
		return false;

	*request = wqe->request;
	if (!request->error)
		memcpy(request->sge, wqe->request.sge,
		       request->flags & IB_SEND_INLINE ? request->length :
							 request->num_sge * sizeof(*request->sge));
	if (!wqe->complete)
		wqe->release(qp, wqe);
	return true;
}

/* Gives a WQE back to its owner. Requests complete in order, so it is the oldest in @posted. */
bool skiff_internal_complete(struct skiff_qp *qp, const struct skiff_request *request)
{
	struct skiff_internal_queue *internal = qp->sq.internal;
	struct skiff_internal_wqe *wqe;
	bool as_clients;

	/* A placeholder keeps the queue from seeming idle before the owner has heard. */
	spin_lock(&internal->lock);
	wqe = list_first_entry(&internal->posted, struct skiff_internal_wqe, node);
	list_replace(&wqe->node, &internal->completing);
	spin_unlock(&internal->lock);
	as_clients = wqe->complete(qp, wqe, request);
	spin_lock(&internal->lock);
	list_del(&internal->completing);
	spin_unlock(&internal->lock);
	return as_clients;
}

/* Whether the device has nothing of its own left in the send queue. */
bool skiff_internal_is_idle(struct skiff_qp *qp)
{
	struct skiff_internal_queue *internal = READ_ONCE(qp->sq.internal);
	bool idle;

	if (!internal)
		return true;
	spin_lock(&internal->lock);
	idle = list_empty(&internal->ready) && list_empty(&internal->posted);
	spin_unlock(&internal->lock);
	return idle;
}

/* For the WQEs that skiff_qp_empty_queues() has dropped. There may be many. */
void skiff_internal_release(struct skiff_qp *qp, struct list_head *wqes)
{
	struct skiff_internal_wqe *wqe, *next;

	list_for_each_entry_safe(wqe, next, wqes, node) {
		wqe->release(qp, wqe);
		cond_resched();
	}
}
