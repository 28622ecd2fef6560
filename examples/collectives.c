// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * collectives RANK PORT HOST...
 *
 * A barrier and then an allreduce over a binary tree, done by triggers while the ranks sleep.
 * Rank r is at the r-th HOST, on PORT + r. Each arrives when its standard input has a line or ends.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/skiffdv.h>
#include <rdma/rdma_cma.h>

#define WRITES (SKIFFDV_COUNT_WRITE | SKIFFDV_COUNT_ATOMIC)
#define REMOTE_WRITES (SKIFFDV_COUNT_REMOTE_WRITE | SKIFFDV_COUNT_REMOTE_ATOMIC)
#define must(call) check(call, #call)

struct neighbour {
	struct rdma_cm_id *id;
	struct ibv_sge sums; /* its lkey is the rkey */
};

static double sums[4];
static struct ibv_mr *mr;
/* What has come from below, what has come from above, and what this rank has sent. */
static struct skiffdv_cntr *up, *down, *sent;

/* Takes an error number, or -1 with errno set. */
static void check(int error, const char *call)
{
	if (error)
		errx(1, "%s: %s", call, strerror(error < 0 ? errno : error));
}

/* To listen as @rank or, given the listener, to call @rank from the same device. */
static struct rdma_cm_id *endpoint(char **argv, int rank, struct rdma_cm_id *listener)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP },
			     *address;
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 2, 1, 1, 1, 0 } };
	struct sockaddr_in6 source;
	struct rdma_cm_id *id;
	char port[16];

	if (listener) {
		source = listener->route.addr.src_sin6;
		source.sin6_port = 0; /* where IPv4 has it too */
		hints.ai_flags = 0;
		hints.ai_src_addr = (struct sockaddr *)&source;
		hints.ai_src_len = source.sin6_family == AF_INET ? sizeof(struct sockaddr_in) :
								   sizeof(source);
	}
	snprintf(port, sizeof(port), "%d", atoi(argv[2]) + rank);
	must(rdma_getaddrinfo(argv[3 + rank], port, &hints, &address));
	must(rdma_create_ep(&id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	return id;
}

/* Sets up the QP, trades keys with its other end, and counts what that end sends on @arrivals. */
static int join(struct neighbour *other, struct skiffdv_cntr *arrivals)
{
	struct ibv_sge mine = { (uintptr_t)sums, sizeof(sums), mr->rkey };
	struct rdma_conn_param greeting = { &mine, sizeof(mine), 1, 1, .retry_count = 7 };

	must(skiffdv_enable_atomics(other->id->qp));
	must(skiffdv_attach_cntr(other->id->qp, arrivals, REMOTE_WRITES));
	must(skiffdv_attach_cntr(other->id->qp, sent, WRITES));
	if (arrivals == down && rdma_connect(other->id, &greeting))
		return -1;
	memcpy(&other->sums, other->id->event->param.conn.private_data, sizeof(other->sums));
	return arrivals == up ? rdma_accept(other->id, &greeting) : 0;
}

/* When @cntr reaches @threshold, the device writes @bytes of the sums to a neighbour. */
static void write_when(struct skiffdv_cntr *cntr, int threshold, struct neighbour *to, int bytes)
{
	struct skiffdv_trigger when = { .cntr = cntr, .threshold = threshold };
	struct ibv_sge from = { (uintptr_t)sums, bytes, mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.sg_list = &from,
		.num_sge = bytes > 0,
		.wr.rdma = { to->sums.addr, to->sums.lkey },
	};

	must(skiffdv_post_triggered(to->id->qp, &wr, &when));
}

/* Likewise, it adds the sums as they then are to a neighbour's. */
static void add_when(struct skiffdv_cntr *cntr, int threshold, struct neighbour *to)
{
	struct skiffdv_trigger when = { .cntr = cntr, .threshold = threshold };
	struct ibv_sge from = { (uintptr_t)sums, sizeof(sums), mr->lkey };
	struct skiffdv_atomic_wr wr = {
		.op = SKIFFDV_ATOMIC_SUM,
		.type = SKIFFDV_DOUBLE,
		.count = 4,
		.num_sge = 1,
		.sg_list = &from,
		.rkey = to->sums.lkey,
		.remote_addr = to->sums.addr,
		.trigger = &when,
	};

	must(skiffdv_post_atomic(to->id->qp, &wr));
}

/* Likewise, it adds 1 to a counter. */
static void count_when(struct skiffdv_cntr *cntr, int threshold, struct skiffdv_cntr *target)
{
	struct skiffdv_trigger when = { .cntr = cntr, .threshold = threshold };

	must(skiffdv_post_triggered_update(target, SKIFFDV_CNTR_ADD, 1, &when));
}

/* Each collective goes up the tree and comes down again. A root has no parent. */
static void arm(struct neighbour *parent, struct neighbour *children, int count)
{
	int family = count + 1;

	if (parent) {
		write_when(up, family, parent, 0);
		add_when(up, 2 * family, parent);
	} else {
		count_when(up, family, down);
		count_when(up, 2 * family, down);
	}
	for (int i = 0; i < count; i++) {
		write_when(down, 1, &children[i], 0);
		write_when(down, 2, &children[i], sizeof(sums));
	}
	/* To leave the barrier is to enter the allreduce. */
	count_when(down, 1, up);
}

int main(int argc, char **argv)
{
	int rank = argc > 1 ? atoi(argv[1]) : 0, ranks = argc - 3, count = 0;
	struct neighbour parent, children[2];
	struct rdma_cm_id *listener;

	if (rank < 0 || rank >= ranks)
		errx(2, "usage: RANK PORT HOST...");
	listener = endpoint(argv, rank, NULL);
	must(listener->verbs ? rdma_listen(listener, 2) : ENODEV);
	mr = ibv_reg_mr(listener->pd, sums, sizeof(sums),
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				IBV_ACCESS_REMOTE_ATOMIC);
	up = skiffdv_create_cntr(listener->verbs, 0);
	down = skiffdv_create_cntr(listener->verbs, 0);
	sent = skiffdv_create_cntr(listener->verbs, 0);
	must(mr && up && down && sent ? 0 : -1);

	for (int tries = 1; rank; tries++) {
		parent.id = endpoint(argv, (rank - 1) / 2, listener);
		if (!join(&parent, down))
			break;
		must(tries < 600 ? 0 : ETIMEDOUT);
		rdma_destroy_ep(parent.id);
		usleep(100000);
	}
	for (; count < 2 && 2 * rank + 1 + count < ranks; count++) {
		must(rdma_get_request(listener, &children[count].id));
		must(join(&children[count], up));
	}

	for (int i = 0; i < 4; i++)
		sums[i] = (rank + 1) * (i + 0.5);
	arm(rank ? &parent : NULL, children, count);
	getchar();
	must(skiffdv_update_cntr(up, SKIFFDV_CNTR_ADD, 1));
	fprintf(stderr, "rank %d has arrived\n", rank);
	must(skiffdv_wait_cntr(down, 2, -1));
	must(skiffdv_wait_cntr(sent, 2 * (count + !!rank), -1));
	printf("rank %d: %g %g %g %g\n", rank, sums[0], sums[1], sums[2], sums[3]);
	return 0;
}
