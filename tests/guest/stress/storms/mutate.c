// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Turns good input into input that is nearly good. */
#include "storm.h"

void fill_randomly(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = dice(256);
}

/* Limits are powers of two, so their neighbours matter most. */
static uint64_t edge_value(unsigned int bits)
{
	switch (dice(4)) {
	case 0:
		return dice(8);
	case 1:
		return -(uint64_t)dice(4);
	case 2:
		return random_bits();
	default:
		return (1ULL << dice(bits)) + dice(3) - 1;
	}
}

static void change_field(uint8_t *bytes, size_t size)
{
	size_t width = 1 << dice(4);
	uint64_t value = 0;
	uint8_t *field;

	while (width > size)
		width /= 2;
	field = bytes + dice(size / width) * width;
	memcpy(&value, field, width);
	if (one_in(3))
		value ^= 1ULL << dice(8 * width);
	else if (one_in(3))
		value += dice(9) - 4ULL;
	else
		value = edge_value(8 * width);
	memcpy(field, &value, width);
}

void mutate(void *bytes, size_t size)
{
	if (!size)
		return;
	if (one_in(32))
		fill_randomly(bytes, size);
	do
		change_field(bytes, size);
	while (one_in(3));
}
