// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Many objects and large ones: that they work, what they cost, and that it comes back. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define QUEUE_PAIRS 10000
/* Of a small QP and its CQ together. */
#define MOST_BYTES_EACH (24 * KIB)
/* Room for what the kernel caches, and less than one page for every tenth QP. */
#define MOST_BYTES_KEPT (4 * MIB)

/* Grows by what the kernel takes for itself. The CPUs' own lists of free pages can be long. */
static int64_t kernel_bytes(void)
{
	static const char *const others[] = { "nr_free_pages", "count:", "nr_anon_pages",
					      "nr_file_pages", "nr_slab_reclaimable" };
	FILE *zones = MUST(fopen("/proc/zoneinfo", "r"));
	char line[256], name[64];
	long pages, sum = 0;

	while (fgets(line, sizeof(line), zones))
		if (sscanf(line, "%63s %ld", name, &pages) == 2)
			for (int i = 0; i < COUNT_OF(others); i++)
				sum += strcmp(name, others[i]) ? 0 : pages;
	fclose(zones);
	return -sum * getpagesize();
}

static struct end *small_end(struct side *side)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.cap = (struct ibv_qp_cap){ 8, 8, 1, 1, 0 };
	setup.send_cq = new_cq(side, 16, NULL);
	setup.recv_cq = setup.send_cq;
	return new_end(side, setup);
}

static void send_on_each(struct end **ends, int count)
{
	struct request *sends = many(ends[0], IBV_WR_SEND, 8, count);

	for (int i = 0; i < count; i++) {
		prepare(ends[i], &sends[i], 1);
		post(ends[i], &sends[i], 1);
	}
	for (int i = 0; i < count; i++)
		finish(ends[i], &sends[i], 1);
}

static void queue_pairs(void)
{
	struct end **ends = allocate(QUEUE_PAIRS * sizeof(*ends));
	struct end **peers = ends + QUEUE_PAIRS / 2;
	int64_t before = kernel_bytes(), each;

	for (int i = 0; i < QUEUE_PAIRS / 2; i++) {
		ends[i] = join(small_end(&near), small_end(&far));
		peers[i] = ends[i]->peer;
	}
	send_on_each(ends, QUEUE_PAIRS / 2);
	send_on_each(peers, QUEUE_PAIRS / 2);
	each = (kernel_bytes() - before) / QUEUE_PAIRS;
	printf("# %d bytes for each QP with its CQ\n", (int)each);
	/* Each has a ring of at least a page, so less would show that the measure is blind. */
	CHECK_RANGE(each, 2 * getpagesize(), MOST_BYTES_EACH);
	audit_owned();
	release_owned();
	WAIT_UNTIL(kernel_bytes() - before < MOST_BYTES_KEPT);
	printf("# %d KiB kept\n", (int)((kernel_bytes() - before) / KIB));
}

static void completion_queues(void)
{
	const int sizes[] = { 65536, near.limits.max_cqe };
	int64_t before = kernel_bytes();

	/* As many as mlx5 has. */
	CHECK(near.limits.max_cqe >= 4194303);
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct setup setup = defaults(IBV_QPT_RC);

		step("%d entries", sizes[i]);
		setup.send_cq = new_cq(&near, sizes[i], NULL);
		exchange(join(new_end(&near, setup), small_end(&far)), IBV_WR_SEND, 8);
	}
	CHECK_REFUSED(try_create_cq(&near, near.limits.max_cqe + 1, NULL, 0), EINVAL);
	audit_owned();
	release_owned();
	WAIT_UNTIL(kernel_bytes() - before < MOST_BYTES_KEPT);
}

static void one_process_has_every_qp(void)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC };
	struct ibv_qp **qps = allocate(near.limits.max_qp * sizeof(*qps));
	int count = 0;

	init.send_cq = new_cq(&near, 1, NULL);
	init.recv_cq = init.send_cq;
	while (count < near.limits.max_qp && (qps[count] = ibv_create_qp(near.pd, &init)))
		count++;
	/* The core has QP 1. */
	CHECK_EQUAL(count, near.limits.max_qp - 1);
	while (count)
		CHECK_OK(ibv_destroy_qp(qps[--count]));
}

static const struct test_case cases[] = {
	CASE(one_process_has_every_qp, CLASSIC),
	CASE(queue_pairs, CLASSIC),
	CASE(completion_queues, CLASSIC),
};

TOPIC(scale, cases)
