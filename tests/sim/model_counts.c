// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What each counter must hold. Each count is seen as it is made. */

#include "model.h"

#define UNCOUNTED SKIFF_COUNTED_KINDS

static bool has_counters(const struct flow *flow)
{
	return flow->qp->settings.extras & WITH_COUNTERS;
}

/* The odd kinds are at the peer, each after the kind that it answers. */
static struct counter *counter_for(const struct flow *flow, u32 kind)
{
	return &(kind % 2 ? flow->qp->peer : flow->qp)->counters[kind];
}

static u32 kind_of(const struct request *request)
{
	u8 opcode = request->entry.wqe.opcode;

	if (is_write(opcode))
		return SKIFF_COUNTED_WRITE;
	if (needs_recv(opcode))
		return SKIFF_COUNTED_SEND;
	if (changes_target(opcode))
		return SKIFF_COUNTED_ATOMIC;
	return opcode == SKIFF_WR_READ ? SKIFF_COUNTED_READ : UNCOUNTED;
}

static u32 worth(const struct flow *flow, u32 kind, u32 bytes)
{
	return counter_for(flow, kind)->driver.bytes ? bytes : 1;
}

static void add(struct flow *flow, u32 kind, bool error, u32 bytes)
{
	flow->counts[kind][error] += error ? 1 : worth(flow, kind, bytes);
	tally.counts[kind][error]++;
}

static void check_counter(const struct flow *flow, u32 kind)
{
	check_equal(counter_for(flow, kind)->values[0], flow->counts[kind][0]);
	check_equal(counter_for(flow, kind)->values[1], flow->counts[kind][1]);
}

void counts_restart(struct flow *flow)
{
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++)
		memset(counter_for(flow, kind)->values, 0, sizeof(flow->counts[kind]));
}

void counts_note_sent(struct flow *flow, const struct request *request, enum ib_wc_status status)
{
	u32 kind = kind_of(request);

	if (!has_counters(flow) || kind == UNCOUNTED)
		return;
	add(flow, kind, status, request->length);
	if (kind == SKIFF_COUNTED_SEND)
		return;
	if (status == IB_WC_REM_ACCESS_ERR)
		check_equal(counter_for(flow, kind + 1)->values[1], 1);
	/* The peer has counted it by now, unless it is a READ that the peer is still sending. */
	if (!status && kind != SKIFF_COUNTED_READ && flow->qp->settings.service == SKIFF_RC)
		check(flow->counted > request - flow->requests);
}

void counts_check_sent(const struct flow *flow)
{
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind += 2)
		check_counter(flow, kind);
}

void counts_note_received(struct flow *flow, const struct skiff_completion *completion)
{
	/* The receives of XRC belong to no QP, so no counter is attached to them. */
	if (has_counters(flow) && !flow->qp->settings.xrc && ends_receive(completion))
		add(flow, SKIFF_COUNTED_RECV, completion->status, completion->byte_len);
	check_counter(flow, SKIFF_COUNTED_RECV);
}

static u64 total_posted(const struct flow *flow, u32 remote_kind)
{
	const struct flow *reverse = flow->qp->peer->flow;
	u64 total = 0;

	for (u32 i = 0; i < flow->posted; i++)
		if (kind_of(&flow->requests[i]) + 1 == remote_kind)
			total += worth(flow, remote_kind, flow->requests[i].length);
	/* The device itself reads for each rendezvous of the peer's. */
	for (u32 i = 0; remote_kind == SKIFF_COUNTED_REMOTE_READ && i < reverse->posted; i++)
		if (reverse->requests[i].offered)
			total +=
				worth(flow, remote_kind, tags_offered_bytes(&reverse->requests[i]));
	return total;
}

/* The count is for the next request that changes the target, and that has just been done. */
static void check_change(struct flow *flow, u32 kind)
{
	const struct request *request;

	do {
		check(flow->counted < flow->posted);
		request = &flow->requests[flow->counted++];
	} while (!changes_target(request->entry.wqe.opcode));
	check_equal(kind, kind_of(request) + 1);
	add(flow, kind, false, request->length);
	check_counter(flow, kind);
	model_check_target(flow, flow->counted);
}

void counts_check_count(struct counter *counter)
{
	u32 kind = counter - counter->qp->counters;
	struct flow *flow = counter->qp->peer->flow;

	if (kind % 2 == 0 || kind == SKIFF_COUNTED_RECV || !flow->lossless)
		return;
	if (counter->values[1] != flow->counts[kind][1]) {
		check(flow->send_excuses & EXCUSE(IB_WC_REM_ACCESS_ERR));
		add(flow, kind, true, 0);
		check_equal(counter->values[1], 1);
	} else if (kind == SKIFF_COUNTED_REMOTE_READ) {
		check(counter->values[0] <= total_posted(flow, kind));
		tally.counts[kind][0]++;
	} else {
		check_change(flow, kind);
	}
}

/* Everything has arrived. */
void counts_finish(const struct flow *flow)
{
	if (!has_counters(flow))
		return;
	for (u32 kind = SKIFF_COUNTED_REMOTE_READ; kind < SKIFF_COUNTED_KINDS; kind += 2) {
		check_equal(counter_for(flow, kind)->values[0], total_posted(flow, kind));
		check_equal(counter_for(flow, kind)->values[1], 0);
	}
}
