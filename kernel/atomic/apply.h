/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Applies a typed atomic to memory that others are using. */
#ifndef SKIFF_ATOMIC_APPLY_H
#define SKIFF_ATOMIC_APPLY_H

#include "atomic/combine.h"
#include "mem/cursor.h"

struct skiff_atomic {
	enum skiff_atomic_op op;
	enum skiff_atomic_type type;
	u32 size;
	int patience; /* how many more times it may lose a race */
	u8 operand[SKIFF_MAX_ELEMENT_BYTES];
	u8 compare[SKIFF_MAX_ELEMENT_BYTES];
};

void skiff_atomic_init(void);
bool skiff_atomic_apply(struct skiff_atomic *atomic, struct skiff_cursor *target, u8 *original);

#endif
