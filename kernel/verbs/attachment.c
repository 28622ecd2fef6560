// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A process's QP in a multicast group.
 *
 * The core's commands for this take a mutex in the QP's handle, which ib_uverbs_open_qp() leaves
 * uninitialised, so any user of XRC could crash the kernel with them. They do not reach the driver
 * first. So they are turned off, and an attachment is an object of skiff's own.
 */

#include "verbs/toolkit.h"

/* Fixed. The QP cannot be destroyed while it is attached. */
struct attachment {
	struct ib_qp *qp;
	union ib_gid gid;
};

static void free_attachment(struct ib_uobject *object, struct attachment *attachment)
{
	struct skiff_context *context = to_skiff_context(object->context);

	kfree(attachment);
	skiff_object_uncharge(to_skiff_device(context->ib.device), &context->account,
			      SKIFF_KIND_ATTACHMENT);
}

/* RoCE has no LIDs. */
static int attach(struct attachment *attachment, struct uverbs_attr_bundle *attrs)
{
	attachment->qp = uverbs_attr_get_obj(attrs, SKIFF_ATTR_ATTACHMENT_QP);
	return uverbs_copy_from(&attachment->gid, attrs, SKIFF_ATTR_ATTACHMENT_GID) ?:
		       ib_attach_mcast(attachment->qp, &attachment->gid, 0);
}

static int UVERBS_HANDLER(SKIFF_METHOD_ATTACHMENT_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, SKIFF_ATTR_ATTACHMENT);
	struct skiff_context *context = to_skiff_context(object->context);
	struct attachment *attachment;
	int err;

	err = skiff_object_charge(to_skiff_device(context->ib.device), &context->account,
				  SKIFF_KIND_ATTACHMENT);
	if (err)
		return err;
	attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	err = attachment ? attach(attachment, attrs) : -ENOMEM;
	if (err) {
		free_attachment(object, attachment);
		return err;
	}
	object->object = attachment;
	uverbs_finalize_uobj_create(attrs, SKIFF_ATTR_ATTACHMENT);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_ATTACHMENT_CREATE,
			    UVERBS_ATTR_IDR(SKIFF_ATTR_ATTACHMENT, SKIFF_OBJECT_ATTACHMENT,
					    UVERBS_ACCESS_NEW, UA_MANDATORY),
			    SKIFF_TAKES(SKIFF_ATTR_ATTACHMENT_QP, UVERBS_OBJECT_QP),
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_ATTACHMENT_GID,
					       UVERBS_ATTR_TYPE(union ib_gid), UA_MANDATORY));

static int destroy_attachment(struct ib_uobject *object, enum rdma_remove_reason why,
			      struct uverbs_attr_bundle *attrs)
{
	struct attachment *attachment = object->object;
	int err = ib_detach_mcast(attachment->qp, &attachment->gid, 0);

	if (!err)
		free_attachment(object, attachment);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD_DESTROY(SKIFF_METHOD_ATTACHMENT_DESTROY,
				    UVERBS_ATTR_IDR(SKIFF_ATTR_ATTACHMENT, SKIFF_OBJECT_ATTACHMENT,
						    UVERBS_ACCESS_DESTROY, UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(SKIFF_OBJECT_ATTACHMENT, UVERBS_TYPE_ALLOC_IDR(destroy_attachment),
			    &UVERBS_METHOD(SKIFF_METHOD_ATTACHMENT_CREATE),
			    &UVERBS_METHOD(SKIFF_METHOD_ATTACHMENT_DESTROY));

const struct uapi_definition skiff_attachment_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_ATTACHMENT),
	{},
};
