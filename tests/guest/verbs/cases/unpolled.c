// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A request keeps its place in its queue until its completion is polled, so a program may post
 * until it is refused. Each CQ here is exactly as deep as its queue.
 */
#include "../../harness/harness.h"

#define DEPTH 8

static struct setup tight(struct side *side, enum ibv_qp_type type)
{
	struct setup setup = defaults(type);

	setup.cap.max_send_wr = DEPTH;
	setup.cap.max_recv_wr = DEPTH;
	setup.send_cq = new_cq(side, DEPTH, NULL);
	setup.recv_cq = new_cq(side, DEPTH, NULL);
	return setup;
}

static struct end *tight_pair(void)
{
	return join(new_end(&near, tight(&near, IBV_QPT_RC)),
		    new_end(&far, tight(&far, IBV_QPT_RC)));
}

/* Returns DEPTH + 1 requests, of which all but the last have been posted and have taken effect. */
static struct request *fill_send_queue(struct end *end)
{
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, DEPTH + 1);

	for (int i = 0; i < DEPTH; i++) {
		post(end, &writes[i], 1);
		model_effect(&writes[i]);
	}
	WAIT_UNTIL(matches_model(writes[DEPTH - 1].remote));
	linger();
	CHECK_EQUAL(try_post(end, &writes[DEPTH], 1, NULL), ENOMEM);
	return writes;
}

static void sends(void)
{
	struct end *end = tight_pair();

	for (int round = 0; round < 2; round++) {
		struct request *writes = fill_send_queue(end);

		finish(end, writes, 1);
		post(end, &writes[DEPTH], 1);
		CHECK_EQUAL(try_post(end, writes, 1, NULL), ENOMEM);
		finish(end, writes + 1, DEPTH);
	}
}

/* Even an unsignalled request completes when it is flushed. */
static void flushes(void)
{
	struct end *end = tight_pair();
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

	move_to(end, IBV_QPS_ERR);
	write.wr.send_flags = 0;
	for (int i = 0; i < DEPTH; i++) {
		post(end, &write, 1);
		CHECK_OK(try_receive(end, 7, NULL, 0));
	}
	linger();
	CHECK_EQUAL(try_post(end, &write, 1, NULL), ENOMEM);
	CHECK_EQUAL(try_receive(end, 7, NULL, 0), ENOMEM);
	for (int i = 0; i < DEPTH; i++) {
		expect_send(end, write.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
		expect_receive(end, 7, IBV_WC_WR_FLUSH_ERR);
	}
}

static void reset_makes_room(void)
{
	struct end *end = tight_pair();

	exchange(end, IBV_WR_RDMA_WRITE, 8);
	fill_send_queue(end);
	move_to(end, IBV_QPS_RESET);
	move_to(end->peer, IBV_QPS_RESET);
	join(end, end->peer);
	finish(end, fill_send_queue(end), DEPTH);
}

/* Returns requests whose receives have completed, and have not been polled. */
static struct request *fill_receive_queue(struct end *end)
{
	struct request *messages = many(end, IBV_WR_SEND, 8, DEPTH);

	prepare(end, messages, DEPTH);
	post(end, messages, DEPTH);
	for (int i = 0; i < DEPTH; i++) {
		expect_sent(end, &messages[i]);
		model_effect(&messages[i]);
	}
	CHECK_EQUAL(try_receive(end->peer, new_id(), NULL, 0), ENOMEM);
	return messages;
}

static void check_receives(struct end *end)
{
	for (int round = 0; round < 2; round++) {
		struct request *messages = fill_receive_queue(end);

		for (int i = 0; i < DEPTH; i++)
			expect_arrived(end->peer, &messages[i]);
	}
}

static void receives(void)
{
	check_receives(tight_pair());
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static struct ibv_srq *new_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };

	return own(MUST(ibv_create_srq(far.pd, &attr)), NULL, destroy_srq);
}

static struct end *sender_to(struct ibv_srq *srq)
{
	struct setup receiver = tight(&far, IBV_QPT_RC);

	receiver.srq = srq;
	return join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, receiver));
}

static void shared_receives(void)
{
	struct ibv_srq *srq = new_srq();
	struct end *gone = sender_to(srq);

	check_receives(sender_to(srq));
	step("after a QP has taken its completions with it");
	fill_receive_queue(gone);
	release(gone->peer->qp);
	check_receives(sender_to(srq));
	step("after a resize");
	CHECK_OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = DEPTH }, IBV_SRQ_MAX_WR));
	check_receives(sender_to(srq));
}

