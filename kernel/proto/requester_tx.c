// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The requester's sending side: decides which span goes next, and completes requests in order. */

#include "proto/requester.h"

/* How long the peer keeps an out-of-order packet, and as long again for one still on its way. */
#define TIME_WAIT_NS (2 * SKIFF_OOO_LIFETIME_NS)
#define ANY_QPN (~0U)

/*
 * The connection is ending. The peer may hold unacknowledged packets in its out-of-order queue, and
 * would execute them if the next connection's PSNs filled the gap before them. So a new connection
 * to that QP must wait until they have expired.
 */
void skiff_requester_abandon(struct skiff_transport *transport)
{
	struct skiff_recovery *recovery = transport->recovery;
	u64 now;

	if (!skiff_is_reliable(transport) || !skiff_requester_waits(transport))
		return;
	now = skiff_cb_now(transport);
	if (now < recovery->time_wait_until && recovery->time_wait_qpn != transport->dest_qpn)
		recovery->time_wait_qpn = ANY_QPN;
	else
		recovery->time_wait_qpn = transport->dest_qpn;
	recovery->time_wait_until = now + TIME_WAIT_NS;
}

/* For a requester that was reset: when it may start to send, or 0 if it may now. */
u64 skiff_requester_time_wait(struct skiff_transport *transport)
{
	const struct skiff_recovery *recovery = transport->recovery;

	if (skiff_state(transport) != IB_QPS_ERR &&
	    (recovery->time_wait_qpn == transport->dest_qpn ||
	     recovery->time_wait_qpn == ANY_QPN) &&
	    skiff_cb_now(transport) < recovery->time_wait_until)
		return recovery->time_wait_until;
	transport->requester.time_wait = false;
	return 0;
}

/* Makes @psn the first to be sent. Nothing may be in flight. */
void skiff_requester_start(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	requester->acked_psn = psn;
	requester->next_psn = psn;
	requester->high_psn = psn;
	requester->tail_psn = psn;
	requester->timing = false;
	requester->window = skiff_full_window(transport);

	recovery->rtx = (struct skiff_rtx){};
	recovery->undo = (struct skiff_undo){};
	recovery->timed_psn = psn - SKIFF_TIMING_SPACING;
	recovery->clocked_psn = psn;
	recovery->read_chunks = (struct skiff_read_chunks){ .newest_end = psn };
	recovery->share.acked = 0;
	recovery->share.just_cut = false;
	recovery->share.presumed_lost = false;
	recovery->share.overdue = false;
	skiff_rtx_reset(transport);
}

/* Appends the request in the slot to the queue, and gives it its PSNs. */
void skiff_requester_post(struct skiff_transport *transport, struct skiff_request *request)
{
	skiff_requester_append(transport, request,
			       transport->service == SKIFF_RC && skiff_op_is_message(request->op) &&
				       !request->error,
			       request->flags & IB_SEND_FENCE);
}

static void complete_oldest(struct skiff_requester *requester)
{
	if (requester->next == requester->head)
		requester->next++;
	requester->head++;
}

/* Whether a request that has begun to be sent has yet to complete. */
bool skiff_requester_draining(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;

	return requester->head != requester->tail &&
	       skiff_before(skiff_request_at(requester, requester->head)->first_psn,
			    requester->high_psn);
}

/* Completes, in order, the requests that have been acknowledged or executed. */
void skiff_requester_retire(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	while (requester->head != requester->tail) {
		const struct skiff_request *request = skiff_request_at(requester, requester->head);

		if (request->packets ?
			    skiff_before(requester->acked_psn, skiff_request_end(request)) :
			    !request->executed)
			break;
		complete_oldest(requester);
	}
}

/* Fails the oldest request, and with it the QP or, if that is unreliable, its send queue. */
void skiff_requester_fail(struct skiff_transport *transport, enum ib_wc_status status)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_request *request = skiff_request_at(requester, requester->head);
	enum ib_qp_state state = skiff_state(transport);

	skiff_record_request_error(transport, request, status);
	if (skiff_is_reliable(transport))
		skiff_transport_fail(transport);
	else if (state != IB_QPS_ERR && cmpxchg(&transport->state, state, IB_QPS_SQE) == state)
		skiff_cb_wake(transport);

	skiff_requester_abandon(transport);
	requester->acked_psn = requester->next_psn;
	requester->high_psn = requester->next_psn;
	requester->rtx_due = false;
	request->status = status;
	complete_oldest(requester);
}

