// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Random traffic on several connections at once, watched by the model. */

#include "model.h"

enum {
	FAULTY_LINK = 1 << 0,
	STATE_CHANGES = 1 << 1,
	FORMAT_CHANGES = 1 << 2,
};

static void register_target(struct flow *flow)
{
	flow->target = memory_create(flow->qp->peer, flow->target_length, ALL_ACCESS);
	/* No window can be bound to paged memory. */
	if (world.paging && flow->window->kind == SKIFF_REGION_FAST)
		paging_adopt(flow->target);
	flow->target_deregistered = false;
	random_fill(flow->shadow, flow->target_length);
	memory_write(flow->target, 0, flow->shadow, flow->target_length);
	flow->window->attr.blocks = flow->target->blocks;
}

/* Also after a reset, when memory is as the old connection left it. */
void start_flow(struct flow *flow)
{
	memset(&flow->send_excuses, 0,
	       offsetof(struct flow, target) - offsetof(struct flow, send_excuses));
	if (flow->target_deregistered)
		register_target(flow);
	memory_read(flow->target, 0, flow->shadow, flow->target->length);
	skiff_read_lock();
	skiff_key_invalidate(&flow->qp->peer->transport->pd_ctx, flow->window->attr.key);
	skiff_read_unlock();
	flow->window_state = WINDOW_FREE;
	counts_restart(flow);
}

static void create_flow(struct qp *qp, bool perfect_link)
{
	struct flow *flow = allocate(sizeof(*flow));
	const struct link *link = &world.link;
	u32 mtu = 1U << qp->settings.mtu_shift;
	bool reliable = qp->settings.service == SKIFF_RC;
	bool fast = qp->settings.kernel_client && chance(75);

	qp->flow = flow;
	flow->qp = qp;
	flow->late_receives = chance(30);
	flow->lossless = reliable || (perfect_link && !flow->late_receives && !world.paging);
	flow->ordered = reliable || (!link->duplication && !link->delay && link->direct % 100 == 0);
	flow->max_length = chance(2) ? 5 * SKIFF_SPAN_BYTES : (1 + below(4)) * mtu + 1;
	if (qp->settings.service == SKIFF_UD)
		flow->max_length = mtu;

	flow->target_length = flow->max_length + below(2 * mtu);
	flow->shadow = allocate(flow->target_length);
	flow->window = region_create(qp->peer, fast ? SKIFF_REGION_FAST : SKIFF_REGION_WINDOW_2);
	register_target(flow);
	flow->window_key = flow->window->attr.key;
	start_flow(flow);
}

static void create_connection(bool perfect_link, bool needs_timer)
{
	struct settings settings = default_settings;
	struct qp *qp;

	settings.service = chance(70) ? SKIFF_RC : chance(60) ? SKIFF_UC : SKIFF_UD;
	settings.mtu_shift = chance(50) ? 8 : 8 + below(5);
	settings.timeout = needs_timer ? 8 + below(3) : 0;
	settings.rnr_timer = 1 + below(12);
	settings.max_rd_atomic = chance(80) ? below(6) : SKIFF_MAX_RD_ATOMIC;
	settings.xrc = settings.service == SKIFF_RC && chance(20);
	settings.signal_all = chance(20);
	settings.kernel_client = chance(40);
	if (chance(50))
		settings.extras = below(ALL_EXTRAS + 1) &
				  (settings.service == SKIFF_RC && !settings.xrc ? ALL_EXTRAS :
										   WITH_COUNTERS);
	settings.slow_start = chance(70);
	settings.same_hosts = chance(70);
	settings.depth = 1U << below(8);
	/* The wire's PSN wraps at 2^24, and the requester's own at 2^32. */
	settings.psn = chance(50) ? random_word() : (chance(50) ? 0 : 1U << 24) - below(60);
	qp = pair_create(&settings);
	create_flow(qp, perfect_link);
	create_flow(qp->peer, perfect_link);
}

