// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/hashtable.h>

#include "verbs/memcg.h"

/* One for each cgroup that has a user, and for each of its ancestors. */
struct skiff_memcg {
	/* Fixed. */
	struct mem_cgroup *cgroup;
	struct skiff_memcg *parent;

	/* Under table_lock. */
	struct hlist_node in_table;
	unsigned int references; /* users, and children */
	bool holds_cgroup; /* if not, a descendant does, which keeps its ancestors too */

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
		if (memcg->holds_cgroup)
			mem_cgroup_put(memcg->cgroup);
		kfree(memcg);
		memcg = parent;
	}
}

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

struct skiff_memcg *skiff_memcg_get_current(void)
{
	struct mem_cgroup *cgroup = get_mem_cgroup_from_mm(current->mm);
	struct skiff_memcg *memcg;

	mutex_lock(&table_lock);
	memcg = get_locked(cgroup);
	if (IS_ERR_OR_NULL(memcg) || memcg->holds_cgroup)
		mem_cgroup_put(cgroup);
	else
		memcg->holds_cgroup = true;
	mutex_unlock(&table_lock);
	return memcg;
}

struct skiff_memcg *skiff_memcg_get(struct skiff_memcg *memcg)
{
	mutex_lock(&table_lock);
	if (memcg)
		memcg->references++;
	mutex_unlock(&table_lock);
	return memcg;
}

void skiff_memcg_put(struct skiff_memcg *memcg)
{
	mutex_lock(&table_lock);
	put_locked(memcg);
	mutex_unlock(&table_lock);
}

static void uncharge_below(struct skiff_memcg *memcg, const struct skiff_memcg *end, long bytes)
{
	for (; memcg != end; memcg = memcg->parent)
		atomic_long_sub(bytes, &memcg->bytes);
}

/* Every ancestor's limit counts, or a user could make a child cgroup for each context. */
bool skiff_memcg_try_charge(struct skiff_memcg *memcg, long bytes)
{
	for (struct skiff_memcg *at = memcg; at; at = at->parent) {
		if (atomic_long_add_return(bytes, &at->bytes) >
		    skiff_memory_max(at->cgroup) / SKIFF_UNCHARGED_DIVISOR) {
			uncharge_below(memcg, at->parent, bytes);
			return false;
		}
	}
	return true;
}

void skiff_memcg_uncharge(struct skiff_memcg *memcg, long bytes)
{
	uncharge_below(memcg, NULL, bytes);
}
