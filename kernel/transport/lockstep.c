// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Small messages between two ends that one CPU has locked. While nothing is in flight, a message
 * that the responder takes is done there and then: it needs no window, no ACK and no timer.
 * Whatever is out of the ordinary is left to the general path, which alone decides on errors.
 */

#include "transport/requester.h"
#include "transport/responder.h"

static bool in_step(const struct skiff_transport *transport, const struct skiff_transport *peer)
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
static __always_inline bool deliver(struct skiff_transport *peer, struct skiff_turn *turn,
				    const struct skiff_request *request, struct skiff_span *span)
{
	const struct skiff_wqe_remote *remote = &request->wqe.remote;

	if (request->wqe.opcode == SKIFF_WR_WRITE &&
	    skiff_write_whole(peer, turn, remote->rkey, remote->addr, request->length,
			      &span->payload)) {
		peer->responder.psn++;
		peer->responder.msn++;
		return true;
	}

	/* All that skiff_responder_receive() would check is known to be so. */
	span->op = request->op;
	span->flags = SKIFF_FIRST | request->last_flags;
	span->packets = 1;
	span->length = request->length;
	span->imm_data = request->wqe.imm_data;
	if (request->op == SKIFF_OP_SEND) {
		skiff_place_send(peer, turn, span);
	} else {
		span->iova = remote->addr;
		span->rkey = remote->rkey;
		span->extent = request->length;
		skiff_place_write(peer, turn, span);
	}
	return !peer->responder.syndrome;
}

/*
 * Call it with the requester's lock and its peer's responder lock, before skiff_requester_next().
 * Returns how many packets' worth it sent. The peer may then owe a NAK for the last.
 */
u32 skiff_lockstep(struct skiff_transport *transport, struct skiff_transport *peer,
		   struct skiff_turn *turn, struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 first_psn = requester->next_psn;

	if (!in_step(transport, peer))
		return 0;

	while (requester->head != requester->tail && turn->request_budget > 0 &&
	       skiff_state(transport) == IB_QPS_RTS && skiff_state_receives(skiff_state(peer))) {
		struct skiff_request *request = skiff_request_at(requester, requester->head);

		if (!request->plain || !skiff_request_open(transport, turn, request, 0,
							   request->length, &span->payload))
			break;
		turn->request_budget -= SKIFF_SPAN_COST + request->length;
		trace_skiff_span(peer->counters, peer->scope.qpn, request->op, requester->next_psn,
				 1, request->length, 0);
		requester->next++;
		requester->high_psn = ++requester->next_psn;
		if (!deliver(peer, turn, request, span)) {
			requester->restart_timer = true;
			break;
		}
		requester->acked_psn = requester->next_psn;
		skiff_requester_succeed(transport, request);
	}
	return requester->next_psn - first_psn;
}
