// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Moves a QP to the error state, and records why for diagnosis. The cause is worked out after the
 * fact, by checking again, so that requests that succeed pay nothing for it.
 */

#include "proto/packet.h"
#include "proto/private.h"

/* The statistic for a request that fails with each status. All others are operation errors. */
static const u8 request_stats[] = {
	[IB_WC_LOC_LEN_ERR] = SKIFF_REQ_LENGTH_ERR,
	[IB_WC_LOC_PROT_ERR] = SKIFF_REQ_LKEY_ERR,
	[IB_WC_MW_BIND_ERR] = SKIFF_REQ_KEY_CHANGE_ERR,
	[IB_WC_BAD_RESP_ERR] = SKIFF_REQ_BAD_RESPONSE_ERR,
	[IB_WC_REM_INV_REQ_ERR] = SKIFF_REQ_REMOTE_INVALID_ERR,
	[IB_WC_REM_ACCESS_ERR] = SKIFF_REQ_REMOTE_ACCESS_ERR,
	[IB_WC_REM_OP_ERR] = SKIFF_REQ_REMOTE_OPERATION_ERR,
	[IB_WC_RETRY_EXC_ERR] = SKIFF_RETRY_EXCEEDED_ERR,
	[IB_WC_RNR_RETRY_EXC_ERR] = SKIFF_RETRY_RNR_EXCEEDED_ERR,
};

/* Repeats the checks on a key one by one, and returns the first that refuses the access, if any. */
static enum skiff_cause explain_key(const struct skiff_pd_ctx *pd_ctx,
				    const struct skiff_failure *failure)
{
	struct skiff_region *region = skiff_table_find(pd_ctx->keys, SKIFF_KEY_INDEX(failure->key));
	struct skiff_mr_attr attr;

	if (!region)
		return SKIFF_CAUSE_KEY_UNKNOWN;
	if (region != skiff_region_find(pd_ctx, failure->key))
		return SKIFF_CAUSE_KEY_OTHER_PD;
	/* A window has no lkey. */
	if (region->kind > SKIFF_REGION_FAST && !(failure->access & ~IB_ACCESS_LOCAL_WRITE))
		return SKIFF_CAUSE_KEY_UNKNOWN;
	skiff_region_read_attr(region, &attr);
	if (!skiff_mr_allows(&attr, failure->key, 0))
		return skiff_region_is_revocable(region) ? SKIFF_CAUSE_KEY_INVALID :
							   SKIFF_CAUSE_KEY_UNKNOWN;
	if (region->kind == SKIFF_REGION_WINDOW_2 && attr.qpn != pd_ctx->qpn)
		return SKIFF_CAUSE_KEY_OTHER_QP;
	if (failure->access & ~attr.access)
		return SKIFF_CAUSE_KEY_RIGHTS;
	if (!skiff_mr_covers(&attr, failure->addr, failure->length))
		return SKIFF_CAUSE_KEY_RANGE;
	if (region->pager && failure->length &&
	    !region->pager->open(region->pager, skiff_mr_position(&attr, failure->addr),
				 min_t(u32, failure->length, SKIFF_FAULT_BYTES), failure->access,
				 NULL))
		return SKIFF_CAUSE_KEY_UNMAPPED;
	return SKIFF_CAUSE_NONE;
}

static struct skiff_failure explain_list(const struct skiff_pd_ctx *pd_ctx,
					 const struct ib_sge *sge, u32 count, u32 access)
{
	for (; count; count--, sge++) {
		struct skiff_failure failure = { sge->addr, sge->length, sge->lkey, access };

		failure.cause = sge->length ? explain_key(pd_ctx, &failure) : SKIFF_CAUSE_NONE;
		if (failure.cause)
			return failure;
	}
	/* Every key passes now, so one has changed since, or the status was an injected fault. */
	return (struct skiff_failure){ .cause = SKIFF_CAUSE_STATUS };
}

