// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/libnvdimm.h>

#include "mem/cursor.h"

void skiff_cursor_refill(struct skiff_cursor *cursor)
{
	struct skiff_range *range = &cursor->range;
	u32 run;

	if (!range->length) {
		*range = *cursor->next++;
		return;
	}

	/* Blocks that happen to be neighbours make one run. */
	range->addr = *range->block++;
	run = range->block_size;
	while (run < range->length && *range->block == range->addr + run) {
		run += range->block_size;
		range->block++;
	}
	range->run = min(run, range->length);
}

void skiff_cursor_skip(struct skiff_cursor *cursor, u32 length)
{
	while (length) {
		u32 step = min(length, skiff_cursor_run(cursor));

		skiff_cursor_take(cursor, step);
		length -= step;
	}
}

/* The bytes land in any order. */
static void copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	while (length) {
		u32 step = min3(length, skiff_cursor_run(to), skiff_cursor_run(from));

		memcpy(skiff_cursor_take(to, step), skiff_cursor_take(from, step), step);
		length -= step;
	}
}

void skiff_cursor_read(struct skiff_cursor *from, void *to, u32 length)
{
	struct skiff_cursor target = {};

	skiff_cursor_init(&target, to, length);
	copy(&target, from, length);
}

/*
 * Steps over @length bytes of @to, not zero, and stores @bytes there but for those at the end that
 * are adjacent in memory, as two SGEs can be. Returns how many those are, and sets @end after them.
 */
static u32 store_up_to_last_run(struct skiff_cursor *to, const u8 *bytes, u32 length, u8 **end)
{
	u32 run = 0;

	while (length) {
		u32 step = min(length, skiff_cursor_run(to));
		u8 *addr = skiff_cursor_take(to, step);

		if (run && addr != *end) {
			memcpy(*end - run, bytes, run);
			bytes += run;
			run = 0;
		}
		*end = addr + step;
		run += step;
		length -= step;
	}
	return run;
}

/*
 * Copies the next @length bytes of a message. @to starts with the place of the bytes in @carry.
 *
 * The word that ends the message must land last and in one store, wherever pages, SGEs and packets
 * cut it. So the final bytes of each part are gathered first, and unless the part is the @last, a
 * word that it only begins is left in @carry for the next.
 */
void skiff_cursor_copy_part(struct skiff_cursor *to, struct skiff_cursor *from, u32 length,
			    struct skiff_carry *carry, bool last)
{
	u32 total = carry->length + length, tail, run;
	u8 bytes[2 * sizeof(long)], *end = NULL;

	if (!total)
		return;
	memcpy(bytes, carry->bytes, sizeof(carry->bytes));
	if (length < sizeof(long)) {
		tail = total;
		skiff_cursor_read(from, bytes + carry->length, length);
	} else {
		for (u32 i = 0; i < carry->length; i++) {
			skiff_cursor_run(to);
			*skiff_cursor_take(to, 1) = bytes[i];
		}
		tail = sizeof(long);
		copy(to, from, length - tail);
		if (skiff_cursor_run(from) >= tail)
			memcpy(bytes, skiff_cursor_take(from, tail), tail);
		else
			skiff_cursor_read(from, bytes, tail);
	}

	run = store_up_to_last_run(to, bytes, tail, &end);
	if (last) {
		carry->length = 0;
		skiff_copy_end_last(end - run, bytes + tail - run, run);
		return;
	}
	carry->length = min_t(u32, run, (unsigned long)end % sizeof(long));
	memcpy(end - run, bytes + tail - run, run - carry->length);
	for (u32 i = 0; i < carry->length; i++)
		carry->bytes[i] = bytes[tail - carry->length + i];
}

/* Copies a whole message. */
void skiff_cursor_copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	skiff_cursor_copy_part(to, from, length, &(struct skiff_carry){}, true);
}

void skiff_cursor_write(struct skiff_cursor *to, const void *from, u32 length)
{
	struct skiff_cursor source = {};

	skiff_cursor_init(&source, (void *)from, length);
	skiff_cursor_copy(to, &source, length);
}

/* Writes persistent memory back from the caches. When this returns, it survives a power failure. */
void skiff_cursor_persist(struct skiff_cursor *cursor, u32 length)
{
	while (length) {
		u32 step = min(length, skiff_cursor_run(cursor));

		arch_wb_cache_pmem(skiff_cursor_take(cursor, step), step);
		length -= step;
	}
	/* It waits only for this CPU's write-backs, so it cannot be left to a later hold. */
	pmem_wmb();
}
