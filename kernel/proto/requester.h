/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the requester's files share. All of it is called under the requester's lock. */
#ifndef SKIFF_PROTO_REQUESTER_H
#define SKIFF_PROTO_REQUESTER_H

#include "proto/congestion.h"
#include "proto/private.h"

/* A Q_Key with this bit set stands for that of the QP. */
#define SKIFF_QKEY_FROM_QP 0x80000000U

/*
 * The fewest packets from one timed packet to the next. Reading the clock for each small message
 * would add 1% to its cost.
 */
#define SKIFF_TIMING_SPACING 8

/* What an arrival says about loss. The code relies on the order of these. */
enum skiff_sign {
	SKIFF_SIGN_NONE,
	SKIFF_SIGN_ACK, /* the responder holds no packet beyond those that it acknowledges */
	SKIFF_SIGN_LOSS, /* the oldest packet in flight is missing, or its response is */
	SKIFF_SIGN_GAPS, /* the scoreboard has just learnt what is missing */
};

/* requester_tx.c */
void skiff_requester_abandon(struct skiff_transport *transport);
void skiff_requester_start(struct skiff_transport *transport, u32 psn);
void skiff_requester_retire(struct skiff_transport *transport);
bool skiff_solicit_ack(struct skiff_transport *transport);
bool skiff_segment_rd_atomic(struct skiff_transport *transport, struct skiff_run *run,
			     const struct skiff_request *request, u32 psn, u32 packets,
			     struct skiff_span *span);

/* retransmit.c */
void skiff_rtx_reset(struct skiff_transport *transport);
void skiff_rtx_rewind(struct skiff_transport *transport);
void skiff_rtx_update(struct skiff_transport *transport, enum skiff_sign sign, bool progress);
void skiff_rtx_probe(struct skiff_transport *transport);
bool skiff_rtx_next(struct skiff_transport *transport, struct skiff_run *run,
		    struct skiff_span *span);

/* sack.c */
bool skiff_sack_receive(struct skiff_transport *transport, struct skiff_span *ack);
void skiff_sack_acknowledged(struct skiff_transport *transport);
bool skiff_sack_is_swamped(const struct skiff_transport *transport);
bool skiff_sack_is_ahead(const struct skiff_transport *transport);
void skiff_sack_advance(struct skiff_transport *transport, u32 psn);

/* timeout.c */
void skiff_timeouts_answered(struct skiff_transport *transport, bool overtakes);
void skiff_timeouts_answered_again(struct skiff_transport *transport, u32 psn);

static inline u32 skiff_request_end(const struct skiff_request *request)
{
	return request->first_psn + request->packets;
}

/* How many packets make a chunk of a READ at @psn, which is in flight or the next to be sent. */
static inline u32 skiff_read_chunk(const struct skiff_transport *transport, u32 psn)
{
	const struct skiff_read_chunks *chunks = &transport->recovery->read_chunks;

	return 1U << (skiff_before(psn, chunks->psn) ? chunks->before : chunks->after);
}

/* The PSN after the chunk of @request that holds @psn. */
static inline u32 skiff_read_chunk_end(const struct skiff_transport *transport,
				       const struct skiff_request *request, u32 psn)
{
	u32 chunk = skiff_read_chunk(transport, psn);

	return request->first_psn +
	       min(((psn - request->first_psn) | (chunk - 1)) + 1, request->packets);
}

/* Counts a retry in the device's statistics and in the QP's own @total, and traces it. */
static inline void skiff_note_retry(struct skiff_transport *transport, enum skiff_stat reason,
				    u32 *total)
{
	++*total;
	skiff_stat_add(transport->stats, reason, 1);
	trace_skiff_retry(transport->stats, transport->pd_ctx.qpn, reason,
			  transport->requester.acked_psn & SKIFF_PSN_MASK);
}

/* Points @payload at part of a request's own data. Returns false if its keys refuse that. */
static __always_inline bool skiff_request_open(struct skiff_transport *transport,
					       struct skiff_run *run,
					       const struct skiff_request *request, u32 offset,
					       u32 length, struct skiff_cursor *payload)
{
	if (request->flags & IB_SEND_INLINE) {
		skiff_cursor_init(payload, (u8 *)request->sge + offset, length);
		return true;
	}
	return skiff_open_local(&transport->pd_ctx, request->sge, offset, length, 0, payload,
				run->source);
}

/* Sets what a span of a SEND or WRITE takes from its request, whichever part of it that is. */
static inline void skiff_span_set_operands(struct skiff_span *span,
					   const struct skiff_request *request)
{
	span->imm_data = request->imm_data;
	span->iova = request->iova;
	span->rkey = request->rkey;
	span->extent = request->length;
}

/*
 * Makes the span of @packets packets at @psn of a SEND or WRITE. It depends on nothing else, so a
 * retransmission needs no rollback. Returns false if the request's memory cannot be read. @plain is
 * the request's flag as a constant, by which the compiler drops what one packet does not need.
 */
static __always_inline bool skiff_segment_message(struct skiff_transport *transport,
						  struct skiff_run *run,
						  const struct skiff_request *request, u32 psn,
						  u32 packets, struct skiff_span *span, bool plain)
{
	u32 sent = plain ? 0 : psn - request->first_psn, offset = sent << transport->mtu_shift;
	bool last = plain || sent + packets == request->packets;

	skiff_span_begin(transport, span, request->op, psn);
	span->packets = packets;
	span->flags = (sent ? 0 : SKIFF_FIRST) | (last ? request->last_flags : 0);
	span->length = last ? request->length - offset : packets << transport->mtu_shift;
	skiff_span_set_operands(span, request);
	if (!plain)
		span->srqn = request->srqn;
	if (!plain && transport->service == SKIFF_UD) {
		u32 qkey = request->datagram.qkey;

		span->dest_qpn = request->datagram.qpn;
		span->qkey = qkey & SKIFF_QKEY_FROM_QP ? transport->qkey : qkey;
		span->src_qpn = transport->pd_ctx.qpn;
		span->ah = request->datagram.ah;
	}
	return skiff_request_open(transport, run, request, offset, span->length, &span->payload);
}

/* @packets packets have been handed out, and with them @requests requests in full. */
static inline void skiff_requester_advance(struct skiff_requester *requester, u32 packets,
					   u32 requests)
{
	if (requester->acked_psn == requester->next_psn)
		requester->restart_timer = true;
	requester->next_psn += packets;
	if (skiff_before(requester->high_psn, requester->next_psn))
		requester->high_psn = requester->next_psn;
	requester->next += requests;
}

#endif
