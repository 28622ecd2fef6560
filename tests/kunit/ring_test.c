// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device's end of receive and completion rings, whatever the client writes in them. */

#include <kunit/test.h>

#include "queue/qp.h"

#define DEPTH 4
#define MAX_SGE 2
#define START (U32_MAX - 1)

static void give_memory(struct kunit *test, struct skiff_ring *ring)
{
	ring->header = kunit_kzalloc(test, skiff_ring_bytes(ring), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, ring->header);
	ring->header->client_index = START;
}

static struct skiff_recv *make_queue(struct kunit *test, struct skiff_rq *queue)
{
	struct skiff_recv *recv;

	skiff_rq_shape(queue, DEPTH - 1, MAX_SGE);
	give_memory(test, &queue->ring);
	queue->next = START;
	recv = kunit_kzalloc(test, struct_size(recv, sge, MAX_SGE), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, recv);
	return recv;
}

static struct skiff_recv_wqe *post(struct skiff_rq *queue, u64 wr_id, u32 count)
{
	struct skiff_recv_wqe *entry =
		skiff_ring_entry(&queue->ring, queue->ring.header->client_index++);

	*entry = (struct skiff_recv_wqe){ .wr_id = wr_id, .count = count };
	entry->sge[1].lkey = wr_id;
	return entry;
}

static void receives_in_order_across_wrap(struct kunit *test)
{
	struct skiff_rq queue;
	struct skiff_recv *recv = make_queue(test, &queue);

	for (u32 i = 1; i <= DEPTH; i++)
		post(&queue, i, MAX_SGE);
	for (u32 i = 1; i <= DEPTH; i++) {
		queue.ring.header->device_index = 12345;
		KUNIT_EXPECT_EQ(test, skiff_rq_take(&queue, recv), 0);
		KUNIT_EXPECT_EQ(test, recv->wr_id, i);
		KUNIT_EXPECT_EQ(test, recv->sge[1].lkey, i);
		KUNIT_EXPECT_EQ(test, queue.ring.header->device_index, START + i);
	}
	KUNIT_EXPECT_EQ(test, skiff_rq_take(&queue, recv), -EAGAIN);
}

static void malformed_receives(struct kunit *test)
{
	struct skiff_rq queue;
	struct skiff_recv *recv = make_queue(test, &queue);

	post(&queue, 1, MAX_SGE + 1);
	post(&queue, 2, U32_MAX);
	post(&queue, 3, 1)->reserved = 1;
	for (u32 i = 1; i <= 3; i++) {
		KUNIT_EXPECT_EQ(test, skiff_rq_take(&queue, recv), -EINVAL);
		KUNIT_EXPECT_EQ(test, recv->wr_id, i);
		KUNIT_EXPECT_EQ(test, recv->num_sge, 0);
	}
}

static const u32 wild_offsets[] = { DEPTH + 1, 1U << 31, U32_MAX };

static void wild_receive_index(struct kunit *test)
{
	struct skiff_rq queue;
	struct skiff_recv *recv = make_queue(test, &queue);

	for (unsigned int i = 0; i < ARRAY_SIZE(wild_offsets); i++) {
		queue.ring.header->client_index = START + wild_offsets[i];
		KUNIT_EXPECT_EQ(test, skiff_rq_take(&queue, recv), -EIO);
		KUNIT_EXPECT_EQ(test, queue.next, START);
	}
}

struct counted_cq {
	struct skiff_cq cq;
	struct skiff_context context;
	int notifications;
	int errors;
};

static void count_notification(struct ib_cq *cq, void *context)
{
	((struct counted_cq *)context)->notifications++;
}

static void count_error(struct ib_event *event, void *context)
{
	((struct counted_cq *)context)->errors += event->event == IB_EVENT_CQ_ERR;
}

/* A process's CQ, whose handlers are called at once. */
static struct counted_cq *make_cq(struct kunit *test)
{
	struct counted_cq *counted = kunit_kzalloc(test, sizeof(*counted), GFP_KERNEL);
	struct skiff_cq *cq;

	KUNIT_ASSERT_NOT_NULL(test, counted);
	cq = &counted->cq;
	skiff_cq_init(cq);
	skiff_ring_shape(&cq->ring, DEPTH, sizeof(struct skiff_cqe));
	give_memory(test, &cq->ring);
	cq->produced = START;
	cq->limit = START + DEPTH;
	cq->context = &counted->context;
	cq->has_handler = true;
	cq->ib.comp_handler = count_notification;
	cq->ib.event_handler = count_error;
	cq->ib.cq_context = counted;
	return counted;
}

static bool push(struct counted_cq *counted, u64 wr_id, bool solicited)
{
	static struct ib_qp qp;
	struct skiff_cqe *entry;

	skiff_read_lock();
	entry = skiff_cq_begin(&counted->cq, &qp);
	if (entry) {
		entry->completion = (struct skiff_completion){ .wr_id = wr_id };
		skiff_cq_end(&counted->cq, entry, solicited);
	}
	skiff_read_unlock();
	return entry;
}

static void overrun_is_final(struct kunit *test)
{
	struct counted_cq *counted = make_cq(test);
	struct skiff_ring *ring = &counted->cq.ring;

	ring->header->client_index++;
	for (u32 i = 0; i <= DEPTH; i++)
		KUNIT_EXPECT_TRUE(test, push(counted, i, false));
	KUNIT_EXPECT_FALSE(test, push(counted, 99, false));
	ring->header->client_index += DEPTH;
	KUNIT_EXPECT_FALSE(test, push(counted, 99, false));
	KUNIT_EXPECT_EQ(test, counted->errors, 1);

	for (u32 i = 1; i <= DEPTH; i++) {
		const struct skiff_cqe *entry = skiff_ring_entry(ring, START + i);

		KUNIT_EXPECT_EQ(test, entry->completion.wr_id, i);
		KUNIT_EXPECT_EQ(test, entry->stamp, SKIFF_CQE_STAMP(START + i));
		KUNIT_EXPECT_EQ(test, entry->kernel_qp, 0);
	}
}

static void wild_completion_index(struct kunit *test)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(wild_offsets); i++) {
		struct counted_cq *counted = make_cq(test);

		counted->cq.ring.header->client_index += wild_offsets[i];
		for (u32 j = 0; j < DEPTH; j++)
			KUNIT_EXPECT_TRUE(test, push(counted, j, false));
		KUNIT_EXPECT_FALSE(test, push(counted, 99, false));
		KUNIT_EXPECT_EQ(test, counted->errors, 1);
	}
}

static void one_notification_per_arming(struct kunit *test)
{
	struct counted_cq *counted = make_cq(test);

	counted->cq.ring.header->arm = SKIFF_ARM_SOLICITED;
	push(counted, 1, false);
	KUNIT_EXPECT_EQ(test, counted->notifications, 0);
	push(counted, 2, true);
	push(counted, 3, true);
	KUNIT_EXPECT_EQ(test, counted->notifications, 1);
	counted->cq.ring.header->arm = SKIFF_ARM_ANY;
	push(counted, 4, false);
	KUNIT_EXPECT_EQ(test, counted->notifications, 2);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(receives_in_order_across_wrap),
	KUNIT_CASE(malformed_receives),
	KUNIT_CASE(wild_receive_index),
	KUNIT_CASE(overrun_is_final),
	KUNIT_CASE(wild_completion_index),
	KUNIT_CASE(one_notification_per_arming),
	{},
};

static struct kunit_suite ring_suite = { .name = "skiff_ring", .test_cases = cases };

kunit_test_suite(ring_suite);
