// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Walks cursors, and copies between them so that the end of a message lands last. */

#include <linux/libnvdimm.h>

#include "mem/cursor.h"

/* Moves a range that has bytes left on to its next piece, and returns the length of that. */
static __always_inline u32 next_block(struct skiff_range *range)
{
	u8 *const *block = range->block;
	u8 *addr = *block++;
	u32 contig = range->block_size;

	/* Blocks that happen to be neighbours make one piece. */
	while (contig < range->length && unlikely(*block == addr + contig)) {
		contig += range->block_size;
		block++;
	}
	range->addr = addr;
	range->block = block;
	range->contig = min(contig, range->length);
	return range->contig;
}

/* Moves on to the next piece of memory, once the current one is used up. */
void skiff_cursor_refill(struct skiff_cursor *cursor)
{
	if (cursor->range.length)
		next_block(&cursor->range);
	else
		cursor->range = *cursor->next++;
}

void __skiff_cursor_skip(struct skiff_cursor *cursor, u32 length)
{
	while (length) {
		u32 step = min(length, skiff_cursor_contig(cursor));

		skiff_cursor_take(cursor, step);
		length -= step;
	}
}

/*
 * What is left of a cursor's present piece, where a loop can keep it in registers. The cursor
 * itself has stepped over all of the piece, until put_back().
 */
struct piece {
	u8 *addr;
	u32 length;
};

static __always_inline struct piece take_piece(struct skiff_cursor *cursor)
{
	cursor->range.length -= cursor->range.contig;
	return (struct piece){ cursor->range.addr, cursor->range.contig };
}

static __always_inline void put_back(struct skiff_cursor *cursor, struct piece piece)
{
	cursor->range.addr = piece.addr;
	cursor->range.contig = piece.length;
	cursor->range.length += piece.length;
}

static __always_inline struct piece next_piece(struct skiff_cursor *cursor)
{
	const struct skiff_range *range;

	if (cursor->range.length) {
		next_block(&cursor->range);
		return take_piece(cursor);
	}
	range = cursor->next++;
	/* What has come by wire is a range for each datagram, and each of those is one piece. */
	if (likely(range->contig == range->length))
		return (struct piece){ range->addr, range->contig };
	cursor->range = *range;
	return take_piece(cursor);
}

/* Copies @length bytes, at least one, from @piece and those after it. They land in any order. */
static __always_inline void gather(struct skiff_cursor *from, struct piece *piece, u8 *to,
				   u32 length)
{
	while (piece->length < length) {
		if (piece->length)
			to = skiff_copy_long(to, piece->addr, piece->length);
		length -= piece->length;
		*piece = next_piece(from);
	}
	skiff_copy_long(to, piece->addr, length);
	piece->addr += length;
	piece->length -= length;
}

static noinline void copy_pieces(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	struct piece source = take_piece(from), target = take_piece(to);

	for (; target.length < length; target = next_piece(to)) {
		if (target.length)
			gather(from, &source, target.addr, target.length);
		length -= target.length;
	}
	gather(from, &source, target.addr, length);
	put_back(to, (struct piece){ target.addr + length, target.length - length });
	put_back(from, source);
}

static void copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	if (!length)
		return;
	if (skiff_cursor_contig(to) >= length && skiff_cursor_contig(from) >= length)
		skiff_copy(skiff_cursor_take(to, length), skiff_cursor_take(from, length), length);
	else
		copy_pieces(to, from, length);
}

/* Copies @length bytes, at least one, to each of @count places that are @stride apart. */
void skiff_cursor_scatter(struct skiff_cursor *from, u8 *to, u32 length, u32 stride, u32 count)
{
	struct piece source = take_piece(from);

	for (; count; count--, to += stride)
		gather(from, &source, to, length);
	put_back(from, source);
}

void skiff_cursor_read(struct skiff_cursor *from, void *to, u32 length)
{
	if (!length)
		return;
	if (skiff_cursor_contig(from) >= length)
		skiff_copy(to, skiff_cursor_take(from, length), length);
	else
		skiff_cursor_scatter(from, to, length, 0, 1);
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
