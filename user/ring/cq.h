/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Polling a completion queue. skiff_cq_begin_poll() gives the first completion, and skiff_cq_peek()
 * each later one. The caller reads each in place and then calls skiff_cq_consume(), and finishes
 * with skiff_cq_end_poll().
 */
#ifndef SKIFF_RING_CQ_H
#define SKIFF_RING_CQ_H

#include "ring.h"

/* A completion that has been moved out of the ring, and not yet polled. The CQ's lock guards it. */
struct skiff_backlog_entry {
	struct skiff_cqe cqe;

	TAILQ_ENTRY(skiff_backlog_entry) in_cq;
	LIST_ENTRY(skiff_backlog_entry) in_tail; /* unused once the queue ID in @cqe is 0 */
};

struct skiff_cq {
	struct skiff_lock lock; /* guards the fields up to @polls */
	struct skiff_ring ring; /* a resize holds @arm_lock too, so either lock keeps it mapped */
	struct skiff_mapping mapping;

	TAILQ_HEAD(, skiff_backlog_entry) backlog; /* polled before the ring; see cq.c */
	uint32_t backlog_length;
	uint32_t polls; /* how often it was polled; posters read this to recognise a burst */

	/* Fixed. */
	struct skiff_client *client;
	const struct skiff_doorbell_page *page;

	uint32_t deferred; /* atomic: 1 + the doorbell of a QP whose posts wait for a poll, or 0 */

	pthread_mutex_t arm_lock; /* guards changes of @armed, and nests inside @lock */
	uint32_t armed; /* a thread may be asleep on it; posters read this without the lock */
};

/* cq.c */

int skiff_cq_init(struct skiff_cq *cq, struct skiff_client *client,
		  const struct skiff_ring_layout *layout, bool needs_lock);
void skiff_cq_cleanup(struct skiff_cq *cq);
int skiff_cq_resize(struct skiff_cq *cq, uint32_t entries,
		    int (*resize_in_device)(struct skiff_cq *cq, uint32_t entries));
void skiff_cq_arm(struct skiff_cq *cq, enum skiff_arm_flags events);
bool skiff_cq_is_still_armed(struct skiff_cq *cq);
bool skiff_cq_is_ready(struct skiff_cq *cq, bool watch);
void skiff_backlog_remove(struct skiff_cq *cq, struct skiff_backlog_entry *entry);
void skiff_tail_drop_completions(struct skiff_tail *tail);
void skiff_tail_orphan_completions(struct skiff_tail *tail);

/* doorbell.c */

void skiff_doorbell_cq_armed(struct skiff_cq *cq);
bool skiff_doorbell_serve_waiting(struct skiff_cq *cq, uint32_t asked);

/* Counts a completion that has left its CQ, which makes room for a post to the queue @id. */
static inline void skiff_count_polled(const struct skiff_client *client, uint32_t id)
{
	struct skiff_tail *tail = skiff_tail_find(&client->tails, id);

	if (unlikely(tail->srq))
		__atomic_add_fetch(&tail->srq->polled, 1, __ATOMIC_RELEASE);
	else
		store_release(&tail->polled, load_relaxed(&tail->polled) + 1);
}

/* Returns the ring's entry at @index, or NULL if the device has not written it yet. */
static inline struct skiff_cqe *skiff_cq_entry(const struct skiff_cq *cq, uint32_t index)
{
	struct skiff_cqe *entry = (struct skiff_cqe *)(cq->ring.header + 1) +
				  (index & cq->ring.mask);

	return load_acquire(&entry->stamp) == SKIFF_CQE_STAMP(index) ? entry : NULL;
}

/* Returns the next completion to be polled, or NULL. */
static inline const struct skiff_cqe *skiff_cq_peek(const struct skiff_cq *cq)
{
	if (unlikely(cq->backlog_length))
		return &TAILQ_FIRST(&cq->backlog)->cqe;
	return skiff_cq_entry(cq, cq->ring.index);
}

/* Frees the completion that skiff_cq_peek() returned, which must not be read afterwards. */
static inline void skiff_cq_consume(struct skiff_cq *cq, const struct skiff_cqe *entry)
{
	uint32_t id = entry->completion.queue_id;

	if (unlikely(cq->backlog_length)) {
		skiff_backlog_remove(cq, TAILQ_FIRST(&cq->backlog));
		return;
	}
	skiff_ring_advance(&cq->ring, cq->ring.index + 1);
	skiff_count_polled(cq->client, id);
}

/*
 * Counts a poll. Returns the next completion with the CQ locked. Or returns NULL with it unlocked,
 * and sets @asked to the ring's request for a kick.
 */
static inline const struct skiff_cqe *skiff_cq_lock_and_peek(struct skiff_cq *cq, uint32_t *asked)
{
	const struct skiff_cqe *entry;

	skiff_lock(&cq->lock);
	store_relaxed(&cq->polls, cq->polls + 1);
	entry = skiff_cq_peek(cq);
	if (entry)
		return entry;
	*asked = load_relaxed(&cq->ring.header->kick);
	skiff_unlock(&cq->lock);
	return NULL;
}

/* A poll that finds nothing has time to spare, so it kicks for waiting work and looks again. */
static inline int skiff_cq_poll_again(struct skiff_cq *cq, uint32_t asked)
{
	const struct skiff_doorbell_page *page = cq->page;

	if (skiff_is_dead(page))
		return skiff_cq_lock_and_peek(cq, &asked) ? 0 : EIO;
	if (!asked && !load_relaxed(&cq->deferred) && !load_relaxed(&page->work_waiting))
		return ENOENT;
	if (!skiff_doorbell_serve_waiting(cq, asked))
		return ENOENT;
	return skiff_cq_lock_and_peek(cq, &asked) ? 0 : ENOENT;
}

/*
 * Returns 0 with the CQ locked and its next completion in @entry. Otherwise the CQ is not locked,
 * and the error is ENOENT, or EIO if the device has gone and all that it flushed has been polled.
 */
static inline int skiff_cq_begin_poll(struct skiff_cq *cq, const struct skiff_cqe **entry)
{
	uint32_t asked;
	int err;

	*entry = skiff_cq_lock_and_peek(cq, &asked);
	if (*entry)
		return 0;
	err = skiff_cq_poll_again(cq, asked);
	if (!err)
		*entry = skiff_cq_peek(cq);
	return err;
}

static inline void skiff_cq_end_poll(struct skiff_cq *cq)
{
	skiff_unlock(&cq->lock);
}

#endif
