// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Datagrams: each names its own path, and its receiver is told where it came from. */

#include <linux/if_vlan.h>
#include <net/ip.h>

#include "engine/engine.h"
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

static enum ib_wc_status send_datagram(struct skiff_cpu *cpu, struct skiff_qp *qp,
				       struct skiff_span *span)
{
	struct skiff_device *device = skiff_qp_device(qp);
	struct skiff_av *av = xa_load(&device->ahs, span->ah);
	struct skiff_route *route = &qp->request_route;

	if (!av || av->pd != qp->ib.pd)
		return IB_WC_LOC_QP_OP_ERR;
	if (span->length > READ_ONCE(device->datagram_bytes))
		return IB_WC_LOC_LEN_ERR;

	if (memcmp(&qp->path, &av->path, sizeof(qp->path))) {
		skiff_train_end(&cpu->train);
		memcpy(&qp->path, &av->path, sizeof(qp->path));
		route->seed.packet_bytes = 0;
		route->source_port = htons(rdma_get_udp_sport(qp->path.flow_label, qp->ib.qp_num,
							      span->dest_qpn));
	}
	if (!cpu->train.route) {
		struct dst_entry *dst =
			skiff_route_borrow(route, &av->route, &device->nic, &av->path);

		if (route->local && !route->peer)
			skiff_train_begin(&cpu->train, route, &qp->path, dst);
	}

	if (route->peer)
		send_direct(cpu, qp, span);
	else if (route->local)
		skiff_train_add(&cpu->train, route, &qp->path, span);
	else
		skiff_drop(&qp->transport, SKIFF_DROP_NO_ROUTE, 1);
	return IB_WC_SUCCESS;
}

void skiff_send_datagrams(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_span *span = &cpu->request;

	while (skiff_requester_next(&qp->transport, &cpu->turn, span)) {
		enum ib_wc_status status = send_datagram(cpu, qp, span);

		/* The datagrams before it have completed, so it is the oldest request. */
		if (status)
			skiff_requester_fail(&qp->transport, status);
	}
	skiff_train_end(&cpu->train);
}
