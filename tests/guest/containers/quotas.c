// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Limits that the system sets. unprivileged.test runs these as an ordinary user in a cgroup. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "../harness/harness.h"

#define LOCKED_BYTES (1 << 20)
#define CGROUP_OBJECTS 16
/* Near and far have a PD each, and two of the cgroup's three handles. */
#define SPARE_OBJECTS (CGROUP_OBJECTS - 2)

static struct ibv_mr *pin(void *start, size_t length)
{
	return ibv_reg_mr(near.pd, start, length, IBV_ACCESS_LOCAL_WRITE);
}

static void locked_memory(void)
{
	const struct rlimit limit = { LOCKED_BYTES, LOCKED_BYTES };
	const size_t half = LOCKED_BYTES / 2;
	uint8_t *start = mmap(NULL, 2 * LOCKED_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &limit));
	/* The second round needs all that the first one took, or was refused. */
	for (int round = 0; round < 2; round++) {
		struct ibv_mr *first, *second;

		CHECK_REFUSED(pin(start, LOCKED_BYTES + 1), ENOMEM);
		first = MUST(pin(start, half));
		second = MUST(pin(start + half, half));
		CHECK_REFUSED(pin(start + LOCKED_BYTES, 1), ENOMEM);
		CHECK_OK(ibv_dereg_mr(second));
		CHECK(ibv_rereg_mr(first, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start,
				   LOCKED_BYTES + 1, 0));
		CHECK_OK(ibv_dereg_mr(first));
	}
	CHECK_OK(munmap(start, 2 * LOCKED_BYTES));
}

static void cgroup_handles(void)
{
	for (int round = 0; round < 2; round++) {
		struct ibv_context *last = MUST(ibv_open_device(near.device));

		CHECK_REFUSED(ibv_open_device(near.device), EAGAIN);
		CHECK_OK(ibv_close_device(last));
	}
}

static void cgroup_objects(void)
{
	struct ibv_qp_init_attr qp = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_ah_attr path = path_to(&near, &far.gid);
	struct ibv_pd *last = NULL;

	qp.send_cq = MUST(ibv_create_cq(near.context, 1, NULL, NULL, 0));
	qp.recv_cq = qp.send_cq;
	for (int i = 1; i < SPARE_OBJECTS; i++)
		last = new_pd(&near);
	CHECK_REFUSED(ibv_alloc_pd(far.context), EAGAIN);
	CHECK_REFUSED(ibv_create_cq(near.context, 1, NULL, NULL, 0), EAGAIN);
	CHECK_REFUSED(ibv_create_qp(near.pd, &qp), EAGAIN);
	CHECK_REFUSED(ibv_create_srq(near.pd, &srq), EAGAIN);
	CHECK_REFUSED(ibv_create_ah(near.pd, &path), EAGAIN);
	CHECK_REFUSED(ibv_alloc_mw(near.pd, IBV_MW_TYPE_1), EAGAIN);
	CHECK_REFUSED(pin(&path, sizeof(path)), EAGAIN);
	release(last);
	CHECK_OK(ibv_destroy_qp(MUST(ibv_create_qp(near.pd, &qp))));
	CHECK_OK(ibv_destroy_cq(qp.send_cq));
}

static const struct test_case cases[] = {
	CASE(locked_memory, CLASSIC),
	CASE(cgroup_handles, CLASSIC),
	CASE(cgroup_objects, CLASSIC),
};

TOPIC(quota, cases)
