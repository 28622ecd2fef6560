// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A CQ holds as many completions as it says, and one more is fatal to it and its QPs. */
#include "../../harness/harness.h"

static struct end *pair_on(struct ibv_cq *send_cq, struct ibv_cq *recv_cq, int depth)
{
	struct setup sender = defaults(IBV_QPT_RC), receiver = sender;

	sender.cap.max_send_wr = depth;
	sender.send_cq = send_cq;
	receiver.cap.max_recv_wr = depth;
	receiver.recv_cq = recv_cq;
	return join(new_end(&near, sender), new_end(&far, receiver));
}

static void exactly_full(void)
{
	struct ibv_cq *send_cq = new_cq(&near, 5, NULL), *recv_cq = new_cq(&far, 5, NULL);
	int count = send_cq->cqe;
	struct end *end = pair_on(send_cq, recv_cq, count + 1);

	for (int round = 0; round < 2; round++) {
		struct request *sends = many(end, IBV_WR_SEND, 8, count);

		prepare(end, sends, count);
		post(end, sends, count);
		model_effect(&sends[count - 1]);
		WAIT_UNTIL(matches_model(sends[count - 1].remote));
		linger();
		finish(end, sends, count);
	}
}

static void expect_overrun(struct end *end, struct end *victim, struct ibv_cq *cq)
{
	struct end *bystander = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 0, cq->cqe + 1);

	prepare(end, sends, cq->cqe + 1);
	post(end, sends, cq->cqe + 1);
	expect_event(victim->side, IBV_EVENT_CQ_ERR, cq);
	expect_event(victim->side, IBV_EVENT_QP_FATAL, victim->qp);
	expect_state(victim, IBV_QPS_ERR);
	exchange(bystander, IBV_WR_SEND, 8);
	expect_no_event(victim->side);
	/* What these CQs now hold is undefined, so they must not be audited. */
	release(end->qp);
	release(end->peer->qp);
	release(end->setup.send_cq);
	release(end->peer->setup.recv_cq);
}

static void send_side(void)
{
	struct ibv_cq *cq = new_cq(&near, 5, NULL);
	struct end *end = pair_on(cq, NULL, cq->cqe + 1);

	expect_overrun(end, end, cq);
}

static void receive_side(void)
{
	struct ibv_cq *cq = new_cq(&far, 5, NULL);
	struct end *end = pair_on(NULL, cq, cq->cqe + 1);

	expect_overrun(end, end->peer, cq);
}

static const struct test_case cases[] = {
	CASE(exactly_full, 0),
	CASE(send_side, 0),
	CASE(receive_side, 0),
};

TOPIC(overrun, cases)
