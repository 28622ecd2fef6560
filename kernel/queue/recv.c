// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The device's end of receive rings, a QP's own and an SRQ's. These are the two standard sources of
 * receives, and extensions build theirs from the SRQ's parts.
 */

#include "queue/qp.h"

/* UCX up to 1.18 reads the packet type from the service level, where mlx5 reports it. */
#define SL_ROCE_V2_IPV4 2

void skiff_rq_shape(struct skiff_rq *rq, u32 entries, u32 max_sge)
{
	rq->max_sge = max(max_sge, 1U);
	skiff_ring_shape(&rq->ring, entries,
			 sizeof(struct skiff_recv_wqe) + rq->max_sge * sizeof(struct skiff_sge));
}

/* As a source's take(). @max_sge is 0 for a flush, whose @recv has no room for SGEs. */
static __always_inline int take_entry(struct skiff_rq *rq, struct skiff_recv *recv, u32 max_sge)
{
	const struct skiff_recv_wqe *entry = skiff_ring_entry(&rq->ring, rq->next);
	u32 posted = skiff_ring_client_index(&rq->ring) - rq->next, count;
	int err = 0;

	if (!posted)
		return -EAGAIN;
	if (posted > skiff_ring_depth(&rq->ring))
		return -EIO;

	recv->wr_id = READ_ONCE(entry->wr_id);
	count = READ_ONCE(entry->count);
	if (count > max_sge || READ_ONCE(entry->reserved)) {
		count = 0;
		err = -EINVAL;
	}
	recv->num_sge = count;
	for (u32 i = 0; i < count; i++)
		recv->sge[i] = skiff_read_sge(&entry->sge[i]);
	skiff_ring_consume(&rq->ring, ++rq->next);
	return err;
}

int skiff_rq_take(struct skiff_rq *rq, struct skiff_recv *recv)
{
	return take_entry(rq, recv, rq->max_sge);
}

static noinline void describe_origin(const struct skiff_qp *qp, const struct skiff_recv_wc *wc,
				     struct skiff_completion *completion)
{
	const struct skiff_origin *origin = wc->origin;
	bool has_vlan = origin->vlan_id != 0xffff;

	if (qp->context) {
		completion->sl = origin->ipv4 ? SL_ROCE_V2_IPV4 : 0;
		return;
	}
	completion->flags = wc->flags | IB_WC_WITH_NETWORK_HDR_TYPE |
			    (has_vlan ? IB_WC_WITH_VLAN : 0);
	completion->network_type = origin->ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	completion->vlan_id = has_vlan ? origin->vlan_id : 0;
}

static u32 cause_of(const struct skiff_qp *qp, const struct skiff_recv_wc *wc)
{
	return qp ? skiff_completion_cause(&qp->link.transport, SKIFF_RESPONDER, wc->status) :
		    SKIFF_CAUSE_STATUS;
}

/* Returns false if the CQ has overrun. @qp is NULL for what has happened to an SRQ itself. */
static __always_inline bool report(struct ib_cq *cq, struct skiff_qp *qp, u32 queue_id, u64 wr_id,
				   const struct skiff_recv_wc *wc, const struct skiff_tag_info *tag)
{
	struct skiff_cqe *entry;

	if (qp)
		if (trace_skiff_completion_enabled())
			trace_skiff_completion(qp->link.nic->stats, qp->ib.qp_num, wr_id,
					       wc->opcode, wc->status, wc->byte_len);
	entry = skiff_cq_begin(to_skiff_cq(cq), qp ? &qp->ib : NULL);
	if (unlikely(!entry))
		return false;
	entry->completion = (struct skiff_completion){
		.wr_id = wr_id,
		.qpn = qp ? qp->ib.qp_num : 0,
		.byte_len = wc->byte_len,
		.imm_data = wc->imm_data,
		.src_qpn = wc->src_qpn,
		.status = wc->status,
		.opcode = wc->opcode,
		.flags = wc->flags,
		.queue_id = queue_id,
	};
	if (unlikely(wc->status))
		entry->completion.src_qpn = wc->src_qpn | cause_of(qp, wc) << SKIFF_CAUSE_SHIFT;
	if (qp && wc->origin)
		describe_origin(qp, wc, &entry->completion);
	if (tag) {
		entry->tag = tag->tag;
		entry->tag_context = tag->context;
	}
	skiff_cq_end(to_skiff_cq(cq), entry, wc->solicited || wc->status);
	return true;
}

/* For an SRQ that has a CQ of its own. Returns false if that has overrun. */
bool skiff_srq_report(struct skiff_srq *srq, struct skiff_qp *qp, u64 wr_id,
		      const struct skiff_recv_wc *wc, const struct skiff_tag_info *tag)
{
	u32 queue_id = srq->rq.queue_id | (wc->internal ? SKIFF_QUEUE_NOT_POSTED : 0);

	return report(srq->ib.ext.cq, qp, qp ? queue_id : 0, wr_id, wc, tag);
}

