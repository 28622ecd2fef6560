// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a request that fails must do to both sides, and must not do to others. */
#include "harness.h"

static struct end *neighbour(const struct end *end)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.send_cq = end->setup.send_cq;
	setup.recv_cq = end->setup.recv_cq;
	setup.send_ops = end->setup.send_ops;
	return new_end(end->side, setup);
}

struct scene scene_with(struct setup setup)
{
	struct scene scene = { .end = pair_with(setup) };

	scene.bystander = join(neighbour(scene.end), neighbour(scene.end->peer));
	scene.errand = sized(scene.bystander, IBV_WR_SEND, 24);
	prepare(scene.bystander, &scene.errand, 1);
	return scene;
}

static void check_bystander(struct scene *scene)
{
	post(scene->bystander, &scene->errand, 1);
	finish(scene->bystander, &scene->errand, 1);
	expect_state(scene->bystander, IBV_QPS_RTS);
	expect_state(scene->bystander->peer, IBV_QPS_RTS);
}

static void fail_requester(struct scene *scene, struct request bad, enum ibv_wc_status status)
{
	struct end *end = scene->end;
	bool may_write = end->peer->setup.access & IBV_ACCESS_REMOTE_WRITE;
	struct request *good = many(end, may_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 24, 2);
	struct request chain[] = { good[0], bad, good[1] };
	uint64_t waiting = receive(end, scene->errand.local);

	/* Errors complete even when unsignalled. The fence keeps the last from overtaking. */
	chain[1].wr.send_flags &= ~IBV_SEND_SIGNALED;
	chain[2].wr.send_flags = IBV_SEND_FENCE;
	post(end, chain, COUNT_OF(chain));
	finish(end, chain, 1);
	expect_send(end, bad.wr.wr_id, status);
	expect_send(end, chain[2].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
	expect_receive(end, waiting, IBV_WC_WR_FLUSH_ERR);
	expect_state(end, IBV_QPS_ERR);
}

void expect_local_fault(struct scene *scene, struct request bad, enum ibv_wc_status status)
{
	/* The final audit shows that this receive was neither filled nor flushed. */
	receive(scene->end->peer, memory(scene->end->peer->side, 256));
	fail_requester(scene, bad, status);
	check_bystander(scene);
	expect_state(scene->end->peer, IBV_QPS_RTS);
}

void expect_remote_fault(struct scene *scene, struct request bad, enum ibv_wc_status status,
			 enum ibv_event_type event)
{
	struct end *responder = scene->end->peer;
	uint64_t waiting = receive(responder, scene->errand.remote);

	fail_requester(scene, bad, status);
	expect_event(responder->side, event, responder->qp);
	expect_receive(responder, waiting, IBV_WC_WR_FLUSH_ERR);
	expect_state(responder, IBV_QPS_ERR);
	check_bystander(scene);
}

void expect_access_fault(struct scene *scene, struct request bad)
{
	expect_remote_fault(scene, bad, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

void expect_receive_fault(struct scene *scene, struct request bad, enum ibv_wc_status status,
			  enum ibv_wc_status receive_status)
{
	struct end *responder = scene->end->peer;
	uint64_t waiting = receive(responder, scene->errand.remote);

	fail_requester(scene, bad, status);
	expect_receive(responder, bad.receive_id, receive_status);
	expect_receive(responder, waiting, IBV_WC_WR_FLUSH_ERR);
	expect_state(responder, IBV_QPS_ERR);
	check_bystander(scene);
}

void expect_send_queue_fault(struct end *end, struct request bad, enum ibv_wc_status status)
{
	struct request *good = many(end, IBV_WR_SEND, 24, 3);
	struct request chain[] = { good[0], bad, good[1] };
	struct request answer = sized(end->peer, IBV_WR_SEND, 24);

	prepare(end, good, 2);
	chain[0].receive_id = good[0].receive_id;
	chain[1].wr.send_flags = 0;
	prepare(end->peer, &answer, 1);
	post(end, chain, COUNT_OF(chain));
	finish(end, chain, 1);
	expect_send(end, bad.wr.wr_id, status);
	expect_send(end, good[1].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
	expect_state(end, IBV_QPS_SQE);
	step("in SQE");
	post(end, &good[2], 1);
	expect_send(end, good[2].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
	post(end->peer, &answer, 1);
	finish(end->peer, &answer, 1);
	step("back in RTS");
	move_to(end, IBV_QPS_RTS);
	post(end, &good[1], 1);
	finish(end, &good[1], 1);
}
