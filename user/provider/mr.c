// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions and memory windows. Binding a window is a post, and so is in post.c. */

#include "provider.h"

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ib_uverbs_reg_mr_resp response;
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err = ENOMEM;

	if (mr)
		err = verbs_cmd(pd->context)
			      ->reg_mr(pd, addr, length, iova, access, mr, COMMAND, SIZE_OF(reg_mr),
				       &response, sizeof(response));
	log_create(MR, pd->context, err, "key %#x", mr->mr.lkey,
		   "(PD %u, %zu bytes at %p, access %#x)%s", pd->handle, length, addr, access,
		   skiff_why_not_registered(err, access));
	if (err)
		return skiff_fail(mr, err);
	skiff_domain_get(pd);
	return &mr->mr;
}

static const char *why_not_mapped(int err)
{
	switch (err) {
	case EOPNOTSUPP:
		return "; the CPU must be able to map it as ordinary memory";
	case EACCES:
		return "; it was exported read-only";
	case EINVAL:
		return "; a dma-buf must cover the range, with iova and offset alike in a page";
	default:
		return "";
	}
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err = ENOMEM;

	if (mr)
		err = verbs_cmd(pd->context)
			      ->reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, NULL);
	log_create(MR, pd->context, err, "key %#x", mr->mr.lkey,
		   "(PD %u, %zu bytes at offset %llu of fd %d, access %#x)%s", pd->handle, length,
		   (unsigned long long)offset, fd, access, why_not_mapped(err));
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

	err = verbs_cmd(mr->mr.context)
		      ->rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, COMMAND,
				 SIZE_OF(rereg_mr), &response, sizeof(response));
	log_verb(MR, mr->mr.context, err, "(key %#x, flags %#x, %zu bytes at %p, access %#x)%s",
		 mr->mr.lkey, flags, length, addr, access, skiff_why_not_registered(err, access));
	if (!err && (flags & IBV_REREG_MR_CHANGE_PD)) {
		skiff_domain_get(pd);
		skiff_domain_put(old);
	}
	return err;
}

static int dereg_mr(struct verbs_mr *mr)
{
	int err = verbs_cmd(mr->mr.context)->dereg_mr(mr);

	log_verb(MR, mr->mr.context, err, "(key %#x)", mr->mr.lkey);
	return skiff_leave_domain(err, mr->mr.pd, mr);
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	int err = verbs_cmd(pd->context)->advise_mr(pd, advice, flags, list, count);

	log_verb(MR, pd->context, err, "(PD %u, advice %d, %u SGEs)", pd->handle, advice, count);
	return err;
}

/* Takes up a region that another user of the context has registered. */
static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err = mr ? verbs_cmd(pd->context)->query_mr(pd, mr, handle) : ENOMEM;

	log_create(MR, pd->context, err, "key %#x", mr->mr.lkey, "(handle %u)", handle);
	if (err)
		return skiff_fail(mr, err);
	skiff_domain_get(pd);
	return &mr->mr;
}

static void unimport_mr(struct ibv_mr *mr)
{
	skiff_leave_domain(0, mr->pd, mr);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(struct skiff_mw));
	struct ib_uverbs_alloc_mw_resp response;
	int err = ENOMEM;

	if (mw)
		err = verbs_cmd(pd->context)
			      ->alloc_mw(pd, type, mw, COMMAND, SIZE_OF(alloc_mw), &response,
					 sizeof(response));
	log_create(MR, pd->context, err, "key %#x", mw->rkey, "(PD %u, type %d)", pd->handle, type);
	if (err)
		return skiff_fail(mw, err);
	skiff_domain_get(pd);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	int err = verbs_cmd(mw->context)->dealloc_mw(mw);

	log_verb(MR, mw->context, err, "(key %#x)", mw->rkey);
	return skiff_leave_domain(err, mw->pd, mw);
}

void skiff_set_mr_ops(struct verbs_context_ops *ops)
{
	ops->advise_mr = advise_mr;
	ops->alloc_mw = alloc_mw;
	ops->dealloc_mw = dealloc_mw;
	ops->dereg_mr = dereg_mr;
	ops->import_mr = import_mr;
	ops->reg_dmabuf_mr = reg_dmabuf_mr;
	ops->reg_mr = reg_mr;
	ops->rereg_mr = rereg_mr;
	ops->unimport_mr = unimport_mr;
}
