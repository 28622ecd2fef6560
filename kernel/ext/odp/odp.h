/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * On-demand paging (ODP). An ODP umem is a copy of those entries of a process's page table that the
 * device has used. No page is pinned: when the kernel wants one back, an MMU notifier removes it
 * and waits for the read-side sections that may still be using it.
 */
#ifndef SKIFF_EXT_ODP_ODP_H
#define SKIFF_EXT_ODP_ODP_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/xarray.h>

#include "sched/sched.h"

/*
 * The pages of one MR. It is reference-counted, so that a slow page fault need not delay the MR's
 * deregistration.
 */
struct skiff_odp_umem {
	struct skiff_pager pager; /* what the region points to */
	struct kref references;
	struct mmu_interval_notifier notifier; /* has the mm, and the range in whole pages */
	const struct cred *owner; /* fixed: faults are taken with its rights and quotas */
	struct mutex eviction_lock; /* so that no eviction returns before an earlier one is over */
	struct xarray pages; /* kernel addresses; its lock also guards the notifier's sequence */
	atomic64_t generation; /* changes when pages have been removed */
};

enum skiff_fill_flags {
	SKIFF_FILL_FAULT = 1 << 0, /* fault pages in, and do not just take those present */
	SKIFF_FILL_WRITE = 1 << 1,
};

#define skiff_odp_umem_of(region) container_of((region)->pager, struct skiff_odp_umem, pager)

/* For the verbs. */
extern const struct ib_device_ops skiff_odp_ops;
int skiff_odp_init(void);
void skiff_odp_exit(void);
void skiff_odp_describe(struct ib_device_attr *attr);
int skiff_odp_prepare(struct skiff_region *region, u64 start, u64 length, u64 iova, int access);
void skiff_odp_reset_qp(struct skiff_qp *qp);

/* umem.c */
int skiff_odp_umems_init(void);
void skiff_odp_umems_exit(void);
struct skiff_odp_umem *skiff_odp_umem_create(unsigned long start, unsigned long length);
void skiff_odp_umem_put(struct skiff_odp_umem *umem);
int skiff_odp_umem_fill(struct skiff_odp_umem *umem, u64 position, u64 length, unsigned int flags);

/* wait.c */
enum skiff_page_in skiff_odp_page_in(struct skiff_transport *transport, u8 role,
				     struct skiff_fault_range *missing, u32 read_ahead);
void skiff_odp_end_fault(struct skiff_qp *qp, enum skiff_role role, bool failed);

/* fault.c */
bool skiff_odp_start_fault(struct skiff_qp *qp, enum skiff_role role,
			   const struct skiff_fault_range *missing);

#endif
