// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The verbs that make, resize, arm and destroy completion queues. */

#include "provider.h"

#define TIMESTAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define WC_FLAGS (IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO | TIMESTAMPS)

static int init_cq(struct ibv_context *context, struct skiff_verbs_cq *cq,
		   const struct ibv_cq_init_attr_ex *attr, bool needs_lock)
{
	struct {
		struct ib_uverbs_ex_create_cq_resp core;
		struct skiff_create_cq_resp skiff;
	} response = {};
	int err = verbs_create_cq(context, attr, &cq->ex, &response, sizeof(response));

	if (err)
		return err;
	err = skiff_cq_init(&cq->queue, to_client(context), &response.skiff.ring, needs_lock);
	if (err)
		verbs_cmd(context)->destroy_cq(&cq->cq);
	return err;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = entries,
					    .channel = channel,
					    .comp_vector = vector };
	struct skiff_verbs_cq *cq = skiff_alloc(sizeof(*cq));
	int err = cq ? init_cq(context, cq, &attr, true) : ENOMEM;

	log_create(CQ, context, err, "CQ %u", cq->cq.handle, "(%d entries, vector %d)", entries,
		   vector);
	return err ? skiff_fail(cq, err) : &cq->cq;
}

static int init_extended_cq(struct ibv_context *context, struct skiff_verbs_cq *cq,
			    const struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_pd *pd = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL;
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	int err;

	if ((attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) || (attr->wc_flags & ~(uint64_t)WC_FLAGS))
		return EOPNOTSUPP;
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) &&
	    (!pd || pd->context != context || !to_pd(pd)->wrapped))
		return EINVAL;

	err = init_cq(context, cq, attr, !flags && skiff_domain_needs_locks(pd));
	if (err)
		return err;
	cq->domain = pd;
	skiff_domain_get(pd);
	skiff_set_poll_ops(&cq->ex, attr->wc_flags & TIMESTAMPS);
	return 0;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct skiff_verbs_cq *cq = skiff_alloc(sizeof(*cq));
	int err = cq ? init_extended_cq(context, cq, attr) : ENOMEM;

	log_create(CQ, context, err, "CQ %u", cq->cq.handle,
		   "(%u entries, vector %u, comp_mask %#x, wc_flags %#llx)", attr->cqe,
		   attr->comp_vector, attr->comp_mask, (unsigned long long)attr->wc_flags);
	return err ? skiff_fail(cq, err) : &cq->ex;
}

static int destroy_cq(struct ibv_cq *ibv)
{
	struct skiff_verbs_cq *cq = to_cq(ibv);
	int err = load_acquire(&cq->sets) ? EBUSY : verbs_cmd(ibv->context)->destroy_cq(ibv);

	log_verb(CQ, ibv->context, err, "(CQ %u)", ibv->handle);
	if (!err)
		skiff_cq_cleanup(&cq->queue);
	return skiff_leave_domain(err, cq->domain, cq);
}

static int resize_in_device(struct skiff_cq *queue, uint32_t entries)
{
	struct ibv_cq *cq = (void *)((char *)queue - offsetof(struct skiff_verbs_cq, queue));
	struct ib_uverbs_resize_cq_resp response;

	return verbs_cmd(cq->context)
		->resize_cq(cq, entries, COMMAND, SIZE_OF(resize_cq), &response, sizeof(response));
}

static int resize_cq(struct ibv_cq *cq, int entries)
{
	int err = skiff_cq_resize(&to_cq(cq)->queue, entries, resize_in_device);

	log_verb(CQ, cq->context, err, "(CQ %u, %d entries)", cq->handle, entries);
	return err;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	int err = verbs_cmd(cq->context)->modify_cq(cq, attr, COMMAND, SIZE_OF_EXTENDED(modify_cq));

	log_verb(CQ, cq->context, err, "(CQ %u, count %u, period %u us)", cq->handle,
		 attr->moderate.cq_count, attr->moderate.cq_period);
	return err;
}

static int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct skiff_cq *cq = &to_cq(ibv)->queue;

	if (skiff_is_dead(cq->page))
		return EIO;
	/* Nobody can sleep on a CQ that has no channel. */
	if (ibv->channel)
		skiff_cq_arm(cq, solicited_only ? SKIFF_ARM_SOLICITED : SKIFF_ARM_ANY);
	return 0;
}

void skiff_set_cq_ops(struct verbs_context_ops *ops)
{
	ops->create_cq = create_cq;
	ops->create_cq_ex = create_cq_ex;
	ops->destroy_cq = destroy_cq;
	ops->modify_cq = modify_cq;
	ops->poll_cq = skiff_poll_cq;
	ops->req_notify_cq = req_notify_cq;
	ops->resize_cq = resize_cq;
}
