/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/* The uverbs methods behind completion counters, triggers, typed atomics, tags and aliases. */
#ifndef _UAPI_RDMA_SKIFF_TOOLKIT_H
#define _UAPI_RDMA_SKIFF_TOOLKIT_H

#include <rdma/skiff-abi.h>

/* Each is a mapping, of which a process may by default have 65,530. */
#define SKIFF_MAX_CNTRS 32768
#define SKIFF_MAX_TAG_SGE 4

/* An rkey from here on is no key of the device's, but this plus an alias in the target's PD. */
#define SKIFF_FIRST_ALIAS 0xff000000U

enum skiff_toolkit_objects {
	SKIFF_OBJECT_CNTR = 0x1002,
	SKIFF_OBJECT_QUEUES, /* methods of the standard QPs, CQs and SRQs */
	/* The RDMA core allows an object only eight methods of a driver's. */
	SKIFF_OBJECT_TAG_RING = 0x1006,
	SKIFF_OBJECT_REGIONS, /* methods of the standard MRs */
};

/* All methods draw on these. */
enum skiff_toolkit_attrs {
	SKIFF_ATTR_CNTR = 0x1000, /* the handles of objects */
	SKIFF_ATTR_TARGET_CNTR,
	SKIFF_ATTR_QUEUE,
	SKIFF_ATTR_REQUEST, /* the method's input */
	SKIFF_ATTR_RESPONSE,
	SKIFF_ATTR_OPERATION, /* what a trigger does */
};

/* Each takes CNTR, and what is listed. */
enum skiff_cntr_methods {
	/* REQUEST: __u32 of skiff_cntr_flags. RESPONSE: struct skiff_create_cntr_resp. */
	SKIFF_METHOD_CNTR_CREATE = 0x1000,
	SKIFF_METHOD_CNTR_DESTROY,
	/* QUEUE: a QP. REQUEST: __u32 with a bit for each skiff_counted. */
	SKIFF_METHOD_CNTR_ATTACH,
	/* REQUEST: struct skiff_cntr_update. */
	SKIFF_METHOD_CNTR_UPDATE,
	/* REQUEST: struct skiff_watch. */
	SKIFF_METHOD_CNTR_WATCH,
	/*
	 * REQUEST: the threshold. RESPONSE: a ticket. QUEUE: a QP. OPERATION: a send ring entry.
	 * TARGET_CNTR is optional, and counts the request when it completes.
	 */
	SKIFF_METHOD_CNTR_TRIGGER_POST,
	/* The same, with TARGET_CNTR for QUEUE. OPERATION: struct skiff_cntr_update. */
	SKIFF_METHOD_CNTR_TRIGGER_UPDATE,
	/* REQUEST: struct skiff_trigger_name; without it, all are cancelled. */
	SKIFF_METHOD_CNTR_CANCEL,
};

/* Each takes QUEUE, and what is listed. */
enum skiff_queue_methods {
	SKIFF_METHOD_QP_ENABLE_ATOMICS = 0x1000,
	/* REQUEST: struct skiff_watch, with no threshold. */
	SKIFF_METHOD_CQ_WATCH,
	/* REQUEST: struct skiff_tag_op. RESPONSE: the __u32 handle of a tag that was added. */
	SKIFF_METHOD_SRQ_TAG_OP,
	/* REQUEST: __u32 of skiff_counting_flags. */
	SKIFF_METHOD_QP_SET_COUNTING,
};

/* Each takes QUEUE, and what is listed. */
enum skiff_tag_ring_methods {
	/* Before the SRQ has tags or QPs. RESPONSE: struct skiff_ring_layout. */
	SKIFF_METHOD_SRQ_OPEN_TAG_RING = 0x1000,
	/* Takes the tag ring's entries now. Otherwise the next tagged message does that. */
	SKIFF_METHOD_SRQ_DRAIN_TAG_RING,
	/* REQUEST: the __u32 source, at most SKIFF_MAX_TAG_SOURCE, of the QP's messages. */
	SKIFF_METHOD_QP_SET_TAG_SOURCE,
	/* RESPONSE: __u32, which is 1 if the QP has taken a receive for a message yet to end. */
	SKIFF_METHOD_QP_IS_RECEIVING,
};

