/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Claiming the vector registers, on the architectures that have a vector routine. */
#ifndef SKIFF_CRC_FPU_H
#define SKIFF_CRC_FPU_H

#include <linux/types.h>

#ifdef CONFIG_X86_64
#include <asm/fpu/api.h>

static inline bool skiff_fpu_try_begin(void)
{
	if (!irq_fpu_usable())
		return false;
	kernel_fpu_begin();
	return true;
}

static inline void skiff_fpu_end(void)
{
	kernel_fpu_end();
}
#else
static inline bool skiff_fpu_try_begin(void)
{
	return false;
}

static inline void skiff_fpu_end(void)
{
}
#endif

#endif
