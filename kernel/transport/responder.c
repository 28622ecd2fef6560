// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps arriving requests in sequence, and deals with those that cannot be executed. */

#include <linux/string.h>

#include "transport/responder.h"

/* 0.64 ms, for a page fault on a QP whose own timer is the 655 ms that 0 stands for. */
#define FAULT_RNR_TIMER 12

/* The host frees the replies. */
void skiff_responder_reset(struct skiff_transport *transport)
{
	u8 paging = skiff_paging_after_reset(transport->responder.paging);

	skiff_stash_clear(transport, &transport->recovery->requests);
	skiff_tagged_forget(transport);
	memset_startat(&transport->responder, 0, replies);
	transport->responder.paging = paging;
}

static void owe_fatal_nak(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak)
{
	struct skiff_responder *responder = &transport->responder;

	if (!skiff_is_reliable(transport))
		return;
	responder->failed = true;
	responder->syndrome = nak;
	responder->answer_psn = psn;
}

/*
 * Ends the connection over the packet at @psn. The client learns why from the receive in use, if
 * @recv_status is an error, and otherwise from an event.
 */
void skiff_responder_fail(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak,
			  enum ib_wc_status recv_status, enum skiff_cause cause)
{
	bool first = skiff_transport_fail(transport);

	skiff_blame_responder(transport, cause, recv_status);
	owe_fatal_nak(transport, psn, nak);

	if (recv_status)
		skiff_abort_recv(transport, recv_status);
	else if (first && nak == SKIFF_NAK_ACCESS)
		skiff_host_event(transport, IB_EVENT_QP_ACCESS_ERR);
	else if (first && nak == SKIFF_NAK_INVALID_REQUEST)
		skiff_host_event(transport, IB_EVENT_QP_REQ_ERR);
	else if (first)
		skiff_host_event(transport, IB_EVENT_QP_FATAL);
}

/*
 * The CQ had no room for a receive's completion. The program will never hear of that message, so
 * its sender must not be told that it has arrived. The NAK acknowledges those before it.
 */
void skiff_responder_overrun(struct skiff_transport *transport, const struct skiff_completion *lost)
{
	/* The state does not tell: the requester may have met the same full CQ a moment ago. */
	if (!transport->responder.failed && lost->status != IB_WC_WR_FLUSH_ERR)
		owe_fatal_nak(transport, transport->responder.psn, SKIFF_NAK_OPERATION);
	skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
}

static void report_gap(struct skiff_responder *responder)
{
	responder->syndrome = SKIFF_NAK_SEQUENCE;
	responder->gap = SKIFF_GAP_REPORTED;
}

static void wait_for_pages(struct skiff_transport *transport)
{
	struct skiff_responder *responder = &transport->responder;

	if (skiff_is_reliable(transport)) {
		responder->syndrome = SKIFF_RNR_NAK | (responder->rnr_timer ?: FAULT_RNR_TIMER);
		responder->gap = SKIFF_GAP_NOT_READY;
	} else {
		skiff_drop(transport, SKIFF_DROP_ABSENT_PAGE, 1);
		responder->message = SKIFF_OP_NONE;
	}
}

/* The request that was expected next is not executed. An unreliable QP just forgets its message. */
void skiff_responder_reject(struct skiff_transport *transport, enum skiff_op op,
			    enum skiff_cause cause)
{
	struct skiff_responder *responder = &transport->responder;
	enum skiff_counted kind = skiff_counted_as(op);
	bool key = skiff_cause_is_key(cause);

	if (cause == SKIFF_CAUSE_ABSENT) {
		wait_for_pages(transport);
		return;
	}
	/* A SEND's failure is counted with its receive. */
	if (cause != SKIFF_CAUSE_LATER && kind != SKIFF_COUNTED_SEND && kind != SKIFF_COUNTED_KINDS)
		skiff_tally_error(transport, kind + 1);
	if (!skiff_is_reliable(transport)) {
		skiff_drop(transport, key ? SKIFF_DROP_NO_ACCESS : SKIFF_DROP_MALFORMED, 1);
		responder->message = SKIFF_OP_NONE;
		transport->recovery->history.responder = (struct skiff_failure){};
	} else if (cause == SKIFF_CAUSE_LATER) {
		/* This leaves after the replies that are due, and the request then comes again. */
		report_gap(responder);
	} else {
		enum ib_wc_status status = key ? IB_WC_LOC_ACCESS_ERR : IB_WC_REM_INV_REQ_ERR;

		skiff_responder_fail(transport, responder->psn,
				     key ? SKIFF_NAK_ACCESS : SKIFF_NAK_INVALID_REQUEST,
				     responder->has_recv ? status : IB_WC_SUCCESS, cause);
	}
}

