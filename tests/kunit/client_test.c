// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What kernel clients rely on, on both carriers. End 0 sends, and end 1 receives. */

#include "client.h"
#include "verbs/verbs.h"

/* The fast MR is the end of the receiver's third page, and then the start of its first. */
#define HEAD_BYTES 3000
#define TAIL_BYTES 2000
#define HEAD_OFFSET (3 * PAGE_SIZE - HEAD_BYTES)

static const struct carrier {
	const char *name;
	bool direct;
} carriers[] = { { "direct", true }, { "wire", false } };

KUNIT_ARRAY_PARAM_DESC(carrier, carriers, name);

static struct client *connect_client(struct kunit *test, bool core_polls)
{
	const struct carrier *carrier = test->param_value;
	struct client *client = skiff_client_open(test, carrier->direct);

	skiff_client_connect(client, core_polls);
	return client;
}

static struct ib_sge buffer_of(struct client *client, int end, u32 length)
{
	return (struct ib_sge){ (uintptr_t)client->ends[end].buffer, length,
				client->pd->local_dma_lkey };
}

static int post(struct client *client, int end, struct ib_send_wr *wr, u32 length)
{
	struct ib_sge sge = buffer_of(client, end, length);
	int err;

	wr->sg_list = &sge;
	wr->num_sge = !!length;
	WRITE_ONCE(client->poster, current);
	err = ib_post_send(client->ends[end].qp, wr, NULL);
	WRITE_ONCE(client->poster, NULL);
	wr->sg_list = NULL;
	return err;
}

static int post_recv(struct client *client, int end, struct ib_cqe *cqe)
{
	struct ib_sge sge = buffer_of(client, end, CLIENT_BYTES);
	struct ib_recv_wr wr = { .wr_cqe = cqe, .sg_list = &sge, .num_sge = 1 };

	return ib_post_recv(client->ends[end].qp, &wr, NULL);
}

static u64 count(struct client *client, enum skiff_stat which)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += per_cpu_ptr(to_skiff_device(client->device)->nic.stats, cpu)->value[which];
	return sum;
}

static void posts_with_interrupts_off(struct kunit *test)
{
	const struct carrier *carrier = test->param_value;
	struct client *client = connect_client(test, false);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	bool stayed_off;
	int err;

	local_irq_disable();
	err = post_recv(client, 1, NULL) ?: post(client, 0, &wr, CLIENT_BYTES);
	stayed_off = irqs_disabled();
	local_irq_enable();

	KUNIT_ASSERT_EQ(test, err, 0);
	KUNIT_EXPECT_TRUE(test, stayed_off);
	KUNIT_EXPECT_EQ(test, skiff_client_poll(client, 1, IB_WC_SUCCESS).byte_len, CLIENT_BYTES);
	KUNIT_EXPECT_EQ(test, skiff_client_poll(client, 0, IB_WC_SUCCESS).opcode, IB_WC_SEND);
	KUNIT_EXPECT_EQ(test, memcmp(client->ends[0].buffer, client->ends[1].buffer, CLIENT_BYTES),
			0);
	/* The counts come after the completions, in the same read-side section. */
	skiff_synchronize();
	KUNIT_EXPECT_EQ(test, count(client, SKIFF_DIRECT_PKTS) > 0, carrier->direct);
}

static void handlers_stay_out_of_posts(struct kunit *test)
{
	struct client *client = connect_client(test, false);
	struct ib_rdma_wr write = { .wr.opcode = IB_WR_RDMA_WRITE };

	/* The key is bad, but only the last of them names any memory. */
	for (int i = 0; i <= CLIENT_DEPTH; i++) {
		bool last = i == CLIENT_DEPTH;

		ib_req_notify_cq(client->ends[0].cq, IB_CQ_NEXT_COMP);
		KUNIT_ASSERT_EQ(test, post(client, 0, &write.wr, last), 0);
		KUNIT_ASSERT_TRUE(test,
				  wait_for_completion_timeout(&client->notified, CLIENT_PATIENCE));
		skiff_client_poll(client, 0, last ? IB_WC_REM_ACCESS_ERR : IB_WC_SUCCESS);
	}
	KUNIT_EXPECT_TRUE(test,
			  wait_for_completion_timeout(&client->access_error, CLIENT_PATIENCE));
	KUNIT_EXPECT_EQ(test, atomic_read(&client->calls_in_post), 0);
}

