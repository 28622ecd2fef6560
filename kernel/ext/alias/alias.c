// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives MRs their aliases, and finds the key that an alias stands for. */

#include "admin/method.h"
#include "ext/alias/alias.h"

static struct xarray *aliases_of(const void *pd)
{
	return &container_of((struct ib_pd *)pd, struct skiff_pd, ib)->aliases;
}

static u32 resolve(const void *pd, u32 rkey)
{
	const struct skiff_mr *mr;

	skiff_assert_read_locked();
	mr = xa_load(aliases_of(pd), rkey - SKIFF_FIRST_ALIAS);
	return mr ? mr->ib.rkey : rkey;
}

int skiff_aliases_init(void)
{
	skiff_resolve_alias = resolve;
	return 0;
}

/* The caller waits for the read-side sections before it frees the MR. */
void skiff_alias_remove(struct skiff_mr *mr)
{
	if (mr->alias)
		xa_erase(aliases_of(mr->region.pd), mr->alias - SKIFF_FIRST_ALIAS);
}

static int UVERBS_HANDLER(SKIFF_METHOD_MR_ALIAS)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_mr *mr = to_skiff_mr(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	u32 alias;
	int err = uverbs_copy_from(&alias, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (mr->alias || alias > U32_MAX - SKIFF_FIRST_ALIAS)
		return -EINVAL;
	err = xa_insert(aliases_of(mr->region.pd), alias, mr, GFP_KERNEL);
	if (!err)
		mr->alias = SKIFF_FIRST_ALIAS + alias;
	return err == -EBUSY ? -EEXIST : err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_MR_ALIAS,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_MR, WRITE),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32));
DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_REGIONS, &UVERBS_METHOD(SKIFF_METHOD_MR_ALIAS));
SKIFF_DEFINE_METHODS(skiff_alias_methods, SKIFF_OBJECT_REGIONS);
