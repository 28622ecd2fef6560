// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a program that watches its memory may see, and what it must never see. */

#include "scene.h"

#define MTU 256

/* The message that is on its way: @length bytes at @offset of @target, ending in a @word. */
static struct {
	struct skiff_mr_attr *target;
	u32 offset;
	u32 length;
	u32 word;
	u8 before[SCENE_BYTES];
	u8 after[SCENE_BYTES];
	u32 looks;
} message;

static bool has(const u8 *bytes, u32 from)
{
	return memory_holds(message.target, message.offset + from, bytes + from,
			    message.length - from);
}

/* Stores between two barriers land in any order, so the word must be alone between two. */
static void watch_the_word(void)
{
	check(has(message.before, message.length - message.word) || has(message.after, 0));
}

static void watch_at_barrier(void)
{
	watch_the_word();
	if (has(message.before, message.length - message.word) &&
	    memory_holds(message.target, message.offset, message.after,
			 message.length - message.word))
		message.looks++;
}

/* Two SGEs that are adjacent in memory, cut somewhere in or near the last word. */
static void cut_in_two(struct skiff_sge *list, const struct skiff_mr_attr *memory, u32 offset)
{
	u32 second = below(min(message.length, 12));

	list[0] = (struct skiff_sge){ memory->iova + offset, message.length - second, memory->key };
	list[1] = (struct skiff_sge){ list[0].addr + list[0].length, second, memory->key };
}

static void last_word_lands_last(void)
{
	static const u8 opcodes[] = { SKIFF_WR_WRITE, SKIFF_WR_WRITE_WITH_IMM, SKIFF_WR_SEND,
				      SKIFF_WR_READ };
	struct scene scene = scene_create(&default_settings);
	u8 opcode = opcodes[below(sizeof(opcodes))];
	bool read = opcode == SKIFF_WR_READ;
	struct skiff_mr_attr *source = read ? scene.remote : scene.local;
	union recv_entry recv = { .wqe.count = 2 };
	union send_entry entry = scene_request(&scene, opcode, 0);
	u32 source_offset = below(64);

	world.link.direct = below(2) * 100;
	world.link.max_train = 1 + below(3);
	world.link.delay = below(2) * 30;
	world.link.max_delay = 3 * LATENCY;
	message.target = read ? scene.local : scene.remote;
	message.word = 2 << below(3);
	message.length = below(4) * MTU + below(12);
	message.length = max(message.length, message.word);
	/* The scene's memory is aligned, so this ends on a word and on nothing larger. */
	message.offset = (message.word + 16 * MTU - message.length) % 16;
	message.looks = 0;
	random_fill(message.after, message.length);
	for (u32 i = 0; i < message.length; i++)
		message.before[i] = ~message.after[i];
	memory_write(source, source_offset, message.after, message.length);
	memory_write(message.target, message.offset, message.before, message.length);

	entry.wqe.count = 2;
	cut_in_two(entry.wqe.sge, scene.local, read ? message.offset : source_offset);
	entry.wqe.remote.addr += read ? source_offset : message.offset;
	cut_in_two(recv.wqe.sge, scene.remote, message.offset);
	qp_post_recv(scene.peer, &recv);
	qp_post_send(scene.qp, &entry);
	world.watch_memory = watch_at_barrier;
	while (!scene.qp->sent.count) {
		run_until(world.now + US);
		watch_the_word();
	}
	check_all_succeeded(scene.qp, 1);
	check(has(message.after, 0) && message.looks);
}

static bool lose_the_first(u8 *packet, u32 *bytes)
{
	return (get_unaligned_be32(packet + 8) & SKIFF_PSN_MASK) != 1;
}

/* Leaves the peer waiting for PSN 1, with two WRITEs that have overtaken it. */
static struct scene leave_early_packets(const u8 *untouched)
{
	struct settings settings = default_settings;
	struct scene scene;

	settings.psn = 0;
	scene = scene_create(&settings);
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until_idle();
	memory_write(scene.remote, 0, untouched, 8);
	world.link.filter = lose_the_first;
	for (int i = 0; i < 3; i++)
		scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + 10 * LATENCY);
	check(scene.peer->transport->recovery->requests.first);
	return scene;
}

static void nothing_lands_after_a_reset(void)
{
	static const u8 untouched[8] = "nothing";
	struct scene scene = leave_early_packets(untouched);

	/* The timer that drops early packets may be very late. */
	if (chance(50))
		hrtimer_start(&scene.peer->driver.timer, 10 * NSEC_PER_SEC, HRTIMER_MODE_REL_SOFT);
	if (chance(30))
		qp_set_state(scene.qp, IB_QPS_ERR);
	else if (chance(50))
		run_until_idle();
	/* A connection to another QP in between does not make it forget. */
	if (chance(50)) {
		qp_reset(scene.qp);
		qp_connect(scene.qp, qpn_of(scene.peer) + 2, 0);
		scene_post(&scene, SKIFF_WR_WRITE, 0);
		run_until(world.now + 10 * LATENCY);
		check(skiff_requester_waits(scene.qp->transport));
	}
	qp_reset(scene.qp);
	qp_connect(scene.qp, qpn_of(scene.peer), 1);
	scene.qp->sent.count = 0;
	world.link.filter = NULL;
	scene_post(&scene, SKIFF_WR_WRITE, 0);
	run_until_idle();
	check_all_succeeded(scene.qp, 1);
	check(memory_holds(scene.remote, 0, untouched, 8));
}

static void a_clean_reset_costs_no_wait(void)
{
	struct scene scene = scene_create(&default_settings);

	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + 10 * LATENCY);
	pair_reconnect(scene.qp);
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until(world.now + 10 * LATENCY);
	check_all_succeeded(scene.qp, 2);
}

const struct test ordering_tests[] = {
	TEST(last_word_lands_last, 3000),
	TEST(nothing_lands_after_a_reset, 60),
	TEST(a_clean_reset_costs_no_wait, 5),
	{},
};
