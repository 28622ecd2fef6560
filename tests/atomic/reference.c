// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shares nothing with kernel/atomic. It must be built with -ffp-contract=off. */

#include <float.h>
#include <string.h>

#include "reference.h"

const char *const atomic_type_names[ATOMIC_TYPES] = {
	"int8",		 "uint8",
	"int16",	 "uint16",
	"int32",	 "uint32",
	"int64",	 "uint64",
	"float",	 "double",
	"float complex", "double complex",
	"long double",	 "long double complex",
};

const char *const atomic_op_names[ATOMIC_OPS] = {
	"MIN",	    "MAX",	"SUM",	    "PROD",	"LOR",	 "LAND",  "BOR",
	"BAND",	    "LXOR",	"BXOR",	    "READ",	"WRITE", "CSWAP", "CSWAP_NE",
	"CSWAP_LE", "CSWAP_LT", "CSWAP_GE", "CSWAP_GT", "MSWAP",
};

/* C's operators on one type of number. */
struct arithmetic {
	size_t size;
	size_t significant; /* bytes */
	bool (*less)(const void *a, const void *b);
	bool (*equal)(const void *a, const void *b);
	void (*calculate)(void *result, const void *a, char sign, const void *b);
	void (*set)(void *result, int number);
};

#define LOAD(type, at) (*(type *)memcpy(&(type){ 0 }, at, sizeof(type)))

/* @wide is the type to calculate in: unsigned for integers, so that they wrap. */
#define ARITHMETIC(name, type, wide, bytes)                                                   \
	static bool less_##name(const void *a, const void *b)                                 \
	{                                                                                     \
		return LOAD(type, a) < LOAD(type, b);                                         \
	}                                                                                     \
	static bool equal_##name(const void *a, const void *b)                                \
	{                                                                                     \
		return LOAD(type, a) == LOAD(type, b);                                        \
	}                                                                                     \
	static void calculate_##name(void *result, const void *a, char sign, const void *b)   \
	{                                                                                     \
		wide x = LOAD(type, a), y = LOAD(type, b);                                    \
		/* One step, so that nothing can be fused with it. */                         \
		if (sign == '*')                                                              \
			x *= y;                                                               \
		else                                                                          \
			x = sign == '+' ? x + y : x - y;                                      \
		memcpy(result, &(type){ x }, bytes);                                          \
	}                                                                                     \
	static void set_##name(void *result, int number)                                      \
	{                                                                                     \
		memcpy(result, &(type){ number }, bytes);                                     \
	}                                                                                     \
	static const struct arithmetic on_##name = {                                          \
		sizeof(type), bytes, less_##name, equal_##name, calculate_##name, set_##name, \
	}

ARITHMETIC(int8, int8_t, uint64_t, 1);
ARITHMETIC(uint8, uint8_t, uint64_t, 1);
ARITHMETIC(int16, int16_t, uint64_t, 2);
ARITHMETIC(uint16, uint16_t, uint64_t, 2);
ARITHMETIC(int32, int32_t, uint64_t, 4);
ARITHMETIC(uint32, uint32_t, uint64_t, 4);
ARITHMETIC(int64, int64_t, uint64_t, 8);
ARITHMETIC(uint64, uint64_t, uint64_t, 8);
ARITHMETIC(float, float, float, 4);
ARITHMETIC(double, double, double, 8);
ARITHMETIC(long_double, long double, long double, 10);

static const struct arithmetic *const arithmetics[ATOMIC_TYPES] = {
	&on_int8,   &on_uint8, &on_int16,  &on_uint16, &on_int32,  &on_uint32,	    &on_int64,
	&on_uint64, &on_float, &on_double, &on_float,  &on_double, &on_long_double, &on_long_double,
};

enum skiff_atomic_type part_type(enum skiff_atomic_type type)
{
	switch (type) {
	case SKIFF_TYPE_FLOAT_COMPLEX:
		return SKIFF_TYPE_FLOAT;
	case SKIFF_TYPE_DOUBLE_COMPLEX:
		return SKIFF_TYPE_DOUBLE;
	case SKIFF_TYPE_LONG_DOUBLE_COMPLEX:
		return SKIFF_TYPE_LONG_DOUBLE;
	default:
		return type;
	}
}

size_t element_size(enum skiff_atomic_type type)
{
	return arithmetics[type]->size * (part_type(type) == type ? 1 : 2);
}

bool reference_exists(enum skiff_atomic_op op, enum skiff_atomic_type type)
{
	if (part_type(type) == SKIFF_TYPE_LONG_DOUBLE && LDBL_MANT_DIG != 64)
		return false;
	if (op == SKIFF_ATOMIC_BOR || op == SKIFF_ATOMIC_BAND || op == SKIFF_ATOMIC_BXOR ||
	    op == SKIFF_ATOMIC_MSWAP)
		return type < SKIFF_TYPE_FLOAT;
	if (op <= SKIFF_ATOMIC_MAX || op >= SKIFF_ATOMIC_CSWAP_LE)
		return part_type(type) == type;
	return true;
}

