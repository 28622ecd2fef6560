// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Doorbell numbers, and the scan for rung bells. No bell here has a QP behind it. */

#include <kunit/test.h>

#include "queue/doorbell.h"
#include "sched/sched.h"

static int make_context(struct kunit *test)
{
	struct skiff_context *context = kunit_kzalloc(test, sizeof(*context), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, context);
	skiff_table_init(&context->qps);
	test->priv = context;
	context->memory.addr = kunit_kzalloc(test, sizeof(struct skiff_doorbell_page), GFP_KERNEL);
	return context->memory.addr ? 0 : -ENOMEM;
}

static void free_context(struct kunit *test)
{
	struct skiff_context *context = test->priv;

	/* Nothing was published, so the table has only numbers. */
	if (context)
		ida_destroy(&context->qps.numbers);
}

static struct skiff_qp *make_qp(struct kunit *test)
{
	struct skiff_qp *qp = kunit_kzalloc(test, sizeof(*qp), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, qp);
	qp->context = test->priv;
	return qp;
}

static enum skiff_served serve_some(struct skiff_context *context)
{
	enum skiff_served served;

	skiff_read_lock();
	served = skiff_doorbells_serve_some(context);
	skiff_read_unlock();
	return served;
}

static void neighbours_get_lines_of_their_own(struct kunit *test)
{
	struct skiff_qp *qp = make_qp(test);

	for (u32 slot = 0; slot < SKIFF_BELL_LINES; slot++) {
		KUNIT_ASSERT_EQ(test, skiff_doorbell_reserve(qp), 0);
		KUNIT_ASSERT_EQ(test, qp->doorbell, slot * SKIFF_BELLS_PER_LINE);
	}
	KUNIT_ASSERT_EQ(test, skiff_doorbell_reserve(qp), 0);
	KUNIT_EXPECT_EQ(test, qp->doorbell, 1);
	skiff_table_release(&qp->context->qps, skiff_doorbell_slot(qp->doorbell));
	KUNIT_ASSERT_EQ(test, skiff_doorbell_reserve(qp), 0);
	KUNIT_EXPECT_EQ(test, qp->doorbell, 1);
}

/* The slots go on into the second word of each line. */
static void newest_bell_is_found(struct kunit *test)
{
	struct skiff_context *context = test->priv;
	struct skiff_qp *qp = make_qp(test);

	for (u32 slot = 0; slot < 33 * SKIFF_BELL_LINES; slot++) {
		KUNIT_ASSERT_EQ(test, skiff_doorbell_reserve(qp), 0);
		KUNIT_ASSERT_EQ(test, skiff_doorbell_slot(qp->doorbell), slot);
		if ((slot + 1) % SKIFF_BELL_LINES > 2)
			continue;
		skiff_doorbell_ring(context, qp->doorbell);
		KUNIT_ASSERT_EQ(test, serve_some(context), SKIFF_SERVED_ALL);
		KUNIT_ASSERT_FALSE(test, skiff_doorbell_answer(context, qp->doorbell));
	}
	KUNIT_EXPECT_EQ(test, serve_some(context), SKIFF_SERVED_NOTHING);
}

static void busy_bells_starve_no_other(struct kunit *test)
{
	u32 per_call = SKIFF_RUN_BUDGET / SKIFF_SPAN_COST, busy = 4 * per_call;
	struct skiff_context *context = test->priv;
	u32 calls = 0;

	atomic_set(&context->slots, SKIFF_DOORBELLS);
	skiff_doorbell_ring(context, SKIFF_DOORBELLS - 1);
	while (atomic_read(skiff_doorbell_word(context, SKIFF_DOORBELLS - 1))) {
		KUNIT_ASSERT_LE(test, calls++, busy / per_call);
		for (u32 i = 0; i < busy; i++)
			skiff_doorbell_ring(context, i / 32 * SKIFF_BELLS_PER_LINE + i % 32);
		KUNIT_ASSERT_EQ(test, serve_some(context), SKIFF_SERVED_SOME);
	}
	skiff_doorbells_serve(context);
	KUNIT_EXPECT_NULL(test, memchr_inv(skiff_doorbell_page(context), 0,
					   sizeof(struct skiff_doorbell_page)));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(neighbours_get_lines_of_their_own),
	KUNIT_CASE(newest_bell_is_found),
	KUNIT_CASE(busy_bells_starve_no_other),
	{},
};

static struct kunit_suite doorbell_suite = {
	.name = "skiff_doorbell",
	.init = make_context,
	.exit = free_context,
	.test_cases = cases,
};

kunit_test_suite(doorbell_suite);
