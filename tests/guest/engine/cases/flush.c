// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* FLUSH, through the ring, as libibverbs before 45 cannot post it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "support.h"

#define ACCESS_FLUSH_GLOBAL BIT(8)
#define ACCESS_FLUSH_PERSISTENT BIT(9)
#define DEVICE_FLUSH_GLOBAL (1ULL << 38)
#define DEVICE_FLUSH_PERSISTENT (1ULL << 39)
#define WC_FLUSH 8
#define REGION_BYTES 5000
#define DAX_DEVICE "/dev/dax0.0"
#define DAX_ALIGNMENT (2 * MIB)
#define DAX_BYTES (4 * MIB)
#define DAX_AREA_BYTES (DAX_BYTES + 2 * DAX_ALIGNMENT)
#define PERSISTENT_ACCESS (FULL_ACCESS | ACCESS_FLUSH_PERSISTENT)

enum placement {
	GLOBAL = 1,
	PERSISTENT = 2,
};

enum selectivity {
	RANGE,
	WHOLE_REGION,
};

static bool kernel_has_flush(void)
{
	struct utsname system;

	CHECK_OK(uname(&system));
	return strverscmp(system.release, "6.2") >= 0;
}

static struct forgery flush_of(struct slice range, int placement, enum selectivity selectivity)
{
	struct forgery entry = { .wqe = { .wr_id = new_id(), .opcode = SKIFF_WR_FLUSH } };

	entry.wqe.flags = SKIFF_WR_SIGNALED;
	entry.wqe.remote.addr = address_of(range);
	entry.wqe.remote.rkey = range.buffer->mr->rkey;
	entry.wqe.remote.flush.length = range.length;
	entry.wqe.remote.flush.placement = placement;
	entry.wqe.remote.flush.selectivity = selectivity;
	return entry;
}

static void expect_flushed(struct end *end, struct forgery entry)
{
	post_entry(end, &entry);
	CHECK_EQUAL(expect_send(end, entry.wqe.wr_id, IBV_WC_SUCCESS).opcode, WC_FLUSH);
}

static void expect_refusal(struct end *end, struct forgery entry, enum ibv_wc_status status)
{
	post_entry(end, &entry);
	expect_send(end, entry.wqe.wr_id, status);
	if (status == IBV_WC_REM_ACCESS_ERR)
		expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	if (status == IBV_WC_REM_INV_REQ_ERR)
		expect_event(&far, IBV_EVENT_QP_REQ_ERR, end->peer->qp);
	expect_state(end, IBV_QPS_ERR);
	reconnect(end);
}

static void expect_access_refused(int access)
{
	uint8_t *bytes = bytes_of(unregistered(8, 0));

	CHECK(!ibv_reg_mr_iova2(far.pd, bytes, 8, (uintptr_t)bytes, FULL_ACCESS | access));
	CHECK(errno == EINVAL || errno == EOPNOTSUPP);
}

static void check_allowed_region(struct end *end)
{
	struct slice region = memory_in(far.pd, REGION_BYTES, FULL_ACCESS | ACCESS_FLUSH_GLOBAL);
	struct request write = request(end, IBV_WR_RDMA_WRITE, memory(&near, REGION_BYTES), region);
	struct forgery past_end = flush_of(region, GLOBAL, RANGE);

	write.wr.send_flags = 0;
	post(end, &write, 1);
	expect_flushed(end, flush_of(region, GLOBAL, RANGE));
	model_effect(&write);
	check_memory(region);
	expect_flushed(end, flush_of(part(region, 100, 1), GLOBAL, RANGE));

	past_end.wqe.remote.addr++;
	expect_refusal(end, past_end, IBV_WC_REM_ACCESS_ERR);
	past_end.wqe.remote.flush.selectivity = WHOLE_REGION;
	expect_flushed(end, past_end);
	expect_refusal(end, flush_of(region, PERSISTENT, RANGE), IBV_WC_REM_ACCESS_ERR);
}

static void works_where_the_kernel_has_it(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(far.context, NULL, &attr));
	CHECK_EQUAL(!!(attr.device_cap_flags_ex & DEVICE_FLUSH_GLOBAL), kernel_has_flush());
	CHECK_EQUAL(!!(attr.device_cap_flags_ex & DEVICE_FLUSH_PERSISTENT), kernel_has_flush());
	expect_access_refused(ACCESS_FLUSH_PERSISTENT);
	if (kernel_has_flush())
		check_allowed_region(pair(IBV_QPT_RC));
	else
		expect_access_refused(ACCESS_FLUSH_GLOBAL);
}

static void refused(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice plain = memory(&far, REGION_BYTES);

	expect_refusal(end, flush_of(plain, GLOBAL, RANGE), IBV_WC_REM_ACCESS_ERR);
	expect_refusal(end, flush_of(plain, GLOBAL, WHOLE_REGION), IBV_WC_REM_ACCESS_ERR);
	expect_refusal(end, flush_of(plain, 0, RANGE), IBV_WC_REM_INV_REQ_ERR);
	expect_refusal(end, flush_of(plain, 0x11, RANGE), IBV_WC_LOC_QP_OP_ERR);
	expect_refusal(end, flush_of(plain, GLOBAL, 4), IBV_WC_LOC_QP_OP_ERR);
	exchange(end, IBV_WR_SEND, 8);
}

