// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Drives the transport as kernel/engine does: QPs, their turns, both carriers, and the clock. */

#include <stdlib.h>

#include "sim.h"
#include "transport/requester.h"

#define FIRST_QPN 0x100
#define MAX_STEPS 2000000
#define OPEN_WINDOW 1024

struct world world;
static struct skiff_turn turn;
static const struct skiff_origin origin = { .vlan_id = 0xffff };

const struct settings default_settings = {
	.service = SKIFF_RC,
	.mtu_shift = 8,
	.timeout = 10,
	.retry_count = 7,
	.rnr_retry = 7,
	.rnr_timer = 1,
	.max_rd_atomic = 4,
	.depth = 256,
	.psn = SKIFF_PSN_MASK - 1,
};

static void defer(struct qp *qp)
{
	if (qp->turn_at == NEVER)
		qp->turn_at = world.now + below(2 * US);
}

void skiff_host_complete_send(struct skiff_transport *transport,
			      struct skiff_completion *completion)
{
	struct qp *qp = qp_of(transport);

	check_equal(completion->qpn, transport->scope.qpn);
	record(&qp->sent, completion);
	if (qp->flow)
		model_sent(qp->flow, completion);
}

void skiff_host_complete_recv(struct skiff_transport *transport,
			      struct skiff_completion *completion, bool solicited)
{
	struct qp *qp = qp_of(transport);

	check_equal(completion->qpn, transport->scope.qpn);
	if (qp->cq_room && qp->received.count == qp->cq_room) {
		/* As when the QP's other half has met the same CQ on another CPU. */
		if (chance(50))
			skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
		skiff_responder_overrun(transport, completion);
		return;
	}
	record(&qp->received, completion);
	if (qp->flow)
		model_received(qp->peer->flow, completion, solicited);
}

const void *skiff_host_xrc_pd(struct skiff_transport *transport, u32 srqn)
{
	return srqn == qp_of(transport)->settings.srqn ? qp_of(transport)->pd : NULL;
}

void skiff_host_complete_xrc(struct skiff_transport *transport, struct skiff_completion *completion,
			     bool solicited)
{
	check(qp_of(transport)->settings.xrc);
	skiff_host_complete_recv(transport, completion, solicited);
}

void skiff_host_event(struct skiff_transport *transport, enum ib_event_type event)
{
	qp_of(transport)->events[event]++;
}

void skiff_host_failed(struct skiff_transport *transport)
{
	defer(qp_of(transport));
}

int skiff_host_take_recv(struct skiff_transport *transport, struct skiff_recv_wqe *recv)
{
	struct qp *qp = qp_of(transport);

	if (qp->take_recv)
		return qp->take_recv(qp, recv);
	if (qp->recv_error == -EIO)
		return -EIO;
	if (qp->recvs_taken == qp->recvs_posted)
		return -EAGAIN;
	memcpy(recv, &qp->recvs[qp->recvs_taken++ % MAX_RECVS], sizeof(union recv_entry));
	return qp->recv_error;
}

u64 skiff_host_time(struct skiff_transport *transport)
{
	return world.now;
}

/* The simulated link carries packets of any size. */
u32 skiff_host_route_mtu(struct skiff_transport *transport, u32 *ip_bytes)
{
	return 0;
}

void skiff_host_wake(struct skiff_transport *transport)
{
	defer(qp_of(transport));
}

bool skiff_host_still_queued(struct skiff_transport *transport)
{
	return world.now < qp_of(transport)->queued_until;
}

void *skiff_host_borrow(struct skiff_transport *transport, size_t bytes)
{
	if (chance(world.no_memory))
		return NULL;
	world.borrowed += bytes;
	return malloc(bytes);
}

void skiff_host_give_back(struct skiff_transport *transport, void *memory, size_t bytes)
{
	world.borrowed -= bytes;
	free(memory);
}

