// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Turns a send ring entry, which is hostile, into a request that can be trusted. */

#include <linux/string.h>

#include "transport/requester.h"

#define WR_FLAGS (SKIFF_WR_FENCE | SKIFF_WR_SIGNALED | SKIFF_WR_SOLICITED | SKIFF_WR_INLINE)

enum {
	RC = SKIFF_SERVICE_BIT(SKIFF_RC) | SKIFF_SERVICE_BIT(SKIFF_XRC),
	UC = SKIFF_SERVICE_BIT(SKIFF_UC),
	UD = SKIFF_SERVICE_BIT(SKIFF_UD),
};

static const struct request_kind {
	u8 services;
	u8 op; /* SKIFF_OP_NONE if it is local */
	u8 last_flags; /* SKIFF_SOLICITED if it may be */
	u8 wc_opcode;
	bool may_inline;
} kinds[] = {
	[SKIFF_WR_WRITE] = { RC | UC, SKIFF_OP_WRITE, 0, IB_WC_RDMA_WRITE, true },
	[SKIFF_WR_WRITE_WITH_IMM] = { RC | UC, SKIFF_OP_WRITE, SKIFF_IMM | SKIFF_SOLICITED,
				      IB_WC_RDMA_WRITE, true },
	[SKIFF_WR_SEND] = { RC | UC | UD, SKIFF_OP_SEND, SKIFF_SOLICITED, IB_WC_SEND, true },
	[SKIFF_WR_SEND_WITH_IMM] = { RC | UC | UD, SKIFF_OP_SEND, SKIFF_IMM | SKIFF_SOLICITED,
				     IB_WC_SEND, true },
	[SKIFF_WR_SEND_WITH_INV] = { RC, SKIFF_OP_SEND, SKIFF_INV | SKIFF_SOLICITED, IB_WC_SEND,
				     true },
	[SKIFF_WR_READ] = { RC, SKIFF_OP_READ, 0, IB_WC_RDMA_READ },
	[SKIFF_WR_COMPARE_SWAP] = { RC, SKIFF_OP_COMPARE_SWAP, 0, IB_WC_COMP_SWAP },
	[SKIFF_WR_FETCH_ADD] = { RC, SKIFF_OP_FETCH_ADD, 0, IB_WC_FETCH_ADD },
	[SKIFF_WR_FLUSH] = { RC, SKIFF_OP_FLUSH, 0, IB_WC_FLUSH },
	[SKIFF_WR_ATOMIC_WRITE] = { RC, SKIFF_OP_ATOMIC_WRITE, 0, IB_WC_ATOMIC_WRITE, true },
	[SKIFF_WR_TYPED_ATOMIC] = { RC, SKIFF_OP_TYPED_ATOMIC, 0, IB_WC_FETCH_ADD, true },
	[SKIFF_WR_LOCAL_INV] = { RC | UC, SKIFF_OP_NONE, 0, IB_WC_LOCAL_INV },
	[SKIFF_WR_BIND_MW] = { RC | UC, SKIFF_OP_NONE, 0, IB_WC_BIND_MW },
	[SKIFF_WR_REG_MR] = { RC | UC, SKIFF_OP_NONE, 0, IB_WC_REG_MR, true },
};

static u32 bytes_of(const struct skiff_request *request)
{
	return request->op == SKIFF_OP_TYPED_ATOMIC ? skiff_typed_extent(request) : request->length;
}

/* For a QP with extras. Returns whether the host has taken the completion for itself. */
bool skiff_request_account(struct skiff_transport *transport, const struct skiff_request *request,
			   enum ib_wc_status status)
{
	enum skiff_counted kind = skiff_counted_as(request->op);

	if (unlikely(request->own)) {
		skiff_host_complete_own(transport, request, status);
		return true;
	}
	if (unlikely(kind == SKIFF_COUNTED_KINDS))
		return false;
	if (unlikely(status))
		skiff_tally_error(transport, kind);
	else
		skiff_tally_success(transport, kind, 1, bytes_of(request));
	return false;
}