void set_element(enum skiff_atomic_type type, void *element, int number)
{
	for (size_t at = 0; at < element_size(type); at += arithmetics[type]->size)
		arithmetics[type]->set(element + at, number);
}

static bool equal(enum skiff_atomic_type type, const void *a, const void *b)
{
	for (size_t at = 0; at < element_size(type); at += arithmetics[type]->size)
		if (!arithmetics[type]->equal(a + at, b + at))
			return false;
	return true;
}

static bool stores_operand(enum skiff_atomic_op op, enum skiff_atomic_type type, const void *value,
			   const void *operand, const void *compare)
{
	const struct arithmetic *on = arithmetics[type];

	switch (op) {
	case SKIFF_ATOMIC_MIN:
		return on->less(operand, value);
	case SKIFF_ATOMIC_MAX:
		return on->less(value, operand);
	case SKIFF_ATOMIC_CSWAP:
		return equal(type, compare, value);
	case SKIFF_ATOMIC_CSWAP_NE:
		return !equal(type, compare, value);
	case SKIFF_ATOMIC_CSWAP_LE:
		return on->less(compare, value) || on->equal(compare, value);
	case SKIFF_ATOMIC_CSWAP_LT:
		return on->less(compare, value);
	case SKIFF_ATOMIC_CSWAP_GE:
		return on->less(value, compare) || on->equal(compare, value);
	case SKIFF_ATOMIC_CSWAP_GT:
		return on->less(value, compare);
	default:
		return op == SKIFF_ATOMIC_WRITE;
	}
}

static void multiply_complex(const struct arithmetic *on, void *value, const void *operand)
{
	long double ac = 0, bd = 0, ad = 0, bc = 0;

	on->calculate(&ac, value, '*', operand);
	on->calculate(&bd, value + on->size, '*', operand + on->size);
	on->calculate(&ad, value, '*', operand + on->size);
	on->calculate(&bc, value + on->size, '*', operand);
	on->calculate(value, &ac, '-', &bd);
	on->calculate(value + on->size, &ad, '+', &bc);
}

static void apply_logic(enum skiff_atomic_op op, enum skiff_atomic_type type, void *value,
			const void *operand)
{
	static const uint8_t zero[LARGEST_ELEMENT];
	int trues = !equal(type, value, zero) + !equal(type, operand, zero);

	set_element(type, value, 0);
	if (op == SKIFF_ATOMIC_LOR)
		arithmetics[type]->set(value, trues > 0);
	else
		arithmetics[type]->set(value, trues == (op == SKIFF_ATOMIC_LAND ? 2 : 1));
}

static void apply_bitwise(enum skiff_atomic_op op, size_t size, uint8_t *value,
			  const uint8_t *operand, const uint8_t *mask)
{
	for (size_t i = 0; i < size; i++) {
		if (op == SKIFF_ATOMIC_BOR)
			value[i] |= operand[i];
		else if (op == SKIFF_ATOMIC_BAND)
			value[i] &= operand[i];
		else if (op == SKIFF_ATOMIC_BXOR)
			value[i] ^= operand[i];
		else
			value[i] = (operand[i] & mask[i]) | (value[i] & ~mask[i]);
	}
}

void reference_apply(enum skiff_atomic_op op, enum skiff_atomic_type type, void *value,
		     const void *operand, const void *compare)
{
	const struct arithmetic *on = arithmetics[type];

	if (op == SKIFF_ATOMIC_PROD && part_type(type) != type) {
		multiply_complex(on, value, operand);
	} else if (op == SKIFF_ATOMIC_SUM || op == SKIFF_ATOMIC_PROD) {
		for (size_t at = 0; at < element_size(type); at += arithmetics[type]->size)
			on->calculate(value + at, value + at, op == SKIFF_ATOMIC_SUM ? '+' : '*',
				      operand + at);
	} else if (op == SKIFF_ATOMIC_LOR || op == SKIFF_ATOMIC_LAND || op == SKIFF_ATOMIC_LXOR) {
		apply_logic(op, type, value, operand);
	} else if (!reference_exists(op, SKIFF_TYPE_FLOAT)) {
		apply_bitwise(op, on->size, value, operand, compare);
	} else if (stores_operand(op, type, value, operand, compare)) {
		for (size_t at = 0; at < element_size(type); at += arithmetics[type]->size)
			memcpy(value + at, operand + at, on->significant);
	}
}

bool reference_agrees(enum skiff_atomic_op op, enum skiff_atomic_type type, const void *expected,
		      const void *found)
{
	const struct arithmetic *on = arithmetics[type];

	for (size_t at = 0; at < element_size(type); at += arithmetics[type]->size) {
		bool any_nan = (op == SKIFF_ATOMIC_SUM || op == SKIFF_ATOMIC_PROD) &&
			       !on->equal(expected + at, expected + at) &&
			       !on->equal(found + at, found + at);
		size_t skipped = any_nan ? on->significant : 0;

		if (memcmp(expected + at + skipped, found + at + skipped, on->size - skipped))
			return false;
	}
	return true;
}
