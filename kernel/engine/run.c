// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One turn of a QP. */

#include "engine/doorbell.h"
#include "engine/engine.h"
#include "engine/feed.h"
#include "engine/peer.h"

void skiff_publish_send_flags(struct skiff_qp *qp)
{
	u32 flags = qp->burst.deadline ? SKIFF_RING_WATCHED : 0;

	lockdep_assert_held(&qp->requester_lock);
	if (skiff_state(&qp->transport) >= IB_QPS_RTS)
		flags |= SKIFF_RING_OPEN;
	WRITE_ONCE(qp->send_ring.header->flags, flags);
}

void skiff_publish_recv_flags(struct skiff_qp *qp)
{
	enum ib_qp_state state = skiff_state(&qp->transport);
	u32 flags = state == IB_QPS_RESET ? 0 : SKIFF_RING_OPEN;

	lockdep_assert_held(&qp->responder_lock);
	if (!skiff_qp_has_recv_queue(qp))
		return;
	/* Either the client that posts sees the flag and kicks, or the flush sees the post. */
	smp_store_mb(qp->recv_queue.ring.header->flags,
		     flags | (state == IB_QPS_ERR ? SKIFF_RING_FLUSHING : 0));
}

/* Returns whether the ring has more. */
static bool fetch(struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->transport;
	struct skiff_requester *requester = &transport->requester;
	u32 posted = skiff_ring_client_index(&qp->send_ring) - requester->tail;

	if (!posted)
		return false;
	if (posted > skiff_ring_depth(&qp->send_ring) - (requester->tail - requester->head)) {
		skiff_transport_abort(transport, SKIFF_CAUSE_SEND_RING);
		return false;
	}
	for (; posted && requester->tail - requester->next < SKIFF_FETCH_BATCH; posted--) {
		skiff_requester_post(transport, skiff_ring_entry(&qp->send_ring, requester->tail));
		skiff_inject_failure(qp);
	}
	return posted;
}

void skiff_run_requester(struct skiff_cpu *cpu, struct skiff_qp *qp, int budget)
{
	struct skiff_transport *transport = &qp->transport;
	struct skiff_requester *requester = &transport->requester;
	struct skiff_turn *turn = &cpu->turn;
	bool more, stalled;

	lockdep_assert_held(&qp->requester_lock);
	turn->request_budget = budget;
	if (skiff_state(transport) < IB_QPS_RTS ||
	    (unlikely(requester->quiet) && skiff_timer_await_quiet(qp)))
		return;

	cpu->wire_used = false;
	do {
		more = unlikely(qp->fed) ? skiff_feed_fetch(qp) : fetch(qp);
		if (unlikely(skiff_state(transport) >= IB_QPS_SQE)) {
			skiff_publish_send_flags(qp);
			skiff_requester_flush(transport, turn);
			stalled = requester->head != requester->tail;
		} else {
			if (transport->service == SKIFF_UD)
				skiff_send_datagrams(cpu, qp);
			else
				skiff_send_requests(cpu, qp);
			stalled = skiff_requester_pending(transport);
		}
	} while (more && !stalled && turn->request_budget > 0);

	if (qp->on_wire && (!cpu->wire_used || unlikely(skiff_state(transport) >= IB_QPS_SQE)))
		skiff_leave_wire(qp);
	qp->credit = turn->request_budget;
	if (turn->request_budget <= 0 && (more || stalled))
		skiff_qp_defer(qp);
	if (skiff_requester_has_deadline(transport))
		skiff_timer_update(qp);
}

static bool flush_receives(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	skiff_publish_recv_flags(qp);
	if (!skiff_responder_flush(&qp->transport, &cpu->turn, skiff_qp_has_recv_queue(qp)))
		return false;
	/* A rendezvous gives its buffer back in the requester's flush, and a turn follows that. */
	if (qp->ib.srq && !qp->transport.responder.drained &&
	    (!qp->fed || skiff_feed_is_idle(qp))) {
		qp->transport.responder.drained = true;
		skiff_host_event(&qp->transport, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	return true;
}

/* Finishes what arrivals have left: answers that are owed, and flushing. */
void skiff_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->transport;
	bool done = skiff_state(transport) != IB_QPS_ERR || flush_receives(cpu, qp);

	if (skiff_responder_owes(transport))
		skiff_send_replies(cpu, qp);
	skiff_train_end(&cpu->train);
	/* With budget left it is waiting for the host's queue, which will wake it. */
	if (!done || (skiff_responder_owes(transport) && cpu->turn.reply_budget <= 0))
		skiff_qp_defer(qp);
}

static void run_responder_turn(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	cpu->turn.reply_budget = SKIFF_TURN_BUDGET;
	spin_lock(&qp->responder_lock);
	if (unlikely(qp->transport.responder.stalled))
		skiff_responder_resume(&qp->transport, &cpu->turn);
	skiff_run_responder(cpu, qp);
	/* What it was waiting to send may have been flushed meanwhile. */
	if (unlikely(skiff_qp_recovery(qp)->replies.waits) &&
	    !skiff_responder_owes_reply(&qp->transport))
		skiff_txq_leave(skiff_qp_txq(qp), &skiff_qp_recovery(qp)->replies, false);
	spin_unlock(&qp->responder_lock);
}

int skiff_run_both(struct skiff_cpu *cpu, struct skiff_qp *qp, bool on_credit)
{
	int budget;

	spin_lock(&qp->requester_lock);
	budget = on_credit ? max(qp->credit, 0) : SKIFF_TURN_BUDGET;
	skiff_run_requester(cpu, qp, budget);
	skiff_timer_watch_early(qp);
	spin_unlock(&qp->requester_lock);
	run_responder_turn(cpu, qp);
	return budget + SKIFF_TURN_BUDGET - cpu->turn.request_budget - cpu->turn.reply_budget;
}

/* Returns what the turn cost. */
int skiff_qp_run(struct skiff_qp *qp)
{
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	int cost;

	if (qp->context)
		skiff_doorbell_answer(qp->context, qp->doorbell);
	cost = skiff_run_both(cpu, qp, false);
	return cost + skiff_revisit(cpu);
}

/* The client has posted. @burst says that it is likely to go on. */
void skiff_qp_kick(struct skiff_qp *qp, bool burst)
{
	bool rung = qp->context && skiff_doorbell_answer(qp->context, qp->doorbell);
	struct skiff_requester *requester = &qp->transport.requester;
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	u32 tail;

	spin_lock(&qp->requester_lock);
	tail = requester->tail;
	if (burst)
		requester->ack_can_wait = skiff_burst_watch(qp);
	skiff_run_requester(cpu, qp, SKIFF_TURN_BUDGET);
	requester->ack_can_wait = false;
	if (requester->tail - tail > 1)
		qp->burst.paid_off = true;
	spin_unlock(&qp->requester_lock);

	/* The bell may have been rung for the responder. */
	if (rung || skiff_state(&qp->transport) == IB_QPS_ERR)
		run_responder_turn(cpu, qp);
	skiff_revisit(cpu);
}
