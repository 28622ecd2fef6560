/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The RoCE protocol for one QP, with no I/O or clock of its own. Requests, spans and the time go
 * in; spans, completions and a deadline come out. Its one lock guards the window that QPs share.
 *
 * A QP has two halves. The host gives each a lock, and holds it around every call that has the
 * half's name.
 */
#ifndef SKIFF_TRANSPORT_TRANSPORT_H
#define SKIFF_TRANSPORT_TRANSPORT_H

#include <linux/log2.h>
#include <rdma/ib_verbs.h>
#include <rdma/skiff-abi.h>

#include "mem/access.h"
#include "transport/drop.h"
#include "transport/extras.h"
#include "transport/limits.h"
#include "transport/recovery.h"

/* Kernel clients only. Its operands are a struct skiff_grant in the place of the SGEs. */
#define SKIFF_WR_REG_MR 0x20

/* Work is measured in bytes copied. These are the allowance, and the costs that are not copies. */
#define SKIFF_TURN_BUDGET (2 * SKIFF_SPAN_BYTES)
#define SKIFF_SPAN_COST 256
#define SKIFF_STEP_COST 32 /* an element of a vector, or a lookup */
#define SKIFF_FLUSH_COST 64

/* What one CPU needs while it runs QPs. On a stack, hardened kernels would clear it each time. */
struct skiff_turn {
	int request_budget;
	int reply_budget;
	u32 reply_burst; /* about how many bytes of a READ's response make a span */
	/* In packets. skiff_share_admit() or skiff_turn_unhindered() sets the last two. */
	int allowance; /* how many more the requester may send */
	u32 burst; /* how many make a span, and may leave before an ACK is asked for */
	u8 read_shift; /* how many a READ is to ask for at a time */
	struct skiff_cursor cursor; /* over @target */
	struct skiff_range source[SKIFF_MAX_SGE];
	struct skiff_range target[SKIFF_MAX_SGE];
};

/* A checked, private copy of a send ring entry. */
struct skiff_request {
	u32 first_psn;
	u32 packets; /* the PSNs that it takes: none if it is local or malformed */
	u32 length;
	u8 op;
	u8 last_flags; /* of its last packet */
	u8 status; /* the error that it will complete with, once it is the oldest */
	bool executed : 1; /* of a local request */
	bool plain : 1; /* a reliable SEND or WRITE of one packet, with no fence and no error */
	bool not_posted : 1; /* set by a host that has not taken it from the client's ring */
	bool own : 1; /* set by a host that has posted it for itself, and wants its completion */
	struct skiff_send_wqe wqe;
};

/* Of a half's page fault. */
enum skiff_paging {
	SKIFF_PAGING_NONE,
	SKIFF_PAGING_BUSY,
	SKIFF_PAGING_ABANDONED, /* busy, for a request from before a reset */
	SKIFF_PAGING_FAILED, /* to want the same pages again is an error */
};

static inline u8 skiff_paging_after_reset(u8 state)
{
	return state == SKIFF_PAGING_BUSY || state == SKIFF_PAGING_ABANDONED ?
		       SKIFF_PAGING_ABANDONED :
		       SKIFF_PAGING_NONE;
}

/*
 * Indices and PSNs run freely; the wire sees a PSN's low 24 bits.
 * head <= next <= tail, and acked_psn <= next_psn <= high_psn <= tail_psn.
 */
struct skiff_requester {
	/* Fixed. */
	void *queue;
	u32 *released; /* where the client learns of free ring entries */
	u32 *unreported; /* and of the requests that have ended without a completion */
	u32 mask;
	u16 stride;
	u16 max_inline;
	u8 max_sge;
	bool signal_all;
	bool kernel_client;

	/* Attributes. */
	u8 max_rd_atomic;
	u8 timeout;
	u8 retry_count;
	u8 rnr_retry;

