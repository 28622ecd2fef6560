/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Finds objects by a 24-bit number, in three loads and no branch. Each operation looks up two to
 * four objects, and with an xarray that would be an eighth of the cost of a small SEND.
 */
#ifndef SKIFF_LIB_TABLE_H
#define SKIFF_LIB_TABLE_H

#include <linux/compiler.h>
#include <linux/idr.h>
#include <linux/mutex.h>

#include "lib/sync.h"

#define SKIFF_TABLE_BITS 9
#define SKIFF_TABLE_SLOTS (1 << SKIFF_TABLE_BITS)
#define SKIFF_TABLE_ROOTS (1 << (24 - 2 * SKIFF_TABLE_BITS))

struct skiff_table_node {
	void *slots[SKIFF_TABLE_SLOTS];
};

/*
 * A tree of three levels. @lock guards changes, and readers need a read-side section. A shared
 * empty node stands in for each missing one, so that a lookup never tests for NULL.
 */
struct skiff_table {
	struct skiff_table_node *roots[SKIFF_TABLE_ROOTS];
	struct mutex lock;
	struct ida numbers;
	u32 next; /* where skiff_table_reserve_next() starts to look */
};

static inline void *skiff_table_find(const struct skiff_table *table, u32 number)
{
	const struct skiff_table_node *node;

	skiff_assert_read_locked();
	node = READ_ONCE(table->roots[(number >> 2 * SKIFF_TABLE_BITS) % SKIFF_TABLE_ROOTS]);
	node = READ_ONCE(node->slots[(number >> SKIFF_TABLE_BITS) % SKIFF_TABLE_SLOTS]);
	return READ_ONCE(node->slots[number % SKIFF_TABLE_SLOTS]);
}

void *skiff_table_find_next(const struct skiff_table *table, unsigned long *number);
void skiff_table_init(struct skiff_table *table);
int skiff_table_reserve(struct skiff_table *table, u32 min, u32 max);
int skiff_table_reserve_next(struct skiff_table *table, u32 min, u32 max);
int skiff_table_publish(struct skiff_table *table, u32 number, void *object);
void skiff_table_release(struct skiff_table *table, u32 number);

#endif
