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

void skiff_cursor_copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length)
{
	while (length) {
		u32 step = min(skiff_cursor_run(to), skiff_cursor_run(from));

		if (step >= length) {
			skiff_copy_end_last(skiff_cursor_take(to, length),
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