static void shared_receive_lost_to_an_overrun(void)
{
	struct setup receiver = defaults(IBV_QPT_RC);
	struct request *messages;
	struct end *end;
	int room;

	receiver.srq = new_srq();
	receiver.recv_cq = new_cq(&far, DEPTH / 2, NULL);
	room = receiver.recv_cq->cqe;
	end = join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, receiver));
	messages = many(end, IBV_WR_SEND, 8, room + 1);
	prepare(end, messages, room + 1);
	post(end, messages, room + 1);
	for (int i = 0; i <= room; i++) {
		expect_send(end, messages[i].wr.wr_id,
			    i < room ? IBV_WC_SUCCESS : IBV_WC_REM_OP_ERR);
		model_effect(&messages[i]);
	}
	expect_event(&far, IBV_EVENT_CQ_ERR, receiver.recv_cq);
	expect_event(&far, IBV_EVENT_QP_FATAL, end->peer->qp);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
	release(end->peer->qp);
	release(receiver.recv_cq);
	check_receives(sender_to(receiver.srq));
}

/* A UC QP that refuses a WRITE keeps the receive that it took, for the next message. */
static void abandoned_shared_receive(void)
{
	struct setup receiver = defaults(IBV_QPT_UC);

	receiver.srq = new_srq();
	for (int destroy = 0; destroy < 2; destroy++) {
		struct end *end =
			join(new_end(&near, defaults(IBV_QPT_UC)), new_end(&far, receiver));
		struct request writes[] = { sized(end, IBV_WR_RDMA_WRITE_WITH_IMM, 8),
					    sized(end, IBV_WR_RDMA_WRITE, 8) };

		prepare(end, writes, 1);
		set_rkey(&writes[0], 0);
		post(end, writes, 2);
		expect_sent(end, &writes[0]);
		expect_sent(end, &writes[1]);
		model_effect(&writes[1]);
		WAIT_UNTIL(matches_model(writes[1].remote));
		if (destroy)
			release(end->peer->qp);
		else
			move_to(end->peer, IBV_QPS_RESET);
	}
	check_receives(sender_to(receiver.srq));
	step("after a resize");
	CHECK_OK(ibv_modify_srq(receiver.srq, &(struct ibv_srq_attr){ .max_wr = DEPTH },
				IBV_SRQ_MAX_WR));
	check_receives(sender_to(receiver.srq));
}

/* Four QPs flush into one CQ in turn. It is as deep as their queues, and none is polled. */
static void others_keep_their_order(void)
{
	struct setup setup = tight(&near, IBV_QPT_RC);
	struct end *ends[4];

	setup.recv_cq = new_cq(&near, 4 * DEPTH, NULL);
	for (int i = 0; i < 4; i++) {
		ends[i] = new_end(&near, setup);
		move_to(ends[i], IBV_QPS_INIT);
		move_to(ends[i], IBV_QPS_ERR);
	}
	for (int id = 0; id < 4 * DEPTH; id++)
		CHECK_OK(try_receive(ends[id % 4], id, NULL, 0));
	release(ends[2]->qp);
	expect_receive(ends[0], 0, IBV_WC_WR_FLUSH_ERR);
	release(ends[1]->qp);
	CHECK_EQUAL(try_receive(ends[3], 0, NULL, 0), ENOMEM);
	CHECK_EQUAL(ibv_resize_cq(setup.recv_cq, DEPTH), EINVAL);
	CHECK_OK(try_receive(ends[0], 4 * DEPTH, NULL, 0));
	CHECK_OK(ibv_resize_cq(setup.recv_cq, 8 * DEPTH));
	for (int id = 3; id <= 4 * DEPTH; id++)
		if (id % 4 == 0 || id % 4 == 3)
			expect_receive(ends[id % 4], id, IBV_WC_WR_FLUSH_ERR);
}

static const struct test_case cases[] = {
	CASE(sends, 0),
	CASE(flushes, 0),
	CASE(reset_makes_room, CLASSIC),
	CASE(receives, 0),
	CASE(shared_receives, 0),
	CASE(shared_receive_lost_to_an_overrun, CLASSIC),
	CASE(abandoned_shared_receive, CLASSIC),
	CASE(others_keep_their_order, 0),
};

TOPIC(unpolled, cases)
