/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/* The uverbs methods behind importing, device memory and the device's clock. */
#ifndef _UAPI_RDMA_SKIFF_CONTEXT_H
#define _UAPI_RDMA_SKIFF_CONTEXT_H

#include <rdma/skiff-abi.h>

/* The core has room for 12 objects of a driver, up to 0x100b. */
enum skiff_context_objects {
	SKIFF_OBJECT_CONTEXT = 0x1004,
};

/* All methods draw on these. */
enum skiff_context_attrs {
	SKIFF_ATTR_CONTEXT_HANDLE = 0x1000,
	SKIFF_ATTR_CONTEXT_RESPONSE,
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
};

struct skiff_map_dm_resp {
	__aligned_u64 mmap_offset;
	__aligned_u64 mmap_size;
	__aligned_u64 length;
};

#endif
