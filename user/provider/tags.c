// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The list operations of a tag-matching SRQ. */

#include "builder.h"
#include "cntr.h"

SAME_VALUE(IBV_WC_TM_ADD, SKIFF_WC_TAG_ADD);
SAME_VALUE(IBV_WC_TM_NO_TAG, SKIFF_WC_NO_TAG);
SAME_VALUE(IBV_WC_TM_ERR, SKIFF_WC_TAG_ERR);
SAME_VALUE(IBV_WR_TAG_SYNC, SKIFF_TAG_SYNC);
SAME_VALUE(IBV_OPS_TM_SYNC, SKIFF_TAG_WITH_COUNT);
SAME_VALUE(IBV_WC_TM_MATCH, SKIFF_WC_TAG_MATCH);

static int post_op(struct ibv_srq *srq, struct ibv_ops_wr *wr)
{
	struct skiff_tag_op op = {
		.wr_id = wr->wr_id,
		.opcode = wr->opcode,
		.flags = wr->flags,
		.unexpected = wr->tm.unexpected_cnt,
		.handle = wr->tm.handle,
	};
	uint32_t handle;
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_object(SKIFF_ATTR_QUEUE, srq->handle),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &op, sizeof(op)),
		skiff_attr_out(SKIFF_ATTR_RESPONSE, &handle, sizeof(handle)),
	};
	int err;

	if ((unsigned int)wr->opcode > IBV_WR_TAG_SYNC ||
	    (wr->flags & ~(IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC)))
		return EINVAL;
	if (wr->opcode == IBV_WR_TAG_ADD) {
		if ((unsigned int)wr->tm.add.num_sge > SKIFF_MAX_TAG_SGE)
			return EINVAL;
		op.recv_wr_id = wr->tm.add.recv_wr_id;
		op.tag = wr->tm.add.tag;
		op.mask = wr->tm.add.mask;
		op.count = wr->tm.add.num_sge;
		skiff_copy_sges(op.sge, wr->tm.add.sg_list, op.count);
	}
	err = SKIFF_CALL(srq->context, SKIFF_OBJECT_QUEUES, SKIFF_METHOD_SRQ_TAG_OP, attrs);
	if (!err && wr->opcode == IBV_WR_TAG_ADD)
		wr->tm.handle = handle;
	return err;
}

int skiff_post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad)
{
	for (; wr; wr = wr->next) {
		int err = post_op(srq, wr);

		if (err) {
			*bad = wr;
			return err;
		}
	}
	return 0;
}