static void keep_early(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_stash *stash = &transport->recovery->requests;
	struct skiff_responder *responder = &transport->responder;
	bool kept;

	skiff_count(transport->counters, SKIFF_OUT_OF_SEQ_REQUEST, span->packets);
	if (responder->gap == SKIFF_GAP_NOT_READY)
		return;
	/* Until a first packet has fitted, these may be the retries of an earlier connection. */
	kept = responder->established && skiff_stash_add(transport, stash, responder->psn, span);
	if (responder->gap == SKIFF_GAP_REPORTED)
		return;
	if (!kept || skiff_stash_shows_loss(stash))
		report_gap(responder);
	else
		responder->gap = SKIFF_GAP_OPEN;
}

/*
 * A lone duplicate is a probe, and is told how far we have got. A run of them comes from a peer
 * that is going back N, and is acknowledged as it comes: rxe would complete a request that it is
 * still sending. It would also take an ACK at the PSN of a READ or an atomic for the response.
 */
static void acknowledge_duplicate(struct skiff_responder *responder, const struct skiff_span *span)
{
	u32 end = span->psn + span->packets, reached;

	if (!(span->flags & SKIFF_ACK_REQUEST) || responder->syndrome == SKIFF_ACK ||
	    skiff_responder_owes_nak(responder))
		return;
	reached = skiff_replies_start(responder);
	if (skiff_psn_distance(span->psn, responder->resent_psn) &&
	    skiff_psn_distance(reached, end) > 0)
		end = reached;
	if (!responder->syndrome || skiff_psn_distance(end, responder->answer_psn) > 0)
		responder->answer_psn = end - 1;
	responder->syndrome = SKIFF_ACK_DUPLICATE;
}

