// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's methods, with arguments that the provider would never pass. */
#include <sys/eventfd.h>
#include <unistd.h>

#include <rdma/skiff_toolkit.h>

#include "../../../../user/provider/provider.h"
#include "fixture.h"

#define MAX_WATCHES 1024
#define NO_HANDLE 0xffffff
#define KERNEL_REG_MR 0x20

#define REQUEST(value) skiff_attr_in(SKIFF_ATTR_REQUEST, &(value), sizeof(value))
#define CNTR(handle) skiff_attr_object(SKIFF_ATTR_CNTR, handle)
#define QUEUE(handle) skiff_attr_object(SKIFF_ATTR_QUEUE, handle)
#define CALL(object, method, ...)                                              \
	SKIFF_CALL(near.context, SKIFF_OBJECT_##object, SKIFF_METHOD_##method, \
		   ((struct ib_uverbs_attr[]){ __VA_ARGS__ }))

static void handles(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	uint32_t ops = SKIFFDV_COUNT_SEND, qp = end->qp->handle;

	CHECK(CALL(CNTR, CNTR_ATTACH, CNTR(NO_HANDLE), QUEUE(qp), REQUEST(ops)));
	CHECK(CALL(CNTR, CNTR_ATTACH, CNTR(qp), QUEUE(qp), REQUEST(ops)));
	CHECK(CALL(CNTR, CNTR_ATTACH, CNTR(cntr->handle), QUEUE(cntr->handle), REQUEST(ops)));
	CHECK(CALL(CNTR, CNTR_ATTACH, CNTR(cntr->handle), REQUEST(ops)));
	CHECK(CALL(CNTR, CNTR_ATTACH, CNTR(cntr->handle), QUEUE(qp)));
	CHECK(CALL(CNTR, CNTR_DESTROY, CNTR(qp)));
	CHECK_OK(CALL(CNTR, CNTR_ATTACH, CNTR(cntr->handle), QUEUE(qp), REQUEST(ops)));
	CHECK_EQUAL(CALL(CNTR, CNTR_DESTROY, CNTR(cntr->handle)), EBUSY);
	exchange(start_pair(end), IBV_WR_SEND, 8);
	expect_counts(cntr, 1, 0);
}

static void updates(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct skiff_cntr_update update = { .value = 1, .reserved = 1 };
	uint64_t longer[] = { 1, 0, 1 };

	CHECK_EQUAL(CALL(CNTR, CNTR_UPDATE, CNTR(cntr->handle), REQUEST(update)), EOPNOTSUPP);
	update = (struct skiff_cntr_update){ .value = 1, .flags = SKIFF_UPDATE_ERROR << 1 };
	CHECK_EQUAL(CALL(CNTR, CNTR_UPDATE, CNTR(cntr->handle), REQUEST(update)), EOPNOTSUPP);
	CHECK_EQUAL(CALL(CNTR, CNTR_UPDATE, CNTR(cntr->handle), REQUEST(update.value)), EINVAL);
	CHECK(CALL(CNTR, CNTR_UPDATE, CNTR(cntr->handle), REQUEST(longer)));
	CHECK_EQUAL(CALL(CNTR, CNTR_UPDATE, CNTR(cntr->handle),
			 skiff_attr_in(SKIFF_ATTR_REQUEST, NULL, sizeof(update))),
		    EFAULT);
	expect_counts(cntr, 0, 0);
}

static int watch_cntr(const struct skiffdv_cntr *cntr, int eventfd, uint32_t flags)
{
	struct skiff_watch watch = { .threshold = 1, .eventfd = eventfd, .flags = flags };

	return CALL(CNTR, CNTR_WATCH, CNTR(cntr->handle), REQUEST(watch));
}

static int watch_cq(const struct ibv_cq *cq, struct skiff_watch watch)
{
	return CALL(QUEUES, CQ_WATCH, QUEUE(cq->handle), REQUEST(watch));
}

