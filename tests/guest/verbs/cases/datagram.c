// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* UD queue pairs. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "../../harness/harness.h"

/* UDP, BTH, DETH and ICRC. */
#define UD_OVERHEAD (8 + 12 + 8 + 4)
/* mlx5 reports the kind of packet in wc.sl, and UCX has come to depend on it. */
#define SL_IPV4 2
#define ECN_BITS 3

static void sizes(enum ibv_wr_opcode opcode)
{
	size_t mtu = mtu_bytes(largest_mtu());
	size_t lengths[] = { 0, 1, 2, 3, 4, 5, 6, 7, mtu - 1, mtu };
	struct end *end = pair(IBV_QPT_UD);

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		step("%zu bytes", lengths[i]);
		exchange(end, opcode, lengths[i]);
	}
}

static void burst(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 100, 16);

	for (int i = 0; i < 15; i++)
		sends[i].wr.send_flags = 0;
	run(end, sends, 16);
	run(end, sends, 16);
}

static void scattered(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 100);
	struct ibv_sge from[] = { sge_of(part(send.local, 0, 50)),
				  sge_of(part(send.local, 50, 50)) };
	struct ibv_sge to[] = {
		sge_of(part(send.remote, 0, 25)),
		sge_of(part(send.remote, 25, 16)),
		sge_of(part(send.remote, 41, 99)),
	};

	send.wr.sg_list = from;
	send.wr.num_sge = COUNT_OF(from);
	send.receive_id = new_id();
	CHECK_OK(try_receive(end->peer, send.receive_id, to, COUNT_OF(to)));
	post(end, &send, 1);
	finish(end, &send, 1);
}

static uint16_t ones_complement_sum(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

static void check_ipv4(const uint8_t *grh, const struct ibv_global_route *route, size_t payload)
{
	struct iphdr header;

	memcpy(&header, grh + GRH_BYTES - sizeof(header), sizeof(header));
	CHECK_EQUAL(header.version, 4);
	CHECK_EQUAL(header.ihl, 5);
	CHECK_EQUAL(header.tos & ~ECN_BITS, route->traffic_class);
	CHECK_EQUAL(ntohs(header.tot_len), sizeof(header) + payload);
	CHECK(header.ttl);
	CHECK_EQUAL(header.protocol, IPPROTO_UDP);
	CHECK(!memcmp(&header.saddr, &near.gid.raw[12], 4));
	CHECK(!memcmp(&header.daddr, &far.gid.raw[12], 4));
	CHECK_EQUAL(ones_complement_sum((uint8_t *)&header, sizeof(header)), 0xffff);
}

static void check_ipv6(const uint8_t *grh, const struct ibv_global_route *route, size_t payload)
{
	struct ibv_grh header;
	uint32_t first;

	memcpy(&header, grh, sizeof(header));
	first = ntohl(header.version_tclass_flow);
	CHECK_EQUAL(first >> 28, 6);
	CHECK_EQUAL(first >> 20 & 0xff & ~ECN_BITS, route->traffic_class);
	CHECK(!route->flow_label || (first & 0xfffff) == route->flow_label);
	CHECK_EQUAL(ntohs(header.paylen), payload);
	CHECK_EQUAL(header.next_hdr, IPPROTO_UDP);
	CHECK(header.hop_limit);
	CHECK(!memcmp(&header.sgid, &near.gid, sizeof(near.gid)));
	CHECK(!memcmp(&header.dgid, &far.gid, sizeof(far.gid)));
}

/* Several at once, as each packet of a train must get a header of its own. */
static void check_headers(enum ibv_wr_opcode opcode, struct ibv_ah_attr path)
{
	size_t payload = UD_OVERHEAD + (opcode == IBV_WR_SEND_WITH_IMM ? 4 : 0) + 104;
	struct end *end = pair(IBV_QPT_UD);
	struct request *sends;

	end->ah = own_ah(ibv_create_ah(near.pd, &path));
	sends = many(end, opcode, 101, 3);
	run(end, sends, 3);
	for (int i = 0; i < 3; i++)
		(over_ipv4() ? check_ipv4 : check_ipv6)(bytes_of(sends[i].remote), &path.grh,
							payload);
}

static void grh(enum ibv_wr_opcode opcode)
{
	check_headers(opcode, path_to(&near, &far.gid));
}

static void grh_class_and_flow(void)
{
	struct ibv_ah_attr path = path_to(&near, &far.gid);

	path.grh.traffic_class = 0x68;
	path.grh.flow_label = 0x54321;
	check_headers(IBV_WR_SEND, path);
}

static void sl_tells_family(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 8);

	run(end, &send, 1);
	CHECK_EQUAL(send.received.sl == SL_IPV4, over_ipv4());
}

static void reply_from_completion(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 8);
	struct request reply = sized(end->peer, IBV_WR_SEND, 8);
	struct ibv_grh *header = (struct ibv_grh *)bytes_of(send.remote);

	run(end, &send, 1);
	reply.wr.wr.ud.ah = own_ah(ibv_create_ah_from_wc(far.pd, &send.received, header, PORT));
	reply.wr.wr.ud.remote_qpn = send.received.src_qp;
	run(end->peer, &reply, 1);
}

