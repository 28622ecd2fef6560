/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a key names, and the ways in which that can change. */
#ifndef SKIFF_MEM_REGION_H
#define SKIFF_MEM_REGION_H

#include <linux/atomic.h>
#include <linux/seqlock.h>
#include <rdma/skiff-abi.h>

#include "mem/cursor.h"
#include "mem/table.h"

/* A key is an index into the device's table, and a byte that its owner may change. */
#define SKIFF_KEY_INDEX(key) ((key) >> 8)

enum skiff_region_kind {
	SKIFF_REGION_USER,
	SKIFF_REGION_DMA,
	SKIFF_REGION_PAGED, /* on demand */
	/* The rest can be revoked from the data path. */
	SKIFF_REGION_FAST,
	SKIFF_REGION_WINDOW_1,
	SKIFF_REGION_WINDOW_2,
};

/* What a key allows. */
struct skiff_grant {
	u32 key;
	u32 access;
	u64 iova;
	u64 length;
	u8 *const *blocks; /* NULL if an iova is a kernel address */
	u64 offset; /* of @iova, from the start of blocks[0] */
	u32 qpn; /* a type 2 window serves one QP */
	u16 version; /* counts the times that a re-registration has changed the pages or the iova */
	u8 block_shift;
	bool valid;
};

/*
 * @pd, @kind and, for a kind that cannot be revoked, @grant are fixed while the region can be
 * found. Otherwise @change_lock guards @grant and @parent, and readers go by @sequence.
 */
struct skiff_region {
	const void *pd;
	enum skiff_region_kind kind;
	struct skiff_grant grant;
	seqlock_t sequence;
	spinlock_t change_lock; /* held while a revocation waits, so that nobody reopens the key */
	struct skiff_region *parent; /* the MR under a bound window */
	struct skiff_mirror *mirror; /* fixed; a paged region has it in the place of blocks */
	atomic_t windows; /* bound to this MR; -1 once it takes no more */
	atomic_t remote_users; /* peers' accesses in progress, if it can be revoked */
};

/* On whose behalf a key is used. */
struct skiff_scope {
	const struct skiff_table *keys;
	const void *pd;
	u32 qpn;
};

void skiff_region_init(struct skiff_region *region, enum skiff_region_kind kind, const void *pd);

static inline bool skiff_region_is_revocable(const struct skiff_region *region)
{
	return region->kind >= SKIFF_REGION_FAST;
}

/* Everything that takes a scope runs in a hold, and returns whether the key allows it. */
bool skiff_key_register(const struct skiff_scope *scope, const struct skiff_grant *grant);
bool skiff_key_bind(const struct skiff_scope *scope, const struct skiff_wqe_bind *bind);
bool skiff_key_invalidate(const struct skiff_scope *scope, u32 key);

/* For a region that is on its way out of the table. */
bool skiff_region_refuse_windows(struct skiff_region *region);
void skiff_region_unbind(struct skiff_region *window);

#endif
