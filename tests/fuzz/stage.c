// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Plays a script. Memory is the simulator's, so a byte that is touched outside a registration, in
 * another PD's or in one that is gone, or written in a read-only one, ends the run.
 */

#include "stage.h"

#define MAX_PARTS 32

static struct flow flows[2];

void stage_init(void)
{
	world_init();
	queues_init();
}

void resolve(const struct flow *flow, u32 *key, u64 *address)
{
	u32 role = (*key & 0xff) % (2 * REGION_ROLES);
	const struct flow *owner = role < REGION_ROLES ? flow : flow->qp->peer->flow;
	const struct skiff_mr_attr *attr = owner->regions[role % REGION_ROLES];

	*key = attr->key ^ *key >> 8;
	if (address)
		*address += attr->iova;
}

/* Invalidation clears its attributes, so its memory belongs to another region. */
static struct skiff_mr_attr *create_fast_region(const struct qp *qp)
{
	struct skiff_mr_attr *attr = &region_create(qp, SKIFF_REGION_FAST)->attr;
	u32 key = attr->key;

	*attr = *memory_create(qp, SMALL_REGION_BYTES, ALL_ACCESS);
	attr->key = key;
	return attr;
}

static void create_regions(struct flow *flow, u32 open_bytes)
{
	struct skiff_mr_attr **regions = flow->regions;
	const struct qp *qp = flow->qp;

	regions[REGION_OPEN] = memory_create(qp, open_bytes, ALL_ACCESS);
	regions[REGION_READ_ONLY] =
		memory_create(qp, SMALL_REGION_BYTES, IB_ACCESS_REMOTE_READ | IB_ACCESS_MW_BIND);
	regions[REGION_WINDOW_1] = &region_create(qp, SKIFF_REGION_WINDOW_1)->attr;
	regions[REGION_WINDOW_2] = &region_create(qp, SKIFF_REGION_WINDOW_2)->attr;

	regions[REGION_FAST] = create_fast_region(qp);
	regions[REGION_FOREIGN] = memory_create(qp, SMALL_REGION_BYTES, ALL_ACCESS);
	container_of(regions[REGION_FOREIGN], struct skiff_region, attr)->pd = flows;
	memory_forbid(regions[REGION_FOREIGN]);
	regions[REGION_GONE] = memory_create(qp, SMALL_REGION_BYTES, ALL_ACCESS);
	memory_deregister(regions[REGION_GONE]->key);
	regions[REGION_PAGED] = memory_create(qp, OPEN_REGION_BYTES, ALL_ACCESS);
	paging_adopt(regions[REGION_PAGED]);
}

/* Retries are finite and the timer runs, so that every request must end. */
static struct settings read_settings(const struct setup *setup)
{
	static const u8 services[] = { SKIFF_RC, SKIFF_UC, SKIFF_UD, SKIFF_RC };
	struct settings settings = default_settings;

	settings.service = services[setup->service % sizeof(services)];
	settings.xrc = setup->service % sizeof(services) == 3;
	settings.mtu_shift = 8 + setup->mtu_shift % 5;
	settings.depth = MAX_DEPTH >> setup->depth_shift % 8;
	settings.recv_depth = settings.depth;
	settings.signal_all = setup->options & SETUP_SIGNAL_ALL;
	settings.max_rd_atomic = setup->max_rd_atomic % (SKIFF_MAX_RD_ATOMIC + 1);
	settings.retry_count = setup->retries % 8;
	settings.rnr_retry = setup->retries / 8 % 7;
	settings.psn = setup->psn;
	settings.extras =
		setup->extras &
		(settings.service == SKIFF_RC && !settings.xrc ? ALL_EXTRAS : WITH_COUNTERS);
	return settings;
}

static void change_over(const struct qp *qp)
{
	u8 mad[GREETING_BYTES], hello[GREETING_DATAGRAM_BYTES] = {};

	greeting_write(mad, qp, HELLO, 0, world.ends->features, 0);
	link_send_bytes(hello, greeting_wrap(hello, mad, false), 0);
	run_until_idle();
}

