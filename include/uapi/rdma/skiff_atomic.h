/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/* Typed atomics. These numbers are in ring entries and on the wire. */
#ifndef _UAPI_RDMA_SKIFF_ATOMIC_H
#define _UAPI_RDMA_SKIFF_ATOMIC_H

#include <linux/types.h>

/* Of the target memory in one request. */
#define SKIFF_ATOMIC_MAX_BYTES 512

enum skiff_atomic_type {
	SKIFF_TYPE_INT8,
	SKIFF_TYPE_UINT8,
	SKIFF_TYPE_INT16,
	SKIFF_TYPE_UINT16,
	SKIFF_TYPE_INT32,
	SKIFF_TYPE_UINT32,
	SKIFF_TYPE_INT64,
	SKIFF_TYPE_UINT64,
	SKIFF_TYPE_FLOAT,
	SKIFF_TYPE_DOUBLE,
	SKIFF_TYPE_FLOAT_COMPLEX,
	SKIFF_TYPE_DOUBLE_COMPLEX,
	SKIFF_TYPE_LONG_DOUBLE,
	SKIFF_TYPE_LONG_DOUBLE_COMPLEX,
};

enum skiff_atomic_op {
	SKIFF_ATOMIC_MIN,
	SKIFF_ATOMIC_MAX,
	SKIFF_ATOMIC_SUM,
	SKIFF_ATOMIC_PROD,
	SKIFF_ATOMIC_LOR,
	SKIFF_ATOMIC_LAND,
	SKIFF_ATOMIC_BOR,
	SKIFF_ATOMIC_BAND,
	SKIFF_ATOMIC_LXOR,
	SKIFF_ATOMIC_BXOR,
	SKIFF_ATOMIC_READ,
	SKIFF_ATOMIC_WRITE,
	SKIFF_ATOMIC_CSWAP,
	SKIFF_ATOMIC_CSWAP_NE,
	SKIFF_ATOMIC_CSWAP_LE,
	SKIFF_ATOMIC_CSWAP_LT,
	SKIFF_ATOMIC_CSWAP_GE,
	SKIFF_ATOMIC_CSWAP_GT,
	SKIFF_ATOMIC_MSWAP,
};

enum skiff_atomic_flags {
	SKIFF_ATOMIC_FETCH = 1 << 0,
};

/* The bytes of one element, or 0 if the operation does not exist for the type. */
static inline __u32 skiff_atomic_size(__u32 op, __u32 type)
{
	static const __u8 sizes[] = { 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, 16, 32 };
	int integer = type <= SKIFF_TYPE_UINT64;
	int ordered = type <= SKIFF_TYPE_DOUBLE || type == SKIFF_TYPE_LONG_DOUBLE;

	if (type >= sizeof(sizes) || op > SKIFF_ATOMIC_MSWAP)
		return 0;
#ifndef __x86_64__
	if (type >= SKIFF_TYPE_LONG_DOUBLE)
		return 0;
#endif
	switch (op) {
	case SKIFF_ATOMIC_BOR:
	case SKIFF_ATOMIC_BAND:
	case SKIFF_ATOMIC_BXOR:
	case SKIFF_ATOMIC_MSWAP:
		return integer ? sizes[type] : 0;
	case SKIFF_ATOMIC_MIN:
	case SKIFF_ATOMIC_MAX:
	case SKIFF_ATOMIC_CSWAP_LE:
	case SKIFF_ATOMIC_CSWAP_LT:
	case SKIFF_ATOMIC_CSWAP_GE:
	case SKIFF_ATOMIC_CSWAP_GT:
		return ordered ? sizes[type] : 0;
	default:
		return sizes[type];
	}
}

static inline __u32 skiff_atomic_alignment(__u32 size)
{
	return size < 16 ? size : 16;
}

/* How many vectors a request carries: the operands, and then the values to compare or mask. */
static inline __u32 skiff_atomic_vectors(__u32 op)
{
	return op >= SKIFF_ATOMIC_CSWAP ? 2 : op != SKIFF_ATOMIC_READ;
}

/* The request and its response are one packet each. 0 if the operation does not exist. */
static inline __u32 skiff_atomic_max_count(__u32 op, __u32 type, __u32 mtu_bytes)
{
	__u32 size = skiff_atomic_size(op, type);
	__u32 room = skiff_atomic_vectors(op) == 2 ? mtu_bytes / 2 : mtu_bytes;

	return size ? (room < SKIFF_ATOMIC_MAX_BYTES ? room : SKIFF_ATOMIC_MAX_BYTES) / size : 0;
}

#endif
