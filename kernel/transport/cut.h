/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The span of @packets packets at @psn of a request. It depends on nothing else, so it can be made
 * again at any time. The result is false if the request's own memory cannot be read.
 */
#ifndef SKIFF_TRANSPORT_CUT_H
#define SKIFF_TRANSPORT_CUT_H

#include "transport/requester.h"

#define SKIFF_QKEY_FROM_QP 0x80000000U

static inline void skiff_address_datagram(const struct skiff_transport *transport,
					  const struct skiff_wqe_datagram *datagram,
					  struct skiff_span *span)
{
	span->dest_qpn = datagram->qpn;
	span->qkey = datagram->qkey & SKIFF_QKEY_FROM_QP ? transport->qkey : datagram->qkey;
	span->src_qpn = transport->scope.qpn;
	span->ah = datagram->ah;
}

/* A SEND or WRITE. @plain is a constant, for the compiler to drop code by. */
static __always_inline bool skiff_cut_message(struct skiff_transport *transport,
					      struct skiff_turn *turn,
					      const struct skiff_request *request, u32 psn,
					      u32 packets, struct skiff_span *span, bool plain)
{
	u32 sent = plain ? 0 : psn - request->first_psn, offset = sent << transport->mtu_shift;
	bool last = plain || sent + packets == request->packets;

	skiff_span_begin(transport, span, request->op, psn);
	span->packets = packets;
	span->flags = (sent ? 0 : SKIFF_FIRST) | (last ? request->last_flags : 0);
	span->length = last ? request->length - offset : packets << transport->mtu_shift;
	span->imm_data = request->wqe.imm_data;
	if (!plain && transport->service == SKIFF_UD) {
		skiff_address_datagram(transport, &request->wqe.datagram, span);
	} else {
		span->iova = request->wqe.remote.addr;
		span->rkey = request->wqe.remote.rkey;
		span->extent = request->length;
		if (!plain)
			span->srqn = request->wqe.remote.srqn;
	}
	return skiff_request_open(transport, turn, request, offset, span->length, &span->payload);
}

/* How much of a request's data @packets packets at @psn stand for. */
static inline u32 skiff_cut_bytes(const struct skiff_transport *transport,
				  const struct skiff_request *request, u32 psn, u32 packets)
{
	return min(request->length - ((psn - request->first_psn) << transport->mtu_shift),
		   packets << transport->mtu_shift);
}

/* A request that gets a response of its own: one packet, whose response takes @packets. */
static inline bool skiff_cut_question(struct skiff_transport *transport, struct skiff_turn *turn,
				      const struct skiff_request *request, u32 psn, u32 packets,
				      struct skiff_span *span)
{
	const struct skiff_wqe_remote *remote = &request->wqe.remote;

	skiff_span_begin(transport, span, request->op, psn);
	span->flags |= SKIFF_ACK_REQUEST;
	span->iova = remote->addr + ((psn - request->first_psn) << transport->mtu_shift);
	span->rkey = remote->rkey;
	span->srqn = remote->srqn;
	span->extent = skiff_cut_bytes(transport, request, psn, packets);
	if (skiff_op_is_atomic(request->op)) {
		span->swap_add = remote->atomic.swap_add;
		span->compare = remote->atomic.compare;
	} else if (request->op == SKIFF_OP_FLUSH) {
		span->extent = remote->flush.length;
		span->flush = remote->flush.selectivity << 4 | remote->flush.placement;
	} else if (request->op == SKIFF_OP_READ) {
		/* A responder that counts READs takes the pieces for one. Others ignore the bit. */
		if (psn + packets != skiff_request_end(request))
			span->flags |= SKIFF_SOLICITED;
	} else {
		span->length = span->extent;
		if (request->op == SKIFF_OP_TYPED_ATOMIC) {
			span->typed = skiff_request_typed(request);
			span->extent = skiff_typed_extent(request);
		}
		return skiff_request_open(transport, turn, request, 0, span->length,
					  &span->payload);
	}
	return true;
}

#endif
