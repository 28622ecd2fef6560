/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Who runs a QP, and when. Whoever is already there does the work, with no hand-off to a thread:
 * the poster in its kick, a packet in its softirq, or the timer. Like a NAPI poll, each such run
 * has a budget, and a worker takes what is left over.
 */
#ifndef SKIFF_SCHED_SCHED_H
#define SKIFF_SCHED_SCHED_H

#include "queue/doorbell.h"

/* How a scan of the doorbells has ended. */
enum skiff_served {
	SKIFF_SERVED_NOTHING,
	SKIFF_SERVED_ALL,
	SKIFF_SERVED_SOME, /* the budget has run out */
};

/* Runs what a budget has left over. */
extern struct workqueue_struct *skiff_run_wq;

/* run.c, in a read-side section. */
void skiff_run_requester(struct skiff_cpu *cpu, struct skiff_qp *qp, int budget);
void skiff_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp);
void skiff_lock_and_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp);
int skiff_run_both(struct skiff_qp *qp, bool in_softirq);
int skiff_qp_run(struct skiff_qp *qp);
bool skiff_qp_kick(struct skiff_qp *qp, bool burst);

/* worker.c */
int skiff_workers_init(void);
void skiff_workers_exit(void);
void skiff_qp_start(struct skiff_qp *qp);
void skiff_qp_stop(struct skiff_qp *qp);
void skiff_qp_post_done(struct skiff_qp *qp);

/* serve.c. The first is called in a read-side section, and the others make their own. */
enum skiff_served skiff_doorbells_serve_some(struct skiff_context *context);
void skiff_doorbells_serve_all(struct skiff_context *const *pointer);
void skiff_doorbells_serve(struct skiff_context *context);

/* arrival.c */
void skiff_arrive(struct skiff_arrival *arrival);

/* ack.c */
bool skiff_ack_hold(struct skiff_qp *qp);
void __skiff_ack_time(struct skiff_qp *qp, u64 deadline);
void skiff_ack_release(struct skiff_qp *qp);

/*
 * Whether these spans, which have come in frames and are about to be executed, look like a message
 * that a process will reply to: it is short, and the process has sent something since the last.
 */
static inline bool skiff_ack_may_hold(const struct skiff_qp *qp, const struct skiff_span *span,
				      const struct skiff_span *end)
{
	return !qp->link.wire->unanswered && span + 1 == end && (span->flags & SKIFF_LAST) &&
	       (span->flags & SKIFF_FIRST) && skiff_op_is_message(span->op) &&
	       span->length <= SKIFF_SPAN_BYTES / 8 && qp->context && qp->ib.recv_cq &&
	       !qp->held_ack.deadline;
}

/*
 * Call it with no lock held, after requests have come. The timer usually runs already. If it has
 * just fired, it has either seen the hold or is seen here to have stopped, as it takes the
 * responder's lock in between.
 */
static inline void skiff_ack_time(struct skiff_qp *qp)
{
	u64 deadline = READ_ONCE(qp->held_ack.deadline);

	if (deadline && READ_ONCE(qp->timer_expiry) - 1 >= deadline)
		__skiff_ack_time(qp, deadline);
}

/* timer.c. All but the first and the last are called under the requester's lock. */
void skiff_timer_init(struct skiff_qp *qp);
void skiff_timer_start(struct skiff_qp *qp, u64 deadline, u64 slack);
void skiff_timer_update(struct skiff_qp *qp);
bool skiff_burst_start(struct skiff_qp *qp);
void skiff_qp_end_kick(struct skiff_qp *qp);

/* thread.c */
int skiff_threads_init(void);
void skiff_threads_exit(void);
int skiff_threads_open(struct skiff_device *device);
void skiff_threads_close(struct skiff_device *device);
void skiff_thread_wake(struct skiff_thread *thread);

/* Under the device's lock and, for the first two, the CPU hotplug lock. */
int skiff_threads_set_cpus(struct skiff_device *device, const struct cpumask *cpus);
int skiff_threads_add_context(struct skiff_device *device, struct skiff_context *context);
void skiff_threads_remove_context(struct skiff_device *device, struct skiff_context *context);

#endif
