// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The two ends of an RC connection between hosts. Both sleep while they wait, as TCP's do. */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "probe.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

/* What the target tells its caller. */
struct window {
	uint64_t address;
	uint32_t rkey;
};

static const struct rdma_conn_param terms = {
	.initiator_depth = READ_DEPTH,
	.responder_resources = READ_DEPTH,
	.retry_count = 7,
};

/* Without a destination, the endpoint is for listening. */
static struct rdma_cm_id *create_endpoint(struct sockaddr_in source, struct sockaddr_in *to)
{
	struct ibv_qp_init_attr attr = { .cap = { QUEUE_DEPTH, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_addrinfo addresses = {
		.ai_flags = to ? 0 : RAI_PASSIVE,
		.ai_qp_type = IBV_QPT_RC,
		.ai_port_space = RDMA_PS_TCP,
		.ai_src_addr = (struct sockaddr *)&source,
		.ai_src_len = sizeof(source),
		.ai_dst_addr = (struct sockaddr *)to,
		.ai_dst_len = to ? sizeof(*to) : 0,
	};
	struct rdma_cm_id *id;

	must(rdma_create_ep(&id, &addresses, NULL, &attr), "create an endpoint");
	return id;
}

/* The amount is the port. Serves one connection to its end. */
void measure_target(const struct job *job)
{
	struct rdma_conn_param parameters = terms;
	struct sockaddr_in address = job->to;
	struct rdma_cm_id *listener, *id;
	struct rdma_cm_event *event;
	struct window window = {};
	struct ibv_mr *mr;

	address.sin_port = htons(job->amount);
	listener = create_endpoint(address, NULL);
	must(rdma_listen(listener, 1), "listen");
	must(rdma_get_request(listener, &id), "take a request");
	mr = need(ibv_reg_mr(id->pd, allocate(job->size), job->size, ACCESS), "an MR");
	window.address = (uintptr_t)mr->addr;
	window.rkey = mr->rkey;
	parameters.private_data = &window;
	parameters.private_data_len = sizeof(window);
	must(rdma_accept(id, &parameters), "accept");
	must(rdma_get_cm_event(id->channel, &event), "await the end");
}

/* WRITEs leave from the first half of the MR, and READs land in the second. */
static void post(struct rdma_cm_id *id, struct ibv_mr *mr, const struct window *far,
		 enum ibv_wr_opcode opcode)
{
	size_t size = mr->length / 2;
	char *near = mr->addr;

	if (opcode == IBV_WR_RDMA_READ)
		must(rdma_post_read(id, NULL, near + size, size, mr, 0, far->address, far->rkey),
		     "start a READ");
	else
		must(rdma_post_write(id, NULL, near, size, mr, 0, far->address, far->rkey),
		     "start a WRITE");
}

static void await(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	if (rdma_get_send_comp(id, &wc) < 0)
		err(1, "cannot get a completion");
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "a request ended with: %s", ibv_wc_status_str(wc.status));
}

/* Posts for the amount's milliseconds. Reports MB/s until the last completion. */
void measure_remote(const struct job *job)
{
	struct rdma_conn_param parameters = terms;
	char *buffer = allocate(2 * job->size);
	struct sockaddr_in to = job->to;
	size_t posted = 0, done = 0;
	struct rdma_cm_id *id;
	struct window window;
	struct ibv_mr *mr;
	double start;

	if (!job->depth)
		errx(2, "the depth must not be 0");
	to.sin_port = htons(job->port);
	id = create_endpoint(job->from, &to);
	mr = need(rdma_reg_msgs(id, buffer, 2 * job->size), "an MR");
	must(rdma_connect(id, &parameters), "connect");
	memcpy(&window, id->event->param.conn.private_data, sizeof(window));
	scramble(buffer, job->size);
	post(id, mr, &window, IBV_WR_RDMA_WRITE);
	await(id);

	start = now();
	for (double end = start + job->amount * 1e6; now() < end; done++) {
		for (; posted < done + job->depth; posted++)
			post(id, mr, &window, job->opcode);
		await(id);
	}
	for (; done < posted; done++)
		await(id);
	report(job, NULL, 1e3 * done * job->size / (now() - start));

	post(id, mr, &window, IBV_WR_RDMA_READ);
	await(id);
	if (memcmp(buffer, buffer + job->size, job->size))
		errx(1, "the data is wrong");
	must(rdma_disconnect(id), "disconnect");
}
