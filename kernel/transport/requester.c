// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Decides what a QP sends next, and completes its requests in order. */

#include <linux/string.h>

#include "transport/congestion.h"
#include "transport/cut.h"
#include "transport/paging.h"
#include "transport/repair.h"

/* The peer's limit on keeping an early packet, and as long again for one that is on its way. */
#define QUIET_NS (2 * SKIFF_EARLY_LIFETIME_NS)
#define ANY_QPN (~0U)

/*
 * The connection is ending. The peer may be keeping packets that were never acknowledged, and would
 * take them for the next connection's if that one's PSNs filled the gap before them.
 */
static void abandon_packets(struct skiff_transport *transport)
{
	struct skiff_recovery *recovery = transport->recovery;
	u64 now;

	if (!skiff_is_reliable(transport) || !skiff_requester_waits(transport))
		return;
	now = skiff_host_time(transport);
	if (now < recovery->quiet_until && recovery->quiet_qpn != transport->dest_qpn)
		recovery->quiet_qpn = ANY_QPN;
	else
		recovery->quiet_qpn = transport->dest_qpn;
	recovery->quiet_until = now + QUIET_NS;
}

/* For a requester that is @quiet: when it may start to send, or 0 if it may now. */
u64 skiff_requester_quiet_until(struct skiff_transport *transport)
{
	const struct skiff_recovery *recovery = transport->recovery;

	if (skiff_state(transport) != IB_QPS_ERR &&
	    (recovery->quiet_qpn == transport->dest_qpn || recovery->quiet_qpn == ANY_QPN) &&
	    skiff_host_time(transport) < recovery->quiet_until)
		return recovery->quiet_until;
	transport->requester.quiet = false;
	return 0;
}

void skiff_requester_reset(struct skiff_transport *transport, u32 index)
{
	struct skiff_requester *requester = &transport->requester;
	u8 paging = skiff_paging_after_reset(requester->paging);

	abandon_packets(transport);
	skiff_repair_reset(transport);
	memset_startat(requester, 0, max_rd_atomic);
	requester->quiet = true;
	requester->paging = paging;
	requester->head = index;
	requester->next = index;
	requester->tail = index;
	WRITE_ONCE(*requester->released, index);
}

/* Nothing may have been posted since the reset. */
void skiff_requester_start(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;

	requester->acked_psn = psn;
	requester->next_psn = psn;
	requester->high_psn = psn;
	requester->tail_psn = psn;
	transport->recovery->repair = (struct skiff_repair){};
	transport->recovery->doubt = (struct skiff_doubt){};
	skiff_repair_reset(transport);
	skiff_share_start(transport);
}

static void fail_oldest(struct skiff_transport *transport, enum ib_wc_status status)
{
	struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request = skiff_request_at(requester, requester->head);

	if (requester->next == requester->head)
		requester->next++;
	skiff_requester_release(requester);
	if (!transport->extras || !skiff_request_account(transport, request, status))
		skiff_request_report(transport, request, status);
}

bool skiff_requester_draining(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;

	return requester->head != requester->tail &&
	       skiff_before(skiff_request_at(requester, requester->head)->first_psn,
			    requester->high_psn);
}

/* Completes what has been acknowledged or executed. */
void skiff_requester_retire(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	while (requester->head != requester->tail) {
		const struct skiff_request *request = skiff_request_at(requester, requester->head);

		if (request->packets ?
			    skiff_before(requester->acked_psn, skiff_request_end(request)) :
			    !request->executed)
			break;
		if (requester->next == requester->head)
			requester->next++;
		skiff_requester_succeed(transport, request);
	}
}

/* Fails the oldest request, and with it the QP or, if that is unreliable, its send queue. */
void skiff_requester_fail(struct skiff_transport *transport, enum ib_wc_status status)
{
	struct skiff_requester *requester = &transport->requester;
	enum ib_qp_state state = skiff_state(transport);

	skiff_blame_request(transport, skiff_request_at(requester, requester->head), status);
	if (skiff_is_reliable(transport))
		skiff_transport_fail(transport);
	else if (state != IB_QPS_ERR && cmpxchg(&transport->state, state, IB_QPS_SQE) == state)
		skiff_host_failed(transport);

	abandon_packets(transport);
	requester->acked_psn = requester->next_psn;
	requester->high_psn = requester->next_psn;
	requester->repair_due = false;
	fail_oldest(transport, status);
}

void skiff_requester_flush(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_requester *requester = &transport->requester;

	while (requester->head != requester->tail && turn->request_budget > 0) {
		fail_oldest(transport, IB_WC_WR_FLUSH_ERR);
		turn->request_budget -= SKIFF_FLUSH_COST;
	}
	abandon_packets(transport);
	/* A send queue that recovers from its error goes on from here. */
	skiff_requester_start(transport, requester->next_psn);
}

