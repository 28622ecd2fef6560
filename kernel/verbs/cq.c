// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creates, resizes and destroys completion queues. */

#include <linux/eventfd.h>

#include "verbs/verbs.h"

/* No QP uses the CQ any more. It also undoes a creation that has failed after the charge. */
static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct skiff_cq *cq = to_skiff_cq(ib);

	/* No completion can start the timer any more. It goes first, as it queues the work. */
	hrtimer_cancel(&cq->moderation_timer);
	cancel_work_sync(&cq->work);
	if (cq->eventfd) {
		/* Wakes a thread that still waits, which happens if the device is being removed. */
		eventfd_signal(cq->eventfd);
		eventfd_ctx_put(cq->eventfd);
	}
	skiff_shared_free(cq->context, &cq->memory);
	skiff_uncharge(skiff_account_of(ib->device, cq->context), SKIFF_KIND_CQ);
	return 0;
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
		     skiff_create_cq_data *data)
{
	struct ib_udata *udata = skiff_create_cq_udata(data);
	struct skiff_cq *cq = to_skiff_cq(ib);
	struct skiff_create_cq_resp response;
	int err;

	/* A kernel client's completions have no place for a timestamp. */
	if (attr->flags & ~(udata ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0))
		return skiff_refuse(ib->device, -EOPNOTSUPP, "a CQ cannot have flags %#x",
				    attr->flags);
	if (!attr->cqe || attr->cqe > SKIFF_MAX_CQE)
		return skiff_refuse(ib->device, -EINVAL, "a CQ cannot have %u entries", attr->cqe);
	cq->context = skiff_context_of(udata);
	err = skiff_check_udata(udata, sizeof(response));
	err = err ?: skiff_charge(skiff_account_of(ib->device, cq->context), SKIFF_KIND_CQ);
	if (err)
		return err;

	skiff_cq_init(cq);
	/*
	 * A process's CQ has a handler if it has a completion channel, which is its cq_context. A
	 * kernel client may set its handler later.
	 */
	cq->has_handler = !udata || ib->cq_context;
	cq->has_timestamps = attr->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	skiff_cq_shape(&cq->ring, attr->cqe);
	ib->cqe = skiff_ring_depth(&cq->ring);
	err = skiff_ring_create(cq->context, &cq->ring, &cq->memory, 0, &response.ring);
	if (!err && udata)
		err = ib_copy_to_udata(udata, &response, sizeof(response));
	if (err)
		destroy_cq(ib, udata);
	return err;
}

static int resize_cq(struct ib_cq *ib, skiff_resize_cq_size entries, struct ib_udata *udata)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	struct skiff_ring_layout layout;
	struct skiff_shared memory = {};
	struct skiff_ring ring;
	int err;

	if (!cq->context)
		return -EOPNOTSUPP;
	if (entries < 1 || entries > SKIFF_MAX_CQE)
		return skiff_refuse(ib->device, -EINVAL, "a CQ cannot have %d entries", entries);
	skiff_cq_shape(&ring, entries);
	err = skiff_check_udata(udata, 0);
	err = err ?: skiff_ring_create(cq->context, &ring, &memory, 0, &layout);
	if (!err) {
		skiff_doorbells_serve(cq->context);
		mutex_lock(&cq->resize_lock);
		spin_lock_bh(&cq->lock);
		err = skiff_cq_switch_ring(cq, &ring, &layout);
		spin_unlock_bh(&cq->lock);
		if (!err)
			skiff_shared_swap(cq->context, &cq->memory, &memory);
		mutex_unlock(&cq->resize_lock);
		/* skiff_cq_ask_for_kick() uses the header without the lock. */
		skiff_synchronize();
	}
	skiff_shared_free(cq->context, &memory);
	return err;
}

const struct ib_device_ops skiff_cq_ops = {
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.modify_cq = skiff_cq_moderate,
	.poll_cq = skiff_client_poll_cq,
	.req_notify_cq = skiff_client_arm_cq,
	.resize_user_cq = resize_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, skiff_cq, ib),
};
