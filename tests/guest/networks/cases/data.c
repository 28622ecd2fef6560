// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whether a path carries data at all, in trains of every shape. */
#include "support.h"

#define BURST 64

static void connected(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);

	exchange(end, opcode, 5);
	exchange(end, opcode, 130 * KIB + 3);
}

static void datagrams(void)
{
	struct end *end = pair(IBV_QPT_UD);

	run(end, many(end, IBV_WR_SEND, mtu_bytes(largest_mtu()), 8), 8);
}

/*
 * 62 of these packets come within 35 bytes of IP's limit, which leaves a tunnel no room for its
 * headers. UC, because RC would hide the loss by sending again.
 */
static void longest_train(void)
{
	struct setup setup = defaults(IBV_QPT_UC);
	struct end *end;

	setup.cap.max_send_wr = BURST;
	end = pair_with(setup);
	run(end, many(end, IBV_WR_RDMA_WRITE, KIB, BURST), BURST);
}

static void check_reason(int error)
{
	if (!error || strcmp(strerrorname_np(error), setting("REASON")))
		fail("it gives %s, not %s", error ? strerrorname_np(error) : "no error",
		     setting("REASON"));
}

static void refused(void)
{
	struct ibv_ah_attr path = path_to(&near, &far.gid);
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct ibv_qp_attr attr;
	int mask;

	step("making an address handle");
	check_reason(ibv_create_ah(near.pd, &path) ? 0 : errno);
	step("moving to RTR");
	introduce(end, new_end(&far, defaults(IBV_QPT_RC)));
	raise_to(end, IBV_QPS_INIT);
	mask = transition(end, IBV_QPS_RTR, &attr);
	check_reason(ibv_modify_qp(end->qp, &attr, mask));
}

static const struct test_case cases[] = {
	EACH(connected, PLAIN_COPIES, CLASSIC),
	CASE(datagrams, CLASSIC),
	CASE(longest_train, CLASSIC),
};

static const struct test_case refusals[] = { CASE(refused, CLASSIC) };

TOPIC(data, cases)
TOPIC(path, refusals)
