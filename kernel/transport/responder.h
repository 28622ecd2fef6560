/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the responder's files share. */
#ifndef SKIFF_TRANSPORT_RESPONDER_H
#define SKIFF_TRANSPORT_RESPONDER_H

#include "transport/tally.h"

/* Stands for SKIFF_ACK in responder.syndrome, while the ACK that is due is at answer_psn. */
#define SKIFF_ACK_DUPLICATE 0x1e

void skiff_responder_fail(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak,
			  enum ib_wc_status recv_status, enum skiff_cause cause);
void skiff_responder_reject(struct skiff_transport *transport, enum skiff_op op,
			    enum skiff_cause cause);

/* An XRC request has the rights of the SRQ that it names. Returns whether there is one. */
static inline bool skiff_responder_adopt_pd(struct skiff_transport *transport, u32 srqn)
{
	const void *pd = skiff_host_xrc_pd(transport, srqn);

	/* No region has this PD, whereas one that is being changed has NULL. */
	transport->responder.recv_scope.pd = pd ?: transport;
	transport->scope.pd = pd ?: transport;
	return pd;
}

static inline bool skiff_responder_owes_nak(const struct skiff_responder *responder)
{
	return responder->syndrome & SKIFF_SYNDROME_KIND;
}

static inline enum skiff_cause skiff_check_qp_rights(struct skiff_transport *transport, u32 access)
{
	if (likely(transport->responder.access & access))
		return SKIFF_CAUSE_NONE;
	return skiff_blame(transport, (struct skiff_failure){ .access = access,
							      .cause = SKIFF_CAUSE_QP_RIGHTS });
}

/* The whole of a SEND or WRITE span has been placed. */
static inline void skiff_responder_accept(struct skiff_transport *transport,
					  const struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;

	responder->psn += span->packets;
	if (span->flags & SKIFF_LAST) {
		responder->message = SKIFF_OP_NONE;
		responder->msn++;
	} else {
		responder->message = span->op;
	}
	if ((span->flags & SKIFF_ACK_REQUEST) && skiff_is_reliable(transport) && !responder->failed)
		responder->syndrome = SKIFF_ACK;
}

/* A good WRITE that is whole leaves no state behind. Any other is left untouched. */
static __always_inline bool skiff_write_whole(struct skiff_transport *transport,
					      struct skiff_turn *turn, u32 rkey, u64 iova,
					      u32 length, struct skiff_cursor *payload)
{
	struct skiff_responder *responder = &transport->responder;

	if (!length || !(responder->access & IB_ACCESS_REMOTE_WRITE) ||
	    !skiff_open_fixed(&transport->scope, rkey, iova, length, IB_ACCESS_REMOTE_WRITE,
			      &turn->cursor.range))
		return false;
	skiff_cursor_drain(&turn->cursor, payload, length);
	skiff_tally_success(transport, SKIFF_COUNTED_REMOTE_WRITE, 1, length);
	return true;
}

/* The receive has just been copied in. */
static __always_inline void skiff_adopt_recv(struct skiff_responder *responder)
{
	u64 length = 0;

	for (u32 i = 0; i < responder->recv->count; i++)
		length += responder->recv->sge[i].length;
	responder->recv_length = min_t(u64, length, SKIFF_MAX_MESSAGE);
	responder->has_recv = true;
}

static inline u8 *skiff_reply_results(const struct skiff_responder *responder, u32 index)
{
	return (u8 *)&responder->replies[responder->reply_mask + 1] +
	       (index & responder->reply_mask) * SKIFF_ATOMIC_MAX_BYTES;
}

/* tagged.c */
int skiff_tagged_begin(struct skiff_transport *transport, struct skiff_span *span);
void skiff_tagged_finish(struct skiff_transport *transport, struct skiff_completion *completion,
			 bool solicited);

/* typed.c */
enum skiff_cause skiff_execute_typed(struct skiff_transport *transport,
				     const struct skiff_span *span, struct skiff_reply *reply);

/* messages.c */
void skiff_place_kept_datagrams(struct skiff_transport *transport, struct skiff_turn *turn);
void skiff_lack_recv(struct skiff_transport *transport, int err);
void skiff_place_send(struct skiff_transport *transport, struct skiff_turn *turn,
		      struct skiff_span *span);
void skiff_place_write(struct skiff_transport *transport, struct skiff_turn *turn,
		       struct skiff_span *span);
void skiff_place_datagram(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span);
void skiff_abort_recv(struct skiff_transport *transport, enum ib_wc_status status);

/* replies.c */
bool skiff_reply_has_room(const struct skiff_responder *responder);
void skiff_replies_resume(struct skiff_responder *responder);
u32 skiff_replies_start(const struct skiff_responder *responder);
void skiff_reply_accept(struct skiff_transport *transport, struct skiff_span *span);
void skiff_reply_repeat(struct skiff_transport *transport, const struct skiff_span *span);

#endif
