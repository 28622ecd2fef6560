/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Keys, the regions that they name, and the only way from a key to memory. The common case is
 * inline, key.c has the other checks, and region.c changes what a key allows.
 */
#ifndef SKIFF_MEM_KEY_H
#define SKIFF_MEM_KEY_H

#include <linux/atomic.h>
#include <linux/seqlock.h>
#include <rdma/ib_verbs.h>
#include <rdma/skiff_toolkit.h>

#include "lib/table.h"
#include "mem/cursor.h"

/* A key is an index into the device's table, and a byte that its owner may change. */
#define SKIFF_KEY_INDEX(key) ((key) >> 8)

enum skiff_region_kind {
	SKIFF_REGION_USER,
	SKIFF_REGION_DMA,
	SKIFF_REGION_ODP, /* on demand */
	/* The rest can be revoked from the data path. */
	SKIFF_REGION_FAST,
	SKIFF_REGION_WINDOW_1,
	SKIFF_REGION_WINDOW_2,
};

/* The operands of a request to bind a memory window. */
struct skiff_bind {
	u64 addr;
	u64 length;
	u32 mr_lkey;
	u32 mw_rkey;
	u32 new_rkey;
	u32 access;
};

/* Memory that has to be faulted in. @region is valid until the read-side section ends. */
struct skiff_fault_range {
	const struct skiff_region *region;
	u64 iova;
	u32 length; /* 0 if the pages have arrived in the meantime */
	u32 spare; /* bytes after those, in the same SGE and region, that may be read ahead */
	bool write;
};

enum skiff_page_in {
	SKIFF_PAGE_IN_NONE, /* absent pages were not the reason, so the access is an error */
	SKIFF_PAGE_IN_STARTED, /* the QP is run when the page fault is over */
	SKIFF_PAGE_IN_RETRY, /* no page fault was started, but the QP is run again soon */
};

struct skiff_transport;

/* Finds the pages of an on-demand region, which come and go. It is fixed. */
struct skiff_pager {
	/*
	 * Returns whether all of @length bytes at @position are present, and then describes them in
	 * @range unless that is NULL. The range is good until the read-side section ends.
	 */
	bool (*open)(struct skiff_pager *pager, u64 position, u32 length, u32 access,
		     struct skiff_range *range);
	/*
	 * Brings in what is @missing for the half of a QP that @role names. Up to @read_ahead more
	 * bytes may be worth bringing in too.
	 */
	enum skiff_page_in (*page_in)(struct skiff_transport *transport, u8 role,
				      struct skiff_fault_range *missing, u32 read_ahead);
};

/* What a key allows. */
struct skiff_mr_attr {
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
 * An MR or a memory window. @pd, @kind and, for a kind that cannot be revoked, @attr are fixed
 * while the region can be found. Otherwise @change_lock guards @attr and @parent, and readers go by
 * @sequence.
 */
struct skiff_region {
	const void *pd;
	enum skiff_region_kind kind;
	struct skiff_mr_attr attr;
	seqlock_t sequence;
	spinlock_t change_lock; /* held while a revocation waits, so that nobody reopens the key */
	struct skiff_region *parent; /* the MR under a bound window */
	struct skiff_pager *pager; /* fixed; an on-demand region has it in the place of blocks */
	atomic_t windows; /* bound to this MR; -1 once it takes no more */
	atomic_t remote_users; /* peers' accesses in progress, if it can be revoked */

	/* For the extensions. Each is set once, and read without a lock. */
	struct skiff_cntr *cntr; /* counts the peers' accesses of the kinds in @counted */
	u8 counted;
	bool uncounted; /* by the QPs through which it is accessed */
};

/*
 * A PD context says on whose behalf a key is used. Each function that takes one needs a read-side
 * section, which skiff_table_find() asserts.
 */
struct skiff_pd_ctx {
	const struct skiff_table *keys;
	const void *pd;
	u32 qpn;
};

/* An extension may set this when the module loads. An unknown alias comes back as it is. */
extern u32 (*skiff_resolve_alias)(const void *pd, u32 rkey);

void skiff_region_init(struct skiff_region *region, enum skiff_region_kind kind, const void *pd);

static inline bool skiff_region_is_revocable(const struct skiff_region *region)
{
	return region->kind >= SKIFF_REGION_FAST;
}

/* These return whether the key allows the change. */
bool skiff_key_register(const struct skiff_pd_ctx *pd_ctx, const struct skiff_mr_attr *attr);
bool skiff_key_bind(const struct skiff_pd_ctx *pd_ctx, const struct skiff_bind *bind);
bool skiff_key_invalidate(const struct skiff_pd_ctx *pd_ctx, u32 key);

/* For a region that is on its way out of the table. */
bool skiff_region_refuse_windows(struct skiff_region *region);
void skiff_region_unbind(struct skiff_region *window);

static inline bool skiff_access_writes(u32 access)
{
	return access & (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC);
}

static inline u64 skiff_mr_position(const struct skiff_mr_attr *attr, u64 iova)
{
	return iova - attr->iova + attr->offset;
}

static inline struct skiff_region *skiff_region_find(const struct skiff_pd_ctx *pd_ctx, u32 key)
{
	struct skiff_region *region = skiff_table_find(pd_ctx->keys, SKIFF_KEY_INDEX(key));

	/* Pairs with the release that ends a re-registration. */
	return region && smp_load_acquire(&region->pd) == pd_ctx->pd ? region : NULL;
}

static inline bool skiff_mr_allows(const struct skiff_mr_attr *attr, u32 key, u32 access)
{
	return attr->valid && attr->key == key && !(access & ~attr->access);
}

/* An iova before the start wraps to an offset past the end, because no region wraps around. */
static inline bool skiff_mr_covers(const struct skiff_mr_attr *attr, u64 iova, u64 length)
{
	u64 offset = iova - attr->iova;

	return offset <= attr->length && length <= attr->length - offset;
}

/* Describes @length bytes in @range. @length is not zero, and @attr covers it. */
static __always_inline void skiff_mr_open(const struct skiff_mr_attr *attr, u64 iova, u32 length,
					  struct skiff_range *range)
{
	u64 position = skiff_mr_position(attr, iova);
	u32 block_size = 1U << attr->block_shift;
	u32 within = position & (block_size - 1);
	u8 *const *block;

