// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counters, sets, triggers and waiting threads that a case owns. */
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

static void destroy_cntr(void *cntr)
{
	CHECK_OK(skiffdv_destroy_cntr(cntr));
}

struct skiffdv_cntr *own_cntr(struct skiffdv_cntr *cntr)
{
	return own(MUST(cntr), NULL, destroy_cntr);
}

struct skiffdv_cntr *new_cntr(struct side *side)
{
	return own_cntr(skiffdv_create_cntr(side->context, 0));
}

static void destroy_set(void *set)
{
	CHECK_OK(skiffdv_destroy_set(set));
}

struct skiffdv_set *new_set(struct side *side)
{
	return own(MUST(skiffdv_create_set(side->context, 0)), NULL, destroy_set);
}

void count_up(struct skiffdv_cntr *cntr, uint64_t amount)
{
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD, amount));
}

void expect_counts(const struct skiffdv_cntr *cntr, uint64_t successes, uint64_t errors)
{
	WAIT_UNTIL(skiffdv_read_cntr(cntr) >= successes || skiffdv_read_cntr_error(cntr) > errors);
	WAIT_UNTIL(skiffdv_read_cntr_error(cntr) >= errors);
	CHECK_EQUAL(skiffdv_read_cntr_error(cntr), errors);
	CHECK_EQUAL(skiffdv_read_cntr(cntr), successes);
}

struct end *idle_pair(struct setup setup)
{
	struct end *end = new_end(&near, setup);

	setup.psn ^= 0x400000;
	introduce(end, new_end(&far, setup));
	return end;
}

struct end *start_pair(struct end *end)
{
	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTS);
	return end;
}

int try_post_at(struct end *end, struct request *request, struct skiffdv_trigger *trigger)
{
	struct ibv_send_wr wr = request->wr;

	wr.sg_list = wr.sg_list ?: &request->sge;
	return skiffdv_post_triggered(end->qp, &wr, trigger);
}

struct skiffdv_trigger post_at(struct end *end, struct request *request, struct skiffdv_cntr *cntr,
			       uint64_t threshold)
{
	struct skiffdv_trigger trigger = { .cntr = cntr, .threshold = threshold };

	CHECK_OK(try_post_at(end, request, &trigger));
	return trigger;
}

struct skiffdv_trigger update_at(struct skiffdv_cntr *target, enum skiffdv_cntr_update update,
				 uint64_t value, struct skiffdv_cntr *cntr, uint64_t threshold)
{
	struct skiffdv_trigger trigger = { .cntr = cntr, .threshold = threshold };

	CHECK_OK(skiffdv_post_triggered_update(target, update, value, &trigger));
	return trigger;
}

static void *wait_once(void *argument)
{
	struct waiter *waiter = argument;

	waiter->thread_id = gettid();
	waiter->result = waiter->set ? skiffdv_wait_set(waiter->set, FOREVER, &waiter->cookie) :
				       skiffdv_wait_cntr(waiter->cntr, waiter->threshold, FOREVER);
	waiter->done = true;
	return NULL;
}

static bool is_asleep(const struct waiter *waiter)
{
	char path[64], text[128];

	CHECK(!waiter->done);
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter->thread_id);
	return try_read_file(path, text, sizeof(text)) && strstr(text, ") S ");
}

struct waiter *start_waiter(struct waiter wanted)
{
	struct waiter *waiter = memcpy(allocate(sizeof(wanted)), &wanted, sizeof(wanted));

	CHECK_OK(pthread_create(&waiter->thread, NULL, wait_once, waiter));
	WAIT_UNTIL(is_asleep(waiter));
	return waiter;
}

int join_waiter(struct waiter *waiter)
{
	WAIT_UNTIL(waiter->done);
	CHECK_OK(pthread_join(waiter->thread, NULL));
	return waiter->result;
}
