// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Senders that share a link. Times are in the packets that it could carry. */

#include "scene.h"

#define SENDERS 8
#define PACKET_NS (5 * US)
#define MESSAGE_PACKETS (SCENE_BYTES / 256)
#define STEP 20
#define WARM_UP 10000
#define PERIOD 60000

static struct scene scenes[SENDERS];

static void keep_busy(u32 count, u8 opcode, u64 time)
{
	for (u64 end = world.now + time * PACKET_NS; world.now < end;
	     run_until(world.now + STEP * PACKET_NS))
		for (u32 i = 0; i < count; i++)
			while (qp_has_room(scenes[i].qp))
				scene_post(&scenes[i], opcode, SCENE_BYTES);
}

/* Returns the percentage of the link that carried useful data, and checks each one's share. */
static u32 share_link(u32 count, u8 opcode)
{
	struct settings settings = default_settings;
	u32 total = 0;

	settings.timeout = 14;
	settings.depth = 64;
	settings.max_rd_atomic = 32;
	world.link.packet_ns = PACKET_NS;
	for (u32 i = 0; i < count; i++) {
		struct scene scene = scene_create(&settings);

		/* It is the responses that must pass the queue. */
		if (opcode == SKIFF_WR_READ)
			scene = (struct scene){ scene.peer, scene.qp, scene.remote, scene.local };
		scenes[i] = scene;
		keep_busy(i + 1, opcode, STEP * below(20));
	}
	keep_busy(count, opcode, WARM_UP);
	for (u32 i = 0; i < count; i++)
		scenes[i].qp->sent.count = 0;
	world.link.queue_drops = 0;
	keep_busy(count, opcode, PERIOD);

	for (u32 i = 0; i < count; i++) {
		check_all_succeeded(scenes[i].qp, scenes[i].qp->sent.count);
		total += scenes[i].qp->sent.count;
	}
	for (u32 i = 0; i < count; i++)
		check(scenes[i].qp->sent.count >= total / count / 2);
	return 100 * total * MESSAGE_PACKETS / PERIOD;
}

static void eight_writers_share_a_queue(void)
{
	world.link.queue_limit = 100 + below(300);
	check(share_link(SENDERS, SKIFF_WR_WRITE) >= 90);
	check(world.link.queue_drops < PERIOD / 20);
}

static void eight_readers_share_a_queue(void)
{
	world.link.queue_limit = 200 + below(200);
	check(share_link(SENDERS, SKIFF_WR_READ) >= 80);
}

static void peers_that_keep_nothing_share_a_queue(void)
{
	world.no_memory = 100;
	world.link.queue_limit = 100 + below(300);
	check(share_link(SENDERS, SKIFF_WR_WRITE) >= 80);
}

static void one_writer_backs_off_from_a_small_queue(void)
{
	world.link.queue_limit = 20;
	check(share_link(1, SKIFF_WR_WRITE) >= 80);
	check(world.link.queue_drops < PERIOD / 20);
}

/* There is room for little more than a packet from each. */
static void a_crowd_backs_off_from_a_tiny_queue(void)
{
	world.link.queue_limit = SENDERS;
	check(share_link(SENDERS, SKIFF_WR_WRITE) >= 80);
	check(world.link.queue_drops < PERIOD / 3);
}

static void marks_keep_the_queue_from_overflowing(void)
{
	bool read = chance(50);

	world.link.queue_limit = 400;
	world.link.mark_above = 100;
	check(share_link(SENDERS, read ? SKIFF_WR_READ : SKIFF_WR_WRITE) >= 90);
	check_equal(world.link.queue_drops, 0);
	check(world.counters.value[SKIFF_RCVD_CNPS]);
}

static void the_window_grows_back(void)
{
	const struct skiff_requester *requester;

	world.link.queue_limit = 20;
	share_link(1, SKIFF_WR_WRITE);
	requester = &scenes[0].qp->transport.requester;
	check(requester->window < 64);
	world.link.packet_ns = 0;
	keep_busy(1, SKIFF_WR_WRITE, WARM_UP);
	check_equal(requester->window, SKIFF_WINDOW_PACKETS);
}

/* The first patience is far too short for it, and must not keep it from being measured. */
static void a_long_round_trip_is_learnt(void)
{
	struct settings settings = default_settings;
	struct scene scene;
	u64 probes = 0;

	settings.timeout = 18;
	scene = scene_create(&settings);
	world.link.packet_ns = 30000 * US;
	world.link.queue_limit = 100;
	for (u32 i = 0; i < 20; i++) {
		if (i == 5)
			probes = world.counters.value[SKIFF_SENT_PROBES];
		scene_post(&scene, SKIFF_WR_WRITE, 8);
		run_until_idle();
	}
	check_all_succeeded(scene.qp, 20);
	check(probes);
	check_equal(world.counters.value[SKIFF_SENT_PROBES], probes);
}

const struct test congestion_tests[] = {
	TEST(eight_writers_share_a_queue, 1),
	TEST(eight_readers_share_a_queue, 1),
	TEST(peers_that_keep_nothing_share_a_queue, 1),
	TEST(one_writer_backs_off_from_a_small_queue, 1),
	TEST(a_crowd_backs_off_from_a_tiny_queue, 1),
	TEST(marks_keep_the_queue_from_overflowing, 2),
	TEST(the_window_grows_back, 1),
	TEST(a_long_round_trip_is_learnt, 1),
	{},
};
