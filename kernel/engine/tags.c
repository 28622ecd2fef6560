// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Tags are hashed by value and mask, so a match costs one lookup for each mask that is in use.
 * Of the tags that are alike only the oldest is in the hash table, and the rest queue behind it.
 */

#include <linux/jhash.h>

#include "engine/cq.h"
#include "engine/engine.h"
#include "engine/tags.h"

struct tag {
	struct hlist_node by_value;
	struct hlist_node by_handle;
	struct list_head alike; /* a ring with no head, in posting order */
	u64 value;
	u64 mask;
	u64 order; /* its low half is the handle */
	struct skiff_errand *read;
};

struct bucket {
	struct hlist_head by_value;
	struct hlist_head by_handle;
};

/* Under the SRQ's lock. */
struct skiff_tags {
	u32 capacity;
	u32 count;
	u32 seed;
	u32 bucket_mask;
	u64 next_order;
	/* A tag must not overtake one that the program would give to a message it has not seen. */
	u32 unexpected;
	u32 acknowledged;
	u64 matching_before; /* tags of this order and later wait until those two agree */
	u32 mask_count;
	struct {
		u64 mask;
		u32 users;
	} masks[SKIFF_MAX_TAG_MASKS];
	struct bucket buckets[];
};

struct skiff_tags *skiff_tags_create(u32 capacity)
{
	u32 buckets = roundup_pow_of_two(capacity);
	struct skiff_tags *tags;

	tags = kvzalloc(struct_size(tags, buckets, buckets), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!tags)
		return NULL;
	tags->capacity = capacity;
	tags->bucket_mask = buckets - 1;
	tags->seed = get_random_u32();
	return tags;
}

static void free_tag(struct tag *tag)
{
	if (tag)
		kfree(tag->read);
	kfree(tag);
}

void skiff_tags_destroy(struct skiff_tags *tags)
{
	struct hlist_node *next;
	struct tag *tag;

	for (u32 i = 0; tags && i <= tags->bucket_mask; i++) {
		hlist_for_each_entry_safe(tag, next, &tags->buckets[i].by_handle, by_handle)
			free_tag(tag);
		cond_resched();
	}
	kvfree(tags);
}

static struct hlist_head *value_bucket(struct skiff_tags *tags, u64 value, u64 mask)
{
	u32 hash = jhash_3words(value, value >> 32, hash_64(mask, 32), tags->seed);

	return &tags->buckets[hash & tags->bucket_mask].by_value;
}

static struct hlist_head *handle_bucket(struct skiff_tags *tags, u32 handle)
{
	return &tags->buckets[jhash_1word(handle, tags->seed) & tags->bucket_mask].by_handle;
}

static struct tag *find_oldest(struct skiff_tags *tags, u64 value, u64 mask)
{
	struct tag *tag;

	hlist_for_each_entry(tag, value_bucket(tags, value, mask), by_value)
		if (tag->value == value && tag->mask == mask)
			return tag;
	return NULL;
}

static struct tag *find_handle(struct skiff_tags *tags, u32 handle)
{
	struct tag *tag;

	hlist_for_each_entry(tag, handle_bucket(tags, handle), by_handle)
		if ((u32)tag->order == handle)
			return tag;
	return NULL;
}

static u32 mask_index(const struct skiff_tags *tags, u64 mask)
{
	u32 index = 0;

	while (index < tags->mask_count && tags->masks[index].mask != mask)
		index++;
	return index;
}

static int link_tag(struct skiff_tags *tags, struct tag *tag)
{
	struct tag *oldest = find_oldest(tags, tag->value, tag->mask);
	u32 index = mask_index(tags, tag->mask);

	if (tags->count == tags->capacity || index == SKIFF_MAX_TAG_MASKS)
		return -ENOMEM;
	if (index == tags->mask_count) {
		tags->masks[tags->mask_count++].mask = tag->mask;
		tags->masks[index].users = 0;
	}
	tags->masks[index].users++;
	tags->count++;
	do {
		tag->order = tags->next_order++;
	} while (find_handle(tags, tag->order));
	hlist_add_head(&tag->by_handle, handle_bucket(tags, tag->order));
	if (oldest)
		list_add_tail(&tag->alike, &oldest->alike);
	else
		hlist_add_head(&tag->by_value, value_bucket(tags, tag->value, tag->mask));
	return 0;
}

