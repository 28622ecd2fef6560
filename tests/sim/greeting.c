// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How a connection comes to use native frames, how it falls back, and what forgery can do. */

#include "frame.h"
#include "scene.h"

#define BYTES 20000
#define JUMBO_MTU 9000
#define HEADERS (SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES)
#define SECOND (1000 * MS)
#define TRIES 6

/* What watch() has seen, and what it drops. */
static struct {
	u32 greetings[ANSWER + 1];
	u64 hello_times[TRIES];
	u8 hello[GREETING_BYTES];
	u64 nonce; /* of the first QP's newest probe */
	u32 packets; /* this and the next two leave greetings out */
	u32 frames;
	u32 largest;

	bool stranger; /* the peer knows neither greetings nor frames */
	bool unanswered; /* answers are lost */
	u16 bad_port;
} seen;

static bool watch(u8 *bytes, u32 *size)
{
	const u8 *mad = greeting_in(bytes, *size);
	u32 kind = mad ? get_unaligned_be16(mad + GREETING_KIND) : 0;

	if (kind == HELLO && seen.greetings[HELLO] < TRIES) {
		seen.hello_times[seen.greetings[HELLO]] = world.now;
		memcpy(seen.hello, mad, GREETING_BYTES);
	}
	if (kind == PROBE && get_unaligned_be32(mad + GREETING_SOURCE) == FIRST_QPN)
		seen.nonce = get_unaligned_be64(mad + GREETING_NONCE);
	if (kind == PROBE)
		check_equal(*size, get_unaligned_be32(mad + GREETING_SIZE));
	if (mad) {
		check_equal(is_frame(bytes), kind != HELLO);
		seen.greetings[kind]++;
	} else if (is_frame(bytes)) {
		seen.frames++;
		seen.largest = max(seen.largest, *size);
	} else {
		seen.packets++;
	}
	return !(seen.stranger && (mad || is_frame(bytes))) &&
	       !(seen.unanswered && kind == ANSWER) && world.link.port != seen.bad_port;
}

static struct settings any_settings(void)
{
	struct settings settings = default_settings;

	settings.mtu_shift = 8 + below(5);
	settings.timeout = 14;
	return settings;
}

static struct scene begin_with(struct settings settings)
{
	struct scene scene;

	memset(&seen, 0, sizeof(seen));
	world_offer(SKIFF_FEATURE_FRAMES);
	world.link.route.mtu = JUMBO_MTU;
	world.link.filter = watch;
	scene = scene_create(&settings);
	scene_enlarge(&scene, BYTES);
	return scene;
}

static struct scene begin(void)
{
	return begin_with(any_settings());
}

/* Even a QP that has no timeout, and so expects no loss, must get over a change of format. */
static struct scene begin_in_frames(void)
{
	struct settings settings = any_settings();
	struct scene scene;

	if (chance(50))
		settings.timeout = 0;
	scene = begin_with(settings);
	scene_change_over(&scene);
	memset(&seen, 0, sizeof(seen));
	return scene;
}

static u8 either_way(void)
{
	return chance(50) ? SKIFF_WR_READ : SKIFF_WR_WRITE;
}

/* Returns the longest that a transfer took. */
static u64 keep_moving(const struct scene *scene, u8 opcode, u64 time)
{
	u64 longest = 0;

	for (u64 end = world.now + time; world.now < end; run_until(world.now + time / 200)) {
		u64 took = scene_move(scene, opcode, BYTES);

		longest = max(longest, took);
	}
	return longest;
}

/* Both ways, in frames of nearly @limit bytes, or as RoCE if that is 0. */
static void check_format(const struct scene *scene, u32 limit)
{
	for (u32 read = 0; read < 2; read++) {
		seen.packets = 0;
		seen.frames = 0;
		seen.largest = 0;
		check(scene_move(scene, read ? SKIFF_WR_READ : SKIFF_WR_WRITE, BYTES) < MS);
		check_equal(limit ? seen.packets : seen.frames, 0);
		check(seen.largest <= limit && seen.largest + 8 > limit);
	}
}

