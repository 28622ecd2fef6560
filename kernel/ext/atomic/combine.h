/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The arithmetic of typed atomics, on private copies. It uses no FPU, so it runs anywhere. */
#ifndef SKIFF_EXT_ATOMIC_COMBINE_H
#define SKIFF_EXT_ATOMIC_COMBINE_H

#include <linux/types.h>
#include <rdma/skiff_atomic.h>

#define SKIFF_MAX_ELEMENT_BYTES 32

/*
 * Applies @op to the element in @value, and returns whether the result has to be stored. The caller
 * has checked that @op is valid for @type. No pointer need be aligned, and one that @op does not
 * use may be invalid.
 */
bool skiff_atomic_combine(enum skiff_atomic_op op, enum skiff_atomic_type type, u8 *value,
			  const u8 *operand, const u8 *compare);

#endif
