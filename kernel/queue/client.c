// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A kernel client's end of the rings: it posts and polls as the provider does for a process.
 * Posting and polling may be done in any context, hard interrupts included.
 */

#include "queue/qp.h"

static_assert((int)IB_WR_REG_MR == SKIFF_WR_REG_MR);

#define SEND_FLAGS (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

/* The entry at the client's index, or NULL if the queue is full. */
static void *free_entry(const struct skiff_ring *ring)
{
	const struct skiff_ring_header *header = ring->header;
	/* Pairs with skiff_ring_add_unreported(), which follows the use of the entry. */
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

static int write_data(const struct skiff_sq *sq, const struct ib_send_wr *wr,
		      struct skiff_send_wqe *wqe)
{
	if (wr->num_sge < 0 || wr->num_sge > sq->max_sge)
		return -EINVAL;
	if (!(wr->send_flags & IB_SEND_INLINE)) {
		wqe->count = wr->num_sge;
		memcpy(wqe->sge, wr->sg_list, wr->num_sge * sizeof(*wqe->sge));
		return 0;
	}

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > sq->max_inline - wqe->count)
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
	struct skiff_mr_attr attr = {
		.key = wr->key,
		.access = wr->access,
		.iova = mr->ib.iova,
		.length = mr->ib.length,
		.offset = offset,
		.valid = true,
	};

	/* The client may have changed the iova and the length since it mapped the pages. */
	if (SKIFF_KEY_INDEX(wr->key) != SKIFF_KEY_INDEX(mr->ib.lkey) || !mr->block_count ||
	    attr.length > (u64)mr->block_count * mr->ib.page_size - offset)
		return -EINVAL;
	attr.block_shift = ilog2(mr->ib.page_size);
	wqe->flags |= SKIFF_WR_INLINE;
	wqe->count = sizeof(attr);
	memcpy(wqe->sge, &attr, sizeof(attr));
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
	*wqe = (struct skiff_send_wqe){
		.wr_id = wr->wr_id,
		.opcode = wr->opcode,
		.flags = wr->send_flags,
		.imm_data = wr->ex.imm_data,
	};
	if (wr->send_flags & ~SEND_FLAGS)
		return -EINVAL;

	/* A QP in error only flushes. Draining relies on that, and posts a WRITE even to UD. */
	if (skiff_qp_state(qp) == IB_QPS_ERR)
		return 0;
	if (skiff_service(&qp->link.transport) == SKIFF_UD)
		return write_datagram(ud_wr(wr), wqe) ?: write_data(&qp->sq, wr, wqe);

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
	return write_data(&qp->sq, wr, wqe);
}

int skiff_client_post_send(struct skiff_qp *qp, const struct ib_send_wr *wr,
			   const struct ib_send_wr **bad)
{
	unsigned long flags;
	int err = 0;

	if (skiff_qp_state(qp) < IB_QPS_RTS) {
		*bad = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&qp->post_lock, flags);
	for (; wr; wr = wr->next) {
		struct skiff_send_wqe *wqe = free_entry(&qp->sq.ring);

		err = wqe ? write_send(qp, wr, wqe) : -ENOMEM;
		if (err) {
			*bad = wr;
			break;
		}
		publish_entry(&qp->sq.ring);
	}
	spin_unlock_irqrestore(&qp->post_lock, flags);
	return err;
}

int skiff_client_post_recv(struct skiff_rq *rq, spinlock_t *lock, const struct ib_recv_wr *wr,
			   const struct ib_recv_wr **bad)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(lock, flags);
	for (; wr; wr = wr->next) {
		struct skiff_recv_wqe *wqe = free_entry(&rq->ring);

		if (!wqe || wr->num_sge < 0 || wr->num_sge > rq->max_sge) {
			err = wqe ? -EINVAL : -ENOMEM;
			*bad = wr;
			break;
		}
		wqe->wr_id = wr->wr_id;
		wqe->count = wr->num_sge;
		memcpy(wqe->sge, wr->sg_list, wr->num_sge * sizeof(*wqe->sge));
		publish_entry(&rq->ring);
	}
	spin_unlock_irqrestore(lock, flags);
	return err;
}

/* After a post: whether the QP is in error, and must be run for the receives to be flushed. */
bool skiff_client_must_kick(const struct skiff_rq *rq)
{
	/* Pairs with the barrier in skiff_rq_publish_flags(). */
	smp_mb();
	return READ_ONCE(rq->ring.header->flags) & SKIFF_RING_FLUSHING;
}

/* The entry at @index, or NULL if the device has not written it yet. */
static struct skiff_cqe *peek(const struct skiff_cq *cq, u32 index)
{
	struct skiff_cqe *entry = skiff_ring_entry(&cq->ring, index);

