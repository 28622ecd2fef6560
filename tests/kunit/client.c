// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/delay.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>

#include "client.h"
#include "verbs/verbs.h"

static void note_call(struct client *client)
{
	if (READ_ONCE(client->poster) == current)
		atomic_inc(&client->calls_in_post);
}

static void handle_completion(struct ib_cq *cq, void *context)
{
	struct client *client = context;

	note_call(client);
	complete(&client->notified);
}

static void handle_event(struct ib_event *event, void *context)
{
	struct client *client = context;

	note_call(client);
	if (event->event == IB_EVENT_QP_ACCESS_ERR)
		complete(&client->access_error);
}

static void close_client(void *context)
{
	struct client *client = context;

	for (int i = 0; i < 2; i++) {
		struct client_end *end = &client->ends[i];

		if (!IS_ERR_OR_NULL(end->qp))
			ib_destroy_qp(end->qp);
		if (IS_ERR_OR_NULL(end->cq))
			continue;
		if (end->cq->comp_handler == handle_completion)
			ib_destroy_cq(end->cq);
		else
			ib_free_cq(end->cq);
	}
	if (!IS_ERR_OR_NULL(client->fast))
		ib_dereg_mr(client->fast);
	if (!IS_ERR_OR_NULL(client->pd))
		ib_dealloc_pd(client->pd);
	ib_unregister_device_and_put(client->device);
}

struct client *skiff_client_open(struct kunit *test, bool direct)
{
	struct client *client = kunit_kzalloc(test, sizeof(*client), GFP_KERNEL);
	struct net_device *lo = init_net.loopback_dev;
	int err;

	KUNIT_ASSERT_NOT_NULL(test, client);
	client->test = test;
	init_completion(&client->notified);
	init_completion(&client->access_error);
	for (int i = 0; i < 2; i++) {
		client->ends[i].buffer = kunit_kzalloc(test, CLIENT_BYTES, GFP_KERNEL);
		KUNIT_ASSERT_NOT_NULL(test, client->ends[i].buffer);
	}
	get_random_bytes(client->ends[0].buffer, CLIENT_BYTES);

	rtnl_lock();
	err = dev_open(lo, NULL);
	rtnl_unlock();
	KUNIT_ASSERT_EQ(test, err, 0);
	KUNIT_ASSERT_EQ(test, skiff_device_add("skiff_kunit", lo, dev_net(lo), direct), 0);
	client->device = ib_device_get_by_netdev(lo, SKIFF_RDMA_DRIVER);
	KUNIT_ASSERT_NOT_NULL(test, client->device);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, close_client, client), 0);

	client->pd = ib_alloc_pd(client->device, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client->pd);
	client->fast = ib_alloc_mr(client->pd, IB_MR_TYPE_MEM_REG, 4);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client->fast);
	return client;
}

static void create_end(struct client *client, struct client_end *end, bool core_polls)
{
	struct ib_cq_init_attr cq_attr = { .cqe = 4 * CLIENT_DEPTH };
	struct ib_qp_init_attr attr = {
		.event_handler = handle_event,
		.qp_context = client,
		.cap = { CLIENT_DEPTH, CLIENT_DEPTH, 1, 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};

	if (core_polls)
		end->cq = ib_alloc_cq(client->device, client, cq_attr.cqe, 0, IB_POLL_SOFTIRQ);
	else
		end->cq = ib_create_cq(client->device, handle_completion, NULL, client, &cq_attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(client->test, end->cq);
	attr.send_cq = end->cq;
	attr.recv_cq = end->cq;
	end->qp = ib_create_qp(client->pd, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(client->test, end->qp);
}

/* The core fills the GID table from a workqueue. */
static void address_loopback(struct client *client, struct rdma_ah_attr *attr)
{
	union ib_gid gid = { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	unsigned long deadline = jiffies + CLIENT_PATIENCE;
	const struct ib_gid_attr *entry;

	for (;; msleep(20)) {
		entry = rdma_find_gid_by_port(client->device, &gid, IB_GID_TYPE_ROCE_UDP_ENCAP,
					      SKIFF_PORT, NULL);
		if (!IS_ERR(entry))
			break;
		KUNIT_ASSERT_TRUE(client->test, time_before(jiffies, deadline));
	}
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(attr, SKIFF_PORT);
	rdma_ah_set_grh(attr, &gid, 0, entry->index, 64, 0);
	rdma_put_gid_attr(entry);
}

static void connect_qp(struct client *client, struct ib_qp *qp, u32 peer)
{
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	struct ib_qp_attr attr = {
		.port_num = SKIFF_PORT,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 20,
		.timeout = 19,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	address_loopback(client, &attr.ah_attr);
	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		KUNIT_ASSERT_EQ(client->test,
				ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]), 0);
}

void skiff_client_connect(struct client *client, bool core_polls)
{
	for (int i = 0; i < 2; i++)
		create_end(client, &client->ends[i], core_polls);
	for (int i = 0; i < 2; i++)
		connect_qp(client, client->ends[i].qp, client->ends[!i].qp->qp_num);
}

struct ib_wc skiff_client_poll(struct client *client, int end, enum ib_wc_status status)
{
	unsigned long deadline = jiffies + CLIENT_PATIENCE;
	struct ib_wc wc;

	while (ib_poll_cq(client->ends[end].cq, 1, &wc) != 1) {
		KUNIT_ASSERT_TRUE(client->test, time_before(jiffies, deadline));
		usleep_range(500, 1000);
	}
	KUNIT_ASSERT_EQ(client->test, wc.status, status);
	KUNIT_EXPECT_PTR_EQ(client->test, wc.qp, client->ends[end].qp);
	return wc;
}
