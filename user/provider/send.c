// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_post_send(), and ibv_bind_mw(), which posts too. */

#include "builder.h"

static __always_inline void fill_request(struct skiff_qp *qp, struct skiff_batch *batch,
					 struct skiff_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->imm_data = wr->imm_data;
	if (unlikely(qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND))
		wqe->remote.srqn = wr->qp_type.xrc.remote_srqn;

	switch (wqe->opcode) {
	case SKIFF_WR_WRITE:
	case SKIFF_WR_WRITE_WITH_IMM:
	case SKIFF_WR_ATOMIC_WRITE:
		skiff_build_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		skiff_build_data(qp, batch, wr->sg_list, wr->num_sge, wr->send_flags);
		break;
	case SKIFF_WR_SEND:
	case SKIFF_WR_SEND_WITH_IMM:
	case SKIFF_WR_SEND_WITH_INV:
		if (qp->verbs.qp.qp_type == IBV_QPT_UD)
			skiff_build_datagram(qp, batch, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					     wr->wr.ud.remote_qkey);
		skiff_build_data(qp, batch, wr->sg_list, wr->num_sge, wr->send_flags);
		break;
	case SKIFF_WR_READ:
		skiff_build_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		skiff_build_sges(qp, batch, wr->sg_list, wr->num_sge);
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
		skiff_build_sges(qp, batch, wr->sg_list, wr->num_sge);
		break;
	case SKIFF_WR_BIND_MW:
		skiff_build_bind(batch, wr->bind_mw.mw, IBV_MW_TYPE_2, wr->bind_mw.rkey,
				 &wr->bind_mw.bind_info);
		break;
	case SKIFF_WR_LOCAL_INV:
		break;
	default:
		/* An ibv_send_wr has no place for the operands of the rest. */
		skiff_batch_fail(batch, EINVAL);
	}
}

void skiff_build_loose(struct skiff_qp *qp, struct skiff_batch *batch, struct skiff_send_wqe *wqe,
		       const struct ibv_send_wr *wr)
{
	if (skiff_may_build(qp, batch, wr->opcode, wr->send_flags))
		fill_request(qp, batch,
			     skiff_build_at(batch, wqe, wr->wr_id, wr->opcode, wr->send_flags), wr);
}

int skiff_post_send(struct ibv_qp *ibv, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct skiff_qp *qp = to_qp(ibv);
	struct skiff_batch batch;
	int err = 0, kick_err;
	uint32_t built;

	skiff_batch_begin(qp, &batch);
	built = batch.index;
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next, built++) {
		struct skiff_send_wqe *wqe =
			skiff_build(qp, &batch, wr->wr_id, wr->opcode, wr->send_flags);

		if (wqe)
			fill_request(qp, &batch, wqe, wr);
		err = batch.error;
		if (unlikely(err)) {
			*bad = wr;
			break;
		}
	}

	/* A kick fails only if the device has gone, and then none of them will complete. */
	kick_err = skiff_batch_end(qp, &batch, built);
	if (unlikely(kick_err))
		*bad = first;
	return kick_err ?: err;
}

int skiff_bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct skiff_qp *qp = to_qp(ibv);
	struct skiff_batch batch;

	skiff_batch_begin(qp, &batch);
	skiff_build(qp, &batch, bind->wr_id, SKIFF_WR_BIND_MW, bind->send_flags);
	skiff_build_bind(&batch, mw, IBV_MW_TYPE_1, ibv_inc_rkey(mw->rkey), &bind->bind_info);
	return skiff_batch_commit(qp, &batch);
}
