// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What each kind of loss and reordering costs, in packets and in time. */

#include "proto/private.h"
#include "scene.h"

#define PACKETS (SCENE_BYTES / 256)
#define LARGE_PACKETS 1000
#define ROUND_TRIP (2 * LATENCY)
/* A post waits up to 2 us for its turn. */
#define SLACK (LATENCY / 2)
#define PATIENCE (1000 * US)

/* Bit N stands for the Nth packet that goes that way. */
static struct {
	u32 requests;
	u32 responses;
	u64 lose_requests;
	u64 lose_responses;
	u64 delay_requests;
	u64 delay_responses;
	u8 data[SCENE_BYTES];
	u32 last_ack_psn;
} plan;

static bool follow_plan(u8 *packet, u32 *bytes)
{
	bool response = skiff_op_is_response(skiff_opcodes[packet[0]].op);
	u32 index = response ? plan.responses++ : plan.requests++;
	u64 bit = index < 64 ? 1ULL << index : 0;

	if (skiff_opcodes[packet[0]].op == SKIFF_OP_ACK)
		plan.last_ack_psn = get_unaligned_be32(packet + 8);
	if (bit & (response ? plan.delay_responses : plan.delay_requests)) {
		link_send_bytes(packet, *bytes, US);
		return false;
	}
	return !(bit & (response ? plan.lose_responses : plan.lose_requests));
}

/* A connection that knows its round trip, and can spare no retry. */
static struct scene begin_with(u8 timeout)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.timeout = timeout;
	settings.retry_count = 0;
	scene = scene_create(&settings);
	memset(&plan, 0, sizeof(plan));
	world.link.filter = follow_plan;
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until_idle();

	scene.qp->sent.count = 0;
	plan.requests = 0;
	plan.responses = 0;
	random_fill(plan.data, SCENE_BYTES);
	return scene;
}

static struct scene begin(void)
{
	return begin_with(14);
}

static void move_within(const struct scene *scene, u8 opcode, u64 time)
{
	bool read = opcode == SKIFF_WR_READ;

	memory_write(read ? scene->remote : scene->local, 0, plan.data, SCENE_BYTES);
	scene_post(scene, opcode, SCENE_BYTES);
	run_until(world.now + time + SLACK);
	check_all_succeeded(scene->qp, 1);
	check(memory_holds(read ? scene->local : scene->remote, 0, plan.data, SCENE_BYTES));
	run_until_idle();
	check_equal(device.nic.ooo_bytes, 0);
}

static void a_gap_costs_one_packet(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1 << below(PACKETS - 1);
	move_within(&scene, SKIFF_WR_WRITE, 2 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 1);
	check_equal(world.stats.value[SKIFF_RCVD_SEQ_ERR], 1);
	check_equal(world.stats.value[SKIFF_WINDOW_CUTS], 1);
}

static void two_gaps_cut_the_window_once(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1 << 1 | 1 << 5;
	move_within(&scene, SKIFF_WR_WRITE, 3 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 2);
	check_equal(world.stats.value[SKIFF_WINDOW_CUTS], 1);
}

static void a_long_gap_is_filled_in_growing_steps(void)
{
	struct scene scene = begin();

	plan.lose_requests = 0x3e;
	move_within(&scene, SKIFF_WR_WRITE, 3 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 5);
}

static bool lose_one_in_twenty(u8 *packet, u32 *bytes)
{
	return skiff_opcodes[packet[0]].op != SKIFF_OP_WRITE || ++plan.requests > LARGE_PACKETS ||
	       plan.requests % 20 != 10;
}

/* Its 50 gaps must not take a round trip each. */
static void a_large_flight_is_repaired_in_a_few_round_trips(void)
{
	struct scene scene = begin();

	scene.local = memory_create(scene.qp, LARGE_PACKETS * 256, ALL_ACCESS);
	scene.remote = memory_create(scene.peer, LARGE_PACKETS * 256, ALL_ACCESS);
	world.link.filter = lose_one_in_twenty;
	scene_post(&scene, SKIFF_WR_WRITE, LARGE_PACKETS * 256);
	run_until(world.now + 15 * ROUND_TRIP);
	check_all_succeeded(scene.qp, 1);
}

