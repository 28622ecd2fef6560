/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The round trip, and how much may be in flight. All of it is under the requester's lock. */
#ifndef SKIFF_TRANSPORT_CONGESTION_H
#define SKIFF_TRANSPORT_CONGESTION_H

#include "transport/requester.h"

/* Reading the clock for each small message would add 1% to its cost. */
#define SKIFF_TIMING_SPACING 8

void skiff_congestion_start(struct skiff_transport *transport);
void skiff_congestion_sample(struct skiff_transport *transport, u64 elapsed);
void skiff_congestion_grow(struct skiff_transport *transport, u32 packets);
bool skiff_congestion_cut(struct skiff_transport *transport);
void skiff_congestion_marked(struct skiff_transport *transport);
void skiff_congestion_undo_cut(struct skiff_transport *transport);
void skiff_congestion_repair_lost(struct skiff_transport *transport);
void skiff_congestion_timed_out(struct skiff_transport *transport);
u64 skiff_congestion_patience(const struct skiff_transport *transport);

static inline bool skiff_congestion_seen(const struct skiff_transport *transport)
{
	return transport->recovery->congestion.window < skiff_full_window(transport);
}

/* Measures from @now until all before @psn is acknowledged. */
static inline void skiff_congestion_time(struct skiff_transport *transport, u32 psn, u64 now)
{
	transport->requester.timing = true;
	transport->recovery->round_trip.timed_psn = psn;
	transport->recovery->round_trip.sent_at = now;
}

/* One packet at a time is timed: the newest, if it has just left for the first time. */
static inline void skiff_congestion_sent(struct skiff_transport *transport, u64 now)
{
	struct skiff_round_trip *trip = &transport->recovery->round_trip;
	const struct skiff_requester *requester = &transport->requester;

	if (!requester->timing && trip->high_psn != requester->high_psn &&
	    requester->next_psn == requester->high_psn &&
	    (requester->high_psn - trip->timed_psn >= SKIFF_TIMING_SPACING ||
	     transport->recovery->repair.probes))
		skiff_congestion_time(transport, requester->high_psn, now);
	trip->high_psn = requester->high_psn;
}

/* acked_psn has moved on by @packets. */
static inline void skiff_congestion_acked(struct skiff_transport *transport, u32 packets)
{
	const struct skiff_round_trip *trip = &transport->recovery->round_trip;
	struct skiff_requester *requester = &transport->requester;

	if (requester->timing && !skiff_before(requester->acked_psn, trip->timed_psn)) {
		requester->timing = false;
		skiff_congestion_sample(transport, skiff_host_time(transport) - trip->sent_at);
	}
	if (unlikely(requester->window < skiff_full_window(transport)))
		skiff_congestion_grow(transport, packets);
}

#endif
