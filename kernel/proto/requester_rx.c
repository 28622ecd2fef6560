// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The reliable requester's receiving side: takes ACKs, NAKs, responses and CNPs. */

#include "proto/requester.h"

#define RNR_RETRY_FOREVER 7
#define RNR_TIMER_UNIT_NS 10000U
#define RNR_BACKOFF_BASE_NS 16000U
#define RNR_BACKOFF_STEPS 8

/* How long to wait for the pages of a response's buffer, should no wake-up come. */
#define TARGET_WAIT_NS 100000000

/* In units of 10 us the codes mean 65536, 1, 2, and then 3, 4, 6, 8, 12, 16 and so on. */
static u32 rnr_timer_ns(u8 code)
{
	if (code == 1)
		return RNR_TIMER_UNIT_NS;
	code = code ?: 32;
	return RNR_TIMER_UNIT_NS * ((2 + code % 2) << (code / 2 - 1));
}

/* The packet that was being timed has been answered. */
static noinline void sample_rtt(struct skiff_transport *transport)
{
	struct skiff_feedback *feedback = &transport->recovery->share.feedback;

	transport->requester.timing = false;
	feedback->bits |= SKIFF_FEEDBACK_RTT;
	feedback->sent_at = transport->recovery->timed_at;
	feedback->rtt_ns = skiff_rtt_sample(skiff_cb_now(transport) - feedback->sent_at);
}

/* Moves acked_psn forward to @psn. */
static void make_progress(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	u32 packets = psn - requester->acked_psn;
	bool overtakes = skiff_before(requester->next_psn, psn);

	requester->acked_psn = psn;
	/* The answer to an earlier attempt may overtake the one under way. */
	if (overtakes)
		requester->next_psn = psn;
	requester->unsolicited = min_t(u32, requester->unsolicited, requester->next_psn - psn);
	requester->retries = 0;
	requester->rnr_retries = 0;
	requester->restart_timer = true;
	transport->recovery->share.acked += packets;
	if (requester->timing && !skiff_before(psn, transport->recovery->timed_psn))
		sample_rtt(transport);
	/* After a wait, the QP's own window doubles in each round trip. */
	if (unlikely(requester->window < skiff_full_window(transport)))
		requester->window =
			min(max(requester->window, 1U) + packets, skiff_full_window(transport));
	skiff_requester_retire(transport);
	if (unlikely(transport->recovery->undo.state))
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

/* Stops sending for @delay_ns, and then starts again from the oldest packet. */
static void back_off(struct skiff_transport *transport, u32 delay_ns)
{
	skiff_rtx_rewind(transport);
	transport->requester.window = 0;
	transport->recovery->rnr_delay_ns = delay_ns;
	transport->recovery->rtx.probes = 0;
	transport->recovery->undo.state = SKIFF_UNDO_NONE;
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
	back_off(transport, delay);
	requester->retries = 0;
}

static noinline enum skiff_sign receive_nak(struct skiff_transport *transport,
					    struct skiff_span *span, u32 psn)
{
	u8 syndrome = span->syndrome;

	if (!acknowledge(transport, psn))
		return SKIFF_SIGN_LOSS;

	switch (syndrome) {
	case SKIFF_RNR_NAK ... SKIFF_RNR_NAK | SKIFF_SYNDROME_VALUE:
		receive_rnr_nak(transport, syndrome & SKIFF_SYNDROME_VALUE);
		break;
	case SKIFF_NAK_SEQUENCE:
		skiff_stat_add(transport->stats, SKIFF_RCVD_SEQ_ERR, 1);
		if (span->length && !transport->recovery->responses.first &&
		    skiff_sack_receive(transport, span))
			return SKIFF_SIGN_GAPS;
		return SKIFF_SIGN_LOSS;
	case SKIFF_NAK_INVALID_REQUEST:
		skiff_requester_fail(transport, IB_WC_REM_INV_REQ_ERR);
		break;
	case SKIFF_NAK_ACCESS:
		skiff_requester_fail(transport, IB_WC_REM_ACCESS_ERR);
		break;
	case SKIFF_NAK_OPERATION:
		skiff_requester_fail(transport, IB_WC_REM_OP_ERR);
		break;
	default:
		skiff_requester_fail(transport, IB_WC_BAD_RESP_ERR);
	}
	return SKIFF_SIGN_NONE;
}

/* Whether a response at acked_psn is of the kind and size that the oldest request awaits. */
static bool answers(const struct skiff_transport *transport, const struct skiff_request *request,
		    const struct skiff_span *span, u32 offset)
{
	u32 psn = transport->requester.acked_psn;

	if ((span->syndrome & SKIFF_SYNDROME_KIND) ||
	    span->op != skiff_operations[request->op].response)
		return false;
	if (span->op == SKIFF_OP_ATOMIC_ACK)
		return true;
	if (request->op != SKIFF_OP_READ)
		return span->packets == 1 && span->length == request->result.length;
	return skiff_span_fits_mtu(transport, span) &&
	       span->packets <= skiff_read_chunk_end(transport, request, psn) - psn &&
	       span->length == min(request->length - offset, span->packets << transport->mtu_shift);
}

/*
 * The buffer for a response cannot be written. If its pages are only absent, the response is
 * dropped and asked for again, as after an RNR wait. Otherwise the request fails.
 */
static void handle_bad_target(struct skiff_transport *transport, const struct ib_sge *list,
			      u32 offset, u32 length)
{
	enum skiff_page_in page_in = skiff_page_in(transport, SKIFF_REQUESTER, list, offset, length,
						   IB_ACCESS_LOCAL_WRITE);

	if (!page_in) {
		skiff_requester_fail(transport, IB_WC_LOC_PROT_ERR);
		return;
	}
	back_off(transport,
		 page_in == SKIFF_PAGE_IN_RETRY ? TARGET_WAIT_NS / 1000 : TARGET_WAIT_NS);
	transport->requester.awaits_target = true;
}

/* The requester's page fault is over, whether or not it succeeded. The caller then runs the QP. */
void skiff_requester_paged_in(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	if (requester->awaits_target && !requester->window) {
		requester->window = 1;
		requester->restart_timer = true;
	}
	requester->awaits_target = false;
}

/* Returns whether it has been placed. If not, the request has failed or is to be sent again. */
static bool place_response(struct skiff_transport *transport, struct skiff_run *run,
			   const struct skiff_request *request, struct skiff_span *span)
{
	u32 offset = (transport->requester.acked_psn - request->first_psn) << transport->mtu_shift;
	bool atomic = span->op == SKIFF_OP_ATOMIC_ACK;
	u32 length = atomic ? sizeof(span->original) : span->length;
	struct skiff_carry *carry = &transport->recovery->response_carry;
	bool read = request->op == SKIFF_OP_READ;
	const struct ib_sge *list = read || atomic ? request->sge : &request->result;

	if (!answers(transport, request, span, offset)) {
		skiff_requester_fail(transport, IB_WC_BAD_RESP_ERR);
		return false;
	}
	if (!offset)
		carry->length = 0;
	offset -= carry->length;
	if (!skiff_open_local(&transport->pd_ctx, list, offset, carry->length + length,
			      IB_ACCESS_LOCAL_WRITE, &run->cursor, run->target)) {
		handle_bad_target(transport, list, offset,
				  read ? request->length - offset : length);
		return false;
	}
	if (atomic)
		skiff_cursor_write(&run->cursor, &span->original, length);
	else if (request->packets == 1)
		skiff_cursor_drain(&run->cursor, &span->payload, length);
	else
		skiff_cursor_copy_part(&run->cursor, &span->payload, length, carry,
				       offset + carry->length + length == request->length);
	return true;
}

/* Extends a 24-bit PSN from the wire to the requester's 32 bits. */
static u32 unwrap(const struct skiff_requester *requester, u32 psn)
{
	return requester->acked_psn + skiff_psn_distance(psn, requester->acked_psn);
}

/* Returns false, with the span as it was, if an earlier response is missing. */
static bool take_response(struct skiff_transport *transport, struct skiff_run *run,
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
	if (!place_response(transport, run, request, span))
		return true;

	/* After a rewind it counts as awaited only if it has been sent again. */
	if (end == skiff_read_chunk_end(transport, request, requester->acked_psn) &&
	    !skiff_before(requester->next_psn, end))
		requester->awaited--;
	make_progress(transport, end);
	return true;
}

static noinline enum skiff_sign receive_response(struct skiff_transport *transport,
						 struct skiff_run *run, struct skiff_span *span,
						 u32 psn)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->responses;
	struct skiff_requester *requester = &transport->requester;

	if (take_response(transport, run, span, psn))
		return SKIFF_SIGN_NONE;

	/* It has overtaken another response, which may still come. */
	transport->recovery->rtx.until_psn = requester->high_psn;
	if (!requester->rtx_state)
		requester->rtx_state = SKIFF_RTX_DISORDER;
	if (!skiff_ooo_add(transport, ooo, requester->acked_psn, span) || skiff_ooo_shows_loss(ooo))
		return SKIFF_SIGN_LOSS;
	return SKIFF_SIGN_NONE;
}

