/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/* The uverbs methods behind importing, mapping, multicast, the device's clock and its failures. */
#ifndef _UAPI_RDMA_SKIFF_CONTEXT_H
#define _UAPI_RDMA_SKIFF_CONTEXT_H

#include <rdma/skiff-abi.h>

/* The core has room for 12 objects of a driver, up to 0x100b. */
enum skiff_context_objects {
	SKIFF_OBJECT_CONTEXT = 0x1004,
	SKIFF_OBJECT_ATTACHMENT, /* of a QP to a multicast group */
};

/* All methods draw on these. */
enum skiff_context_attrs {
	SKIFF_ATTR_CONTEXT_HANDLE = 0x1000,
	SKIFF_ATTR_CONTEXT_RESPONSE,
	SKIFF_ATTR_CONTEXT_REQUEST,
};

/* Each call that returns an mmap offset allows one more mapping. */
enum skiff_context_methods {
	/* RESPONSE: struct skiff_alloc_context_resp. */
	SKIFF_METHOD_CONTEXT_IMPORT = 0x1000,
	/* HANDLE: a PD. It only checks that there is one. */
	SKIFF_METHOD_CONTEXT_IMPORT_PD,
	/* HANDLE: device memory. RESPONSE: struct skiff_map_dm_resp. */
	SKIFF_METHOD_CONTEXT_MAP_DM,
	/* RESPONSE: the __u64 nanoseconds of the clock that stamps completions. */
	SKIFF_METHOD_CONTEXT_READ_CLOCK,
	/* REQUEST: struct skiff_insert. */
	SKIFF_METHOD_CONTEXT_INSERT,
	/* REQUEST: struct skiff_refusal. */
	SKIFF_METHOD_CONTEXT_REFUSAL,
};

/*
 * Adds a verb that has failed to the device's recent failures. Only the provider can tell of it,
 * because the RDMA core refuses the commonest mistakes before the driver sees them.
 */
struct skiff_refusal {
	__u32 qpn; /* 0 if the verb is not about a QP */
	char text[252]; /* ends with a zero */
};

/*
 * Linux allows a process about 65,000 mappings, so its rings share some. An arena is a shared
 * mapping of the kick fd, and starts empty. This puts the pages behind an mmap offset into a free
 * part of one, and MADV_DONTNEED takes them out.
 */
struct skiff_insert {
	__aligned_u64 mmap_offset;
	__aligned_u64 mmap_size;
	__aligned_u64 addr;
};

enum skiff_attachment_attrs {
	SKIFF_ATTR_ATTACHMENT = 0x1000,
	SKIFF_ATTR_ATTACHMENT_QP,
	SKIFF_ATTR_ATTACHMENT_GID, /* 16 bytes */
};

/* A QP is in a group for as long as it has any attachment to it. */
enum skiff_attachment_methods {
	/* Takes all three attributes. */
	SKIFF_METHOD_ATTACHMENT_CREATE = 0x1000,
	SKIFF_METHOD_ATTACHMENT_DESTROY,
};

struct skiff_map_dm_resp {
	__aligned_u64 mmap_offset;
	__aligned_u64 mmap_size;
	__aligned_u64 length;
};

#endif
