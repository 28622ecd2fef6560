// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The responder's receiving side: keeps arriving requests in sequence, hands each to whatever
 * executes it, and deals with those that cannot be executed.
 */

#include "proto/private.h"

/*
 * The RNR timer code for 0.64 ms. A page fault uses it if the QP's min_rnr_timer is 0, which stands
 * for 655 ms and would stall the peer for far longer than a fault takes.
 */
#define FAULT_RNR_TIMER 12

/* Makes a sequence NAK due, which asks the peer to send again from the PSN that is expected. */
static void report_gap(struct skiff_responder *responder)
{
	responder->syndrome = SKIFF_NAK_SEQUENCE;
	responder->gap = SKIFF_GAP_REPORTED;
}

/*
 * Refuses the request that was expected next. A reliable QP asks for it again if @cause will pass,
 * and otherwise fails. An unreliable QP only drops the message.
 */
void skiff_responder_reject(struct skiff_transport *transport, enum skiff_op op,
			    enum skiff_cause cause)
{
	struct skiff_responder *responder = &transport->responder;
	bool key = skiff_cause_is_key(cause), absent = cause == SKIFF_CAUSE_ABSENT;

	/* The observer hears of a failed SEND when its receive completes. */
	if (cause != SKIFF_CAUSE_LATER && !absent && op != SKIFF_OP_SEND)
		skiff_observe(transport, SKIFF_RESPONDER, op, true, 0);
	if (!skiff_is_reliable(transport)) {
		enum skiff_stat reason = key ? SKIFF_DROP_NO_ACCESS : SKIFF_DROP_MALFORMED;

		skiff_drop(transport, absent ? SKIFF_DROP_ABSENT_PAGE : reason, 1);
		responder->message = SKIFF_OP_NONE;
		transport->recovery->history.responder = (struct skiff_failure){};
	} else if (absent) {
		responder->syndrome = SKIFF_RNR_NAK | (responder->rnr_timer ?: FAULT_RNR_TIMER);
		responder->gap = SKIFF_GAP_NOT_READY;
	} else if (cause == SKIFF_CAUSE_LATER) {
		/* The NAK follows the responses that are due, so the retry comes after them. */
		report_gap(responder);
	} else {
		enum ib_wc_status status = key ? IB_WC_LOC_ACCESS_ERR : IB_WC_REM_INV_REQ_ERR;

		skiff_responder_fail(transport, responder->psn,
				     key ? SKIFF_NAK_ACCESS : SKIFF_NAK_INVALID_REQUEST,
				     responder->recv_op ? status : IB_WC_SUCCESS, cause);
	}
}

/* Keeps a span that has overtaken the one that is expected, and decides whether to NAK the gap. */
static void queue_out_of_order(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->requests;
	struct skiff_responder *responder = &transport->responder;
	bool kept;

	skiff_stat_add(transport->stats, SKIFF_OUT_OF_SEQ_REQUEST, span->packets);
	if (responder->gap == SKIFF_GAP_NOT_READY)
		return;
	/*
	 * Until one packet has come in sequence, these may be retries from an earlier connection.
	 */
	kept = responder->established && skiff_ooo_add(transport, ooo, responder->psn, span);
	if (responder->gap == SKIFF_GAP_REPORTED)
		return;
	if (!kept || skiff_ooo_shows_loss(ooo))
		report_gap(responder);
	else
		responder->gap = SKIFF_GAP_OPEN;
}

/*
 * The PSN that follows the last SEND or WRITE executed. Any READs and atomics since then are left
 * out, because rxe would take an ACK with the PSN of one of those for its response.
 */
static u32 ack_limit(const struct skiff_responder *responder)
{
	u32 psn = responder->psn;

	for (u32 age = 1; age <= responder->resources_kept; age++) {
		const struct skiff_resp_resource *resource =
			skiff_resource_at(responder, responder->resource_tail - age);

		if (resource->first_psn + resource->packets != psn)
			break;
		psn = resource->first_psn;
	}
	return psn;
}

/*
 * A lone duplicate is a probe, so its ACK covers all that has been executed. Consecutive duplicates
 * come from a peer that is going back N, and each is acknowledged only up to its own PSN: otherwise
 * rxe would complete a request that it is still retransmitting.
 */
