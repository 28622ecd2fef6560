// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The size of the window that the QPs to one peer share.
 *
 * Losses and ECN marks govern it as they govern TCP's, so that the two share a network evenly. That
 * alone would fill every queue on the way, and standard RoCE is slow to recover from many losses at
 * once. So a rising round trip lowers the window as well, for as long as that shortens the queue.
 */

#include <linux/math64.h>

#include "proto/congestion.h"

#define INITIAL_WINDOW 16
#define MIN_WINDOW 1
/* Packets acknowledged for each one gained. A tiny window may be one of many in a queue. */
#define MIN_STEP 4
#define LOSSY_PACKETS 8192
/* The cubic curve rises by one packet for this many cubed milliseconds. */
#define CUBIC_SCALE 2000000000ULL
#define CUBIC_MAX_MS 131071

/* After this long without traffic, the path may be another. */
#define IDLE_NS NSEC_PER_SEC

/* On a shorter path the ACKs alone space the packets well enough. */
#define PACED_ROUND_TRIP_NS (500 * NSEC_PER_USEC)
#define BURST_NS NSEC_PER_MSEC
#define MAX_BURST 64

/* Less than this cannot be told from the time that two hosts take to get round to a packet. */
#define MIN_QUEUE_NS (4 * NSEC_PER_MSEC)
#define MIN_CEILING 8
#define FUTILE_CUTS 6
#define CATCH_UP_WINDOW 384U
#define OFF_ROUND_TRIPS 32
#define MIN_OFF_NS NSEC_PER_SEC
#define MAX_OFF_BACKOFF 3

static bool in_slow_start(const struct skiff_congestion *congestion)
{
	return congestion->cubic.window < congestion->cubic.threshold &&
	       !congestion->delay.exceeded;
}

/* Derives the window, the burst and the pace that senders use from the rest of the state. */
static void update(struct skiff_congestion *congestion)
{
	const struct skiff_round_trip *trip = &congestion->round_trip;
	u32 window = min(congestion->cubic.window, congestion->delay.ceiling);
	u32 burst = window / 4, interval = 0;

	if (trip->mean_ns > 4 * BURST_NS)
		burst = div_u64((u64)window * BURST_NS, trip->mean_ns);
	/* The pace is above a window in a round trip by as much as the window may grow in one. */
	if (trip->least_ns >= PACED_ROUND_TRIP_NS)
		interval = trip->mean_ns /
			   (in_slow_start(congestion) && window < congestion->delay.ceiling ?
				    2 * window :
				    window + window / 4);
	WRITE_ONCE(congestion->window, window);
	WRITE_ONCE(congestion->burst, clamp(burst, 1U, congestion->max_burst));
	WRITE_ONCE(congestion->interval_ns, interval);
}

void skiff_congestion_init(struct skiff_congestion *congestion, u8 mtu_shift)
{
	u32 max_window = SKIFF_WINDOW_BYTES >> mtu_shift;

	*congestion = (struct skiff_congestion){
		.max_window = max_window,
		.max_burst = min(SKIFF_SPAN_BYTES >> mtu_shift, MAX_BURST),
		.cubic = { .window = INITIAL_WINDOW, .threshold = max_window },
		.delay.ceiling = max_window,
		.gain = 1,
	};
	INIT_LIST_HEAD(&congestion->waiting);
	update(congestion);
}

/* Nothing is in flight, and a QP has something to send. After a long pause it starts slowly. */
void skiff_congestion_resume(struct skiff_transport *transport)
{
	struct skiff_congestion *congestion = skiff_congestion_of(transport);
	struct skiff_round_trip *trip = &congestion->round_trip;

	if (congestion->cubic.window <= INITIAL_WINDOW || !trip->least_ns ||
	    skiff_cb_now(transport) < trip->sampled_at + IDLE_NS + 4ULL * trip->mean_ns)
		return;
	congestion->cubic = (struct skiff_cubic){
		.window = INITIAL_WINDOW,
		.threshold = max(congestion->cubic.threshold, congestion->cubic.window),
	};
	congestion->before_cut = congestion->cubic;
	congestion->delay = (struct skiff_delay_limit){ .ceiling = congestion->max_window };
	WRITE_ONCE(trip->least_ns, 0);
	update(congestion);
}

