// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Retransmission. Standard packets tell only where the first gap is. So the requester fills that
 * gap alone, and learns the rest from the answer:
 *
 *   it reaches further      the responder had kept what followed, and all goes on
 *   a NAK for the next      the gap is longer, so the next retransmission is too
 *   an ACK for just that    the responder dropped what followed, as rxe does: go back N
 *
 * A skiff peer lists all its gaps instead, and sack.c keeps track of those.
 *
 * When no answer comes, a probe sends one packet again. None of this spends a retry.
 */

#include "proto/requester.h"

#define GAP_GROWTH 4
#define CAUTIOUS_PROBES 6
#define LARGE_FLIGHT 256
#define LARGE_FLIGHT_ROUNDS 2
/* No ACKs pace the first packets after going back, and a queue may have no room for more. */
#define RESTART_WINDOW 16

static void note_resend(struct skiff_transport *transport, enum skiff_stat reason)
{
	skiff_note_retry(transport, reason, &transport->recovery->history.resends);
}

static void enter(struct skiff_transport *transport, enum skiff_rtx_state state)
{
	transport->requester.rtx_state = state;
	transport->requester.rtx_due = false;
	transport->recovery->rtx.poll = false;
}

void skiff_rtx_reset(struct skiff_transport *transport)
{
	enter(transport, SKIFF_RTX_OPEN);
	transport->recovery->rtx.rounds = 0;
	skiff_ooo_clear(transport, &transport->recovery->responses);
}

/* All that is in flight will be sent again, as the window allows. */
void skiff_rtx_rewind(struct skiff_transport *transport)
{
	skiff_rtx_reset(transport);
	skiff_requester_seek(transport, transport->requester.acked_psn);
	transport->requester.restart_timer = true;
	transport->recovery->share.presumed_lost = false;
}

static void go_back(struct skiff_transport *transport)
{
	note_resend(transport, SKIFF_COMPLETER_RETRY_ERR);
	skiff_congestion_cut(transport, SKIFF_FEEDBACK_LOSS);
	if (!READ_ONCE(skiff_congestion_of(transport)->interval_ns))
		transport->requester.window =
			min_t(u32, transport->requester.window, RESTART_WINDOW);
	skiff_rtx_rewind(transport);
	enter(transport, SKIFF_RTX_DISORDER);
}

static void resend_oldest(struct skiff_transport *transport, enum skiff_rtx_state state,
			  u32 packets)
{
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	struct skiff_requester *requester = &transport->requester;

	rtx->start_psn = requester->acked_psn;
	rtx->next_psn = requester->acked_psn;
	rtx->end_psn = requester->acked_psn + packets;
	rtx->until_psn = requester->high_psn;
	rtx->next = requester->head;
	rtx->sent_at = 0;
	rtx->timed = false;
	rtx->may_undo = false;
	rtx->late = false;
	rtx->poll = false;
	requester->rtx_state = state;
	requester->rtx_due = true;
	/* The timed packet's ACK would now include the time that the retransmission takes. */
	requester->timing = false;
}

/* The request that holds @psn, which is in flight and not before the one last found. */
static const struct skiff_request *find_request(struct skiff_transport *transport, u32 psn)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_rtx *rtx = &transport->recovery->rtx;

	if (skiff_before(rtx->next, requester->head))
		rtx->next = requester->head;
	while (!skiff_before(psn, skiff_request_end(skiff_request_at(requester, rtx->next))))
		rtx->next++;
	return skiff_request_at(requester, rtx->next);
}

/*
 * Whether so much is in flight that a round trip for each gap would soon take longer than to send
 * it all again. Not if the round trip is mostly spent in a queue, which that would only lengthen.
 */
static bool is_large_flight(const struct skiff_transport *transport)
{
	const struct skiff_round_trip *trip = &skiff_congestion_of(transport)->round_trip;

	return transport->requester.next_psn - transport->requester.acked_psn > LARGE_FLIGHT &&
	       READ_ONCE(trip->mean_ns) / 2 < READ_ONCE(trip->least_ns);
}

/*
 * Guesses how many packets are missing. The guess grows while gaps follow closely on each other, as
 * they would otherwise take a round trip each.
 */
