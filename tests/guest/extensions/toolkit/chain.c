// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Triggers that set each other off, started from one CPU, with no call made meanwhile. */
#include <sched.h>

#include "fixture.h"

#define RING 40

static void restore_cpus(void *cpus)
{
	CHECK_OK(sched_setaffinity(0, sizeof(cpu_set_t), cpus));
}

static void stay_on_one_cpu(void)
{
	cpu_set_t *before = allocate(sizeof(*before)), one = {};

	CHECK_OK(sched_getaffinity(0, sizeof(*before), before));
	CPU_SET(sched_getcpu(), &one);
	CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
	own(before, NULL, restore_cpus);
}

static void ring_of_counters(void)
{
	const int laps = 30;
	struct skiffdv_cntr *cntrs[RING];

	stay_on_one_cpu();
	for (int i = 0; i < RING; i++)
		cntrs[i] = new_cntr(&near);
	for (int lap = 1; lap <= laps; lap++)
		for (int i = 0; i < RING; i++)
			update_at(cntrs[(i + 1) % RING], SKIFFDV_CNTR_ADD, 1, cntrs[i], lap);
	count_up(cntrs[0], 1);
	for (int i = 0; i < RING; i++)
		expect_counts(cntrs[i], laps + !i, 0);
}

/* One count sets off more counters and QPs than a CPU can keep a list of. */
static void fan_out(void)
{
	struct skiffdv_cntr *root = new_cntr(&near), *sum = new_cntr(&near);
	struct request writes[RING / 2];

	for (int i = 0; i < RING; i++) {
		struct skiffdv_cntr *branch = new_cntr(&near);

		update_at(branch, SKIFFDV_CNTR_ADD, 1, root, 1);
		update_at(sum, SKIFFDV_CNTR_ADD, 1, branch, 1);
	}
	for (int i = 0; i < COUNT_OF(writes); i++) {
		struct end *end = idle_pair(defaults(IBV_QPT_RC));

		CHECK_OK(skiffdv_attach_cntr(end->qp, sum, SKIFFDV_COUNT_WRITE));
		writes[i] = sized(start_pair(end), IBV_WR_RDMA_WRITE, 8);
		writes[i].wr.send_flags = 0;
		post_at(end, &writes[i], root, 1);
		model_effect(&writes[i]);
	}
	count_up(root, 1);
	expect_counts(sum, RING + COUNT_OF(writes), 0);
}

/* Each end adds one to the other's word whenever its own has been added to. */
static void volley(struct end *end, struct skiffdv_cntr *cntrs[2], int strokes)
{
	struct request adds[2];

	for (int i = 0; i < 2; i++, end = end->peer) {
		adds[i] = sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		adds[i].wr.wr.atomic.compare_add = 1;
		adds[i].wr.send_flags = 0;
		for (int stroke = 1; stroke <= strokes; stroke++) {
			if (stroke == strokes)
				adds[i].wr.send_flags = IBV_SEND_SIGNALED;
			post_at(end, &adds[i], cntrs[i], stroke);
			model_effect(&adds[i]);
		}
	}
	count_up(cntrs[0], 1);
	expect_counts(cntrs[0], strokes + 1, 0);
	expect_counts(cntrs[1], strokes, 0);
	expect_sent(end, &adds[0]);
	expect_sent(end->peer, &adds[1]);
}

static void rally(int strokes)
{
	struct skiffdv_cntr *cntrs[] = { new_cntr(&near), new_cntr(&far) };
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;

	stay_on_one_cpu();
	setup.timeout = 16;
	end = idle_pair(setup);
	CHECK_OK(skiffdv_attach_cntr(end->qp, cntrs[0], SKIFFDV_COUNT_REMOTE_ATOMIC));
	CHECK_OK(skiffdv_attach_cntr(end->peer->qp, cntrs[1], SKIFFDV_COUNT_REMOTE_ATOMIC));
	volley(start_pair(end), cntrs, strokes);
}

static void two_queue_pairs(void)
{
	rally(500);
}

static void lossy_two_queue_pairs(void)
{
	rally(60);
}

/* Each WRITE passes on what the one before has brought, through a QP that is its own peer. */
static void relay(void)
{
	const int hops = 500;
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct slice words = memory(&near, 8 * (hops + 1));

	stay_on_one_cpu();
	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_WRITE));
	join(end, end);
	for (int i = 0; i < hops; i++) {
		struct request write = request(end, IBV_WR_RDMA_WRITE, part(words, 8 * i, 8),
					       part(words, 8 * (i + 1), 8));

		write.wr.send_flags = 0;
		post_at(end, &write, cntr, i + 1);
		model_effect(&write);
	}
	count_up(cntr, 1);
	expect_counts(cntr, hops + 1, 0);
}

static void with_an_engine_thread(void)
{
	start_engine("0", "1ms");
	rally(200);
}

/* At one go, it would take several times as long as a witness will wait. */
static void witnessed_cycle(void)
{
	struct witness *witness = call_witness();

	rally(30000);
	dismiss_witness(witness);
}

/* Each WRITE takes a whole turn, and its ACK sets off the next. */
static void witnessed_bulk(void)
{
	const int writes = 1000;
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct witness *witness;
	struct request write;

	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_WRITE));
	write = sized(start_pair(end), IBV_WR_RDMA_WRITE, 120 * KIB);
	write.wr.send_flags = 0;
	for (int i = 1; i <= writes; i++)
		post_at(end, &write, cntr, i);
	model_effect(&write);
	witness = call_witness();
	count_up(cntr, 1);
	expect_counts(cntr, writes + 1, 0);
	dismiss_witness(witness);
}

/* The chain is many turns long, and only the polls can carry it on. Kicks bear witness. */
static void witnessed_polls_help(void)
{
	const int links = 10000;
	struct skiffdv_cntr *cntr = new_cntr(&near);
	int64_t before;

	for (int i = 1; i <= links; i++)
		update_at(cntr, SKIFFDV_CNTR_ADD, 1, cntr, i);
	before = kicks();
	hog_the_cpu();
	count_up(cntr, 1);
	while (skiffdv_wait_cntr(cntr, links + 1, 0) == ETIMEDOUT)
		;
	expect_counts(cntr, links + 1, 0);
	CHECK_RANGE(kicks() - before, 10, 100);
}

static const struct test_case cases[] = {
	CASE(ring_of_counters, CLASSIC),
	CASE(fan_out, CLASSIC),
	CASE(two_queue_pairs, CLASSIC),
	CASE(lossy_two_queue_pairs, CLASSIC),
	CASE(relay, CLASSIC),
	CASE(with_an_engine_thread, CLASSIC),
	CASE(witnessed_cycle, CLASSIC),
	CASE(witnessed_bulk, CLASSIC),
	CASE(witnessed_polls_help, CLASSIC),
};

TOPIC(chain, cases)
