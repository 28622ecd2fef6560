// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The SQD state. */
#include "../../harness/harness.h"

static void start_draining(struct end *end, bool notify)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = notify };

	CHECK_OK(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	expect_state(end, IBV_QPS_SQD);
}

static void drain(struct end *end)
{
	start_draining(end, true);
	expect_event(end->side, IBV_EVENT_SQ_DRAINED, end->qp);
	CHECK(!query(end).sq_draining);
}

static void check_posts_wait(enum ibv_qp_type type)
{
	struct end *end = pair(type);
	struct request *sends = many(end, IBV_WR_SEND, 8, 3);

	exchange(end, IBV_WR_SEND, 8);
	drain(end);
	prepare(end, sends, 3);
	post(end, sends, 3);
	exchange(end->peer, IBV_WR_SEND, 8);
	linger();
	expect_empty(end->setup.send_cq);
	expect_empty(end->peer->setup.recv_cq);
	move_to(end, IBV_QPS_RTS);
	finish(end, sends, 3);
}

static void posts_wait_rc(void)
{
	check_posts_wait(IBV_QPT_RC);
}

static void posts_wait_uc(void)
{
	check_posts_wait(IBV_QPT_UC);
}

static void posts_wait_ud(void)
{
	check_posts_wait(IBV_QPT_UD);
}

static void finishes_what_it_began(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 9000, 2);

	post(end, &sends[0], 1);
	linger();
	start_draining(end, true);
	post(end, &sends[1], 1);
	linger();
	CHECK(query(end).sq_draining);
	expect_no_event(&near);
	prepare(end, sends, 2);
	expect_event(&near, IBV_EVENT_SQ_DRAINED, end->qp);
	finish(end, &sends[0], 1);
	linger();
	expect_empty(end->peer->setup.recv_cq);
	move_to(end, IBV_QPS_RTS);
	finish(end, &sends[1], 1);
}

static void event_only_on_request(void)
{
	struct end *end = pair(IBV_QPT_RC);

	start_draining(end, false);
	WAIT_UNTIL(!query(end).sq_draining);
	linger();
}

static void attributes_change(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .timeout = 19, .retry_cnt = 6 };
	struct end *end = pair(IBV_QPT_RC);

	drain(end);
	CHECK_OK(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT));
	move_to(end, IBV_QPS_RTS);
	CHECK_EQUAL(query(end).timeout, attr.timeout);
	CHECK_EQUAL(query(end).retry_cnt, attr.retry_cnt);
	exchange(end, IBV_WR_RDMA_READ, 9000);
}

static void waiting_posts_flush(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

	drain(end);
	post(end, &write, 1);
	move_to(end, IBV_QPS_ERR);
	expect_send(end, write.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

static const struct test_case cases[] = {
	CASE(posts_wait_rc, 0),
	CASE(posts_wait_uc, CLASSIC),
	CASE(posts_wait_ud, CLASSIC),
	CASE(finishes_what_it_began, CLASSIC),
	CASE(event_only_on_request, CLASSIC),
	CASE(attributes_change, CLASSIC),
	CASE(waiting_posts_flush, CLASSIC),
};

TOPIC(drain, cases)
