// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* RC requests that the responder refuses. */
#include "../../harness/harness.h"

/* Several packets, so that a range checked packet by packet would let the first ones in. */
static struct request candidate(struct scene *scene, enum ibv_wr_opcode opcode)
{
	*scene = scene_with(defaults(IBV_QPT_RC));
	return sized(scene->end, opcode, 2 * mtu_bytes(largest_mtu()) + 8);
}

static void retarget(struct request *request, struct slice remote)
{
	request->remote = remote;
	set_rkey(request, remote.buffer->mr->rkey);
	set_remote_address(request, address_of(remote));
}

static int right_for(enum ibv_wr_opcode opcode)
{
	if (is_atomic(opcode))
		return IBV_ACCESS_REMOTE_ATOMIC;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

static void unknown_rkey(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	set_rkey(&bad, bad.remote.buffer->mr->rkey ^ 0x5a5a0000);
	expect_access_fault(&scene, bad);
}

static void unknown_rkey_with_imm(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad = sized(scene.end, IBV_WR_RDMA_WRITE_WITH_IMM, 24);

	set_rkey(&bad, bad.remote.buffer->mr->rkey ^ 0x5a5a0000);
	prepare(scene.end, &bad, 1);
	expect_receive_fault(&scene, bad, IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR);
}

static void wrong_key_byte(void)
{
	struct scene scene;
	struct request bad = candidate(&scene, IBV_WR_RDMA_WRITE);

	set_rkey(&bad, ibv_inc_rkey(bad.remote.buffer->mr->rkey));
	expect_access_fault(&scene, bad);
}

static void zero_rkey(void)
{
	struct scene scene;
	struct request bad = candidate(&scene, IBV_WR_RDMA_WRITE);

	set_rkey(&bad, 0);
	expect_access_fault(&scene, bad);
}

static void expect_fault_at(enum ibv_wr_opcode opcode, int64_t shift)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	set_remote_address(&bad, address_of(bad.remote) + shift);
	expect_access_fault(&scene, bad);
}

static void before_start(enum ibv_wr_opcode opcode)
{
	expect_fault_at(opcode, is_atomic(opcode) ? -8 : -1);
}

static void past_end(enum ibv_wr_opcode opcode)
{
	expect_fault_at(opcode, is_atomic(opcode) ? 8 : 1);
}

static void high_half_of_address(enum ibv_wr_opcode opcode)
{
	expect_fault_at(opcode, 1LL << 32);
}

static void address_wraps(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	set_remote_address(&bad, -8ULL);
	expect_access_fault(&scene, bad);
}

static void other_pd(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	retarget(&bad, memory_in(new_pd(&far), bad.remote.length, FULL_ACCESS));
	expect_access_fault(&scene, bad);
}

static void missing_right(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	retarget(&bad, memory_in(far.pd, bad.remote.length, FULL_ACCESS & ~right_for(opcode)));
	expect_access_fault(&scene, bad);
}

static void deregistered(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	/* Neither a cached translation nor a new MR on the same bytes may revive the key. */
	exchange_between(scene.end, opcode, bad.local, bad.remote);
	scramble(bad.local);
	release(bad.remote.buffer->mr);
	register_at(bad.remote, far.pd, FULL_ACCESS, address_of(bad.remote));
	expect_access_fault(&scene, bad);
}

static void qp_forbids(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct scene scene;

	setup.access &= ~right_for(opcode);
	scene = scene_with(setup);
	expect_remote_fault(&scene, sized(scene.end, opcode, 8), IBV_WC_REM_INV_REQ_ERR,
			    IBV_EVENT_QP_REQ_ERR);
}

static void misaligned(enum ibv_wr_opcode opcode)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct slice target = part(memory(&far, 16), 4, 8);

	expect_remote_fault(&scene, request(scene.end, opcode, memory(&near, 8), target),
			    IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void receive_too_short(enum ibv_wr_opcode opcode)
{
	size_t rooms[] = { 0, 7, 2 * mtu_bytes(largest_mtu()) };

	for (int i = 0; i < COUNT_OF(rooms); i++) {
		struct scene scene = scene_with(defaults(IBV_QPT_RC));
		struct request bad = sized(scene.end, opcode, rooms[i] + 1);
		struct slice room = part(bad.remote, 0, rooms[i]);

		step("a receive of %zu bytes", rooms[i]);
		bad.receive_id = receive(scene.end->peer, room);
		expect_receive_fault(&scene, bad, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR);
		model_accept(room);
	}
}

static void expect_bad_receive(struct ibv_sge sge)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad = sized(scene.end, IBV_WR_SEND, sge.length);

	bad.receive_id = new_id();
	CHECK_OK(try_receive(scene.end->peer, bad.receive_id, &sge, 1));
	expect_receive_fault(&scene, bad, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

static void receive_unknown_lkey(void)
{
	struct ibv_sge sge = sge_of(memory(&far, 8));

	sge.lkey ^= 0x5a5a0000;
	expect_bad_receive(sge);
}

static void receive_past_end(void)
{
	struct ibv_sge sge = sge_of(memory(&far, 8));

	sge.addr++;
	expect_bad_receive(sge);
}

static void receive_other_pd(void)
{
	expect_bad_receive(sge_of(memory_in(new_pd(&far), 8, FULL_ACCESS)));
}

static void receive_read_only(void)
{
	expect_bad_receive(sge_of(memory_in(far.pd, 8, 0)));
}

static const struct test_case cases[] = {
	EACH(unknown_rkey, ONE_SIDED | ATOMICS, 0),
	CASE(unknown_rkey_with_imm, 0),
	CASE(wrong_key_byte, CLASSIC),
	CASE(zero_rkey, CLASSIC),
	EACH(before_start, ONE_SIDED, CLASSIC),
	EACH(past_end, ONE_SIDED, CLASSIC),
	EACH(high_half_of_address, ONE_SIDED, 0),
	EACH(address_wraps, ONE_SIDED, CLASSIC),
	EACH(other_pd, ONE_SIDED, CLASSIC),
	EACH(missing_right, ONE_SIDED | ATOMICS, CLASSIC),
	EACH(deregistered, ONE_SIDED, CLASSIC),
	EACH(qp_forbids, ONE_SIDED | ATOMICS, CLASSIC),
	EACH(misaligned, ATOMICS, 0),
	EACH(receive_too_short, SENDS, CLASSIC),
	CASE(receive_unknown_lkey, 0),
	CASE(receive_past_end, CLASSIC),
	CASE(receive_other_pd, CLASSIC),
	CASE(receive_read_only, CLASSIC),
};

TOPIC(remote_fault, cases)
