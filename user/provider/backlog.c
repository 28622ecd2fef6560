// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Takes one queue's completions out of a CQ. Closing the gaps in the ring would cost the whole CQ
 * for each queue. So the entries move, once, to a list that is polled before the ring, and where
 * each is also on a list of its own queue.
 */

#include <string.h>

#include "provider.h"

static struct skiff_queue *queue_of(const struct skiff_cq *cq, const struct skiff_cqe *cqe)
{
	return skiff_queue_find(&cq->context->queues,
				cqe->completion.queue_id & ~SKIFF_QUEUE_NOT_POSTED);
}

static void disown(struct skiff_backlog_entry *entry)
{
	if (entry->cqe.completion.queue_id)
		LIST_REMOVE(entry, in_queue);
	entry->cqe.completion.queue_id = 0;
}

/* It has been polled, or is dropped. */
void skiff_backlog_remove(struct skiff_cq *cq, struct skiff_backlog_entry *entry)
{
	skiff_count_polled(cq->context, entry->cqe.completion.queue_id);
	disown(entry);
	TAILQ_REMOVE(&cq->backlog, entry, in_cq);
	cq->backlog_length--;
	free(entry);
}

/* It stops early if there is no memory. */
static void move_to_backlog(struct skiff_cq *cq)
{
	struct skiff_backlog_entry *entry;
	const struct skiff_cqe *cqe;

	/* Only what is there now, for busy QPs could keep this going. */
	for (uint32_t left = cq->ring.mask + 1;
	     left && (cqe = skiff_cq_peek(cq, cq->ring.index)) && (entry = malloc(sizeof(*entry)));
	     left--) {
		struct skiff_queue *queue;

		entry->cqe = *cqe;
		queue = queue_of(cq, &entry->cqe);
		if (queue->cq != cq)
			entry->cqe.completion.queue_id = 0;
		else
			LIST_INSERT_HEAD(&queue->backlog, entry, in_queue);
		TAILQ_INSERT_TAIL(&cq->backlog, entry, in_cq);
		cq->backlog_length++;
		skiff_ring_advance(&cq->ring, cq->ring.index + 1);
	}
}

/* For the entries that had to stay in the ring. The other queues' keep their order. */
static void drop_from_ring(struct skiff_cq *cq, const struct skiff_queue *queue)
{
	uint32_t end, kept, posted = 0;

	for (end = cq->ring.index; skiff_cq_peek(cq, end); end++)
		;
	for (kept = end; end != cq->ring.index;) {
		const struct skiff_cqe *cqe = skiff_ring_entry(&cq->ring, --end);

		if (queue_of(cq, cqe) != queue)
			memmove(skiff_ring_entry(&cq->ring, --kept), cqe,
				offsetof(struct skiff_cqe, stamp));
		else
			posted += cqe->completion.queue_id == queue->id;
	}
	skiff_ring_advance(&cq->ring, kept);
	while (posted--)
		skiff_count_polled(cq->context, queue->id);
}

/* The device adds no more for the queue. Its completions go, as if they had been polled. */
void skiff_queue_drop_completions(struct skiff_queue *queue)
{
	struct skiff_cq *cq = queue->cq;

	skiff_lock(&cq->lock);
	move_to_backlog(cq);
	while (!LIST_EMPTY(&queue->backlog))
		skiff_backlog_remove(cq, LIST_FIRST(&queue->backlog));
	drop_from_ring(cq, queue);
	skiff_unlock(&cq->lock);
}

/* Likewise, but they stay, and no longer name the queue, whose ID can then be used again. */
void skiff_queue_disown_completions(struct skiff_queue *queue)
{
	struct skiff_cq *cq = queue->cq;
	struct skiff_cqe *cqe;

	skiff_lock(&cq->lock);
	move_to_backlog(cq);
	while (!LIST_EMPTY(&queue->backlog))
		disown(LIST_FIRST(&queue->backlog));
	for (uint32_t index = cq->ring.index; (cqe = skiff_cq_peek(cq, index)); index++)
		if (queue_of(cq, cqe) == queue)
			cqe->completion.queue_id = 0;
	skiff_unlock(&cq->lock);
}
