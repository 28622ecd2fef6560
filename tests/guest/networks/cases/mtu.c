// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a failed request blames, where $ROUTE_MTU is too small for a path MTU of 4096. */
#include <stdio.h>

#include "support.h"

#define PATH_MTU (4 * KIB)

static struct end *oversized_pair(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_4096;
	setup.retry_count = 1;
	return pair_with(setup);
}

/* IP, UDP, the BTH, the header that the first packet of the data has, and the ICRC. */
static int overhead_of(enum ibv_wr_opcode opcode)
{
	int extra = opcode == IBV_WR_RDMA_WRITE ? 16 : opcode == IBV_WR_RDMA_READ ? 4 : 0;

	return (over_ipv4() ? 20 : 40) + 8 + 12 + extra + 4;
}

static int route_mtu(void)
{
	return atoi(setting("ROUTE_MTU"));
}

static void expect_blame(struct end *end, enum ibv_wr_opcode opcode, size_t length,
			 const char *words)
{
	struct request doomed = sized(end, opcode, length);
	char command[128], answer[2 * KIB] = {};
	FILE *stream;

	post(end, &doomed, 1);
	expect_send(end, doomed.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	snprintf(command, sizeof(command), "skiffctl --json qp %s %u",
		 ibv_get_device_name(near.device), end->qp->qp_num);
	stream = MUST(popen(command, "r"));
	MUST(fgets(answer, sizeof(answer), stream));
	CHECK_OK(pclose(stream));
	if (!strstr(answer, words))
		fail("'%s' is not in %s", words, answer);
}

static void expect_mtu_blamed(struct end *end, enum ibv_wr_opcode opcode, size_t length, int packet)
{
	char words[128];

	snprintf(words, sizeof(words),
		 "packets of %d bytes, and the link or route to the peer has an MTU of %d bytes",
		 packet, route_mtu());
	expect_blame(end, opcode, length, words);
}

static void full(enum ibv_wr_opcode opcode)
{
	expect_mtu_blamed(oversized_pair(), opcode, 3 * PATH_MTU + 5,
			  PATH_MTU + overhead_of(opcode));
}

static void barely(enum ibv_wr_opcode opcode)
{
	struct end *end = oversized_pair();
	size_t fitting = route_mtu() - overhead_of(opcode);

	exchange(end, opcode, fitting);
	expect_mtu_blamed(end, opcode, fitting + 1, route_mtu() + 4);
}

static void peer_gone(enum ibv_wr_opcode opcode)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct end *end = oversized_pair();

	CHECK_OK(ibv_modify_qp(end->peer->qp, &reset, IBV_QP_STATE));
	expect_blame(end, opcode, route_mtu() - overhead_of(opcode), "\"cause\":\"status\"");
}

static void named(void)
{
	expect_blame(oversized_pair(), IBV_WR_RDMA_WRITE, PATH_MTU, "\"cause\":\"route-mtu\"");
}

/* No packet is made for a peer on the direct carrier. */
static void direct(void)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct end *end = oversized_pair();

	exchange(end, IBV_WR_RDMA_WRITE, PATH_MTU);
	CHECK_OK(ibv_modify_qp(end->peer->qp, &reset, IBV_QP_STATE));
	expect_blame(end, IBV_WR_RDMA_WRITE, PATH_MTU, "\"cause\":\"status\"");
}

/* The first packets are lost, but the hello is not, and frames take the route's size. */
static void oversized(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_4096;
	exchange(pair_with(setup), opcode, 3 * PATH_MTU + 5);
}

static const struct test_case cases[] = {
	EACH(full, PLAIN_COPIES, CLASSIC),
	EACH(barely, PLAIN_COPIES, CLASSIC),
	EACH(peer_gone, PLAIN_COPIES, CLASSIC),
	CASE(named, CLASSIC),
};

static const struct test_case without_packets[] = { CASE(direct, CLASSIC) };
static const struct test_case with_frames[] = { EACH(oversized, PLAIN_COPIES, CLASSIC) };

TOPIC(mtu, cases)
TOPIC(no_mtu, without_packets)
TOPIC(framed_mtu, with_frames)
