// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Read-side sections, and waiting for them to end. */

#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/workqueue.h>

#include "lib/sync.h"

/* @work writes the flags, and the test reads them. */
struct reader {
	struct work_struct work;
	bool begun;
	bool finished;
};

static void read_for_a_while(struct work_struct *work)
{
	struct reader *reader = container_of(work, struct reader, work);

	skiff_read_lock();
	WRITE_ONCE(reader->begun, true);
	mdelay(100);
	WRITE_ONCE(reader->finished, true);
	skiff_read_unlock();
}

static void synchronize_outlasts_a_section(struct kunit *test)
{
	struct reader reader = {};

	if (num_online_cpus() < 2)
		kunit_skip(test, "it needs two CPUs");
	INIT_WORK_ONSTACK(&reader.work, read_for_a_while);
	migrate_disable();
	schedule_work_on(cpumask_any_but(cpu_online_mask, smp_processor_id()), &reader.work);
	while (!READ_ONCE(reader.begun))
		cond_resched();
	skiff_synchronize();
	KUNIT_EXPECT_TRUE(test, READ_ONCE(reader.finished));
	migrate_enable();
	flush_work(&reader.work);
	destroy_work_on_stack(&reader.work);
}

static void section_keeps_softirqs_off(struct kunit *test)
{
	bool active, softirqs_off;

	skiff_read_lock();
	active = skiff_read_lock_held();
	softirqs_off = in_softirq();
	skiff_read_unlock();
	KUNIT_EXPECT_TRUE(test, active);
	KUNIT_EXPECT_TRUE(test, softirqs_off);
	KUNIT_EXPECT_FALSE(test, skiff_read_lock_held());
}

static struct kunit_case cases[] = {
	KUNIT_CASE(synchronize_outlasts_a_section),
	KUNIT_CASE(section_keeps_softirqs_off),
	{},
};

static struct kunit_suite sync_suite = { .name = "skiff_sync", .test_cases = cases };

kunit_test_suite(sync_suite);
