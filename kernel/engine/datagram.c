// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Datagrams: each names its own path, and its receiver is told where it came from. */

#include <linux/if_vlan.h>
#include <net/ip.h>

#include "engine/engine.h"
#include "engine/peer.h"
#include "transport/packet.h"

/* An IPv6 header, or zeros and then an IPv4 header, as they were or would have been on the wire. */
static void describe_origin(struct skiff_origin *origin, const struct skiff_address *local,
			    const struct skiff_path *path, const struct skiff_span *span)
{
	u32 udp_length = SKIFF_UDP_BYTES +
			 skiff_opcodes[skiff_packet_opcode(span, 0)].header_bytes +
			 ALIGN(span->length, 4) + SKIFF_ICRC_BYTES;
	union rdma_network_hdr header = {};

	origin->ipv4 = skiff_path_is_ipv4(path);
	if (origin->ipv4) {
		skiff_write_ip_header(&header.roce4grh, path, udp_length, 0);
		ip_send_check(&header.roce4grh);
	} else {
		skiff_write_ip_header(&header, path, udp_length, 0);
	}
	memcpy(origin->grh, &header, sizeof(origin->grh));
	origin->vlan_id = is_vlan_dev(local->netdev) ? vlan_dev_vlan_id(local->netdev) : 0xffff;
}

/* @path is the sender's. The span is left as it was, for the next member of a group. */
void skiff_receive_datagram(struct skiff_cpu *cpu, struct skiff_qp *qp,
			    const struct skiff_address *local, const struct skiff_path *path,
			    const struct skiff_span *span)
{
	struct skiff_span copy = *span;
	struct skiff_origin origin;

	describe_origin(&origin, local, path, span);
	copy.origin = &origin;
	spin_lock(&qp->responder_lock);
	skiff_responder_receive(&qp->transport, &cpu->turn, &copy);
	spin_unlock(&qp->responder_lock);
}

static void send_direct(struct skiff_cpu *cpu, struct skiff_qp *qp, const struct skiff_span *span)
{
	const struct skiff_address *address = qp->request_route.peer;
	struct skiff_qp *peer = skiff_qp_find(address->nic, span->dest_qpn);

	skiff_count_direct(qp->request_route.local, address, 1);
	if (peer)
		skiff_receive_datagram(cpu, peer, address, &qp->path, span);
	else
		skiff_count_drop(address->nic->counters, span->dest_qpn, SKIFF_DROP_NO_QP, 1);
}

/*
 * Ends the train, and completes the datagrams before @psn. Returns false if the host has refused
 * some, which are then the next to be sent.
 */
static bool flush(struct skiff_cpu *cpu, struct skiff_qp *qp, u32 psn)
{
	struct skiff_train *train = &cpu->train;
	struct skiff_txq *txq = train->txq;
	bool taken = skiff_train_end(train);

	if (txq)
		skiff_txq_leave(txq, &skiff_qp_recovery(qp)->requests,
				taken && cpu->datagram_room <= 0);
	if (!taken) {
		psn = train->refused_psn + train->refused_index;
		skiff_requester_seek(&qp->transport, psn);
	}
	skiff_requester_confirm(&qp->transport, psn);
	return taken;
}

/*
 * Returns false if the QP must wait for the host's queue. QP 1 never does: it serves every
 * namespace, so one blocked queue would stop all connections from being made.
 */
static bool begin_train(struct skiff_cpu *cpu, struct skiff_qp *qp, struct dst_entry *dst)
{
	struct skiff_qp_recovery *recovery = skiff_qp_recovery(qp);

	cpu->datagram_room = INT_MAX;
	if (recovery->peer) {
		qp->on_wire = true;
		cpu->datagram_room =
			skiff_txq_admit(&recovery->peer->txq, &recovery->requests, false);
		if (!cpu->datagram_room)
			return false;
		skiff_train_charge(&cpu->train, &recovery->peer->txq, &recovery->requests);
	}
	skiff_train_begin(&cpu->train, &qp->request_route, &qp->path, dst);
	return true;
}

static enum ib_wc_status check_datagram(const struct skiff_qp *qp, const struct skiff_av *av,
					const struct skiff_span *span)
{
	if (!av || av->pd != qp->ib.pd)
		return IB_WC_LOC_QP_OP_ERR;
	if (span->length > READ_ONCE(skiff_qp_device(qp)->datagram_bytes))
		return IB_WC_LOC_LEN_ERR;
	return IB_WC_SUCCESS;
}

/* Returns false if the QP must wait for the host's queue. */
static bool send_datagram(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_span *span)
{
	struct skiff_device *device = skiff_qp_device(qp);
	struct skiff_av *av = xa_load(&device->ahs, span->ah);
	enum ib_wc_status status = check_datagram(qp, av, span);
	bool turns = !status && memcmp(&qp->path, &av->path, sizeof(qp->path));
	struct skiff_route *route = &qp->request_route;

	if (cpu->train.route &&
	    (status || turns || cpu->datagram_room <= 0 || cpu->train.refused) &&
	    !flush(cpu, qp, span->psn))
		return true;
	if (status) {
		/* The datagrams before it have completed, so it is the oldest request. */
		skiff_requester_fail(&qp->transport, status);
		return true;
	}
	if (turns) {
		memcpy(&qp->path, &av->path, sizeof(qp->path));
		route->seed.packet_bytes = 0;
		route->source_port = htons(rdma_get_udp_sport(qp->path.flow_label, qp->ib.qp_num,
							      span->dest_qpn));
	}
	if (!cpu->train.route) {
		struct dst_entry *dst =
			skiff_route_borrow(route, &av->route, &device->nic, &av->path);

		if (route->local && !route->peer && !begin_train(cpu, qp, dst)) {
			skiff_requester_seek(&qp->transport, span->psn);
			return false;
		}
	}

	if (cpu->train.route) {
		cpu->datagram_room -= SKIFF_SPAN_COST + span->length;
		skiff_train_add(&cpu->train, route, &qp->path, span);
		return true;
	}
	if (route->peer)
		send_direct(cpu, qp, span);
	else
		skiff_drop(&qp->transport, SKIFF_DROP_NO_ROUTE, 1);
	skiff_requester_confirm(&qp->transport, span->psn + 1);
	return true;
}

void skiff_send_datagrams(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->transport;
	struct skiff_span *span = &cpu->request;

	skiff_turn_unhindered(&cpu->turn, transport);
	for (;;) {
		if (skiff_requester_next(transport, &cpu->turn, span)) {
			if (!send_datagram(cpu, qp, span))
				break;
		} else if (cpu->train.route) {
			/* What this completes may have held a faulty request up. */
			flush(cpu, qp, transport->requester.next_psn);
		} else {
			/* Out of budget, it keeps its place for the turn that it will get. */
			cpu->wire_used = cpu->turn.request_budget <= 0 &&
					 skiff_requester_pending(transport);
			return;
		}
	}
	cpu->wire_used = true;
}
