/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The RoCE protocol for one QP. It does no I/O and has no clock or lock of its own: requests, spans
 * and the time go in, and spans, completions and a deadline come out. So the same code runs on
 * either carrier, and in the simulator.
 *
 * A QP has two halves, and the caller gives each a lock. It holds the requester's around every
 * skiff_requester_*() call and the responder's around every skiff_responder_*() call, and is in a
 * read-side section whenever a key may be used.
 */
#ifndef SKIFF_PROTO_TRANSPORT_H
#define SKIFF_PROTO_TRANSPORT_H

#include <linux/log2.h>
#include <linux/slab.h>

#include "proto/operation.h"
#include "proto/state.h"
#include "proto/trace.h"

/* How many requests may be posted ahead of being sent. */
#define SKIFF_POST_BATCH 64

/*
 * The only functions above the protocol that it calls by name, under at least one half's lock. It
 * also calls whatever source of receives and observer it has been given, and the pagers of regions.
 */

/* Raises an asynchronous event. */
void skiff_cb_event(struct skiff_transport *transport, enum ib_event_type event);
/* Has both halves run soon. The locks that are held may be those of another QP. */
void skiff_cb_wake(struct skiff_transport *transport);
/* Passes on a failure, for those who will ask about it when the QP is gone. */
void skiff_cb_failure(struct skiff_transport *transport, enum skiff_failed_part part,
		      const struct skiff_failure *failure);
/* The time in nanoseconds, by the clock of the deadlines. */
u64 skiff_cb_now(struct skiff_transport *transport);
/*
 * The MTU of the route to the peer, or 0 if no packet goes there. It sets @header_bytes to what the
 * network's headers take of that. It may be slow, as it only serves to explain a failure.
 */
u32 skiff_cb_route_mtu(struct skiff_transport *transport, u32 *header_bytes);

/* What is fixed when a QP is created. */
struct skiff_transport_config {
	enum skiff_service service;
	u16 pkey;
	struct skiff_pd_ctx pd_ctx;
	const void *recv_pd;
	const struct skiff_recv_source *source;
	struct skiff_stats __percpu *stats;
	atomic_t *ooo_bytes;
	u32 depth; /* of the requester's queue: a power of two */
	u32 data_bytes; /* the room in each request for its SGEs or inline data */
	u32 recv_sge;
};

/* transport.c: setting up, and the attributes. Those that change or read them need both locks. */
int skiff_transport_init(struct skiff_transport *transport, struct skiff_recovery *recovery,
			 const struct skiff_transport_config *config);
void skiff_transport_free(struct skiff_transport *transport);
struct skiff_resp_resource *skiff_alloc_resources(const struct skiff_transport *transport,
						  u8 max_dest_rd_atomic);
bool skiff_transport_can_grow(const struct skiff_transport *transport, u8 max_dest_rd_atomic);
struct skiff_resp_resource *skiff_transport_reset(struct skiff_transport *transport);
void skiff_transport_modify(struct skiff_transport *transport, const struct ib_qp_attr *attr,
			    int mask, struct skiff_resp_resource **resources);
void skiff_transport_query(const struct skiff_transport *transport, struct ib_qp_attr *attr);
void skiff_transport_extend(struct skiff_transport *transport, u16 result_bytes,
			    u8 default_timeout);

/* error.c. Under either lock. */
bool skiff_transport_fail(struct skiff_transport *transport);
void skiff_transport_abort(struct skiff_transport *transport, enum skiff_cause cause);
enum skiff_cause skiff_completion_cause(const struct skiff_transport *transport,
					enum skiff_role role, enum ib_wc_status status);

/* ooo.c. Under both locks. */
void skiff_transport_expire_ooo(struct skiff_transport *transport, u64 now);

/* reassembly.c */
void __skiff_receive_framed(struct skiff_transport *transport, struct skiff_run *run,
			    struct skiff_span *span);

/* sack.c */
void skiff_responder_add_gaps(struct skiff_transport *transport, struct skiff_span *ack, u8 *room);