static void complete_to_qp(struct skiff_transport *transport, struct skiff_recv *recv,
			   struct skiff_recv_wc *wc)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	skiff_observe(transport, SKIFF_RESPONDER, SKIFF_OP_SEND, wc->status, wc->byte_len);
	if (report(qp->ib.recv_cq, qp, qp->rq.queue_id, recv->wr_id, wc, NULL))
		return;
	/* The SRQ goes on serving QPs with other CQs. */
	if (qp->ib.srq)
		skiff_srq_abandon(to_skiff_srq(qp->ib.srq));
	skiff_responder_overrun(transport, wc->status);
}

static int take_from_rq(struct skiff_transport *transport, const struct skiff_span *span,
			struct skiff_recv *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	lockdep_assert_held(&qp->link.responder_lock);
	return skiff_qp_feigns_no_recv(qp) ? -EAGAIN : take_entry(&qp->rq, recv, qp->rq.max_sge);
}

const struct skiff_recv_source skiff_rq_source = { take_from_rq, complete_to_qp };

/* Flushes the QP's own receive queue. Returns false if @budget has run out first. */
bool skiff_rq_flush(struct skiff_qp *qp, int *budget)
{
	struct skiff_recv_wc wc = { .status = IB_WC_WR_FLUSH_ERR, .opcode = IB_WC_RECV };
	struct skiff_recv recv;

	for (; *budget > 0; *budget -= SKIFF_FLUSH_COST) {
		int err = take_entry(&qp->rq, &recv, 0);

		if (err && err != -EINVAL)
			return true;
		complete_to_qp(&qp->link.transport, &recv, &wc);
	}
	return false;
}

/* Tells the client whether it may post, and whether a post needs a kick to be flushed. */
void skiff_rq_publish_flags(struct skiff_qp *qp)
{
	enum ib_qp_state state = skiff_qp_state(qp);
	u32 flags = state == IB_QPS_RESET ? 0 : SKIFF_RING_OPEN;

	lockdep_assert_held(&qp->link.responder_lock);
	if (!skiff_qp_has_rq(qp))
		return;
	/* Either the client that posts sees the flag and kicks, or the flush sees the post. */
	smp_store_mb(qp->rq.ring.header->flags,
		     flags | (state == IB_QPS_ERR ? SKIFF_RING_FLUSHING : 0));
}

int __skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv *recv)
{
	struct skiff_rq *rq = &srq->rq;
	int err;

	lockdep_assert_held(&srq->lock);
	if (srq->broken)
		return -EIO;
	err = skiff_rq_take(rq, recv);
	if (err == -EIO) {
		srq->broken = true;
		skiff_srq_event(srq, qp, IB_EVENT_SRQ_ERR);
	} else if (srq->limit && skiff_ring_client_index(&rq->ring) - rq->next < srq->limit) {
		srq->limit = 0;
		skiff_srq_event(srq, qp, IB_EVENT_SRQ_LIMIT_REACHED);
	}
	return err;
}

/* As a source's take(), for @qp. */
int skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv *recv)
{
	int err;

	if (skiff_qp_feigns_no_recv(qp))
		return -EAGAIN;
	spin_lock(&srq->lock);
	err = __skiff_srq_take(srq, qp, recv);
	spin_unlock(&srq->lock);
	return err;
}

/* A receive that was taken from @srq gets no completion. */
void skiff_srq_abandon(struct skiff_srq *srq)
{
	spin_lock(&srq->lock);
	skiff_ring_add_unreported(&srq->rq.ring, 1);
	spin_unlock(&srq->lock);
}

static int take_from_srq(struct skiff_transport *transport, const struct skiff_span *span,
			 struct skiff_recv *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);

	return skiff_srq_take(to_skiff_srq(qp->ib.srq), qp, recv);
}

static void abandon_to_srq(struct skiff_transport *transport, struct skiff_recv *recv)
{
	skiff_srq_abandon(to_skiff_srq(skiff_qp_of(transport)->ib.srq));
}

const struct skiff_recv_source skiff_srq_source = { take_from_srq, complete_to_qp, abandon_to_srq };

/*
 * Moves the SRQ to a new ring. The provider posts nothing meanwhile, so the entries can be copied
 * while QPs go on taking them.
 */
int skiff_srq_switch_ring(struct skiff_srq *srq, const struct skiff_ring *ring,
			  const struct skiff_ring_layout *layout)
{
	struct skiff_ring *old = &srq->rq.ring;
	u32 end = skiff_ring_client_index(old), index = READ_ONCE(srq->rq.next);

	if (end - index > min(skiff_ring_depth(old), skiff_ring_depth(ring)))
		return skiff_refuse(srq->ib.device, -EINVAL, "the SRQ holds too much to resize");
	for (; index != end; index++)
		memcpy(skiff_ring_entry(ring, index), skiff_ring_entry(old, index), ring->stride);
	ring->header->client_index = end;
	old->header->successor = *layout;

	spin_lock_bh(&srq->lock);
	ring->header->device_index = srq->rq.next;
	ring->header->unreported = READ_ONCE(old->header->unreported);
	*old = *ring;
	spin_unlock_bh(&srq->lock);
	return 0;
}
