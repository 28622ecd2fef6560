// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues. */

#include "engine/tags.h"
#include "verbs/verbs.h"

static int create_tags(struct skiff_srq *srq, u32 capacity)
{
	if (!capacity || capacity > SKIFF_MAX_TAGS)
		return skiff_refuse(srq->ib.device, -EINVAL, "max_num_tags is out of range");
	srq->tags = skiff_tags_create(capacity);
	return srq->tags ? 0 : -ENOMEM;
}

/* It gets the data of the domain's QPs, which are of the domain's job. */
static int join_domain(struct skiff_srq *srq)
{
	struct skiff_table *table = &to_skiff_device(srq->ib.device)->xrc_srqs;
	int number;

	if (to_skiff_xrcd(srq->ib.ext.xrc.xrcd)->account.job != srq->context->account.job)
		return -EPERM;
	number = skiff_table_reserve_next(table, 1, SKIFF_QPN_MASK);
	if (number < 0)
		return number;
	srq->ib.ext.xrc.srq_num = number;
	return skiff_table_publish(table, number, srq);
}

/* It takes an SRQ in any state from being charged. */
static int destroy_srq(struct ib_srq *ib, struct ib_udata *udata)
{
	struct skiff_srq *srq = to_skiff_srq(ib);

	if (ib->srq_type == IB_SRQT_XRC && ib->ext.xrc.srq_num)
		skiff_table_release(&to_skiff_device(ib->device)->xrc_srqs, ib->ext.xrc.srq_num);
	skiff_tags_destroy(srq->tags);
	skiff_memory_destroy(srq->context, &srq->memory);
	skiff_object_uncharge(to_skiff_device(ib->device), skiff_account_of(srq->context),
			      SKIFF_KIND_SRQ);
	return 0;
}

static int create_srq(struct ib_srq *ib, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_srq *srq = to_skiff_srq(ib);
	struct skiff_create_srq_resp response;
	struct skiff_create_srq command = {};
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC && (!udata || !ib_srq_has_cq(init->srq_type)))
		return skiff_refuse(ib->device, -EOPNOTSUPP, "there are no SRQs of type %d",
				    init->srq_type);
	if (!attr->max_wr || attr->max_wr > SKIFF_MAX_WR || attr->max_sge > SKIFF_MAX_SGE)
		return skiff_refuse(ib->device, -EINVAL, "an SRQ's size is out of range");
	err = skiff_read_udata(udata, &command, sizeof(command), sizeof(response));
	if (!err && command.reserved)
		err = -EOPNOTSUPP;
	if (!err)
		err = skiff_object_charge(device, skiff_account_of(skiff_context_of(udata)),
					  SKIFF_KIND_SRQ);
	if (err)
		return err;

	spin_lock_init(&srq->lock);
	spin_lock_init(&srq->post_lock);
	mutex_init(&srq->modify_lock);
	srq->context = skiff_context_of(udata);
	srq->queue_id = command.queue_id;
	skiff_recv_queue_shape(&srq->queue, attr->max_wr, attr->max_sge);
	attr->max_wr = skiff_ring_depth(&srq->queue.ring);
	attr->max_sge = srq->queue.max_sge;
	err = skiff_ring_create(srq->context, &srq->queue.ring, &srq->memory, &response.ring);
	if (!err && init->srq_type == IB_SRQT_TM)
		err = create_tags(srq, init->ext.tag_matching.max_num_tags);
	if (!err && udata)
		err = ib_copy_to_udata(udata, &response, sizeof(response));
	if (!err && init->srq_type == IB_SRQT_XRC)
		err = join_domain(srq);
	if (err)
		destroy_srq(ib, udata);
	return err;
}

/* The provider posts nothing meanwhile, so entries can be copied while QPs go on taking them. */
static int move_entries(struct skiff_srq *srq, const struct skiff_ring *ring,
			const struct skiff_ring_layout *layout)
{
	struct skiff_ring *old = &srq->queue.ring;
	u32 end = skiff_ring_client_index(old), index = READ_ONCE(srq->queue.next);

	if (end - index > min(skiff_ring_depth(old), skiff_ring_depth(ring)))
		return skiff_refuse(srq->ib.device, -EINVAL, "the SRQ holds too much to resize");
	for (; index != end; index++)
		memcpy(skiff_ring_entry(ring, index), skiff_ring_entry(old, index), ring->stride);
	ring->header->client_index = end;
	old->header->successor = *layout;

	spin_lock_bh(&srq->lock);
	ring->header->device_index = srq->queue.next;
	ring->header->unreported = READ_ONCE(old->header->unreported);
	*old = *ring;
	spin_unlock_bh(&srq->lock);
	return 0;
}

static int resize(struct skiff_srq *srq, struct skiff_ring *ring)
{
	struct skiff_ring_layout layout;
	struct skiff_shared memory = {};
	int err;

	/* A kernel client may be posting from an interrupt. */
	if (!srq->context)
		return -EOPNOTSUPP;
	err = skiff_ring_create(srq->context, ring, &memory, &layout);
	if (err)
		return err;
	err = move_entries(srq, ring, &layout);
	if (!err)
		skiff_memory_swap(srq->context, &srq->memory, &memory);
	skiff_memory_destroy(srq->context, &memory);
	return err;
}

static int modify(struct skiff_srq *srq, const struct ib_srq_attr *attr, enum ib_srq_attr_mask mask)
{
	struct skiff_ring ring = srq->queue.ring;
	u32 limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : READ_ONCE(srq->limit);

	if (mask & IB_SRQ_MAX_WR) {
		if (!attr->max_wr || attr->max_wr > SKIFF_MAX_WR)
			return skiff_refuse(srq->ib.device, -EINVAL, "max_wr is out of range");
		skiff_ring_shape(&ring, attr->max_wr, ring.stride);
	}
	if (limit > skiff_ring_depth(&ring))
		return skiff_refuse(srq->ib.device, -EINVAL, "srq_limit is above the SRQ's size");
	if (mask & IB_SRQ_MAX_WR) {
		int err = resize(srq, &ring);

		if (err)
			return err;
	}
	if (mask & IB_SRQ_LIMIT) {
		spin_lock_bh(&srq->lock);
		srq->limit = limit;
		spin_unlock_bh(&srq->lock);
	}
	return 0;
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
	attr->max_wr = skiff_ring_depth(&srq->queue.ring);
	attr->max_sge = srq->queue.max_sge;
	attr->srq_limit = srq->limit;
	spin_unlock_bh(&srq->lock);
	return 0;
}

const struct ib_device_ops skiff_srq_ops = {
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,

	INIT_RDMA_OBJ_SIZE(ib_srq, skiff_srq, ib),
};
