// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What becomes of a post whose kick was put off. Needs --count-instructions. */
#include "support.h"

#define MAX_POSTS 16
#define ATTEMPTS 5

struct deferral {
	struct end *end;
	struct request *requests;
	struct request *last; /* the one that waits */
	int count;
};

static bool try_to_defer(struct deferral *made, struct end *end, enum ibv_wr_opcode opcode)
{
	made->end = end;
	made->requests = many(made->end, opcode, 8, MAX_POSTS);
	prepare(made->end, made->requests, MAX_POSTS);
	for (made->count = 1; made->count <= MAX_POSTS; made->count++) {
		made->last = &made->requests[made->count - 1];
		post(made->end, made->last, 1);
		if (is_rung(made->end))
			return true;
	}
	finish(made->end, made->requests, MAX_POSTS);
	return false;
}

/* Returns with a post waiting. An interrupt can use up the timer's span, so it tries again. */
static struct deferral defer(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct deferral made;

	for (int i = 0; i < ATTEMPTS; i++)
		if (try_to_defer(&made, pair(type), opcode))
			return made;
	fail("no post of a run was deferred");
}

static void finish_all(struct deferral *deferral)
{
	finish(deferral->end, deferral->requests, deferral->count);
}

static void needs_no_further_call(enum ibv_wr_opcode opcode)
{
	struct deferral deferral = defer(IBV_QPT_RC, opcode);

	await_effect(deferral.last);
	finish_all(&deferral);
}

static void served_by_an_empty_poll(void)
{
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	expect_empty(deferral.end->setup.recv_cq);
	CHECK(!is_rung(deferral.end));
	finish_all(&deferral);
}

static void destroy_channel(void *channel)
{
	CHECK_OK(ibv_destroy_comp_channel(channel));
}

static struct ibv_cq *cq_with_channel(void)
{
	return new_cq(&near, 2 * MAX_POSTS,
		      own(MUST(ibv_create_comp_channel(near.context)), NULL, destroy_channel));
}

static void served_by_arming(void)
{
	struct ibv_cq *cq = cq_with_channel();
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	CHECK_OK(ibv_req_notify_cq(cq, 0));
	CHECK(!is_rung(deferral.end));
	await_effect(deferral.last);
	finish_all(&deferral);
}

static struct end *pair_with_cq(struct ibv_cq *cq, bool for_sends)
{
	struct setup setup = defaults(IBV_QPT_RC);

	*(for_sends ? &setup.send_cq : &setup.recv_cq) = cq;
	return join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC)));
}

/* For solicited completions, so that those of the WRITEs leave it armed. */
static void never_while_armed(void)
{
	for (int for_sends = 0; for_sends < 2; for_sends++) {
		struct ibv_cq *cq = cq_with_channel();
		struct end *end = pair_with_cq(cq, for_sends);
		struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, MAX_POSTS);
		int64_t before;

		step(for_sends ? "the send CQ" : "the receive CQ");
		CHECK_OK(ibv_req_notify_cq(cq, 1));
		before = kicks();
		for (int i = 0; i < 4; i++)
			repeat(end, writes, MAX_POSTS);
		CHECK_EQUAL(kicks() - before, 4 * MAX_POSTS);
	}
}

/* UCX keeps the CQs of its idle transports armed. */
static void despite_an_armed_cq_of_another_qp(void)
{
	struct deferral deferral;

	CHECK_OK(ibv_req_notify_cq(cq_with_channel(), 0));
	deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
	await_effect(deferral.last);
	finish_all(&deferral);
}

/* UCX reads an event only before it arms the CQ again. */
static void once_the_event_has_come(void)
{
	struct deferral deferral;
	int attempts = 0;
	struct end *end;

	do {
		struct ibv_cq *cq = cq_with_channel();

		CHECK(attempts++ < ATTEMPTS);
		end = pair_with_cq(cq, true);
		CHECK_OK(ibv_req_notify_cq(cq, 0));
		repeat(end, many(end, IBV_WR_RDMA_WRITE, 8, 1), 1);
	} while (!try_to_defer(&deferral, end, IBV_WR_RDMA_WRITE));
	finish_all(&deferral);
}

static void not_once_armed_in_mid_run(void)
{
	struct deferral deferral;
	struct ibv_cq *cq;
	int attempts = 0;

	do {
		CHECK(attempts++ < ATTEMPTS);
		cq = cq_with_channel();
	} while (!try_to_defer(&deferral, pair_with_cq(cq, false), IBV_WR_RDMA_WRITE));
	CHECK_OK(ibv_req_notify_cq(cq, 0));
	CHECK(deferral.count < MAX_POSTS);
	post(deferral.end, deferral.last + 1, 1);
	deferral.count++;
	CHECK(!is_rung(deferral.end));
	finish_all(&deferral);
}

static void survives_deregistration(enum ibv_wr_opcode opcode)
{
	struct deferral deferral = defer(IBV_QPT_RC, opcode);

	release(deferral.last->local.buffer->mr);
	finish_all(&deferral);
}

static void survives_reregistration(void)
{
	struct ibv_pd *other = new_pd(&near);
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	CHECK_OK(ibv_rereg_mr(deferral.last->local.buffer->mr, IBV_REREG_MR_CHANGE_PD, other, NULL,
			      0, 0));
	finish_all(&deferral);
}

static void survives_its_address_handle(void)
{
	struct deferral deferral = defer(IBV_QPT_UD, IBV_WR_SEND);

	release(deferral.end->ah);
	finish_all(&deferral);
}

static void survives_draining(void)
{
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	move_to(deferral.end, IBV_QPS_SQD);
	finish_all(&deferral);
}

static void direct_survives_the_error_state(void)
{
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	move_to(deferral.end, IBV_QPS_ERR);
	finish_all(&deferral);
}

static void await_all(const struct deferral *deferral)
{
	for (int i = 0; i < deferral->count; i++)
		await_effect(&deferral->requests[i]);
}

static void survives_reset(void)
{
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	move_to(deferral.end, IBV_QPS_RESET);
	await_all(&deferral);
}

static void survives_its_queue_pair(void)
{
	struct deferral deferral = defer(IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	release(deferral.end->qp);
	await_all(&deferral);
}

static const struct test_case cases[] = {
	EACH(needs_no_further_call, PLAIN_COPIES, 0),
	CASE(served_by_an_empty_poll, 0),
	CASE(served_by_arming, CLASSIC),
	CASE(never_while_armed, 0),
	CASE(despite_an_armed_cq_of_another_qp, 0),
	CASE(once_the_event_has_come, CLASSIC),
	CASE(not_once_armed_in_mid_run, CLASSIC),
	EACH(survives_deregistration, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), CLASSIC),
	CASE(survives_reregistration, CLASSIC),
	CASE(survives_its_address_handle, CLASSIC),
	CASE(survives_draining, CLASSIC),
	CASE(direct_survives_the_error_state, CLASSIC),
	CASE(survives_reset, CLASSIC),
	CASE(survives_its_queue_pair, CLASSIC),
};

TOPIC(deferred, cases)
