// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Standard packets tell only where the first gap is. So the requester fills that gap alone, and
 * learns the rest from the answer:
 *
 *   it reaches further      the responder had kept what followed, and all goes on
 *   a NAK for the next      the gap is longer, and the next repair is too
 *   an ACK for just that    the responder dropped what followed, as rxe does: go back N
 *
 * When no answer comes, a probe sends one packet again. None of this spends a retry.
 */

#include "transport/congestion.h"
#include "transport/cut.h"
#include "transport/repair.h"

#define REPAIR_GROWTH 4
#define CAUTIOUS_PROBES 6
#define LARGE_FLIGHT 256
#define LARGE_FLIGHT_REPAIRS 2
/* No ACKs pace the first packets after going back, and a queue may have no room for more. */
#define RESTART_WINDOW 16

static void note_resend(struct skiff_transport *transport, enum skiff_counter reason)
{
	skiff_note_retry(transport, reason, &transport->recovery->history.resends);
}

static void enter(struct skiff_transport *transport, enum skiff_repair_state state)
{
	transport->requester.repair_state = state;
	transport->requester.repair_due = false;
}

void skiff_repair_reset(struct skiff_transport *transport)
{
	enter(transport, SKIFF_REPAIR_NONE);
	transport->recovery->repair.rounds = 0;
	skiff_stash_clear(transport, &transport->recovery->responses);
}

/* All that is in flight will be sent again, as the window allows. */
void skiff_repair_rewind(struct skiff_transport *transport)
{
	skiff_repair_reset(transport);
	skiff_requester_seek(transport, transport->requester.acked_psn);
	transport->requester.restart_timer = true;
	transport->recovery->share.lapsed = false;
}

/* Likewise, after a wait that the network is not to blame for. */
void skiff_repair_pause(struct skiff_transport *transport)
{
	skiff_repair_rewind(transport);
	transport->requester.window = 0;
	transport->recovery->repair.probes = 0;
	transport->recovery->doubt.suspicion = SKIFF_SUSPICION_NONE;
}

static void go_back(struct skiff_transport *transport)
{
	note_resend(transport, SKIFF_COMPLETER_RETRY_ERR);
	skiff_congestion_cut(transport);
	if (!READ_ONCE(skiff_congestion_of(transport)->interval_ns))
		transport->requester.window =
			min_t(u32, transport->requester.window, RESTART_WINDOW);
	skiff_repair_rewind(transport);
	enter(transport, SKIFF_REPAIR_WATCHING);
}

static void resend_oldest(struct skiff_transport *transport, enum skiff_repair_state state,
			  u32 packets)
{
	struct skiff_repair *repair = &transport->recovery->repair;
	struct skiff_requester *requester = &transport->requester;

	repair->start_psn = requester->acked_psn;
	repair->next_psn = requester->acked_psn;
	repair->end_psn = requester->acked_psn + packets;
	repair->until_psn = requester->high_psn;
	repair->next = requester->head;
	repair->sent_at = 0;
	repair->timed = false;
	repair->may_undo = false;
	repair->late = false;
	requester->repair_state = state;
	requester->repair_due = true;
	/* Its ACK would include the time that the repair takes. */
	requester->timing = false;
}

/* The request that holds @psn, which is in flight and not before the one last found. */
static const struct skiff_request *find_request(struct skiff_transport *transport, u32 psn)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_repair *repair = &transport->recovery->repair;

	if (skiff_before(repair->next, requester->head))
		repair->next = requester->head;
	while (!skiff_before(psn, skiff_request_end(skiff_request_at(requester, repair->next))))
		repair->next++;
	return skiff_request_at(requester, repair->next);
}

/*
 * With much in flight on a long link, a round trip for each gap soon takes longer than to send it
 * all again. Where the round trip is mostly a queue, that would only add to the queue.
 */
static bool is_large_flight(const struct skiff_transport *transport)
{
	const struct skiff_round_trip *trip = &skiff_congestion_of(transport)->round_trip;

	return transport->requester.next_psn - transport->requester.acked_psn > LARGE_FLIGHT &&
	       READ_ONCE(trip->mean_ns) / 2 < READ_ONCE(trip->least_ns);
}

