/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Congestion control. The reliable QPs that lead to one peer share one window, as they share the
 * network on the way. congestion.c decides how large it is, and share.c whose turn it is to use it.
 *
 * The link gives the shared state a lock, and holds it around the skiff_share_*() calls that are
 * declared here. A QP handles its packets without that lock, and gathers what they tell about the
 * path in a struct skiff_feedback until the next such call.
 */
#ifndef SKIFF_PROTO_CONGESTION_H
#define SKIFF_PROTO_CONGESTION_H

#include "proto/transport.h"

#define SKIFF_MAX_RTT_NS (1U << 30)

/* The path's round-trip time, as estimated from samples. */
struct skiff_round_trip {
	u32 mean_ns; /* 0 until something has been timed */
	u32 spread_ns;
	u32 least_ns; /* 0 until a packet sent only once has been timed, and after a long pause */
	u64 sampled_at;
};

/* The window that losses and ECN marks allow. It grows as TCP's does, by RFC 9438. */
struct skiff_cubic {
	u32 window;
	u32 threshold; /* below it, the window doubles in each round trip */
	u32 peak; /* the window before the last cut */
	u32 regain_ms; /* how long after that cut it is to be back there */
	u64 cut_at;
};

/* A lower limit, which keeps the queue at the bottleneck short while that queue is ours. */
struct skiff_delay_limit {
	u32 ceiling;
	u32 gain;
	u32 queued_ns; /* the time spent in queues, by the sample taken at @judged_at */
	u64 judged_at;
	u64 off_until; /* until then it is off, as another sender keeps the queue full */
	bool exceeded; /* the newest sample shows a longer queue than is wanted */
	u8 futile_cuts; /* how many in a row have not shortened the queue */
	u8 backoff; /* the log2 of how much longer it is off the next time */
};

/*
 * What the QPs to one peer know of the path, in packets. The lock of the link's peer guards it. The
 * fields that say so are also read without it.
 */
struct skiff_congestion {
	u32 max_window; /* this and the next are fixed */
	u32 max_burst;

	u32 in_flight;
	u32 granted; /* promised to QPs that have not sent it yet */
	u32 answers; /* how often any QP has made progress; read without the lock */
	bool blackout; /* none has for a while, so only one packet at a time is sent to find out */
	u8 overtaken; /* by how many small messages, since a waiting QP was last served */
	struct list_head waiting; /* of struct skiff_share */
	u64 next_send_at;

	/* These follow from the rest, and are read without the lock. */
	u32 window;
	u32 burst; /* what one QP sends at a time */
	u32 interval_ns; /* between packets, or 0 on a path that is too short to need pacing */
	u32 pto_ns; /* how long an answer may take, or 0 if that is not known */
	u32 raised_pto_ns; /* if it is longer, it stands in for that until @raised_until */
	u64 raised_until;

	struct skiff_round_trip round_trip; /* its @least_ns is read without the lock */
	struct skiff_cubic cubic;
	struct skiff_cubic before_cut;
	struct skiff_delay_limit delay;
	u32 gain; /* in each round trip */
	u32 growth; /* acknowledged since the window last grew */
	u32 cuts;
	u32 recovering; /* still to be acknowledged, of what was in flight at the last cut */
	u32 lossy; /* to be acknowledged before that cut is forgotten; read without the lock */
};

static inline struct skiff_congestion *skiff_congestion_of(const struct skiff_transport *transport)
{
	return transport->recovery->share.congestion;
}

/* For the link, which holds the QP's requester lock and, but for the first two, the shared one. */
void skiff_congestion_init(struct skiff_congestion *congestion, u8 mtu_shift);
void skiff_share_join(struct skiff_transport *transport, struct skiff_congestion *congestion);
u32 skiff_share_admit(struct skiff_transport *transport, struct skiff_run *run);
bool skiff_share_admit_lone(struct skiff_transport *transport, struct skiff_run *run);
void skiff_share_settle(struct skiff_transport *transport, u32 sent, bool waits);
void skiff_share_leave(struct skiff_transport *transport);

/* For share.c, under the shared lock. */
void skiff_congestion_apply(struct skiff_transport *transport);
void skiff_congestion_deliver(struct skiff_congestion *congestion, u32 packets);
void skiff_congestion_resume(struct skiff_transport *transport);

/* For the requester. These only gather feedback. */
bool skiff_congestion_cut(struct skiff_transport *transport, u8 reason);
void skiff_congestion_undo_cut(struct skiff_transport *transport);

/* Brings a measured time into the range in which the averages cannot overflow. */
static inline u32 skiff_rtt_sample(u64 elapsed)
{
	return clamp_t(u64, elapsed, 1, SKIFF_MAX_RTT_NS - 1);
}

/* Whether the path has lost or marked a packet lately. */
static inline bool skiff_congestion_seen(const struct skiff_transport *transport)
{
	return READ_ONCE(skiff_congestion_of(transport)->lossy);
}

/* Whether no QP has heard from the peer since this one started its timer. */
static inline bool skiff_congestion_silent(const struct skiff_transport *transport)
{
	return READ_ONCE(skiff_congestion_of(transport)->answers) ==
	       transport->recovery->share.answers;
}

/* Whether an answer that comes @elapsed after a resend is too soon to be the answer to that. */
static inline bool skiff_congestion_too_soon(const struct skiff_transport *transport, u64 elapsed)
{
	return elapsed < READ_ONCE(skiff_congestion_of(transport)->round_trip.least_ns) / 4 * 3;
}

#endif
