// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Bells, kicks and mappings that name nothing, or what is not the caller's. */
#include <sys/ioctl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static void bells_without_a_queue_pair(void)
{
	struct skiff_doorbell_page *page = doorbell_page(&near);
	struct end *end = pair(IBV_QPT_RC), *gone = new_end(&near, defaults(IBV_QPT_RC));
	uint32_t doorbell = to_qp(gone->qp)->sq.doorbell;

	release(gone->qp);
	memset(page->bells, 0xff, sizeof(page->bells));
	CHECK_OK(try_kick(&near, SKIFF_KICK_HELP, 0));
	CHECK_OK(try_kick(&near, SKIFF_KICK_ALL, 0));
	CHECK(!is_rung(end));
	CHECK(!(page->bells[doorbell / 32] & BIT(doorbell % 32)));
	exchange(end, IBV_WR_SEND, 300 * KIB);
	memset(page->bells, 0, sizeof(page->bells));
}

static void kick_requests(void)
{
	struct end *end = pair(IBV_QPT_RC);
	int file = to_client(near.context)->kick_fd;
	const unsigned long unknown[] = { 0, SKIFF_KICK_QP - 1, SKIFF_KICK_ALL + 1,
					  _IOW(0x1b, 0xe0, int), UINT32_MAX };
	char byte = 0;

	for (int i = 0; i < COUNT_OF(unknown); i++)
		CHECK_EQUAL(try_kick(&near, unknown[i], to_qp(end->qp)->sq.doorbell), ENOTTY);
	CHECK(read(file, &byte, 1) < 0 && errno == EINVAL);
	CHECK(write(file, &byte, 1) < 0 && errno == EINVAL);
	CHECK(mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE, file, 0) == MAP_FAILED);
	exchange(end, IBV_WR_SEND, 8);
}

static void kick_arguments(void)
{
	struct end *end = pair(IBV_QPT_RC), *gone = new_end(&near, defaults(IBV_QPT_RC));
	unsigned long own = to_qp(end->qp)->sq.doorbell;
	const unsigned long bad[] = { to_qp(gone->qp)->sq.doorbell, SKIFF_DOORBELLS - 1,
				      SKIFF_DOORBELLS + own, (1UL << 32) + own, -1UL };

	release(gone->qp);
	for (int i = 0; i < COUNT_OF(bad); i++) {
		step("doorbell %#lx", bad[i]);
		CHECK_EQUAL(try_kick(&near, SKIFF_KICK_QP, bad[i]), EINVAL);
		CHECK_EQUAL(try_kick(&near, SKIFF_KICK_BURST, bad[i]), EINVAL);
	}
	step("%s", "");
	CHECK_EQUAL(try_kick(&near, SKIFF_KICK_HELP, 1), EINVAL);
	CHECK_EQUAL(try_kick(&near, SKIFF_KICK_ALL, 1UL << 32), EINVAL);
	CHECK_EQUAL(try_kick(new_side(), SKIFF_KICK_QP, own), EINVAL);
	exchange(end, IBV_WR_SEND, 8);
}

static void kick_after_the_context(void)
{
	struct side *side = new_side();
	int file = dup(to_client(side->context)->kick_fd);

	CHECK_OK(ioctl(file, SKIFF_KICK_ALL, 0UL));
	release(side);
	CHECK(ioctl(file, SKIFF_KICK_ALL, 0UL) < 0 && errno == EIO);
	CHECK_OK(close(file));
}

/* A ring of several pages that has not been mapped yet. */
static struct skiff_ring_layout unmapped_cq(struct ibv_cq *cq)
{
	struct {
		struct ib_uverbs_create_cq_resp core;
		struct skiff_create_cq_resp skiff;
	} response = {};

	*cq = (struct ibv_cq){};
	CHECK_OK(ibv_cmd_create_cq(near.context, 256, NULL, 0, cq, COMMAND, SIZE_OF(create_cq),
				   &response, sizeof(response)));
	return response.skiff.ring;
}

static void *try_map(const struct side *side, uint64_t offset, size_t size, int flags)
{
	void *mapping =
		mmap(NULL, size, PROT_READ | PROT_WRITE, flags, side->context->cmd_fd, offset);

	return mapping == MAP_FAILED ? NULL : mapping;
}

