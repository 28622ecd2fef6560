// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The completion counter object, and its triggers. It is skiff's own on every kernel. */

#include <linux/eventfd.h>

#include "engine/cntr.h"
#include "engine/doorbell.h"
#include "verbs/toolkit.h"

#define TAKES_CNTR SKIFF_TAKES(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR)

static struct skiff_cntr *cntr_of(const struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_obj(attrs, SKIFF_ATTR_CNTR);
}

static void free_cntr(struct skiff_context *context, struct skiff_cntr *cntr)
{
	if (cntr)
		skiff_memory_destroy(context, &cntr->memory);
	kfree(cntr);
	skiff_object_uncharge(to_skiff_device(context->ib.device), &context->account,
			      SKIFF_KIND_CNTR);
}

static int map_cntr(struct skiff_cntr *cntr, struct uverbs_attr_bundle *attrs)
{
	struct skiff_create_cntr_resp response = { .mmap_size = PAGE_SIZE };
	int err;

	err = skiff_memory_create(cntr->context, &cntr->memory, PAGE_SIZE, &response.mmap_offset);
	if (err)
		return err;
	return uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &response, sizeof(response));
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, SKIFF_ATTR_CNTR);
	struct skiff_context *context = to_skiff_context(object->context);
	struct skiff_cntr *cntr;
	u32 flags;
	int err = uverbs_copy_from(&flags, attrs, SKIFF_ATTR_REQUEST);

	if (!err && (flags & ~SKIFF_CNTR_BYTES))
		err = -EOPNOTSUPP;
	if (!err)
		err = skiff_object_charge(to_skiff_device(context->ib.device), &context->account,
					  SKIFF_KIND_CNTR);
	if (err)
		return err;
	cntr = kzalloc(sizeof(*cntr), GFP_KERNEL_ACCOUNT);
	if (cntr)
		cntr->context = context;
	err = cntr ? map_cntr(cntr, attrs) : -ENOMEM;
	if (err) {
		free_cntr(context, cntr);
		return err;
	}
	skiff_cntr_init(cntr);
	cntr->tally.bytes = flags & SKIFF_CNTR_BYTES;
	object->object = cntr;
	uverbs_finalize_uobj_create(attrs, SKIFF_ATTR_CNTR);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_CREATE,
			    UVERBS_ATTR_IDR(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR, UVERBS_ACCESS_NEW,
					    UA_MANDATORY),
			    SKIFF_TAKES_REQUEST(u32), SKIFF_GIVES(struct skiff_create_cntr_resp));

static int destroy_cntr(struct ib_uobject *object, enum rdma_remove_reason why,
			struct uverbs_attr_bundle *attrs)
{
	struct skiff_cntr *cntr = object->object;

	if (atomic_read(&cntr->attachments))
		return -EBUSY;
	skiff_cntr_stop(cntr);
	free_cntr(cntr->context, cntr);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD_DESTROY(SKIFF_METHOD_CNTR_DESTROY,
				    UVERBS_ATTR_IDR(SKIFF_ATTR_CNTR, SKIFF_OBJECT_CNTR,
						    UVERBS_ACCESS_DESTROY, UA_MANDATORY));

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
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP),
			    SKIFF_TAKES_REQUEST(u32));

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
		skiff_cntr_update(cntr_of(attrs), &update);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_UPDATE, TAKES_CNTR,
			    SKIFF_TAKES_REQUEST(struct skiff_cntr_update));

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_WATCH)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_watch watch;
	struct eventfd_ctx *eventfd = skiff_method_watch(attrs, &watch);
	int err;

	if (IS_ERR(eventfd))
		return PTR_ERR(eventfd);
	if (watch.flags & SKIFF_WATCH_END)
		err = skiff_cntr_unwatch(cntr_of(attrs), eventfd);
	else
		err = skiff_cntr_watch(cntr_of(attrs), eventfd, watch.threshold);
	if (err || (watch.flags & SKIFF_WATCH_END))
		eventfd_ctx_put(eventfd);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_WATCH, TAKES_CNTR,
			    SKIFF_TAKES_REQUEST(struct skiff_watch));

/* @aim says what it is to do. */
static int add_trigger(struct uverbs_attr_bundle *attrs,
		       int (*aim)(struct skiff_trigger *, struct uverbs_attr_bundle *))
{
	struct skiff_trigger *trigger;
	u64 threshold;
	int err = uverbs_copy_from(&threshold, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	trigger = skiff_trigger_alloc(cntr_of(attrs), threshold);
	if (IS_ERR(trigger))
		return PTR_ERR(trigger);
	err = aim(trigger, attrs);
	if (!err)
		err = uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &trigger->name.ticket,
				     sizeof(u64));
	if (err)
		skiff_trigger_free(trigger);
	else
		skiff_trigger_add(trigger);
	return err;
}

/* The entry is checked when it fires, as it would be in the ring. */
static int aim_at_qp(struct skiff_trigger *trigger, struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	u32 bytes = uverbs_attr_get_len(attrs, SKIFF_ATTR_OPERATION);

	if (!qp || bytes > qp->send_ring.stride)
		return -EINVAL;
	trigger->qp = qp;
	trigger->errand = kzalloc(offsetof(struct skiff_errand, wqe) + qp->send_ring.stride,
				  GFP_KERNEL_ACCOUNT);
	if (!trigger->errand)
		return -ENOMEM;
	memcpy((u8 *)trigger->errand + offsetof(struct skiff_errand, wqe),
	       uverbs_attr_get_alloced_ptr(attrs, SKIFF_ATTR_OPERATION), bytes);
	return skiff_qp_extend(qp, true);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_TRIGGER_POST)(struct uverbs_attr_bundle *attrs)
{
	return add_trigger(attrs, aim_at_qp);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_TRIGGER_POST, TAKES_CNTR, SKIFF_TAKES_REQUEST(u64),
			    SKIFF_GIVES(u64), SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP),
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_OPERATION,
					       UVERBS_ATTR_SIZE(sizeof(struct skiff_send_wqe),
								2 * SKIFF_MAX_INLINE),
					       UA_MANDATORY, UA_ALLOC_AND_COPY));

static int aim_at_cntr(struct skiff_trigger *trigger, struct uverbs_attr_bundle *attrs)
{
	trigger->target = uverbs_attr_get_obj(attrs, SKIFF_ATTR_TARGET_CNTR);
	return read_update(attrs, SKIFF_ATTR_OPERATION, &trigger->update);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CNTR_TRIGGER_UPDATE)(struct uverbs_attr_bundle *attrs)
{
	return add_trigger(attrs, aim_at_cntr);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CNTR_TRIGGER_UPDATE, TAKES_CNTR, SKIFF_TAKES_REQUEST(u64),
			    SKIFF_GIVES(u64),
			    SKIFF_TAKES(SKIFF_ATTR_TARGET_CNTR, SKIFF_OBJECT_CNTR),
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_OPERATION,
					       UVERBS_ATTR_TYPE(struct skiff_cntr_update),
					       UA_MANDATORY));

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

const struct uapi_definition skiff_cntr_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_CNTR),
	{},
};