static void receive_request(struct qp *qp, struct skiff_span *span)
{
	if (span->service == SKIFF_UD)
		span->origin = &origin;
	skiff_responder_receive(&qp->transport, &turn, span);
}

static void pull_replies(struct qp *qp, struct qp *peer)
{
	struct skiff_span reply;

	turn.reply_budget = min(world.budget, SKIFF_SPAN_BYTES);
	turn.reply_burst = SKIFF_SPAN_BYTES;
	while (skiff_responder_next(&peer->transport, &turn, &reply)) {
		skiff_requester_receive(&qp->transport, &turn, &reply);
		/* The module stops here, and counts on nothing being left. */
		if (reply.op == SKIFF_OP_ACK)
			check(!skiff_responder_owes(&peer->transport) &&
			      !peer->transport.responder.in_use);
	}
	if (skiff_responder_owes(&peer->transport))
		defer(peer);
}

static void call_peer(struct qp *qp, struct skiff_span *span)
{
	struct qp *peer = qp_find(span->dest_qpn);

	if (!peer || peer != qp->peer)
		return;
	receive_request(peer, span);
	pull_replies(qp, peer);
}

static void confirm(struct skiff_transport *transport)
{
	if (!skiff_is_reliable(transport) && transport->state < IB_QPS_SQE)
		skiff_requester_confirm(transport, transport->requester.next_psn);
}

static void send_direct(struct qp *qp)
{
	struct skiff_span span;

	skiff_turn_unhindered(&turn, &qp->transport);
	while (skiff_requester_next(&qp->transport, &turn, &span)) {
		check(span.length <= SKIFF_SPAN_BYTES);
		call_peer(qp, &span);
		confirm(&qp->transport);
	}
}

/* Returns whether the QP should have another turn at once. */
static bool take_turn(struct skiff_transport *transport)
{
	bool reliable = skiff_is_reliable(transport), refused = false, hindered, pending;
	u32 allowed = INT_MAX, first_psn = transport->requester.next_psn, sent;
	struct skiff_span span;

	if (reliable)
		allowed = skiff_share_admit(transport, &turn);
	else
		skiff_turn_unhindered(&turn, transport);
	if (world.link.refusals) {
		allowed = min_t(u32, allowed, 1 << world.now % 8);
		turn.read_shift = below(8);
	}
	turn.allowance = allowed;
	while (!refused && skiff_requester_next(transport, &turn, &span)) {
		check(span.length <= SKIFF_SPAN_BYTES);
		refused = world.link.refusals && !skiff_before(span.psn, first_psn) &&
			  chance(world.link.refusals);
		if (refused)
			skiff_requester_seek(transport, span.psn);
		else
			link_send(&span);
	}
	confirm(transport);

	sent = allowed - turn.allowance;
	pending = skiff_requester_pending(transport);
	hindered = refused || turn.allowance <= 0 || turn.request_budget <= 0;
	if (reliable)
		skiff_share_settle(transport, sent, pending && hindered);
	return sent && pending && (hindered || !reliable);
}

/* Returns whether the short way for one packet has settled it. */
static bool send_lone(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_span span;

	if (requester->tail_psn - requester->acked_psn != 1 ||
	    requester->next_psn != requester->acked_psn || !skiff_is_reliable(transport) ||
	    !skiff_share_admit_one(transport, &turn))
		return false;
	turn.allowance = 1;
	while (skiff_requester_next(transport, &turn, &span))
		link_send(&span);
	if (skiff_requester_pending(transport) || requester->next_psn == requester->acked_psn)
		skiff_share_settle(transport, 0, false);
	return !skiff_requester_pending(transport);
}

/* Returns whether it went to the wire. */
static bool send_requests(struct qp *qp, bool direct)
{
	struct skiff_transport *transport = &qp->transport;

	if (direct || !skiff_requester_pending(transport)) {
		send_direct(qp);
		return false;
	}
	if (turn.request_budget <= 0 && skiff_is_reliable(transport))
		skiff_share_settle(transport, 0, true);
	if (turn.request_budget > 0 && send_lone(transport))
		return true;
	while (turn.request_budget > 0 && take_turn(transport))
		;
	return true;
}

