// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Posts receives, to a QP or an SRQ. */

#include "builder.h"

static int post(struct skiff_recv_queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct skiff_ring *ring = &queue->ring;
	uint32_t index;
	int err = 0;

	skiff_lock(&queue->lock);
	for (index = ring->index; wr; wr = wr->next, index++) {
		struct skiff_recv_wqe *wqe = skiff_ring_entry(ring, index);

		if ((uint32_t)wr->num_sge > queue->max_sge)
			err = EINVAL;
		else if (!skiff_ring_has_room(ring, index))
			err = ENOMEM;
		if (err) {
			*bad = wr;
			break;
		}
		wqe->wr_id = wr->wr_id;
		wqe->count = wr->num_sge;
		skiff_copy_sges(wqe->sge, wr->sg_list, wr->num_sge);
	}
	skiff_ring_advance(ring, index);
	skiff_unlock(&queue->lock);
	return err;
}

static int refuse(struct ibv_recv_wr *wr, struct ibv_recv_wr **bad, int err)
{
	*bad = wr;
	return err;
}

int skiff_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct skiff_qp *qp = to_qp(ibv);
	const struct skiff_ring_header *header = qp->recv_queue.ring.header;
	int err;

	if (skiff_is_dead(qp->context))
		return refuse(wr, bad, EIO);
	if (!header || !(load_relaxed(&header->flags) & SKIFF_RING_OPEN))
		return refuse(wr, bad, EINVAL);

	err = post(&qp->recv_queue, wr, bad);
	/* Either a flush that is under way sees the post, or we see the flag. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (unlikely(load_relaxed(&header->flags) & SKIFF_RING_FLUSHING))
		skiff_kick(qp->context, SKIFF_KICK_QP, qp->doorbell);
	return err;
}

int skiff_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct skiff_srq *srq = to_srq(ibv);

	return skiff_is_dead(srq->context) ? refuse(wr, bad, EIO) : post(&srq->queue, wr, bad);
}