static void a_peer_that_keeps_nothing_gets_the_rest(void)
{
	struct scene scene = begin_with(chance(50) ? 14 : 0);

	world.no_memory = 100;
	plan.lose_requests = 1 << 2;
	move_within(&scene, SKIFF_WR_WRITE, 3 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + PACKETS - 2);
}

static void a_lost_ack_is_probed_for(void)
{
	struct scene scene = begin();

	plan.lose_responses = 1;
	move_within(&scene, SKIFF_WR_WRITE, PATIENCE + ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 1);
	check_equal(world.stats.value[SKIFF_WINDOW_CUTS], 0);
}

static void a_lost_tail_is_probed_for(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1 << (PACKETS - 1);
	move_within(&scene, SKIFF_WR_WRITE, 3 * PATIENCE + 2 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 2);
}

static void a_lost_window_is_sent_again(void)
{
	struct scene scene = begin();

	plan.lose_requests = (1 << PACKETS) - 1;
	move_within(&scene, SKIFF_WR_WRITE, 3 * PATIENCE + 2 * ROUND_TRIP);
	check_equal(plan.requests, 2 * PACKETS);
	check_equal(world.stats.value[SKIFF_WINDOW_CUTS], 1);
}

static void a_lost_nak_is_probed_for(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1 << 2;
	plan.lose_responses = 1;
	move_within(&scene, SKIFF_WR_WRITE, 3 * PATIENCE + 2 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 2);
}

/* Once there has been a loss, patience is short; even a QP with no timeout has it. */
static void a_lost_repair_is_probed_for(void)
{
	struct scene scene = begin_with(chance(50) ? 14 : 0);

	plan.lose_requests = 1 << 2 | 1 << PACKETS;
	move_within(&scene, SKIFF_WR_WRITE, PATIENCE / 10 + 2 * ROUND_TRIP);
	check_equal(plan.requests, PACKETS + 2);
}

/* Packets 0 and 1 fall behind 2 and 3, and the rest follow them. */
static void slight_reordering_costs_nothing(void)
{
	struct scene scene = begin();
	bool read = chance(50);

	*(read ? &plan.delay_responses : &plan.delay_requests) = 0xf3;
	move_within(&scene, read ? SKIFF_WR_READ : SKIFF_WR_WRITE, ROUND_TRIP + US);
	check_equal(plan.requests + plan.responses, PACKETS + 1);
	check_equal(world.stats.value[SKIFF_WINDOW_CUTS], 0);
}

static void a_late_packet_leaves_the_window_whole(void)
{
	struct scene scene = begin();
	u32 window = congestion_of(scene.qp)->window;

	plan.delay_requests = 1 << 2;
	move_within(&scene, SKIFF_WR_WRITE, ROUND_TRIP + US);
	check_equal(plan.requests, PACKETS + 1);
	check_equal(congestion_of(scene.qp)->window, window);
}

static void a_read_asks_again_for_the_gap_alone(void)
{
	struct scene scene = begin();

	plan.lose_responses = 3 << below(PACKETS - 2);
	move_within(&scene, SKIFF_WR_READ, 2 * ROUND_TRIP);
	check_equal(plan.requests, 2);
	check_equal(plan.responses, PACKETS + 2);
}

static void a_read_resumes_at_the_gap_without_memory(void)
{
	struct scene scene = begin();

	world.no_memory = 100;
	plan.lose_responses = 1 << 5;
	move_within(&scene, SKIFF_WR_READ, 2 * ROUND_TRIP);
	check_equal(plan.responses, PACKETS + 3);
}

