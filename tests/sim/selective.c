// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What loss and reordering cost in native frames: selective ACKs, and packets that are cut. */

#include "frame.h"
#include "proto/private.h"
#include "scene.h"

#define ROUND_TRIP (2 * LATENCY)
/* A post waits up to 2 us for its turn. */
#define SLACK (LATENCY / 2)
#define PATIENCE MS
#define MAX_PACKETS 1000
#define WRITE_ONLY 0x0a
#define ACK 0x11

/*
 * Each request has a frame to itself here, and the Nth from @first_psn on is lost @losses[N] times.
 * So what a loss costs can be told to the packet.
 */
static struct {
	u32 first_psn;
	u8 losses[MAX_PACKETS];
	u32 lost;
	u32 lost_answers; /* how many of the next are */
	u32 late; /* one more than the index of a request that is held up once */
	u8 gaps[SKIFF_SACK_BYTES]; /* of the last of the longest selective ACK */
	u32 gap_bytes;
	u32 frames; /* for lose_frame() */
} plan;

static bool follow_record(const struct record *record)
{
	u32 index = (record->psn - plan.first_psn) & SKIFF_PSN_MASK;

	if (skiff_op_is_response(skiff_opcodes[record->opcode].op)) {
		if (record->opcode == ACK && record->length >= plan.gap_bytes) {
			plan.gap_bytes = record->length;
			memcpy(plan.gaps, record->payload, record->length);
		}
		return !plan.lost_answers || !plan.lost_answers--;
	}
	if (index >= MAX_PACKETS || !plan.losses[index] || is_poll(record))
		return true;
	plan.losses[index]--;
	plan.lost++;
	return false;
}

/* Sends each record on in a frame of its own. */
static bool follow_plan(u8 *bytes, u32 *size)
{
	static u8 alone[MAX_FRAME];
	struct record record;
	struct frame frame;

	if (greeting_in(bytes, *size) || !frame_open(&frame, bytes, *size))
		return true;
	while (frame_read(&frame, &record)) {
		bool late = record.opcode != ACK &&
			    plan.late == ((record.psn - plan.first_psn) & SKIFF_PSN_MASK) + 1;
		u32 length = frame_add(alone, frame_begin(alone, frame.dest_qpn, 8), &record);

		if (follow_record(&record))
			link_send_bytes(alone, frame_end(alone, length), late ? US : 0);
		if (late)
			plan.late = 0;
	}
	return false;
}

/* A connection that knows its round trip, and can spare no retry. */
static struct scene begin_with(u8 mtu_shift, u32 route_mtu)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.timeout = chance(50) ? 14 : 0;
	settings.retry_count = 0;
	settings.depth = 1024;
	settings.mtu_shift = mtu_shift;
	world_offer(SKIFF_FEATURE_FRAMES);
	world.link.route.mtu = route_mtu;
	scene = scene_create(&settings);
	scene_change_over(&scene);
	memset(&plan, 0, sizeof(plan));
	plan.first_psn = scene.qp->transport->requester.next_psn;
	return scene;
}

static struct scene begin(void)
{
	struct scene scene = begin_with(8, 9000);

	world.link.filter = follow_plan;
	return scene;
}

/* Each WRITE is too short to be cut, and has a word of its own. */
static void write_within(struct scene *scene, u32 count, u64 time)
{
	u64 words[MAX_PACKETS];

	scene_enlarge(scene, sizeof(words));
	random_fill(words, sizeof(words));
	memory_write(scene->local, 0, words, sizeof(words));
	for (u32 i = 0; i < count; i++) {
		union send_entry entry = scene_request(scene, SKIFF_WR_WRITE, sizeof(*words));

		entry.wqe.sge[0].addr += i * sizeof(*words);
		entry.wqe.remote.addr += i * sizeof(*words);
		qp_post_send(scene->qp, &entry);
	}
	run_until(world.now + time + SLACK);
	check_all_succeeded(scene->qp, count);
	check(memory_holds(scene->remote, 0, words, count * sizeof(*words)));
	check_equal(device.nic.ooo_bytes, 0);
	run_until_idle();
}

static void check_resent(u32 count, u32 resent)
{
	check_equal(world.packets[SKIFF_OP_WRITE], count + resent);
	check_equal(counted(SKIFF_SENT_PROBES), 0);
}

