// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Executes READs, atomics and FLUSHes, and sends every kind of answer in PSN order. */

#include "transport/paging.h"
#include "transport/responder.h"

static struct skiff_reply *reply_at(const struct skiff_responder *responder, u32 index)
{
	return &responder->replies[index & responder->reply_mask];
}

/* The check_ and execute_ functions return why the request is refused, if it is. */
static enum skiff_cause check_range(struct skiff_transport *transport,
				    const struct skiff_span *span, u32 length, u32 access)
{
	struct skiff_region *in_use = NULL;
	struct skiff_cursor unused;

	if (span->extent && !skiff_open_remote(&transport->scope, span->rkey, span->iova,
					       span->extent, length, access, &unused, &in_use))
		return skiff_rkey_refusal(transport, span->rkey, span->iova, span->extent, access);
	skiff_close_remote(&in_use);
	return SKIFF_CAUSE_NONE;
}

static enum skiff_cause check_read(struct skiff_transport *transport, const struct skiff_span *span)
{
	if (span->extent > SKIFF_MAX_MESSAGE)
		return SKIFF_CAUSE_BAD_LENGTH;
	return skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_READ) ?:
		       check_range(transport, span, min_t(u32, span->extent, SKIFF_SPAN_BYTES),
				   IB_ACCESS_REMOTE_READ);
}

/* Leaves in @reply what must be written back before it is sent. */
static enum skiff_cause execute_flush(struct skiff_transport *transport,
				      const struct skiff_span *span, struct skiff_reply *reply)
{
	u32 placement = span->flush & ~SKIFF_FLUSH_WHOLE_REGION, access = 0;
	struct skiff_grant grant;

	if (!placement || (placement & ~(SKIFF_FLUSH_GLOBAL | SKIFF_FLUSH_PERSISTENT)))
		return SKIFF_CAUSE_BAD_OPERATION;
	if (placement & SKIFF_FLUSH_GLOBAL)
		access |= IB_ACCESS_FLUSH_GLOBAL;
	if (placement & SKIFF_FLUSH_PERSISTENT)
		access |= IB_ACCESS_FLUSH_PERSISTENT;

	/* Earlier writes are visible to every CPU before the response leaves. */
	smp_mb();
	if (!(span->flush & SKIFF_FLUSH_WHOLE_REGION)) {
		enum skiff_cause cause = check_range(transport, span, 0, access);

		if (cause || !span->extent)
			return cause;
		reply->length = span->extent;
	}
	if (!skiff_key_allows(&transport->scope, span->rkey, access, &grant))
		return skiff_blame_rkey(transport, span->rkey, span->iova, 0, access);
	reply->iova = span->flush & SKIFF_FLUSH_WHOLE_REGION ? grant.iova : span->iova;
	reply->key_version = grant.version;
	reply->rkey = span->rkey;
	reply->flush = placement & SKIFF_FLUSH_PERSISTENT ? span->flush : 0;
	return SKIFF_CAUSE_NONE;
}

static noinline bool is_writing_back(const struct skiff_responder *responder)
{
	for (u32 index = responder->reply_next; index != responder->reply_tail; index++) {
		const struct skiff_reply *reply = reply_at(responder, index);

		if (reply->op == SKIFF_OP_FLUSH && reply->flush)
			return true;
	}
	return false;
}

static u64 operate(atomic64_t *word, struct skiff_span *span)
{
	u64 value;

	if (span->op == SKIFF_OP_FETCH_ADD)
		return atomic64_fetch_add(span->swap_add, word);
	if (span->op == SKIFF_OP_COMPARE_SWAP)
		return atomic64_cmpxchg(word, span->compare, span->swap_add);

	skiff_cursor_read(&span->payload, &value, sizeof(value));
	atomic64_set_release(word, value);
	return 0;
}

static enum skiff_cause execute_atomic(struct skiff_transport *transport, struct skiff_span *span,
				       u64 *original)
{
	bool write = span->op == SKIFF_OP_ATOMIC_WRITE;
	u32 access = write ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_ATOMIC;
	struct skiff_region *in_use = NULL;
	struct skiff_cursor target;
	enum skiff_cause cause = skiff_check_qp_rights(transport, access);

	if (cause)
		return cause;
	if (span->iova % sizeof(u64))
		return SKIFF_CAUSE_MISALIGNED;
	if (write && (span->length != sizeof(u64) || span->extent != sizeof(u64)))
		return SKIFF_CAUSE_BAD_LENGTH;
	/* It commits what was flushed before it, and so must not reach the memory first. */
	if (write && is_writing_back(&transport->responder))
		return SKIFF_CAUSE_LATER;
	if (!skiff_open_remote(&transport->scope, span->rkey, span->iova, sizeof(u64), sizeof(u64),
			       access, &target, &in_use))
		return skiff_rkey_refusal(transport, span->rkey, span->iova, sizeof(u64), access);

	/* In a zero-based region an aligned iova need not be an aligned address. */
	if ((uintptr_t)target.range.addr % sizeof(u64))
		cause = SKIFF_CAUSE_MISALIGNED;
	else
		*original = operate((atomic64_t *)target.range.addr, span);
	skiff_close_remote(&in_use);
	return cause;
}

