/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Congestion control. The reliable QPs that lead to one peer share one window, as they share the
 * links on the way. congestion.c decides how large it is, and share.c whose turn it is to use it.
 *
 * A function that takes a transport is called under that QP's requester lock. The lock of the
 * shared state nests inside that one.
 */
#ifndef SKIFF_TRANSPORT_CONGESTION_H
#define SKIFF_TRANSPORT_CONGESTION_H

#include <linux/list.h>
#include <linux/spinlock.h>

#include "transport/requester.h"

/* Reading the clock for each small message would add 1% to its cost. */
#define SKIFF_TIMING_SPACING 8

struct skiff_round_trip {
	u32 mean_ns; /* 0 until something has been timed */
	u32 spread_ns;
	u32 least_ns; /* 0 until a packet that left only once has been, and after a long pause */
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
	u32 queued_ns; /* the time spent in queues, at the last judgement */
	u64 judged_at;
	u64 off_until; /* while another sender keeps the queue full, to yield would be to starve */
	bool exceeded; /* the newest sample shows a longer queue than is wanted */
	u8 futile_cuts;
	u8 backoff;
};

/*
 * What the QPs to one peer know of the path, in packets. @lock guards it. The fields that are
 * marked are also read without it.
 */
struct skiff_congestion {
	spinlock_t lock;
	u32 max_window; /* this and the next are fixed */
	u32 max_burst;

	u32 in_flight;
	u32 granted; /* promised to QPs that have not sent it yet */
	u32 answers; /* counts the occasions on which any QP made progress; read without the lock */
	bool stalled; /* none has for a while, so only one packet at a time is sent to find out */
	u8 overtaken; /* by how many small messages, since a waiting QP was last served */
	struct list_head waiting; /* of struct skiff_share */
	u64 next_send_at;

	/* These follow from the rest, and are read without the lock. */
	u32 window;
	u32 burst; /* what one QP sends at a time */
	u32 interval_ns; /* between packets, or 0 on a path that is too short to need pacing */
	u32 patience_ns; /* how long an answer may take, or 0 if that is not known */
	u32 grace_ns; /* if it is longer, it stands in for that until @grace_until */
	u64 grace_until;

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

/* congestion.c */
void skiff_congestion_init(struct skiff_congestion *congestion, u8 mtu_shift);
void skiff_congestion_sample(struct skiff_transport *transport, u64 sent_at);
void skiff_congestion_sample_repair(struct skiff_transport *transport, u64 elapsed);
void skiff_congestion_late_answer(struct skiff_transport *transport, u64 elapsed, u64 waited);
bool skiff_congestion_cut(struct skiff_transport *transport);
void skiff_congestion_marked(struct skiff_transport *transport);
void skiff_congestion_undo_cut(struct skiff_transport *transport);
u64 skiff_congestion_patience(const struct skiff_transport *transport);

/* These two are called under the shared lock. */
void skiff_congestion_deliver(struct skiff_congestion *congestion, u32 packets);
void skiff_congestion_resume(struct skiff_transport *transport);

/* share.c */
void skiff_share_start(struct skiff_transport *transport);
void skiff_share_lapse(struct skiff_transport *transport);

/* Whether the path has lost or marked a packet lately. */
static inline bool skiff_congestion_seen(const struct skiff_transport *transport)
{
	return READ_ONCE(skiff_congestion_of(transport)->lossy);
}

static inline u32 skiff_congestion_grace(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_congestion *congestion = skiff_congestion_of(transport);

	return unlikely(now < READ_ONCE(congestion->grace_until)) ?
		       READ_ONCE(congestion->grace_ns) :
		       0;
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

/* A QP times one packet at a time: the newest, if it has just left for the first time. */
static inline void skiff_congestion_sent(struct skiff_transport *transport, u64 now)
{
	struct skiff_timing *timing = &transport->recovery->timing;
	const struct skiff_read_cuts *cuts = &transport->recovery->read_cuts;
	struct skiff_requester *requester = &transport->requester;

	if (!requester->timing && timing->high_psn != requester->high_psn &&
	    requester->next_psn == requester->high_psn &&
	    (requester->high_psn - timing->psn >= SKIFF_TIMING_SPACING ||
	     !READ_ONCE(skiff_congestion_of(transport)->round_trip.least_ns) ||
	     skiff_congestion_grace(transport, now))) {
		requester->timing = true;
		timing->sent_at = now;
		/* The time that a long response takes to arrive in full is not a queue. */
		timing->psn = cuts->newest_end == requester->high_psn ? cuts->newest_psn + 1 :
									requester->high_psn;
	}
	timing->high_psn = requester->high_psn;
}

/* acked_psn has moved on by @packets. */
static inline void skiff_congestion_acked(struct skiff_transport *transport, u32 packets)
{
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_requester *requester = &transport->requester;

	recovery->share.acked += packets;
	if (requester->timing && !skiff_before(requester->acked_psn, recovery->timing.psn)) {
		requester->timing = false;
		skiff_congestion_sample(transport, recovery->timing.sent_at);
	}
	/* After a wait, the QP's own window doubles in each round trip. */
	if (unlikely(requester->window < skiff_full_window(transport)))
		requester->window =
			min(max(requester->window, 1U) + packets, skiff_full_window(transport));
}

#endif