/* requester_tx.c: makes spans of requests. */
void skiff_requester_post(struct skiff_transport *transport, struct skiff_request *request);
u64 skiff_requester_time_wait(struct skiff_transport *transport);
bool skiff_requester_next(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span);
void skiff_requester_confirm(struct skiff_transport *transport, u32 psn);
void skiff_requester_seek(struct skiff_transport *transport, u32 psn);
void skiff_requester_fail(struct skiff_transport *transport, enum ib_wc_status status);
void skiff_requester_flush(struct skiff_transport *transport, struct skiff_run *run);
void skiff_requester_solicit(struct skiff_transport *transport);
bool skiff_requester_draining(const struct skiff_transport *transport);

/* requester_rx.c: takes ACKs and responses. */
void skiff_requester_receive(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_span *span);
void skiff_requester_congested(struct skiff_transport *transport);
void skiff_requester_paged_in(struct skiff_transport *transport);

/* timeout.c */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now);
void skiff_requester_expire(struct skiff_transport *transport, u64 now, bool still_queued);

/* responder_rx.c: executes requests. */
void skiff_responder_receive(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_span *span);
void skiff_responder_overrun(struct skiff_transport *transport, enum ib_wc_status status);
void skiff_responder_flush(struct skiff_transport *transport);
void skiff_responder_resume(struct skiff_transport *transport, struct skiff_run *run);

/* responder_tx.c: answers them. */
bool skiff_responder_next(struct skiff_transport *transport, struct skiff_run *run,
			  struct skiff_span *span);
bool skiff_responder_take_ack(struct skiff_transport *transport, struct skiff_span *span);
u32 skiff_responder_next_bytes(const struct skiff_transport *transport);
bool skiff_responder_congested(struct skiff_transport *transport, struct skiff_span *span);

/* An amount of packets and of their payload. It is passed by value. */
struct skiff_traffic {
	u32 packets;
	u32 bytes;
};

/* loopback.c: for a caller that has both ends. */
struct skiff_traffic skiff_loopback(struct skiff_transport *transport, struct skiff_transport *peer,
				    struct skiff_run *run, struct skiff_span *span);

/* What other layers may read. Each is one field, which state.h explains. */
#define skiff_state(transport) READ_ONCE((transport)->state)
#define skiff_service(transport) ((enum skiff_service)(transport)->service)
#define skiff_qpn(transport) ((transport)->pd_ctx.qpn + 0)
#define skiff_pd(transport) ((const void *)(transport)->pd_ctx.pd)
#define skiff_dest_qpn(transport) ((transport)->dest_qpn + 0)
#define skiff_pkey(transport) ((transport)->pkey + 0)
#define skiff_mtu_shift(transport) ((transport)->mtu_shift + 0)
#define skiff_observer(transport) READ_ONCE((transport)->observer)
#define skiff_history(transport) (&(transport)->recovery->history)
#define skiff_ooo_expiry(transport) READ_ONCE((transport)->recovery->ooo_expiry)
#define skiff_requester_next_psn(transport) ((transport)->requester.next_psn + 0)
#define skiff_requester_acked_psn(transport) ((transport)->requester.acked_psn + 0)
#define skiff_requester_was_reset(transport) ((transport)->requester.time_wait + 0)
#define skiff_requester_retries(transport) ((transport)->requester.retries + 0)
#define skiff_requester_probes(transport) ((transport)->recovery->rtx.probes + 0)
#define skiff_responder_has_gap(transport) ((transport)->responder.gap + 0)
#define skiff_responder_srqn(transport) ((transport)->responder.srqn + 0)
#define skiff_responder_result_bytes(transport) ((transport)->responder.result_bytes + 0)

static inline bool skiff_is_reliable(const struct skiff_transport *transport)
{
	return likely(transport->service == SKIFF_RC) || transport->service == SKIFF_XRC;
}

static inline bool skiff_state_receives(enum ib_qp_state state)
{
	return state >= IB_QPS_RTR && state < IB_QPS_ERR;
}

static inline bool skiff_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* How many packets carry @length bytes. */
static inline u32 skiff_packets(const struct skiff_transport *transport, u32 length)
{
	return length ? ((length - 1) >> transport->mtu_shift) + 1 : 1;
}

