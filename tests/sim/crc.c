// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The two CRCs, by tables. Most of a run would be spent here if they were instrumented. */

#include "crc/crc.h"
#include "sim.h"

#define SLICES 8

struct crc {
	u32 polynomial; /* reflected */
	u32 tables[SLICES][256]; /* the Nth is for a byte that N zeros follow */
};

static void fill_tables(struct crc *kind)
{
	for (u32 byte = 0; byte < 256; byte++) {
		u32 crc = byte;

		for (u32 bit = 0; bit < 8 * SLICES; bit++) {
			crc = crc >> 1 ^ (crc & 1 ? kind->polynomial : 0);
			kind->tables[bit / 8][byte] = crc;
		}
	}
}

__attribute__((no_sanitize("address", "undefined"))) static u32 update(struct crc *kind, u32 crc,
								       const u8 *data,
								       size_t length)
{
	u32(*tables)[256] = kind->tables;

	if (!tables[0][1])
		fill_tables(kind);
	for (; length >= SLICES; length -= SLICES, data += SLICES) {
		crc ^= data[0] | data[1] << 8 | data[2] << 16 | (u32)data[3] << 24;
		crc = tables[7][crc & 0xff] ^ tables[6][crc >> 8 & 0xff] ^
		      tables[5][crc >> 16 & 0xff] ^ tables[4][crc >> 24] ^ tables[3][data[4]] ^
		      tables[2][data[5]] ^ tables[1][data[6]] ^ tables[0][data[7]];
	}
	while (length--)
		crc = tables[0][(crc ^ *data++) & 0xff] ^ crc >> 8;
	return crc;
}

/* It goes by way of memcpy(), so that ASan still sees a read of the wrong bytes. */
static u32 checked_update(struct crc *kind, u32 crc, const u8 *data, size_t length)
{
	u8 copy[1024];

	for (size_t step; length; data += step, length -= step) {
		step = min(length, sizeof(copy));
		crc = update(kind, crc, memcpy(copy, data, step), step);
	}
	return crc;
}

u32 crc32_le(u32 crc, const void *data, size_t length)
{
	static struct crc ieee = { 0xedb88320 };

	return checked_update(&ieee, crc, data, length);
}

u32 crc32c(u32 crc, const void *data, size_t length)
{
	static struct crc castagnoli = { 0x82f63b78 };

	return checked_update(&castagnoli, crc, data, length);
}

u32 skiff_crc_update(struct skiff_crc *section, u32 crc, const void *data, size_t length)
{
	return crc32_le(crc, data, length);
}
