/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Shorthands for declaring the uverbs ioctl methods that skiff adds to the standard verbs. */
#ifndef SKIFF_ADMIN_METHOD_H
#define SKIFF_ADMIN_METHOD_H

#include <rdma/skiff_toolkit.h>
#include <rdma/uverbs_std_types.h>

#include "queue/qp.h"

#define UVERBS_MODULE_NAME skiff
#include <rdma/uverbs_named_ioctl.h>

/* Mandatory attributes: the handle of an object, an input and an output. */
#define SKIFF_TAKES(attr, object, access) \
	UVERBS_ATTR_IDR(attr, object, UVERBS_ACCESS_##access, UA_MANDATORY)
#define SKIFF_READS(attr, type) UVERBS_ATTR_PTR_IN(attr, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define SKIFF_WRITES(attr, type) UVERBS_ATTR_PTR_OUT(attr, UVERBS_ATTR_TYPE(type), UA_MANDATORY)

/* Defines @name as the list of definitions for one object and its methods. */
#define SKIFF_DEFINE_METHODS(name, object) \
	const struct uapi_definition name[] = { UAPI_DEF_CHAIN_OBJ_TREE_NAMED(object), {} }

/*
 * Returns the method's QP, or NULL if that is an XRC receive QP. Processes share those, and what
 * each has a handle to is only the core's proxy, which is not a struct skiff_qp.
 */
static inline struct skiff_qp *skiff_method_qp(const struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE);

	return qp->qp_type == IB_QPT_XRC_TGT ? NULL : to_skiff_qp(qp);
}

#endif