/*
 * Allocates zeroed memory for one QP's data path. It shares no cache line with another QP's, and is
 * charged to the client's cgroup.
 */
static inline void *skiff_alloc_private(size_t size)
{
	return kvzalloc(L1_CACHE_ALIGN(size), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
}

/* Under both locks. The caller frees @observer after the QP. */
static inline void skiff_set_observer(struct skiff_transport *transport,
				      struct skiff_observer *observer)
{
	WRITE_ONCE(transport->observer, observer);
}

static inline void skiff_observe(struct skiff_transport *transport, enum skiff_role role,
				 enum skiff_op op, bool failed, u32 bytes)
{
	struct skiff_observer *observer = transport->observer;

	if (likely(!observer))
		return;
	if (failed)
		observer->failed(observer, role, op);
	else
		observer->succeeded(observer, role, op, 1, bytes, 0);
}

static inline void skiff_drop(const struct skiff_transport *transport, enum skiff_stat reason,
			      u32 packets)
{
	skiff_stat_drop(transport->stats, transport->pd_ctx.qpn, reason, packets);
}

/* Sets @run up for requests that congestion control does not limit: direct or unreliable ones. */
static inline void skiff_run_unlimited(struct skiff_run *run,
				       const struct skiff_transport *transport)
{
	run->allowance = INT_MAX;
	run->burst = SKIFF_SPAN_BYTES >> transport->mtu_shift;
	run->read_shift = ilog2(SKIFF_SPAN_BYTES) - transport->mtu_shift;
}

/* Whether the span is for this kind of QP. A CNP has the same opcode for XRC as for RC. */
static inline bool skiff_span_has_service(const struct skiff_transport *transport,
					  const struct skiff_span *span)
{
	return likely(span->service == transport->service) ||
	       (span->op == SKIFF_OP_CNP && transport->service == SKIFF_XRC);
}

/* Whether the span is of the QP's partition, as a full or a limited member. */
static inline bool skiff_span_has_pkey(const struct skiff_transport *transport,
				       const struct skiff_span *span)
{
	return !((span->pkey ^ transport->pkey) & ~SKIFF_PKEY_FULL_MEMBER);
}

static inline struct skiff_request *skiff_request_at(const struct skiff_requester *requester,
						     u32 index)
{
	return requester->queue + (size_t)(index & requester->mask) * requester->stride;
}

/* The number of requests that have been posted and not reaped. */
static inline u32 skiff_requester_outstanding(const struct skiff_transport *transport)
{
	return transport->requester.tail - transport->requester.reaped;
}

/* How many more requests may be posted now. */
static inline int skiff_requester_room(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;

	return min_t(int, requester->mask + 1 - skiff_requester_outstanding(transport),
		     SKIFF_POST_BATCH - (requester->tail - requester->next));
}

/* The place of the next request, to be filled in and given to skiff_requester_post(). */
static inline struct skiff_request *skiff_requester_slot(struct skiff_transport *transport)
{
	return skiff_request_at(&transport->requester, transport->requester.tail);
}

/*
 * The body of skiff_requester_post(), for a caller that knows its arguments as constants. @message
 * says that the request is a well-formed SEND or WRITE on an RC QP, which has nothing to prepare,
 * and @fence is its IB_SEND_FENCE.
 */
static inline void skiff_requester_append(struct skiff_transport *transport,
					  struct skiff_request *request, bool message, bool fence)
{
	struct skiff_requester *requester = &transport->requester;
	u32 packets = skiff_packets(transport, request->length);

	request->first_psn = requester->tail_psn;
	request->byte_len = request->length;
	request->status = IB_WC_SUCCESS;
	request->executed = false;
	request->plain = message && !fence && packets == 1;
	if (!message) {
		const struct skiff_operation *operation = &skiff_operations[request->op];

		request->steps = 0;
		if (!request->error && operation->prepare)
			request->error = operation->prepare(transport, request);
		if (request->error || operation->execute_local) {
			packets = 0;
			request->byte_len = 0;
		}
	}
	request->packets = packets;
	requester->tail_psn += packets;
	requester->tail++;
	if (trace_skiff_post_enabled())
		trace_skiff_post(transport->stats, transport->pd_ctx.qpn, request);
}

static inline bool skiff_responder_holds_recv(const struct skiff_transport *transport)
{
	return transport->responder.recv_op;
}

static inline bool skiff_requester_can_reap(const struct skiff_transport *transport)
{
	return transport->requester.reaped != transport->requester.head;
}

/*
 * Returns the oldest request that has completed; there must be one. Any call that sends, receives,
 * expires or flushes may complete some, and the caller reaps them all before it drops the lock.
 */
static inline struct skiff_request *skiff_requester_reap(struct skiff_transport *transport)
{
	return skiff_request_at(&transport->requester, transport->requester.reaped++);
}

/* Whether there is something to send, were there budget and window for it. */
static inline bool skiff_requester_pending(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;

	return requester->next != requester->tail || requester->rtx_due;
}

/* Whether it has sent packets that have not been acknowledged. */
static inline bool skiff_requester_waits(const struct skiff_transport *transport)
{
	return transport->requester.acked_psn != transport->requester.high_psn;
}

/* If not, the caller need not read the clock for skiff_requester_deadline(). */
static inline bool skiff_requester_has_deadline(const struct skiff_transport *transport)
{
	return skiff_requester_waits(transport) || transport->requester.blocked;
}

/* Whether all that it has in flight or to send is one packet. */
static inline bool skiff_requester_is_light(const struct skiff_transport *transport)
{
	return transport->requester.tail_psn - transport->requester.acked_psn == 1;
}

/* Whether all that it has to send is one plain message, of at most @bytes. */
static inline bool skiff_requester_has_lone(const struct skiff_transport *transport, u32 bytes)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request = skiff_request_at(requester, requester->next);

	return requester->next + 1 == requester->tail && request->plain &&
	       request->length <= bytes && !requester->rtx_state && !requester->rtx_due;
}

