// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The reliable requester's deadlines: a probe, the ACK timeout, and the end of an RNR wait. */

#include "transport/congestion.h"
#include "transport/repair.h"

/* About 1 ms: a peer in software cannot be held to less. */
#define MIN_TIMEOUT 8
#define TIMEOUT_UNIT_NS 4096ULL
#define MAX_PROBES 32
/*
 * About 1 s. A peer that is not skiff ignores a typed atomic. Neither that must wait for ever, nor
 * the requests before it, which its response was to acknowledge.
 */
#define TYPED_ATOMIC_TIMEOUT 18

static u64 timeout_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;

	if (!requester->window)
		return now + transport->recovery->rnr_delay_ns;
	if (!requester->timeout)
		return transport->extras && transport->extras->typed_atomics ?
			       now + (TIMEOUT_UNIT_NS << TYPED_ATOMIC_TIMEOUT) :
			       0;
	return now + (TIMEOUT_UNIT_NS << max_t(u8, requester->timeout, MIN_TIMEOUT));
}

/* A QP that has no timeout expects no loss, and probes only once it has seen some. */
static u64 probe_from(const struct skiff_transport *transport, u64 now)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_recovery *recovery = transport->recovery;
	u64 time;

	if (!requester->window || requester->retries || recovery->repair.probes >= MAX_PROBES)
		return 0;
	time = now + (skiff_congestion_patience(transport) << recovery->repair.probes / 2);
	if (!recovery->timeout_at)
		return requester->repair_state ? time : 0;
	return time < recovery->timeout_at ? time : 0;
}

/* When skiff_requester_tick() is next due, or 0 for never. Call it after any other work. */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;

	if (!skiff_requester_waits(transport))
		return 0;

	skiff_congestion_sent(transport, now);
	if (requester->restart_timer)
		recovery->timeout_at = timeout_from(transport, now);
	if (requester->restart_timer || recovery->repair.restart_probe)
		recovery->probe_at = probe_from(transport, now);
	if (unlikely(recovery->repair.restart_probe))
		skiff_repair_sent(transport, now);
	requester->restart_timer = false;
	return recovery->probe_at ?: recovery->timeout_at;
}

static void time_out(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	if (requester->retries++ >= requester->retry_count) {
		skiff_requester_fail(transport, IB_WC_RETRY_EXC_ERR);
		return;
	}
	skiff_count(transport->counters, SKIFF_COMPLETER_RETRY_ERR, 1);
	transport->recovery->history.resends++;
	skiff_note_retry(transport, SKIFF_ACK_TIMEOUTS, &transport->recovery->history.timeouts);
	skiff_congestion_timed_out(transport);
	skiff_repair_rewind(transport);
}

/* Returns whether the deadline had come. */
bool skiff_requester_tick(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_recovery *recovery = transport->recovery;
	u64 deadline = skiff_requester_deadline(transport, now);

	if (!deadline || now < deadline || skiff_state(transport) == IB_QPS_ERR)
		return false;

	if (!requester->window) {
		requester->window = 1;
		requester->awaits_target = false;
		requester->restart_timer = true;
	} else if (requester->next_psn == requester->acked_psn) {
		/* With nothing on the wire we await our own turn, and the peer is not at fault. */
		requester->restart_timer = true;
	} else if (recovery->timeout_at && now >= recovery->timeout_at) {
		time_out(transport);
	} else {
		recovery->probe_at = 0;
		skiff_repair_probe(transport);
	}
	return true;
}
