// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Executes a typed atomic: one operation on each element of a vector. */

#include "atomic/apply.h"
#include "transport/paging.h"
#include "transport/responder.h"

/* Races that one request may lose before it lets other work go first. */
#define PATIENCE 256

static enum skiff_cause check_request(struct skiff_transport *transport,
				      const struct skiff_span *span)
{
	struct skiff_typed typed = span->typed;
	u32 size = skiff_atomic_size(typed.op, typed.type);

	if (!transport->responder.keeps_results)
		return SKIFF_CAUSE_NOT_EXTENDED;
	if (!skiff_typed_is_valid(typed))
		return SKIFF_CAUSE_BAD_OPERATION;
	if (span->extent % size ||
	    !skiff_typed_fits(transport, typed, span->extent / size, span->length))
		return SKIFF_CAUSE_BAD_LENGTH;
	if (span->iova % skiff_atomic_alignment(size))
		return SKIFF_CAUSE_MISALIGNED;
	return skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_ATOMIC);
}

/* Results have been written over those of the oldest reply, which must not be sent again. */
static void forget_oldest_reply(struct skiff_responder *responder)
{
	responder->replies_kept = min(responder->replies_kept, responder->reply_mask);
	if (responder->reply_tail - responder->reply_next > responder->reply_mask)
		responder->reply_next++;
}

/* If it has to give up, it goes on from there when the request comes again. */
static enum skiff_cause apply(struct skiff_responder *responder, const struct skiff_span *span,
			      struct skiff_cursor *target, u8 *results)
{
	struct skiff_cursor operands = span->payload, compares = span->payload;
	u32 vectors = skiff_atomic_vectors(span->typed.op);
	struct skiff_atomic atomic = {
		.op = span->typed.op,
		.type = span->typed.type,
		.size = skiff_atomic_size(span->typed.op, span->typed.type),
		.patience = PATIENCE,
	};

	/* In a zero-based region an aligned iova need not be an aligned address. */
	if ((uintptr_t)target->range.addr % skiff_atomic_alignment(atomic.size))
		return SKIFF_CAUSE_MISALIGNED;
	if (vectors == 2)
		skiff_cursor_skip(&compares, span->extent);
	for (u32 done = 0; done < span->extent; done += atomic.size) {
		if (vectors)
			skiff_cursor_read(&operands, atomic.operand, atomic.size);
		if (vectors == 2)
			skiff_cursor_read(&compares, atomic.compare, atomic.size);
		if (done < responder->typed_done) {
			skiff_cursor_skip(target, atomic.size);
		} else if (!skiff_atomic_apply(&atomic, target, results + done)) {
			responder->typed_done = done;
			forget_oldest_reply(responder);
			return SKIFF_CAUSE_LATER;
		}
	}
	responder->typed_done = 0;
	/* An element that was only read orders what follows like one that was changed. */
	smp_mb();
	return SKIFF_CAUSE_NONE;
}

/* Leaves the old values where the next reply keeps its results, and their size in @reply. */
enum skiff_cause skiff_execute_typed(struct skiff_transport *transport,
				     const struct skiff_span *span, struct skiff_reply *reply)
{
	struct skiff_responder *responder = &transport->responder;
	enum skiff_cause cause = check_request(transport, span);
	struct skiff_region *in_use = NULL;
	struct skiff_cursor target;

	if (cause)
		return cause;
	if (!skiff_open_remote(&transport->scope, span->rkey, span->iova, span->extent,
			       span->extent, IB_ACCESS_REMOTE_ATOMIC, &target, &in_use))
		return skiff_rkey_refusal(transport, span->rkey, span->iova, span->extent,
					  IB_ACCESS_REMOTE_ATOMIC);
	cause = apply(responder, span, &target,
		      skiff_reply_results(responder, responder->reply_tail));
	skiff_close_remote(&in_use);
	reply->length = span->typed.flags & SKIFF_ATOMIC_FETCH ? span->extent : 0;
	return cause;
}