bool skiff_reply_has_room(const struct skiff_responder *responder)
{
	u8 limit = max_t(u8, responder->max_rd_atomic, 1);

	return responder->replies_kept < limit ||
	       reply_at(responder, responder->reply_tail - limit)->answered;
}

/* The first PSN of the replies that nothing has been executed after. */
u32 skiff_replies_start(const struct skiff_responder *responder)
{
	u32 psn = responder->psn;

	for (u32 age = 1; age <= responder->replies_kept; age++) {
		const struct skiff_reply *reply = reply_at(responder, responder->reply_tail - age);

		if (reply->first_psn + reply->packets != psn)
			break;
		psn = reply->first_psn;
	}
	return psn;
}

static void aim(struct skiff_reply *reply, const struct skiff_span *span)
{
	reply->psn = span->psn;
	reply->due = true;
	reply->stalled = false;
	reply->srqn = span->srqn;
	if (span->op == SKIFF_OP_READ) {
		reply->first = true;
		reply->iova = span->iova;
		reply->rkey = span->rkey;
		reply->length = span->extent;
	}
}

static __always_inline void keep(struct skiff_responder *responder, const struct skiff_reply *reply)
{
	/* The reply that makes way may have been asked for again, by a stale duplicate. */
	if (responder->reply_tail - responder->reply_next > responder->reply_mask)
		responder->reply_next++;
	*reply_at(responder, responder->reply_tail) = *reply;
	reply_at(responder, responder->reply_tail++)->msn = ++responder->msn;
	if (responder->replies_kept <= responder->reply_mask)
		responder->replies_kept++;

	responder->psn += reply->packets;
	/* The response acknowledges all before it. */
	responder->syndrome = 0;
}

static noinline void accept_flush(struct skiff_transport *transport, const struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_reply reply = { .first_psn = responder->psn, .packets = 1, .op = span->op };
	enum skiff_cause cause = execute_flush(transport, span, &reply);

	if (cause) {
		skiff_responder_reject(transport, span->op, cause);
		return;
	}
	aim(&reply, span);
	keep(responder, &reply);
}

void skiff_reply_accept(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_reply reply = { .first_psn = responder->psn, .packets = 1, .op = span->op };
	enum skiff_cause cause;

	if (!skiff_reply_has_room(responder)) {
		cause = SKIFF_CAUSE_TOO_MANY_READS;
	} else if (span->op == SKIFF_OP_READ) {
		cause = check_read(transport, span);
	} else if (span->op == SKIFF_OP_TYPED_ATOMIC) {
		cause = skiff_execute_typed(transport, span, &reply);
	} else if (span->op != SKIFF_OP_FLUSH) {
		cause = execute_atomic(transport, span, &reply.original);
	} else {
		accept_flush(transport, span);
		return;
	}
	if (cause) {
		skiff_responder_reject(transport, span->op, cause);
		return;
	}

	if (span->op == SKIFF_OP_READ) {
		reply.packets = skiff_packets(transport, span->extent);
		reply.extent = span->extent;
		reply.uncounted = true;
		reply.continued = span->flags & SKIFF_SOLICITED;
	} else {
		skiff_tally_success(transport, skiff_counted_as(span->op) + 1, 1,
				    span->op == SKIFF_OP_TYPED_ATOMIC ? span->extent : sizeof(u64));
	}
	reply.first = true;
	aim(&reply, span);
	keep(responder, &reply);
}

/*
 * A part of a READ is asked for again before the rest has left. The requester counts on that rest,
 * so the response goes back to the part and on to the end from there.
 */
static void restart_read(const struct skiff_transport *transport, struct skiff_reply *reply,
			 const struct skiff_span *span)
{
	s32 packets = skiff_psn_distance(reply->psn, span->psn);

	if (packets <= 0)
		return;
	reply->first = true;
	reply->psn -= packets;
	reply->iova -= (u32)packets << transport->mtu_shift;
	reply->length += (u32)packets << transport->mtu_shift;
}

