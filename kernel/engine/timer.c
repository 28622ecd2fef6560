// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A QP has one timer for three deadlines: the transport's, the end of a watch over the send ring,
 * and the expiry of early packets. It is never stopped early; it fires, and finds nothing due.
 */

#include "engine/engine.h"
#include "engine/feed.h"

/* Leaves the interrupt some of the time that the ABI promises. */
#define WATCH_NS (SKIFF_BURST_MAX_NS * 9 / 10)
#define BUDGET_PERIOD_NS NSEC_PER_MSEC
#define MAX_BACKOFF 1023
#define STREAM_POSTS 16

/* The one place that starts the timer. */
static void start_by(struct skiff_qp *qp, u64 deadline, u64 slack)
{
	lockdep_assert_held(&qp->requester_lock);
	if ((qp->timer_expiry && qp->timer_expiry <= deadline + slack) || READ_ONCE(qp->dead))
		return;
	qp->timer_expiry = deadline + slack;
	hrtimer_start_range_ns(&qp->timer, deadline, slack, HRTIMER_MODE_ABS_SOFT);
}

void skiff_timer_update(struct skiff_qp *qp)
{
	u64 now = ktime_get_ns();
	u64 deadline = skiff_requester_deadline(&qp->transport, now);

	/* The slack lets many QPs share an interrupt. */
	if (deadline)
		start_by(qp, deadline, deadline > now ? (deadline - now) / 8 : 0);
}

/* Returns whether a QP that was reset must still wait before it sends. It then gets a turn. */
bool skiff_timer_await_quiet(struct skiff_qp *qp)
{
	u64 end = skiff_requester_quiet_until(&qp->transport);

	if (end)
		start_by(qp, end, 0);
	return end;
}

void skiff_timer_watch_early(struct skiff_qp *qp)
{
	u64 expiry = READ_ONCE(skiff_qp_recovery(qp)->early_expiry);

	if (unlikely(expiry))
		start_by(qp, expiry, 0);
}

/* All go at once, whatever their age. The worst that follows is one longer repair. */
static void expire_early(struct skiff_qp *qp, u64 now)
{
	u64 expiry = READ_ONCE(skiff_qp_recovery(qp)->early_expiry);

	if (expiry && expiry <= now) {
		spin_lock(&qp->responder_lock);
		if (skiff_qp_recovery(qp)->early_expiry == expiry) {
			skiff_transport_drop_early(&qp->transport);
			WRITE_ONCE(skiff_qp_recovery(qp)->early_expiry, 0);
		}
		spin_unlock(&qp->responder_lock);
	}
	skiff_timer_watch_early(qp);
}

/* Returns whether it promises to look at the send ring soon, so that posts need no kick. */
bool skiff_burst_watch(struct skiff_qp *qp)
{
	struct skiff_burst *burst = &qp->burst;

	/* The kick serves all that is waiting, so a watch starts over. */
	if (burst->deadline) {
		burst->deadline = ktime_get_ns() + WATCH_NS;
	} else if (burst->refusals) {
		burst->refusals--;
	} else {
		burst->deadline = ktime_get_ns() + WATCH_NS;
		burst->paid_off = false;
		start_by(qp, burst->deadline, 0);
		skiff_publish_send_flags(qp);
	}
	return burst->deadline;
}

static void end_watch(struct skiff_qp *qp)
{
	struct skiff_burst *burst = &qp->burst;
	u32 waiting;

	burst->deadline = 0;
	skiff_publish_send_flags(qp);
	/* Either the poster sees the watch over and kicks, or we see its post. */
	smp_mb();

	/* A client that posts a little and then spins on memory only loses by waiting. */
	waiting = skiff_ring_client_index(&qp->send_ring) - skiff_send_ring_next(qp);
	if (burst->paid_off || waiting >= STREAM_POSTS)
		burst->backoff = 0;
	else
		burst->backoff = min(2 * burst->backoff + 1, MAX_BACKOFF);
	burst->refusals = burst->backoff;
	if (!waiting)
		skiff_requester_solicit(&qp->transport);
}

static void run_due(struct skiff_qp *qp)
{
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	u64 now = ktime_get_ns();

	if (now >= cpu->timer_period_end) {
		cpu->timer_period_end = now + BUDGET_PERIOD_NS;
		cpu->timer_budget = SKIFF_TURN_BUDGET;
	}

	spin_lock(&qp->requester_lock);
	qp->timer_expiry = 0;
	if (qp->burst.deadline > now)
		start_by(qp, qp->burst.deadline, 0);
	else if (qp->burst.deadline)
		end_watch(qp);
	expire_early(qp, now);
	/* Posts that are still being gathered are left alone. */
	if (!skiff_requester_tick(&qp->transport, now) && qp->burst.deadline) {
		skiff_timer_update(qp);
	} else {
		skiff_run_requester(cpu, qp, cpu->timer_budget);
		cpu->timer_budget = cpu->turn.request_budget;
	}
	spin_unlock(&qp->requester_lock);
	cpu->timer_budget -= skiff_revisit_on_credit(cpu, cpu->timer_budget);
}

static enum hrtimer_restart expire(struct hrtimer *timer)
{
	struct skiff_qp *qp = container_of(timer, struct skiff_qp, timer);

	skiff_hold_begin();
	if (!READ_ONCE(qp->dead))
		run_due(qp);
	skiff_hold_end();
	return HRTIMER_NORESTART;
}

void skiff_timer_init(struct skiff_qp *qp)
{
	hrtimer_setup(&qp->timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}
