// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Divides a window among the QPs that share it. While it has room, whoever comes takes what they
 * want. When it is full they wait in line, and each is granted one burst as ACKs make room.
 */

#include "proto/congestion.h"

/* How many small messages may pass the line before the first in it is served. */
#define MAX_OVERTAKING 8
/* How far ahead of the pace a QP may send. A timer for each packet would cost more than it does. */
#define PACE_AHEAD_NS NSEC_PER_MSEC
/* On a short path, the most bursts from one request for an ACK to the next. */
#define ACK_BURSTS 8

static void set_grant(struct skiff_congestion *congestion, struct skiff_share *share, u32 packets)
{
	congestion->granted += packets - share->grant;
	share->grant = packets;
}

/* Tells the shared window what has become of this QP's packets. */
static inline void account(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	u32 in_flight = requester->next_psn - requester->acked_psn;

	if (unlikely(share->feedback.bits))
		skiff_congestion_apply(transport);
	if (share->acked) {
		WRITE_ONCE(congestion->answers, congestion->answers + 1);
		congestion->blackout = false;
		skiff_congestion_deliver(congestion, min(share->acked, max(share->in_flight, 1U)));
		share->acked = 0;
		if (!skiff_before(requester->acked_psn, share->cut_psn))
			share->just_cut = false;
	}
	if (unlikely(requester->rtx_state == SKIFF_RTX_SELECTIVE))
		in_flight -= min(in_flight, transport->recovery->rtx.departed);
	if (unlikely(share->presumed_lost || skiff_state(transport) == IB_QPS_ERR))
		in_flight = 0;
	congestion->in_flight += in_flight - share->in_flight;
	share->in_flight = in_flight;
}

/* Grants what room there is to those who wait. All but @self, which is running, are woken. */
static noinline void serve_waiting(struct skiff_congestion *congestion,
				   const struct skiff_share *self)
{
	u32 window = congestion->blackout ? 1 : congestion->window;
	u32 burst = min(congestion->burst, window);

	while (!list_empty(&congestion->waiting) &&
	       congestion->in_flight + congestion->granted < window) {
		struct skiff_share *share =
			list_first_entry(&congestion->waiting, struct skiff_share, node);
		u32 room = window - congestion->in_flight - congestion->granted;

		list_del_init(&share->node);
		/*
		 * A whole burst may overfill the window a little, but smaller grants would keep
		 * every later span small too.
		 */
		set_grant(congestion, share,
			  min(share->wanted,
			      list_empty(&congestion->waiting) ? max(room, burst) : burst));
		congestion->overtaken = 0;
		if (share != self)
			skiff_cb_wake(share->transport);
	}
}

/* How many packets the QP would send if the path were free. */
static u32 demand(const struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_recovery *recovery = transport->recovery;
	u32 end = requester->acked_psn + requester->window;

	if (unlikely(requester->rtx_due))
		return recovery->rtx.poll ?
			       1 :
			       max_t(s32, recovery->rtx.end_psn - recovery->rtx.next_psn, 1);
	/* The responder keeps only so much beyond a gap. */
	if (unlikely(requester->rtx_state == SKIFF_RTX_SELECTIVE))
		end = requester->acked_psn +
		      min_t(u32, requester->window, SKIFF_OOO_REACH_BYTES >> transport->mtu_shift);
	if (unlikely(recovery->share.presumed_lost) &&
	    skiff_before(recovery->share.lost_limit_psn, end))
		end = recovery->share.lost_limit_psn;
	if (!skiff_before(requester->next_psn, end))
		return 0;
	/* A local request that waits for earlier ones may have to ask for their ACK. */
	return clamp(requester->tail_psn - requester->next_psn, 1U, end - requester->next_psn);
}

/* Whether the QP may send without waiting for room in the window. */
static bool is_exempt(struct skiff_transport *transport)
{
	const struct skiff_requester *requester = &transport->requester;
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

	/* The gaps of a scoreboard do not count as in flight, so all but the first need room. */
	if (requester->rtx_due && requester->rtx_state == SKIFF_RTX_SELECTIVE &&
	    !transport->recovery->rtx.poll && !share->presumed_lost)
		return transport->recovery->rtx.next_psn == requester->acked_psn;
	/* Other resent packets count already, and those presumed lost do not count. */
	if (requester->rtx_due || share->presumed_lost)
		return true;
	if (share->wanted > 1 || requester->next_psn != requester->acked_psn)
		return false;
	if (share->overdue)
		return true;
	if (congestion->blackout || congestion->overtaken == MAX_OVERTAKING)
		return false;
	congestion->overtaken++;
	return true;
}

/*
 * Spreads a window's packets over the round trip. Returns how much of its grant the QP may send
 * now. If that is none, it has booked a time to send at.
 */
static noinline u32 pace(struct skiff_transport *transport)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	u64 now = skiff_cb_now(transport), start = max(congestion->next_send_at, now);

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

