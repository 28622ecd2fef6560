// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The table by which x86_crc32c.S joins its sums. */
#include <linux/cache.h>

#include "crc/crc32c.h"

/* What each value of each byte of a CRC becomes after a part's length of zeros. */
u32 skiff_crc32c_shifts[4][256] __ro_after_init;

void skiff_crc32c_init(void)
{
	static const u8 zeros[SKIFF_CRC32C_PART];

	for (u32 byte = 0; byte < 4; byte++)
		for (u32 value = 0; value < 256; value++)
			skiff_crc32c_shifts[byte][value] =
				crc32c(value << 8 * byte, zeros, sizeof(zeros));
}
