// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Datagrams on both carriers. Each names its own path, by an AH, and its receiver is told where it
 * came from. Multicast always goes by wire.
 */

#include <linux/if_vlan.h>
#include <net/dsfield.h>
#include <net/ip.h>

#include "link/capture.h"
#include "link/link.h"
#include "link/mcast.h"
#include "proto/packet.h"

/*
 * Builds the GRH that a receiver gets: an IPv6 header, or zeros and then an IPv4 header, as they
 * were or would have been on the wire.
 */
static void describe_origin(struct skiff_origin *origin, const struct skiff_address *local,
			    const struct skiff_path *path, const struct skiff_span *span)
{
	u32 udp_length = SKIFF_UDP_BYTES + skiff_packet_bytes(span, 0, span->length);
	union rdma_network_hdr header = {};

	origin->ipv4 = skiff_path_is_ipv4(path);
	skiff_write_ip_header(origin->ipv4 ? (void *)&header.roce4grh : &header, path, udp_length,
			      0);
	if (origin->ipv4)
		ip_send_check(&header.roce4grh);
	memcpy(origin->grh, &header, sizeof(origin->grh));
	origin->vlan_id = is_vlan_dev(local->netdev) ? vlan_dev_vlan_id(local->netdev) : 0xffff;
}

/* @path is the sender's. The span is left unused, for the next member of a multicast group. */
static void deliver(struct skiff_cpu *cpu, struct skiff_link *link,
		    const struct skiff_address *local, const struct skiff_path *path,
		    const struct skiff_span *span)
{
	struct skiff_span copy = *span;
	struct skiff_origin origin;

	describe_origin(&origin, local, path, span);
	copy.origin = &origin;
	spin_lock(&link->responder_lock);
	skiff_responder_receive(&link->transport, &cpu->run, &copy);
	spin_unlock(&link->responder_lock);
}

/* Gives a copy to each member that listens on the netdev that the datagram came in on. */
static void deliver_multicast(struct skiff_cpu *cpu, const struct skiff_path *path,
			      const struct skiff_span *span)
{
	const struct skiff_membership *member;
	bool heard = false;

	hlist_for_each_entry_rcu(member, skiff_mcast_bucket(&path->destination), node) {
		const struct skiff_address *local = skiff_mcast_listener(member->group, path);

		if (!local)
			continue;
		if (skiff_nic_is_held_down(local->nic)) {
			skiff_drop(&member->link->transport, SKIFF_FAULT_PORT_DOWN_PKTS, 1);
			continue;
		}
		skiff_stat_add(local->nic->stats, SKIFF_RCVD_PKTS, 1);
		skiff_stat_add(local->nic->stats, SKIFF_RCVD_BYTES,
			       skiff_packet_bytes(span, 0, span->length));
		deliver(cpu, member->link, local, path, span);
		heard = true;
	}
	if (!heard)
		skiff_drop_on_netdev(path->net_cookie, path->ifindex, SKIFF_DROP_NO_QP, 1);
}

/* Takes spans from the wire for @link, or if that is NULL for a multicast group. */
void skiff_receive_datagrams(struct skiff_cpu *cpu, struct skiff_link *link,
			     const struct skiff_arrival *arrival, const struct skiff_span *span,
			     const struct skiff_span *end)
{
	const struct ipv6hdr *ipv6 = arrival->ip_header;
	const struct iphdr *ipv4 = arrival->ip_header;
	struct skiff_path path = {
		.source = arrival->source,
		.destination = arrival->destination,
		.net_cookie = arrival->net_cookie,
		.ifindex = arrival->ifindex,
		.flow_label = arrival->ipv4 ? 0 : ntohl(ip6_flowlabel(ipv6)),
		.traffic_class = arrival->ipv4 ? ipv4->tos : ipv6_get_dsfield(ipv6),
		.hop_limit = arrival->ipv4 ? ipv4->ttl : ipv6->hop_limit,
	};

	for (; span < end; span++) {
		if (link)
			deliver(cpu, link, arrival->local, &path, span);
		else if (span->service == SKIFF_UD && span->dest_qpn == SKIFF_MULTICAST_QPN)
			deliver_multicast(cpu, &path, span);
		else
			skiff_drop_on_netdev(path.net_cookie, path.ifindex, SKIFF_DROP_MALFORMED,
					     span->packets);
	}
}

static void send_direct(struct skiff_cpu *cpu, struct skiff_link *link,
			const struct skiff_span *span)
{
	const struct skiff_address *address = link->request_route.peer;
	struct skiff_link *peer = skiff_table_find(&address->nic->links, span->dest_qpn);

	skiff_capture_direct(link, span);
	skiff_count_direct(link->request_route.local, address, 1, span->length);
	if (peer)
		deliver(cpu, peer, address, &link->path, span);
	else
		skiff_stat_drop(address->nic->stats, span->dest_qpn, SKIFF_DROP_NO_QP, 1);
}