static void unlink_tag(struct skiff_tags *tags, struct tag *tag)
{
	u32 index = mask_index(tags, tag->mask);

	if (!--tags->masks[index].users)
		tags->masks[index] = tags->masks[--tags->mask_count];
	tags->count--;
	hlist_del(&tag->by_handle);
	if (!hlist_unhashed(&tag->by_value)) {
		if (!list_empty(&tag->alike))
			hlist_add_before(&list_next_entry(tag, alike)->by_value, &tag->by_value);
		hlist_del(&tag->by_value);
	}
	list_del(&tag->alike);
}

u32 skiff_tags_lookups(const struct skiff_tags *tags)
{
	return tags->mask_count;
}

/* Takes out the oldest tag that matches, and returns its READ, which describes its buffer. */
struct skiff_errand *skiff_tags_match(struct skiff_tags *tags, u64 value)
{
	u64 before = tags->matching_before;
	struct skiff_errand *read;
	struct tag *best = NULL;

	for (u32 i = 0; i < tags->mask_count; i++) {
		struct tag *tag =
			find_oldest(tags, value & tags->masks[i].mask, tags->masks[i].mask);

		if (tag && tag->order < before) {
			best = tag;
			before = tag->order;
		}
	}
	if (!best)
		return NULL;
	unlink_tag(tags, best);
	read = best->read;
	kfree(best);
	return read;
}

static bool check_sync(struct skiff_tags *tags)
{
	if (tags->unexpected != tags->acknowledged)
		return false;
	tags->matching_before = tags->next_order;
	return true;
}

void skiff_tags_count_unexpected(struct skiff_tags *tags, int change)
{
	tags->unexpected += change;
	check_sync(tags);
}

static struct tag *new_tag(const struct skiff_tag_op *op)
{
	struct tag *tag = kzalloc(sizeof(*tag), GFP_KERNEL_ACCOUNT);

	if (tag)
		tag->read = kzalloc(SKIFF_TAG_ERRAND_BYTES, GFP_KERNEL_ACCOUNT);
	if (!tag || !tag->read) {
		kfree(tag);
		return NULL;
	}
	INIT_LIST_HEAD(&tag->alike);
	tag->value = op->tag & op->mask;
	tag->mask = op->mask;
	tag->read->wqe.wr_id = op->recv_wr_id;
	tag->read->wqe.count = op->count;
	memcpy(tag->read->wqe.sge, op->sge, op->count * sizeof(*op->sge));
	return tag;
}

/* Under the SRQ's lock, so that its completion is in order with those of matches. */
static void conclude(struct skiff_srq *srq, const struct skiff_tag_op *op, u8 status)
{
	struct skiff_completion completion = {
		.wr_id = op->wr_id,
		.opcode = SKIFF_WC_TAG_ADD + op->opcode,
		.status = status,
	};

	if (op->opcode == SKIFF_TAG_SYNC || (op->flags & SKIFF_TAG_WITH_COUNT))
		srq->tags->acknowledged = op->unexpected;
	if (!check_sync(srq->tags))
		completion.flags = SKIFF_WC_TAG_SYNC_REQ;
	if (status || (op->flags & SKIFF_TAG_SIGNALED))
		skiff_cq_push(to_skiff_cq(srq->ib.ext.cq), &completion, NULL, false);
}

/* @op has been checked. */
int skiff_tags_operate(struct skiff_srq *srq, const struct skiff_tag_op *op, u32 *handle)
{
	struct tag *tag = NULL;
	int err = 0;

	if (op->opcode == SKIFF_TAG_ADD) {
		tag = new_tag(op);
		if (!tag)
			return -ENOMEM;
	}
	spin_lock_bh(&srq->lock);
	if (op->opcode == SKIFF_TAG_ADD) {
		err = link_tag(srq->tags, tag);
		*handle = tag->order;
		if (!err)
			tag = NULL;
	} else if (op->opcode == SKIFF_TAG_DEL) {
		tag = find_handle(srq->tags, op->handle);
		if (tag)
			unlink_tag(srq->tags, tag);
	}
	if (!err)
		conclude(srq, op, op->opcode == SKIFF_TAG_DEL && !tag ? SKIFF_WC_TAG_ERR : 0);
	spin_unlock_bh(&srq->lock);
	free_tag(tag);
	return err;
}
