// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues, and the operations on the tag list of one that matches tags. */

#include <inttypes.h>

#include "provider.h"

SAME_VALUE(IBV_WC_TM_ADD, SKIFF_WC_TAG_ADD);
SAME_VALUE(IBV_WC_TM_NO_TAG, SKIFF_WC_NO_TAG);
SAME_VALUE(IBV_WC_TM_ERR, SKIFF_WC_TAG_ERR);
SAME_VALUE(IBV_WR_TAG_SYNC, SKIFF_TAG_SYNC);
SAME_VALUE(IBV_OPS_TM_SYNC, SKIFF_TAG_WITH_COUNT);
SAME_VALUE(IBV_WC_TM_MATCH, SKIFF_WC_TAG_MATCH);

static int check_init_attr(const struct ibv_srq_init_attr_ex *attr)
{
	enum ibv_srq_type type = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type :
									    IBV_SRQT_BASIC;
	uint32_t needed = IBV_SRQ_INIT_ATTR_PD;

	if (type == IBV_SRQT_TM)
		needed |= IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM;
	else if (type == IBV_SRQT_XRC)
		needed |= IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_XRCD;
	else if (type != IBV_SRQT_BASIC)
		return EOPNOTSUPP;
	if (attr->comp_mask & ~(needed | IBV_SRQ_INIT_ATTR_TYPE))
		return EOPNOTSUPP;
	return (needed & ~attr->comp_mask) || !attr->pd || (type != IBV_SRQT_BASIC && !attr->cq) ||
			       (type == IBV_SRQT_XRC && !attr->xrcd) ?
		       EINVAL :
		       0;
}

static int create_in_device(struct ibv_context *context, struct skiff_srq *srq,
			    struct ibv_srq_init_attr_ex *attr)
{
	struct {
		struct ib_uverbs_create_srq_resp core;
		struct skiff_create_srq_resp skiff;
	} response = {};
	struct skiff_create_srq command = { .queue_id = srq->queue.ring.tail->id };
	int err = verbs_cmd(context)->create_srq_ex(context, &srq->verbs, attr,
						    COMMAND_WITH(create_xsrq, command),
						    SIZE_OF(create_xsrq) + sizeof(command),
						    &response, sizeof(response));

	if (err)
		return err;
	err = skiff_ring_map(srq->queue.client, &srq->queue.ring, &srq->mapping,
			     &response.skiff.ring);
	if (err)
		verbs_cmd(context)->destroy_srq(&srq->verbs.srq);
	return err;
}

static int init_srq(struct ibv_context *context, struct skiff_srq *srq,
		    struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_cq *cq = attr->comp_mask & IBV_SRQ_INIT_ATTR_CQ ? attr->cq : NULL;
	int err = check_init_attr(attr);

	if (err)
		return err;
	err = skiff_rq_init(&srq->queue, to_client(context), to_queue_or_null(cq),
			    skiff_domain_needs_locks(attr->pd));
	if (!err)
		err = create_in_device(context, srq, attr);
	if (err) {
		skiff_tail_free(srq->queue.client, srq->queue.ring.tail);
		return err;
	}
	srq->verbs.srq.pd = attr->pd;
	srq->verbs.srq.srq_context = attr->srq_context;
	srq->queue.max_sge = attr->attr.max_sge;
	skiff_domain_get(attr->pd);
	return 0;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct skiff_srq *srq = skiff_alloc(sizeof(*srq));
	int err = srq ? init_srq(context, srq, attr) : ENOMEM;

	log_create(SRQ, context, err, "SRQ %u", srq->verbs.srq.handle,
		   "(%u receives of %u SGEs, comp_mask %#x)", attr->attr.max_wr, attr->attr.max_sge,
		   attr->comp_mask);
	return err ? skiff_fail(srq, err) : &srq->verbs.srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct skiff_srq *srq = skiff_alloc(sizeof(*srq));
	int err = srq ? init_srq(pd->context, srq, &extended) : ENOMEM;

	attr->attr = extended.attr;
	log_create(SRQ, pd->context, err, "SRQ %u", srq->verbs.srq.handle,
		   "(%u receives of %u SGEs)", attr->attr.max_wr, attr->attr.max_sge);
	return err ? skiff_fail(srq, err) : &srq->verbs.srq;
}