	u8 retries; /* since the last progress, as is the next */
	u8 rnr_retries;
	u8 repair_state; /* never NONE while a response is stashed */
	bool repair_due;
	u8 paging;
	bool awaits_target; /* the window is shut until a response has pages to go to */
	bool timing; /* a round trip */
	bool restart_timer;
	bool notify_drained;
	bool quiet; /* after a reset, the host asks skiff_requester_quiet_until() before it sends */
	bool ack_can_wait; /* set by a host that will call skiff_requester_solicit() soon */
	bool blocked; /* it waits for room in the shared window, or for the pace */
	u8 awaited; /* requests on the wire that get a response of their own */
	u16 paging_for; /* a hash of what the fault is for */
	u16 unsolicited; /* packets sent since one last asked for an ACK */
	u32 window; /* its own, in packets: none in an RNR wait, and small for a while after one */

	u32 head; /* the oldest request that has not completed */
	u32 next; /* the request that holds next_psn */
	u32 tail;
	u32 acked_psn; /* the oldest not acknowledged */
	u32 next_psn;
	u32 high_psn; /* the first never sent */
	u32 tail_psn;
};

/* A READ, atomic or FLUSH: kept to be answered, and to be answered again if it is repeated. */
struct skiff_reply {
	u32 first_psn;
	u32 packets;
	u32 psn; /* of the next response; this and the rest describe what is still to send */
	u32 length;
	u32 rkey;
	u8 op;
	bool due;
	union {
		bool first; /* of a READ */
		u8 flush; /* of a FLUSH: its type, while it has memory to write back */
	};
	bool answered : 1; /* in full, at least once */
	bool uncounted : 1; /* this and the next two are of a READ, for its counter */
	bool continued : 1;
	bool stalled : 1; /* it is due again when its pages are in */
	union {
		u32 extent; /* of a READ */
		u32 key_version; /* of a FLUSH */
	};
	u32 srqn;
	u32 msn;
	union {
		u64 iova;
		u64 original;
	};
};

/* Why the request that is expected next has not been executed, though later ones have come. */
enum skiff_gap {
	SKIFF_GAP_NONE,
	SKIFF_GAP_OPEN, /* it may only be late */
	SKIFF_GAP_REPORTED, /* one NAK was sent, and the rest go unanswered */
	SKIFF_GAP_NOT_READY, /* likewise, but the requester will send everything again */
};

struct skiff_responder {
	/* Fixed. */
	struct skiff_recv_wqe *recv; /* a private copy of the receive in use */
	struct skiff_scope recv_scope; /* an SRQ has its own PD */

	/* Attributes. */
	struct skiff_reply *replies; /* reply_mask + 1 of them, from RTR on */
	u32 access;
	u8 reply_mask;
	u8 max_rd_atomic;
	u8 rnr_timer;
	bool keeps_results; /* of typed atomics, after the replies */

	u8 message; /* the SEND or WRITE that has begun, or SKIFF_OP_NONE */
	u8 syndrome; /* of the ACK or NAK that is due; 0 for none */
	u8 replies_kept;
	bool has_recv;
	u8 paging;
	u8 gap; /* never NONE while a request is stashed */
	bool established;
	bool failed : 1; /* it caused the error state, and may still send the NAK */
	bool drained : 1; /* the host has said that no more receives are taken from an SRQ */
	bool stalled : 1; /* a reply or a datagram waits for pages */
	u16 paging_for;
	u16 typed_done; /* bytes of the typed atomic that is expected next */
	u32 psn; /* expected next */
	u32 msn;
	u32 answer_psn; /* of the NAK if @failed, and of a duplicate's ACK */
	u32 resent_psn; /* follows the last span that came twice, or filled a gap */
	u32 reply_next; /* none before it is due */
	u32 reply_tail;
	u32 recv_length;
	u32 placed; /* bytes of the message so far, with those in recovery->request_carry */
	u32 srqn; /* XRC: of the message, or of the receive in use */
	u32 write_rkey;
	u32 write_length;
	u64 write_iova;
	struct skiff_region *in_use; /* under the response span that was last handed out */
};

