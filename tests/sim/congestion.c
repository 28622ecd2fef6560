// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Senders that share a link with a rate, a queue and a delay. Times are in packets of that link. */

#include "scene.h"

#define SENDERS 8
#define CROWD 200
#define MTU 256
#define STEP 20
#define WARM_UP 10000
#define PERIOD 40000

static struct scene scenes[CROWD + 1];

/* What the senders do. Without @same_hosts, each pair of QPs is a pair of hosts. */
static struct load {
	u32 count;
	u8 opcode;
	u32 bytes;
	struct settings settings;
} load;

static void begin(u32 count, u8 opcode, u32 packet_ns, u32 queue_limit)
{
	load = (struct load){ count, opcode, SCENE_BYTES, default_settings };
	load.settings.timeout = 14;
	load.settings.depth = 64;
	load.settings.max_rd_atomic = 16;
	load.settings.slow_start = true;
	/* A frame holds two packets, much as it holds one and a half at the usual MTUs. */
	world.link.route.mtu = 576;
	world.link.packet_ns = packet_ns;
	world.link.queue_limit = queue_limit;
}

static u8 either_way(void)
{
	return chance(50) ? SKIFF_WR_READ : SKIFF_WR_WRITE;
}

static void keep_busy(u32 count, u64 time)
{
	u64 packet_ns = world.link.packet_ns;

	for (u64 end = world.now + time * packet_ns; world.now < end;
	     run_until(world.now + STEP * packet_ns))
		for (u32 i = 0; i < count; i++)
			while (qp_has_room(scenes[i].qp) &&
			       scenes[i].qp->transport->state == IB_QPS_RTS)
				scene_post(&scenes[i], load.opcode, load.bytes);
}

static struct scene connect(void)
{
	struct scene scene = scene_create(&load.settings);

	if (load.bytes > SCENE_BYTES) {
		scene.local = memory_create(scene.qp, load.bytes, ALL_ACCESS);
		scene.remote = memory_create(scene.peer, load.bytes, ALL_ACCESS);
	}
	/* It is the responses that must pass the queue. */
	if (load.opcode == SKIFF_WR_READ)
		return (struct scene){ scene.peer, scene.qp, scene.remote, scene.local };
	return scene;
}

static void start(u64 warm_up)
{
	for (u32 i = 0; i < load.count; i++) {
		scenes[i] = connect();
		if (!load.settings.same_hosts)
			keep_busy(i + 1, STEP * below(20));
	}
	keep_busy(load.count, warm_up);
}

/* Returns the percentage of the link that carried useful data, and checks each one's share. */
static u32 measure(u64 period)
{
	u32 total = 0, least = -1;

	for (u32 i = 0; i < load.count; i++) {
		check_all_succeeded(scenes[i].qp, scenes[i].qp->sent.count);
		scenes[i].qp->sent.count = 0;
	}
	world.link.queue_drops = 0;
	world.link.queue_peak = 0;
	keep_busy(load.count, period);

	for (u32 i = 0; i < load.count; i++) {
		check_all_succeeded(scenes[i].qp, scenes[i].qp->sent.count);
		total += scenes[i].qp->sent.count;
		least = min(least, scenes[i].qp->sent.count);
	}
	check(least >= total / load.count / 2);
	return 100ULL * total * (load.bytes / MTU) / period;
}

static u32 share_link(void)
{
	start(WARM_UP);
	return measure(PERIOD);
}

static void eight_writers_share_a_queue(void)
{
	begin(SENDERS, SKIFF_WR_WRITE, 5 * US, 100 + below(300));
	check(share_link() >= 90);
	check(world.link.queue_drops < PERIOD / 20);
}

static void eight_readers_share_a_queue(void)
{
	begin(SENDERS, SKIFF_WR_READ, 5 * US, 200 + below(200));
	check(share_link() >= 80);
}

static void peers_that_keep_nothing_share_a_queue(void)
{
	begin(SENDERS, SKIFF_WR_WRITE, 5 * US, 100 + below(300));
	world.no_memory = 100;
	check(share_link() >= 80);
}

static void one_sender_backs_off_from_a_small_queue(void)
{
	begin(1, either_way(), 5 * US, 20);
	load.bytes = 256 * MTU;
	load.settings.depth = 4;
	check(share_link() >= 90);
	check(world.link.queue_drops < PERIOD / 20);
}