/* The device has already copied the posted receives to the new ring. */
static int finish_resize(struct skiff_srq *srq, struct skiff_mapping *successor,
			 struct ibv_srq_attr *attr)
{
	int err = skiff_ring_finish_resize(srq->queue.client, &srq->queue.ring, successor);

	if (err)
		return err;
	attr->max_wr = srq->queue.ring.mask + 1;
	skiff_mapping_swap(&srq->mapping, successor);
	return 0;
}

static int resize(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
	struct skiff_srq *srq = to_srq(ibv);
	struct skiff_mapping mapping = {};
	int err;

	skiff_lock(&srq->queue.lock);
	err = skiff_ring_prepare_resize(srq->queue.client, &srq->queue.ring, &mapping,
					attr->max_wr);
	if (!err)
		err = verbs_cmd(ibv->context)
			      ->modify_srq(ibv, attr, mask, COMMAND, SIZE_OF(modify_srq));
	if (!err)
		err = finish_resize(srq, &mapping, attr);
	skiff_unlock(&srq->queue.lock);
	skiff_unmap(srq->queue.client, &mapping);
	return err;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	int err = mask & IBV_SRQ_MAX_WR ?
			  resize(srq, attr, mask) :
			  verbs_cmd(srq->context)
				  ->modify_srq(srq, attr, mask, COMMAND, SIZE_OF(modify_srq));

	log_verb(SRQ, srq->context, err, "(SRQ %u, mask %#x, max_wr %u, limit %u)", srq->handle,
		 mask, mask & IBV_SRQ_MAX_WR ? attr->max_wr : 0,
		 mask & IBV_SRQ_LIMIT ? attr->srq_limit : 0);
	return err;
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	int err = verbs_cmd(srq->context)->query_srq(srq, attr, COMMAND, SIZE_OF(query_srq));

	if (err)
		log_verb(SRQ, srq->context, err, "(SRQ %u)", srq->handle);
	return err;
}

static int destroy_srq(struct ibv_srq *ibv)
{
	struct skiff_srq *srq = to_srq(ibv);
	int err = verbs_cmd(ibv->context)->destroy_srq(ibv);

	log_verb(SRQ, ibv->context, err, "(SRQ %u)", ibv->handle);
	if (err)
		return err;
	skiff_domain_put(ibv->pd);
	if (srq->queue.ring.tail->cq)
		skiff_tail_orphan_completions(srq->queue.ring.tail);
	skiff_tail_free(srq->queue.client, srq->queue.ring.tail);
	skiff_unmap(srq->queue.client, &srq->mapping);
	free(srq);
	return 0;
}

static int post_tag_op(struct ibv_srq *srq, struct ibv_ops_wr *wr)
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
		skiff_copy_sges(op.sge, to_sges(wr->tm.add.sg_list), op.count);
	}
	err = SKIFF_CALL(srq->context, SKIFF_OBJECT_QUEUES, SKIFF_METHOD_SRQ_TAG_OP, attrs);
	if (!err && wr->opcode == IBV_WR_TAG_ADD)
		wr->tm.handle = handle;
	return err;
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad)
{
	for (; wr; wr = wr->next) {
		int err = post_tag_op(srq, wr);

		if (err) {
			log_at(SKIFF_LOG_WARNING, POST, srq->context, err,
			       "%s(SRQ %u, wr_id %" PRIu64 ", opcode %d)", __func__, srq->handle,
			       wr->wr_id, wr->opcode);
			*bad = wr;
			return err;
		}
	}
	return 0;
}

void skiff_set_srq_ops(struct verbs_context_ops *ops)
{
	ops->create_srq = create_srq;
	ops->create_srq_ex = create_srq_ex;
	ops->destroy_srq = destroy_srq;
	ops->modify_srq = modify_srq;
	ops->post_srq_ops = post_srq_ops;
	ops->query_srq = query_srq;
}
