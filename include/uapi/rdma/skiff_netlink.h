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

	__SKIFF_ATTR_COUNT,
	SKIFF_ATTR_MAX = __SKIFF_ATTR_COUNT - 1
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

enum skiff_trains {
	SKIFF_TRAINS_ON, /* trains reach the netdev whole */
	SKIFF_TRAINS_OFF, /* every packet is sent alone */
	SKIFF_TRAINS_SOFTWARE, /* trains are built, and segmented before the netdev */
};

#define SKIFF_IDLE_MAX_US 10000000

#endif
