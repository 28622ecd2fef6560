/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Posting to a send queue. The requests of one post are a batch, and are built in place in the
 * ring: skiff_batch_begin(), then for each request skiff_build() and the calls that give it its
 * operands and data, and then skiff_batch_commit().
 *
 * The batch remembers its first error, and after one the building calls do nothing. So a caller
 * needs to check only the commit.
 */
#ifndef SKIFF_RING_SEND_H
#define SKIFF_RING_SEND_H

#include "cq.h"

#define SKIFF_QPN_BITS 0xffffff
#define SKIFF_SEND_FLAGS (SKIFF_WR_FENCE | SKIFF_WR_SIGNALED | SKIFF_WR_SOLICITED)

/* The weight of some requests estimates the device's work: their bytes, and this much for each. */
#define SKIFF_POST_WEIGHT 512

/* The posts since the QP's CQs were last polled. If there are enough, they share kicks. */
struct skiff_burst {
	uint32_t polls_seen; /* the sum of the counts of polls, at the last post */
	uint32_t length; /* in posts, counted only as far as matters */
	uint32_t previous_length;
	uint64_t unkicked; /* the weight of what has been posted since the last kick */
};

struct skiff_sq {
	_Alignas(CACHE_LINE) struct skiff_lock lock; /* guards @ring and @burst */
	struct skiff_ring ring;
	struct skiff_burst burst;

	/* Fixed. */
	struct skiff_client *client;
	struct skiff_doorbell_page *page;
	struct skiff_cq *send_cq;
	struct skiff_cq *recv_cq; /* the same as @send_cq if the QP has none for receives */
	uint32_t doorbell; /* the number by which a kick names the QP */
	uint32_t bell_bit; /* this and the next: the QP's bit in the doorbell page */
	uint32_t *bell_word;

	/* What a request may have. The provider sets these before it posts. */
	uint32_t opcodes; /* a bit for each enum skiff_wr_opcode */
	uint32_t max_sge;
	uint32_t max_inline;
};

/* The requests that are being built. It belongs to the thread that holds the queue's lock. */
struct skiff_batch {
	struct skiff_send_wqe *wqe; /* the newest request, or NULL after an error */
	uint32_t index; /* where the next request goes */
	int error;
	uint64_t weight;
};

/* Room for a request that is built outside the ring. No entry has over 512 bytes of data. */
union skiff_wqe_buffer {
	struct skiff_send_wqe wqe;
	char bytes[sizeof(struct skiff_send_wqe) + 512];
};

/* doorbell.c */

void skiff_sq_set_doorbell(struct skiff_sq *sq, uint32_t doorbell);
int skiff_doorbell_ring_and_unlock(struct skiff_sq *sq, uint64_t weight);

/*
 * Prepares a zeroed queue. @recv_cq may be NULL. The command that makes the QP in the device then
 * needs the ID of the queue's tail. skiff_tail_free() undoes this.
 */
static inline int skiff_sq_init(struct skiff_sq *sq, struct skiff_client *client,
				struct skiff_cq *send_cq, struct skiff_cq *recv_cq, bool needs_lock)
{
	sq->client = client;
	sq->page = client->page;
	sq->send_cq = send_cq;
	sq->recv_cq = recv_cq ?: send_cq;
	sq->lock.needed = needs_lock;
	sq->ring.tail = skiff_tail_new(client, send_cq);
	return sq->ring.tail ? 0 : ENOMEM;
}

static inline void skiff_batch_fail(struct skiff_batch *batch, int err)
{
	if (!batch->error)
		batch->error = err;
	batch->wqe = NULL;
}

/* Locks the queue, even if the batch starts with an error. */
static inline void skiff_batch_begin(struct skiff_sq *sq, struct skiff_batch *batch)
{
	skiff_lock(&sq->lock);
	*batch = (struct skiff_batch){ .index = sq->ring.index };
	if (skiff_is_dead(sq->page))
		batch->error = EIO;
	else if (unlikely(!skiff_ring_is_open(&sq->ring)))
		batch->error = EINVAL;
}

/* Publishes the requests before @index, drops the rest, and unlocks. Only a kick can fail. */
static inline int skiff_batch_end(struct skiff_sq *sq, struct skiff_batch *batch, uint32_t index)
{
	if (index == sq->ring.index) {
		skiff_unlock(&sq->lock);
		return 0;
	}
	skiff_ring_advance(&sq->ring, index);
	return skiff_doorbell_ring_and_unlock(sq, batch->weight);
}

