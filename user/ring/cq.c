// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of a completion queue, arming it, and taking one queue's completions out of it.
 *
 * When a QP is reset or destroyed, its unpolled completions must go. Closing the gaps in the ring
 * would cost a pass over the whole CQ for each QP. So the entries move, once, to the backlog: a
 * list that is polled before the ring, and where each entry is also on a list of its own queue.
 */

#include "cq.h"

static struct skiff_tail *tail_of(const struct skiff_cq *cq, const struct skiff_cqe *cqe)
{
	return skiff_tail_find(&cq->client->tails,
			       cqe->completion.queue_id & ~SKIFF_QUEUE_NOT_POSTED);
}

/* Parts a completion from its queue, so that polling it makes room in none. */
static void orphan(struct skiff_backlog_entry *entry)
{
	if (entry->cqe.completion.queue_id)
		LIST_REMOVE(entry, in_tail);
	entry->cqe.completion.queue_id = 0;
}

/* Frees an entry that has been polled or is being dropped, and its place in its queue. */
void skiff_backlog_remove(struct skiff_cq *cq, struct skiff_backlog_entry *entry)
{
	skiff_count_polled(cq->client, entry->cqe.completion.queue_id);
	orphan(entry);
	TAILQ_REMOVE(&cq->backlog, entry, in_cq);
	cq->backlog_length--;
	free(entry);
}

/* If memory runs out, the remaining entries stay in the ring, where the callers look too. */
static void move_to_backlog(struct skiff_cq *cq)
{
	struct skiff_backlog_entry *entry;
	const struct skiff_cqe *cqe;

	/* One lap of the ring at most, because busy QPs could refill it for ever. */
	for (uint32_t left = cq->ring.mask + 1;
	     left && (cqe = skiff_cq_entry(cq, cq->ring.index)) && (entry = malloc(sizeof(*entry)));
	     left--) {
		struct skiff_tail *tail;

		entry->cqe = *cqe;
		tail = tail_of(cq, &entry->cqe);
		if (tail->cq != cq)
			entry->cqe.completion.queue_id = 0;
		else
			LIST_INSERT_HEAD(&tail->backlog, entry, in_tail);
		TAILQ_INSERT_TAIL(&cq->backlog, entry, in_cq);
		cq->backlog_length++;
		skiff_ring_advance(&cq->ring, cq->ring.index + 1);
	}
}

/* Drops a queue's entries from the ring itself, by moving the others up in their order. */
static void drop_from_ring(struct skiff_cq *cq, const struct skiff_tail *tail)
{
	uint32_t end, kept, posted = 0;

	for (end = cq->ring.index; skiff_cq_entry(cq, end); end++)
		;
	for (kept = end; end != cq->ring.index;) {
		const struct skiff_cqe *cqe = skiff_ring_entry(&cq->ring, --end);

		if (tail_of(cq, cqe) != tail)
			memmove(skiff_ring_entry(&cq->ring, --kept), cqe,
				offsetof(struct skiff_cqe, stamp));
		else
			posted += cqe->completion.queue_id == tail->id;
	}
	skiff_ring_advance(&cq->ring, kept);
	while (posted--)
		skiff_count_polled(cq->client, tail->id);
}

/*
 * Drops the completions of a queue that the device has reset or destroyed. The device then counts
 * all that was ever posted there as unreported, so the tail starts again from zero.
 */
void skiff_tail_drop_completions(struct skiff_tail *tail)
{
	struct skiff_cq *cq = tail->cq;

	skiff_lock(&cq->lock);
	move_to_backlog(cq);
	while (!LIST_EMPTY(&tail->backlog))
		skiff_backlog_remove(cq, LIST_FIRST(&tail->backlog));
	drop_from_ring(cq, tail);
	store_relaxed(&tail->polled, 0);
	skiff_unlock(&cq->lock);
}

/* Leaves a destroyed queue's completions to be polled, but clears its ID from them. */
void skiff_tail_orphan_completions(struct skiff_tail *tail)
{
	struct skiff_cq *cq = tail->cq;
	struct skiff_cqe *cqe;

	skiff_lock(&cq->lock);
	move_to_backlog(cq);
	while (!LIST_EMPTY(&tail->backlog))
		orphan(LIST_FIRST(&tail->backlog));
	for (uint32_t index = cq->ring.index; (cqe = skiff_cq_entry(cq, index)); index++)
		if (tail_of(cq, cqe) == tail)
			cqe->completion.queue_id = 0;
	skiff_unlock(&cq->lock);
}