/*
 * The fields before the halves change only under both locks, but for @state: either half may
 * move it to an error state under its own.
 */
struct skiff_transport {
	enum ib_qp_state state;
	u8 service;
	u8 mtu_shift;
	u16 pkey;
	u32 dest_qpn;
	u32 qkey;
	struct skiff_scope scope;
	struct skiff_counters __percpu *counters;
	struct skiff_recovery *recovery; /* the host allocates it, zeroed */
	struct skiff_extras *extras; /* NULL for most */

	struct skiff_requester requester;
	struct skiff_responder responder;
};

static inline enum ib_qp_state skiff_state(const struct skiff_transport *transport)
{
	return READ_ONCE(transport->state);
}

static inline bool skiff_is_reliable(const struct skiff_transport *transport)
{
	return likely(transport->service == SKIFF_RC) || transport->service == SKIFF_XRC;
}

static inline bool skiff_state_receives(enum ib_qp_state state)
{
	return state >= IB_QPS_RTR && state < IB_QPS_ERR;
}

static inline void skiff_drop(const struct skiff_transport *transport, enum skiff_counter reason,
			      u32 packets)
{
	skiff_count_drop(transport->counters, transport->scope.qpn, reason, packets);
}

/*
 * The host provides these. They are called with the lock of at least one half. The host adds the
 * queue's ID to a completion.
 */
void skiff_host_complete_send(struct skiff_transport *transport,
			      struct skiff_completion *completion);
void skiff_host_complete_recv(struct skiff_transport *transport,
			      struct skiff_completion *completion, bool solicited);
void skiff_host_event(struct skiff_transport *transport, enum ib_event_type event);
/* The QP has entered an error state, and both halves need a turn to flush. */
void skiff_host_failed(struct skiff_transport *transport);
/*
 * Copies out the next receive. Returns -EAGAIN if there is none, -EINVAL if it is malformed and
 * only its wr_id is good, and -EIO if the queue is broken.
 */
int skiff_host_take_recv(struct skiff_transport *transport, struct skiff_recv_wqe *recv);
/* In nanoseconds, by the clock of the deadlines. */
u64 skiff_host_time(struct skiff_transport *transport);
/* Gives the requester a turn soon. It is called under the locks of another QP that made room. */
void skiff_host_wake(struct skiff_transport *transport);
/* Whether the requester's newest packets are still in a queue of this host. */
bool skiff_host_still_queued(struct skiff_transport *transport);
/*
 * Memory for an early packet, or NULL. A packet must not outlive the connection that sent it, so a
 * host that lends calls skiff_transport_drop_early() soon.
 */
void *skiff_host_borrow(struct skiff_transport *transport, size_t bytes);
void skiff_host_give_back(struct skiff_transport *transport, void *memory, size_t bytes);

/*
 * Starts to bring pages in, and returns true; skiff_requester_paged_in() or its twin follows. Or
 * else it gives the QP another turn.
 */
bool skiff_host_page_in(struct skiff_transport *transport, bool responder,
			const struct skiff_absence *absence);
/* The PD of an SRQ in the QP's XRC domain, or NULL. Receives come from that of responder.srqn. */
const void *skiff_host_xrc_pd(struct skiff_transport *transport, u32 srqn);
void skiff_host_complete_xrc(struct skiff_transport *transport, struct skiff_completion *completion,
			     bool solicited);
/* A counter has reached its alarm, or had an error. */
void skiff_host_alarm(struct skiff_tally *tally);
/*
 * Copies out the buffer of the oldest tag that matches, and returns 1. If none does, it does what
 * skiff_host_take_recv() does, and counts a success as an unexpected message.
 */
