// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Registered memory, in blocks that lie out of order. Every byte around it is a guard: poisoned
 * for ASan, and compared at the end for the few bytes that ASan's granules cannot cover.
 */

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "sim.h"

#define GUARD 0xa5
#define GAP 16

struct allocation {
	struct allocation *next;
	u8 bytes[] __aligned(16);
};

struct memory {
	struct skiff_region region;
	u8 *arena;
	u8 *abandoned; /* the arena that it had while it was registered */
	size_t arena_bytes;
};

static struct skiff_table_node leaves[32];
static struct memory *memories[ARRAY_SIZE(leaves) * SKIFF_TABLE_SLOTS]; /* registered or not */
static u32 key_count;
static struct allocation *allocations;

void *allocate(size_t size)
{
	struct allocation *allocation = calloc(1, sizeof(*allocation) + size);

	check(allocation);
	allocation->next = allocations;
	allocations = allocation;
	return allocation->bytes;
}

static void **key_slot(u32 index)
{
	return &leaves[index / SKIFF_TABLE_SLOTS].slots[index % SKIFF_TABLE_SLOTS];
}

/* The low indices have leaves, and all others lead to an empty one. */
void memory_init(void)
{
	static struct skiff_table_node branch, empty_branch, empty_leaf;

	for (u32 i = 0; i < SKIFF_TABLE_SLOTS; i++) {
		branch.slots[i] = i < ARRAY_SIZE(leaves) ? &leaves[i] : &empty_leaf;
		empty_branch.slots[i] = &empty_leaf;
	}
	for (u32 i = 0; i < SKIFF_TABLE_ROOTS; i++)
		device.keys.roots[i] = i ? &empty_branch : &branch;
}

struct skiff_region *region_create(const struct qp *owner, enum skiff_region_kind kind)
{
	struct memory *memory = allocate(sizeof(*memory));

	check(key_count < ARRAY_SIZE(memories));
	skiff_region_init(&memory->region, kind, owner->pd);
	memory->region.attr.key = key_count << 8 | below(256);
	memories[key_count] = memory;
	*key_slot(key_count++) = &memory->region;
	return &memory->region;
}

enum visit {
	READ,
	WRITE,
	COMPARE,
	ALLOW,
	FORBID,
	ERASE
};

/* The model's own way to the bytes, which shares nothing with the cursor. */
static bool visit(const struct skiff_mr_attr *attr, u32 offset, u8 *bytes, u32 length,
		  enum visit action)
{
	u32 size = 1U << attr->block_shift;

	for (u32 done = 0, step; done < length; done += step) {
		u64 position = attr->offset + offset + done;
		u8 *at = attr->blocks[position / size] + position % size;

		step = min(length - done, size - position % size);
		if (action == READ)
			memcpy(bytes + done, at, step);
		else if (action == WRITE)
			memcpy(at, bytes + done, step);
		else if (action == ALLOW)
			ASAN_UNPOISON_MEMORY_REGION(at, step);
		else if (action == FORBID)
			ASAN_POISON_MEMORY_REGION(at, step);
		else if (action == ERASE)
			memset(at, GUARD, step);
		else if (memcmp(at, bytes + done, step))
			return false;
	}
	return true;
}

/* Runs of neighbouring blocks, laid out from the arena's end to its start. */
static void scatter(struct memory *memory)
{
	struct skiff_mr_attr *attr = &memory->region.attr;
	u32 size = 1U << attr->block_shift;
	u32 count = (attr->offset + attr->length + size - 1) / size;
	u8 **blocks = allocate(count * sizeof(*blocks)), *end;

	attr->blocks = blocks;
	memory->arena_bytes = (size_t)count * (size + GAP);
	memory->arena = allocate(memory->arena_bytes);
	memset(memory->arena, GUARD, memory->arena_bytes);
	ASAN_POISON_MEMORY_REGION(memory->arena, memory->arena_bytes);
	end = memory->arena + memory->arena_bytes;
	while (count) {
		u32 contig = 1 + below(min(count, 3));

		end -= contig * size + GAP;
		for (u32 i = 0; i < contig; i++)
			*blocks++ = end + i * size;
		count -= contig;
	}
	visit(attr, 0, NULL, attr->length, ALLOW);
}

/* It is full of guard bytes. Memory for atomics is aligned, and any may end at 2^64. */
struct skiff_mr_attr *memory_create(const struct qp *owner, u32 length, u32 access)
{
	struct skiff_region *region = region_create(owner, SKIFF_REGION_USER);
	u64 alignment = access & IB_ACCESS_REMOTE_ATOMIC ? ~15ULL : ~0ULL;
	struct skiff_mr_attr *attr = &region->attr;

