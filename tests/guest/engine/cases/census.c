// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl qp lists each of many QPs once, in linear time. The guest must count instructions. */
#include <stdio.h>
#include <sys/resource.h>

#include "support.h"

#define FEW 1000
#define MANY 10000
#define RUNS 3

static void add_qps(struct setup *setup, int count)
{
	while (count--)
		MUST(try_create_qp(&near, setup));
}

/* The clock would also count the waits for the host's files. */
static int64_t children_ns(void)
{
	struct rusage usage;

	CHECK_OK(getrusage(RUSAGE_CHILDREN, &usage));
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
}

static int64_t cost_of_one_listing(int wanted)
{
	int64_t start = children_ns(), cost;
	char *text = output_of("exec skiffctl qp %s --json", near.device->name);
	long previous = 0;
	int count = 0;

	cost = children_ns() - start;
	for (char *member; (member = strsep(&text, ","));) {
		if (strncmp(member, "\"qpn\":", 6))
			continue;
		CHECK(atol(member + 6) > previous);
		previous = atol(member + 6);
		count++;
	}
	/* And QP 1. */
	CHECK_EQUAL(count, wanted + 1);
	return cost;
}

static int64_t cost_of_listing(int wanted)
{
	int64_t least = INT64_MAX;

	for (int run = 0; run < RUNS; run++) {
		int64_t cost = cost_of_one_listing(wanted);

		if (cost < least)
			least = cost;
	}
	return least;
}

static void is_linear(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	int64_t none, few, all;

	setup.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	none = cost_of_listing(0);
	add_qps(&setup, FEW);
	few = (cost_of_listing(FEW) - none) / FEW;
	add_qps(&setup, MANY - FEW);
	all = (cost_of_listing(MANY) - none) / MANY;
	printf("# each QP costs %ld among %d, and %ld among %d\n", (long)few, FEW, (long)all, MANY);
	CHECK_RANGE(all, 1, few * 3 / 2);
}

static const struct test_case cases[] = {
	CASE(is_linear, CLASSIC),
};

TOPIC(census, cases)
