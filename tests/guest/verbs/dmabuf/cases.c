// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* MRs on dma-bufs. A case sees a buffer's bytes through a mapping of its own. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <rdma/ib_user_verbs.h>

#include "exporter.h"

#define BYTES (256 * KIB)
#define HUGE_PAGE (2 * MIB)
/* What lies on each side of an MR. It is no multiple of a page. */
#define MARGIN 4200
/* At each end of a mapping, this is left for the harness's guards. */
#define GUARDS 256
#define HIGH_IOVA 0xfedc000000000000ULL

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static struct ibv_mr *try_register(struct side *side, int fd, uint64_t offset, size_t length,
				   uint64_t iova, int access)
{
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(side->pd, offset, length, iova, fd, access);

	return mr ? own(mr, NULL, deregister) : NULL;
}

static void unmap(void *object)
{
	struct iovec *mapping = object;

	CHECK_OK(munmap(mapping->iov_base, mapping->iov_len));
}

/* The harness's buffer for a dma-buf of @bytes, in which offsets are the addresses. */
static struct slice mapped(int fd, size_t bytes)
{
	uint8_t *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct iovec *mapping = allocate(sizeof(*mapping));
	struct slice whole;

	CHECK(start != MAP_FAILED);
	*mapping = (struct iovec){ start, bytes };
	own(mapping, NULL, unmap);
	whole = unregistered(bytes, 0);
	memcpy(start, bytes_of(whole), bytes);
	whole.buffer->bytes = start + GUARDS;
	whole.buffer->model += GUARDS;
	whole.buffer->length -= 2 * GUARDS;
	whole.buffer->iova = GUARDS;
	return part(whole, 0, whole.buffer->length);
}

/* Registers @length bytes at @offset in the dma-buf that @whole shows, at @base + @offset. */
static struct slice try_register_part(struct side *side, int fd, struct slice whole, size_t offset,
				      size_t length, uint64_t base, int access)
{
	whole.buffer->iova += base;
	whole.buffer->mr = try_register(side, fd, offset, length, base + offset, access);
	return part(whole, offset - GUARDS, length);
}

/* Its descriptor has been closed. */
static struct slice dmabuf_memory(struct side *side, size_t length, uint64_t base, int access)
{
	int fd = new_dmabuf(BYTES);
	struct slice slice =
		try_register_part(side, fd, mapped(fd, BYTES), MARGIN, length, base, access);

	MUST(slice.buffer->mr);
	close(fd);
	return slice;
}

/* How many dma-bufs exist. */
static int census(void)
{
	FILE *file = MUST(fopen("/sys/kernel/debug/dma_buf/bufinfo", "r"));
	char line[256];
	int count = -1;

	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "Total %d objects", &count) == 1)
			break;
	fclose(file);
	CHECK(count >= 0);
	return count;
}

static void both_ends(enum ibv_wr_opcode opcode)
{
	size_t length = is_atomic(opcode) ? 8 : 200000;

	exchange_between(pair(IBV_QPT_RC), opcode,
			 part(dmabuf_memory(&near, length + 16, 0, FULL_ACCESS), 16, length),
			 part(dmabuf_memory(&far, length + 8, HIGH_IOVA, FULL_ACCESS), 8, length));
}

static void datagram(void)
{
	exchange_between(pair(IBV_QPT_UD), IBV_WR_SEND, dmabuf_memory(&near, 501, HIGH_IOVA, 0),
			 dmabuf_memory(&far, GRH_BYTES + 501, 0, IBV_ACCESS_LOCAL_WRITE));
}

static void expect_write_fault(size_t length, int access, int64_t shift)
{
	struct slice remote = dmabuf_memory(&far, length, 0, access);
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad = request(scene.end, IBV_WR_RDMA_WRITE, memory(&near, 64), remote);

	set_remote_address(&bad, address_of(remote) + shift);
	expect_access_fault(&scene, bad);
}

static void before_the_mr(void)
{
	expect_write_fault(64, FULL_ACCESS, -1);
}

static void past_the_mr(void)
{
	expect_write_fault(64, FULL_ACCESS, 1);
}

static void without_the_right(void)
{
	expect_write_fault(64, FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE, 0);
}

static void empty_mr(void)
{
	expect_write_fault(0, FULL_ACCESS, 0);
}

/* They share the kernel's mapping. */
static void outlives_another_mr(void)
{
	int fd = new_dmabuf(BYTES);
	struct ibv_mr *first = MUST(try_register(&near, fd, 0, BYTES, 0, FULL_ACCESS));
	struct slice remote =
		try_register_part(&far, fd, mapped(fd, BYTES), MARGIN, 9000, 0, FULL_ACCESS);

	close(fd);
	release(first);
	exchange_between(pair(IBV_QPT_RC), IBV_WR_RDMA_WRITE, memory(&near, 9000), remote);
}

static void keeps_the_buffer(void)
{
	struct slice source = memory(&near, BYTES), copy = memory(&near, BYTES);
	int before = census(), fd = new_dmabuf(BYTES);
	struct ibv_mr *mr = MUST(try_register(&far, fd, 0, BYTES, 0, FULL_ACCESS));
	struct slice remote = unregistered(BYTES, 0);
	struct end *end = pair(IBV_QPT_RC);
	struct request both[2];

	close(fd);
	CHECK_EQUAL(census(), before + 1);
	remote.buffer->mr = mr;
	remote.buffer->iova = 0;
	both[0] = request(end, IBV_WR_RDMA_WRITE, source, remote);
	both[1] = request(end, IBV_WR_RDMA_READ, copy, remote);
	post(end, both, 2);
	expect_sent(end, &both[0]);
	expect_sent(end, &both[1]);
	model_copy(copy, source);
	release(mr);
	WAIT_UNTIL(census() == before);
}

