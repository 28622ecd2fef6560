// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Computes the result of a typed atomic for one element. Each operation gives what the same
 * expression gives in C, except that signed integers wrap.
 */

#include <linux/string.h>

#include "ext/atomic/combine.h"
#include "ext/atomic/float.h"

/* How an element of one type lies in memory. */
struct layout {
	u8 part_bytes; /* with padding */
	u8 parts; /* two in a complex number */
	bool is_signed;
	const struct skiff_float_format *format; /* NULL for an integer */
};

static const struct layout layouts[] = {
	[SKIFF_TYPE_INT8] = { 1, 1, true },
	[SKIFF_TYPE_UINT8] = { 1, 1, false },
	[SKIFF_TYPE_INT16] = { 2, 1, true },
	[SKIFF_TYPE_UINT16] = { 2, 1, false },
	[SKIFF_TYPE_INT32] = { 4, 1, true },
	[SKIFF_TYPE_UINT32] = { 4, 1, false },
	[SKIFF_TYPE_INT64] = { 8, 1, true },
	[SKIFF_TYPE_UINT64] = { 8, 1, false },
	[SKIFF_TYPE_FLOAT] = { 4, 1, true, &skiff_binary32 },
	[SKIFF_TYPE_DOUBLE] = { 8, 1, true, &skiff_binary64 },
	[SKIFF_TYPE_FLOAT_COMPLEX] = { 4, 2, true, &skiff_binary32 },
	[SKIFF_TYPE_DOUBLE_COMPLEX] = { 8, 2, true, &skiff_binary64 },
	[SKIFF_TYPE_LONG_DOUBLE] = { 16, 1, true, &skiff_x87_extended },
	[SKIFF_TYPE_LONG_DOUBLE_COMPLEX] = { 16, 2, true, &skiff_x87_extended },
};

/*
 * The conditional operations store their operand if a comparison with the element has one of these
 * outcomes. MIN and MAX compare the operand, and the swaps their second operand.
 */
static const u8 conditions[] = {
	[SKIFF_ATOMIC_MIN] = SKIFF_LESS,
	[SKIFF_ATOMIC_MAX] = SKIFF_GREATER,
	[SKIFF_ATOMIC_CSWAP] = SKIFF_EQUAL,
	[SKIFF_ATOMIC_CSWAP_NE] = SKIFF_LESS | SKIFF_GREATER | SKIFF_UNORDERED,
	[SKIFF_ATOMIC_CSWAP_LE] = SKIFF_LESS | SKIFF_EQUAL,
	[SKIFF_ATOMIC_CSWAP_LT] = SKIFF_LESS,
	[SKIFF_ATOMIC_CSWAP_GE] = SKIFF_GREATER | SKIFF_EQUAL,
	[SKIFF_ATOMIC_CSWAP_GT] = SKIFF_GREATER,
};

static struct skiff_float load_part(const struct layout *layout, const u8 *at, int part)
{
	return skiff_float_load(layout->format, at + part * layout->part_bytes);
}

static void store_part(const struct layout *layout, u8 *at, int part, struct skiff_float number)
{
	skiff_float_store(layout->format, at + part * layout->part_bytes, number);
}

static enum skiff_order order_integers(const struct layout *layout, const u8 *a, const u8 *b)
{
	/* With their sign bits flipped, signed numbers sort as unsigned ones do. */
	u64 sign = (u64)layout->is_signed << (8 * layout->part_bytes - 1);
	u64 left = skiff_load_uint(a, layout->part_bytes) ^ sign;
	u64 right = skiff_load_uint(b, layout->part_bytes) ^ sign;

	if (left == right)
		return SKIFF_EQUAL;
	return left < right ? SKIFF_LESS : SKIFF_GREATER;
}

/* Compares @a with @b. Complex numbers have no order, so for them only equality has a meaning. */
static enum skiff_order order(const struct layout *layout, const u8 *a, const u8 *b)
{
	enum skiff_order found = SKIFF_EQUAL;

	if (!layout->format)
		return order_integers(layout, a, b);
	for (int part = 0; part < layout->parts && found == SKIFF_EQUAL; part++)
		found = skiff_float_compare(load_part(layout, a, part), load_part(layout, b, part));
	return found;
}

static bool is_true(const struct layout *layout, const u8 *at)
{
	static const u8 zero[SKIFF_MAX_ELEMENT_BYTES];

	return order(layout, at, zero) != SKIFF_EQUAL;
}

