// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Works out why something has failed, after the fact, so that success pays nothing for it. */

#include "transport/icrc.h"
#include "transport/packet.h"
#include "transport/transport.h"

static enum skiff_cause explain_key(const struct skiff_scope *scope,
				    const struct skiff_failure *failure)
{
	struct skiff_region *region = skiff_table_find(scope->keys, SKIFF_KEY_INDEX(failure->key));
	struct skiff_grant grant;

	if (!region)
		return SKIFF_CAUSE_KEY_UNKNOWN;
	if (region != skiff_region_find(scope, failure->key))
		return SKIFF_CAUSE_KEY_OTHER_PD;
	/* A window has no lkey. */
	if (region->kind > SKIFF_REGION_FAST && !(failure->access & ~IB_ACCESS_LOCAL_WRITE))
		return SKIFF_CAUSE_KEY_UNKNOWN;
	skiff_region_read_grant(region, &grant);
	if (!skiff_grant_allows(&grant, failure->key, 0))
		return skiff_region_is_revocable(region) ? SKIFF_CAUSE_KEY_INVALID :
							   SKIFF_CAUSE_KEY_UNKNOWN;
	if (region->kind == SKIFF_REGION_WINDOW_2 && grant.qpn != scope->qpn)
		return SKIFF_CAUSE_KEY_OTHER_QP;
	if (failure->access & ~grant.access)
		return SKIFF_CAUSE_KEY_RIGHTS;
	if (!skiff_grant_covers(&grant, failure->addr, failure->length))
		return SKIFF_CAUSE_KEY_RANGE;
	if (region->kind == SKIFF_REGION_PAGED && failure->length &&
	    !skiff_paged_has(region, failure->addr, min_t(u32, failure->length, SKIFF_FAULT_BYTES),
			     failure->access))
		return SKIFF_CAUSE_KEY_UNMAPPED;
	return SKIFF_CAUSE_NONE;
}

static struct skiff_failure explain_list(const struct skiff_scope *scope,
					 const struct skiff_sge *sge, u32 count, u32 access)
{
	for (; count; count--, sge++) {
		struct skiff_failure failure = { sge->addr, sge->length, sge->lkey, access };

		failure.cause = sge->length ? explain_key(scope, &failure) : SKIFF_CAUSE_NONE;
		if (failure.cause)
			return failure;
	}
	/* The key has changed since, or the status was injected. */
	return (struct skiff_failure){ .cause = SKIFF_CAUSE_STATUS };
}

static u32 remote_access_of(enum skiff_op op)
{
	switch (op) {
	case SKIFF_OP_WRITE:
	case SKIFF_OP_ATOMIC_WRITE:
		return IB_ACCESS_REMOTE_WRITE;
	case SKIFF_OP_READ:
		return IB_ACCESS_REMOTE_READ;
	case SKIFF_OP_COMPARE_SWAP:
	case SKIFF_OP_FETCH_ADD:
	case SKIFF_OP_TYPED_ATOMIC:
		return IB_ACCESS_REMOTE_ATOMIC;
	case SKIFF_OP_FLUSH:
		return IB_ACCESS_FLUSH_GLOBAL;
	default:
		return 0;
	}
}

/* The size, from its UDP header on, of the packet that carries this part of a request's data. */
static u32 datagram_bytes(const struct skiff_transport *transport,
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
	return SKIFF_UDP_BYTES + skiff_opcodes[skiff_packet_opcode(&span, index)].header_bytes +
	       ((payload + 3) & ~3U) + SKIFF_ICRC_BYTES;
}

/*
 * The peer is not to blame for its silence if what it still lacks could never leave this host. A
 * READ's responses come by the peer's route, which is taken to be like ours.
 */
static bool explain_silence(struct skiff_transport *transport, const struct skiff_request *request,
			    struct skiff_failure *failure)
{
	u32 last = request->packets - 1, ip_bytes, mtu, bytes;
	u32 next = min(transport->requester.acked_psn - request->first_psn, last);

	if (request->op != SKIFF_OP_SEND && request->op != SKIFF_OP_WRITE &&
	    request->op != SKIFF_OP_READ)
		return false;
	mtu = skiff_host_route_mtu(transport, &ip_bytes);
	if (!mtu)
		return false;
	bytes = ip_bytes + max(datagram_bytes(transport, request, next),
			       datagram_bytes(transport, request, last));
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
	const struct skiff_send_wqe *wqe = &request->wqe;
	bool fills = request->op == SKIFF_OP_READ || skiff_op_is_atomic(request->op);

	if (status == IB_WC_MW_BIND_ERR)
		failure.key = wqe->opcode == SKIFF_WR_BIND_MW ? wqe->bind.mw_rkey :
								wqe->invalidate_rkey;
	/* Nothing else of a local or malformed request has been checked. */
	if (!request->packets)
		return failure;
	if (status == IB_WC_RETRY_EXC_ERR && explain_silence(transport, request, &failure))
		return failure;
	if (status == IB_WC_LOC_PROT_ERR && !(wqe->flags & SKIFF_WR_INLINE))
		return explain_list(&transport->scope, wqe->sge, wqe->count,
				    fills ? IB_ACCESS_LOCAL_WRITE : 0);
	failure.length = request->length;
	failure.access = remote_access_of(request->op);
	if (failure.access) {
		failure.addr = wqe->remote.addr;
		failure.key = wqe->remote.rkey;
	}
	return failure;
}

