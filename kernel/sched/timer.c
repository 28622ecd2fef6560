// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A QP has one timer for four deadlines: the transport's, the end of a burst, that of a held ACK,
 * and the expiry of out-of-order packets. It is never stopped early; it fires, and finds nothing
 * due.
 *
 * A burst is a promise to look at the send ring within a short time, so that a client that is
 * posting a stream of requests need not kick for each.
 */

#include "sched/sched.h"

/* A little less than the ABI promises, to allow for the latency of the timer's interrupt. */
#define BURST_NS (SKIFF_BURST_MAX_NS * 9 / 10)
#define BUDGET_PERIOD_NS NSEC_PER_MSEC
#define MAX_BACKOFF 1023 /* the most requests for a burst that are refused in a row */
#define STREAM_POSTS 16 /* a burst that gathers this many has been worth its delay */

/*
 * Any number of timers can be due at once, so those of a CPU share a budget. Only that CPU uses it,
 * in softirq.
 */
struct timer_budget {
	int left;
	u64 period_end; /* when it is renewed */
};

static DEFINE_PER_CPU(struct timer_budget, budgets);

/* Sees to it that the timer fires by @deadline plus @slack. Only this function starts it. */
void skiff_timer_start(struct skiff_qp *qp, u64 deadline, u64 slack)
{
	lockdep_assert_held(&qp->link.requester_lock);
	if ((qp->timer_expiry && qp->timer_expiry <= deadline + slack) ||
	    READ_ONCE(qp->link.deferred.dead))
		return;
	WRITE_ONCE(qp->timer_expiry, deadline + slack);
	hrtimer_start_range_ns(&qp->timer, deadline, slack, HRTIMER_MODE_ABS_SOFT);
}

void skiff_timer_update(struct skiff_qp *qp)
{
	u64 now = ktime_get_ns();
	u64 deadline = skiff_requester_deadline(&qp->link.transport, now);

	/* The slack lets many QPs share an interrupt. */
	if (deadline)
		skiff_timer_start(qp, deadline, deadline > now ? (deadline - now) / 8 : 0);
}

static void expire_ooo(struct skiff_qp *qp, u64 now)
{
	struct skiff_transport *transport = &qp->link.transport;
	u64 expiry = skiff_ooo_expiry(transport);

	if (expiry && expiry <= now) {
		spin_lock(&qp->link.responder_lock);
		skiff_transport_expire_ooo(transport, now);
		spin_unlock(&qp->link.responder_lock);
		expiry = skiff_ooo_expiry(transport);
	}
	if (expiry)
		skiff_timer_start(qp, expiry, 0);
}

static void expire_held_ack(struct skiff_cpu *cpu, struct skiff_qp *qp, u64 now)
{
	u64 deadline;

	spin_lock(&qp->link.responder_lock);
	deadline = qp->held_ack.deadline;
	if (deadline && deadline <= now) {
		cpu->run.response_budget = SKIFF_SPAN_COST;
		skiff_run_responder(cpu, qp);
	}
	spin_unlock(&qp->link.responder_lock);
	if (deadline > now)
		skiff_timer_start(qp, deadline, 0);
}

/* Returns whether the transport's deadline had come. */
static bool expire_transport(struct skiff_qp *qp, u64 now)
{
	struct skiff_transport *transport = &qp->link.transport;
	u64 deadline = skiff_requester_deadline(transport, now);
	u32 resends = skiff_history(transport)->resends;

	if (!deadline || now < deadline)
		return false;
	skiff_requester_expire(transport, now, skiff_wire_still_queued(&qp->link));
	if (resends != skiff_history(transport)->resends)
		skiff_link_resent(&qp->link);
	skiff_link_expect_feedback(&qp->link);
	skiff_sq_complete(qp);
	return true;
}

/* Gives a burst its full time, whether or not it is on already. */
static void promise(struct skiff_qp *qp)
{
	bool was_on = qp->burst.deadline;

	qp->burst.deadline = ktime_get_ns() + BURST_NS;
	if (was_on)
		return;
	skiff_timer_start(qp, qp->burst.deadline, 0);
	skiff_sq_publish_flags(qp);
}

/* Starts or extends a burst, unless recent ones were useless. Returns whether one is on. */
bool skiff_burst_start(struct skiff_qp *qp)
{
	struct skiff_burst *burst = &qp->burst;

	lockdep_assert_held(&qp->link.requester_lock);
	if (!burst->deadline && burst->refusals) {
		burst->refusals--;
		return false;
	}
	burst->paid_off &= !!burst->deadline;
	burst->kicking = true;
	promise(qp);
	return true;
}

/*
 * A kick does the QP's work, and on a slow machine that may take all of the burst's time. So the
 * time starts again here, when the client is about to get its chance.
 */
void skiff_qp_end_kick(struct skiff_qp *qp)
{
	spin_lock(&qp->link.requester_lock);
	qp->burst.kicking = false;
	promise(qp);
	spin_unlock(&qp->link.requester_lock);
}

static void end_burst(struct skiff_qp *qp)
{
	struct skiff_burst *burst = &qp->burst;
	u32 waiting;

	burst->deadline = 0;
	skiff_sq_publish_flags(qp);
	/*
	 * Pairs with the provider's barrier between a post and its look at the flags. Either it
	 * sees that the burst is over and kicks, or we see its post.
	 */
	smp_mb();
	if (burst->kicking)
		return;

	/*
	 * A client that posts a little and then spins on memory is only delayed by a burst, so each
	 * useless one doubles the number that are refused.
	 */
	waiting = skiff_sq_waiting(&qp->sq);
	if (burst->paid_off || waiting >= STREAM_POSTS)
		burst->backoff = 0;
	else
		burst->backoff = min(2 * burst->backoff + 1, MAX_BACKOFF);
	burst->refusals = burst->backoff;
	if (!waiting)
		skiff_requester_solicit(&qp->link.transport);
}

static void run_due(struct skiff_qp *qp)
{
	struct timer_budget *budget = this_cpu_ptr(&budgets);
	struct skiff_cpu *cpu = this_cpu_ptr(skiff_cpus);
	u64 now = ktime_get_ns();

	if (now >= budget->period_end) {
		budget->period_end = now + BUDGET_PERIOD_NS;
		budget->left = SKIFF_RUN_BUDGET;
	}

	spin_lock(&qp->link.requester_lock);
	WRITE_ONCE(qp->timer_expiry, 0);
	if (qp->burst.deadline > now)
		skiff_timer_start(qp, qp->burst.deadline, 0);
	else if (qp->burst.deadline)
		end_burst(qp);
	expire_held_ack(cpu, qp, now);
	expire_ooo(qp, now);
	/* If a burst is on and the transport has nothing due, its posts go on gathering. */
	if (expire_transport(qp, now) || !qp->burst.deadline) {
		skiff_run_requester(cpu, qp, budget->left);
		budget->left = cpu->run.request_budget;
	}
	/* The run may have taken a timer that was started for another deadline to cover its own. */
	if (skiff_requester_has_deadline(&qp->link.transport))
		skiff_timer_update(qp);
	spin_unlock(&qp->link.requester_lock);
	budget->left -= skiff_run_deferred(budget->left, true);
}

static enum hrtimer_restart expire(struct hrtimer *timer)
{
	struct skiff_qp *qp = container_of(timer, struct skiff_qp, timer);

	skiff_read_lock();
	if (!READ_ONCE(qp->link.deferred.dead))
		run_due(qp);
	skiff_read_unlock();
	return HRTIMER_NORESTART;
}

void skiff_timer_init(struct skiff_qp *qp)
{
	hrtimer_setup(&qp->timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}
