// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The reliable requester's deadlines: a probe, the ACK timeout, and the end of a wait. */

#include "transport/congestion.h"
#include "transport/repair.h"

/* About 1 ms: a peer in software cannot be held to less. */
#define MIN_TIMEOUT 8
#define TIMEOUT_UNIT_NS 4096ULL
#define MAX_PROBE_SHIFT 20
/*
 * About 1 s. A peer that is not skiff ignores a typed atomic. Neither that must wait for ever, nor
 * the requests before it, which its response was to acknowledge.
 */
#define TYPED_ATOMIC_TIMEOUT 18

/* A timeout that is shorter than the path's round trip would end a connection to a live peer. */
static u64 timeout_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;
	u64 patience = READ_ONCE(skiff_congestion_of(transport)->patience_ns);
	u8 timeout = requester->timeout;

	if (!requester->window)
		return now + transport->recovery->rnr_delay_ns;
	if (!timeout) {
		if (!transport->extras || !transport->extras->typed_atomics)
			return 0;
		timeout = TYPED_ATOMIC_TIMEOUT;
	}
	/* Before the first retry there is always time for a probe. */
	if (!requester->retries)
		patience = 2 * max_t(u64, patience, skiff_congestion_grace(transport, now));
	return now + max(TIMEOUT_UNIT_NS << max_t(u8, timeout, MIN_TIMEOUT), patience);
}

/*
 * A QP that has no timeout expects no loss, and probes only once it has seen some. After a timeout,
 * probes are worth sending only if other QPs show that the peer's host is there.
 */
static bool may_probe(const struct skiff_transport *transport)
{
	if (transport->requester.retries)
		return !skiff_congestion_silent(transport);
	return transport->recovery->timeout_at || transport->requester.repair_state;
}

static u64 probe_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_recovery *recovery = transport->recovery;
	u64 time;

	if (requester->next_psn == requester->acked_psn ||
	    (recovery->share.lapsed && !may_probe(transport)))
		return 0;
	time = skiff_congestion_patience(transport)
	       << min(recovery->repair.probes / 2, MAX_PROBE_SHIFT);
	if (!recovery->repair.probes)
		time = max_t(u64, time, skiff_congestion_grace(transport, now));
	time += now;
	return !recovery->timeout_at || time < recovery->timeout_at ? time : 0;
}

static bool is_suspicious(const struct skiff_doubt *doubt)
{
	return doubt->suspicion == SKIFF_SUSPICION_PROBED ||
	       doubt->suspicion == SKIFF_SUSPICION_TIMED_OUT;
}

/* When skiff_requester_tick() is next due, or 0 for never. Call it after any other work. */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	u64 deadline;

	if (!skiff_requester_has_deadline(transport) || !skiff_is_reliable(transport))
		return 0;

	if (requester->restart_timer) {
		recovery->started_at = now;
		recovery->timeout_at = timeout_from(transport, now);
		recovery->share.answers = READ_ONCE(skiff_congestion_of(transport)->answers);
	}
	if (requester->restart_timer || recovery->repair.restart_probe)
		recovery->probe_at = probe_from(transport, now);
	if (unlikely(recovery->repair.restart_probe)) {
		recovery->repair.restart_probe = false;
		recovery->repair.sent_at = recovery->repair.sent_at ?: now;
	}
	requester->restart_timer = false;
	skiff_congestion_sent(transport, now);

	deadline = recovery->probe_at ?: recovery->timeout_at;
	return min_not_zero(deadline, recovery->share.send_at);
}

static void suspect(struct skiff_transport *transport, enum skiff_suspicion suspicion, u64 now)
{
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_doubt *doubt = &recovery->doubt;

	if (!is_suspicious(doubt)) {
		doubt->waited = recovery->started_at;
		doubt->psn = transport->requester.acked_psn;
		doubt->patience = now - recovery->started_at;
	}
	if (doubt->suspicion != SKIFF_SUSPICION_TIMED_OUT)
		doubt->suspicion = suspicion;
	skiff_share_lapse(transport);
}

