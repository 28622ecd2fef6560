// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Timers, acknowledgements, duplicates, and the longest message. */

#include "scene.h"

#define HUGE_BLOCK_SHIFT 16

/* The RNR timer's codes, in units of 10 us. */
static const u32 rnr_units[32] = { 65536, 1,	2,    3,     4,	    6,	   8,	  12,
				   16,	  24,	32,   48,    64,    96,	   128,	  192,
				   256,	  384,	512,  768,   1024,  1536,  2048,  3072,
				   4096,  6144, 8192, 12288, 16384, 24576, 32768, 49152 };

/* The request packets that note_request() has seen. */
static struct {
	u32 count;
	u64 times[48];
	u8 first[64];
	u32 first_bytes;
	struct skiff_mr_attr *memory; /* for a filter to revoke */
} seen;

static bool note_request(u8 *packet, u32 *bytes)
{
	if (skiff_op_is_response(skiff_opcodes[packet[0]].op))
		return true;
	if (!seen.count) {
		seen.first_bytes = min(*bytes, sizeof(seen.first));
		memcpy(seen.first, packet, seen.first_bytes);
	}
	if (seen.count < ARRAY_SIZE(seen.times))
		seen.times[seen.count] = world.now;
	seen.count++;
	return true;
}

static struct scene begin(const struct settings *settings)
{
	seen.count = 0;
	world.link.filter = note_request;
	return scene_create(settings);
}

static void retry_exceeded(void)
{
	struct settings settings = default_settings;
	struct scene scene;
	u64 period;
	u32 probes;

	settings.timeout = 1 + below(31);
	settings.retry_count = below(8);
	period = 4096ULL << max(settings.timeout, 8);
	scene = begin(&settings);
	qp_set_state(scene.peer, IB_QPS_ERR);
	scene_post(&scene, chance(50) ? SKIFF_WR_WRITE : SKIFF_WR_READ, 8);
	run_until(world.now + (settings.retry_count + 1) * period - 1);
	check_equal(scene.qp->sent.count, 0);
	run_until(world.now + LATENCY);

	check_equal(scene.qp->sent.count, 1);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_RETRY_EXC_ERR);
	/* Probes come on top of the retries, and only before the first. */
	probes = world.stats.value[SKIFF_SENT_PROBES];
	check_equal(seen.count, 1 + probes + settings.retry_count);
	check(seen.times[probes] - seen.times[0] < period);
	for (u32 i = 1; i <= settings.retry_count; i++)
		check_equal(seen.times[probes + i] - seen.times[0], i * period);
}

/* A peer that is only slow must not get a whole window again at each timeout. */
static void timeouts_send_one_packet(void)
{
	struct scene scene = begin(&default_settings);

	world.link.severed = true;
	for (u32 i = 0; i < 4; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_equal(world.packets[SKIFF_OP_WRITE],
		    4 + world.stats.value[SKIFF_SENT_PROBES] + default_settings.retry_count);
}

static void timeout_zero_waits_for_ever(void)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.timeout = 0;
	scene = begin(&settings);
	world.link.severed = true;
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_equal(world.packets[SKIFF_OP_WRITE], 1);
	check_equal(scene.qp->sent.count, 0);
}

static void rnr_retry_exceeded(void)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.rnr_timer = below(32);
	settings.rnr_retry = below(7);
	settings.retry_count = 0;
	scene = begin(&settings);
	scene_post(&scene, chance(50) ? SKIFF_WR_SEND : SKIFF_WR_WRITE_WITH_IMM, 8);
	run_until_idle();

	check_equal(scene.qp->sent.count, 1);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_RNR_RETRY_EXC_ERR);
	check_equal(scene.peer->transport->state, IB_QPS_RTS);
	check_equal(seen.count, settings.rnr_retry + 1);
	for (u32 i = 1; i < seen.count; i++)
		check_equal(seen.times[i] - seen.times[i - 1],
			    2 * LATENCY + rnr_units[settings.rnr_timer] * 10 * US);
}

/* At the shortest timer, ten seconds would be a million attempts. */
static void endless_rnr_backs_off(void)
{
	struct scene scene = begin(&default_settings);

	scene_post(&scene, SKIFF_WR_SEND, SCENE_BYTES);
	run_until(10000000 * US);
	check(seen.count > 100 && seen.count < 3000);
	scene_post_recv(&scene, whole(scene.remote));
	run_until(world.now + 5000 * US);
	check_all_succeeded(scene.qp, 1);
}

