/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The arithmetic of typed atomics, on private copies. It uses no FPU, so it runs anywhere. */
#ifndef SKIFF_ATOMIC_COMBINE_H
#define SKIFF_ATOMIC_COMBINE_H

#include <linux/types.h>
#include <rdma/skiff_atomic.h>

#define SKIFF_MAX_ELEMENT_BYTES 32

/*
 * Makes @value what the operation leaves of one element, and returns whether that is to be stored.
 * The operation is valid for the type. No pointer need be aligned, and those unused may be wild.
 */
bool skiff_atomic_combine(enum skiff_atomic_op op, enum skiff_atomic_type type, u8 *value,
			  const u8 *operand, const u8 *compare);

#endif
