// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory. An unregistered buffer stands for it, and copies keep the two alike. */
#include <unistd.h>

#include "../../harness/harness.h"

#define DM_ACCESS (FULL_ACCESS | IBV_ACCESS_ZERO_BASED)
/* What lies on each side of an MR. It is no multiple of a page. */
#define MARGIN 4200

struct card_memory {
	struct ibv_dm *dm;
	struct slice whole, registered;
};

static void free_dm(void *dm)
{
	CHECK_OK(ibv_free_dm(dm));
}

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static struct ibv_dm *try_alloc(struct side *side, size_t length)
{
	struct ibv_dm *dm =
		ibv_alloc_dm(side->context, &(struct ibv_alloc_dm_attr){ .length = length });

	return dm ? own(dm, NULL, free_dm) : NULL;
}

static struct card_memory card_memory(struct side *side, size_t length, int access)
{
	struct card_memory made = { .whole = unregistered(MARGIN + length + MARGIN, 0) };
	struct buffer *buffer = made.whole.buffer;

	made.dm = MUST(try_alloc(side, buffer->length));
	made.registered = part(made.whole, MARGIN, length);
	CHECK_OK(ibv_memcpy_to_dm(made.dm, 0, buffer->bytes, buffer->length));
	buffer->mr = own(MUST(ibv_reg_dm_mr(side->pd, made.dm, MARGIN, length, access)), NULL,
			 deregister);
	buffer->iova = -MARGIN;
	return made;
}

static void check_card(struct card_memory memory)
{
	CHECK_OK(ibv_memcpy_from_dm(bytes_of(memory.whole), memory.dm, 0, memory.whole.length));
	check_memory(memory.whole);
}

static void copies(void)
{
	struct slice copy = unregistered(9000, 0), source = unregistered(400, 1);
	struct ibv_dm *dm = MUST(try_alloc(&near, copy.length));

	CHECK_OK(ibv_memcpy_to_dm(dm, 4000, bytes_of(source), source.length));
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, 2, bytes_of(source), 4), EINVAL);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, 4, bytes_of(source), 5), EINVAL);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, copy.length - 4, bytes_of(source), 8), EFAULT);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, -4, bytes_of(source), 8), EFAULT);
	CHECK_EQUAL(ibv_memcpy_from_dm(bytes_of(source), dm, 8, -4), EFAULT);

	/* It starts as zeros. */
	memset(copy.buffer->model, 0, copy.length);
	model_copy(part(copy, 4000, source.length), source);
	CHECK_OK(ibv_memcpy_from_dm(bytes_of(copy), dm, 0, copy.length));
}

static void both_ends(enum ibv_wr_opcode opcode)
{
	size_t length = is_atomic(opcode) ? 8 : 20000;
	struct card_memory local = card_memory(&near, length + 16, DM_ACCESS);
	struct card_memory remote = card_memory(&far, length + 8, DM_ACCESS);
	struct end *end = pair(IBV_QPT_RC);
	struct request one = request(end, opcode, part(local.registered, 16, length),
				     part(remote.registered, 8, length));

	prepare(end, &one, 1);
	post(end, &one, 1);
	expect_sent(end, &one);
	if (is_send(opcode))
		expect_arrived(end->peer, &one);
	model_effect(&one);
	check_card(local);
	check_card(remote);
}

static void expect_write_fault(size_t length, int access, uint64_t address)
{
	struct card_memory remote = card_memory(&far, length, access);
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad =
		request(scene.end, IBV_WR_RDMA_WRITE, memory(&near, 64), remote.registered);

	set_remote_address(&bad, address);
	expect_access_fault(&scene, bad);
	check_card(remote);
}

static void past_the_mr(void)
{
	expect_write_fault(64, DM_ACCESS, 1);
}

static void without_the_right(void)
{
	expect_write_fault(64, DM_ACCESS & ~IBV_ACCESS_REMOTE_WRITE, 0);
}

static void empty_mr(void)
{
	expect_write_fault(0, DM_ACCESS, 0);
}

static void refusals(void)
{
	struct ibv_alloc_dm_attr aligned = { .length = 8, .log_align_req = 64 };
	struct ibv_alloc_dm_attr unknown = { .length = 8, .comp_mask = 1 };
	struct card_memory memory = card_memory(&near, 64, DM_ACCESS);

	CHECK_REFUSED(try_alloc(&near, 0), EINVAL);
	CHECK_REFUSED(try_alloc(&near, SIZE_MAX), EINVAL);
	CHECK_REFUSED(ibv_alloc_dm(near.context, &aligned), EINVAL);
	CHECK_REFUSED(ibv_alloc_dm(near.context, &unknown), EINVAL);
	CHECK_REFUSED(ibv_reg_dm_mr(near.pd, memory.dm, 1, memory.whole.length, DM_ACCESS), EINVAL);
	CHECK_REFUSED(ibv_reg_dm_mr(near.pd, memory.dm, 0, 8, FULL_ACCESS), EINVAL);
	CHECK_EQUAL(ibv_free_dm(memory.dm), EBUSY);
	check_card(memory);
}

static void limit(void)
{
	struct ibv_device_attr_ex attr;
	struct ibv_dm *last;

	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	CHECK_REFUSED(try_alloc(&near, attr.max_dm_size + 1), EINVAL);
	MUST(try_alloc(&near, attr.max_dm_size - getpagesize()));
	last = MUST(try_alloc(&near, 1));
	CHECK_REFUSED(try_alloc(&near, 1), ENOMEM);
	release(last);
	MUST(try_alloc(&near, getpagesize()));
}

static const struct test_case cases[] = {
	CASE(copies, CLASSIC),	    EACH(both_ends, BIT(IBV_WR_SEND) | ONE_SIDED, CLASSIC),
	CASE(past_the_mr, CLASSIC), CASE(without_the_right, CLASSIC),
	CASE(empty_mr, CLASSIC),    CASE(refusals, CLASSIC),
	CASE(limit, CLASSIC),
};

TOPIC(device_memory, cases)
