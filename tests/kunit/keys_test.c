// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a key allows, and how registering, binding and invalidating change that. */

#include <kunit/test.h>
#include <rdma/ib_verbs.h>

#include "lib/sync.h"
#include "mem/key.h"

#define BLOCK_SHIFT 6
#define IOVA 0x1010
#define LENGTH 100
#define PEER_READ IB_ACCESS_REMOTE_READ
#define PEER_WRITE IB_ACCESS_REMOTE_WRITE

/* A region's index is its kind. */
#define KEY(kind, tag) (SKIFF_REGION_##kind << 8 | (tag))

/* Makes the call in a read-side section. */
#define LOCKED(call)                 \
	({                           \
		bool result;         \
		skiff_read_lock();   \
		result = (call);     \
		skiff_read_unlock(); \
		result;              \
	})

struct fixture {
	struct skiff_table keys;
	struct skiff_pd_ctx pd_ctx;
	struct skiff_region regions[SKIFF_REGION_WINDOW_2 + 1];
	u8 *blocks[2];
	u8 memory[2 << BLOCK_SHIFT];
};

static int make_keys(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, f);
	test->priv = f;
	skiff_table_init(&f->keys);
	f->pd_ctx = (struct skiff_pd_ctx){ &f->keys, f, 7 };
	f->blocks[0] = f->memory + (1 << BLOCK_SHIFT);
	f->blocks[1] = f->memory;
	for (unsigned int kind = 0; kind < ARRAY_SIZE(f->regions); kind++) {
		skiff_region_init(&f->regions[kind], kind, f);
		KUNIT_EXPECT_EQ(test, skiff_table_reserve(&f->keys, kind, kind), kind);
		KUNIT_EXPECT_EQ(test, skiff_table_publish(&f->keys, kind, &f->regions[kind]), 0);
	}
	f->regions[SKIFF_REGION_FAST].attr.blocks = f->blocks;
	f->regions[SKIFF_REGION_USER].attr = (struct skiff_mr_attr){
		.key = KEY(USER, 1),
		.access = PEER_READ | IB_ACCESS_MW_BIND,
		.iova = IOVA,
		.length = LENGTH,
		.blocks = f->blocks,
		.offset = 0x10,
		.block_shift = BLOCK_SHIFT,
		.valid = true,
	};
	return 0;
}

static void free_keys(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (!f)
		return;
	for (unsigned int kind = 0; kind < ARRAY_SIZE(f->regions); kind++) {
		KUNIT_EXPECT_EQ(test, atomic_read(&f->regions[kind].remote_users), 0);
		skiff_table_release(&f->keys, kind);
	}
}

/* Where in the fixture's memory a peer's access begins, or -1 if it is refused. */
static long reach(struct fixture *f, u32 key, u64 iova, u32 length, u32 access)
{
	struct skiff_region *in_use = NULL;
	struct skiff_cursor cursor;
	bool open;

	skiff_read_lock();
	open = skiff_open_remote(&f->pd_ctx, key, iova, length, length, access, &cursor, &in_use);
	skiff_close_remote(&in_use);
	skiff_read_unlock();
	return open ? cursor.range.addr - f->memory : -1;
}

static bool open_local(struct fixture *f, u32 key, u64 iova)
{
	struct ib_sge sge = { iova, 1, key };
	struct skiff_cursor cursor;
	struct skiff_range range;

	return LOCKED(skiff_open_local(&f->pd_ctx, &sge, 0, 1, 0, &cursor, &range));
}

static void tag_rights_and_domain(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, reach(f, KEY(USER, 1), IOVA, 1, PEER_READ), 0x50);
	KUNIT_EXPECT_EQ(test, reach(f, KEY(USER, 2), IOVA, 1, PEER_READ), -1);
	KUNIT_EXPECT_EQ(test, reach(f, 0xffffff01, IOVA, 1, PEER_READ), -1);
	KUNIT_EXPECT_EQ(test, reach(f, KEY(USER, 1), IOVA, 1, PEER_READ | PEER_WRITE), -1);
	KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, KEY(USER, 1))));
	KUNIT_EXPECT_TRUE(test, open_local(f, KEY(USER, 1), IOVA));
	f->pd_ctx.pd = test;
	KUNIT_EXPECT_EQ(test, reach(f, KEY(USER, 1), IOVA, 1, PEER_READ), -1);
	KUNIT_EXPECT_FALSE(test, open_local(f, KEY(USER, 1), IOVA));
}

static void ranges_do_not_wrap(struct kunit *test)
{
	static const u64 bases[] = { 0, IOVA, U32_MAX - 9, U64_MAX - LENGTH + 1 };
	struct fixture *f = test->priv;
	u32 key = KEY(USER, 1);

	for (unsigned int i = 0; i < ARRAY_SIZE(bases); i++) {
		u64 base = bases[i];

		f->regions[SKIFF_REGION_USER].attr.iova = base;
		KUNIT_EXPECT_EQ(test, reach(f, key, base, LENGTH, PEER_READ), 0x50);
		KUNIT_EXPECT_EQ(test, reach(f, key, base + LENGTH - 1, 1, PEER_READ), 0x33);
		KUNIT_EXPECT_EQ(test, reach(f, key, base + LENGTH - 1, 2, PEER_READ), -1);
		KUNIT_EXPECT_EQ(test, reach(f, key, base + LENGTH, 1, PEER_READ), -1);
		KUNIT_EXPECT_EQ(test, reach(f, key, base - 1, 2, PEER_READ), -1);
		KUNIT_EXPECT_EQ(test, reach(f, key, base + 1, U32_MAX, PEER_READ), -1);
		KUNIT_EXPECT_EQ(test, reach(f, key, base + BIT_ULL(32), 1, PEER_READ), -1);
	}
}

