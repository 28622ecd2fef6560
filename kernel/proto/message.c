// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Places SENDs, WRITEs and datagrams, and completes the receives that they use. */

#include <rdma/ib_mad.h>

#include "proto/private.h"

/* Moves past a SEND or WRITE span that has been placed in full, and makes an ACK due if asked. */
static inline void accept(struct skiff_transport *transport, const struct skiff_span *span,
			  u8 flags)
{
	struct skiff_responder *responder = &transport->responder;

	skiff_responder_advance(responder, span->op, span->packets, flags & SKIFF_LAST);
	if ((span->flags & SKIFF_ACK_REQUEST) && skiff_is_reliable(transport) && !responder->failed)
		responder->syndrome = SKIFF_ACK;
}

/* Completes the receive in use with an error. */
void skiff_abort_recv(struct skiff_transport *transport, enum ib_wc_status status)
{
	struct skiff_recv_wc wc = { .status = status, .opcode = IB_WC_RECV };

	transport->responder.recv_op = SKIFF_OP_NONE;
	transport->responder.source->complete(transport, transport->responder.recv, &wc);
}

/* Completes the receive in use, whose message @span has ended. */
static inline void complete_recv(struct skiff_transport *transport, const struct skiff_span *span,
				 u8 flags, struct skiff_recv_wc *wc)
{
	if (flags & (SKIFF_IMM | SKIFF_INV)) {
		wc->flags |= flags & SKIFF_IMM ? IB_WC_WITH_IMM : IB_WC_WITH_INVALIDATE;
		wc->imm_data = span->imm_data;
	}
	wc->solicited = span->flags & SKIFF_SOLICITED;
	skiff_stat_add(transport->stats, SKIFF_RDMA_RECVS, 1);
	transport->responder.recv_op = SKIFF_OP_NONE;
	transport->responder.source->complete(transport, transport->responder.recv, wc);
}

/* Reacts to the error that take_recv() has returned. See struct skiff_recv_source for each. */
static void lack_recv(struct skiff_transport *transport, int err)
{
	struct skiff_responder *responder = &transport->responder;

	if (err == -EINVAL) {
		skiff_responder_fail(transport, responder->psn, SKIFF_NAK_OPERATION,
				     IB_WC_LOC_QP_OP_ERR, SKIFF_CAUSE_RECV_MALFORMED);
	} else if (err != -EAGAIN) {
		skiff_responder_fail(transport, responder->psn, SKIFF_NAK_OPERATION, IB_WC_SUCCESS,
				     SKIFF_CAUSE_RECV_RING);
	} else if (skiff_is_reliable(transport)) {
		skiff_stat_add(transport->stats, SKIFF_SEND_RNR_ERR, 1);
		responder->syndrome = SKIFF_RNR_NAK | responder->rnr_timer;
		responder->gap = SKIFF_GAP_NOT_READY;
	} else {
		skiff_drop(transport, SKIFF_DROP_NO_RECV, 1);
		responder->message = SKIFF_OP_NONE;
	}
}

/*
 * Makes sure that the responder has a receive. It may still have one from a message that was lost
 * on an unreliable QP, or that had to wait for pages.
 */
static inline int take_recv(struct skiff_transport *transport, const struct skiff_span *span,
			    enum skiff_op op)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_recv *recv = responder->recv;
	int err;

	if (responder->recv_op)
		return 0;
	err = responder->source->take(transport, span, recv);
	if (err)
		return err;
	recv->length = skiff_recv_length(recv);
	responder->recv_op = op;
	return 0;
}

/* Points the run's cursor at @length bytes of the receive, if their keys allow writing. */
static __always_inline bool open_recv(struct skiff_transport *transport, struct skiff_run *run,
				      u32 offset, u32 length)
{
	struct skiff_responder *responder = &transport->responder;

	return skiff_open_local(&responder->recv_pd_ctx, responder->recv->sge, offset, length,
				IB_ACCESS_LOCAL_WRITE, &run->cursor, run->target);
}

/*
 * For when open_recv() has failed. Returns true if the receive only has to wait for a page fault,
 * and otherwise fails the QP.
 */
