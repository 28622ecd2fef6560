// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An application for link.test to pull devices from under. It prints what it sees, a line at a
 * time, and keeps everything open until it is killed.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROCE_PORT 4791
#define BUFFER_SIZE 65536
#define DEPTH 8
#define IDLE_PAIRS 4
#define WARM_WRITES 64
#define NO_SUCH_QP 0xabcdef
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

/* ACK timeouts, as powers of two of 4 microseconds. */
#define TIMEOUT_NEVER 0
#define TIMEOUT_SHORT 10
#define TIMEOUT_LONG 18

enum {
	WRITE_ID,
	RECEIVE_ID
};

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp; /* the latest one */
	union ibv_gid gid;
	int gid_index;
};

static void *need(void *object, const char *what)
{
	if (!object)
		err(1, "cannot get %s", what);
	return object;
}

static void must(int error, const char *what)
{
	if (error)
		errx(1, "cannot %s: %s", what, strerror(error < 0 ? errno : error));
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **device = need(ibv_get_device_list(NULL), "the list of devices");

	for (; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return need(ibv_open_device(*device), name);
	errx(1, "no device is named %s", name);
}

static void open_end(struct end *end, const char *device, const char *gid_index)
{
	void *buffer = need(calloc(1, BUFFER_SIZE), "memory");

	end->context = open_device(device);
	end->pd = need(ibv_alloc_pd(end->context), "a PD");
	end->cq = need(ibv_create_cq(end->context, 4 * DEPTH, NULL, NULL, 0), "a CQ");
	end->mr = need(ibv_reg_mr(end->pd, buffer, BUFFER_SIZE, ACCESS), "an MR");
	end->gid_index = atoi(gid_index);
	must(ibv_query_gid(end->context, 1, end->gid_index, &end->gid), "read the GID");
}

static void create_qp(struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	end->qp = need(ibv_create_qp(end->pd, &attr), "a QP");
}

static void move_qp(struct end *end, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	must(ibv_modify_qp(end->qp, attr, IBV_QP_STATE | mask), "modify a QP");
}

static void connect_qp(struct end *end, const struct end *peer, uint32_t qpn, int timeout)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qpn,
		.ah_attr.is_global = 1,
		.ah_attr.port_num = 1,
		.ah_attr.grh = { .dgid = peer->gid, .sgid_index = end->gid_index, .hop_limit = 1 },
		.timeout = timeout,
		.retry_cnt = 6,
	};

	move_qp(end, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_qp(end, &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(end, &attr, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
}

static void add_pair(struct end *near, struct end *far, int timeout)
{
	create_qp(near);
	create_qp(far);
	connect_qp(near, far, far->qp->qp_num, timeout);
	connect_qp(far, near, near->qp->qp_num, timeout);
}

static int post_write(struct end *near, const struct end *far)
{
	struct ibv_sge sge = { (uintptr_t)near->mr->addr, BUFFER_SIZE, near->mr->lkey };
	struct ibv_send_wr request = {
		.wr_id = WRITE_ID,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)far->mr->addr, far->mr->rkey },
	};
	struct ibv_send_wr *bad;

	return ibv_post_send(near->qp, &request, &bad);
}

static int post_receive(struct end *end)
{
	struct ibv_recv_wr request = { .wr_id = RECEIVE_ID };
	struct ibv_recv_wr *bad;

	return ibv_post_recv(end->qp, &request, &bad);
}

static int wait_for_completion(struct end *end, struct ibv_wc *wc)
{
	int count;

	while (!(count = ibv_poll_cq(end->cq, 1, wc)))
		sched_yield();
	return count;
}

static void write_once(struct end *near, const struct end *far, enum ibv_wc_status wanted)
{
	struct ibv_wc wc;

	must(post_write(near, far), "post a WRITE");
	if (wait_for_completion(near, &wc) < 0)
		errx(1, "cannot poll");
	if (wc.status != wanted)
		errx(1, "a WRITE ended with: %s", ibv_wc_status_str(wc.status));
}

