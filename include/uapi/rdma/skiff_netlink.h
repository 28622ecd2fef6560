/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
/*
 * The generic netlink family for skiff's settings and state.
 *
 * It grows by new commands and attributes; a number never changes its meaning. The kernel refuses
 * attributes that a command does not know, and readers skip those that they do not know.
 */
#ifndef _UAPI_RDMA_SKIFF_NETLINK_H
#define _UAPI_RDMA_SKIFF_NETLINK_H

#define SKIFF_GENL_NAME "skiff"
#define SKIFF_GENL_VERSION 1

/*
 * A request names its device by DEVICE_INDEX or DEVICE_NAME; if by both, they must agree. Every
 * reply has its request's command and both of those attributes. A dump takes no attributes, and
 * sends one message for each device that the caller can see, in order of index.
 */
enum skiff_command {
	SKIFF_CMD_UNSPEC,
	/* Do or dump. Replies with the NETDEV attributes and every setting. */
	SKIFF_CMD_DEVICE_GET,
	/*
	 * Do. Applies one or more settings, all or none. Needs CAP_NET_ADMIN over the netdev's
	 * network namespace; CPUS, IDLE_US and GROUP need it in the initial user namespace.
	 */
	SKIFF_CMD_DEVICE_SET,
	/* Do or dump. Replies with one COUNTER for each counter. */
	SKIFF_CMD_STATS_GET,
	/*
	 * Jobs are the host's, so these three name no device. The first two need CAP_NET_ADMIN in
	 * the initial user namespace.
	 *
	 * Do. Takes JOB_KEY and JOB_CGROUP_ID, and perhaps JOB_LIMITS, JOB_ISOLATE and CPUS.
	 */
	SKIFF_CMD_JOB_ADD,
	/* Do. Takes JOB_KEY. */
	SKIFF_CMD_JOB_DEL,
	/* Dump. A message for each job, in order of key, with the JOB attributes and CPUS. */
	SKIFF_CMD_JOB_GET,
	/*
	 * Do. Replaces the faults of the device, or with QPN of that QP, by the FAULT attributes.
	 * This and the next need CAP_NET_ADMIN in the initial user namespace.
	 */
	SKIFF_CMD_FAULT_SET,
	/* Do. Removes the faults of the device and all its QPs, or with QPN of that QP. */
	SKIFF_CMD_FAULT_CLEAR,
	/* Dump. A message for each device and each QP that has faults, as FAULT_SET takes them. */
	SKIFF_CMD_FAULT_GET,
	/*
	 * Dump, which DEVICE_INDEX and QPN may narrow. Replies with QPN and QP for each QP, in
	 * order. Without CAP_NET_ADMIN on the host, only for those that were made in the caller's
	 * network namespace or send from it.
	 */
	SKIFF_CMD_QP_GET,
	/*
	 * Dump, which DEVICE_INDEX may narrow. Replies with QPN and FAILURE for each of a device's
	 * recent failures, oldest first, if the caller may see the private attributes of its QP.
	 */
	SKIFF_CMD_FAILURE_GET,
	/*
	 * Do. Takes a device, and perhaps QPN and CAPTURE_BYTES. Replies with CAPTURE_FD. It needs
	 * CAP_NET_RAW over the caller's network namespace, and captures what the device sends and
	 * receives there; with CAP_SYS_ADMIN and CAP_NET_RAW on the host, in every namespace.
	 */
	SKIFF_CMD_CAPTURE_OPEN,

	__SKIFF_CMD_COUNT,
	SKIFF_CMD_MAX = __SKIFF_CMD_COUNT - 1
};

enum skiff_attribute {
	SKIFF_ATTR_UNSPEC,
	SKIFF_ATTR_PAD,
	SKIFF_ATTR_DEVICE_INDEX, /* u32: the RDMA core's index */
	SKIFF_ATTR_DEVICE_NAME, /* string */
	/* These two are absent unless the netdev is in the caller's network namespace. */
	SKIFF_ATTR_NETDEV_INDEX, /* u32 */
	SKIFF_ATTR_NETDEV_NAME, /* string */
	SKIFF_ATTR_DIRECT, /* u8: 0 or 1 */
	SKIFF_ATTR_TRAINS, /* u32: enum skiff_trains */
	SKIFF_ATTR_IDLE_US, /* u32: at most SKIFF_IDLE_MAX_US */
	/* Any number of u32 words. CPU n is bit n % 32 of word n / 32; missing words are zero. */
	SKIFF_ATTR_CPUS,
	SKIFF_ATTR_COUNTER, /* nest of enum skiff_counter_attribute, repeated */
	SKIFF_ATTR_GROUP, /* u32: 0 for none */
	SKIFF_ATTR_ECN, /* u8: 0 or 1 */
	SKIFF_ATTR_QPN, /* u32 */

