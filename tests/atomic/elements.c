// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Elements put together field by field, where arithmetic goes wrong. For a little-endian host. */

#include <string.h>

#include "reference.h"

#define TOP_BIT (1ULL << 63)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The significand starts at bit 63, with the leading bit, which only x87 stores. */
struct fields {
	bool negative;
	unsigned int exponent;
	uint64_t significand;
};

static unsigned int precision(size_t size)
{
	return size == 4 ? 24 : size == 8 ? 53 : 64;
}

static unsigned int exponents(size_t size)
{
	return size == 4 ? 1 << 8 : size == 8 ? 1 << 11 : 1 << 15;
}

static void encode(size_t size, struct fields fields, void *part)
{
	uint16_t head = fields.negative * exponents(size) + fields.exponent % exponents(size);
	uint64_t word = (uint64_t)head << (precision(size) - 1) |
			(fields.significand & ~TOP_BIT) >> (64 - precision(size));

	if (size <= sizeof(word)) {
		memcpy(part, &word, size);
		return;
	}
	memcpy(part, &fields.significand, sizeof(word));
	memcpy(part + sizeof(word), &head, sizeof(head));
}

static unsigned int exponent_of(size_t size, const void *part)
{
	uint64_t word = 0;

	if (size > sizeof(word)) {
		memcpy(&word, part + sizeof(word), sizeof(uint16_t));
		return word % exponents(size);
	}
	memcpy(&word, part, size);
	return (word >> (precision(size) - 1)) % exponents(size);
}

static bool special_float(size_t size, unsigned int index, void *part)
{
	unsigned int top = exponents(size) - 1, one = top / 2, bits = precision(size);
	const unsigned int places[] = {
		0,	    1,	     2,	  bits,	   one / 2,	      one - bits - 1,
		one - bits, one - 1, one, one + 1, one + one / 2 + 1, top - 1,
		top,
	};
	uint64_t last = TOP_BIT >> (bits - 1);
	const uint64_t significands[] = {
		TOP_BIT,
		TOP_BIT | last,
		TOP_BIT | TOP_BIT >> 1,
		~0ULL,
		/* Only with x87 are these any different. */
		0,
		last,
		TOP_BIT >> 1,
		~TOP_BIT,
	};
	struct fields fields = {
		.negative = index % 2,
		.exponent = places[index / 2 % COUNT(places)],
	};

	index /= 2 * COUNT(places);
	if (index >= COUNT(significands) / (size > 8 ? 1 : 2))
		return false;
	fields.significand = significands[index];
	encode(size, fields, part);
	return true;
}

bool special_element(enum skiff_atomic_type type, unsigned int index, void *element)
{
	size_t size = element_size(type);
	uint64_t sign;

	if (type >= SKIFF_TYPE_FLOAT)
		return special_float(size, index, element);
	if (index >= 10)
		return false;
	/* Two to either side of 0 and of the sign bit. */
	sign = index < 5 ? 0 : 1ULL << (8 * size - 1);
	memcpy(element, &(uint64_t){ sign + index % 5 - 2 }, size);
	return true;
}

static uint64_t draw(uint64_t *seed)
{
	uint64_t word = *seed += 0x9e3779b97f4a7c15;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

/* Long runs of zeros and ones make ties and carries. */
static uint64_t draw_significand(uint64_t *seed)
{
	uint64_t bits = draw(seed) % 2 ? draw(seed) : 0;

	for (int runs = draw(seed) % 4; runs; runs--) {
		uint64_t run = ~0ULL >> draw(seed) % 64;

		bits = draw(seed) % 2 ? bits | run : bits & ~run;
	}
	return bits | TOP_BIT;
}

static void random_float(size_t size, uint64_t *seed, void *part, const void *near)
{
	unsigned int one = exponents(size) / 2 - 1, other = near ? exponent_of(size, near) : one;
	/* To overlap in a sum, and to give a product at either end of the range. */
	const unsigned int centres[] = { other, other, one, 0, one - other, 3 * one - other };
	unsigned int reach = draw(seed) % 2 ? 2 : 2 * precision(size) + 4;
	struct fields fields = { .negative = draw(seed) % 2 };

	fields.exponent = centres[draw(seed) % COUNT(centres)] - reach;
	fields.exponent += draw(seed) % (2 * reach + 1);
	fields.significand = draw_significand(seed);
	if (!(fields.exponent % exponents(size)))
		fields.significand >>= draw(seed) % precision(size);
	encode(size, fields, part);
}

static void random_part(enum skiff_atomic_type type, uint64_t *seed, uint8_t *part,
			const void *near)
{
	size_t size = element_size(type);
	unsigned int way = draw(seed) % 16;

	for (size_t i = 0; i < size; i++)
		part[i] = draw(seed);
	if (way < 2) {
		for (unsigned int index = draw(seed) % 208; !special_element(type, index, part);)
			index /= 2;
	} else if (way < 4) {
		set_element(type, part, way - 2);
	} else if (way < 8 && near) {
		memcpy(part, near, size);
		if (way % 2)
			part[0] ^= 1 << draw(seed) % 8;
		if (way == 7)
			part[size > 8 ? 9 : size - 1] ^= 0x80;
	} else if (way < 15 && type >= SKIFF_TYPE_FLOAT) {
		random_float(size, seed, part, near);
	}
}

void random_element(enum skiff_atomic_type type, uint64_t *seed, void *element, const void *near)
{
	enum skiff_atomic_type part = part_type(type);

	for (size_t at = 0; at < element_size(type); at += element_size(part))
		random_part(part, seed, element + at, near ? near + at : NULL);
	if (near && draw(seed) % 8 == 0)
		memcpy(element, near, element_size(type));
}