int skiff_host_match(struct skiff_transport *transport, u64 tag, struct skiff_recv_wqe *recv);
/* Takes back that count. */
void skiff_host_unmatch(struct skiff_transport *transport);
/* @info matters only if the completion reports a match. */
void skiff_host_complete_tagged(struct skiff_transport *transport,
				struct skiff_completion *completion,
				const struct skiff_tag_info *info, bool solicited);
void skiff_host_rendezvous(struct skiff_transport *transport,
			   const struct skiff_rendezvous *rendezvous);
void skiff_host_complete_own(struct skiff_transport *transport, const struct skiff_request *request,
			     enum ib_wc_status status);

/* Under both locks. */
static inline void skiff_transport_drop_early(struct skiff_transport *transport)
{
	skiff_stash_clear(transport, &transport->recovery->requests);
	skiff_stash_clear(transport, &transport->recovery->responses);
}

/* Moves the QP to the error state. Returns false if it was there already. */
static inline bool skiff_transport_fail(struct skiff_transport *transport)
{
	if (xchg(&transport->state, IB_QPS_ERR) == IB_QPS_ERR)
		return false;
	skiff_host_failed(transport);
	return true;
}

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

/* How many packets carry @length bytes. */
static inline u32 skiff_packets(const struct skiff_transport *transport, u32 length)
{
	return length ? ((length - 1) >> transport->mtu_shift) + 1 : 1;
}

static inline u32 skiff_full_window(const struct skiff_transport *transport)
{
	return SKIFF_WINDOW_BYTES >> transport->mtu_shift;
}

/* For requests that no congestion control holds back: direct ones, and unreliable ones. */
static inline void skiff_turn_unhindered(struct skiff_turn *turn,
					 const struct skiff_transport *transport)
{
	turn->allowance = INT_MAX;
	turn->burst = SKIFF_SPAN_BYTES >> transport->mtu_shift;
	turn->read_shift = ilog2(SKIFF_SPAN_BYTES) - transport->mtu_shift;
}

/* Each packet must be a full MTU, but for the last of a message, which must not be empty. */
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

static inline bool skiff_typed_is_valid(struct skiff_typed typed)
{
	return skiff_atomic_size(typed.op, typed.type) && !typed.reserved &&
	       (typed.flags == SKIFF_ATOMIC_FETCH ||
		(!typed.flags && typed.op != SKIFF_ATOMIC_READ));
}

/* Whether a valid typed atomic can have so many elements, and then has @bytes of operands. */
static inline bool skiff_typed_fits(const struct skiff_transport *transport,
				    struct skiff_typed typed, u32 elements, u32 bytes)
{
	return elements &&
	       elements <=
		       skiff_atomic_max_count(typed.op, typed.type, 1U << transport->mtu_shift) &&
	       bytes == skiff_atomic_vectors(typed.op) * elements *
				skiff_atomic_size(typed.op, typed.type);
}

/* All CNPs have one opcode. */
static inline bool skiff_span_has_service(const struct skiff_transport *transport,
					  const struct skiff_span *span)
{
	return likely(span->service == transport->service) ||
	       (span->op == SKIFF_OP_CNP && transport->service == SKIFF_XRC);
}

/* Whether a span that arrived is for the likes of this QP. One that is not has been counted. */
static inline bool skiff_span_admit(struct skiff_transport *transport,
				    const struct skiff_span *span)
{
	enum ib_qp_state state = skiff_state(transport);
	enum skiff_counter drop;

	trace_skiff_span(transport->counters, transport->scope.qpn, span->op, span->psn,
			 span->packets, span->length, span->syndrome);
	if (unlikely(!skiff_span_has_service(transport, span)))
		drop = SKIFF_DROP_MALFORMED;
	else if (unlikely((span->pkey ^ transport->pkey) & 0x7fff))
		drop = SKIFF_DROP_BAD_PKEY;
	else if (unlikely(!skiff_state_receives(state)))
		drop = SKIFF_DROP_QP_STATE;
	else
		return true;
	skiff_drop(transport, drop, span->packets);
	return false;
}