/* Charges the pace for what was @sent, and gives back the time that had been booked. */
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
 * A READ is asked for in chunks, because nothing else holds its responses back. They are as small
 * as they can be while the number that the responder allows still fills the window.
 */
static u8 read_shift(const struct skiff_transport *transport)
{
	const struct skiff_congestion *congestion = skiff_congestion_of(transport);
	u32 pieces = max(transport->requester.max_rd_atomic / 2, 1);

	return ilog2(max(congestion->burst, congestion->window / pieces));
}

/*
 * How many packets a QP may send without asking for an ACK, if nobody waits for them. They hold
 * their room in the window meanwhile, and a loss among them shows late.
 */
static __always_inline u32 ack_spacing(const struct skiff_transport *transport)
{
	const struct skiff_congestion *congestion = skiff_congestion_of(transport);

	if (congestion->in_flight + congestion->granted > congestion->window / 2 ||
	    congestion->lossy || transport->observer)
		return 0;
	return congestion->interval_ns ?
		       congestion->burst :
		       min(congestion->window / 4, ACK_BURSTS * congestion->burst);
}

/* Whether the QP may take room for @packets at once, as it takes it from nobody. */
static inline bool has_room(const struct skiff_share *share, u32 packets)
{
	const struct skiff_congestion *congestion = share->congestion;

	return list_empty(&congestion->waiting) && !congestion->blackout && !share->presumed_lost &&
	       congestion->in_flight + congestion->granted + packets <= congestion->window;
}

/*
 * For a reliable QP that has something to send by wire. Returns how many packets it may send now,
 * and sets how @run segments them. After 0, the QP gets skiff_cb_wake() or a deadline. Either way
 * skiff_share_settle() must follow.
 */
u32 skiff_share_admit(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;
	struct skiff_requester *requester = &transport->requester;
	u32 wanted = demand(transport), allowed;
	bool alone;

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
	} else if (has_room(share, wanted)) {
		set_grant(congestion, share, wanted);
		congestion->overtaken = 0;
	} else if (is_exempt(transport)) {
		list_del_init(&share->node);
		set_grant(congestion, share, min(share->wanted, congestion->burst));
	} else if (list_empty(&share->node)) {
		list_add_tail(&share->node, &congestion->waiting);
	}
	if (!list_empty(&congestion->waiting))
		serve_waiting(congestion, share);

	allowed = share->grant;
	/* Small messages and probes do not wait for the pace, though they count towards it. */
	if (unlikely(congestion->interval_ns) && allowed && share->wanted > 1)
		allowed = pace(transport);
	run->burst = congestion->burst;
	run->read_shift = read_shift(transport);
	run->ack_spacing = run->native ? ack_spacing(transport) : 0;
	requester->native = run->native;

	/* A QP that waits is timed too, so that all of them find out about a dead peer at once. */
	if (wanted && !allowed && !requester->blocked &&
	    requester->next_psn == requester->acked_psn)
		requester->restart_timer = true;
	requester->blocked = wanted && !allowed;
	return allowed;
}

/*
 * A short cut for one packet in a frame, on a path that has room and no pace. If it returns true
 * the packet counts as in flight, and skiff_share_settle() need follow only if it is not sent after
 * all.
 */
bool skiff_share_admit_lone(struct skiff_transport *transport, struct skiff_run *run)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

	/* With news for the window, or a claim on it, the QP takes the long way. */
	if (share->feedback.bits || share->acked || share->grant || share->booked ||
	    share->overdue || transport->requester.blocked)
		return false;
	if (!congestion->in_flight)
		skiff_congestion_resume(transport);
	if (!has_room(share, 1) || congestion->interval_ns)
		return false;
	congestion->in_flight++;
	share->in_flight++;
	run->burst = congestion->burst;
	run->ack_spacing = ack_spacing(transport);
	transport->requester.native = true;
	return true;
}

/*
 * The QP has @sent so many packets since it was admitted, or has only had answers. If it @waits to
 * send more, it keeps the rest of its grant or its place in the line.
 */
void skiff_share_settle(struct skiff_transport *transport, u32 sent, bool waits)
{
	struct skiff_share *share = &transport->recovery->share;
	struct skiff_congestion *congestion = share->congestion;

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
	if (!list_empty(&congestion->waiting))
		serve_waiting(congestion, NULL);
}

/* A QP that has nothing more to send gives up its part of the window, and its place in line. */
void skiff_share_leave(struct skiff_transport *transport)
{
	transport->recovery->share.presumed_lost = true;
	skiff_share_settle(transport, 0, false);
}

/* Makes the QP share @congestion, which is NULL for none. It must have left any other window. */
void skiff_share_join(struct skiff_transport *transport, struct skiff_congestion *congestion)
{
	struct skiff_share *share = &transport->recovery->share;

	*share = (struct skiff_share){ .congestion = congestion, .transport = transport };
	INIT_LIST_HEAD(&share->node);
}