static void a_selective_ack_lists_the_gaps(void)
{
	static const u8 gaps[] = { 0, 1, 0, 3, 0, 2, 0, 1, 0, 1, 0, 10 };
	struct scene scene = begin();

	plan.losses[2] = 1;
	plan.losses[6] = 1;
	plan.losses[7] = 1;
	plan.losses[9] = 1;
	write_within(&scene, 20, 2 * ROUND_TRIP);
	check_resent(20, 4);
	check_equal(plan.gap_bytes, sizeof(gaps));
	check(!memcmp(plan.gaps, gaps, plan.gap_bytes));
}

static void all_gaps_are_filled_in_one_round_trip(void)
{
	struct scene scene = begin();

	for (u32 gaps = 1 + below(20); gaps; gaps--)
		memset(plan.losses + below(50), 1, 1 + below(8));
	write_within(&scene, 64, 2 * ROUND_TRIP);
	check_resent(64, plan.lost);
	check_equal(counted(SKIFF_WINDOW_CUTS), 1);
}

/* Each ACK tells of the gaps so far, and comes before the repair of any. */
static void a_gap_is_resent_once_however_often_it_is_reported(void)
{
	struct scene scene = begin();

	for (u32 gaps = 30; gaps; gaps--)
		plan.losses[below(380) / 2 * 2] = 1;
	write_within(&scene, 400, 2 * ROUND_TRIP);
	check_resent(400, plan.lost);
	check(world.selective_acks >= 5);
}

static void more_gaps_than_an_ack_holds_take_one_more_round_trip(void)
{
	struct scene scene = begin();

	for (u32 gap = 0; gap < SKIFF_SACK_GAPS + 30; gap++)
		plan.losses[4 * gap] = 1;
	write_within(&scene, 400, 3 * ROUND_TRIP);
	check_resent(400, plan.lost);
}

static void a_flight_that_is_full_of_gaps_is_sent_again(void)
{
	struct scene scene;

	world.link.latency = MS;
	scene = begin();
	for (u32 gap = 0; gap < MAX_PACKETS / 2; gap++)
		plan.losses[2 * gap] = 1;
	write_within(&scene, MAX_PACKETS, 6 * 2 * MS);
}

/* The repairs of the later gaps must be kept, though they lie far back in the queue. */
static void a_lost_repair_costs_only_itself(void)
{
	struct scene scene = begin();

	for (u32 gap = 0; gap < 10; gap++)
		plan.losses[10 * gap] = gap ? 1 : 2;
	write_within(&scene, 500, PATIENCE / 10 + 3 * ROUND_TRIP);
	check_equal(world.packets[SKIFF_OP_WRITE], 500 + 11);
	check_equal(counted(SKIFF_DROP_EARLY), 0);
}

/* Packets that left after the repair have arrived without it, so there is no need of the timer. */
static void newer_packets_show_that_a_repair_is_lost(void)
{
	struct scene scene = begin();

	congestion_of(scene.qp)->cubic.window = 40;
	congestion_of(scene.qp)->window = 40;
	plan.losses[5] = 2;
	write_within(&scene, 200, 12 * ROUND_TRIP);
	check_resent(200, 2);
}

static void a_lost_selective_ack_is_made_up_for(void)
{
	struct scene scene = begin();

	plan.losses[5] = 1;
	plan.lost_answers = 1 + below(2);
	write_within(&scene, 256, 2 * ROUND_TRIP);
	check_resent(256, 1);
}

/* Only the last packet has come, and it may just have overtaken the rest. */
static void a_doubtful_gap_is_resent_in_growing_steps(void)
{
	struct scene scene = begin();

	memset(plan.losses, 1, 4 + 8 + 16);
	write_within(&scene, 4 + 8 + 16 + 1, 4 * ROUND_TRIP);
	check_resent(4 + 8 + 16 + 1, 4 + 8 + 16);
}

static void an_overtaking_packet_costs_little(void)
{
	struct scene scene = begin();
	u32 window = congestion_of(scene.qp)->window;

	plan.late = 1 + below(50);
	write_within(&scene, 60, ROUND_TRIP + US);
	check(world.packets[SKIFF_OP_WRITE] <= 60 + 1);
	check_equal(congestion_of(scene.qp)->window, window);
}

static void drop_early_packets(struct event *event)
{
	skiff_transport_expire_ooo(world.qps[1]->transport, U64_MAX);
}

static void a_responder_may_drop_what_it_has_reported(void)
{
	struct event event = { .run = drop_early_packets };
	struct scene scene = begin();

	plan.losses[2] = 1;
	event_schedule(&event, world.now + ROUND_TRIP);
	write_within(&scene, 12, 3 * ROUND_TRIP);
	check_resent(12, 10);
}

