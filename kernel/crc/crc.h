/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The CRC behind the ICRC. Every value is that of crc32_le(): nothing is inverted. */
#ifndef SKIFF_CRC_CRC_H
#define SKIFF_CRC_CRC_H

#include <linux/types.h>

/* Only some architectures have a routine that needs the vector registers. */
#ifdef CONFIG_X86_64
#include <asm/fpu/api.h>

#define skiff_fpu_try_begin() (irq_fpu_usable() && (kernel_fpu_begin(), true))
#define skiff_fpu_end() kernel_fpu_end()
#else
#define skiff_fpu_try_begin() false
#define skiff_fpu_end() ((void)0)
#endif

/*
 * One stretch of CRC work, such as a train. It starts zeroed, and belongs to one CPU, which keeps
 * softirqs off until it is closed. The first long input claims the FPU for the rest of the stretch,
 * so close it before calling code that may want the FPU too, as the network stack does for IPsec.
 */
struct skiff_crc {
	bool holds_fpu;
};

int skiff_crc_init(void);

/* Ends the stretch, and leaves @s ready for the next. */
static inline void skiff_crc_close(struct skiff_crc *s)
{
	if (s->holds_fpu) {
		s->holds_fpu = false;
		skiff_fpu_end();
	}
}

u32 skiff_crc_update(struct skiff_crc *s, u32 crc, const void *data, size_t length);

/*
 * Copies, and returns the CRC of what @to then holds, even if @from changes meanwhile. Nobody else
 * may write @to, and the two must not overlap.
 */
u32 skiff_crc_copy(struct skiff_crc *s, u32 crc, void *to, const void *from, size_t length);

#endif