/* ACKs are coalesced: one is asked for each burst, and before every pause. */
static __always_inline bool wants_ack(const struct skiff_transport *transport,
				      const struct skiff_turn *turn,
				      const struct skiff_request *request, u32 limit)
{
	const struct skiff_requester *requester = &transport->requester;

	if (requester->unsolicited >= turn->burst ||
	    requester->next_psn - requester->acked_psn >= limit || turn->request_budget <= 0)
		return true;
	if (requester->next != requester->tail)
		return turn->allowance <= 0 ||
		       !skiff_request_at(requester, requester->next)->packets;
	/* It can wait only for a lone request whose completion nobody will see. */
	return !requester->ack_can_wait || requester->unsolicited > 1 || requester->signal_all ||
	       (request->wqe.flags & SKIFF_WR_SIGNALED);
}

static __always_inline void advance(struct skiff_requester *requester, struct skiff_turn *turn,
				    u32 packets, u32 bytes, bool last)
{
	if (requester->acked_psn == requester->next_psn)
		requester->restart_timer = true;
	requester->next_psn += packets;
	if (skiff_before(requester->high_psn, requester->next_psn))
		requester->high_psn = requester->next_psn;
	if (last)
		requester->next++;
	turn->request_budget -= SKIFF_SPAN_COST + bytes;
	turn->allowance -= packets;
}

static noinline bool lack_memory(struct skiff_transport *transport, struct skiff_request *request)
{
	u32 offset = (transport->requester.next_psn - request->first_psn) << transport->mtu_shift;

	if (skiff_await_source(transport, request, offset))
		return false;
	request->status = IB_WC_LOC_PROT_ERR;
	request->plain = false;
	return false;
}

/* The next piece of a SEND or WRITE. @plain is a constant, for the compiler to drop code by. */
static __always_inline bool cut_message(struct skiff_transport *transport, struct skiff_turn *turn,
					struct skiff_request *request, struct skiff_span *span,
					bool plain)
{
	struct skiff_requester *requester = &transport->requester;
	u32 in_flight = requester->next_psn - requester->acked_psn, limit = requester->window;
	u32 left = plain ? 1 : skiff_request_end(request) - requester->next_psn, packets = left;

	if (in_flight >= limit || turn->allowance <= 0)
		return false;
	if (left > 1)
		packets =
			min(min(left, limit - in_flight), min_t(u32, turn->allowance, turn->burst));

	if (!skiff_cut_message(transport, turn, request, requester->next_psn, packets, span, plain))
		return lack_memory(transport, request);

	advance(requester, turn, packets, span->length, packets == left);
	if (plain || skiff_is_reliable(transport)) {
		requester->unsolicited += packets;
		if (wants_ack(transport, turn, request, limit)) {
			span->flags |= SKIFF_ACK_REQUEST;
			requester->unsolicited = 0;
		}
	}
	return true;
}

/* The pieces of READs change their size from next_psn on, once only one size is in flight. */
static void resize_cuts(struct skiff_transport *transport, u8 shift)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_read_cuts *cuts = &transport->recovery->read_cuts;

	if (!requester->awaited || !skiff_before(requester->acked_psn, cuts->psn))
		cuts->before = cuts->after;
	if (cuts->before == cuts->after) {
		cuts->psn = requester->next_psn;
		cuts->after = shift;
	}
}

/* A request that gets a response of its own. */
static noinline bool cut_question(struct skiff_transport *transport, struct skiff_turn *turn,
				  struct skiff_request *request, struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 psn = requester->next_psn, in_flight = psn - requester->acked_psn;
	struct skiff_read_cuts *cuts = &transport->recovery->read_cuts;
	u32 packets;

	if (requester->awaited >= max_t(u8, requester->max_rd_atomic, 1) || turn->allowance <= 0)
		return false;
	if (psn == requester->high_psn)
		resize_cuts(transport, turn->read_shift);
	packets = skiff_read_chunk_end(transport, request, psn) - psn;
	if (in_flight && in_flight + packets > requester->window)
		return false;

	if (!skiff_cut_question(transport, turn, request, psn, packets, span))
		return lack_memory(transport, request);

	advance(requester, turn, packets, skiff_cut_bytes(transport, request, psn, packets),
		psn + packets == skiff_request_end(request));
	if (request->op == SKIFF_OP_TYPED_ATOMIC)
		turn->request_budget -= request->wqe.elements * SKIFF_STEP_COST;
	requester->awaited++;
	requester->unsolicited = 0;
	cuts->newest_psn = psn;
	cuts->newest_end = psn + packets;
	return true;
}

