// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A QP with an MR costs as much among 10,000 as among 1,000. Counts instructions. The harness's
 * list of objects is not used for them, as searching it would not be linear.
 */
#include <stdio.h>

#include "support.h"

#define FEW 1000
#define MANY 10000
/* One more level in the kernel's trees fits in this; a search through a list does not. */
#define SPARE_PERCENT 50

enum cost {
	REGISTERING,
	CREATING,
	CONNECTING,
	USING,
	DESTROYING,
	DEREGISTERING,
	MEMORY,
	COSTS
};

/* Neighbours are connected: the even one is near, and the odd one far. */
struct member {
	struct end end;
	struct ibv_mr *mr;
	uint64_t word;
};

static struct ibv_cq *cqs[2];

static void register_word(struct member *member, int index)
{
	member->end.side = index % 2 ? &far : &near;
	member->mr = MUST(ibv_reg_mr(member->end.side->pd, &member->word, sizeof(member->word),
				     FULL_ACCESS));
}

static void create_qp(struct member *member, int index)
{
	struct ibv_qp_init_attr attr = { .send_cq = cqs[index % 2],
					 .recv_cq = cqs[index % 2],
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	member->end.setup = defaults(IBV_QPT_RC);
	member->end.qp = MUST(ibv_create_qp(member->end.side->pd, &attr));
}

static struct member *peer_of(struct member *member, int index)
{
	return index % 2 ? member - 1 : member + 1;
}

static void connect_qp(struct member *member, int index)
{
	member->end.peer = &peer_of(member, index)->end;
	raise_to(&member->end, IBV_QPS_RTS);
}

static void write_word(struct member *member, int index)
{
	struct member *peer = peer_of(member, index);
	struct ibv_sge sge = { (uintptr_t)&member->word, sizeof(member->word), member->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)&peer->word, peer->mr->rkey },
	};
	struct ibv_wc wc;

	member->word = new_id();
	CHECK_OK(ibv_post_send(member->end.qp, &wr, &bad));
	WAIT_UNTIL(poll_cq(cqs[index % 2], 1, &wc));
	CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
	CHECK_EQUAL(peer->word, member->word);
}

static void destroy_qp(struct member *member, int index)
{
	CHECK_OK(ibv_destroy_qp(member->end.qp));
}

static void deregister_word(struct member *member, int index)
{
	CHECK_OK(ibv_dereg_mr(member->mr));
}

static const struct {
	const char *name;
	void (*step)(struct member *member, int index);
} stages[COSTS] = {
	[REGISTERING] = { "instructions to register", register_word },
	[CREATING] = { "instructions to create", create_qp },
	[CONNECTING] = { "instructions to connect", connect_qp },
	[USING] = { "instructions to write", write_word },
	[DESTROYING] = { "instructions to destroy", destroy_qp },
	[DEREGISTERING] = { "instructions to deregister", deregister_word },
	[MEMORY] = { "bytes in the kernel" },
};

/* Gives the costs for each member. */
static void measure(int count, int64_t costs[COSTS])
{
	struct member *members = allocate(count * sizeof(*members));
	int64_t before = kernel_memory();

	for (enum cost cost = 0; cost < MEMORY; cost++) {
		int64_t start;

		if (cost == DESTROYING)
			costs[MEMORY] = (kernel_memory() - before) / count;
		start = nanoseconds();
		for (int i = 0; i < count; i++)
			stages[cost].step(&members[i], i);
		costs[cost] = (nanoseconds() - start) / count;
	}
}

static void linear(void)
{
	int64_t few[COSTS], many[COSTS];

	cqs[0] = new_cq(&near, 4, NULL);
	cqs[1] = new_cq(&far, 4, NULL);
	measure(FEW, few);
	measure(MANY, many);
	for (enum cost cost = 0; cost < COSTS; cost++)
		printf("# %s: %ld among %d, %ld among %d\n", stages[cost].name, (long)few[cost],
		       FEW, (long)many[cost], MANY);
	for (enum cost cost = 0; cost < COSTS; cost++) {
		step("%s", stages[cost].name);
		CHECK_RANGE(many[cost], 1, few[cost] * (100 + SPARE_PERCENT) / 100);
	}
}

/* They go in no particular order, each with flushes in the one CQ that nobody has polled. */
static int64_t cost_of_teardown(int count)
{
	struct ibv_qp **qps = allocate(count * sizeof(*qps));
	struct ibv_qp_init_attr init = { .cap = { 1, 8, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr attr = { .port_num = PORT };
	struct ibv_recv_wr wr = {}, *bad;
	int64_t start;

	init.send_cq = new_cq(&near, 8 * count, NULL);
	init.recv_cq = init.send_cq;
	for (int i = 0; i < count; i++) {
		qps[i] = MUST(ibv_create_qp(near.pd, &init));
		attr.qp_state = IBV_QPS_INIT;
		CHECK_OK(ibv_modify_qp(qps[i], &attr,
				       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					       IBV_QP_ACCESS_FLAGS));
		for (int j = 0; j < 8; j++)
			CHECK_OK(ibv_post_recv(qps[i], &wr, &bad));
		attr.qp_state = IBV_QPS_ERR;
		CHECK_OK(ibv_modify_qp(qps[i], &attr, IBV_QP_STATE));
	}
	start = nanoseconds();
	for (int i = 0; i < count; i++)
		CHECK_OK(ibv_destroy_qp(qps[i * 77 % count]));
	return (nanoseconds() - start) / count;
}

static void teardown_with_flushes(void)
{
	int64_t few = cost_of_teardown(256);

	CHECK_RANGE(cost_of_teardown(2048), 1, few * (100 + SPARE_PERCENT) / 100);
}

static const struct test_case cases[] = {
	CASE(teardown_with_flushes, CLASSIC),
	CASE(linear, CLASSIC),
};

TOPIC(growth, cases)