static void spoil_link(struct link *link)
{
	link->loss = chance(75) ? below(chance(50) ? 5 : 30) : 0;
	link->corruption = chance(30) ? below(10) : 0;
	link->duplication = chance(50) ? below(20) : 0;
	link->delay = chance(50) ? below(30) : 0;
	link->max_delay = chance(50) ? 4 * LATENCY : 1500 * US;
	link->marks = chance(20) ? below(30) : 0;
	world.no_memory = chance(60) ? 0 : chance(50) ? 100 : below(50);
	world.rival = passing_rival;
	world.streaks = below(4);
	link->direct = chance(15) ? 50 : 0;
	link->false_bursts = chance(30) ? 50 : 0;
}

static u8 random_features(void)
{
	return chance(50) ? SKIFF_FEATURE_FRAMES : ALL_FEATURES;
}

static u32 random_mtu(void)
{
	static const u32 usual[] = { 576, 1280, 1500, 9000 };

	return chance(50) ? usual[below(ARRAY_SIZE(usual))] : 500 + below(chance(70) ? 2000 : 9500);
}

/* Frames that are on their way may be lost by it, unless it only adds to what is allowed. */
static void change_format(bool may_lose)
{
	struct skiff_nic *end = &world.ends[below(2)];

	if (chance(25))
		world.link.route.mtu = random_mtu();
	else if (!may_lose)
		end->features |= random_features();
	else if (chance(30))
		world.link.frame_limit = chance(40) ? 0 : chance(50) ? 1 : random_mtu();
	else
		end->features = chance(30) ? 0 : random_features();
}

void provide_all_receives(void)
{
	for (u32 i = 0; i < world.qp_count; i++)
		provide_receives(world.qps[i]->flow, world.qps[i]->flow->posted);
}

static void act(struct qp *qp, unsigned int options)
{
	struct flow *flow = qp->flow;

	for (u32 burst = 1 + below(chance(10) ? 24 : 4); burst; burst--)
		if (qp_has_room(qp) && flow->posted < MAX_REQUESTS)
			post_random_request(flow);
	if (chance(60))
		run_until(world.now + below(chance(85) ? 4 * LATENCY : 2000 * US));
	if (chance(40))
		provide_receives(flow, flow->posted - below(3) % (flow->posted + 1));
	if (chance(20))
		qp_poll_in_vain(qp);
	if ((options & FORMAT_CHANGES) && chance(15))
		change_format(options & FAULTY_LINK);
	if (world.paging && chance(20))
		paging_evict();
	if ((options & STATE_CHANGES) && chance(15))
		disturb(qp);
}

static void finish(void)
{
	provide_all_receives();
	run_until_idle();
	for (u32 i = 0; i < world.qp_count; i++)
		model_finish(world.qps[i]->flow);
	for (u32 i = 0; i < world.qp_count; i++) {
		struct qp *qp = world.qps[i];

		qp_set_state(qp, IB_QPS_ERR);
		run_until_idle();
		check_equal(qp->peer->flow->recvs_completed, qp_recvs_due(qp));
		tags_check_idle(qp);
	}
	for (u32 i = 0; i < world.qp_count; i++) {
		const struct skiff_wire *wire = world.qps[i]->driver.link.wire;

		check_equal(wire->peer->congestion.in_flight + wire->peer->congestion.granted, 0);
		check(!wire->requests.waits && !wire->responses.waits);
	}
}

static void run_workload(unsigned int options)
{
	bool perfect = !options;

	world.link.route.mtu = random_mtu();
	if (chance(70)) {
		world_offer(random_features());
		options |= chance(40) ? FORMAT_CHANGES : 0;
	}
	if ((options & FORMAT_CHANGES) && chance(30))
		world.ends[below(2)].features = 0;
	world.link.refusals = chance(30) ? 1 + below(30) : 0;
	if (options & FAULTY_LINK)
		spoil_link(&world.link);
	/* A perfect link is to show no resend, which a wait for pages can cause. */
	world.paging = !perfect && chance(30) ? 1 + below(100) : 0;
	world.watch_counter = counts_check_count;
	world.late_timers = chance(50);
	world.link.max_train = 1 + below(64);
	if (chance(50))
		run_budget = 1 + below(chance(50) ? 600 : 20000);
	for (u32 pairs = 1 + below(3); pairs; pairs--)
		create_connection(!(options & FAULTY_LINK), !perfect);
	for (u32 actions = 1 + below(40); actions; actions--)
		act(world.qps[below(world.qp_count)], options);
	finish();
}

