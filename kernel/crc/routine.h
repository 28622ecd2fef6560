/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The routines that can serve crc.h. Private to this folder and its tests. */
#ifndef SKIFF_CRC_ROUTINE_H
#define SKIFF_CRC_ROUTINE_H

#include <linux/types.h>

/* A vector routine reads no less than this at a time. */
#define SKIFF_CRC_VECTOR_MIN 8

/* Saving and restoring a task's FPU state costs about what crc32_le() spends on this much. */
#define SKIFF_CRC_CLAIM_MIN 256

/* Both functions need the FPU and at least SKIFF_CRC_VECTOR_MIN bytes. */
struct skiff_crc_routine {
	const char *name;
	bool (*usable)(void);
	u32 (*update)(u32 crc, const void *data, size_t length);
	u32 (*copy)(u32 crc, void *to, const void *from, size_t length);
};

#ifdef CONFIG_X86_64
#define SKIFF_CRC_ROUTINES 3

/* Narrowest first. */
extern const struct skiff_crc_routine skiff_crc_routines[SKIFF_CRC_ROUTINES];

/* x86_fold.S */
u32 skiff_crc_update_sse(u32 crc, const void *data, size_t length);
u32 skiff_crc_update_avx(u32 crc, const void *data, size_t length);
u32 skiff_crc_update_avx2(u32 crc, const void *data, size_t length);
u32 skiff_crc_copy_sse(u32 crc, void *to, const void *from, size_t length);
u32 skiff_crc_copy_avx(u32 crc, void *to, const void *from, size_t length);
u32 skiff_crc_copy_avx2(u32 crc, void *to, const void *from, size_t length);
#else
#define SKIFF_CRC_ROUTINES 0
#define skiff_crc_routines ((const struct skiff_crc_routine *)NULL)
#endif

/* NULL means crc32_le() for everything. No struct skiff_crc may be open. */
void skiff_crc_use(const struct skiff_crc_routine *routine);

#endif
