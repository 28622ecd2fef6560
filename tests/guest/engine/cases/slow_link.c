// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checked traffic for a link that links.sh has made slow, long or stuck. One end may be rxe. */
#include <unistd.h>

#include "support.h"

#define CROWD 40
#define DEPTH 2
#define DATAGRAMS 600

static struct end *hasty_pair(uint8_t retry_count)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.timeout = 14;
	setup.retry_count = retry_count;
	setup.reads = 16;
	return pair_with(setup);
}

/* On a link of 20 Mbit/s this takes four times as long as a QP's retries last. */
static void crowd(enum ibv_wr_opcode opcode)
{
	struct request *requests[CROWD];
	struct end *ends[CROWD];

	for (int i = 0; i < CROWD; i++) {
		ends[i] = hasty_pair(7);
		requests[i] = many(ends[i], opcode, 64 * KIB, DEPTH);
		prepare(ends[i], requests[i], DEPTH);
	}
	for (int i = 0; i < CROWD; i++)
		post(ends[i], requests[i], DEPTH);
	for (int i = 0; i < CROWD; i++)
		finish(ends[i], requests[i], DEPTH);
}

static void bulk(enum ibv_wr_opcode opcode)
{
	struct end *end = hasty_pair(7);

	run(end, many(end, opcode, 512 * KIB, DEPTH), DEPTH);
}

static struct end *roomy_pair(enum ibv_qp_type type)
{
	struct setup sender = defaults(type), receiver;

	sender.cap = (struct ibv_qp_cap){ DATAGRAMS, DATAGRAMS, 1, 1, 0 };
	receiver = sender;
	sender.send_cq = new_cq(&near, DATAGRAMS, NULL);
	receiver.recv_cq = new_cq(&far, DATAGRAMS, NULL);
	return join(new_end(&near, sender), new_end(&far, receiver));
}

static void datagrams_arrive(void)
{
	struct end *end = roomy_pair(IBV_QPT_UD);

	run(end, many(end, IBV_WR_SEND, KIB, DATAGRAMS), DATAGRAMS);
}

static void unreliable_messages_arrive(void)
{
	struct end *end = pair(IBV_QPT_UC);

	run(end, many(end, IBV_WR_SEND, 512 * KIB, DEPTH), DEPTH);
}

/* The rest are for a queue that lets nothing out. */

static void run_if_set(const char *variable)
{
	if (getenv(variable))
		run_tool((const char *[]){ "sh", "-c", getenv(variable), NULL });
}

/* If the ends are to use native frames, the suite lets their greetings out first. */
static struct end *stuck_pair(uint8_t retry_count)
{
	struct end *end;

	run_if_set("FREE_QUEUE");
	end = hasty_pair(retry_count);
	run_if_set("STICK_QUEUE");
	return end;
}

static void stuck_spends_no_retry(void)
{
	struct end *end = stuck_pair(0);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 64 * KIB);

	post(end, &write, 1);
	usleep(500000);
	expect_empty(end->setup.send_cq);
	move_to(end, IBV_QPS_ERR);
	expect_send(end, write.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
	model_accept(write.remote);
}

static void stuck_for_good_is_reported(void)
{
	struct end *end = stuck_pair(7);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 64 * KIB);
	struct ibv_wc completion;

	post(end, &write, 1);
	sleep(22);
	model_accept(write.remote);
	CHECK_EQUAL(poll_cq(end->setup.send_cq, 1, &completion), 1);
	CHECK_EQUAL(completion.status, IBV_WC_RETRY_EXC_ERR);
}

/* Those that the host has not taken do not succeed, and nothing keeps them from being flushed. */
static void stuck_holds_back(enum ibv_qp_type type)
{
	struct end *end = roomy_pair(type);
	struct request *sends = many(end, IBV_WR_SEND, KIB, DATAGRAMS);
	struct ibv_wc completions[DATAGRAMS];
	int taken;

	post(end, sends, DATAGRAMS);
	usleep(200000);
	taken = poll_cq(end->setup.send_cq, DATAGRAMS, completions);
	CHECK_RANGE(taken, 1, 64);
	move_to(end, IBV_QPS_ERR);
	for (int i = taken; i < DATAGRAMS; i++)
		expect_send(end, sends[i].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

static void stuck_holds_datagrams_back(void)
{
	stuck_holds_back(IBV_QPT_UD);
}

static void stuck_holds_messages_back(void)
{
	stuck_holds_back(IBV_QPT_UC);
}

/* Packets for a neighbour that does not answer wait in this host too, but that is no excuse. */
static void unanswered_neighbour_is_reported(void)
{
	struct end *end = hasty_pair(1);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 64 * KIB);
	struct ibv_wc completion;

	run_tool((const char *[]){ "sh", "-c", getenv("LOSE_NEIGHBOUR"), NULL });
	post(end, &write, 1);
	/* Linux gives up on the neighbour after three seconds. */
	usleep(1000000);
	CHECK_EQUAL(poll_cq(end->setup.send_cq, 1, &completion), 1);
	CHECK_EQUAL(completion.status, IBV_WC_RETRY_EXC_ERR);
}

static const struct test_case cases[] = {
	EACH(crowd, PLAIN_COPIES, CLASSIC),
	EACH(bulk, PLAIN_COPIES, CLASSIC),
	CASE(datagrams_arrive, CLASSIC),
	CASE(unreliable_messages_arrive, CLASSIC),
	CASE(stuck_spends_no_retry, CLASSIC),
	CASE(stuck_for_good_is_reported, CLASSIC),
	CASE(stuck_holds_datagrams_back, CLASSIC),
	CASE(stuck_holds_messages_back, CLASSIC),
	CASE(unanswered_neighbour_is_reported, CLASSIC),
};

TOPIC(slow_link, cases)