	SKIFF_ATTR_JOB_KEY, /* u32: from 1 to SKIFF_JOB_KEY_MAX */
	SKIFF_ATTR_JOB_CGROUP_ID, /* u64: of a cgroup in the v2 hierarchy */
	SKIFF_ATTR_JOB_LIMITS, /* nest of enum skiff_resource; one that is absent has no limit */
	SKIFF_ATTR_JOB_USE, /* the same */
	/* String. Absent if the cgroup is gone, or is outside the caller's cgroup namespace. */
	SKIFF_ATTR_JOB_CGROUP_PATH,
	SKIFF_ATTR_JOB_CONTEXTS, /* u32: how many times it has a device open */
	SKIFF_ATTR_JOB_REFUSALS, /* u64: calls that failed at a limit */
	SKIFF_ATTR_JOB_DELETED, /* flag: it takes no new contexts, and goes with its last */

	/* These two are chances for each packet sent: u32, at most SKIFF_FAULT_CERTAIN. */
	SKIFF_ATTR_FAULT_LOSS,
	SKIFF_ATTR_FAULT_CORRUPTION,
	SKIFF_ATTR_FAULT_DELAY_US, /* u32: at most SKIFF_FAULT_DELAY_MAX_US */
	SKIFF_ATTR_FAULT_DELAY_CHANCE, /* u32: certain if absent */
	SKIFF_ATTR_FAULT_SEED, /* u64 */
	SKIFF_ATTR_FAULT_REQUEST, /* u32: which one from now on is to fail; 1 for the next */
	SKIFF_ATTR_FAULT_STATUS, /* u32: its enum ibv_wc_status; IBV_WC_GENERAL_ERR if absent */
	SKIFF_ATTR_FAULT_RNR, /* u32: how many times to answer RNR, or SKIFF_FAULT_ALWAYS */
	SKIFF_ATTR_FAULT_PORT_DOWN, /* flag */

	SKIFF_ATTR_QP, /* nest of enum skiff_qp_attribute */
	SKIFF_ATTR_JOB_ISOLATE, /* u8: 0 if the job's QPs have the default partition key; else 1 */
	SKIFF_ATTR_NATIVE, /* u8: 0 or 1 */
	SKIFF_ATTR_INTEGRITY, /* u32: enum skiff_integrity */
	SKIFF_ATTR_FAILURE, /* nest of enum skiff_qp_attribute, with one failure */
	SKIFF_ATTR_CAPTURE_BYTES, /* u32: the size of the buffer */
	SKIFF_ATTR_CAPTURE_FD, /* u32: a new file of the caller's; see <rdma/skiff_capture.h> */

	__SKIFF_ATTR_COUNT,
	SKIFF_ATTR_MAX = __SKIFF_ATTR_COUNT - 1
};

/*
 * All are u32 unless noted. "Private" ones go only to the QP's own user, and to an administrator of
 * the host or of the network namespace in which the device was opened.
 */
enum skiff_qp_attribute {
	SKIFF_QP_ATTR_UNSPEC,
	SKIFF_QP_ATTR_TYPE, /* as RDMA_NLDEV_ATTR_RES_TYPE */
	SKIFF_QP_ATTR_STATE, /* as in the verbs */
	SKIFF_QP_ATTR_KERNEL, /* flag: it has no UID */
	SKIFF_QP_ATTR_UID, /* of whoever opened the device */
	SKIFF_QP_ATTR_PID, /* absent if the caller cannot see the process */
	/* These eight only for a QP that has been connected to a peer. */
	SKIFF_QP_ATTR_CARRIER, /* enum skiff_carrier */
	SKIFF_QP_ATTR_PATH_MTU, /* bytes */
	SKIFF_QP_ATTR_PEER_QPN,
	SKIFF_QP_ATTR_GID, /* 16 bytes; private */
	SKIFF_QP_ATTR_PEER_GID, /* 16 bytes; private */
	SKIFF_QP_ATTR_SEND_PSN, /* the first never sent; private */
	SKIFF_QP_ATTR_ACKED_PSN, /* the oldest not acknowledged; private */
	SKIFF_QP_ATTR_RECV_PSN, /* expected next; private */
	SKIFF_QP_ATTR_OUTSTANDING, /* requests that the device has taken and not completed */
	/* The rest go back to the last reset. */
	SKIFF_QP_ATTR_RESENDS,
	SKIFF_QP_ATTR_TIMEOUTS,
	SKIFF_QP_ATTR_RNR_WAITS,
	/* Nests of enum skiff_failure_attribute, each absent unless there was such a failure. */
	SKIFF_QP_ATTR_REQUESTER_FAILURE,
	SKIFF_QP_ATTR_RESPONDER_FAILURE,
	SKIFF_QP_ATTR_QUEUE_FAILURE,
	/* These two only while the QP would send native frames by wire. */
	SKIFF_QP_ATTR_FRAME_BYTES, /* the UDP payload of the largest */
	SKIFF_QP_ATTR_INTEGRITY, /* enum skiff_integrity */
	/* These only in SKIFF_ATTR_FAILURE. */
	SKIFF_QP_ATTR_PAD,
	SKIFF_QP_ATTR_TIME, /* u64: of the failure, in nanoseconds since 1970 */
	SKIFF_QP_ATTR_COMMAND, /* string: the name of the process, or of the kernel client */
	SKIFF_QP_ATTR_VERB_FAILURE, /* nest of enum skiff_failure_attribute */

