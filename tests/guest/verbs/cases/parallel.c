// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Many QPs at work at once, and two threads that answer each other. */
#include <pthread.h>

#include "../../harness/harness.h"

#define STREAMS 8
#define STREAM_POSTS 2
#define STREAM_BYTES (9 * KIB + 1)
#define LANE_QPS 4
#define LANE_POSTS 6
#define ROUND_TRIPS 16

static void streams(enum ibv_wr_opcode opcode)
{
	struct request *requests[STREAMS];
	struct end *ends[STREAMS];

	for (int i = 0; i < STREAMS; i++) {
		ends[i] = pair(IBV_QPT_RC);
		requests[i] = many(ends[i], opcode, STREAM_BYTES, STREAM_POSTS);
		prepare(ends[i], requests[i], STREAM_POSTS);
	}
	for (int turn = 0; turn < STREAM_POSTS; turn++)
		for (int i = 0; i < STREAMS; i++)
			post(ends[i], &requests[i][turn], 1);
	for (int i = 0; i < STREAMS; i++)
		finish(ends[i], requests[i], STREAM_POSTS);
}

/* The main thread fills this in, and then leaves it to the lane's own thread. */
struct lane {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	size_t length;
	unsigned int flags;
	struct end *ends[LANE_QPS];
	struct request *requests[LANE_QPS];
	pthread_t thread;
};

static void lay_lane(struct lane *lane)
{
	for (int i = 0; i < LANE_QPS; i++) {
		lane->ends[i] = pair(lane->type);
		lane->requests[i] = many(lane->ends[i], lane->opcode, lane->length, LANE_POSTS);
		for (int n = 0; n < LANE_POSTS; n++)
			lane->requests[i][n].wr.send_flags = lane->flags |
							     (n % 2 ? IBV_SEND_SIGNALED : 0);
		prepare(lane->ends[i], lane->requests[i], LANE_POSTS);
	}
}

static void *drive_lane(void *argument)
{
	struct lane *lane = argument;

	for (int i = 0; i < LANE_QPS; i++)
		post(lane->ends[i], lane->requests[i], LANE_POSTS);
	for (int i = 0; i < LANE_QPS; i++)
		finish(lane->ends[i], lane->requests[i], LANE_POSTS);
	return NULL;
}

/* Every second request is signalled, and the final audit finds any completion too many. */
static void every_service(void)
{
	struct lane lanes[] = {
		{ .type = IBV_QPT_RC, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ .type = IBV_QPT_RC,
		  .opcode = IBV_WR_SEND,
		  .length = 64,
		  .flags = IBV_SEND_INLINE },
		{ .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .length = 1500 },
		{ .type = IBV_QPT_UD, .opcode = IBV_WR_SEND, .length = 200 },
	};

	for (int i = 0; i < COUNT_OF(lanes); i++)
		lay_lane(&lanes[i]);
	for (int i = 0; i < COUNT_OF(lanes); i++)
		CHECK_OK(pthread_create(&lanes[i].thread, NULL, drive_lane, &lanes[i]));
	for (int i = 0; i < COUNT_OF(lanes); i++)
		CHECK_OK(pthread_join(lanes[i].thread, NULL));
}

/* Fixed once the answering thread has started. */
struct dialogue {
	struct end *answerer;
	struct request *questions, *answers;
};

static void *answer(void *argument)
{
	struct dialogue *dialogue = argument;

	for (int i = 0; i < ROUND_TRIPS; i++) {
		expect_arrived(dialogue->answerer, &dialogue->questions[i]);
		post(dialogue->answerer, &dialogue->answers[i], 1);
		expect_sent(dialogue->answerer, &dialogue->answers[i]);
	}
	return NULL;
}

/* Verbs lets a SEND's completion and that of the reply to it come in either order. */
static void prompt_reply_on_one_cq(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct dialogue dialogue;
	pthread_t thread;
	struct end *end;

	setup.send_cq = new_cq(&near, 2, NULL);
	setup.recv_cq = setup.send_cq;
	end = join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC)));
	dialogue = (struct dialogue){ end->peer, many(end, IBV_WR_SEND, 8, ROUND_TRIPS),
				      many(end->peer, IBV_WR_SEND, 8, ROUND_TRIPS) };
	prepare(end, dialogue.questions, ROUND_TRIPS);
	prepare(end->peer, dialogue.answers, ROUND_TRIPS);
	CHECK_OK(pthread_create(&thread, NULL, answer, &dialogue));
	for (int i = 0; i < ROUND_TRIPS; i++) {
		struct ibv_wc wc[2];
		int sent;

		post(end, &dialogue.questions[i], 1);
		for (int n = 0; n < 2; n++) {
			WAIT_UNTIL(poll_cq(setup.send_cq, 1, &wc[n]));
			CHECK_EQUAL(wc[n].status, IBV_WC_SUCCESS);
		}
		sent = wc[1].opcode == IBV_WC_SEND;
		CHECK_EQUAL(wc[sent].wr_id, dialogue.questions[i].wr.wr_id);
		CHECK_EQUAL(wc[!sent].wr_id, dialogue.answers[i].receive_id);
		model_effect(&dialogue.questions[i]);
		model_effect(&dialogue.answers[i]);
	}
	CHECK_OK(pthread_join(thread, NULL));
}

static const struct test_case cases[] = {
	EACH(streams, PLAIN_COPIES, DATA | CLASSIC),
	CASE(every_service, CLASSIC),
	CASE(prompt_reply_on_one_cq, CLASSIC),
};

TOPIC(parallel, cases)
