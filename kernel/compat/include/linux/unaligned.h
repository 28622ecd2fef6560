/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Older kernels have this under another name. Searched after the kernel's own headers. */
#include <asm/unaligned.h>