static const struct test_case cases[] = {
	CASE(works_where_the_kernel_has_it, CLASSIC),
	CASE(refused, CLASSIC),
};

TOPIC(flush, cases)

static void unmap_area(void *area)
{
	CHECK_OK(munmap(area, DAX_AREA_BYTES));
}

/* It is not registered, and has ordinary memory on both sides. */
static struct slice map_persistent_memory(void)
{
	int protection = PROT_READ | PROT_WRITE, file = open(DAX_DEVICE, O_RDWR);
	struct buffer *buffer = allocate(sizeof(*buffer));
	uint8_t *area;

	CHECK(file >= 0);
	area = mmap(NULL, DAX_AREA_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(area != MAP_FAILED);
	own(area, NULL, unmap_area);
	buffer->bytes = area + DAX_ALIGNMENT - (uintptr_t)area % DAX_ALIGNMENT;
	buffer->model = allocate(DAX_BYTES);
	buffer->length = DAX_BYTES;
	CHECK(mmap(buffer->bytes, DAX_BYTES, protection, MAP_SHARED | MAP_FIXED, file, 0) ==
	      buffer->bytes);
	CHECK_OK(close(file));
	return (struct slice){ buffer, 0, DAX_BYTES };
}

static struct slice persistent_memory(int access)
{
	struct slice whole = map_persistent_memory();

	return register_at(whole, far.pd, access, (uintptr_t)bytes_of(whole));
}

static void ranges_and_regions(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice region = persistent_memory(PERSISTENT_ACCESS | ACCESS_FLUSH_GLOBAL);
	struct slice target = part(region, DAX_ALIGNMENT - 77, REGION_BYTES);
	struct request write = request(end, IBV_WR_RDMA_WRITE, memory(&near, REGION_BYTES), target);
	struct forgery past_end = flush_of(region, PERSISTENT, RANGE);

	write.wr.send_flags = 0;
	post(end, &write, 1);
	expect_flushed(end, flush_of(target, PERSISTENT, RANGE));
	model_effect(&write);
	expect_flushed(end, flush_of(region, PERSISTENT | GLOBAL, RANGE));
	expect_flushed(end, flush_of(target, PERSISTENT, WHOLE_REGION));
	check_memory(target);

	past_end.wqe.remote.addr++;
	expect_refusal(end, past_end, IBV_WC_REM_ACCESS_ERR);
}

/* The FLUSH takes many turns, so the ATOMIC WRITE usually has to come twice. */
static void commit_follows_flush(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice region = persistent_memory(PERSISTENT_ACCESS);
	struct request write =
		request(end, IBV_WR_RDMA_WRITE, memory(&near, 8), part(region, 0, 8));
	struct forgery flush = flush_of(region, PERSISTENT, WHOLE_REGION);
	struct forgery commit = entry_for(&write);

	commit.wqe.opcode = SKIFF_WR_ATOMIC_WRITE;
	post_entry(end, &flush);
	post_entry(end, &commit);
	expect_send(end, flush.wqe.wr_id, IBV_WC_SUCCESS);
	expect_send(end, commit.wqe.wr_id, IBV_WC_SUCCESS);
	model_effect(&write);
	check_memory(write.remote);
}

static void expect_not_persistent(uint8_t *bytes, size_t length)
{
	CHECK_REFUSED(ibv_reg_mr_iova2(far.pd, bytes, length, (uintptr_t)bytes, PERSISTENT_ACCESS),
		      EINVAL);
}

static void every_page_counts(void)
{
	uint8_t *bytes = bytes_of(persistent_memory(PERSISTENT_ACCESS));

	expect_not_persistent(bytes - 1, DAX_BYTES);
	expect_not_persistent(bytes + 1, DAX_BYTES);
	expect_not_persistent(bytes + DAX_BYTES, 8);
}

static int change_access(struct slice region, int access)
{
	return ibv_rereg_mr(region.buffer->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access);
}

static void reregistration(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice region = persistent_memory(FULL_ACCESS), plain = memory(&far, REGION_BYTES);

	expect_refusal(end, flush_of(region, PERSISTENT, RANGE), IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(change_access(region, PERSISTENT_ACCESS));
	expect_flushed(end, flush_of(region, PERSISTENT, RANGE));

	CHECK_EQUAL(ibv_rereg_mr(region.buffer->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				 bytes_of(plain), plain.length, 0),
		    IBV_REREG_MR_ERR_CMD);
	expect_flushed(end, flush_of(region, PERSISTENT, RANGE));

	CHECK_EQUAL(change_access(plain, PERSISTENT_ACCESS), IBV_REREG_MR_ERR_CMD);
	expect_refusal(end, flush_of(plain, PERSISTENT, RANGE), IBV_WC_REM_ACCESS_ERR);
}

static const struct test_case persistence_cases[] = {
	CASE(ranges_and_regions, CLASSIC),
	CASE(commit_follows_flush, CLASSIC),
	CASE(every_page_counts, CLASSIC),
	CASE(reregistration, CLASSIC),
};

TOPIC(persistence, persistence_cases)
