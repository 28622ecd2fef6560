// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The run loop: one budgeted run of a QP's requester, its responder, or both. */

#include "sched/sched.h"

/* Takes requests from the send queue, sends or flushes them, and completes those that are done. */
void skiff_run_requester(struct skiff_cpu *cpu, struct skiff_qp *qp, int budget)
{
	struct skiff_transport *transport = &qp->link.transport;
	struct skiff_run *run = &cpu->run;
	bool more, stuck;
	u64 wait_until;

	skiff_assert_read_locked();
	lockdep_assert_held(&qp->link.requester_lock);
	run->request_budget = budget;
	run->drained = 0;
	if (skiff_state(transport) < IB_QPS_RTS)
		return;
	wait_until = skiff_requester_was_reset(transport) ? skiff_requester_time_wait(transport) :
							    0;
	if (wait_until) {
		skiff_timer_start(qp, wait_until, 0);
		return;
	}

	do {
		bool flushing;

		more = skiff_sq_fetch(qp);
		flushing = skiff_state(transport) >= IB_QPS_SQE;
		if (unlikely(flushing)) {
			skiff_sq_publish_flags(qp);
			skiff_requester_flush(transport, run);
		} else if (skiff_requester_pending(transport)) {
			skiff_link_send(cpu, &qp->link);
		}
		skiff_sq_complete(qp);
		stuck = flushing ? skiff_requester_outstanding(transport) :
				   skiff_requester_pending(transport);
	} while (more && !stuck && run->request_budget > 0);
	skiff_link_end_send(cpu, &qp->link);

	if (skiff_requester_drained(transport))
		skiff_cb_event(transport, IB_EVENT_SQ_DRAINED);
	qp->credit = run->request_budget;
	/* If it has budget left, it waits for an ACK, for room or for the timer, which wake it. */
	if (run->request_budget <= 0 && (more || stuck))
		skiff_defer_to_worker(&qp->link.deferred);
	if (skiff_requester_has_deadline(transport) &&
	    !(qp->timer_expiry && skiff_requester_keeps_deadline(transport)))
		skiff_timer_update(qp);
}

/* Returns false if the budget has run out first. */
static bool flush_receives(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	skiff_rq_publish_flags(qp);
	skiff_responder_flush(&qp->link.transport);
	skiff_wire_acknowledge(cpu, &qp->link);
	if (skiff_qp_has_rq(qp))
		return skiff_rq_flush(qp, &cpu->run.response_budget);
	/* An internal WQE may still hold a receive of the SRQ. A run follows its completion. */
	if (qp->ib.srq && !qp->last_wqe_reached && skiff_internal_is_idle(qp)) {
		qp->last_wqe_reached = true;
		skiff_cb_event(&qp->link.transport, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	return true;
}

/* Sends what the responder owes, and flushes a failed one. The caller has set the budget. */
void skiff_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->link.transport;
	bool done = skiff_state(transport) != IB_QPS_ERR || flush_receives(cpu, qp);

	lockdep_assert_held(&qp->link.responder_lock);
	if (qp->held_ack.deadline)
		skiff_ack_release(qp);
	skiff_link_respond(cpu, &qp->link);
	skiff_link_end_responses(cpu, &qp->link);
	/* With budget left it is waiting for the host's queue, which will wake it. */
	if (!done || (skiff_responder_owes(transport) && cpu->run.response_budget <= 0))
		skiff_defer_to_worker(&qp->link.deferred);
}

void skiff_lock_and_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	cpu->run.response_budget = SKIFF_RUN_BUDGET;
	spin_lock(&qp->link.responder_lock);
	skiff_responder_resume(&qp->link.transport, &cpu->run);
	skiff_run_responder(cpu, qp);
	spin_unlock(&qp->link.responder_lock);
}

/* Returns the cost. skiff_run_deferred() says what @in_softirq means, and must follow. */
int skiff_run_both(struct skiff_qp *qp, bool in_softirq)
{
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	u64 ooo_expiry;
	int budget;

	spin_lock(&qp->link.requester_lock);
	budget = in_softirq ? max(qp->credit, 0) : SKIFF_RUN_BUDGET;
	skiff_run_requester(cpu, qp, budget);
	ooo_expiry = skiff_ooo_expiry(&qp->link.transport);
	if (unlikely(ooo_expiry))
		skiff_timer_start(qp, ooo_expiry, 0);
	spin_unlock(&qp->link.requester_lock);

	skiff_lock_and_run_responder(cpu, qp);
	return budget + SKIFF_RUN_BUDGET - cpu->run.request_budget - cpu->run.response_budget;
}

/* Runs both halves and whatever that sets off, and returns the cost. */
int skiff_qp_run(struct skiff_qp *qp)
{
	int cost;

	if (qp->context)
		skiff_doorbell_answer(qp->context, qp->doorbell);
	cost = skiff_run_both(qp, false);
	return cost + skiff_run_deferred(SKIFF_RUN_BUDGET, false);
}

/* Returns whether the ACK that was held has yet to be sent. Most often a reply has carried it. */
static bool end_hold(struct skiff_qp *qp)
{
	bool owes;

	spin_lock(&qp->link.responder_lock);
	if (qp->held_ack.deadline)
		skiff_ack_release(qp);
	owes = skiff_responder_owes(&qp->link.transport);
	spin_unlock(&qp->link.responder_lock);
	return owes;
}

/*
 * The client has posted. @burst says that it is likely to go on. Returns whether a burst is on, and
 * skiff_qp_end_kick() must then follow in another read-side section.
 */
bool skiff_qp_kick(struct skiff_qp *qp, bool burst)
{
	bool rung = qp->context && skiff_doorbell_answer(qp->context, qp->doorbell);
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	u32 next;

	spin_lock(&qp->link.requester_lock);
	next = qp->sq.next;
	burst = burst && skiff_burst_start(qp);
	cpu->run.ack_can_wait = burst;
	skiff_run_requester(cpu, qp, SKIFF_RUN_BUDGET);
	cpu->run.ack_can_wait = false;
	if (qp->sq.next - next > 1)
		qp->burst.paid_off = true;
	spin_unlock(&qp->link.requester_lock);

	/* The bell may have been rung for the responder. */
	if (rung || skiff_qp_state(qp) == IB_QPS_ERR ||
	    (READ_ONCE(qp->held_ack.deadline) && end_hold(qp)))
		skiff_lock_and_run_responder(cpu, qp);
	skiff_run_deferred(SKIFF_RUN_BUDGET, false);
	return burst;
}
