// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Places SENDs, WRITEs and datagrams, and completes the receives that they use. */

#include "transport/paging.h"
#include "transport/responder.h"

/* UCX up to 1.18 reads the packet type from the service level, where mlx5 reports it. */
#define SL_ROCE_V2_IPV4 2
#define GSI_QPN 1
#define MAD_BYTES 256
#define MAD_BASE_VERSION 1
#define MAD_CLASS_CM 7
#define MAD_METHOD_SEND 3

static noinline void finish_with_extras(struct skiff_transport *transport,
					struct skiff_completion *completion, bool solicited)
{
	if (transport->extras->matches_tags) {
		skiff_tagged_finish(transport, completion, solicited);
		return;
	}
	skiff_tally_recv(transport, completion);
	if (transport->service == SKIFF_XRC)
		skiff_host_complete_xrc(transport, completion, solicited);
	else
		skiff_host_complete_recv(transport, completion, solicited);
}

static __always_inline void finish_recv(struct skiff_transport *transport,
					struct skiff_completion *completion, bool solicited)
{
	transport->responder.has_recv = false;
	completion->wr_id = transport->responder.recv->wr_id;
	completion->qpn = transport->scope.qpn;
	if (unlikely(transport->extras))
		finish_with_extras(transport, completion, solicited);
	else
		skiff_host_complete_recv(transport, completion, solicited);
}

void skiff_abort_recv(struct skiff_transport *transport, enum ib_wc_status status)
{
	struct skiff_completion completion = { .status = status, .opcode = IB_WC_RECV };

	finish_recv(transport, &completion, false);
}

static __always_inline void complete_recv(struct skiff_transport *transport,
					  const struct skiff_span *span,
					  struct skiff_completion *completion)
{
	if (span->flags & (SKIFF_IMM | SKIFF_INV)) {
		completion->flags |= span->flags & SKIFF_IMM ? IB_WC_WITH_IMM :
							       IB_WC_WITH_INVALIDATE;
		completion->imm_data = span->imm_data;
	}
	skiff_count(transport->counters, SKIFF_RDMA_RECVS, 1);
	finish_recv(transport, completion, span->flags & SKIFF_SOLICITED);
}

void skiff_lack_recv(struct skiff_transport *transport, int err)
{
	struct skiff_responder *responder = &transport->responder;

	if (err == -EINVAL) {
		skiff_responder_fail(transport, responder->psn, SKIFF_NAK_OPERATION,
				     IB_WC_LOC_QP_OP_ERR, SKIFF_CAUSE_RECV_MALFORMED);
	} else if (err != -EAGAIN) {
		skiff_responder_fail(transport, responder->psn, SKIFF_NAK_OPERATION, IB_WC_SUCCESS,
				     SKIFF_CAUSE_RECV_RING);
	} else if (skiff_is_reliable(transport)) {
		skiff_count(transport->counters, SKIFF_SEND_RNR_ERR, 1);
		responder->syndrome = SKIFF_RNR_NAK | responder->rnr_timer;
		responder->gap = SKIFF_GAP_NOT_READY;
	} else {
		skiff_drop(transport, SKIFF_DROP_NO_RECV, 1);
		responder->message = SKIFF_OP_NONE;
	}
}

/* An unreliable QP keeps the receive of a message that was lost for the next one. */
static __always_inline int take_recv(struct skiff_transport *transport)
{
	struct skiff_responder *responder = &transport->responder;
	int err;

	if (responder->has_recv)
		return 0;
	err = skiff_host_take_recv(transport, responder->recv);
	if (!err)
		skiff_adopt_recv(responder);
	return err;
}

/* Points the turn's cursor into the receive. */
static __always_inline bool open_recv(struct skiff_transport *transport, struct skiff_turn *turn,
				      u32 offset, u32 length)
{
	struct skiff_responder *responder = &transport->responder;

	return skiff_open_local(&responder->recv_scope, responder->recv->sge, offset, length,
				IB_ACCESS_LOCAL_WRITE, &turn->cursor, turn->target);
}

/* Returns whether the receive only waits for pages. If not, it has failed the QP. */
static noinline bool recv_is_absent(struct skiff_transport *transport, u32 offset, u32 length)
{
	if (skiff_await_recv(transport, offset, length))
		return true;
	skiff_responder_fail(transport, transport->responder.psn, SKIFF_NAK_OPERATION,
			     IB_WC_LOC_PROT_ERR, skiff_blame_recv(transport));
	return false;
}

static noinline void overrun_recv(struct skiff_transport *transport, u32 length)
{
	const struct skiff_responder *responder = &transport->responder;
	struct skiff_failure failure = {
		.addr = responder->recv_length,
		.length = responder->placed + length,
		.cause = SKIFF_CAUSE_RECV_TOO_SHORT,
	};

	skiff_responder_fail(transport, responder->psn, SKIFF_NAK_INVALID_REQUEST,
			     IB_WC_LOC_LEN_ERR, skiff_blame(transport, failure));
}

