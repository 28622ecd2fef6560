// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A chunk is used again only once the network stack has let go of it. */

#include <kunit/test.h>

#include "link/train.h"

static int make_pool(struct kunit *test)
{
	test->priv = kunit_kzalloc(test, sizeof(struct skiff_pool), GFP_KERNEL);
	return test->priv && skiff_pool_advance(test->priv) ? 0 : -ENOMEM;
}

static void free_pool(struct kunit *test)
{
	if (test->priv)
		skiff_pool_free(test->priv);
}

static struct page *go_round(struct kunit *test, struct skiff_pool *pool)
{
	for (unsigned int i = 0; i < SKIFF_POOL_CHUNKS + pool->extra_chunks; i++) {
		pool->used = 100;
		KUNIT_ASSERT_TRUE(test, skiff_pool_advance(pool));
		KUNIT_EXPECT_EQ(test, pool->used, 0);
		KUNIT_EXPECT_GE(test, pool->size, SKIFF_MAX_FRAME_BYTES);
	}
	return skiff_pool_page(pool);
}

/* The ring grows by a chunk each time that it meets the busy one, and at last gives that up. */
static void busy_chunk_is_replaced(struct kunit *test)
{
	struct skiff_pool *pool = test->priv;
	struct page *page = skiff_pool_page(pool);

	KUNIT_ASSERT_PTR_EQ(test, go_round(test, pool), page);
	KUNIT_EXPECT_EQ(test, pool->extra_chunks, 0);
	get_page(page);
	for (unsigned int i = 0; i < ARRAY_SIZE(pool->chunks); i++) {
		KUNIT_EXPECT_EQ(test, page_ref_count(page), 2);
		KUNIT_ASSERT_TRUE(test, skiff_pool_advance(pool));
		KUNIT_EXPECT_PTR_NE(test, skiff_pool_page(pool), page);
	}
	KUNIT_EXPECT_EQ(test, pool->extra_chunks, SKIFF_POOL_EXTRA_CHUNKS);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 1);
	put_page(page);
}

static void busy_chunk_is_not_rewound(struct kunit *test)
{
	struct skiff_pool *pool = test->priv;

	pool->used = 100;
	get_page(skiff_pool_page(pool));
	skiff_pool_rewind(pool);
	KUNIT_EXPECT_EQ(test, pool->used, 100);
	put_page(skiff_pool_page(pool));
	skiff_pool_rewind(pool);
	KUNIT_EXPECT_EQ(test, pool->used, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(busy_chunk_is_replaced),
	KUNIT_CASE(busy_chunk_is_not_rewound),
	{},
};

static struct kunit_suite pool_suite = {
	.name = "skiff_pool",
	.init = make_pool,
	.exit = free_pool,
	.test_cases = cases,
};

kunit_test_suite(pool_suite);
