// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Divides a window among the QPs that share it. While it has room, whoever comes takes what they
 * want. When it is full they wait in line, and each is granted one burst as ACKs make room.
 */

#include <linux/log2.h>
#include <linux/math64.h>

#include "transport/congestion.h"

/* How many small messages may pass the line before the first in it is served. */
#define MAX_OVERTAKING 8
/* Enough to show the responder a gap, if one is the reason for its silence. */
#define PACKETS_AFTER_LAPSE 3
/* How far ahead of the pace a QP may send. A timer for each packet would cost more than it does. */
#define PACE_AHEAD_NS NSEC_PER_MSEC

/* The QP starts to send, or starts again after an error. */
void skiff_share_start(struct skiff_transport *transport)
{
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_requester *requester = &transport->requester;

	requester->timing = false;
	requester->window = skiff_full_window(transport);
	recovery->timing = (struct skiff_timing){ .psn = requester->high_psn - SKIFF_TIMING_SPACING,
						  .high_psn = requester->high_psn };
	recovery->read_cuts = (struct skiff_read_cuts){ .newest_end = requester->high_psn };
	recovery->share.acked = 0;
	recovery->share.just_cut = false;
	recovery->share.lapsed = false;
	recovery->share.overdue = false;
}

static void set_grant(struct skiff_congestion *congestion, struct skiff_share *share, u32 packets)
{
	congestion->granted += packets - share->grant;
	share->grant = packets;
}

/* Tells the shared window what has become of this QP's packets. */
static __always_inline void account(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	u32 in_flight = requester->next_psn - requester->acked_psn;

	if (share->acked) {
		WRITE_ONCE(congestion->answers, congestion->answers + 1);
		congestion->stalled = false;
		skiff_congestion_deliver(congestion, min(share->acked, max(share->in_flight, 1U)));
		share->acked = 0;
		if (!skiff_before(requester->acked_psn, share->cut_psn))
			share->just_cut = false;
	}
	if (unlikely(share->lapsed || skiff_state(transport) == IB_QPS_ERR))
		in_flight = 0;
	congestion->in_flight += in_flight - share->in_flight;
	share->in_flight = in_flight;
}

/* Grants what room there is to those who wait. All but @self, which is running, are woken. */
static noinline void serve_waiting(struct skiff_congestion *congestion,
				   const struct skiff_share *self)
{
	u32 window = congestion->stalled ? 1 : congestion->window;
	u32 burst = min(congestion->burst, window);

	while (!list_empty(&congestion->waiting) &&
	       congestion->in_flight + congestion->granted < window) {
		struct skiff_share *share =
			list_first_entry(&congestion->waiting, struct skiff_share, node);
		u32 room = window - congestion->in_flight - congestion->granted;

		list_del_init(&share->node);
		/* A whole burst may overfill the window a little, but scraps would stay scraps. */
		set_grant(congestion, share,
			  min(share->wanted,
			      list_empty(&congestion->waiting) ? max(room, burst) : burst));
		congestion->overtaken = 0;
		if (share != self)
			skiff_host_wake(share->transport);
	}
}

static void serve(struct skiff_congestion *congestion, const struct skiff_share *self)
{
	if (!list_empty(&congestion->waiting))
		serve_waiting(congestion, self);
}

/* How many packets the QP would send if the path were free. */
static u32 demand(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_recovery *recovery = transport->recovery;
	u32 end = requester->acked_psn + requester->window;

	if (unlikely(requester->repair_due))
		return max_t(s32, recovery->repair.end_psn - recovery->repair.next_psn, 1);
	if (unlikely(recovery->share.lapsed) && skiff_before(recovery->share.lapse_psn, end))
		end = recovery->share.lapse_psn;
	if (!skiff_before(requester->next_psn, end))
		return 0;
	/* A local request that waits for earlier ones may have to ask for their ACK. */
	return clamp(requester->tail_psn - requester->next_psn, 1U, end - requester->next_psn);
}

/* Whether the QP need not wait for room. */
static bool is_exempt(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

	/* What is resent has its place in the window already, and what has lapsed has none. */
	if (requester->repair_due || share->lapsed)
		return true;
	if (share->wanted > 1 || requester->next_psn != requester->acked_psn)
		return false;
	if (share->overdue)
		return true;
	if (congestion->stalled || congestion->overtaken == MAX_OVERTAKING)
		return false;
	congestion->overtaken++;
	return true;
}

/* Returns how much of its grant the QP may send now. If none, it has been given a time. */
static noinline u32 pace(struct skiff_transport *transport)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	u64 now = skiff_host_time(transport), start = max(congestion->next_send_at, now);

	if (share->booked) {
		if (now < share->send_at)
			return 0;
		share->send_at = 0;
		return min(share->grant, share->booked);
	}
	congestion->next_send_at = start;
	if (start <= now + PACE_AHEAD_NS / 2)
		return min(share->grant, max(congestion->burst, (u32)(now + PACE_AHEAD_NS - start) /
									congestion->interval_ns));
	share->booked = min(share->grant, congestion->burst);
	share->send_at = start;
	congestion->next_send_at += (u64)share->booked * congestion->interval_ns;
	return 0;
}

