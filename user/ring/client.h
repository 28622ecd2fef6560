/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A client is one process's use of one uverbs context: what all of its queues share.
 *
 * This folder is the client's side of the ring ABI in <rdma/skiff-abi.h>, for any provider. It uses
 * no header of rdma-core. The provider makes the objects in the device, and hands the responses to
 * this code, which maps the rings, posts (send.h, recv.h) and polls (cq.h).
 *
 * Errors are positive errno values. A field marked "fixed" does not change once its object has been
 * set up, and so needs no lock.
 */
#ifndef SKIFF_RING_CLIENT_H
#define SKIFF_RING_CLIENT_H

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/skiff_context.h>

#include "sync.h"

/* A provider must not open a client unless the module offers these. */
#define SKIFF_CLIENT_FEATURES (SKIFF_FEATURE_QUEUE_IDS | SKIFF_FEATURE_ARENAS)

/* Where some of the device's memory is mapped: a slot of an arena (arena.c), or all zero. */
struct skiff_mapping {
	void *addr;
	struct skiff_arena *arena;
};

#define SKIFF_ARENA_SIZES 32

/* A client's arenas. Those with a free slot are listed by the logarithm of their slots' size. */
struct skiff_arenas {
	pthread_mutex_t lock; /* guards the lists, and the arenas in them */
	LIST_HEAD(skiff_arena_list, skiff_arena) with_room[SKIFF_ARENA_SIZES], full;
};

#define SKIFF_CHUNK_SHIFT 27

/*
 * Finds a queue's tail (ring.h) from the queue ID in a completion. The ID's top bits are the number
 * of a chunk, and the rest an index in it. Each chunk is twice the size of the one before, and
 * stays until the client is closed, so that pollers read @chunks with no lock.
 */
struct skiff_tail_table {
	struct skiff_tail_chunk {
		struct skiff_tail *tails;
		uint32_t mask; /* one less than the number of @tails */
	} chunks[1 << (32 - SKIFF_CHUNK_SHIFT)];
	struct skiff_tail *dummy; /* fixed: the one tail of each chunk that has not been made */

	pthread_mutex_t lock; /* guards the fields below, and the making of chunks */
	uint32_t last_id; /* the highest that was ever handed out */
	struct skiff_tail *first_free;
};

struct skiff_client {
	/* Fixed. Each queue has a copy of @page, which saves a load in every post and poll. */
	struct skiff_doorbell_page *page;
	size_t page_size;
	int command_fd; /* the uverbs context, which the provider opens and closes */
	int kick_fd;

	struct skiff_arenas arenas;
	struct skiff_tail_table tails;

	/* Atomic. doorbell.c decides by these whether a post may go without its kick. */
	uint32_t waits; /* how often the program has looked at counters, which counts as a poll */
	uint32_t deferring; /* non-zero if some post may still be waiting for its kick */
};

/* Whether the device has been removed. */
static inline bool skiff_is_dead(const struct skiff_doorbell_page *page)
{
	return unlikely(load_acquire(&page->dead));
}

/* Ends a function that failed to make @object, which may be NULL: frees it, and sets errno. */
static inline void *skiff_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* client.c */

/* @client starts as zeros. @offer is the device's response to the opening of the context. */
int skiff_client_open(struct skiff_client *client, int command_fd,
		      const struct skiff_alloc_context_resp *offer);
void skiff_client_close(struct skiff_client *client);
/* Returns zeroed memory that shares no cache line with another object. free() releases it. */
void *skiff_alloc(size_t size);

/* The arguments of a method: an object's handle or an fd, data to read, and room for a result. */
struct ib_uverbs_attr skiff_attr_object(uint16_t id, uint64_t handle);
struct ib_uverbs_attr skiff_attr_in(uint16_t id, const void *data, uint16_t size);
struct ib_uverbs_attr skiff_attr_out(uint16_t id, void *data, uint16_t size);
/*
 * Calls one of the module's own uverbs methods. If that makes an object, the handle or fd comes
 * back in the data of the object's attribute.
 */
int skiff_call(int command_fd, uint16_t object, uint16_t method, struct ib_uverbs_attr *attrs,
	       size_t count);

/* arena.c */

int skiff_mapping_reserve(struct skiff_client *client, struct skiff_mapping *mapping, size_t size);
int skiff_mapping_fill(struct skiff_client *client, const struct skiff_mapping *mapping,
		       uint64_t offset, size_t size);
int skiff_map(struct skiff_client *client, struct skiff_mapping *mapping, uint64_t offset,
	      size_t size);
void skiff_unmap(struct skiff_client *client, struct skiff_mapping *mapping);
void skiff_arenas_free(struct skiff_arenas *arenas);

static inline void skiff_mapping_swap(struct skiff_mapping *a, struct skiff_mapping *b)
{
	struct skiff_mapping old = *a;

	*a = *b;
	*b = old;
}

/* doorbell.c */

int skiff_kick(struct skiff_client *client, unsigned long request, uint32_t doorbell);
void skiff_doorbell_progress(struct skiff_client *client);

#endif
