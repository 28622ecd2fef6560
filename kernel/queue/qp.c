// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sets up and empties a QP's queues, and delivers its asynchronous events and its failures. */

#include "device/failure.h"
#include "queue/qp.h"

#define RING_ALIGN 64

/*
 * Decides the sizes of the QP's rings, and sets those of the private copies in @config. The QP gets
 * a receive queue of its own unless @config has a source already.
 */
void skiff_qp_shape_queues(struct skiff_qp *qp, const struct ib_qp_init_attr *init,
			   struct skiff_transport_config *config)
{
	const struct ib_qp_cap *cap = &init->cap;
	u32 data = max_t(u32, cap->max_inline_data, cap->max_send_sge * sizeof(struct skiff_sge));
	bool kernel_client = skiff_qp_has_kernel_client(qp);
	struct skiff_sq *sq = &qp->sq;

	if (kernel_client)
		data = max_t(u32, data, sizeof(struct skiff_mr_attr));
	/* What rounding an entry up to cache lines leaves over is granted too. */
	skiff_ring_shape(&sq->ring, cap->max_send_wr,
			 ALIGN(sizeof(struct skiff_send_wqe) + data, RING_ALIGN));
	config->depth = skiff_ring_depth(&sq->ring);
	config->data_bytes = skiff_sq_data_bytes(sq);
	sq->max_inline = min_t(u32, config->data_bytes, SKIFF_MAX_INLINE);
	sq->max_sge = min_t(u32, config->data_bytes / sizeof(struct skiff_sge), SKIFF_MAX_SGE);
	sq->implied_flags = init->sq_sig_type == IB_SIGNAL_ALL_WR ? IB_SEND_SIGNALED : 0;
	skiff_sq_allow_opcodes(sq, config->service, kernel_client);

	if (!config->source) {
		skiff_rq_shape(&qp->rq, cap->max_recv_wr, cap->max_recv_sge);
		config->source = &skiff_rq_source;
		config->recv_sge = qp->rq.max_sge;
	}
}

/* Both rings lie in one piece of memory, and so cost a process one mapping. */
int skiff_qp_create_rings(struct skiff_qp *qp, struct skiff_create_qp_resp *response)
{
	size_t recv_bytes = skiff_qp_has_rq(qp) ? skiff_ring_bytes(&qp->rq.ring) : 0;
	int err;

	err = skiff_ring_create(qp->context, &qp->sq.ring, &qp->memory, recv_bytes,
				&response->send);
	if (!err && recv_bytes)
		skiff_ring_place(&qp->rq.ring, &qp->memory, skiff_ring_bytes(&qp->sq.ring),
				 response->send.mmap_offset, &response->recv);
	return err;
}

void skiff_qp_get_caps(const struct skiff_qp *qp, struct ib_qp_cap *cap)
{
	cap->max_send_wr = skiff_ring_depth(&qp->sq.ring);
	cap->max_send_sge = qp->sq.max_sge;
	cap->max_inline_data = qp->sq.max_inline;
	cap->max_recv_wr = skiff_qp_has_rq(qp) ? skiff_ring_depth(&qp->rq.ring) : 0;
	cap->max_recv_sge = qp->rq.max_sge;
}

/* For a reset, under both locks. The caller gives what is @dropped to skiff_internal_release(). */
void skiff_qp_empty_queues(struct skiff_qp *qp, struct list_head *dropped)
{
	struct skiff_internal_queue *internal = READ_ONCE(qp->sq.internal);

	qp->sq.next = skiff_ring_empty(&qp->sq.ring);
	qp->sq.done = qp->sq.next;
	if (skiff_qp_has_rq(qp))
		qp->rq.next = skiff_ring_empty(&qp->rq.ring);
	qp->last_wqe_reached = false;
	if (!internal)
		return;
	spin_lock(&internal->lock);
	list_splice_init(&internal->ready, dropped);
	list_splice_init(&internal->posted, dropped);
	spin_unlock(&internal->lock);
}

static void deliver_srq_event(struct ib_srq *srq, enum ib_event_type type)
{
	struct ib_event event = { .device = srq->device, .element.srq = srq, .event = type };

	if (srq->event_handler)
		srq->event_handler(&event, srq->srq_context);
}

static void deliver_event(struct skiff_qp *qp, enum ib_event_type type)
{
	struct ib_event event = { .device = qp->ib.device, .element.qp = &qp->ib, .event = type };

	if (type == IB_EVENT_SRQ_LIMIT_REACHED || type == IB_EVENT_SRQ_ERR)
		deliver_srq_event(qp->ib.srq, type);
	else if (qp->ib.event_handler)
		qp->ib.event_handler(&event, qp->ib.qp_context);
}

void skiff_qp_deliver_events(struct skiff_qp *qp)
{
	unsigned long events = READ_ONCE(qp->events) ? xchg(&qp->events, 0) : 0;
	unsigned int type;

	for_each_set_bit(type, &events, BITS_PER_LONG)
		deliver_event(qp, type);
}

/*
 * A process's handler only queues the event, and is called at once. A kernel client's may post, so
 * it is called from the worker, with no lock held.
 */
void skiff_cb_event(struct skiff_transport *transport, enum ib_event_type event)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	if (qp->context) {
		deliver_event(qp, event);
		return;
	}
	set_bit(event, &qp->events);
	skiff_defer_to_worker(&qp->link.deferred);
}

/* @qp has caused the event. An SRQ has no work item, so a kernel client is told by @qp's. */
void skiff_srq_event(struct skiff_srq *srq, struct skiff_qp *qp, enum ib_event_type type)
{
	if (srq->context)
		deliver_srq_event(&srq->ib, type);
	else
		skiff_cb_event(&qp->link.transport, type);
}

void skiff_cb_failure(struct skiff_transport *transport, enum skiff_failed_part part,
		      const struct skiff_failure *failure)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	skiff_failures_add(qp->account, &qp->ib, &qp->link, part, failure);
}
