/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the protocol's files share and no other folder includes: helpers for both halves, and the
 * calls between the responder's files, which are all made under the responder's lock. The
 * requester's are in requester.h.
 */
#ifndef SKIFF_PROTO_PRIVATE_H
#define SKIFF_PROTO_PRIVATE_H

#include "proto/transport.h"

/* A packet that has waited this long in an out-of-order queue is dropped, never executed. */
#define SKIFF_OOO_LIFETIME_NS 100000000ULL

/* As in TCP, a packet is presumed lost once this many have overtaken it. */
#define SKIFF_OVERTAKEN_BY 3

/* Stands for SKIFF_ACK in responder.syndrome, while the ACK that is due is at answer_psn. */
#define SKIFF_ACK_DUPLICATE 0x1e

/* Starts a span that carries no payload yet. */
static inline void skiff_span_begin(const struct skiff_transport *transport,
				    struct skiff_span *span, enum skiff_op op, u32 psn)
{
	span->service = transport->service;
	span->op = op;
	span->flags = SKIFF_ONLY;
	span->pkey = transport->pkey;
	span->segment = 1U << transport->mtu_shift;
	span->dest_qpn = transport->dest_qpn;
	span->psn = psn;
	span->packets = 1;
	span->length = 0;
}

static inline u32 skiff_full_window(const struct skiff_transport *transport)
{
	return SKIFF_WINDOW_BYTES >> transport->mtu_shift;
}

/*
 * Each packet must carry a full MTU, except the last of a message. That may be shorter, but empty
 * only if it is also the first.
 */
static inline bool skiff_span_fits_mtu(const struct skiff_transport *transport,
				       const struct skiff_span *span)
{
	u32 mtu = 1U << transport->mtu_shift;

	if (span->packets == 1 && (span->flags & SKIFF_ONLY) == SKIFF_ONLY)
		return span->length <= mtu;
	if (span->packets > 1 && span->segment != mtu)
		return false;
	if (!(span->flags & SKIFF_LAST))
		return span->length == span->packets << transport->mtu_shift;
	return span->length && span->packets == skiff_packets(transport, span->length);
}

/* Whether the QP's service, partition and state let it take a span. If not, counts the drop. */
static inline bool skiff_span_accept(struct skiff_transport *transport,
				     const struct skiff_span *span)
{
	enum ib_qp_state state = skiff_state(transport);
	enum skiff_stat drop;

	if (unlikely(!skiff_span_has_service(transport, span)))
		drop = SKIFF_DROP_MALFORMED;
	else if (unlikely(!skiff_span_has_pkey(transport, span)))
		drop = SKIFF_DROP_BAD_PKEY;
	else if (unlikely(!skiff_state_receives(state)))
		drop = SKIFF_DROP_QP_STATE;
	else
		return true;
	skiff_drop(transport, drop, span->packets);
	return false;
}

/* The same, for a span of whole packets, which is traced. */
static inline bool skiff_span_admit(struct skiff_transport *transport,
				    const struct skiff_span *span)
{
	if (trace_skiff_span_enabled())
		trace_skiff_span(transport->stats, transport->pd_ctx.qpn, span->op, span->psn,
				 span->packets, span->length, span->syndrome);
	return skiff_span_accept(transport, span);
}

static inline struct skiff_resp_resource *skiff_resource_at(const struct skiff_responder *responder,
							    u32 index)
{
	return &responder->resources[index & responder->resource_mask];
}

/* Moves past @packets packets of a message of type @op. @ends says that they were its last. */
static inline void skiff_responder_advance(struct skiff_responder *responder, enum skiff_op op,
					   u32 packets, bool ends)
{
	responder->psn += packets;
	responder->message = ends ? SKIFF_OP_NONE : op;
	responder->msn += ends;
}

/* For a peer's request that has reached memory by @rkey. */
static inline void skiff_observe_access(struct skiff_transport *transport, enum skiff_op op,
					u32 bytes, u32 rkey)
{
	struct skiff_observer *observer = transport->observer;

	if (unlikely(observer))
		observer->succeeded(observer, SKIFF_RESPONDER, op, 1, bytes, rkey);
}

