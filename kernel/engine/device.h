/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A device, and a process's context on it. */
#ifndef SKIFF_ENGINE_DEVICE_H
#define SKIFF_ENGINE_DEVICE_H

#include <linux/cpumask.h>
#include <rdma/ib_verbs.h>

#include "engine/ring.h"
#include "mem/table.h"
#include "net/address.h"

#define SKIFF_PORT 1

/* The objects that are counted. */
enum skiff_kind {
	SKIFF_KIND_CONTEXT,
	SKIFF_KIND_PD,
	SKIFF_KIND_XRCD,
	SKIFF_KIND_AH,
	SKIFF_KIND_MR,
	SKIFF_KIND_MW,
	SKIFF_KIND_DM,
	SKIFF_KIND_CQ,
	SKIFF_KIND_SRQ,
	SKIFF_KIND_QP,
	SKIFF_KIND_CNTR,
	SKIFF_KIND_ATTACHMENT,
	SKIFF_KIND_GROUP,
	SKIFF_KIND_MEMBERSHIP,
	SKIFF_KINDS,
};

/* Whose limits a process's objects count against. Fixed, and either may be NULL. */
struct skiff_account {
	struct skiff_job *job;
	struct skiff_memcg *memcg;
};

struct skiff_device {
	struct ib_device ib;
	struct skiff_nic nic;

	struct skiff_table qps;
	struct skiff_table keys;
	struct skiff_table xrc_srqs;
	struct xarray ahs; /* not a table, because AHs come and go with interrupts off */
	u32 next_ah; /* under its lock */

	/* Written under RTNL, and read without it. */
	u32 datagram_bytes;
	bool port_up;

	struct hlist_head fault_rules; /* changed under the lock in inject.c, read in a hold */

	/* Guards the rest, and nests inside the CPU hotplug lock. */
	struct mutex lock ____cacheline_aligned;
	struct list_head contexts;
	struct list_head pollers;
	cpumask_var_t cpus; /* wanted for pollers, online or not */
	u32 idle_us; /* read without the lock */
	bool removing;
	struct hlist_node hotplug;

	atomic_t in_use[SKIFF_KINDS];
	atomic_t early_bytes;
	atomic_t dm_bytes;
};

struct skiff_context {
	struct ib_ucontext ib;
	struct skiff_account account;
	struct skiff_shared memory;
	struct skiff_doorbell_page *page;
	struct skiff_table qps; /* by doorbell slot */
	atomic_t slots; /* above every slot that was ever used */
	u32 next_bell; /* where to go on serving; a hint that needs no lock */

	/* Fixed: who opened the device, and in which network namespace. */
	kuid_t uid;
	u64 net_cookie;

	spinlock_t feed_lock; /* guards what waits for its counters, and its QPs' errands */
	atomic_t triggers; /* waiting, or fired and not yet taken by their QP */
	atomic64_t tickets;
	spinlock_t deferred_lock; /* guards the next; nothing is locked under it */
	struct list_head deferred_cntrs;

	struct mutex mmap_lock; /* guards the mmap entries of the context's memory */

	struct list_head in_device; /* under the device's lock */
	/* Written under the poller's lock, and read in a hold. */
	struct skiff_poller *poller;
	struct list_head in_poller;
	bool polled; /* the copy of page->polled that can be trusted */
};

/* Fixed. Its receive QPs have no context, and belong to whoever made it. */
struct skiff_xrcd {
	struct ib_xrcd ib;
	struct skiff_account account;
	kuid_t uid;
	u64 net_cookie;
};

static inline struct skiff_xrcd *to_skiff_xrcd(struct ib_xrcd *xrcd)
{
	return container_of(xrcd, struct skiff_xrcd, ib);
}

static inline struct skiff_device *to_skiff_device(struct ib_device *device)
{
	return container_of(device, struct skiff_device, ib);
}

static inline struct skiff_context *to_skiff_context(struct ib_ucontext *context)
{
	return container_of(context, struct skiff_context, ib);
}

#endif
