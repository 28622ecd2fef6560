// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A post takes effect even if its thread never makes another verbs call. */
#include "../../harness/harness.h"

static void await_effects(struct request *requests, int count)
{
	for (struct request *next = requests; next < requests + count; next++) {
		model_effect(next);
		WAIT_UNTIL(matches_model(next->local) && matches_model(next->remote));
	}
}

static void post_singly_and_watch(struct end *end, enum ibv_wr_opcode opcode, size_t length,
				  int count)
{
	struct request *requests = many(end, opcode, length, count);

	step("%d of %zu bytes", count, length);
	prepare(end, requests, count);
	for (int i = 0; i < count; i++) {
		requests[i].wr.send_flags = i == count - 1 ? IBV_SEND_SIGNALED : 0;
		post(end, &requests[i], 1);
	}
	await_effects(requests, count);
	expect_sent(end, &requests[count - 1]);
	for (int i = 0; i < count && is_send(opcode); i++)
		expect_arrived(end->peer, &requests[i]);
}

/* Bursts are where a device is tempted to put a post off until the next call. */
static void bursts(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);

	for (int count = 1; count <= 16; count += count < 3 ? 1 : 13)
		post_singly_and_watch(end, opcode, 8, count);
}

/* More than one call's budget of work. */
static void large(enum ibv_wr_opcode opcode)
{
	post_singly_and_watch(pair(IBV_QPT_RC), opcode, 300 * KIB, 2);
}

static void unsignalled(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 8);

	for (int i = 0; i < 8; i++) {
		writes[i].wr.send_flags = 0;
		post(end, &writes[i], 1);
	}
	await_effects(writes, 8);
}

static void late_receive(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);

	post(end, &send, 1);
	linger();
	prepare(end, &send, 1);
	await_effects(&send, 1);
	finish(end, &send, 1);
}

static void many_queue_pairs(void)
{
	struct request writes[8][2];
	struct end *ends[8];

	for (int i = 0; i < COUNT_OF(ends); i++) {
		ends[i] = pair(IBV_QPT_RC);
		memcpy(writes[i], many(ends[i], IBV_WR_RDMA_WRITE, 8, 2), sizeof(writes[i]));
	}
	for (int round = 0; round < 2; round++)
		for (int i = 0; i < COUNT_OF(ends); i++)
			post(ends[i], &writes[i][round], 1);
	for (int i = 0; i < COUNT_OF(ends); i++)
		await_effects(writes[i], 2);
	for (int i = 0; i < COUNT_OF(ends); i++)
		finish(ends[i], writes[i], 2);
}

static const struct test_case cases[] = {
	EACH(bursts, PLAIN_COPIES | BIT(IBV_WR_ATOMIC_FETCH_AND_ADD), 0),
	EACH(large, PLAIN_COPIES, CLASSIC),
	CASE(unsignalled, 0),
	CASE(late_receive, CLASSIC),
	CASE(many_queue_pairs, CLASSIC),
};

TOPIC(progress, cases)
