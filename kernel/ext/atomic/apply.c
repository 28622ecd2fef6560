// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Applies a typed atomic to one element of memory that other CPUs may be changing. */

#include <linux/atomic.h>
#include <linux/spinlock.h>

#include "ext/atomic/atomic.h"

#define LOCKS 61

/*
 * Elements that are too large for cmpxchg() are changed under a lock, chosen by their kernel
 * address. That address is the same through every mapping of the page.
 */
static struct {
	spinlock_t lock; /* guards the elements that hash to it; innermost, with softirqs off */
} __aligned(64) locks[LOCKS];

/* An element of up to 8 bytes, in the forms that cmpxchg() takes. */
union word {
	u8 bytes[sizeof(u64)];
	u16 half;
	u32 single;
	u64 whole;
};

void skiff_atomic_init_locks(void)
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

/* Returns whether @place still held @old, and so now holds @new. */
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

/*
 * An integer sum has an instruction of its own, which needs no retries. Returns whether the
 * operation was one.
 */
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
	} while (--atomic->retries > 0);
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
 * Applies @atomic to the aligned element at @target, leaves its old value in @original, and
 * advances @target. A process that keeps changing the element can use up the retries: this then
 * returns false, and has changed nothing.
 */
bool skiff_atomic_apply(struct skiff_atomic *atomic, struct skiff_cursor *target, u8 *original)
{
	skiff_cursor_contig(target);
	if (atomic->size <= sizeof(union word))
		return apply_to_word(atomic, skiff_cursor_take(target, atomic->size), original);
	apply_under_lock(atomic, target, original);
	return true;
}
