// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Holds an ACK back, so that it can leave in the same native frame as the program's reply.
 *
 * The peer's completion waits for that ACK. So it is held only on a QP whose program has been
 * replying to each message, and only until the program posts, polls in vain, or has taken too long.
 * Each time that no reply has come to carry it, twice as many ACKs go at once before the next try.
 */

#include "sched/sched.h"

/* A shorter time would make the timer cost much of what holding saves. */
#define HOLD_NS (200 * NSEC_PER_USEC)
#define MAX_BACKOFF 1023

/*
 * Holds the ACK that skiff_ack_may_hold() has allowed, if that is all that the responder owes.
 * Returns whether it does. skiff_ack_time() must follow.
 */
bool skiff_ack_hold(struct skiff_qp *qp)
{
	struct skiff_held_ack *held = &qp->held_ack;

	lockdep_assert_held(&qp->link.responder_lock);
	if (!skiff_responder_owes_only_ack(&qp->link.transport) ||
	    skiff_qp_state(qp) != IB_QPS_RTS || !skiff_link_features(&qp->link))
		return false;
	if (held->refusals) {
		held->refusals--;
		return false;
	}
	/* Where packets get lost, the peer soon takes a silence for another loss. */
	if (skiff_congestion_seen(&qp->link.transport) ||
	    !skiff_cq_ask_for_kick(to_skiff_cq(qp->ib.recv_cq), qp->doorbell))
		return false;
	WRITE_ONCE(held->deadline, ktime_get_ns() + HOLD_NS);
	return true;
}

/* Sees to it that the timer ends the hold. It takes the requester's lock. */
void __skiff_ack_time(struct skiff_qp *qp, u64 deadline)
{
	spin_lock(&qp->link.requester_lock);
	skiff_timer_start(qp, deadline, 0);
	spin_unlock(&qp->link.requester_lock);
}

/* Ends the hold. If no reply has carried the ACK, the caller goes on to send it. */
void skiff_ack_release(struct skiff_qp *qp)
{
	struct skiff_held_ack *held = &qp->held_ack;

	lockdep_assert_held(&qp->link.responder_lock);
	WRITE_ONCE(held->deadline, 0);
	skiff_cq_cancel_kick(to_skiff_cq(qp->ib.recv_cq), qp->doorbell);
	held->backoff = qp->link.wire->unanswered ? min(2 * held->backoff + 1, MAX_BACKOFF) :
						    held->backoff / 2;
	held->refusals = qp->link.wire->unanswered ? held->backoff : 0;
}
