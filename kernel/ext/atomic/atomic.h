/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Typed atomics: an operation on a vector of integers or floating-point numbers, done at the
 * responder without the FPU. They add one row to the opcode table, and a QP has to opt in to them.
 * docs/atomics.md has the behaviour and the wire format.
 */
#ifndef SKIFF_EXT_ATOMIC_ATOMIC_H
#define SKIFF_EXT_ATOMIC_ATOMIC_H

#include <rdma/uverbs_ioctl.h>

#include "ext/atomic/combine.h"
#include "mem/cursor.h"

/* The operation to apply to one element. It is on the caller's stack, so it needs no lock. */
struct skiff_atomic {
	enum skiff_atomic_op op;
	enum skiff_atomic_type type;
	u32 size; /* of the element, in bytes */
	int retries; /* how many more times it may lose a race */
	u8 operand[SKIFF_MAX_ELEMENT_BYTES];
	u8 compare[SKIFF_MAX_ELEMENT_BYTES];
};

struct skiff_transport;

/* operation.c */
int skiff_atomics_init(void);
void skiff_atomics_enable(struct skiff_transport *transport);

/* apply.c */
void skiff_atomic_init_locks(void);
bool skiff_atomic_apply(struct skiff_atomic *atomic, struct skiff_cursor *target, u8 *original);

/* method.c */
extern const struct uapi_definition skiff_atomic_methods[];

#endif