/*
 * Ends the train, and completes the datagrams before @psn. Returns false if the host has refused
 * some, which are then the next to be sent.
 */
static bool flush(struct skiff_cpu *cpu, struct skiff_link *link, u32 psn)
{
	struct skiff_train *train = &cpu->train;
	struct skiff_txq *txq = train->txq;
	bool taken = skiff_train_end(train);

	if (txq)
		skiff_txq_leave(txq, &link->wire->requests, taken && cpu->datagram_room <= 0);
	if (!taken) {
		psn = train->refused_psn + train->refused_index;
		skiff_requester_seek(&link->transport, psn);
	}
	skiff_requester_confirm(&link->transport, psn);
	return taken;
}

/*
 * Returns false if the QP must wait for the host's queue. QP 1 never does: it serves every
 * namespace, so one blocked queue would stop all connections from being made.
 */
static bool begin_train(struct skiff_cpu *cpu, struct skiff_link *link, struct dst_entry *dst)
{
	struct skiff_wire *wire = link->wire;

	cpu->datagram_room = INT_MAX;
	if (wire->peer) {
		link->on_wire = true;
		cpu->datagram_room = skiff_txq_admit(&wire->peer->txq, &wire->requests, false);
		if (!cpu->datagram_room)
			return false;
		skiff_train_charge(&cpu->train, &wire->peer->txq, &wire->requests);
	}
	skiff_train_begin(&cpu->train, &link->request_route, &link->path, dst);
	return true;
}

static enum ib_wc_status check_datagram(const struct skiff_link *link, const struct skiff_av *av,
					const struct skiff_span *span)
{
	if (!av || av->pd != skiff_pd(&link->transport))
		return IB_WC_LOC_QP_OP_ERR;
	if (span->length > READ_ONCE(link->nic->datagram_bytes))
		return IB_WC_LOC_LEN_ERR;
	return IB_WC_SUCCESS;
}

/* Returns false if the QP must wait for the host's queue. */
static bool send_datagram(struct skiff_cpu *cpu, struct skiff_link *link, struct skiff_span *span)
{
	struct skiff_av *av = xa_load(&link->nic->ahs, span->ah);
	enum ib_wc_status status = check_datagram(link, av, span);
	bool new_path = !status && memcmp(&link->path, &av->path, sizeof(link->path));
	struct skiff_route *route = &link->request_route;

	if (cpu->train.route &&
	    (status || new_path || cpu->datagram_room <= 0 || cpu->train.refused) &&
	    !flush(cpu, link, span->psn))
		return true;
	if (status) {
		/* The datagrams before it have completed, so it is the oldest request. */
		skiff_requester_fail(&link->transport, status);
		return true;
	}
	if (new_path) {
		memcpy(&link->path, &av->path, sizeof(link->path));
		route->seed.packet_bytes = 0;
		route->source_port =
			htons(rdma_get_udp_sport(link->path.flow_label, skiff_qpn(&link->transport),
						 span->dest_qpn));
	}
	if (!cpu->train.route) {
		struct dst_entry *dst = skiff_route_borrow(route, &av->route, link->nic, &av->path);

		if (route->carrier == SKIFF_CARRIER_WIRE && !begin_train(cpu, link, dst)) {
			skiff_requester_seek(&link->transport, span->psn);
			return false;
		}
	}

	if (cpu->train.route) {
		cpu->datagram_room -= SKIFF_SPAN_COST + span->length;
		skiff_capture_wire(link, route, span);
		skiff_train_add(&cpu->train, route, &link->path, span);
		return true;
	}
	if (route->carrier == SKIFF_CARRIER_DIRECT)
		send_direct(cpu, link, span);
	else
		skiff_drop(&link->transport, SKIFF_DROP_NO_ROUTE, 1);
	skiff_requester_confirm(&link->transport, span->psn + 1);
	return true;
}

/* Sends within the CPU's budget. Datagrams that follow each other on one path share a train. */
void skiff_send_datagrams(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_transport *transport = &link->transport;
	struct skiff_span *span = &cpu->request;

	skiff_run_unlimited(&cpu->run, transport);
	for (;;) {
		if (skiff_requester_next(transport, &cpu->run, span)) {
			if (!send_datagram(cpu, link, span))
				break;
		} else if (cpu->train.route) {
			/* A faulty request may be waiting for these to complete. */
			flush(cpu, link, skiff_requester_next_psn(transport));
		} else {
			/* If only its budget has run out, it keeps its place in line. */
			cpu->wire_used = cpu->run.request_budget <= 0 &&
					 skiff_requester_pending(transport);
			return;
		}
	}
	cpu->wire_used = true;
}