/* @packets have been acknowledged, and still count as in flight. */
void skiff_congestion_deliver(struct skiff_congestion *congestion, u32 packets)
{
	struct skiff_cubic *cubic = &congestion->cubic;

	if (unlikely(congestion->lossy)) {
		WRITE_ONCE(congestion->recovering,
			   congestion->recovering - min(congestion->recovering, packets));
		if (!congestion->recovering)
			WRITE_ONCE(congestion->lossy,
				   congestion->lossy - min(congestion->lossy, packets));
	}
	/* A window that is far from being used says nothing about the path. */
	if (congestion->in_flight < cubic->window / 4 || cubic->window == congestion->max_window ||
	    congestion->recovering)
		return;

	if (in_slow_start(congestion)) {
		cubic->window = min(cubic->window + packets, cubic->threshold);
	} else {
		u32 step = max_t(u32, cubic->window / congestion->gain, MIN_STEP);

		congestion->growth += min(packets, cubic->window);
		cubic->window =
			min(cubic->window + congestion->growth / step, congestion->max_window);
		congestion->growth %= step;
	}
	update(congestion);
}

static u32 cubic_rise(u64 ms)
{
	return div64_u64(ms * ms * ms, CUBIC_SCALE);
}

/* The inverse of cubic_rise(). */
static u32 cubic_time(u32 rise)
{
	u32 ms = 0;

	for (u32 bit = (CUBIC_MAX_MS + 1) / 2; bit; bit /= 2)
		if (cubic_rise(ms | bit) < rise)
			ms |= bit;
	return ms;
}

/* What the window must gain by @then to follow the curve, which is flat around the last peak. */
static u32 cubic_gain(const struct skiff_cubic *cubic, u64 then)
{
	u32 ms, target;

	if (!cubic->peak)
		return 0;
	ms = min_t(u64, div_u64(then - cubic->cut_at, NSEC_PER_MSEC), CUBIC_MAX_MS);
	target = ms < cubic->regain_ms ? cubic->peak - cubic_rise(cubic->regain_ms - ms) :
					 cubic->peak + cubic_rise(ms - cubic->regain_ms);
	return min(target - min(target, cubic->window), cubic->window / 2);
}

/*
 * The least that the window gains in a round trip. Where little is queued, a loss is less likely to
 * mean congestion, and so is made up for sooner.
 *
 * Senders with @selective ACKs never let a full queue drain. One that joins them takes most of it
 * for the path's own delay, and would starve the first if it gained more for that.
 */
static u32 least_gain(const struct skiff_round_trip *trip, bool selective)
{
	return trip->mean_ns - trip->mean_ns / (selective ? 8 : 2) > trip->least_ns ? 1 : 2;
}

/*
 * Lowering the ceiling has not shortened the queue, so another sender is filling it. To go on
 * yielding would be to starve, so for a while only losses count, as they do for that sender.
 */
static void compete(struct skiff_congestion *congestion, u64 now)
{
	u64 time = max_t(u64, (u64)congestion->round_trip.mean_ns * OFF_ROUND_TRIPS, MIN_OFF_NS);
	struct skiff_delay_limit *delay = &congestion->delay;
	struct skiff_cubic *cubic = &congestion->cubic;

	/* It has taken the room that we left, which a small window would need minutes to regain. */
	if (!cubic->peak || (!delay->backoff && cubic->window < CATCH_UP_WINDOW / 3)) {
		cubic->threshold = max(cubic->window, CATCH_UP_WINDOW);
		cubic->peak = cubic->threshold;
		cubic->regain_ms = 0;
		cubic->cut_at = now;
	}
	delay->off_until = now + (time << delay->backoff);
	delay->backoff = min(delay->backoff + 1, MAX_OFF_BACKOFF);
	delay->ceiling = congestion->max_window;
	delay->futile_cuts = 0;
	delay->exceeded = false;
}

/*
 * Moves the ceiling so as to keep the time spent in queues under @target. @sample is the round trip
 * of a packet that left after the last such move.
 */
