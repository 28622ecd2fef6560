// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_post_send(), ibv_post_recv(), ibv_post_srq_recv(), and ibv_bind_mw(), which posts too. */

#include "post.h"

SAME_VALUE(IBV_SEND_FENCE, SKIFF_WR_FENCE);
SAME_VALUE(IBV_SEND_SIGNALED, SKIFF_WR_SIGNALED);
SAME_VALUE(IBV_SEND_SOLICITED, SKIFF_WR_SOLICITED);
SAME_VALUE(IBV_SEND_INLINE, SKIFF_WR_INLINE);

/*
 * Gives a request that has just been started the operands and the data of @wr. Inlining keeps the
 * batch in registers, which saves about 40 instructions a request.
 */
static __always_inline void fill_request(struct skiff_qp *qp, struct skiff_batch *batch,
					 struct skiff_mw **bound, struct skiff_send_wqe *wqe,
					 const struct ibv_send_wr *wr)
{
	wqe->imm_data = wr->imm_data;
	if (unlikely(qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND))
		wqe->remote.srqn = wr->qp_type.xrc.remote_srqn;

	switch (wqe->opcode) {
	case SKIFF_WR_WRITE:
	case SKIFF_WR_WRITE_WITH_IMM:
	case SKIFF_WR_ATOMIC_WRITE:
		skiff_build_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		skiff_build_data(&qp->sq, batch, to_sges(wr->sg_list), wr->num_sge, wr->send_flags);
		break;
	case SKIFF_WR_SEND:
	case SKIFF_WR_SEND_WITH_IMM:
	case SKIFF_WR_SEND_WITH_INV:
		if (qp->verbs.qp.qp_type == IBV_QPT_UD)
			skiff_build_ud_addr(qp, batch, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					    wr->wr.ud.remote_qkey);
		skiff_build_data(&qp->sq, batch, to_sges(wr->sg_list), wr->num_sge, wr->send_flags);
		break;
	case SKIFF_WR_READ:
		skiff_build_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		skiff_build_sges(&qp->sq, batch, to_sges(wr->sg_list), wr->num_sge);
		break;
	case SKIFF_WR_COMPARE_SWAP:
	case SKIFF_WR_FETCH_ADD:
		skiff_build_remote(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr);
		if (wqe->opcode == SKIFF_WR_FETCH_ADD) {
			wqe->remote.atomic.swap_add = wr->wr.atomic.compare_add;
		} else {
			wqe->remote.atomic.swap_add = wr->wr.atomic.swap;
			wqe->remote.atomic.compare = wr->wr.atomic.compare_add;
		}
		skiff_build_sges(&qp->sq, batch, to_sges(wr->sg_list), wr->num_sge);
		break;
	case SKIFF_WR_BIND_MW:
		skiff_build_bind(batch, bound, wr->bind_mw.mw, IBV_MW_TYPE_2, wr->bind_mw.rkey,
				 &wr->bind_mw.bind_info);
		break;
	case SKIFF_WR_LOCAL_INV:
		break;
	default:
		/* The other opcodes have operands for which an ibv_send_wr has no field. */
		skiff_batch_fail(batch, EINVAL);
	}
}

/* Builds @wr at @wqe instead of in the ring, for a trigger. */
void skiff_build_detached(struct skiff_qp *qp, struct skiff_batch *batch, struct skiff_mw **bound,
			  struct skiff_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	if (!skiff_may_build(&qp->sq, batch, wr->opcode, wr->send_flags))
		return;
	skiff_build_at(batch, wqe, wr->wr_id, wr->opcode, wr->send_flags);
	fill_request(qp, batch, bound, wqe, wr);
}

/* The requests before a refused one are posted, as the verbs require. */
static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct skiff_qp *qp = to_qp(ibv);
	struct skiff_mw *bound = NULL;
	struct skiff_batch batch;
	struct ibv_send_wr *wr;
	int err;

	skiff_batch_begin(&qp->sq, &batch);
	for (wr = first; wr; wr = wr->next) {
		struct skiff_send_wqe *wqe =
			skiff_build(&qp->sq, &batch, wr->wr_id, wr->opcode, wr->send_flags);

		if (unlikely(!wqe))
			break;
		fill_request(qp, &batch, &bound, wqe, wr);
		if (unlikely(batch.error)) {
			batch.index--;
			break;
		}
	}
	skiff_release_windows(&bound, true);

	/* A kick fails only if the device has gone, and then none of the requests will complete. */
	err = skiff_batch_end(&qp->sq, &batch, batch.index);
	if (unlikely(err))
		return skiff_refuse_send(ibv, first, bad, err);
	return unlikely(wr) ? skiff_refuse_send(ibv, wr, bad, batch.error) : 0;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct skiff_sq *sq = &to_qp(qp)->sq;
	struct skiff_mw *bound = NULL;
	struct skiff_batch batch;
	int err;

	skiff_batch_begin(sq, &batch);
	skiff_build(sq, &batch, bind->wr_id, SKIFF_WR_BIND_MW, bind->send_flags);
	skiff_build_bind(&batch, &bound, mw, IBV_MW_TYPE_1, ibv_inc_rkey(mw->rkey),
			 &bind->bind_info);
	skiff_release_windows(&bound, !batch.error);
	err = skiff_batch_commit(sq, &batch);
	return err ? skiff_refuse_batch(qp, mw, err) : 0;
}

/*
 * Posts the list at *@wr, and leaves there the first request that is refused. Inlining saves about
 * 15 instructions a post.
 */
static __always_inline int post_receives(struct skiff_rq *rq, struct ibv_recv_wr **wr)
{
	uint32_t index = skiff_rq_begin(rq);
	int err = 0;

	for (; *wr; *wr = (*wr)->next, index++) {
		err = skiff_build_recv(rq, index, (*wr)->wr_id, to_sges((*wr)->sg_list),
				       (*wr)->num_sge);
		if (err)
			break;
	}
	skiff_rq_end(rq, index);
	return err;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct skiff_rq *rq = &to_qp(qp)->rq;
	int err;

	if (skiff_is_dead(rq->page)) {
		err = EIO;
	} else if (unlikely(!skiff_rq_is_open(rq))) {
		err = EINVAL;
	} else {
		err = post_receives(rq, &wr);
		skiff_rq_kick_if_flushing(rq);
	}
	return err ? skiff_refuse_recv(qp, wr, bad, err) : 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct skiff_rq *rq = &to_srq(srq)->queue;
	int err = skiff_is_dead(rq->page) ? EIO : post_receives(rq, &wr);

	return err ? skiff_refuse_srq_recv(srq, wr, bad, err) : 0;
}

void skiff_set_post_ops(struct verbs_context_ops *ops)
{
	ops->bind_mw = bind_mw;
	ops->post_recv = post_recv;
	ops->post_send = post_send;
	ops->post_srq_recv = post_srq_recv;
}
