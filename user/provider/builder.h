/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Builds send requests in the ring, for ibv_post_send() and for ibv_wr_*(). After the first error
 * in a batch there is no current request, and the calls that would fill one in do nothing.
 */
#ifndef SKIFF_PROVIDER_BUILDER_H
#define SKIFF_PROVIDER_BUILDER_H

#include <string.h>

#include "doorbell.h"

#define SKIFF_QPN_BITS 0xffffff
#define SKIFF_SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

/* Returns the bytes that they name. */
static inline uint64_t skiff_copy_sges(struct skiff_sge *to, const struct ibv_sge *from,
				       size_t count)
{
	uint64_t bytes = 0;

	_Static_assert(sizeof(*to) == sizeof(*from), "an SGE is copied whole");
	if (count == 1) {
		memcpy(to, from, sizeof(*to));
		return from->length;
	}
	for (size_t i = 0; i < count; i++) {
		memcpy(&to[i], &from[i], sizeof(*to));
		bytes += from[i].length;
	}
	return bytes;
}

static inline void skiff_batch_fail(struct skiff_batch *batch, int err)
{
	if (!batch->error)
		batch->error = err;
	batch->wqe = NULL;
}

static inline void skiff_batch_begin(struct skiff_qp *qp, struct skiff_batch *batch)
{
	skiff_lock(&qp->send_lock);
	*batch = (struct skiff_batch){ .index = qp->send_ring.index };
	if (skiff_is_dead(qp->context))
		batch->error = EIO;
	else if (unlikely(!(load_relaxed(&qp->send_ring.header->flags) & SKIFF_RING_OPEN)))
		batch->error = EINVAL;
}

/* A program reads a window's new rkey from the window as soon as its bind is posted. */
static inline void skiff_batch_release_windows(struct skiff_batch *batch, bool posted)
{
	while (unlikely(batch->bound)) {
		struct skiff_mw *mw = batch->bound;

		batch->bound = mw->next_bound;
		if (posted)
			mw->mw.rkey = mw->next_rkey;
		store_release(&mw->in_batch, false);
	}
}

/* Publishes the requests before @index, and drops the rest. */
static inline int skiff_batch_end(struct skiff_qp *qp, struct skiff_batch *batch, uint32_t index)
{
	skiff_batch_release_windows(batch, index != qp->send_ring.index);
	if (index == qp->send_ring.index) {
		skiff_unlock(&qp->send_lock);
		return 0;
	}
	skiff_ring_advance(&qp->send_ring, index);
	return skiff_doorbell_ring_and_unlock(qp, batch->weight);
}

/* Publishes the whole batch or, after an error, none of it. */
static inline int skiff_batch_commit(struct skiff_qp *qp, struct skiff_batch *batch)
{
	int err = batch->error;

	return skiff_batch_end(qp, batch, err ? qp->send_ring.index : batch->index) ?: err;
}

/* Room for a request that is not for the ring. No entry has more than 512 bytes of data. */
union skiff_loose_entry {
	struct skiff_send_wqe wqe;
	char bytes[sizeof(struct skiff_send_wqe) + 512];
};

static inline bool skiff_may_build(const struct skiff_qp *qp, struct skiff_batch *batch,
				   unsigned int opcode, unsigned int flags)
{
	if (unlikely(batch->error || opcode >= 32 || !(qp->opcodes >> opcode & 1) ||
		     (flags & ~(SKIFF_SEND_FLAGS | IBV_SEND_INLINE)))) {
		skiff_batch_fail(batch, EINVAL);
		return false;
	}
	return true;
}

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

/* Returns the new request, which has no data yet, or NULL. */
static inline struct skiff_send_wqe *skiff_build(struct skiff_qp *qp, struct skiff_batch *batch,
						 uint64_t wr_id, unsigned int opcode,
						 unsigned int flags)
{
	if (!skiff_may_build(qp, batch, opcode, flags))
		return NULL;
	if (unlikely(!skiff_ring_has_room(&qp->send_ring, batch->index))) {
		skiff_batch_fail(batch, ENOMEM);
		return NULL;
	}
	return skiff_build_at(batch, skiff_ring_entry(&qp->send_ring, batch->index++), wr_id,
			      opcode, flags);
}

static inline void skiff_build_remote(struct skiff_send_wqe *wqe, uint32_t rkey, uint64_t addr)
{
	wqe->remote.addr = addr;
	wqe->remote.rkey = rkey;
}

static inline void skiff_build_datagram(struct skiff_qp *qp, struct skiff_batch *batch,
					struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	if (!batch->wqe || !ah || qp->verbs.qp.qp_type != IBV_QPT_UD) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	batch->wqe->datagram = (struct skiff_wqe_datagram){
		.ah = to_ah(ah)->number,
		.qpn = qpn & SKIFF_QPN_BITS,
		.qkey = qkey,
	};
}

static inline void skiff_build_bind(struct skiff_batch *batch, struct ibv_mw *mw,
				    enum ibv_mw_type type, uint32_t new_rkey,
				    const struct ibv_mw_bind_info *info)
{
	if (!batch->wqe || !mw || mw->type != type || (info->length && !info->mr)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	batch->wqe->bind = (struct skiff_wqe_bind){
		.addr = info->addr,
		.length = info->length,
		.mr_lkey = info->mr ? info->mr->lkey : 0,
		.mw_rkey = mw->rkey,
		.new_rkey = new_rkey,
		.access = info->mw_access_flags,
	};

	/* Only a key's low byte is the program's to choose. */
	to_mw(mw)->next_rkey = (mw->rkey & ~0xffU) | (new_rkey & 0xff);
	if (!__atomic_exchange_n(&to_mw(mw)->in_batch, true, __ATOMIC_ACQUIRE)) {
		to_mw(mw)->next_bound = batch->bound;
		batch->bound = to_mw(mw);
	}
}

static inline void skiff_build_sges(struct skiff_qp *qp, struct skiff_batch *batch,
				    const struct ibv_sge *list, size_t count)
{
	struct skiff_send_wqe *wqe = batch->wqe;

	if (unlikely(!wqe || count > qp->max_sge)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	wqe->count = count;
	batch->weight += skiff_copy_sges(wqe->sge, list, count);
}

/* Adds to the request's inline data. */
static inline void skiff_build_inline(struct skiff_qp *qp, struct skiff_batch *batch,
				      const void *data, size_t length)
{
	struct skiff_send_wqe *wqe = batch->wqe;

	if (unlikely(!wqe || length > qp->max_inline - wqe->count)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	if (length)
		memcpy((char *)wqe->sge + wqe->count, data, length);
	wqe->flags |= SKIFF_WR_INLINE;
	wqe->count += length;
	batch->weight += length;
}

/* A scatter list or, if the flags say so, its bytes. */
static __always_inline void skiff_build_data(struct skiff_qp *qp, struct skiff_batch *batch,
					     const struct ibv_sge *list, int count,
					     unsigned int flags)
{
	if (!(flags & IBV_SEND_INLINE) || (uint32_t)count > qp->max_sge) {
		skiff_build_sges(qp, batch, list, count);
		return;
	}
	for (int i = 0; i < count; i++)
		skiff_build_inline(qp, batch, (void *)(uintptr_t)list[i].addr, list[i].length);
}

#endif
