/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* IEEE 754 arithmetic in integers, rounded to nearest even. It raises no exceptions. */
#ifndef SKIFF_EXT_ATOMIC_FLOAT_H
#define SKIFF_EXT_ATOMIC_FLOAT_H

#include <linux/string.h>
#include <linux/types.h>
#include <linux/unaligned.h>

struct skiff_float_format {
	u8 bytes; /* without padding */
	u8 precision; /* in bits, with the leading one */
	u8 exponent_bits;
};

extern const struct skiff_float_format skiff_binary32, skiff_binary64, skiff_x87_extended;

/* In order of magnitude. */
enum skiff_float_kind {
	SKIFF_FLOAT_ZERO,
	SKIFF_FLOAT_FINITE,
	SKIFF_FLOAT_INFINITE,
	SKIFF_FLOAT_NAN,
};

/*
 * A number in any format, unpacked. A finite one is significand * 2^(exponent - 63), with bit 63
 * set even if it is subnormal.
 */
struct skiff_float {
	u64 significand;
	s32 exponent;
	u8 kind;
	bool negative;
};

/* The outcomes of a comparison. They are bits, so that a condition can be a set of them. */
enum skiff_order {
	SKIFF_LESS = 1 << 0,
	SKIFF_EQUAL = 1 << 1,
	SKIFF_GREATER = 1 << 2,
	SKIFF_UNORDERED = 1 << 3,
};

struct skiff_float skiff_float_load(const struct skiff_float_format *format, const u8 *at);
/* @number must be exact in the format. Every NaN is stored as the same quiet NaN. */
void skiff_float_store(const struct skiff_float_format *format, u8 *at, struct skiff_float number);
struct skiff_float skiff_float_add(const struct skiff_float_format *format, struct skiff_float a,
				   struct skiff_float b);
struct skiff_float skiff_float_multiply(const struct skiff_float_format *format,
					struct skiff_float a, struct skiff_float b);
enum skiff_order skiff_float_compare(struct skiff_float a, struct skiff_float b);

/* Reads an unsigned integer of 1, 2, 4 or 8 bytes, which need not be aligned. */
static inline u64 skiff_load_uint(const u8 *at, u32 bytes)
{
	if (bytes == sizeof(u64))
		return get_unaligned((const u64 *)at);
	if (bytes == sizeof(u32))
		return get_unaligned((const u32 *)at);
	return bytes == sizeof(u16) ? get_unaligned((const u16 *)at) : *at;
}

static inline void skiff_store_uint(u8 *at, u32 bytes, u64 value)
{
	if (bytes == sizeof(u64))
		memcpy(at, &value, sizeof(u64));
	else if (bytes == sizeof(u32))
		memcpy(at, &(u32){ value }, sizeof(u32));
	else if (bytes == sizeof(u16))
		memcpy(at, &(u16){ value }, sizeof(u16));
	else
		*at = value;
}

#endif