static enum skiff_counter counter_of(enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_LOC_LEN_ERR:
		return SKIFF_REQ_LENGTH_ERR;
	case IB_WC_LOC_PROT_ERR:
		return SKIFF_REQ_LKEY_ERR;
	case IB_WC_MW_BIND_ERR:
		return SKIFF_REQ_KEY_CHANGE_ERR;
	case IB_WC_BAD_RESP_ERR:
		return SKIFF_REQ_BAD_RESPONSE_ERR;
	case IB_WC_REM_INV_REQ_ERR:
		return SKIFF_REQ_REMOTE_INVALID_ERR;
	case IB_WC_REM_ACCESS_ERR:
		return SKIFF_REQ_REMOTE_ACCESS_ERR;
	case IB_WC_REM_OP_ERR:
		return SKIFF_REQ_REMOTE_OPERATION_ERR;
	case IB_WC_RETRY_EXC_ERR:
		return SKIFF_RETRY_EXCEEDED_ERR;
	case IB_WC_RNR_RETRY_EXC_ERR:
		return SKIFF_RETRY_RNR_EXCEEDED_ERR;
	default:
		return SKIFF_REQ_OPERATION_ERR;
	}
}

static void announce(struct skiff_transport *transport, const struct skiff_failure *failure,
		     enum skiff_counter counter)
{
	skiff_count(transport->counters, counter, 1);
	trace_skiff_failure(transport->counters, transport->scope.qpn, counter, failure);
	/* A peer can cause it, and strangers may read the log, so it has no key or address. */
	pr_debug_ratelimited("%s: QP %u failed: %s, cause %u, status %u\n",
			     raw_cpu_ptr(transport->counters)->device_name, transport->scope.qpn,
			     skiff_counter_name(counter), failure->cause, failure->status);
}

void skiff_blame_request(struct skiff_transport *transport, const struct skiff_request *request,
			 enum ib_wc_status status)
{
	struct skiff_failure *failure = &transport->recovery->history.requester;

	*failure = explain_request(transport, request, status);
	failure->status = status;
	failure->opcode = request->wqe.opcode;
	announce(transport, failure, counter_of(status));
}

enum skiff_cause skiff_blame(struct skiff_transport *transport, struct skiff_failure failure)
{
	struct skiff_failure *noted = &transport->recovery->history.responder;

	if (!noted->cause) {
		*noted = failure;
		noted->cause = SKIFF_CAUSE_NONE;
	}
	return failure.cause;
}

enum skiff_cause skiff_blame_rkey(struct skiff_transport *transport, u32 key, u64 addr, u32 length,
				  u32 access)
{
	struct skiff_failure failure = { addr, length, key, access };

	/* A key that allows it by now did not when it was asked. */
	failure.cause = explain_key(&transport->scope, &failure) ?: SKIFF_CAUSE_KEY_INVALID;
	return skiff_blame(transport, failure);
}

enum skiff_cause skiff_blame_recv(struct skiff_transport *transport)
{
	const struct skiff_responder *responder = &transport->responder;

	return skiff_blame(transport, explain_list(&responder->recv_scope, responder->recv->sge,
						   responder->recv->count, IB_ACCESS_LOCAL_WRITE));
}

void skiff_blame_responder(struct skiff_transport *transport, enum skiff_cause cause,
			   enum ib_wc_status status)
{
	struct skiff_failure *failure = &transport->recovery->history.responder;
	enum skiff_counter counter = SKIFF_RESP_INVALID_ERR;

	if (failure->cause)
		return;
	failure->cause = cause;
	failure->status = status;
	if (cause == SKIFF_CAUSE_RECV_RING)
		counter = SKIFF_BAD_RING_ERR;
	else if (cause == SKIFF_CAUSE_RECV_TOO_SHORT)
		counter = SKIFF_RESP_LENGTH_ERR;
	else if (cause == SKIFF_CAUSE_RECV_MALFORMED || status == IB_WC_LOC_PROT_ERR)
		counter = SKIFF_RESP_RECV_ERR;
	else if (cause == SKIFF_CAUSE_CANNOT_INVALIDATE || skiff_cause_is_key(cause))
		counter = SKIFF_RESP_ACCESS_ERR;
	announce(transport, failure, counter);
}

/* Fails the QP for what no completion can report. Under either lock. */
void skiff_transport_abort(struct skiff_transport *transport, enum skiff_cause cause)
{
	if (!skiff_transport_fail(transport)) {
		/* Each completion that is lost counts, flushed ones too. */
		if (cause == SKIFF_CAUSE_CQ_OVERRUN)
			skiff_count(transport->counters, SKIFF_CQ_OVERRUN_ERR, 1);
		return;
	}
	transport->recovery->history.fatal = cause;
	announce(transport, &(struct skiff_failure){ .cause = cause },
		 cause == SKIFF_CAUSE_CQ_OVERRUN ? SKIFF_CQ_OVERRUN_ERR : SKIFF_BAD_RING_ERR);
	skiff_host_event(transport, IB_EVENT_QP_FATAL);
}
