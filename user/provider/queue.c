// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Gives each send, receive and shared queue an ID, by which its completions find it with no lock.
 * An ID is the number of a chunk, and an index in it.
 */

#include "provider.h"

#define INDEX_MASK ((1U << SKIFF_CHUNK_SHIFT) - 1)
/* Chunk 0 is never made, and neither are those that SKIFF_QUEUE_NOT_POSTED leads to. */
#define LAST_CHUNK ((SKIFF_QUEUE_NOT_POSTED >> SKIFF_CHUNK_SHIFT) - 1)
/* Together they hold more queues than a device allows. */
#define CHUNK_SIZE(number) (32U << (number))

int skiff_queue_table_init(struct skiff_queue_table *table)
{
	pthread_mutex_init(&table->lock, NULL);
	table->nobody = skiff_alloc(sizeof(*table->nobody));
	for (size_t i = 0; i < sizeof(table->chunks) / sizeof(*table->chunks); i++)
		table->chunks[i].queues = table->nobody;
	return table->nobody ? 0 : ENOMEM;
}

void skiff_queue_table_free(struct skiff_queue_table *table)
{
	for (uint32_t number = 1; number <= table->last_id >> SKIFF_CHUNK_SHIFT; number++)
		free(table->chunks[number].queues);
	free(table->nobody);
}

static struct skiff_queue *take_unused(struct skiff_queue_table *table)
{
	uint32_t number = table->last_id >> SKIFF_CHUNK_SHIFT;
	struct skiff_queue *queue;

	if ((table->last_id & INDEX_MASK) < table->chunks[number].mask) {
		table->last_id++;
	} else {
		number++;
		queue = number <= LAST_CHUNK ? skiff_alloc(CHUNK_SIZE(number) * sizeof(*queue)) :
					       NULL;
		if (!queue)
			return NULL;
		store_relaxed(&table->chunks[number].queues, queue);
		/* Pairs with skiff_queue_find(), which must not apply it to the smaller array. */
		store_release(&table->chunks[number].mask, CHUNK_SIZE(number) - 1);
		table->last_id = number << SKIFF_CHUNK_SHIFT;
	}
	queue = skiff_queue_find(table, table->last_id);
	queue->id = table->last_id;
	return queue;
}

/* Its completions will be in @cq, which may be NULL. */
struct skiff_queue *skiff_queue_new(struct skiff_context *context, struct ibv_cq *cq)
{
	struct skiff_queue_table *table = &context->queues;
	struct skiff_queue *queue;

	pthread_mutex_lock(&table->lock);
	queue = table->first_free;
	if (queue)
		table->first_free = queue->next_free;
	else
		queue = take_unused(table);
	pthread_mutex_unlock(&table->lock);
	if (queue) {
		queue->cq = to_cq(cq);
		store_relaxed(&queue->polled, 0);
	}
	return queue;
}

/* It may be NULL. No completion names it any more. */
void skiff_queue_free(struct skiff_context *context, struct skiff_queue *queue)
{
	struct skiff_queue_table *table = &context->queues;

	if (!queue)
		return;
	pthread_mutex_lock(&table->lock);
	queue->cq = NULL;
	queue->srq = NULL;
	queue->next_free = table->first_free;
	table->first_free = queue;
	pthread_mutex_unlock(&table->lock);
}