static void wrong_mapping(void)
{
	struct ibv_cq cq;
	struct skiff_ring_layout ring = unmapped_cq(&cq);
	size_t page = getpagesize(), size = ring.mmap_size;

	CHECK_REFUSED(try_map(&near, ring.mmap_offset, size - page, MAP_SHARED), EINVAL);
	CHECK_REFUSED(try_map(&near, ring.mmap_offset, size + page, MAP_SHARED), EINVAL);
	CHECK_REFUSED(try_map(&near, ring.mmap_offset + page, size - page, MAP_SHARED), EINVAL);
	CHECK_REFUSED(try_map(&near, ring.mmap_offset + (page << 32), size, MAP_SHARED), EINVAL);
	CHECK_REFUSED(try_map(&near, ring.mmap_offset, size, MAP_PRIVATE), EINVAL);
	CHECK_REFUSED(try_map(new_side(), ring.mmap_offset, size, MAP_SHARED), EINVAL);
	/* None of those has used the offset up. */
	CHECK_OK(munmap(MUST(try_map(&near, ring.mmap_offset, size, MAP_SHARED)), size));
	CHECK_OK(ibv_cmd_destroy_cq(&cq));

	ring = unmapped_cq(&cq);
	CHECK_OK(ibv_cmd_destroy_cq(&cq));
	CHECK_REFUSED(try_map(&near, ring.mmap_offset, size, MAP_SHARED), EINVAL);
}

static int try_insert(struct ibv_context *context, const struct skiff_ring_layout *ring, void *at)
{
	struct skiff_insert insert = { ring->mmap_offset, ring->mmap_size, (uintptr_t)at };
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attr;
	} call = {
		.header = { .length = sizeof(call),
			    .object_id = SKIFF_OBJECT_CONTEXT,
			    .method_id = SKIFF_METHOD_CONTEXT_INSERT,
			    .num_attrs = 1,
			    .driver_id = SKIFF_DRIVER_ID },
		.attr = { .attr_id = SKIFF_ATTR_CONTEXT_REQUEST,
			  .len = sizeof(insert),
			  .data = (uintptr_t)&insert },
	};

	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0;
}

static void wrong_insertion(void)
{
	struct ibv_cq cq, other_cq;
	struct skiff_ring_layout ring = unmapped_cq(&cq), other = unmapped_cq(&other_cq);
	size_t page = getpagesize(), size = ring.mmap_size;
	uint8_t *arena =
		mmap(NULL, 2 * size, PROT_READ, MAP_SHARED, to_client(near.context)->kick_fd, 0);
	uint8_t *plain = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(arena != MAP_FAILED && plain != MAP_FAILED);
	CHECK_EQUAL(try_insert(near.context, &ring, NULL), EINVAL);
	CHECK_EQUAL(try_insert(near.context, &ring, plain), EINVAL);
	CHECK_EQUAL(try_insert(near.context, &ring, arena + 8), EINVAL);
	CHECK_EQUAL(try_insert(near.context, &ring, arena + size + page), EINVAL);
	CHECK_EQUAL(try_insert(new_side()->context, &ring, arena), EINVAL);
	CHECK_OK(try_insert(near.context, &ring, arena + size));
	CHECK_EQUAL(arena[2 * size - 1], 0);
	CHECK_EQUAL(try_insert(near.context, &ring, arena), EINVAL);
	CHECK_EQUAL(try_insert(near.context, &other, arena + size), EBUSY);
	CHECK_OK(munmap(arena, 2 * size) || munmap(plain, size));
	CHECK_OK(ibv_cmd_destroy_cq(&cq) || ibv_cmd_destroy_cq(&other_cq));
}

static void second_mapping(void)
{
	struct ibv_cq cq;
	struct skiff_ring_layout ring = unmapped_cq(&cq);
	size_t size = ring.mmap_size;
	uint8_t *bytes = MUST(try_map(&near, ring.mmap_offset, size, MAP_SHARED));

	CHECK_REFUSED(try_map(&near, ring.mmap_offset, size, MAP_SHARED), EINVAL);
	CHECK(mremap(bytes, size, 2 * size, MREMAP_MAYMOVE) == MAP_FAILED);
	for (size_t i = 0; i < size; i++)
		CHECK_EQUAL(bytes[i], 0);

	/* The pages outlive their CQ, and must not have become another's. */
	CHECK_OK(ibv_cmd_destroy_cq(&cq));
	memset(bytes, 0xff, size);
	exchange(pair(IBV_QPT_RC), IBV_WR_SEND, 8);
	for (size_t i = 0; i < size; i++)
		CHECK_EQUAL(bytes[i], 0xff);
	CHECK_OK(munmap(bytes, size));
}

static const struct test_case cases[] = {
	CASE(bells_without_a_queue_pair, CLASSIC),
	CASE(kick_requests, CLASSIC),
	CASE(kick_arguments, CLASSIC),
	CASE(kick_after_the_context, CLASSIC),
	CASE(wrong_mapping, CLASSIC),
	CASE(wrong_insertion, CLASSIC),
	CASE(second_mapping, CLASSIC),
};

TOPIC(bad_call, cases)
