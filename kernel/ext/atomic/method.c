// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The uverbs method by which a QP opts in to typed atomics. */

#include "admin/method.h"
#include "ext/atomic/atomic.h"

static int UVERBS_HANDLER(SKIFF_METHOD_QP_ENABLE_ATOMICS)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	bool unconnected;

	if (!qp || qp->ib.qp_type != IB_QPT_RC)
		return -EINVAL;
	skiff_link_lock(&qp->link);
	unconnected = skiff_qp_state(qp) <= IB_QPS_INIT;
	if (unconnected)
		skiff_atomics_enable(&qp->link.transport);
	skiff_link_unlock(&qp->link);
	return unconnected ? 0 : -EINVAL;
}

/*
 * Write access keeps out ibv_modify_qp(), which allocates the responder resources before it takes
 * the QP's locks, and needs to know by then whether they must hold results.
 */
DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_QP_ENABLE_ATOMICS,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, WRITE));
DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_QUEUES, &UVERBS_METHOD(SKIFF_METHOD_QP_ENABLE_ATOMICS));
SKIFF_DEFINE_METHODS(skiff_atomic_methods, SKIFF_OBJECT_QUEUES);
