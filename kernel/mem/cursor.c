// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/compiler.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <asm/barrier.h>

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

/*
 * Programs spin on the end of a buffer to see a message arrive, and memcpy() promises no order. So
 * the end lands last, and in one store if it is an aligned word.
 */
static __always_inline void copy_end_last(u8 *to, const u8 *from, u32 length)
{
	unsigned long end = (unsigned long)to + length;
	u32 tail = 1, body;

	if (length >= sizeof(long) && !(end % sizeof(long)))
		tail = sizeof(long);
	else if (length >= sizeof(u32) && !(end % sizeof(u32)))
		tail = sizeof(u32);

	body = length - tail;
	if (body)
		memcpy(to, from, body);
	to += body;
	from += body;

	/* Pairs with the barrier or dependency in the program that spins. */
	smp_wmb();
	if (tail == sizeof(long))
		WRITE_ONCE(*(unsigned long *)to, get_unaligned((const unsigned long *)from));
	else if (tail == sizeof(u32))
		WRITE_ONCE(*(u32 *)to, get_unaligned((const u32 *)from));
	else
		WRITE_ONCE(*to, *from);
	/* The next message lands after this one. */
	smp_wmb();
}

void skiff_cursor_copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	while (length) {
		u32 step = min(skiff_cursor_run(to), skiff_cursor_run(from));

		if (step >= length) {
			copy_end_last(skiff_cursor_take(to, length),
				      skiff_cursor_take(from, length), length);
			return;
		}
		memcpy(skiff_cursor_take(to, step), skiff_cursor_take(from, step), step);
		length -= step;
	}
}

void skiff_cursor_write(struct skiff_cursor *to, const void *from, u32 length)
{
	struct skiff_cursor source = {};

	skiff_cursor_init(&source, (void *)from, length);
	skiff_cursor_copy(to, &source, length);
}

void skiff_cursor_read(struct skiff_cursor *from, void *to, u32 length)
{
	struct skiff_cursor target = {};

	skiff_cursor_init(&target, to, length);
	skiff_cursor_copy(&target, from, length);
}
