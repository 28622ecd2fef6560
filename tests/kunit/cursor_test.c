// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Walks over blocks and over lists of ranges. */

#include <kunit/test.h>

#include "mem/cursor.h"

#define BLOCK 8
#define COPY_ROOM 4200

/* Five bytes of block 3, the neighbours 0 and 1, and two bytes of block 4. */
static void open_scattered(struct skiff_cursor *cursor, u8 *memory, u8 **blocks)
{
	blocks[0] = memory;
	blocks[1] = memory + BLOCK;
	blocks[2] = memory + 4 * BLOCK;
	cursor->range = (struct skiff_range){ memory + 3 * BLOCK + 3, 5, 23, blocks, BLOCK };
}

static void neighbours_are_contiguous(struct kunit *test)
{
	static const u32 lengths[] = { 5, 16, 2 }, starts[] = { 27, 0, 32 };
	struct skiff_cursor cursor;
	u8 memory[5 * BLOCK], *blocks[3];

	open_scattered(&cursor, memory, blocks);
	for (unsigned int i = 0; i < ARRAY_SIZE(lengths); i++) {
		KUNIT_ASSERT_EQ(test, skiff_cursor_contig(&cursor), lengths[i]);
		KUNIT_EXPECT_PTR_EQ(test, skiff_cursor_take(&cursor, lengths[i]),
				    memory + starts[i]);
	}
	KUNIT_EXPECT_EQ(test, cursor.range.length, 0);
}

static void write_lands_in_its_blocks_only(struct kunit *test)
{
	u8 memory[5 * BLOCK], *blocks[3];
	struct skiff_cursor cursor;

	memset(memory, '.', sizeof(memory));
	open_scattered(&cursor, memory, blocks);
	skiff_cursor_write(&cursor, "abcdefghijklmnopqrstuvw", 23);
	KUNIT_EXPECT_MEMEQ(test, memory, "fghijklmnopqrstu...........abcdevw......", 40);
}

static void skip_crosses_ranges(struct kunit *test)
{
	char first[] = "abc", second[] = "d", third[] = "efghi", read[9];
	struct skiff_range ranges[2];

	skiff_range_init(&ranges[0], second, 1);
	skiff_range_init(&ranges[1], third, 5);
	for (u32 skipped = 0; skipped < 9; skipped++) {
		struct skiff_cursor cursor = { .next = ranges };

		skiff_cursor_init(&cursor, first, 3);
		skiff_cursor_skip(&cursor, skipped);
		skiff_cursor_read(&cursor, read, 9 - skipped);
		KUNIT_EXPECT_MEMEQ(test, read, &"abcdefghi"[skipped], 9 - skipped);
	}
}

/* The last store is a byte or a word, by where the copy ends. */
static void every_alignment_and_length(struct kunit *test)
{
	static const char text[] = "abcdefghijklmnopqrstuvwx";

	for (u32 start = 0; start < 8; start++) {
		for (u32 length = 0; length < sizeof(text); length++) {
			u8 got[40] __aligned(8) = {}, wanted[40] = {};
			struct skiff_cursor cursor;

			skiff_cursor_init(&cursor, got + start, length);
			skiff_cursor_write(&cursor, text, length);
			memcpy(wanted + start, text, length);
			KUNIT_EXPECT_MEMEQ(test, got, wanted, sizeof(got));
		}
	}
}

/* On x86-64 a long copy moves words, and then the odd bytes. */
static void copy_moves_its_bytes_only(struct kunit *test)
{
	u8 *from = kunit_kmalloc(test, COPY_ROOM, GFP_KERNEL);
	u8 *to = kunit_kmalloc(test, COPY_ROOM, GFP_KERNEL);

	KUNIT_ASSERT_TRUE(test, from && to);
	for (u32 i = 0; i < COPY_ROOM; i++)
		from[i] = 1 + i % 251;
	for (u32 length = 0; length < COPY_ROOM - 16; length += length < 600 ? 1 : 61) {
		for (u32 start = 0; start < 8; start++) {
			const u8 *source = from + (start + length / 8) % 8;
			u32 end = start + length;

			memset(to, 0, end + 8);
			skiff_copy(to + start, source, length);
			KUNIT_ASSERT_TRUE_MSG(test,
					      !memcmp(to + start, source, length) &&
						      !memchr_inv(to, 0, start) &&
						      !memchr_inv(to + end, 0, 8),
					      "%u bytes to offset %u", length, start);
		}
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(neighbours_are_contiguous), KUNIT_CASE(write_lands_in_its_blocks_only),
	KUNIT_CASE(skip_crosses_ranges),       KUNIT_CASE(every_alignment_and_length),
	KUNIT_CASE(copy_moves_its_bytes_only), {},
};

static struct kunit_suite cursor_suite = { .name = "skiff_cursor", .test_cases = cases };

kunit_test_suite(cursor_suite);
