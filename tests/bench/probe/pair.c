// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Pairs are connected through rdma_cm, which is the only way that siw has. */
#include <err.h>
#include <sched.h>

#include "probe.h"

#define RESOLVE_MILLISECONDS 10000
#define INLINE_BYTES 64
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static struct rdma_cm_id *create_id(void)
{
	struct rdma_event_channel *channel = need(rdma_create_event_channel(), "an event channel");
	struct rdma_cm_id *id;

	must(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), "create a CM ID");
	return id;
}

/* Returns the ID that the event is about, which for a connection request is a new one. */
static struct rdma_cm_id *await_event(struct rdma_cm_id *id, enum rdma_cm_event_type wanted)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(id->channel, &event), "read a CM event");
	if (event->event != wanted)
		errx(1, "%s in place of %s", rdma_event_str(event->event), rdma_event_str(wanted));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static struct ibv_qp_init_attr_ex describe_qp(const struct end *end, unsigned int depth)
{
	return (struct ibv_qp_init_attr_ex){
		.qp_type = IBV_QPT_RC,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = { depth, depth, 1, 1, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};
}

static void create_tag_srq(struct end *end, size_t tags)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = end->pd,
		.cq = end->cq,
		.tm_cap = { .max_num_tags = tags, .max_ops = 1 },
	};

	end->srq = need(ibv_create_srq_ex(end->id->verbs, &attr), "a tag-matching SRQ");
}

static void count_writes(struct end *end)
{
	end->cntr = need(skiffdv_create_cntr(end->id->verbs, 0), "a counter");
	must(skiffdv_attach_cntr(end->qp, end->cntr,
				 SKIFFDV_COUNT_WRITE | SKIFFDV_COUNT_REMOTE_WRITE),
	     "attach a counter");
}

static void create_queues(struct end *end, const struct job *job, bool tagged)
{
	enum style style = job->style;
	struct ibv_qp_init_attr_ex attr;

	end->pd = need(ibv_alloc_pd(end->id->verbs), "a PD");
	end->cq = need(ibv_create_cq(end->id->verbs, 4 * QUEUE_DEPTH, NULL, NULL, 0), "a CQ");
	if (tagged)
		create_tag_srq(end, job->amount);
	attr = describe_qp(end, QUEUE_DEPTH);
	if (style == STYLE_INLINE)
		attr.cap.max_inline_data = INLINE_BYTES;
	if (style == STYLE_WR) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
	}
	must(rdma_create_qp_ex(end->id, &attr), "create a QP");
	end->qp = end->id->qp;
	end->qp_ex = style == STYLE_WR ? need(ibv_qp_to_qp_ex(end->qp), "an extended QP") : NULL;
	if (job->counted)
		count_writes(end);
}

void pair_connect(struct pair *pair, const struct job *job)
{
	struct rdma_conn_param parameters = {
		.initiator_depth = READ_DEPTH,
		.responder_resources = READ_DEPTH,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct rdma_cm_id *listener = create_id(), *caller = create_id();
	struct sockaddr_in from = job->from, to = job->to;
	uint8_t ack_timeout = job->timeout;

	must(rdma_bind_addr(listener, (struct sockaddr *)&to), "bind");
	must(rdma_listen(listener, 1), "listen");
	to.sin_port = rdma_get_src_port(listener);

	must(rdma_resolve_addr(caller, (struct sockaddr *)&from, (struct sockaddr *)&to,
			       RESOLVE_MILLISECONDS),
	     "resolve the address");
	await_event(caller, RDMA_CM_EVENT_ADDR_RESOLVED);
	must(rdma_resolve_route(caller, RESOLVE_MILLISECONDS), "resolve the route");
	await_event(caller, RDMA_CM_EVENT_ROUTE_RESOLVED);

	if (ack_timeout)
		must(rdma_set_option(caller, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				     &ack_timeout, sizeof(ack_timeout)),
		     "set the timeout");

	*pair = (struct pair){ .near.id = caller,
			       .style = job->style,
			       .access = job->on_demand ? IBV_ACCESS_ON_DEMAND : 0 };
	create_queues(&pair->near, job, false);
	must(rdma_connect(caller, &parameters), "connect");
	pair->far.id = await_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
	create_queues(&pair->far, job, job->tagged);
	must(rdma_accept(pair->far.id, &parameters), "accept");
	await_event(caller, RDMA_CM_EVENT_ESTABLISHED);
	await_event(listener, RDMA_CM_EVENT_ESTABLISHED);
}

static void connect_clone(struct end *end, uint32_t peer_qpn, unsigned int depth)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		must(rdma_init_qp_attr(end->id, &attr, &mask), "read the model's path");
		attr.dest_qp_num = peer_qpn;
		attr.max_rd_atomic = depth < READ_DEPTH ? depth : READ_DEPTH;
		attr.max_dest_rd_atomic = attr.max_rd_atomic;
		must(ibv_modify_qp(end->qp, &attr, mask), "modify a QP");
	}
}

