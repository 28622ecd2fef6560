// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues. */

#include "provider.h"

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
	struct skiff_create_srq command = { .queue_id = srq->queue.ring.queue->id };
	int err = ibv_cmd_create_srq_ex(context, &srq->verbs, attr,
					COMMAND_WITH(create_xsrq, command),
					SIZE_OF(create_xsrq) + sizeof(command), &response,
					sizeof(response));

	if (err)
		return err;
	err = skiff_ring_map(srq->context, &srq->queue.ring, &srq->mapping, &response.skiff.ring);
	if (err)
		ibv_cmd_destroy_srq(&srq->verbs.srq);
	return err;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	int err = check_init_attr(attr);
	struct skiff_srq *srq;

	if (err)
		return skiff_fail(NULL, err);
	srq = skiff_alloc(sizeof(*srq));
	if (!srq)
		return NULL;
	srq->context = to_context(context);
	srq->queue.ring.queue =
		skiff_queue_new(srq->context,
				attr->comp_mask & IBV_SRQ_INIT_ATTR_CQ ? attr->cq : NULL);
	err = srq->queue.ring.queue ? create_in_device(context, srq, attr) : ENOMEM;
	if (err) {
		skiff_queue_free(srq->context, srq->queue.ring.queue);
		return skiff_fail(srq, err);
	}
	srq->verbs.srq.pd = attr->pd;
	srq->verbs.srq.srq_context = attr->srq_context;
	srq->queue.max_sge = attr->attr.max_sge;
	skiff_lock_init(&srq->queue.lock, skiff_domain_needs_locks(attr->pd));
	skiff_domain_get(attr->pd);
	return &srq->verbs.srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = create_srq_ex(pd->context, &extended);

	attr->attr = extended.attr;
	return srq;
}

/* The device has moved the entries over. */
static int follow_resize(struct skiff_srq *srq, struct skiff_mapping *successor,
			 struct ibv_srq_attr *attr)
{
	int err = skiff_ring_follow(srq->context, &srq->queue.ring, successor);

	if (err)
		return err;
	attr->max_wr = srq->queue.ring.mask + 1;
	skiff_mapping_swap(&srq->mapping, successor);
	return 0;
}

static int modify_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
	struct skiff_srq *srq = to_srq(ibv);
	struct skiff_mapping mapping = {};
	int err;

	if (!(mask & IBV_SRQ_MAX_WR))
		return ibv_cmd_modify_srq(ibv, attr, mask, COMMAND, SIZE_OF(modify_srq));

	skiff_lock(&srq->queue.lock);
	err = skiff_ring_reserve(srq->context, &srq->queue.ring, &mapping, attr->max_wr);
	if (!err)
		err = ibv_cmd_modify_srq(ibv, attr, mask, COMMAND, SIZE_OF(modify_srq));
	if (!err)
		err = follow_resize(srq, &mapping, attr);
	skiff_unlock(&srq->queue.lock);
	skiff_unmap(srq->context, &mapping);
	return err;
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return ibv_cmd_query_srq(srq, attr, COMMAND, SIZE_OF(query_srq));
}

static int destroy_srq(struct ibv_srq *ibv)
{
	struct skiff_srq *srq = to_srq(ibv);
	int err = ibv_cmd_destroy_srq(ibv);

	if (err)
		return err;
	skiff_domain_put(ibv->pd);
	if (srq->queue.ring.queue->cq)
		skiff_queue_disown_completions(srq->queue.ring.queue);
	skiff_queue_free(srq->context, srq->queue.ring.queue);
	skiff_unmap(srq->context, &srq->mapping);
	free(srq);
	return 0;
}

void skiff_set_srq_ops(struct verbs_context_ops *ops)
{
	ops->create_srq = create_srq;
	ops->create_srq_ex = create_srq_ex;
	ops->destroy_srq = destroy_srq;
	ops->modify_srq = modify_srq;
	ops->post_srq_ops = skiff_post_srq_ops;
	ops->post_srq_recv = skiff_post_srq_recv;
	ops->query_srq = query_srq;
}