/* request.c: takes ring entries in. */
void skiff_requester_post(struct skiff_transport *transport, const struct skiff_send_wqe *entry);

/* requester.c: makes spans of them, and completes them. */
void skiff_requester_reset(struct skiff_transport *transport, u32 index);
void skiff_requester_start(struct skiff_transport *transport, u32 psn);
u64 skiff_requester_quiet_until(struct skiff_transport *transport);
bool skiff_requester_next(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span);
void skiff_requester_confirm(struct skiff_transport *transport, u32 psn);
void skiff_requester_seek(struct skiff_transport *transport, u32 psn);
void skiff_requester_fail(struct skiff_transport *transport, enum ib_wc_status status);
void skiff_requester_flush(struct skiff_transport *transport, struct skiff_turn *turn);
void skiff_requester_solicit(struct skiff_transport *transport);
bool skiff_requester_draining(const struct skiff_transport *transport);

/* Whether there is something to send, were there budget and window for it. */
static inline bool skiff_requester_pending(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;

	return requester->next != requester->tail || requester->repair_due;
}

/* share.c */
u32 skiff_share_admit(struct skiff_transport *transport, struct skiff_turn *turn);
bool skiff_share_admit_one(struct skiff_transport *transport, struct skiff_turn *turn);
void skiff_share_settle(struct skiff_transport *transport, u32 sent, bool waits);
void skiff_share_move(struct skiff_transport *transport, struct skiff_congestion *to);

/* responses.c */
void skiff_requester_receive(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span);
void skiff_requester_congested(struct skiff_transport *transport);

/* timeouts.c */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now);
bool skiff_requester_tick(struct skiff_transport *transport, u64 now);

static inline bool skiff_requester_waits(const struct skiff_transport *transport)
{
	return transport->requester.acked_psn != transport->requester.high_psn;
}

/* Lets the host spare itself the clock. */
static inline bool skiff_requester_has_deadline(const struct skiff_transport *transport)
{
	return skiff_requester_waits(transport) || transport->requester.blocked;
}

/* lockstep.c: for a host that has both ends. */
u32 skiff_lockstep(struct skiff_transport *transport, struct skiff_transport *peer,
		   struct skiff_turn *turn, struct skiff_span *span);

/* responder.c: executes requests. */
void skiff_responder_reset(struct skiff_transport *transport);
void skiff_responder_receive(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span);
void skiff_responder_overrun(struct skiff_transport *transport,
			     const struct skiff_completion *lost);
bool skiff_responder_flush(struct skiff_transport *transport, struct skiff_turn *turn, bool queue);

/* Whether it is filling a receive that the client has posted, as a tag's buffer is not. */
static inline bool skiff_responder_has_posted_recv(const struct skiff_transport *transport)
{
	return transport->responder.has_recv &&
	       (!transport->extras || transport->extras->tagging < SKIFF_TAGGING_MATCHED);
}

/* paging.c */
void skiff_requester_paged_in(struct skiff_transport *transport, bool failed);
void skiff_responder_paged_in(struct skiff_transport *transport, bool failed);
void skiff_responder_resume(struct skiff_transport *transport, struct skiff_turn *turn);

/* tagged.c */
void skiff_tagged_forget(struct skiff_transport *transport);

/* replies.c: answers them. */
bool skiff_responder_congested(struct skiff_transport *transport, struct skiff_span *span);
bool skiff_responder_next(struct skiff_transport *transport, struct skiff_turn *turn,
			  struct skiff_span *span);

u32 skiff_responder_next_bytes(const struct skiff_transport *transport);

/* Whether it owes more than an ACK or a NAK. */
static inline bool skiff_responder_owes_reply(const struct skiff_transport *transport)
{
	return transport->responder.reply_next != transport->responder.reply_tail;
}

static inline bool skiff_responder_owes(const struct skiff_transport *transport)
{
	return transport->responder.syndrome || skiff_responder_owes_reply(transport);
}

#endif
