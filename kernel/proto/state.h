/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The protocol's state for one QP. Only the files in this folder touch these fields; all others go
 * through transport.h.
 */
#ifndef SKIFF_PROTO_STATE_H
#define SKIFF_PROTO_STATE_H

#include <linux/list.h>

#include "proto/request.h"
#include "proto/stats.h"

struct skiff_congestion;
struct skiff_partial;
struct skiff_scoreboard;

/* A packet that has arrived out of order. The span's cursor is over the copy in @payload. */
struct skiff_ooo_packet {
	struct skiff_ooo_packet *next;
	struct skiff_ooo_packet *previous; /* means nothing in the first */
	/* In the first and the last of a run of consecutive packets: the one at its other end. */
	struct skiff_ooo_packet *other_end;
	u64 arrived_at;
	struct skiff_span span;
	struct skiff_origin origin; /* of a datagram */
	u8 payload[];
};

/* Such packets, in order of PSN. The lock of the half that owns the queue guards it. */
struct skiff_ooo_queue {
	struct skiff_ooo_packet *first;
	struct skiff_ooo_packet *last;
	struct skiff_partial *partials; /* those of which only parts have come, newest first */
};

/* Why a half has failed, for diagnosis. Operands that the cause does not have are zero. */
struct skiff_failure {
	u64 addr; /* the receive's length for SKIFF_CAUSE_RECV_TOO_SHORT, the MTU for _ROUTE_MTU */
	u32 length; /* for SKIFF_CAUSE_ROUTE_MTU, of the IP packet */
	u32 key;
	u32 access; /* what was asked of the key or the QP: with no remote right, of an lkey */
	u8 cause;
	u8 status; /* of the completion that reported it, if one did */
	u8 opcode; /* of the send ring entry */
	u64 wr_id; /* of that completion */
};

/* The part of a QP that has failed. */
enum skiff_failed_part {
	SKIFF_FAILED_REQUESTER,
	SKIFF_FAILED_RESPONDER,
	SKIFF_FAILED_QUEUE,
	SKIFF_FAILED_VERB, /* the protocol has none of these */
};

/*
 * What has gone wrong since the last reset. Each half's lock guards its failure, and the
 * requester's lock guards the totals. The other half reads a failure's cause and status without it.
 */
struct skiff_history {
	struct skiff_failure requester;
	struct skiff_failure responder;
	u32 resends; /* fast retransmissions, probes and timeouts */
	u32 timeouts;
	u32 rnr_waits;
	u8 fatal; /* a cause that is neither half's; written by whoever fails the QP */
};

enum skiff_feedback_bits {
	/* Each of the first three says that its times in struct skiff_feedback are set. */
	SKIFF_FEEDBACK_RTT = 1 << 0,
	SKIFF_FEEDBACK_RTX_RTT = 1 << 1,
	SKIFF_FEEDBACK_LATE = 1 << 2,
	SKIFF_FEEDBACK_UNDO = 1 << 3, /* the last cut of the window was needless */
	SKIFF_FEEDBACK_LOSS = 1 << 4,
	SKIFF_FEEDBACK_MARK = 1 << 5, /* a switch has marked a packet */
	SKIFF_FEEDBACK_SILENCE = 1 << 6, /* a probe timeout or an ACK timeout has passed */
};

/*
 * What a QP has learnt about its path, and has yet to pass on to the window that it shares. Keeping
 * it here lets packets be handled under the requester's lock alone, without the window's.
 */
struct skiff_feedback {
	u8 bits;
	u32 rtt_ns; /* of the packet that left at @sent_at */
	u64 sent_at;
	u32 rtx_rtt_ns; /* from a retransmission to the next answer */
	u32 late_ns; /* how long an answer took, for which we had sent again after @waited_ns */
	u32 waited_ns;
};

/*
 * A reliable QP's part of the window that it shares with others, in packets. The requester's lock
 * guards it, except where noted.
 */
struct skiff_share {
	struct skiff_congestion *congestion; /* NULL until the QP has a peer */
	struct skiff_transport *transport;

	/* The lock of @congestion guards these, which other QPs use when they make room. */
	struct list_head node; /* in the line of QPs that wait for room */
	u32 wanted; /* what it would send if there were room */
	u32 grant; /* what it may send */

	u32 in_flight; /* as @congestion last heard */
	u32 acked; /* since then */
	u32 answers; /* those of @congestion, when the timer was started */
	u32 booked; /* how many packets may leave at @send_at */
	u64 send_at;
	struct skiff_feedback feedback;
	u32 cut; /* the count of cuts, when this QP last made one */
	/* The requester's high_psn when it last reported a loss or a mark. */
	u32 cut_psn;
	u32 lost_limit_psn;
	bool just_cut; /* not all before @cut_psn has been acknowledged */
	/* Its packets in flight count as lost, and it sends none from @lost_limit_psn on. */
	bool presumed_lost;
	bool overdue; /* after a whole timeout of silence, it may send one packet out of turn */
};