static u32 guess_gap(const struct skiff_transport *transport)
{
	const struct skiff_rtx *rtx = &transport->recovery->rtx;
	const struct skiff_requester *requester = &transport->requester;
	u32 last = rtx->end_psn - rtx->start_psn;
	u32 in_flight = requester->next_psn - requester->acked_psn;

	/* A queue that overflows drops whole bursts, and a few packets too many cost little. */
	if (is_large_flight(transport))
		return in_flight / (rtx->rounds > 1 ? 8 : 32);

	if (requester->rtx_state == SKIFF_RTX_PARTIAL_ACK)
		return GAP_GROWTH * last;
	if (requester->rtx_state && last &&
	    requester->acked_psn - rtx->start_psn < GAP_GROWTH * last)
		return 2 * last;
	return 1;
}

static void fast_retransmit(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_ooo_packet *packet = transport->recovery->responses.first;
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	u32 in_flight = requester->next_psn - requester->acked_psn, packets;
	u32 window = READ_ONCE(skiff_congestion_of(transport)->window);
	bool cuts;

	if (!in_flight ||
	    (requester->rtx_state == SKIFF_RTX_RECOVERY && requester->acked_psn == rtx->start_psn))
		return;

	if (is_large_flight(transport)) {
		if (!rtx->rounds || !skiff_before(requester->acked_psn, rtx->flight_psn)) {
			rtx->rounds = 0;
			rtx->flight_psn = requester->next_psn;
		}
		if (rtx->rounds++ == LARGE_FLIGHT_ROUNDS) {
			go_back(transport);
			return;
		}
	}

	packets = packet ? skiff_psn_distance(packet->span.psn, requester->acked_psn) :
			   guess_gap(transport);
	note_resend(transport, SKIFF_COMPLETER_RETRY_ERR);
	/* The cut takes effect only when the QP is next admitted, so allow for the deepest. */
	cuts = skiff_congestion_cut(transport, SKIFF_FEEDBACK_LOSS);
	window = min(requester->window, cuts ? DIV_ROUND_UP(window, 2) : window);
	resend_oldest(transport, SKIFF_RTX_RECOVERY, min3(packets, in_flight, window));
	rtx->may_undo = cuts;
	rtx->timed = true;
}

/*
 * A retransmission has been answered. If that took well under a round trip, the answer is to the
 * original packet, which was only late.
 */
static void time_retransmit(struct skiff_transport *transport)
{
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	u64 elapsed = skiff_cb_now(transport) - rtx->sent_at;

	rtx->timed = false;
	/* The direct carrier answers within the same run, before the time has been noted. */
	if (rtx->restart_probe)
		return;
	rtx->late = !rtx->sent_at || skiff_congestion_too_soon(transport, elapsed);
	if (!rtx->late) {
		transport->recovery->share.feedback.bits |= SKIFF_FEEDBACK_RTX_RTT;
		transport->recovery->share.feedback.rtx_rtt_ns = skiff_rtt_sample(elapsed);
	} else if (rtx->may_undo) {
		skiff_congestion_undo_cut(transport);
	}
}

/* acked_psn has moved on during recovery. How far it has moved decides the next state. */
static void follow_progress(struct skiff_transport *transport, enum skiff_sign sign)
{
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	enum skiff_rtx_state state = transport->requester.rtx_state;
	u32 acked_psn = transport->requester.acked_psn;

	if ((state == SKIFF_RTX_RECOVERY || state == SKIFF_RTX_SELECTIVE) && rtx->timed)
		time_retransmit(transport);
	if (state == SKIFF_RTX_SELECTIVE && sign == SKIFF_SIGN_GAPS)
		return;
	if (state == SKIFF_RTX_SELECTIVE)
		skiff_sack_acknowledged(transport);

	if (!skiff_before(acked_psn, rtx->until_psn))
		skiff_rtx_reset(transport);
	else if (state == SKIFF_RTX_SELECTIVE && sign == SKIFF_SIGN_ACK && !rtx->late &&
		 skiff_sack_is_ahead(transport))
		go_back(transport);
	else if (state == SKIFF_RTX_SELECTIVE && sign != SKIFF_SIGN_LOSS &&
		 skiff_sack_is_ahead(transport))
		skiff_sack_advance(transport, acked_psn);
	else if (state < SKIFF_RTX_PROBE || skiff_before(rtx->end_psn, acked_psn))
		enter(transport, SKIFF_RTX_DISORDER);
	else if (acked_psn != rtx->end_psn)
		return;
	else if (state == SKIFF_RTX_RECOVERY && sign == SKIFF_SIGN_ACK && !rtx->late)
		go_back(transport);
	else
		enter(transport, SKIFF_RTX_PARTIAL_ACK);
}

