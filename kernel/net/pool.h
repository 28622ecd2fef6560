/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Pages to build packets in. They are used again once the stack has let go, without zeroing. */
#ifndef SKIFF_NET_POOL_H
#define SKIFF_NET_POOL_H

#include <linux/mm.h>

#define SKIFF_POOL_CHUNKS 16

/* One per CPU, used in a hold. */
struct skiff_pool {
	struct page *chunks[SKIFF_POOL_CHUNKS];
	unsigned int current_chunk;
	u32 used; /* of the current chunk */
	u32 size;
};

bool skiff_pool_advance(struct skiff_pool *pool);
void skiff_pool_free(struct skiff_pool *pool);

static inline struct page *skiff_pool_page(const struct skiff_pool *pool)
{
	return pool->chunks[pool->current_chunk];
}

/* Goes back to the start of the current chunk, which is warm, if nobody else has it. */
static inline void skiff_pool_rewind(struct skiff_pool *pool)
{
	if (pool->used && page_ref_count(skiff_pool_page(pool)) == 1)
		pool->used = 0;
}

#endif