/* The PSNs of a READ's response look like a gap. */
static void a_read_behind_a_gap_is_not_repeated(void)
{
	struct scene scene = begin();

	plan.losses[0] = 1;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	scene_post(&scene, SKIFF_WR_READ, SCENE_BYTES);
	for (u32 i = 0; i < 4; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + 2 * ROUND_TRIP + SLACK);
	check_all_succeeded(scene.qp, 6);
	check_equal(world.packets[SKIFF_OP_READ], 1);
	check_resent(5, 1);
}

/* The path is taken to be lossy until so many packets have been delivered. */
static void a_packet_counts_as_delivered_once(void)
{
	struct scene scene = begin();

	for (u32 gaps = 1 + below(5); gaps; gaps--)
		plan.losses[below(150)] = 1;
	congestion_of(scene.qp)->lossy = 1000;
	scene.qp->transport->recovery->share.just_cut = true;
	scene.qp->transport->recovery->share.cut_psn = plan.first_psn + 1000;
	/* The second half is in flight when the ACK for the repairs comes. */
	for (u32 i = 0; i < 400; i++) {
		if (i == 200)
			run_until(world.now + ROUND_TRIP + LATENCY);
		scene_post(&scene, SKIFF_WR_WRITE, 8);
	}
	run_until_idle();
	check_all_succeeded(scene.qp, 400);
	check_equal(congestion_of(scene.qp)->lossy, 1000 - 400);
}

static void forge(const struct qp *to, const struct record *record)
{
	static u8 bytes[MAX_FRAME];
	u32 size = frame_begin(bytes, qpn_of(to), to->settings.mtu_shift);

	link_send_bytes(bytes, frame_end(bytes, frame_add(bytes, size, record)), 0);
	run_until(world.now + LATENCY);
}

/* A list may claim anything. It can cost time, but completes nothing. */
static void hostile_selective_acks(void)
{
	struct scene scene = begin();
	u8 aeth[4] = { SKIFF_NAK_SEQUENCE }, gaps[SKIFF_SACK_BYTES];

	world.link.severed = true;
	for (u32 i = 0; i < 20; i++)
		scene_post(&scene, chance(80) ? SKIFF_WR_WRITE : SKIFF_WR_READ, below(SCENE_BYTES));
	for (u32 round = 0; round < 20; round++) {
		for (u32 at = 0; at < sizeof(gaps); at += 2)
			put_unaligned_be16(chance(95) ? 1 + below(6) : below(3) - 1, gaps + at);
		forge(scene.qp, &(struct record){ ACK, 0, plan.first_psn, 0,
						  4 * below(SKIFF_SACK_GAPS + 1), aeth, gaps });
	}
	check_equal(scene.qp->sent.count, 0);
	world.link.severed = false;
	run_until_idle();
	check_all_succeeded(scene.qp, 20);
}

static bool lose_frame(u8 *bytes, u32 *size)
{
	return *size < 1000 || ++plan.frames != plan.lost;
}

/* A frame touches two or three packets of 1,024 bytes, and one or two of 4,096. */
static void a_lost_frame_costs_the_packets_that_it_touches(void)
{
	u8 mtu_shift = chance(50) ? 10 : 12;
	struct scene scene = begin_with(mtu_shift, 1500);
	bool read = chance(50);
	u32 sent;

	scene_enlarge(&scene, 1 << 16);
	world.link.filter = lose_frame;
	plan.lost = 1 + below(30);
	check(scene_move(&scene, read ? SKIFF_WR_READ : SKIFF_WR_WRITE, 1 << 16) <
	      2 * ROUND_TRIP + SLACK);
	sent = world.packets[read ? SKIFF_OP_READ_RESPONSE : SKIFF_OP_WRITE];
	check(sent <= (1 << (16 - mtu_shift)) + (mtu_shift == 10 ? 3 : 2));
	run_until_idle();
	check_equal(device.nic.ooo_bytes, 0);
}

static bool shuffle(u8 *bytes, u32 *size)
{
	link_send_bytes(bytes, *size, below(US));
	if (chance(20))
		link_send_bytes(bytes, *size, below(US));
	return false;
}

