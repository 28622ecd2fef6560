// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives a connected QP's packets to the wire, as fast as the path and the host take them. */

#include "engine/engine.h"
#include "engine/peer.h"

/* Whether all that it has to do is one packet. */
static bool is_lone(const struct skiff_requester *requester)
{
	return requester->tail_psn - requester->acked_psn == 1;
}

/* What the host had no room for will be sent again, but not from before @floor. */
static noinline void take_back(struct skiff_qp *qp, const struct skiff_train *train, u32 floor)
{
	struct skiff_transport *transport = &qp->transport;
	/* Only unreliable packets are sure to take one PSN each, and only they must not repeat. */
	u32 psn = train->refused_psn + (skiff_is_reliable(transport) ? 0 : train->refused_index);

	/* A repair that was refused is left to the timer, like one that was lost. */
	if (skiff_before(psn, floor))
		psn = floor;
	if (skiff_before(psn, transport->requester.next_psn) && skiff_state(transport) < IB_QPS_SQE)
		skiff_requester_seek(transport, psn);
}

/* Sends up to @allowed packets. Returns false if the host has refused some. */
static __always_inline bool send_requests(struct skiff_cpu *cpu, struct skiff_qp *qp, u32 allowed)
{
	struct skiff_qp_recovery *recovery = skiff_qp_recovery(qp);
	struct skiff_transport *transport = &qp->transport;
	struct skiff_route *route = &qp->request_route;
	struct skiff_span *span = &cpu->request;
	u32 first_psn = transport->requester.next_psn;
	bool taken;

	cpu->turn.allowance = allowed;
	skiff_train_charge(&cpu->train, &recovery->peer->txq, &recovery->requests);
	while (skiff_requester_next(transport, &cpu->turn, span)) {
		if (likely(route->local))
			skiff_train_add(&cpu->train, route, &qp->path, span);
		else
			skiff_drop(transport, SKIFF_DROP_NO_ROUTE, span->packets);
	}
	taken = skiff_train_end(&cpu->train);
	if (unlikely(!taken))
		take_back(qp, &cpu->train, first_psn);

	/* A probe does not put the timeout off: the packet that it stands for has left. */
	if (skiff_before(first_psn, transport->requester.next_psn)) {
		recovery->newest_mark = recovery->requests.mark;
		if (!transport->requester.retries)
			recovery->marked_at = jiffies;
	}
	return taken;
}

/* One turn at the host's queue. Returns whether the QP should ask for another at once. */
static noinline bool take_turn(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_txq_sender *sender = &skiff_qp_recovery(qp)->requests;
	struct skiff_transport *transport = &qp->transport;
	const struct skiff_requester *requester = &transport->requester;
	bool reliable = skiff_is_reliable(transport), hindered, pending;
	struct skiff_txq *txq = skiff_qp_txq(qp);
	u32 allowed = INT_MAX, room = 0, total = skiff_txq_total(txq), sent;
	struct skiff_turn *turn = &cpu->turn;
	int rest = 0;

	if (reliable)
		allowed = skiff_share_admit(transport, turn);
	else
		skiff_turn_unhindered(turn, transport);
	if (allowed)
		room = skiff_txq_admit(txq, sender, reliable && is_lone(requester));
	if (room) {
		rest = max_t(int, turn->request_budget - room, 0);
		turn->burst = clamp(room >> transport->mtu_shift, 1U, turn->burst);
	}

	/* With no room it may still have local requests to serve. */
	sent = room ? allowed : 0;
	turn->request_budget -= rest;
	hindered = !send_requests(cpu, qp, sent) || turn->allowance <= 0 ||
		   turn->request_budget <= 0;
	turn->request_budget += rest;
	sent -= turn->allowance;
	if (!reliable && skiff_state(transport) < IB_QPS_SQE)
		skiff_requester_confirm(transport, requester->next_psn);

	pending = skiff_requester_pending(transport);
	if (room || !allowed || !pending)
		skiff_txq_leave(txq, sender,
				pending && rest && room > 1 &&
					skiff_txq_total(txq) - total >= room);
	if (reliable)
		skiff_share_settle(transport, sent, pending && hindered);
	/* What an unreliable QP has just completed may have held a local request up. */
	return sent && pending && (hindered || !reliable);
}