static void fast_registration(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct skiff_mr_attr attr = f->regions[SKIFF_REGION_USER].attr;

	KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_register(&f->pd_ctx, &attr)));
	attr.blocks = NULL;
	for (u32 key = KEY(FAST, 1); key <= KEY(FAST, 2); key++) {
		attr.key = key;
		KUNIT_EXPECT_EQ(test, reach(f, key, IOVA, 1, PEER_READ), -1);
		KUNIT_EXPECT_TRUE(test, LOCKED(skiff_key_register(&f->pd_ctx, &attr)));
		KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_register(&f->pd_ctx, &attr)));
		KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, key - 1)));
		KUNIT_EXPECT_EQ(test, reach(f, key, IOVA, 1, PEER_READ), 0x50);
		KUNIT_EXPECT_EQ(test, reach(f, key - 1, IOVA, 1, PEER_READ), -1);
		KUNIT_EXPECT_TRUE(test, open_local(f, key, IOVA));
		KUNIT_EXPECT_TRUE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, key)));
		KUNIT_EXPECT_EQ(test, reach(f, key, IOVA, 1, PEER_READ), -1);
		KUNIT_EXPECT_FALSE(test, open_local(f, key, IOVA));
	}
}

static bool bind_window(struct fixture *f, u32 key, u64 addr, u64 length, u32 access)
{
	struct skiff_bind bind = { addr, length, KEY(USER, 1), key, key, access };

	return LOCKED(skiff_key_bind(&f->pd_ctx, &bind));
}

static void type_1_window(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct skiff_region *parent = &f->regions[SKIFF_REGION_USER];
	u32 key = KEY(WINDOW_1, 1);

	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA + 1, LENGTH, PEER_READ));
	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA + 1, U64_MAX, PEER_READ));
	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA, 8, PEER_WRITE));
	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA, 8, PEER_READ | IB_ZERO_BASED));
	KUNIT_EXPECT_TRUE(test, bind_window(f, key, IOVA + 60, 8, PEER_READ));
	KUNIT_EXPECT_EQ(test, reach(f, key, IOVA + 60, 8, PEER_READ), 12);
	KUNIT_EXPECT_EQ(test, reach(f, key, IOVA + 60, 9, PEER_READ), -1);
	KUNIT_EXPECT_FALSE(test, open_local(f, key, IOVA + 60));
	KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, key)));

	KUNIT_EXPECT_TRUE(test, bind_window(f, key + 1, IOVA + 60, 8, PEER_READ));
	KUNIT_EXPECT_EQ(test, reach(f, key, IOVA + 60, 8, PEER_READ), -1);
	KUNIT_EXPECT_FALSE(test, skiff_region_refuse_windows(parent));
	KUNIT_EXPECT_TRUE(test, bind_window(f, key + 1, 0, 0, 0));
	KUNIT_EXPECT_EQ(test, reach(f, key + 1, IOVA + 60, 8, PEER_READ), -1);
	KUNIT_EXPECT_TRUE(test, skiff_region_refuse_windows(parent));
	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA, 8, PEER_READ));
}

static void type_2_window(struct kunit *test)
{
	struct fixture *f = test->priv;
	u32 key = KEY(WINDOW_2, 1);

	KUNIT_EXPECT_FALSE(test, bind_window(f, key, IOVA, 0, PEER_READ));
	KUNIT_EXPECT_TRUE(test, bind_window(f, key, IOVA + 60, 8, PEER_READ | IB_ZERO_BASED));
	KUNIT_EXPECT_FALSE(test, bind_window(f, key + 1, IOVA, 8, PEER_READ));
	f->pd_ctx.qpn++;
	KUNIT_EXPECT_EQ(test, reach(f, key, 0, 8, PEER_READ), -1);
	KUNIT_EXPECT_FALSE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, key)));
	f->pd_ctx.qpn--;
	KUNIT_EXPECT_EQ(test, reach(f, key, 0, 8, PEER_READ), 12);
	KUNIT_EXPECT_TRUE(test, LOCKED(skiff_key_invalidate(&f->pd_ctx, key)));
	KUNIT_EXPECT_EQ(test, reach(f, key, 0, 8, PEER_READ), -1);
	KUNIT_EXPECT_TRUE(test, skiff_region_refuse_windows(&f->regions[SKIFF_REGION_USER]));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(tag_rights_and_domain), KUNIT_CASE(ranges_do_not_wrap),
	KUNIT_CASE(fast_registration),	   KUNIT_CASE(type_1_window),
	KUNIT_CASE(type_2_window),	   {},
};

static struct kunit_suite keys_suite = {
	.name = "skiff_keys",
	.init = make_keys,
	.exit = free_keys,
	.test_cases = cases,
};

kunit_test_suite(keys_suite);