/* Gaps that lie close together would take a round trip each. */
static u32 guess_gap(const struct skiff_transport *transport)
{
	const struct skiff_repair *repair = &transport->recovery->repair;
	const struct skiff_requester *requester = &transport->requester;
	u32 last = repair->end_psn - repair->start_psn;
	u32 in_flight = requester->next_psn - requester->acked_psn;

	/* A queue that overflows drops whole bursts, and a few packets too many cost little. */
	if (is_large_flight(transport))
		return in_flight / (repair->rounds > 1 ? 8 : 32);

	if (requester->repair_state == SKIFF_REPAIR_STALLED)
		return REPAIR_GROWTH * last;
	if (requester->repair_state && last &&
	    requester->acked_psn - repair->start_psn < REPAIR_GROWTH * last)
		return 2 * last;
	return 1;
}

static void mend(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_early *early = transport->recovery->responses.first;
	struct skiff_repair *repair = &transport->recovery->repair;
	u32 in_flight = requester->next_psn - requester->acked_psn, packets;
	bool cut;

	if (!in_flight || (requester->repair_state == SKIFF_REPAIR_MENDING &&
			   requester->acked_psn == repair->start_psn))
		return;

	if (is_large_flight(transport)) {
		if (!repair->rounds || !skiff_before(requester->acked_psn, repair->flight_psn)) {
			repair->rounds = 0;
			repair->flight_psn = requester->next_psn;
		}
		if (repair->rounds++ == LARGE_FLIGHT_REPAIRS) {
			go_back(transport);
			return;
		}
	}

	packets = early ? skiff_psn_distance(early->span.psn, requester->acked_psn) :
			  guess_gap(transport);
	note_resend(transport, SKIFF_COMPLETER_RETRY_ERR);
	cut = skiff_congestion_cut(transport);
	resend_oldest(transport, SKIFF_REPAIR_MENDING,
		      min(min(packets, in_flight),
			  min(requester->window,
			      READ_ONCE(skiff_congestion_of(transport)->window))));
	repair->may_undo = cut;
	repair->timed = true;
}

/* An answer that is back in well under a round trip is to the original. */
static void judge_repair(struct skiff_transport *transport)
{
	struct skiff_repair *repair = &transport->recovery->repair;
	u64 elapsed = skiff_host_time(transport) - repair->sent_at;

	repair->timed = false;
	/* The direct carrier answers within the turn, before the time has been noted. */
	if (repair->restart_probe)
		return;
	repair->late = !repair->sent_at || skiff_congestion_too_soon(transport, elapsed);
	if (!repair->late)
		skiff_congestion_sample_repair(transport, elapsed);
	else if (repair->may_undo)
		skiff_congestion_undo_cut(transport);
}

static void follow_progress(struct skiff_transport *transport, enum skiff_sign sign)
{
	struct skiff_repair *repair = &transport->recovery->repair;
	enum skiff_repair_state state = transport->requester.repair_state;
	u32 acked_psn = transport->requester.acked_psn;

	if (state == SKIFF_REPAIR_MENDING && repair->timed)
		judge_repair(transport);

	if (!skiff_before(acked_psn, repair->until_psn))
		skiff_repair_reset(transport);
	else if (state < SKIFF_REPAIR_PROBING || skiff_before(repair->end_psn, acked_psn))
		enter(transport, SKIFF_REPAIR_WATCHING);
	else if (acked_psn != repair->end_psn)
		return;
	else if (state == SKIFF_REPAIR_MENDING && sign == SKIFF_SIGN_ACK && !repair->late)
		go_back(transport);
	else
		enter(transport, SKIFF_REPAIR_STALLED);
}

/* Call it after each arrival that shows a loss, or finds a repair under way. */
void skiff_repair_update(struct skiff_transport *transport, enum skiff_sign sign, bool progress)
{
	const struct skiff_requester *requester = &transport->requester;

	if (progress && requester->repair_state)
		follow_progress(transport, sign);
	if (sign == SKIFF_SIGN_LOSS || (requester->repair_state != SKIFF_REPAIR_MENDING &&
					skiff_stash_shows_loss(&transport->recovery->responses)))
		mend(transport);
}