void skiff_request_report(struct skiff_transport *transport, const struct skiff_request *request,
			  enum ib_wc_status status)
{
	u8 opcode = request->wqe.opcode;
	struct skiff_completion completion = {
		.wr_id = request->wqe.wr_id,
		.qpn = transport->scope.qpn,
		.byte_len = status || !request->packets ? 0 : bytes_of(request),
		.status = status,
		.opcode = opcode < ARRAY_SIZE(kinds) ? kinds[opcode].wc_opcode : IB_WC_SEND,
		.queue_id = request->not_posted ? SKIFF_QUEUE_NOT_POSTED : 0,
	};

	skiff_host_complete_send(transport, &completion);
}

static enum ib_wc_status copy_data(const struct skiff_requester *requester,
				   struct skiff_request *request,
				   const struct skiff_send_wqe *entry)
{
	struct skiff_send_wqe *wqe = &request->wqe;
	u64 length = 0;

	if (wqe->flags & SKIFF_WR_INLINE) {
		if (wqe->count > requester->max_inline)
			return IB_WC_LOC_LEN_ERR;
		memcpy(wqe->sge, entry->sge, wqe->count);
		request->length = wqe->count;
		return IB_WC_SUCCESS;
	}

	if (wqe->count > requester->max_sge)
		return IB_WC_LOC_QP_OP_ERR;
	for (u32 i = 0; i < wqe->count; i++) {
		wqe->sge[i] = entry->sge[i];
		/* The compiler must not go back to the ring for it. */
		barrier();
		length += wqe->sge[i].length;
	}
	if (length > SKIFF_MAX_MESSAGE)
		return IB_WC_LOC_LEN_ERR;
	request->length = length;
	return IB_WC_SUCCESS;
}

static enum ib_wc_status check_operands(const struct skiff_transport *transport,
					const struct skiff_request *request)
{
	const struct skiff_send_wqe *wqe = &request->wqe;

	switch (request->op) {
	case SKIFF_OP_NONE:
		if (wqe->opcode == SKIFF_WR_REG_MR && !transport->requester.kernel_client)
			return IB_WC_LOC_QP_OP_ERR;
		return IB_WC_SUCCESS;
	case SKIFF_OP_SEND:
		if (transport->service == SKIFF_XRC)
			break;
		if (transport->service != SKIFF_UD)
			return IB_WC_SUCCESS;
		if (wqe->datagram.reserved || wqe->datagram.qpn > SKIFF_QPN_MASK)
			return IB_WC_LOC_QP_OP_ERR;
		if (skiff_packets(transport, request->length) > 1)
			return IB_WC_LOC_LEN_ERR;
		return IB_WC_SUCCESS;
	case SKIFF_OP_COMPARE_SWAP:
	case SKIFF_OP_FETCH_ADD:
	case SKIFF_OP_ATOMIC_WRITE:
		if (request->length != sizeof(u64))
			return IB_WC_LOC_LEN_ERR;
		break;
	case SKIFF_OP_FLUSH:
		if (request->length || wqe->remote.flush.placement > 0xf ||
		    wqe->remote.flush.selectivity > 3)
			return IB_WC_LOC_QP_OP_ERR;
		break;
	case SKIFF_OP_TYPED_ATOMIC:
		if (!transport->extras || !transport->extras->typed_atomics ||
		    !skiff_typed_is_valid(skiff_request_typed(request)))
			return IB_WC_LOC_QP_OP_ERR;
		if (!skiff_typed_fits(transport, skiff_request_typed(request), wqe->elements,
				      request->length))
			return IB_WC_LOC_LEN_ERR;
		break;
	}
	if (transport->service == SKIFF_XRC)
		return wqe->remote.srqn > SKIFF_QPN_MASK ? IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;
	return wqe->remote.reserved ? IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;
}

static enum ib_wc_status check(const struct skiff_transport *transport,
			       struct skiff_request *request, const struct skiff_send_wqe *entry)
{
	const struct skiff_send_wqe *wqe = &request->wqe;
	const struct request_kind *kind;
	enum ib_wc_status status;