/* Completes requests with IB_WC_WR_FLUSH_ERR, as many as the budget allows. */
void skiff_requester_flush(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_requester *requester = &transport->requester;

	while (requester->head != requester->tail && run->request_budget > 0) {
		skiff_request_at(requester, requester->head)->status = IB_WC_WR_FLUSH_ERR;
		complete_oldest(requester);
		run->request_budget -= SKIFF_FLUSH_COST;
	}
	skiff_requester_abandon(transport);
	/* A send queue that recovers from its error goes on from here. */
	skiff_requester_start(transport, requester->next_psn);
}

/* ACKs are coalesced: one is asked for each burst, and before every pause. */
static inline bool wants_ack(const struct skiff_transport *transport, const struct skiff_run *run,
			     const struct skiff_request *request, u32 limit)
{
	const struct skiff_requester *requester = &transport->requester;

	if (requester->unsolicited >= (run->ack_spacing ?: run->burst) ||
	    requester->next_psn - requester->acked_psn >= limit)
		return true;
	if (requester->next != requester->tail)
		return run->request_budget <= 0 || run->allowance <= 0 ||
		       !skiff_request_at(requester, requester->next)->packets;
	/* A program that signals nothing still needs its places in the send queue back. */
	if (run->ack_spacing)
		return requester->ack_wanted ||
		       (requester->unsolicited > requester->mask / 4 &&
			requester->tail - requester->head > requester->mask / 4);
	/* The ACK can be put off only for a lone request whose completion nobody will see. */
	return !run->ack_can_wait || run->native || requester->unsolicited > 1 ||
	       run->request_budget <= 0 || (request->flags & IB_SEND_SIGNALED);
}

/*
 * An answer is being asked for, to @packets more than have been counted as unsolicited. If none was
 * due before, the peer cannot be late yet, and so the wait for it starts only now.
 */
static inline void note_solicited(struct skiff_requester *requester, u32 packets)
{
	if (requester->native &&
	    requester->unsolicited + packets >= requester->next_psn - requester->acked_psn)
		requester->restart_timer = true;
	requester->unsolicited = 0;
}

static inline void advance(struct skiff_requester *requester, struct skiff_run *run, u32 packets,
			   u32 bytes, bool last)
{
	skiff_requester_advance(requester, packets, last);
	run->request_budget -= SKIFF_SPAN_COST + bytes;
	run->allowance -= packets;
}

/*
 * The request's own memory cannot be read. If its pages are only absent it waits for them, and
 * otherwise it is marked to fail. Always returns false, as there is no span to send.
 */
static noinline bool handle_bad_source(struct skiff_transport *transport,
				       struct skiff_request *request)
{
	u32 offset = (transport->requester.next_psn - request->first_psn) << transport->mtu_shift;

	if (!skiff_page_in(transport, SKIFF_REQUESTER, request->sge, offset,
			   request->length - offset, 0))
		skiff_request_set_error(request, IB_WC_LOC_PROT_ERR);
	return false;
}

/* Makes the next span of a SEND or WRITE. @plain is as for skiff_segment_message(). */
static __always_inline bool next_message(struct skiff_transport *transport, struct skiff_run *run,
					 struct skiff_request *request, struct skiff_span *span,
					 bool plain)
{
	struct skiff_requester *requester = &transport->requester;
	u32 in_flight = requester->next_psn - requester->acked_psn, limit = requester->window;
	u32 left = plain ? 1 : skiff_request_end(request) - requester->next_psn, packets = left;

	if (in_flight >= limit || run->allowance <= 0)
		return false;
	if (left > 1)
		packets = min(min(left, limit - in_flight), min_t(u32, run->allowance, run->burst));

	if (!skiff_segment_message(transport, run, request, requester->next_psn, packets, span,
				   plain))
		return handle_bad_source(transport, request);

	advance(requester, run, packets, span->length, packets == left);
	if (plain || skiff_is_reliable(transport)) {
		requester->unsolicited += packets;
		requester->ack_wanted |= (request->flags & IB_SEND_SIGNALED) || request->internal;
		if (wants_ack(transport, run, request, limit)) {
			span->flags |= SKIFF_ACK_REQUEST;
			note_solicited(requester, 0);
			requester->ack_wanted &= packets != left;
		}
	}
	return true;
}

/* How much of a request's data @packets packets at @psn stand for. */
static u32 segment_bytes(const struct skiff_transport *transport,
			 const struct skiff_request *request, u32 psn, u32 packets)
{
	return min(request->length - ((psn - request->first_psn) << transport->mtu_shift),
		   packets << transport->mtu_shift);
}

