/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A device, a process's context on it, and what all their objects have in common: each is charged
 * to an account, and some have memory that the process maps.
 */
#ifndef SKIFF_DEVICE_DEVICE_H
#define SKIFF_DEVICE_DEVICE_H

#include <linux/cpumask.h>
#include <rdma/ib_verbs.h>
#include <rdma/skiff_context.h>
#include <rdma/uverbs_ioctl.h>

#include "link/link.h"

#define SKIFF_PORT 1
#define SKIFF_RDMA_DRIVER ((enum rdma_driver_id)SKIFF_DRIVER_ID)

/* Evaluates to @err, and logs why under dynamic debug, rate-limited as any user can cause it. */
#define skiff_refuse(ib_device, err, format, ...)                             \
	({                                                                    \
		ibdev_dbg_ratelimited(ib_device, format "\n", ##__VA_ARGS__); \
		err;                                                          \
	})

struct ib_umem;
struct skiff_dmabuf;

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

/* Limits that an administrator has set for a group of processes. These fields never change. */
struct skiff_quota {
	u16 pkey; /* the partition of their QPs */
	const struct cpumask *cpus; /* for engine threads of their own, or NULL */
	/* Returns whether the limit allows it. A negative @amount gives back, and never fails. */
	bool (*charge)(struct skiff_quota *quota, enum skiff_resource resource, s64 amount);
	void (*put)(struct skiff_quota *quota);
};

/*
 * Who owns an object, and whose limits it counts against. Only @kref changes. A context has one,
 * and an object that can outlive its context holds a reference. Kernel clients share the one in the
 * device, which has no limits and is not reference-counted.
 */
struct skiff_account {
	struct kref kref;
	struct skiff_device *device;
	kuid_t uid; /* who opened the device */
	u64 net_cookie; /* and in which network namespace */
	struct skiff_quota *quota; /* this and the next may be NULL */
	struct skiff_memcg *memcg;
};

/* Zeroed pages that a process may map. The context's mmap_lock guards @entry. */
struct skiff_shared {
	void *addr;
	size_t size;
	struct skiff_mmap_entry *entry; /* while an offer to map it is open */
};

/* One RDMA device, on one netdev. */
struct skiff_device {
	struct ib_device ib;
	struct skiff_nic nic; /* the part that the links use */
	struct skiff_table keys; /* MRs and MWs, by the index in their keys */
	struct skiff_account kernel_account;
	u32 next_ah; /* where the search for a free number starts; under the lock of nic.ahs */
	bool port_up; /* written under RTNL, and read without it */

	/* Under skiff_failures_lock. */
	struct hlist_head failures; /* the recent ones, newest first */
	unsigned long failure_count; /* how many it has ever had */

	/* For extensions, which guard them. */
	struct skiff_table xrc_srqs;
	struct hlist_head fault_rules;

	/* Guards up to @hotplug, and nests inside the CPU hotplug lock. */
	struct mutex lock ____cacheline_aligned;
	struct list_head contexts;
	struct list_head threads; /* its own engine threads, and those of quotas */
	cpumask_var_t cpus; /* wanted for engine threads, online or not */
	u32 idle_us; /* how long those spin without work; read without the lock */
	bool removing; /* it takes no new contexts */
	struct hlist_node hotplug;

	atomic_t in_use[SKIFF_KINDS]; /* how many objects it has of each kind */
	atomic_t dm_bytes; /* how much device memory is allocated */
};

/* A process's open device. */
struct skiff_context {
	struct ib_ucontext ib;

	/* Fixed. */
	struct skiff_account *account;
	struct skiff_shared memory; /* the doorbell page */
	struct skiff_cntr_context *cntrs; /* for the extension */

	struct skiff_table qps; /* by doorbell slot */
	atomic_t slots; /* above every slot that was ever used */
	u32 next_bell; /* where the next scan of the doorbells starts; a hint that needs no lock */

	struct mutex mmap_lock; /* guards the mmap entries of all the context's shared memory */
	struct list_head in_device; /* under the device's lock */

	/* Written under the engine thread's lock, and read in a read-side section. */
	struct skiff_thread *thread;
	struct list_head in_thread;
	bool polled; /* the thread is polling the doorbells; the copy in the page is not trusted */
};

/*
 * A memory region. A user MR changes only when it is registered again, which the core serializes.
 * @blocks and @block_count of a fast MR belong to its client, between registrations.
 */
struct skiff_mr {
	struct ib_mr ib;
	struct skiff_region region;
	struct skiff_context *context; /* NULL for a kernel client */
	struct ib_umem *umem; /* the pinned pages, if it has any */
	struct skiff_dmabuf *dmabuf; /* or the dma-buf that it lies in */
	u8 **blocks; /* the kernel address of each of its equally large blocks */
	u32 block_count; /* this and the next are for a fast MR */
	u32 max_blocks;
	u32 alias; /* its other rkey, or 0; the core's lock on the MR guards it */
};

/* A protection domain. */
struct skiff_pd {
	struct ib_pd ib;
	struct skiff_account *account; /* fixed: who pays for it */
	struct xarray aliases; /* the MRs that have one, by its number; it has its own lock */
};

/* An address handle. It never changes. */
struct skiff_ah {
	struct ib_ah ib;
	struct skiff_account *account;
	struct skiff_av *av; /* the part that the data path uses, which is freed by RCU */
	u32 number; /* by which posts name it; never 0 */
	u8 sgid_index;
};

#define to_skiff_device(device) container_of(device, struct skiff_device, ib)
#define to_skiff_context(context) container_of(context, struct skiff_context, ib)
#define to_skiff_mr(mr) container_of(mr, struct skiff_mr, ib)
#define to_skiff_ah(ah) container_of(ah, struct skiff_ah, ib)

/* device.c */
extern struct xarray skiff_devices;
struct skiff_device *skiff_device_get_next(unsigned long *index);
void skiff_port_follow_netdev(struct skiff_device *device, bool report);
void skiff_port_update(struct skiff_device *device, bool report);
int skiff_read_udata(struct ib_udata *udata, void *command, size_t size, size_t response_size);

/* account.c */
struct skiff_account *skiff_account_create(struct skiff_device *device);
void skiff_account_put(struct skiff_account *account);
int skiff_kind_limit(enum skiff_kind kind);
int skiff_charge(struct skiff_account *account, enum skiff_kind kind);
void skiff_uncharge(struct skiff_account *account, enum skiff_kind kind);
int skiff_quota_charge(struct skiff_account *account, enum skiff_resource resource, s64 amount);
struct ib_umem *skiff_pages_pin(struct skiff_account *account, u64 start, u64 length, int access);
void skiff_pages_unpin(struct skiff_account *account, struct ib_umem *umem);

/* memcg.c. A NULL memcg stands for no cgroup and no limit. */
struct skiff_memcg *skiff_memcg_get_current(void);
void skiff_memcg_put(struct skiff_memcg *memcg);
int skiff_memcg_charge(struct skiff_account *account, long bytes);
void skiff_memcg_uncharge(struct skiff_memcg *memcg, long bytes);

/* mmap.c */
int skiff_shared_alloc(struct skiff_shared *memory, size_t size);
int skiff_shared_offer(struct skiff_context *context, struct skiff_shared *memory,
		       u64 *mmap_offset);
int skiff_shared_map(struct skiff_context *context, unsigned long pgoff, struct vm_area_struct *vma,
		     unsigned long start, u64 size);
void skiff_shared_swap(struct skiff_context *context, struct skiff_shared *a,
		       struct skiff_shared *b);
void skiff_shared_free(struct skiff_context *context, struct skiff_shared *memory);
void skiff_mmap_free(struct rdma_user_mmap_entry *entry);

/* NULL for a kernel client. */
static inline struct skiff_context *skiff_context_of(struct ib_udata *udata)
{
	return udata ? rdma_udata_to_drv_context(udata, struct skiff_context, ib) : NULL;
}

/* The account that pays for the objects of @context, which is NULL for a kernel client. */
static inline struct skiff_account *skiff_account_of(struct ib_device *device,
						     const struct skiff_context *context)
{
	return context ? context->account : &to_skiff_device(device)->kernel_account;
}

/* For a command that has no driver data. */
static inline int skiff_check_udata(struct ib_udata *udata, size_t response_size)
{
	return skiff_read_udata(udata, NULL, 0, response_size);
}

#endif