static void refusals(void)
{
	int before = census(), fd = new_dmabuf(BYTES);
	uint64_t last_page = -(uint64_t)getpagesize();

	CHECK_REFUSED(try_register(&near, -1, 0, 8, 0, 0), EBADF);
	CHECK_REFUSED(try_register(&near, near.context->cmd_fd, 0, 8, 0, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, 0, BYTES + 1, 0, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, 1, BYTES, 1, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, BYTES + 1, 0, 1, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, last_page, BYTES, 0, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, 0, BYTES, last_page, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, 8, 8, 4, 0), EINVAL);
	CHECK_REFUSED(try_register(&near, fd, 0, 8, 0, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	CHECK(!try_register(&near, fd, 0, 8, 0, IBV_ACCESS_ON_DEMAND));
	CHECK(!try_register(&near, fd, 0, 8, 0, IBV_ACCESS_ZERO_BASED));
	release(MUST(try_register(&near, fd, BYTES - 1, 1, -1, IBV_ACCESS_RELAXED_ORDERING)));
	close(fd);
	WAIT_UNTIL(census() == before);
}

static void read_only(void)
{
	int fd;

	if (!exporter_is("vgem"))
		skip("the exporter has no read-only buffers");
	fd = vgem_dmabuf(BYTES, O_RDONLY);
	CHECK_REFUSED(try_register(&near, fd, 0, BYTES, 0, IBV_ACCESS_LOCAL_WRITE), EACCES);
	MUST(try_register(&near, fd, 0, BYTES, 0, IBV_ACCESS_REMOTE_READ));
	close(fd);
}

/* libibverbs refuses by itself, so this writes the command. */
static void cannot_be_reregistered(void)
{
	struct slice remote = dmabuf_memory(&far, 64, 0, FULL_ACCESS);
	struct ib_uverbs_rereg_mr_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_rereg_mr body;
	} command = {
		{ IB_USER_VERBS_CMD_REREG_MR, sizeof(command) / 4, sizeof(response) / 4 },
		{ .response = (uintptr_t)&response,
		  .mr_handle = remote.buffer->mr->handle,
		  .flags = IBV_REREG_MR_CHANGE_ACCESS },
	};

	CHECK_EQUAL(write(far.context->cmd_fd, &command, sizeof(command)), -1);
	CHECK_EQUAL(errno, EOPNOTSUPP);
	exchange_between(pair(IBV_QPT_RC), IBV_WR_RDMA_WRITE, memory(&near, 64), remote);
}

/* Linux 6.12 maps these wrongly. The MR must then be refused, and otherwise work. */
static void expect_huge_pages(size_t start, size_t bytes, size_t offset, size_t length)
{
	struct slice whole, remote;
	int memfd, fd;

	if (!exporter_is("udmabuf") || access("/proc/sys/vm/nr_hugepages", F_OK))
		skip("the exporter has no huge pages");
	memfd = memfd_create("huge", MFD_ALLOW_SEALING | MFD_HUGETLB);
	CHECK_OK(ftruncate(memfd, 2 * HUGE_PAGE));
	CHECK_OK(fallocate(memfd, 0, 0, 2 * HUGE_PAGE));
	fd = udmabuf_of(memfd, start, bytes);
	whole = mapped(fd, bytes);
	remote = try_register_part(&far, fd, whole, offset, length, 0, FULL_ACCESS);
	if (remote.buffer->mr) {
		exchange_between(pair(IBV_QPT_RC), IBV_WR_RDMA_WRITE, memory(&near, length),
				 remote);
	} else {
		CHECK_EQUAL(errno, EOPNOTSUPP);
		CHECK(getenv("UDMABUF_MAY_BE_FAULTY"));
	}
	close(fd);
	close(memfd);
}

static void across_huge_pages(void)
{
	expect_huge_pages(0, 2 * HUGE_PAGE, HUGE_PAGE - 100000, 200000);
}

static void start_of_a_huge_page(void)
{
	expect_huge_pages(0, HUGE_PAGE, GUARDS, 64);
}

static void one_page_of_a_huge_page(void)
{
	expect_huge_pages(getpagesize(), getpagesize(), GUARDS, 64);
}

static void device_removed(void)
{
	int before = census(), fd = new_dmabuf(BYTES);
	char command[128];

	MUST(try_register(&near, fd, 0, BYTES, 0, FULL_ACCESS));
	close(fd);
	CHECK_EQUAL(census(), before + 1);
	snprintf(command, sizeof(command), "rdma link del %s", near.device->name);
	CHECK_OK(system(command));
	WAIT_UNTIL(census() == before);
	pass_and_exit();
}

static const struct test_case cases[] = {
	EACH(both_ends, COPIES | ATOMICS, CLASSIC),
	CASE(datagram, CLASSIC),
	CASE(before_the_mr, CLASSIC),
	CASE(past_the_mr, CLASSIC),
	CASE(without_the_right, CLASSIC),
	CASE(empty_mr, CLASSIC),
	CASE(outlives_another_mr, CLASSIC),
	CASE(keeps_the_buffer, CLASSIC),
	CASE(refusals, CLASSIC),
	CASE(read_only, CLASSIC),
	CASE(cannot_be_reregistered, CLASSIC),
	CASE(across_huge_pages, CLASSIC),
	CASE(start_of_a_huge_page, CLASSIC),
	CASE(one_page_of_a_huge_page, CLASSIC),
	CASE(device_removed, CLASSIC | FINAL),
};

TOPIC(dmabuf, cases)
