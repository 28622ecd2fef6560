// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Changes what a key allows: fast registration, binding a window, and invalidation. */

#include "mem/key.h"

#define WINDOW_WRITES (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
#define WINDOW_ACCESS (WINDOW_WRITES | IB_ACCESS_REMOTE_READ | IB_ZERO_BASED)

void skiff_region_init(struct skiff_region *region, enum skiff_region_kind kind, const void *pd)
{
	region->kind = kind;
	region->pd = pd;
	seqlock_init(&region->sequence);
	spin_lock_init(&region->change_lock);
}

/* Keeps windows off the MR from now on. Returns false, and does nothing, if one is bound. */
bool skiff_region_refuse_windows(struct skiff_region *region)
{
	return atomic_cmpxchg(&region->windows, 0, -1) <= 0;
}

void skiff_region_unbind(struct skiff_region *window)
{
	if (window->parent)
		atomic_dec(&window->parent->windows);
	window->parent = NULL;
}

static void set_attr(struct skiff_region *region, const struct skiff_mr_attr *attr)
{
	write_seqlock(&region->sequence);
	region->attr = *attr;
	write_sequnlock(&region->sequence);
}

/*
 * When this returns, no peer touches memory through the key any more. Each user finishes within
 * one span, and waits for nothing that we hold.
 */
static void revoke_key(struct skiff_region *region)
{
	set_attr(region,
		 &(struct skiff_mr_attr){ .key = region->attr.key, .blocks = region->attr.blocks });
	/* Pairs with the barrier in open_revocable(). */
	smp_mb();
	atomic_cond_read_acquire(&region->remote_users, !VAL);
	skiff_region_unbind(region);
}

/* @attr gives all but the blocks, which the region already has. */
bool skiff_key_register(const struct skiff_pd_ctx *pd_ctx, const struct skiff_mr_attr *attr)
{
	struct skiff_region *region = skiff_region_find(pd_ctx, attr->key);
	struct skiff_mr_attr whole = *attr;
	bool was_free;

	if (!region || region->kind != SKIFF_REGION_FAST)
		return false;
	/* Nobody has checked that its pages are persistent memory. */
	if (attr->access & IB_ACCESS_FLUSH_PERSISTENT)
		return false;

	spin_lock(&region->change_lock);
	whole.blocks = region->attr.blocks;
	was_free = !region->attr.valid;
	if (was_free)
		set_attr(region, &whole);
	spin_unlock(&region->change_lock);
	return was_free;
}

bool skiff_key_invalidate(const struct skiff_pd_ctx *pd_ctx, u32 key)
{
	struct skiff_region *region = skiff_region_find(pd_ctx, key);
	bool allowed;

	if (!region || (region->kind != SKIFF_REGION_FAST && region->kind != SKIFF_REGION_WINDOW_2))
		return false;

	spin_lock(&region->change_lock);
	allowed = region->attr.key == key && (!region->parent || region->attr.qpn == pd_ctx->qpn);
	if (allowed)
		revoke_key(region);
	spin_unlock(&region->change_lock);
	return allowed;
}

/* Returns the MR with one more window counted on it, and points @attr into it. */
static struct skiff_region *claim_parent(const struct skiff_pd_ctx *pd_ctx,
					 const struct skiff_bind *bind, struct skiff_mr_attr *attr)
{
	struct skiff_region *parent = skiff_region_find(pd_ctx, bind->mr_lkey);
	u32 needed = IB_ACCESS_MW_BIND;

	if (bind->access & WINDOW_WRITES)
		needed |= IB_ACCESS_LOCAL_WRITE;
	if (!parent || parent->kind != SKIFF_REGION_USER ||
	    !skiff_mr_allows(&parent->attr, bind->mr_lkey, needed) ||
	    (parent->attr.access & IB_ZERO_BASED) ||
	    !skiff_mr_covers(&parent->attr, bind->addr, bind->length) ||
	    !atomic_inc_unless_negative(&parent->windows))
		return NULL;

	attr->access = bind->access & WINDOW_ACCESS;
	attr->iova = bind->access & IB_ZERO_BASED ? 0 : bind->addr;
	attr->length = bind->length;
	attr->blocks = parent->attr.blocks;
	attr->block_shift = parent->attr.block_shift;
	attr->offset = skiff_mr_position(&parent->attr, bind->addr);
	attr->valid = true;
	return parent;
}

static bool may_bind(const struct skiff_region *window, const struct skiff_bind *bind)
{
	/* A type 1 window is rebound, or unbound by an empty range; type 2 is invalidated. */
	if (window->kind == SKIFF_REGION_WINDOW_1)
		return !(bind->access & IB_ZERO_BASED);
	return window->kind == SKIFF_REGION_WINDOW_2 && bind->length;
}

bool skiff_key_bind(const struct skiff_pd_ctx *pd_ctx, const struct skiff_bind *bind)
{
	struct skiff_region *window = skiff_region_find(pd_ctx, bind->mw_rkey);
	struct skiff_mr_attr attr = {
		.key = (bind->mw_rkey & ~0xffU) | (bind->new_rkey & 0xff),
		.qpn = pd_ctx->qpn,
	};
	struct skiff_region *parent = NULL;
	bool allowed;

	if (!window || !may_bind(window, bind))
		return false;
	if (bind->length) {
		parent = claim_parent(pd_ctx, bind, &attr);
		if (!parent)
			return false;
	}

	spin_lock(&window->change_lock);
	allowed = !window->parent || window->kind == SKIFF_REGION_WINDOW_1;
	if (allowed) {
		revoke_key(window);
		window->parent = parent;
		set_attr(window, &attr);
	} else {
		atomic_dec(&parent->windows);
	}
	spin_unlock(&window->change_lock);
	return allowed;
}
