// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The uverbs methods of counters and their triggers, and those of what they count or wait beside.
 */

#include <linux/eventfd.h>

#include "admin/method.h"
#include "ext/counter/counter.h"

#define TAKES_CNTR SKIFF_TAKES(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR, READ)

static struct skiff_cntr *cntr_of(const struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_obj(attrs, SKIFF_ATTR_CNTR);
}

static void free_cntr(struct skiff_cntr *cntr)
{
	skiff_shared_free(cntr->context, &cntr->memory);
	skiff_uncharge(cntr->context->account, SKIFF_KIND_CNTR);
	kfree(cntr);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, SKIFF_ATTR_CNTR);
	struct skiff_context *context = to_skiff_context(object->context);
	struct skiff_create_cntr_resp response = { .mmap_size = PAGE_SIZE };
	struct skiff_cntr *cntr;
	u32 flags;
	int err = uverbs_copy_from(&flags, attrs, SKIFF_ATTR_REQUEST);

	if (err || (flags & ~SKIFF_CNTR_BYTES))
		return err ?: -EOPNOTSUPP;
	cntr = kzalloc(sizeof(*cntr), GFP_KERNEL_ACCOUNT);
	err = cntr ? skiff_charge(context->account, SKIFF_KIND_CNTR) : -ENOMEM;
	if (err) {
		kfree(cntr);
		return err;
	}

	cntr->context = context;
	err = skiff_shared_alloc(&cntr->memory, PAGE_SIZE);
	err = err ?: skiff_shared_offer(context, &cntr->memory, &response.mmap_offset);
	err = err ?: uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &response, sizeof(response));
	if (err) {
		free_cntr(cntr);
		return err;
	}
	skiff_cntr_init(cntr);
	cntr->bytes = flags & SKIFF_CNTR_BYTES;
	object->object = cntr;
	uverbs_finalize_uobj_create(attrs, SKIFF_ATTR_CNTR);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_CREATE,
			    SKIFF_TAKES(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR, NEW),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, struct skiff_create_cntr_resp));

static int destroy_cntr(struct ib_uobject *object, enum rdma_remove_reason why,
			struct uverbs_attr_bundle *attrs)
{
	struct skiff_cntr *cntr = object->object;

	if (atomic_read(&cntr->attachments))
		return -EBUSY;
	skiff_cntr_stop(cntr);
	free_cntr(cntr);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD_DESTROY(SKIFF_METHOD_CNTR_DESTROY,
				    SKIFF_TAKES(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR, DESTROY));

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_ATTACH)(struct uverbs_attr_bundle *attrs)
{
	u32 kinds;
	int err = uverbs_copy_from(&kinds, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (kinds >> SKIFF_COUNTED_KINDS || !skiff_method_qp(attrs))
		return -EOPNOTSUPP;
	return kinds ? skiff_cntr_attach(cntr_of(attrs), skiff_method_qp(attrs), kinds) : -EINVAL;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_ATTACH, TAKES_CNTR,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, READ),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32));

static int UVERBS_HANDLER(SKIFF_METHOD_MR_ATTACH_CNTR)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_mr *mr = to_skiff_mr(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	u32 kinds;

	return uverbs_copy_from(&kinds, attrs, SKIFF_ATTR_REQUEST) ?:
		       skiff_cntr_attach_region(cntr_of(attrs), &mr->region, kinds);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_MR_ATTACH_CNTR, TAKES_CNTR,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_MR, WRITE),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32));

static int read_update(const struct uverbs_attr_bundle *attrs, u16 attr,
		       struct skiff_cntr_update *update)
{
	int err = uverbs_copy_from(update, attrs, attr);

	if (!err &&
	    (update->reserved || (update->flags & ~(SKIFF_UPDATE_SET | SKIFF_UPDATE_ERROR))))
		return -EOPNOTSUPP;
	return err;
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_UPDATE)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_cntr_update update;
	int err = read_update(attrs, SKIFF_ATTR_REQUEST, &update);

	if (!err)
		skiff_cntr_settle(cntr_of(attrs), &update);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_UPDATE, TAKES_CNTR,
			    SKIFF_READS(SKIFF_ATTR_REQUEST, struct skiff_cntr_update));

