// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The x86-64 routines, narrowest first, and what each needs of the CPU. */
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

#include "crc/routine.h"

static bool sse_usable(void)
{
	return boot_cpu_has(X86_FEATURE_PCLMULQDQ) && boot_cpu_has(X86_FEATURE_SSSE3) &&
	       boot_cpu_has(X86_FEATURE_XMM4_1);
}

static bool avx_usable(void)
{
	return sse_usable() && boot_cpu_has(X86_FEATURE_AVX) &&
	       cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL);
}

static bool avx2_usable(void)
{
	return avx_usable() && boot_cpu_has(X86_FEATURE_AVX2) &&
	       boot_cpu_has(X86_FEATURE_VPCLMULQDQ);
}

const struct skiff_crc_routine skiff_crc_routines[] = {
	{ "pclmul", sse_usable, skiff_crc_update_sse, skiff_crc_copy_sse },
	{ "pclmul-avx", avx_usable, skiff_crc_update_avx, skiff_crc_copy_avx },
	{ "vpclmul-256", avx2_usable, skiff_crc_update_avx2, skiff_crc_copy_avx2 },
};