static void limit_delay(struct skiff_congestion *congestion, u32 sample, u32 target, u64 now)
{
	const struct skiff_round_trip *trip = &congestion->round_trip;
	struct skiff_delay_limit *delay = &congestion->delay;
	u32 queued = sample - trip->least_ns, used = min(congestion->in_flight, congestion->window);

	if (queued <= target) {
		/* Equal gains even out the senders' shares. They rise while the path idles. */
		delay->gain = queued < target / 4 ? min(2 * delay->gain + 1, delay->ceiling / 2) :
						    0;
		delay->ceiling = min(delay->ceiling + max(delay->gain, least_gain(trip, false)),
				     congestion->max_window);
		delay->futile_cuts = 0;
		delay->backoff = 0;
	} else if (queued > delay->queued_ns / 4 * 3 && ++delay->futile_cuts == FUTILE_CUTS) {
		compete(congestion, now);
	} else if (used > MIN_CEILING) {
		/* One late packet may be a hiccup of either host, so at most half goes. */
		u32 enough = div_u64((u64)used * trip->least_ns, sample);

		if (delay->futile_cuts > 2)
			enough = 0;
		delay->gain = 0;
		delay->ceiling = max_t(u32, max(enough, used / 2), MIN_CEILING);
	}
	delay->queued_ns = queued;
	delay->judged_at = now;
}

/* The averages are those of RFC 6298. */
static void average(struct skiff_congestion *congestion, u32 sample)
{
	struct skiff_round_trip *trip = &congestion->round_trip;
	u32 mean = trip->mean_ns;

	if (!trip->least_ns) {
		WRITE_ONCE(trip->mean_ns, sample);
		trip->spread_ns = sample / 2;
	} else {
		trip->spread_ns = (3 * trip->spread_ns + max(sample, mean) - min(sample, mean)) / 4;
		WRITE_ONCE(trip->mean_ns, mean - mean / 8 + sample / 8);
	}
	WRITE_ONCE(congestion->pto_ns,
		   trip->mean_ns + clamp_t(u64, 4ULL * trip->spread_ns, trip->mean_ns / 2,
					   SKIFF_MAX_RTT_NS));
}

/* A packet that left at @sent_at, and only then, was answered after @sample nanoseconds. */
static void take_sample(struct skiff_congestion *congestion, u64 sent_at, u32 sample,
			bool selective)
{
	struct skiff_round_trip *trip = &congestion->round_trip;
	u64 now = sent_at + sample;
	u32 target;

	average(congestion, sample);
	if (!trip->least_ns || sample < trip->least_ns)
		WRITE_ONCE(trip->least_ns, sample);
	trip->sampled_at = now;

	target = max_t(u32, trip->least_ns / 4, MIN_QUEUE_NS);
	congestion->delay.exceeded = sample - trip->least_ns > target &&
				     now >= congestion->delay.off_until;
	congestion->gain = max(cubic_gain(&congestion->cubic, now + trip->mean_ns),
			       least_gain(trip, selective));
	if (sent_at >= congestion->delay.judged_at && now >= congestion->delay.off_until)
		limit_delay(congestion, sample, target, now);
}

/*
 * An answer took @elapsed, and we had sent again after @waited, perhaps for nothing. While that
 * keeps happening no packet can be timed. So for a few such round trips, everybody waits longer. It
 * may as well have been an outage, and so the wait grows by steps.
 */
static void raise_pto(struct skiff_congestion *congestion, u32 elapsed, u32 waited, u64 now)
{
	u32 raised = skiff_rtt_sample(2ULL * elapsed);

	if (congestion->pto_ns)
		raised = min_t(u64, raised, 4ULL * waited);
	if (now >= congestion->raised_until || raised > congestion->raised_pto_ns) {
		WRITE_ONCE(congestion->raised_pto_ns, raised);
		WRITE_ONCE(congestion->raised_until, now + 4ULL * elapsed);
	}
}

/*
 * A loss costs the share of the window that stands in queues, but at least a fifth and at most
 * half. So one that no queue caused costs little. A mark comes early, and costs a fifth. With
 * @selective ACKs a loss costs no more than it costs TCP, for the reason that least_gain() gives.
 */