static void watches(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct ibv_cq *cq = new_cq(&near, 4, NULL);
	int fd = eventfd(0, EFD_NONBLOCK);
	eventfd_t signals;

	CHECK_EQUAL(watch_cntr(cntr, -1, 0), EBADF);
	CHECK_EQUAL(watch_cntr(cntr, near.context->cmd_fd, 0), EINVAL);
	CHECK_EQUAL(watch_cntr(cntr, fd, SKIFF_WATCH_NEW_ERRORS << 1), EOPNOTSUPP);
	CHECK_EQUAL(watch_cntr(cntr, fd, SKIFF_WATCH_END), ENOENT);
	CHECK_EQUAL(watch_cq(cq, (struct skiff_watch){ 1, fd, 0 }), EINVAL);
	CHECK_EQUAL(watch_cq(cq, (struct skiff_watch){ 0, fd, SKIFF_WATCH_END }), ENOENT);

	step("destroying what is watched");
	CHECK_OK(watch_cntr(cntr, fd, 0));
	CHECK_OK(watch_cq(cq, (struct skiff_watch){ 0, fd, 0 }));
	release(cntr);
	release(cq);
	CHECK_OK(eventfd_read(fd, &signals));
	CHECK_EQUAL(signals, 2);
	close(fd);
}

/* The kernel keeps an eventfd that the program has closed. */
static void direct_too_many_watches(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);

	for (int i = 0; i <= MAX_WATCHES; i++) {
		int fd = eventfd(0, 0);

		CHECK_EQUAL(watch_cntr(cntr, fd, 0), i < MAX_WATCHES ? 0 : ENOSPC);
		close(fd);
	}
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 1, FOREVER), ENOSPC);
	count_up(cntr, 1);
	CHECK_OK(skiffdv_wait_cntr(cntr, 1, FOREVER));
}

static int post_forgery(struct end *end, const struct skiffdv_cntr *cntr, const void *entry,
			size_t size, uint64_t *ticket)
{
	uint64_t threshold = 0;

	return CALL(CNTR, CNTR_TRIGGER_POST, CNTR(cntr->handle), QUEUE(end->qp->handle),
		    REQUEST(threshold),
		    skiff_attr_out(SKIFF_ATTR_RESPONSE, ticket, sizeof(*ticket)),
		    skiff_attr_in(SKIFF_ATTR_OPERATION, entry, size));
}

static void expect_bad_entry(struct end *end, const struct skiffdv_cntr *cntr,
			     const struct forgery *entry, size_t size)
{
	uint64_t ticket;
	struct ibv_wc wc;

	CHECK_OK(post_forgery(end, cntr, entry, size, &ticket));
	WAIT_UNTIL(poll_cq(end->setup.send_cq, 1, &wc));
	CHECK_EQUAL(wc.wr_id, entry->wqe.wr_id);
	CHECK(wc.status != IBV_WC_SUCCESS && wc.status != IBV_WC_WR_FLUSH_ERR);
	reconnect(end);
}

static void triggered_entries(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct forgery good = entry_for(&write), bad = good;
	uint8_t *large = memcpy(allocate(4 * KIB), &good, sizeof(good));
	uint64_t ticket;

	CHECK_EQUAL(post_forgery(end, cntr, &good, sizeof(good.wqe) - 1, &ticket), EINVAL);
	CHECK_EQUAL(post_forgery(end, cntr, large, to_qp(end->qp)->sq.ring.stride + 1, &ticket),
		    EINVAL);
	CHECK_EQUAL(post_forgery(end, cntr, large, 4 * KIB, &ticket), EINVAL);
	CHECK_EQUAL(post_forgery(end, cntr, &good, sizeof(good), NULL), EFAULT);
	bad.wqe.count = UINT16_MAX;
	expect_bad_entry(end, cntr, &bad, sizeof(bad));
	bad.wqe.flags |= SKIFF_WR_INLINE;
	expect_bad_entry(end, cntr, &bad, sizeof(bad));
	for (int i = 0; i < 2; i++) {
		bad = good;
		bad.wqe.opcode = i ? KERNEL_REG_MR : UINT8_MAX;
		expect_bad_entry(end, cntr, &bad, sizeof(bad));
	}
	check_memory(write.remote);
	CHECK_OK(post_forgery(end, cntr, &good, sizeof(good), &ticket));
	finish(end, &write, 1);
}

