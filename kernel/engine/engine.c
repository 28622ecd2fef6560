// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The worker, which takes what a budget left over and what cannot run where it was posted. */

#include "engine/doorbell.h"
#include "engine/engine.h"
#include "engine/paging.h"
#include "engine/peer.h"
#include "net/receive.h"

struct skiff_cpu __percpu *skiff_cpus __read_mostly;
struct workqueue_struct *skiff_turn_queue;
struct workqueue_struct *skiff_handler_queue;

/* One turn at a time, so that QPs with much to do go round. */
static void work(struct work_struct *item)
{
	struct skiff_qp *qp = container_of(item, struct skiff_qp, work);

	skiff_hold_begin();
	if (!READ_ONCE(qp->dead))
		skiff_qp_run(qp);
	skiff_hold_end();
	skiff_qp_deliver_events(qp);
}

/*
 * Sees to it that the QP gets another turn; in a hold. A process that spins on its CQ may starve
 * the worker, so it is asked to help.
 */
void skiff_qp_defer(struct skiff_qp *qp)
{
	struct skiff_context *context = qp->context;

	if (READ_ONCE(qp->dead))
		return;
	if (context) {
		skiff_doorbell_ring(context, qp->doorbell);
		if (READ_ONCE(context->polled))
			return;
		WRITE_ONCE(context->page->work_waiting, 1);
	}
	queue_work(skiff_turn_queue, &qp->work);
}

/* A kernel client has posted, perhaps with interrupts off. */
void skiff_qp_post_done(struct skiff_qp *qp)
{
	if (irqs_disabled() || in_hardirq() || skiff_hold_active()) {
		queue_work(skiff_turn_queue, &qp->work);
		return;
	}
	skiff_hold_begin();
	skiff_qp_kick(qp, false);
	skiff_hold_end();
}

void skiff_qp_init(struct skiff_qp *qp)
{
	spin_lock_init(&qp->requester_lock);
	spin_lock_init(&qp->responder_lock);
	spin_lock_init(&qp->post_lock);
	INIT_WORK(&qp->work, work);
	skiff_timer_init(qp);
}

static void leave_peer(struct skiff_qp *qp)
{
	struct skiff_peer *peer;

	skiff_hold_begin();
	skiff_qp_lock_both(qp);
	peer = skiff_qp_swap_peer(qp, NULL);
	skiff_qp_unlock_both(qp);
	skiff_revisit(this_cpu_ptr(skiff_cpus));
	skiff_hold_end();
	skiff_peer_put(peer);
}

/* The QP is in no table any more. When this returns nothing uses it. */
void skiff_qp_stop(struct skiff_qp *qp)
{
	WRITE_ONCE(qp->dead, true);
	/* The timer and the work are started only in a hold, and each later hold sees it dead. */
	skiff_holds_wait();
	hrtimer_cancel(&qp->timer);
	cancel_work_sync(&qp->work);
	if (qp->transport.recovery)
		leave_peer(qp);
	skiff_route_forget(&qp->request_route);
	skiff_route_forget(&qp->reply_route);
}

static void free_engine(void)
{
	if (skiff_handler_queue)
		destroy_workqueue(skiff_handler_queue);
	if (skiff_turn_queue)
		destroy_workqueue(skiff_turn_queue);
	free_percpu(skiff_cpus);
}

int skiff_engine_init(void)
{
	int err = -ENOMEM;

	skiff_cpus = alloc_percpu(struct skiff_cpu);
	/* Storage runs on both queues, so they must work when memory is short. */
	skiff_turn_queue = alloc_workqueue("skiff", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS,
					   min_t(int, num_possible_cpus(), WQ_MAX_ACTIVE));
	skiff_handler_queue =
		alloc_workqueue("skiff_handlers", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (skiff_cpus && skiff_turn_queue && skiff_handler_queue)
		err = skiff_peers_init();
	if (err)
		goto free;
	err = skiff_paging_init();
	if (err)
		goto exit_peers;
	err = skiff_receive_init();
	if (!err)
		return 0;

	skiff_paging_exit();
exit_peers:
	skiff_peers_exit();
free:
	free_engine();
	return err;
}

void skiff_engine_exit(void)
{
	int cpu;

	skiff_receive_exit();
	skiff_paging_exit();
	skiff_peers_exit();
	for_each_possible_cpu(cpu)
		skiff_pool_free(&per_cpu_ptr(skiff_cpus, cpu)->train.pool);
	free_engine();
}