static void acks_are_coalesced(void)
{
	struct scene scene = begin(&default_settings);

	world.link.max_train = 1;
	for (int i = 0; i < 256; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_all_succeeded(scene.qp, 256);
	check_equal(seen.count, 256);
	check_equal(world.packets[SKIFF_OP_ACK], 4);
}

/* There is no timeout, so only the end of the burst can ask for the ACK. */
static void a_false_burst_is_acknowledged(void)
{
	struct settings settings = default_settings;
	union send_entry entry;
	struct scene scene;

	settings.timeout = 0;
	scene = begin(&settings);
	entry = scene_request(&scene, SKIFF_WR_WRITE, 8);
	entry.wqe.flags = 0;
	world.link.false_bursts = 100;
	qp_post_send(scene.qp, &entry);
	run_until(world.now + 4 * LATENCY);
	check_equal(world.packets[SKIFF_OP_ACK], 0);
	run_until(world.now + SKIFF_BURST_MAX_NS);
	check_equal(qp_sends_outstanding(scene.qp), 0);
}

static bool lose_first_responses(u8 *packet, u32 *bytes)
{
	return !skiff_op_is_response(skiff_opcodes[packet[0]].op) || ++seen.count > 4;
}

static void duplicate_atomics_are_not_executed(void)
{
	struct scene scene = begin(&default_settings);
	u64 value = 100;

	world.link.filter = lose_first_responses;
	memory_write(scene.remote, 0, &value, sizeof(value));
	for (u32 i = 0; i < 4; i++) {
		union send_entry entry = scene_request(&scene, SKIFF_WR_FETCH_ADD, sizeof(value));

		entry.wqe.sge[0].addr += i * sizeof(value);
		qp_post_send(scene.qp, &entry);
	}
	run_until_idle();
	check_all_succeeded(scene.qp, 4);
	check(world.stats.value[SKIFF_DUPLICATE_REQUEST] >= 4);
	for (u32 i = 0; i < 4; i++, value++)
		check(memory_holds(scene.local, i * sizeof(value), &value, sizeof(value)));
	check(memory_holds(scene.remote, 0, &value, sizeof(value)));
}

/* The READ has completed, so its target was free to take the key or the right away. */
static void stale_read_of_a_revoked_key(void)
{
	struct scene scene = begin(&default_settings);

	scene_post(&scene, SKIFF_WR_READ, 8);
	run_until_idle();
	if (chance(50))
		scene.remote->valid = false;
	else
		qp_set_access(scene.peer, IB_ACCESS_REMOTE_WRITE);
	memory_forbid(scene.remote);
	link_send_bytes(seen.first, seen.first_bytes, 0);
	run_until_idle();
	check_equal(world.stats.value[SKIFF_DUPLICATE_REQUEST], 1);
	check_equal(world.stats.value[SKIFF_DROP_NO_ACCESS], 1);
	check_equal(world.packets[SKIFF_OP_READ_RESPONSE], 1);
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 2);
}

static bool revoke_at_first_response(u8 *packet, u32 *bytes)
{
	if (skiff_opcodes[packet[0]].op == SKIFF_OP_READ_RESPONSE)
		seen.memory->valid = false;
	return true;
}

/* With no budget all three READs are accepted before any is answered. */
static void key_revoked_before_the_answer(void)
{
	struct scene scene = begin(&default_settings);

	seen.memory = scene.remote;
	for (int i = 0; i < 3; i++)
		scene_post(&scene, SKIFF_WR_READ, 8);
	run_until(world.now + LATENCY - 1);
	run_budget = 0;
	run_until(world.now + 2 * US + 1);
	check_equal(scene.peer->transport->responder.msn, 3);
	run_budget = FULL_BUDGET;
	world.link.filter = revoke_at_first_response;
	run_until_idle();
	check_equal(scene.qp->sent.count, 3);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_SUCCESS);
	check_equal(scene.qp->sent.entries[1].status, IB_WC_REM_ACCESS_ERR);
	check_equal(scene.qp->sent.entries[2].status, IB_WC_WR_FLUSH_ERR);
}

static bool expect_next_msn(u8 *packet, u32 *bytes)
{
	if (skiff_opcodes[packet[0]].op == SKIFF_OP_READ_RESPONSE)
		check_equal(get_unaligned_be32(packet + SKIFF_BTH_BYTES) & SKIFF_PSN_MASK,
			    ++seen.count);
	return true;
}

