// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "engine/ring.h"
#include "transport/limits.h"

static_assert(sizeof(struct skiff_ring_header) == 128);
static_assert(offsetof(struct skiff_ring_header, device_index) == 64);
static_assert(sizeof(struct skiff_ring_layout) == 24);
static_assert(sizeof(struct skiff_send_wqe) == 48);
static_assert(offsetof(struct skiff_send_wqe, remote) == 16);
static_assert(sizeof(struct skiff_recv_wqe) == 16);
static_assert(sizeof(struct skiff_completion) == 32);
static_assert(sizeof(struct skiff_cqe) == 64);
static_assert(offsetof(struct skiff_doorbell_page, bells) == 64);

/* The size is the client's choice, so the client pays for it and a failure is no news. */
#define SHARED_FLAGS (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)

int skiff_shared_alloc(struct skiff_shared *memory, size_t size)
{
	memory->size = PAGE_ALIGN(size);
	if (memory->size == PAGE_SIZE)
		memory->addr = (void *)__get_free_page(SHARED_FLAGS);
	else
		memory->addr = __vmalloc(memory->size, SHARED_FLAGS | __GFP_RETRY_MAYFAIL);
	return memory->addr ? 0 : -ENOMEM;
}

/* A mapping counts the pages, so they last for as long as it does. */
void skiff_shared_free(struct skiff_shared *memory)
{
	if (is_vmalloc_addr(memory->addr))
		vfree(memory->addr);
	else
		free_page((unsigned long)memory->addr);
}

void skiff_ring_shape(struct skiff_ring *ring, u32 entries, u32 entry_bytes)
{
	ring->mask = roundup_pow_of_two(max(entries, 1U)) - 1;
	ring->stride = entry_bytes;
}

void skiff_recv_queue_shape(struct skiff_recv_queue *queue, u32 entries, u32 max_sge)
{
	queue->max_sge = max(max_sge, 1U);
	skiff_ring_shape(&queue->ring, entries,
			 sizeof(struct skiff_recv_wqe) + queue->max_sge * sizeof(struct skiff_sge));
}

/* Returns what skiff_host_take_recv() does. */
int skiff_recv_queue_take(struct skiff_recv_queue *queue, struct skiff_recv_wqe *recv)
{
	u32 posted = skiff_ring_client_index(&queue->ring) - queue->next;
	const struct skiff_recv_wqe *entry = skiff_ring_entry(&queue->ring, queue->next);
	int err = 0;

	if (!posted)
		return -EAGAIN;
	if (posted > skiff_ring_depth(&queue->ring))
		return -EIO;

	*recv = *entry;
	/* The compiler must not go back to the ring for it. */
	barrier();
	if (recv->count > queue->max_sge || recv->reserved) {
		recv->count = 0;
		err = -EINVAL;
	}
	for (u32 i = 0; i < recv->count; i++)
		recv->sge[i] = entry->sge[i];

	/* Pairs with the acquire of the client that would use the entry again. */
	smp_store_release(&queue->ring.header->device_index, ++queue->next);
	return err;
}