/* As skiff_segment_message(), for a READ or the like: one packet, whose response takes @packets. */
bool skiff_segment_rd_atomic(struct skiff_transport *transport, struct skiff_run *run,
			     const struct skiff_request *request, u32 psn, u32 packets,
			     struct skiff_span *span)
{
	skiff_span_begin(transport, span, request->op, psn);
	span->flags |= SKIFF_ACK_REQUEST;
	span->iova = request->iova + ((psn - request->first_psn) << transport->mtu_shift);
	span->rkey = request->rkey;
	span->srqn = request->srqn;
	if (request->op == SKIFF_OP_READ) {
		span->extent = segment_bytes(transport, request, psn, packets);
		/* By this bit a skiff responder counts the chunks as one READ. Others ignore it. */
		if (psn + packets != skiff_request_end(request))
			span->flags |= SKIFF_SOLICITED;
		return true;
	}
	span->extent = request->extent;
	span->feth = request->feth;
	span->swap_add = request->swap_add;
	span->compare = request->compare;
	if (skiff_operations[request->op].parts & SKIFF_PAYLOAD)
		span->length = request->length;
	return skiff_request_open(transport, run, request, 0, span->length, &span->payload);
}

/* Makes the next span of a READ, an atomic or another request that gets a response of its own. */
static noinline bool next_rd_atomic(struct skiff_transport *transport, struct skiff_run *run,
				    struct skiff_request *request, struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 psn = requester->next_psn, in_flight = psn - requester->acked_psn;
	struct skiff_read_chunks *chunks = &transport->recovery->read_chunks;
	u32 packets;

	if (requester->awaited >= max_t(u8, requester->max_rd_atomic, 1) || run->allowance <= 0)
		return false;
	/* A new chunk size takes effect from here on, provided that only one size is in flight. */
	if (psn == requester->high_psn &&
	    (!requester->awaited || !skiff_before(requester->acked_psn, chunks->psn) ||
	     chunks->before == chunks->after)) {
		chunks->before = chunks->after;
		chunks->psn = psn;
		chunks->after = run->read_shift;
	}
	packets = skiff_read_chunk_end(transport, request, psn) - psn;
	if (in_flight && in_flight + packets > requester->window)
		return false;

	if (!skiff_segment_rd_atomic(transport, run, request, psn, packets, span))
		return handle_bad_source(transport, request);

	advance(requester, run, packets, segment_bytes(transport, request, psn, packets),
		psn + packets == skiff_request_end(request));
	/* On the direct carrier it is this run that does the responder's work. */
	run->request_budget -= request->steps * SKIFF_STEP_COST;
	requester->awaited++;
	note_solicited(requester, packets);
	requester->ack_wanted = false;
	chunks->newest_psn = psn;
	chunks->newest_end = psn + packets;
	return true;
}

/* A send queue that is draining starts no new request, and a fence waits for earlier ones. */
static bool may_start(const struct skiff_transport *transport, const struct skiff_request *request)
{
	const struct skiff_requester *requester = &transport->requester;

	if (skiff_state(transport) == IB_QPS_SQD && !request->executed &&
	    request->first_psn == requester->high_psn)
		return false;
	if (!(request->flags & IB_SEND_FENCE) || request->first_psn != requester->next_psn)
		return true;
	return request->packets ? !requester->awaited : requester->next == requester->head;
}

/*
 * A pause that wants_ack() could not foresee has left packets that nobody will acknowledge. Polls a
 * skiff peer. For any other, steps back to send the last of them again with a request for an ACK.
 */
bool skiff_solicit_ack(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	if (!requester->unsolicited || requester->awaited || requester->rtx_due ||
	    requester->next_psn == requester->acked_psn)
		return false;

	if (requester->native) {
		transport->recovery->rtx.poll = true;
		requester->rtx_due = true;
		note_solicited(requester, 0);
		requester->ack_wanted = false;
		return true;
	}
	requester->next_psn--;
	while (requester->next == requester->tail ||
	       skiff_before(requester->next_psn,
			    skiff_request_at(requester, requester->next)->first_psn))
		requester->next--;
	requester->unsolicited = S16_MAX;
	return true;
}

/* The posts that were expected have not come, so skiff_requester_next() must ask for the ACK. */
void skiff_requester_solicit(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	if (requester->next == requester->tail && skiff_state(transport) < IB_QPS_SQE &&
	    !requester->native)
		skiff_solicit_ack(transport);
}

/* Deals with a request that sends nothing, and returns whether the queue has moved on. */
static noinline bool step_over(struct skiff_transport *transport, struct skiff_run *run,
			       struct skiff_request *request)
{
	struct skiff_requester *requester = &transport->requester;

