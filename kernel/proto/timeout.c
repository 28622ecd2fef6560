// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The reliable requester's deadlines: the probe timeout (PTO), the ACK timeout, and the end of a
 * wait. Also undoes the effects of a probe or a timeout that the answers show to have been
 * needless.
 */

#include "proto/requester.h"

/* About 1 ms: a peer in software cannot be held to less. */
#define MIN_TIMEOUT 8
#define TIMEOUT_UNIT_NS 4096ULL
#define MAX_PROBE_SHIFT 20
/* Enough new packets to show the responder a gap, if one is the reason for its silence. */
#define PACKETS_AFTER_LOSS 3
#define FIRST_PTO_NS (4 * NSEC_PER_MSEC)
/* A timer that fires more often would cost a connection that loses nothing. */
#define MIN_PTO_NS NSEC_PER_MSEC
#define LOSSY_MIN_PTO_NS (100 * NSEC_PER_USEC)

/* How long an answer may take before something has probably been lost, if nothing is unusual. */
static u64 base_pto(const struct skiff_transport *transport)
{
	u32 pto = READ_ONCE(skiff_congestion_of(transport)->pto_ns);

	if (!pto)
		return FIRST_PTO_NS;
	return max_t(u32, pto, skiff_congestion_seen(transport) ? LOSSY_MIN_PTO_NS : MIN_PTO_NS);
}

/* The longer probe timeout that holds for a while after a late answer, or 0. */
static u32 raised_pto(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_congestion *congestion = skiff_congestion_of(transport);

	return unlikely(now < READ_ONCE(congestion->raised_until)) ?
		       READ_ONCE(congestion->raised_pto_ns) :
		       0;
}

/*
 * When the ACK timeout or an RNR wait ends, or 0 for never. The timeout is stretched to the path's
 * round trip, as a shorter one would end a connection to a live peer.
 */
static u64 timeout_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;
	u64 pto = READ_ONCE(skiff_congestion_of(transport)->pto_ns);
	u8 timeout = requester->timeout ?: requester->default_timeout;

	if (!requester->window)
		return now + transport->recovery->rnr_delay_ns;
	if (!timeout)
		return 0;
	/* Before the first retry there is always time for a probe. */
	if (!requester->retries)
		pto = 2 * max_t(u64, pto, raised_pto(transport, now));
	return now + max(TIMEOUT_UNIT_NS << max_t(u8, timeout, MIN_TIMEOUT), pto);
}

/*
 * A QP that has no timeout expects no loss, and probes only once it has seen some, or if the path
 * may be dropping its native frames. After a timeout, probes are worth sending only if other QPs
 * show that the peer's host is there.
 */
static bool may_probe(const struct skiff_transport *transport)
{
	if (transport->requester.retries)
		return !skiff_congestion_silent(transport);
	return transport->recovery->timeout_at || transport->requester.rtx_state ||
	       transport->requester.native;
}

/* When to probe, or 0 if there is no need to before the ACK timeout. */
static u64 probe_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_recovery *recovery = transport->recovery;
	u64 time;

	if (requester->next_psn == requester->acked_psn ||
	    (recovery->share.presumed_lost && !may_probe(transport)))
		return 0;
	time = base_pto(transport) << min(recovery->rtx.probes / 2, MAX_PROBE_SHIFT);
	if (!recovery->rtx.probes)
		time = max_t(u64, time, raised_pto(transport, now));
	time += now;
	return !recovery->timeout_at || time < recovery->timeout_at ? time : 0;
}

/* A QP times one packet at a time: the newest, if it has just left for the first time. */
static void time_newest(struct skiff_transport *transport, u64 now)
{
	struct skiff_recovery *recovery = transport->recovery;
	const struct skiff_read_chunks *chunks = &recovery->read_chunks;
	struct skiff_requester *requester = &transport->requester;

	if (!requester->timing && recovery->clocked_psn != requester->high_psn &&
	    requester->next_psn == requester->high_psn &&
	    !(requester->native && requester->unsolicited) &&
	    (requester->high_psn - recovery->timed_psn >= SKIFF_TIMING_SPACING ||
	     !READ_ONCE(skiff_congestion_of(transport)->round_trip.least_ns) ||
	     raised_pto(transport, now))) {
		requester->timing = true;
		recovery->timed_at = now;
		/* The time that a long response takes to arrive in full is not a queue. */
		recovery->timed_psn = chunks->newest_end == requester->high_psn ?
					      chunks->newest_psn + 1 :
					      requester->high_psn;
	}
	recovery->clocked_psn = requester->high_psn;
}