static noinline void fail_invalidation(struct skiff_transport *transport, u32 key)
{
	struct skiff_failure failure = { .key = key, .cause = SKIFF_CAUSE_CANNOT_INVALIDATE };

	skiff_responder_fail(transport, transport->responder.psn, SKIFF_NAK_ACCESS,
			     IB_WC_LOC_ACCESS_ERR, skiff_blame(transport, failure));
}

/* Returns whether the receive has taken the next @length bytes of a SEND. */
static __always_inline bool fill_recv(struct skiff_transport *transport, struct skiff_turn *turn,
				      struct skiff_span *span, u32 length, bool whole)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_carry *carry = &transport->recovery->request_carry;
	u32 carried, offset;

	if (!whole && (span->flags & SKIFF_FIRST))
		carry->length = 0;
	carried = whole ? 0 : carry->length;
	offset = whole ? 0 : responder->placed - carried;
	if (!open_recv(transport, turn, offset, carried + length)) {
		if (recv_is_absent(transport, offset, carried + length))
			skiff_responder_reject(transport, SKIFF_OP_SEND, SKIFF_CAUSE_ABSENT);
		return false;
	}
	if (whole)
		skiff_cursor_drain(&turn->cursor, &span->payload, length);
	else
		skiff_cursor_copy_part(&turn->cursor, &span->payload, length, carry,
				       span->flags & SKIFF_LAST);
	responder->placed += length;
	return true;
}

void skiff_place_send(struct skiff_transport *transport, struct skiff_turn *turn,
		      struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_completion completion = { .opcode = IB_WC_RECV };
	u32 length = span->length;

	if (span->flags & SKIFF_FIRST) {
		int err;

		if (unlikely(transport->extras) && transport->extras->matches_tags) {
			err = skiff_tagged_begin(transport, span);
			if (err < 0)
				return;
			length = err;
		}
		err = take_recv(transport);
		if (err) {
			skiff_lack_recv(transport, err);
			return;
		}
		responder->placed = 0;
	}
	if (length > responder->recv_length - responder->placed) {
		overrun_recv(transport, length);
		return;
	}
	if (!((span->flags & SKIFF_ONLY) == SKIFF_ONLY ?
		      fill_recv(transport, turn, span, length, true) :
		      fill_recv(transport, turn, span, length, false)))
		return;

	if ((span->flags & SKIFF_INV) &&
	    !skiff_key_invalidate(&transport->scope, span->invalidate_rkey)) {
		fail_invalidation(transport, span->invalidate_rkey);
		return;
	}
	if (span->flags & SKIFF_LAST) {
		completion.byte_len = responder->placed;
		completion.src_qpn = transport->dest_qpn;
		complete_recv(transport, span, &completion);
	}
	skiff_responder_accept(transport, span);
}

/*
 * Returns whether it has stored the next @length bytes of a WRITE. An empty WRITE names no memory,
 * so its key is not looked at.
 */
static bool write_bytes(struct skiff_transport *transport, struct skiff_turn *turn,
			struct skiff_span *span, u32 length)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_carry *carry = &transport->recovery->request_carry;
	u32 carried = carry->length, stored = responder->placed - carried;
	u32 left = responder->write_length - stored;
	u64 iova = responder->write_iova + stored;
	struct skiff_region *in_use = NULL;

	if (!responder->write_length)
		return true;
	if (!skiff_open_remote(&transport->scope, responder->write_rkey, iova, left,
			       carried + length, IB_ACCESS_REMOTE_WRITE, &turn->cursor, &in_use)) {
		skiff_responder_reject(transport, SKIFF_OP_WRITE,
				       skiff_rkey_refusal(transport, responder->write_rkey, iova,
							  left, IB_ACCESS_REMOTE_WRITE));
		return false;
	}
	skiff_cursor_copy_part(&turn->cursor, &span->payload, length, carry,
			       carried + length == left);
	skiff_close_remote(&in_use);
	responder->placed += length;
	return true;
}

/*
 * Only the last packet shows that there is an immediate, and needs a receive. So the packets before
 * it land even if there is none, and only a bad key in the last is reported by that receive.
 */
static bool write_with_imm(struct skiff_transport *transport, struct skiff_turn *turn,
			   struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_completion completion = {
		.opcode = IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = responder->write_length,
		.src_qpn = transport->dest_qpn,
	};
	u32 leading = (span->packets - 1) << transport->mtu_shift;
	int err;

	if (leading) {
		if (!write_bytes(transport, turn, span, leading))
			return false;
		responder->message = SKIFF_OP_WRITE;
		responder->psn += span->packets - 1;
		span->packets = 1;
	}
	err = take_recv(transport);
	if (err) {
		/* A bad key is not worth waiting for a receive. */
		if (err != -EAGAIN || write_bytes(transport, turn, span, 0))
			skiff_lack_recv(transport, err);
		return false;
	}
	if (!write_bytes(transport, turn, span, span->length - leading))
		return false;
	skiff_tally_success(transport, SKIFF_COUNTED_REMOTE_WRITE, 1, responder->write_length);
	complete_recv(transport, span, &completion);
	return true;
}

