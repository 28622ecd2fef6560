/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Tag matching. An SRQ of this type has a table of tags, each with a buffer, beside its ordinary
 * receives. Its QPs get their receives from a source that reads the header of each SEND and looks
 * there first. docs/toolkit.md has the behaviour.
 */
#ifndef SKIFF_EXT_TAG_TAG_H
#define SKIFF_EXT_TAG_TAG_H

#include <linux/llist.h>
#include <rdma/skiff_toolkit.h>

#include "sched/sched.h"

/* The room in a tag's request, for the SGEs of its buffer and later for the FIN message. */
#define SKIFF_TAG_DATA_BYTES SKIFF_MAX_RENDEZVOUS_HEADER
static_assert(SKIFF_MAX_TAG_SGE * sizeof(struct ib_sge) <= SKIFF_TAG_DATA_BYTES);

/* A scope is a space and a source in one word: where a message belongs, or what a tag is for. */
#define skiff_scope(space, source) ((u32)(space) << 31 | (source))
#define skiff_scope_space(scope) ((scope) >> 31)
#define skiff_scope_source(scope) ((scope)&SKIFF_MAX_TAG_SOURCE)
static_assert(SKIFF_TAG_SPACES == 2);

/* A posted tag. The SRQ's lock guards it in the table, and after a match it belongs to the QP. */
struct skiff_tag {
	union {
		/* Until it is matched. */
		struct {
			struct hlist_node by_value; /* hashed only if it is the oldest of @alike */
			struct hlist_node by_handle;
			struct list_head alike; /* those that match the same, oldest first */
			u64 value;
			u64 mask;
			u64 order; /* of posting */
			u32 scope;
			u32 handle;
		};
		struct llist_node in_pool; /* while it is unused */
		/* Afterwards: the message's header, which a rendezvous sends back as its FIN. */
		struct {
			u8 header[SKIFF_MAX_RENDEZVOUS_HEADER];
			u32 header_bytes;
		};
	};
	struct llist_head *pool; /* where it goes back to, or NULL if it was allocated */
	bool uncounted;
	/* Describes the buffer. A rendezvous posts it twice: as the READ, and then as the FIN. */
	struct skiff_internal_wqe wqe;
};

/* One slot of each of the two hash tables, which share an allocation. */
struct skiff_tag_bucket {
	struct hlist_head by_value;
	struct hlist_head by_handle;
};

/* The tags of one SRQ, under its lock. */
struct skiff_tags {
	u32 capacity;
	u32 count;
	u32 seed;
	u32 bucket_mask;
	u64 next_order;
	/*
	 * A message that matches no tag is unexpected, and the program matches it in software. A
	 * tag that the program posts before it has seen all such messages may be meant for one of
	 * them, so the device must not use it until the program's count has caught up with ours.
	 */
	u32 unexpected;
	u32 acknowledged;
	u64 matching_before; /* tags of this order and later wait until the two counts agree */
	struct skiff_tag_ring *ring; /* NULL if tags come by the method; set before there are QPs */
	struct skiff_tag *newest; /* NULL, or the one tag that is not hashed by value */
	u32 mask_count;
	struct {
		u64 mask;
		u32 users;
		u8 space;
		bool directed; /* its tags name a source */
	} masks[SKIFF_MAX_TAG_MASKS]; /* the distinct ones among the tags, but for @newest */
	struct skiff_tag_bucket buckets[];
};

/* Returns whether the program has seen every unexpected message. If so, all tags may match. */
static inline bool skiff_tags_check_sync(struct skiff_tags *tags)
{
	if (tags->unexpected != tags->acknowledged)
		return false;
	tags->matching_before = tags->next_order;
	return true;
}

static inline void skiff_tags_count_unexpected(struct skiff_tags *tags, int change)
{
	tags->unexpected += change;
	skiff_tags_check_sync(tags);
}

/* For a tag that is not in the table, or NULL. It needs no lock. */
static inline void skiff_tag_free(struct skiff_tag *tag)
{
	if (tag && tag->pool)
		llist_add(&tag->in_pool, tag->pool);
	else
		kfree(tag);
}

/* For the verbs. */
extern const struct uapi_definition skiff_tag_methods[], skiff_tag_ring_methods[];
void skiff_tags_describe(struct ib_device_attr *attr);
int skiff_tags_create(struct skiff_srq *srq, u32 capacity);
void skiff_tags_destroy(struct skiff_srq *srq);
int skiff_tags_prepare_qp(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			  struct skiff_transport_config *config);

/* table.c, under the SRQ's lock. */
int skiff_tags_link(struct skiff_tags *tags, struct skiff_tag *tag, struct hlist_head *by_handle);
void skiff_tags_unlink(struct skiff_tags *tags, struct skiff_tag *tag);
struct skiff_tag *skiff_tags_find(struct skiff_tags *tags, u64 value, u32 scope, int *budget);

/* ring.c */
int skiff_tag_ring_drain(struct skiff_srq *srq, struct skiff_run *run);
void skiff_tag_ring_free(struct skiff_srq *srq, struct skiff_tag_ring *ring);

#endif
