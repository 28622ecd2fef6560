// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/atomic.h>
#include <linux/spinlock.h>

#include "atomic/apply.h"

#define LOCKS 61

/* For elements that no instruction covers. A page has one kernel address, whoever maps it. */
static struct {
	spinlock_t lock; /* guards the elements that hash to it; innermost, with softirqs off */
} __aligned(64) locks[LOCKS];

union word {
	u8 bytes[sizeof(u64)];
	u16 half;
	u32 single;
	u64 whole;
};

void skiff_atomic_init(void)
{
	for (unsigned int i = 0; i < LOCKS; i++)
		spin_lock_init(&locks[i].lock);
}

static union word load(const void *place, u32 size)
{
	union word word = { .whole = 0 };

	if (size == sizeof(u8))
		word.bytes[0] = READ_ONCE(*(const u8 *)place);
	else if (size == sizeof(u16))
		word.half = READ_ONCE(*(const u16 *)place);
	else if (size == sizeof(u32))
		word.single = READ_ONCE(*(const u32 *)place);
	else
		word.whole = READ_ONCE(*(const u64 *)place);
	return word;
}

static bool replace(void *place, u32 size, union word old, union word new)
{
	if (size == sizeof(u8))
		return cmpxchg((u8 *)place, old.bytes[0], new.bytes[0]) == old.bytes[0];
	if (size == sizeof(u16))
		return cmpxchg((u16 *)place, old.half, new.half) == old.half;
	if (size == sizeof(u32))
		return cmpxchg((u32 *)place, old.single, new.single) == old.single;
	return cmpxchg((u64 *)place, old.whole, new.whole) == old.whole;
}

static bool combine(const struct skiff_atomic *atomic, u8 *value)
{
	return skiff_atomic_combine(atomic->op, atomic->type, value, atomic->operand,
				    atomic->compare);
}

/* The commonest operation has an instruction of its own, which loses no race. */
static bool add_at_once(const struct skiff_atomic *atomic, void *place, u8 *original)
{
	union word word;

	if (atomic->op != SKIFF_ATOMIC_SUM || atomic->type < SKIFF_TYPE_INT32 ||
	    atomic->type > SKIFF_TYPE_UINT64)
		return false;
	memcpy(word.bytes, atomic->operand, sizeof(word));
	if (atomic->size == sizeof(u32))
		word.single = atomic_fetch_add(word.single, (atomic_t *)place);
	else
		word.whole = atomic64_fetch_add(word.whole, (atomic64_t *)place);
	memcpy(original, word.bytes, atomic->size);
	return true;
}

static bool apply_to_word(struct skiff_atomic *atomic, void *place, u8 *original)
{
	if (add_at_once(atomic, place, original))
		return true;
	do {
		union word old = load(place, atomic->size), new = old;

		if (!combine(atomic, new.bytes) || replace(place, atomic->size, old, new)) {
			memcpy(original, old.bytes, atomic->size);
			return true;
		}
	} while (--atomic->patience > 0);
	return false;
}

static void apply_under_lock(const struct skiff_atomic *atomic, struct skiff_cursor *target,
			     u8 *original)
{
	spinlock_t *lock = &locks[(uintptr_t)target->range.addr / atomic->size % LOCKS].lock;
	struct skiff_cursor start = *target;
	u8 value[SKIFF_MAX_ELEMENT_BYTES];

	spin_lock(lock);
	skiff_cursor_read(target, value, atomic->size);
	memcpy(original, value, atomic->size);
	if (combine(atomic, value))
		skiff_cursor_write(&start, value, atomic->size);
	spin_unlock(lock);
}

/*
 * Does the aligned element at @target, and steps over it. A process can keep changing a word, so
 * this may run out of patience: it then returns false, and has changed nothing.
 */
bool skiff_atomic_apply(struct skiff_atomic *atomic, struct skiff_cursor *target, u8 *original)
{
	skiff_cursor_run(target);
	if (atomic->size <= sizeof(union word))
		return apply_to_word(atomic, skiff_cursor_take(target, atomic->size), original);
	apply_under_lock(atomic, target, original);
	return true;
}
