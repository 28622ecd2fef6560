// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The ibv_wr_*() interface, in which a program builds a batch of send requests call by call. */

#include "post.h"

static inline struct skiff_sq *sq_of(struct ibv_qp_ex *ex)
{
	return &to_qp(ex)->sq;
}

static inline struct skiff_batch *batch_of(struct ibv_qp_ex *ex)
{
	return &to_qp(ex)->batch;
}

static inline struct skiff_send_wqe *build(struct ibv_qp_ex *ex, enum skiff_wr_opcode opcode)
{
	return skiff_build(sq_of(ex), batch_of(ex), ex->wr_id, opcode, ex->wr_flags);
}

static inline struct skiff_send_wqe *build_remote(struct ibv_qp_ex *ex, enum skiff_wr_opcode opcode,
						  uint32_t rkey, uint64_t addr)
{
	struct skiff_send_wqe *wqe = build(ex, opcode);

	if (wqe)
		skiff_build_remote(wqe, rkey, addr);
	return wqe;
}

static void wr_start(struct ibv_qp_ex *ex)
{
	skiff_batch_begin(sq_of(ex), batch_of(ex));
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	skiff_release_windows(&to_qp(ex)->bound, false);
	skiff_batch_end(sq_of(ex), batch_of(ex), sq_of(ex)->ring.index);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct skiff_batch *batch = batch_of(ex);
	int err = batch->error;

	if (unlikely(err)) {
		wr_abort(ex);
	} else {
		skiff_release_windows(&to_qp(ex)->bound, true);
		err = skiff_batch_end(sq_of(ex), batch, batch->index);
	}
	return unlikely(err) ? skiff_refuse_batch(&ex->qp_base, NULL, err) : 0;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	build(ex, SKIFF_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm_data)
{
	struct skiff_send_wqe *wqe = build(ex, SKIFF_WR_SEND_WITH_IMM);

	if (wqe)
		wqe->imm_data = imm_data;
}

static void build_invalidation(struct ibv_qp_ex *ex, enum skiff_wr_opcode opcode, uint32_t rkey)
{
	struct skiff_send_wqe *wqe = build(ex, opcode);

	if (wqe)
		wqe->invalidate_rkey = rkey;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	build_invalidation(ex, SKIFF_WR_SEND_WITH_INV, rkey);
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	build_invalidation(ex, SKIFF_WR_LOCAL_INV, rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	build_remote(ex, SKIFF_WR_READ, rkey, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	build_remote(ex, SKIFF_WR_WRITE, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 imm_data)
{
	struct skiff_send_wqe *wqe = build_remote(ex, SKIFF_WR_WRITE_WITH_IMM, rkey, addr);

	if (wqe)
		wqe->imm_data = imm_data;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t compare,
			      uint64_t swap)
{
	struct skiff_send_wqe *wqe = build_remote(ex, SKIFF_WR_COMPARE_SWAP, rkey, addr);

	if (wqe) {
		wqe->remote.atomic.compare = compare;
		wqe->remote.atomic.swap_add = swap;
	}
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add)
{
	struct skiff_send_wqe *wqe = build_remote(ex, SKIFF_WR_FETCH_ADD, rkey, addr);

	if (wqe)
		wqe->remote.atomic.swap_add = add;
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	build(ex, SKIFF_WR_BIND_MW);
	skiff_build_bind(batch_of(ex), &to_qp(ex)->bound, mw, IBV_MW_TYPE_2, rkey, info);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, const void *value)
{
	build_remote(ex, SKIFF_WR_ATOMIC_WRITE, rkey, addr);
	skiff_build_inline(sq_of(ex), batch_of(ex), value, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, size_t length,
		     uint8_t placement, uint8_t selectivity)
{
	struct skiff_send_wqe *wqe = build_remote(ex, SKIFF_WR_FLUSH, rkey, addr);

	if (!wqe || length > UINT32_MAX) {
		skiff_batch_fail(batch_of(ex), EINVAL);
		return;
	}
	wqe->remote.flush.length = length;
	wqe->remote.flush.placement = placement;
	wqe->remote.flush.selectivity = selectivity;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	skiff_build_ud_addr(to_qp(ex), batch_of(ex), ah, qpn, qkey);
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	struct skiff_send_wqe *wqe = batch_of(ex)->wqe;

	if (!wqe || ex->qp_base.qp_type != IBV_QPT_XRC_SEND)
		skiff_batch_fail(batch_of(ex), EINVAL);
	else if (wqe->opcode != SKIFF_WR_BIND_MW)
		wqe->remote.srqn = srqn;
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	skiff_build_sges(sq_of(ex), batch_of(ex),
			 &(struct skiff_sge){ .addr = addr, .length = length, .lkey = lkey }, 1);
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	skiff_build_sges(sq_of(ex), batch_of(ex), to_sges(list), count);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *data, size_t length)
{
	skiff_build_inline(sq_of(ex), batch_of(ex), data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *list)
{
	for (size_t i = 0; i < count; i++)
		skiff_build_inline(sq_of(ex), batch_of(ex), list[i].addr, list[i].length);
}

void skiff_set_wr_ops(struct verbs_qp *verbs)
{
	struct ibv_qp_ex *qp = &verbs->ex;

	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;
	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_send_inv = wr_send_inv;
	qp->wr_local_inv = wr_local_inv;
	qp->wr_rdma_read = wr_rdma_read;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_rdma_write_imm = wr_rdma_write_imm;
	qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
	qp->wr_bind_mw = wr_bind_mw;
	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data = wr_set_inline_data;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
	if (verbs_has_wr(verbs->qp.context, wr_atomic_write))
		verbs->wr_atomic_write = wr_atomic_write;
	if (verbs_has_wr(verbs->qp.context, wr_flush))
		verbs->wr_flush = wr_flush;
	verbs_set_extended(verbs);
}
