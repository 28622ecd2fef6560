/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What send, receive and completion queues have in common: a mapped ring, and room in it. */
#ifndef SKIFF_RING_RING_H
#define SKIFF_RING_RING_H

#include <string.h>

#include "client.h"

/*
 * The tail of a send or receive queue: how many of its requests have completed and been polled.
 * The poller counts them, so that the poster knows when there is room. A completion finds the tail
 * by its ID, and the table keeps the memory, so that even a stale ID leads to no freed object.
 */
struct skiff_tail {
	/* Written under the lock of @cq or, for an SRQ, atomically. Posters read it. */
	_Alignas(CACHE_LINE) uint32_t polled;
	uint32_t id; /* fixed */

	/* Fixed while the tail is in use. */
	struct skiff_cq *cq; /* where the queue's completions go, or NULL */
	struct skiff_tail *srq; /* the SRQ that counts this QP's receives instead, or NULL */

	struct skiff_tail *next_free; /* under the table's lock */
	LIST_HEAD(, skiff_backlog_entry) backlog; /* its part of @cq's backlog, under that lock */
};

/* The client's end of a ring. The lock of its queue guards it. Indices run freely, and wrap. */
struct skiff_ring {
	struct skiff_ring_header *header; /* mapped, with the entries after it */
	uint32_t mask; /* one less than the number of entries */
	uint32_t stride; /* the bytes of an entry */
	uint32_t index; /* the next entry to post or poll */
	uint32_t limit; /* there is known to be room up to this index */
	struct skiff_tail *tail; /* fixed; NULL in a CQ */
};

static inline void *skiff_ring_entry(const struct skiff_ring *ring, uint32_t index)
{
	return (char *)(ring->header + 1) + (size_t)(index & ring->mask) * ring->stride;
}

/* Whether the QP's state allows posts to the ring. */
static inline bool skiff_ring_is_open(const struct skiff_ring *ring)
{
	return load_relaxed(&ring->header->flags) & SKIFF_RING_OPEN;
}

/*
 * Whether a request may be posted at @index, the next entry to be filled. A request keeps its place
 * until its completion is polled, so a CQ that is as deep as its queues cannot overrun.
 */
static inline bool skiff_ring_has_room(struct skiff_ring *ring, uint32_t index)
{
	uint32_t gone;

	if (index != ring->limit)
		return true;
	gone = load_acquire(&ring->header->unreported) + load_acquire(&ring->tail->polled);
	if (index - gone > ring->mask)
		return false;
	ring->limit = gone + ring->mask + 1;
	return true;
}

/* Hands the entries before @index to the device: as new requests or, in a CQ, as free room. */
static inline void skiff_ring_advance(struct skiff_ring *ring, uint32_t index)
{
	ring->index = index;
	store_release(&ring->header->client_index, index);
}

/* Copies a scatter list into an entry, and returns the sum of its lengths. */
static inline uint64_t skiff_copy_sges(struct skiff_sge *to, const struct skiff_sge *from,
				       size_t count)
{
	uint64_t bytes = 0;

	if (count == 1) {
		memcpy(to, from, sizeof(*to));
		return from->length;
	}
	for (size_t i = 0; i < count; i++) {
		memcpy(&to[i], &from[i], sizeof(*to));
		bytes += from[i].length;
	}
	return bytes;
}

/* Every ID leads to some tail, because a faulty program may have written over its CQ. */
static inline struct skiff_tail *skiff_tail_find(const struct skiff_tail_table *table, uint32_t id)
{
	const struct skiff_tail_chunk *chunk = &table->chunks[id >> SKIFF_CHUNK_SHIFT];
	uint32_t mask = load_acquire(&chunk->mask);

	return &load_relaxed(&chunk->tails)[id & mask];
}

/* ring.c */

void skiff_ring_attach(struct skiff_ring *ring, const struct skiff_mapping *mapping,
		       const struct skiff_ring_layout *layout);
int skiff_ring_map(struct skiff_client *client, struct skiff_ring *ring,
		   struct skiff_mapping *mapping, const struct skiff_ring_layout *layout);
int skiff_ring_prepare_resize(struct skiff_client *client, const struct skiff_ring *ring,
			      struct skiff_mapping *successor, uint32_t entries);
int skiff_ring_finish_resize(struct skiff_client *client, struct skiff_ring *ring,
			     const struct skiff_mapping *successor);

int skiff_tail_table_init(struct skiff_tail_table *table);
void skiff_tail_table_free(struct skiff_tail_table *table);
struct skiff_tail *skiff_tail_new(struct skiff_client *client, struct skiff_cq *cq);
void skiff_tail_free(struct skiff_client *client, struct skiff_tail *tail);

#endif
