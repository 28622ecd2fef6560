/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The functions of x86_fold.S. */
#ifndef SKIFF_CRC_X86_H
#define SKIFF_CRC_X86_H

#include <linux/types.h>

u32 skiff_crc_update_sse(u32 crc, const void *data, size_t length);
u32 skiff_crc_update_avx(u32 crc, const void *data, size_t length);
u32 skiff_crc_update_avx2(u32 crc, const void *data, size_t length);
u32 skiff_crc_copy_sse(u32 crc, void *to, const void *from, size_t length);
u32 skiff_crc_copy_avx(u32 crc, void *to, const void *from, size_t length);
u32 skiff_crc_copy_avx2(u32 crc, void *to, const void *from, size_t length);

#endif
