// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* MRs of no bytes. */
#include "../../harness/harness.h"

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static struct ibv_mr *empty_at(struct side *side, uintptr_t address, int access)
{
	return own(MUST(ibv_reg_mr(side->pd, (void *)address, 0, access)), NULL, deregister);
}

static void at_any_address(void)
{
	uintptr_t mapped = address_of(memory(&near, 8)) & ~4095UL;
	const uintptr_t addresses[] = { mapped, mapped + 16, 0, 16, UINTPTR_MAX };

	for (int i = 0; i < COUNT_OF(addresses); i++) {
		empty_at(&near, addresses[i], FULL_ACCESS);
		empty_at(&near, addresses[i], FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
	}
}

static void serves_no_bytes(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request one = sized(end, opcode, 0);
	struct ibv_mr *remote = empty_at(&far, 16, FULL_ACCESS);

	one.sge = (struct ibv_sge){ 16, 0, empty_at(&near, 16, FULL_ACCESS)->lkey };
	set_remote_address(&one, 16);
	set_rkey(&one, remote->rkey);
	run(end, &one, 1);
}

static void refuses_one_byte(enum ibv_wr_opcode opcode)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad = sized(scene.end, opcode, 1);

	set_rkey(&bad, empty_at(&far, address_of(bad.remote), FULL_ACCESS)->rkey);
	expect_access_fault(&scene, bad);
}

static void can_be_registered_again(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 5000);
	struct ibv_mr *mr = empty_at(&far, 16, 0);

	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS));
	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, bytes_of(write.remote),
			      5000, 0));
	set_rkey(&write, mr->rkey);
	run(end, &write, 1);
}

static const struct test_case cases[] = {
	CASE(at_any_address, CLASSIC),
	EACH(serves_no_bytes, PLAIN_COPIES, CLASSIC),
	EACH(refuses_one_byte, BIT(IBV_WR_RDMA_WRITE) | READS, CLASSIC),
	CASE(can_be_registered_again, CLASSIC),
};

TOPIC(empty_region, cases)
