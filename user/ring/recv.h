/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Posting receives, to a QP or an SRQ. A post is skiff_rq_begin(), then skiff_build_recv() for each
 * request, and then skiff_rq_end(). The device reads the ring when a message arrives, so a receive
 * needs no kick unless its QP has failed.
 */
#ifndef SKIFF_RING_RECV_H
#define SKIFF_RING_RECV_H

#include "ring.h"

/* A QP's receive queue, or an SRQ. */
struct skiff_rq {
	_Alignas(CACHE_LINE) struct skiff_lock lock; /* guards @ring */
	struct skiff_ring ring; /* has no header in a QP that takes no receives of its own */

	/* Fixed. The provider fills in the last two from the device's response. */
	struct skiff_client *client;
	const struct skiff_doorbell_page *page;
	uint32_t max_sge;
	uint32_t doorbell; /* the QP's; an SRQ has none */
};

/*
 * Prepares a zeroed queue whose completions go to @cq, which may be NULL. The command that makes
 * the queue in the device then needs the ID of its tail. skiff_tail_free() undoes this.
 */
static inline int skiff_rq_init(struct skiff_rq *rq, struct skiff_client *client,
				struct skiff_cq *cq, bool needs_lock)
{
	rq->client = client;
	rq->page = client->page;
	rq->lock.needed = needs_lock;
	rq->ring.tail = skiff_tail_new(client, cq);
	return rq->ring.tail ? 0 : ENOMEM;
}

/* Whether a QP has a receive ring, in a state that allows posts. An SRQ always allows them. */
static inline bool skiff_rq_is_open(const struct skiff_rq *rq)
{
	return rq->ring.header && skiff_ring_is_open(&rq->ring);
}

/* Locks the queue, and returns the index for the first request. */
static inline uint32_t skiff_rq_begin(struct skiff_rq *rq)
{
	skiff_lock(&rq->lock);
	return rq->ring.index;
}

static inline int skiff_build_recv(struct skiff_rq *rq, uint32_t index, uint64_t wr_id,
				   const struct skiff_sge *list, uint32_t count)
{
	struct skiff_recv_wqe *wqe = skiff_ring_entry(&rq->ring, index);

	if (unlikely(count > rq->max_sge))
		return EINVAL;
	if (unlikely(!skiff_ring_has_room(&rq->ring, index)))
		return ENOMEM;
	wqe->wr_id = wr_id;
	wqe->count = count;
	skiff_copy_sges(wqe->sge, list, count);
	return 0;
}

/* Publishes the requests before @index, and unlocks the queue. */
static inline void skiff_rq_end(struct skiff_rq *rq, uint32_t index)
{
	skiff_ring_advance(&rq->ring, index);
	skiff_unlock(&rq->lock);
}

/* Must follow each post to a QP, so that receives are flushed even if the QP fails meanwhile. */
static inline void skiff_rq_kick_if_flushing(struct skiff_rq *rq)
{
	/* The device sets the flag, fences and reads the ring, so one of us sees the other. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (unlikely(load_relaxed(&rq->ring.header->flags) & SKIFF_RING_FLUSHING))
		skiff_kick(rq->client, SKIFF_KICK_QP, rq->doorbell);
}

#endif
