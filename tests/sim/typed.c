// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Typed atomics against a peer that ignores them, and against a CPU that keeps winning. */

#include "scene.h"

#define COUNT 8
#define SECOND (1000000 * US)

static struct scene scene;
static u32 races, quiet_races, rival_races, rival_sum;

static void begin(void)
{
	struct settings settings = default_settings;

	settings.extras = WITH_TYPED_ATOMICS | WITH_COUNTERS;
	settings.timeout = chance(50) ? 0 : 14;
	world.no_memory = below(2) * 100;
	scene = scene_create(&settings);
}

static void post_typed(void)
{
	union send_entry entry = scene_typed(&scene, COUNT);

	qp_post_send(scene.qp, &entry);
}

static void post_silent_writes(u32 count)
{
	union send_entry entry = scene_request(&scene, SKIFF_WR_WRITE, 8);

	entry.wqe.flags = 0;
	entry.wqe.remote.addr += SCENE_BYTES / 2;
	while (count--)
		qp_post_send(scene.qp, &entry);
}

static void check_times_out(u32 flushed)
{
	run_until(world.now + 20 * SECOND);
	check_equal(scene.qp->sent.count, 1 + flushed);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_RETRY_EXC_ERR);
	check_equal(scene.qp->counters[SKIFF_COUNTED_ATOMIC].values[1], 1);
}

static bool drop_typed(u8 *packet, u32 *bytes)
{
	return packet[0] != TYPED_OPCODE;
}

/* The WRITEs before it ask for no ACK, and those after it draw a NAK. */
static void peer_ignores_the_opcode(void)
{
	u32 after = below(3);

	begin();
	world.link.filter = drop_typed;
	post_silent_writes(below(3));
	post_typed();
	post_silent_writes(after);
	check_times_out(after);
}

static bool add_meanwhile(void *place)
{
	if (races++ >= quiet_races && rival_sum < rival_races) {
		++*(u16 *)place;
		rival_sum++;
	}
	return false;
}

/* The target is zero, and the operands are 1, 2, 3 and so on. */
static void begin_race(u32 length)
{
	u16 operands[COUNT];

	begin();
	for (u32 i = 0; i < COUNT; i++)
		operands[i] = i + 1;
	memory_write(scene.local, 0, operands, sizeof(operands));
	memory_write(scene.remote, 0, allocate(sizeof(operands)), sizeof(operands));
	world.link.direct = below(2) * 100;
	world.rival = add_meanwhile;
	races = 0;
	rival_sum = 0;
	quiet_races = below(COUNT);
	rival_races = length;
}

/* The elements before the contended one are done once, and their old values are kept. */
static void responder_gives_up_and_resumes(void)
{
	u16 target[COUNT], results[COUNT];
	u32 requests = 1 + below(3);

	begin_race(300 + below(1000));
	for (u32 i = 0; i < requests; i++)
		post_typed();
	run_until_idle();
	check_all_succeeded(scene.qp, requests);
	check_equal(rival_sum, rival_races);
	check(world.stats.value[SKIFF_RCVD_SEQ_ERR]);
	check_equal(scene.peer->counters[SKIFF_COUNTED_REMOTE_ATOMIC].counts, requests);
	memory_read(scene.remote, 0, target, sizeof(target));
	memory_read(scene.local, SCENE_BYTES / 2, results, sizeof(results));
	for (u32 i = 0; i < COUNT; i++) {
		check_equal(target[i], requests * (i + 1) + (i == quiet_races ? rival_sum : 0));
		check_equal(results[i], target[i] - (i + 1));
	}
}

static void endless_rival_is_an_error(void)
{
	begin_race(~0U);
	post_typed();
	check_times_out(0);
	check_equal(scene.peer->transport->state, IB_QPS_RTS);
}

static bool drop_first_response(u8 *packet, u32 *bytes)
{
	return skiff_opcodes[packet[0]].op != SKIFF_OP_READ_RESPONSE ||
	       world.packets[SKIFF_OP_READ_RESPONSE] > 1;
}

/* The requester has more in flight than the responder keeps, so the first answer is lost. */
static void half_done_request_spoils_no_answer(void)
{
	begin_race(~0U);
	scene.peer->settings.max_rd_atomic = 1;
	pair_reconnect(scene.qp);
	quiet_races = COUNT + 1 + below(COUNT - 1);
	world.link.direct = 0;
	world.link.filter = drop_first_response;
	post_typed();
	post_typed();
	run_until_idle();
	check_equal(scene.qp->sent.entries[0].status, IB_WC_RETRY_EXC_ERR);
}

const struct test typed_tests[] = {
	TEST(peer_ignores_the_opcode, 100),
	TEST(responder_gives_up_and_resumes, 200),
	TEST(endless_rival_is_an_error, 20),
	TEST(half_done_request_spoils_no_answer, 20),
	{},
};
