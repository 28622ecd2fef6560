/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/*
 * The rings, the doorbell page and the commands that the module and the provider share.
 *
 * The ABI grows by flags and opcodes. Reserved fields and unknown flags must be zero, and the
 * module says which features it has in struct skiff_alloc_context_resp.
 */
#ifndef SKIFF_ABI_H
#define SKIFF_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define SKIFF_DRIVER_ID 0x534b4946
#define SKIFF_ABI_VERSION 1

/* Where to find a ring: its header lies @offset bytes into a mapping that can be made once. */
struct skiff_ring_layout {
	__aligned_u64 mmap_offset;
	__u32 mmap_size;
	__u32 offset;
	__u32 depth; /* a power of two; 0 if there is no ring */
	__u32 stride;
};

enum skiff_ring_flags {
	/* The QP's state allows posts. */
	SKIFF_RING_OPEN = 1 << 0,
	/* Receive ring: the QP is in error, so a post needs a kick to be flushed. */
	SKIFF_RING_FLUSHING = 1 << 1,
	/* Send ring: a timer will look at it within SKIFF_BURST_MAX_NS, so a post may wait. */
	SKIFF_RING_WATCHED = 1 << 2,
};

#define SKIFF_BURST_MAX_NS 100000

enum skiff_arm_flags {
	SKIFF_ARM_SOLICITED = 1 << 0,
	SKIFF_ARM_ANY = 1 << 1,
};

/*
 * A ring is this header and then its entries. Indices run freely and wrap at 2^32. The client
 * produces in send and receive rings, and consumes in completion rings.
 *
 * So that a CQ as deep as its queues cannot overrun, a client keeps no more requests in a queue
 * than its depth. A request leaves when its completion is polled, or when the device counts it in
 * @unreported because it has ended without one.
 */
struct skiff_ring_header {
	/* Written by the client. */
	__u32 client_index;
	__u32 arm; /* completion ring: set by the client, cleared by the device, both atomically */
	__u32 watch; /* completion ring: likewise, to have its eventfd signalled */
	__u32 polled; /* where a kernel client counts the completions that it has polled */
	__u32 unexpected; /* tag ring: how many unexpected messages the client has dealt with */
	__u32 client_reserved[11];

	/* Written by the device. In a completion ring the index moves only at a resize. */
	__u32 device_index;
	__u32 flags;
	struct skiff_ring_layout successor; /* after a resize */
	__u32 unreported; /* a QP's reset sets it to @client_index */
	__u32 kick; /* completion ring: 1 + the doorbell that an empty poll should kick, or 0 */
	__u32 device_reserved[6];
};

/* These have the values of the verbs opcodes. */
enum skiff_wr_opcode {
	SKIFF_WR_WRITE = 0,
	SKIFF_WR_WRITE_WITH_IMM = 1,
	SKIFF_WR_SEND = 2,
	SKIFF_WR_SEND_WITH_IMM = 3,
	SKIFF_WR_READ = 4,
	SKIFF_WR_COMPARE_SWAP = 5,
	SKIFF_WR_FETCH_ADD = 6,
	SKIFF_WR_LOCAL_INV = 7,
	SKIFF_WR_BIND_MW = 8,
	SKIFF_WR_SEND_WITH_INV = 9,
	SKIFF_WR_FLUSH = 14,
	SKIFF_WR_ATOMIC_WRITE = 15,
	SKIFF_WR_TYPED_ATOMIC = 31,
	/* 0x20 is kept for kernel clients. */
};

/* All but the last have the values of the verbs send flags. */
enum skiff_wr_flags {
	SKIFF_WR_FENCE = 1 << 0,
	SKIFF_WR_SIGNALED = 1 << 1,
	SKIFF_WR_SOLICITED = 1 << 2,
	SKIFF_WR_INLINE = 1 << 3,
	SKIFF_WR_UNCOUNTED = 1 << 6, /* by the QP's completion counters */
};

struct skiff_sge {
	__aligned_u64 addr;
	__u32 length;
	__u32 lkey;
};

struct skiff_wqe_remote {
	__aligned_u64 addr;
	__u32 rkey;
	union {
		__u32 reserved;
		__u32 srqn; /* on an XRC QP, also of a SEND */
	};
	union {
		struct {
			__aligned_u64 swap_add;
			__aligned_u64 compare;
		} atomic;
		struct {
			__u32 length;
			__u8 placement;
			__u8 selectivity;
		} flush;
		/* The entry's data are the operands. See skiff_atomic.h. */
		struct {
			__aligned_u64 result_addr;
			__u32 result_lkey;
			__u8 op;
			__u8 type;
			__u8 flags;
			__u8 reserved;
		} typed;
	};
};