/* There is room for little more than a packet from each. The drops vary much from run to run. */
static void eight_hosts_back_off_from_a_tiny_queue(void)
{
	u8 features = world.ends->features;
	u32 drops = 0, runs = 16;

	for (u32 i = 0; i < runs; i++) {
		u64 seed = random_word();

		world_end();
		world_begin(seed);
		world_offer(features);
		begin(SENDERS, SKIFF_WR_WRITE, 5 * US, SENDERS);
		check(share_link() >= 80);
		drops += world.link.queue_drops;
	}
	check(drops / runs < PERIOD / 3);
}

static void marks_keep_the_queue_from_overflowing(void)
{
	begin(SENDERS, either_way(), 5 * US, 400);
	world.link.mark_above = 100;
	check(share_link() >= 90);
	check_equal(world.link.queue_drops, 0);
	check(world.stats.value[SKIFF_RCVD_CNPS]);
}

/* A full window from each would take two seconds to pass, and the retries last for half of one. */
static void a_crowd_shares_one_window(void)
{
	begin(CROWD, either_way(), 85 * US, chance(50) ? 30 : 100000);
	load.settings.same_hosts = true;
	load.settings.depth = 16;
	/* Each has time for only 100 packets, and its greetings would take that of five. */
	start(world.ends->features ? WARM_UP : 0);
	check(measure(PERIOD / 2) >= 85);
	check(world.link.queue_drops < PERIOD / 40);
}

static void a_deep_queue_stays_short(void)
{
	begin(1 + below(4), either_way(), 85 * US, 100000);
	load.bytes = 256 * MTU;
	load.settings.same_hosts = true;
	world.link.latency = below(10) * MS;
	check(share_link() >= 95);
	check(world.link.queue_peak * 85 * US < 10 * MS);
}

/* The other sender fills the queue as TCP does. To go on yielding to it would leave us nothing. */
static void a_queue_that_another_fills_is_shared(void)
{
	u32 used;

	begin(2, either_way(), 85 * US, 200 + below(400));
	load.bytes = 64 * MTU;
	load.settings.timeout = 16;
	world.link.latency = below(5) * MS;
	start(0);
	/* It is the same rival whichever format we send. */
	scenes[1].qp->driver.link.nic = &device.nic;
	scenes[1].peer->driver.link.nic = &device.nic;
	congestion_of(scenes[1].qp)->delay.off_until = NEVER;
	congestion_of(scenes[1].qp)->delay.ceiling = SKIFF_WINDOW_BYTES / MTU;
	keep_busy(2, PERIOD);
	used = measure(4 * PERIOD);
	check(used >= 90);
}

/* At this MTU, 16 MiB are 65,536 packets. */
static void a_long_link_is_filled(void)
{
	/* The slow start overflows the short queue, and thousands of packets are lost at once. */
	bool deep = chance(50);

	begin(1, either_way(), 2 * US, deep ? 100000 : 5000);
	load.bytes = 4096 * MTU;
	load.settings.depth = 32;
	world.link.latency = 25 * MS;
	start(800 * MS / (2 * US));
	check(measure(400 * MS / (2 * US)) >= (deep ? 95 : 85));
}

static void reach_the_limit(u8 opcode)
{
	u32 most = 0;

	begin(1, opcode, US, 100000);
	load.bytes = 8192 * MTU;
	load.settings.depth = 16;
	load.settings.timeout = 18;
	world.link.latency = 100 * MS;
	start(0);
	while (world.now < 5000 * MS && most < SKIFF_WINDOW_BYTES / MTU / 8 * 7) {
		keep_busy(1, 10000);
		most = max(most, congestion_of(scenes[0].qp)->in_flight);
	}
	check(most >= SKIFF_WINDOW_BYTES / MTU / 8 * 7);
	check_equal(world.link.queue_drops, 0);
}

static void writes_reach_the_windows_limit(void)
{
	reach_the_limit(SKIFF_WR_WRITE);
}

static void reads_reach_the_windows_limit(void)
{
	reach_the_limit(SKIFF_WR_READ);
}

