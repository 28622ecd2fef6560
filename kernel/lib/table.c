// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Allocates numbers, and adds and removes objects under them while readers look them up. */

#include <linux/slab.h>
#include <linux/string.h>

#include "lib/table.h"

static struct skiff_table_node empty_leaf;
static struct skiff_table_node empty_branch = {
	.slots = { [0 ... SKIFF_TABLE_SLOTS - 1] = &empty_leaf },
};

/* A table whose numbers have all been released holds no memory. */
void skiff_table_init(struct skiff_table *table)
{
	for (unsigned int i = 0; i < SKIFF_TABLE_ROOTS; i++)
		table->roots[i] = &empty_branch;
	mutex_init(&table->lock);
	ida_init(&table->numbers);
	table->next = 0;
}

/* Returns the first object at or after @number, and sets @number to its number; or NULL. */
void *skiff_table_find_next(const struct skiff_table *table, unsigned long *number)
{
	skiff_assert_read_locked();
	for (; *number >> 2 * SKIFF_TABLE_BITS < SKIFF_TABLE_ROOTS; ++*number) {
		const struct skiff_table_node *branch, *leaf;
		void *object;

		branch = READ_ONCE(table->roots[*number >> 2 * SKIFF_TABLE_BITS]);
		leaf = READ_ONCE(branch->slots[(*number >> SKIFF_TABLE_BITS) % SKIFF_TABLE_SLOTS]);
		object = READ_ONCE(leaf->slots[*number % SKIFF_TABLE_SLOTS]);
		if (object)
			return object;
		if (branch == &empty_branch)
			*number |= SKIFF_TABLE_SLOTS * SKIFF_TABLE_SLOTS - 1;
		else if (leaf == &empty_leaf)
			*number |= SKIFF_TABLE_SLOTS - 1;
	}
	return NULL;
}

/* Returns the lowest free number. */
int skiff_table_reserve(struct skiff_table *table, u32 min, u32 max)
{
	return ida_alloc_range(&table->numbers, min, max, GFP_KERNEL);
}

/* Returns the next free number in a cycle, so that none is used again soon. */
int skiff_table_reserve_next(struct skiff_table *table, u32 min, u32 max)
{
	int number;

	mutex_lock(&table->lock);
	number = skiff_table_reserve(table, clamp(table->next, min, max), max);
	if (number == -ENOSPC)
		number = skiff_table_reserve(table, min, max);
	if (number >= 0)
		table->next = (u32)number == max ? min : number + 1U;
	mutex_unlock(&table->lock);
	return number;
}

static void **root_of(struct skiff_table *table, u32 number)
{
	return (void **)&table->roots[number >> 2 * SKIFF_TABLE_BITS];
}

static void **slot_of(struct skiff_table_node *node, u32 index)
{
	return &node->slots[index % SKIFF_TABLE_SLOTS];
}

static struct skiff_table_node *populate(void **slot, const struct skiff_table_node *empty)
{
	struct skiff_table_node *node = *slot;

	if (node != empty)
		return node;
	node = kmemdup(empty, sizeof(*empty), GFP_KERNEL_ACCOUNT);
	if (node)
		/* Pairs with the dependent loads in skiff_table_find(). */
		smp_store_release(slot, node);
	return node;
}

/* Lets readers find a complete object. Even after a failure, the number must be released. */
int skiff_table_publish(struct skiff_table *table, u32 number, void *object)
{
	struct skiff_table_node *node;

	mutex_lock(&table->lock);
	node = populate(root_of(table, number), &empty_branch);
	if (node)
		node = populate(slot_of(node, number >> SKIFF_TABLE_BITS), &empty_leaf);
	if (node)
		/* Pairs with the dependent loads in skiff_table_find(). */
		smp_store_release(slot_of(node, number), object);
	mutex_unlock(&table->lock);
	return node ? 0 : -ENOMEM;
}

/* Returns the node, if it had nothing left and has been taken out. */
static void *prune(void **slot, struct skiff_table_node *empty)
{
	void *node = *slot;

	if (node == empty || memcmp(node, empty, sizeof(*empty)))
		return NULL;
	WRITE_ONCE(*slot, empty);
	return node;
}

/* Frees the number. When this returns, no read-side section still has its object. */
void skiff_table_release(struct skiff_table *table, u32 number)
{
	void **root = root_of(table, number), **branch_slot, *leaf, *branch;

	mutex_lock(&table->lock);
	branch_slot = slot_of(*root, number >> SKIFF_TABLE_BITS);
	if (*branch_slot != &empty_leaf)
		WRITE_ONCE(*slot_of(*branch_slot, number), NULL);
	leaf = prune(branch_slot, &empty_leaf);
	branch = prune(root, &empty_branch);
	mutex_unlock(&table->lock);

	skiff_synchronize();
	kfree(leaf);
	kfree(branch);
	ida_free(&table->numbers, number);
}