static void check_requester(const struct qp *qp)
{
	const struct skiff_requester *requester = &qp->transport.requester;

	check(requester->next - requester->head <= requester->tail - requester->head);
	check_equal(qp->released, requester->head);
	if (qp->transport.state >= IB_QPS_SQE)
		return;
	check(!skiff_before(requester->next_psn, requester->acked_psn));
	check(!skiff_before(requester->high_psn, requester->next_psn));
	check(!skiff_before(requester->tail_psn, requester->high_psn));
	check(requester->next_psn - requester->acked_psn <= skiff_full_window(&qp->transport));
	check(qp->congestion->window <= qp->congestion->max_window);
	check(requester->repair_state || !qp->transport.recovery->responses.first);
	check(requester->awaited <= max(requester->max_rd_atomic, 1));
}

static void run_requester(struct qp *qp, int budget)
{
	struct skiff_transport *transport = &qp->transport;
	struct skiff_requester *requester = &transport->requester;
	bool direct = chance(world.link.direct), wire_used = false, stalled;
	struct skiff_span span;

	turn.request_budget = budget;
	if (requester->quiet) {
		qp->deadline = skiff_requester_quiet_until(transport);
		if (qp->deadline)
			return;
	}
	if (transport->state >= IB_QPS_SQE) {
		skiff_requester_flush(transport, &turn);
		stalled = requester->head != requester->tail;
	} else {
		if (direct && qp->peer &&
		    skiff_lockstep(transport, &qp->peer->transport, &turn, &span))
			pull_replies(qp, qp->peer);
		/* A burst that never comes. */
		requester->ack_can_wait = chance(world.link.false_bursts);
		wire_used = send_requests(qp, direct);
		if (requester->ack_can_wait) {
			requester->ack_can_wait = false;
			skiff_requester_solicit(transport);
			wire_used = send_requests(qp, direct);
		}
		stalled = skiff_requester_pending(transport);
	}
	if (skiff_is_reliable(transport) && (!wire_used || transport->state >= IB_QPS_SQE))
		skiff_share_settle(transport, 0, false);
	if (turn.request_budget <= 0 && stalled)
		defer(qp);
	qp->deadline = skiff_requester_deadline(transport, world.now) ?: NEVER;
	check_requester(qp);
}

static void send_replies(struct qp *qp)
{
	struct skiff_span span;

	turn.reply_burst = world.link.refusals ? 1 + below(2000) : SKIFF_SPAN_BYTES;
	while (skiff_responder_next(&qp->transport, &turn, &span))
		link_send(&span);
}

static void run_responder(struct qp *qp)
{
	struct skiff_transport *transport = &qp->transport;
	bool done = transport->state != IB_QPS_ERR || skiff_responder_flush(transport, &turn, true);

	send_replies(qp);
	if (!done || skiff_responder_owes(transport))
		defer(qp);
}

static void run_turn(struct qp *qp)
{
	qp->turn_at = NEVER;
	if (world.no_memory && chance(world.no_memory))
		skiff_transport_drop_early(&qp->transport);
	run_requester(qp, world.budget);
	turn.reply_budget = world.budget;
	if (qp->transport.responder.stalled)
		skiff_responder_resume(&qp->transport, &turn);
	run_responder(qp);
}

struct qp *qp_find(u32 qpn)
{
	return qpn - FIRST_QPN < world.qp_count ? world.qps[qpn - FIRST_QPN] : NULL;
}

/* A switch has marked @span. */
void host_congested(const struct skiff_span *span)
{
	struct qp *qp = qp_find(span->dest_qpn);
	struct skiff_span cnp;

	if (!qp || span->op > SKIFF_OP_READ_RESPONSE)
		return;
	if (span->op == SKIFF_OP_READ_RESPONSE)
		skiff_requester_congested(&qp->transport);
	if (skiff_responder_congested(&qp->transport, &cnp))
		link_send(&cnp);
}

