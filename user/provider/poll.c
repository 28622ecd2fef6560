// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reads completions, for ibv_poll_cq() and for the extended CQ. */

#include <string.h>

#include "doorbell.h"

/* The next completion to be polled, or NULL. */
static inline const struct skiff_cqe *peek(const struct skiff_cq *cq)
{
	if (unlikely(cq->backlog_length))
		return &TAILQ_FIRST(&cq->backlog)->cqe;
	return skiff_cq_peek(cq, cq->ring.index);
}

/* @entry is what peek() gave. */
static inline void consume(struct skiff_cq *cq, const struct skiff_cqe *entry)
{
	uint32_t id = entry->completion.queue_id;

	if (unlikely(cq->backlog_length)) {
		skiff_backlog_remove(cq, TAILQ_FIRST(&cq->backlog));
		return;
	}
	skiff_ring_advance(&cq->ring, cq->ring.index + 1);
	skiff_count_polled(cq->context, id);
}

static inline bool lock_if_filled(struct skiff_cq *cq)
{
	skiff_lock(&cq->lock);
	store_relaxed(&cq->polls, cq->polls + 1);
	if (peek(cq))
		return true;
	skiff_unlock(&cq->lock);
	return false;
}

/* All that a dead device flushed is polled before the error is. */
static int look_again(struct skiff_cq *cq)
{
	if (skiff_is_dead(cq->context))
		return lock_if_filled(cq) ? 0 : EIO;
	return skiff_doorbell_help(cq) && lock_if_filled(cq) ? 0 : ENOENT;
}

/* Returns 0 with the lock held and an entry ready, or else ENOENT or EIO. */
static inline int lock_if_ready(struct skiff_cq *cq)
{
	return lock_if_filled(cq) ? 0 : look_again(cq);
}

static unsigned int wc_flags(const struct skiff_completion *completion)
{
	_Static_assert((int)SKIFF_WC_GRH == IBV_WC_GRH && (int)SKIFF_WC_WITH_IMM == IBV_WC_WITH_IMM,
		       "these pass through");

	return (completion->flags & ~SKIFF_WC_WITH_INV) |
	       (completion->flags & SKIFF_WC_WITH_INV ? IBV_WC_WITH_INV : 0);
}

int skiff_poll_cq(struct ibv_cq *ibv, int wanted, struct ibv_wc *wc)
{
	struct skiff_cq *cq = to_cq(ibv);
	const struct skiff_cqe *entry;
	int count = 0, err = lock_if_ready(cq);

	if (err)
		return err == ENOENT ? 0 : -err;

	while (count < wanted && (entry = peek(cq))) {
		const struct skiff_completion *completion = &entry->completion;

		wc[count++] = (struct ibv_wc){
			.wr_id = completion->wr_id,
			.status = completion->status,
			.opcode = completion->opcode,
			.byte_len = completion->byte_len,
			.imm_data = completion->imm_data,
			.qp_num = completion->qpn,
			.src_qp = completion->src_qpn,
			.wc_flags = wc_flags(completion),
			.sl = completion->sl,
		};
		consume(cq, entry);
	}
	skiff_unlock(&cq->lock);
	return count;
}

/* Whether it has a completion. With @watch, the next to come signals the eventfd of its set. */
bool skiff_cq_is_ready(struct skiff_cq *cq, bool watch)
{
	bool ready;

	/* A thread in the middle of a poll may be waiting for the set's lock, which we hold. */
	if (!skiff_try_lock(&cq->lock))
		return true;
	if (watch) {
		store_relaxed(&cq->ring.header->watch, 1);
		/* As in arming: either we see the entry, or the device sees the word. */
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	}
	ready = peek(cq);
	skiff_unlock(&cq->lock);
	return ready;
}

/* The entry is copied out, so that its place is free while the program looks at it. */
static int next_poll(struct ibv_cq_ex *ex)
{
	struct skiff_cq *cq = to_cq(ex);
	const struct skiff_cqe *entry = peek(cq);

	if (!entry)
		return ENOENT;
	cq->current = entry->completion;
	if (unlikely(cq->current.flags & SKIFF_WC_TAG_MATCH)) {
		cq->current_tag.tag = entry->tag;
		cq->current_tag.priv = entry->tag_context;
	}
	ex->wr_id = cq->current.wr_id;
	ex->status = cq->current.status;
	consume(cq, entry);
	return 0;
}

/* Apart from next_poll(), so that other CQs pay nothing for timestamps. */
static int next_timed_poll(struct ibv_cq_ex *ex)
{
	struct skiff_cq *cq = to_cq(ex);
	const struct skiff_cqe *entry = peek(cq);

	if (!entry)
		return ENOENT;
	cq->current_device_clock = entry->device_clock;
	cq->current_wall_clock = (uint64_t)entry->wall_seconds * NS_PER_SECOND +
				 entry->wall_nanoseconds;
	return next_poll(ex);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	return lock_if_ready(to_cq(ex)) ?: next_poll(ex);
}

static int start_timed_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	return lock_if_ready(to_cq(ex)) ?: next_timed_poll(ex);
}

static void end_poll(struct ibv_cq_ex *ex)
{
	skiff_unlock(&to_cq(ex)->lock);
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.opcode;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.qpn;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.src_qpn;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	return wc_flags(&to_cq(ex)->current);
}

static uint8_t read_sl(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.sl;
}

static void read_tm_info(struct ibv_cq_ex *ex, struct ibv_wc_tm_info *info)
{
	const struct skiff_cq *cq = to_cq(ex);

	*info = cq->current.flags & SKIFF_WC_TAG_MATCH ? cq->current_tag :
							 (struct ibv_wc_tm_info){};
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current_device_clock;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current_wall_clock;
}

/* RoCE has no LIDs, and skiff has no vendor errors. */
static uint32_t read_zero(struct ibv_cq_ex *ex)
{
	return 0;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ex)
{
	return 0;
}

void skiff_set_poll_ops(struct ibv_cq_ex *cq, bool timestamps)
{
	cq->start_poll = timestamps ? start_timed_poll : start_poll;
	cq->next_poll = timestamps ? next_timed_poll : next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_zero;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_zero;
	cq->read_sl = read_sl;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
	cq->read_tm_info = read_tm_info;
	cq->read_dlid_path_bits = read_dlid_path_bits;
}
