// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The wire carrier's sending side for a connected QP. It turns spans into trains as fast as two
 * things allow: the congestion window that the QP shares with others to the same peer, and the room
 * in the host's own transmit queue.
 */

#include "link/capture.h"
#include "link/link.h"

/* A quarter of the shortest time after which a peer that has lost nothing polls for an ACK. */
#define UNASKED_ACK_NS (250 * NSEC_PER_USEC)

/* The host's queue has refused packets. The requester steps back to them, but not past @floor. */
static noinline void take_back(struct skiff_link *link, const struct skiff_train *train, u32 floor)
{
	struct skiff_transport *transport = &link->transport;
	/* Only unreliable packets are sure to take one PSN each, and only they must not repeat. */
	u32 psn = train->refused_psn + (skiff_is_reliable(transport) ? 0 : train->refused_index);

	/* A retransmission that was refused is left to the timer, like one that was lost. */
	if (skiff_before(psn, floor))
		psn = floor;
	if (skiff_before(psn, skiff_requester_next_psn(transport)) &&
	    skiff_state(transport) < IB_QPS_SQE)
		skiff_requester_seek(transport, psn);
}

/* @features are those to use, or none for RoCE. A train keeps the format that it began with. */
static __always_inline void add_span(struct skiff_train *train, struct skiff_link *link,
				     struct skiff_route *route, struct skiff_span *span,
				     u8 features)
{
	if (unlikely(!route->local)) {
		skiff_drop(&link->transport, SKIFF_DROP_NO_ROUTE, span->packets);
		return;
	}
	skiff_capture_wire(link, route, span);
	if (features && !train->route)
		skiff_frames_begin(train, route, &link->path,
				   READ_ONCE(link->wire->greeting.frame_bytes),
				   !(features & SKIFF_FEATURE_NO_CRC));
	if (train->frame_bytes)
		skiff_frames_add(train, span);
	else
		skiff_train_add(train, route, &link->path, span);
}

/* Whether a frame on @route may skip the pool. Injected faults get at whole trains only. */
static inline bool may_send_short(const struct skiff_link *link, const struct skiff_route *route)
{
	return route->local && !skiff_nic_is_hooked(link->nic);
}

/* The CPU's train has not begun, and has not afterwards. */
static __always_inline void send_short(struct skiff_train *train, struct skiff_link *link,
				       struct skiff_route *route, const struct skiff_span *ack,
				       struct skiff_span *span, u8 features)
{
	if (skiff_capture_on()) {
		if (ack)
			__skiff_capture_sent(link, route->local, NULL, route->source_port, ack);
		__skiff_capture_sent(link, route->local, NULL, route->source_port, span);
	}
	train->route = route;
	train->path = &link->path;
	train->first_psn = span->psn;
	skiff_frame_send_short(train, &link->wire->headers, ack, span,
			       !(features & SKIFF_FEATURE_NO_CRC));
	train->route = NULL;
}

/* An ACK that has not been asked for costs both ends a little, and only saves the peer a poll. */
static bool is_time_to_ack(struct skiff_wire *wire)
{
	u64 now = ktime_get_ns();

	if (now - wire->carried_at < UNASKED_ACK_NS)
		return false;
	wire->carried_at = now;
	return true;
}

/*
 * Returns the ACK for the peer's requests, if one is to go in front of ours. It has been held for
 * this, or was not asked for. So a program that sees a reply also finds its own request complete.
 */
static __always_inline struct skiff_span *take_ack(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_transport *transport = &link->transport;
	bool taken;

	if (!READ_ONCE(link->wire->unanswered))
		return NULL;
	spin_lock(&link->responder_lock);
	WRITE_ONCE(link->wire->unanswered, false);
	/* A plain ACK would deny what a selective one has said. */
	taken = link->wire->framed && !skiff_responder_has_gap(transport) &&
		(skiff_responder_owes(transport) || is_time_to_ack(link->wire)) &&
		skiff_responder_take_ack(transport, &cpu->response);
	spin_unlock(&link->responder_lock);
	return taken ? &cpu->response : NULL;
}