static bool may_start(const struct skiff_transport *transport, const struct skiff_request *request)
{
	const struct skiff_requester *requester = &transport->requester;

	if (skiff_state(transport) == IB_QPS_SQD && !request->executed &&
	    request->first_psn == requester->high_psn)
		return false;
	if (!(request->wqe.flags & SKIFF_WR_FENCE) || request->first_psn != requester->next_psn)
		return true;
	return request->packets ? !requester->awaited : requester->next == requester->head;
}

/*
 * A pause that wants_ack() could not foresee has left packets that nobody will acknowledge. Steps
 * back to send the last of them again, this time with a request for an ACK.
 */
static bool solicit_ack(struct skiff_requester *requester)
{
	if (!requester->unsolicited || requester->awaited || requester->repair_due ||
	    requester->next_psn == requester->acked_psn)
		return false;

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

	if (requester->next == requester->tail && skiff_state(transport) < IB_QPS_SQE)
		solicit_ack(requester);
}

/* Deals with a request that sends nothing, and returns whether the queue has moved on. */
static noinline bool step_over(struct skiff_transport *transport, struct skiff_turn *turn,
			       struct skiff_request *request)
{
	struct skiff_requester *requester = &transport->requester;

	if (!request->status && (request->executed || skiff_request_execute(transport, request))) {
		requester->next++;
		turn->request_budget -= SKIFF_SPAN_COST;
		skiff_requester_retire(transport);
		return true;
	}
	/* Earlier requests complete first. */
	if (requester->next != requester->head)
		return false;
	skiff_requester_fail(transport, request->status);
	return true;
}

static noinline void check_drained(struct skiff_transport *transport)
{
	if (skiff_state(transport) == IB_QPS_SQD && !skiff_requester_draining(transport)) {
		transport->requester.notify_drained = false;
		skiff_host_event(transport, IB_EVENT_SQ_DRAINED);
	}
}

static noinline bool find_next(struct skiff_transport *transport, struct skiff_turn *turn,
			       struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;

	if (unlikely(requester->repair_due) && turn->request_budget > 0 && turn->allowance > 0 &&
	    skiff_state(transport) < IB_QPS_SQE && skiff_repair_next(transport, turn, span))
		return true;

	while (requester->next != requester->tail && turn->request_budget > 0 &&
	       requester->window) {
		struct skiff_request *request = skiff_request_at(requester, requester->next);
		enum ib_qp_state state = skiff_state(transport);

		if (state != IB_QPS_RTS && state != IB_QPS_SQD)
			break;
		if (may_start(transport, request)) {
			if (request->packets && !request->status &&
			    (skiff_op_awaits_response(request->op) ?
				     cut_question(transport, turn, request, span) :
				     cut_message(transport, turn, request, span, false)))
				return true;
			if ((request->status || !request->packets) &&
			    step_over(transport, turn, request))
				continue;
		}
		if (turn->allowance <= 0 || !solicit_ack(requester))
			break;
	}

	if (unlikely(requester->notify_drained))
		check_drained(transport);
	return false;
}

static noinline bool cut_plain(struct skiff_transport *transport, struct skiff_turn *turn,
			       struct skiff_span *span, struct skiff_request *request)
{
	return cut_message(transport, turn, request, span, true) ||
	       find_next(transport, turn, span);
}

/*
 * Hands out the next span to send. The host must be done with it before it calls again, and must
 * go on until the answer is false. It confirms what an unreliable QP has sent, and then asks again.
 */
bool skiff_requester_next(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_request *request;

	if (unlikely(skiff_state(transport) != IB_QPS_RTS || requester->repair_due))
		return find_next(transport, turn, span);
	if (requester->next == requester->tail)
		return false;

	request = skiff_request_at(requester, requester->next);
	if (request->plain && turn->request_budget > 0)
		return cut_plain(transport, turn, span, request);
	return find_next(transport, turn, span);
}

/* The host has taken an unreliable QP's packets before @psn, which completes their requests. */
void skiff_requester_confirm(struct skiff_transport *transport, u32 psn)
{
	transport->requester.acked_psn = psn;
	skiff_requester_retire(transport);
	if (unlikely(transport->requester.notify_drained))
		check_drained(transport);
}

/*
 * Makes @psn the next to be sent, which lies from acked_psn to high_psn and starts a span that was
 * sent before. A host that had no room for a span hands it back in this way.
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
	/* What the host handed back has never left, and no answer could tell of it. */
	if (!skiff_is_reliable(transport)) {
		requester->high_psn = psn;
		requester->unsolicited = 0;
	}
	requester->timing = false;
	transport->recovery->doubt.rewound = false;
}