/*
 * The common case of one small message while there is room everywhere. It needs no turn, and the
 * window can count it beforehand. Returns whether that has settled it.
 */
static bool send_lone(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->transport;
	const struct skiff_requester *requester = &transport->requester;

	if (!is_lone(requester) || requester->next_psn != requester->acked_psn ||
	    !skiff_is_reliable(transport) || !skiff_txq_is_clear(skiff_qp_txq(qp)) ||
	    !skiff_share_admit_one(transport, &cpu->turn))
		return false;
	if (send_requests(cpu, qp, 1) && !skiff_requester_pending(transport) &&
	    requester->next_psn != requester->acked_psn)
		return true;
	skiff_share_settle(transport, 0, false);
	return !skiff_requester_pending(transport);
}

void skiff_send_by_wire(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	qp->on_wire = true;
	cpu->wire_used = true;
	if (cpu->turn.request_budget <= 0) {
		/* It will get another turn, and keeps its places until then. */
		if (skiff_is_reliable(&qp->transport))
			skiff_share_settle(&qp->transport, 0, true);
	} else if (!send_lone(cpu, qp)) {
		while (cpu->turn.request_budget > 0 && take_turn(cpu, qp))
			;
	}
}

/* The requester has had a turn with nothing to send by wire. Others may use what it had. */
void skiff_leave_wire(struct skiff_qp *qp)
{
	struct skiff_qp_recovery *recovery = skiff_qp_recovery(qp);

	skiff_txq_leave(&recovery->peer->txq, &recovery->requests, false);
	if (skiff_is_reliable(&qp->transport))
		skiff_share_settle(&qp->transport, 0, false);
	qp->on_wire = skiff_requester_waits(&qp->transport);
}

static __always_inline void add_replies(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_route *route = &qp->reply_route;
	struct skiff_span *span = &cpu->reply;

	if (!cpu->train.route)
		skiff_route_resolve(route, &skiff_qp_device(qp)->nic, &qp->path);
	while (skiff_responder_next(&qp->transport, &cpu->turn, span)) {
		if (route->local)
			skiff_train_add(&cpu->train, route, &qp->path, span);
		else
			skiff_drop(&qp->transport, SKIFF_DROP_NO_ROUTE, span->packets);
	}
}

/* Returns whether the responder should ask for another turn at the host's queue at once. */
static noinline bool take_reply_turn(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_txq_sender *sender = &skiff_qp_recovery(qp)->replies;
	struct skiff_transport *transport = &qp->transport;
	bool small = skiff_responder_next_bytes(transport) <= 1U << transport->mtu_shift, more;
	struct skiff_txq *txq = skiff_qp_txq(qp);
	int *budget = &cpu->turn.reply_budget;
	int room = skiff_txq_admit(txq, sender, small), rest;

	if (!room)
		return false;
	rest = max(*budget - room, 0);
	*budget -= rest;
	cpu->turn.reply_burst = room;
	skiff_train_charge(&cpu->train, txq, sender);
	add_replies(cpu, qp);
	*budget += rest;

	/* Small replies gather in one train, but the queue must learn of them in time. */
	more = skiff_responder_owes_reply(transport);
	if (more || sender->waits || cpu->train.bytes > room / 2)
		skiff_train_end(&cpu->train);
	skiff_txq_leave(txq, sender, more && rest && room > 1);
	return more;
}

/*
 * Answers by wire. The caller ends the train. An ACK never waits for the queue, unless it is behind
 * a reply. A reply that the host refuses is lost, and the requester asks for it again.
 */
void skiff_send_replies(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	lockdep_assert_held(&qp->responder_lock);
	if (likely(!skiff_responder_owes_reply(&qp->transport))) {
		cpu->train.sender = &skiff_qp_recovery(qp)->replies;
		add_replies(cpu, qp);
		return;
	}
	while (cpu->turn.reply_budget > 0 && take_reply_turn(cpu, qp))
		;
}
