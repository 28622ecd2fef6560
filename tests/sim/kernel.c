// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The kernel's allocators and maps, and stand-ins for parts of the driver that are not built. */

#include <stdlib.h>

#include "device/failure.h"
#include "sim.h"

static void *counted(void *memory)
{
	check(memory);
	world.allocations++;
	return memory;
}

void *kmalloc(size_t size, int flags)
{
	return flags == GFP_NOWAIT && chance(world.no_memory) ? NULL : counted(malloc(size));
}

void *kzalloc(size_t size, int flags)
{
	return counted(calloc(1, size));
}

void kfree(const void *memory)
{
	world.allocations -= !!memory;
	free((void *)memory);
}

/* Where memory is short, only the smaller of a pool's two sizes is to be had. */
struct page *alloc_pages(int flags, unsigned int order)
{
	struct page *page;

	if (world.no_pages || (order == get_order(SZ_32K) && chance(world.no_memory)))
		return NULL;
	page = kmalloc(sizeof(*page) + (4096 << order), flags);
	page->size = 4096 << order;
	return page;
}

/* The link copies what it is given, so it is chance that says whether the stack has let go. */
int page_ref_count(const struct page *page)
{
	return 1 + chance(50);
}

void bitmap_set(unsigned long *map, u32 start, u32 count)
{
	for (u32 bit = start; bit < start + count; bit++)
		set_bit(bit % BITS_PER_LONG, &map[bit / BITS_PER_LONG]);
}

bool bitmap_full(const unsigned long *map, u32 count)
{
	for (u32 bit = 0; bit < count; bit++)
		if (!(map[bit / BITS_PER_LONG] & BIT(bit % BITS_PER_LONG)))
			return false;
	return true;
}

int ida_alloc_range(struct ida *ida, u32 min, u32 max, int flags)
{
	u32 at = 0;

	check(ida->count < MAX_IDS);
	for (; at < ida->count && ida->ids[at] <= min; at++)
		min += ida->ids[at] == min;
	if (min > max)
		return -ENOSPC;
	memmove(ida->ids + at + 1, ida->ids + at, (ida->count++ - at) * sizeof(u32));
	ida->ids[at] = min;
	return min;
}

void ida_free(struct ida *ida, u32 id)
{
	u32 at = 0;

	while (at < ida->count && ida->ids[at] != id)
		at++;
	check(at < ida->count);
	memmove(ida->ids + at, ida->ids + at + 1, (--ida->count - at) * sizeof(u32));
}

void *rhashtable_lookup_fast(struct rhashtable *table, const void *key,
			     struct rhashtable_params params)
{
	for (struct list_head *node = table->next; node != table; node = node->next) {
		u8 *object = (u8 *)node - params.head_offset;

		if (!memcmp(object + params.key_offset, key, params.key_len))
			return object;
	}
	return NULL;
}

/* In the place of kernel/device. A ring's memory ends with its last entry, for ASan to guard. */
int skiff_shared_alloc(struct skiff_shared *memory, size_t size)
{
	*memory = (struct skiff_shared){ kzalloc(size, GFP_KERNEL), size };
	return 0;
}

int skiff_shared_offer(struct skiff_context *context, struct skiff_shared *memory, u64 *mmap_offset)
{
	return 0;
}

void skiff_shared_free(struct skiff_context *context, struct skiff_shared *memory)
{
	kfree(memory->addr);
}

int skiff_read_udata(struct ib_udata *udata, void *command, size_t size, size_t response_size)
{
	return 0;
}

int skiff_charge(struct skiff_account *account, enum skiff_kind kind)
{
	return 0;
}

void skiff_uncharge(struct skiff_account *account, enum skiff_kind kind)
{
}

DEFINE_STATIC_KEY_DEFERRED_FALSE(skiff_capture_key, HZ);

void skiff_failures_add(struct skiff_account *account, const struct ib_qp *qp,
			const struct skiff_link *link, enum skiff_failed_part part,
			const struct skiff_failure *failure)
{
	check(failure->cause);
}

/* Every completion is polled as soon as it is written, so none is left to purge. */
void skiff_client_purge(struct skiff_qp *qp)
{
}

/* No counter has a trigger. */
bool skiff_trigger_fire_next(struct skiff_cntr *cntr)
{
	return false;
}

u64 skiff_triggers_alarm(const struct skiff_cntr *cntr)
{
	return U64_MAX;
}

void skiff_triggers_cancel_on(struct skiff_cntr *cntr)
{
}

void skiff_triggers_cancel_for(struct skiff_cntr_context *shared, struct list_head *triggers)
{
}

void skiff_qp_cancel_triggers(struct skiff_qp *qp)
{
}

/* build.mk makes this stand for each function that the driver names and no test reaches. */
void not_simulated(void)
{
	check(false);
}
