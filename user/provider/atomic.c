// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Typed atomics: skiffdv's operations on vectors of integers, floats and complex numbers. */

#include <rdma/skiff_atomic.h>

#include "provider.h"

#define LARGEST_MTU_BYTES 4096

SAME_VALUE(SKIFFDV_ATOMIC_MSWAP, SKIFF_ATOMIC_MSWAP);
SAME_VALUE(SKIFFDV_LONG_DOUBLE_COMPLEX, SKIFF_TYPE_LONG_DOUBLE_COMPLEX);
SAME_VALUE(SKIFFDV_ATOMIC_FETCH, SKIFF_ATOMIC_FETCH);

int skiffdv_query_atomic(struct ibv_context *context, enum skiffdv_atomic_op op,
			 enum skiffdv_atomic_type type, enum ibv_mtu path_mtu,
			 struct skiffdv_atomic_attr *attr)
{
	uint32_t size = skiff_atomic_size(op, type);

	if (skiff_check_toolkit(context) || !size)
		return EOPNOTSUPP;
	if (path_mtu < IBV_MTU_256 || path_mtu > IBV_MTU_4096)
		return EINVAL;
	*attr = (struct skiffdv_atomic_attr){
		.size = size,
		.alignment = skiff_atomic_alignment(size),
		.max_count = skiff_atomic_max_count(op, type,
						    LARGEST_MTU_BYTES >> (IBV_MTU_4096 - path_mtu)),
	};
	return 0;
}

int skiffdv_enable_atomics(struct ibv_qp *qp)
{
	struct ib_uverbs_attr attrs[] = { skiff_attr_object(SKIFF_ATTR_QUEUE, qp->handle) };
	int err = skiff_check_toolkit(qp->context);

	if (err)
		return err;
	err = SKIFF_CALL(qp->context, SKIFF_OBJECT_QUEUES, SKIFF_METHOD_QP_ENABLE_ATOMICS, attrs);
	if (!err)
		to_qp(qp)->sq.opcodes |= 1U << SKIFF_WR_TYPED_ATOMIC;
	return err;
}

/* The device checks that the operands fit a packet, as only it knows the path MTU for sure. */
static int check_atomic(const struct skiffdv_atomic_wr *wr)
{
	uint32_t size = skiff_atomic_size(wr->op, wr->type);
	uint64_t bytes = 0;

	if (!size || (wr->flags & ~SKIFFDV_ATOMIC_FETCH))
		return EOPNOTSUPP;
	for (int i = 0; i < wr->num_sge; i++)
		bytes += wr->sg_list[i].length;
	if (!wr->count || wr->count > SKIFF_ATOMIC_MAX_BYTES / size ||
	    bytes != skiff_atomic_vectors(wr->op) * wr->count * size ||
	    wr->remote_addr % skiff_atomic_alignment(size) ||
	    (wr->op == SKIFFDV_ATOMIC_READ && !wr->flags))
		return EINVAL;
	return 0;
}

static void build_operands(struct skiff_qp *qp, struct skiff_batch *batch,
			   const struct skiffdv_atomic_wr *wr)
{
	struct skiff_send_wqe *wqe = batch->wqe;

	if (!wqe)
		return;
	skiff_build_remote(wqe, wr->rkey, wr->remote_addr);
	wqe->elements = wr->count;
	wqe->remote.typed.result_addr = wr->result_addr;
	wqe->remote.typed.result_lkey = wr->result_lkey;
	wqe->remote.typed.op = wr->op;
	wqe->remote.typed.type = wr->type;
	wqe->remote.typed.flags = wr->flags;
	skiff_build_data(&qp->sq, batch, to_sges(wr->sg_list), wr->num_sge, wr->send_flags);
}

static int post_triggered(struct skiff_qp *qp, const struct skiffdv_atomic_wr *wr)
{
	union skiff_wqe_buffer entry;
	struct skiff_batch batch = {};

	if (skiff_may_build(&qp->sq, &batch, SKIFF_WR_TYPED_ATOMIC, wr->send_flags))
		skiff_build_at(&batch, &entry.wqe, wr->wr_id, SKIFF_WR_TYPED_ATOMIC,
			       wr->send_flags);
	build_operands(qp, &batch, wr);
	return batch.error ?: skiff_post_trigger(qp, &entry.wqe, wr->trigger);
}

int skiffdv_post_atomic(struct ibv_qp *ibv, const struct skiffdv_atomic_wr *wr)
{
	int err = skiff_check_toolkit(ibv->context) ?: check_atomic(wr);
	struct skiff_qp *qp = to_qp(ibv);
	struct skiff_batch batch;

	if (err)
		return err;
	if (wr->trigger)
		return post_triggered(qp, wr);
	skiff_batch_begin(&qp->sq, &batch);
	skiff_build(&qp->sq, &batch, wr->wr_id, SKIFF_WR_TYPED_ATOMIC, wr->send_flags);
	build_operands(qp, &batch, wr);
	return skiff_batch_commit(&qp->sq, &batch);
}
