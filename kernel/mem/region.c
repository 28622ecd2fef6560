// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Changes what a key allows: fast registration, binding a window, and invalidation. */

#include <rdma/ib_verbs.h>

#include "mem/access.h"

#define WINDOW_WRITES (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
#define WINDOW_ACCESS (WINDOW_WRITES | IB_ACCESS_REMOTE_READ | IB_ZERO_BASED)

void skiff_region_init(struct skiff_region *region, enum skiff_region_kind kind, const void *pd)
{
	region->kind = kind;
	region->pd = pd;
	seqlock_init(&region->sequence);
	spin_lock_init(&region->change_lock);
}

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

static void set_grant(struct skiff_region *region, const struct skiff_grant *grant)
{
	write_seqlock(&region->sequence);
	region->grant = *grant;
	write_sequnlock(&region->sequence);
}

/*
 * When this returns, no peer touches memory through the key any more. Each user finishes within
 * one span, and waits for nothing that we hold.
 */
static void skiff_region_revoke(struct skiff_region *region)
{
	set_grant(region, &(struct skiff_grant){ .key = region->grant.key,
						 .blocks = region->grant.blocks });
	/* Pairs with the barrier in open_revocable(). */
	smp_mb();
	atomic_cond_read_acquire(&region->remote_users, !VAL);
	skiff_region_unbind(region);
}

/* @grant gives all but the blocks, which the region already has. */
bool skiff_key_register(const struct skiff_scope *scope, const struct skiff_grant *grant)
{
	struct skiff_region *region = skiff_region_find(scope, grant->key);
	struct skiff_grant whole = *grant;
	bool was_free;

	if (!region || region->kind != SKIFF_REGION_FAST)
		return false;
	/* Nobody has checked that its pages are persistent memory. */
	if (grant->access & IB_ACCESS_FLUSH_PERSISTENT)
		return false;

	spin_lock(&region->change_lock);
	whole.blocks = region->grant.blocks;
	was_free = !region->grant.valid;
	if (was_free)
		set_grant(region, &whole);
	spin_unlock(&region->change_lock);
	return was_free;
}

bool skiff_key_invalidate(const struct skiff_scope *scope, u32 key)
{
	struct skiff_region *region = skiff_region_find(scope, key);
	bool allowed;

	if (!region || (region->kind != SKIFF_REGION_FAST && region->kind != SKIFF_REGION_WINDOW_2))
		return false;

	spin_lock(&region->change_lock);
	allowed = region->grant.key == key && (!region->parent || region->grant.qpn == scope->qpn);
	if (allowed)
		skiff_region_revoke(region);
	spin_unlock(&region->change_lock);
	return allowed;
}

/* Returns the MR with one more window counted on it, and points @grant into it. */
static struct skiff_region *claim_parent(const struct skiff_scope *scope,
					 const struct skiff_wqe_bind *bind,
					 struct skiff_grant *grant)
{
	struct skiff_region *parent = skiff_region_find(scope, bind->mr_lkey);
	u32 needed = IB_ACCESS_MW_BIND;

	if (bind->access & WINDOW_WRITES)
		needed |= IB_ACCESS_LOCAL_WRITE;
	if (!parent || parent->kind != SKIFF_REGION_USER ||
	    !skiff_grant_allows(&parent->grant, bind->mr_lkey, needed) ||
	    (parent->grant.access & IB_ZERO_BASED) ||
	    !skiff_grant_covers(&parent->grant, bind->addr, bind->length) ||
	    !atomic_inc_unless_negative(&parent->windows))
		return NULL;

	grant->access = bind->access & WINDOW_ACCESS;
	grant->iova = bind->access & IB_ZERO_BASED ? 0 : bind->addr;
	grant->length = bind->length;
	grant->blocks = parent->grant.blocks;
	grant->block_shift = parent->grant.block_shift;
	grant->offset = parent->grant.offset + (bind->addr - parent->grant.iova);
	grant->valid = true;
	return parent;
}

static bool may_bind(const struct skiff_region *window, const struct skiff_wqe_bind *bind)
{
	/* A type 1 window is rebound, or unbound by an empty range; type 2 is invalidated. */
	if (window->kind == SKIFF_REGION_WINDOW_1)
		return !(bind->access & IB_ZERO_BASED);
	return window->kind == SKIFF_REGION_WINDOW_2 && bind->length;
}

bool skiff_key_bind(const struct skiff_scope *scope, const struct skiff_wqe_bind *bind)
{
	struct skiff_region *window = skiff_region_find(scope, bind->mw_rkey);
	struct skiff_grant grant = {
		.key = (bind->mw_rkey & ~0xffU) | (bind->new_rkey & 0xff),
		.qpn = scope->qpn,
	};
	struct skiff_region *parent = NULL;
	bool allowed;

	if (!window || !may_bind(window, bind))
		return false;
	if (bind->length) {
		parent = claim_parent(scope, bind, &grant);
		if (!parent)
			return false;
	}

	spin_lock(&window->change_lock);
	allowed = !window->parent || window->kind == SKIFF_REGION_WINDOW_1;
	if (allowed) {
		skiff_region_revoke(window);
		window->parent = parent;
		set_grant(window, &grant);
	} else {
		atomic_dec(&parent->windows);
	}
	spin_unlock(&window->change_lock);
	return allowed;
}