/* Publishes the whole batch or, after an error, none of it. */
static inline int skiff_batch_commit(struct skiff_sq *sq, struct skiff_batch *batch)
{
	int err = batch->error;

	return skiff_batch_end(sq, batch, err ? sq->ring.index : batch->index) ?: err;
}

static inline bool skiff_sq_has_opcode(const struct skiff_sq *sq, unsigned int opcode)
{
	return opcode < 32 && (sq->opcodes >> opcode & 1);
}

static inline bool skiff_send_flags_are_known(unsigned int flags)
{
	return !(flags & ~(SKIFF_SEND_FLAGS | SKIFF_WR_INLINE));
}

/* Fails the batch unless the queue takes such a request. */
static inline bool skiff_may_build(const struct skiff_sq *sq, struct skiff_batch *batch,
				   unsigned int opcode, unsigned int flags)
{
	if (unlikely(batch->error || !skiff_sq_has_opcode(sq, opcode) ||
		     !skiff_send_flags_are_known(flags))) {
		skiff_batch_fail(batch, EINVAL);
		return false;
	}
	return true;
}

/* Starts a request at @wqe, which need not be in the ring. skiff_may_build() must allow it. */
static inline struct skiff_send_wqe *skiff_build_at(struct skiff_batch *batch,
						    struct skiff_send_wqe *wqe, uint64_t wr_id,
						    unsigned int opcode, unsigned int flags)
{
	*wqe = (struct skiff_send_wqe){
		.wr_id = wr_id,
		.opcode = opcode,
		.flags = flags & SKIFF_SEND_FLAGS,
	};
	batch->wqe = wqe;
	batch->weight += SKIFF_POST_WEIGHT;
	return wqe;
}

/* Starts the next request in the ring, with no operands or data yet. Returns it, or NULL. */
static inline struct skiff_send_wqe *skiff_build(struct skiff_sq *sq, struct skiff_batch *batch,
						 uint64_t wr_id, unsigned int opcode,
						 unsigned int flags)
{
	if (!skiff_may_build(sq, batch, opcode, flags))
		return NULL;
	if (unlikely(!skiff_ring_has_room(&sq->ring, batch->index))) {
		skiff_batch_fail(batch, ENOMEM);
		return NULL;
	}
	return skiff_build_at(batch, skiff_ring_entry(&sq->ring, batch->index++), wr_id, opcode,
			      flags);
}

/* Gives a READ, a WRITE or an atomic its place in the peer's memory. */
static inline void skiff_build_remote(struct skiff_send_wqe *wqe, uint32_t rkey, uint64_t addr)
{
	wqe->remote.addr = addr;
	wqe->remote.rkey = rkey;
}

/* Gives a UD request its destination. @ah is the device's number for the address handle. */
static inline void skiff_build_datagram(struct skiff_send_wqe *wqe, uint32_t ah, uint32_t qpn,
					uint32_t qkey)
{
	wqe->datagram = (struct skiff_wqe_datagram){
		.ah = ah,
		.qpn = qpn & SKIFF_QPN_BITS,
		.qkey = qkey,
	};
}

/* Gives the newest request its scatter list. */
static inline void skiff_build_sges(const struct skiff_sq *sq, struct skiff_batch *batch,
				    const struct skiff_sge *list, size_t count)
{
	struct skiff_send_wqe *wqe = batch->wqe;

	if (unlikely(!wqe || count > sq->max_sge)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	wqe->count = count;
	batch->weight += skiff_copy_sges(wqe->sge, list, count);
}

/* Appends to the newest request's inline data. */
static inline void skiff_build_inline(const struct skiff_sq *sq, struct skiff_batch *batch,
				      const void *data, size_t length)
{
	struct skiff_send_wqe *wqe = batch->wqe;

	if (unlikely(!wqe || length > sq->max_inline - wqe->count)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	if (length)
		memcpy((char *)wqe->sge + wqe->count, data, length);
	wqe->flags |= SKIFF_WR_INLINE;
	wqe->count += length;
	batch->weight += length;
}

/* Gives the newest request a scatter list or, with SKIFF_WR_INLINE, a copy of the list's bytes. */
static inline void skiff_build_data(const struct skiff_sq *sq, struct skiff_batch *batch,
				    const struct skiff_sge *list, int count, unsigned int flags)
{
	if (!(flags & SKIFF_WR_INLINE) || (uint32_t)count > sq->max_sge) {
		skiff_build_sges(sq, batch, list, count);
		return;
	}
	for (int i = 0; i < count; i++)
		skiff_build_inline(sq, batch, (void *)(uintptr_t)list[i].addr, list[i].length);
}

#endif
