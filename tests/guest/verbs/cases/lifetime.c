// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Destroying objects that are in use, or that still have work or completions. */
#include "../../harness/harness.h"

static void busy_objects_stay(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;

	setup.pd = new_pd(&near);
	end = join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC)));
	CHECK_EQUAL(ibv_destroy_cq(end->setup.send_cq), EBUSY);
	CHECK_EQUAL(ibv_destroy_cq(end->setup.recv_cq), EBUSY);
	CHECK_EQUAL(ibv_dealloc_pd(setup.pd), EBUSY);
	exchange_between(end, IBV_WR_SEND, memory_in(setup.pd, 8, 0), memory(&far, 8));
}

/* Leaves unpolled completions of two QPs interleaved in one CQ, and stops the first QP. */
static void check_completions_removed(bool destroy)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *writes[2];
	struct end *ends[2];

	setup.send_cq = new_cq(&near, 64, NULL);
	setup.recv_cq = setup.send_cq;
	for (int i = 0; i < 2; i++) {
		ends[i] = join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC)));
		writes[i] = many(ends[i], IBV_WR_RDMA_WRITE, 8, 3);
	}
	for (int i = 0; i < 6; i++) {
		struct request *write = &writes[i % 2][i / 2];

		post(ends[i % 2], write, 1);
		model_effect(write);
		WAIT_UNTIL(matches_model(write->remote));
	}
	receive(ends[0], writes[0]->local);
	linger();
	move_to(ends[0], IBV_QPS_ERR);
	if (destroy)
		release(ends[0]->qp);
	else
		move_to(ends[0], IBV_QPS_RESET);
	finish(ends[1], writes[1], 3);
	expect_empty(setup.send_cq);
	run(ends[1], many(ends[1], IBV_WR_RDMA_WRITE, 8, 16), 16);
}

static void destroy_removes_completions(void)
{
	check_completions_removed(true);
}

static void reset_removes_completions(void)
{
	check_completions_removed(false);
}

static void destroy_while_waiting(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 4);

	post(end, sends, 4);
	receive(end, memory(&near, 8));
	release(end->qp);
	/* The RNR timer would fire in this time. */
	linger();
	exchange(pair(IBV_QPT_RC), IBV_WR_SEND, 8);
}

/* However far the transfer had got, no byte may land once the call has returned. */
static void stop_mid_transfer(enum ibv_wr_opcode opcode, bool deregister)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request one = sized(end, opcode, 600 * KIB);
	bool reads = opcode == IBV_WR_RDMA_READ;
	struct slice target = reads ? one.local : one.remote;
	struct end *owner = reads ? end : end->peer;

	prepare(end, &one, 1);
	post(end, &one, 1);
	release(deregister ? (void *)target.buffer->mr : owner->qp);
	model_accept(target);
	linger();
	check_memory(target);
	/* Success and failure are both right, so completions and events go unread. */
	release(owner->peer->qp);
	if (deregister)
		release(owner->qp);
	release(end->setup.send_cq);
	release(end->peer->setup.recv_cq);
}

static void destroy_mid_transfer(enum ibv_wr_opcode opcode)
{
	stop_mid_transfer(opcode, false);
}

static void deregister_mid_transfer(enum ibv_wr_opcode opcode)
{
	stop_mid_transfer(opcode, true);
}

static void numbers_not_reused_at_once(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct slice slice = memory(&near, 8);
	uint32_t qp_number = end->qp->qp_num, rkey = slice.buffer->mr->rkey;

	release(end->qp);
	release(slice.buffer->mr);
	CHECK(new_end(&near, end->setup)->qp->qp_num != qp_number);
	CHECK(memory(&near, 8).buffer->mr->rkey != rkey);
}

static const struct test_case cases[] = {
	CASE(busy_objects_stay, CLASSIC),
	CASE(destroy_removes_completions, 0),
	CASE(reset_removes_completions, 0),
	CASE(destroy_while_waiting, CLASSIC),
	EACH(destroy_mid_transfer, PLAIN_COPIES, CLASSIC),
	EACH(deregister_mid_transfer, PLAIN_COPIES, CLASSIC),
	CASE(numbers_not_reused_at_once, CLASSIC),
};

TOPIC(lifetime, cases)