/*
 * Stands in for skiff_requester_deadline(), and returns true, if the last result of that still
 * holds: the newest packets have asked for no ACK, and so there is nothing to time.
 */
static inline bool skiff_requester_keeps_deadline(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	if (!requester->native || !requester->unsolicited || requester->restart_timer ||
	    recovery->rtx.restart_probe || recovery->share.send_at)
		return false;
	recovery->clocked_psn = requester->high_psn;
	return true;
}

/* Returns true, once, when a send queue that the client is draining has become empty. */
static inline bool skiff_requester_drained(struct skiff_transport *transport)
{
	if (likely(!transport->requester.notify_drained) || skiff_state(transport) != IB_QPS_SQD ||
	    skiff_requester_draining(transport))
		return false;
	transport->requester.notify_drained = false;
	return true;
}

/* Whether it owes more than an ACK or a NAK. */
static inline bool skiff_responder_owes_response(const struct skiff_transport *transport)
{
	return transport->responder.resource_next != transport->responder.resource_tail;
}

/* Whether skiff_responder_next() has anything to send. */
static inline bool skiff_responder_owes(const struct skiff_transport *transport)
{
	return transport->responder.syndrome || skiff_responder_owes_response(transport);
}

/* Whether all that it owes is an ACK, with nothing amiss to report. */
static inline bool skiff_responder_owes_only_ack(const struct skiff_transport *transport)
{
	return transport->responder.syndrome == SKIFF_ACK && !transport->responder.gap &&
	       !skiff_responder_owes_response(transport);
}

/*
 * As skiff_requester_receive() or skiff_responder_receive(), under the same lock, for a span from
 * native frames.
 */
static inline void skiff_receive_framed(struct skiff_transport *transport, struct skiff_run *run,
					struct skiff_span *span, bool response)
{
	if (unlikely(span->offset | (span->flags & SKIFF_CUT)) ||
	    (!response && unlikely(transport->responder.gap)))
		__skiff_receive_framed(transport, run, span);
	else if (response)
		skiff_requester_receive(transport, run, span);
	else
		skiff_responder_receive(transport, run, span);
}

#endif