static void the_window_grows_back(void)
{
	begin(1, SKIFF_WR_WRITE, 5 * US, 20);
	share_link();
	check(congestion_of(scenes[0].qp)->window < 64);
	world.link.queue_limit = 1000;
	world.link.latency = 500 * US;
	keep_busy(1, PERIOD);
	check(measure(WARM_UP) >= 95);
}

static u64 time_one_message(const struct scene *scene)
{
	u32 count = scene->qp->sent.count;
	u64 start = world.now;

	scene_post(scene, load.opcode, 8);
	while (scene->qp->sent.count == count)
		keep_busy(load.count, 1);
	check_all_succeeded(scene->qp, count + 1);
	return world.now - start;
}

/* The line takes 140 ms to go round. */
static void a_small_message_passes_the_line(void)
{
	struct scene small;

	begin(CROWD, either_way(), 85 * US, 100000);
	load.settings.same_hosts = true;
	start(WARM_UP / 4);
	small = connect();
	for (u32 i = 0; i < 20; i++)
		check(time_one_message(&small) < 10 * MS);
}

static void a_dead_peer_is_reported_to_a_whole_crowd(void)
{
	u64 period = 4096ULL << 14;

	begin(CROWD, either_way(), 85 * US, 30);
	load.settings.same_hosts = true;
	start(WARM_UP / 4);
	world.link.severed = true;
	/* One that was waiting for its turn starts to count only after a silence. */
	run_until(world.now + 7 * period);
	for (u32 i = 0; i < CROWD; i++)
		check_equal(scenes[i].qp->transport->state, IB_QPS_RTS);
	run_until(world.now + 4 * period);
	for (u32 i = 0; i < CROWD; i++)
		check_equal(scenes[i].qp->transport->state, IB_QPS_ERR);
}

static void a_crowd_survives_an_outage(void)
{
	begin(CROWD, either_way(), 85 * US, 30);
	load.settings.same_hosts = true;
	start(WARM_UP / 4);
	world.link.severed = true;
	run_until(world.now + below(400) * MS);
	world.link.severed = false;
	keep_busy(CROWD, WARM_UP / 2);
	check(measure(WARM_UP) >= 85);
}

/* Its remote QP has gone, and it has the whole window and is in no hurry to give up. */
static void a_dead_connection_leaves_the_window_to_others(void)
{
	struct scene dead;

	begin(1, SKIFF_WR_WRITE, 85 * US, 1000);
	load.settings.same_hosts = true;
	load.settings.timeout = chance(50) ? 0 : 20;
	dead = connect();
	qp_set_state(dead.peer, IB_QPS_ERR);
	while (qp_has_room(dead.qp))
		scene_post(&dead, SKIFF_WR_WRITE, SCENE_BYTES);
	run_until(world.now + MS);
	start(0);
	check(measure(WARM_UP) >= 95);
}

static void post_and_wait(const struct scene *scene, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		u32 done = scene->qp->sent.count;

		scene_post(scene, load.opcode, 8);
		while (scene->qp->sent.count == done)
			run_until(world.now + MS);
	}
	check_all_succeeded(scene->qp, scene->qp->sent.count);
}

static u64 resends(void)
{
	return world.stats.value[SKIFF_SENT_PROBES] + world.stats.value[SKIFF_ACK_TIMEOUTS];
}

/* It is longer than the first patience, than the old round trip, and maybe than the timeout. */
static void a_long_round_trip_is_learnt(void)
{
	struct scene scene;
	u64 before;

	begin(1, either_way(), US, 100);
	scene = connect();
	if (chance(50))
		post_and_wait(&scene, 20);
	world.link.latency = (15 + below(100)) * MS;
	post_and_wait(&scene, 12);
	before = resends();
	check(before);
	post_and_wait(&scene, 20);
	check_equal(resends(), before);
}

static void a_needless_timeout_is_undone(void)
{
	u64 packets;
	u32 window;

	begin(1, either_way(), 20 * US, 100000);
	load.bytes = 256 * MTU;
	load.settings.timeout = 12;
	world.link.latency = MS;
	start(WARM_UP);
	window = congestion_of(scenes[0].qp)->cubic.window;
	world.link.queue_empty_at += 40 * MS;
	packets = world.stats.value[SKIFF_DUPLICATE_REQUEST];
	keep_busy(1, WARM_UP / 2);
	check(world.stats.value[SKIFF_ACK_TIMEOUTS]);
	check(congestion_of(scenes[0].qp)->cubic.window >= window);
	check(world.stats.value[SKIFF_DUPLICATE_REQUEST] - packets <= resends() + 8);
}