static bool write_without_imm(struct skiff_transport *transport, struct skiff_turn *turn,
			      struct skiff_span *span)
{
	if (!write_bytes(transport, turn, span, span->length))
		return false;
	if (span->flags & SKIFF_LAST)
		skiff_tally_success(transport, SKIFF_COUNTED_REMOTE_WRITE, 1,
				    transport->responder.write_length);
	return true;
}

static noinline void write_piece(struct skiff_transport *transport, struct skiff_turn *turn,
				 struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 left;

	if (span->flags & SKIFF_FIRST) {
		responder->write_iova = span->iova;
		responder->write_rkey = span->rkey;
		responder->write_length = span->extent;
		responder->placed = 0;
		transport->recovery->request_carry.length = 0;
	}
	left = responder->write_length - responder->placed;
	if (skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_WRITE))
		skiff_responder_reject(transport, SKIFF_OP_WRITE, SKIFF_CAUSE_QP_RIGHTS);
	else if (left > SKIFF_MAX_MESSAGE ||
		 (span->flags & SKIFF_LAST ? span->length != left : span->length >= left))
		skiff_responder_reject(transport, SKIFF_OP_WRITE, SKIFF_CAUSE_BAD_LENGTH);
	else if (span->flags & SKIFF_IMM ? write_with_imm(transport, turn, span) :
					   write_without_imm(transport, turn, span))
		skiff_responder_accept(transport, span);
}

void skiff_place_write(struct skiff_transport *transport, struct skiff_turn *turn,
		       struct skiff_span *span)
{
	if ((span->flags & (SKIFF_ONLY | SKIFF_IMM)) == SKIFF_ONLY &&
	    span->length == span->extent &&
	    skiff_write_whole(transport, turn, span->rkey, span->iova, span->length,
			      &span->payload))
		skiff_responder_accept(transport, span);
	else
		write_piece(transport, turn, span);
}

static void describe_origin(const struct skiff_transport *transport,
			    const struct skiff_origin *origin, struct skiff_completion *completion)
{
	if (!transport->requester.kernel_client) {
		completion->sl = origin->ipv4 ? SL_ROCE_V2_IPV4 : 0;
		return;
	}
	completion->flags |= IB_WC_WITH_NETWORK_HDR_TYPE;
	completion->network_type = origin->ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	if (origin->vlan_id != 0xffff) {
		completion->flags |= IB_WC_WITH_VLAN;
		completion->vlan_id = origin->vlan_id;
	}
}

/*
 * RoCE has no other use for QP 1, and the MAD layer trusts its fabric. It does not replace a
 * receive that failed, and logs without limit for other versions, stray responses and lost replies.
 */
static noinline bool is_cm_message(const struct skiff_span *span)
{
	struct skiff_cursor payload = span->payload;
	u8 header[4];

	if (span->length != MAD_BYTES)
		return false;
	skiff_cursor_read(&payload, header, sizeof(header));
	return header[0] == MAD_BASE_VERSION && header[1] == MAD_CLASS_CM &&
	       header[3] == MAD_METHOD_SEND;
}

/* Returns false if the receive waits for pages, with the span as it was. */
static bool deliver_datagram(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span)
{
	struct skiff_completion completion = {
		.opcode = IB_WC_RECV,
		.byte_len = SKIFF_GRH_BYTES + span->length,
		.src_qpn = span->src_qpn,
		.flags = IB_WC_GRH,
	};
	int err = take_recv(transport);

	if (err) {
		skiff_lack_recv(transport, err);
		return true;
	}
	/* Any host can send a datagram that is too long, so this does not end the QP. */
	if (completion.byte_len > transport->responder.recv_length) {
		skiff_drop(transport, SKIFF_RESP_LENGTH_ERR, 1);
		skiff_abort_recv(transport, IB_WC_LOC_LEN_ERR);
		return true;
	}
	if (!open_recv(transport, turn, 0, completion.byte_len))
		return !recv_is_absent(transport, 0, completion.byte_len);
	skiff_cursor_write(&turn->cursor, span->origin->grh, SKIFF_GRH_BYTES);
	skiff_cursor_drain(&turn->cursor, &span->payload, span->length);
	describe_origin(transport, span->origin, &completion);
	complete_recv(transport, span, &completion);
	return true;
}

void skiff_place_kept_datagrams(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_stash *stash = &transport->recovery->requests;

	while (stash->first && skiff_state_receives(skiff_state(transport)) &&
	       deliver_datagram(transport, turn, &stash->first->span))
		skiff_stash_drop_first(transport, stash);
	transport->responder.stalled = !!stash->first;
}

void skiff_place_datagram(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span)
{
	struct skiff_stash *stash = &transport->recovery->requests;

	if (span->qkey != transport->qkey) {
		skiff_drop(transport, SKIFF_DROP_BAD_QKEY, 1);
		return;
	}
	if (transport->scope.qpn == GSI_QPN && !is_cm_message(span)) {
		skiff_drop(transport, SKIFF_DROP_MALFORMED, 1);
		return;
	}
	if (!stash->first && deliver_datagram(transport, turn, span))
		return;
	if (!skiff_stash_datagram(transport, stash, span))
		skiff_drop(transport, SKIFF_DROP_ABSENT_PAGE, 1);
	transport->responder.stalled = true;
}
