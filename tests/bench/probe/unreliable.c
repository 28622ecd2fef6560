// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One UD or UC sender. Every receive is posted beforehand, so only the way there can lose data. */
#include <err.h>
#include <poll.h>
#include <string.h>

#include "probe.h"

#define QKEY 1
#define GRH_BYTES 40
#define SILENCE_MILLISECONDS 2000

static void create_qp(struct end *end, enum ibv_qp_type type, size_t depth)
{
	struct ibv_cq *cq = end_use_events(end, depth);
	struct ibv_qp_init_attr attr = {
		.qp_type = type,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { depth, depth, 1, 1, 0 },
	};

	end->qp = need(ibv_create_qp(end->pd, &attr), "a QP");
}

/* Takes the path from the end's RC connection, and returns it. */
static struct ibv_ah_attr start_qp(struct end *end, uint32_t peer_qpn)
{
	static const int ud[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN };
	static const int uc[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
				  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
				  IBV_QP_SQ_PSN };
	const int *masks = end->qp->qp_type == IBV_QPT_UD ? ud : uc;
	struct ibv_qp_attr path = { .qp_state = IBV_QPS_RTR };
	int mask;

	must(rdma_init_qp_attr(end->id, &path, &mask), "read the path");
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = {
			.qp_state = state,
			.port_num = end->id->port_num,
			.qkey = QKEY,
			.ah_attr = path.ah_attr,
			.path_mtu = path.path_mtu,
			.dest_qp_num = peer_qpn,
		};

		must(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | *masks++), "modify a QP");
	}
	return path.ah_attr;
}

static void post_send(const struct pair *pair, struct ibv_ah *ah, size_t size)
{
	struct ibv_sge sge = { (uintptr_t)pair->near.mr->addr, size, pair->near.mr->lkey };
	struct ibv_send_wr request = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = { ah, pair->far.qp->qp_num, QKEY },
	};
	struct ibv_send_wr *bad;

	must(ibv_post_send(pair->near.qp, &request, &bad), "post a send");
}

/* Returns false after a silence. */
static bool await_events(const struct pair *pair)
{
	struct ibv_cq *cqs[] = { pair->near.cq, pair->far.cq };
	struct pollfd fds[] = { { cqs[0]->channel->fd, POLLIN, 0 },
				{ cqs[1]->channel->fd, POLLIN, 0 } };

	if (poll(fds, 2, SILENCE_MILLISECONDS) <= 0)
		return false;
	for (int i = 0; i < 2; i++)
		if (fds[i].revents)
			take_event(cqs[i]);
	return true;
}

/* The amount counts messages. Reports MB/s until the last arrival, and the share that arrived. */
void measure_unreliable(const struct job *job)
{
	size_t skip = job->type == IBV_QPT_UD ? GRH_BYTES : 0, sent = 0, done = 0, arrived = 0;
	struct ibv_ah_attr path;
	double start, last = 0;
	struct ibv_ah *ah;
	struct pair pair;

	pair_open(&pair, job, skip + job->size);
	scramble(pair.near.mr->addr, job->size);
	create_qp(&pair.near, job->type, job->depth);
	create_qp(&pair.far, job->type, job->amount);
	start_qp(&pair.far, pair.near.qp->qp_num);
	path = start_qp(&pair.near, pair.far.qp->qp_num);
	ah = need(ibv_create_ah(pair.near.pd, &path), "an address handle");
	for (size_t i = 0; i < job->amount; i++)
		end_post_receive(&pair.far);

	mark(MARK_FORGET);
	start = window_open();
	do {
		while (end_poll(&pair.near))
			done++;
		for (; sent < job->amount && sent < done + job->depth; sent++)
			post_send(&pair, ah, job->size);
		for (; end_poll(&pair.far); arrived++)
			last = now();
	} while (arrived < job->amount && await_events(&pair));
	profile_row(job->label, sent);

	if (sent < job->amount)
		errx(1, "the sender stalled after %zu messages", done);
	if (arrived && memcmp(pair.near.mr->addr, (char *)pair.far.mr->addr + skip, job->size))
		errx(1, "the data is wrong");
	report(job, NULL, arrived ? 1e3 * arrived * job->size / (last - start) : 0);
	report(job, "arrived", (double)arrived / job->amount);
}