/* Each takes an MR as QUEUE, and what is listed. */
enum skiff_region_methods {
	/* CNTR. REQUEST: __u32 with a bit for each skiff_counted, all of them remote. */
	SKIFF_METHOD_MR_ATTACH_CNTR = 0x1000,
	/* With SKIFF_COUNTING_BY_REGION, no QP counts accesses to this MR. */
	SKIFF_METHOD_MR_SET_UNCOUNTED,
	/* REQUEST: the __u32 alias, below 2^24, which lasts as long as the MR. */
	SKIFF_METHOD_MR_ALIAS,
};

enum skiff_counting_flags {
	/*
	 * An atomic that fetches counts as a READ, and any other as a WRITE, at both ends. At its
	 * target, a typed one that is refused is always an error of a WRITE.
	 */
	SKIFF_COUNTING_ATOMICS_AS_RMA = 1 << 0,
	/* A peer's access counts only if its key names an MR, whose own counter counts it too. */
	SKIFF_COUNTING_BY_REGION = 1 << 1,
};

enum skiff_cntr_flags {
	SKIFF_CNTR_BYTES = 1 << 0,
};

enum skiff_counted {
	SKIFF_COUNTED_SEND,
	SKIFF_COUNTED_RECV,
	SKIFF_COUNTED_READ,
	SKIFF_COUNTED_REMOTE_READ,
	SKIFF_COUNTED_WRITE,
	SKIFF_COUNTED_REMOTE_WRITE,
	SKIFF_COUNTED_ATOMIC,
	SKIFF_COUNTED_REMOTE_ATOMIC,
	SKIFF_COUNTED_KINDS,
};

/* The mapping starts with the success value and the error value, which the device changes. */
struct skiff_create_cntr_resp {
	__aligned_u64 mmap_offset;
	__u32 mmap_size;
	__u32 reserved;
};

enum skiff_update_flags {
	SKIFF_UPDATE_SET = 1 << 0, /* rather than add */
	SKIFF_UPDATE_ERROR = 1 << 1, /* rather than the success value */
};

struct skiff_cntr_update {
	__aligned_u64 value;
	__u32 flags;
	__u32 reserved;
};

enum skiff_watch_flags {
	SKIFF_WATCH_END = 1 << 0,
	SKIFF_WATCH_NEW_ERRORS = 1 << 1, /* errors that the counter has already do not count */
};

/* The eventfd is signalled whenever a counter comes to have @threshold successes or any error. */
struct skiff_watch {
	__aligned_u64 threshold;
	__s32 eventfd;
	__u32 flags;
};

struct skiff_trigger_name {
	__aligned_u64 threshold;
	__aligned_u64 ticket;
};

/* These and the flags have the values of libibverbs. */
enum skiff_tag_opcode {
	SKIFF_TAG_ADD,
	SKIFF_TAG_DEL,
	SKIFF_TAG_SYNC,
};

enum skiff_tag_flags {
	SKIFF_TAG_SIGNALED = 1 << 0,
	SKIFF_TAG_WITH_COUNT = 1 << 1, /* not in a tag ring */
	SKIFF_TAG_UNCOUNTED = 1 << 2, /* only there: no counter counts the receive */
};

/* Operands that the opcode does not use are ignored. */
struct skiff_tag_op {
	__aligned_u64 wr_id;
	__u8 opcode;
	__u8 flags;
	__u16 count; /* of the SGEs */
	__u32 unexpected;
	__u32 handle;
	__u32 reserved;
	__aligned_u64 recv_wr_id;
	__aligned_u64 tag;
	__aligned_u64 mask;
	struct skiff_sge sge[SKIFF_MAX_TAG_SGE];
};

#define SKIFF_MAX_TAG_SOURCE 0xffffffU
#define SKIFF_TAG_SPACES 2

/* An entry of a tag ring: an ADD or a DEL. A DEL uses @wr_id, @opcode, @flags and @handle. */
struct skiff_tag_entry {
	__aligned_u64 wr_id; /* of the receive, or of the DEL */
	__u8 opcode;
	__u8 flags;
	__u8 count; /* of the SGEs */
	__u8 space; /* only messages whose header names the same can match */
	__u32 handle; /* below the SRQ's max_num_tags, and chosen by the client */
	__u32 source; /* only messages from QPs of this source can match; 0 for any */
	__u32 reserved;
	__aligned_u64 tag;
	__aligned_u64 mask;
	struct skiff_sge sge[SKIFF_MAX_TAG_SGE];
};

#endif