static void parts_of_packets_may_come_in_any_order(void)
{
	struct scene scene = begin_with(8 + below(5), 560 + below(1000));
	u32 length = 1 + below(8000);

	scene_enlarge(&scene, length);
	/* After this the peer expects no reply, and so holds no ACK. */
	scene_move(&scene, SKIFF_WR_WRITE, 0);
	world.link.filter = shuffle;
	check(scene_move(&scene, chance(50) ? SKIFF_WR_READ : SKIFF_WR_WRITE, length) <
	      ROUND_TRIP + SLACK + 2 * US);
}

/* Either word of a WRITE of two. */
static void forge_half(const struct scene *scene, u32 psn, bool second, u64 word)
{
	u8 reth[16];

	put_unaligned_be64(scene->remote->iova, reth);
	put_unaligned_be32(scene->remote->key, reth + 8);
	put_unaligned_be32(2 * sizeof(word), reth + 12);
	forge(scene->peer,
	      &(struct record){ WRITE_ONLY, second ? 0 : RECORD_MORE, psn, second * sizeof(word),
				sizeof(word), reth, (u8 *)&word });
}

static void check_halves(const struct scene *scene, u64 first, u64 second)
{
	check(memory_holds(scene->remote, 0, (u64[]){ first, second }, 2 * sizeof(u64)));
}

static void no_byte_lands_before_its_packet_is_whole(void)
{
	struct scene scene = begin();
	bool second = chance(50);

	memory_write(scene.remote, 0, (u64[]){ 0, 0 }, 2 * sizeof(u64));
	forge_half(&scene, plan.first_psn, second, 1 + second);
	forge_half(&scene, plan.first_psn, second, 1 + second);
	check_halves(&scene, 0, 0);
	forge_half(&scene, plan.first_psn, !second, 2 - second);
	check_halves(&scene, 1, 2);
	check_equal(device.nic.ooo_bytes, 0);
}

/* The sender may have been reset by then, even if the timer is late in saying so. */
static void an_old_part_is_not_used(void)
{
	struct scene scene = begin();

	forge_half(&scene, plan.first_psn, true, 1);
	if (chance(50)) {
		run_until(world.now + SKIFF_OOO_LIFETIME_NS + US);
		check_equal(device.nic.ooo_bytes, 0);
	} else {
		hrtimer_cancel(&scene.peer->driver.timer);
		run_until(world.now + SKIFF_OOO_LIFETIME_NS + US);
	}
	forge_half(&scene, plan.first_psn, false, 2);
	forge_half(&scene, plan.first_psn, true, 3);
	check_halves(&scene, 2, 3);
}

static void a_part_from_an_earlier_connection_is_not_kept(void)
{
	struct scene scene = begin();
	u32 psn = default_settings.psn;

	pair_reconnect(scene.qp);
	forge_half(&scene, psn + 1, true, 1);
	for (u32 i = 0; i < 4; i++)
		forge_half(&scene, psn + i / 2, i % 2, 2 + i);
	check_halves(&scene, 4, 5);
}

static void parts_are_bounded(void)
{
	struct scene scene = begin();
	int one;

	forge_half(&scene, plan.first_psn + 1, true, 0);
	one = device.nic.ooo_bytes;
	for (u32 i = 2; i < 100; i++)
		forge_half(&scene, plan.first_psn + i, true, 0);
	check_equal(device.nic.ooo_bytes, 32 * one);
	qp_reset(scene.peer);
	check_equal(device.nic.ooo_bytes, 0);
}

/* Other QPs have used up the memory for early packets, which must not stop this one. */
static void the_awaited_packet_is_always_reassembled(void)
{
	struct scene scene = begin_with(12, 1500);

	scene_enlarge(&scene, 1 << 16);
	world.link.max_train = 1;
	device.nic.ooo_bytes += SKIFF_MAX_OOO_BYTES;
	check(scene_move(&scene, chance(50) ? SKIFF_WR_READ : SKIFF_WR_WRITE, 1 << 16) <
	      ROUND_TRIP + SLACK);
	device.nic.ooo_bytes -= SKIFF_MAX_OOO_BYTES;
}

/* Its timer runs for the part's expiry and for a burst as well. */
static void a_waiting_part_does_not_put_a_poll_off(void)
{
	struct scene scene = begin(), back = { scene.peer, scene.qp, scene.remote, scene.local };
	union send_entry entry = scene_request(&scene, SKIFF_WR_WRITE, 8);

	forge_half(&back, scene.qp->transport->responder.psn, true, 0);
	entry.wqe.flags = 0;
	world.link.false_bursts = 100;
	qp_post_send(scene.qp, &entry);
	if (chance(50)) {
		run_until(world.now + LATENCY);
		qp_post_send(scene.qp, &entry);
	}
	run_until(world.now + PATIENCE + ROUND_TRIP + SLACK);
	check_equal(qp_sends_outstanding(scene.qp), 0);
}

