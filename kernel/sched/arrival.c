// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives spans from the wire to their QPs, in the softirq that brought them. */

#include "sched/sched.h"

static void drop(const struct skiff_arrival *arrival, const struct skiff_span *span,
		 const struct skiff_span *end, enum skiff_stat reason)
{
	for (; span < end; span++)
		skiff_stat_drop(arrival->local->nic->stats, span->dest_qpn, reason, span->packets);
}

/* Whether skiff_run_responder() would do anything, now that requests have been executed. */
static bool has_work(const struct skiff_cpu *cpu, const struct skiff_qp *qp)
{
	return skiff_responder_owes(&qp->link.transport) || cpu->train.route || cpu->train.sender ||
	       qp->held_ack.deadline || qp->link.wire->responses.waits ||
	       skiff_qp_state(qp) == IB_QPS_ERR;
}

static void receive_requests(struct skiff_cpu *cpu, struct skiff_qp *qp,
			     const struct skiff_arrival *arrival, struct skiff_span *span,
			     struct skiff_span *end)
{
	struct skiff_link *link = &qp->link;
	bool may_hold = arrival->format && (span->flags & SKIFF_ACK_REQUEST) &&
			skiff_ack_may_hold(qp, span, end);

	skiff_link_note_requests(link, arrival);
	for (; span < end; span++) {
		if (arrival->format)
			skiff_receive_framed(&link->transport, &cpu->run, span, false);
		else
			skiff_responder_receive(&link->transport, &cpu->run, span);
		/* ACKs wait for the end of the train, but a response frees a resource. */
		if (skiff_op_awaits_response(span->op))
			skiff_link_respond(cpu, link);
	}
	if (has_work(cpu, qp) && !(may_hold && skiff_ack_hold(qp)))
		skiff_run_responder(cpu, qp);
	if (arrival->format)
		WRITE_ONCE(link->wire->unanswered, true);
	/* A peer that sends RoCE may have given up greeting us while frames were off here. */
	if (arrival->format ? skiff_greeting_is_due(link) : skiff_features_changed(link))
		skiff_greet(cpu, link);
}

static void receive_responses(struct skiff_cpu *cpu, struct skiff_qp *qp,
			      const struct skiff_arrival *arrival, struct skiff_span *span,
			      struct skiff_span *end)
{
	struct skiff_transport *transport = &qp->link.transport;
	u32 acked_psn = skiff_requester_acked_psn(transport);

	for (; span < end; span++) {
		if (arrival->format)
			skiff_receive_framed(transport, &cpu->run, span, true);
		else
			skiff_requester_receive(transport, &cpu->run, span);
	}
	if (unlikely(qp->link.wire->silent) && acked_psn != skiff_requester_acked_psn(transport))
		skiff_link_end_silence(&qp->link, arrival);
	skiff_sq_complete(qp);
	skiff_link_expect_feedback(&qp->link);
	/* With a fresh budget each, ACKs would beget ACKs and keep us in softirq. */
	skiff_run_requester(cpu, qp, qp->credit);
}

/* QP 1 gets what is not a greeting, unless it has come in a frame. */
static noinline void receive_mads(struct skiff_cpu *cpu, struct skiff_qp *qp,
				  const struct skiff_arrival *arrival, struct skiff_span *span,
				  struct skiff_span *end)
{
	for (; span < end; span++) {
		if (skiff_greeting_receive(cpu, arrival, span))
			continue;
		if (qp && !arrival->format)
			skiff_receive_datagrams(cpu, &qp->link, arrival, span, span + 1);
		else
			drop(arrival, span, span + 1, qp ? SKIFF_DROP_MALFORMED : SKIFF_DROP_NO_QP);
	}
}

static noinline void refuse_frames(struct skiff_cpu *cpu, struct skiff_link *link,
				   const struct skiff_arrival *arrival, struct skiff_span *span,
				   struct skiff_span *end)
{
	drop(arrival, span, end, SKIFF_DROP_NOT_AGREED);
	spin_lock(&link->responder_lock);
	if (skiff_state_receives(skiff_state(&link->transport)) &&
	    skiff_link_hears(link, arrival->local, &arrival->source))
		skiff_link_refuse_frames(cpu, link);
	spin_unlock(&link->responder_lock);
}

/* Takes the spans that are for the same half of the same QP, and returns the one after. */
static struct skiff_span *receive_group(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
					struct skiff_span *first, struct skiff_span *last)
{
	bool responses = skiff_op_is_response(first->op);
	struct skiff_span *end = first + 1;
	struct skiff_qp *qp;

	while (end < last && end->dest_qpn == first->dest_qpn && end->service == first->service &&
	       skiff_op_is_response(end->op) == responses)
		end++;
	/* Frames have been counted as they were checked. */
	if (!arrival->format)
		for (const struct skiff_span *span = first; span < end; span++)
			skiff_stat_add(arrival->local->nic->stats, SKIFF_RCVD_PKTS, span->packets);

	qp = skiff_qp_find(arrival->local->nic, first->dest_qpn);
	if (unlikely(arrival->congested) && qp)
		skiff_link_congested(cpu, &qp->link, arrival, first);
	if (unlikely(first->service == SKIFF_UD) && first->dest_qpn == SKIFF_GSI_QPN) {
		receive_mads(cpu, qp, arrival, first, end);
	} else if (!qp) {
		drop(arrival, first, end, SKIFF_DROP_NO_QP);
	} else if (!skiff_span_has_service(&qp->link.transport, first)) {
		drop(arrival, first, end, SKIFF_DROP_MALFORMED);
	} else if (first->service == SKIFF_UD) {
		skiff_receive_datagrams(cpu, &qp->link, arrival, first, end);
	} else if (unlikely(arrival->format & ~READ_ONCE(qp->link.nic->features))) {
		refuse_frames(cpu, &qp->link, arrival, first, end);
	} else {
		spinlock_t *lock = responses ? &qp->link.requester_lock : &qp->link.responder_lock;

		spin_lock(lock);
		if (!skiff_link_hears(&qp->link, arrival->local, &arrival->source))
			drop(arrival, first, end, SKIFF_DROP_WRONG_PEER);
		else if (responses)
			receive_responses(cpu, qp, arrival, first, end);
		else
			receive_requests(cpu, qp, arrival, first, end);
		spin_unlock(lock);
		if (!responses)
			skiff_ack_time(qp);
	}
	return end;
}

void skiff_arrive(struct skiff_arrival *arrival)
{
	struct skiff_span *span = arrival->spans, *end = span + arrival->count;
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);

	if (!arrival->continued) {
		cpu->run.response_budget = SKIFF_RUN_BUDGET;
		cpu->run.drained = 0;
	}
	if (!arrival->local) {
		skiff_receive_datagrams(cpu, NULL, arrival, span, end);
	} else if (skiff_nic_is_held_down(arrival->local->nic)) {
		drop(arrival, span, end, SKIFF_FAULT_PORT_DOWN_PKTS);
	} else {
		while (span < end)
			span = receive_group(cpu, arrival, span, end);
	}
	skiff_run_deferred(SKIFF_RUN_BUDGET, true);
}
