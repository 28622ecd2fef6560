// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives spans from the wire to their QPs, in the softirq that brought them. */

#include <net/dsfield.h>

#include "engine/engine.h"
#include "engine/job.h"
#include "engine/multicast.h"
#include "net/receive.h"

/* As NICs space them. */
#define CNP_INTERVAL_NS (50 * NSEC_PER_USEC)

static void drop(const struct skiff_arrival *arrival, const struct skiff_span *span,
		 const struct skiff_span *end, enum skiff_counter reason)
{
	for (; span < end; span++)
		skiff_count_drop(arrival->local->nic->counters, span->dest_qpn, reason,
				 span->packets);
}

static void receive_requests(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
			     struct skiff_qp *qp, struct skiff_span *span, struct skiff_span *end)
{
	spin_lock(&qp->responder_lock);
	if (skiff_qp_hears(qp, arrival->local, &arrival->source)) {
		for (; span < end; span++) {
			skiff_responder_receive(&qp->transport, &cpu->turn, span);
			/* ACKs wait for the end of the train, but a response frees a reply slot. */
			if (skiff_op_awaits_response(span->op) &&
			    skiff_responder_owes(&qp->transport))
				skiff_send_replies(cpu, qp);
		}
		skiff_run_responder(cpu, qp);
	} else {
		drop(arrival, span, end, SKIFF_DROP_WRONG_PEER);
	}
	spin_unlock(&qp->responder_lock);
}

static void receive_responses(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
			      struct skiff_qp *qp, struct skiff_span *span, struct skiff_span *end)
{
	spin_lock(&qp->requester_lock);
	if (skiff_qp_hears(qp, arrival->local, &arrival->source)) {
		for (; span < end; span++)
			skiff_requester_receive(&qp->transport, &cpu->turn, span);
		/* With a fresh budget each, ACKs would beget ACKs and keep us in softirq. */
		skiff_run_requester(cpu, qp, qp->credit);
	} else {
		drop(arrival, span, end, SKIFF_DROP_WRONG_PEER);
	}
	spin_unlock(&qp->requester_lock);
}

static void send_cnp(struct skiff_cpu *cpu, struct skiff_qp *qp)
{
	struct skiff_route *route = &qp->reply_route;
	u64 now = ktime_get_ns();

	skiff_route_resolve(route, &skiff_qp_device(qp)->nic, &qp->path);
	if (now < skiff_qp_recovery(qp)->next_cnp || !route->local ||
	    !skiff_responder_congested(&qp->transport, &cpu->reply))
		return;
	skiff_qp_recovery(qp)->next_cnp = now + CNP_INTERVAL_NS;
	skiff_train_add(&cpu->train, route, &qp->path, &cpu->reply);
	skiff_train_end(&cpu->train);
}

/* A switch has marked the skb. Only data counts, or CNPs would beget each other. */
static noinline void notice_congestion(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
				       struct skiff_qp *qp, const struct skiff_span *span)
{
	if (span->op > SKIFF_OP_READ_RESPONSE || !skiff_is_reliable(&qp->transport))
		return;
	/* Any program can mark its own packets, and must not slow another job by it. */
	if ((span->pkey ^ qp->transport.pkey) & ~SKIFF_PKEY_FULL_MEMBER)
		return;

	spin_lock(&qp->requester_lock);
	spin_lock(&qp->responder_lock);
	if (skiff_qp_hears(qp, arrival->local, &arrival->source)) {
		/* It is the reader that sets the pace of a READ. */
		if (span->op == SKIFF_OP_READ_RESPONSE)
			skiff_requester_congested(&qp->transport);
		send_cnp(cpu, qp);
	}
	spin_unlock(&qp->responder_lock);
	spin_unlock(&qp->requester_lock);
}

static void read_path(const struct skiff_arrival *arrival, struct skiff_path *path)
{
	const struct ipv6hdr *ipv6 = arrival->ip_header;
	const struct iphdr *ipv4 = arrival->ip_header;

	*path = (struct skiff_path){
		.source = arrival->source,
		.destination = arrival->destination,
		.net_cookie = arrival->net_cookie,
		.ifindex = arrival->ifindex,
		.flow_label = arrival->ipv4 ? 0 : ntohl(ip6_flowlabel(ipv6)),
		.traffic_class = arrival->ipv4 ? ipv4->tos : ipv6_get_dsfield(ipv6),
		.hop_limit = arrival->ipv4 ? ipv4->ttl : ipv6->hop_limit,
	};
}

static noinline void receive_datagrams(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
				       struct skiff_qp *qp, struct skiff_span *span,
				       struct skiff_span *end)
{
	struct skiff_path path;

	read_path(arrival, &path);
	for (; span < end; span++) {
		if (qp)
			skiff_receive_datagram(cpu, qp, arrival->local, &path, span);
		else if (span->service == SKIFF_UD && span->dest_qpn == SKIFF_MULTICAST_QPN)
			skiff_multicast_deliver(cpu, &path, span);
		else
			skiff_drop_on_link(path.net_cookie, path.ifindex, SKIFF_DROP_MALFORMED,
					   span->packets);
	}
}

/* Takes the spans that are for the same half of the same QP, and returns the one after. */
static struct skiff_span *receive_run(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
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
	skiff_count(arrival->local->nic->counters, SKIFF_RCVD_PKTS, packets);

	qp = skiff_qp_find(arrival->local->nic, first->dest_qpn);
	if (unlikely(arrival->congested) && qp)
		notice_congestion(cpu, arrival, qp, first);
	if (!qp)
		drop(arrival, first, end, SKIFF_DROP_NO_QP);
	else if (!skiff_span_has_service(&qp->transport, first))
		drop(arrival, first, end, SKIFF_DROP_MALFORMED);
	else if (first->service == SKIFF_UD)
		receive_datagrams(cpu, arrival, qp, first, end);
	else if (responses)
		receive_responses(cpu, arrival, qp, first, end);
	else
		receive_requests(cpu, arrival, qp, first, end);
	return end;
}

void skiff_engine_arrive(struct skiff_arrival *arrival)
{
	struct skiff_span *span = arrival->spans, *end = span + arrival->count;
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);

	if (!arrival->continued)
		cpu->turn.reply_budget = SKIFF_TURN_BUDGET;
	if (!arrival->local) {
		receive_datagrams(cpu, arrival, NULL, span, end);
	} else if (skiff_nic_is_held_down(arrival->local->nic)) {
		drop(arrival, span, end, SKIFF_FAULT_PORT_DOWN_PKTS);
	} else {
		while (span < end)
			span = receive_run(cpu, arrival, span, end);
	}
	skiff_revisit_on_credit(cpu, SKIFF_TURN_BUDGET);
}