static void a_train_may_end_in_less_than_a_header(void)
{
	struct scene scene = begin();
	u8 frame[32];
	u32 size = frame_add(frame, frame_begin(frame, qpn_of(scene.peer), 8),
			     &(struct record){ SEND_MIDDLE });

	link_send_bytes(frame, frame_end(frame, size), 0);
	link_send_bytes(frame, 1 + below(7), 0);
	run_until_idle();
	check_equal(counted(SKIFF_DROP_MALFORMED), 1);
}

/* The train that was being built when the pages ran out must leave unharmed. */
static void frames_without_pages_are_only_lost(void)
{
	struct scene scene = begin_with(10, 1500);

	scene_enlarge(&scene, 1 << 16);
	scene_move(&scene, SKIFF_WR_WRITE, 1000);
	world.no_pages = true;
	for (u32 i = 0; i < 100; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 1000);
	run_until(world.now + LATENCY);
	check(counted(SKIFF_SEND_ERR));
	world.no_pages = false;
	run_until_idle();
	check_all_succeeded(scene.qp, 101);
}

static bool lose_by_chance(u8 *bytes, u32 *size)
{
	return !chance(plan.lost);
}

static u64 time_lossy_stream(u8 features, u32 loss)
{
	struct settings settings = default_settings;
	u64 seed = random_word(), start;
	struct scene scene;

	world_end();
	world_begin(seed);
	world_offer(features);
	world.link.route.mtu = 1500;
	settings.mtu_shift = 10;
	settings.timeout = 14;
	scene = scene_create(&settings);
	scene_enlarge(&scene, 1 << 16);
	if (features)
		scene_change_over(&scene);
	world.link.filter = lose_by_chance;
	plan.lost = loss;
	start = world.now;
	for (u32 i = 0; i < 200; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 1 << 16);
	run_until_logged(&scene.qp->sent, 200);
	check_all_succeeded(scene.qp, 200);
	/* A lost frame takes two and a half packets with it. */
	check(!features || world.packets[SKIFF_OP_WRITE] < 200 * 64 / 100 * (100 + 3 * loss));
	return world.now - start;
}

static void frames_beat_roce_on_a_lossy_link(void)
{
	u32 loss = 3 + below(3);
	u64 framed = time_lossy_stream(SKIFF_FEATURE_FRAMES, loss);

	check(4 * framed < 3 * time_lossy_stream(0, loss));
}

const struct test selective_tests[] = {
	TEST(a_selective_ack_lists_the_gaps, 3),
	TEST(all_gaps_are_filled_in_one_round_trip, 30),
	TEST(a_gap_is_resent_once_however_often_it_is_reported, 10),
	TEST(more_gaps_than_an_ack_holds_take_one_more_round_trip, 3),
	TEST(a_flight_that_is_full_of_gaps_is_sent_again, 3),
	TEST(a_lost_repair_costs_only_itself, 3),
	TEST(newer_packets_show_that_a_repair_is_lost, 3),
	TEST(a_lost_selective_ack_is_made_up_for, 5),
	TEST(a_doubtful_gap_is_resent_in_growing_steps, 3),
	TEST(an_overtaking_packet_costs_little, 20),
	TEST(a_responder_may_drop_what_it_has_reported, 5),
	TEST(a_read_behind_a_gap_is_not_repeated, 3),
	TEST(a_packet_counts_as_delivered_once, 10),
	TEST(hostile_selective_acks, 100),
	TEST(a_lost_frame_costs_the_packets_that_it_touches, 40),
	TEST(parts_of_packets_may_come_in_any_order, 100),
	TEST(no_byte_lands_before_its_packet_is_whole, 6),
	TEST(an_old_part_is_not_used, 6),
	TEST(a_part_from_an_earlier_connection_is_not_kept, 1),
	TEST(parts_are_bounded, 1),
	TEST(the_awaited_packet_is_always_reassembled, 6),
	TEST(a_waiting_part_does_not_put_a_poll_off, 10),
	TEST(a_train_may_end_in_less_than_a_header, 20),
	TEST(frames_without_pages_are_only_lost, 10),
	TEST(frames_beat_roce_on_a_lossy_link, 3),
	{},
};
