// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Ring entries that the provider would never write. */
#include "support.h"

#define KERNEL_ONLY_OPCODE 0x20

struct trial {
	struct end *end, *bystander;
	struct request request, errand;
	struct forgery good;
};

static struct trial trial_on(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct trial trial = { .end = pair(type), .bystander = pair(IBV_QPT_RC) };

	trial.request = sized(trial.end, opcode, 64);
	trial.errand = sized(trial.bystander, IBV_WR_SEND, 24);
	trial.good = entry_for(&trial.request);

	/* Otherwise the entries below could be failing for another reason. */
	step("with a good entry");
	prepare(trial.end, &trial.request, 1);
	post_entry(trial.end, &trial.good);
	finish(trial.end, &trial.request, 1);
	scramble(trial.request.local);
	return trial;
}

static void expect_refusal(struct trial *trial, struct forgery bad, enum ibv_wc_status status)
{
	struct end *end = trial->end;

	prepare(end, &trial->request, 1);
	post_entry(end, &bad);
	expect_send(end, bad.wqe.wr_id, status);
	expect_state(end, end->setup.type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
	expect_empty(end->peer->setup.recv_cq);
	check_memory(trial->request.local);
	check_memory(trial->request.remote);
	repeat(trial->bystander, &trial->errand, 1);
	reconnect(end);
}

/* Posts the trial's good entry with one field changed. */
#define REFUSE(trial, field, value, status)                  \
	do {                                                 \
		struct forgery bad = (trial)->good;          \
		bad.field = (value);                         \
		step(#field " = %#llx", 0ULL + bad.field);   \
		expect_refusal(trial, bad, IBV_WC_##status); \
	} while (0)

static void opcode(void)
{
	static const uint8_t unknown[] = { 10, 13, 16, KERNEL_ONLY_OPCODE, 0x21, 0xff };
	struct trial trial = trial_on(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	for (int i = 0; i < COUNT_OF(unknown); i++)
		REFUSE(&trial, wqe.opcode, unknown[i], LOC_QP_OP_ERR);
	/* A kernel client's registration has its operands inline. */
	trial.good.wqe.flags |= SKIFF_WR_INLINE;
	trial.good.wqe.count = 64;
	REFUSE(&trial, wqe.opcode, KERNEL_ONLY_OPCODE, LOC_QP_OP_ERR);
}

static void opcode_of_another_service(void)
{
	struct trial connected = trial_on(IBV_QPT_UC, IBV_WR_SEND);
	struct trial datagram = trial_on(IBV_QPT_UD, IBV_WR_SEND);

	REFUSE(&connected, wqe.opcode, SKIFF_WR_READ, LOC_QP_OP_ERR);
	REFUSE(&connected, wqe.opcode, SKIFF_WR_FLUSH, LOC_QP_OP_ERR);
	REFUSE(&datagram, wqe.opcode, SKIFF_WR_WRITE, LOC_QP_OP_ERR);
	REFUSE(&datagram, wqe.opcode, SKIFF_WR_BIND_MW, LOC_QP_OP_ERR);
}

static void flags_and_reserved(void)
{
	struct trial trial = trial_on(IBV_QPT_RC, IBV_WR_RDMA_READ);

	REFUSE(&trial, wqe.flags, SKIFF_WR_INLINE, LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.flags, 0x10, LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.flags, 0x80, LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.remote.reserved, 1, LOC_QP_OP_ERR);
}

static void count_and_length(void)
{
	struct trial trial = trial_on(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
	const struct ibv_qp_cap *cap = &trial.end->setup.cap;

	REFUSE(&trial, wqe.count, cap->max_send_sge + 1, LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.count, UINT16_MAX, LOC_QP_OP_ERR);
	REFUSE(&trial, sge.length, near.port.max_msg_sz + 1, LOC_LEN_ERR);
	REFUSE(&trial, sge.addr, UINT64_MAX - 7, LOC_PROT_ERR);
	/* These two move 8 bytes, and the entry has 64. */
	REFUSE(&trial, wqe.opcode, SKIFF_WR_FETCH_ADD, LOC_LEN_ERR);
	REFUSE(&trial, wqe.opcode, SKIFF_WR_ATOMIC_WRITE, LOC_LEN_ERR);
	trial.good.wqe.flags |= SKIFF_WR_INLINE;
	REFUSE(&trial, wqe.count, cap->max_inline_data + 1, LOC_LEN_ERR);
	REFUSE(&trial, wqe.count, UINT16_MAX, LOC_LEN_ERR);
}

static uint32_t address_in(struct ibv_pd *pd)
{
	struct ibv_ah_attr path = path_to(&near, &far.gid);

	return to_ah(own_ah(ibv_create_ah(pd, &path)))->number;
}

static void datagram(void)
{
	struct trial trial = trial_on(IBV_QPT_UD, IBV_WR_SEND);

	REFUSE(&trial, wqe.datagram.ah, address_in(new_pd(&near)), LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.datagram.ah, address_in(new_side()->pd), LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.datagram.ah, UINT32_MAX, LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.datagram.qpn, trial.good.wqe.datagram.qpn | BIT(24), LOC_QP_OP_ERR);
	REFUSE(&trial, wqe.datagram.reserved, 1, LOC_QP_OP_ERR);
}

static void refuse_receive(uint32_t count, uint32_t reserved)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct skiff_ring *ring = &to_qp(scene.end->peer->qp)->rq.ring;
	struct skiff_recv_wqe *entry = skiff_ring_entry(ring, ring->index);
	struct request send = sized(scene.end, IBV_WR_SEND, 64);

	step("count %u, reserved %u", count, reserved);
	prepare(scene.end, &send, 1);
	entry->count = count;
	entry->reserved = reserved;
	expect_receive_fault(&scene, send, IBV_WC_REM_OP_ERR, IBV_WC_LOC_QP_OP_ERR);
}

static void receive_entry(void)
{
	refuse_receive(defaults(IBV_QPT_RC).cap.max_recv_sge + 1, 0);
	refuse_receive(UINT32_MAX, 0);
	refuse_receive(1, 1);
}

static const struct test_case cases[] = {
	CASE(opcode, CLASSIC),
	CASE(opcode_of_another_service, CLASSIC),
	CASE(flags_and_reserved, CLASSIC),
	CASE(count_and_length, CLASSIC),
	CASE(datagram, CLASSIC),
	CASE(receive_entry, CLASSIC),
};

TOPIC(bad_entry, cases)