/*
 * There is no timeout here, so an ACK that is never asked for or never sent is a stall, or with
 * frames a probe. Only a train that the host has refused can take an ACK or a poll with it.
 */
static void perfect_wire(void)
{
	run_workload(0);
	check_equal(world.stats.value[SKIFF_COMPLETER_RETRY_ERR], 0);
	if (!world.link.refusals)
		check_equal(world.stats.value[SKIFF_SENT_PROBES], 0);
}

static void direct_calls(void)
{
	world.link.direct = 100;
	perfect_wire();
}

static void faulty_wire(void)
{
	run_workload(FAULTY_LINK);
}

static void state_changes(void)
{
	world.link.direct = chance(30) ? 100 : 0;
	run_workload(STATE_CHANGES | (chance(50) ? FAULTY_LINK : 0));
}

static u32 opcodes_that_succeeded(u8 service)
{
	u32 count = 0;

	for (u32 opcode = 0; opcode <= SKIFF_WR_REG_MR; opcode++)
		count += tally.successes[service][opcode] > 0;
	return count;
}

/* A generator that stopped making something would pass every other test. */
static void workloads_reach_everything(void)
{
	u32 faults = 0, polls = 0, selective_acks = 0, unchecked = 0, fallbacks = 0, corrupted = 0;
	u32 lone_requests = 0, framed_ops[2] = {},
	    all_ops = BIT(SKIFF_OP_ACK + 1) - BIT(SKIFF_OP_SEND);

	for (u64 seed = 0; seed < 1000; seed++) {
		world_end();
		world_begin(seed);
		state_changes();
		faults += world.faults;
		polls += world.polls;
		lone_requests += world.lone_requests;
		selective_acks += world.selective_acks;
		unchecked += world.frames_without_crc;
		fallbacks += world.stats.value[SKIFF_NATIVE_FALLBACKS];
		corrupted += world.stats.value[SKIFF_DROP_BAD_CRC];
		framed_ops[0] |= world.framed_ops[0];
		framed_ops[1] |= world.framed_ops[1];
	}
	check(min3(polls, selective_acks, unchecked) >= 100 && min(fallbacks, corrupted) >= 20);
	check(lone_requests >= 100);
	check_equal(framed_ops[0], all_ops);
	check_equal(framed_ops[1], all_ops & ~BIT(SKIFF_OP_TYPED_ATOMIC));
	check_equal(opcodes_that_succeeded(SKIFF_RC), 14);
	check_equal(opcodes_that_succeeded(SKIFF_UC), 7);
	check_equal(opcodes_that_succeeded(SKIFF_UD), 2);
	check_equal(tally.errors, EXCUSE(IB_WC_WR_FLUSH_ERR) | EXCUSE(IB_WC_RETRY_EXC_ERR) |
					  EXCUSE(IB_WC_LOC_PROT_ERR) | EXCUSE(IB_WC_REM_OP_ERR) |
					  EXCUSE(IB_WC_REM_ACCESS_ERR));
	check(tally.wraps >= 50);
	check(faults >= 1000);
	check_equal(tally.taggings, (1U << TAGGINGS) - 1);
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++)
		check(tally.counts[kind][0] && tally.counts[kind][1]);
	check_equal(tally.typed_ops, (2U << SKIFF_ATOMIC_MSWAP) - 1);
	for (u32 type = 0; type <= SKIFF_TYPE_LONG_DOUBLE_COMPLEX; type++)
		check_equal(tally.types >> type & 1, !!skiff_atomic_size(SKIFF_ATOMIC_SUM, type));
}

const struct test workload_tests[] = {
	TEST(perfect_wire, 500),
	TEST(direct_calls, 500),
	TEST(faulty_wire, 2000),
	TEST(state_changes, 1000),
	TEST(workloads_reach_everything, 1),
	{},
};