/* New QPs on the model's path, CQs and MRs: much quicker than a CM exchange, but RoCE only. */
void pair_clone(struct pair *clone, const struct pair *model, unsigned int depth)
{
	struct ibv_qp_init_attr_ex near = describe_qp(&model->near, depth);
	struct ibv_qp_init_attr_ex far = describe_qp(&model->far, depth);

	*clone = *model;
	clone->near.qp = need(ibv_create_qp_ex(near.pd->context, &near), "a QP");
	clone->far.qp = need(ibv_create_qp_ex(far.pd->context, &far), "a QP");
	connect_clone(&clone->near, clone->far.qp->qp_num, depth);
	connect_clone(&clone->far, clone->near.qp->qp_num, depth);
}

void pair_register(struct pair *pair, void *near, void *far, size_t size)
{
	pair->near.mr = need(ibv_reg_mr(pair->near.pd, near, size, ACCESS | pair->access), "an MR");
	pair->far.mr = need(ibv_reg_mr(pair->far.pd, far, size, ACCESS | pair->access), "an MR");
}

void pair_open(struct pair *pair, const struct job *job, size_t size)
{
	if (size % 8)
		errx(2, "the size must be a multiple of 8");
	pair_connect(pair, job);
	pair_register(pair, allocate(size), allocate(size), size);
}

static int post_with_wr(struct pair *pair, enum ibv_wr_opcode opcode, size_t size, int flags)
{
	const struct ibv_mr *local = pair->near.mr, *remote = pair->far.mr;
	struct ibv_qp_ex *qp = pair->near.qp_ex;

	ibv_wr_start(qp);
	qp->wr_flags = flags;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else
		ibv_wr_rdma_write(qp, remote->rkey, (uintptr_t)remote->addr);
	ibv_wr_set_sge(qp, local->lkey, (uintptr_t)local->addr, size);
	return ibv_wr_complete(qp);
}

static int post_with_list(struct pair *pair, enum ibv_wr_opcode opcode, size_t size, int flags)
{
	const struct ibv_mr *local = pair->near.mr, *remote = pair->far.mr;
	struct ibv_sge sge = { (uintptr_t)local->addr, size, local->lkey };
	struct ibv_send_wr request = {
		.wr_id = pair->id,
		.opcode = opcode,
		.send_flags = flags | (pair->style == STYLE_INLINE ? IBV_SEND_INLINE : 0),
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)remote->addr, remote->rkey },
	};
	struct ibv_send_wr *bad;

	return ibv_post_send(pair->near.qp, &request, &bad);
}

/* Posts at the near end, between the starts of the two MRs. */
void pair_post(struct pair *pair, enum ibv_wr_opcode opcode, size_t size, bool signalled)
{
	int flags = signalled ? IBV_SEND_SIGNALED : 0;
	int error = pair->style == STYLE_WR ? post_with_wr(pair, opcode, size, flags) :
					      post_with_list(pair, opcode, size, flags);

	if (error)
		must(error, "post a request");
}

void end_post_receive(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->mr->addr, end->mr->length, end->mr->lkey };
	struct ibv_recv_wr request = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	must(ibv_post_recv(end->qp, &request, &bad), "post a receive");
}

/* Takes one completion, if there is one. It must be a success. */
bool end_poll(struct end *end)
{
	struct ibv_wc wc;
	int count = ibv_poll_cq(end->cq, 1, &wc);

	if (count < 0)
		errx(1, "cannot poll");
	if (count && wc.status != IBV_WC_SUCCESS)
		errx(1, "a request ended with: %s", ibv_wc_status_str(wc.status));
	return count;
}

/* Yields, or a driver's worker would wait out our time slice and the spinning would be counted. */
void end_wait(struct end *end)
{
	while (!end_poll(end))
		sched_yield();
}

/* Gives the end a new CQ, armed and with a channel, for the QPs that are made from now on. */
struct ibv_cq *end_use_events(struct end *end, size_t entries)
{
	struct ibv_context *context = end->id->verbs;
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(context), "a channel");

	end->cq = need(ibv_create_cq(context, entries, NULL, channel, 0), "a CQ");
	must(ibv_req_notify_cq(end->cq, 0), "arm a CQ");
	return end->cq;
}

/* Arms the CQ again. The caller must then poll it dry before it sleeps. */
void take_event(struct ibv_cq *cq)
{
	void *context;

	must(ibv_get_cq_event(cq->channel, &cq, &context), "read a CQ event");
	ibv_ack_cq_events(cq, 1);
	must(ibv_req_notify_cq(cq, 0), "arm a CQ");
}