/* Returns whether any of the span is left to execute. */
static bool resequence_reliable(struct skiff_transport *transport, struct skiff_span *span,
				s32 distance)
{
	struct skiff_responder *responder = &transport->responder;
	u32 seen = -distance;

	if (distance > 0) {
		keep_early(transport, span);
		return false;
	}

	skiff_count(transport->counters, SKIFF_DUPLICATE_REQUEST, min(seen, span->packets));
	if (skiff_op_awaits_response(span->op)) {
		skiff_reply_repeat(transport, span);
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

/* A gap loses the message that it falls in, and any first packet starts afresh. */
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
	skiff_count(transport->counters, SKIFF_OUT_OF_SEQ_REQUEST, span->packets);
	return false;
}

static __always_inline void execute(struct skiff_transport *transport, struct skiff_turn *turn,
				    struct skiff_span *span)
{
	enum skiff_op continues = span->flags & SKIFF_FIRST ? SKIFF_OP_NONE : span->op;

	if (unlikely(transport->responder.message != continues))
		skiff_responder_reject(transport, span->op, SKIFF_CAUSE_BAD_SEQUENCE);
	else if (unlikely(!skiff_span_fits_mtu(transport, span)))
		skiff_responder_reject(transport, span->op, SKIFF_CAUSE_BAD_MTU);
	else if (span->op == SKIFF_OP_WRITE)
		skiff_place_write(transport, turn, span);
	else if (span->op == SKIFF_OP_SEND)
		skiff_place_send(transport, turn, span);
	else
		skiff_reply_accept(transport, span);
}

/* A receive that was taken stays that of its SRQ. */
static bool select_srq(struct skiff_transport *transport, const struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	if ((span->flags & SKIFF_FIRST) && !responder->message && !responder->has_recv)
		responder->srqn = span->srqn;
	return span->srqn == responder->srqn &&
	       skiff_responder_adopt_pd(transport, responder->srqn);
}

static void execute_for_any_service(struct skiff_transport *transport, struct skiff_turn *turn,
				    struct skiff_span *span)
{
	if (transport->service == SKIFF_XRC && !select_srq(transport, span))
		skiff_responder_reject(transport, span->op, SKIFF_CAUSE_NO_SRQ);
	else
		execute(transport, turn, span);
}

/* Executes the early requests whose turn has come. */
static void catch_up(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_stash *stash = &transport->recovery->requests;
	struct skiff_responder *responder = &transport->responder;
	u64 now = stash->first ? skiff_host_time(transport) : 0;

	for (; stash->first; skiff_stash_drop_first(transport, stash)) {
		s32 distance = skiff_psn_distance(stash->first->span.psn, responder->psn);

		if (responder->gap || !skiff_state_receives(skiff_state(transport)))
			continue;
		if (distance > 0)
			break;
		if (distance)
			continue;
		/*
		 * An old one may be of a connection that its sender has reset since, and the host's
		 * timer can be late. If there is no room for a reply: had they come in order, the
		 * responses would have left in between.
		 */
		if (now > stash->first->arrived_at + SKIFF_EARLY_LIFETIME_NS ||
		    (skiff_op_awaits_response(stash->first->span.op) &&
		     !skiff_reply_has_room(responder)))
			report_gap(responder);
		else
			execute_for_any_service(transport, turn, &stash->first->span);
	}
	if (!stash->first)
		return;

	/* An ACK would tell the requester that nothing has come past it. */
	if (skiff_responder_owes(transport) && skiff_stash_shows_loss(stash))
		report_gap(responder);
	else
		responder->gap = SKIFF_GAP_OPEN;
}

/* For all but the next span of a reliable connection that is in step. */
static noinline void resequence(struct skiff_transport *transport, struct skiff_turn *turn,
				struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	s32 distance = skiff_psn_distance(span->psn, responder->psn);

	if (transport->service == SKIFF_UD) {
		skiff_place_datagram(transport, turn, span);
		return;
	}
	/* An XRC send QP has no responder. */
	if (transport->service == SKIFF_XRC && !responder->replies) {
		skiff_drop(transport, SKIFF_DROP_MALFORMED, span->packets);
		return;
	}
	if (transport->service == SKIFF_UC ?
		    !resequence_unreliable(transport, span, distance) :
		    distance && !resequence_reliable(transport, span, distance))
		return;

	/* A NAK that has not left yet is no longer true. */
	if (responder->gap && skiff_responder_owes_nak(responder))
		responder->syndrome = SKIFF_ACK;
	if (responder->gap)
		responder->resent_psn = span->psn + span->packets;
	responder->gap = SKIFF_GAP_NONE;
	if (!responder->established && skiff_state(transport) == IB_QPS_RTR)
		skiff_host_event(transport, IB_EVENT_COMM_EST);
	responder->established = true;
	execute_for_any_service(transport, turn, span);
	catch_up(transport, turn);
}

/* Uses the span up. Afterwards skiff_responder_next() may have something to send. */
void skiff_responder_receive(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span)
{
	const struct skiff_responder *responder = &transport->responder;

	if (!skiff_span_admit(transport, span))
		return;
	if (likely(transport->service == SKIFF_RC &&
		   !skiff_psn_distance(span->psn, responder->psn) && !responder->gap &&
		   responder->established))
		execute(transport, turn, span);
	else
		resequence(transport, turn, span);
}

/*
 * Flushes the receive in use and, if @queue, those that are posted. Returns false if the budget
 * ran out first.
 */
bool skiff_responder_flush(struct skiff_transport *transport, struct skiff_turn *turn, bool queue)
{
	struct skiff_responder *responder = &transport->responder;

	if (!responder->failed) {
		responder->syndrome = 0;
		responder->reply_next = responder->reply_tail;
	}
	if (responder->has_recv)
		skiff_abort_recv(transport, IB_WC_WR_FLUSH_ERR);

	for (; queue; turn->reply_budget -= SKIFF_FLUSH_COST) {
		int err;

		if (turn->reply_budget <= 0)
			return false;
		err = skiff_host_take_recv(transport, responder->recv);
		if (err && err != -EINVAL)
			break;
		skiff_abort_recv(transport, IB_WC_WR_FLUSH_ERR);
	}
	return true;
}
