// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion counters: what the random workloads cannot see. */

#include "scene.h"

static struct scene scene;
static u64 threshold;
static struct log own;

static void begin(void)
{
	struct settings settings = default_settings;

	settings.extras = WITH_COUNTERS;
	world.link.direct = below(2) * 100;
	run_budget = chance(50) ? 1 : FULL_BUDGET;
	scene = scene_create(&settings);
}

static void alarm_at_threshold_or_error(void)
{
	union send_entry entry;
	struct counter *counter;

	begin();
	counter = chance(50) ? &scene.qp->counters[SKIFF_COUNTED_WRITE] :
			       &scene.peer->counters[SKIFF_COUNTED_REMOTE_WRITE];
	counter_set_alarm(counter, counter->driver.bytes ? 3 * 600 : 3);
	for (u32 writes = 1; writes <= 3; writes++) {
		scene_post(&scene, SKIFF_WR_WRITE, 600);
		run_until_idle();
		check_equal(counter->alarms, writes == 3);
	}
	counter_set_alarm(counter, NEVER);
	entry = scene_request(&scene, SKIFF_WR_WRITE, 600);
	entry.wqe.remote.rkey++;
	qp_post_send(scene.qp, &entry);
	run_until_idle();
	check_equal(counter->alarms, 2);
	check_equal(counter->values[1], 1);
}

static void reuse_source(struct counter *counter)
{
	if (counter == &scene.peer->counters[SKIFF_COUNTED_REMOTE_READ] &&
	    counter->values[0] >= threshold)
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
	threshold = counter->driver.bytes ? length : 1;
	counter_set_alarm(counter, threshold);
	world.watch_counter = reuse_source;

	scene_post(&scene, SKIFF_WR_READ, length);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check(memory_holds(scene.local, 0, bytes, length));
	check_equal(counter->values[0], threshold);
	check_equal(counter->alarms, 1);
}

static bool note_own(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
		     const struct skiff_request *request)
{
	record(&own, &(struct skiff_completion){ .status = request->status });
	return false;
}

static void post_own(u8 opcode, u32 length)
{
	struct skiff_internal_wqe *wqe = allocate(sizeof(*wqe) + MAX_INLINE);
	union send_entry entry = scene_request(&scene, opcode, length);

	check(!skiff_internal_enable(&scene.qp->driver));
	check(!skiff_sq_decode(&scene.qp->driver, &entry, sizeof(entry), &wqe->request));
	wqe->complete = note_own;
	skiff_read_lock();
	skiff_internal_add(&scene.qp->driver, wqe);
	skiff_run_deferred(0, false);
	skiff_read_unlock();
}

/* Such as a rendezvous's READ and reply. */
static void own_requests_are_neither_counted_nor_reported(void)
{
	bool fails = chance(50);

	begin();
	own.count = 0;
	post_own(SKIFF_WR_READ, fails ? SCENE_BYTES + 1 : 64);
	post_own(SKIFF_WR_SEND, fails ? SCENE_BYTES + 1 : 64);
	scene_post_recv(&scene, whole(scene.remote));
	run_until_idle();
	check_equal(scene.qp->sent.count, 0);
	check_equal(own.count, 2);
	check_equal(own.entries[1].status, fails ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS);
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++)
		check_equal(scene.qp->counters[kind].counts, 0);
}

const struct test counter_tests[] = {
	TEST(alarm_at_threshold_or_error, 40),
	TEST(long_read_counts_once_and_last, 60),
	TEST(own_requests_are_neither_counted_nor_reported, 20),
	{},
};