/*
 * A long READ is asked for in chunks. A responder accepts a repeated request only if it lies within
 * an earlier one, so the chunk size for a given PSN must never change. The size is 2^@before
 * packets before @psn, and 2^@after from there on.
 */
struct skiff_read_chunks {
	u32 psn;
	u8 before;
	u8 after;
	/* The newest request that gets a response, and the PSN after those that it takes. */
	u32 newest_psn;
	u32 newest_end;
};

/*
 * A probe or a timeout resends without proof of a loss, and the answers tell whether that was
 * needed. The code relies on the order of these.
 */
enum skiff_undo_state {
	SKIFF_UNDO_NONE,
	SKIFF_UNDO_ANSWERED, /* once; a second answer would mean that nothing was lost */
	SKIFF_UNDO_PROBED,
	SKIFF_UNDO_TIMED_OUT,
};

/* What it takes to reverse the effects of a probe or a timeout that proves needless. */
struct skiff_undo {
	u64 waited; /* when the wait began, and once it is over, how long it was */
	u64 pto; /* how much of it had passed at the first resend */
	u32 psn; /* the oldest that was not acknowledged */
	u32 end_psn; /* this and the next: high_psn and the count of resends, at the answer */
	u32 resends;
	u32 rewound_psn; /* next_psn, before a timeout took it back */
	u8 state;
	bool rewound; /* next_psn has not got back there yet */
	bool may_undo; /* the window was cut for this probe or timeout */
};

/* How far loss recovery has got. The code relies on the order of these. */
enum skiff_rtx_state {
	SKIFF_RTX_OPEN,
	SKIFF_RTX_DISORDER, /* some of what was in flight at the last gap still is */
	SKIFF_RTX_PARTIAL_ACK, /* what was resent has arrived, and nothing after it yet */
	SKIFF_RTX_SELECTIVE, /* resending the gaps of the scoreboard */
	SKIFF_RTX_PROBE, /* resending because no answer has come */
	SKIFF_RTX_RECOVERY, /* resending what is known to be missing */
};

/*
 * The current or last retransmission, of the packets from @start_psn up to @end_psn.
 * start_psn <= next_psn <= end_psn <= until_psn.
 */
struct skiff_rtx {
	u64 sent_at; /* when its first packet left, or 0 */
	u32 start_psn;
	u32 next_psn;
	u32 end_psn;
	u32 until_psn; /* recovery ends when all before it is acknowledged */
	u32 next; /* at or before the request that holds next_psn */
	u32 flight_psn; /* the end of a large flight that has had @rounds retransmissions */
	u8 rounds;
	u8 probes; /* since the last progress; every second one doubles the wait */
	/* A packet has been resent, so the probe timeout is to start again. */
	bool restart_probe;
	bool timed : 1; /* no probe has followed it, and no answer has come yet */
	bool may_undo : 1; /* it has cut the window */
	bool late : 1; /* the original was not lost after all */
	bool poll : 1; /* what is due is a poll, and no packet */
	u32 departed; /* in SKIFF_RTX_SELECTIVE: those in flight that have arrived or are lost */
};

/*
 * The part of a transport that only a lossy or slow path needs. The requester's lock guards it, but
 * where noted.
 */
struct skiff_recovery {
	u64 started_at; /* when the timer was last restarted */
	u64 timeout_at; /* also ends an RNR wait; 0 for never */
	u64 probe_at; /* sooner than @timeout_at, or 0 for no probe */
	u64 timed_at; /* when the packet whose round trip is being measured left */
	u32 timed_psn; /* the PSN after that packet */
	u32 clocked_psn; /* the requester's high_psn, when the clock was last read */
	struct skiff_share share;
	struct skiff_read_chunks read_chunks;
	struct skiff_undo undo;
	u32 rnr_delay_ns;
	struct skiff_rtx rtx;
	struct skiff_scoreboard *scoreboard; /* NULL until there has been a selective ACK */
	/* Until then, the QP numbered @time_wait_qpn may hold packets of an old connection. */
	u64 time_wait_until;
	u32 time_wait_qpn;
	struct skiff_ooo_queue responses;
	struct skiff_carry response_carry;
	struct skiff_ooo_queue requests; /* this and the next are under the responder's lock */
	struct skiff_carry request_carry;
	u64 ooo_expiry; /* of both queues: set under either lock, and cleared under both */
	atomic_t *ooo_bytes; /* fixed: what all the device's out-of-order queues hold */

	struct skiff_history history;
};

/*
 * The half that sends requests. Its lock guards it. Indices and PSNs run freely, and the wire sees
 * a PSN's low 24 bits. reaped <= head <= next <= tail, and
 * acked_psn <= next_psn <= high_psn <= tail_psn.
 */
