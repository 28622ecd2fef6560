// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* When native frames ask for an ACK, and when the responder sends it. */

#include "frame.h"
#include "scene.h"

#define ROUND_TRIP (2 * LATENCY)
/* A post waits up to 2 us for its turn. */
#define SLACK (LATENCY / 2)
#define PATIENCE MS
#define HOLD (200 * US)

/* The same connection from its other end. */
static struct scene back;

static struct scene begin_with(const struct settings *settings)
{
	struct scene scene;

	world_offer(SKIFF_FEATURE_FRAMES);
	world.link.route.mtu = 1500;
	scene = scene_create(settings);
	back = (struct scene){ scene.peer, scene.qp, scene.remote, scene.local };
	scene_change_over(&scene);
	return scene;
}

static struct scene begin(void)
{
	struct settings settings = default_settings;

	settings.timeout = chance(50) ? 14 : 0;
	settings.retry_count = 0;
	return begin_with(&settings);
}

static void post_unsignalled(const struct scene *scene, u8 opcode)
{
	union send_entry entry = scene_request(scene, opcode, 8);

	entry.wqe.flags = 0;
	qp_post_send(scene->qp, &entry);
}

static void check_nothing_resent(void)
{
	check_equal(counted(SKIFF_SENT_PROBES) + counted(SKIFF_COMPLETER_RETRY_ERR), 0);
	check_equal(counted(SKIFF_DUPLICATE_REQUEST) + counted(SKIFF_WINDOW_CUTS), 0);
}

static void unsignalled_requests_ask_for_no_ack(void)
{
	struct scene scene = begin();

	world.link.false_bursts = chance(50) ? 100 : 0;
	for (u32 i = 0; i < 20; i++) {
		post_unsignalled(&scene, SKIFF_WR_WRITE);
		run_until(world.now + 2 * ROUND_TRIP);
	}
	run_until(world.now + SKIFF_BURST_MAX_NS);
	check_equal(world.packets[SKIFF_OP_WRITE], 20);
	check_equal(world.packets[SKIFF_OP_ACK], 0);
	check(scene_move(&scene, SKIFF_WR_WRITE, 8) <= ROUND_TRIP + SKIFF_BURST_MAX_NS);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	run_until_idle();
	check_equal(world.packets[SKIFF_OP_ACK], 1);
	check_equal(world.polls, 0);
}

static void a_signalled_request_asks_though_others_follow(void)
{
	struct scene scene = begin();

	scene_post(&scene, SKIFF_WR_WRITE, 8);
	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + ROUND_TRIP + SLACK);
	check_all_succeeded(scene.qp, 1);
}

/* A READ's response completes the signalled request before it, and leaves nothing to ask for. */
static void a_response_stands_in_for_the_ack(void)
{
	struct scene scene = begin();

	scene_post(&scene, SKIFF_WR_WRITE, 8);
	scene_post(&scene, SKIFF_WR_READ, 8);
	run_until_logged(&scene.qp->sent, 2);
	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + 2 * ROUND_TRIP);
	check_equal(world.packets[SKIFF_OP_ACK], 0);
}

/* Neither the send queue nor the window may fill up while it waits for a poll. */
static void a_program_that_signals_nothing_never_waits(void)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.depth = 8 << below(6);
	settings.slow_start = chance(50);
	scene = begin_with(&settings);
	for (u32 i = 0; i < 500; i++) {
		post_unsignalled(&scene, SKIFF_WR_WRITE);
		run_until(world.now + ROUND_TRIP);
		check_equal(world.packets[SKIFF_OP_WRITE], i + 1);
	}
	check(world.packets[SKIFF_OP_ACK] <= 250);
}

static void a_poll_gets_the_last_ack(void)
{
	struct scene scene = begin();

	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + PATIENCE + ROUND_TRIP + SLACK);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	check_equal(world.polls, 1);
	check_nothing_resent();
}

static bool lose_one(u8 *bytes, u32 *size)
{
	world.link.filter = NULL;
	return false;
}

static void a_poll_finds_a_lost_tail(void)
{
	struct scene scene = begin();

	world.link.filter = lose_one;
	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + PATIENCE + 2 * ROUND_TRIP + SLACK);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	check_equal(counted(SKIFF_RCVD_SEQ_ERR), 1);
}

static void a_lost_poll_is_probed_for(void)
{
	struct scene scene = begin();

	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + ROUND_TRIP);
	world.link.filter = lose_one;
	run_until(world.now + 2 * PATIENCE + ROUND_TRIP);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	check_equal(counted(SKIFF_SENT_PROBES), 1);
}

