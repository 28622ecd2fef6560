// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives a connected QP's requests to a carrier. The direct one is a function call to the peer. */

#include "engine/engine.h"

/* Under its responder's lock. Its answers must be meant for us, as the call returns them. */
static bool is_peer(const struct skiff_qp *qp, const struct skiff_qp *peer)
{
	const struct skiff_transport *transport = &peer->transport;

	return skiff_qp_hears(peer, qp->request_route.peer, &qp->path.source) &&
	       (transport->dest_qpn == qp->transport.scope.qpn || !skiff_is_reliable(transport) ||
		skiff_state(transport) < IB_QPS_RTR);
}

/* Returns how many packets' worth came back. */
static noinline u32 pull_replies(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_qp *peer)
{
	struct skiff_span *reply = &cpu->reply;
	struct skiff_turn *turn = &cpu->turn;
	u32 packets = 0;

	/* The requester has paid for what it asked to read. */
	turn->reply_budget = SKIFF_SPAN_BYTES;
	turn->reply_burst = SKIFF_SPAN_BYTES;
	while (skiff_responder_next(&peer->transport, turn, reply)) {
		packets += reply->packets;
		skiff_requester_receive(&qp->transport, turn, reply);
		/* An ACK is the last that is owed, and has no memory open. */
		if (reply->op == SKIFF_OP_ACK)
			return packets;
	}
	if (unlikely(skiff_responder_owes(&peer->transport)))
		skiff_qp_defer(peer);
	return packets;
}

/* No ACK completes an unreliable request. */
static void confirm(struct skiff_transport *transport)
{
	if (!skiff_is_reliable(transport))
		skiff_requester_confirm(transport, transport->requester.next_psn);
}

static noinline void send_to_nobody(struct skiff_cpu *cpu, struct skiff_qp *qp,
				    enum skiff_counter drop)
{
	const struct skiff_route *route = &qp->request_route;

	while (skiff_requester_next(&qp->transport, &cpu->turn, &cpu->request)) {
		skiff_count_direct(route->local, route->peer, cpu->request.packets);
		skiff_count_drop(route->peer->nic->counters, qp->transport.dest_qpn, drop,
				 cpu->request.packets);
		confirm(&qp->transport);
	}
}

static void send_to_peer(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_qp *peer)
{
	const struct skiff_route *route = &qp->request_route;
	struct skiff_transport *transport = &qp->transport;
	struct skiff_span *span = &cpu->request;
	u32 sent = skiff_lockstep(transport, &peer->transport, &cpu->turn, span), returned = 0;

	for (;;) {
		if (skiff_responder_owes(&peer->transport))
			returned += pull_replies(cpu, qp, peer);
		if (!skiff_requester_next(transport, &cpu->turn, span))
			break;
		sent += span->packets;
		skiff_responder_receive(&peer->transport, &cpu->turn, span);
		confirm(transport);
	}
	skiff_count_direct(route->local, route->peer, sent);
	if (returned)
		skiff_count_direct(route->peer, route->local, returned);
}

static void send_direct(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_qp *peer = skiff_qp_find(qp->request_route.peer->nic, qp->transport.dest_qpn);

	skiff_turn_unhindered(&cpu->turn, &qp->transport);
	if (unlikely(!peer)) {
		send_to_nobody(cpu, qp, SKIFF_DROP_NO_QP);
		return;
	}
	spin_lock(&peer->responder_lock);
	if (likely(is_peer(qp, peer)))
		send_to_peer(cpu, qp, peer);
	else
		send_to_nobody(cpu, qp, SKIFF_DROP_WRONG_PEER);
	spin_unlock(&peer->responder_lock);
}

void skiff_send_requests(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	/* With nothing to send it may still have a drain to report. */
	if (!skiff_requester_pending(&qp->transport)) {
		skiff_requester_next(&qp->transport, &cpu->turn, &cpu->request);
		return;
	}
	skiff_route_resolve(&qp->request_route, &skiff_qp_device(qp)->nic, &qp->path);
	if (qp->request_route.peer)
		send_direct(cpu, qp);
	else
		skiff_send_by_wire(cpu, qp);
}