static void acknowledge_duplicate(struct skiff_responder *responder, const struct skiff_span *span)
{
	u32 end = span->psn + span->packets, reached;

	if (!(span->flags & SKIFF_ACK_REQUEST) || responder->syndrome == SKIFF_ACK ||
	    (responder->syndrome & SKIFF_SYNDROME_KIND))
		return;
	reached = ack_limit(responder);
	if (skiff_psn_distance(span->psn, responder->resent_psn) &&
	    skiff_psn_distance(reached, end) > 0)
		end = reached;
	if (!responder->syndrome || skiff_psn_distance(end, responder->answer_psn) > 0)
		responder->answer_psn = end - 1;
	responder->syndrome = SKIFF_ACK_DUPLICATE;
}

/*
 * Deals with a span that starts @distance packets after the PSN that is expected, or before it if
 * that is negative. Returns whether a part of the span is new and can be executed now.
 */
static bool resequence_reliable(struct skiff_transport *transport, struct skiff_span *span,
				s32 distance)
{
	struct skiff_responder *responder = &transport->responder;
	u32 seen = -distance;

	if (distance > 0) {
		queue_out_of_order(transport, span);
		return false;
	}

	skiff_stat_add(transport->stats, SKIFF_DUPLICATE_REQUEST, min(seen, span->packets));
	if (skiff_op_awaits_response(span->op)) {
		skiff_repeat_rd_atomic(transport, span);
		return false;
	}
	if (seen >= span->packets) {
		acknowledge_duplicate(responder, span);
		responder->resent_psn = span->psn + span->packets;
		return false;
	}
	skiff_span_skip(span, seen);
	return true;
}

/*
 * UC has no retransmission, so a gap loses the message that it falls in, and the first packet of
 * any message sets the PSN afresh. Returns whether the span is to be executed.
 */
static bool resequence_unreliable(struct skiff_transport *transport, const struct skiff_span *span,
				  s32 distance)
{
	struct skiff_responder *responder = &transport->responder;

	if (distance || (span->flags & SKIFF_FIRST))
		responder->message = SKIFF_OP_NONE;
	if (responder->message || (span->flags & SKIFF_FIRST)) {
		responder->psn = span->psn;
		return true;
	}
	skiff_stat_add(transport->stats, SKIFF_OUT_OF_SEQ_REQUEST, span->packets);
	return false;
}

static __always_inline void execute(struct skiff_transport *transport, struct skiff_run *run,
				    struct skiff_span *span)
{
	enum skiff_op continues = span->flags & SKIFF_FIRST ? SKIFF_OP_NONE : span->op;

	if (unlikely(transport->responder.message != continues))
		skiff_responder_reject(transport, span->op, SKIFF_CAUSE_BAD_SEQUENCE);
	else if (unlikely(!skiff_span_fits_mtu(transport, span)))
		skiff_responder_reject(transport, span->op, SKIFF_CAUSE_BAD_MTU);
	else if (span->op == SKIFF_OP_WRITE)
		skiff_place_write(transport, run, span);
	else if (span->op == SKIFF_OP_SEND)
		skiff_place_send(transport, run, span);
	else
		skiff_accept_rd_atomic(transport, span);
}

/*
 * An XRC request has the rights of the PD of the SRQ that it names. Switches the responder to that
 * PD, and returns whether the SRQ exists.
 */
bool skiff_responder_select_srq(struct skiff_transport *transport, u32 srqn)
{
	const void *pd = transport->responder.source->find_pd(transport, srqn);

	/*
	 * Without an SRQ no key may match. NULL will not do, as an MR that is being changed has
	 * that for its PD, so the transport's own address stands in.
	 */
	transport->responder.recv_pd_ctx.pd = pd ?: transport;
	transport->pd_ctx.pd = pd ?: transport;
	return pd;
}

static void execute_with_pd(struct skiff_transport *transport, struct skiff_run *run,
			    struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	if (responder->source->find_pd) {
		/* The SRQ cannot change within a message, or while one of its receives is held. */
		if ((span->flags & SKIFF_FIRST) && !responder->message && !responder->recv_op)
			responder->srqn = span->srqn;
		if (span->srqn != responder->srqn ||
		    !skiff_responder_select_srq(transport, span->srqn)) {
			skiff_responder_reject(transport, span->op, SKIFF_CAUSE_NO_SRQ);
			return;
		}
	}
	execute(transport, run, span);
}

