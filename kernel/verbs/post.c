// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A kernel client's end of the send and receive rings. It may post in any context. */

#include "verbs/verbs.h"

static_assert(sizeof(struct ib_sge) == sizeof(struct skiff_sge));
static_assert((int)IB_WR_REG_MR == SKIFF_WR_REG_MR);

#define SEND_FLAGS (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

/* The entry at the client's index, or NULL if the queue is full. */
static void *free_entry(const struct skiff_ring *ring)
{
	const struct skiff_ring_header *header = ring->header;
	/* Pairs with the device's release, which follows its use of the entry. */
	u32 unreported = smp_load_acquire(&header->unreported);
	/* Pairs with count_polled(), which follows the freeing of the CQ's entry. */
	u32 polled = smp_load_acquire(&header->polled);

	if (header->client_index - unreported - polled > ring->mask)
		return NULL;
	return skiff_ring_entry(ring, header->client_index);
}

static void publish_entry(struct skiff_ring *ring)
{
	/* Pairs with skiff_ring_client_index(). */
	smp_store_release(&ring->header->client_index, ring->header->client_index + 1);
}

static int write_data(const struct skiff_requester *requester, const struct ib_send_wr *wr,
		      struct skiff_send_wqe *wqe)
{
	if (wr->num_sge < 0 || wr->num_sge > requester->max_sge)
		return -EINVAL;
	if (!(wr->send_flags & IB_SEND_INLINE)) {
		wqe->count = wr->num_sge;
		memcpy(wqe->sge, wr->sg_list, wr->num_sge * sizeof(*wqe->sge));
		return 0;
	}

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > requester->max_inline - wqe->count)
			return -EINVAL;
		memcpy((u8 *)wqe->sge + wqe->count, (void *)(uintptr_t)sge->addr, sge->length);
		wqe->count += sge->length;
	}
	return 0;
}

static int write_registration(const struct ib_reg_wr *wr, struct skiff_send_wqe *wqe)
{
	const struct skiff_mr *mr = to_skiff_mr(wr->mr);
	u64 offset = mr->ib.iova & (mr->ib.page_size - 1);
	struct skiff_grant grant = {
		.key = wr->key,
		.access = wr->access,
		.iova = mr->ib.iova,
		.length = mr->ib.length,
		.offset = offset,
		.valid = true,
	};

	/* The client may have changed the iova and the length since it mapped the pages. */
	if (SKIFF_KEY_INDEX(wr->key) != SKIFF_KEY_INDEX(mr->ib.lkey) || !mr->block_count ||
	    grant.length > (u64)mr->block_count * mr->ib.page_size - offset)
		return -EINVAL;
	grant.block_shift = ilog2(mr->ib.page_size);
	wqe->flags |= SKIFF_WR_INLINE;
	wqe->count = sizeof(grant);
	memcpy(wqe->sge, &grant, sizeof(grant));
	return 0;
}

static int write_datagram(const struct ib_ud_wr *wr, struct skiff_send_wqe *wqe)
{
	if (!wr->ah || (wr->wr.opcode != IB_WR_SEND && wr->wr.opcode != IB_WR_SEND_WITH_IMM))
		return -EINVAL;
	wqe->datagram.ah = to_skiff_ah(wr->ah)->number;
	wqe->datagram.qpn = wr->remote_qpn & SKIFF_QPN_MASK;
	wqe->datagram.qkey = wr->remote_qkey;
	return 0;
}

static int write_send(const struct skiff_qp *qp, const struct ib_send_wr *wr,
		      struct skiff_send_wqe *wqe)
{
	const struct skiff_requester *requester = &qp->transport.requester;

	*wqe = (struct skiff_send_wqe){
		.wr_id = wr->wr_id,
		.opcode = wr->opcode,
		.flags = wr->send_flags,
		.imm_data = wr->ex.imm_data,
	};
	if (wr->send_flags & ~SEND_FLAGS)
		return -EINVAL;

	/* A QP in error only flushes. Draining relies on that, and posts a WRITE even to UD. */
	if (skiff_state(&qp->transport) == IB_QPS_ERR)
		return 0;
	if (qp->transport.service == SKIFF_UD)
		return write_datagram(ud_wr(wr), wqe) ?: write_data(requester, wr, wqe);

	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		wqe->remote.addr = rdma_wr(wr)->remote_addr;
		wqe->remote.rkey = rdma_wr(wr)->rkey;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		wqe->remote.addr = atomic_wr(wr)->remote_addr;
		wqe->remote.rkey = atomic_wr(wr)->rkey;
		wqe->remote.atomic.compare = atomic_wr(wr)->compare_add;
		wqe->remote.atomic.swap_add = wr->opcode == IB_WR_ATOMIC_CMP_AND_SWP ?
						      atomic_wr(wr)->swap :
						      atomic_wr(wr)->compare_add;
		break;
	case IB_WR_LOCAL_INV:
		return 0;
	case IB_WR_REG_MR:
		return write_registration(reg_wr(wr), wqe);
	default:
		return -EINVAL;
	}
	return write_data(requester, wr, wqe);
}

static int post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct skiff_qp *qp = to_skiff_qp(ib);
	unsigned long flags;
	int err = 0;

	if (skiff_state(&qp->transport) < IB_QPS_RTS) {
		*bad = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&qp->post_lock, flags);
	for (; wr; wr = wr->next) {
		struct skiff_send_wqe *wqe = free_entry(&qp->send_ring);

		err = wqe ? write_send(qp, wr, wqe) : -ENOMEM;
		if (err) {
			*bad = wr;
			break;
		}
		publish_entry(&qp->send_ring);
	}
	spin_unlock_irqrestore(&qp->post_lock, flags);
	skiff_qp_post_done(qp);
	return err;
}

static int write_recvs(struct skiff_recv_queue *queue, spinlock_t *lock,
		       const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(lock, flags);
	for (; wr; wr = wr->next) {
		struct skiff_recv_wqe *wqe = free_entry(&queue->ring);

		if (!wqe || wr->num_sge < 0 || wr->num_sge > queue->max_sge) {
			err = wqe ? -EINVAL : -ENOMEM;
			*bad = wr;
			break;
		}
		wqe->wr_id = wr->wr_id;
		wqe->count = wr->num_sge;
		memcpy(wqe->sge, wr->sg_list, wr->num_sge * sizeof(*wqe->sge));
		publish_entry(&queue->ring);
	}
	spin_unlock_irqrestore(lock, flags);
	return err;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct skiff_qp *qp = to_skiff_qp(ib);
	int err;

	if (ib->srq || skiff_state(&qp->transport) == IB_QPS_RESET) {
		*bad = wr;
		return -EINVAL;
	}
	err = write_recvs(&qp->recv_queue, &qp->post_lock, wr, bad);
	/* Pairs with the barrier in skiff_publish_recv_flags(). */
	smp_mb();
	if (READ_ONCE(qp->recv_queue.ring.header->flags) & SKIFF_RING_FLUSHING)
		skiff_qp_post_done(qp);
	return err;
}

static int post_srq_recv(struct ib_srq *ib, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	struct skiff_srq *srq = to_skiff_srq(ib);

	return write_recvs(&srq->queue, &srq->post_lock, wr, bad);
}

const struct ib_device_ops skiff_post_ops = {
	.post_recv = post_recv,
	.post_send = post_send,
	.post_srq_recv = post_srq_recv,
};
