// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The worker, which takes what a budget has left over and what cannot run where it was posted. */

#include "sched/sched.h"

struct workqueue_struct *skiff_run_wq;

/* One run at a time, so that QPs with much to do go round. */
static void work(struct work_struct *item)
{
	struct skiff_qp *qp = container_of(item, struct skiff_qp, work);

	skiff_read_lock();
	if (!READ_ONCE(qp->link.deferred.dead))
		skiff_qp_run(qp);
	skiff_read_unlock();
	skiff_qp_deliver_events(qp);
}

static int run_deferred(struct skiff_deferred *deferred, bool in_softirq)
{
	return SKIFF_SPAN_COST +
	       skiff_run_both(container_of(deferred, struct skiff_qp, link.deferred), in_softirq);
}

/*
 * Hands the QP to an engine thread that is polling its doorbell, or else to the worker. A process
 * that spins on its CQ may keep the worker off the CPU, so it is asked to help.
 */
static void queue_deferred(struct skiff_deferred *deferred)
{
	struct skiff_qp *qp = container_of(deferred, struct skiff_qp, link.deferred);

	skiff_assert_read_locked();
	if (READ_ONCE(deferred->dead))
		return;
	if (qp->context) {
		skiff_doorbell_ring(qp->context, qp->doorbell);
		if (READ_ONCE(qp->context->polled))
			return;
		skiff_doorbells_ask_for_help(qp->context, true);
	}
	queue_work(skiff_run_wq, &qp->work);
}

static const struct skiff_deferred_ops deferred_ops = { run_deferred, queue_deferred };

/* A kernel client has posted. The QP is run at once, unless no read-side section can begin here. */
void skiff_qp_post_done(struct skiff_qp *qp)
{
	if (irqs_disabled() || in_hardirq() || skiff_read_lock_held()) {
		queue_work(skiff_run_wq, &qp->work);
		return;
	}
	skiff_read_lock();
	skiff_qp_kick(qp, false);
	skiff_read_unlock();
}

/* Makes a new QP ready to be run. */
void skiff_qp_start(struct skiff_qp *qp)
{
	qp->link.deferred.ops = &deferred_ops;
	INIT_WORK(&qp->work, work);
	skiff_timer_init(qp);
}

/* The QP is in no table any more. When this returns, nothing runs it or ever will. */
void skiff_qp_stop(struct skiff_qp *qp)
{
	WRITE_ONCE(qp->link.deferred.dead, true);
	/* The timer and the work are started only in read-side sections, which now see it dead. */
	skiff_synchronize();
	hrtimer_cancel(&qp->timer);
	cancel_work_sync(&qp->work);
}

/* Storage clients depend on both workqueues, so they must work when memory is short. */
int skiff_workers_init(void)
{
	skiff_run_wq = alloc_workqueue("skiff", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS,
				       min_t(int, num_possible_cpus(), WQ_MAX_ACTIVE));
	if (!skiff_run_wq)
		return -ENOMEM;
	skiff_handler_wq =
		alloc_workqueue("skiff_handlers", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!skiff_handler_wq)
		destroy_workqueue(skiff_run_wq);
	return skiff_handler_wq ? 0 : -ENOMEM;
}

void skiff_workers_exit(void)
{
	destroy_workqueue(skiff_handler_wq);
	destroy_workqueue(skiff_run_wq);
}