	if (!request->error && !request->executed) {
		request->executed =
			skiff_operations[request->op].execute_local(&transport->pd_ctx, request);
		if (!request->executed)
			request->error = IB_WC_MW_BIND_ERR;
	}
	if (!request->error) {
		requester->next++;
		run->request_budget -= SKIFF_SPAN_COST;
		skiff_requester_retire(transport);
		/* It completes only after the earlier ones, whose ACK may have been put off. */
		if (requester->next == requester->tail)
			skiff_solicit_ack(transport);
		return true;
	}
	/* Earlier requests complete first. */
	if (requester->next != requester->head)
		return false;
	skiff_requester_fail(transport, request->error);
	return true;
}

static bool next_resend(struct skiff_transport *transport, struct skiff_run *run,
			struct skiff_span *span)
{
	return unlikely(transport->requester.rtx_due) && run->request_budget > 0 &&
	       run->allowance > 0 && skiff_state(transport) < IB_QPS_SQE &&
	       skiff_rtx_next(transport, run, span);
}

/* The general case of skiff_requester_next(): retransmissions first, and then new requests. */
static noinline bool find_next(struct skiff_transport *transport, struct skiff_run *run,
			       struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;

	if (next_resend(transport, run, span))
		return true;

	while (requester->next != requester->tail && run->request_budget > 0 && requester->window) {
		struct skiff_request *request = skiff_request_at(requester, requester->next);
		enum ib_qp_state state = skiff_state(transport);

		if (state != IB_QPS_RTS && state != IB_QPS_SQD)
			break;
		if (may_start(transport, request)) {
			if (request->packets && !request->error &&
			    (skiff_op_awaits_response(request->op) ?
				     next_rd_atomic(transport, run, request, span) :
				     next_message(transport, run, request, span, false)))
				return true;
			if ((request->error || !request->packets) &&
			    step_over(transport, run, request))
				continue;
		}
		if (run->allowance <= 0 || !skiff_solicit_ack(transport))
			break;
	}

	/* A poll may have become due just now. */
	return next_resend(transport, run, span);
}

static noinline bool next_plain(struct skiff_transport *transport, struct skiff_run *run,
				struct skiff_span *span, struct skiff_request *request)
{
	return next_message(transport, run, request, span, true) || find_next(transport, run, span);
}

/*
 * Hands out the next span to send. The caller must be done with it before it calls again, and must
 * go on until the result is false. For an unreliable QP it then confirms what it has sent, and asks
 * again.
 */
bool skiff_requester_next(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_request *request;

	if (unlikely(skiff_state(transport) != IB_QPS_RTS || requester->rtx_due))
		return find_next(transport, run, span);
	if (requester->next == requester->tail)
		return false;

	request = skiff_request_at(requester, requester->next);
	if (request->plain && run->request_budget > 0)
		return next_plain(transport, run, span, request);
	return find_next(transport, run, span);
}

/* The link has taken the packets before @psn. That completes an unreliable QP's requests. */
void skiff_requester_confirm(struct skiff_transport *transport, u32 psn)
{
	if (skiff_is_reliable(transport))
		return;
	transport->requester.acked_psn = psn;
	skiff_requester_retire(transport);
}

/*
 * Makes @psn the next to be sent. It lies from acked_psn to high_psn, and starts a span that was
 * handed out before. A caller that had no room for a span gives it back in this way.
 */
void skiff_requester_seek(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;

	requester->next = requester->head;
	requester->next_psn = requester->acked_psn;
	requester->awaited = 0;
	requester->unsolicited = 0;
	while (skiff_before(requester->next_psn, psn)) {
		const struct skiff_request *request = skiff_request_at(requester, requester->next);
		u32 end = skiff_request_end(request);

		if (request->packets && skiff_op_awaits_response(request->op)) {
			requester->next_psn =
				skiff_read_chunk_end(transport, request, requester->next_psn);
			requester->awaited++;
		} else if (request->packets) {
			requester->next_psn = skiff_before(psn, end) ? psn : end;
			/* The last of these may not have asked for an ACK. */
			requester->unsolicited = 1;
		}
		if (!request->packets || requester->next_psn == end)
			requester->next++;
	}
	/* What an unreliable QP is given back has never left, so it does not count as sent. */
	if (!skiff_is_reliable(transport)) {
		requester->high_psn = psn;
		requester->unsolicited = 0;
	}
	/* The scoreboard may reach beyond @psn. The next selective ACK starts it afresh. */
	if (requester->rtx_state == SKIFF_RTX_SELECTIVE) {
		requester->rtx_state = SKIFF_RTX_DISORDER;
		requester->rtx_due = false;
	}
	requester->ack_wanted = true;
	requester->timing = false;
	transport->recovery->undo.rewound = false;
}
