// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiff's own methods on QPs, CQs and SRQs. */

#include <linux/eventfd.h>

#include "engine/cq.h"
#include "engine/tags.h"
#include "verbs/toolkit.h"

/* Reads the request, and returns its eventfd with a reference. */
struct eventfd_ctx *skiff_method_watch(const struct uverbs_attr_bundle *attrs,
				       struct skiff_watch *watch)
{
	int err = uverbs_copy_from(watch, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return ERR_PTR(err);
	if (watch->flags & ~SKIFF_WATCH_END)
		return ERR_PTR(-EOPNOTSUPP);
	return eventfd_ctx_fdget(watch->eventfd);
}

static int UVERBS_HANDLER(SKIFF_METHOD_QP_ENABLE_ATOMICS)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	int err = qp && qp->transport.service == SKIFF_RC ? skiff_qp_extend(qp, false) : -EINVAL;

	if (err)
		return err;
	skiff_qp_lock_both(qp);
	if (qp->transport.state > IB_QPS_INIT)
		err = -EINVAL;
	else
		qp->transport.extras->typed_atomics = true;
	skiff_qp_unlock_both(qp);
	return err;
}

/* It excludes a modify, which sizes the replies by what it sees beforehand. */
DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_QP_ENABLE_ATOMICS,
			    UVERBS_ATTR_IDR(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, UVERBS_ACCESS_WRITE,
					    UA_MANDATORY));

static int UVERBS_HANDLER(SKIFF_METHOD_CQ_WATCH)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_cq *cq = to_skiff_cq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	struct eventfd_ctx *eventfd, *old = NULL;
	struct skiff_watch watch;
	int err = 0;

	eventfd = skiff_method_watch(attrs, &watch);
	if (IS_ERR(eventfd))
		return PTR_ERR(eventfd);
	spin_lock_bh(&cq->lock);
	if (watch.threshold) {
		err = -EINVAL;
	} else if ((watch.flags & SKIFF_WATCH_END) && cq->eventfd != eventfd) {
		err = -ENOENT;
	} else if (watch.flags & SKIFF_WATCH_END) {
		swap(cq->eventfd, old);
	} else if (cq->eventfd) {
		err = -EBUSY;
	} else {
		swap(cq->eventfd, eventfd);
		cq->has_handler = true;
	}
	spin_unlock_bh(&cq->lock);
	if (old)
		eventfd_ctx_put(old);
	if (eventfd)
		eventfd_ctx_put(eventfd);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CQ_WATCH, SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_CQ),
			    SKIFF_TAKES_REQUEST(struct skiff_watch));

static int UVERBS_HANDLER(SKIFF_METHOD_SRQ_TAG_OP)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_srq *srq = to_skiff_srq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	struct skiff_tag_op op;
	u32 handle = 0;
	int err = uverbs_copy_from(&op, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (op.opcode > SKIFF_TAG_SYNC || (op.flags & ~(SKIFF_TAG_SIGNALED | SKIFF_TAG_WITH_COUNT)))
		return -EOPNOTSUPP;
	if (!srq->tags || op.reserved ||
	    (op.opcode == SKIFF_TAG_ADD && op.count > SKIFF_MAX_TAG_SGE))
		return -EINVAL;
	return skiff_tags_operate(srq, &op, &handle) ?:
		       uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &handle, sizeof(handle));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_SRQ_TAG_OP,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_SRQ),
			    SKIFF_TAKES_REQUEST(struct skiff_tag_op), SKIFF_GIVES(u32));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_QUEUES, &UVERBS_METHOD(SKIFF_METHOD_QP_ENABLE_ATOMICS),
			      &UVERBS_METHOD(SKIFF_METHOD_CQ_WATCH),
			      &UVERBS_METHOD(SKIFF_METHOD_SRQ_TAG_OP));

const struct uapi_definition skiff_toolkit_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_QUEUES),
	UAPI_DEF_CHAIN(skiff_cntr_definitions),
	{},
};
