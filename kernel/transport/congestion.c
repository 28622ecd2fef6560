// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A connection starts at its full window, as a NIC starts at line rate. The window shrinks by a
 * factor at a loss or a CNP, and grows by two packets in each round trip.
 */

#include "transport/congestion.h"

#define MIN_WINDOW 1
#define PACKETS_GAINED_PER_TRIP 2
/* Packets acknowledged for each one gained. A tiny window may be one of many in a queue. */
#define MIN_STEP 4

#define MAX_ROUND_TRIP_NS (1U << 29)
#define FIRST_PATIENCE_NS 4000000
/* A timer that fires more often would cost a connection that loses nothing. */
#define CALM_PATIENCE_NS 1000000
#define LOSSY_PATIENCE_NS 100000

void skiff_congestion_start(struct skiff_transport *transport)
{
	struct skiff_recovery *recovery = transport->recovery;

	transport->requester.timing = false;
	transport->requester.window = skiff_full_window(transport);
	recovery->congestion = (struct skiff_congestion){ .window = skiff_full_window(transport) };
	recovery->round_trip = (struct skiff_round_trip){
		.timed_psn = transport->requester.high_psn - SKIFF_TIMING_SPACING,
		.high_psn = transport->requester.high_psn,
	};
}

/* The averages are those of RFC 6298. */
void skiff_congestion_sample(struct skiff_transport *transport, u64 elapsed)
{
	struct skiff_round_trip *trip = &transport->recovery->round_trip;
	u32 sample = min_t(u64, elapsed, MAX_ROUND_TRIP_NS) | 1;
	u32 mean = trip->mean_ns;

	transport->recovery->repair.probes /= 2;
	if (unlikely(!mean)) {
		trip->mean_ns = sample;
		trip->spread_ns = sample / 2;
		trip->least_ns = sample;
		return;
	}
	trip->spread_ns = (3 * trip->spread_ns + max(sample, mean) - min(sample, mean)) / 4;
	trip->mean_ns = mean - mean / 8 + sample / 8;
	/* It creeps up, in case the route has changed. */
	trip->least_ns = min(sample, trip->least_ns + trip->least_ns / 256 + 1);
}

/* How long an answer may take before something has probably been lost. */
u64 skiff_congestion_patience(const struct skiff_transport *transport)
{
	const struct skiff_round_trip *trip = &transport->recovery->round_trip;

	if (!trip->mean_ns)
		return FIRST_PATIENCE_NS;
	return max_t(u32, trip->mean_ns + max(4 * trip->spread_ns, trip->mean_ns / 2),
		     skiff_congestion_seen(transport) ? LOSSY_PATIENCE_NS : CALM_PATIENCE_NS);
}

void skiff_congestion_grow(struct skiff_transport *transport, u32 packets)
{
	struct skiff_congestion *congestion = &transport->recovery->congestion;
	struct skiff_requester *requester = &transport->requester;
	u32 step = max_t(u32, congestion->window / PACKETS_GAINED_PER_TRIP, MIN_STEP);

	if (!skiff_before(requester->acked_psn, congestion->cut_psn))
		congestion->just_cut = false;

	/* After a wait it doubles in each round trip, until it is back. */
	if (requester->window < congestion->window) {
		requester->window =
			min_t(u32, max_t(u32, requester->window, 1) + packets, congestion->window);
		return;
	}

	congestion->growth += min_t(u32, packets, congestion->window);
	congestion->window = min_t(u32, congestion->window + congestion->growth / step,
				   skiff_full_window(transport));
	congestion->growth %= step;
	requester->window = congestion->window;
}

static void shrink_to(struct skiff_transport *transport, u32 window)
{
	struct skiff_congestion *congestion = &transport->recovery->congestion;
	struct skiff_requester *requester = &transport->requester;

	congestion->just_cut = true;
	congestion->before_cut = congestion->window;
	congestion->cut_psn = requester->high_psn;
	congestion->window = max_t(u32, window, MIN_WINDOW);
	requester->window = min(requester->window, congestion->window);
	skiff_count(transport->counters, SKIFF_WINDOW_CUTS, 1);
}

/*
 * Gives up the share of the window that stands in queues, but at least a fifth and at most half.
 * So a loss that no queue caused costs little. Returns false if this window has been cut already.
 */
bool skiff_congestion_cut(struct skiff_transport *transport)
{
	const struct skiff_round_trip *trip = &transport->recovery->round_trip;
	u32 window = transport->recovery->congestion.window;
	u32 unqueued = window * (trip->least_ns / 64) / (trip->mean_ns / 64 + 1);

	if (transport->recovery->congestion.just_cut)
		return false;
	shrink_to(transport, min(max(unqueued, window / 2), window * 4 / 5));
	return true;
}

/* Every sender gives up a fifth, but a tiny window would never grow back beside larger ones. */
void skiff_congestion_marked(struct skiff_transport *transport)
{
	const struct skiff_congestion *congestion = &transport->recovery->congestion;

	if (!congestion->just_cut)
		shrink_to(transport, congestion->window - congestion->window / 5);
}

/* The packet was late, and not lost. */
void skiff_congestion_undo_cut(struct skiff_transport *transport)
{
	struct skiff_congestion *congestion = &transport->recovery->congestion;

	congestion->window = max(congestion->window, congestion->before_cut);
	congestion->just_cut = false;
}

/* The first cut was not enough. */
void skiff_congestion_repair_lost(struct skiff_transport *transport)
{
	shrink_to(transport, transport->recovery->congestion.window / 2);
}

void skiff_congestion_timed_out(struct skiff_transport *transport)
{
	shrink_to(transport, transport->recovery->congestion.window / 2);
	/* The rest may only be late, and a whole window sent again would make it later. */
	transport->requester.window = 1;
}
