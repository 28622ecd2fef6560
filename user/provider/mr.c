// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions and windows. */

#include "provider.h"

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ib_uverbs_reg_mr_resp response;
	struct verbs_mr *mr;
	int err;

	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	err = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, COMMAND, SIZE_OF(reg_mr),
			     &response, sizeof(response));
	if (err)
		return skiff_fail(mr, err);
	skiff_domain_get(pd);
	return &mr->mr;
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	struct ib_uverbs_rereg_mr_resp response;
	struct ibv_pd *old = mr->mr.pd;
	int err;

	err = ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, COMMAND,
			       SIZE_OF(rereg_mr), &response, sizeof(response));
	if (!err && (flags & IBV_REREG_MR_CHANGE_PD)) {
		skiff_domain_get(pd);
		skiff_domain_put(old);
	}
	return err;
}

static int dereg_mr(struct verbs_mr *mr)
{
	return skiff_leave_domain(ibv_cmd_dereg_mr(mr), mr->mr.pd, mr);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(struct skiff_mw));
	struct ib_uverbs_alloc_mw_resp response;
	int err;

	if (!mw)
		return NULL;
	err = ibv_cmd_alloc_mw(pd, type, mw, COMMAND, SIZE_OF(alloc_mw), &response,
			       sizeof(response));
	if (err)
		return skiff_fail(mw, err);
	skiff_domain_get(pd);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return skiff_leave_domain(ibv_cmd_dealloc_mw(mw), mw->pd, mw);
}

void skiff_set_mr_ops(struct verbs_context_ops *ops)
{
	ops->advise_mr = ibv_cmd_advise_mr;
	ops->alloc_mw = alloc_mw;
	ops->bind_mw = skiff_bind_mw;
	ops->dealloc_mw = dealloc_mw;
	ops->dereg_mr = dereg_mr;
	ops->reg_mr = reg_mr;
	ops->rereg_mr = rereg_mr;
}
