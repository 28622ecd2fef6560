/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The RDMA core allocates part of every object without charging it to a memory cgroup, and a driver
 * cannot charge it afterwards. So skiff counts that memory for each cgroup, and bounds it.
 */
#ifndef SKIFF_VERBS_MEMCG_H
#define SKIFF_VERBS_MEMCG_H

#include <linux/memcontrol.h>

/* Of a cgroup's limit, this share may be held uncharged. */
#define SKIFF_UNCHARGED_DIVISOR 8

struct skiff_memcg;

/* The caller's. NULL stands for no cgroup and no limit, and all of these take it. */
struct skiff_memcg *skiff_memcg_get_current(void);
struct skiff_memcg *skiff_memcg_get(struct skiff_memcg *memcg);
void skiff_memcg_put(struct skiff_memcg *memcg);
bool skiff_memcg_try_charge(struct skiff_memcg *memcg, long bytes);
void skiff_memcg_uncharge(struct skiff_memcg *memcg, long bytes);

static inline u64 skiff_memory_max(struct mem_cgroup *cgroup)
{
#ifdef CONFIG_MEMCG
	return (u64)READ_ONCE(cgroup->memory.max) * PAGE_SIZE;
#else
	return U64_MAX;
#endif
}

#endif
