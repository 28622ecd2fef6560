// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Storms that take away what one end of a busy connection is using. The devices stay. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "storm.h"

#define LONGEST_DELAY_MICROSECONDS 50000

/* Each end writes its contact before it moves its stage on. */
struct meeting {
	struct contact contacts[2];
	atomic_int stages[2];
};

static void wait_a_while(void)
{
	usleep(dice(LONGEST_DELAY_MICROSECONDS));
}

static void meet(struct meeting *meeting, int which, int stage)
{
	meeting->stages[which] = stage;
	AWAIT(meeting->stages[!which] >= stage);
}

static struct flow *start_end(struct meeting *meeting, int which)
{
	struct flow *flow = flow_open(places[which].side);

	meeting->contacts[which] = flow->own;
	meet(meeting, which, 1);
	flow_connect(flow, &meeting->contacts[!which]);
	meet(meeting, which, 2);
	flow_start(flow);
	return flow;
}

unsigned int kill_round(unsigned int number)
{
	struct meeting *meeting = shared_memory(sizeof(*meeting));
	int victim = number % 2, status;
	pid_t child = fork_child();
	struct flow *survivor;

	if (!child) {
		seed_dice(random_bits());
		side_open(places[victim].side);
		start_end(meeting, victim);
		for (;;)
			pause();
	}
	survivor = start_end(meeting, !victim);
	expect_flowing(survivor);
	wait_a_while();
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, SIGKILL);
	expect_told(survivor);
	flow_close(survivor);
	CHECK_OK(munmap(meeting, sizeof(*meeting)));
	return 1;
}

/* Once @strike has returned, the device must leave the victim's memory alone. */
static unsigned int strike_one_end(void (*strike)(struct flow *victim))
{
	struct flow *flows[2];
	int victim = dice(2);

	flow_start_pair(flows, 0);
	wait_a_while();
	strike(flows[victim]);
	model_accept(flow_exposed(flows[victim]));
	expect_told(flows[!victim]);
	if (flows[victim]->running)
		expect_told(flows[victim]);
	check_memory(flow_exposed(flows[victim]));
	flow_close(flows[0]);
	flow_close(flows[1]);
	return 1;
}

static void reset_qp(struct flow *flow)
{
	flow_halt(flow);
	move_to(flow->end, IBV_QPS_RESET);
}

static void fail_qp(struct flow *flow)
{
	move_to(flow->end, IBV_QPS_ERR);
}

unsigned int deregister_round(unsigned int number)
{
	return strike_one_end(flow_deregister);
}

unsigned int destroy_round(unsigned int number)
{
	return strike_one_end(flow_destroy_qp);
}

unsigned int reset_round(unsigned int number)
{
	return strike_one_end(number % 2 ? fail_qp : reset_qp);
}

static void set_mtus(const struct place *place, const unsigned int *mtus, int count)
{
	FILE *batch = ip_batch_at(place);

	for (int i = 0; i < count; i++)
		fprintf(batch, "link set %s mtu %u\n", place->netdev, mtus[i]);
	CHECK_OK(pclose(batch));
}

static void expect_flowing_or_told(struct flow *flow)
{
	unsigned int goal = flow->batches + 8;

	AWAIT(flow->batches >= goal || flow->told);
}

/* An MTU that still fits the path changes nothing. One that does not may end the connection. */
unsigned int mtu_round(unsigned int number)
{
	const struct place *place = &ANY_OF(places);
	unsigned int mtus[8];

	for (int i = 0; i < COUNT_OF(mtus); i++)
		mtus[i] = 4200 + dice(20000);
	set_mtus(place, mtus, COUNT_OF(mtus));
	expect_flowing(background[0]);
	expect_flowing(background[1]);

	/* Below 1280 the netdev would lose its IPv6 addresses. */
	for (int i = 0; i < COUNT_OF(mtus); i++)
		mtus[i] = i % 2 ? 1280 + dice(800) : 9000;
	set_mtus(place, mtus, COUNT_OF(mtus));
	expect_flowing_or_told(background[0]);
	expect_flowing_or_told(background[1]);
	flow_close(background[0]);
	flow_close(background[1]);

	set_mtus(place, &(unsigned int){ 9000 }, 1);
	/* A path MTU that Linux learns while the link's is changing can stay for ten minutes. */
	shell_at(place, "ip route flush cache && ip -6 route flush", "cache");
	flow_start_pair(background, 0);
	return 1;
}