/*
 * Returns the key that a peer's @rkey stands for. An XRC QP has no PD of its own, and no aliases.
 */
static inline u32 skiff_real_key(const struct skiff_transport *transport, u32 rkey)
{
	if (likely(rkey < SKIFF_FIRST_ALIAS) || !skiff_resolve_alias ||
	    transport->service == SKIFF_XRC)
		return rkey;
	return skiff_resolve_alias(transport->pd_ctx.pd, rkey);
}

/*
 * The fast path for a WRITE that is all in one span and goes to an ordinary MR, and so needs no
 * state. If anything is amiss it returns false with nothing done, and the general path takes over.
 */
static __always_inline bool skiff_write_whole(struct skiff_transport *transport,
					      struct skiff_run *run, u32 rkey, u64 iova, u32 length,
					      struct skiff_cursor *payload)
{
	if (!length || !(transport->responder.access & IB_ACCESS_REMOTE_WRITE) ||
	    !skiff_open_fixed(&transport->pd_ctx, rkey, iova, length, IB_ACCESS_REMOTE_WRITE,
			      &run->cursor.range))
		return false;
	skiff_cursor_drain(&run->cursor, payload, length);
	skiff_observe_access(transport, SKIFF_OP_WRITE, length, rkey);
	return true;
}

/* operation.c */
enum skiff_page_in skiff_page_in(struct skiff_transport *transport, enum skiff_role role,
				 const struct ib_sge *list, u32 offset, u32 length, u32 access);

/* error.c */
void skiff_record_request_error(struct skiff_transport *transport,
				const struct skiff_request *request, enum ib_wc_status status);
void skiff_record_long_datagram(struct skiff_transport *transport, u32 length);
enum skiff_cause skiff_note_error(struct skiff_transport *transport, struct skiff_failure failure);
enum skiff_cause skiff_note_rkey_error(struct skiff_transport *transport, u32 key, u64 addr,
				       u32 length, u32 access);
void skiff_responder_fail(struct skiff_transport *transport, u32 psn, enum skiff_syndrome nak,
			  enum ib_wc_status recv_status, enum skiff_cause cause);

/* ooo.c */
void *skiff_ooo_alloc(struct skiff_transport *transport, size_t size, u64 now, bool needed);
void skiff_ooo_free(struct skiff_transport *transport, void *memory, size_t size);
bool skiff_ooo_add(struct skiff_transport *transport, struct skiff_ooo_queue *ooo, u32 awaited_psn,
		   struct skiff_span *span);
bool skiff_ooo_add_datagram(struct skiff_transport *transport, struct skiff_ooo_queue *ooo,
			    struct skiff_span *span);
void skiff_ooo_drop_first(struct skiff_transport *transport, struct skiff_ooo_queue *ooo);
void skiff_ooo_clear(struct skiff_transport *transport, struct skiff_ooo_queue *ooo);
bool skiff_ooo_shows_loss(const struct skiff_ooo_queue *ooo);

/* reassembly.c */
u64 skiff_partials_expire(struct skiff_transport *transport, struct skiff_ooo_queue *ooo,
			  u64 stale);

/* responder_rx.c */
void skiff_responder_report(struct skiff_transport *transport, u32 psn);
void skiff_responder_reject(struct skiff_transport *transport, enum skiff_op op,
			    enum skiff_cause cause);
bool skiff_responder_select_srq(struct skiff_transport *transport, u32 srqn);

/* message.c */
void skiff_place_send(struct skiff_transport *transport, struct skiff_run *run,
		      struct skiff_span *span);
void skiff_place_write(struct skiff_transport *transport, struct skiff_run *run,
		       struct skiff_span *span);
void skiff_place_datagram(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span);
void skiff_place_kept_datagrams(struct skiff_transport *transport, struct skiff_run *run);
void skiff_abort_recv(struct skiff_transport *transport, enum ib_wc_status status);

/* responder_tx.c */
bool skiff_resource_is_free(const struct skiff_responder *responder);
void skiff_accept_rd_atomic(struct skiff_transport *transport, struct skiff_span *span);
void skiff_repeat_rd_atomic(struct skiff_transport *transport, const struct skiff_span *span);

#endif