/* What was booked and has not been sent is given back. */
static noinline void keep_pace(struct skiff_share *share, u32 sent)
{
	struct skiff_congestion *congestion = share->congestion;

	congestion->next_send_at += (u64)sent * congestion->interval_ns;
	congestion->next_send_at -=
		min((u64)share->booked * congestion->interval_ns, congestion->next_send_at);
	share->booked = 0;
	share->send_at = 0;
}

/*
 * A READ is asked for in pieces, because nothing else holds its responses back. They are as small
 * as they can be while the number that the responder allows still fills the window.
 */
static u8 read_shift(const struct skiff_transport *transport)
{
	const struct skiff_congestion *congestion = skiff_congestion_of(transport);
	u32 pieces = max(transport->requester.max_rd_atomic / 2, 1);

	return ilog2(max(congestion->burst, congestion->window / pieces));
}

/*
 * For a reliable QP that has something to send by wire. Returns how many packets it may send now,
 * and sets how @turn cuts them. After 0, the QP gets skiff_host_wake() or a deadline. Either way
 * skiff_share_settle() must follow.
 */
u32 skiff_share_admit(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	struct skiff_requester *requester = &transport->requester;
	u32 wanted = demand(transport), allowed;
	bool alone;

	spin_lock(&congestion->lock);
	account(transport);
	if (!congestion->in_flight)
		skiff_congestion_resume(transport);
	share->wanted = share->overdue ? min(wanted, 1U) : wanted;
	alone = list_empty(&congestion->waiting);
	if (share->grant || !wanted) {
		if (!alone)
			list_del_init(&share->node);
		set_grant(congestion, share,
			  min3(share->grant, wanted, alone ? wanted : congestion->burst));
	} else if (alone && !congestion->stalled && !share->lapsed &&
		   congestion->in_flight + congestion->granted + wanted <= congestion->window) {
		set_grant(congestion, share, wanted);
		congestion->overtaken = 0;
	} else if (is_exempt(transport)) {
		list_del_init(&share->node);
		set_grant(congestion, share, min(share->wanted, congestion->burst));
	} else if (list_empty(&share->node)) {
		list_add_tail(&share->node, &congestion->waiting);
	}
	serve(congestion, share);

	allowed = share->grant;
	/* Small messages and probes do not wait for the pace, though they count towards it. */
	if (unlikely(congestion->interval_ns) && allowed && share->wanted > 1)
		allowed = pace(transport);
	turn->burst = congestion->burst;
	turn->read_shift = read_shift(transport);
	spin_unlock(&congestion->lock);

	/* Its wait is timed, so that a dead peer is found out by every QP at once. */
	if (wanted && !allowed && !requester->blocked &&
	    requester->next_psn == requester->acked_psn)
		requester->restart_timer = true;
	requester->blocked = wanted && !allowed;
	return allowed;
}

/*
 * A shorter way for a QP whose only work is one packet. If the result is true, that packet counts
 * as in flight, and skiff_share_settle() must follow only if it does not leave.
 */
bool skiff_share_admit_one(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	bool admitted;

	if (share->in_flight | share->acked | share->overdue | transport->requester.blocked)
		return false;
	spin_lock(&congestion->lock);
	admitted = !congestion->stalled && !share->grant && list_empty(&congestion->waiting) &&
		   congestion->in_flight + congestion->granted < congestion->window;
	congestion->in_flight += admitted;
	spin_unlock(&congestion->lock);
	share->in_flight = admitted;
	turn->burst = READ_ONCE(congestion->burst);
	turn->read_shift = transport->recovery->read_cuts.after;
	return admitted;
}

/*
 * The QP has @sent so many packets since it was admitted, or has only had answers. If it @waits to
 * send more, it keeps the rest of its grant or its place in the line.
 */
void skiff_share_settle(struct skiff_transport *transport, u32 sent, bool waits)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

	spin_lock(&congestion->lock);
	account(transport);
	if (sent || !waits) {
		if (unlikely(congestion->interval_ns || share->booked))
			keep_pace(share, sent);
		if (unlikely(transport->requester.blocked))
			list_del_init(&share->node);
		share->overdue = false;
		transport->requester.blocked = false;
		set_grant(congestion, share, waits ? share->grant - min(share->grant, sent) : 0);
	}
	serve(congestion, NULL);
	spin_unlock(&congestion->lock);
}

/*
 * The QP's packets have gone unanswered for too long. They are no longer in any queue, and must not
 * keep the window from the others: it may be only this QP's peer that has gone.
 */
void skiff_share_lapse(struct skiff_transport *transport)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

	spin_lock(&congestion->lock);
	if (!share->lapsed)
		share->lapse_psn = transport->requester.next_psn +
				   min_t(u32, PACKETS_AFTER_LAPSE, congestion->window / 4);
	share->lapsed = true;
	if (skiff_congestion_silent(transport))
		congestion->stalled = true;
	spin_unlock(&congestion->lock);
}

/* Moves a QP with nothing more to send to another window, or to none. */
void skiff_share_move(struct skiff_transport *transport, struct skiff_congestion *to)
{
	struct skiff_share *share = &transport->recovery->share;

	if (share->congestion) {
		share->lapsed = true;
		skiff_share_settle(transport, 0, false);
	}
	*share = (struct skiff_share){ .congestion = to, .transport = transport };
	INIT_LIST_HEAD(&share->node);
}
