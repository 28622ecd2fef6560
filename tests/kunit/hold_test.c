// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Holds, and waiting them out. */

#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/workqueue.h>

#include "mem/hold.h"

/* @work writes the flags, and the test reads them. */
struct holder {
	struct work_struct work;
	bool begun;
	bool finished;
};

static void hold_for_a_while(struct work_struct *work)
{
	struct holder *holder = container_of(work, struct holder, work);

	skiff_hold_begin();
	WRITE_ONCE(holder->begun, true);
	mdelay(100);
	WRITE_ONCE(holder->finished, true);
	skiff_hold_end();
}

static void wait_outlasts_a_hold(struct kunit *test)
{
	struct holder holder = {};

	if (num_online_cpus() < 2)
		kunit_skip(test, "it needs two CPUs");
	INIT_WORK_ONSTACK(&holder.work, hold_for_a_while);
	migrate_disable();
	schedule_work_on(cpumask_any_but(cpu_online_mask, smp_processor_id()), &holder.work);
	while (!READ_ONCE(holder.begun))
		cond_resched();
	skiff_holds_wait();
	KUNIT_EXPECT_TRUE(test, READ_ONCE(holder.finished));
	migrate_enable();
	flush_work(&holder.work);
	destroy_work_on_stack(&holder.work);
}

static void hold_keeps_softirqs_off(struct kunit *test)
{
	bool active, softirqs_off;

	skiff_hold_begin();
	active = skiff_hold_active();
	softirqs_off = in_softirq();
	skiff_hold_end();
	KUNIT_EXPECT_TRUE(test, active);
	KUNIT_EXPECT_TRUE(test, softirqs_off);
	KUNIT_EXPECT_FALSE(test, skiff_hold_active());
}

static struct kunit_case cases[] = {
	KUNIT_CASE(wait_outlasts_a_hold),
	KUNIT_CASE(hold_keeps_softirqs_off),
	{},
};

static struct kunit_suite hold_suite = { .name = "skiff_hold", .test_cases = cases };

kunit_test_suite(hold_suite);
