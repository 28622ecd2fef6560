// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* PDs and MRs that another user of the context has made. Unimporting leaves them in the device. */

#include "method.h"

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct ib_uverbs_attr attr = skiff_attr_object(SKIFF_ATTR_CONTEXT_HANDLE, handle);
	int err =
		skiff_call(context, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_IMPORT_PD, &attr, 1);
	struct skiff_pd *pd;

	if (err)
		return skiff_fail(NULL, err);
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	pd->pd = (struct ibv_pd){ .context = context, .handle = handle };
	return &pd->pd;
}

static void unimport_pd(struct ibv_pd *pd)
{
	if (to_pd(pd)->wrapped)
		ibv_dealloc_pd(pd);
	else
		skiff_domain_release(pd);
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err = mr ? ibv_cmd_query_mr(pd, mr, handle) : ENOMEM;

	if (err)
		return skiff_fail(mr, err);
	skiff_domain_get(pd);
	return &mr->mr;
}

static void unimport_mr(struct ibv_mr *mr)
{
	skiff_leave_domain(0, mr->pd, mr);
}

void skiff_set_import_ops(struct verbs_context_ops *ops)
{
	ops->import_mr = import_mr;
	ops->import_pd = import_pd;
	ops->unimport_mr = unimport_mr;
	ops->unimport_pd = unimport_pd;
}
