// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory. Each process that uses it maps it, so a copy needs no system call. */

#include "provider.h"

/* Cards with device memory need aligned copies, and what works here should work on them. */
#define COPY_ALIGNMENT 4

/* All of it is fixed. @length is in bytes, and may be less than is mapped. */
struct skiff_dm {
	struct verbs_dm verbs;
	struct skiff_mapping mapping;
	size_t length;
};

#define to_dm(dm) ((struct skiff_dm *)(dm))

static int check_copy(struct ibv_dm *ibv, uint64_t offset, size_t length)
{
	const struct skiff_dm *dm = to_dm(ibv);

	if (offset > dm->length || length > dm->length - offset)
		return EFAULT;
	if ((offset | length) % COPY_ALIGNMENT)
		return EINVAL;
	return skiff_is_dead(to_client(ibv->context)->page) ? EIO : 0;
}

static int copy_to(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int err = check_copy(dm, offset, length);

	if (!err)
		memcpy((char *)to_dm(dm)->mapping.addr + offset, from, length);
	return err;
}

static int copy_from(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int err = check_copy(dm, offset, length);

	if (!err)
		memcpy(to, (char *)to_dm(dm)->mapping.addr + offset, length);
	return err;
}

static int map_dm(struct skiff_dm *dm, struct ibv_context *context, uint32_t handle)
{
	struct skiff_map_dm_resp response = {};
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_object(SKIFF_ATTR_CONTEXT_HANDLE, handle),
		skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &response, sizeof(response)),
	};
	int err = SKIFF_CALL(context, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_MAP_DM, attrs);

	if (!err)
		err = skiff_map(to_client(context), &dm->mapping, response.mmap_offset,
				response.mmap_size);
	if (err)
		return err;
	dm->length = response.length;
	dm->verbs.handle = handle;
	dm->verbs.dm = (struct ibv_dm){
		.context = context,
		.memcpy_to_dm = copy_to,
		.memcpy_from_dm = copy_from,
		.comp_mask = IBV_DM_MASK_HANDLE,
		.handle = handle,
	};
	return 0;
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	struct skiff_dm *dm = calloc(1, sizeof(*dm));
	int err = dm ? map_dm(dm, context, handle) : ENOMEM;

	return err ? skiff_fail(dm, err) : &dm->verbs.dm;
}

static void unimport_dm(struct ibv_dm *dm)
{
	skiff_unmap(to_client(dm->context), &to_dm(dm)->mapping);
	free(dm);
}

static int init_dm(struct skiff_dm *dm, struct ibv_context *context,
		   const struct ibv_alloc_dm_attr *attr)
{
	int err = attr->comp_mask ? EINVAL :
				    verbs_cmd(context)->alloc_dm(context, attr, &dm->verbs, NULL);

	if (err)
		return err;
	err = map_dm(dm, context, dm->verbs.handle);
	if (err)
		verbs_cmd(context)->free_dm(&dm->verbs);
	return err;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct skiff_dm *dm = calloc(1, sizeof(*dm));
	int err = dm ? init_dm(dm, context, attr) : ENOMEM;

	log_create(MR, context, err, "DM %u", dm->verbs.handle, "(%zu bytes)", attr->length);
	return err ? skiff_fail(dm, err) : &dm->verbs.dm;
}

static int free_dm(struct ibv_dm *dm)
{
	int err = verbs_cmd(dm->context)->free_dm(&to_dm(dm)->verbs);

	log_verb(MR, dm->context, err, "(DM %u)", dm->handle);
	if (!err)
		unimport_dm(dm);
	return err;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err = mr ? verbs_cmd(pd->context)
				  ->reg_dm_mr(pd, &to_dm(dm)->verbs, offset, length, access, mr,
					      NULL) :
		       ENOMEM;

	log_create(MR, pd->context, err, "key %#x", mr->mr.lkey,
		   "(PD %u, %zu bytes of DM %u, access %#x)%s", pd->handle, length, dm->handle,
		   access, access & IBV_ACCESS_ZERO_BASED ? "" : "; it needs ZERO_BASED");
	if (err)
		return skiff_fail(mr, err);
	skiff_domain_get(pd);
	return &mr->mr;
}

void skiff_set_dm_ops(struct verbs_context_ops *ops)
{
	ops->alloc_dm = alloc_dm;
	ops->free_dm = free_dm;
	ops->import_dm = import_dm;
	ops->reg_dm_mr = reg_dm_mr;
	ops->unimport_dm = unimport_dm;
}
