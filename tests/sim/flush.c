// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* FLUSH for persistence. Writing a byte back adds one to it, so the memory is its own record. */

#include "scene.h"

#define PERSISTENT_ACCESS (ALL_ACCESS | IB_ACCESS_FLUSH_PERSISTENT)
#define REGION_BYTES (5 * SKIFF_SPAN_BYTES + 123)
#define HUGE_BLOCK_SHIFT 30

enum selectivity {
	RANGE,
	WHOLE_REGION,
};

static struct {
	u64 due; /* the bytes that must be persistent before any response */
	u8 request[64]; /* the last FLUSH on the link */
	u32 request_bytes;
	const struct skiff_mr_attr *huge;
} seen;

static u8 image[REGION_BYTES];

static void mark(u8 *bytes, size_t length)
{
	while (length--)
		++*bytes++;
}

static bool watch(u8 *packet, u32 *bytes)
{
	enum skiff_op op = skiff_opcodes[packet[0]].op;

	if (op == SKIFF_OP_READ_RESPONSE)
		check_equal(world.persisted, seen.due);
	if (op == SKIFF_OP_FLUSH) {
		seen.request_bytes = min(*bytes, sizeof(seen.request));
		memcpy(seen.request, packet, seen.request_bytes);
	}
	return true;
}

static struct scene begin(void)
{
	struct scene scene = scene_create(&default_settings);

	scene.remote = memory_create(scene.peer, REGION_BYTES, PERSISTENT_ACCESS);
	memset(image, 0, sizeof(image));
	memory_write(scene.remote, 0, image, sizeof(image));
	seen.due = 0;
	world.write_back = mark;
	world.link.filter = watch;
	return scene;
}

static void post_flush(const struct scene *scene, u8 placement, enum selectivity selectivity,
		       u32 offset, u32 length)
{
	union send_entry entry = scene_request(scene, SKIFF_WR_FLUSH, 0);

	entry.wqe.count = 0;
	entry.wqe.remote.addr += offset;
	entry.wqe.remote.flush.length = length;
	entry.wqe.remote.flush.placement = placement;
	entry.wqe.remote.flush.selectivity = selectivity;
	qp_post_send(scene->qp, &entry);
}

static void check_written_back_once(const struct scene *scene, u32 offset, u32 length)
{
	memset(image, 0, sizeof(image));
	memset(image + offset, 1, length);
	check(memory_holds(scene->remote, 0, image, sizeof(image)));
	check_equal(world.persisted, length);
}

/* The responder accepts a FLUSH of all its memory, and from then on has no budget. */
static struct scene begin_stalled(void)
{
	struct scene scene = begin();

	seen.due = REGION_BYTES;
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT, below(2), 0, REGION_BYTES);
	run_until(world.now + LATENCY - 1);
	run_budget = 0;
	run_until(world.now + 2 * US + 1);
	check_equal(scene.peer->transport->responder.msn, 1);
	check_equal(world.persisted, 0);
	return scene;
}

static void take_unfinished_turn(const struct scene *scene, int budget)
{
	struct skiff_run run = { .response_budget = budget };
	struct skiff_span span;

	skiff_read_lock();
	check(!skiff_responder_next(scene->peer->transport, &run, &span));
	skiff_read_unlock();
	check(skiff_responder_owes(scene->peer->transport));
}

static void resume(void)
{
	run_budget = FULL_BUDGET;
	run_until_idle();
}

static void flush_persists_its_range(void)
{
	struct scene scene = begin();
	u32 offset = below(REGION_BYTES), room = REGION_BYTES - offset;

	world.link.direct = 50;
	seen.due = chance(20) ? room : below(chance(30) ? min(room, 3) : room);
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT | below(2), RANGE, offset, seen.due);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check_written_back_once(&scene, offset, seen.due);
}

static void flush_persists_a_whole_region(void)
{
	struct scene scene = begin();

	world.link.direct = 50;
	seen.due = REGION_BYTES;
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT, WHOLE_REGION, random_word(), below(2) * 99);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check_written_back_once(&scene, 0, REGION_BYTES);
}

static void flush_for_visibility_persists_nothing(void)
{
	struct scene scene = begin();

	post_flush(&scene, SKIFF_FLUSH_GLOBAL, RANGE, 0, REGION_BYTES);
	post_flush(&scene, SKIFF_FLUSH_GLOBAL, WHOLE_REGION, 0, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 2);
	check_written_back_once(&scene, 0, 0);
}

static void follow_huge_region(u8 *bytes, size_t length)
{
	check(bytes == seen.huge->blocks[0] + world.persisted + world.unfenced);
}

