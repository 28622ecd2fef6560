// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waiting for one counter. */
#include <signal.h>

#include "fixture.h"

#define THREADS 16
#define RALLY 200

static void polls(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);

	CHECK_OK(skiffdv_wait_cntr(cntr, 0, 0));
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 1, 0), ETIMEDOUT);
	count_up(cntr, 1ULL << 63);
	CHECK_OK(skiffdv_wait_cntr(cntr, 1, 0));
	CHECK_OK(skiffdv_wait_cntr(cntr, 1ULL << 63, FOREVER));
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, (1ULL << 63) + 1, 0), ETIMEDOUT);
}

static void expires(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	int64_t start = nanoseconds();

	count_up(cntr, 1);
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 2, 20 * MILLISECOND), ETIMEDOUT);
	CHECK(nanoseconds() - start >= 20 * MILLISECOND);
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 2, 1), ETIMEDOUT);
}

static void woken_by_traffic(enum ibv_wr_opcode opcode)
{
	struct skiffdv_cntr *sent = new_cntr(&near), *arrived = new_cntr(&far);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct waiter *target = start_waiter((struct waiter){ .cntr = arrived, .threshold = 4 });
	struct request *requests = many(end, opcode, 24, 4);

	CHECK_OK(skiffdv_attach_cntr(end->qp, sent, ALL_OPS));
	CHECK_OK(skiffdv_attach_cntr(end->peer->qp, arrived, ALL_OPS));
	prepare(start_pair(end), requests, 4);
	for (int i = 0; i < 4; i++) {
		CHECK(!target->done);
		requests[i].wr.send_flags = 0;
		post(end, &requests[i], 1);
		CHECK_OK(skiffdv_wait_cntr(sent, i + 1, INT64_MAX));
	}
	CHECK_OK(join_waiter(target));
	finish(end, requests, 4);
}

static void error_ends_it(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct waiter *waiter = start_waiter((struct waiter){ .cntr = cntr, .threshold = 1 });
	uint64_t id;

	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_RECV));
	id = receive(start_pair(end), memory(&near, 8));
	move_to(end, IBV_QPS_ERR);
	CHECK_EQUAL(join_waiter(waiter), ECANCELED);
	expect_receive(end, id, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 1, FOREVER), ECANCELED);
	count_up(cntr, 1);
	CHECK_OK(skiffdv_wait_cntr(cntr, 1, 0));
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 2, 0), ECANCELED);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET_ERROR, 0));
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 2, 0), ETIMEDOUT);
}

static void many_threads(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct waiter *waiters[THREADS];

	/* Two to each threshold, and not in order. */
	for (int i = 0; i < THREADS; i++) {
		int place = 7 * i % THREADS;

		waiters[place] =
			start_waiter((struct waiter){ .cntr = cntr, .threshold = place / 2 + 1 });
	}
	CHECK_EQUAL(skiffdv_destroy_cntr(cntr), EBUSY);
	for (int woken = 0; woken < THREADS / 2; woken += 2) {
		count_up(cntr, 1);
		CHECK_OK(join_waiter(waiters[woken]));
		CHECK_OK(join_waiter(waiters[woken + 1]));
		for (int i = woken + 2; i < THREADS; i++)
			CHECK(!waiters[i]->done);
	}
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD_ERROR, 1));
	for (int i = THREADS / 2; i < THREADS; i++)
		CHECK_EQUAL(join_waiter(waiters[i]), ECANCELED);
}

static atomic_bool interrupted;

static void note_signal(int number)
{
	interrupted = true;
}

static void outlasts_a_signal(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct waiter *waiter = start_waiter((struct waiter){ .cntr = cntr, .threshold = 1 });

	CHECK_OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = note_signal }, NULL));
	CHECK_OK(pthread_kill(waiter->thread, SIGUSR1));
	WAIT_UNTIL(interrupted);
	linger();
	CHECK(!waiter->done);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET, 1));
	CHECK_OK(join_waiter(waiter));
}

struct player {
	struct end *end;
	struct skiffdv_cntr *arrived;
	struct request write;
	int lead;
};

static void *play(void *argument)
{
	struct player *player = argument;

	for (int i = 1; i <= RALLY; i++) {
		CHECK_OK(skiffdv_wait_cntr(player->arrived, i - player->lead, FOREVER));
		post(player->end, &player->write, 1);
	}
	return NULL;
}

/* Each count races with the other thread's going to sleep. */
static void loses_no_wake_up(void)
{
	struct player players[] = { { .arrived = new_cntr(&near), .lead = 1 },
				    { .arrived = new_cntr(&far) } };
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	pthread_t thread;

	for (struct player *player = players; player < players + 2; player++, end = end->peer) {
		CHECK_OK(skiffdv_attach_cntr(end->qp, player->arrived, SKIFFDV_COUNT_REMOTE_WRITE));
		player->end = end;
		player->write = sized(end, IBV_WR_RDMA_WRITE, 0);
		player->write.wr.send_flags = 0;
	}
	start_pair(end);
	CHECK_OK(pthread_create(&thread, NULL, play, &players[1]));
	play(&players[0]);
	CHECK_OK(pthread_join(thread, NULL));
	expect_counts(players[0].arrived, RALLY, 0);
}

static const struct test_case cases[] = {
	CASE(polls, CLASSIC),
	CASE(expires, CLASSIC),
	EACH(woken_by_traffic, ONE_SIDED | BIT(IBV_WR_SEND), CLASSIC),
	CASE(error_ends_it, CLASSIC),
	CASE(many_threads, CLASSIC),
	CASE(outlasts_a_signal, CLASSIC),
	CASE(loses_no_wake_up, CLASSIC),
};

TOPIC(wait, cases)
