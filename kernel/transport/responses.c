// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The reliable requester's other side: ACKs, NAKs, responses and CNPs. */

#include "transport/congestion.h"
#include "transport/paging.h"
#include "transport/repair.h"

#define RNR_RETRY_FOREVER 7
#define RNR_BACKOFF_BASE_NS 16000U
#define RNR_BACKOFF_STEPS 8

/* In units of 10 us the codes mean 65536, 1, 2, and then 3, 4, 6, 8, 12, 16 and so on. */
static u32 rnr_timer_ns(u8 code)
{
	u32 units;

	if (code <= 1)
		units = code ? 1 : 65536;
	else if (code % 2)
		units = 3U << (code - 3) / 2;
	else
		units = 1U << code / 2;
	return units * 10000;
}

static void make_progress(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	u32 packets = psn - requester->acked_psn;
	bool overtakes = skiff_before(requester->next_psn, psn);

	requester->acked_psn = psn;
	/* The answer to an earlier attempt may overtake the one under way. */
	if (overtakes)
		requester->next_psn = psn;
	requester->retries = 0;
	requester->rnr_retries = 0;
	requester->restart_timer = true;
	skiff_congestion_acked(transport, packets);
	skiff_requester_retire(transport);
	if (unlikely(transport->recovery->doubt.suspicion))
		skiff_timeouts_answered(transport, overtakes);
}

/*
 * Takes all that was sent before @psn as done. If that would pass a request whose own response is
 * missing, it stops there, and the result is false.
 */
static bool acknowledge(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	u32 reached = requester->acked_psn;

	/* With none outstanding, and none left unsent by a rewind, there is nothing to look for. */
	if (!requester->awaited && !skiff_before(requester->next_psn, psn))
		reached = psn;
	for (u32 index = requester->head; skiff_before(reached, psn); index++) {
		const struct skiff_request *request = skiff_request_at(requester, index);

		if (skiff_op_awaits_response(request->op))
			break;
		reached = skiff_request_end(request);
	}
	if (skiff_before(psn, reached))
		reached = psn;

	if (reached != requester->acked_psn)
		make_progress(transport, reached);
	return reached == psn;
}

