/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * On-demand paging. A paged region mirrors the part of a process's page table that has been used.
 * No page is pinned: one that is to go is taken out, and the holds that may have it are waited for.
 */
#ifndef SKIFF_MEM_PAGED_H
#define SKIFF_MEM_PAGED_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/xarray.h>

#include "mem/access.h"

/* It is counted, so that a slow fault need not hold up a deregistration. */
struct skiff_mirror {
	struct kref references;
	struct mmu_interval_notifier notifier; /* has the mm, and the range in whole pages */
	const struct cred *owner; /* fixed: faults are taken with its rights and quotas */
	struct mutex eviction_lock; /* an eviction is not over until those before it are */
	struct xarray pages; /* kernel addresses; its lock also guards the notifier's sequence */
};

enum skiff_fill_flags {
	SKIFF_FILL_FAULT = 1 << 0, /* rather than take only what is there */
	SKIFF_FILL_WRITE = 1 << 1,
};

struct skiff_mirror *skiff_mirror_create(unsigned long start, unsigned long length);
void skiff_mirror_put(struct skiff_mirror *mirror);
int skiff_mirror_fill(struct skiff_mirror *mirror, u64 position, u64 length, unsigned int flags);

#endif