/* Takes the out-of-order responses that are now in order, and decides what to resend. */
static noinline void recover(struct skiff_transport *transport, struct skiff_run *run,
			     enum skiff_sign sign, u32 old_acked_psn)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->responses;
	struct skiff_requester *requester = &transport->requester;

	while (ooo->first && skiff_state(transport) != IB_QPS_ERR) {
		struct skiff_span *span = &ooo->first->span;
		u32 psn = unwrap(requester, span->psn);

		if (!skiff_before(psn, requester->acked_psn) &&
		    skiff_before(psn, requester->high_psn) &&
		    !take_response(transport, run, span, psn))
			break;
		/* Taking the response may have begun a wait for pages, which empties the queue. */
		if (ooo->first)
			skiff_ooo_drop_first(transport, ooo);
	}
	if (skiff_state(transport) != IB_QPS_ERR)
		skiff_rtx_update(transport, sign, requester->acked_psn != old_acked_psn);
}

/* A switch has marked a packet of this connection. */
void skiff_requester_congested(struct skiff_transport *transport)
{
	enum ib_qp_state state = skiff_state(transport);

	if (!skiff_is_reliable(transport) || (state != IB_QPS_RTS && state != IB_QPS_SQD))
		return;
	skiff_congestion_cut(transport, SKIFF_FEEDBACK_MARK);
	/* A mark proves congestion, so the cut stands even if a resend proves needless. */
	transport->recovery->rtx.may_undo = false;
	transport->recovery->undo.may_undo = false;
}

void skiff_requester_receive(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 acked_psn = requester->acked_psn, psn = unwrap(requester, span->psn);
	enum skiff_sign sign;

	if (!skiff_span_admit(transport, span))
		return;
	if (unlikely(span->op == SKIFF_OP_CNP)) {
		skiff_stat_add(transport->stats, SKIFF_RCVD_CNPS, 1);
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
		sign = receive_response(transport, run, span, psn);
	else if (span->syndrome & SKIFF_SYNDROME_KIND)
		sign = receive_nak(transport, span, psn);
	else
		sign = acknowledge(transport, psn + 1) ? SKIFF_SIGN_ACK : SKIFF_SIGN_LOSS;
	if (unlikely(sign >= SKIFF_SIGN_LOSS || requester->rtx_state))
		recover(transport, run, sign, acked_psn);
}
