// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks a key and turns it into a cursor. */

#include "mem/key.h"

u32 (*skiff_resolve_alias)(const void *pd, u32 rkey) __ro_after_init;

/* Checks @extent bytes, and opens the first @length of them. */
static bool open_attr(const struct skiff_mr_attr *attr, u32 key, u64 iova, u32 extent, u32 length,
		      u32 access, struct skiff_range *range)
{
	if (!skiff_mr_allows(attr, key, access) || !skiff_mr_covers(attr, iova, extent))
		return false;
	if (length)
		skiff_mr_open(attr, iova, length, range);
	return true;
}

void skiff_region_read_attr(struct skiff_region *region, struct skiff_mr_attr *attr)
{
	unsigned int sequence;

	do {
		sequence = read_seqbegin(&region->sequence);
		*attr = region->attr;
	} while (read_seqretry(&region->sequence, sequence));
}

bool skiff_open_lkey(const struct skiff_pd_ctx *pd_ctx, u32 key, u64 iova, u32 length, u32 access,
		     struct skiff_range *range)
{
	struct skiff_region *region;
	struct skiff_mr_attr attr;

	if (skiff_open_fixed(pd_ctx, key, iova, length, access, range))
		return true;
	/* A window has no lkey. */
	region = skiff_region_find(pd_ctx, key);
	if (!region || region->kind != SKIFF_REGION_FAST)
		return false;
	skiff_region_read_attr(region, &attr);
	return open_attr(&attr, key, iova, length, length, access, range);
}

bool skiff_open_list(const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *sge, u32 offset,
		     u32 length, u32 access, struct skiff_cursor *cursor,
		     struct skiff_range *ranges)
{
	struct skiff_range *range = &cursor->range;

	cursor->next = ranges;
	for (; length; sge++) {
		u32 step;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		step = min(length, sge->length - offset);
		if (!skiff_open_lkey(pd_ctx, sge->lkey, sge->addr + offset, step, access, range))
			return false;
		range = ranges++;
		length -= step;
		offset = 0;
	}
	return true;
}

static noinline bool open_revocable(const struct skiff_pd_ctx *pd_ctx, struct skiff_region *region,
				    u32 key, u64 iova, u32 extent, u32 length, u32 access,
				    struct skiff_cursor *cursor, struct skiff_region **in_use)
{
	struct skiff_mr_attr attr;

	/*
	 * Checked before the user is counted, or a stream of stale keys could stall revoke_key().
	 */
	if (!READ_ONCE(region->attr.valid) || READ_ONCE(region->attr.key) != key)
		return false;

	*in_use = region;
	atomic_inc(&region->remote_users);
	/* Either revoke_key() sees this user, or this user sees the key revoked. */
	smp_mb__after_atomic();
	skiff_region_read_attr(region, &attr);
	if ((region->kind != SKIFF_REGION_WINDOW_2 || attr.qpn == pd_ctx->qpn) &&
	    open_attr(&attr, key, iova, extent, length, access, &cursor->range))
		return true;
	skiff_close_remote(in_use);
	return false;
}

/*
 * Checks @extent bytes for a peer, and opens the first @length of them. Until the caller passes
 * @in_use to skiff_close_remote(), it must neither take a QP's lock nor revoke a key.
 */
bool skiff_open_remote(const struct skiff_pd_ctx *pd_ctx, u32 key, u64 iova, u32 extent, u32 length,
		       u32 access, struct skiff_cursor *cursor, struct skiff_region **in_use)
{
	struct skiff_region *region = skiff_region_find(pd_ctx, key);

	if (!region)
		return false;
	if (unlikely(region->kind == SKIFF_REGION_ODP))
		return skiff_open_paged(region, key, iova, extent, length, access, &cursor->range);
	if (!skiff_region_is_revocable(region))
		return open_attr(&region->attr, key, iova, extent, length, access, &cursor->range);
	return open_revocable(pd_ctx, region, key, iova, extent, length, access, cursor, in_use);
}

/* For an operation on a whole region. Copies out its attributes, and opens no bytes. */
bool skiff_key_allows(const struct skiff_pd_ctx *pd_ctx, u32 key, u32 access,
		      struct skiff_mr_attr *attr)
{
	struct skiff_region *region = skiff_region_find(pd_ctx, key);

	if (!region)
		return false;
	skiff_region_read_attr(region, attr);
	return skiff_mr_allows(attr, key, access);
}

/*
 * For an SGE list that could not be opened: returns whether the only reason is absent pages, and
 * describes the first of them in @missing.
 */
bool skiff_find_absent(const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *sge, u32 offset,
		       u32 length, u32 access, struct skiff_fault_range *missing)
{
	struct skiff_range unused;

	*missing = (struct skiff_fault_range){ .write = skiff_access_writes(access) };
	for (u32 seen = 0; seen < min_t(u32, length, SKIFF_FAULT_BYTES); sge++) {
		const struct skiff_region *region = skiff_region_find(pd_ctx, sge->lkey);
		u32 skipped = min(offset, sge->length),
		    step = min(length - seen, sge->length - skipped);
		u32 wanted = min(step, SKIFF_FAULT_BYTES - seen);
		u64 iova = sge->addr + skipped;

		offset -= skipped;
		seen += step;
		if (!step)
			continue;
		if (region && region->pager &&
		    skiff_open_paged(region, sge->lkey, iova, step, 0, access, NULL)) {
			missing->region = region;
			if (skiff_open_paged(region, sge->lkey, iova, wanted, wanted, access, NULL))
				continue;
			missing->iova = iova;
			missing->length = wanted;
			missing->spare = min_t(u64, sge->length - skipped,
					       region->attr.length - (iova - region->attr.iova)) -
					 wanted;
			return true;
		}
		if (!skiff_open_lkey(pd_ctx, sge->lkey, iova, step, access, &unused))
			return false;
	}
	return missing->region;
}