/* The scoreboard is new or has changed. Makes the first gap due that has not been resent. */
static void resend_gaps(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	bool was_due = requester->rtx_due, cuts;

	if (requester->rtx_state != SKIFF_RTX_SELECTIVE) {
		resend_oldest(transport, SKIFF_RTX_SELECTIVE, 1);
		rtx->timed = true;
		was_due = false;
	}
	rtx->poll = false;
	rtx->until_psn = requester->high_psn;
	rtx->next = requester->head;
	skiff_sack_advance(transport, requester->acked_psn);
	if (was_due || !requester->rtx_due)
		return;
	note_resend(transport, SKIFF_COMPLETER_RETRY_ERR);
	cuts = skiff_congestion_cut(transport, SKIFF_FEEDBACK_LOSS);
	rtx->may_undo |= cuts;
}

/* Call it after each arrival that shows a loss, or that comes during recovery. */
void skiff_rtx_update(struct skiff_transport *transport, enum skiff_sign sign, bool progress)
{
	const struct skiff_requester *requester = &transport->requester;

	if (progress && requester->rtx_state)
		follow_progress(transport, sign);
	if (sign == SKIFF_SIGN_GAPS && skiff_sack_is_swamped(transport))
		go_back(transport);
	else if (sign == SKIFF_SIGN_GAPS)
		resend_gaps(transport);
	else if (sign == SKIFF_SIGN_LOSS || (requester->rtx_state != SKIFF_RTX_RECOVERY &&
					     skiff_ooo_shows_loss(&transport->recovery->responses)))
		fast_retransmit(transport);
}

/*
 * Makes a probe repeat the newest request, where the oldest is a READ. A repeated READ is executed
 * again, and a later request may have invalidated its key by then. That fails an rxe QP, as does an
 * empty WRITE in between. Without a sign of loss the first probes avoid that risk: the answer to
 * the newest request shows a gap too, unless a NAK was lost.
 */
static void aim_at_newest(struct skiff_transport *transport)
{
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	const struct skiff_requester *requester = &transport->requester;
	u32 psn = requester->next_psn - 1;
	const struct skiff_request *request = find_request(transport, psn);

	if (request->op == SKIFF_OP_READ) {
		u32 resized_psn = transport->recovery->read_chunks.psn;
		u32 into = (psn - request->first_psn) % skiff_read_chunk(transport, psn);

		psn -= skiff_before(psn, resized_psn) ? into : min(into, psn - resized_psn);
	}
	if (skiff_before(rtx->start_psn, psn)) {
		rtx->start_psn = psn;
		rtx->next_psn = psn;
		rtx->end_psn = psn + 1;
	}
}

/* The probe timeout has passed with no answer, so one packet is sent again to get one. */
void skiff_rtx_probe(struct skiff_transport *transport)
{
	enum skiff_rtx_state state = transport->requester.rtx_state;

	if (state == SKIFF_RTX_PARTIAL_ACK) {
		go_back(transport);
		return;
	}
	if (transport->recovery->rtx.probes < U8_MAX)
		transport->recovery->rtx.probes++;
	note_resend(transport, SKIFF_SENT_PROBES);
	resend_oldest(transport, max_t(u8, state, SKIFF_RTX_PROBE), 1);
	if (!skiff_congestion_seen(transport) &&
	    transport->recovery->rtx.probes <= CAUTIOUS_PROBES &&
	    find_request(transport, transport->requester.acked_psn)->op == SKIFF_OP_READ)
		aim_at_newest(transport);
}

/*
 * How many packets the next resent span covers. Part of a READ's chunk may be asked for only once a
 * later response shows that the responder has seen the whole request.
 */
