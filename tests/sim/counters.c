// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion counters: what the random workloads cannot see. */

#include "scene.h"
#include "transport/requester.h"

static struct scene scene;

static void begin(void)
{
	struct settings settings = default_settings;

	settings.extras = WITH_COUNTERS;
	world.link.direct = below(2) * 100;
	world.budget = chance(50) ? 1 : SKIFF_TURN_BUDGET;
	scene = scene_create(&settings);
}

static void alarm_at_threshold_or_error(void)
{
	union send_entry entry;
	struct counter *counter;

	begin();
	counter = chance(50) ? &scene.qp->counters[SKIFF_COUNTED_WRITE] :
			       &scene.peer->counters[SKIFF_COUNTED_REMOTE_WRITE];
	counter->tally.alarm = counter->tally.bytes ? 3 * 600 : 3;
	for (u32 writes = 1; writes <= 3; writes++) {
		scene_post(&scene, SKIFF_WR_WRITE, 600);
		run_until_idle();
		check_equal(counter->alarms, writes == 3);
	}
	counter->tally.alarm = NEVER;
	entry = scene_request(&scene, SKIFF_WR_WRITE, 600);
	entry.wqe.remote.rkey++;
	qp_post_send(scene.qp, &entry);
	run_until_idle();
	check_equal(counter->alarms, 2);
	check_equal(counter->values[1], 1);
}

static void reuse_source(struct counter *counter)
{
	if (counter == &scene.peer->counters[SKIFF_COUNTED_REMOTE_READ])
		memory_write(scene.remote, 0, allocate(scene.remote->length), scene.remote->length);
}

/* The requester asks for it in pieces. The owner reuses its memory as soon as it sees the count. */
static void long_read_counts_once_and_last(void)
{
	u32 length = (1 + below(3)) * SKIFF_SPAN_BYTES + below(3) - 1;
	u8 *bytes = allocate(length);
	struct counter *counter;

	begin();
	scene.local = memory_create(scene.qp, length, ALL_ACCESS);
	scene.remote = memory_create(scene.peer, length, ALL_ACCESS);
	random_fill(bytes, length);
	memory_write(scene.remote, 0, bytes, length);
	counter = &scene.peer->counters[SKIFF_COUNTED_REMOTE_READ];
	counter->tally.alarm = counter->tally.bytes ? length : 1;
	world.alarm = reuse_source;

	scene_post(&scene, SKIFF_WR_READ, length);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check(memory_holds(scene.local, 0, bytes, length));
	check_equal(counter->values[0], counter->tally.alarm);
	check_equal(counter->alarms, 1);
}

/* A rendezvous's READ and reply. */
static void own_requests_are_neither_counted_nor_reported(void)
{
	struct skiff_requester *requester;
	bool fails = chance(50);

	begin();
	requester = &scene.qp->transport.requester;
	for (int i = 0; i < 2; i++) {
		scene_post(&scene, i ? SKIFF_WR_SEND : SKIFF_WR_READ, fails ? SCENE_BYTES + 1 : 64);
		skiff_request_at(requester, requester->tail - 1)->own = true;
	}
	scene_post_recv(&scene, whole(scene.remote));
	run_until_idle();
	check_equal(scene.qp->sent.count, 0);
	check_equal(scene.qp->own.count, 2);
	check_equal(scene.qp->own.entries[1].status, fails ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS);
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++)
		check_equal(scene.qp->counters[kind].alarms, 0);
}

const struct test counter_tests[] = {
	TEST(alarm_at_threshold_or_error, 40),
	TEST(long_read_counts_once_and_last, 60),
	TEST(own_requests_are_neither_counted_nor_reported, 20),
	{},
};