/* Reads the request, and returns its eventfd with a reference. */
static struct eventfd_ctx *read_watch(const struct uverbs_attr_bundle *attrs,
				      struct skiff_watch *watch, u32 known_flags)
{
	int err = uverbs_copy_from(watch, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return ERR_PTR(err);
	if (watch->flags & ~known_flags)
		return ERR_PTR(-EOPNOTSUPP);
	return eventfd_ctx_fdget(watch->eventfd);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_WATCH)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_watch watch;
	struct eventfd_ctx *eventfd =
		read_watch(attrs, &watch, SKIFF_WATCH_END | SKIFF_WATCH_NEW_ERRORS);
	struct skiff_cntr *cntr = cntr_of(attrs);
	int err;

	if (IS_ERR(eventfd))
		return PTR_ERR(eventfd);
	if (watch.flags & SKIFF_WATCH_END)
		err = skiff_cntr_unwatch(cntr, eventfd);
	else
		err = skiff_cntr_watch(cntr, eventfd, watch.threshold,
				       watch.flags & SKIFF_WATCH_NEW_ERRORS ?
					       skiff_cntr_errors(cntr) :
					       0);
	if (err || (watch.flags & SKIFF_WATCH_END))
		eventfd_ctx_put(eventfd);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_WATCH, TAKES_CNTR,
			    SKIFF_READS(SKIFF_ATTR_REQUEST, struct skiff_watch));

/* Creates and adds a trigger. @aim fills in what the trigger is to do when it fires. */
static int add_trigger(struct uverbs_attr_bundle *attrs, size_t data_bytes,
		       int (*aim)(struct skiff_trigger *, struct uverbs_attr_bundle *))
{
	struct skiff_trigger *trigger;
	u64 threshold;
	int err = uverbs_copy_from(&threshold, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	trigger = skiff_trigger_alloc(cntr_of(attrs), threshold, data_bytes);
	if (IS_ERR(trigger))
		return PTR_ERR(trigger);
	err = aim(trigger, attrs);
	err = err ?: uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &trigger->name.ticket, sizeof(u64));
	if (err)
		skiff_trigger_free(trigger);
	else
		skiff_trigger_add(trigger);
	return err;
}

static int aim_at_qp(struct skiff_trigger *trigger, struct uverbs_attr_bundle *attrs)
{
	const void *entry = uverbs_attr_get_alloced_ptr(attrs, SKIFF_ATTR_OPERATION);
	size_t bytes = uverbs_attr_get_len(attrs, SKIFF_ATTR_OPERATION);

	trigger->qp = skiff_method_qp(attrs);
	if (uverbs_attr_is_valid(attrs, SKIFF_ATTR_TARGET_CNTR))
		skiff_trigger_count_on(trigger, uverbs_attr_get_obj(attrs, SKIFF_ATTR_TARGET_CNTR));
	return skiff_sq_decode(trigger->qp, entry, bytes, &trigger->wqe.request) ?:
		       skiff_internal_enable(trigger->qp);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_TRIGGER_POST)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);

	return qp ? add_trigger(attrs, skiff_sq_data_bytes(&qp->sq), aim_at_qp) : -EINVAL;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_TRIGGER_POST, TAKES_CNTR,
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u64),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, u64),
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, READ),
			    UVERBS_ATTR_IDR(SKIFF_ATTR_TARGET_CNTR, SKIFF_OBJECT_CNTR,
					    UVERBS_ACCESS_READ, UA_OPTIONAL),
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_OPERATION,
					       UVERBS_ATTR_SIZE(1, 2 * SKIFF_MAX_INLINE),
					       UA_MANDATORY, UA_ALLOC_AND_COPY));