	if (unlikely(!attr->blocks)) {
		skiff_range_init(range, (void *)(uintptr_t)iova, length);
		return;
	}
	block = &attr->blocks[position >> attr->block_shift];
	skiff_range_init(range, *block + within, length);
	if (length > block_size - within) {
		range->contig = block_size - within;
		range->block = block + 1;
		range->block_size = block_size;
	}
}

/* For an on-demand region. Checks @extent bytes, and opens the first @length if present. */
static inline bool skiff_open_paged(const struct skiff_region *region, u32 key, u64 iova,
				    u32 extent, u32 length, u32 access, struct skiff_range *range)
{
	return skiff_mr_allows(&region->attr, key, access) &&
	       skiff_mr_covers(&region->attr, iova, extent) &&
	       (!length ||
		region->pager->open(region->pager, skiff_mr_position(&region->attr, iova), length,
				    access, range));
}

/* Opens @length bytes, not zero, if the key allows it and is of a kind that cannot be revoked. */
static __always_inline bool skiff_open_fixed(const struct skiff_pd_ctx *pd_ctx, u32 key, u64 iova,
					     u32 length, u32 access, struct skiff_range *range)
{
	const struct skiff_region *region = skiff_region_find(pd_ctx, key);

	if (unlikely(!region))
		return false;
	if (unlikely(region->kind >= SKIFF_REGION_ODP))
		return region->kind == SKIFF_REGION_ODP &&
		       skiff_open_paged(region, key, iova, length, length, access, range);
	if (unlikely(!skiff_mr_allows(&region->attr, key, access) ||
		     !skiff_mr_covers(&region->attr, iova, length)))
		return false;
	skiff_mr_open(&region->attr, iova, length, range);
	return true;
}

bool skiff_open_list(const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *sge, u32 offset,
		     u32 length, u32 access, struct skiff_cursor *cursor,
		     struct skiff_range *ranges);

/*
 * Opens @length bytes from @offset of a scatter list that the caller knows to be that long.
 * @ranges has room for as many entries as the list.
 */
static __always_inline bool skiff_open_local(const struct skiff_pd_ctx *pd_ctx,
					     const struct ib_sge *sge, u32 offset, u32 length,
					     u32 access, struct skiff_cursor *cursor,
					     struct skiff_range *ranges)
{
	if (likely(length && (u64)offset + length <= sge->length &&
		   skiff_open_fixed(pd_ctx, sge->lkey, sge->addr + offset, length, access,
				    &cursor->range)))
		return true;
	return skiff_open_list(pd_ctx, sge, offset, length, access, cursor, ranges);
}

bool skiff_open_remote(const struct skiff_pd_ctx *pd_ctx, u32 key, u64 iova, u32 extent, u32 length,
		       u32 access, struct skiff_cursor *cursor, struct skiff_region **in_use);

static inline void skiff_close_remote(struct skiff_region **in_use)
{
	if (!*in_use)
		return;
	/* Pairs with the wait in revoke_key(). */
	atomic_dec_return_release(&(*in_use)->remote_users);
	*in_use = NULL;
}

bool skiff_open_lkey(const struct skiff_pd_ctx *pd_ctx, u32 key, u64 iova, u32 length, u32 access,
		     struct skiff_range *range);
void skiff_region_read_attr(struct skiff_region *region, struct skiff_mr_attr *attr);
bool skiff_key_allows(const struct skiff_pd_ctx *pd_ctx, u32 key, u32 access,
		      struct skiff_mr_attr *attr);
bool skiff_find_absent(const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *sge, u32 offset,
		       u32 length, u32 access, struct skiff_fault_range *missing);

#endif
