// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Walks cursors, and copies between them so that the end of a message lands last. */

#include <linux/libnvdimm.h>

#include "mem/cursor.h"

/* Moves on to the next piece of memory, once the current one is used up. */
void skiff_cursor_refill(struct skiff_cursor *cursor)
{
	struct skiff_range *range = &cursor->range;
	u32 contig;

	if (!range->length) {
		*range = *cursor->next++;
		return;
	}

	/* Blocks that happen to be neighbours make one piece. */
	range->addr = *range->block++;
	contig = range->block_size;
	while (contig < range->length && *range->block == range->addr + contig) {
		contig += range->block_size;
		range->block++;
	}
	range->contig = min(contig, range->length);
}

void skiff_cursor_skip(struct skiff_cursor *cursor, u32 length)
{
	while (length) {
		u32 step = min(length, skiff_cursor_contig(cursor));

		skiff_cursor_take(cursor, step);
		length -= step;
	}
}

/* The bytes land in any order. */
static void copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	while (length) {
		u32 step = min3(length, skiff_cursor_contig(to), skiff_cursor_contig(from));

		skiff_copy(skiff_cursor_take(to, step), skiff_cursor_take(from, step), step);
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
 * Steps over @length bytes of @to, at least one, and stores @bytes there, except for the last
 * contiguous stretch, which may span two adjacent SGEs. Returns its length, and sets @end to its
 * end.
 */
static u32 store_all_but_tail(struct skiff_cursor *to, const u8 *bytes, u32 length, u8 **end)
{
	u32 contig = 0;

	while (length) {
		u32 step = min(length, skiff_cursor_contig(to));
		u8 *addr = skiff_cursor_take(to, step);

		if (contig && addr != *end) {
			memcpy(*end - contig, bytes, contig);
			bytes += contig;
			contig = 0;
		}
		*end = addr + step;
		contig += step;
		length -= step;
	}
	return contig;
}

/*
 * Copies the next @length bytes of a message. @to starts with the place of the bytes in @carry.
 *
 * The word that ends the message must land last and in one store, wherever pages, SGEs and packets
 * split it. So the final bytes of each part are gathered first, and unless the part is the @last, a
 * word that it only begins is left in @carry for the next.
 */
void skiff_cursor_copy_part(struct skiff_cursor *to, struct skiff_cursor *from, u32 length,
			    struct skiff_carry *carry, bool last)
{
	u32 total = carry->length + length, tail, contig;
	u8 bytes[2 * sizeof(long)], *end = NULL;

	if (!total)
		return;
	memcpy(bytes, carry->bytes, sizeof(carry->bytes));
	if (length < sizeof(long)) {
		tail = total;
		skiff_cursor_read(from, bytes + carry->length, length);
	} else {
		for (u32 i = 0; i < carry->length; i++) {
			skiff_cursor_contig(to);
			*skiff_cursor_take(to, 1) = bytes[i];
		}
		tail = sizeof(long);
		copy(to, from, length - tail);
		if (skiff_cursor_contig(from) >= tail)
			memcpy(bytes, skiff_cursor_take(from, tail), tail);
		else
			skiff_cursor_read(from, bytes, tail);
	}

	contig = store_all_but_tail(to, bytes, tail, &end);
	if (last) {
		carry->length = 0;
		skiff_copy_end_last(end - contig, bytes + tail - contig, contig);
		return;
	}
	carry->length = min_t(u32, contig, (unsigned long)end % sizeof(long));
	memcpy(end - contig, bytes + tail - contig, contig - carry->length);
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
		u32 step = min(length, skiff_cursor_contig(cursor));

		arch_wb_cache_pmem(skiff_cursor_take(cursor, step), step);
		length -= step;
	}
	/* This waits only for this CPU's write-backs, so it cannot be left to a later run. */
	pmem_wmb();
}
