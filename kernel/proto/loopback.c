// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The loopback fast path, for small messages between two ends that one CPU has locked. While
 * nothing is in flight, a message that the responder takes is done there and then, with no window,
 * ACK or timer. It only leaves work out: the requester's and the responder's own functions move the
 * PSNs, and whatever is out of the ordinary is left to the general path, which alone decides on
 * errors.
 */

#include "proto/requester.h"

/* Whether both ends are idle and agree, so that the responder would accept the next packet. */
static bool both_idle(const struct skiff_transport *transport, const struct skiff_transport *peer)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_responder *responder = &peer->responder;

	return requester->acked_psn == requester->high_psn && requester->window &&
	       peer->service == SKIFF_RC && peer->pkey == transport->pkey &&
	       peer->mtu_shift == transport->mtu_shift && responder->established &&
	       !skiff_psn_distance(requester->next_psn, responder->psn) && !responder->message &&
	       !responder->gap && !skiff_responder_owes(peer);
}

/* Returns whether the responder took it. */
static inline bool deliver(struct skiff_transport *peer, struct skiff_run *run,
			   const struct skiff_request *request, struct skiff_span *span)
{
	if (request->op == SKIFF_OP_WRITE && !(request->last_flags & SKIFF_IMM) &&
	    skiff_write_whole(peer, run, request->rkey, request->iova, request->length,
			      &span->payload)) {
		skiff_responder_advance(&peer->responder, SKIFF_OP_WRITE, 1, true);
		return true;
	}

	/* All that skiff_responder_receive() would check is known to be so. */
	span->op = request->op;
	span->flags = SKIFF_FIRST | request->last_flags;
	span->packets = 1;
	span->length = request->length;
	skiff_span_set_operands(span, request);
	if (request->op == SKIFF_OP_SEND)
		skiff_place_send(peer, run, span);
	else
		skiff_place_write(peer, run, span);
	return !peer->responder.syndrome;
}

/*
 * Call it with the requester's lock and its peer's responder lock, before skiff_requester_next().
 * Returns how much it sent. The peer may then owe a NAK for the last message.
 */
struct skiff_traffic skiff_loopback(struct skiff_transport *transport, struct skiff_transport *peer,
				    struct skiff_run *run, struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 sent = 0, bytes = 0, refused = 0;

	if (!both_idle(transport, peer))
		return (struct skiff_traffic){};
	while (!refused && requester->head + sent != requester->tail && run->request_budget > 0 &&
	       skiff_state(transport) == IB_QPS_RTS && skiff_state_receives(skiff_state(peer))) {
		struct skiff_request *request = skiff_request_at(requester, requester->head + sent);

		if (!request->plain || !skiff_request_open(transport, run, request, 0,
							   request->length, &span->payload))
			break;
		run->request_budget -= SKIFF_SPAN_COST + request->length;
		bytes += request->length;
		if (trace_skiff_span_enabled())
			trace_skiff_span(peer->stats, peer->pd_ctx.qpn, request->op,
					 request->first_psn, 1, request->length, 0);
		refused = !deliver(peer, run, request, span);
		sent++;
	}
	if (!sent)
		return (struct skiff_traffic){};
	skiff_requester_advance(requester, sent, sent);
	/* Each of them is one packet, so there is no need to look for where they end. */
	requester->acked_psn += sent - refused;
	requester->head += sent - refused;
	return (struct skiff_traffic){ .packets = sent, .bytes = bytes };
}
