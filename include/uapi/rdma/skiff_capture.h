/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
/*
 * The file that SKIFF_CMD_CAPTURE_OPEN returns. read() gives a stream of records, and may end
 * inside one. The stream ends once the capture is stopped, or its device removed, and all is read.
 */
#ifndef _UAPI_RDMA_SKIFF_CAPTURE_H
#define _UAPI_RDMA_SKIFF_CAPTURE_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The bytes that wait to be read. A size is rounded up to a power of two. */
#define SKIFF_CAPTURE_MIN_BYTES 65536
#define SKIFF_CAPTURE_DEFAULT_BYTES 33554432
#define SKIFF_CAPTURE_MAX_BYTES 268435456

/* How many captures one network namespace may have of a device. */
#define SKIFF_CAPTURES_MAX 8

/* Stops the capture if it still runs, and gives the count of all packets that found no room. */
#define SKIFF_CAPTURE_STOP _IOR(0x1b, 0xe8, __u64)

enum skiff_capture_flags {
	SKIFF_CAPTURE_INBOUND = 1 << 0,
	/* The packet's payload goes on in another native frame, and so in another record. */
	SKIFF_CAPTURE_CUT = 1 << 1,
};

/*
 * One RoCE packet, or the part of one that came in a native frame. It is followed, with no padding,
 * by @header_bytes of transport headers from the BTH on, and by @length bytes of payload. The
 * headers of a part that is SKIFF_CAPTURE_CUT lack the pad count and the flags.
 */
struct skiff_capture_record {
	__aligned_u64 time; /* CLOCK_REALTIME, in nanoseconds */
	__u8 source[16]; /* GIDs */
	__u8 destination[16];
	__u32 dropped; /* packets that found no room since the record before */
	__u32 flow_label;
	__be16 source_port;
	__u16 offset; /* of this part in the packet's payload */
	__u16 length;
	__u8 header_bytes;
	__u8 flags;
	__u8 traffic_class;
	__u8 hop_limit;
	__u8 reserved[6];
};

#endif
