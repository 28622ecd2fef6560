/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One-sided communication between the ranks of a team: skiff_rma(3). Link with -lskiff-rma.
 *
 * Every call but the two that name a number returns 0 or an errno value. One thread at a time may
 * use a team and its windows. All ranks make the collective calls in the same order.
 */
#ifndef SKIFF_RMA_H
#define SKIFF_RMA_H

#include <stddef.h>
#include <stdint.h>

#include <infiniband/skiffdv.h>

#ifdef __cplusplus
extern "C" {
#endif

struct skiff_rma;
struct skiff_rma_window;

/* Teams */

/* It grows at its end, and a field that is 0 has its default. */
struct skiff_rma_config {
	/* "HOST:PORT,[IPV6]:PORT,...", by rank. NULL for SKIFF_RMA_ADDRESSES and SKIFF_RMA_RANK. */
	const char *addresses;
	int rank;
	uint32_t timeout_ms; /* for a peer to start, and for its device to answer; 30,000 */
	uint64_t key; /* ranks connect only if theirs are equal */
};

/* It waits for nobody. @size is sizeof(*config), and @config may be NULL. */
int skiff_rma_open(const struct skiff_rma_config *config, size_t size, struct skiff_rma **rma);
/* Collective. EBUSY while it has windows; after any other result it is gone. */
int skiff_rma_close(struct skiff_rma *rma);
int skiff_rma_rank(const struct skiff_rma *rma);
int skiff_rma_ranks(const struct skiff_rma *rma);
/* Collective. */
int skiff_rma_barrier(struct skiff_rma *rma);

/* Windows */

/* Collective; if one rank fails, all do. Sizes may differ, and may be 0. There are no flags yet. */
int skiff_rma_window_create(struct skiff_rma *rma, void *base, size_t size, uint32_t flags,
			    struct skiff_rma_window **window);
/* Collective. EBUSY in any epoch but a fence's; after any other result it is gone. */
int skiff_rma_window_destroy(struct skiff_rma_window *window);
int skiff_rma_window_size(struct skiff_rma_window *window, int rank, size_t *size);

/*
 * Accesses, at an offset in bytes. Local buffers may be anywhere, and are the library's until a
 * flush or the end of the epoch.
 */

int skiff_rma_put(struct skiff_rma_window *window, int rank, size_t offset, const void *from,
		  size_t size);
int skiff_rma_get(struct skiff_rma_window *window, int rank, size_t offset, void *to, size_t size);
/* These are atomic for each of @count elements. */
int skiff_rma_accumulate(struct skiff_rma_window *window, int rank, size_t offset,
			 enum skiffdv_atomic_op op, enum skiffdv_atomic_type type, size_t count,
			 const void *operands);
int skiff_rma_fetch_op(struct skiff_rma_window *window, int rank, size_t offset,
		       enum skiffdv_atomic_op op, enum skiffdv_atomic_type type, size_t count,
		       const void *operands, void *results);
/* For the operations from SKIFFDV_ATOMIC_CSWAP on. */
int skiff_rma_compare_swap(struct skiff_rma_window *window, int rank, size_t offset,
			   enum skiffdv_atomic_op op, enum skiffdv_atomic_type type, size_t count,
			   const void *operands, const void *compares, void *results);
/* These complete accesses at both ends, and leave the epoch open. */
int skiff_rma_flush(struct skiff_rma_window *window, int rank);
int skiff_rma_flush_all(struct skiff_rma_window *window);

/* Epochs. A call that ends one does so even if it reports a dead peer. */

enum skiff_rma_fence_flags {
	SKIFF_RMA_FENCE_LAST = 1 << 0, /* no epoch follows */
};

/* Collective. It ends the epoch of the last fence, and begins another. */
int skiff_rma_fence(struct skiff_rma_window *window, uint32_t flags);

enum skiff_rma_lock_kind {
	SKIFF_RMA_SHARED = 1,
	SKIFF_RMA_EXCLUSIVE,
};

int skiff_rma_lock(struct skiff_rma_window *window, int rank, enum skiff_rma_lock_kind kind);
int skiff_rma_unlock(struct skiff_rma_window *window, int rank);
/* A shared lock on every rank, each taken at its first access or flush. */
int skiff_rma_lock_all(struct skiff_rma_window *window);
int skiff_rma_unlock_all(struct skiff_rma_window *window);

/* @origins are let in from post to wait, and @targets are reached from start to complete. */
int skiff_rma_post(struct skiff_rma_window *window, const int *origins, size_t count);
int skiff_rma_start(struct skiff_rma_window *window, const int *targets, size_t count);
int skiff_rma_complete(struct skiff_rma_window *window);
int skiff_rma_wait(struct skiff_rma_window *window);
/* As skiff_rma_wait(), but gives EAGAIN where that would block. */
int skiff_rma_test(struct skiff_rma_window *window);

#ifdef __cplusplus
}
#endif

#endif