struct skiff_requester {
	/* These outlast a reset. */
	void *queue; /* @mask + 1 requests, @stride bytes apart */
	u32 mask;
	u16 stride;
	u8 default_timeout; /* stands in for a @timeout of 0, which otherwise means none */

	/* The attributes of the same names. */
	u8 max_rd_atomic;
	u8 timeout;
	u8 retry_count;
	u8 rnr_retry;

	u8 retries; /* this and the next count those since the last progress */
	u8 rnr_retries;
	u8 rtx_state; /* never SKIFF_RTX_OPEN while a response is queued out of order */
	bool rtx_due; /* there are packets to retransmit */
	bool awaits_target; /* the window is shut until a response has pages to go to */
	bool timing; /* a round trip is being measured */
	bool restart_timer; /* the next deadline counts from when it is asked for */
	bool notify_drained;
	bool time_wait; /* it has been reset; see skiff_requester_time_wait() */
	bool blocked; /* it waits for room in the shared window, or for the pace */
	bool native; /* its newest packets have left in native frames */
	bool ack_wanted; /* somebody waits for a request that has not asked for an ACK yet */
	u8 awaited; /* requests on the wire that get a response of their own */
	u16 unsolicited; /* packets sent since one last asked for an ACK */

	u32 window; /* the QP's own, in packets: 0 in an RNR wait, and small just after one */
	u32 reaped; /* the oldest request that skiff_requester_reap() has not returned */
	u32 head; /* the oldest request that has not completed */
	u32 next; /* the request that holds next_psn */
	u32 tail;
	u32 acked_psn; /* the oldest not acknowledged */
	u32 next_psn;
	u32 high_psn; /* the first never sent */
	u32 tail_psn;
};

/* Why the request that is expected next has not been executed, though later ones have come. */
enum skiff_gap {
	SKIFF_GAP_NONE,
	SKIFF_GAP_OPEN, /* it may only be late */
	SKIFF_GAP_REPORTED, /* one NAK was sent, and the rest go unanswered */
	SKIFF_GAP_NOT_READY, /* likewise, but the requester will send everything again */
};

/* The half that executes the peer's requests. Its lock guards it. */
struct skiff_responder {
	/* These outlast a reset. */
	const struct skiff_recv_source *source;
	struct skiff_recv *recv; /* the receive in use, if there is a @recv_op */
	struct skiff_pd_ctx recv_pd_ctx; /* an SRQ has its own PD */
	u16 result_bytes; /* the room for results that each resource has, after the last of them */

	/* A ring of @resource_mask + 1, from RTR on. */
	struct skiff_resp_resource *resources;
	u8 resource_mask;
	u8 resources_kept; /* how many before @resource_tail are still good */
	u32 resource_next; /* none before it is due */
	u32 resource_tail;

	/* The attributes of the same names. */
	u32 access;
	u8 max_rd_atomic;
	u8 rnr_timer;

	u8 message; /* the SEND or WRITE that has begun, or SKIFF_OP_NONE */
	u8 syndrome; /* of the ACK or NAK that is due; 0 for none */
	u8 recv_op; /* the SEND or WRITE that has taken @recv, or SKIFF_OP_NONE */
	u8 gap; /* never SKIFF_GAP_NONE while a request is queued out of order */
	bool established; /* a first request has arrived */
	bool failed : 1; /* it caused the error state, and may still send the NAK */
	bool page_wait : 1; /* a response or a datagram waits for pages */
	u16 progress; /* how far the request that is expected next got before it was suspended */

	u32 psn; /* expected next */
	u32 msn;
	u32 acked_psn; /* the peer has been told, or is going to be, of all before it */
	u32 answer_psn; /* of the NAK if @failed, and of a duplicate's ACK */
	u32 resent_psn; /* follows the last span that came twice, or filled a gap */

	/* The message that has begun. */
	u32 placed; /* its bytes so far, with those in recovery->request_carry */
	u32 srqn; /* the SRQ that it names, or that the receive in use is from */
	u32 write_rkey;
	u32 write_length;
	u64 write_iova;

	struct skiff_region *in_use; /* under the response span that was last handed out */
};

/*
 * The fields before the halves change only under both locks, but for @state: either half may move
 * it to an error state under its own.
 */
struct skiff_transport {
	enum ib_qp_state state;
	u8 service;
	u8 mtu_shift; /* the log2 of the path MTU */
	u16 pkey;
	u32 dest_qpn;
	u32 qkey;
	struct skiff_pd_ctx pd_ctx;
	struct skiff_stats __percpu *stats;
	struct skiff_recovery *recovery;
	struct skiff_observer *observer; /* NULL for most */

	struct skiff_requester requester;
	struct skiff_responder responder;
};

#endif
