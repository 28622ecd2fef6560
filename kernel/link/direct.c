// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The direct carrier, for a connected QP whose peer is in this kernel. It hands each span to the
 * peer's responder by a function call, and pulls the ACKs and responses back in the same way.
 */

#include "link/capture.h"
#include "link/link.h"

/*
 * Whether @peer is connected to @link, and not only @link to it. We take its responses without
 * looking at their address, so they must be meant for us.
 */
static bool is_peer(const struct skiff_link *link, const struct skiff_link *peer)
{
	const struct skiff_transport *transport = &peer->transport;

	lockdep_assert_held(&peer->responder_lock);
	return skiff_link_hears(peer, link->request_route.peer, &link->path.source) &&
	       (skiff_dest_qpn(transport) == skiff_qpn(&link->transport) ||
		!skiff_is_reliable(transport) || skiff_state(transport) < IB_QPS_RTR);
}

static noinline void pull_responses(struct skiff_cpu *cpu, struct skiff_link *link,
				    struct skiff_link *peer)
{
	const struct skiff_route *route = &link->request_route;
	struct skiff_span *response = &cpu->response;
	struct skiff_run *run = &cpu->run;

	/* The requester's budget was charged for this when it sent the READ. */
	run->response_budget = SKIFF_SPAN_BYTES;
	run->response_burst = SKIFF_SPAN_BYTES;
	while (skiff_responder_next(&peer->transport, run, response)) {
		skiff_count_direct(route->peer, route->local, response->packets, response->length);
		if (skiff_capture_on())
			__skiff_capture_sent(peer, route->peer, route->local,
					     peer->wire->response_route.source_port, response);
		skiff_requester_receive(&link->transport, run, response);
		/* An ACK is the last that is owed, and has no memory open. */
		if (response->op == SKIFF_OP_ACK)
			return;
	}
	if (unlikely(skiff_responder_owes(&peer->transport)))
		skiff_defer_to_worker(&peer->deferred);
}

/* Loses the packets as a network would, so that the QP retries and fails in the usual way. */
static noinline void send_to_nobody(struct skiff_cpu *cpu, struct skiff_link *link,
				    enum skiff_stat drop)
{
	const struct skiff_route *route = &link->request_route;

	skiff_run_unlimited(&cpu->run, &link->transport);
	while (skiff_requester_next(&link->transport, &cpu->run, &cpu->request)) {
		skiff_capture_direct(link, &cpu->request);
		skiff_count_direct(route->local, route->peer, cpu->request.packets,
				   cpu->request.length);
		skiff_stat_drop(route->peer->nic->stats, skiff_dest_qpn(&link->transport), drop,
				cpu->request.packets);
		skiff_requester_confirm(&link->transport,
					skiff_requester_next_psn(&link->transport));
	}
}

static void send_to_peer(struct skiff_cpu *cpu, struct skiff_link *link, struct skiff_link *peer)
{
	const struct skiff_route *route = &link->request_route;
	struct skiff_transport *transport = &link->transport;
	struct skiff_span *span = &cpu->request;
	struct skiff_traffic sent = {};

	/* The fast path makes neither a span nor an ACK, so a capture would show nothing. */
	if (!skiff_capture_on() ||
	    (hlist_empty(&link->nic->captures) && hlist_empty(&peer->nic->captures)))
		sent = skiff_loopback(transport, &peer->transport, &cpu->run, span);
	for (;;) {
		if (skiff_responder_owes(&peer->transport))
			pull_responses(cpu, link, peer);
		if (!skiff_requester_pending(transport))
			break;
		skiff_run_unlimited(&cpu->run, transport);
		if (!skiff_requester_next(transport, &cpu->run, span))
			break;
		sent.packets += span->packets;
		sent.bytes += span->length;
		skiff_capture_direct(link, span);
		skiff_responder_receive(&peer->transport, &cpu->run, span);
		skiff_requester_confirm(transport, skiff_requester_next_psn(transport));
	}
	skiff_count_direct(route->local, route->peer, sent.packets, sent.bytes);
}

void skiff_direct_send(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_link *peer = skiff_table_find(&link->request_route.peer->nic->links,
						   skiff_dest_qpn(&link->transport));

	if (unlikely(!peer)) {
		send_to_nobody(cpu, link, SKIFF_DROP_NO_QP);
		return;
	}
	spin_lock(&peer->responder_lock);
	if (likely(is_peer(link, peer)))
		send_to_peer(cpu, link, peer);
	else
		send_to_nobody(cpu, link, SKIFF_DROP_WRONG_PEER);
	spin_unlock(&peer->responder_lock);
}