static void begin(const struct setup *setup)
{
	struct settings settings = read_settings(setup);
	struct qp *qp;

	world_begin(setup->seed);
	run_budget = setup->budget ?: FULL_BUDGET;
	world.link.direct = setup->options & SETUP_DIRECT ? 100 : 0;
	world.link.route.mtu = 560 + 40 * setup->route_mtu;
	if (setup->formats & FORMATS_FRAMES)
		world_offer(setup->formats & FORMATS_NO_CRC ? ALL_FEATURES : SKIFF_FEATURE_FRAMES);
	world.no_memory = setup->options & SETUP_SHORT_OF_MEMORY ? 30 : 0;
	world.rival = passing_rival;
	world.streaks = setup->options & SETUP_CONTENDED ? 8 : 0;
	qp = pair_create(&settings);
	for (u32 side = 0; side < 2; side++, qp = qp->peer) {
		flows[side] = (struct flow){ .qp = qp };
		qp->flow = &flows[side];
		create_regions(qp->flow, setup->options & SETUP_LARGE ? LARGE_REGION_BYTES :
									OPEN_REGION_BYTES);
		queues_create(qp->flow);
		qp->counters[SKIFF_COUNTED_RECV].driver.bytes = false;
	}
	if (setup->formats & FORMATS_AGREED)
		change_over(qp);
	world.link.severed = setup->options & SETUP_SEVERED;
	world.link.loss = setup->options & SETUP_LOSSY ? 10 : 0;
	if (setup->options & SETUP_NOT_READY)
		qp_set_state(qp->peer, IB_QPS_RTR);
}

static void change(struct flow *flow, enum change what)
{
	struct skiff_region *open =
		container_of(flow->regions[REGION_OPEN], struct skiff_region, attr);
	struct qp *qp = flow->qp;
	u8 *features = &world.ends[qp->number].features;

	if (what == CHANGE_DRAIN && qp->transport->state == IB_QPS_RTS) {
		qp_set_state(qp, IB_QPS_SQD);
	} else if (what == CHANGE_RESUME) {
		qp_set_state(qp, IB_QPS_RTS);
	} else if (what == CHANGE_FAIL) {
		qp_set_state(qp, IB_QPS_ERR);
	} else if (what == CHANGE_RECONNECT) {
		pair_reconnect(qp);
		queues_restart(flow);
		queues_restart(qp->peer->flow);
	} else if (what == CHANGE_DEREGISTER && skiff_region_refuse_windows(open)) {
		memory_deregister(open->attr.key);
	} else if (what == CHANGE_LINK) {
		world.link.severed = !world.link.severed;
	} else if (what == CHANGE_ACCESS && qp->transport->state != IB_QPS_SQD) {
		qp_set_access(qp, qp->transport->responder.access ^ REMOTE_ACCESS);
	} else if (what == CHANGE_EVICT) {
		paging_evict();
	} else if (what == CHANGE_MAPPING) {
		world.unmapped = !world.unmapped;
	} else if (what == CHANGE_FRAMES) {
		*features = *features ? 0 : SKIFF_FEATURE_FRAMES;
	} else if (what == CHANGE_INTEGRITY && *features) {
		*features ^= SKIFF_FEATURE_NO_CRC;
	} else if (what == CHANGE_ROUTE) {
		world.link.route.mtu = 560 + below(10000);
	}
}

/* Each half of each end may keep early packets, and parts of a few more. */
static u64 most_borrowed(const struct skiff_transport *transport)
{
	return 4ULL * ((SKIFF_OOO_REACH_BYTES >> transport->mtu_shift) + MAX_PARTS) *
	       (sizeof(struct skiff_ooo_packet) + (1U << transport->mtu_shift));
}

static void play(const struct step *step)
{
	struct flow *flow = &flows[step->side % 2];
	enum step_kind kind = step->kind % STEP_KINDS;

	if (kind == STEP_SEND)
		queues_write_send(flow, &step->send);
	else if (kind == STEP_RECV)
		queues_write_recv(flow, &step->recv);
	else if (kind == STEP_WAIT)
		run_until(world.now + step->wait_us * US);
	else if (kind == STEP_CHANGE)
		change(flow, step->change % CHANGES);
	else
		play_own_step(flow, step);
	check(device.nic.ooo_bytes <= most_borrowed(flow->qp->transport));

	if (step->no_kick % 2)
		return;
	qp_kick(flow->qp);
	run_until(world.now + 2 * US);
}

static void finish(struct flow *flow)
{
	qp_set_state(flow->qp, IB_QPS_RTS);
	qp_kick(flow->qp);
	run_until_idle();
	queues_check_sends_done(flow);
	qp_set_state(flow->qp, IB_QPS_ERR);
	run_until_idle();
	queues_check_receives_done(flow);
}

void stage_play(const struct step *steps, u32 count)
{
	begin(&steps->setup);
	for (u32 i = 1; i < count; i++)
		play(&steps[i]);
	finish(&flows[0]);
	finish(&flows[1]);
	world_end();
}