static void time_in_the_hosts_queue_spends_no_retry(void)
{
	struct scene scene;

	begin(1, SKIFF_WR_WRITE, US, -1);
	load.settings.retry_count = 0;
	scene = connect();
	world.link.queue_empty_at = (1000 + below(1000)) * MS;
	scene.qp->driver.link.wire->peer->txq.socket->sk = world.link.queue_empty_at;
	post_and_wait(&scene, 1);
	/* The timer may find the packet just gone. */
	check(resends() <= 1);
}

static bool lose_every_other(u8 *packet, u32 *bytes)
{
	static u32 count;

	return dest_qpn_in(packet) != FIRST_QPN + 1 || count++ % 2;
}

/* No packet is ever timed, as each has to be sent twice. */
static void probing_never_turns_itself_off(void)
{
	struct scene scene;

	begin(1, SKIFF_WR_WRITE, US, 100);
	scene = connect();
	post_and_wait(&scene, 1);
	world.link.filter = lose_every_other;
	post_and_wait(&scene, 200);
	check_equal(world.stats.value[SKIFF_ACK_TIMEOUTS], 0);
	check(world.now < 500 * MS);
}

const struct test congestion_tests[] = {
	TEST(eight_writers_share_a_queue, 1),
	IN_FRAMES(eight_writers_share_a_queue, 1),
	TEST(eight_readers_share_a_queue, 1),
	IN_FRAMES(eight_readers_share_a_queue, 1),
	TEST(peers_that_keep_nothing_share_a_queue, 1),
	IN_FRAMES(peers_that_keep_nothing_share_a_queue, 1),
	TEST(one_sender_backs_off_from_a_small_queue, 3),
	IN_FRAMES(one_sender_backs_off_from_a_small_queue, 3),
	TEST(eight_hosts_back_off_from_a_tiny_queue, 1),
	IN_FRAMES(eight_hosts_back_off_from_a_tiny_queue, 1),
	TEST(marks_keep_the_queue_from_overflowing, 2),
	IN_FRAMES(marks_keep_the_queue_from_overflowing, 2),
	TEST(a_crowd_shares_one_window, 4),
	IN_FRAMES(a_crowd_shares_one_window, 4),
	TEST(a_deep_queue_stays_short, 4),
	IN_FRAMES(a_deep_queue_stays_short, 4),
	TEST(a_queue_that_another_fills_is_shared, 2),
	IN_FRAMES(a_queue_that_another_fills_is_shared, 2),
	TEST(a_long_link_is_filled, 3),
	IN_FRAMES(a_long_link_is_filled, 3),
	TEST(writes_reach_the_windows_limit, 1),
	IN_FRAMES(writes_reach_the_windows_limit, 1),
	TEST(reads_reach_the_windows_limit, 1),
	IN_FRAMES(reads_reach_the_windows_limit, 1),
	TEST(the_window_grows_back, 1),
	IN_FRAMES(the_window_grows_back, 1),
	TEST(a_small_message_passes_the_line, 2),
	IN_FRAMES(a_small_message_passes_the_line, 2),
	TEST(a_dead_peer_is_reported_to_a_whole_crowd, 2),
	IN_FRAMES(a_dead_peer_is_reported_to_a_whole_crowd, 2),
	TEST(a_crowd_survives_an_outage, 2),
	IN_FRAMES(a_crowd_survives_an_outage, 2),
	TEST(a_dead_connection_leaves_the_window_to_others, 3),
	IN_FRAMES(a_dead_connection_leaves_the_window_to_others, 3),
	TEST(a_long_round_trip_is_learnt, 20),
	IN_FRAMES(a_long_round_trip_is_learnt, 20),
	TEST(a_needless_timeout_is_undone, 4),
	IN_FRAMES(a_needless_timeout_is_undone, 4),
	TEST(time_in_the_hosts_queue_spends_no_retry, 3),
	IN_FRAMES(time_in_the_hosts_queue_spends_no_retry, 3),
	TEST(probing_never_turns_itself_off, 1),
	IN_FRAMES(probing_never_turns_itself_off, 1),
	{},
};
