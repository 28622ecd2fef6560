// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_rereg_mr(). Keys may change, so each request is made after the change. */
#include "../../harness/harness.h"

static void set_access(struct slice slice, int access)
{
	CHECK_OK(ibv_rereg_mr(slice.buffer->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access));
}

static void set_pd(struct slice slice, struct ibv_pd *pd)
{
	CHECK_OK(ibv_rereg_mr(slice.buffer->mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
}

static struct request write_to(struct end *end, struct slice target)
{
	return request(end, IBV_WR_RDMA_WRITE, memory(&near, target.length), target);
}

static void run_write(struct end *end, struct slice target)
{
	struct request write = write_to(end, target);

	run(end, &write, 1);
}

static void access_flags(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct slice target = memory_in(far.pd, 9000, 0);

	set_access(target, FULL_ACCESS);
	run_write(scene.end, target);
	set_access(target, IBV_ACCESS_REMOTE_READ);
	exchange_between(scene.end, IBV_WR_RDMA_READ, memory(&near, 9000), target);
	expect_access_fault(&scene, write_to(scene.end, target));
}

/* Pages that were pinned for reading must be pinned anew, or a peer could write to a constant. */
static void read_only_pages_stay_so(void)
{
	static const char constant[] = "constant";
	struct ibv_mr *mr = MUST(ibv_reg_mr(far.pd, (void *)constant, sizeof(constant), 0));

	CHECK_EQUAL(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
		    IBV_REREG_MR_ERR_CMD);
	CHECK_EQUAL(errno, EFAULT);
	CHECK_OK(ibv_dereg_mr(mr));
}

static void protection_domain(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct ibv_pd *first = new_pd(&far), *last = new_pd(&far);
	struct slice target = memory_in(first, 9000, FULL_ACCESS);

	set_pd(target, far.pd);
	release(first);
	run_write(scene.end, target);
	set_pd(target, last);
	CHECK_EQUAL(ibv_dealloc_pd(last), EBUSY);
	expect_access_fault(&scene, write_to(scene.end, target));
}

static void translation(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct slice after = unregistered(20000, 3), before = memory(&far, 100);
	struct ibv_mr *mr = before.buffer->mr;

	run_write(scene.end, before);
	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, bytes_of(after),
			      after.length, 0));
	after.buffer->mr = mr;
	run_write(scene.end, after);
	exchange_between(scene.end, IBV_WR_SEND, memory(&near, 100), after);
	expect_access_fault(&scene, write_to(scene.end, before));
}

static void bad_rights(void)
{
	struct slice target = memory(&far, 8);

	CHECK_EQUAL(ibv_rereg_mr(target.buffer->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				 IBV_ACCESS_REMOTE_WRITE),
		    IBV_REREG_MR_ERR_CMD);
	CHECK_EQUAL(errno, EINVAL);
}

static const struct test_case cases[] = {
	CASE(access_flags, CLASSIC),	  CASE(read_only_pages_stay_so, CLASSIC),
	CASE(protection_domain, CLASSIC), CASE(translation, CLASSIC),
	CASE(bad_rights, CLASSIC),
};

TOPIC(reregister, cases)
