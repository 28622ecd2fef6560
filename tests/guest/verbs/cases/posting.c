// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Requests that the post itself refuses, and what becomes of their neighbours. */
#include "../../harness/harness.h"

static struct ibv_sge *repeat(struct ibv_sge sge, int count)
{
	struct ibv_sge *sges = allocate(count * sizeof(*sges));

	for (int i = 0; i < count; i++)
		sges[i] = sge;
	return sges;
}

/* A chain stops at the bad request, whereas an ibv_wr_*() batch is dropped whole. */
static void expect_refusal(struct end *end, struct request bad)
{
	struct request *good = many(end, IBV_WR_SEND, 8, 2);
	struct request chain[] = { good[0], bad, good[1] };
	int index = -1;

	prepare(end, chain, 1);
	CHECK_EQUAL(try_post(end, chain, COUNT_OF(chain), &index), EINVAL);
	if (extended) {
		chain[0].wr.wr_id = new_id();
		post(end, chain, 1);
	} else {
		CHECK_EQUAL(index, 1);
	}
	finish(end, chain, 1);
	exchange(end, IBV_WR_SEND, 8);
}

static void too_many_sges(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, opcode, 1);

	bad.wr.num_sge = end->setup.cap.max_send_sge + 1;
	bad.wr.sg_list = repeat(bad.sge, bad.wr.num_sge);
	expect_refusal(end, bad);
}

static void negative_sge_count(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_SEND, 1);

	bad.wr.num_sge = -1;
	expect_refusal(end, bad);
	CHECK_EQUAL(try_receive(end, new_id(), &bad.sge, -1), EINVAL);
}

static void too_much_inline(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_SEND, end->setup.cap.max_inline_data + 1);
	struct ibv_sge sges[] = { bad.sge, bad.sge };

	bad.wr.send_flags |= IBV_SEND_INLINE;
	expect_refusal(end, bad);
	step("in two pieces");
	sges[0].length--;
	sges[1].length = 1;
	bad.wr.sg_list = sges;
	bad.wr.num_sge = 2;
	expect_refusal(end, bad);
	step("with a sum that wraps");
	sges[0].length = 8;
	sges[1].length = UINT32_MAX;
	expect_refusal(end, bad);
}

static void opcode_not_for_ud(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request bad = sized(end, IBV_WR_SEND, 8);

	bad.wr.opcode = opcode;
	expect_refusal(end, bad);
}

static void unknown_opcode(void)
{
	/* 32 is the kernel's own IB_WR_REG_MR, and 256 is a WRITE if cut to a byte. */
	static const int opcodes[] = { IBV_WR_TSO, IBV_WR_DRIVER1, 32, 256, -1 };
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, 8);

	for (int i = 0; i < COUNT_OF(opcodes); i++) {
		step("opcode %d", opcodes[i]);
		bad.wr.opcode = opcodes[i];
		expect_refusal(end, bad);
	}
}

static void receive_chain(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 4);
	struct ibv_recv_wr chain[4], *bad = NULL;
	int too_many = end->peer->setup.cap.max_recv_sge + 1;

	for (int i = 0; i < 4; i++) {
		sends[i].receive_id = new_id();
		chain[i] = (struct ibv_recv_wr){
			.wr_id = sends[i].receive_id,
			.next = i < 3 ? &chain[i + 1] : NULL,
			.sg_list = repeat(sge_of(sends[i].remote), too_many),
			.num_sge = i == 2 ? too_many : 1,
		};
	}
	CHECK_EQUAL(ibv_post_recv(end->peer->qp, chain, &bad), EINVAL);
	CHECK(bad == &chain[2]);
	post(end, sends, 2);
	finish(end, sends, 2);
	exchange(end, IBV_WR_SEND, 8);
}

static void aborted_batch(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 3);

	/* Often enough to fill the queue, if an abort kept its slots. */
	for (uint32_t round = 0; round < end->setup.cap.max_send_wr; round++) {
		ibv_wr_start(qp);
		for (int i = 0; i < 3; i++)
			build(end, &writes[i]);
		ibv_wr_abort(qp);
	}
	exchange(end, IBV_WR_RDMA_WRITE, 8);
}

static void empty_batch(void)
{
	struct end *end = pair(IBV_QPT_RC);

	post(end, NULL, 0);
	exchange(end, IBV_WR_SEND, 8);
}

static void batch_overfills_queue(void)
{
	struct end *end = pair(IBV_QPT_RC);
	int count = end->setup.cap.max_send_wr + 1;

	CHECK_EQUAL(try_post(end, many(end, IBV_WR_RDMA_WRITE, 8, count), count, NULL), ENOMEM);
	run(end, many(end, IBV_WR_RDMA_WRITE, 8, count - 1), count - 1);
}

static void batch_waits_for_complete(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 2);

	ibv_wr_start(qp);
	build(end, &writes[0]);
	build(end, &writes[1]);
	linger();
	expect_empty(end->setup.send_cq);
	check_memory(writes[0].remote);
	CHECK_OK(ibv_wr_complete(qp));
	finish(end, writes, 2);
}

static void interfaces_alternate(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 8, 8);

	prepare(end, sends, 8);
	for (int i = 0; i < 8; i++) {
		extended = i % 2;
		post(end, &sends[i], 1);
	}
	for (int i = 0; i < 8; i++) {
		extended = i % 3;
		finish(end, &sends[i], 1);
	}
}

static const struct test_case cases[] = {
	EACH(too_many_sges, PLAIN_COPIES, 0),
	CASE(negative_sge_count, CLASSIC),
	CASE(too_much_inline, 0),
	EACH(opcode_not_for_ud, WRITES | READS | ATOMICS, CLASSIC),
	CASE(unknown_opcode, CLASSIC),
	CASE(receive_chain, CLASSIC),
	CASE(aborted_batch, EXTENDED),
	CASE(empty_batch, EXTENDED),
	CASE(batch_overfills_queue, EXTENDED),
	CASE(batch_waits_for_complete, EXTENDED),
	CASE(interfaces_alternate, EXTENDED),
};

TOPIC(posting, cases)
