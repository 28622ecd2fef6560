// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A resize that is refused for want of address space leaves its queue working. */
#include <sys/resource.h>

#include "support.h"

/* Returns the limit as it was. */
static rlim_t limit_address_space(rlim_t bytes)
{
	struct rlimit limit;
	rlim_t old;

	CHECK_OK(getrlimit(RLIMIT_AS, &limit));
	old = limit.rlim_cur;
	limit.rlim_cur = bytes;
	CHECK_OK(setrlimit(RLIMIT_AS, &limit));
	return old;
}

static void resizing_cq(void)
{
	struct end *end = pair(IBV_QPT_RC);
	rlim_t old = limit_address_space(1);

	CHECK_EQUAL(ibv_resize_cq(end->setup.send_cq, 1000), ENOMEM);
	limit_address_space(old);
	exchange(end, IBV_WR_SEND, 8);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static void resizing_srq(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_srq_attr attr = { .max_wr = 1000 };
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;
	rlim_t old;

	setup.srq = own(MUST(ibv_create_srq(far.pd, &init)), NULL, destroy_srq);
	end = join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, setup));
	old = limit_address_space(1);
	CHECK_EQUAL(ibv_modify_srq(setup.srq, &attr, IBV_SRQ_MAX_WR), ENOMEM);
	limit_address_space(old);
	exchange(end, IBV_WR_SEND, 8);
}

static const struct test_case cases[] = {
	CASE(resizing_cq, CLASSIC),
	CASE(resizing_srq, CLASSIC),
};

TOPIC(no_room, cases)