	/* Pairs with the release in skiff_cq_end(). */
	return smp_load_acquire(&entry->stamp) == SKIFF_CQE_STAMP(index) ? entry : NULL;
}

static void consume(struct skiff_cq *cq, u32 index)
{
	lockdep_assert_held(&cq->poll_lock);
	/* Pairs with skiff_ring_client_index(). */
	smp_store_release(&cq->ring.header->client_index, index);
}

static void read_entry(const struct skiff_cqe *entry, struct ib_wc *wc)
{
	const struct skiff_completion *completion = &entry->completion;

	*wc = (struct ib_wc){
		.wr_id = completion->wr_id,
		.status = completion->status,
		.opcode = completion->opcode,
		.vendor_err = completion->src_qpn >> SKIFF_CAUSE_SHIFT,
		.byte_len = completion->byte_len,
		.qp = (struct ib_qp *)(uintptr_t)entry->kernel_qp,
		.ex.imm_data = completion->imm_data,
		.src_qp = completion->src_qpn & SKIFF_SRC_QPN_MASK,
		.wc_flags = completion->flags,
		.port_num = SKIFF_PORT,
		.vlan_id = completion->vlan_id,
		.network_hdr_type = completion->network_type,
	};
}

/* Lets the client post again in the place of a request whose completion has left the CQ. */
static void count_polled(struct ib_qp *ib, enum ib_wc_opcode opcode)
{
	const struct skiff_qp *qp = to_skiff_qp(ib);
	const struct skiff_ring *ring = &qp->sq.ring;

	if (opcode & IB_WC_RECV)
		ring = ib->srq ? &to_skiff_srq(ib->srq)->rq.ring : &qp->rq.ring;
	/* An SRQ completes to many CQs. Pairs with the acquire in free_entry(). */
	atomic_inc_return_release((atomic_t *)&ring->header->polled);
}

int skiff_client_poll_cq(struct ib_cq *ib, int wanted, struct ib_wc *wc)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	const struct skiff_cqe *entry;
	unsigned long flags;
	int count = 0;
	u32 index;

	spin_lock_irqsave(&cq->poll_lock, flags);
	index = cq->ring.header->client_index;
	while (count < wanted && (entry = peek(cq, index + count)))
		read_entry(entry, &wc[count++]);
	consume(cq, index + count);
	for (int i = 0; i < count; i++)
		count_polled(wc[i].qp, wc[i].opcode);
	spin_unlock_irqrestore(&cq->poll_lock, flags);
	return count;
}

/*
 * Takes a QP's completions out of a kernel client's CQ, as they point to the QP. The client may
 * go on to stop polling and free the CQ, so no call of its handler is left waiting either.
 */
static void purge(struct ib_cq *ib, struct ib_qp *qp)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	u32 first, end, kept, receives = 0;

	spin_lock_irq(&cq->poll_lock);
	first = cq->ring.header->client_index;
	for (end = first; peek(cq, end); end++)
		;
	/* Moves the other entries up, newest first, so that the gap can be consumed. */
	for (kept = end; end != first;) {
		const struct skiff_cqe *entry = skiff_ring_entry(&cq->ring, --end);
		struct skiff_cqe *to;

		if (entry->kernel_qp == (uintptr_t)qp) {
			receives += !!(entry->completion.opcode & IB_WC_RECV);
			continue;
		}
		to = skiff_ring_entry(&cq->ring, --kept);
		to->completion = entry->completion;
		to->kernel_qp = entry->kernel_qp;
	}
	consume(cq, kept);
	while (receives--)
		count_polled(qp, IB_WC_RECV);
	spin_unlock_irq(&cq->poll_lock);
	skiff_cq_flush_events(cq);
}

/* Drops the completions of a QP that was reset or is going. The provider does so for a process. */
void skiff_client_purge(struct skiff_qp *qp)
{
	if (!skiff_qp_has_kernel_client(qp))
		return;
	purge(qp->ib.send_cq, &qp->ib);
	purge(qp->ib.recv_cq, &qp->ib);
	WRITE_ONCE(qp->sq.ring.header->polled, 0);
	if (skiff_qp_has_rq(qp))
		WRITE_ONCE(qp->rq.ring.header->polled, 0);
}

int skiff_client_arm_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	u32 arm = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED ? SKIFF_ARM_SOLICITED :
								      SKIFF_ARM_ANY;

	/* A full barrier, which pairs with the one in __skiff_cq_notify(). */
	atomic_fetch_or(arm, (atomic_t *)&cq->ring.header->arm);
	return (flags & IB_CQ_REPORT_MISSED_EVENTS) && peek(cq, skiff_ring_client_index(&cq->ring));
}
