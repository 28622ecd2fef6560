// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Where a member of a multicast group listens. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define MAX_JOINS 65536

/* Stays in the group until STOP_FILE appears, and then says how many datagrams came. */
static void count(void)
{
	struct end *end = new_end(&far, defaults(IBV_QPT_UD));
	struct slice room = memory(&far, GRH_BYTES + 8);
	union ibv_gid group = group_gid();
	struct ibv_wc wc;
	int heard = 0;

	raise_to(end, IBV_QPS_RTS);
	for (int i = 0; i < 16; i++)
		receive(end, room);
	CHECK_OK(ibv_attach_mcast(end->qp, &group, 0));
	puts("# attached");
	alarm(0);
	while (access(setting("STOP_FILE"), F_OK))
		usleep(20000);
	CHECK_OK(ibv_detach_mcast(end->qp, &group, 0));

	for (; poll_cq(end->setup.recv_cq, 1, &wc); heard++)
		CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
	model_accept(room);
	printf("# heard %d\n", heard);
}

static void send_one(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_UD));
	union ibv_gid group = group_gid();
	struct ibv_ah_attr path = path_to(&near, &group);
	struct request send;

	raise_to(end, IBV_QPS_RTS);
	end->peer = end;
	end->ah = own_ah(ibv_create_ah(near.pd, &path));
	send = sized(end, IBV_WR_SEND, 8);
	send.wr.wr.ud.remote_qpn = MULTICAST_QPN;
	post(end, &send, 1);
	expect_sent(end, &send);
}

static union ibv_gid numbered_group(int number)
{
	union ibv_gid group = group_gid();

	group.raw[14] = number >> 8;
	group.raw[15] = number;
	return group;
}

/* The device has NETDEVS netdevs. A second member of a group joins none of them again. */
static void run_out_of_joins(void)
{
	struct end *ends[] = { new_end(&far, defaults(IBV_QPT_UD)),
			       new_end(&far, defaults(IBV_QPT_UD)) };
	int most = MAX_JOINS / atoi(setting("NETDEVS"));
	union ibv_gid group, spare = numbered_group(most);

	for (int i = 0; i < 2 * most; i++) {
		group = numbered_group(i % most);
		CHECK_OK(ibv_attach_mcast(ends[i / most]->qp, &group, 0));
	}
	CHECK_EQUAL(ibv_attach_mcast(ends[0]->qp, &spare, 0), ENOMEM);
	for (int i = 2 * most; i--;) {
		group = numbered_group(i % most);
		CHECK_OK(ibv_detach_mcast(ends[i / most]->qp, &group, 0));
	}
	CHECK_OK(ibv_attach_mcast(ends[0]->qp, &spare, 0));
	CHECK_OK(ibv_detach_mcast(ends[0]->qp, &spare, 0));
}

static const struct test_case cases[] = {
	CASE(count, CLASSIC),
	CASE(send_one, CLASSIC),
	CASE(run_out_of_joins, CLASSIC),
};

TOPIC(group, cases)