/* The peer cannot be late with an answer that it has not been asked for. */
static void the_wait_for_an_ack_starts_when_it_is_asked_for(void)
{
	struct scene scene = begin();

	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + PATIENCE - LATENCY);
	scene_move(&scene, chance(50) ? SKIFF_WR_READ : SKIFF_WR_WRITE, 8);
	check_nothing_resent();
}

static void post_local(const struct scene *scene, u8 flags)
{
	union send_entry entry = { .wqe = { .opcode = SKIFF_WR_LOCAL_INV, .flags = flags } };

	entry.wqe.invalidate_rkey = region_create(scene->qp, SKIFF_REGION_WINDOW_2)->attr.key;
	qp_post_send(scene->qp, &entry);
}

/* It completes only after the request before it, even if frames have been turned off since. */
static void a_local_request_does_not_wait_for_the_timer(void)
{
	struct scene scene = begin();

	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + (chance(50) ? ROUND_TRIP : PATIENCE - LATENCY));
	if (chance(30))
		world.ends[0].features = 0;
	else if (chance(40))
		world.link.direct = 100;
	post_local(&scene, SKIFF_WR_SIGNALED | (chance(50) ? SKIFF_WR_FENCE : 0));
	run_until(world.now + ROUND_TRIP + SLACK);
	check_all_succeeded(scene.qp, 1);
	check_equal(counted(SKIFF_SENT_PROBES), 0);
}

static void a_poll_outlasts_the_frames(void)
{
	struct scene scene = begin();

	post_unsignalled(&scene, SKIFF_WR_WRITE);
	run_until(world.now + ROUND_TRIP);
	if (chance(50))
		world.ends[0].features = 0;
	else
		world.link.direct = 100;
	run_until(world.now + PATIENCE + ROUND_TRIP);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	check_equal(counted(SKIFF_SENT_PROBES), 0);
}

static void send_message(const struct scene *scene, u32 length)
{
	u32 received = scene->peer->received.count;

	scene_post_recv(scene, whole(scene->remote));
	scene_post(scene, SKIFF_WR_SEND, length);
	run_until_logged(&scene->peer->received, received + 1);
}

/* Afterwards the peer expects to reply to the next message too. */
static void play_ping_pong(const struct scene *scene, u32 rounds)
{
	while (rounds--) {
		send_message(scene, 8);
		send_message(&back, 8);
	}
}

/* Leaves the peer with an ACK that it holds, or has not been asked for. */
static void send_unacknowledged(const struct scene *scene, bool held)
{
	play_ping_pong(scene, 3);
	if (held) {
		send_message(scene, 8);
	} else {
		scene_post_recv(scene, whole(scene->remote));
		post_unsignalled(scene, SKIFF_WR_SEND);
	}
	run_until(world.now + 2 * ROUND_TRIP);
	check_equal(qp_sends_outstanding(scene->qp), 1);
}

static void a_qp_that_stops_acknowledges_what_it_has(void)
{
	struct scene scene = begin();
	u32 way = below(4);

	send_unacknowledged(&scene, chance(50));
	if (way == 0) {
		qp_destroy(scene.peer);
		world.qp_count--;
	} else if (way == 1) {
		qp_set_state(scene.peer, IB_QPS_RESET);
	} else if (way == 2) {
		qp_set_state(scene.peer, IB_QPS_ERR);
	} else {
		scene.remote->valid = false;
		scene_post(&back, SKIFF_WR_SEND, 8);
	}
	run_until(world.now + LATENCY + SLACK);
	check(scene.peer->transport->state != IB_QPS_RTS || way == 0);
	check(way == 0 || !scene.peer->recv_cq.driver.ring.header->kick);
	check_equal(qp_sends_outstanding(scene.qp), 0);
	run_until_idle();
	check_equal(scene.qp->transport->state, IB_QPS_RTS);
}

static void the_ack_rides_with_the_reply(void)
{
	struct scene scene = begin();
	u64 frames;

	play_ping_pong(&scene, 2);
	frames = counted(SKIFF_SENT_NATIVE_PKTS);
	for (u32 i = 3; i <= 100; i++) {
		play_ping_pong(&scene, 1);
		/* Whoever sees the reply finds its own request complete. */
		check_all_succeeded(scene.qp, i);
	}
	check_equal(counted(SKIFF_SENT_NATIVE_PKTS) - frames, 2 * 98);
	run_until_idle();
	check_nothing_resent();
}

static void a_reply_acknowledges_what_has_not_asked(void)
{
	struct scene scene = begin();

	send_unacknowledged(&scene, false);
	send_message(&back, 8);
	check_equal(qp_sends_outstanding(scene.qp), 0);
}