/* Ends a train of requests that began at @first_psn. Returns false if the host has refused some. */
static __always_inline bool end_requests(struct skiff_cpu *cpu, struct skiff_link *link,
					 u32 first_psn)
{
	struct skiff_transport *transport = &link->transport;
	struct skiff_wire *wire = link->wire;
	bool taken = skiff_train_end(&cpu->train);

	if (unlikely(!taken))
		take_back(link, &cpu->train, first_psn);

	/* A probe does not put the timeout off: the packet that it stands for has left. */
	if (skiff_before(first_psn, skiff_requester_next_psn(transport))) {
		wire->newest_mark = wire->requests.mark;
		if (!skiff_requester_retries(transport))
			wire->marked_at = jiffies;
	}
	return taken;
}

/* Sends up to @allowed packets. Returns false if the host has refused some. */
static inline bool send_requests(struct skiff_cpu *cpu, struct skiff_link *link, u32 allowed,
				 u8 features)
{
	struct skiff_transport *transport = &link->transport;
	struct skiff_route *route = &link->request_route;
	struct skiff_span *span = &cpu->request;
	u32 first_psn = skiff_requester_next_psn(transport);

	cpu->run.allowance = allowed;
	skiff_train_charge(&cpu->train, &link->wire->peer->txq, &link->wire->requests);
	while (skiff_requester_next(transport, &cpu->run, span)) {
		if (!cpu->train.route && features && take_ack(cpu, link)) {
			add_span(&cpu->train, link, route, &cpu->response, features);
			cpu->train.first_psn = span->psn;
		}
		add_span(&cpu->train, link, route, span, features);
	}
	return end_requests(cpu, link, first_psn);
}

/* Returns how many packets the shared window allows now. settle() must follow. */
static u32 admit(struct skiff_link *link, struct skiff_run *run)
{
	struct skiff_peer *peer = link->wire->peer;
	u32 allowed;

	if (!skiff_is_reliable(&link->transport)) {
		skiff_run_unlimited(run, &link->transport);
		return INT_MAX;
	}
	spin_lock(&peer->lock);
	allowed = skiff_share_admit(&link->transport, run);
	spin_unlock(&peer->lock);
	return allowed;
}

static void settle(struct skiff_link *link, u32 sent, bool waits)
{
	struct skiff_peer *peer = link->wire->peer;

	if (!skiff_is_reliable(&link->transport))
		return;
	spin_lock(&peer->lock);
	skiff_share_settle(&link->transport, sent, waits);
	spin_unlock(&peer->lock);
}

/* Lowers @budget to the @room in the host's queue, and returns what it has taken off. */
static int hold_back(int *budget, int room)
{
	int rest = room ? max(*budget - room, 0) : 0;

	*budget -= rest;
	return rest;
}

/* One turn at the host's queue. Returns whether the QP should ask for another at once. */
static bool take_turn(struct skiff_cpu *cpu, struct skiff_link *link, u8 features)
{
	struct skiff_txq_sender *sender = &link->wire->requests;
	struct skiff_transport *transport = &link->transport;
	bool reliable = skiff_is_reliable(transport), hindered, spent, pending;
	struct skiff_txq *txq = &link->wire->peer->txq;
	struct skiff_run *run = &cpu->run;
	u32 allowed = admit(link, run), room = 0, total = skiff_txq_total(txq), sent;
	int rest;

	if (allowed)
		room = skiff_txq_admit(txq, sender,
				       reliable && skiff_requester_is_light(transport));
	if (room)
		run->burst = clamp(room >> skiff_mtu_shift(transport), 1U, run->burst);

	/* With no room it may still have local requests to serve. */
	sent = room ? allowed : 0;
	rest = hold_back(&run->request_budget, room);
	hindered = !send_requests(cpu, link, sent, features) || run->allowance <= 0;
	spent = run->request_budget <= 0;
	run->request_budget += rest;
	sent -= run->allowance;

	if (!reliable && skiff_state(transport) < IB_QPS_SQE)
		skiff_requester_confirm(transport, skiff_requester_next_psn(transport));
	pending = skiff_requester_pending(transport);
	if (room || !allowed || !pending)
		skiff_txq_leave(txq, sender,
				pending && rest && room > 1 &&
					skiff_txq_total(txq) - total >= room);
	settle(link, sent, pending && (hindered || spent));
	/*
	 * Local requests may have spent the whole turn, and then no ACK will come to run the QP.
	 * What an unreliable QP has just completed may have held one up.
	 */
	return pending && (spent || (sent && (hindered || !reliable)));
}