static void moderation_delays_but_keeps_events(struct kunit *test)
{
	struct client *client = connect_client(test, false);
	struct ib_rdma_wr write = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct client_end *end = &client->ends[0];
	ktime_t start = ktime_get();

	KUNIT_ASSERT_EQ(test, rdma_set_cq_moderation(end->cq, 2, U16_MAX), 0);
	ib_req_notify_cq(end->cq, IB_CQ_NEXT_COMP);
	KUNIT_ASSERT_EQ(test, post(client, 0, &write.wr, 0), 0);
	KUNIT_ASSERT_TRUE(test, wait_for_completion_timeout(&client->notified, CLIENT_PATIENCE));
	KUNIT_EXPECT_GE(test, ktime_us_delta(ktime_get(), start), U16_MAX);
	skiff_client_poll(client, 0, IB_WC_SUCCESS);

	/* A client whose QP has gone may stop its poller, so no call may come after that. */
	ib_req_notify_cq(end->cq, IB_CQ_NEXT_COMP);
	KUNIT_ASSERT_EQ(test, post(client, 0, &write.wr, 0), 0);
	skiff_client_poll(client, 0, IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, ib_destroy_qp(end->qp), 0);
	end->qp = NULL;
	KUNIT_EXPECT_TRUE(test, completion_done(&client->notified));
}

struct flush_count {
	struct ib_cqe cqe;
	atomic_t flushed;
};

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		atomic_inc(&container_of(wc->wr_cqe, struct flush_count, cqe)->flushed);
}

static void drain_flushes_both_queues(struct kunit *test)
{
	struct flush_count *counted = kunit_kzalloc(test, sizeof(*counted), GFP_KERNEL);
	struct client *client = connect_client(test, true);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };

	KUNIT_ASSERT_NOT_NULL(test, counted);
	counted->cqe.done = count_flush;
	wr.wr_cqe = &counted->cqe;
	/* The peer has no receives, so the sends stay. Draining needs the last entry. */
	for (int i = 0; i < CLIENT_DEPTH - 1; i++) {
		KUNIT_ASSERT_EQ(test, post_recv(client, 0, &counted->cqe), 0);
		KUNIT_ASSERT_EQ(test, post(client, 0, &wr, 8), 0);
	}
	ib_drain_qp(client->ends[0].qp);
	KUNIT_EXPECT_EQ(test, atomic_read(&counted->flushed), 2 * (CLIENT_DEPTH - 1));
}

static void register_pages(struct client *client)
{
	struct ib_reg_wr wr = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = client->fast,
		.key = ib_inc_rkey(client->fast->rkey),
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
	struct kunit *test = client->test;
	struct scatterlist sg[2];

	sg_init_table(sg, 2);
	sg_set_buf(&sg[0], client->ends[1].buffer + HEAD_OFFSET, HEAD_BYTES);
	sg_set_buf(&sg[1], client->ends[1].buffer, TAIL_BYTES);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(client->device, sg, 2, DMA_FROM_DEVICE), 2);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(client->fast, sg, 2, NULL, PAGE_SIZE), 2);
	ib_update_fast_reg_key(client->fast, wr.key);
	KUNIT_ASSERT_EQ(test, post(client, 1, &wr.wr, 0), 0);
	KUNIT_EXPECT_EQ(test, skiff_client_poll(client, 1, IB_WC_SUCCESS).opcode, IB_WC_REG_MR);
}

