// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the transport asks of its host: completions, events, receives, memory and the time. */

#include <net/dst.h>

#include "engine/cq.h"
#include "engine/engine.h"

/* Nobody sends a datagram again, and the fault that it waits for may have to read a disk. */
#define DATAGRAM_LIFETIME_NS (10ULL * NSEC_PER_SEC)

static bool push(struct skiff_qp *qp, struct ib_cq *cq, struct skiff_completion *completion,
		 u32 queue_id, bool solicited)
{
	completion->queue_id |= queue_id;
	trace_skiff_completion(qp->transport.counters, completion);
	return skiff_cq_push(to_skiff_cq(cq), completion, &qp->ib, solicited);
}

void skiff_host_complete_send(struct skiff_transport *transport,
			      struct skiff_completion *completion)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	if (!push(qp, qp->ib.send_cq, completion, qp->send_queue_id, false))
		skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
}

/* A receive that was taken from @srq gets no completion, so polling will not free its place. */
static void leave_unreported(struct skiff_srq *srq)
{
	u32 *unreported;

	spin_lock(&srq->lock);
	unreported = &srq->queue.ring.header->unreported;
	WRITE_ONCE(*unreported, READ_ONCE(*unreported) + 1);
	spin_unlock(&srq->lock);
}

void skiff_host_complete_recv(struct skiff_transport *transport,
			      struct skiff_completion *completion, bool solicited)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	if (push(qp, qp->ib.recv_cq, completion, qp->recv_queue_id, solicited))
		return;
	/* The SRQ goes on serving QPs with other CQs. */
	if (qp->ib.srq)
		leave_unreported(to_skiff_srq(qp->ib.srq));
	skiff_responder_overrun(transport, completion);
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

/* A process's handler only queues the event. A kernel client's may take its posting locks. */
void skiff_host_event(struct skiff_transport *transport, enum ib_event_type event)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	if (qp->context) {
		deliver_event(qp, event);
		return;
	}
	set_bit(event, &qp->events);
	skiff_qp_defer(qp);
}

void skiff_host_failed(struct skiff_transport *transport)
{
	skiff_revisit_qp(skiff_qp_of(transport));
}

u64 skiff_host_time(struct skiff_transport *transport)
{
	return ktime_get_ns();
}

u32 skiff_host_route_mtu(struct skiff_transport *transport, u32 *ip_bytes)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	/* An unfinished train may depend on the QP's own route, so that must not be refreshed. */
	struct skiff_route route = { .source_port = qp->request_route.source_port };
	struct dst_entry *dst;
	u32 mtu;

	skiff_route_resolve(&route, &skiff_qp_device(qp)->nic, &qp->path);
	dst = route.local && !route.peer ? skiff_route_dst(&route, &qp->path) : NULL;
	mtu = dst ? dst_mtu(dst) : 0;
	skiff_route_forget(&route);
	*ip_bytes = skiff_path_is_ipv4(&qp->path) ? SKIFF_IPV4_BYTES : SKIFF_IPV6_BYTES;
	return mtu;
}

static void start_expiry(struct skiff_qp *qp)
{
	bool datagram = qp->transport.service == SKIFF_UD;

	/* The first datagram of a new wait gets a whole lifetime. */
	if (READ_ONCE(skiff_qp_recovery(qp)->early_expiry) &&
	    !(datagram && !qp->transport.recovery->requests.first))
		return;
	WRITE_ONCE(skiff_qp_recovery(qp)->early_expiry,
		   ktime_get_ns() + (datagram ? DATAGRAM_LIFETIME_NS : SKIFF_EARLY_LIFETIME_NS));
	/* The timer is the requester's, whose lock we may not have. */
	skiff_revisit_qp(qp);
}

void *skiff_host_borrow(struct skiff_transport *transport, size_t bytes)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	atomic_t *lent = &skiff_qp_device(qp)->early_bytes;
	void *memory = NULL;

	bytes = kmalloc_size_roundup(bytes);
	/* It only saves a resend, so it must not draw on the reserves. */
	if (atomic_add_return(bytes, lent) <= SKIFF_MAX_EARLY_BYTES)
		memory = kmalloc(bytes, GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN);
	if (!memory) {
		atomic_sub(bytes, lent);
		return NULL;
	}
	start_expiry(qp);
	return memory;
}

void skiff_host_give_back(struct skiff_transport *transport, void *memory, size_t bytes)
{
	atomic_sub(kmalloc_size_roundup(bytes),
		   &skiff_qp_device(skiff_qp_of(transport))->early_bytes);
	kfree(memory);
}

static void srq_event(struct skiff_srq *srq, struct skiff_qp *qp, enum ib_event_type type)
{
	if (srq->context)
		deliver_srq_event(&srq->ib, type);
	else
		skiff_host_event(&qp->transport, type);
}

int skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv_wqe *recv)
{
	struct skiff_recv_queue *queue = &srq->queue;
	int err;

	lockdep_assert_held(&srq->lock);
	if (srq->broken)
		return -EIO;
	err = skiff_recv_queue_take(queue, recv);
	if (err == -EIO) {
		srq->broken = true;
		srq_event(srq, qp, IB_EVENT_SRQ_ERR);
	} else if (srq->limit && skiff_ring_client_index(&queue->ring) - queue->next < srq->limit) {
		srq->limit = 0;
		srq_event(srq, qp, IB_EVENT_SRQ_LIMIT_REACHED);
	}
	return err;
}

/* The SRQ that the receive in use comes from, or NULL. In a hold. */
static struct skiff_srq *srq_of(const struct skiff_qp *qp)
{
	if (qp->ib.srq)
		return to_skiff_srq(qp->ib.srq);
	return qp->ib.xrcd ? skiff_xrc_srq(qp, qp->transport.responder.srqn) : NULL;
}

/* The QP is being reset or destroyed, so an SRQ's receive that it is filling gets no completion. */
void skiff_qp_abandon_recv(struct skiff_qp *qp)
{
	struct skiff_srq *srq = skiff_responder_has_posted_recv(&qp->transport) ? srq_of(qp) : NULL;

	if (srq)
		leave_unreported(srq);
}

static noinline int take_shared_recv(struct skiff_qp *qp, struct skiff_recv_wqe *recv)
{
	struct skiff_srq *srq = srq_of(qp);
	int err;

	if (!srq)
		return -EAGAIN;
	spin_lock(&srq->lock);
	err = skiff_srq_take(srq, qp, recv);
	spin_unlock(&srq->lock);
	return err;
}

int skiff_host_take_recv(struct skiff_transport *transport, struct skiff_recv_wqe *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	lockdep_assert_held(&qp->responder_lock);
	if (skiff_inject_rnr(qp))
		return -EAGAIN;
	if (!skiff_qp_has_recv_queue(qp))
		return take_shared_recv(qp, recv);
	return skiff_recv_queue_take(&qp->recv_queue, recv);
}