static void a_delayed_response_has_its_own_msn(void)
{
	struct scene scene = begin(&default_settings);

	world.link.filter = expect_next_msn;
	for (int i = 0; i < 3; i++)
		scene_post(&scene, SKIFF_WR_READ, 8);
	run_until(world.now + LATENCY - 1);
	run_budget = 0;
	run_until(world.now + 2 * US + 1);
	run_budget = FULL_BUDGET;
	run_until_idle();
	check_equal(seen.count, 3);
}

/* The duplicate is still due when a new READ takes its slot, which must not jump the queue. */
static void stale_read_makes_way(void)
{
	struct scene scene = begin(&default_settings);

	scene_post(&scene, SKIFF_WR_READ, 8);
	run_until_idle();
	link_send_bytes(seen.first, seen.first_bytes, 0);
	for (int i = 0; i < default_settings.max_rd_atomic; i++)
		scene_post(&scene, SKIFF_WR_READ, 8);
	run_until(world.now + LATENCY - 1);
	run_budget = 0;
	run_until(world.now + 2 * US + 1);
	run_budget = FULL_BUDGET;
	run_until_idle();
	check_all_succeeded(scene.qp, 1 + default_settings.max_rd_atomic);
	check_equal(world.stats.value[SKIFF_COMPLETER_RETRY_ERR], 0);
}

/* 2 GiB in which every block but the last is the same memory. */
static struct skiff_mr_attr *create_huge_memory(const struct qp *owner)
{
	struct skiff_mr_attr *attr = &region_create(owner, SKIFF_REGION_USER)->attr;
	u32 count = SKIFF_MAX_MESSAGE >> HUGE_BLOCK_SHIFT;
	u8 **blocks = allocate(count * sizeof(*blocks));

	for (u32 i = 0; i < count; i++) {
		blocks[i] = i && i + 1 < count ? blocks[0] : allocate(1 << HUGE_BLOCK_SHIFT);
		if (!i || i + 1 == count)
			random_fill(blocks[i], 1 << HUGE_BLOCK_SHIFT);
	}
	*attr = (struct skiff_mr_attr){ .key = attr->key,
					.access = ALL_ACCESS,
					.iova = 3ULL << 30,
					.length = SKIFF_MAX_MESSAGE,
					.blocks = blocks,
					.block_shift = HUGE_BLOCK_SHIFT,
					.valid = true };
	return attr;
}

/* At MTU 256 it takes half of all PSNs. */
static void longest_messages(void)
{
	static const u8 opcodes[] = { SKIFF_WR_SEND, SKIFF_WR_WRITE_WITH_IMM, SKIFF_WR_READ };
	u32 last = (SKIFF_MAX_MESSAGE >> HUGE_BLOCK_SHIFT) - 1, psn = default_settings.psn;
	struct scene scene = begin(&default_settings);

	world.link.direct = 100;
	for (size_t i = 0; i < sizeof(opcodes); i++) {
		scene.local = create_huge_memory(scene.qp);
		scene.remote = create_huge_memory(scene.peer);
		scene_post_recv(&scene, whole(scene.remote));
		scene_post(&scene, opcodes[i], SKIFF_MAX_MESSAGE);
		run_until_idle();
		psn += 1U << 23;
		check_all_succeeded(scene.qp, i + 1);
		check_equal(scene.peer->transport->responder.psn, psn);
		check(memory_holds(scene.remote, 0, scene.local->blocks[0], 1 << HUGE_BLOCK_SHIFT));
		check(memory_holds(scene.remote, last << HUGE_BLOCK_SHIFT,
				   scene.local->blocks[last], 1 << HUGE_BLOCK_SHIFT));
	}
	check_equal(scene.peer->received.entries[0].byte_len, SKIFF_MAX_MESSAGE);
	check_equal(scene.peer->received.entries[1].byte_len, SKIFF_MAX_MESSAGE);
	check_equal(scene.qp->sent.entries[2].byte_len, SKIFF_MAX_MESSAGE);
}

const struct test recovery_tests[] = {
	TEST(retry_exceeded, 300),
	TEST(timeouts_send_one_packet, 1),
	TEST(timeout_zero_waits_for_ever, 1),
	TEST(rnr_retry_exceeded, 300),
	TEST(endless_rnr_backs_off, 3),
	TEST(acks_are_coalesced, 3),
	TEST(a_false_burst_is_acknowledged, 3),
	TEST(duplicate_atomics_are_not_executed, 20),
	TEST(stale_read_of_a_revoked_key, 10),
	TEST(key_revoked_before_the_answer, 1),
	TEST(a_delayed_response_has_its_own_msn, 1),
	TEST(stale_read_makes_way, 3),
	TEST(longest_messages, 1),
	{},
};