static void time_out(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_doubt *doubt = &recovery->doubt;

	if (requester->retries++ >= requester->retry_count) {
		skiff_requester_fail(transport, IB_WC_RETRY_EXC_ERR);
		return;
	}
	skiff_count(transport->counters, SKIFF_COMPLETER_RETRY_ERR, 1);
	recovery->history.resends++;
	skiff_note_retry(transport, SKIFF_ACK_TIMEOUTS, &recovery->history.timeouts);

	suspect(transport, SKIFF_SUSPICION_TIMED_OUT, now);
	if (!doubt->rewound || skiff_before(doubt->rewound_psn, requester->next_psn))
		doubt->rewound_psn = requester->next_psn;
	skiff_repair_rewind(transport);
	doubt->rewound = true;
	/* The rest may only be late, and a whole window sent again would make it later. */
	requester->window = 1;
	recovery->repair.probes = 0;
	recovery->share.overdue = skiff_congestion_silent(transport);
}

/* Returns whether the deadline had come. */
bool skiff_requester_tick(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	u64 deadline = skiff_requester_deadline(transport, now);

	if (!deadline || now < deadline || skiff_state(transport) == IB_QPS_ERR)
		return false;

	if (deadline == recovery->share.send_at) {
		recovery->share.send_at = 0;
	} else if (!requester->window) {
		requester->window = 1;
		requester->awaits_target = false;
		requester->restart_timer = true;
	} else if (requester->next_psn == requester->acked_psn) {
		/* With nothing on the wire we await our own turn, and the peer is not at fault. */
		requester->restart_timer = true;
		recovery->share.overdue = skiff_congestion_silent(transport);
	} else if (skiff_host_still_queued(transport)) {
		requester->restart_timer = true;
	} else if (recovery->timeout_at && now >= recovery->timeout_at) {
		time_out(transport, now);
	} else {
		recovery->probe_at = 0;
		suspect(transport, SKIFF_SUSPICION_PROBED, now);
		if (may_probe(transport))
			skiff_repair_probe(transport);
	}
	return true;
}

static void acquit(struct skiff_transport *transport)
{
	struct skiff_doubt *doubt = &transport->recovery->doubt;

	if (doubt->may_undo)
		skiff_congestion_undo_cut(transport);
	doubt->may_undo = false;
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
	struct skiff_doubt *doubt = &recovery->doubt;

	if (is_suspicious(doubt)) {
		u64 now = skiff_host_time(transport);
		bool timed_out = doubt->suspicion == SKIFF_SUSPICION_TIMED_OUT;
		bool to_probe =
			requester->repair_state >= SKIFF_REPAIR_PROBING &&
			recovery->repair.sent_at &&
			!skiff_congestion_too_soon(transport, now - recovery->repair.sent_at);
		bool lost = timed_out ||
			    (to_probe && requester->acked_psn == recovery->repair.end_psn);

		/* Before the round trip is known, a resend is only a guess. */
		doubt->may_undo = lost && READ_ONCE(skiff_congestion_of(transport)->patience_ns) &&
				  skiff_congestion_cut(transport);
		doubt->suspicion = SKIFF_SUSPICION_ANSWERED;
		doubt->waited = now - doubt->waited;
		doubt->end_psn = requester->high_psn;
		doubt->resends = recovery->history.resends;
		/* Even if it answers the newest resend, it has taken longer than it should. */
		if (now - max(recovery->started_at, recovery->repair.sent_at) >
		    skiff_congestion_patience(transport))
			skiff_congestion_late_answer(transport, doubt->waited, doubt->patience);
		recovery->repair.probes = 0;
		recovery->share.lapsed = false;
	}

	if (doubt->rewound && !skiff_before(requester->next_psn, doubt->rewound_psn))
		doubt->rewound = false;
	/* What was sent before the timeout is arriving after all, and need not be sent again. */
	if (overtakes && doubt->rewound) {
		skiff_requester_seek(transport, doubt->rewound_psn);
		requester->window = skiff_full_window(transport);
	}
	if (overtakes)
		acquit(transport);
	/* A second answer would have come before that to anything newer. */
	if (!doubt->rewound && skiff_before(doubt->end_psn, requester->acked_psn))
		doubt->suspicion = SKIFF_SUSPICION_NONE;
}

/* @psn has been answered twice. If that was after a resend on suspicion, nothing had been lost. */
void skiff_timeouts_answered_again(struct skiff_transport *transport, u32 psn)
{
	struct skiff_doubt *doubt = &transport->recovery->doubt;

	if (doubt->suspicion != SKIFF_SUSPICION_ANSWERED || skiff_before(psn, doubt->psn) ||
	    !skiff_before(psn, doubt->end_psn) ||
	    doubt->resends != transport->recovery->history.resends)
		return;
	skiff_congestion_late_answer(transport, doubt->waited, doubt->patience);
	acquit(transport);
	doubt->end_psn = doubt->psn;
}
