// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The responder's sending side. It keeps each READ or atomic request in a ring of responder
 * resources, and sends their responses and every ACK and NAK in PSN order. Here FLUSH and ATOMIC
 * WRITE count as atomics, since they too get a response of their own.
 */

#include "proto/private.h"

/* Whether one more READ or atomic request would stay within max_dest_rd_atomic. */
bool skiff_resource_is_free(const struct skiff_responder *responder)
{
	u8 limit = max_t(u8, responder->max_rd_atomic, 1);

	return responder->resources_kept < limit ||
	       skiff_resource_at(responder, responder->resource_tail - limit)->answered;
}

/*
 * Frees the slot at the tail of the ring. Its old request has been answered, so it can go even if a
 * stale duplicate has made it due again.
 */
static void evict_oldest(struct skiff_responder *responder)
{
	responder->resources_kept = min(responder->resources_kept, responder->resource_mask);
	if (responder->resource_tail - responder->resource_next > responder->resource_mask)
		responder->resource_next++;
}

/* Sets the resource up to send the response that @span asks for. */
static void make_due(struct skiff_resp_resource *resource, const struct skiff_span *span, u32 rkey)
{
	resource->psn = span->psn;
	resource->due = true;
	resource->page_wait = false;
	resource->srqn = span->srqn;
	if (span->op == SKIFF_OP_READ) {
		resource->first = true;
		resource->iova = span->iova;
		resource->rkey = rkey;
		resource->length = span->extent;
	}
}

/* Executes the READ or atomic request that is expected next, and gives it a resource. */
void skiff_accept_rd_atomic(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_resp_resource resource = {
		.first_psn = responder->psn,
		.packets = 1,
		.op = span->op,
	};
	enum skiff_cause cause = SKIFF_CAUSE_TOO_MANY_READS;

	span->rkey = skiff_real_key(transport, span->rkey);
	if (skiff_resource_is_free(responder))
		cause = skiff_operations[span->op].execute(transport, span, &resource);
	if (cause) {
		skiff_responder_reject(transport, span->op, cause);
		return;
	}
	if (!resource.unobserved)
		skiff_observe_access(transport, skiff_observed_op(span->op, resource.length),
				     resource.extent, span->rkey);
	make_due(&resource, span, span->rkey);
	resource.msn = ++responder->msn;

	evict_oldest(responder);
	*skiff_resource_at(responder, responder->resource_tail++) = resource;
	responder->resources_kept++;
	responder->psn += resource.packets;
	responder->progress = 0;
	/* The response acknowledges all earlier requests, so they need no ACK of their own. */
	responder->syndrome = 0;
	responder->acked_psn = responder->psn;
}

/* The buffers for results follow the ring of resources, in the same allocation and order. */
static u8 *results_at(const struct skiff_responder *responder, u32 index)
{
	return (u8 *)&responder->resources[responder->resource_mask + 1] +
	       (index & responder->resource_mask) * responder->result_bytes;
}

/*
 * For an operation's execute(): returns the buffer for what its response is to carry. Sets @done to
 * what it passed to skiff_responder_suspend() when it last tried this request, or to 0.
 */
u8 *skiff_responder_results(const struct skiff_transport *transport, u32 *done)
{
	*done = transport->responder.progress;
	return results_at(&transport->responder, transport->responder.resource_tail);
}

/*
 * For an execute() that is about to return SKIFF_CAUSE_LATER, and will go on from @done when the
 * request comes again. Its results so far have overwritten those of the oldest resource.
 */
void skiff_responder_suspend(struct skiff_transport *transport, u32 done)
{
	transport->responder.progress = done;
	evict_oldest(&transport->responder);
}

/* A respond() for an operation that has left @resource->length bytes of results. */
bool skiff_respond_with_results(struct skiff_transport *transport, struct skiff_run *run,
				struct skiff_resp_resource *resource, struct skiff_span *span)
{
	const struct skiff_responder *responder = &transport->responder;

	span->length = resource->length;
	skiff_cursor_init(&span->payload, results_at(responder, responder->resource_next),
			  resource->length);
	return true;
}

/*
 * The peer asks again for a part of a READ whose response is still being sent. It still expects the
 * rest, so the response goes back to that part and continues from there to the end.
 */
static void restart_read(const struct skiff_transport *transport,
			 struct skiff_resp_resource *resource, const struct skiff_span *span)
{
	s32 packets = skiff_psn_distance(resource->psn, span->psn);

	if (packets <= 0)
		return;
	resource->first = true;
	resource->psn -= packets;
	resource->iova -= (u32)packets << transport->mtu_shift;
	resource->length += (u32)packets << transport->mtu_shift;
}

/*
 * Handles a duplicate READ or atomic request. A READ is executed again, from the PSN that it names.
 * An atomic must not be, so its saved response is sent. One that fits no resource is ignored.
 */
void skiff_repeat_rd_atomic(struct skiff_transport *transport, const struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 packets = span->op == SKIFF_OP_READ ? skiff_packets(transport, span->extent) : 1;

	for (u32 age = 1; age <= responder->resources_kept; age++) {
		u32 index = responder->resource_tail - age;
		struct skiff_resp_resource *resource = skiff_resource_at(responder, index);
		u32 skipped = (span->psn - resource->first_psn) & SKIFF_PSN_MASK;

		if (skipped >= resource->packets)
			continue;
		if (resource->op != span->op || packets > resource->packets - skipped)
			return;
		if (span->op == SKIFF_OP_READ && !(responder->access & IB_ACCESS_REMOTE_READ)) {
			skiff_drop(transport, SKIFF_DROP_NO_ACCESS, 1);
			return;
		}
		if (span->op == SKIFF_OP_READ && resource->due && !resource->answered)
			restart_read(transport, resource, span);
		else
			make_due(resource, span, skiff_real_key(transport, span->rkey));
		if (age > responder->resource_tail - responder->resource_next)
			responder->resource_next = index;
		return;
	}
}