static noinline bool recv_is_absent(struct skiff_transport *transport, u32 offset, u32 length)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_fault_range missing;

	/* A SEND does not say how long it is, so read ahead by as much as has arrived so far. */
	if (skiff_find_absent(&responder->recv_pd_ctx, responder->recv->sge, offset, length,
			      IB_ACCESS_LOCAL_WRITE, &missing) &&
	    missing.region->pager->page_in(transport, SKIFF_RESPONDER, &missing, offset))
		return true;
	skiff_responder_fail(transport, responder->psn, SKIFF_NAK_OPERATION, IB_WC_LOC_PROT_ERR,
			     SKIFF_CAUSE_STATUS);
	return false;
}

/*
 * Skips the bytes of a SEND's first span that the source of receives has consumed, such as a tag
 * header. Returns how many are left to place.
 */
static inline u32 trim(const struct skiff_recv *recv, struct skiff_span *span)
{
	u32 head = min_t(u32, span->length, recv->skip_head);

	skiff_cursor_skip(&span->payload, head);
	return span->length - min(span->length, head + recv->skip_tail);
}

static noinline void overrun_recv(struct skiff_transport *transport, u32 length)
{
	const struct skiff_responder *responder = &transport->responder;
	struct skiff_failure failure = {
		.addr = responder->recv->length,
		.length = responder->placed + length,
		.cause = SKIFF_CAUSE_RECV_TOO_SHORT,
	};

	skiff_responder_fail(transport, responder->psn, SKIFF_NAK_INVALID_REQUEST,
			     IB_WC_LOC_LEN_ERR, skiff_note_error(transport, failure));
}

static noinline void fail_invalidation(struct skiff_transport *transport, u32 key)
{
	struct skiff_failure failure = { .key = key, .cause = SKIFF_CAUSE_CANNOT_INVALIDATE };

	skiff_responder_fail(transport, transport->responder.psn, SKIFF_NAK_ACCESS,
			     IB_WC_LOC_ACCESS_ERR, skiff_note_error(transport, failure));
}

/*
 * Copies the next @length bytes of a SEND into the receive, and returns whether it could. @whole is
 * a constant that says that the span is the entire message, which lets the compiler drop the carry.
 */
static __always_inline bool fill_recv(struct skiff_transport *transport, struct skiff_run *run,
				      struct skiff_span *span, u32 length, bool whole)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_carry *carry = &transport->recovery->request_carry;
	u32 carried, offset;

	if (!whole && (span->flags & SKIFF_FIRST))
		carry->length = 0;
	carried = whole ? 0 : carry->length;
	offset = whole ? 0 : responder->placed - carried;
	if (!open_recv(transport, run, offset, carried + length)) {
		if (recv_is_absent(transport, offset, carried + length))
			skiff_responder_reject(transport, SKIFF_OP_SEND, SKIFF_CAUSE_ABSENT);
		return false;
	}
	if (whole)
		skiff_cursor_drain(&run->cursor, &span->payload, length);
	else
		skiff_cursor_copy_part(&run->cursor, &span->payload, length, carry,
				       span->flags & SKIFF_LAST);
	responder->placed += length;
	return true;
}

/* @flags are the span's position flags, which may be a constant. */
static __always_inline void place_send(struct skiff_transport *transport, struct skiff_run *run,
				       struct skiff_span *span, u8 flags)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_recv_wc wc = { .opcode = IB_WC_RECV };
	u32 length = span->length;

	if (flags & SKIFF_FIRST) {
		int err = take_recv(transport, span, SKIFF_OP_SEND);

		if (err) {
			lack_recv(transport, err);
			return;
		}
		if (unlikely(responder->recv->skip_head | responder->recv->skip_tail)) {
			/* The source may have reported a match already, and overrun its CQ. */
			if (responder->failed)
				return;
			length = trim(responder->recv, span);
		}
		responder->placed = 0;
	}
	if (length > responder->recv->length - responder->placed) {
		overrun_recv(transport, length);
		return;
	}
	if (!((flags & SKIFF_ONLY) == SKIFF_ONLY ? fill_recv(transport, run, span, length, true) :
						   fill_recv(transport, run, span, length, false)))
		return;

	if ((flags & SKIFF_INV) &&
	    !skiff_key_invalidate(&transport->pd_ctx, span->invalidate_rkey)) {
		fail_invalidation(transport, span->invalidate_rkey);
		return;
	}
	if (flags & SKIFF_LAST) {
		wc.byte_len = responder->placed;
		wc.src_qpn = transport->dest_qpn;
		complete_recv(transport, span, flags, &wc);
	}
	accept(transport, span, flags);
}

