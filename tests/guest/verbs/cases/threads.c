// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Several threads posting to one QP, or to several, and polling one CQ. */
#include <pthread.h>
#include <stdatomic.h>

#include "../../harness/harness.h"

#define THREADS 3
#define SHARE 100
#define TOTAL (THREADS * SHARE)

/* The counts are atomic; each thread posts only its own share of the requests. */
struct crew {
	struct end *ends[THREADS];
	struct request *requests;
	atomic_int started, completed;
	atomic_int completions[TOTAL];
};

static bool reap(struct crew *crew)
{
	struct ibv_wc wc[4];
	int found = poll_cq(crew->ends[0]->setup.send_cq, COUNT_OF(wc), wc);

	for (int i = 0; i < found; i++) {
		CHECK_EQUAL(wc[i].status, IBV_WC_SUCCESS);
		CHECK(wc[i].wr_id < TOTAL);
		CHECK_EQUAL(wc[i].qp_num, crew->ends[wc[i].wr_id / SHARE]->qp->qp_num);
		CHECK_EQUAL(crew->completions[wc[i].wr_id]++, 0);
		crew->completed++;
	}
	return crew->completed == TOTAL;
}

static bool post_or_reap(struct crew *crew, struct end *end, struct request *request)
{
	int error = try_post(end, request, 1, NULL);

	CHECK(!error || error == ENOMEM);
	if (error || request->wr.wr_id % 4 == 0)
		reap(crew);
	return !error;
}

static void *work(void *argument)
{
	struct crew *crew = argument;
	int self = crew->started++;

	WAIT_UNTIL(crew->started == THREADS);
	for (int i = self * SHARE; i < (self + 1) * SHARE; i++) {
		crew->requests[i].wr.wr_id = i;
		WAIT_UNTIL(post_or_reap(crew, crew->ends[self], &crew->requests[i]));
	}
	WAIT_UNTIL(reap(crew));
	return NULL;
}

static void run_crew(struct crew *crew)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_create(&threads[i], NULL, work, crew));
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
}

static struct crew *new_crew(bool one_qp)
{
	struct setup sender = defaults(IBV_QPT_RC), receiver = sender;
	struct crew *crew = allocate(sizeof(*crew));

	sender.send_cq = new_cq(&near, TOTAL, NULL);
	receiver.cap.max_recv_wr = TOTAL;
	for (int i = 0; i < THREADS; i++)
		crew->ends[i] = i && one_qp ? crew->ends[0] :
					      join(new_end(&near, sender), new_end(&far, receiver));
	return crew;
}

/* Each thread's messages must arrive whole, once, and in that thread's order. */
static void sends_on_one_qp(void)
{
	struct crew *crew = new_crew(true);
	struct end *end = crew->ends[0];
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 40, TOTAL);
	uint32_t arrived[THREADS] = {};

	for (int i = 0; i < TOTAL; i++)
		sends[i].wr.imm_data = i;
	prepare(end, sends, TOTAL);
	crew->requests = sends;
	run_crew(crew);
	for (int i = 0; i < TOTAL; i++) {
		uint32_t sent =
			expect_receive(end->peer, sends[i].receive_id, IBV_WC_SUCCESS).imm_data;

		CHECK(sent < TOTAL);
		CHECK_EQUAL(sent % SHARE, arrived[sent / SHARE]++);
		model_copy(sends[i].remote, sends[sent].local);
	}
}

/* Counting together, the threads must draw every number exactly once. */
static void count_together(struct crew *crew)
{
	struct request *adds = many(crew->ends[0], IBV_WR_ATOMIC_FETCH_AND_ADD, 8, TOTAL);
	bool drawn[TOTAL] = {};

	set_word(adds->remote, 0);
	for (int i = 0; i < TOTAL; i++) {
		set_remote_address(&adds[i], address_of(adds->remote));
		adds[i].wr.wr.atomic.compare_add = 1;
	}
	crew->requests = adds;
	run_crew(crew);
	model_set_word(adds->remote, TOTAL);
	for (int i = 0; i < TOTAL; i++) {
		uint64_t number;

		model_accept(adds[i].local);
		number = model_word(adds[i].local);
		CHECK(number < TOTAL && !drawn[number]);
		drawn[number] = true;
	}
}

static void atomics_on_one_qp(void)
{
	count_together(new_crew(true));
}

static void atomics_on_a_qp_each(void)
{
	count_together(new_crew(false));
}

static const struct test_case cases[] = {
	CASE(sends_on_one_qp, DATA),
	CASE(atomics_on_one_qp, 0),
	CASE(atomics_on_a_qp_each, DATA),
};

TOPIC(threads, cases)