/* Executes the queued out-of-order requests that are now in sequence, and drops stale ones. */
static void catch_up(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_ooo_queue *ooo = &transport->recovery->requests;
	struct skiff_responder *responder = &transport->responder;
	u64 now = ooo->first ? skiff_cb_now(transport) : 0;

	for (; ooo->first; skiff_ooo_drop_first(transport, ooo)) {
		s32 distance = skiff_psn_distance(ooo->first->span.psn, responder->psn);

		if (distance < 0 || responder->gap || !skiff_state_receives(skiff_state(transport)))
			continue;
		if (distance > 0)
			break;
		/*
		 * Two kinds are asked for again and not executed. One that has outlived a late
		 * expiry timer may be from a connection that its sender has since reset. A READ or
		 * atomic that finds no free resource is not the peer's fault: had the requests come
		 * in order, the earlier responses would have left by now.
		 */
		if (now > ooo->first->arrived_at + SKIFF_OOO_LIFETIME_NS ||
		    (skiff_op_awaits_response(ooo->first->span.op) &&
		     !skiff_resource_is_free(responder)))
			report_gap(responder);
		else
			execute_with_pd(transport, run, &ooo->first->span);
	}
	if (!ooo->first)
		return;

	/*
	 * Another gap remains. A plain ACK would tell the requester that nothing has come past it.
	 */
	if (skiff_responder_owes(transport) && skiff_ooo_shows_loss(ooo))
		report_gap(responder);
	else
		responder->gap = SKIFF_GAP_OPEN;
}

/* The slow path, for everything but the expected span on an established RC connection. */
static noinline void resequence(struct skiff_transport *transport, struct skiff_run *run,
				struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	s32 distance = skiff_psn_distance(span->psn, responder->psn);

	if (transport->service == SKIFF_UD) {
		skiff_place_datagram(transport, run, span);
		return;
	}
	/* An XRC send QP has no responder resources, and accepts no requests. */
	if (skiff_is_reliable(transport) && !responder->resources) {
		skiff_drop(transport, SKIFF_DROP_MALFORMED, span->packets);
		return;
	}
	if (transport->service == SKIFF_UC ?
		    !resequence_unreliable(transport, span, distance) :
		    distance && !resequence_reliable(transport, span, distance))
		return;

	/* The missing packet has come, so a NAK for it that has not left yet becomes an ACK. */
	if (responder->gap && (responder->syndrome & SKIFF_SYNDROME_KIND))
		responder->syndrome = SKIFF_ACK;
	if (responder->gap)
		responder->resent_psn = span->psn + span->packets;
	responder->gap = SKIFF_GAP_NONE;
	if (!responder->established && skiff_state(transport) == IB_QPS_RTR)
		skiff_cb_event(transport, IB_EVENT_COMM_EST);
	responder->established = true;
	execute_with_pd(transport, run, span);
	catch_up(transport, run);
}

/*
 * Executes, queues or drops a span of requests, and may change @span in doing so. Afterwards
 * skiff_responder_next() may have something to send.
 */
void skiff_responder_receive(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_span *span)
{
	const struct skiff_responder *responder = &transport->responder;

	if (!skiff_span_admit(transport, span))
		return;
	if (likely(transport->service == SKIFF_RC &&
		   !skiff_psn_distance(span->psn, responder->psn) && !responder->gap &&
		   responder->established))
		execute(transport, run, span);
	else
		resequence(transport, run, span);
}

/*
 * A skiff peer has sent all that comes before @psn, and asks for an ACK. Unlike a RoCE peer, it is
 * told of a gap as often as it asks, since each selective ACK has news of the packets beyond.
 */
void skiff_responder_report(struct skiff_transport *transport, u32 psn)
{
	struct skiff_responder *responder = &transport->responder;

	if (!responder->resources || responder->failed || responder->gap == SKIFF_GAP_NOT_READY)
		return;
	if (skiff_psn_distance(psn, responder->psn) > 0 ||
	    skiff_ooo_shows_loss(&transport->recovery->requests))
		report_gap(responder);
	else if (!responder->syndrome)
		responder->syndrome = SKIFF_ACK;
}

/*
 * For a QP in the error state: flushes the receive in use, and cancels the answers that are due. If
 * the responder caused the error they still go out, so that the peer gets the NAK.
 */
void skiff_responder_flush(struct skiff_transport *transport)
{
	struct skiff_responder *responder = &transport->responder;

	if (!responder->failed) {
		responder->syndrome = 0;
		responder->resource_next = responder->resource_tail;
	}
	if (responder->recv_op)
		skiff_abort_recv(transport, IB_WC_WR_FLUSH_ERR);
}
