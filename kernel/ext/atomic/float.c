// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Floating-point addition, multiplication and comparison in integer arithmetic. A result is
 * computed to 128 bits, of which the lowest is set if any ones beyond it were lost, and is then
 * rounded once to the format.
 */

#include <linux/bitops.h>
#include <linux/minmax.h>

#include "ext/atomic/float.h"

#define TOP_BIT (1ULL << 63)

const struct skiff_float_format skiff_binary32 = { 4, 24, 8 };
const struct skiff_float_format skiff_binary64 = { 8, 53, 11 };
const struct skiff_float_format skiff_x87_extended = { 10, 64, 15 };

/* The biased exponent of infinities and NaNs. */
static u32 special_exponent(const struct skiff_float_format *format)
{
	return (1U << format->exponent_bits) - 1;
}

static int bias(const struct skiff_float_format *format)
{
	return special_exponent(format) / 2;
}

static struct skiff_float special(enum skiff_float_kind kind, bool negative)
{
	return (struct skiff_float){ .kind = kind, .negative = negative };
}

/* Returns @significand * 2^(@exponent - 63), normalized. */
static struct skiff_float scaled(bool negative, int exponent, u64 significand)
{
	int zeros = 64 - fls64(significand);

	if (!significand)
		return special(SKIFF_FLOAT_ZERO, negative);
	return (struct skiff_float){
		.significand = significand << zeros,
		.exponent = exponent - zeros,
		.kind = SKIFF_FLOAT_FINITE,
		.negative = negative,
	};
}

/*
 * In memory a number is its head, which is the sign and the biased exponent, above its significand.
 * Only the x87 format stores the significand's leading bit, and it has the head in a word apart.
 */
struct skiff_float skiff_float_load(const struct skiff_float_format *format, const u8 *at)
{
	bool x87 = format == &skiff_x87_extended;
	u64 word = skiff_load_uint(at, x87 ? sizeof(u64) : format->bytes);
	u16 head = x87 ? skiff_load_uint(at + sizeof(u64), sizeof(u16)) :
			 word >> (format->precision - 1);
	u64 significand = word << (64 - format->precision);
	u32 exponent = head & special_exponent(format);
	bool negative = head >> format->exponent_bits;

	if (!x87)
		significand = (significand & ~TOP_BIT) | (exponent ? TOP_BIT : 0);
	/* x87's pseudo-denormals, which have the leading bit, are numbers too. */
	if (!exponent)
		return scaled(negative, 1 - bias(format), significand);
	/* Its unnormals, pseudo-infinities and pseudo-NaNs are invalid operands. */
	if (!(significand & TOP_BIT))
		return special(SKIFF_FLOAT_NAN, false);
	if (exponent != special_exponent(format))
		return scaled(negative, (int)exponent - bias(format), significand);
	if (significand != TOP_BIT)
		return special(SKIFF_FLOAT_NAN, false);
	return special(SKIFF_FLOAT_INFINITE, negative);
}

void skiff_float_store(const struct skiff_float_format *format, u8 *at, struct skiff_float number)
{
	int exponent = number.exponent + bias(format);
	u64 head = number.negative << format->exponent_bits;
	u64 significand = 0;

	if (number.kind == SKIFF_FLOAT_FINITE) {
		head |= max(exponent, 0);
		significand = number.significand >> max(1 - exponent, 0);
	} else if (number.kind != SKIFF_FLOAT_ZERO) {
		head |= special_exponent(format);
		significand = TOP_BIT | (number.kind == SKIFF_FLOAT_NAN ? TOP_BIT >> 1 : 0);
	}
	if (format == &skiff_x87_extended) {
		skiff_store_uint(at, sizeof(u64), significand);
		skiff_store_uint(at + sizeof(u64), sizeof(u16), head);
	} else {
		significand = (significand & ~TOP_BIT) >> (64 - format->precision);
		skiff_store_uint(at, format->bytes, head << (format->precision - 1) | significand);
	}
}

/* Shifts right, and sets the lowest bit if any ones are lost, as rounding needs to know that. */
static __uint128_t shift_down(__uint128_t bits, u32 count)
{
	if (count >= 128)
		return bits != 0;
	return bits >> count | (bits >> count << count != bits);
}