/* When skiff_requester_expire() is next due, or 0 for never. Call it after any other work. */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	if (!skiff_requester_has_deadline(transport) || !skiff_is_reliable(transport))
		return 0;

	if (requester->restart_timer) {
		recovery->started_at = now;
		recovery->timeout_at = timeout_from(transport, now);
		recovery->share.answers = READ_ONCE(skiff_congestion_of(transport)->answers);
	}
	if (requester->restart_timer || recovery->rtx.restart_probe)
		recovery->probe_at = probe_from(transport, now);
	if (unlikely(recovery->rtx.restart_probe)) {
		recovery->rtx.restart_probe = false;
		recovery->rtx.sent_at = recovery->rtx.sent_at ?: now;
	}
	requester->restart_timer = false;
	time_newest(transport, now);

	return min_not_zero(recovery->probe_at ?: recovery->timeout_at, recovery->share.send_at);
}

/*
 * The QP's packets have gone unanswered for too long. They are no longer in any queue, and must not
 * keep the shared window from other QPs, as it may be only this QP's peer that has gone.
 */
static void presume_loss(struct skiff_transport *transport, enum skiff_undo_state state, u64 now)
{
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_share *share = &recovery->share;
	struct skiff_undo *undo = &recovery->undo;

	if (undo->state < SKIFF_UNDO_PROBED) {
		undo->waited = recovery->started_at;
		undo->psn = transport->requester.acked_psn;
		undo->pto = now - recovery->started_at;
	}
	undo->state = max_t(u8, undo->state, state);

	if (!share->presumed_lost)
		share->lost_limit_psn =
			transport->requester.next_psn +
			min_t(u32, PACKETS_AFTER_LOSS, READ_ONCE(share->congestion->window) / 4);
	share->presumed_lost = true;
	share->feedback.bits |= SKIFF_FEEDBACK_SILENCE;
}

static void time_out(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_undo *undo = &recovery->undo;

	if (requester->retries++ >= requester->retry_count) {
		skiff_requester_fail(transport, IB_WC_RETRY_EXC_ERR);
		return;
	}
	skiff_stat_add(transport->stats, SKIFF_COMPLETER_RETRY_ERR, 1);
	recovery->history.resends++;
	skiff_note_retry(transport, SKIFF_ACK_TIMEOUTS, &recovery->history.timeouts);

	presume_loss(transport, SKIFF_UNDO_TIMED_OUT, now);
	if (!undo->rewound || skiff_before(undo->rewound_psn, requester->next_psn))
		undo->rewound_psn = requester->next_psn;
	skiff_rtx_rewind(transport);
	undo->rewound = true;
	/* The rest may only be late, and a whole window sent again would make it later. */
	requester->window = 1;
	recovery->rtx.probes = 0;
	recovery->share.overdue = skiff_congestion_silent(transport);
}

/*
 * The deadline has come. @still_queued says that the requester's newest packets have not even left
 * this host yet, which is no reason to send them again.
 */