/* The data has arrived, so a probe that finds it deregistered must not fail the request. */
static void a_probe_needs_no_memory(void)
{
	struct scene scene = begin();

	plan.lose_responses = 1;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + ROUND_TRIP);
	scene.local->valid = false;
	run_until(world.now + 2 * PATIENCE);
	check(world.stats.value[SKIFF_SENT_PROBES]);
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 2);
}

static void a_repair_needs_its_memory(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1 << 2;
	scene_post(&scene, SKIFF_WR_WRITE, SCENE_BYTES);
	run_until(world.now + LATENCY);
	scene.local->valid = false;
	run_until(world.now + ROUND_TRIP);
	check_equal(scene.qp->sent.count, 1);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_LOC_PROT_ERR);
}

/* The peer expects an earlier PSN, so every packet is early and no gap is ever filled. */
static void early_packets_are_bounded(void)
{
	struct scene scene = begin();
	u32 reach = SKIFF_OOO_REACH_BYTES / 256;
	struct skiff_span span;

	world.link.filter = NULL;
	for (u32 psn = 1; psn < 4 * reach; psn++) {
		skiff_span_begin(scene.qp->transport, &span, SKIFF_OP_SEND,
				 scene.peer->transport->responder.psn + psn / 2 + 1);
		span.length = 256;
		skiff_cursor_init(&span.payload, plan.data, span.length);
		link_send(&span);
	}
	run_until(world.now + ROUND_TRIP + SLACK);
	check_equal(device.nic.ooo_bytes, (reach - 1) * (sizeof(struct skiff_ooo_packet) + 256));
	check_equal(world.packets[SKIFF_OP_ACK], 2);
	pair_reconnect(scene.qp);
	check_equal(device.nic.ooo_bytes, 0);
}

/* A WRITE of one word that the requester knows nothing of. */
static void forge_write(const struct scene *scene, u32 psn, u8 flags, u64 word)
{
	struct skiff_span span;

	skiff_span_begin(scene->qp->transport, &span, SKIFF_OP_WRITE, psn);
	span.flags |= flags;
	span.iova = scene->remote->iova;
	span.rkey = scene->remote->key;
	span.extent = sizeof(word);
	span.length = sizeof(word);
	skiff_cursor_init(&span.payload, &word, sizeof(word));
	link_send(&span);
	run_until(world.now + ROUND_TRIP + SLACK);
}

static void check_acked(u32 psn)
{
	check_equal(plan.last_ack_psn, psn & SKIFF_PSN_MASK);
}

static void an_earlier_connections_retry_is_not_kept(void)
{
	struct scene scene = begin();
	u64 word = 3;

	pair_reconnect(scene.qp);
	forge_write(&scene, default_settings.psn + 1, 0, 1);
	forge_write(&scene, default_settings.psn, 0, 2);
	forge_write(&scene, default_settings.psn + 1, 0, word);
	check(memory_holds(scene.remote, 0, &word, sizeof(word)));
}

static void an_early_duplicate_can_ask_for_an_ack(void)
{
	struct scene scene = begin();
	u32 psn = scene.peer->transport->responder.psn;

	forge_write(&scene, psn + 1, 0, 1);
	forge_write(&scene, psn + 1, SKIFF_ACK_REQUEST, 1);
	forge_write(&scene, psn, 0, 2);
	check_acked(psn + 1);
}

static void a_duplicates_ack_stops_short_of_a_read(void)
{
	struct scene scene = begin();
	u32 psn = scene.peer->transport->responder.psn;

	scene_post(&scene, SKIFF_WR_WRITE, 3 * 256);
	scene_post(&scene, SKIFF_WR_READ, 8);
	scene_post(&scene, SKIFF_WR_READ, 2 * 256);
	run_until_idle();
	forge_write(&scene, psn, SKIFF_ACK_REQUEST, 0);
	check_acked(psn + 2);
}

static void a_run_of_duplicates_is_acknowledged_as_it_comes(void)
{
	struct scene scene = begin();
	u32 psn = scene.peer->transport->responder.psn;

	move_within(&scene, SKIFF_WR_WRITE, ROUND_TRIP);
	forge_write(&scene, psn + 1, 0, 0);
	check_equal(plan.responses, 1);
	forge_write(&scene, psn + 2, SKIFF_ACK_REQUEST, 0);
	check_acked(psn + 2);
}

