/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the requester's files share. */
#ifndef SKIFF_TRANSPORT_REQUESTER_H
#define SKIFF_TRANSPORT_REQUESTER_H

#include "transport/tally.h"

static inline struct skiff_request *skiff_request_at(const struct skiff_requester *requester,
						     u32 index)
{
	return requester->queue + (size_t)(index & requester->mask) * requester->stride;
}

static inline u32 skiff_request_end(const struct skiff_request *request)
{
	return request->first_psn + request->packets;
}

static inline struct skiff_typed skiff_request_typed(const struct skiff_request *request)
{
	const struct skiff_wqe_remote *remote = &request->wqe.remote;

	return (struct skiff_typed){ remote->typed.op, remote->typed.type, remote->typed.flags,
				     remote->typed.reserved };
}

/* The bytes that a typed atomic works on. */
static inline u32 skiff_typed_extent(const struct skiff_request *request)
{
	struct skiff_typed typed = skiff_request_typed(request);

	return request->wqe.elements * skiff_atomic_size(typed.op, typed.type);
}

static inline bool skiff_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* How many packets make a piece of a READ at @psn, which is in flight or the next to be sent. */
static inline u32 skiff_read_chunk(const struct skiff_transport *transport, u32 psn)
{
	const struct skiff_read_cuts *cuts = &transport->recovery->read_cuts;

	return 1U << (skiff_before(psn, cuts->psn) ? cuts->before : cuts->after);
}

/* Where the piece of @request that holds @psn ends. */
static inline u32 skiff_read_chunk_end(const struct skiff_transport *transport,
				       const struct skiff_request *request, u32 psn)
{
	u32 chunk = skiff_read_chunk(transport, psn);

	return request->first_psn +
	       min(((psn - request->first_psn) | (chunk - 1)) + 1, request->packets);
}

void skiff_request_report(struct skiff_transport *transport, const struct skiff_request *request,
			  enum ib_wc_status status);
bool skiff_request_account(struct skiff_transport *transport, const struct skiff_request *request,
			   enum ib_wc_status status);
bool skiff_request_execute(struct skiff_transport *transport, struct skiff_request *request);
void skiff_requester_retire(struct skiff_transport *transport);

static inline void skiff_note_retry(struct skiff_transport *transport, enum skiff_counter reason,
				    u32 *total)
{
	++*total;
	skiff_count(transport->counters, reason, 1);
	trace_skiff_retry(transport->counters, transport->scope.qpn, reason,
			  transport->requester.acked_psn);
}

/* Opens a request's own data. */
static __always_inline bool skiff_request_open(struct skiff_transport *transport,
					       struct skiff_turn *turn,
					       const struct skiff_request *request, u32 offset,
					       u32 length, struct skiff_cursor *payload)
{
	const struct skiff_send_wqe *wqe = &request->wqe;

	if (wqe->flags & SKIFF_WR_INLINE) {
		skiff_cursor_init(payload, (u8 *)wqe->sge + offset, length);
		return true;
	}
	return skiff_open_local(&transport->scope, wqe->sge, offset, length, 0, payload,
				turn->source);
}

/* Whoever sees the oldest request's completion must find its ring entry free. */
static inline void skiff_requester_release(struct skiff_requester *requester)
{
	/* Pairs with the poster's acquire. */
	smp_store_release(requester->released, ++requester->head);
}

/* @request is the oldest, and has been sent. */
static inline void skiff_requester_succeed(struct skiff_transport *transport,
					   const struct skiff_request *request)
{
	struct skiff_requester *requester = &transport->requester;
	bool signaled = requester->signal_all || (request->wqe.flags & SKIFF_WR_SIGNALED);

	skiff_requester_release(requester);
	if (!signaled && !request->not_posted)
		/* Pairs with the poster's acquire. Only the client relies on the sum. */
		smp_store_release(requester->unreported, READ_ONCE(*requester->unreported) + 1);
	if (request->op == SKIFF_OP_SEND)
		skiff_count(transport->counters, SKIFF_RDMA_SENDS, 1);
	if (unlikely(transport->extras) && skiff_request_account(transport, request, IB_WC_SUCCESS))
		return;
	if (signaled)
		skiff_request_report(transport, request, IB_WC_SUCCESS);
}

#endif