/* Returns how long its completion came after it had been received. */
static u64 wait_for_completion(const struct scene *scene)
{
	u64 start = world.now;

	while (qp_sends_outstanding(scene->qp))
		run_until_logged(&scene->qp->sent, scene->qp->sent.count + 1);
	return world.now - start;
}

static void a_held_ack_goes_in_time(void)
{
	struct scene scene = begin();

	world.late_timers = true;
	play_ping_pong(&scene, 2 + below(100));
	/* The peer's timer may be running for something earlier, for something later, or not. */
	run_until(world.now + below(2) * below(2 * PATIENCE));
	send_message(&scene, 8);
	check_equal(wait_for_completion(&scene), HOLD + LATENCY);
	check_equal(scene.peer->recv_cq.driver.ring.header->kick, 0);
	check_nothing_resent();
}

static void a_held_ack_goes_at_an_empty_poll(void)
{
	struct scene scene = begin();

	send_unacknowledged(&scene, true);
	qp_poll_in_vain(scene.peer);
	check_equal(wait_for_completion(&scene), LATENCY);
}

static void a_held_ack_goes_with_the_next(void)
{
	struct scene scene = begin();

	send_unacknowledged(&scene, true);
	send_message(&scene, 8);
	check_equal(wait_for_completion(&scene), LATENCY);
}

/* Each is a reason not to count on a reply, or on a kick. */
static void some_acks_are_never_held(void)
{
	struct settings settings = default_settings;
	u32 reason = below(3);
	struct scene scene;

	settings.mtu_shift = 12;
	scene = begin_with(&settings);
	scene_enlarge(&scene, 3 * 4096);
	play_ping_pong(&scene, 3);
	if (reason == 1)
		congestion_of(scene.peer)->lossy = 100;
	if (reason == 2)
		scene.peer->recv_cq.driver.ring.header->kick = scene.peer->driver.doorbell + 2;
	send_message(&scene, reason == 0 ? 3 * 4096 : 8);
	check_equal(wait_for_completion(&scene), LATENCY);
}

static void a_program_that_only_waits_is_never_delayed(void)
{
	struct scene scene = begin();

	send_message(&scene, 8);
	wait_for_completion(&scene);
	for (u32 i = 0; i < 50; i++) {
		send_message(&scene, 8);
		check_equal(wait_for_completion(&scene), LATENCY);
	}
}

/* The peer replies to each message, but only once its sender has seen the completion. */
static void each_wait_in_vain_doubles_the_acks_that_go_at_once(void)
{
	struct scene scene = begin();
	u32 held = 0, prompt = 0;

	for (u32 i = 0; i < 4000; i++) {
		send_message(&scene, 8);
		if (wait_for_completion(&scene) == LATENCY) {
			prompt++;
		} else {
			check_equal(prompt, min((1U << held) - 1, 1023));
			held++;
			prompt = 0;
		}
		send_message(&back, 8);
	}
	check_equal(held, 12);

	/* Once replies come in time again, so does the saving. */
	play_ping_pong(&scene, 1100);
	send_message(&scene, 8);
	check_equal(wait_for_completion(&scene), HOLD + LATENCY);
	play_ping_pong(&scene, 3);
	send_message(&scene, 8);
	check_equal(wait_for_completion(&scene), HOLD + LATENCY);
}

const struct test ack_tests[] = {
	TEST(unsignalled_requests_ask_for_no_ack, 10),
	TEST(a_signalled_request_asks_though_others_follow, 3),
	TEST(a_response_stands_in_for_the_ack, 3),
	TEST(a_program_that_signals_nothing_never_waits, 20),
	TEST(a_poll_gets_the_last_ack, 5),
	TEST(a_poll_finds_a_lost_tail, 5),
	TEST(a_lost_poll_is_probed_for, 5),
	TEST(the_wait_for_an_ack_starts_when_it_is_asked_for, 10),
	TEST(a_local_request_does_not_wait_for_the_timer, 50),
	TEST(a_poll_outlasts_the_frames, 20),
	TEST(a_qp_that_stops_acknowledges_what_it_has, 40),
	TEST(the_ack_rides_with_the_reply, 3),
	TEST(a_reply_acknowledges_what_has_not_asked, 3),
	TEST(a_held_ack_goes_in_time, 40),
	TEST(a_held_ack_goes_at_an_empty_poll, 3),
	TEST(a_held_ack_goes_with_the_next, 3),
	TEST(some_acks_are_never_held, 20),
	TEST(a_program_that_only_waits_is_never_delayed, 3),
	TEST(each_wait_in_vain_doubles_the_acks_that_go_at_once, 1),
	{},
};