static struct end *another_target(struct end *end)
{
	struct end *target = new_end(&far, defaults(IBV_QPT_UD));

	raise_to(target, IBV_QPS_RTS);
	target->peer = end;
	return target;
}

static void several_destinations(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct end *targets[] = { end->peer, another_target(end), another_target(end) };
	struct request chain[9];

	for (int i = 0; i < COUNT_OF(chain); i++) {
		end->peer = targets[i % 3];
		chain[i] = sized(end, IBV_WR_SEND, 64);
		prepare(end, &chain[i], 1);
	}
	post(end, chain, COUNT_OF(chain));
	for (int i = 0; i < COUNT_OF(chain); i++) {
		end->peer = targets[i % 3];
		finish(end, &chain[i], 1);
	}
}

/* The sender cannot tell, and the next datagram takes the receive that was waiting. */
static void expect_dropped(struct end *end, struct request lost)
{
	struct request next = sized(end, IBV_WR_SEND, 9);

	prepare(end, &next, 1);
	post(end, &lost, 1);
	expect_sent(end, &lost);
	post(end, &next, 1);
	finish(end, &next, 1);
}

static void wrong_qkey(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request lost = sized(end, IBV_WR_SEND, 8);

	lost.wr.wr.ud.remote_qkey ^= 1;
	expect_dropped(end, lost);
}

static void unknown_qp(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request lost = sized(end, IBV_WR_SEND, 8);

	lost.wr.wr.ud.remote_qpn ^= 0x800000;
	expect_dropped(end, lost);
}

static void to_rc_qp(void)
{
	struct end *end = pair(IBV_QPT_UD), *connected = pair(IBV_QPT_RC);
	struct request lost = sized(end, IBV_WR_SEND, 8), send = sized(connected, IBV_WR_SEND, 64);

	prepare(connected, &send, 1);
	lost.wr.wr.ud.remote_qpn = connected->peer->qp->qp_num;
	expect_dropped(end, lost);
	post(connected, &send, 1);
	finish(connected, &send, 1);
}

static void high_bit_means_own_qkey(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 8);

	send.wr.wr.ud.remote_qkey = 0x80000001;
	run(end, &send, 1);
}

static void no_receive(void)
{
	struct end *end = pair(IBV_QPT_UD), *unready = end->peer;
	struct request lost = sized(end, IBV_WR_SEND, 8);

	/* A datagram to another QP shows that the first has come and gone. */
	end->peer = another_target(end);
	expect_dropped(end, lost);
	linger();
	end->peer = unready;
	exchange(end, IBV_WR_SEND, 9);
}

static void receive_too_short(void)
{
	static const size_t rooms[] = { GRH_BYTES + 7, GRH_BYTES - 1, 0 };
	struct end *end = pair(IBV_QPT_UD);

	for (int i = 0; i < COUNT_OF(rooms); i++) {
		struct request send = sized(end, IBV_WR_SEND, 8);
		struct slice room = part(send.remote, 0, rooms[i]);
		uint64_t id = receive(end->peer, room);

		step("a receive of %zu bytes", rooms[i]);
		post(end, &send, 1);
		expect_sent(end, &send);
		expect_receive(end->peer, id, IBV_WC_LOC_LEN_ERR);
		model_accept(room);
		expect_state(end->peer, IBV_QPS_RTS);
		exchange(end, IBV_WR_SEND, 8);
	}
}

static void unknown_lkey(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request bad = sized(end, IBV_WR_SEND, 8);

	bad.sge.lkey ^= 0x5a5a0000;
	expect_send_queue_fault(end, bad, IBV_WC_LOC_PROT_ERR);
}

static void over_mtu(void)
{
	struct end *end = pair(IBV_QPT_UD);

	expect_send_queue_fault(end, sized(end, IBV_WR_SEND, mtu_bytes(near.port.active_mtu) + 1),
				IBV_WC_LOC_LEN_ERR);
}

static void to_itself(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_UD));

	exchange(join(end, end), IBV_WR_SEND_WITH_IMM, 100);
}

static void qpn_has_24_bits(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 24);

	send.wr.wr.ud.remote_qpn |= 0xa5000000;
	run(end, &send, 1);
}

static const struct test_case cases[] = {
	CASE(qpn_has_24_bits, 0),
	EACH(sizes, SENDS, DATA),
	CASE(burst, DATA),
	CASE(scattered, DATA),
	EACH(grh, SENDS, DATA | CLASSIC),
	CASE(grh_class_and_flow, DATA | CLASSIC),
	CASE(sl_tells_family, DATA),
	CASE(reply_from_completion, DATA),
	CASE(several_destinations, DATA),
	CASE(wrong_qkey, DATA),
	CASE(unknown_qp, CLASSIC),
	CASE(to_rc_qp, CLASSIC),
	CASE(high_bit_means_own_qkey, 0),
	CASE(no_receive, DATA | CLASSIC),
	CASE(receive_too_short, 0),
	CASE(unknown_lkey, 0),
	CASE(over_mtu, 0),
	CASE(to_itself, CLASSIC),
};

TOPIC(datagram, cases)