void skiff_requester_expire(struct skiff_transport *transport, u64 now, bool still_queued)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	if (skiff_state(transport) == IB_QPS_ERR)
		return;
	if (skiff_requester_deadline(transport, now) == recovery->share.send_at) {
		recovery->share.send_at = 0;
	} else if (!requester->window) {
		requester->window = 1;
		requester->awaits_target = false;
		requester->restart_timer = true;
	} else if (requester->next_psn == requester->acked_psn) {
		/* Nothing is in flight. The QP waits for the shared window, so spends no retry. */
		requester->restart_timer = true;
		recovery->share.overdue = skiff_congestion_silent(transport);
	} else if (still_queued) {
		requester->restart_timer = true;
	} else if (requester->native &&
		   requester->unsolicited >= requester->next_psn - requester->acked_psn &&
		   skiff_solicit_ack(transport)) {
		/* Nothing in flight has asked for an ACK, so the silence says nothing of a loss. */
		requester->restart_timer = true;
	} else if (recovery->timeout_at && now >= recovery->timeout_at) {
		time_out(transport, now);
	} else {
		recovery->probe_at = 0;
		presume_loss(transport, SKIFF_UNDO_PROBED, now);
		if (may_probe(transport))
			skiff_rtx_probe(transport);
	}
}

/* The wait that the undo state describes was too short, so the probe timeout is to be raised. */
static void report_late_answer(struct skiff_recovery *recovery)
{
	recovery->share.feedback.bits |= SKIFF_FEEDBACK_LATE;
	recovery->share.feedback.late_ns = skiff_rtt_sample(recovery->undo.waited);
	recovery->share.feedback.waited_ns = skiff_rtt_sample(recovery->undo.pto);
}

static void undo_cut(struct skiff_transport *transport)
{
	struct skiff_undo *undo = &transport->recovery->undo;

	if (undo->may_undo)
		skiff_congestion_undo_cut(transport);
	undo->may_undo = false;
}

/*
 * There is progress, some time after a probe or a timeout. Only now can the window be cut: until
 * the peer answers, it may be this one QP that has gone, and not the path that is full. The answer
 * @overtakes if it is to more than has been sent since a timeout.
 */
void skiff_timeouts_answered(struct skiff_transport *transport, bool overtakes)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_undo *undo = &recovery->undo;

	if (undo->state >= SKIFF_UNDO_PROBED) {
		u64 now = skiff_cb_now(transport);
		bool to_probe = requester->rtx_state >= SKIFF_RTX_PROBE && recovery->rtx.sent_at &&
				!skiff_congestion_too_soon(transport, now - recovery->rtx.sent_at);
		bool lost = undo->state == SKIFF_UNDO_TIMED_OUT ||
			    (to_probe && requester->acked_psn == recovery->rtx.end_psn);

		/* Before the round trip is known, a resend is only a guess. */
		undo->may_undo = lost && READ_ONCE(skiff_congestion_of(transport)->pto_ns) &&
				 skiff_congestion_cut(transport, SKIFF_FEEDBACK_LOSS);
		undo->state = SKIFF_UNDO_ANSWERED;
		undo->waited = now - undo->waited;
		undo->end_psn = requester->high_psn;
		undo->resends = recovery->history.resends;
		/* Even if it answers the newest resend, it has taken longer than it should. */
		if (now - max(recovery->started_at, recovery->rtx.sent_at) > base_pto(transport))
			report_late_answer(recovery);
		recovery->rtx.probes = 0;
		recovery->share.presumed_lost = false;
	}

	if (undo->rewound && !skiff_before(requester->next_psn, undo->rewound_psn))
		undo->rewound = false;
	/* What was sent before the timeout is arriving after all, and need not be sent again. */
	if (overtakes && undo->rewound) {
		skiff_requester_seek(transport, undo->rewound_psn);
		requester->window = skiff_full_window(transport);
	}
	if (overtakes)
		undo_cut(transport);
	/* A second answer would have come before that to anything newer. */
	if (!undo->rewound && skiff_before(undo->end_psn, requester->acked_psn))
		undo->state = SKIFF_UNDO_NONE;
}

/* @psn has been answered twice. If that follows a probe or a timeout, nothing had been lost. */
void skiff_timeouts_answered_again(struct skiff_transport *transport, u32 psn)
{
	struct skiff_undo *undo = &transport->recovery->undo;

	if (undo->state != SKIFF_UNDO_ANSWERED || skiff_before(psn, undo->psn) ||
	    !skiff_before(psn, undo->end_psn) ||
	    undo->resends != transport->recovery->history.resends)
		return;
	report_late_answer(transport->recovery);
	undo_cut(transport);
	undo->end_psn = undo->psn;
}