/* It must fill the two pieces or, if it fails, touch nothing. */
static void write_pages(struct client *client, enum ib_wc_status status)
{
	const u8 *from = client->ends[0].buffer;
	struct ib_rdma_wr wr = {
		.wr.opcode = IB_WR_RDMA_WRITE,
		.remote_addr = client->fast->iova,
		.rkey = client->fast->rkey,
	};
	struct kunit *test = client->test;
	u8 *to = client->ends[1].buffer;

	memset(to, 0, CLIENT_BYTES);
	KUNIT_ASSERT_EQ(test, post(client, 0, &wr.wr, HEAD_BYTES + TAIL_BYTES), 0);
	skiff_client_poll(client, 0, status);
	if (status == IB_WC_SUCCESS) {
		KUNIT_EXPECT_EQ(test, memcmp(to + HEAD_OFFSET, from, HEAD_BYTES), 0);
		KUNIT_EXPECT_EQ(test, memcmp(to, from + HEAD_BYTES, TAIL_BYTES), 0);
		memset(to + HEAD_OFFSET, 0, HEAD_BYTES);
		memset(to, 0, TAIL_BYTES);
	}
	KUNIT_EXPECT_NULL(test, memchr_inv(to, 0, CLIENT_BYTES));
}

static void local_invalidation(struct kunit *test)
{
	struct client *client = connect_client(test, false);
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV };

	for (int round = 0; round < 2; round++) {
		register_pages(client);
		write_pages(client, IB_WC_SUCCESS);
		wr.ex.invalidate_rkey = client->fast->rkey;
		KUNIT_ASSERT_EQ(test, post(client, 1, &wr, 0), 0);
		KUNIT_EXPECT_EQ(test, skiff_client_poll(client, 1, IB_WC_SUCCESS).opcode,
				IB_WC_LOCAL_INV);
	}
	write_pages(client, IB_WC_REM_ACCESS_ERR);
}

static void remote_invalidation(struct kunit *test)
{
	struct client *client = connect_client(test, false);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND_WITH_INV };
	struct ib_wc wc;

	for (int round = 0; round < 2; round++) {
		register_pages(client);
		write_pages(client, IB_WC_SUCCESS);
		wr.ex.invalidate_rkey = client->fast->rkey;
		KUNIT_ASSERT_EQ(test, post_recv(client, 1, NULL) ?: post(client, 0, &wr, 8), 0);
		wc = skiff_client_poll(client, 1, IB_WC_SUCCESS);
		KUNIT_EXPECT_TRUE(test, wc.wc_flags & IB_WC_WITH_INVALIDATE);
		KUNIT_EXPECT_EQ(test, wc.ex.invalidate_rkey, client->fast->rkey);
		skiff_client_poll(client, 0, IB_WC_SUCCESS);
	}
	write_pages(client, IB_WC_REM_ACCESS_ERR);
}

static void requests_count_until_polled(struct kunit *test)
{
	struct client *client = connect_client(test, false);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED };

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < CLIENT_DEPTH; i++)
			KUNIT_ASSERT_EQ(test, post_recv(client, 1, NULL) ?: post(client, 0, &wr, 8),
					0);
		msleep(100);
		KUNIT_EXPECT_EQ(test, post_recv(client, 1, NULL), -ENOMEM);
		KUNIT_EXPECT_EQ(test, post(client, 0, &wr, 8), -ENOMEM);
		for (int i = 0; i < 2 * CLIENT_DEPTH; i++)
			skiff_client_poll(client, i % 2, IB_WC_SUCCESS);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(requests_count_until_polled, carrier_gen_params),
	KUNIT_CASE_PARAM(posts_with_interrupts_off, carrier_gen_params),
	KUNIT_CASE_PARAM(handlers_stay_out_of_posts, carrier_gen_params),
	KUNIT_CASE_PARAM(moderation_delays_but_keeps_events, carrier_gen_params),
	KUNIT_CASE_PARAM(drain_flushes_both_queues, carrier_gen_params),
	KUNIT_CASE_PARAM(local_invalidation, carrier_gen_params),
	KUNIT_CASE_PARAM(remote_invalidation, carrier_gen_params),
	{},
};

static struct kunit_suite client_suite = { .name = "skiff_client", .test_cases = cases };

kunit_test_suite(client_suite);