static noinline void place_any_send(struct skiff_transport *transport, struct skiff_run *run,
				    struct skiff_span *span)
{
	place_send(transport, run, span, span->flags);
}

void skiff_place_send(struct skiff_transport *transport, struct skiff_run *run,
		      struct skiff_span *span)
{
	if (likely((span->flags & SKIFF_POSITION_FLAGS) == SKIFF_ONLY))
		place_send(transport, run, span, SKIFF_ONLY);
	else
		place_any_send(transport, run, span);
}

/*
 * Returns whether it has stored the next @length bytes of a WRITE. An empty WRITE names no memory,
 * so its key is not looked at.
 */
static bool write_bytes(struct skiff_transport *transport, struct skiff_run *run,
			struct skiff_span *span, u32 length)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_carry *carry = &transport->recovery->request_carry;
	u32 carried = carry->length, stored = responder->placed - carried;
	u32 left = responder->write_length - stored;
	u64 iova = responder->write_iova + stored;
	struct skiff_region *in_use = NULL;
	enum skiff_cause cause;

	if (!responder->write_length)
		return true;
	cause = skiff_open_target(transport, responder->write_rkey, iova, left, carried + length,
				  IB_ACCESS_REMOTE_WRITE, &run->cursor, &in_use);
	if (cause) {
		skiff_responder_reject(transport, SKIFF_OP_WRITE, cause);
		return false;
	}
	skiff_cursor_copy_part(&run->cursor, &span->payload, length, carry,
			       carried + length == left);
	skiff_close_remote(&in_use);
	responder->placed += length;
	return true;
}

/*
 * Takes the receive for a WRITE with immediate, and returns whether there was one. Only the last
 * packet shows that a receive is needed, so a span must act as its packets would one by one: those
 * before the last are placed first, and @span is left with the last alone.
 */
static bool take_recv_for_imm(struct skiff_transport *transport, struct skiff_run *run,
			      struct skiff_span *span)
{
	u32 leading = (span->packets - 1) << transport->mtu_shift;
	int err;

	/* A SEND that waits for pages must come again as a SEND: its receive may be a tag's. */
	if (transport->responder.recv_op == SKIFF_OP_SEND && skiff_is_reliable(transport)) {
		skiff_responder_reject(transport, SKIFF_OP_WRITE, SKIFF_CAUSE_BAD_SEQUENCE);
		return false;
	}
	if (leading) {
		if (!write_bytes(transport, run, span, leading))
			return false;
		skiff_responder_advance(&transport->responder, SKIFF_OP_WRITE, span->packets - 1,
					false);
		span->packets = 1;
		span->length -= leading;
	}
	err = take_recv(transport, span, SKIFF_OP_WRITE);
	/* An empty write checks the key, so that a bad one fails now and not after RNR retries. */
	if (err && (err != -EAGAIN || write_bytes(transport, run, span, 0)))
		lack_recv(transport, err);
	return !err;
}

/* The general path for a span of a WRITE, which skiff_write_whole() is the short cut for. */
static noinline void write_piece(struct skiff_transport *transport, struct skiff_run *run,
				 struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	enum skiff_cause cause;
	u32 left;

	if (span->flags & SKIFF_FIRST) {
		responder->write_iova = span->iova;
		responder->write_rkey = skiff_real_key(transport, span->rkey);
		responder->write_length = span->extent;
		responder->placed = 0;
		transport->recovery->request_carry.length = 0;
	}
	left = responder->write_length - responder->placed;
	cause = skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_WRITE);
	if (cause || left > SKIFF_MAX_MESSAGE ||
	    (span->flags & SKIFF_LAST ? span->length != left : span->length >= left)) {
		skiff_responder_reject(transport, SKIFF_OP_WRITE, cause ?: SKIFF_CAUSE_BAD_LENGTH);
		return;
	}

	if ((span->flags & SKIFF_IMM) && !take_recv_for_imm(transport, run, span))
		return;
	if (!write_bytes(transport, run, span, span->length))
		return;
	if (span->flags & SKIFF_LAST)
		skiff_observe_access(transport, SKIFF_OP_WRITE, responder->placed,
				     responder->write_rkey);
	if (span->flags & SKIFF_IMM) {
		struct skiff_recv_wc wc = { .opcode = IB_WC_RECV_RDMA_WITH_IMM };

		wc.byte_len = responder->placed;
		wc.src_qpn = transport->dest_qpn;
		complete_recv(transport, span, span->flags, &wc);
	}
	accept(transport, span, span->flags);
}

