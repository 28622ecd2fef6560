// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The RDMA core allocates part of every object without charging it to a memory cgroup, and a driver
 * cannot charge it afterwards. So skiff counts that memory for each cgroup, and bounds it.
 */
#include <linux/hashtable.h>
#include <linux/memcontrol.h>

#include "device/device.h"

/* A cgroup may hold uncharged memory up to its memory limit divided by this. */
#define UNCHARGED_DIVISOR 8

/* The count for one cgroup. There is one for each cgroup with an account, and each ancestor. */
struct skiff_memcg {
	/* Fixed. */
	struct mem_cgroup *cgroup;
	struct skiff_memcg *parent;

	/* Under table_lock. */
	struct hlist_node in_table;
	unsigned int references; /* accounts, and children */

	atomic_long_t bytes; /* with those of its descendants */
};

static DEFINE_MUTEX(table_lock);
static DEFINE_HASHTABLE(table, 6);

static struct skiff_memcg *find(const struct mem_cgroup *cgroup)
{
	struct skiff_memcg *memcg;

	hash_for_each_possible(table, memcg, in_table, (unsigned long)cgroup)
		if (memcg->cgroup == cgroup)
			return memcg;
	return NULL;
}

static void put_locked(struct skiff_memcg *memcg)
{
	lockdep_assert_held(&table_lock);
	while (memcg && !--memcg->references) {
		struct skiff_memcg *parent = memcg->parent;

		hash_del(&memcg->in_table);
		kfree(memcg);
		memcg = parent;
	}
}

/* Takes a reference to the count of @cgroup, and makes any that it or its ancestors lack. */
static struct skiff_memcg *get_locked(struct mem_cgroup *cgroup)
{
	struct skiff_memcg *first = NULL, **link = &first;

	lockdep_assert_held(&table_lock);
	for (; cgroup; cgroup = parent_mem_cgroup(cgroup)) {
		*link = find(cgroup);
		if (*link) {
			(*link)->references++;
			break;
		}
		*link = kzalloc(sizeof(**link), GFP_KERNEL_ACCOUNT);
		if (!*link) {
			put_locked(first);
			return ERR_PTR(-ENOMEM);
		}
		(*link)->cgroup = cgroup;
		(*link)->references = 1;
		hash_add(table, &(*link)->in_table, (unsigned long)cgroup);
		link = &(*link)->parent;
	}
	return first;
}

/* Each account keeps a reference to its own cgroup, which keeps the ancestors too. */
struct skiff_memcg *skiff_memcg_get_current(void)
{
	struct mem_cgroup *cgroup = get_mem_cgroup_from_mm(current->mm);
	struct skiff_memcg *memcg;

	mutex_lock(&table_lock);
	memcg = get_locked(cgroup);
	mutex_unlock(&table_lock);
	if (IS_ERR(memcg))
		mem_cgroup_put(cgroup);
	return memcg;
}

void skiff_memcg_put(struct skiff_memcg *memcg)
{
	struct mem_cgroup *cgroup = memcg ? memcg->cgroup : NULL;

	mutex_lock(&table_lock);
	put_locked(memcg);
	mutex_unlock(&table_lock);
	mem_cgroup_put(cgroup);
}

static void uncharge_below(struct skiff_memcg *memcg, const struct skiff_memcg *end, long bytes)
{
	for (; memcg != end; memcg = memcg->parent)
		atomic_long_sub(bytes, &memcg->bytes);
}

/* Every ancestor's limit counts, or a user could make a child cgroup for each context. */
int skiff_memcg_charge(struct skiff_account *account, long bytes)
{
	for (struct skiff_memcg *at = account->memcg; at; at = at->parent) {
		if (atomic_long_add_return(bytes, &at->bytes) >
		    skiff_memory_max(at->cgroup) / UNCHARGED_DIVISOR) {
			uncharge_below(account->memcg, at->parent, bytes);
			return skiff_refuse(&account->device->ib, -ENOMEM,
					    "the memory cgroup has all the objects it may");
		}
	}
	return 0;
}

void skiff_memcg_uncharge(struct skiff_memcg *memcg, long bytes)
{
	uncharge_below(memcg, NULL, bytes);
}
