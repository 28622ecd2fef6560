// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ATOMIC WRITE, which only ibv_wr_*() can post. */
#include <sys/utsname.h>

#include "../../harness/harness.h"

static struct scene atomic_write_scene(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct utsname system;

	CHECK_OK(uname(&system));
	if (strverscmp(system.release, "6.2") < 0)
		skip("ATOMIC WRITE came with Linux 6.2");
	setup.send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE;
	return scene_with(setup);
}

/* The value is copied by the post, as inline data is. */
static struct request write_to(struct end *end, struct slice target)
{
	return request(end, IBV_WR_ATOMIC_WRITE, unregistered(8, 0), target);
}

static void writes_eight_bytes(void)
{
	struct end *end = atomic_write_scene().end;
	struct slice target =
		memory_in(far.pd, 24, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct request write = write_to(end, part(target, 8, 8));

	run(end, &write, 1);
}

static void keeps_its_place(void)
{
	struct end *end = atomic_write_scene().end;
	struct slice target = memory(&far, 40 * KIB), last = part(target, 40 * KIB - 8, 8);
	struct request chain[] = {
		request(end, IBV_WR_RDMA_WRITE, memory(&near, target.length), target),
		write_to(end, last),
		write_to(end, last),
		request(end, IBV_WR_RDMA_READ, memory(&near, 8), last),
	};

	run(end, chain, COUNT_OF(chain));
}

static void misaligned(void)
{
	struct scene scene = atomic_write_scene();

	expect_remote_fault(&scene, write_to(scene.end, part(memory(&far, 16), 4, 8)),
			    IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void missing_right(void)
{
	struct scene scene = atomic_write_scene();
	struct slice target = memory_in(far.pd, 8, FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);

	expect_access_fault(&scene, write_to(scene.end, target));
}

static void past_end(void)
{
	struct scene scene = atomic_write_scene();
	struct slice target = memory(&far, 15);
	struct request bad = write_to(scene.end, target);

	set_remote_address(&bad, address_of(target) + 8);
	expect_access_fault(&scene, bad);
}

static const struct test_case cases[] = {
	CASE(writes_eight_bytes, DATA | EXTENDED),
	CASE(keeps_its_place, DATA | EXTENDED),
	CASE(misaligned, EXTENDED),
	CASE(missing_right, EXTENDED),
	CASE(past_end, EXTENDED),
};

TOPIC(atomic_write, cases)