	attr->block_shift = (length < 2048 ? 5 : 10) + below(3);
	attr->offset = below(1U << attr->block_shift) & alignment;
	attr->iova = (chance(10) ? -(u64)length : random_word() >> 1) & alignment;
	attr->length = length;
	attr->access = access;
	attr->valid = true;
	scatter(container_of(region, struct memory, region));
	return attr;
}

void memory_read(const struct skiff_mr_attr *memory, u32 offset, void *to, u32 length)
{
	visit(memory, offset, to, length, READ);
}

void memory_write(const struct skiff_mr_attr *memory, u32 offset, const void *from, u32 length)
{
	visit(memory, offset, (u8 *)from, length, WRITE);
}

bool memory_holds(const struct skiff_mr_attr *memory, u32 offset, const void *bytes, u32 length)
{
	return visit(memory, offset, (u8 *)bytes, length, COMPARE);
}

/* From now on even reading it is an error. */
void memory_forbid(const struct skiff_mr_attr *memory)
{
	visit(memory, 0, NULL, memory->length, FORBID);
}

/* Its bytes move to where only the model finds them, and all of the old place becomes a guard. */
void memory_deregister(u32 key)
{
	struct memory *memory = memories[SKIFF_KEY_INDEX(key)];
	struct skiff_mr_attr *attr = &memory->region.attr;
	u8 *bytes = allocate(attr->length);

	if (memory->abandoned)
		return;
	*key_slot(SKIFF_KEY_INDEX(key)) = NULL;
	memory_read(attr, 0, bytes, attr->length);
	visit(attr, 0, NULL, attr->length, ERASE);
	memory_forbid(attr);
	memory->abandoned = memory->arena;
	scatter(memory);
	memory_write(attr, 0, bytes, attr->length);
}

void order_stores(void)
{
	if (world.watch_memory)
		world.watch_memory();
}

/* Only a test that has set the hook has persistent memory. */
void arch_wb_cache_pmem(void *addr, size_t size)
{
	check(world.write_back);
	world.write_back(addr, size);
	world.unfenced += size;
}

void pmem_wmb(void)
{
	world.persisted += world.unfenced;
	world.unfenced = 0;
}

static bool all_guard(const u8 *bytes, size_t length)
{
	return !length || (*bytes == GUARD && !memcmp(bytes, bytes + 1, length - 1));
}

static void check_guards(struct memory *memory)
{
	const struct skiff_mr_attr *attr = &memory->region.attr;

	check_equal(memory->region.remote_users, 0);
	if (!memory->arena)
		return;
	ASAN_UNPOISON_MEMORY_REGION(memory->arena, memory->arena_bytes);
	if (attr->access & IB_ACCESS_LOCAL_WRITE)
		visit(attr, 0, NULL, attr->length, ERASE);
	check(all_guard(memory->arena, memory->arena_bytes));
	if (memory->abandoned) {
		ASAN_UNPOISON_MEMORY_REGION(memory->abandoned, memory->arena_bytes);
		check(all_guard(memory->abandoned, memory->arena_bytes));
	}
}

void memory_release(void)
{
	while (key_count) {
		check_guards(memories[--key_count]);
		*key_slot(key_count) = NULL;
	}
	while (allocations) {
		struct allocation *next = allocations->next;

		free(allocations);
		allocations = next;
	}
}

/* Cuts @length bytes into SGEs, some empty, and fills them if @bytes. Returns their number. */
u32 list_create(const struct qp *owner, struct skiff_sge *list, u32 max_count, const u8 *bytes,
		u32 length)
{
	u32 count = chance(50) ? !!length : 1 + below(max_count);

	for (u32 i = 0, done = 0; i < count; done += list[i++].length) {
		u32 left = length - done, piece = i + 1 == count ? left : below(left + 1);
		struct skiff_mr_attr *memory;

		list[i] = (struct skiff_sge){ .lkey = ~0U };
		if (!piece || (i + 1 < count && chance(10)))
			continue;
		memory = memory_create(owner, piece, IB_ACCESS_LOCAL_WRITE);
		if (world.paging && chance(world.paging))
			paging_adopt(memory);
		if (bytes)
			memory_write(memory, 0, bytes + done, piece);
		list[i] = whole(memory);
	}
	return count;
}

/* Whether a list from list_create() starts with @bytes. */
bool list_holds(const struct skiff_sge *list, u32 count, const u8 *bytes, u32 length)
{
	for (; length && count; list++, count--) {
		u32 step = min(length, list->length);

		if (step && !memory_holds(&memories[SKIFF_KEY_INDEX(list->lkey)]->region.attr, 0,
					  bytes, step))
			return false;
		bytes += step;
		length -= step;
	}
	return !length;
}
