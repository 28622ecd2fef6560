// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives spans from the wire to their QPs, in the softirq that brought them. */

#include "sched/sched.h"

static void drop(const struct skiff_arrival *arrival, const struct skiff_span *span,
		 const struct skiff_span *end, enum skiff_stat reason)
{
	for (; span < end; span++)
		skiff_stat_drop(arrival->local->nic->stats, span->dest_qpn, reason, span->packets);
}

static void receive_requests(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_span *span,
			     struct skiff_span *end)
{
	for (; span < end; span++) {
		skiff_responder_receive(&qp->link.transport, &cpu->run, span);
		/* ACKs wait for the end of the train, but a response frees a resource. */
		if (skiff_op_awaits_response(span->op))
			skiff_link_respond(cpu, &qp->link);
	}
	skiff_run_responder(cpu, qp);
}

static void receive_responses(struct skiff_cpu *cpu, struct skiff_qp *qp, struct skiff_span *span,
			      struct skiff_span *end)
{
	for (; span < end; span++)
		skiff_requester_receive(&qp->link.transport, &cpu->run, span);
	skiff_sq_complete(qp);
	skiff_link_expect_feedback(&qp->link);
	/* With a fresh budget each, ACKs would beget ACKs and keep us in softirq. */
	skiff_run_requester(cpu, qp, qp->credit);
}

/* Takes the spans that are for the same half of the same QP, and returns the one after. */
static struct skiff_span *receive_group(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
					struct skiff_span *first, struct skiff_span *last)
{
	bool responses = skiff_op_is_response(first->op);
	struct skiff_span *end = first;
	struct skiff_qp *qp;
	u32 packets = 0;

	do {
		packets += end++->packets;
	} while (end < last && end->dest_qpn == first->dest_qpn && end->service == first->service &&
		 skiff_op_is_response(end->op) == responses);
	skiff_stat_add(arrival->local->nic->stats, SKIFF_RCVD_PKTS, packets);

	qp = skiff_qp_find(arrival->local->nic, first->dest_qpn);
	if (unlikely(arrival->congested) && qp)
		skiff_link_congested(cpu, &qp->link, arrival, first);
	if (!qp) {
		drop(arrival, first, end, SKIFF_DROP_NO_QP);
	} else if (!skiff_span_has_service(&qp->link.transport, first)) {
		drop(arrival, first, end, SKIFF_DROP_MALFORMED);
	} else if (first->service == SKIFF_UD) {
		skiff_receive_datagrams(cpu, &qp->link, arrival, first, end);
	} else {
		spinlock_t *lock = responses ? &qp->link.requester_lock : &qp->link.responder_lock;

		spin_lock(lock);
		if (!skiff_link_hears(&qp->link, arrival->local, &arrival->source))
			drop(arrival, first, end, SKIFF_DROP_WRONG_PEER);
		else if (responses)
			receive_responses(cpu, qp, first, end);
		else
			receive_requests(cpu, qp, first, end);
		spin_unlock(lock);
	}
	return end;
}

void skiff_arrive(struct skiff_arrival *arrival)
{
	struct skiff_span *span = arrival->spans, *end = span + arrival->count;
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);

	if (!arrival->continued)
		cpu->run.response_budget = SKIFF_RUN_BUDGET;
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