/* A READ is done again, from wherever it asks. The others only repeat, or await, their answer. */
void skiff_reply_repeat(struct skiff_transport *transport, const struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 packets = span->op == SKIFF_OP_READ ? skiff_packets(transport, span->extent) : 1;

	for (u32 age = 1; age <= responder->replies_kept; age++) {
		u32 index = responder->reply_tail - age;
		struct skiff_reply *reply = reply_at(responder, index);
		u32 skipped = (span->psn - reply->first_psn) & SKIFF_PSN_MASK;

		if (skipped >= reply->packets)
			continue;
		if (reply->op != span->op || packets > reply->packets - skipped)
			return;
		if (span->op == SKIFF_OP_READ && !(responder->access & IB_ACCESS_REMOTE_READ)) {
			skiff_drop(transport, SKIFF_DROP_NO_ACCESS, 1);
			return;
		}
		if (span->op == SKIFF_OP_READ && reply->due && !reply->answered)
			restart_read(transport, reply, span);
		else
			aim(reply, span);
		if (age > responder->reply_tail - responder->reply_next)
			responder->reply_next = index;
		return;
	}
}

void skiff_replies_resume(struct skiff_responder *responder)
{
	for (u32 age = 1; age <= responder->replies_kept; age++) {
		struct skiff_reply *reply = reply_at(responder, responder->reply_tail - age);

		if (!reply->stalled)
			continue;
		reply->stalled = false;
		reply->due = true;
		if (age > responder->reply_tail - responder->reply_next)
			responder->reply_next = responder->reply_tail - age;
	}
}

/* The key has stopped allowing what was accepted. */
static void lose_key(struct skiff_transport *transport, const struct skiff_reply *reply, u32 access)
{
	if (reply->op == SKIFF_OP_READ)
		skiff_tally_error(transport, SKIFF_COUNTED_REMOTE_READ);
	skiff_responder_fail(transport, reply->psn, SKIFF_NAK_ACCESS, IB_WC_SUCCESS,
			     skiff_blame_rkey(transport, reply->rkey, reply->iova, reply->length,
					      access));
}

static bool cut_read_response(struct skiff_transport *transport, struct skiff_reply *reply,
			      struct skiff_span *span, u32 burst)
{
	struct skiff_responder *responder = &transport->responder;
	u32 length = min3(reply->length, skiff_packets(transport, burst) << transport->mtu_shift,
			  (u32)SKIFF_SPAN_BYTES);

	if (length &&
	    !skiff_open_remote(&transport->scope, reply->rkey, reply->iova, length, length,
			       IB_ACCESS_REMOTE_READ, &span->payload, &responder->in_use)) {
		reply->due = false;
		if (skiff_await_rkey(transport, reply->rkey, reply->iova, reply->length,
				     IB_ACCESS_REMOTE_READ)) {
			reply->stalled = true;
			responder->stalled = true;
			return false;
		}
		/* The READ may have completed, and its owner was then free to take the key away. */
		if (reply->answered)
			skiff_drop(transport, SKIFF_DROP_NO_ACCESS, 1);
		else
			lose_key(transport, reply, IB_ACCESS_REMOTE_READ);
		return false;
	}

	span->length = length;
	span->packets = skiff_packets(transport, length);
	span->flags = (reply->first ? SKIFF_FIRST : 0) | (length == reply->length ? SKIFF_LAST : 0);
	reply->first = false;
	reply->psn += span->packets;
	reply->iova += length;
	reply->length -= length;
	return true;
}

/* Returns how many bytes it wrote back, or -EACCES if the key no longer allows it. */
static int write_back_span(struct skiff_transport *transport, struct skiff_reply *reply)
{
	const struct skiff_scope *scope = &transport->scope;
	struct skiff_region *in_use = NULL;
	struct skiff_cursor cursor;
	struct skiff_grant grant;
	u64 left = reply->length;
	u32 length;

	/* The pages that were written to may be out of reach, with the rest still in the caches. */
	if (!skiff_key_allows(scope, reply->rkey, IB_ACCESS_FLUSH_PERSISTENT, &grant) ||
	    grant.version != reply->key_version)
		return -EACCES;
	/* A region's length need not fit in the reply. */
	if (reply->flush & SKIFF_FLUSH_WHOLE_REGION)
		left = grant.iova + grant.length - reply->iova;
	length = min_t(u64, left, SKIFF_SPAN_BYTES);
	if (!skiff_open_remote(scope, reply->rkey, reply->iova, length, length,
			       IB_ACCESS_FLUSH_PERSISTENT, &cursor, &in_use))
		return -EACCES;
	skiff_cursor_persist(&cursor, length);
	skiff_close_remote(&in_use);

	reply->iova += length;
	reply->length = left - length;
	if (length == left)
		reply->flush = 0;
	return length;
}