static u32 packets_to_resend(const struct skiff_transport *transport, const struct skiff_run *run,
			     const struct skiff_request *request)
{
	const struct skiff_recovery *recovery = transport->recovery;
	u32 psn = recovery->rtx.next_psn, wanted = recovery->rtx.end_psn - psn, chunk;

	if (!skiff_op_awaits_response(request->op))
		return min(min(wanted, skiff_request_end(request) - psn),
			   min_t(u32, run->allowance, run->burst));
	chunk = skiff_read_chunk_end(transport, request, psn) - psn;
	if (!recovery->responses.first ||
	    skiff_psn_distance(recovery->responses.last->span.psn, psn) < 0)
		return chunk;
	return min(wanted, chunk);
}

/*
 * RoCE has no poll. If the format or the carrier has just changed, the newest packet goes again in
 * its place, which is of a SEND or a WRITE, as any other would have asked for an answer.
 */
static bool next_poll(struct skiff_transport *transport, struct skiff_run *run,
		      struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	const struct skiff_request *request;

	rtx->poll = false;
	requester->rtx_due = false;
	if (requester->next_psn == requester->acked_psn)
		return false;
	if (run->native) {
		skiff_span_begin(transport, span, SKIFF_OP_SEND, requester->next_psn);
		span->flags = SKIFF_ACK_REQUEST;
		span->srqn = 0;
		return true;
	}
	rtx->next = requester->head;
	request = find_request(transport, requester->next_psn - 1);
	rtx->next = requester->head;
	if (skiff_segment_message(transport, run, request, requester->next_psn - 1, 1, span,
				  false)) {
		span->flags |= SKIFF_ACK_REQUEST;
		return true;
	}
	/* Its memory is absent or gone. The usual way of sending knows what to do about that. */
	skiff_requester_seek(transport, requester->next_psn - 1);
	skiff_cb_wake(transport);
	return false;
}

/*
 * The responder queues a READ as one packet, so the PSNs of its response look like a gap. Steps
 * over such gaps, and returns whether anything is still due.
 */
static bool skip_responses(struct skiff_transport *transport)
{
	while (transport->requester.rtx_due) {
		u32 psn = transport->recovery->rtx.next_psn, end;
		const struct skiff_request *request = find_request(transport, psn);

		if (request->op != SKIFF_OP_READ || psn == request->first_psn ||
		    psn == transport->requester.acked_psn)
			return true;
		end = skiff_read_chunk_end(transport, request, psn - 1);
		if (end == psn)
			return true;
		skiff_sack_advance(transport, end);
	}
	return false;
}

/* Hands out the next span of a retransmission that is due. */
bool skiff_rtx_next(struct skiff_transport *transport, struct skiff_run *run,
		    struct skiff_span *span)
{
	struct skiff_rtx *rtx = &transport->recovery->rtx;
	struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request;
	bool selective = requester->rtx_state == SKIFF_RTX_SELECTIVE;
	u32 packets;

	if (rtx->poll)
		return next_poll(transport, run, span);
	if (selective && !skip_responses(transport))
		return false;
	if (skiff_before(rtx->next_psn, requester->acked_psn))
		rtx->next_psn = requester->acked_psn;
	request = find_request(transport, rtx->next_psn);
	packets = packets_to_resend(transport, run, request);
	rtx->restart_probe = true;
	if (skiff_op_awaits_response(request->op) ?
		    !skiff_segment_rd_atomic(transport, run, request, rtx->next_psn, packets,
					     span) :
		    !skiff_segment_message(transport, run, request, rtx->next_psn, packets, span,
					   false)) {
		/* Its memory is gone. That is an error only if the packet is really needed. */
		requester->rtx_due = false;
		if (selective || requester->rtx_state == SKIFF_RTX_RECOVERY)
			go_back(transport);
		return false;
	}

	run->request_budget -= SKIFF_SPAN_COST + (packets << transport->mtu_shift);
	run->allowance -= packets;
	rtx->next_psn += packets;
	if (!skiff_before(rtx->next_psn, rtx->end_psn)) {
		rtx->end_psn = rtx->next_psn;
		requester->rtx_due = false;
		span->flags |= SKIFF_ACK_REQUEST;
	}
	if (selective) {
		skiff_sack_advance(transport, rtx->next_psn);
		/* The window may open only with the next ACK. */
		if (run->allowance <= 0)
			span->flags |= SKIFF_ACK_REQUEST;
	}
	return true;
}