/* rxe rounds its number of READs up, and so may have more in flight than we have room for. */
static void early_reads_wait_for_room(void)
{
	struct scene scene = begin();

	scene.peer->transport->responder.max_rd_atomic = default_settings.max_rd_atomic - 1;
	plan.lose_requests = 1;
	for (u32 i = 0; i < default_settings.max_rd_atomic; i++)
		scene_post(&scene, SKIFF_WR_READ, 8);
	run_until_idle();
	check_all_succeeded(scene.qp, default_settings.max_rd_atomic);
}

static void a_read_is_not_repeated_on_suspicion(void)
{
	struct scene scene = begin();

	plan.lose_responses = 3;
	scene_post(&scene, SKIFF_WR_READ, 8);
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until(world.now + PATIENCE + LATENCY + SLACK);
	check_equal(world.stats.value[SKIFF_SENT_PROBES], 1);
	check_equal(world.packets[SKIFF_OP_READ], 1);
	run_until(world.now + 3 * ROUND_TRIP + PATIENCE);
	check_all_succeeded(scene.qp, 2);
}

static void a_read_is_repeated_if_its_nak_is_lost(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1;
	plan.lose_responses = 1;
	scene_post(&scene, SKIFF_WR_READ, 8);
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_all_succeeded(scene.qp, 2);
}

static void a_direct_repair_is_no_round_trip(void)
{
	struct scene scene = begin();

	run_until(world.now + 100 * PATIENCE);
	plan.lose_requests = 1;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + ROUND_TRIP);
	world.link.direct = 100;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_all_succeeded(scene.qp, 2);
	check(congestion_of(scene.qp)->round_trip.mean_ns < 2 * ROUND_TRIP);
}

static void a_lost_read_is_probed_for(void)
{
	struct scene scene = begin();

	plan.lose_requests = 1;
	move_within(&scene, SKIFF_WR_READ, PATIENCE + ROUND_TRIP);
	check_equal(plan.responses, PACKETS);
}

const struct test repair_tests[] = {
	TEST(a_gap_costs_one_packet, 30),
	TEST(two_gaps_cut_the_window_once, 5),
	TEST(a_long_gap_is_filled_in_growing_steps, 5),
	TEST(a_large_flight_is_repaired_in_a_few_round_trips, 5),
	TEST(a_peer_that_keeps_nothing_gets_the_rest, 10),
	TEST(a_lost_ack_is_probed_for, 5),
	TEST(a_lost_tail_is_probed_for, 5),
	TEST(a_lost_window_is_sent_again, 5),
	TEST(a_lost_nak_is_probed_for, 5),
	TEST(a_lost_repair_is_probed_for, 10),
	TEST(slight_reordering_costs_nothing, 10),
	TEST(a_late_packet_leaves_the_window_whole, 5),
	TEST(a_read_asks_again_for_the_gap_alone, 30),
	TEST(a_read_resumes_at_the_gap_without_memory, 5),
	TEST(a_probe_needs_no_memory, 1),
	TEST(a_repair_needs_its_memory, 1),
	TEST(early_packets_are_bounded, 1),
	TEST(an_earlier_connections_retry_is_not_kept, 3),
	TEST(an_early_duplicate_can_ask_for_an_ack, 3),
	TEST(a_duplicates_ack_stops_short_of_a_read, 3),
	TEST(a_run_of_duplicates_is_acknowledged_as_it_comes, 3),
	TEST(early_reads_wait_for_room, 3),
	TEST(a_read_is_not_repeated_on_suspicion, 3),
	TEST(a_read_is_repeated_if_its_nak_is_lost, 3),
	TEST(a_direct_repair_is_no_round_trip, 3),
	TEST(a_lost_read_is_probed_for, 3),
	{},
};