void skiff_place_write(struct skiff_transport *transport, struct skiff_run *run,
		       struct skiff_span *span)
{
	if ((span->flags & (SKIFF_ONLY | SKIFF_IMM)) == SKIFF_ONLY &&
	    span->length == span->extent &&
	    skiff_write_whole(transport, run, span->rkey, span->iova, span->length, &span->payload))
		accept(transport, span, span->flags);
	else
		write_piece(transport, run, span);
}

/*
 * QP 1 accepts only connection manager messages. RoCE has no other use for it, and the MAD layer
 * trusts its fabric: it does not replace a receive that failed, and it logs without limit for other
 * versions, stray responses and lost replies.
 */
static noinline bool is_cm_message(const struct skiff_span *span)
{
	struct skiff_cursor payload = span->payload;
	struct ib_mad_hdr header;

	if (span->length != IB_MGMT_MAD_SIZE)
		return false;
	skiff_cursor_read(&payload, &header, sizeof(header));
	return header.base_version == IB_MGMT_BASE_VERSION &&
	       header.mgmt_class == IB_MGMT_CLASS_CM && header.method == IB_MGMT_METHOD_SEND;
}

/* Places or drops a datagram. Returns false, with @span untouched, if it has to wait for pages. */
static bool deliver_datagram(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_span *span)
{
	struct skiff_recv_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = SKIFF_GRH_BYTES + span->length,
		.src_qpn = span->src_qpn,
		.flags = IB_WC_GRH,
		.origin = span->origin,
	};
	int err = take_recv(transport, span, SKIFF_OP_SEND);

	if (err) {
		lack_recv(transport, err);
		return true;
	}
	/* Any host can send a datagram that is too long, so this does not end the QP. */
	if (wc.byte_len > transport->responder.recv->length) {
		skiff_drop(transport, SKIFF_RESP_LENGTH_ERR, 1);
		skiff_record_long_datagram(transport, wc.byte_len);
		skiff_abort_recv(transport, IB_WC_LOC_LEN_ERR);
		return true;
	}
	if (!open_recv(transport, run, 0, wc.byte_len))
		return !recv_is_absent(transport, 0, wc.byte_len);
	skiff_cursor_write(&run->cursor, span->origin->grh, SKIFF_GRH_BYTES);
	skiff_cursor_drain(&run->cursor, &span->payload, span->length);
	complete_recv(transport, span, span->flags, &wc);
	return true;
}

/* Places the datagrams that were queued behind a page fault, as far as their pages are in. */
void skiff_place_kept_datagrams(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->requests;

	while (ooo->first && skiff_state_receives(skiff_state(transport)) &&
	       deliver_datagram(transport, run, &ooo->first->span))
		skiff_ooo_drop_first(transport, ooo);
	transport->responder.page_wait = !!ooo->first;
}

void skiff_place_datagram(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->requests;

	if (span->qkey != transport->qkey) {
		skiff_drop(transport, SKIFF_DROP_BAD_QKEY, 1);
		return;
	}
	if (transport->pd_ctx.qpn == SKIFF_GSI_QPN && !is_cm_message(span)) {
		skiff_drop(transport, SKIFF_DROP_MALFORMED, 1);
		return;
	}
	/* Datagrams stay in order, so this one has to queue if others are waiting for pages. */
	if (!ooo->first && deliver_datagram(transport, run, span))
		return;
	if (!skiff_ooo_add_datagram(transport, ooo, span))
		skiff_drop(transport, SKIFF_DROP_ABSENT_PAGE, 1);
	transport->responder.page_wait = true;
}