/* The size, from its BTH on, of the packet that carries this part of a request's data. */
static u32 packet_bytes(const struct skiff_transport *transport,
			const struct skiff_request *request, u32 index)
{
	struct skiff_span span = { .service = transport->service,
				   .op = request->op,
				   .flags = SKIFF_FIRST | request->last_flags,
				   .packets = request->packets };
	u32 payload =
		min(request->length - (index << transport->mtu_shift), 1U << transport->mtu_shift);

	/* The responses to a repeated READ begin again with a first one. */
	if (request->op == SKIFF_OP_READ) {
		span.op = SKIFF_OP_READ_RESPONSE;
		span.flags = SKIFF_ONLY;
		index = 0;
	}
	return skiff_packet_bytes(&span, index, payload);
}

/*
 * After retries have run out, finds out whether the packets that are left are too big for the
 * route, and so never reached the peer. A READ's responses come by the peer's route, which is
 * assumed to have the same MTU as ours.
 */
static bool explain_silence(struct skiff_transport *transport, const struct skiff_request *request,
			    struct skiff_failure *failure)
{
	u32 last = request->packets - 1, header_bytes, mtu, bytes;
	u32 next = min(transport->requester.acked_psn - request->first_psn, last);

	if (!skiff_op_is_message(request->op) && request->op != SKIFF_OP_READ)
		return false;
	mtu = skiff_cb_route_mtu(transport, &header_bytes);
	if (!mtu)
		return false;
	bytes = header_bytes +
		max(packet_bytes(transport, request, next), packet_bytes(transport, request, last));
	if (bytes <= mtu)
		return false;
	*failure = (struct skiff_failure){ mtu, bytes, .cause = SKIFF_CAUSE_ROUTE_MTU };
	return true;
}

static struct skiff_failure explain_request(struct skiff_transport *transport,
					    const struct skiff_request *request,
					    enum ib_wc_status status)
{
	struct skiff_failure failure = { .cause = SKIFF_CAUSE_STATUS };
	const struct skiff_operation *operation = &skiff_operations[request->op];
	bool fills = !(operation->parts & SKIFF_PAYLOAD);

	if (status == IB_WC_MW_BIND_ERR)
		failure.key = request->op == SKIFF_OP_BIND_MW ? request->bind.mw_rkey :
								request->invalidate_rkey;
	/* The other operands of a local or malformed request have not been checked. */
	if (!request->packets)
		return failure;
	if (status == IB_WC_RETRY_EXC_ERR && explain_silence(transport, request, &failure))
		return failure;
	if (status == IB_WC_LOC_PROT_ERR && !(request->flags & IB_SEND_INLINE))
		return explain_list(&transport->pd_ctx, request->sge, request->num_sge,
				    fills ? IB_ACCESS_LOCAL_WRITE : 0);
	failure.length = request->length;
	failure.access = operation->access;
	if (failure.access) {
		failure.addr = request->iova;
		failure.key = request->rkey;
	}
	return failure;
}

static void announce(struct skiff_transport *transport, enum skiff_failed_part part,
		     const struct skiff_failure *failure, enum skiff_stat stat)
{
	skiff_cb_failure(transport, part, failure);
	skiff_stat_add(transport->stats, stat, 1);
	trace_skiff_failure(transport->stats, transport->pd_ctx.qpn, stat, failure);
	/* A peer can cause this and anyone may read the log, so it shows no key or address. */
	pr_debug_ratelimited("%s: QP %u failed: %s, cause %u, status %u\n",
			     skiff_stats_device(transport->stats), transport->pd_ctx.qpn,
			     skiff_stat_name(stat), failure->cause, failure->status);
}

