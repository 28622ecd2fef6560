// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/sizes.h>

#include "net/pool.h"

#define CHUNK_FLAGS (GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC)

/* Moves on to an empty chunk that can hold any packet. */
bool skiff_pool_advance(struct skiff_pool *pool)
{
	struct page **chunk;

	pool->current_chunk = (pool->current_chunk + 1) % SKIFF_POOL_CHUNKS;
	chunk = &pool->chunks[pool->current_chunk];
	if (*chunk && page_ref_count(*chunk) > 1) {
		put_page(*chunk);
		*chunk = NULL;
	}
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SZ_32K));
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SZ_8K));

	pool->used = 0;
	pool->size = *chunk ? page_size(*chunk) : 0;
	return *chunk;
}

void skiff_pool_free(struct skiff_pool *pool)
{
	for (unsigned int i = 0; i < SKIFF_POOL_CHUNKS; i++)
		if (pool->chunks[i])
			put_page(pool->chunks[i]);
}