static void receive_rnr_nak(struct skiff_transport *transport, u8 timer)
{
	struct skiff_requester *requester = &transport->requester;
	u32 delay = rnr_timer_ns(timer);

	skiff_note_retry(transport, SKIFF_RCVD_RNR_ERR, &transport->recovery->history.rnr_waits);
	if (!requester->window)
		return;

	if (requester->rnr_retry == RNR_RETRY_FOREVER) {
		/* The timer is a minimum. A wait that may never end must not keep a CPU busy. */
		delay = max(delay, RNR_BACKOFF_BASE_NS << requester->rnr_retries);
		if (requester->rnr_retries < RNR_BACKOFF_STEPS)
			requester->rnr_retries++;
	} else if (requester->rnr_retries++ >= requester->rnr_retry) {
		skiff_requester_fail(transport, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	skiff_repair_pause(transport);
	transport->recovery->rnr_delay_ns = delay;
	requester->retries = 0;
}

static noinline enum skiff_sign receive_nak(struct skiff_transport *transport, u32 psn, u8 syndrome)
{
	enum ib_wc_status status;

	if (!acknowledge(transport, psn))
		return SKIFF_SIGN_LOSS;

	switch (syndrome) {
	case SKIFF_RNR_NAK ... SKIFF_RNR_NAK | SKIFF_SYNDROME_VALUE:
		receive_rnr_nak(transport, syndrome & SKIFF_SYNDROME_VALUE);
		return SKIFF_SIGN_NONE;
	case SKIFF_NAK_SEQUENCE:
		skiff_count(transport->counters, SKIFF_RCVD_SEQ_ERR, 1);
		return SKIFF_SIGN_LOSS;
	case SKIFF_NAK_INVALID_REQUEST:
		status = IB_WC_REM_INV_REQ_ERR;
		break;
	case SKIFF_NAK_ACCESS:
		status = IB_WC_REM_ACCESS_ERR;
		break;
	case SKIFF_NAK_OPERATION:
		status = IB_WC_REM_OP_ERR;
		break;
	default:
		status = IB_WC_BAD_RESP_ERR;
	}
	skiff_requester_fail(transport, status);
	return SKIFF_SIGN_NONE;
}

/* Whether a response at acked_psn is of the kind and size that the oldest request awaits. */
static bool answers(const struct skiff_transport *transport, const struct skiff_request *request,
		    const struct skiff_span *span, u32 offset)
{
	u32 psn = transport->requester.acked_psn;

	if (span->syndrome & SKIFF_SYNDROME_KIND)
		return false;
	if (span->op == SKIFF_OP_ATOMIC_ACK)
		return skiff_op_is_atomic(request->op);
	if (request->op == SKIFF_OP_FLUSH || request->op == SKIFF_OP_ATOMIC_WRITE)
		return !span->length && span->packets == 1;
	if (request->op == SKIFF_OP_TYPED_ATOMIC)
		return span->packets == 1 &&
		       span->length ==
			       (request->wqe.remote.typed.flags ? skiff_typed_extent(request) : 0);
	return request->op == SKIFF_OP_READ && skiff_span_fits_mtu(transport, span) &&
	       span->packets <= skiff_read_chunk_end(transport, request, psn) - psn &&
	       span->length == min(request->length - offset, span->packets << transport->mtu_shift);
}

/* Returns whether it has been placed. If not, the request has failed or is to be sent again. */
static bool place_response(struct skiff_transport *transport, struct skiff_turn *turn,
			   const struct skiff_request *request, struct skiff_span *span)
{
	u32 offset = (transport->requester.acked_psn - request->first_psn) << transport->mtu_shift;
	bool atomic = span->op == SKIFF_OP_ATOMIC_ACK;
	u32 length = atomic ? sizeof(span->original) : span->length;
	struct skiff_carry *carry = &transport->recovery->response_carry;
	const struct skiff_sge *list = request->wqe.sge;
	struct skiff_sge result;

	if (!answers(transport, request, span, offset)) {
		skiff_requester_fail(transport, IB_WC_BAD_RESP_ERR);
		return false;
	}
	if (request->op == SKIFF_OP_TYPED_ATOMIC) {
		result = (struct skiff_sge){ request->wqe.remote.typed.result_addr, length,
					     request->wqe.remote.typed.result_lkey };
		list = &result;
	}
	if (!offset)
		carry->length = 0;
	offset -= carry->length;
	if (!skiff_open_local(&transport->scope, list, offset, carry->length + length,
			      IB_ACCESS_LOCAL_WRITE, &turn->cursor, turn->target)) {
		if (!skiff_await_target(transport, list, offset,
					request->op == SKIFF_OP_READ ? request->length - offset :
								       length))
			skiff_requester_fail(transport, IB_WC_LOC_PROT_ERR);
		return false;
	}
	if (atomic)
		skiff_cursor_write(&turn->cursor, &span->original, length);
	else if (request->packets == 1)
		skiff_cursor_drain(&turn->cursor, &span->payload, length);
	else
		skiff_cursor_copy_part(&turn->cursor, &span->payload, length, carry,
				       offset + carry->length + length == request->length);
	return true;
}

static u32 unwrap(const struct skiff_requester *requester, u32 psn)
{
	return requester->acked_psn + skiff_psn_distance(psn, requester->acked_psn);
}

/* Returns false, with the span as it was, if an earlier response is missing. */
static bool take_response(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request;
	u32 end = psn + span->packets;

	if (skiff_before(psn, requester->acked_psn))
		skiff_span_skip(span, requester->acked_psn - psn);
	else if (!acknowledge(transport, psn))
		return false;

	request = skiff_request_at(requester, requester->head);
	if (!place_response(transport, turn, request, span))
		return true;

	/* After a rewind it counts as awaited only if it has been sent again. */
	if (end == skiff_read_chunk_end(transport, request, requester->acked_psn) &&
	    !skiff_before(requester->next_psn, end))
		requester->awaited--;
	make_progress(transport, end);
	return true;
}

static noinline enum skiff_sign receive_response(struct skiff_transport *transport,
						 struct skiff_turn *turn, struct skiff_span *span,
						 u32 psn)
{
	if (take_response(transport, turn, span, psn) || skiff_repair_keep(transport, span))
		return SKIFF_SIGN_NONE;
	return SKIFF_SIGN_LOSS;
}

/* Takes the early responses whose turn has come, and decides what to resend. */
static noinline void recover(struct skiff_transport *transport, struct skiff_turn *turn,
			     enum skiff_sign sign, u32 old_acked_psn)
{
	struct skiff_stash *stash = &transport->recovery->responses;
	struct skiff_requester *requester = &transport->requester;

	while (stash->first && skiff_state(transport) != IB_QPS_ERR) {
		struct skiff_span *span = &stash->first->span;
		u32 psn = unwrap(requester, span->psn);

		if (!skiff_before(psn, requester->acked_psn) &&
		    skiff_before(psn, requester->high_psn) &&
		    !take_response(transport, turn, span, psn))
			break;
		/* A wait for pages empties it. */
		if (stash->first)
			skiff_stash_drop_first(transport, stash);
	}
	if (skiff_state(transport) != IB_QPS_ERR)
		skiff_repair_update(transport, sign, requester->acked_psn != old_acked_psn);
}

/* A switch has marked a packet of this connection. */
void skiff_requester_congested(struct skiff_transport *transport)
{
	enum ib_qp_state state = skiff_state(transport);

	if (!skiff_is_reliable(transport) || (state != IB_QPS_RTS && state != IB_QPS_SQD))
		return;
	skiff_congestion_marked(transport);
	/* The queue is real, whatever becomes of a repair. */
	transport->recovery->repair.may_undo = false;
	transport->recovery->doubt.may_undo = false;
}

void skiff_requester_receive(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 acked_psn = requester->acked_psn, psn = unwrap(requester, span->psn);
	enum skiff_sign sign;

	if (!skiff_span_admit(transport, span))
		return;
	if (unlikely(span->op == SKIFF_OP_CNP)) {
		skiff_count(transport->counters, SKIFF_RCVD_CNPS, 1);
		skiff_requester_congested(transport);
		return;
	}
	if (!skiff_before(acked_psn, psn + span->packets) ||
	    !skiff_before(psn, requester->high_psn) || !skiff_requester_waits(transport)) {
		skiff_drop(transport, SKIFF_DROP_STALE_RESPONSE, span->packets);
		if (!(span->syndrome & SKIFF_SYNDROME_KIND) && skiff_before(psn, acked_psn))
			skiff_timeouts_answered_again(transport, psn);
		return;
	}

	if (span->op != SKIFF_OP_ACK)
		sign = receive_response(transport, turn, span, psn);
	else if (span->syndrome & SKIFF_SYNDROME_KIND)
		sign = receive_nak(transport, psn, span->syndrome);
	else
		sign = acknowledge(transport, psn + 1) ? SKIFF_SIGN_ACK : SKIFF_SIGN_LOSS;
	if (unlikely(sign == SKIFF_SIGN_LOSS || requester->repair_state))
		recover(transport, turn, sign, acked_psn);
}