/*
 * Retries the datagrams and responses that wait for pages. Any that still lack them wait again.
 * Call it at the start of each run that no packet has caused.
 */
void skiff_responder_resume(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_responder *responder = &transport->responder;

	if (likely(!responder->page_wait))
		return;
	responder->page_wait = false;
	if (transport->service == SKIFF_UD)
		skiff_place_kept_datagrams(transport, run);
	if (!skiff_state_receives(skiff_state(transport)))
		return;
	for (u32 age = 1; age <= responder->resources_kept; age++) {
		struct skiff_resp_resource *resource =
			skiff_resource_at(responder, responder->resource_tail - age);

		if (!resource->page_wait)
			continue;
		resource->page_wait = false;
		resource->due = true;
		if (age > responder->resource_tail - responder->resource_next)
			responder->resource_next = responder->resource_tail - age;
	}
}

/*
 * Tells the observer of a READ that has been answered. That has to wait for the call after the one
 * that handed out its last span, because until then the caller may still be reading the memory.
 */
static void observe_answered(struct skiff_observer *observer, struct skiff_resp_resource *resource)
{
	if (!observer || !resource->unobserved || !resource->answered)
		return;
	resource->unobserved = false;
	observer->succeeded(observer, SKIFF_RESPONDER, resource->op, !resource->continued,
			    resource->extent, resource->rkey);
}

static noinline bool next_response(struct skiff_transport *transport, struct skiff_run *run,
				   struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	for (; responder->resource_next != responder->resource_tail; responder->resource_next++) {
		struct skiff_resp_resource *resource =
			skiff_resource_at(responder, responder->resource_next);
		const struct skiff_operation *operation = &skiff_operations[resource->op];

		if (!resource->due) {
			observe_answered(transport->observer, resource);
			continue;
		}
		if (run->response_budget <= 0)
			return false;

		if (responder->source->find_pd)
			skiff_responder_select_srq(transport, resource->srqn);
		skiff_span_begin(transport, span, operation->response, resource->psn);
		span->syndrome = SKIFF_ACK;
		span->msn = resource->msn;
		span->original = resource->original;
		if (operation->respond && !operation->respond(transport, run, resource, span)) {
			if (resource->due)
				return false;
			if (!responder->failed || resource->answered)
				continue;
			/* The NAK for this one takes the place of all later responses. */
			responder->resource_next = responder->resource_tail;
			return false;
		}
		if (span->flags & SKIFF_LAST) {
			resource->due = false;
			resource->answered = true;
		}
		run->response_budget -= SKIFF_SPAN_COST + span->length;
		return true;
	}
	return false;
}

/* For a responder that owes a response: at most how many bytes that still has to carry. */
u32 skiff_responder_next_bytes(const struct skiff_transport *transport)
{
	const struct skiff_resp_resource *resource =
		skiff_resource_at(&transport->responder, transport->responder.resource_next);

	return resource->op == SKIFF_OP_FLUSH ? 0 : resource->length;
}

static inline void make_ack(struct skiff_transport *transport, struct skiff_span *span, u32 psn)
{
	struct skiff_responder *responder = &transport->responder;

	skiff_span_begin(transport, span, SKIFF_OP_ACK, psn);
	span->syndrome = responder->syndrome;
	span->msn = responder->msn;
	responder->acked_psn = psn + (responder->syndrome == SKIFF_ACK);
	responder->syndrome = 0;
	skiff_stat_add(transport->stats, SKIFF_SENT_ACKS, 1);
}

/*
 * Hands out the next response, ACK or NAK to send. The caller must be done with the span before it
 * calls again, and must go on until the result is false. If skiff_responder_owes() is still true
 * then, the budget has run out.
 */
bool skiff_responder_next(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 psn = responder->psn;

	skiff_close_remote(&responder->in_use);
	if (responder->resource_next != responder->resource_tail) {
		if (next_response(transport, run, span))
			return true;
		if (responder->resource_next != responder->resource_tail)
			return false;
	}
	if (!responder->syndrome)
		return false;

	if (likely(responder->syndrome == SKIFF_ACK)) {
		psn--;
	} else if (responder->syndrome == SKIFF_ACK_DUPLICATE) {
		psn = responder->answer_psn;
		responder->syndrome = SKIFF_ACK;
	} else if (responder->failed) {
		psn = responder->answer_psn;
	}
	make_ack(transport, span, psn);
	return true;
}

/*
 * Hands out an ACK of all that has been executed, whether or not that has asked for one. Returns
 * false if the peer knows already, or if anything else is to be said first.
 */
bool skiff_responder_take_ack(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	if (responder->syndrome ? responder->syndrome != SKIFF_ACK :
				  !skiff_psn_distance(responder->psn, responder->acked_psn))
		return false;
	if (responder->failed || skiff_responder_owes_response(transport))
		return false;
	responder->syndrome = SKIFF_ACK;
	make_ack(transport, span, responder->psn - 1);
	return true;
}

/* A packet from the peer had an ECN mark. Returns whether @span is now a CNP to send back. */
bool skiff_responder_congested(struct skiff_transport *transport, struct skiff_span *span)
{
	if (!skiff_is_reliable(transport) || !skiff_state_receives(skiff_state(transport)))
		return false;
	skiff_span_begin(transport, span, SKIFF_OP_CNP, 0);
	span->service = SKIFF_RC;
	skiff_stat_add(transport->stats, SKIFF_SENT_CNPS, 1);
	return true;
}
