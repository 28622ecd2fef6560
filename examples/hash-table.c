// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A hash table spread over the ranks, under locks. Every rank counts the same keys at once, and
 * then looks them up. The owner of a bucket takes no part in either.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <skiff-rma.h>

#define BUCKETS 16
#define WAYS 8
#define KEYS 40
#define must(call) check(call, #call)

/* Key 0 marks a free entry. */
struct entry {
	uint64_t key;
	uint64_t count;
};

static struct entry table[BUCKETS][WAYS];
static struct skiff_rma_window *window;
static int ranks;

static void check(int error, const char *call)
{
	if (error)
		errx(1, "%s: %s", call, strerror(error));
}

/* Adds to the key's count and returns that. Readers, who add 0, share the lock. */
static uint64_t add(uint64_t key, uint64_t amount)
{
	uint64_t hash = key * 0x9e3779b97f4a7c15 >> 32;
	size_t offset = hash / ranks % BUCKETS * sizeof(*table);
	int owner = hash % ranks, way = 0;
	struct entry bucket[WAYS];

	must(skiff_rma_lock(window, owner, amount ? SKIFF_RMA_EXCLUSIVE : SKIFF_RMA_SHARED));
	must(skiff_rma_get(window, owner, offset, bucket, sizeof(bucket)));
	must(skiff_rma_flush(window, owner));
	while (way < WAYS && bucket[way].key && bucket[way].key != key)
		way++;
	if (amount && way < WAYS) {
		bucket[way] = (struct entry){ key, bucket[way].count + amount };
		must(skiff_rma_put(window, owner, offset, bucket, sizeof(bucket)));
	}
	must(skiff_rma_unlock(window, owner));
	must(amount && way == WAYS ? ENOSPC : 0);
	return way < WAYS ? bucket[way].count : 0;
}

int main(void)
{
	unsigned long long total = 0;
	struct skiff_rma *rma;

	must(skiff_rma_open(NULL, 0, &rma));
	ranks = skiff_rma_ranks(rma);
	must(skiff_rma_window_create(rma, table, sizeof(table), 0, &window));
	for (uint64_t key = 1; key <= KEYS; key++)
		add(key, key);
	must(skiff_rma_barrier(rma));
	for (uint64_t key = 1; key <= 2 * KEYS; key++)
		total += add(key, 0);
	printf("rank %d: %llu\n", skiff_rma_rank(rma), total);
	must(skiff_rma_window_destroy(window));
	must(skiff_rma_close(rma));
	return 0;
}
