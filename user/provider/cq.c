// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues: their life, and arming them. */

#include "doorbell.h"

#define TIMESTAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define WC_FLAGS (IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO | TIMESTAMPS)

static struct skiff_cq *new_cq(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
			       bool needs_lock)
{
	struct skiff_cq *cq = skiff_alloc(sizeof(*cq));
	struct {
		struct ib_uverbs_ex_create_cq_resp core;
		struct skiff_create_cq_resp skiff;
	} response = {};
	int err;

	if (!cq)
		return NULL;
	err = verbs_create_cq(context, attr, &cq->ex, &response, sizeof(response));
	if (err)
		return skiff_fail(cq, err);
	err = skiff_ring_map(to_context(context), &cq->ring, &cq->mapping, &response.skiff.ring);
	if (err) {
		ibv_cmd_destroy_cq(&cq->cq);
		return skiff_fail(cq, err);
	}

	cq->context = to_context(context);
	TAILQ_INIT(&cq->backlog);
	skiff_lock_init(&cq->lock, needs_lock);
	pthread_mutex_init(&cq->arm_lock, NULL);
	return cq;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = entries,
					    .channel = channel,
					    .comp_vector = vector };

	return (struct ibv_cq *)new_cq(context, &attr, true);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_pd *pd = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL;
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	struct skiff_cq *cq;

	if ((attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) || (attr->wc_flags & ~(uint64_t)WC_FLAGS))
		return skiff_fail(NULL, EOPNOTSUPP);
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) &&
	    (!pd || pd->context != context || !to_pd(pd)->wrapped))
		return skiff_fail(NULL, EINVAL);

	cq = new_cq(context, attr, !flags && skiff_domain_needs_locks(pd));
	if (!cq)
		return NULL;
	cq->domain = pd;
	skiff_domain_get(pd);
	skiff_set_poll_ops(&cq->ex, attr->wc_flags & TIMESTAMPS);
	return &cq->ex;
}

static int destroy_cq(struct ibv_cq *ibv)
{
	struct skiff_cq *cq = to_cq(ibv);
	int err = load_acquire(&cq->sets) ? EBUSY : ibv_cmd_destroy_cq(ibv);

	if (err)
		return err;
	if (cq->armed)
		skiff_doorbell_cq_disarmed(cq->context);
	skiff_domain_put(cq->domain);
	while (cq->backlog_length)
		skiff_backlog_remove(cq, TAILQ_FIRST(&cq->backlog));
	skiff_unmap(cq->context, &cq->mapping);
	free(cq);
	return 0;
}

/* The device has left room in the new ring for what it had put in the old. */
static int follow_resize(struct skiff_cq *cq, struct skiff_mapping *successor)
{
	const struct skiff_ring old = cq->ring;
	int err = skiff_ring_follow(cq->context, &cq->ring, successor);

	if (err)
		return err;
	for (uint32_t index = old.index; index != old.header->device_index; index++)
		*(struct skiff_cqe *)skiff_ring_entry(&cq->ring, index) =
			*(const struct skiff_cqe *)skiff_ring_entry(&old, index);
	skiff_mapping_swap(&cq->mapping, successor);
	return 0;
}

static int resize_cq(struct ibv_cq *ibv, int entries)
{
	struct ib_uverbs_resize_cq_resp response;
	struct skiff_mapping mapping = {};
	struct skiff_cq *cq = to_cq(ibv);
	int err = EINVAL;

	skiff_lock(&cq->lock);
	pthread_mutex_lock(&cq->arm_lock);
	/* The device checks that there is room for what is in the ring. */
	if (cq->backlog_length <= (uint32_t)entries)
		err = skiff_ring_reserve(cq->context, &cq->ring, &mapping, entries);
	if (!err)
		err = ibv_cmd_resize_cq(ibv, entries, COMMAND, SIZE_OF(resize_cq), &response,
					sizeof(response));
	if (!err)
		err = follow_resize(cq, &mapping);
	pthread_mutex_unlock(&cq->arm_lock);
	skiff_unlock(&cq->lock);
	skiff_unmap(cq->context, &mapping);
	return err;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	return ibv_cmd_modify_cq(cq, attr, COMMAND, SIZE_OF_EXTENDED(modify_cq));
}

static int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct skiff_cq *cq = to_cq(ibv);

	if (skiff_is_dead(cq->context))
		return EIO;
	/* Nobody can sleep on a CQ that has no channel. */
	if (!ibv->channel)
		return 0;

	pthread_mutex_lock(&cq->arm_lock);
	__atomic_fetch_or(&cq->ring.header->arm,
			  solicited_only ? SKIFF_ARM_SOLICITED : SKIFF_ARM_ANY, __ATOMIC_RELAXED);
	/* Either the poll that follows sees an entry, or the device that wrote it sees us armed. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (!cq->armed)
		skiff_doorbell_cq_armed(cq->context);
	cq->armed = true;
	pthread_mutex_unlock(&cq->arm_lock);
	return 0;
}

static void cq_event(struct ibv_cq *ibv)
{
	struct skiff_cq *cq = to_cq(ibv);

	pthread_mutex_lock(&cq->arm_lock);
	/* It may have been armed again before the event was read. */
	if (cq->armed && !load_relaxed(&cq->ring.header->arm)) {
		cq->armed = false;
		skiff_doorbell_cq_disarmed(cq->context);
	}
	pthread_mutex_unlock(&cq->arm_lock);
}

void skiff_set_cq_ops(struct verbs_context_ops *ops)
{
	ops->cq_event = cq_event;
	ops->create_cq = create_cq;
	ops->create_cq_ex = create_cq_ex;
	ops->destroy_cq = destroy_cq;
	ops->modify_cq = modify_cq;
	ops->poll_cq = skiff_poll_cq;
	ops->req_notify_cq = req_notify_cq;
	ops->resize_cq = resize_cq;
}