	if (wqe->opcode >= ARRAY_SIZE(kinds) || (wqe->flags & ~WR_FLAGS))
		return IB_WC_LOC_QP_OP_ERR;
	kind = &kinds[wqe->opcode];
	if (!(kind->services & SKIFF_SERVICE_BIT(transport->service)) ||
	    ((wqe->flags & SKIFF_WR_INLINE) && !kind->may_inline))
		return IB_WC_LOC_QP_OP_ERR;

	request->op = kind->op;
	request->last_flags = SKIFF_LAST | kind->last_flags;
	if (!(wqe->flags & SKIFF_WR_SOLICITED))
		request->last_flags &= ~SKIFF_SOLICITED;

	status = copy_data(&transport->requester, request, entry);
	return status ?: check_operands(transport, request);
}

static noinline void admit(struct skiff_transport *transport, struct skiff_request *request,
			   const struct skiff_send_wqe *entry)
{
	request->packets = 0;
	request->op = SKIFF_OP_NONE;
	request->not_posted = false;
	request->own = false;
	request->executed = false;
	request->plain = false;
	request->status = check(transport, request, entry);
	if (request->status || request->op == SKIFF_OP_NONE)
		return;

	request->packets = skiff_packets(transport, request->length);
	request->plain = request->packets == 1 && !skiff_op_awaits_response(request->op) &&
			 transport->service == SKIFF_RC && !(request->wqe.flags & SKIFF_WR_FENCE);
	transport->requester.tail_psn += request->packets;
}

/* The most common request by far: a plain SEND or WRITE from one SGE, with nothing to object to. */
static bool admit_simple(struct skiff_transport *transport, struct skiff_request *request,
			 const struct skiff_send_wqe *entry)
{
	struct skiff_send_wqe *wqe = &request->wqe;
	bool write = wqe->opcode == SKIFF_WR_WRITE;

	if ((!write && wqe->opcode != SKIFF_WR_SEND) || (wqe->flags & ~SKIFF_WR_SIGNALED) ||
	    wqe->count != 1 || wqe->remote.reserved || transport->service != SKIFF_RC)
		return false;
	wqe->sge[0] = entry->sge[0];
	/* The compiler must not go back to the ring for it. */
	barrier();
	if (wqe->sge[0].length > 1U << transport->mtu_shift)
		return false;

	request->packets = 1;
	request->length = wqe->sge[0].length;
	request->op = write ? SKIFF_OP_WRITE : SKIFF_OP_SEND;
	request->last_flags = SKIFF_LAST;
	request->status = IB_WC_SUCCESS;
	request->executed = false;
	request->plain = true;
	request->not_posted = false;
	request->own = false;
	transport->requester.tail_psn++;
	return true;
}

/* The caller has seen that the queue has room. Every entry has room for one SGE. */
void skiff_requester_post(struct skiff_transport *transport, const struct skiff_send_wqe *entry)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_request *request = skiff_request_at(requester, requester->tail++);

	request->wqe = *entry;
	/* The compiler must not go back to the ring for it. */
	barrier();
	request->first_psn = requester->tail_psn;
	if (!admit_simple(transport, request, entry))
		admit(transport, request, entry);
	trace_skiff_post(transport->counters, transport->scope.qpn, request);
}

/* Carries out a local request, and returns whether that worked. */
bool skiff_request_execute(struct skiff_transport *transport, struct skiff_request *request)
{
	const struct skiff_scope *scope = &transport->scope;
	const struct skiff_send_wqe *wqe = &request->wqe;

	if (wqe->opcode == SKIFF_WR_LOCAL_INV)
		request->executed = skiff_key_invalidate(scope, wqe->invalidate_rkey);
	else if (wqe->opcode == SKIFF_WR_BIND_MW)
		request->executed = skiff_key_bind(scope, &wqe->bind);
	else
		request->executed = skiff_key_register(scope, (const void *)wqe->sge);

	if (!request->executed)
		request->status = IB_WC_MW_BIND_ERR;
	return request->executed;
}
