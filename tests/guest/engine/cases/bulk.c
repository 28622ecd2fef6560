// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A message that takes many turns, in a guest with one CPU. */
#include "support.h"

#define HUGE_BYTES (4 * MIB)
/* A turn copies 128 KiB, and the wire may take two for each kick. */
#define LEAST_KICKS (HUGE_BYTES / (512 * KIB))

static void spin_for(struct ibv_cq *cq, const struct request *request)
{
	struct ibv_wc wc;

	while (!poll_cq(cq, 1, &wc))
		;
	CHECK_EQUAL(wc.wr_id, request->wr.wr_id);
	CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
	model_effect(request);
}

/* A new link loses its first packets, and spinning through their timeout would take long. */
static struct end *tried_pair(void)
{
	struct end *end = pair(IBV_QPT_RC);

	exchange(end, IBV_WR_RDMA_WRITE, 8);
	return end;
}

static void spinning_poller_helps(void)
{
	struct end *end = tried_pair();
	struct request huge = sized(end, IBV_WR_RDMA_WRITE, HUGE_BYTES);
	int64_t before = kicks();

	hog_the_cpu();
	post(end, &huge, 1);
	spin_for(end->setup.send_cq, &huge);
	CHECK_RANGE(kicks() - before, LEAST_KICKS, 16 * LEAST_KICKS);
}

static void needs_no_poll(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request huge = sized(end, IBV_WR_RDMA_WRITE, HUGE_BYTES);
	int64_t before = kicks();

	model_effect(&huge);
	post(end, &huge, 1);
	WAIT_UNTIL(matches_model(part(huge.remote, HUGE_BYTES - 8, 8)));
	CHECK_EQUAL(kicks() - before, 1);
	expect_sent(end, &huge);
}

static void small_send_overtakes(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *bulk = tried_pair(), *quick;
	struct request huge = sized(bulk, IBV_WR_RDMA_WRITE, HUGE_BYTES), small;

	setup.send_cq = bulk->setup.send_cq;
	quick = join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC)));
	small = sized(quick, IBV_WR_SEND, 8);
	prepare(quick, &small, 1);

	hog_the_cpu();
	post(bulk, &huge, 1);
	post(quick, &small, 1);
	spin_for(setup.send_cq, &small);
	CHECK(matches_model(part(huge.remote, HUGE_BYTES / 4, 64)));
	spin_for(setup.send_cq, &huge);
	expect_arrived(quick->peer, &small);
}

static const struct test_case cases[] = {
	CASE(spinning_poller_helps, CLASSIC),
	CASE(needs_no_poll, CLASSIC),
	CASE(small_send_overtakes, CLASSIC),
};

TOPIC(bulk, cases)
