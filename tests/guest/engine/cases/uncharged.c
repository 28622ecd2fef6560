// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the RDMA core allocates for a process outside its memory cgroup stays small. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

#define CGROUPS "/sys/fs/cgroup"
/* The process is in a child, and the limit is the parent's. */
#define LIMITED CGROUPS "/small"
#define INNER LIMITED "/inner"
#define LIMIT (32 * MIB)
/* The promise is an eighth. The rest is for slabs that are partly used. */
#define MOST_UNCHARGED (LIMIT / 5)
#define MOST_OBJECTS 30000

static int64_t figure(const char *path, const char *key)
{
	char text[8 * KIB];

	CHECK(try_read_file(path, text, sizeof(text)));
	return strtoll(MUST(strstr(text, key)) + strlen(key), NULL, 10);
}

static int64_t uncharged_slab(void)
{
	return figure("/proc/meminfo", "\nSlab:") * KIB - figure(LIMITED "/memory.stat", "\nslab ");
}

static void leave_cgroup(void *unused)
{
	CHECK(try_write_file(CGROUPS "/cgroup.procs", "0"));
	CHECK_OK(rmdir(INNER));
	CHECK_OK(rmdir(LIMITED));
}

static void enter_cgroup(void)
{
	CHECK(try_write_file(CGROUPS "/cgroup.subtree_control", "+memory"));
	CHECK(!mkdir(LIMITED, 0755) || errno == EEXIST);
	CHECK(!mkdir(INNER, 0755) || errno == EEXIST);
	CHECK(try_write_file(LIMITED "/cgroup.subtree_control", "+memory"));
	CHECK(try_write_file(LIMITED "/memory.max", text_of("%d", LIMIT)));
	CHECK(try_write_file(INNER "/cgroup.procs", "0"));
	own(NULL, NULL, leave_cgroup);
}

/* The context is closed with all that is left in it, as when a process exits. */
static int fill(void *(*make)(struct side *side, struct ibv_cq *cq))
{
	struct side side = { .device = near.device, .source = near.source };
	int64_t before = uncharged_slab();
	struct ibv_cq *cq;
	int count = 0;

	side_open(&side);
	cq = MUST(ibv_create_cq(side.context, 1, NULL, NULL, 0));
	while (count < MOST_OBJECTS && make(&side, cq))
		count++;
	CHECK_RANGE(count, 2, MOST_OBJECTS - 1);
	CHECK_EQUAL(errno, ENOMEM);
	CHECK_RANGE(uncharged_slab() - before, INT32_MIN, MOST_UNCHARGED);
	CHECK_OK(ibv_close_device(side.context));
	return count;
}

static void *make_pd(struct side *side, struct ibv_cq *cq)
{
	return ibv_alloc_pd(side->context);
}

static void *make_ah(struct side *side, struct ibv_cq *cq)
{
	struct ibv_ah_attr path = path_to(side, &far.gid);

	return ibv_create_ah(side->pd, &path);
}

static void *make_mw(struct side *side, struct ibv_cq *cq)
{
	return ibv_alloc_mw(side->pd, IBV_MW_TYPE_2);
}

static void *make_mr(struct side *side, struct ibv_cq *cq)
{
	return ibv_reg_mr(side->pd, side, 1, 0);
}

static void *make_cq(struct side *side, struct ibv_cq *cq)
{
	return ibv_create_cq(side->context, 1, NULL, NULL, 0);
}

static void *make_srq(struct side *side, struct ibv_cq *cq)
{
	return ibv_create_srq(side->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
}

static void *make_qp(struct side *side, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };

	return ibv_create_qp(side->pd, &attr);
}

static void *make_xrcd(struct side *side, struct ibv_cq *cq)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };

	return ibv_open_xrcd(side->context, &attr);
}

static void every_kind_is_bounded(void)
{
	static void *(*const makers[])(struct side *, struct ibv_cq *) = {
		make_qp, make_pd, make_ah, make_mw, make_mr, make_cq, make_srq, make_xrcd,
	};
	int counts[COUNT_OF(makers)];

	enter_cgroup();
	/* Keeps the cgroup's count alive between the contexts. */
	new_side();
	for (int i = 0; i < COUNT_OF(makers); i++) {
		step("kind %d", i);
		counts[i] = fill(makers[i]);
	}
	step("when all has been given back");
	CHECK_EQUAL(fill(makers[0]), counts[0]);
}

static const struct test_case cases[] = {
	CASE(every_kind_is_bounded, CLASSIC),
};

TOPIC(uncharged, cases)