/* Nothing touches its bytes, so they need not exist. It takes longer than any usual timeout. */
static void flush_persists_over_4_gib(void)
{
	struct scene scene = begin();
	u8 *blocks[5];

	for (uintptr_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = (u8 *)((i + 1) << HUGE_BLOCK_SHIFT);
	scene.qp->transport->requester.timeout = 0;
	scene.remote = &region_create(scene.peer, SKIFF_REGION_USER)->attr;
	*scene.remote = (struct skiff_mr_attr){ .key = scene.remote->key,
						.access = PERSISTENT_ACCESS,
						.iova = 3ULL << 30,
						.length = (1ULL << 32) + REGION_BYTES,
						.blocks = blocks,
						.block_shift = HUGE_BLOCK_SHIFT,
						.valid = true };
	seen.huge = scene.remote;
	seen.due = scene.remote->length;
	world.write_back = follow_huge_region;
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT, WHOLE_REGION, 0, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check_equal(world.persisted, seen.due);
}

static void flush_keeps_to_the_budget(void)
{
	struct scene scene = begin_stalled();

	take_unfinished_turn(&scene, 1);
	check_written_back_once(&scene, 0, SKIFF_SPAN_BYTES);
	take_unfinished_turn(&scene, 2 * SKIFF_SPAN_BYTES);
	check_written_back_once(&scene, 0, 3 * SKIFF_SPAN_BYTES);
	resume();
	check_all_succeeded(scene.qp, 1);
	check_written_back_once(&scene, 0, REGION_BYTES);
}

static void direct_flushes_end_the_turn(void)
{
	struct scene scene = begin();

	world.link.filter = NULL;
	world.link.direct = 100;
	for (int i = 0; i < 20; i++)
		post_flush(&scene, SKIFF_FLUSH_PERSISTENT, RANGE, 0, SKIFF_SPAN_BYTES);
	qp_kick_now(scene.qp);
	check_equal(world.persisted, FULL_BUDGET);
	run_until_idle();
	check_all_succeeded(scene.qp, 20);
	check_equal(world.persisted, 20 * SKIFF_SPAN_BYTES);
}

static void flush_loses_its_key(void)
{
	struct scene scene = begin_stalled();

	take_unfinished_turn(&scene, 1);
	if (chance(33))
		memory_deregister(scene.remote->key);
	else if (chance(50))
		scene.remote->version++;
	else
		scene.remote->access = ALL_ACCESS;
	resume();
	check_equal(scene.qp->sent.count, 1);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_REM_ACCESS_ERR);
	check_equal(scene.peer->events[IB_EVENT_QP_ACCESS_ERR], 1);
	check_written_back_once(&scene, 0, SKIFF_SPAN_BYTES);
}

static void repeated_flush_carries_on(void)
{
	struct scene scene = begin_stalled();

	take_unfinished_turn(&scene, 1);
	link_send_bytes(seen.request, seen.request_bytes, 0);
	run_until(world.now + 2 * LATENCY);
	check_equal(world.stats.value[SKIFF_DUPLICATE_REQUEST], 1);
	resume();
	check_all_succeeded(scene.qp, 1);
	check_equal(world.packets[SKIFF_OP_READ_RESPONSE], 1);

	/* Once it is done, only the answer is repeated. */
	link_send_bytes(seen.request, seen.request_bytes, 0);
	run_until_idle();
	check_equal(world.packets[SKIFF_OP_READ_RESPONSE], 2);
	check_written_back_once(&scene, 0, REGION_BYTES);
}

static void mark_before_commit(u8 *bytes, size_t length)
{
	check_equal(world.qps[1]->transport->responder.msn, 1);
	mark(bytes, length);
}

static void atomic_write_waits_for_a_flush(void)
{
	struct scene scene = begin(), commit = scene;
	u64 word = random_word();

	commit.remote = memory_create(scene.peer, sizeof(word), ALL_ACCESS);
	memory_write(scene.local, 0, &word, sizeof(word));
	world.link.direct = below(3) * 50;
	world.write_back = mark_before_commit;
	seen.due = REGION_BYTES;
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT, WHOLE_REGION, 0, 0);
	scene_post(&commit, SKIFF_WR_ATOMIC_WRITE, sizeof(word));
	scene_post(&commit, SKIFF_WR_WRITE, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 3);
	check_equal(world.stats.value[SKIFF_ACK_TIMEOUTS], 0);
	check(memory_holds(commit.remote, 0, &word, sizeof(word)));
	check_written_back_once(&scene, 0, REGION_BYTES);
}

static void only_registration_grants_persistence(void)
{
	struct scene scene = begin();
	const struct skiff_pd_ctx *pd_ctx = &scene.peer->transport->pd_ctx;
	struct skiff_mr_attr *window = &region_create(scene.peer, SKIFF_REGION_WINDOW_1)->attr;
	struct skiff_mr_attr fast = region_create(scene.peer, SKIFF_REGION_FAST)->attr;
	struct skiff_bind bind = { .addr = scene.remote->iova,
				   .length = REGION_BYTES,
				   .mr_lkey = scene.remote->key,
				   .mw_rkey = window->key,
				   .access = PERSISTENT_ACCESS };

	skiff_read_lock();
	fast.access = PERSISTENT_ACCESS;
	check(!skiff_key_register(pd_ctx, &fast));
	fast.access = ALL_ACCESS;
	check(skiff_key_register(pd_ctx, &fast));

	check(skiff_key_bind(pd_ctx, &bind));
	skiff_read_unlock();
	scene.remote = window;
	post_flush(&scene, SKIFF_FLUSH_PERSISTENT, below(2), 0, 8);
	run_until_idle();
	check_equal(scene.qp->sent.entries[0].status, IB_WC_REM_ACCESS_ERR);
	check_equal(world.persisted, 0);
}

const struct test flush_tests[] = {
	TEST(flush_persists_its_range, 40),
	TEST(flush_persists_a_whole_region, 20),
	TEST(flush_for_visibility_persists_nothing, 1),
	TEST(flush_persists_over_4_gib, 1),
	TEST(flush_keeps_to_the_budget, 6),
	TEST(direct_flushes_end_the_turn, 1),
	TEST(flush_loses_its_key, 24),
	TEST(repeated_flush_carries_on, 6),
	TEST(atomic_write_waits_for_a_flush, 20),
	TEST(only_registration_grants_persistence, 4),
	{},
};