static void impossible_index_beside_triggers(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

	post_at(end, &write, cntr, 1);
	to_qp(end->qp)->sq.ring.header->client_index += 1000;
	count_up(cntr, 1);
	expect_event(&near, IBV_EVENT_QP_FATAL, end->qp);
	expect_send(end, write.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

/* A program harms only itself by writing the values. */
static void written_values(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *target = new_cntr(&near);

	update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, 5);
	memset((void *)cntr->values, 0xff, getpagesize());
	count_up(cntr, 0);
	expect_counts(target, 1, 0);
}

static int tag_op(struct matcher *matcher, struct skiff_tag_op op)
{
	uint32_t handle;

	return CALL(QUEUES, SRQ_TAG_OP, QUEUE(matcher->srq->handle), REQUEST(op),
		    skiff_attr_out(SKIFF_ATTR_RESPONSE, &handle, sizeof(handle)));
}

static void tag_operations(void)
{
	struct matcher *matcher = new_matcher(&near, 1);

	CHECK_EQUAL(tag_op(matcher, (struct skiff_tag_op){ .opcode = SKIFF_TAG_SYNC + 1 }),
		    EOPNOTSUPP);
	CHECK_EQUAL(tag_op(matcher, (struct skiff_tag_op){ .flags = SKIFF_TAG_WITH_COUNT << 1 }),
		    EOPNOTSUPP);
	CHECK_EQUAL(tag_op(matcher, (struct skiff_tag_op){ .reserved = 1 }), EINVAL);
	CHECK_EQUAL(tag_op(matcher, (struct skiff_tag_op){ .count = SKIFF_MAX_TAG_SGE + 1 }),
		    EINVAL);
	CHECK_OK(tag_op(matcher, (struct skiff_tag_op){ .count = SKIFF_MAX_TAG_SGE }));
}

static int open_tag_ring(struct matcher *matcher, struct skiff_ring_layout *layout)
{
	return CALL(TAG_RING, SRQ_OPEN_TAG_RING, QUEUE(matcher->srq->handle),
		    skiff_attr_out(SKIFF_ATTR_RESPONSE, layout, sizeof(*layout)));
}

static int drain(struct matcher *matcher)
{
	return CALL(TAG_RING, SRQ_DRAIN_TAG_RING, QUEUE(matcher->srq->handle));
}

/* A status of 0 means no completion. */
static void expect_entry(struct matcher *matcher, struct skiff_ring *ring,
			 struct skiff_tag_entry entry, int status)
{
	struct ibv_wc wc;

	entry.wr_id = ring->index;
	memcpy(skiff_ring_entry(ring, ring->index), &entry, sizeof(entry));
	skiff_ring_advance(ring, ring->index + 1);
	CHECK_OK(drain(matcher));
	CHECK_EQUAL(ring->header->device_index, ring->index);
	CHECK_EQUAL(ibv_poll_cq(matcher->cq, 1, &wc), !!status);
	CHECK(!status || ((int)wc.status == status && wc.wr_id == entry.wr_id));
}

static void tag_ring_entries(void)
{
	const struct skiff_tag_entry malformed[] = {
		{ .opcode = SKIFF_TAG_SYNC },
		{ .handle = 4 },
		{ .handle = UINT32_MAX, .opcode = SKIFF_TAG_DEL },
		{ .handle = 1 },
		{ .count = SKIFF_MAX_TAG_SGE + 1 },
		{ .space = SKIFF_TAG_SPACES },
		{ .source = SKIFF_MAX_TAG_SOURCE + 1 },
		{ .flags = SKIFF_TAG_WITH_COUNT },
		{ .reserved = 1 },
	};
	const struct skiff_tag_entry deletion = { .opcode = SKIFF_TAG_DEL,
						  .flags = SKIFF_TAG_SIGNALED,
						  .handle = 2 };
	struct matcher *matcher = new_matcher(&near, 4), *used = new_matcher(&near, 4);
	struct skiff_mapping mapping = {};
	struct skiff_ring_layout layout;
	struct skiff_ring ring = {};

	new_sender(used);
	CHECK_EQUAL(open_tag_ring(used, &layout), EBUSY);
	CHECK_EQUAL(drain(matcher), EINVAL);
	CHECK_OK(open_tag_ring(matcher, &layout));
	CHECK_OK(skiff_ring_map(to_client(near.context), &ring, &mapping, &layout));
	CHECK_EQUAL(open_tag_ring(matcher, &layout), EBUSY);
	CHECK_EQUAL(tag_op(matcher, (struct skiff_tag_op){}), EINVAL);

	expect_entry(matcher, &ring, (struct skiff_tag_entry){ .handle = 1 }, 0);
	for (int i = 0; i < COUNT_OF(malformed); i++)
		expect_entry(matcher, &ring, malformed[i], IBV_WC_LOC_QP_OP_ERR);
	expect_entry(matcher, &ring, deletion, IBV_WC_TM_ERR);
	skiff_ring_advance(&ring, ring.index + ring.mask + 2);
	CHECK_EQUAL(drain(matcher), EIO);
	skiff_unmap(to_client(near.context), &mapping);
}

static void regions(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	uint32_t first = memory_in(near.pd, 8, 0).buffer->mr->handle,
		 second = memory_in(near.pd, 8, 0).buffer->mr->handle;
	uint32_t alias = 1 << 24, local = SKIFFDV_COUNT_WRITE, remote = SKIFFDV_COUNT_REMOTE_WRITE;

	CHECK_EQUAL(CALL(REGIONS, MR_ALIAS, QUEUE(first), REQUEST(alias)), EINVAL);
	alias--;
	CHECK_OK(CALL(REGIONS, MR_ALIAS, QUEUE(first), REQUEST(alias)));
	CHECK_EQUAL(CALL(REGIONS, MR_ALIAS, QUEUE(second), REQUEST(alias)), EEXIST);
	alias--;
	CHECK_EQUAL(CALL(REGIONS, MR_ALIAS, QUEUE(first), REQUEST(alias)), EINVAL);

	CHECK_EQUAL(CALL(REGIONS, MR_ATTACH_CNTR, QUEUE(first), CNTR(cntr->handle), REQUEST(local)),
		    EINVAL);
	CHECK_OK(CALL(REGIONS, MR_ATTACH_CNTR, QUEUE(first), CNTR(cntr->handle), REQUEST(remote)));
	CHECK_EQUAL(CALL(REGIONS, MR_ATTACH_CNTR, QUEUE(first), CNTR(cntr->handle),
			 REQUEST(remote)),
		    EBUSY);
	CHECK_EQUAL(CALL(CNTR, CNTR_DESTROY, CNTR(cntr->handle)), EBUSY);
}

static const struct test_case cases[] = {
	CASE(handles, CLASSIC),		  CASE(updates, CLASSIC),
	CASE(watches, CLASSIC),		  CASE(direct_too_many_watches, CLASSIC),
	CASE(triggered_entries, CLASSIC), CASE(impossible_index_beside_triggers, CLASSIC),
	CASE(written_values, CLASSIC),	  CASE(tag_operations, CLASSIC),
	CASE(tag_ring_entries, CLASSIC),  CASE(regions, CLASSIC),
};

TOPIC(forged, cases)
