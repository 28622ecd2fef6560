// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The IP headers and VLAN tags of what passes the netdev TAP, in both directions. A unicast packet
 * should have the hop limit HOPS, and each frame the tag VLAN, if that is set.
 */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "support.h"

#define ROCE_PORT 4791
#define ECN_BITS 3
#define VLAN_ID_BITS 0xfff
#define MESSAGE (66 * KIB)

struct marks {
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint32_t flow_label;
};

struct frame {
	_Alignas(4) uint8_t bytes[sizeof(struct ip6_hdr) + sizeof(struct udphdr)];
	size_t length;
	bool outgoing;
	int vlan;
};

/* The two directions differ, so that an answer cannot pass by echoing its request. */
static struct marks marks_of(const struct side *side)
{
	int hops = atoi(setting("HOPS"));

	return side == &near ? (struct marks){ 0x68, hops, 0x54321 } :
			       (struct marks){ 0xb4, hops, 0xabcde };
}

static void mark(struct ibv_ah_attr *path, const struct side *side)
{
	path->grh.traffic_class = marks_of(side).traffic_class;
	path->grh.flow_label = marks_of(side).flow_label;
}

static void check_marks(const uint8_t *ip_header, struct marks wanted)
{
	struct ip6_hdr ipv6;
	struct iphdr ipv4;

	if (over_ipv4()) {
		memcpy(&ipv4, ip_header, sizeof(ipv4));
		CHECK_EQUAL(ipv4.tos & ~ECN_BITS, wanted.traffic_class);
		CHECK_EQUAL(ipv4.ttl, wanted.hop_limit);
		return;
	}
	memcpy(&ipv6, ip_header, sizeof(ipv6));
	CHECK_EQUAL(ntohl(ipv6.ip6_flow) >> 20 & 0xff & ~ECN_BITS, wanted.traffic_class);
	CHECK_EQUAL(ntohl(ipv6.ip6_flow) & 0xfffff, wanted.flow_label);
	CHECK_EQUAL(ipv6.ip6_hlim, wanted.hop_limit);
}

static int open_tap(void)
{
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = if_nametoindex(setting("TAP")),
	};
	int tap = socket(AF_PACKET, SOCK_DGRAM, 0), room = 32 * MIB, on = 1;

	CHECK(tap >= 0 && address.sll_ifindex);
	CHECK_OK(setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
	CHECK_OK(setsockopt(tap, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)));
	CHECK_OK(bind(tap, (struct sockaddr *)&address, sizeof(address)));
	return tap;
}

static bool read_frame(int tap, struct frame *frame)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
	struct iovec vector = { frame->bytes, sizeof(frame->bytes) };
	struct tpacket_auxdata extra;
	struct sockaddr_ll from;
	struct msghdr message = {
		.msg_name = &from,
		.msg_namelen = sizeof(from),
		.msg_iov = &vector,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};

	*frame = (struct frame){};
	if (recvmsg(tap, &message, MSG_DONTWAIT) < 0)
		return false;
	memcpy(&extra, CMSG_DATA((struct cmsghdr *)control), sizeof(extra));
	frame->length = extra.tp_len;
	frame->outgoing = from.sll_pkttype == PACKET_OUTGOING;
	frame->vlan = extra.tp_status & TP_STATUS_VLAN_VALID ? extra.tp_vlan_tci & VLAN_ID_BITS : 0;
	return true;
}

static bool is_roce(const struct frame *frame)
{
	size_t ip_bytes = over_ipv4() ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
	size_t protocol = over_ipv4() ? offsetof(struct iphdr, protocol) :
					offsetof(struct ip6_hdr, ip6_nxt);
	struct udphdr udp;

	memcpy(&udp, frame->bytes + ip_bytes, sizeof(udp));
	return frame->bytes[0] >> 4 == (over_ipv4() ? 4 : 6) &&
	       frame->bytes[protocol] == IPPROTO_UDP && udp.dest == htons(ROCE_PORT);
}

/* Checks each frame, and that they add up to at least @out and @in bytes. */
static void check_capture(int tap, struct marks outgoing, size_t out, size_t in)
{
	size_t sent = 0, received = 0;
	struct wait wait = {};
	struct frame frame;

	for (;;) {
		if (!read_frame(tap, &frame)) {
			if (sent >= out && received >= in)
				break;
			wait_more(&wait, "the capture to hold all that was sent");
		} else if (is_roce(&frame)) {
			step("%zu bytes going %s", frame.length, frame.outgoing ? "out" : "in");
			check_marks(frame.bytes, frame.outgoing ? outgoing : marks_of(&far));
			CHECK_EQUAL(frame.vlan, atoi(getenv("VLAN") ?: "0"));
			*(frame.outgoing ? &sent : &received) += frame.length;
		}
	}
	close(tap);
}

static void raise_marked(struct end *end)
{
	struct ibv_qp_attr attr;
	int mask = transition(end, IBV_QPS_RTR, &attr);

	mark(&attr.ah_attr, end->side);
	move_to(end, IBV_QPS_INIT);
	CHECK_OK(ibv_modify_qp(end->qp, &attr, mask));
	move_to(end, IBV_QPS_RTS);
}

static void connected(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	int tap = open_tap();

	introduce(end, new_end(&far, defaults(IBV_QPT_RC)));
	raise_marked(end);
	raise_marked(end->peer);
	exchange(end, IBV_WR_SEND, 8);
	exchange(end, IBV_WR_RDMA_WRITE, MESSAGE);
	exchange(end, IBV_WR_RDMA_READ, MESSAGE);
	check_capture(tap, marks_of(&near), MESSAGE, MESSAGE);
}

/* A lone datagram and then a train, each of which gives its receiver the same marks. */
static void check_datagrams(struct end *end, const union ibv_gid *gid, uint32_t qpn,
			    struct marks wanted)
{
	struct ibv_ah_attr path = path_to(&near, gid);
	struct request *sends;
	int tap = open_tap();

	mark(&path, &near);
	end->ah = own_ah(ibv_create_ah(near.pd, &path));
	sends = many(end, IBV_WR_SEND, 500, 8);
	for (int i = 0; i < 8; i++)
		sends[i].wr.wr.ud.remote_qpn = qpn;
	run(end, sends, 1);
	run(end, sends + 1, 7);
	for (int i = 0; i < 8; i++) {
		step("the GRH of datagram %d", i);
		check_marks(bytes_of(sends[i].remote) + (over_ipv4() ? GRH_BYTES / 2 : 0), wanted);
	}
	check_capture(tap, wanted, 8 * 500, 0);
}

static void datagrams(void)
{
	struct end *end = pair(IBV_QPT_UD);

	check_datagrams(end, &far.gid, end->peer->qp->qp_num, marks_of(&near));
}

/* Only here does the RDMA core leave the hop limit as the application gave it. */
static void multicast(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct marks wanted = marks_of(&near);
	union ibv_gid group = group_gid();

	wanted.hop_limit = HOP_LIMIT;
	CHECK_OK(ibv_attach_mcast(end->peer->qp, &group, 0));
	check_datagrams(end, &group, MULTICAST_QPN, wanted);
	CHECK_OK(ibv_detach_mcast(end->peer->qp, &group, 0));
}

static const struct test_case cases[] = {
	CASE(connected, CLASSIC),
	CASE(datagrams, CLASSIC),
	CASE(multicast, CLASSIC),
};

TOPIC(capture, cases)