static void store_truth(const struct layout *layout, u8 *at, bool truth)
{
	const struct skiff_float one = { .significand = 1ULL << 63, .kind = SKIFF_FLOAT_FINITE };
	const struct skiff_float zero = { .kind = SKIFF_FLOAT_ZERO };

	if (!layout->format) {
		skiff_store_uint(at, layout->part_bytes, truth);
		return;
	}
	for (int part = 0; part < layout->parts; part++)
		store_part(layout, at, part, truth && !part ? one : zero);
}

/* Copies an element, but leaves the padding of a long double as it is. */
static void move(const struct layout *layout, u8 *to, const u8 *from)
{
	u32 bytes = layout->format ? layout->format->bytes : layout->part_bytes;

	for (int part = 0; part < layout->parts; part++)
		memcpy(to + part * layout->part_bytes, from + part * layout->part_bytes, bytes);
}

static bool move_if(enum skiff_atomic_op op, const struct layout *layout, u8 *value,
		    const u8 *operand, const u8 *compare)
{
	if (!(order(layout, compare, value) & conditions[op]))
		return false;
	move(layout, value, operand);
	return true;
}

static u64 integer_result(enum skiff_atomic_op op, u32 bytes, const u8 *value, const u8 *operand,
			  const u8 *mask)
{
	u64 a = skiff_load_uint(value, bytes), b = skiff_load_uint(operand, bytes);

	switch (op) {
	case SKIFF_ATOMIC_SUM:
		return a + b;
	case SKIFF_ATOMIC_PROD:
		return a * b;
	case SKIFF_ATOMIC_BOR:
		return a | b;
	case SKIFF_ATOMIC_BAND:
		return a & b;
	case SKIFF_ATOMIC_BXOR:
		return a ^ b;
	default: /* a masked swap */
		return a ^ ((a ^ b) & skiff_load_uint(mask, bytes));
	}
}

static void multiply_complex(const struct layout *layout, u8 *value, const u8 *operand)
{
	const struct skiff_float_format *format = layout->format;
	struct skiff_float a = load_part(layout, value, 0), b = load_part(layout, value, 1);
	struct skiff_float c = load_part(layout, operand, 0), d = load_part(layout, operand, 1);
	struct skiff_float ac = skiff_float_multiply(format, a, c);
	struct skiff_float bd = skiff_float_multiply(format, b, d);
	struct skiff_float ad = skiff_float_multiply(format, a, d);
	struct skiff_float bc = skiff_float_multiply(format, b, c);

	bd.negative = !bd.negative;
	store_part(layout, value, 0, skiff_float_add(format, ac, bd));
	store_part(layout, value, 1, skiff_float_add(format, ad, bc));
}

static void calculate(enum skiff_atomic_op op, const struct layout *layout, u8 *value,
		      const u8 *operand, const u8 *mask)
{
	if (!layout->format) {
		skiff_store_uint(value, layout->part_bytes,
				 integer_result(op, layout->part_bytes, value, operand, mask));
		return;
	}
	if (op == SKIFF_ATOMIC_PROD && layout->parts == 2) {
		multiply_complex(layout, value, operand);
		return;
	}
	for (int part = 0; part < layout->parts; part++) {
		struct skiff_float a = load_part(layout, value, part);
		struct skiff_float b = load_part(layout, operand, part);

		store_part(layout, value, part,
			   op == SKIFF_ATOMIC_SUM ? skiff_float_add(layout->format, a, b) :
						    skiff_float_multiply(layout->format, a, b));
	}
}

bool skiff_atomic_combine(enum skiff_atomic_op op, enum skiff_atomic_type type, u8 *value,
			  const u8 *operand, const u8 *compare)
{
	const struct layout *layout = &layouts[type];

	switch (op) {
	case SKIFF_ATOMIC_READ:
		return false;
	case SKIFF_ATOMIC_WRITE:
		move(layout, value, operand);
		return true;
	case SKIFF_ATOMIC_MIN:
	case SKIFF_ATOMIC_MAX:
		return move_if(op, layout, value, operand, operand);
	case SKIFF_ATOMIC_CSWAP ... SKIFF_ATOMIC_CSWAP_GT:
		return move_if(op, layout, value, operand, compare);
	case SKIFF_ATOMIC_LOR:
		store_truth(layout, value, is_true(layout, value) || is_true(layout, operand));
		return true;
	case SKIFF_ATOMIC_LAND:
		store_truth(layout, value, is_true(layout, value) && is_true(layout, operand));
		return true;
	case SKIFF_ATOMIC_LXOR:
		store_truth(layout, value, is_true(layout, value) != is_true(layout, operand));
		return true;
	default:
		calculate(op, layout, value, operand, compare);
		return true;
	}
}