static noinline void take_turns(struct skiff_cpu *cpu, struct skiff_link *link, u8 features)
{
	/* With no budget it will get another run, and keeps its places until then. */
	if (cpu->run.request_budget <= 0)
		settle(link, 0, true);
	while (cpu->run.request_budget > 0 && take_turn(cpu, link, features))
		;
}

/*
 * A short cut past take_turns(), for one short message when nothing is in its way. Returns false if
 * that is not the case, or the message has not left after all.
 */
static inline bool send_lone(struct skiff_cpu *cpu, struct skiff_link *link, u8 features)
{
	struct skiff_transport *transport = &link->transport;
	u32 psn = skiff_requester_next_psn(transport);
	struct skiff_wire *wire = link->wire;
	struct skiff_peer *peer = wire->peer;
	bool admitted;

	if (!skiff_requester_has_lone(transport, SKIFF_SHORT_BYTES) ||
	    !skiff_txq_is_open(&peer->txq) || wire->requests.waits ||
	    !may_send_short(link, &link->request_route))
		return false;
	spin_lock(&peer->lock);
	admitted = skiff_share_admit_lone(transport, &cpu->run);
	spin_unlock(&peer->lock);
	if (!admitted)
		return false;

	cpu->run.allowance = 1;
	if (skiff_requester_next(transport, &cpu->run, &cpu->request)) {
		skiff_train_charge(&cpu->train, &peer->txq, &wire->requests);
		send_short(&cpu->train, link, &link->request_route, take_ack(cpu, link),
			   &cpu->request, features);
		end_requests(cpu, link, psn);
	}
	return skiff_requester_next_psn(transport) == psn + 1;
}

void skiff_wire_send(struct skiff_cpu *cpu, struct skiff_link *link)
{
	u8 features = link->wire->silent ? 0 : skiff_link_features(link);

	link->on_wire = true;
	cpu->wire_used = true;
	cpu->run.native = features;
	if (!features || !send_lone(cpu, link, features))
		take_turns(cpu, link, features);
	cpu->run.native = false;
	cpu->run.ack_spacing = 0;

	if (skiff_greeting_is_due(link) && skiff_requester_waits(&link->transport)) {
		spin_lock(&link->responder_lock);
		skiff_greet(cpu, link);
		spin_unlock(&link->responder_lock);
	}
}

/* The requester has run with nothing to send by wire. Others may use what it held. */
void skiff_wire_leave(struct skiff_link *link)
{
	struct skiff_wire *wire = link->wire;

	skiff_txq_leave(&wire->peer->txq, &wire->requests, false);
	settle(link, 0, false);
	link->on_wire = skiff_requester_waits(&link->transport);
}

static noinline void add_responses(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_route *route = &link->wire->response_route;
	struct skiff_span *span = &cpu->response;
	u8 features = link->wire->framed ? skiff_link_features(link) : 0;

	if (!cpu->train.route)
		skiff_route_resolve(route, link->nic, &link->path);
	while (skiff_responder_next(&link->transport, &cpu->run, span)) {
		if (span->op == SKIFF_OP_ACK && skiff_responder_has_gap(&link->transport) &&
		    (cpu->train.route ? cpu->train.frame_bytes : features))
			skiff_responder_add_gaps(&link->transport, span, cpu->gaps);
		add_span(&cpu->train, link, route, span, features);
	}
}

