/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The CRC-32C of native frames. The kernel's own routine uses the CPU's instructions on arm64. On
 * x86-64 it claims the FPU for each call, which costs nearly as much as the CRC of a whole frame.
 */
#ifndef SKIFF_CRC_CRC32C_H
#define SKIFF_CRC_CRC32C_H

/* How long each of the three parts of a block is, in x86_crc32c.S. */
#define SKIFF_CRC32C_PART 448

#ifndef __ASSEMBLY__
#include <linux/crc32.h>
#include <linux/types.h>

#ifdef CONFIG_X86_64
#include <linux/instrumented.h>
#include <asm/cpufeature.h>

extern u32 skiff_crc32c_shifts[4][256];

void skiff_crc32c_init(void);
u32 skiff_crc32c_sse42(u32 crc, const void *data, size_t length);
void skiff_crc32c_threes(const u8 *const *buffers, size_t count, size_t length, u32 *crcs);

/* Like crc32c(), it inverts nothing. */
static inline u32 skiff_crc32c(u32 crc, const void *data, size_t length)
{
	if (!cpu_feature_enabled(X86_FEATURE_XMM4_2))
		return crc32c(crc, data, length);
	instrument_read(data, length);
	return skiff_crc32c_sse42(crc, data, length);
}

/* Does as much of skiff_crc32c_each() as can be done side by side, and returns how many that is. */
static inline u32 skiff_crc32c_some(const u8 *const *buffers, u32 count, u32 length, u32 *crcs)
{
	if (count < 3 || !cpu_feature_enabled(X86_FEATURE_XMM4_2))
		return 0;
	count -= count % 3;
	for (u32 i = 0; i < count; i++)
		instrument_read(buffers[i], length);
	instrument_write(crcs, count * sizeof(*crcs));
	skiff_crc32c_threes(buffers, count, length, crcs);
	return count;
}
#else
#define skiff_crc32c_init() ((void)0)
#define skiff_crc32c crc32c

static inline u32 skiff_crc32c_some(const u8 *const *buffers, u32 count, u32 length, u32 *crcs)
{
	return 0;
}
#endif

/* The CRCs, each begun with all ones, of @count buffers whose @length is a multiple of 4. */
static inline void skiff_crc32c_each(const u8 *const *buffers, u32 count, u32 length, u32 *crcs)
{
	for (u32 i = skiff_crc32c_some(buffers, count, length, crcs); i < count; i++)
		crcs[i] = skiff_crc32c(~0U, buffers[i], length);
}
#endif

#endif