/* Returns whether the FLUSH is done. If not, the budget has run out or the QP has failed. */
static noinline bool write_back(struct skiff_transport *transport, struct skiff_turn *turn,
				struct skiff_reply *reply)
{
	while (reply->flush && turn->reply_budget > 0) {
		int length = write_back_span(transport, reply);

		if (length < 0) {
			lose_key(transport, reply, IB_ACCESS_FLUSH_PERSISTENT);
			transport->responder.reply_next = transport->responder.reply_tail;
			return false;
		}
		turn->reply_budget -= length;
		/* The direct carrier renews that for each request, until this one runs out. */
		if (turn->request_budget > 0)
			turn->request_budget -= length;
	}
	return !reply->flush;
}

/* The host is done with the memory of a READ's last span only when it asks for the next. */
static void count_read(struct skiff_transport *transport, struct skiff_reply *reply)
{
	if (!reply->uncounted || !reply->answered)
		return;
	reply->uncounted = false;
	skiff_tally_success(transport, SKIFF_COUNTED_REMOTE_READ, !reply->continued, reply->extent);
}

static noinline bool next_response(struct skiff_transport *transport, struct skiff_turn *turn,
				   struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	for (; responder->reply_next != responder->reply_tail; responder->reply_next++) {
		struct skiff_reply *reply = reply_at(responder, responder->reply_next);

		if (!reply->due) {
			count_read(transport, reply);
			continue;
		}
		if (turn->reply_budget <= 0)
			return false;

		if (transport->service == SKIFF_XRC)
			skiff_responder_adopt_pd(transport, reply->srqn);
		skiff_span_begin(transport, span, SKIFF_OP_READ_RESPONSE, reply->psn);
		span->syndrome = SKIFF_ACK;
		span->msn = reply->msn;
		if (skiff_op_is_atomic(reply->op)) {
			span->op = SKIFF_OP_ATOMIC_ACK;
			span->original = reply->original;
		} else if (reply->op == SKIFF_OP_TYPED_ATOMIC) {
			span->length = reply->length;
			skiff_cursor_init(&span->payload,
					  skiff_reply_results(responder, responder->reply_next),
					  reply->length);
		} else if (reply->op != SKIFF_OP_READ) {
			if (reply->op == SKIFF_OP_FLUSH && !write_back(transport, turn, reply))
				break;
		} else if (!cut_read_response(transport, reply, span, turn->reply_burst)) {
			if (!responder->failed || reply->answered)
				continue;
			responder->reply_next = responder->reply_tail;
			return false;
		}

		if (span->flags & SKIFF_LAST) {
			reply->due = false;
			reply->answered = true;
		}
		turn->reply_budget -= SKIFF_SPAN_COST + span->length;
		return true;
	}
	return false;
}

/* For a responder that owes a reply: at most how many bytes that one still has to carry. */
u32 skiff_responder_next_bytes(const struct skiff_transport *transport)
{
	const struct skiff_reply *reply =
		reply_at(&transport->responder, transport->responder.reply_next);

	return reply->op == SKIFF_OP_FLUSH ? 0 : reply->length;
}

/*
 * Hands out the next answer to send. The host must be done with it before it calls again, and must
 * go on until the result is false. If skiff_responder_owes() then, the budget ran out.
 */
bool skiff_responder_next(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 psn = responder->psn;

	skiff_close_remote(&responder->in_use);
	if (responder->reply_next != responder->reply_tail) {
		if (next_response(transport, turn, span))
			return true;
		if (responder->reply_next != responder->reply_tail)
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
	skiff_span_begin(transport, span, SKIFF_OP_ACK, psn);
	span->syndrome = responder->syndrome;
	span->msn = responder->msn;
	responder->syndrome = 0;
	skiff_count(transport->counters, SKIFF_SENT_ACKS, 1);
	return true;
}

/* A switch has marked a packet from the peer. Returns whether it has made the CNP that says so. */
bool skiff_responder_congested(struct skiff_transport *transport, struct skiff_span *span)
{
	if (!skiff_is_reliable(transport) || !skiff_state_receives(skiff_state(transport)))
		return false;
	skiff_span_begin(transport, span, SKIFF_OP_CNP, 0);
	span->service = SKIFF_RC;
	skiff_count(transport->counters, SKIFF_SENT_CNPS, 1);
	return true;
}
