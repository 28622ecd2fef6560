/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A cursor is a position in memory whose key has been checked. It is valid until the read-side
 * section ends, and can be copied to walk the same bytes again.
 */
#ifndef SKIFF_MEM_CURSOR_H
#define SKIFF_MEM_CURSOR_H

#include <linux/compiler.h>
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/types.h>
#include <linux/unaligned.h>
#include <asm/barrier.h>

/* @length bytes, of which @contig lie at @addr and the rest in the blocks from @block on. */
struct skiff_range {
	u8 *addr;
	u32 contig;
	u32 length;
	u8 *const *block;
	u32 block_size;
};

/*
 * The rest of the current range, and the array of those after it. It does not know where it ends,
 * so its users never take more than it was opened with.
 */
struct skiff_cursor {
	struct skiff_range range;
	const struct skiff_range *next;
};

/* The last bytes received of an unfinished message, which wait for the rest of their word. */
struct skiff_carry {
	u8 length;
	u8 bytes[sizeof(long) - 1];
};

#ifdef CONFIG_X86_64
#include <linux/instrumented.h>
#include <asm/cpufeature.h>

/* Copies a piece of a long payload, and returns the end of the copy. It calls no function. */
static __always_inline u8 *skiff_copy_long(u8 *to, const u8 *from, size_t length)
{
	instrument_read(from, length);
	instrument_write(to, length);
	if (!cpu_feature_enabled(X86_FEATURE_ERMS)) {
		size_t words = length / sizeof(u64);

		asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
		length %= sizeof(u64);
		if (likely(!length))
			return to;
	}
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
	return to;
}

/*
 * Copies payload. Unless the CPU starts string moves quickly, memcpy() avoids them for the sake of
 * short copies. Long ones are faster with them, which is why copy_to_user() has them too.
 */
static __always_inline void skiff_copy(void *to, const void *from, size_t length)
{
	if (length < 256)
		memcpy(to, from, length);
	else
		skiff_copy_long(to, from, length);
}
#else
static inline u8 *skiff_copy_long(u8 *to, const u8 *from, size_t length)
{
	return (u8 *)memcpy(to, from, length) + length;
}

#define skiff_copy memcpy
#endif

static inline void skiff_range_init(struct skiff_range *range, void *addr, u32 length)
{
	range->addr = addr;
	range->contig = length;
	range->length = length;
}

static inline void skiff_cursor_init(struct skiff_cursor *cursor, void *addr, u32 length)
{
	skiff_range_init(&cursor->range, addr, length);
}

void skiff_cursor_refill(struct skiff_cursor *cursor);

/* How many bytes lie in one piece at cursor->range.addr. At least one must be left. */
static inline u32 skiff_cursor_contig(struct skiff_cursor *cursor)
{
	if (!cursor->range.contig)
		skiff_cursor_refill(cursor);
	return cursor->range.contig;
}

/* Steps over @length bytes of the current piece, and returns where they are. */
static inline u8 *skiff_cursor_take(struct skiff_cursor *cursor, u32 length)
{
	u8 *addr = cursor->range.addr;

	cursor->range.addr += length;
	cursor->range.contig -= length;
	cursor->range.length -= length;
	return addr;
}

void __skiff_cursor_skip(struct skiff_cursor *cursor, u32 length);

static inline void skiff_cursor_skip(struct skiff_cursor *cursor, u32 length)
{
	if (likely(length < cursor->range.contig))
		skiff_cursor_take(cursor, length);
	else
		__skiff_cursor_skip(cursor, length);
}

void skiff_cursor_copy(struct skiff_cursor *to, struct skiff_cursor *from, u32 length);
void skiff_cursor_copy_part(struct skiff_cursor *to, struct skiff_cursor *from, u32 length,
			    struct skiff_carry *carry, bool last);
void skiff_cursor_write(struct skiff_cursor *to, const void *from, u32 length);
void skiff_cursor_read(struct skiff_cursor *from, void *to, u32 length);
void skiff_cursor_scatter(struct skiff_cursor *from, u8 *to, u32 length, u32 stride, u32 count);
void skiff_cursor_persist(struct skiff_cursor *cursor, u32 length);

/*
 * Programs spin on the end of a buffer to see a message arrive, and memcpy() promises no order. So
 * the end lands last, and in one store if it is an aligned word.
 */
static __always_inline void skiff_copy_end_last(u8 *to, const u8 *from, u32 length)
{
	unsigned long end = (unsigned long)to + length;
	u32 tail = 1, body;

	if (length >= sizeof(long) && !(end % sizeof(long)))
		tail = sizeof(long);
	else if (length >= sizeof(u32) && !(end % sizeof(u32)))
		tail = sizeof(u32);
	else if (length >= sizeof(u16) && !(end % sizeof(u16)))
		tail = sizeof(u16);

	body = length - tail;
	if (body)
		skiff_copy(to, from, body);
	to += body;
	from += body;

	/* Pairs with the barrier or dependency in the program that spins. */
	smp_wmb();
	if (tail == sizeof(long))
		WRITE_ONCE(*(unsigned long *)to, get_unaligned((const unsigned long *)from));
	else if (tail == sizeof(u32))
		WRITE_ONCE(*(u32 *)to, get_unaligned((const u32 *)from));
	else if (tail == sizeof(u16))
		WRITE_ONCE(*(u16 *)to, get_unaligned((const u16 *)from));
	else
		WRITE_ONCE(*to, *from);
	/* The next message lands after this one. */
	smp_wmb();
}

/* As skiff_cursor_copy(), for cursors that are not used again. */
static __always_inline void skiff_cursor_drain(struct skiff_cursor *to, struct skiff_cursor *from,
					       u32 length)
{
	if (length && to->range.contig >= length && from->range.contig >= length)
		skiff_copy_end_last(to->range.addr, from->range.addr, length);
	else
		skiff_cursor_copy(to, from, length);
}

#endif