/* Records why @request is completing with @status. Under the requester's lock. */
void skiff_record_request_error(struct skiff_transport *transport,
				const struct skiff_request *request, enum ib_wc_status status)
{
	struct skiff_failure *failure = &transport->recovery->history.requester;
	u8 stat = status < ARRAY_SIZE(request_stats) ? request_stats[status] : 0;

	*failure = explain_request(transport, request, status);
	failure->status = status;
	failure->opcode = request->opcode;
	failure->wr_id = request->wr_id;
	announce(transport, SKIFF_FAILED_REQUESTER, failure, stat ?: SKIFF_REQ_OPERATION_ERR);
}

/* The receive in use has no room for a datagram. The QP goes on, so its history stays clear. */
void skiff_record_long_datagram(struct skiff_transport *transport, u32 length)
{
	struct skiff_failure failure = {
		.addr = transport->responder.recv->length,
		.length = length,
		.cause = SKIFF_CAUSE_RECV_TOO_SHORT,
		.status = IB_WC_LOC_LEN_ERR,
		.wr_id = transport->responder.recv->wr_id,
	};

	skiff_cb_failure(transport, SKIFF_FAILED_RESPONDER, &failure);
}

/*
 * Saves the operands of a request that the responder is refusing, and returns the cause. They count
 * as a failure only when skiff_responder_fail() adds that cause, and the first failure is kept.
 */
enum skiff_cause skiff_note_error(struct skiff_transport *transport, struct skiff_failure failure)
{
	struct skiff_failure *noted = &transport->recovery->history.responder;

	if (!noted->cause) {
		*noted = failure;
		noted->cause = SKIFF_CAUSE_NONE;
	}
	return failure.cause;
}

enum skiff_cause skiff_note_rkey_error(struct skiff_transport *transport, u32 key, u64 addr,
				       u32 length, u32 access)
{
	struct skiff_failure failure = { addr, length, key, access };

	/* If the key passes every check now, it was not yet valid when the request was refused. */
	failure.cause = explain_key(&transport->pd_ctx, &failure) ?: SKIFF_CAUSE_KEY_INVALID;
	return skiff_note_error(transport, failure);
}

static void record_responder_error(struct skiff_transport *transport, enum skiff_cause cause,
				   enum ib_wc_status status)
{
	struct skiff_failure *failure = &transport->recovery->history.responder;
	const struct skiff_recv *recv = transport->responder.recv;
	enum skiff_stat stat = SKIFF_RESP_INVALID_ERR;

	if (failure->cause)
		return;
	failure->cause = cause;
	/* One of the receive's keys is at fault, and the caller does not know which. */
	if (status == IB_WC_LOC_PROT_ERR)
		*failure = explain_list(&transport->responder.recv_pd_ctx, recv->sge, recv->num_sge,
					IB_ACCESS_LOCAL_WRITE);
	failure->status = status;
	if (status)
		failure->wr_id = recv->wr_id;
	if (cause == SKIFF_CAUSE_RECV_RING)
		stat = SKIFF_BAD_RING_ERR;
	else if (cause == SKIFF_CAUSE_RECV_TOO_SHORT)
		stat = SKIFF_RESP_LENGTH_ERR;
	else if (cause == SKIFF_CAUSE_RECV_MALFORMED || status == IB_WC_LOC_PROT_ERR)
		stat = SKIFF_RESP_RECV_ERR;
	else if (cause == SKIFF_CAUSE_CANNOT_INVALIDATE || skiff_cause_is_key(cause))
		stat = SKIFF_RESP_ACCESS_ERR;
	announce(transport, SKIFF_FAILED_RESPONDER, failure, stat);
}

/*
 * The cause of the error @status, for a completion of the half that has @role. What is flushed gets
 * that of the QP's failure, or none if its owner has moved it to the error state.
 */
enum skiff_cause skiff_completion_cause(const struct skiff_transport *transport,
					enum skiff_role role, enum ib_wc_status status)
{
	const struct skiff_history *history = skiff_history(transport);
	const struct skiff_failure *failure = &history->requester;

