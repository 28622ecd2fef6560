/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The checks that using a key and changing a key have in common. */
#ifndef SKIFF_MEM_ACCESS_H
#define SKIFF_MEM_ACCESS_H

#include "mem/region.h"

static inline struct skiff_region *skiff_region_find(const struct skiff_scope *scope, u32 key)
{
	struct skiff_region *region = xa_load(scope->keys, SKIFF_KEY_INDEX(key));

	return region && region->pd == scope->pd ? region : NULL;
}

static inline bool skiff_grant_allows(const struct skiff_grant *grant, u32 key, u32 access)
{
	return grant->valid && grant->key == key && !(access & ~grant->access);
}

static inline bool skiff_grant_covers(const struct skiff_grant *grant, u64 iova, u64 length)
{
	return iova >= grant->iova && length <= grant->length &&
	       iova - grant->iova <= grant->length - length;
}

#endif
