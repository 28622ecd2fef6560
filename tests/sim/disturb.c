// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a program may do to a connection while its requests are in flight. */

#include "model.h"
#include "proto/requester.h"

/* What has begun must finish, and nothing else may begin. */
static void drain(struct qp *qp)
{
	struct skiff_requester *requester = &qp->transport->requester;
	u32 events = qp->events[IB_EVENT_SQ_DRAINED], psn;

	qp_set_state(qp, IB_QPS_SQD);
	psn = requester->high_psn;
	for (u32 index = requester->head; index != requester->tail; index++) {
		const struct skiff_request *request = skiff_request_at(requester, index);

		if (skiff_before(request->first_psn, requester->high_psn))
			psn = skiff_request_end(request);
	}
	if (chance(50)) {
		provide_all_receives();
		run_until_idle();
		check_equal(qp->events[IB_EVENT_SQ_DRAINED], events + 1);
		check_equal(requester->acked_psn, psn);
		check_equal(requester->high_psn, psn);
	} else {
		run_until(world.now + below(4 * LATENCY));
	}
	qp_set_state(qp, IB_QPS_RTS);
}

/* Once one end has failed, the other may hear nothing more. */
static void excuse_failure(struct qp *qp)
{
	qp->flow->send_excuses |= EXCUSE(IB_WC_WR_FLUSH_ERR) | EXCUSE(IB_WC_RETRY_EXC_ERR);
	qp->peer->flow->send_excuses |= EXCUSE(IB_WC_WR_FLUSH_ERR) | EXCUSE(IB_WC_RETRY_EXC_ERR);
}

static u32 completions_of(const struct qp *qp)
{
	return qp->sent.count + qp->received.count + qp->matching.done;
}

/* The peer may go on for a while, and must bring about nothing at the end that was reset. */
static void reset_and_reconnect(struct qp *qp)
{
	u32 completions;

	qp_reset(qp);
	completions = completions_of(qp);
	if (chance(50)) {
		excuse_failure(qp);
		run_until(world.now + below(chance(50) ? 4 * LATENCY : 50000 * US));
	}
	check_equal(completions_of(qp), completions);
	model_check_interrupted(qp->flow);
	model_check_interrupted(qp->peer->flow);

	qp->settings.psn = random_word();
	qp->peer->settings.psn = qp->settings.psn;
	pair_reconnect(qp);
	start_flow(qp->flow);
	start_flow(qp->peer->flow);
}

/* Returns whether the list had an entry to take the memory from. */
static bool deregister_from(const struct skiff_sge *list, u32 count)
{
	const struct skiff_sge *sge = list + below(count);

	if (!count || !sge->length)
		return false;
	memory_deregister(sge->lkey);
	return true;
}

static void deregister_request(struct flow *flow)
{
	u32 index = flow->completed + below(flow->posted - flow->completed);
	const struct skiff_send_wqe *wqe = &flow->requests[index].entry.wqe;

	if (index < flow->posted && !(wqe->flags & SKIFF_WR_INLINE) &&
	    deregister_from(wqe->sge, wqe->count))
		flow->send_excuses |= EXCUSE(IB_WC_LOC_PROT_ERR);
}

static void deregister_receive(struct flow *flow)
{
	const struct qp *peer = flow->qp->peer;
	const struct skiff_recv_wqe *recv = &flow->recvs[flow->recvs_completed].wqe;
	const struct tag *tag = NULL;

	if (peer->matching.count && chance(50))
		tag = &peer->matching.tags[below(peer->matching.count)];
	if (tag ? !tag->done && deregister_from(tag->sge, tag->count) :
		  flow->recvs_completed < peer->recvs_posted &&
			    deregister_from(recv->sge, recv->count)) {
		flow->tag_excuses |= tag ? EXCUSE(IB_WC_LOC_PROT_ERR) : 0;
		flow->send_excuses |= EXCUSE(IB_WC_REM_OP_ERR);
		flow->recv_excuses |= EXCUSE(IB_WC_LOC_PROT_ERR);
	}
}

/* A WRITE with immediate reports it by its receive. */
void excuse_lost_key(struct flow *flow)
{
	flow->send_excuses |= EXCUSE(IB_WC_REM_ACCESS_ERR);
	flow->recv_excuses |= EXCUSE(IB_WC_LOC_ACCESS_ERR);
}

/* The module refuses while a window is bound to it. */
static void deregister_target(struct flow *flow)
{
	if (flow->window_state != WINDOW_FREE)
		return;
	memory_deregister(flow->target->key);
	flow->target_deregistered = true;
	excuse_lost_key(flow);
}

static void deregister(struct flow *flow)
{
	if (chance(40))
		deregister_target(flow);
	else if (chance(50))
		deregister_request(flow);
	else
		deregister_receive(flow);
	if (flow->send_excuses)
		excuse_failure(flow->qp);
}

void disturb(struct qp *qp)
{
	if (chance(30)) {
		reset_and_reconnect(qp);
	} else if (chance(20)) {
		excuse_failure(qp);
		qp_set_state(qp, IB_QPS_ERR);
	} else if (qp->settings.service == SKIFF_RC && chance(35)) {
		deregister(qp->flow);
	} else if (!qp->flow->send_excuses) {
		drain(qp);
	}
}
