/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Rings, and the memory that they lie in. A process may write any of it at any time. */
#ifndef SKIFF_ENGINE_RING_H
#define SKIFF_ENGINE_RING_H

#include <rdma/skiff-abi.h>

struct skiff_mmap_entry;

/* Zeroed pages. The context's mmap_lock guards @entry. */
struct skiff_shared {
	void *addr;
	size_t size;
	struct skiff_mmap_entry *entry; /* until it has been mapped */
};

/* Fixed but for a resize. The indices that the device relies on are kept elsewhere. */
struct skiff_ring {
	struct skiff_ring_header *header;
	u32 mask;
	u32 stride;
};

/* Guarded by the lock of the responder or the SRQ that has it. */
struct skiff_recv_queue {
	struct skiff_ring ring;
	u32 next;
	u32 max_sge;
};

int skiff_shared_alloc(struct skiff_shared *memory, size_t size);
void skiff_shared_free(struct skiff_shared *memory);

void skiff_ring_shape(struct skiff_ring *ring, u32 entries, u32 entry_bytes);
void skiff_recv_queue_shape(struct skiff_recv_queue *queue, u32 entries, u32 max_sge);
int skiff_recv_queue_take(struct skiff_recv_queue *queue, struct skiff_recv_wqe *recv);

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

#endif
