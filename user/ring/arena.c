// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Maps the device's memory: rings, counters and device memory. Linux allows a process about 65,000
 * mappings, which is fewer than the QPs that it may have. So an arena is one mapping of the kick
 * fd, cut into slots of one size, and the module puts an object's pages into a slot.
 */

#include <sys/mman.h>
#include <unistd.h>

#include "client.h"

#define MAX_SLOTS 64
/* An empty slot uses no memory, but it does count against a limit on address space. */
#define MAX_ARENA_BYTES (4 << 20)

/* The lock of the client's arenas guards @in_list and @used. The rest is fixed. */
struct skiff_arena {
	LIST_ENTRY(skiff_arena) in_list;
	char *base;
	unsigned int shift; /* the logarithm of the size of a slot */
	unsigned int slots;
	uint64_t used; /* a bit for each slot */
};

static bool is_full(const struct skiff_arena *arena)
{
	return __builtin_popcountll(arena->used) == (int)arena->slots;
}

static size_t bytes_of(const struct skiff_arena *arena)
{
	return (size_t)arena->slots << arena->shift;
}

static struct skiff_arena *new_arena(struct skiff_client *client, unsigned int shift)
{
	struct skiff_arena *arena = calloc(1, sizeof(*arena));
	unsigned int slots = MAX_ARENA_BYTES >> shift;

	if (!arena)
		return NULL;
	arena->shift = shift;
	arena->slots = slots > MAX_SLOTS ? MAX_SLOTS : slots ?: 1;
	arena->base =
		mmap(NULL, bytes_of(arena), PROT_READ | PROT_WRITE, MAP_SHARED, client->kick_fd, 0);
	if (arena->base == MAP_FAILED)
		return skiff_fail(arena, errno);
	LIST_INSERT_HEAD(&client->arenas.with_room[shift], arena, in_list);
	return arena;
}

static void free_arena(struct skiff_arena *arena)
{
	LIST_REMOVE(arena, in_list);
	munmap(arena->base, bytes_of(arena));
	free(arena);
}

static void move(struct skiff_arena *arena, struct skiff_arena_list *list)
{
	LIST_REMOVE(arena, in_list);
	LIST_INSERT_HEAD(list, arena, in_list);
}

/* Finds a free slot for @size bytes, and leaves it without pages. */
int skiff_mapping_reserve(struct skiff_client *client, struct skiff_mapping *mapping, size_t size)
{
	struct skiff_arenas *arenas = &client->arenas;
	unsigned int shift = __builtin_ctz(getpagesize());
	struct skiff_arena *arena;
	int err = 0;

	while (shift < SKIFF_ARENA_SIZES && (size_t)1 << shift < size)
		shift++;
	if (shift == SKIFF_ARENA_SIZES)
		return EINVAL;

	pthread_mutex_lock(&arenas->lock);
	arena = LIST_FIRST(&arenas->with_room[shift]) ?: new_arena(client, shift);
	if (arena) {
		size_t slot = __builtin_ctzll(~arena->used);

		arena->used |= 1ULL << slot;
		*mapping = (struct skiff_mapping){ arena->base + (slot << shift), arena };
		if (is_full(arena))
			move(arena, &arenas->full);
	} else {
		err = errno;
	}
	pthread_mutex_unlock(&arenas->lock);
	return err;
}

static void drop_pages(const struct skiff_mapping *mapping)
{
	madvise(mapping->addr, (size_t)1 << mapping->arena->shift, MADV_DONTNEED);
}

/*
 * Puts the memory that the device offers at the mmap @offset into a reserved slot. After a failure
 * the slot is empty, so the call can be repeated.
 */
int skiff_mapping_fill(struct skiff_client *client, const struct skiff_mapping *mapping,
		       uint64_t offset, size_t size)
{
	struct skiff_insert request = { offset, size, (uintptr_t)mapping->addr };
	struct ib_uverbs_attr attr =
		skiff_attr_in(SKIFF_ATTR_CONTEXT_REQUEST, &request, sizeof(request));
	int err = EINVAL;

	if (size <= (size_t)1 << mapping->arena->shift)
		err = skiff_call(client->command_fd, SKIFF_OBJECT_CONTEXT,
				 SKIFF_METHOD_CONTEXT_INSERT, &attr, 1);
	if (err)
		drop_pages(mapping);
	return err;
}

int skiff_map(struct skiff_client *client, struct skiff_mapping *mapping, uint64_t offset,
	      size_t size)
{
	int err = skiff_mapping_reserve(client, mapping, size) ?:
			  skiff_mapping_fill(client, mapping, offset, size);

	if (err)
		skiff_unmap(client, mapping);
	return err;
}

/* Frees the slot, if @mapping has one, and the arena with its last slot. */
void skiff_unmap(struct skiff_client *client, struct skiff_mapping *mapping)
{
	struct skiff_arenas *arenas = &client->arenas;
	struct skiff_arena *arena = mapping->arena;

	if (!arena)
		return;
	drop_pages(mapping);
	pthread_mutex_lock(&arenas->lock);
	arena->used &= ~(1ULL << (((char *)mapping->addr - arena->base) >> arena->shift));
	if (arena->used)
		move(arena, &arenas->with_room[arena->shift]);
	else
		free_arena(arena);
	pthread_mutex_unlock(&arenas->lock);
	*mapping = (struct skiff_mapping){};
}

/* Arenas are left only if the program closes its context without destroying all objects. */
void skiff_arenas_free(struct skiff_arenas *arenas)
{
	for (unsigned int shift = 0; shift < SKIFF_ARENA_SIZES; shift++)
		while (!LIST_EMPTY(&arenas->with_room[shift]))
			free_arena(LIST_FIRST(&arenas->with_room[shift]));
	while (!LIST_EMPTY(&arenas->full))
		free_arena(LIST_FIRST(&arenas->full));
}
