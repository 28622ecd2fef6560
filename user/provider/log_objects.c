// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Logs the verbs of a context, and of its domains, address handles, regions and windows. */

#include <arpa/inet.h>
#include <sys/resource.h>

#include "log.h"

static void free_context(struct ibv_context *context)
{
	log_result(DEVICE, context, 0, "close_device()");
	UNLOGGED(context).free_context(context);
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	int err = UNLOGGED(context).query_device_ex(context, input, attr, size);

	if (err)
		log_verb(DEVICE, context, err, "()");
	return err;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	int err = UNLOGGED(context).query_port(context, port, attr);

	if (err)
		log_verb(DEVICE, context, err, "(%u)", port);
	return err;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = UNLOGGED(context).alloc_pd(context);

	log_made(PD, context, pd, "PD %u", pd->handle, "()");
	return pd;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct ibv_pd *pd = UNLOGGED(context).alloc_parent_domain(context, attr);

	log_made(PD, context, pd, "PD %u", pd->handle, "(comp_mask %#x)", attr->comp_mask);
	return pd;
}

static int dealloc_pd(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;
	uint32_t handle = pd->handle;
	int err = UNLOGGED(context).dealloc_pd(pd);

	log_verb(PD, context, err, "(PD %u)", handle);
	return err;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct ibv_td *td = UNLOGGED(context).alloc_td(context, attr);

	log_verb(PD, context, td ? 0 : errno, "(comp_mask %#x)", attr->comp_mask);
	return td;
}

static int dealloc_td(struct ibv_td *td)
{
	struct ibv_context *context = td->context;
	int err = UNLOGGED(context).dealloc_td(td);

	log_verb(PD, context, err, "()");
	return err;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	char peer[INET6_ADDRSTRLEN];
	struct ibv_ah *ah;

	inet_ntop(AF_INET6, &attr->grh.dgid, peer, sizeof(peer));
	ah = UNLOGGED(pd->context).create_ah(pd, attr);
	log_made(AH, pd->context, ah, "AH %u", ah->handle, "(PD %u, GID %u to %s%s)", pd->handle,
		 attr->grh.sgid_index, peer, attr->is_global ? "" : "; RoCE needs is_global");
	return ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	struct ibv_context *context = ah->context;
	uint32_t handle = ah->handle;
	int err = UNLOGGED(context).destroy_ah(ah);

	log_verb(AH, context, err, "(AH %u)", handle);
	return err;
}

static const char *why_not_pinned(int err, int access)
{
	struct rlimit limit;

	if (err == EFAULT)
		return "; not all of it is mapped, or writable if that is asked";
	if (err == EINVAL && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return "; remote writes and atomics need LOCAL_WRITE";
	if ((err == ENOMEM || err == EPERM) && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		return "; locked memory is limited, see ulimit -l";
	return "";
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ibv_mr *mr = UNLOGGED(pd->context).reg_mr(pd, addr, length, iova, access);

	log_made(MR, pd->context, mr, "key %#x", mr->lkey, "(PD %u, %zu bytes at %p, access %#x)%s",
		 pd->handle, length, addr, access, mr ? "" : why_not_pinned(errno, access));
	return mr;
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	int err = UNLOGGED(mr->mr.context).rereg_mr(mr, flags, pd, addr, length, access);

	log_verb(MR, mr->mr.context, err, "(key %#x, flags %#x, %zu bytes at %p, access %#x)%s",
		 mr->mr.lkey, flags, length, addr, access, why_not_pinned(err, access));
	return err;
}

static int dereg_mr(struct verbs_mr *mr)
{
	struct ibv_context *context = mr->mr.context;
	uint32_t key = mr->mr.lkey;
	int err = UNLOGGED(context).dereg_mr(mr);

	log_verb(MR, context, err, "(key %#x)", key);
	return err;
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	int err = UNLOGGED(pd->context).advise_mr(pd, advice, flags, list, count);

	log_verb(MR, pd->context, err, "(PD %u, advice %d, %u SGEs)", pd->handle, advice, count);
	return err;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct ibv_xrcd *xrcd = UNLOGGED(context).open_xrcd(context, attr);

	log_made(PD, context, xrcd, "XRCD %u", ((struct verbs_xrcd *)xrcd)->handle, "(fd %d)",
		 attr->fd);
	return xrcd;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	uint32_t handle = ((struct verbs_xrcd *)xrcd)->handle;
	struct ibv_context *context = xrcd->context;
	int err = UNLOGGED(context).close_xrcd(xrcd);

	log_verb(PD, context, err, "(XRCD %u)", handle);
	return err;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = UNLOGGED(pd->context).alloc_mw(pd, type);

	log_made(MR, pd->context, mw, "key %#x", mw->rkey, "(PD %u, type %d)", pd->handle, type);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	struct ibv_context *context = mw->context;
	uint32_t key = mw->rkey;
	int err = UNLOGGED(context).dealloc_mw(mw);

	log_verb(MR, context, err, "(key %#x)", key);
	return err;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct ibv_dm *dm = UNLOGGED(context).alloc_dm(context, attr);

	log_made(MR, context, dm, "DM %u", dm->handle, "(%zu bytes)", attr->length);
	return dm;
}

static int free_dm(struct ibv_dm *dm)
{
	struct ibv_context *context = dm->context;
	uint32_t handle = dm->handle;
	int err = UNLOGGED(context).free_dm(dm);

	log_verb(MR, context, err, "(DM %u)", handle);
	return err;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	struct ibv_mr *mr = UNLOGGED(pd->context).reg_dm_mr(pd, dm, offset, length, access);

	log_made(MR, pd->context, mr, "key %#x", mr->lkey,
		 "(PD %u, %zu bytes of DM %u, access %#x)%s", pd->handle, length, dm->handle,
		 access, access & IBV_ACCESS_ZERO_BASED ? "" : "; it needs ZERO_BASED");
	return mr;
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct ibv_mr *mr = UNLOGGED(pd->context).import_mr(pd, handle);

	log_made(MR, pd->context, mr, "key %#x", mr->lkey, "(handle %u)", handle);
	return mr;
}

void skiff_log_objects(struct verbs_context_ops *ops)
{
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_DEVICE)) {
		ops->free_context = free_context;
		ops->query_device_ex = query_device_ex;
		ops->query_port = query_port;
	}
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_PD)) {
		ops->alloc_parent_domain = alloc_parent_domain;
		ops->alloc_pd = alloc_pd;
		ops->alloc_td = alloc_td;
		ops->dealloc_pd = dealloc_pd;
		ops->dealloc_td = dealloc_td;
		ops->close_xrcd = close_xrcd;
		ops->open_xrcd = open_xrcd;
	}
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_AH)) {
		ops->create_ah = create_ah;
		ops->destroy_ah = destroy_ah;
	}
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_MR)) {
		ops->advise_mr = advise_mr;
		ops->alloc_dm = alloc_dm;
		ops->alloc_mw = alloc_mw;
		ops->dealloc_mw = dealloc_mw;
		ops->dereg_mr = dereg_mr;
		ops->free_dm = free_dm;
		ops->import_mr = import_mr;
		ops->reg_dm_mr = reg_dm_mr;
		ops->reg_mr = reg_mr;
		ops->rereg_mr = rereg_mr;
	}
}