/* Rounds @bits * 2^(@exponent - 127) to the format, with ties to even. @bits is not zero. */
static struct skiff_float nearest(const struct skiff_float_format *format, bool negative,
				  int exponent, __uint128_t bits)
{
	int zeros = bits >> 64 ? 64 - fls64(bits >> 64) : 128 - fls64(bits);
	int excess = 64 - format->precision + max(1 - bias(format) - (exponent - zeros), 0);
	__uint128_t shifted = shift_down(bits << zeros, excess);
	u64 kept = shifted >> 64, lost = shifted;
	struct skiff_float number;

	exponent += excess - zeros;
	if ((lost > TOP_BIT || (lost == TOP_BIT && (kept & 1))) && !++kept) {
		kept = TOP_BIT;
		exponent++;
	}
	number = scaled(negative, exponent, kept);
	return number.exponent > bias(format) ? special(SKIFF_FLOAT_INFINITE, negative) : number;
}

/* Compares magnitudes, without the signs. */
static bool is_smaller(struct skiff_float a, struct skiff_float b)
{
	if (a.kind != b.kind)
		return a.kind < b.kind;
	if (a.exponent != b.exponent)
		return a.exponent < b.exponent;
	return a.significand < b.significand;
}

static struct skiff_float add_finite(const struct skiff_float_format *format,
				     struct skiff_float large, struct skiff_float small)
{
	/* Both start one bit below the top, to leave room for a carry. */
	__uint128_t base = (__uint128_t)large.significand << 63;
	__uint128_t term =
		shift_down((__uint128_t)small.significand << 63, large.exponent - small.exponent);
	__uint128_t sum = large.negative == small.negative ? base + term : base - term;

	if (!sum)
		return special(SKIFF_FLOAT_ZERO, false);
	return nearest(format, large.negative, large.exponent + 1, sum);
}

struct skiff_float skiff_float_add(const struct skiff_float_format *format, struct skiff_float a,
				   struct skiff_float b)
{
	struct skiff_float large = is_smaller(a, b) ? b : a;
	struct skiff_float small = is_smaller(a, b) ? a : b;

	if (large.kind == SKIFF_FLOAT_ZERO)
		return special(SKIFF_FLOAT_ZERO, a.negative && b.negative);
	if (small.kind == SKIFF_FLOAT_INFINITE && a.negative != b.negative)
		return special(SKIFF_FLOAT_NAN, false);
	if (large.kind != SKIFF_FLOAT_FINITE || small.kind == SKIFF_FLOAT_ZERO)
		return large;
	return add_finite(format, large, small);
}

struct skiff_float skiff_float_multiply(const struct skiff_float_format *format,
					struct skiff_float a, struct skiff_float b)
{
	bool infinite = a.kind == SKIFF_FLOAT_INFINITE || b.kind == SKIFF_FLOAT_INFINITE;
	bool zero = a.kind == SKIFF_FLOAT_ZERO || b.kind == SKIFF_FLOAT_ZERO;
	bool negative = a.negative != b.negative;

	if (a.kind == SKIFF_FLOAT_NAN || b.kind == SKIFF_FLOAT_NAN || (infinite && zero))
		return special(SKIFF_FLOAT_NAN, false);
	if (infinite || zero)
		return special(zero ? SKIFF_FLOAT_ZERO : SKIFF_FLOAT_INFINITE, negative);
	return nearest(format, negative, a.exponent + b.exponent + 1,
		       (__uint128_t)a.significand * b.significand);
}

enum skiff_order skiff_float_compare(struct skiff_float a, struct skiff_float b)
{
	if (a.kind == SKIFF_FLOAT_NAN || b.kind == SKIFF_FLOAT_NAN)
		return SKIFF_UNORDERED;
	if (is_smaller(a, b))
		return b.negative ? SKIFF_GREATER : SKIFF_LESS;
	if (!is_smaller(b, a) && (a.negative == b.negative || a.kind == SKIFF_FLOAT_ZERO))
		return SKIFF_EQUAL;
	return a.negative ? SKIFF_LESS : SKIFF_GREATER;
}