static u32 after_cut(const struct skiff_congestion *congestion, u32 used, bool marked,
		     bool selective)
{
	const struct skiff_round_trip *trip = &congestion->round_trip;

	/* The window has doubled since the packet left. */
	if (congestion->cubic.window < congestion->cubic.threshold)
		return used / 2;
	if (marked)
		return used - used / 5;
	/* The queue is not only ours, and TCP gives up no more than this. */
	if (congestion->delay.backoff)
		return used * 7 / 10;
	return clamp_t(u32, div_u64((u64)used * trip->least_ns, trip->mean_ns + 1),
		       selective ? used * 7 / 10 : used / 2, used * 4 / 5);
}

static void cut(struct skiff_congestion *congestion, bool marked, bool selective, u64 now)
{
	struct skiff_cubic *cubic = &congestion->cubic;
	u32 used = congestion->delay.backoff ?
			   cubic->window :
			   clamp(congestion->in_flight, cubic->window / 2, cubic->window);

	congestion->before_cut = *cubic;
	cubic->window = max_t(u32, after_cut(congestion, used, marked, selective), MIN_WINDOW);
	cubic->threshold = cubic->window;
	/* A second cut below the last peak means a newcomer, who is left some room. */
	cubic->peak = max(used < cubic->peak ? used - used / 8 : used, cubic->window);
	cubic->regain_ms = cubic_time(cubic->peak - cubic->window);
	cubic->cut_at = now;
	congestion->gain = least_gain(&congestion->round_trip, selective);
	WRITE_ONCE(congestion->recovering, congestion->in_flight);
	WRITE_ONCE(congestion->lossy, LOSSY_PACKETS);
}

/* Lets the shared window learn what the QP has gathered. */
void skiff_congestion_apply(struct skiff_transport *transport)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	struct skiff_feedback *feedback = &share->feedback;
	bool selective = transport->requester.native;
	u8 bits = feedback->bits;

	feedback->bits = 0;
	if (bits & SKIFF_FEEDBACK_RTT)
		take_sample(congestion, feedback->sent_at, feedback->rtt_ns, selective);
	/* The answer may be to the original, so it must not lower the least round trip. */
	if (bits & SKIFF_FEEDBACK_RTX_RTT)
		average(congestion, max(feedback->rtx_rtt_ns, congestion->round_trip.least_ns));
	if (bits & SKIFF_FEEDBACK_LATE)
		raise_pto(congestion, feedback->late_ns, feedback->waited_ns,
			  skiff_cb_now(transport));
	if ((bits & SKIFF_FEEDBACK_UNDO) && share->cut == congestion->cuts) {
		congestion->before_cut.window =
			max(congestion->before_cut.window, congestion->cubic.window);
		congestion->cubic = congestion->before_cut;
		WRITE_ONCE(congestion->recovering, 0);
	}
	/* What was in flight at a cut tells nothing new, so there is one cut for each window. */
	if ((bits & (SKIFF_FEEDBACK_LOSS | SKIFF_FEEDBACK_MARK)) && !congestion->recovering) {
		cut(congestion, bits & SKIFF_FEEDBACK_MARK, selective, skiff_cb_now(transport));
		share->cut = ++congestion->cuts;
		skiff_stat_add(transport->stats, SKIFF_WINDOW_CUTS, 1);
	}
	if ((bits & SKIFF_FEEDBACK_SILENCE) && skiff_congestion_silent(transport))
		congestion->blackout = true;
	update(congestion);
}

/* A packet of this QP was lost or marked. Returns whether that is going to cut the window. */
bool skiff_congestion_cut(struct skiff_transport *transport, u8 reason)
{
	struct skiff_share *share = &transport->recovery->share;

	if (share->just_cut)
		return false;
	share->just_cut = true;
	share->cut_psn = transport->requester.high_psn;
	share->feedback.bits |= reason;
	return !READ_ONCE(share->congestion->recovering);
}

/* The packet for which this QP cut the window was late, and not lost. */
void skiff_congestion_undo_cut(struct skiff_transport *transport)
{
	struct skiff_share *share = &transport->recovery->share;

	share->just_cut = false;
	if (share->feedback.bits & SKIFF_FEEDBACK_LOSS)
		share->feedback.bits &= ~SKIFF_FEEDBACK_LOSS;
	else
		share->feedback.bits |= SKIFF_FEEDBACK_UNDO;
}
