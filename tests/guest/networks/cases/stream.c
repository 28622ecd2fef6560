// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checked traffic that goes on while the suite changes the network under it. */
#include <unistd.h>

#include "support.h"

#define MESSAGE (66 * KIB)
#define DEPTH 4

/* ACK timeouts that give up after about 17, 4 and 2 seconds. */
#define TIMEOUT_PATIENT 19
#define TIMEOUT_BRIEF 17
#define TIMEOUT_HASTY 16

static struct end *pair_with_timeout(uint8_t timeout)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.timeout = timeout;
	return pair_with(setup);
}

/* The suite checks the port's events, and a QP must have none. */
static void discard_port_events(struct side *side)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(side->context, &event)) {
		ibv_ack_async_event(&event);
		CHECK(event.event_type == IBV_EVENT_PORT_ERR ||
		      event.event_type == IBV_EVENT_PORT_ACTIVE ||
		      event.event_type == IBV_EVENT_GID_CHANGE);
	}
}

static void survives(void)
{
	struct end *end = pair_with_timeout(TIMEOUT_PATIENT);
	struct request requests[] = {
		sized(end, IBV_WR_RDMA_WRITE, MESSAGE),
		sized(end, IBV_WR_RDMA_READ, MESSAGE),
		sized(end, IBV_WR_RDMA_WRITE, MESSAGE),
		sized(end, IBV_WR_SEND, MESSAGE),
	};

	while (access(setting("STOP_FILE"), F_OK)) {
		alarm(2 * patience_seconds);
		for (int i = 0; i < COUNT_OF(requests); i++) {
			scramble(requests[i].local);
			scramble(requests[i].remote);
		}
		run(end, requests, COUNT_OF(requests));
	}
	discard_port_events(&near);
	discard_port_events(&far);
}

/* Returns whether one of the requests failed. */
static bool expect_batch(struct end *end, const struct request *requests)
{
	bool failed = false;

	for (int i = 0; i < DEPTH; i++) {
		struct wait wait = {};
		struct ibv_wc wc;

		while (!poll_cq(end->setup.send_cq, 1, &wc))
			wait_more(&wait, "a send completion");
		CHECK_EQUAL(wc.wr_id, requests[i].wr.wr_id);
		if (failed || wc.status)
			CHECK_EQUAL(wc.status, failed ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);
		failed = wc.status;
	}
	return failed;
}

static void gives_up(void)
{
	struct end *end = pair_with_timeout(TIMEOUT_BRIEF);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, MESSAGE, DEPTH);

	run(end, writes, DEPTH);
	do
		post(end, writes, DEPTH);
	while (!expect_batch(end, writes));
	expect_state(end, IBV_QPS_ERR);
	discard_port_events(&near);
	discard_port_events(&far);
}

/* On a path that delivers nothing, it goes on trying until it is told to stop. */
static void insists(void)
{
	do {
		struct end *end = pair_with_timeout(TIMEOUT_HASTY);
		struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

		alarm(2 * patience_seconds);
		post(end, &write, 1);
		expect_send(end, write.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	} while (access(setting("STOP_FILE"), F_OK));
}

static const struct test_case cases[] = {
	CASE(survives, CLASSIC),
	CASE(gives_up, CLASSIC),
	CASE(insists, CLASSIC),
};

TOPIC(stream, cases)
