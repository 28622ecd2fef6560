/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What kernel/engine/ring.c needs of the kernel. Its allocator is compiled, but not used. */
#ifndef FUZZ_RINGS_H
#define FUZZ_RINGS_H

#include <stdlib.h>

#define PAGE_SIZE 4096
#define PAGE_ALIGN(size) (((size) + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE)
#define __get_free_page(...) calloc(1, PAGE_SIZE)
#define __vmalloc(size, ...) calloc(1, size)
#define is_vmalloc_addr(...) true
#define vfree free
#define free_page(address) free((void *)(address))

static inline u32 roundup_pow_of_two(u32 value)
{
	u32 power = 1;

	while (power < value)
		power *= 2;
	return power;
}

#endif