/* Returns whether the responder should ask for another turn at the host's queue at once. */
static noinline bool take_response_turn(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_txq_sender *sender = &link->wire->responses;
	struct skiff_transport *transport = &link->transport;
	bool small = skiff_responder_next_bytes(transport) <= 1U << skiff_mtu_shift(transport),
	     more;
	struct skiff_txq *txq = &link->wire->peer->txq;
	int *budget = &cpu->run.response_budget;
	int room = skiff_txq_admit(txq, sender, small), rest;

	if (!room)
		return false;
	rest = hold_back(budget, room);
	cpu->run.response_burst = room;
	skiff_train_charge(&cpu->train, txq, sender);
	add_responses(cpu, link);
	*budget += rest;

	/* Small responses gather in one train, but the queue must learn of them in time. */
	more = skiff_responder_owes_response(transport);
	if (more || sender->waits || cpu->train.bytes > room / 2)
		skiff_train_end(&cpu->train);
	skiff_txq_leave(txq, sender, more && rest && room > 1);
	return more;
}

/* A short cut past add_responses(), for a plain ACK with nothing before it. Returns if it was. */
static inline bool send_lone_ack(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_route *route = &link->wire->response_route;
	u8 features = link->wire->framed ? skiff_link_features(link) : 0;

	if (!features || cpu->train.route || !skiff_responder_owes_only_ack(&link->transport))
		return false;
	skiff_route_resolve(route, link->nic, &link->path);
	if (!may_send_short(link, route) ||
	    !skiff_responder_take_ack(&link->transport, &cpu->response))
		return false;
	send_short(&cpu->train, link, route, NULL, &cpu->response, features);
	return true;
}

/*
 * Sends what the responder owes; the caller ends the train. An ACK waits for the host's queue only
 * behind a response. A response that the host refuses is lost, and the requester asks again.
 */
void skiff_wire_respond(struct skiff_cpu *cpu, struct skiff_link *link)
{
	lockdep_assert_held(&link->responder_lock);
	if (likely(send_lone_ack(cpu, link)))
		return;
	if (!skiff_responder_owes_response(&link->transport)) {
		cpu->train.sender = &link->wire->responses;
		add_responses(cpu, link);
		return;
	}
	while (cpu->run.response_budget > 0 && take_response_turn(cpu, link))
		;
}

/*
 * The responder is about to stop for good. A skiff peer has been promised an ACK even for what it
 * has not asked one for, since the program here has seen those messages.
 */
void skiff_wire_acknowledge(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_wire *wire = link->wire;

	lockdep_assert_held(&link->responder_lock);
	if (!wire->framed || !skiff_responder_take_ack(&link->transport, &cpu->response))
		return;
	if (!cpu->train.route)
		skiff_route_resolve(&wire->response_route, link->nic, &link->path);
	add_span(&cpu->train, link, &wire->response_route, &cpu->response,
		 skiff_link_features(link));
	skiff_train_end(&cpu->train);
}

/* Whether the requester's newest packets are still in a queue of this host, and so not lost. */
bool skiff_wire_still_queued(struct skiff_link *link)
{
	const struct skiff_wire *wire = link->wire;
	struct dst_entry *dst;

	if (!link->on_wire || !skiff_txq_holds(&wire->peer->txq, wire->newest_mark) ||
	    skiff_txq_is_stuck(&wire->peer->txq) ||
	    time_after(jiffies, wire->marked_at + nsecs_to_jiffies(SKIFF_TXQ_STUCK_NS)))
		return false;
	/* If it is the next hop that they wait for, the peer is as good as silent. */
	dst = skiff_route_to_wire(&link->request_route, link->nic, &link->path);
	return dst && skiff_has_next_hop(dst, &link->path);
}