	if (status == IB_WC_WR_FLUSH_ERR) {
		u8 cause = READ_ONCE(history->fatal) ?: READ_ONCE(history->responder.cause);

		/* An unreliable QP's failed request ends only its send queue, which can recover. */
		if (cause ||
		    (!skiff_is_reliable(transport) && skiff_state(transport) != IB_QPS_SQE))
			return cause;
		return READ_ONCE(history->requester.cause);
	}
	if (role == SKIFF_RESPONDER && status == IB_WC_LOC_LEN_ERR)
		return SKIFF_CAUSE_RECV_TOO_SHORT;
	/* If the responder has no such failure, the receive's was that of a rendezvous's READ. */
	if (role == SKIFF_RESPONDER && READ_ONCE(history->responder.status) == status)
		failure = &history->responder;
	return READ_ONCE(failure->status) == status ? READ_ONCE(failure->cause) :
						      SKIFF_CAUSE_STATUS;
}

/* Moves the QP to the error state. Returns false if it was there already. */
bool skiff_transport_fail(struct skiff_transport *transport)
{
	if (xchg(&transport->state, IB_QPS_ERR) == IB_QPS_ERR)
		return false;
	skiff_cb_wake(transport);
	return true;
}

/* Fails the QP for a broken ring or a full CQ, which no completion can report. */
void skiff_transport_abort(struct skiff_transport *transport, enum skiff_cause cause)
{
	if (!skiff_transport_fail(transport)) {
		/* Each completion that is lost counts, flushed ones too. */
		if (cause == SKIFF_CAUSE_CQ_OVERRUN)
			skiff_stat_add(transport->stats, SKIFF_CQ_OVERRUN_ERR, 1);
		return;
	}
	WRITE_ONCE(transport->recovery->history.fatal, cause);
	announce(transport, SKIFF_FAILED_QUEUE, &(struct skiff_failure){ .cause = cause },
		 cause == SKIFF_CAUSE_CQ_OVERRUN ? SKIFF_CQ_OVERRUN_ERR : SKIFF_BAD_RING_ERR);
	skiff_cb_event(transport, IB_EVENT_QP_FATAL);
}

static void owe_fatal_nak(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak)
{
	struct skiff_responder *responder = &transport->responder;

	if (!skiff_is_reliable(transport))
		return;
	responder->failed = true;
	responder->syndrome = nak;
	responder->answer_psn = psn;
}

/*
 * Fails the QP, and NAKs the packet at @psn. If @recv_status is an error, the receive in use
 * completes with it. Otherwise the client learns of the failure from an asynchronous event.
 */
void skiff_responder_fail(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak,
			  enum ib_wc_status recv_status, enum skiff_cause cause)
{
	bool first;

	/* The cause comes first, so that a requester that sees the new state flushes with it. */
	record_responder_error(transport, cause, recv_status);
	first = skiff_transport_fail(transport);
	owe_fatal_nak(transport, psn, nak);

	if (recv_status)
		skiff_abort_recv(transport, recv_status);
	else if (first && nak == SKIFF_NAK_ACCESS)
		skiff_cb_event(transport, IB_EVENT_QP_ACCESS_ERR);
	else if (first && nak == SKIFF_NAK_INVALID_REQUEST)
		skiff_cb_event(transport, IB_EVENT_QP_REQ_ERR);
	else if (first)
		skiff_cb_event(transport, IB_EVENT_QP_FATAL);
}

/*
 * The CQ had no room for a receive's completion. The program will never hear of that message, so
 * its sender must not be told that it has arrived. The NAK acknowledges those before it.
 */
void skiff_responder_overrun(struct skiff_transport *transport, enum ib_wc_status status)
{
	/* The QP's state is no guide here, as the requester may just have failed on the same CQ. */
	if (!transport->responder.failed && status != IB_WC_WR_FLUSH_ERR)
		owe_fatal_nak(transport, transport->responder.psn, SKIFF_NAK_OPERATION);
	skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
}
