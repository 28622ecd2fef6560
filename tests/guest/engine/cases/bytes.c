// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The bytes that two devices count for one message. On the wire it must go in RoCE packets. */
#include <arpa/inet.h>

#include "support.h"

#define BTH_AND_ICRC 16
#define DETH 8
/* It needs three bytes of padding. */
#define ODD_LENGTH 101
#define PADDED_LENGTH 104

/* The bytes that have gone from near to far, and back. */
struct tally {
	int64_t sent, arrived, sent_back, arrived_back;
};

static struct tally tally(void)
{
	return (struct tally){ counter(&near, "sent_bytes"), counter(&far, "rcvd_bytes"),
			       counter(&far, "sent_bytes"), counter(&near, "rcvd_bytes") };
}

static void expect_bytes(struct tally before, int64_t there, int64_t back)
{
	struct tally after = tally();

	CHECK_EQUAL(after.sent - before.sent, there);
	CHECK_EQUAL(after.arrived - before.arrived, there);
	CHECK_EQUAL(after.sent_back - before.sent_back, back);
	CHECK_EQUAL(after.arrived_back - before.arrived_back, back);
}

static void expect_exchange(struct end *end, enum ibv_wr_opcode opcode, size_t length,
			    int64_t there, int64_t back)
{
	struct tally before = tally();

	step("with %zu bytes", length);
	exchange(end, opcode, length);
	expect_bytes(before, there, back);
}

/* A connection's first message never takes the fast path, and its second does. */
static void direct_payload(enum ibv_wr_opcode opcode)
{
	static const size_t lengths[] = { ODD_LENGTH, ODD_LENGTH, 0, MIB + 1 };
	struct end *end = pair(IBV_QPT_RC);
	bool read = opcode == IBV_WR_RDMA_READ;

	for (int i = 0; i < COUNT_OF(lengths); i++)
		expect_exchange(end, opcode, lengths[i], read ? 0 : lengths[i],
				read ? lengths[i] : 0);
}

static void direct_batch(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct tally before;

	exchange(end, IBV_WR_RDMA_WRITE, 8);
	before = tally();
	run(end, many(end, IBV_WR_RDMA_WRITE, ODD_LENGTH, 5), 5);
	expect_bytes(before, 5 * ODD_LENGTH, 0);
}

static void direct_datagram(void)
{
	expect_exchange(pair(IBV_QPT_UD), IBV_WR_SEND, ODD_LENGTH, ODD_LENGTH, 0);
}

static void wire_datagram(void)
{
	struct end *end = pair(IBV_QPT_UD);
	int64_t bytes = BTH_AND_ICRC + DETH + PADDED_LENGTH;

	expect_exchange(end, IBV_WR_SEND, ODD_LENGTH, bytes, 0);
	expect_exchange(end->peer, IBV_WR_SEND, ODD_LENGTH, 0, bytes);
}

/* UC, because nothing is ever sent twice there. */
static void wire_train(void)
{
	struct end *end = pair(IBV_QPT_UC);
	size_t full = 9 * mtu_bytes(end->setup.mtu);

	expect_exchange(end, IBV_WR_SEND, full + ODD_LENGTH,
			10 * BTH_AND_ICRC + full + PADDED_LENGTH, 0);
}

static void wire_multicast(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, ODD_LENGTH);
	struct ibv_ah_attr path;
	struct tally before;
	union ibv_gid group;

	inet_pton(AF_INET6, over_ipv4() ? "::ffff:239.1.2.1" : "ff0e::1:201", group.raw);
	CHECK_OK(ibv_attach_mcast(end->peer->qp, &group, 0));
	path = path_to(&near, &group);
	send.wr.wr.ud.ah = own_ah(ibv_create_ah(near.pd, &path));
	send.wr.wr.ud.remote_qpn = 0xffffff;
	before = tally();
	run(end, &send, 1);
	expect_bytes(before, BTH_AND_ICRC + DETH + PADDED_LENGTH, 0);
	CHECK_OK(ibv_detach_mcast(end->peer->qp, &group, 0));
}

static const struct test_case cases[] = {
	EACH(direct_payload, PLAIN_COPIES, CLASSIC),
	CASE(direct_batch, CLASSIC),
	CASE(direct_datagram, CLASSIC),
	CASE(wire_datagram, CLASSIC),
	CASE(wire_train, CLASSIC),
	CASE(wire_multicast, CLASSIC),
};

TOPIC(bytes, cases)
