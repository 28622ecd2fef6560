/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The rings through which a client posts and polls. A process may write any part of them at any
 * time, so an entry is read once and only the copy is checked, and the indices that the device
 * relies on are kept elsewhere. docs/ring-abi.md describes them, and only this folder knows their
 * layout.
 */
#ifndef SKIFF_QUEUE_RING_H
#define SKIFF_QUEUE_RING_H

#include <rdma/skiff-abi.h>

#include "device/device.h"

/* Where a ring is, and its shape. It is fixed, but for a resize under its queue's lock. */
struct skiff_ring {
	struct skiff_ring_header *header; /* the entries follow it */
	u32 mask; /* one less than the number of entries, which is a power of two */
	u32 stride; /* the size of an entry */
};

void skiff_ring_shape(struct skiff_ring *ring, u32 entries, u32 entry_bytes);
void skiff_ring_place(struct skiff_ring *ring, const struct skiff_shared *memory, u32 offset,
		      u64 mmap_offset, struct skiff_ring_layout *layout);
int skiff_ring_create(struct skiff_context *context, struct skiff_ring *ring,
		      struct skiff_shared *memory, size_t extra, struct skiff_ring_layout *layout);
u32 skiff_ring_empty(const struct skiff_ring *ring);

#define skiff_ring_is_placed(ring) (!!(ring)->header)

static inline u32 skiff_ring_depth(const struct skiff_ring *ring)
{
	return ring->mask + 1;
}

static inline size_t skiff_ring_bytes(const struct skiff_ring *ring)
{
	return sizeof(*ring->header) + (size_t)skiff_ring_depth(ring) * ring->stride;
}

static inline void *skiff_ring_entry(const struct skiff_ring *ring, u32 index)
{
	return (void *)(ring->header + 1) + (size_t)(index & ring->mask) * ring->stride;
}

static inline u32 skiff_ring_client_index(const struct skiff_ring *ring)
{
	/* Pairs with the client's release, which follows its use of the entries. */
	return smp_load_acquire(&ring->header->client_index);
}

/* Tells the client that the entries before @index have been read. */
static inline void skiff_ring_consume(const struct skiff_ring *ring, u32 index)
{
	/* Pairs with the acquire of the client that would use the entries again. */
	smp_store_release(&ring->header->device_index, index);
}

/* Of a tag ring. Entries that the client wrote before this count are there for a later load. */
static inline u32 skiff_ring_unexpected(const struct skiff_ring *ring)
{
	/* Pairs with the client's release. */
	return smp_load_acquire(&ring->header->unexpected);
}

/* Frees the places of @count requests that have ended without a completion for a poll to find. */
static inline void skiff_ring_add_unreported(const struct skiff_ring *ring, u32 count)
{
	/* Pairs with the acquire in free_entry(), or in the provider. Only they use the sum. */
	smp_store_release(&ring->header->unreported, READ_ONCE(ring->header->unreported) + count);
}

#endif
