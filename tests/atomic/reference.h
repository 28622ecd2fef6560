/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Typed atomics in the host's own arithmetic, and elements to try them on. */
#ifndef ATOMIC_REFERENCE_H
#define ATOMIC_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rdma/skiff_atomic.h>

#define ATOMIC_TYPES (SKIFF_TYPE_LONG_DOUBLE_COMPLEX + 1)
#define ATOMIC_OPS (SKIFF_ATOMIC_MSWAP + 1)
#define LARGEST_ELEMENT 32

extern const char *const atomic_type_names[ATOMIC_TYPES];
extern const char *const atomic_op_names[ATOMIC_OPS];

/* An element is one number, or two in a complex type. */
enum skiff_atomic_type part_type(enum skiff_atomic_type type);
size_t element_size(enum skiff_atomic_type type);
bool reference_exists(enum skiff_atomic_op op, enum skiff_atomic_type type);
/* No pointer need be aligned, and those unused may be wild. Padding stays as it is. */
void reference_apply(enum skiff_atomic_op op, enum skiff_atomic_type type, void *value,
		     const void *operand, const void *compare);
/* Bit for bit, but that a NaN of a sum or a product may be any NaN. */
bool reference_agrees(enum skiff_atomic_op op, enum skiff_atomic_type type, const void *expected,
		      const void *found);
/* Stores a small whole number; in a complex type, in both parts. */
void set_element(enum skiff_atomic_type type, void *element, int number);

/* The special values of a type that is not complex. Returns false beyond the last. */
bool special_element(enum skiff_atomic_type type, unsigned int index, void *element);
/* Often special, and often the same as @near, or close to it, if that is given. */
void random_element(enum skiff_atomic_type type, uint64_t *seed, void *element, const void *near);

#endif
