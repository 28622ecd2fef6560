// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Objects by number. */

#include <kunit/test.h>

#include "lib/table.h"

static struct skiff_table *make_table(struct kunit *test)
{
	struct skiff_table *table = kunit_kzalloc(test, sizeof(*table), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, table);
	skiff_table_init(table);
	return table;
}

static void *find(const struct skiff_table *table, u32 number)
{
	void *object;

	skiff_read_lock();
	object = skiff_table_find(table, number);
	skiff_read_unlock();
	return object;
}

static void *find_next(const struct skiff_table *table, unsigned long *number)
{
	void *object;

	skiff_read_lock();
	object = skiff_table_find_next(table, number);
	skiff_read_unlock();
	return object;
}

/* The numbers lie on both sides of the edge of a leaf, and of a branch. */
static void releasing_leaves_the_others(struct kunit *test)
{
	static u32 numbers[] = { 0, 511, 512, 0x3ffff, 0x40000, 0xffffff };
	struct skiff_table *table = make_table(test), *empty = make_table(test);

	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++) {
		KUNIT_EXPECT_EQ(test, skiff_table_reserve(table, numbers[i], 0xffffff), numbers[i]);
		KUNIT_EXPECT_EQ(test, skiff_table_publish(table, numbers[i], &numbers[i]), 0);
	}
	for (unsigned int gone = 0; gone < ARRAY_SIZE(numbers); gone++) {
		skiff_table_release(table, numbers[gone]);
		for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++)
			KUNIT_EXPECT_PTR_EQ(test, find(table, numbers[i]),
					    i > gone ? (void *)&numbers[i] : NULL);
	}
	KUNIT_EXPECT_MEMEQ(test, table->roots, empty->roots, sizeof(table->roots));
}

static void walks_in_order(struct kunit *test)
{
	static u32 numbers[] = { 1, 511, 1024, 0x3ffff, 0xc0000, 0xffffff };
	struct skiff_table *table = make_table(test);
	unsigned long number = 0;

	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++) {
		KUNIT_EXPECT_EQ(test, skiff_table_reserve(table, numbers[i], 0xffffff), numbers[i]);
		KUNIT_EXPECT_EQ(test, skiff_table_publish(table, numbers[i], &numbers[i]), 0);
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++, number++) {
		KUNIT_EXPECT_PTR_EQ(test, find_next(table, &number), &numbers[i]);
		KUNIT_EXPECT_EQ(test, number, numbers[i]);
		skiff_table_release(table, numbers[i]);
	}
	KUNIT_EXPECT_NULL(test, find_next(table, &number));
	number = 0;
	KUNIT_EXPECT_NULL(test, find_next(table, &number));
	KUNIT_EXPECT_GT(test, number, 0xffffff);
}

static void numbers_go_round(struct kunit *test)
{
	struct skiff_table *table = make_table(test);

	KUNIT_EXPECT_EQ(test, skiff_table_reserve_next(table, 5, 7), 5);
	skiff_table_release(table, 5);
	KUNIT_EXPECT_EQ(test, skiff_table_reserve_next(table, 5, 7), 6);
	KUNIT_EXPECT_EQ(test, skiff_table_reserve_next(table, 5, 7), 7);
	KUNIT_EXPECT_EQ(test, skiff_table_reserve_next(table, 5, 7), 5);
	KUNIT_EXPECT_EQ(test, skiff_table_reserve_next(table, 5, 7), -ENOSPC);
	for (u32 number = 5; number <= 7; number++)
		skiff_table_release(table, number);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(releasing_leaves_the_others),
	KUNIT_CASE(walks_in_order),
	KUNIT_CASE(numbers_go_round),
	{},
};

static struct kunit_suite table_suite = { .name = "skiff_table", .test_cases = cases };

kunit_test_suite(table_suite);
