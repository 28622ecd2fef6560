/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The provider's objects. Each starts with the libibverbs object that it extends. */
#ifndef SKIFF_PROVIDER_PROVIDER_H
#define SKIFF_PROVIDER_PROVIDER_H

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <infiniband/skiffdv.h>
#include <rdma/skiff_context.h>

#include "rdma_core.h"

#define CACHE_LINE 64
#define NS_PER_SECOND 1000000000
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define load_relaxed(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define load_acquire(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define load_ordered(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define store_relaxed(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define store_release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define exchange(word, value) __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST)

/* It does nothing where the program has promised that one thread at a time uses the object. */
struct skiff_lock {
	uint32_t held; /* atomic */
	bool needed;
};

/* A part of an arena, or all zero for none. */
struct skiff_mapping {
	void *addr;
	struct skiff_arena *arena;
};

#define SKIFF_ARENA_SIZES 32

struct skiff_arenas {
	pthread_mutex_t lock; /* guards the lists, and the arenas in them */
	LIST_HEAD(skiff_arena_list, skiff_arena) with_room[SKIFF_ARENA_SIZES], full;
};

/*
 * What the poller of a CQ needs of a send, receive or shared queue. A completion names it by @id.
 * The CQ's lock guards it, but for what is noted.
 */
struct skiff_queue {
	_Alignas(CACHE_LINE) uint32_t polled; /* posters read it; an SRQ's is changed atomically */
	uint32_t id; /* fixed */
	struct skiff_cq *cq; /* this and the next are fixed while it is in use */
	struct skiff_queue *srq; /* where a QP's receives are counted instead, or NULL */
	struct skiff_queue *next_free; /* under the table's lock */

	LIST_HEAD(, skiff_backlog_entry) backlog;
};

#define SKIFF_CHUNK_SHIFT 27

/* Each chunk is twice the size of the one before, and stays until the context is closed. */
struct skiff_queue_table {
	struct skiff_queue_chunk {
		struct skiff_queue *queues;
		uint32_t mask;
	} chunks[1 << (32 - SKIFF_CHUNK_SHIFT)]; /* read with no lock; missing ones are @nobody's */
	struct skiff_queue *nobody;

	pthread_mutex_t lock; /* guards the rest */
	uint32_t last_id;
	struct skiff_queue *first_free;
};

/* A completion that has been taken out of its ring, and not yet polled. */
struct skiff_backlog_entry {
	struct skiff_cqe cqe;

	TAILQ_ENTRY(skiff_backlog_entry) in_cq;
	LIST_ENTRY(skiff_backlog_entry) in_queue; /* unless its ID has been cleared */
};

/* The client's end of a ring. Its object's lock guards it. */
struct skiff_ring {
	struct skiff_ring_header *header;
	uint32_t mask;
	uint32_t stride;
	uint32_t index; /* the next to post or poll */
	uint32_t limit; /* posts below it need no look at what has left the queue */
	struct skiff_queue *queue; /* fixed; a CQ has none */
};

struct skiff_context {
	/* Fixed. */
	struct skiff_doorbell_page *page;
	size_t page_size;
	int kick_fd;

	struct skiff_arenas arenas;
	struct skiff_queue_table queues;

	/* Atomic. An importer has its own, as it has QPs and CQs of its own. */
	uint32_t armed_cqs;
	uint32_t waits; /* for counters and sets: like a poll, each ends a run of posts */
	uint32_t deferring; /* a post may be waiting for its timer */

	struct verbs_context verbs;
	struct verbs_context_ops unlogged; /* fixed: what the log's wrappers call */
};

struct skiff_td {
	struct ibv_td td;
	uint32_t users; /* atomic */
};

/* Fixed, but for @users. A parent domain has the handle of the PD that it wraps. */
struct skiff_pd {
	struct ibv_pd pd;
	struct skiff_pd *wrapped;
	struct skiff_td *td;
	uint32_t parents; /* atomic: the parent domains that wrap it */
	uint32_t objects; /* atomic: all that point to it, and a bit for its release */
};

/* Fixed. */
struct skiff_ah {
	struct ibv_ah ah;
	uint32_t number;
};

/* The batch that has set @in_batch, atomically, owns the rest until it clears that. */
struct skiff_mw {
	struct ibv_mw mw;
	bool in_batch;
	struct skiff_mw *next_bound;
	uint32_t next_rkey;
};

struct skiff_cq {
	union {
		struct ibv_cq cq;
		struct ibv_cq_ex ex;
	};
	struct skiff_context *context;
	struct ibv_pd *domain;

	struct skiff_lock lock; /* guards up to @polls */
	struct skiff_ring ring; /* a resize holds both locks */
	struct skiff_mapping mapping;

	TAILQ_HEAD(, skiff_backlog_entry) backlog; /* these come before the ring's entries */
	uint32_t backlog_length;
	struct skiff_completion current; /* these four are of the extended interface */
	struct ibv_wc_tm_info current_tag;
	uint64_t current_device_clock;
	uint64_t current_wall_clock;
	uint32_t polls; /* QPs read it, to tell a run of posts from lone ones */

	uint32_t deferred; /* atomic: 1 + the doorbell of a QP whose posts wait for a poll, or 0 */

	uint32_t sets; /* atomic: how many it is in */

	pthread_mutex_t arm_lock; /* guards @armed, and nests inside @lock */
	bool armed; /* counted in the context's armed_cqs */
};

/* @lock guards @ring. */
struct skiff_recv_queue {
	struct skiff_lock lock;
	struct skiff_ring ring;
	uint32_t max_sge;
};

struct skiff_srq {
	struct verbs_srq verbs;
	struct skiff_context *context;
	struct skiff_recv_queue queue;
	struct skiff_mapping mapping; /* under the queue's lock */
};

#define SKIFF_POST_WEIGHT 512

/* The requests between taking the send lock and dropping it. */
struct skiff_batch {
	struct skiff_send_wqe *wqe; /* the newest */
	uint32_t index; /* the one after it */
	int error;
	uint64_t weight; /* the bytes, and SKIFF_POST_WEIGHT for each request */
	struct skiff_mw *bound; /* the windows that get a new rkey if it is published */
};

/* The posts since the QP's CQs were last polled. */
struct skiff_run {
	uint32_t polls_seen;
	uint32_t length;
	uint32_t previous_length;
	uint64_t unkicked; /* the weight of what has been posted since the last kick */
};

struct skiff_qp {
	struct verbs_qp verbs;

	/* Fixed. */
	struct skiff_context *context;
	struct skiff_mapping mapping;
	struct skiff_cq *other_cq; /* for receives, or else the same as for sends */
	uint32_t *bell_word;
	uint32_t bell_bit;
	uint32_t doorbell;
	uint32_t opcodes; /* a bit for each that it can post */
	uint32_t max_sge;
	uint32_t max_inline;

	LIST_HEAD(, skiff_attachment) attachments; /* under verbs.qp.mutex */

	_Alignas(CACHE_LINE) struct skiff_lock send_lock; /* guards up to @run */
	struct skiff_ring send_ring;
	struct skiff_batch batch; /* of ibv_wr_*() */
	struct skiff_run run;

	_Alignas(CACHE_LINE) struct skiff_recv_queue recv_queue;
};

static inline struct skiff_context *to_context(struct ibv_context *context)
{
	return (void *)((char *)context - offsetof(struct skiff_context, verbs.context));
}

#define to_td(td) ((struct skiff_td *)(td))
#define to_pd(pd) ((struct skiff_pd *)(pd))
#define to_ah(ah) ((struct skiff_ah *)(ah))
#define to_mw(mw) ((struct skiff_mw *)(mw))
#define to_cq(cq) ((struct skiff_cq *)(cq))
#define to_srq(srq) ((struct skiff_srq *)(srq))
#define to_qp(qp) ((struct skiff_qp *)(qp))

static inline void skiff_lock_init(struct skiff_lock *lock, bool needed)
{
	lock->needed = needed;
}

void skiff_lock_contended(struct skiff_lock *lock);

/* Inline, because calls to pthread_spin_lock() were a fifth of a post. */
static inline void skiff_lock(struct skiff_lock *lock)
{
	if (lock->needed && unlikely(__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)))
		skiff_lock_contended(lock);
}

static inline bool skiff_try_lock(struct skiff_lock *lock)
{
	return !lock->needed || !__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
}

static inline void skiff_unlock(struct skiff_lock *lock)
{
	store_release(&lock->held, 0);
}

static inline void *skiff_ring_entry(const struct skiff_ring *ring, uint32_t index)
{
	return (char *)(ring->header + 1) + (size_t)(index & ring->mask) * ring->stride;
}

/*
 * Whether a request may be posted at @index, the next to be filled. Those whose completions wait to
 * be polled still count, so a CQ that is as deep as its queues cannot overrun.
 */
static inline bool skiff_ring_has_room(struct skiff_ring *ring, uint32_t index)
{
	uint32_t gone;

	if (index != ring->limit)
		return true;
	gone = load_acquire(&ring->header->unreported) + load_acquire(&ring->queue->polled);
	if (index - gone > ring->mask)
		return false;
	ring->limit = gone + ring->mask + 1;
	return true;
}

/* Any ID leads somewhere, as the program may have written over its CQ. */
static inline struct skiff_queue *skiff_queue_find(const struct skiff_queue_table *table,
						   uint32_t id)
{
	const struct skiff_queue_chunk *chunk = &table->chunks[id >> SKIFF_CHUNK_SHIFT];
	uint32_t mask = load_acquire(&chunk->mask);

	return &load_relaxed(&chunk->queues)[id & mask];
}

/* A completion has left its CQ, whose entry is free again, so another request may be posted. */
static inline void skiff_count_polled(const struct skiff_context *context, uint32_t id)
{
	struct skiff_queue *queue = skiff_queue_find(&context->queues, id);

	if (unlikely(queue->srq))
		__atomic_add_fetch(&queue->srq->polled, 1, __ATOMIC_RELEASE);
	else
		store_release(&queue->polled, load_relaxed(&queue->polled) + 1);
}

/* The CQ's entry at @index, if the device has written it. */
static inline struct skiff_cqe *skiff_cq_peek(const struct skiff_cq *cq, uint32_t index)
{
	struct skiff_cqe *entry = (struct skiff_cqe *)(cq->ring.header + 1) +
				  (index & cq->ring.mask);

	return load_acquire(&entry->stamp) == SKIFF_CQE_STAMP(index) ? entry : NULL;
}

/* Publishes the entries before @index or, in a CQ, gives them back. */
static inline void skiff_ring_advance(struct skiff_ring *ring, uint32_t index)
{
	ring->index = index;
	store_release(&ring->header->client_index, index);
}

static inline bool skiff_is_dead(const struct skiff_context *context)
{
	return unlikely(load_acquire(&context->page->dead));
}

/* How a verb that returns an object fails. */
static inline void *skiff_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* How a verb that destroys an object ends. */
static inline int skiff_free_unless(int err, void *object)
{
	if (!err)
		free(object);
	return err;
}

/* context.c */
struct verbs_context *skiff_alloc_context(struct ibv_device *device, int fd, void *data);
struct verbs_context *skiff_import_context(struct ibv_device *device, int fd);

/* arena.c */
int skiff_mapping_reserve(struct skiff_context *context, struct skiff_mapping *mapping,
			  size_t size);
int skiff_mapping_fill(struct skiff_context *context, const struct skiff_mapping *mapping,
		       uint64_t offset, size_t size);
int skiff_map(struct skiff_context *context, struct skiff_mapping *mapping, uint64_t offset,
	      size_t size);
void skiff_unmap(struct skiff_context *context, struct skiff_mapping *mapping);
void skiff_arenas_free(struct skiff_arenas *arenas);

static inline void skiff_mapping_swap(struct skiff_mapping *a, struct skiff_mapping *b)
{
	struct skiff_mapping old = *a;

	*a = *b;
	*b = old;
}

/* memory.c */
void *skiff_alloc(size_t size);
void skiff_ring_attach(struct skiff_ring *ring, const struct skiff_mapping *mapping,
		       const struct skiff_ring_layout *layout);
int skiff_ring_map(struct skiff_context *context, struct skiff_ring *ring,
		   struct skiff_mapping *mapping, const struct skiff_ring_layout *layout);
int skiff_ring_reserve(struct skiff_context *context, const struct skiff_ring *ring,
		       struct skiff_mapping *successor, uint32_t entries);
int skiff_ring_follow(struct skiff_context *context, struct skiff_ring *ring,
		      const struct skiff_mapping *successor);

/* queue.c */
int skiff_queue_table_init(struct skiff_queue_table *table);
void skiff_queue_table_free(struct skiff_queue_table *table);
struct skiff_queue *skiff_queue_new(struct skiff_context *context, struct ibv_cq *cq);
void skiff_queue_free(struct skiff_context *context, struct skiff_queue *queue);

/* backlog.c */
void skiff_backlog_remove(struct skiff_cq *cq, struct skiff_backlog_entry *entry);
void skiff_queue_drop_completions(struct skiff_queue *queue);
void skiff_queue_disown_completions(struct skiff_queue *queue);

/* multicast.c */
void skiff_set_multicast_ops(struct verbs_context_ops *ops);
void skiff_attachments_free(struct skiff_qp *qp);

/* domain.c */
void skiff_set_domain_ops(struct verbs_context_ops *ops);
void skiff_domain_get(struct ibv_pd *pd);
void skiff_domain_put(struct ibv_pd *pd);
void skiff_domain_release(struct ibv_pd *pd);
int skiff_leave_domain(int err, struct ibv_pd *pd, void *object);

static inline bool skiff_domain_needs_locks(struct ibv_pd *pd)
{
	return !pd || !to_pd(pd)->td;
}

/* mr.c */
void skiff_set_mr_ops(struct verbs_context_ops *ops);

/* dm.c */
void skiff_set_dm_ops(struct verbs_context_ops *ops);

/* import.c */
void skiff_set_import_ops(struct verbs_context_ops *ops);

/* cq.c */
void skiff_set_cq_ops(struct verbs_context_ops *ops);

/* poll.c */
int skiff_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc);
void skiff_set_poll_ops(struct ibv_cq_ex *cq, bool timestamps);
bool skiff_cq_is_ready(struct skiff_cq *cq, bool watch);

/* srq.c */
void skiff_set_srq_ops(struct verbs_context_ops *ops);

/* xrc.c */
struct ibv_qp *skiff_create_xrc_receiver(struct ibv_context *context,
					 struct ibv_qp_init_attr_ex *attr);
void skiff_set_xrc_ops(struct verbs_context_ops *ops);

/* tags.c */
int skiff_post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad);

/* cntr.c */
void skiff_set_cntr_ops(struct verbs_context_ops *ops);

/* qp.c */
void skiff_set_qp_ops(struct verbs_context_ops *ops);

/* recv.c */
int skiff_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int skiff_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* send.c */
int skiff_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
void skiff_build_loose(struct skiff_qp *qp, struct skiff_batch *batch, struct skiff_send_wqe *wqe,
		       const struct ibv_send_wr *wr);
int skiff_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* wr.c */
void skiff_set_wr_ops(struct ibv_qp_ex *qp);

#endif
