/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device's operations, a file per object, and what they share. */
#ifndef SKIFF_VERBS_VERBS_H
#define SKIFF_VERBS_VERBS_H

#include <rdma/ib_verbs.h>
#include <rdma/skiff_context.h>
#include <rdma/uverbs_ioctl.h>

#include "engine/engine.h"
#include "verbs/account.h"

#define SKIFF_RDMA_DRIVER ((enum rdma_driver_id)SKIFF_DRIVER_ID)

/* Is @err, and says why under dynamic debug. Any user can cause it, so it is rate-limited. */
#define skiff_refuse(ib_device, err, format, ...)                             \
	({                                                                    \
		ibdev_dbg_ratelimited(ib_device, format "\n", ##__VA_ARGS__); \
		err;                                                          \
	})

extern const struct ib_device_ops skiff_context_ops;
extern const struct ib_device_ops skiff_counter_ops;
extern const struct ib_device_ops skiff_port_ops;
extern const struct ib_device_ops skiff_ah_ops;
extern const struct ib_device_ops skiff_mr_ops;
extern const struct ib_device_ops skiff_mw_ops;
extern const struct ib_device_ops skiff_paged_ops;
extern const struct ib_device_ops skiff_xrcd_ops;
extern const struct ib_device_ops skiff_dm_ops;
extern const struct ib_device_ops skiff_cq_ops;
extern const struct ib_device_ops skiff_srq_ops;
extern const struct ib_device_ops skiff_qp_ops;
extern const struct ib_device_ops skiff_qp_modify_ops;
extern const struct ib_device_ops skiff_post_ops;
extern const struct ib_device_ops skiff_multicast_ops;
extern const struct uapi_definition skiff_attachment_definitions[];
extern const struct uapi_definition skiff_cntr_definitions[];
extern const struct uapi_definition skiff_context_definitions[];
extern const struct uapi_definition skiff_job_definitions[];
extern const struct uapi_definition skiff_kick_definitions[];
extern const struct uapi_definition skiff_toolkit_definitions[];

/* @blocks and @block_count of a fast MR belong to its client, between registrations. */
struct skiff_mr {
	struct ib_mr ib;
	struct skiff_region region;
	struct skiff_context *context; /* NULL for a kernel client */
	struct ib_umem *umem;
	u8 **blocks;
	u32 block_count;
	u32 max_blocks;
};

/* Fixed. */
struct skiff_ah {
	struct ib_ah ib;
	const struct skiff_account *account;
	struct skiff_av *av;
	u32 number;
	u8 sgid_index;
};

static inline struct skiff_mr *to_skiff_mr(struct ib_mr *mr)
{
	return container_of(mr, struct skiff_mr, ib);
}

static inline struct skiff_ah *to_skiff_ah(struct ib_ah *ah)
{
	return container_of(ah, struct skiff_ah, ib);
}

/* NULL for a kernel client. */
static inline struct skiff_context *skiff_context_of(struct ib_udata *udata)
{
	return udata ? rdma_udata_to_drv_context(udata, struct skiff_context, ib) : NULL;
}

/* For what one QP writes on its data path: whole cache lines, at the client's expense. */
static inline void *skiff_alloc_private(size_t size)
{
	return kvzalloc(L1_CACHE_ALIGN(size), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
}

/* device.c */
int skiff_device_add(const char *name, struct net_device *netdev, struct net *net, bool direct);

/* port.c, under RTNL. */
void skiff_port_follow_netdev(struct skiff_device *device, bool report);

/* context.c */
int skiff_read_udata(struct ib_udata *udata, void *command, size_t size, size_t response_size);
int skiff_context_offer(struct skiff_context *context, struct skiff_alloc_context_resp *response);
int skiff_removal_init(void);
void skiff_removal_exit(void);

/* For a command that has no driver data. */
static inline int skiff_check_udata(struct ib_udata *udata, size_t response_size)
{
	return skiff_read_udata(udata, NULL, 0, response_size);
}

/* kick.c */
bool skiff_is_arena(const struct vm_area_struct *vma);

/* mmap.c */
int skiff_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void skiff_mmap_free(struct rdma_user_mmap_entry *entry);
int skiff_memory_insert(struct skiff_context *context, const struct skiff_insert *request);
int skiff_memory_create(struct skiff_context *context, struct skiff_shared *memory, size_t size,
			u64 *mmap_offset);
int skiff_memory_offer(struct skiff_context *context, struct skiff_shared *memory,
		       u64 *mmap_offset);
void skiff_memory_destroy(struct skiff_context *context, struct skiff_shared *memory);
void skiff_memory_swap(struct skiff_context *context, struct skiff_shared *a,
		       struct skiff_shared *b);
void skiff_ring_place(struct skiff_ring *ring, const struct skiff_shared *memory, u32 offset,
		      u64 mmap_offset, struct skiff_ring_layout *layout);
int skiff_ring_create(struct skiff_context *context, struct skiff_ring *ring,
		      struct skiff_shared *memory, struct skiff_ring_layout *layout);

/* ah.c */
int skiff_path_from_attr(struct skiff_path *path, const struct rdma_ah_attr *attr);
void skiff_path_to_attr(const struct skiff_path *path, u8 sgid_index, struct rdma_ah_attr *attr);

/* mr.c */
int skiff_region_publish(struct skiff_device *device, struct skiff_region *region);
void skiff_region_withdraw(struct skiff_device *device, struct skiff_region *region);
struct ib_mr *skiff_mr_on_block(struct ib_pd *pd, struct skiff_context *context, u8 *block,
				u32 length, int access);

/* dm.c */
int skiff_dm_offer(struct ib_dm *dm, struct skiff_map_dm_resp *response);

/* paged.c */
void skiff_paged_describe(struct ib_device_attr *attr);
int skiff_paged_prepare(struct skiff_region *region, u64 start, u64 length, u64 iova, int access);

/* cq.c */
void skiff_cqs_purge(struct skiff_qp *qp);

/* qp.c */
void skiff_qp_get_caps(const struct skiff_qp *qp, struct ib_qp_cap *cap);

#endif