/* Maps the ring of a CQ that the device has made. @cq starts as zeros. */
int skiff_cq_init(struct skiff_cq *cq, struct skiff_client *client,
		  const struct skiff_ring_layout *layout, bool needs_lock)
{
	cq->client = client;
	cq->page = client->page;
	cq->lock.needed = needs_lock;
	TAILQ_INIT(&cq->backlog);
	pthread_mutex_init(&cq->arm_lock, NULL);
	return skiff_ring_map(client, &cq->ring, &cq->mapping, layout);
}

/* Undoes skiff_cq_init(), once the device has destroyed the CQ. */
void skiff_cq_cleanup(struct skiff_cq *cq)
{
	while (cq->backlog_length)
		skiff_backlog_remove(cq, TAILQ_FIRST(&cq->backlog));
	skiff_unmap(cq->client, &cq->mapping);
}

/* Copies the unpolled entries to the new ring, where the device has left room for them. */
static int finish_resize(struct skiff_cq *cq, struct skiff_mapping *successor)
{
	const struct skiff_ring old = cq->ring;
	int err = skiff_ring_finish_resize(cq->client, &cq->ring, successor);

	if (err)
		return err;
	for (uint32_t index = old.index; index != old.header->device_index; index++)
		*(struct skiff_cqe *)skiff_ring_entry(&cq->ring, index) =
			*(const struct skiff_cqe *)skiff_ring_entry(&old, index);
	skiff_mapping_swap(&cq->mapping, successor);
	return 0;
}

/* @resize_in_device sends the provider's command, while nobody can poll or arm the CQ. */
int skiff_cq_resize(struct skiff_cq *cq, uint32_t entries,
		    int (*resize_in_device)(struct skiff_cq *cq, uint32_t entries))
{
	struct skiff_mapping mapping = {};
	int err = EINVAL;

	skiff_lock(&cq->lock);
	pthread_mutex_lock(&cq->arm_lock);
	/* The device checks that what is in the ring will fit, but it cannot see the backlog. */
	if (cq->backlog_length <= entries)
		err = skiff_ring_prepare_resize(cq->client, &cq->ring, &mapping, entries);
	if (!err)
		err = resize_in_device(cq, entries) ?: finish_resize(cq, &mapping);
	pthread_mutex_unlock(&cq->arm_lock);
	skiff_unlock(&cq->lock);
	skiff_unmap(cq->client, &mapping);
	return err;
}

/* Asks for one event on the CQ's channel, at the next completion of that kind. */
void skiff_cq_arm(struct skiff_cq *cq, enum skiff_arm_flags events)
{
	pthread_mutex_lock(&cq->arm_lock);
	__atomic_fetch_or(&cq->ring.header->arm, events, __ATOMIC_RELAXED);
	/* Either the poll that follows sees an entry, or the device that wrote it sees us armed. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	skiff_doorbell_cq_armed(cq);
	pthread_mutex_unlock(&cq->arm_lock);
}

/*
 * For a CQ whose @armed is set. Once its event has come nobody stays asleep there, whether or not
 * the program ever reads that event.
 */
bool skiff_cq_is_still_armed(struct skiff_cq *cq)
{
	bool armed;

	if (pthread_mutex_trylock(&cq->arm_lock))
		return true;
	armed = load_relaxed(&cq->ring.header->arm);
	store_relaxed(&cq->armed, armed);
	pthread_mutex_unlock(&cq->arm_lock);
	return armed;
}

/*
 * Whether a poll may find a completion. With @watch, the next one to come also signals the eventfd
 * that SKIFF_METHOD_CQ_WATCH has given the CQ.
 */
bool skiff_cq_is_ready(struct skiff_cq *cq, bool watch)
{
	bool ready;

	/* Waiting could deadlock: a thread in mid-poll may want a lock that our caller holds. */
	if (!skiff_try_lock(&cq->lock))
		return true;
	if (watch) {
		store_relaxed(&cq->ring.header->watch, 1);
		/* As in arming: either we see the entry, or the device sees the word. */
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	}
	ready = skiff_cq_peek(cq);
	skiff_unlock(&cq->lock);
	return ready;
}
