// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How many system calls the data path makes without an engine. Needs --count-instructions. */
#include "support.h"

#define LONE_POSTS 20
#define RUN_POSTS 32
#define RUNS 20
/* A run that is preempted loses its timer, and the next few may go without. */
#define SPARE_KICKS RUN_POSTS

static void one_for_a_lone_post(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *one = many(end, opcode, 64, 1);
	int64_t before = kicks();

	for (int i = 0; i < LONE_POSTS; i++)
		repeat(end, one, 1);
	CHECK_EQUAL(kicks() - before, LONE_POSTS);
}

static void one_for_a_list(void)
{
	struct end *end = deep_pair(RUN_POSTS);
	struct request *sends = many(end, IBV_WR_SEND, 64, RUN_POSTS);
	int64_t before = kicks();

	run(end, sends, RUN_POSTS);
	CHECK_EQUAL(kicks() - before, 1);
}

static void none_to_receive_or_poll(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 16);
	int64_t before;

	/* A burst must leave nothing behind that makes polls kick. */
	repeat(end, sends, 16);
	before = kicks();
	prepare(end, sends, 16);
	for (int i = 0; i < 1000; i++) {
		expect_empty(end->setup.send_cq);
		expect_empty(end->peer->setup.recv_cq);
	}
	CHECK_EQUAL(kicks() - before, 0);
}

/* Also just after a run, whose timer is still watching the ring. */
static void direct_lone_post_is_done_on_return(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 8);
	struct request *one = many(end, opcode, 64, 1);

	for (int i = 0; i < LONE_POSTS; i++) {
		if (i % 2)
			repeat(end, writes, 8);
		scramble(one->local);
		prepare(end, one, 1);
		post(end, one, 1);
		model_effect(one);
		check_memory(one->local);
		check_memory(one->remote);
		finish(end, one, 1);
	}
}

/* The first run teaches the provider that runs are likely. */
static struct request *learnt_run(struct end *end, enum ibv_wr_opcode opcode)
{
	struct request *requests = many(end, opcode, 8, RUN_POSTS);

	repeat(end, requests, RUN_POSTS);
	return requests;
}

/* The pause lets each run's timer end before the next run, and not in the middle of it. */
static void repeat_runs(struct end *end, struct request *requests)
{
	for (int i = 0; i < RUNS; i++) {
		linger();
		repeat(end, requests, RUN_POSTS);
	}
}

static void two_for_a_run(enum ibv_wr_opcode opcode)
{
	struct end *end = deep_pair(RUN_POSTS);
	struct request *requests = learnt_run(end, opcode);
	int64_t before = kicks();

	repeat_runs(end, requests);
	CHECK_RANGE(kicks() - before, RUNS, 2 * RUNS + SPARE_KICKS);
}

static void three_for_a_run_with_no_pause(void)
{
	struct end *end = deep_pair(RUN_POSTS);
	struct request *writes = learnt_run(end, IBV_WR_RDMA_WRITE);
	int64_t before = kicks();

	for (int i = 0; i < RUNS; i++)
		repeat(end, writes, RUN_POSTS);
	CHECK_RANGE(kicks() - before, RUNS, 3 * RUNS + SPARE_KICKS);
}

static void wire_run_is_a_train_with_one_ack(enum ibv_wr_opcode opcode)
{
	struct end *end = deep_pair(RUN_POSTS);
	struct request *requests = learnt_run(end, opcode);
	int64_t trains = counter(&near, "sent_trains"), packets = counter(&near, "sent_pkts");
	int64_t acks = counter(&far, "sent_acks");

	repeat_runs(end, requests);
	CHECK_EQUAL(counter(&near, "sent_pkts") - packets, RUNS * RUN_POSTS);
	CHECK_RANGE(counter(&near, "sent_trains") - trains, RUNS - 2, RUNS + 2);
	/* The first post of a run goes alone, and has an ACK of its own. */
	CHECK_RANGE(counter(&far, "sent_acks") - acks, RUNS, 2 * RUNS + SPARE_KICKS);
}

static void wire_run_is_a_frame_with_one_ack(enum ibv_wr_opcode opcode)
{
	struct end *end = deep_pair(RUN_POSTS);
	struct request *requests = learnt_run(end, opcode);
	int64_t frames = counter(&near, "sent_native_pkts"), packets = counter(&near, "sent_pkts");
	int64_t acks = counter(&far, "sent_acks");

	repeat_runs(end, requests);
	frames = counter(&near, "sent_native_pkts") - frames;
	CHECK_EQUAL(counter(&near, "sent_pkts") - packets, frames);
	CHECK_RANGE(frames, RUNS, 2 * RUNS + SPARE_KICKS);
	CHECK_RANGE(counter(&far, "sent_acks") - acks, RUNS, 2 * RUNS + SPARE_KICKS);
}

static const struct test_case cases[] = {
	EACH(one_for_a_lone_post, PLAIN_COPIES, 0),
	CASE(one_for_a_list, 0),
	CASE(none_to_receive_or_poll, 0),
	EACH(direct_lone_post_is_done_on_return, PLAIN_COPIES, CLASSIC),
	EACH(two_for_a_run, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), 0),
	CASE(three_for_a_run_with_no_pause, CLASSIC),
};

static const struct test_case roce_cases[] = {
	EACH(wire_run_is_a_train_with_one_ack, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), CLASSIC),
};

static const struct test_case native_cases[] = {
	EACH(wire_run_is_a_frame_with_one_ack, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE), CLASSIC),
};

TOPIC(kicks, cases)
TOPIC(roce_kicks, roce_cases)
TOPIC(native_kicks, native_cases)