void host_arrive(struct skiff_span *span, struct skiff_span *end)
{
	turn.reply_budget = world.budget;
	for (; span < end; span++) {
		bool response = skiff_op_is_response(span->op);
		bool last = span + 1 == end || span[1].dest_qpn != span->dest_qpn ||
			    skiff_op_is_response(span[1].op) != response;
		struct qp *qp = qp_find(span->dest_qpn);

		if (!qp)
			continue;
		if (response) {
			skiff_requester_receive(&qp->transport, &turn, span);
			/* The last turn may have left no budget. Scripts count on exact times. */
			if (last)
				run_requester(qp,
					      world.link.filter || chance(75) ? world.budget : 0);
			continue;
		}
		receive_request(qp, span);
		if (last)
			run_responder(qp);
		else if (skiff_op_awaits_response(span->op))
			send_replies(qp);
	}
}

/* Does the earliest thing that is due by @limit, and returns whether there was one. */
static bool step(u64 limit)
{
	u64 next = link_next_arrival();
	struct qp *due = NULL;

	for (u32 i = 0; i < world.qp_count; i++) {
		u64 time = min3(world.qps[i]->turn_at, world.qps[i]->deadline,
				paging_next_done(world.qps[i]));

		if (time < next) {
			next = time;
			due = world.qps[i];
		}
	}
	if (next == NEVER || next > limit)
		return false;

	world.now = max(world.now, next);
	if (!due) {
		link_deliver_train();
	} else if (paging_next_done(due) == next) {
		paging_finish(due);
	} else if (due->turn_at == next) {
		run_turn(due);
	} else {
		skiff_requester_tick(&due->transport, world.now);
		run_requester(due, world.budget);
	}
	return true;
}

void run_until(u64 time)
{
	for (u32 steps = 0; step(time); steps++)
		check(steps < MAX_STEPS);
	if (time != NEVER)
		world.now = time;
}

void run_until_idle(void)
{
	run_until(NEVER);
}

/* What was posted is dropped, without completions. */
void qp_reset(struct qp *qp)
{
	struct skiff_transport *transport = &qp->transport;

	transport->state = IB_QPS_RESET;
	skiff_share_move(transport, qp->congestion);
	skiff_requester_reset(transport, transport->requester.tail);
	skiff_responder_reset(transport);
	link_forget(transport->scope.qpn);
	check_equal(qp->matching.unexpected, 0);
	qp->matching.announced = false;
	qp->recvs_posted = 0;
	qp->recvs_taken = 0;
	qp->turn_at = NEVER;
	qp->deadline = NEVER;
}

static void start_requester(struct qp *qp, u32 psn)
{
	struct skiff_requester *requester = &qp->transport.requester;

	skiff_requester_start(&qp->transport, psn);
	requester->timeout = qp->settings.timeout;
	requester->retry_count = qp->settings.retry_count;
	requester->rnr_retry = qp->settings.rnr_retry;
	requester->max_rd_atomic = qp->settings.max_rd_atomic;
}

/* As a program that resets and reconnects its own QP, and not the peer. */
void qp_restart_sender(struct qp *qp, u32 psn)
{
	skiff_share_move(&qp->transport, qp->congestion);
	skiff_requester_reset(&qp->transport, qp->transport.requester.tail);
	qp->transport.state = IB_QPS_RTS;
	start_requester(qp, psn);
}