static void a_connection_changes_over(void)
{
	struct scene scene = begin();
	u8 hello[GREETING_BYTES];

	world.link.route.mtu = 1000 + below(10000);
	scene_move(&scene, either_way(), 8);
	run_until(world.now + 2 * LATENCY);
	check_format(&scene, min(world.link.route.mtu - HEADERS, MAX_FRAME) & ~3);
	keep_moving(&scene, either_way(), 10 * SECOND);
	check_equal(seen.greetings[HELLO], 1);
	check_equal(seen.greetings[PROBE], 2);
	check_equal(seen.greetings[ANSWER], 2);
	greeting_write(hello, scene.peer, HELLO, 0, SKIFF_FEATURE_FRAMES, 0);
	check(!memcmp(seen.hello, hello, sizeof(hello)));
}

static void the_format_changes_within_a_message(void)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.slow_start = true;
	scene = begin_with(settings);
	scene_enlarge(&scene, 4 * BYTES);
	scene_move(&scene, SKIFF_WR_WRITE, 4 * BYTES);
	check(seen.packets >= 16 && seen.largest > 1000);
	check_equal(world.packets[SKIFF_OP_WRITE], DIV_ROUND_UP(4 * BYTES, 256));
}

static void the_crc_goes_only_if_both_ends_say_so(void)
{
	struct scene scene = begin_in_frames();
	u32 first = below(2);

	world.ends[first].features = ALL_FEATURES;
	keep_moving(&scene, either_way(), MS);
	check_equal(world.frames_without_crc, 0);
	world.ends[!first].features = ALL_FEATURES;
	keep_moving(&scene, either_way(), 10 * MS);
	check_equal(features_of(scene.qp) & features_of(scene.peer), ALL_FEATURES);
	check(world.frames_without_crc);

	world.ends[below(2)].features = SKIFF_FEATURE_FRAMES;
	check(keep_moving(&scene, either_way(), 10 * MS) < 4 * MS);
	world.frames_without_crc = 0;
	check_format(&scene, JUMBO_MTU - HEADERS);
	check_equal(world.frames_without_crc, 0);
	check_equal(counted(SKIFF_NATIVE_FALLBACKS), 0);
}

static void a_stranger_hears_six_hellos(void)
{
	struct scene scene = begin();

	seen.stranger = true;
	keep_moving(&scene, SKIFF_WR_WRITE, 100 * MS);
	keep_moving(&scene, SKIFF_WR_WRITE, 60 * SECOND);
	check_equal(seen.greetings[HELLO], TRIES);
	check_equal(seen.greetings[PROBE] + seen.frames, 0);
	for (u32 i = 1; i < TRIES; i++)
		check(seen.hello_times[i] - seen.hello_times[i - 1] >= MS << 2 * i);
	check(seen.hello_times[1] - seen.hello_times[0] < 6 * MS);
}

static void only_reliable_connections_on_the_wire_greet(void)
{
	struct settings settings = any_settings();
	u32 reason = below(4);
	struct scene scene;

	settings.service = reason == 0 ? SKIFF_UC : reason == 1 ? SKIFF_UD : SKIFF_RC;
	scene = begin_with(settings);
	device.nic.features = SKIFF_FEATURE_FRAMES;
	world.link.direct = reason == 2 ? 100 : 0;
	if (reason == 3)
		world.ends[0].features = 0;
	scene_post_recv(&scene, whole(scene.remote));
	scene_post(&scene, SKIFF_WR_SEND, 8);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check_equal(counted(SKIFF_SENT_GREETINGS), 0);
}

