// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory for the data path: objects on cache lines of their own, and the device's mappings. */

#include <string.h>
#include <sys/mman.h>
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

/* A resize cannot be undone, so whether its new ring could be mapped is asked beforehand. */
int skiff_ring_check_room(const struct skiff_ring *ring, uint32_t entries)
{
	size_t depth = 1, size;
	void *trial;

	while (depth < entries)
		depth *= 2;
	size = sizeof(*ring->header) + depth * ring->stride;
	trial = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (trial == MAP_FAILED)
		return errno;
	munmap(trial, size);
	return 0;
}

/* The device has left the old ring for good, so a passing shortage has to be waited out. */
int skiff_ring_follow(struct skiff_ring *ring, struct ibv_context *context)
{
	int err;

	while ((err = skiff_ring_map(ring, context, &ring->header->successor)) == ENOMEM)
		usleep(RETRY_MICROSECONDS);
	return err;
}
