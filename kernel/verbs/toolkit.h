/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the methods of skiff_toolkit.h share. */
#ifndef SKIFF_VERBS_TOOLKIT_H
#define SKIFF_VERBS_TOOLKIT_H

#include <rdma/skiff_toolkit.h>
#include <rdma/uverbs_std_types.h>

#include "verbs/verbs.h"

#define UVERBS_MODULE_NAME skiff
#include <rdma/uverbs_named_ioctl.h>

#define SKIFF_TAKES(attr, object) UVERBS_ATTR_IDR(attr, object, UVERBS_ACCESS_READ, UA_MANDATORY)
#define SKIFF_TAKES_REQUEST(type) \
	UVERBS_ATTR_PTR_IN(SKIFF_ATTR_REQUEST, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define SKIFF_GIVES(type) \
	UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_RESPONSE, UVERBS_ATTR_TYPE(type), UA_MANDATORY)

/* NULL for an XRC receive QP, of which a process has only a stand-in. */
static inline struct skiff_qp *skiff_method_qp(const struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE);

	return qp->qp_type == IB_QPT_XRC_TGT ? NULL : to_skiff_qp(qp);
}

struct eventfd_ctx *skiff_method_watch(const struct uverbs_attr_bundle *attrs,
				       struct skiff_watch *watch);

#endif