struct skiff_wqe_datagram {
	__u32 ah;
	__u32 qpn;
	__u32 qkey;
	__u32 reserved;
};

struct skiff_wqe_bind {
	__aligned_u64 addr;
	__aligned_u64 length;
	__u32 mr_lkey;
	__u32 mw_rkey;
	__u32 new_rkey;
	__u32 access;
};

/* Operands that the opcode does not use are ignored. */
struct skiff_send_wqe {
	__aligned_u64 wr_id;
	__u8 opcode;
	__u8 flags;
	__u16 count; /* of the SGEs that follow or, with SKIFF_WR_INLINE, of the bytes */
	union {
		__be32 imm_data;
		__u32 invalidate_rkey;
		__u32 elements; /* of a typed atomic */
	};
	union {
		struct skiff_wqe_remote remote;
		struct skiff_wqe_datagram datagram;
		struct skiff_wqe_bind bind;
	};
	struct skiff_sge sge[];
};

struct skiff_recv_wqe {
	__aligned_u64 wr_id;
	__u32 count;
	__u32 reserved;
	struct skiff_sge sge[];
};

/* These have the values of the kernel's verbs. Those of libibverbs differ. */
enum skiff_wc_flags {
	SKIFF_WC_GRH = 1 << 0,
	SKIFF_WC_WITH_IMM = 1 << 1,
	SKIFF_WC_WITH_INV = 1 << 2,
};

/* The kernel's verbs lack these, so they have the values of libibverbs. */
enum skiff_wc_tag_values {
	SKIFF_WC_TAG_SYNC_REQ = 1 << 4,
	SKIFF_WC_TAG_MATCH = 1 << 5,
	SKIFF_WC_TAG_DATA_VALID = 1 << 6,
	SKIFF_WC_TAG_TOO_SHORT = 1 << 7, /* only with a tag ring, so libibverbs lacks it too */

	SKIFF_WC_TAG_ERR = 22,
	SKIFF_WC_TAG_RNDV_INCOMPLETE = 23,

	SKIFF_WC_TAG_ADD = 130,
	SKIFF_WC_TAG_DEL = 131,
	SKIFF_WC_TAG_SYNC = 132,
	SKIFF_WC_TAG_RECV = 133,
	SKIFF_WC_NO_TAG = 134,
};

/* Added to a queue's ID in the completion of what was not posted there: a trigger, or a tag. */
#define SKIFF_QUEUE_NOT_POSTED 0x80000000U

/* A completion with an error has an enum skiff_cause above the 24 bits of its @src_qpn. */
#define SKIFF_CAUSE_SHIFT 24
#define SKIFF_SRC_QPN_MASK 0xffffff

/* The status and the opcode have the values of the verbs. */
struct skiff_completion {
	__aligned_u64 wr_id;
	__u32 qpn;
	__u32 byte_len;
	union {
		__be32 imm_data;
		__u32 invalidated_rkey;
	};
	__u32 src_qpn;
	__u8 status;
	__u8 opcode;
	__u8 flags;
	__u8 sl;
	union {
		__u32 queue_id; /* what a process called the queue when it made it, or 0 */
		/* For kernel clients. */
		struct {
			__u16 vlan_id;
			__u8 network_type;
			__u8 reserved;
		};
	};
};

/* An entry is complete once its stamp, which is written last, matches the index being polled. */
#define SKIFF_CQE_STAMP(index) ((__u32)(index) << 1 | 1)

struct skiff_cqe {
	struct skiff_completion completion;
	union {
		__aligned_u64 kernel_qp; /* never in a mapped ring */
		__aligned_u64 tag; /* this and the next with SKIFF_WC_TAG_MATCH */
	};
	__u32 tag_context;
	/* When it was written, in a CQ that was made with the flag for timestamps. */
	__u32 wall_nanoseconds;
	__aligned_u64 device_clock;
	__u32 wall_seconds;
	__u32 stamp;
};

#define SKIFF_DOORBELLS (1 << 17)

/*
 * One per context. Each side of the handshakes below stores one word and then loads another, so
 * each needs a full fence in between.
 */
