// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Maps and resizes rings, and keeps the table of their tails. */

#include <unistd.h>

#include "ring.h"

#define RETRY_MICROSECONDS 1000

#define INDEX_MASK ((1U << SKIFF_CHUNK_SHIFT) - 1)
/* Chunk 0 and those above this are never made: ID 0 and SKIFF_QUEUE_NOT_POSTED reach the dummy. */
#define LAST_CHUNK ((SKIFF_QUEUE_NOT_POSTED >> SKIFF_CHUNK_SHIFT) - 1)
/* Together the chunks hold more tails than a device allows queues. */
#define CHUNK_SIZE(number) (32U << (number))

/* Points @ring at its place in a mapping. A resized ring carries on from the old one's index. */
void skiff_ring_attach(struct skiff_ring *ring, const struct skiff_mapping *mapping,
		       const struct skiff_ring_layout *layout)
{
	ring->header = (void *)((char *)mapping->addr + layout->offset);
	ring->mask = layout->depth - 1;
	ring->stride = layout->stride;
	ring->index = ring->header->client_index;
	ring->limit = ring->index;
}

int skiff_ring_map(struct skiff_client *client, struct skiff_ring *ring,
		   struct skiff_mapping *mapping, const struct skiff_ring_layout *layout)
{
	int err = skiff_map(client, mapping, layout->mmap_offset, layout->mmap_size);

	if (!err)
		skiff_ring_attach(ring, mapping, layout);
	return err;
}

/*
 * Reserves the addresses for a ring of @entries. Call it before asking the device to resize,
 * because that cannot be undone if the addresses then run out.
 */
int skiff_ring_prepare_resize(struct skiff_client *client, const struct skiff_ring *ring,
			      struct skiff_mapping *successor, uint32_t entries)
{
	uint64_t depth = 1, size;

	while (depth < entries)
		depth *= 2;
	size = sizeof(*ring->header) + depth * ring->stride;
	return size > UINT32_MAX ? EINVAL : skiff_mapping_reserve(client, successor, size);
}

/*
 * Moves to the ring that the device has made in a resize. The device has left the old one for good,
 * so this waits out a shortage of memory instead of failing.
 */
int skiff_ring_finish_resize(struct skiff_client *client, struct skiff_ring *ring,
			     const struct skiff_mapping *successor)
{
	const struct skiff_ring_layout *layout = &ring->header->successor;
	int err;

	while ((err = skiff_mapping_fill(client, successor, layout->mmap_offset,
					 layout->mmap_size)) == ENOMEM)
		usleep(RETRY_MICROSECONDS);
	if (!err)
		skiff_ring_attach(ring, successor, layout);
	return err;
}

int skiff_tail_table_init(struct skiff_tail_table *table)
{
	pthread_mutex_init(&table->lock, NULL);
	table->dummy = skiff_alloc(sizeof(*table->dummy));
	for (size_t i = 0; i < sizeof(table->chunks) / sizeof(*table->chunks); i++)
		table->chunks[i].tails = table->dummy;
	return table->dummy ? 0 : ENOMEM;
}

void skiff_tail_table_free(struct skiff_tail_table *table)
{
	for (uint32_t number = 1; number <= table->last_id >> SKIFF_CHUNK_SHIFT; number++)
		free(table->chunks[number].tails);
	free(table->dummy);
}

static struct skiff_tail *take_unused(struct skiff_tail_table *table)
{
	uint32_t number = table->last_id >> SKIFF_CHUNK_SHIFT;
	struct skiff_tail *tail;

	if ((table->last_id & INDEX_MASK) < table->chunks[number].mask) {
		table->last_id++;
	} else {
		number++;
		tail = number <= LAST_CHUNK ? skiff_alloc(CHUNK_SIZE(number) * sizeof(*tail)) :
					      NULL;
		if (!tail)
			return NULL;
		store_relaxed(&table->chunks[number].tails, tail);
		/* Pairs with skiff_tail_find(), which must not apply this mask to the dummy. */
		store_release(&table->chunks[number].mask, CHUNK_SIZE(number) - 1);
		table->last_id = number << SKIFF_CHUNK_SHIFT;
	}
	tail = skiff_tail_find(table, table->last_id);
	tail->id = table->last_id;
	return tail;
}

/* Returns the tail for a new queue whose completions go to @cq, which may be NULL. */
struct skiff_tail *skiff_tail_new(struct skiff_client *client, struct skiff_cq *cq)
{
	struct skiff_tail_table *table = &client->tails;
	struct skiff_tail *tail;

	pthread_mutex_lock(&table->lock);
	tail = table->first_free;
	if (tail)
		table->first_free = tail->next_free;
	else
		tail = take_unused(table);
	pthread_mutex_unlock(&table->lock);
	if (tail) {
		tail->cq = cq;
		store_relaxed(&tail->polled, 0);
	}
	return tail;
}

/* @tail may be NULL. Its ID will be used again, so no completion may still carry it. */
void skiff_tail_free(struct skiff_client *client, struct skiff_tail *tail)
{
	struct skiff_tail_table *table = &client->tails;

	if (!tail)
		return;
	pthread_mutex_lock(&table->lock);
	tail->cq = NULL;
	tail->srq = NULL;
	tail->next_free = table->first_free;
	table->first_free = tail;
	pthread_mutex_unlock(&table->lock);
}