	__SKIFF_QP_ATTR_COUNT,
	SKIFF_QP_ATTR_MAX = __SKIFF_QP_ATTR_COUNT - 1
};

enum skiff_carrier {
	SKIFF_CARRIER_NONE, /* the QP's own GID is gone, or its link is down */
	SKIFF_CARRIER_WIRE,
	SKIFF_CARRIER_DIRECT,
};

/* All are u32 unless noted, and all but the cause are absent where they do not apply. */
enum skiff_failure_attribute {
	SKIFF_FAILURE_ATTR_UNSPEC,
	SKIFF_FAILURE_ATTR_PAD,
	SKIFF_FAILURE_ATTR_CAUSE, /* enum skiff_cause, of <rdma/skiff_cause.h> */
	SKIFF_FAILURE_ATTR_STATUS, /* of the completion that reported it */
	SKIFF_FAILURE_ATTR_OPCODE, /* enum skiff_wr_opcode */
	SKIFF_FAILURE_ATTR_ACCESS, /* the rights asked for; without a remote one, KEY is an lkey */
	SKIFF_FAILURE_ATTR_KEY, /* private */
	SKIFF_FAILURE_ATTR_ADDRESS, /* u64; private, and never of a kernel client */
	SKIFF_FAILURE_ATTR_LENGTH,
	SKIFF_FAILURE_ATTR_ROOM, /* the length of a receive, or the MTU, that was too small */
	SKIFF_FAILURE_ATTR_WR_ID, /* u64; private, and never of a kernel client */
	SKIFF_FAILURE_ATTR_TEXT, /* string: the process's own words, for SKIFF_CAUSE_VERB_REFUSED */

	__SKIFF_FAILURE_ATTR_COUNT,
	SKIFF_FAILURE_ATTR_MAX = __SKIFF_FAILURE_ATTR_COUNT - 1
};

/* A counter is known by its name: the set and the order may differ between versions. */
enum skiff_counter_attribute {
	SKIFF_COUNTER_ATTR_UNSPEC,
	SKIFF_COUNTER_ATTR_PAD,
	SKIFF_COUNTER_ATTR_NAME, /* string */
	SKIFF_COUNTER_ATTR_VALUE, /* u64 */

	__SKIFF_COUNTER_ATTR_COUNT,
	SKIFF_COUNTER_ATTR_MAX = __SKIFF_COUNTER_ATTR_COUNT - 1
};

/* What a job can be limited in. Each is a u64. */
enum skiff_resource {
	SKIFF_RESOURCE_UNSPEC,
	SKIFF_RESOURCE_PAD,
	SKIFF_RESOURCE_QPS,
	SKIFF_RESOURCE_CQS,
	SKIFF_RESOURCE_MRS,
	SKIFF_RESOURCE_PINNED_BYTES,
	SKIFF_RESOURCE_CONTEXTS,
	SKIFF_RESOURCE_OBJECTS, /* of every kind together */

	__SKIFF_RESOURCE_COUNT,
	SKIFF_RESOURCE_MAX = __SKIFF_RESOURCE_COUNT - 1
};

enum skiff_trains {
	SKIFF_TRAINS_ON, /* trains reach the netdev whole */
	SKIFF_TRAINS_OFF, /* every packet is sent alone */
	SKIFF_TRAINS_SOFTWARE, /* trains are built, and segmented before the netdev */
	SKIFF_TRAINS_AUTO, /* whole where no NIC can be the one to segment them, else as SOFTWARE */
};

/* What guards a native frame against corruption. */
enum skiff_integrity {
	SKIFF_INTEGRITY_CRC,
	SKIFF_INTEGRITY_CHECKSUM, /* the UDP checksum alone, if the peer has this setting too */
};

#define SKIFF_IDLE_MAX_US 10000000

/* 0 is no partition key, and 0x7fff is everybody else's. */
#define SKIFF_JOB_KEY_MAX 32766

#define SKIFF_FAULT_CERTAIN 1000000
#define SKIFF_FAULT_ALWAYS 0xffffffffU
#define SKIFF_FAULT_DELAY_MAX_US 10000000
/* How many QPs of a device may have faults of their own. */
#define SKIFF_FAULT_QPS_MAX 256

#endif
