// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives rings their shape and their memory, and checks the layout of the ABI. */
#include "queue/ring.h"

static_assert(sizeof(struct skiff_ring_header) == 128);
static_assert(offsetof(struct skiff_ring_header, device_index) == 64);
static_assert(sizeof(struct skiff_ring_layout) == 24);
static_assert(sizeof(struct skiff_send_wqe) == 48);
static_assert(offsetof(struct skiff_send_wqe, remote) == 16);
static_assert(sizeof(struct skiff_recv_wqe) == 16);
static_assert(sizeof(struct skiff_completion) == 32);
static_assert(sizeof(struct skiff_cqe) == 64);
static_assert(offsetof(struct skiff_doorbell_page, bells) == 64);

/* The device's own structures and flags are copied to and from the rings as they are. */
static_assert(sizeof(struct ib_sge) == sizeof(struct skiff_sge));
static_assert(offsetof(struct ib_sge, lkey) == offsetof(struct skiff_sge, lkey));
static_assert(!(SKIFF_WR_FENCE ^ IB_SEND_FENCE) && !(SKIFF_WR_SIGNALED ^ IB_SEND_SIGNALED));
static_assert(!(SKIFF_WR_SOLICITED ^ IB_SEND_SOLICITED) && !(SKIFF_WR_INLINE ^ IB_SEND_INLINE));
static_assert(!(SKIFF_WC_GRH ^ IB_WC_GRH) && !(SKIFF_WC_WITH_IMM ^ IB_WC_WITH_IMM));
static_assert(!(SKIFF_WC_WITH_INV ^ IB_WC_WITH_INVALIDATE));

void skiff_ring_shape(struct skiff_ring *ring, u32 entries, u32 entry_bytes)
{
	ring->mask = roundup_pow_of_two(max(entries, 1U)) - 1;
	ring->stride = entry_bytes;
}

/* Puts @ring at @offset in @memory, and describes it for the process in @layout. */
void skiff_ring_place(struct skiff_ring *ring, const struct skiff_shared *memory, u32 offset,
		      u64 mmap_offset, struct skiff_ring_layout *layout)
{
	ring->header = memory->addr + offset;
	*layout = (struct skiff_ring_layout){
		.mmap_offset = mmap_offset,
		.mmap_size = memory->size,
		.offset = offset,
		.depth = skiff_ring_depth(ring),
		.stride = ring->stride,
	};
}

/*
 * Allocates @memory for a ring that has its shape, with @extra bytes after it, and offers that to
 * @context unless it is NULL. skiff_shared_free() must follow, even after a failure.
 */
int skiff_ring_create(struct skiff_context *context, struct skiff_ring *ring,
		      struct skiff_shared *memory, size_t extra, struct skiff_ring_layout *layout)
{
	int err = skiff_shared_alloc(memory, skiff_ring_bytes(ring) + extra);
	u64 mmap_offset = 0;

	if (!err && context)
		err = skiff_shared_offer(context, memory, &mmap_offset);
	if (!err)
		skiff_ring_place(ring, memory, 0, mmap_offset, layout);
	return err;
}

/*
 * Drops all that has been posted, and returns the index of the next entry. The client starts to
 * count its polls afresh, once it has dropped the queue's completions.
 */
u32 skiff_ring_empty(const struct skiff_ring *ring)
{
	u32 index = skiff_ring_client_index(ring);

	WRITE_ONCE(ring->header->unreported, index);
	WRITE_ONCE(ring->header->device_index, index);
	return index;
}