static void a_crowd_greets_at_the_peers_pace(void)
{
	struct settings settings = default_settings;
	struct scene scenes[50];

	settings.same_hosts = true;
	for (u32 i = 0; i < ARRAY_SIZE(scenes); i++)
		scenes[i] = begin_with(settings);
	run_until(MS);
	for (u32 i = 0; i < ARRAY_SIZE(scenes); i++)
		scene_post(&scenes[i], SKIFF_WR_WRITE, 8);
	run_until(world.now + LATENCY);
	check_equal(seen.greetings[HELLO], 1);
	run_until_idle();
	for (u32 i = 0; i < ARRAY_SIZE(scenes); i++) {
		scene_move(&scenes[i], SKIFF_WR_WRITE, 8);
		run_until_idle();
		check(features_of(scenes[i].qp));
	}
}

static void frames_can_be_turned_off_and_on(void)
{
	struct scene scene = begin_in_frames();
	struct skiff_nic *end = &world.ends[below(2)];
	u8 opcode = either_way();

	end->features = 0;
	check(keep_moving(&scene, opcode, chance(50) ? 10 * MS : 20 * SECOND) < 4 * MS);
	check_format(&scene, 0);
	end->features = SKIFF_FEATURE_FRAMES;
	keep_moving(&scene, opcode, MS);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

static void a_peer_that_has_turned_frames_off_gets_no_probe(void)
{
	struct scene scene = begin_in_frames();

	world.ends[1].features = 0;
	keep_moving(&scene, SKIFF_WR_WRITE, 10 * MS);
	seen.greetings[PROBE] = 0;
	keep_moving(&scene, SKIFF_WR_WRITE, 10 * SECOND);
	check_equal(seen.greetings[PROBE], 0);
}

/* By then the requester has given up greeting, and the responder never sends a request. */
static void a_responder_may_turn_frames_on_late(void)
{
	struct scene scene = begin();

	world.ends[1].features = 0;
	keep_moving(&scene, SKIFF_WR_WRITE, 20 * SECOND);
	check_equal(counted(SKIFF_SENT_GREETINGS), TRIES);
	world.ends[1].features = SKIFF_FEATURE_FRAMES;
	keep_moving(&scene, SKIFF_WR_WRITE, MS);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

/* The peer's QP starts afresh where the old one had got to. */
static void replace_peer(const struct scene *scene)
{
	scene->peer->settings.psn = scene->peer->transport->responder.psn;
	qp_reset(scene->peer);
	qp_connect(scene->peer, qpn_of(scene->qp), scene->qp->transport->responder.psn);
}

static void a_peer_is_replaced_by_a_stranger(void)
{
	struct scene scene = begin_in_frames();

	replace_peer(&scene);
	seen.stranger = true;
	check(keep_moving(&scene, either_way(), SECOND) < 8 * MS);
	check_format(&scene, 0);
	check_equal(counted(SKIFF_NATIVE_FALLBACKS), 1);
	check_equal(counted(SKIFF_ACK_TIMEOUTS), 0);
}

static void a_peer_is_replaced_by_another_skiff(void)
{
	struct scene scene = begin_in_frames();

	replace_peer(&scene);
	check(keep_moving(&scene, either_way(), 10 * MS) < MS);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

static void a_path_drops_frames_for_a_while(void)
{
	struct scene scene = begin_in_frames();
	u8 opcode = either_way();

	world.link.frame_limit = 1;
	check(keep_moving(&scene, opcode, chance(50) ? SECOND : 30 * SECOND) < 8 * MS);
	check_format(&scene, 0);
	check_equal(counted(SKIFF_ACK_TIMEOUTS), 0);
	world.link.frame_limit = 0;
	keep_moving(&scene, opcode, 25 * SECOND);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

static void a_path_drops_large_frames(void)
{
	struct scene scene = chance(50) ? begin() : begin_in_frames();
	bool ethernet = chance(50);
	u8 opcode = either_way();

	world.link.frame_limit = ethernet ? 1453 : 1233;
	check(keep_moving(&scene, opcode, 500 * MS) < 50 * MS);
	check(keep_moving(&scene, opcode, 10 * SECOND) < MS);
	check_format(&scene, world.link.frame_limit - 1);
	world.link.frame_limit = 0;
	keep_moving(&scene, opcode, 5 * SECOND);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

/* A full queue is the likelier cause, and probes would add to it. */
static void a_lone_resend_is_no_reason_to_probe(void)
{
	struct scene scene = begin_in_frames();

	for (u32 i = 0; i < 10; i++) {
		run_until(world.now + SECOND / 5);
		world.link.severed = true;
		scene_post(&scene, SKIFF_WR_WRITE, 8);
		run_until(world.now + LATENCY);
		world.link.severed = false;
		run_until_logged(&scene.qp->sent, i + 1);
	}
	check_equal(counted(SKIFF_SENT_PROBES), 10);
	check_equal(counted(SKIFF_SENT_GREETINGS), 0);
}

static void frames_follow_the_routes_mtu(void)
{
	struct scene scene = begin_in_frames();

	world.link.route.mtu = 1500;
	check_format(&scene, 1500 - HEADERS);
	keep_moving(&scene, either_way(), 5 * SECOND);
	world.link.route.mtu = JUMBO_MTU + 200;
	check_format(&scene, 1500 - HEADERS);
	keep_moving(&scene, either_way(), 5 * SECOND);
	check_format(&scene, JUMBO_MTU + 200 - HEADERS);
}

/* It is as bad for the answers, which must follow the requests to their new port. */
static bool watch_small_link(u8 *bytes, u32 *size)
{
	return watch(bytes, size) && *size <= world.link.route.mtu - HEADERS;
}

static void frames_outlast_a_silence_where_roce_does_not_fit(void)
{
	struct settings settings = any_settings();
	struct scene scene;

	settings.mtu_shift = 12;
	scene = begin_with(settings);
	world.link.route.mtu = 1500;
	world.link.filter = watch_small_link;
	scene_move(&scene, SKIFF_WR_WRITE, BYTES);

	world.link.severed = true;
	scene_post(&scene, SKIFF_WR_WRITE, BYTES);
	run_until(world.now + 100 * MS);
	world.link.severed = false;
	run_until_idle();
	check_equal(scene.qp->sent.count, 2);
	check_equal(scene.qp->sent.entries[1].status, IB_WC_SUCCESS);
}

static void another_port_escapes_a_bad_path(void)
{
	struct scene scene = begin_in_frames();

	seen.bad_port = world.link.port;
	check(keep_moving(&scene, either_way(), 20 * MS) < 8 * MS);
	check(ntohs(world.link.port) >= IB_ROCE_UDP_ENCAP_VALID_PORT_MIN);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

/* Its path may be pinned by the port, and nothing says that it would follow another. */
static void a_stranger_keeps_its_port(void)
{
	struct scene scene = begin();

	seen.stranger = true;
	scene_move(&scene, SKIFF_WR_WRITE, 8);
	seen.bad_port = world.link.port;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_equal(scene.qp->sent.entries[1].status, IB_WC_RETRY_EXC_ERR);
	check_equal(scene.qp->driver.link.request_route.source_port, seen.bad_port);
}

static void a_slow_peer_keeps_its_frames(void)
{
	struct scene scene = begin_in_frames();

	world.link.latency = 10 * MS;
	scene_move(&scene, either_way(), 8);
	check(seen.packets);
	check_equal(counted(SKIFF_NATIVE_FALLBACKS), 0);
	world.link.latency = 0;
	run_until_idle();
	check_format(&scene, JUMBO_MTU - HEADERS);
}

static void forge(const u8 *mad, bool framed, u16 pkey)
{
	u8 bytes[GREETING_DATAGRAM_BYTES];
	u32 size = greeting_wrap(bytes, mad, framed);

	put_unaligned_be16(pkey, bytes + 2);
	link_send_bytes(bytes, framed ? frame_end(bytes, size) : size, 0);
	run_until(world.now + LATENCY);
}

static void forge_plainly(const struct qp *to, u16 kind, u64 nonce, u32 features)
{
	u8 mad[GREETING_BYTES];

	greeting_write(mad, to, kind, nonce, features, kind == HELLO ? 0 : 1024);
	forge(mad, kind != HELLO, SKIFF_DEFAULT_PKEY);
}

/* Each has one thing wrong with it, until the last. */
static void only_the_right_answer_counts(void)
{
	static const struct {
		u32 offset;
		u8 difference;
	} flaws[] = {
		{ 0, 1 },
		{ 1, 1 },
		{ GREETING_VERSION, 3 },
		{ 3, 1 },
		{ GREETING_NONCE, 1 },
		{ GREETING_NONCE + 7, 1 },
		{ GREETING_KIND + 1, 4 },
		{ GREETING_MAGIC + 7, 1 },
		{ GREETING_SOURCE + 3, 2 },
		{ GREETING_DEST, 1 },
		{ GREETING_FEATURES + 3, 1 },
		{ GREETING_SIZE + 1, 1 },
		{ GREETING_SIZE + 2, 5 },
		{ GREETING_SIZE + 3, 2 },
	};
	struct scene scene = begin();
	u8 mad[GREETING_BYTES], bytes[GREETING_DATAGRAM_BYTES];
	u32 size;

	world_offer(ALL_FEATURES);
	seen.unanswered = true;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	greeting_write(mad, scene.qp, ANSWER, seen.nonce, ~0U, 1024);
	for (u32 i = 0; i < ARRAY_SIZE(flaws); i++) {
		mad[flaws[i].offset] ^= flaws[i].difference;
		forge(mad, true, SKIFF_DEFAULT_PKEY);
		mad[flaws[i].offset] ^= flaws[i].difference;
		check_equal(scene.qp->driver.link.wire->greeting.features, 0);
	}
	size = greeting_wrap(bytes, mad, true);
	put_unaligned_be32(QKEY, bytes + MAD_IN_FRAME - 8);
	link_send_bytes(bytes, frame_end(bytes, size), 0);
	forge(mad, false, SKIFF_DEFAULT_PKEY);
	forge(mad, true, SKIFF_DEFAULT_PKEY - 1);
	world.link.impostor = scene.qp->host;
	forge(mad, true, SKIFF_DEFAULT_PKEY);
	world.link.impostor = NULL;
	check_equal(features_of(scene.qp), 0);

	forge(mad, true, SKIFF_DEFAULT_PKEY);
	check_equal(scene.qp->driver.link.wire->greeting.features, ALL_FEATURES);
	/* It counts only once. */
	forge_plainly(scene.qp, ANSWER, seen.nonce, SKIFF_FEATURE_FRAMES);
	check_equal(features_of(scene.qp), ALL_FEATURES);
}

static void a_claim_adds_no_feature(void)
{
	bool agreed = chance(50);
	struct scene scene = agreed ? begin_in_frames() : begin();

	world.ends[0].features = ALL_FEATURES;
	seen.stranger = true;
	for (u32 i = 0; i < 20; i++) {
		forge_plainly(scene.qp, HELLO + below(3), below(2), ALL_FEATURES);
		check_equal(features_of(scene.qp), agreed ? SKIFF_FEATURE_FRAMES : 0);
		run_until(world.now + below(2 * MS));
	}
}

static void a_forged_refusal_does_not_last(void)
{
	struct scene scene = begin_in_frames();

	forge_plainly(chance(50) ? scene.qp : scene.peer, HELLO, 0, 0);
	check_equal(counted(SKIFF_NATIVE_FALLBACKS), 1);
	check(keep_moving(&scene, either_way(), 5 * SECOND) < MS);
	check_format(&scene, JUMBO_MTU - HEADERS);
}

/* A probe is thirty times the size of a hello, and would make the QP an amplifier. */
static void a_flood_of_hellos_gets_few_probes(void)
{
	struct scene scene = begin_in_frames();
	bool fickle = chance(50);
	u64 start = world.now;

	seen.unanswered = chance(50);
	for (u32 i = 0; i < 1000; i++)
		forge_plainly(scene.qp, HELLO, 0, fickle && i % 2 ? 0 : SKIFF_FEATURE_FRAMES);
	check(seen.greetings[PROBE] <= 2 + (world.now - start) / MS);
}

static void a_flood_of_refused_frames_gets_few_hellos(void)
{
	struct scene scene = begin_in_frames();
	u64 start = world.now;
	u8 frame[32];

	world.ends[1].features = 0;
	for (u32 i = 0; i < 1000; i++) {
		u32 size = frame_add(frame, frame_begin(frame, qpn_of(scene.peer), 8),
				     &(struct record){ SEND_MIDDLE, RECORD_ACK_REQUEST });

		link_send_bytes(frame, frame_end(frame, size), 0);
		run_until(world.now + LATENCY);
	}
	check_equal(counted(SKIFF_DROP_NOT_AGREED), 1000);
	check(seen.greetings[HELLO] && seen.greetings[HELLO] <= 2 + (world.now - start) / MS);
	check_equal(seen.frames + seen.packets, 0);
}

static void a_greeting_for_a_qp_that_cannot_receive_is_ignored(void)
{
	struct scene scene = begin();

	if (chance(50))
		qp_reset(scene.qp);
	else
		qp_set_state(scene.qp, IB_QPS_ERR);
	forge_plainly(scene.qp, HELLO + below(2), 1, SKIFF_FEATURE_FRAMES);
	check_equal(counted(SKIFF_RCVD_GREETINGS), 1);
	check_equal(counted(SKIFF_SENT_GREETINGS), 0);
}

/* The attacker even sees the nonce. It may choose the format, but the data must get through. */
static void hostile_greetings(void)
{
	struct scene scene = begin();
	u8 mad[GREETING_BYTES];

	world.ends[below(2)].features = chance(50) ? ALL_FEATURES : 0;
	for (u32 round = 0; round < 30; round++) {
		greeting_write(mad, chance(50) ? scene.qp : scene.peer, below(5), seen.nonce,
			       below(8), chance(50) ? below(10000) : 512 << below(5));
		while (chance(30))
			mad[below(GREETING_SIZE + 4)] ^= 1 << below(8);
		forge(mad, chance(70), SKIFF_DEFAULT_PKEY);
		scene_move(&scene, either_way(), below(BYTES));
		run_until(world.now + below(chance(80) ? LATENCY : 200 * MS));
	}
}

const struct test greeting_tests[] = {
	TEST(a_connection_changes_over, 10),
	TEST(the_format_changes_within_a_message, 3),
	TEST(the_crc_goes_only_if_both_ends_say_so, 10),
	TEST(a_stranger_hears_six_hellos, 1),
	TEST(only_reliable_connections_on_the_wire_greet, 20),
	TEST(a_crowd_greets_at_the_peers_pace, 1),
	TEST(frames_can_be_turned_off_and_on, 12),
	TEST(a_peer_that_has_turned_frames_off_gets_no_probe, 2),
	TEST(a_responder_may_turn_frames_on_late, 1),
	TEST(a_peer_is_replaced_by_a_stranger, 6),
	TEST(a_peer_is_replaced_by_another_skiff, 6),
	TEST(a_path_drops_frames_for_a_while, 6),
	TEST(a_path_drops_large_frames, 10),
	TEST(a_lone_resend_is_no_reason_to_probe, 3),
	TEST(frames_follow_the_routes_mtu, 3),
	TEST(frames_outlast_a_silence_where_roce_does_not_fit, 10),
	TEST(another_port_escapes_a_bad_path, 6),
	TEST(a_stranger_keeps_its_port, 1),
	TEST(a_slow_peer_keeps_its_frames, 6),
	TEST(only_the_right_answer_counts, 1),
	TEST(a_claim_adds_no_feature, 6),
	TEST(a_forged_refusal_does_not_last, 6),
	TEST(a_flood_of_hellos_gets_few_probes, 12),
	TEST(a_flood_of_refused_frames_gets_few_hellos, 1),
	TEST(a_greeting_for_a_qp_that_cannot_receive_is_ignored, 10),
	TEST(hostile_greetings, 50),
	{},
};