/* Takes a response that has overtaken another. Returns whether that one may still come. */
bool skiff_repair_keep(struct skiff_transport *transport, struct skiff_span *response)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	recovery->repair.until_psn = requester->high_psn;
	if (!requester->repair_state)
		enter(transport, SKIFF_REPAIR_WATCHING);
	return skiff_stash_add(transport, &recovery->responses, requester->acked_psn, response) &&
	       !skiff_stash_shows_loss(&recovery->responses);
}

/*
 * A READ that is repeated is executed again, and what has followed it may have taken its key away.
 * That fails rxe's QP, as does an empty WRITE in between. Without a sign of loss it is not worth
 * the risk at first: the answer to the newest request shows a gap too, unless a NAK was lost.
 */
static void aim_at_newest(struct skiff_transport *transport)
{
	struct skiff_repair *repair = &transport->recovery->repair;
	const struct skiff_requester *requester = &transport->requester;
	u32 psn = requester->next_psn - 1;
	const struct skiff_request *request = find_request(transport, psn);

	if (request->op == SKIFF_OP_READ) {
		u32 resized_psn = transport->recovery->read_cuts.psn;
		u32 into = (psn - request->first_psn) % skiff_read_chunk(transport, psn);

		psn -= skiff_before(psn, resized_psn) ? into : min(into, psn - resized_psn);
	}
	if (skiff_before(repair->start_psn, psn)) {
		repair->start_psn = psn;
		repair->next_psn = psn;
		repair->end_psn = psn + 1;
	}
}

/* Patience has run out. */
void skiff_repair_probe(struct skiff_transport *transport)
{
	enum skiff_repair_state state = transport->requester.repair_state;

	if (state == SKIFF_REPAIR_STALLED) {
		go_back(transport);
		return;
	}
	if (transport->recovery->repair.probes < U8_MAX)
		transport->recovery->repair.probes++;
	note_resend(transport, SKIFF_SENT_PROBES);
	resend_oldest(transport, max_t(u8, state, SKIFF_REPAIR_PROBING), 1);
	if (!skiff_congestion_seen(transport) &&
	    transport->recovery->repair.probes <= CAUTIOUS_PROBES &&
	    find_request(transport, transport->requester.acked_psn)->op == SKIFF_OP_READ)
		aim_at_newest(transport);
}

/* A READ may be cut short only once the responder is known to have seen it whole. */
static u32 packets_to_resend(const struct skiff_transport *transport, const struct skiff_turn *turn,
			     const struct skiff_request *request)
{
	const struct skiff_recovery *recovery = transport->recovery;
	u32 psn = recovery->repair.next_psn, wanted = recovery->repair.end_psn - psn, chunk;

	if (!skiff_op_awaits_response(request->op))
		return min(min(wanted, skiff_request_end(request) - psn),
			   min_t(u32, turn->allowance, turn->burst));
	chunk = skiff_read_chunk_end(transport, request, psn) - psn;
	if (!recovery->responses.first ||
	    skiff_psn_distance(recovery->responses.last->span.psn, psn) < 0)
		return chunk;
	return min(wanted, chunk);
}

/* Hands out the next span of a repair that is due. */
bool skiff_repair_next(struct skiff_transport *transport, struct skiff_turn *turn,
		       struct skiff_span *span)
{
	struct skiff_repair *repair = &transport->recovery->repair;
	struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request;
	u32 packets;

	if (skiff_before(repair->next_psn, requester->acked_psn))
		repair->next_psn = requester->acked_psn;
	request = find_request(transport, repair->next_psn);
	packets = packets_to_resend(transport, turn, request);
	repair->restart_probe = true;
	if (skiff_op_awaits_response(request->op) ?
		    !skiff_cut_question(transport, turn, request, repair->next_psn, packets, span) :
		    !skiff_cut_message(transport, turn, request, repair->next_psn, packets, span,
				       false)) {
		/* Its memory is gone. That is an error only if the packet is really needed. */
		requester->repair_due = false;
		if (requester->repair_state == SKIFF_REPAIR_MENDING)
			go_back(transport);
		return false;
	}

	turn->request_budget -= SKIFF_SPAN_COST + (packets << transport->mtu_shift);
	turn->allowance -= packets;
	repair->next_psn += packets;
	if (!skiff_before(repair->next_psn, repair->end_psn)) {
		repair->end_psn = repair->next_psn;
		requester->repair_due = false;
		span->flags |= SKIFF_ACK_REQUEST;
	}
	return true;
}