static int aim_at_cntr(struct skiff_trigger *trigger, struct uverbs_attr_bundle *attrs)
{
	trigger->target = uverbs_attr_get_obj(attrs, SKIFF_ATTR_TARGET_CNTR);
	return read_update(attrs, SKIFF_ATTR_OPERATION, &trigger->update);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_TRIGGER_UPDATE)(struct uverbs_attr_bundle *attrs)
{
	return add_trigger(attrs, 0, aim_at_cntr);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_TRIGGER_UPDATE, TAKES_CNTR,
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u64),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, u64),
			    SKIFF_TAKES(SKIFF_ATTR_TARGET_CNTR, SKIFF_OBJECT_CNTR, READ),
			    SKIFF_READS(SKIFF_ATTR_OPERATION, struct skiff_cntr_update));

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_CANCEL)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_trigger_name name;

	if (uverbs_attr_is_valid(attrs, SKIFF_ATTR_REQUEST))
		return uverbs_copy_from(&name, attrs, SKIFF_ATTR_REQUEST) ?:
			       skiff_trigger_cancel(cntr_of(attrs), &name);
	skiff_triggers_cancel_on(cntr_of(attrs));
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_CANCEL, TAKES_CNTR,
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_REQUEST,
					       UVERBS_ATTR_TYPE(struct skiff_trigger_name),
					       UA_OPTIONAL));

DECLARE_UVERBS_NAMED_OBJECT(SKIFF_OBJECT_CNTR, UVERBS_TYPE_ALLOC_IDR(destroy_cntr),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_CREATE),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_DESTROY),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_ATTACH),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_UPDATE),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_WATCH),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_TRIGGER_POST),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_TRIGGER_UPDATE),
			    &UVERBS_METHOD(SKIFF_METHOD_CNTR_CANCEL));

SKIFF_DEFINE_METHODS(skiff_cntr_methods, SKIFF_OBJECT_CNTR);

static int UVERBS_HANDLER(SKIFF_METHOD_CQ_WATCH)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_cq *cq = to_skiff_cq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	struct skiff_watch watch;
	struct eventfd_ctx *eventfd = read_watch(attrs, &watch, SKIFF_WATCH_END);
	int err = 0;

	if (IS_ERR(eventfd))
		return PTR_ERR(eventfd);
	spin_lock_bh(&cq->lock);
	if (watch.threshold) {
		err = -EINVAL;
	} else if ((watch.flags & SKIFF_WATCH_END) && cq->eventfd != eventfd) {
		err = -ENOENT;
	} else if (watch.flags & SKIFF_WATCH_END) {
		/* This is the CQ's reference. Ours keeps it from being the last. */
		eventfd_ctx_put(cq->eventfd);
		cq->eventfd = NULL;
	} else if (cq->eventfd) {
		err = -EBUSY;
	} else {
		cq->eventfd = eventfd;
		cq->has_handler = true;
	}
	spin_unlock_bh(&cq->lock);
	if (err || (watch.flags & SKIFF_WATCH_END))
		eventfd_ctx_put(eventfd);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CQ_WATCH,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_CQ, READ),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, struct skiff_watch));

static int UVERBS_HANDLER(SKIFF_METHOD_QP_SET_COUNTING)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	u32 flags;
	int err = uverbs_copy_from(&flags, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (!qp || (flags & ~(SKIFF_COUNTING_ATOMICS_AS_RMA | SKIFF_COUNTING_BY_REGION)))
		return -EOPNOTSUPP;
	return skiff_qp_set_counting(qp, flags);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_QP_SET_COUNTING,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, READ),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32));

static int UVERBS_HANDLER(SKIFF_METHOD_MR_SET_UNCOUNTED)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_mr *mr = to_skiff_mr(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));

	WRITE_ONCE(mr->region.uncounted, true);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_MR_SET_UNCOUNTED,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_MR, READ));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_QUEUES, &UVERBS_METHOD(SKIFF_METHOD_CQ_WATCH),
			      &UVERBS_METHOD(SKIFF_METHOD_QP_SET_COUNTING));
SKIFF_DEFINE_METHODS(skiff_counting_methods, SKIFF_OBJECT_QUEUES);

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_REGIONS, &UVERBS_METHOD(SKIFF_METHOD_MR_ATTACH_CNTR),
			      &UVERBS_METHOD(SKIFF_METHOD_MR_SET_UNCOUNTED));
SKIFF_DEFINE_METHODS(skiff_mr_counting_methods, SKIFF_OBJECT_REGIONS);
