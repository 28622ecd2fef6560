// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion timestamps. Each must lie between two readings of its clock. */
#include <time.h>

#include "../../harness/harness.h"

#define TIMESTAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define ENTRIES 4

struct moment {
	uint64_t device, wall;
};

static uint64_t nanoseconds_of(struct timespec time)
{
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static struct moment now(const struct side *side)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	struct timespec wall;

	CHECK_OK(ibv_query_rt_values_ex(side->context, &values));
	CHECK_EQUAL(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	CHECK_OK(clock_gettime(CLOCK_REALTIME, &wall));
	return (struct moment){ nanoseconds_of(values.raw_clock), nanoseconds_of(wall) };
}

static void destroy_cq(void *cq)
{
	CHECK_OK(ibv_destroy_cq(cq));
}

static struct end *timed_end(struct side *side)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = ENTRIES,
					    .wc_flags = IBV_WC_STANDARD_FLAGS | TIMESTAMPS };
	struct setup setup = defaults(IBV_QPT_RC);

	setup.send_cq = own(MUST(ibv_create_cq_ex(side->context, &attr)), NULL, destroy_cq);
	setup.recv_cq = setup.send_cq;
	return new_end(side, setup);
}

/* Takes @count completions, whose times must not go back from @last, nor be in the future. */
static void expect_times(struct end *end, int count, struct moment last)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)end->setup.send_cq;
	struct ibv_poll_cq_attr attr = {};

	WAIT_UNTIL(!ibv_start_poll(cq, &attr));
	for (;;) {
		struct moment time = { ibv_wc_read_completion_ts(cq),
				       ibv_wc_read_completion_wallclock_ns(cq) };
		struct moment limit = now(end->side);

		CHECK(last.device <= time.device && time.device <= limit.device);
		CHECK(last.wall <= time.wall && time.wall <= limit.wall);
		last = time;
		if (!--count || ibv_next_poll(cq))
			break;
	}
	ibv_end_poll(cq);
	if (count)
		expect_times(end, count, last);
}

/* It goes round the rings, so that a stale time would show. */
static void both_ends(void)
{
	struct end *end = join(timed_end(&near), timed_end(&far));
	struct request *sends = many(end, IBV_WR_SEND, 8, ENTRIES - 1);

	for (int round = 0; round < 3; round++) {
		struct moment start[] = { now(&near), now(&far) };

		prepare(end, sends, ENTRIES - 1);
		post(end, sends, ENTRIES - 1);
		expect_times(end, ENTRIES - 1, start[0]);
		expect_times(end->peer, ENTRIES - 1, start[1]);
	}
	for (int i = 0; i < ENTRIES - 1; i++)
		model_effect(&sends[i]);
}

static void through_a_resize(void)
{
	struct end *end = join(timed_end(&near), timed_end(&far));
	struct slice buffer = memory(&near, 8);
	struct moment start = now(&near);

	receive(end, buffer);
	move_to(end, IBV_QPS_ERR);
	CHECK_OK(ibv_resize_cq(end->setup.send_cq, 4 * ENTRIES));
	for (int i = 0; i < ENTRIES; i++)
		receive(end, buffer);
	expect_times(end, 1 + ENTRIES, start);
}

static void clock_rate(void)
{
	struct moment before = now(&near), first = now(&near), second, after;
	struct ibv_values_ex unknown = { .comp_mask = IBV_VALUES_MASK_RESERVED };
	struct ibv_device_attr_ex attr;
	uint64_t elapsed;

	linger();
	second = now(&near);
	after = now(&near);
	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	CHECK(attr.completion_timestamp_mask == UINT64_MAX && attr.hca_core_clock);
	/* Each moment reads the device first, and its rate is in kHz. */
	elapsed = (after.device - first.device) * 1000000 / attr.hca_core_clock;
	CHECK(second.wall - first.wall <= elapsed && elapsed <= after.wall - before.wall);
	CHECK_EQUAL(ibv_query_rt_values_ex(near.context, &unknown), EINVAL);
}

static const struct test_case cases[] = {
	CASE(both_ends, EXTENDED),
	CASE(through_a_resize, EXTENDED),
	CASE(clock_rate, EXTENDED),
};

TOPIC(timestamp, cases)
