// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creates, changes and destroys shared receive queues. */

#include "ext/tag/tag.h"
#include "ext/xrc/xrc.h"
#include "verbs/verbs.h"

/* It also undoes a creation that has failed at any point after the SRQ was charged. */
static int destroy_srq(struct ib_srq *ib, struct ib_udata *udata)
{
	struct skiff_srq *srq = to_skiff_srq(ib);

	if (skiff_has(XRC) && ib->srq_type == IB_SRQT_XRC)
		skiff_xrc_remove_srq(srq);
	if (skiff_has(TAG))
		skiff_tags_destroy(srq);
	skiff_shared_free(srq->context, &srq->memory);
	skiff_uncharge(skiff_account_of(ib->device, srq->context), SKIFF_KIND_SRQ);
	return 0;
}

static int create_srq(struct ib_srq *ib, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct skiff_srq *srq = to_skiff_srq(ib);
	struct skiff_create_srq_resp response;
	struct skiff_create_srq command = {};
	bool tags = skiff_has(TAG) && udata && init->srq_type == IB_SRQT_TM;
	bool xrc = skiff_has(XRC) && udata && init->srq_type == IB_SRQT_XRC;
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC && !tags && !xrc)
		return skiff_refuse(ib->device, -EOPNOTSUPP, "there are no SRQs of type %d",
				    init->srq_type);
	if (!attr->max_wr || attr->max_wr > SKIFF_MAX_WR || attr->max_sge > SKIFF_MAX_SGE)
		return skiff_refuse(ib->device, -EINVAL, "an SRQ's size is out of range");
	err = skiff_read_udata(udata, &command, sizeof(command), sizeof(response));
	if (!err && command.reserved)
		err = -EOPNOTSUPP;
	srq->context = skiff_context_of(udata);
	err = err ?: skiff_charge(skiff_account_of(ib->device, srq->context), SKIFF_KIND_SRQ);
	if (err)
		return err;

	spin_lock_init(&srq->lock);
	spin_lock_init(&srq->post_lock);
	mutex_init(&srq->modify_lock);
	srq->rq.queue_id = command.queue_id;
	skiff_rq_shape(&srq->rq, attr->max_wr, attr->max_sge);
	attr->max_wr = skiff_ring_depth(&srq->rq.ring);
	attr->max_sge = srq->rq.max_sge;
	err = skiff_ring_create(srq->context, &srq->rq.ring, &srq->memory, 0, &response.ring);
	if (!err && tags)
		err = skiff_tags_create(srq, init->ext.tag_matching.max_num_tags);
	if (!err && udata)
		err = ib_copy_to_udata(udata, &response, sizeof(response));
	if (!err && xrc)
		err = skiff_xrc_add_srq(srq);
	if (err)
		destroy_srq(ib, udata);
	return err;
}

static int resize(struct skiff_srq *srq, struct skiff_ring *ring)
{
	struct skiff_ring_layout layout;
	struct skiff_shared memory = {};
	int err;

	/* A kernel client's ring cannot be switched, as it may be posting from an interrupt. */
	if (!srq->context)
		return -EOPNOTSUPP;
	err = skiff_ring_create(srq->context, ring, &memory, 0, &layout);
	err = err ?: skiff_srq_switch_ring(srq, ring, &layout);
	if (!err)
		skiff_shared_swap(srq->context, &srq->memory, &memory);
	skiff_shared_free(srq->context, &memory);
	return err;
}

static int modify(struct skiff_srq *srq, const struct ib_srq_attr *attr, enum ib_srq_attr_mask mask)
{
	struct skiff_ring ring = srq->rq.ring;
	u32 limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : READ_ONCE(srq->limit);
	int err;

	lockdep_assert_held(&srq->modify_lock);
	if (mask & IB_SRQ_MAX_WR) {
		if (!attr->max_wr || attr->max_wr > SKIFF_MAX_WR)
			return skiff_refuse(srq->ib.device, -EINVAL, "max_wr is out of range");
		skiff_ring_shape(&ring, attr->max_wr, ring.stride);
	}
	if (limit > skiff_ring_depth(&ring))
		return skiff_refuse(srq->ib.device, -EINVAL, "srq_limit is above the SRQ's size");
	err = mask & IB_SRQ_MAX_WR ? resize(srq, &ring) : 0;
	if (!err && (mask & IB_SRQ_LIMIT)) {
		spin_lock_bh(&srq->lock);
		srq->limit = limit;
		spin_unlock_bh(&srq->lock);
	}
	return err;
}

static int modify_srq(struct ib_srq *ib, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct skiff_srq *srq = to_skiff_srq(ib);
	int err = skiff_check_udata(udata, 0);

	if (err)
		return err;
	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EINVAL;
	mutex_lock(&srq->modify_lock);
	err = modify(srq, attr, mask);
	mutex_unlock(&srq->modify_lock);
	return err;
}

static int query_srq(struct ib_srq *ib, struct ib_srq_attr *attr)
{
	struct skiff_srq *srq = to_skiff_srq(ib);

	spin_lock_bh(&srq->lock);
	attr->max_wr = skiff_ring_depth(&srq->rq.ring);
	attr->max_sge = srq->rq.max_sge;
	attr->srq_limit = srq->limit;
	spin_unlock_bh(&srq->lock);
	return 0;
}

static int post_srq_recv(struct ib_srq *ib, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	return skiff_client_post_recv(&to_skiff_srq(ib)->rq, &to_skiff_srq(ib)->post_lock, wr, bad);
}

const struct ib_device_ops skiff_srq_ops = {
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.post_srq_recv = post_srq_recv,
	.query_srq = query_srq,

	INIT_RDMA_OBJ_SIZE(ib_srq, skiff_srq, ib),
};
