// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The functions that kernel.h promises. */
#include <assert.h>

#include "kernel.h"

struct fake_kernel fake;

bool fake_hides(const char *feature)
{
	return fake.hidden_feature && !strcmp(fake.hidden_feature, feature);
}

bool irq_fpu_usable(void)
{
	return !fake.fpu_forbidden && !fake.fpu_held;
}

void kernel_fpu_begin(void)
{
	assert(irq_fpu_usable());
	fake.fpu_held = true;
	fake.fpu_sections++;
}

void kernel_fpu_end(void)
{
	assert(fake.fpu_held);
	fake.fpu_held = false;
}

static void fill_table(u32 *table, u32 polynomial)
{
	for (u32 byte = 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * polynomial;
	}
}

static u32 by_table(u32 *table, u32 polynomial, u32 crc, const u8 *bytes, size_t length)
{
	if (!table[1])
		fill_table(table, polynomial);
	fake.plain_bytes += length;
	while (length--)
		crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xff];
	return crc;
}

u32 crc32_le(u32 crc, const void *data, size_t length)
{
	static u32 table[256];

	return by_table(table, 0xedb88320, crc, data, length);
}

u32 crc32c(u32 crc, const void *data, size_t length)
{
	static u32 table[256];

	return by_table(table, 0x82f63b78, crc, data, length);
}
