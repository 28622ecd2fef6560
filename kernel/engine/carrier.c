// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives a connected QP's requests to a carrier. The direct one is a function call to the peer. */

#include "engine/engine.h"

/* Returns the peer with its responder locked, or why its packets would be dropped. */
static struct skiff_qp *lock_peer(struct skiff_qp *qp, enum skiff_counter *drop)
{
	const struct skiff_address *address = qp->request_route.peer;
	struct skiff_qp *peer = skiff_qp_find(address->nic, qp->transport.dest_qpn);

	*drop = SKIFF_DROP_NO_QP;
	if (!peer)
		return NULL;

	spin_lock(&peer->responder_lock);
	/* Its answers must be meant for us, as they are what the call returns. */
	if (skiff_qp_hears(peer, address, &qp->path.source) &&
	    (peer->transport.dest_qpn == qp->transport.scope.qpn ||
	     peer->transport.service != SKIFF_RC || skiff_state(&peer->transport) < IB_QPS_RTR))
		return peer;
	spin_unlock(&peer->responder_lock);
	*drop = SKIFF_DROP_WRONG_PEER;
	return NULL;
}

/* Returns how many packets' worth came back. */
static noinline u32 pull_replies(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_qp *peer)
{
	struct skiff_span *reply = &cpu->reply;
	struct skiff_turn *turn = &cpu->turn;
	u32 packets = 0;

	/* The requester has paid for what it asked to read. */
	turn->reply_budget = SKIFF_SPAN_BYTES;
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

static void send_direct(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	const struct skiff_route *route = &qp->request_route;
	struct skiff_transport *transport = &qp->transport;
	struct skiff_span *span = &cpu->request;
	u32 sent = 0, returned = 0;
	enum skiff_counter drop;
	struct skiff_qp *peer = lock_peer(qp, &drop);

	if (unlikely(!peer)) {
		while (skiff_requester_next(transport, &cpu->turn, span))
			sent += span->packets;
		skiff_count(route->peer->nic->counters, drop, sent);
		skiff_count_direct(route->local, route->peer, sent);
		return;
	}

	sent = skiff_lockstep(transport, &peer->transport, &cpu->turn, span);
	for (;;) {
		if (skiff_responder_owes(&peer->transport))
			returned += pull_replies(cpu, qp, peer);
		if (!skiff_requester_next(transport, &cpu->turn, span))
			break;
		sent += span->packets;
		skiff_responder_receive(&peer->transport, &cpu->turn, span);
	}
	spin_unlock(&peer->responder_lock);
	skiff_count_direct(route->local, route->peer, sent);
	if (returned)
		skiff_count_direct(route->peer, route->local, returned);
}

static noinline void send_by_wire(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_route *route = &qp->request_route;
	struct skiff_span *span = &cpu->request;

	while (skiff_requester_next(&qp->transport, &cpu->turn, span)) {
		if (route->local)
			skiff_train_add(&cpu->train, route, &qp->path, span);
		else
			skiff_count(qp->transport.counters, SKIFF_DROP_NO_ROUTE, span->packets);
	}
	skiff_train_end(&cpu->train);
}

void skiff_send_requests(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	const struct skiff_requester *requester = &qp->transport.requester;

	/* With nothing to send it may still have a drain to report. */
	if (requester->next == requester->tail) {
		skiff_requester_next(&qp->transport, &cpu->turn, &cpu->request);
		return;
	}
	skiff_route_resolve(&qp->request_route, &skiff_qp_device(qp)->nic, &qp->path);
	if (qp->request_route.peer)
		send_direct(cpu, qp);
	else
		send_by_wire(cpu, qp);
}
