/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Who runs a QP, and when. Whoever is already there does the work, within a budget. */
#ifndef SKIFF_ENGINE_ENGINE_H
#define SKIFF_ENGINE_ENGINE_H

#include "engine/inject.h"
#include "engine/qp.h"
#include "mem/hold.h"
#include "net/train.h"

#define SKIFF_REVISITS 8
/* How many requests are copied in ahead of being sent. */
#define SKIFF_FETCH_BATCH 64

/* One of the two. */
struct skiff_revisit {
	struct skiff_qp *qp;
	struct skiff_cntr *cntr;
};

/* One per CPU, used in a hold. */
struct skiff_cpu {
	struct skiff_turn turn;
	struct skiff_span request;
	struct skiff_span reply;
	struct skiff_train train;
	bool wire_used; /* in this turn of a requester, which is to keep its places in line */
	int datagram_room; /* the bytes that the host's queue allows the train */
	/* What timers may still do before @timer_period_end. Any number can be due at once. */
	int timer_budget;
	u64 timer_period_end;
	unsigned int revisit_count;
	struct skiff_revisit revisits[SKIFF_REVISITS];
};

extern struct skiff_cpu __percpu *skiff_cpus;
extern struct workqueue_struct *skiff_turn_queue;
extern struct workqueue_struct *skiff_handler_queue;

static inline void skiff_count_direct(const struct skiff_address *from,
				      const struct skiff_address *to, u32 packets)
{
	skiff_count(from->nic->counters, SKIFF_SENT_PKTS, packets);
	skiff_count(from->nic->counters, SKIFF_DIRECT_PKTS, packets);
	skiff_count(to->nic->counters, SKIFF_RCVD_PKTS, packets);
}

/* engine.c */
int skiff_engine_init(void);
void skiff_engine_exit(void);
void skiff_qp_init(struct skiff_qp *qp);
void skiff_qp_stop(struct skiff_qp *qp);
void skiff_qp_defer(struct skiff_qp *qp);
void skiff_qp_post_done(struct skiff_qp *qp);

/* run.c, in a hold. */
int skiff_qp_run(struct skiff_qp *qp);
void skiff_qp_kick(struct skiff_qp *qp, bool burst);
int skiff_run_both(struct skiff_cpu *cpu, struct skiff_qp *qp, bool on_credit);
void skiff_run_requester(struct skiff_cpu *cpu, struct skiff_qp *qp, int budget);
void skiff_run_responder(struct skiff_cpu *cpu, struct skiff_qp *qp);
void skiff_publish_send_flags(struct skiff_qp *qp);
void skiff_publish_recv_flags(struct skiff_qp *qp);

/* revisit.c, in a hold. */
void skiff_revisit_qp(struct skiff_qp *qp);
void skiff_revisit_cntr(struct skiff_cntr *cntr);
int skiff_revisit_each(struct skiff_cpu *cpu, int budget, bool on_credit);

/* Call it with no lock held, before the hold ends. Returns the cost. */
static inline int skiff_revisit(struct skiff_cpu *cpu)
{
	return unlikely(cpu->revisit_count) ? skiff_revisit_each(cpu, SKIFF_TURN_BUDGET, false) : 0;
}

/* Likewise in softirq, where a QP may spend only what is left of its last turn. */
static inline int skiff_revisit_on_credit(struct skiff_cpu *cpu, int budget)
{
	return unlikely(cpu->revisit_count) ? skiff_revisit_each(cpu, budget, true) : 0;
}

/* carrier.c */
void skiff_send_requests(struct skiff_cpu *cpu, struct skiff_qp *qp);

/* wire.c */
void skiff_send_by_wire(struct skiff_cpu *cpu, struct skiff_qp *qp);
void skiff_leave_wire(struct skiff_qp *qp);
void skiff_send_replies(struct skiff_cpu *cpu, struct skiff_qp *qp);

/* datagram.c */
void skiff_send_datagrams(struct skiff_cpu *cpu, struct skiff_qp *qp);
void skiff_receive_datagram(struct skiff_cpu *cpu, struct skiff_qp *qp,
			    const struct skiff_address *local, const struct skiff_path *path,
			    const struct skiff_span *span);

/* timer.c, under the requester's lock. */
void skiff_timer_init(struct skiff_qp *qp);
void skiff_timer_update(struct skiff_qp *qp);
bool skiff_timer_await_quiet(struct skiff_qp *qp);
void skiff_timer_watch_early(struct skiff_qp *qp);
bool skiff_burst_watch(struct skiff_qp *qp);

/* xrc.c */
struct skiff_srq *skiff_xrc_srq(const struct skiff_qp *qp, u32 number);

/* host.c */
void skiff_qp_deliver_events(struct skiff_qp *qp);
void skiff_qp_abandon_recv(struct skiff_qp *qp);
int skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv_wqe *recv);

#endif