static void connect_qp(struct qp *qp)
{
	const struct settings *settings = &qp->settings;
	struct skiff_transport *transport = &qp->transport;
	struct skiff_responder *responder = &transport->responder;

	qp_reset(qp);
	transport->state = IB_QPS_RTS;
	transport->scope.pd = qp->pd;
	transport->dest_qpn = qp->peer->transport.scope.qpn;
	start_requester(qp, settings->psn);
	responder->psn = settings->psn;
	responder->access = REMOTE_ACCESS;
	responder->rnr_timer = settings->rnr_timer;
	responder->max_rd_atomic = settings->max_rd_atomic;
	while (responder->reply_mask + 1 < settings->max_rd_atomic)
		responder->reply_mask = 2 * responder->reply_mask + 1;
	responder->keeps_results = transport->extras && transport->extras->typed_atomics;
	responder->replies = allocate((responder->reply_mask + 1) *
				      (sizeof(*responder->replies) +
				       responder->keeps_results * SKIFF_ATOMIC_MAX_BYTES));
}

void pair_reconnect(struct qp *qp)
{
	connect_qp(qp);
	connect_qp(qp->peer);
}

static struct skiff_congestion *congestion_for(const struct settings *settings)
{
	struct skiff_congestion *congestion;

	if (settings->same_hosts && world.qp_count >= 2)
		return world.qps[world.qp_count % 2]->congestion;
	congestion = allocate(sizeof(*congestion));
	skiff_congestion_init(congestion, settings->mtu_shift);
	if (!settings->slow_start) {
		congestion->cubic.window = OPEN_WINDOW;
		congestion->window = OPEN_WINDOW;
		congestion->burst = congestion->max_burst;
	}
	return congestion;
}

static struct qp *qp_create(const struct settings *settings)
{
	size_t stride = sizeof(struct skiff_request) + MAX_INLINE;
	struct qp *qp = allocate(sizeof(*qp));
	struct skiff_scope scope = { &keys, &world.domains[world.qp_count % 2],
				     FIRST_QPN + world.qp_count };

	check(world.qp_count < MAX_QPS);
	qp->congestion = congestion_for(settings);
	world.qps[world.qp_count++] = qp;
	qp->settings = *settings;
	qp->pd = scope.pd;
	qp->transport = (struct skiff_transport){
		.service = settings->xrc ? SKIFF_XRC : settings->service,
		.mtu_shift = settings->mtu_shift,
		.pkey = SKIFF_DEFAULT_PKEY,
		.qkey = QKEY,
		.scope = scope,
		.counters = &world.counters,
		.recovery = allocate(sizeof(struct skiff_recovery)),
		.requester.queue = allocate(settings->depth * stride),
		.requester.released = &qp->released,
		.requester.unreported = &qp->unreported,
		.requester.mask = settings->depth - 1,
		.requester.stride = stride,
		.requester.max_inline = MAX_INLINE,
		.requester.max_sge = MAX_SGE,
		.requester.tail = -below(16),
		.responder.recv = allocate(sizeof(union recv_entry)),
		.responder.recv_scope = scope,
	};
	if (settings->extras || settings->xrc)
		extras_create(qp);
	return qp;
}

struct qp *pair_create(const struct settings *settings)
{
	struct qp *qp = qp_create(settings);

	qp->peer = qp_create(settings);
	qp->peer->peer = qp;
	pair_reconnect(qp);
	return qp;
}

void qp_set_state(struct qp *qp, enum ib_qp_state state)
{
	qp->transport.state = state;
	qp->transport.requester.notify_drained = state == IB_QPS_SQD;
	run_turn(qp);
}

void qp_kick(struct qp *qp)
{
	defer(qp);
}

bool qp_has_room(const struct qp *qp)
{
	return qp->transport.requester.tail - qp->released < qp->settings.depth;
}

void qp_post_send(struct qp *qp, const union send_entry *entry)
{
	check(qp_has_room(qp));
	skiff_requester_post(&qp->transport, &entry->wqe);
	defer(qp);
}

void qp_post_recv(struct qp *qp, const union recv_entry *entry)
{
	check(qp->recvs_posted - qp->recvs_taken < MAX_RECVS);
	qp->recvs[qp->recvs_posted++ % MAX_RECVS] = *entry;
	if (qp->transport.state == IB_QPS_ERR)
		defer(qp);
}
