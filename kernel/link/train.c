// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds room for the datagrams of a train, whichever format they have. */

#include <linux/sizes.h>

#include "link/train.h"

#define CHUNK_FLAGS (GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC)

/*
 * Goes back to memory that is warm, if the stack has let go of the newest train. Trains leave in
 * order, so the first chunk is most likely free too, and few chunks need ever be allocated.
 */
void skiff_pool_rewind(struct skiff_pool *pool)
{
	struct page *first = pool->chunks[0];

	if (!pool->used || page_ref_count(skiff_pool_page(pool)) > 1)
		return;
	pool->used = 0;
	if (first && page_ref_count(first) == 1) {
		pool->current_chunk = 0;
		pool->size = page_size(first);
	}
}

/* The stack still has the oldest chunk. Frees its place in the ring, by growing that if it may. */
static void vacate(struct skiff_pool *pool, struct page **chunk)
{
	struct page **end = pool->chunks + SKIFF_POOL_CHUNKS + pool->extra_chunks;

	if (pool->extra_chunks < SKIFF_POOL_EXTRA_CHUNKS) {
		memmove(chunk + 1, chunk, (end - chunk) * sizeof(*chunk));
		pool->extra_chunks++;
	} else {
		put_page(*chunk);
	}
	*chunk = NULL;
}

/* Moves on to an empty chunk that can hold any datagram. */
bool skiff_pool_advance(struct skiff_pool *pool)
{
	struct page **chunk;

	if (skiff_pool_page(pool))
		pool->current_chunk = (pool->current_chunk + 1) %
				      (SKIFF_POOL_CHUNKS + pool->extra_chunks);
	chunk = &pool->chunks[pool->current_chunk];
	if (*chunk && page_ref_count(*chunk) > 1)
		vacate(pool, chunk);
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SZ_32K));
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SKIFF_MAX_FRAME_BYTES));

	pool->used = 0;
	pool->size = *chunk ? page_size(*chunk) : 0;
	return *chunk;
}

void skiff_pool_free(struct skiff_pool *pool)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(pool->chunks); i++)
		if (pool->chunks[i])
			put_page(pool->chunks[i]);
}

void skiff_train_send(struct skiff_train *train)
{
	if (train->frame_bytes && train->crc_bytes)
		skiff_frames_seal(train);
	skiff_crc_close(&train->crc);
	skiff_train_output(train);
	train->route->next_id += train->packets;
	train->packets = 0;
	train->bytes = 0;
	train->frag_count = 0;
	train->room = 0;
}

/* Starts a train of RoCE packets. For a route that owns its @dst, skiff_train_add() does. */
void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst)
{
	train->route = route;
	train->path = path;
	train->dst = dst;
	train->mode = READ_ONCE(route->local->nic->trains);
	if (skiff_nic_is_hooked(route->local->nic))
		train->mode = SKIFF_TRAINS_OFF;
	train->id_mask = skiff_path_is_ipv4(path) ? U16_MAX : 0;
}

/* Starts a fragment with room for @size bytes, and a new train if this one cannot take them. */
bool __skiff_train_make_room(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;

	if (train->packets && (size > train->room || train->frag_count == SKIFF_TRAIN_FRAGS))
		skiff_train_send(train);
	if (!train->packets) {
		train->segment = size;
		train->first_psn = psn;
		skiff_pool_rewind(pool);
	}
	if (pool->used + size > pool->size && !skiff_pool_advance(pool)) {
		/*
		 * The train ends here. A refused packet's PSN follows from its index, so a train
		 * has no gaps, and further tries would take the pool round to the chunks that it is
		 * using.
		 */
		train->room = 0;
		return false;
	}

	train->frags[train->frag_count++] =
		(struct bio_vec){ .bv_page = skiff_pool_page(pool), .bv_offset = pool->used };
	return true;
}