/* Keeps the send queue full until polling fails. Returns how many receives were flushed. */
static int stream_until_dead(struct end *near, const struct end *far)
{
	int flushed = 0, written = 0;
	struct ibv_wc wc;

	for (int i = 0; i < DEPTH; i++) {
		must(post_receive(near), "post a receive");
		must(post_write(near, far), "post a WRITE");
	}
	while (wait_for_completion(near, &wc) > 0) {
		if (wc.wr_id == RECEIVE_ID) {
			flushed += wc.status == IBV_WC_WR_FLUSH_ERR;
		} else if (wc.status == IBV_WC_SUCCESS) {
			if (++written == WARM_WRITES)
				puts("ready");
			post_write(near, far); /* fails once the device is gone */
		}
	}
	return flushed;
}

static enum ibv_event_type next_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	must(ibv_get_async_event(context, &event), "read an event");
	ibv_ack_async_event(&event);
	return event.event_type;
}

static const char *error_name(int error)
{
	return error ? strerrorname_np(error) : "no error";
}

static void be_busy(struct end *near, struct end *far)
{
	add_pair(near, far, TIMEOUT_NEVER);
	printf("flushed receives: %d of %d\n", stream_until_dead(near, far), DEPTH);
	while (next_event(near->context) != IBV_EVENT_DEVICE_FATAL)
		;
	puts("event: DEVICE_FATAL");
	printf("post_send: %s\n", error_name(post_write(near, far)));
	printf("post_recv: %s\n", error_name(post_receive(near)));
	printf("alloc_pd: %s\n", error_name(ibv_alloc_pd(near->context) ? 0 : errno));
	puts("done");
}

static void be_idle(struct end *near, struct end *far)
{
	/* A request that nobody answers must use a timer, so a trace cannot be quiet by mistake. */
	create_qp(near);
	connect_qp(near, far, NO_SUCH_QP, TIMEOUT_SHORT);
	write_once(near, far, IBV_WC_RETRY_EXC_ERR);

	for (int i = 0; i < IDLE_PAIRS; i++) {
		add_pair(near, far, TIMEOUT_LONG);
		must(post_receive(near), "post a receive");
		write_once(near, far, IBV_WC_SUCCESS);
	}
	puts("ready");

	/* Polling an empty CQ must not count as work either. */
	for (struct ibv_wc wc; !ibv_poll_cq(near->cq, 1, &wc);)
		usleep(10000);
	errx(1, "an idle CQ was not empty");
}

static void print_port_events(struct ibv_context *context)
{
	puts("ready");
	for (;;) {
		enum ibv_event_type type = next_event(context);

		if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR)
			puts(type == IBV_EVENT_PORT_ACTIVE ? "PORT_ACTIVE" : "PORT_ERR");
	}
}

static void take_port(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(ROCE_PORT) };
	int udp = socket(AF_INET, SOCK_DGRAM, 0);

	must(bind(udp, (struct sockaddr *)&address, sizeof(address)), "bind the RoCE port");
	puts("ready");
}

int main(int argc, char **argv)
{
	struct end near, far;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc == 2 && !strcmp(argv[1], "port")) {
		take_port();
	} else if (argc == 3 && !strcmp(argv[1], "events")) {
		print_port_events(open_device(argv[2]));
	} else if (argc == 6 && (!strcmp(argv[1], "busy") || !strcmp(argv[1], "idle"))) {
		open_end(&near, argv[2], argv[3]);
		open_end(&far, argv[4], argv[5]);
		if (!strcmp(argv[1], "busy"))
			be_busy(&near, &far);
		else
			be_idle(&near, &far);
	} else {
		errx(2, "usage: port | events DEVICE | busy|idle DEVICE GID PEER_DEVICE PEER_GID");
	}
	pause();
	return 0;
}
