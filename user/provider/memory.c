// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory for the data path: objects on cache lines of their own, and rings. */

#include <string.h>
#include <unistd.h>

#include "provider.h"

#define RETRY_MICROSECONDS 1000

void *skiff_alloc(size_t size)
{
	void *object;

	size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	object = aligned_alloc(CACHE_LINE, size);
	return object ? memset(object, 0, size) : NULL;
}

/* After a resize a ring does not start at zero. */
void skiff_ring_attach(struct skiff_ring *ring, const struct skiff_mapping *mapping,
		       const struct skiff_ring_layout *layout)
{
	ring->header = (void *)((char *)mapping->addr + layout->offset);
	ring->mask = layout->depth - 1;
	ring->stride = layout->stride;
	ring->index = ring->header->client_index;
	ring->limit = ring->index;
}

int skiff_ring_map(struct skiff_context *context, struct skiff_ring *ring,
		   struct skiff_mapping *mapping, const struct skiff_ring_layout *layout)
{
	int err = skiff_map(context, mapping, layout->mmap_offset, layout->mmap_size);

	if (!err)
		skiff_ring_attach(ring, mapping, layout);
	return err;
}

/* A resize cannot be undone, so the place for its new ring is found beforehand. */
int skiff_ring_reserve(struct skiff_context *context, const struct skiff_ring *ring,
		       struct skiff_mapping *successor, uint32_t entries)
{
	uint64_t depth = 1, size;

	while (depth < entries)
		depth *= 2;
	size = sizeof(*ring->header) + depth * ring->stride;
	return size > UINT32_MAX ? EINVAL : skiff_mapping_reserve(context, successor, size);
}

/* The device has left the old ring for good, so a passing shortage has to be waited out. */
int skiff_ring_follow(struct skiff_context *context, struct skiff_ring *ring,
		      const struct skiff_mapping *successor)
{
	const struct skiff_ring_layout *layout = &ring->header->successor;
	int err;

	while ((err = skiff_mapping_fill(context, successor, layout->mmap_offset,
					 layout->mmap_size)) == ENOMEM)
		usleep(RETRY_MICROSECONDS);
	if (!err)
		skiff_ring_attach(ring, successor, layout);
	return err;
}
