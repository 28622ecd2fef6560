// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory for the data path: objects on cache lines of their own, and the device's mappings. */

#include <string.h>
#include <sys/mman.h>

#include "provider.h"

void *skiff_alloc(size_t size)
{
	void *object;

	size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	object = aligned_alloc(CACHE_LINE, size);
	return object ? memset(object, 0, size) : NULL;
}

void *skiff_map(struct ibv_context *context, uint64_t offset, size_t size)
{
	void *mapping =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd, offset);

	return mapping == MAP_FAILED ? NULL : mapping;
}

/* After a resize a ring does not start at zero. */
void skiff_ring_attach(struct skiff_ring *ring, void *mapping,
		       const struct skiff_ring_layout *layout)
{
	ring->header = (void *)((char *)mapping + layout->offset);
	ring->mask = layout->depth - 1;
	ring->stride = layout->stride;
	ring->index = ring->header->client_index;
	ring->limit = ring->index;
}

/* For a ring that has a mapping to itself. A failure leaves @ring as it was. */
int skiff_ring_map(struct skiff_ring *ring, struct ibv_context *context,
		   const struct skiff_ring_layout *layout)
{
	void *mapping = skiff_map(context, layout->mmap_offset, layout->mmap_size);

	if (!mapping)
		return errno;
	skiff_ring_attach(ring, mapping, layout);
	return 0;
}