struct skiff_doorbell_page {
	/* Written by the device. */
	__u32 polled; /* an engine thread will see a rung bell */
	__u32 work_waiting; /* a poll that finds nothing should kick with SKIFF_KICK_HELP */
	__u32 dead; /* the device was removed */
	__u32 reserved[13];

	/* A bit per QP, set and cleared atomically by both sides: it has work to be served. */
	__u32 bells[SKIFF_DOORBELLS / 32];
};

/* Requests of the kick fd. Those that name a QP take its doorbell number as the argument. */
#define SKIFF_KICK_QP _IO(0x1b, 0xe0)
/* The same, and more posts are likely: asks for SKIFF_RING_WATCHED. */
#define SKIFF_KICK_BURST _IO(0x1b, 0xe1)
/* Runs QPs whose bells are rung, for one budget. */
#define SKIFF_KICK_HELP _IO(0x1b, 0xe2)
/* Runs every QP whose bell is rung, once. */
#define SKIFF_KICK_ALL _IO(0x1b, 0xe3)

/* The uverbs objects: the one behind the kick fd, and the context's job. */
enum skiff_objects {
	SKIFF_OBJECT_KICK = 0x1000,
	SKIFF_OBJECT_JOB,
};

enum skiff_kick_methods {
	SKIFF_METHOD_KICK_OPEN = 0x1000,
};

enum skiff_kick_open_attrs {
	SKIFF_ATTR_KICK_OPEN_FD = 0x1000,
};

enum skiff_job_methods {
	/* Fails with ENOENT if the context is in no job. */
	SKIFF_METHOD_JOB_QUERY = 0x1000,
};

enum skiff_job_query_attrs {
	SKIFF_ATTR_JOB_QUERY_RESP = 0x1000,
};

struct skiff_job_share {
	__aligned_u64 limit; /* all ones for none */
	__aligned_u64 used;
};

enum skiff_job_flags {
	SKIFF_JOB_NOT_ISOLATED = 1 << 0,
};

struct skiff_query_job_resp {
	__u32 key;
	__u32 flags;
	__aligned_u64 refusals;
	struct skiff_job_share qps;
	struct skiff_job_share cqs;
	struct skiff_job_share mrs;
	struct skiff_job_share pinned_bytes;
	struct skiff_job_share contexts;
	struct skiff_job_share objects;
};

enum skiff_features {
	/* All that is in skiff_toolkit.h, and typed atomics. */
	SKIFF_FEATURE_TOOLKIT = 1 << 0,
	/* Queue IDs, and a ring's count of unreported requests. */
	SKIFF_FEATURE_QUEUE_IDS = 1 << 1,
	/* SKIFF_METHOD_CONTEXT_INSERT. */
	SKIFF_FEATURE_ARENAS = 1 << 2,
	/* SKIFF_OBJECT_ATTACHMENT, in place of the core's multicast commands. */
	SKIFF_FEATURE_ATTACHMENTS = 1 << 3,
	/* SKIFF_METHOD_SRQ_OPEN_TAG_RING, and what goes with it. */
	SKIFF_FEATURE_TAG_RINGS = 1 << 4,
	/* Ways of counting, counters of MRs and of triggers, and watches for new errors. */
	SKIFF_FEATURE_COUNTING = 1 << 5,
	/* SKIFF_METHOD_MR_ALIAS. */
	SKIFF_FEATURE_ALIASES = 1 << 6,
};

struct skiff_alloc_context_resp {
	__aligned_u64 features;
	__aligned_u64 doorbell_mmap_offset;
	__u32 doorbell_mmap_size;
	__u32 reserved;
};

struct skiff_create_ah_resp {
	__u32 number;
	__u32 reserved;
};

struct skiff_create_cq_resp {
	struct skiff_ring_layout ring;
};

/* Only an XRC or tag-matching SRQ has completions of its own. The others' go by the QP's ID. */
struct skiff_create_srq {
	__u32 queue_id;
	__u32 reserved;
};

struct skiff_create_srq_resp {
	struct skiff_ring_layout ring;
};

struct skiff_create_qp {
	__u32 send_queue_id;
	__u32 recv_queue_id;
};

/* Both rings lie in one mapping. */
struct skiff_create_qp_resp {
	struct skiff_ring_layout send;
	struct skiff_ring_layout recv;
	__u32 doorbell;
	__u32 reserved;
};

#endif
