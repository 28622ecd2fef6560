// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The table of an SRQ's posted tags, and the method by which a program changes it.
 *
 * Tags are hashed by value and mask, so a match costs one lookup for each mask that is in use. Of
 * the tags with the same value and mask only the oldest is hashed, and the rest queue behind it.
 */

#include <linux/jhash.h>

#include "admin/method.h"
#include "ext/tag/tag.h"

/* One slot of each of the two hash tables, which share an allocation. */
struct bucket {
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
	u32 mask_count;
	struct {
		u64 mask;
		u32 users;
	} masks[SKIFF_MAX_TAG_MASKS]; /* the distinct masks of the tags */
	struct bucket buckets[];
};

void skiff_tags_describe(struct ib_device_attr *attr)
{
	attr->tm_caps.flags = IB_TM_CAP_RNDV_RC;
	attr->tm_caps.max_num_tags = SKIFF_MAX_TAGS;
	attr->tm_caps.max_ops = SKIFF_MAX_TAGS;
	attr->tm_caps.max_rndv_hdr_size = SKIFF_MAX_RENDEZVOUS_HEADER;
	attr->tm_caps.max_sge = SKIFF_MAX_TAG_SGE;
}

int skiff_tags_create(struct skiff_srq *srq, u32 capacity)
{
	struct skiff_tags *tags;
	u32 buckets;

	if (!capacity || capacity > SKIFF_MAX_TAGS)
		return skiff_refuse(srq->ib.device, -EINVAL, "max_num_tags is out of range");
	buckets = roundup_pow_of_two(capacity);
	tags = kvzalloc(struct_size(tags, buckets, buckets), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!tags)
		return -ENOMEM;
	tags->capacity = capacity;
	tags->bucket_mask = buckets - 1;
	tags->seed = get_random_u32();
	srq->tags = tags;
	return 0;
}

void skiff_tags_destroy(struct skiff_tags *tags)
{
	struct hlist_node *next;
	struct skiff_tag *tag;

	for (u32 i = 0; tags && i <= tags->bucket_mask; i++) {
		hlist_for_each_entry_safe(tag, next, &tags->buckets[i].by_handle, by_handle)
			kfree(tag);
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

static struct skiff_tag *find_oldest(struct skiff_tags *tags, u64 value, u64 mask)
{
	struct skiff_tag *tag;

	hlist_for_each_entry(tag, value_bucket(tags, value, mask), by_value)
		if (tag->value == value && tag->mask == mask)
			return tag;
	return NULL;
}

static struct skiff_tag *find_handle(struct skiff_tags *tags, u32 handle)
{
	struct skiff_tag *tag;

	hlist_for_each_entry(tag, handle_bucket(tags, handle), by_handle)
		if ((u32)tag->order == handle)
			return tag;
	return NULL;
}

/* Returns the index of @mask among those in use, or mask_count if it is not one of them. */
static u32 mask_index(const struct skiff_tags *tags, u64 mask)
{
	u32 index = 0;

	while (index < tags->mask_count && tags->masks[index].mask != mask)
		index++;
	return index;
}

static int link_tag(struct skiff_tags *tags, struct skiff_tag *tag)
{
	struct skiff_tag *oldest = find_oldest(tags, tag->value, tag->mask);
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

static void unlink_tag(struct skiff_tags *tags, struct skiff_tag *tag)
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

/* Removes and returns the oldest tag that matches, or NULL. The search is charged to @budget. */
struct skiff_tag *skiff_tags_match(struct skiff_tags *tags, u64 value, int *budget)
{
	u64 before = tags->matching_before;
	struct skiff_tag *best = NULL;

	if (*budget > 0)
		*budget -= tags->mask_count * SKIFF_STEP_COST;
	for (u32 i = 0; i < tags->mask_count; i++) {
		struct skiff_tag *tag =
			find_oldest(tags, value & tags->masks[i].mask, tags->masks[i].mask);

		if (tag && tag->order < before) {
			best = tag;
			before = tag->order;
		}
	}
	if (best)
		unlink_tag(tags, best);
	return best;
}

/* Returns whether the program has seen every unexpected message. If so, all tags may match. */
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

/*
 * Finishes an operation on the table. The SRQ's lock keeps its completion in order with those of
 * matches.
 */
static void conclude(struct skiff_srq *srq, const struct skiff_tag_op *op, u8 status)
{
	struct skiff_recv_wc wc = { .opcode = SKIFF_WC_TAG_ADD + op->opcode, .status = status };

	lockdep_assert_held(&srq->lock);
	if (op->opcode == SKIFF_TAG_SYNC || (op->flags & SKIFF_TAG_WITH_COUNT))
		srq->tags->acknowledged = op->unexpected;
	if (!check_sync(srq->tags))
		wc.flags = SKIFF_WC_TAG_SYNC_REQ;
	if (status || (op->flags & SKIFF_TAG_SIGNALED))
		skiff_srq_report(srq, NULL, op->wr_id, &wc, NULL);
}

static int add_tag(struct skiff_srq *srq, const struct skiff_tag_op *op, u32 *handle)
{
	struct skiff_tag *tag = kzalloc(sizeof(*tag) + SKIFF_TAG_DATA_BYTES, GFP_KERNEL_ACCOUNT);
	int err;

	if (!tag)
		return -ENOMEM;
	INIT_LIST_HEAD(&tag->alike);
	tag->value = op->tag & op->mask;
	tag->mask = op->mask;
	tag->wqe.request.wr_id = op->recv_wr_id;
	tag->wqe.request.num_sge = op->count;
	memcpy(tag->wqe.request.sge, op->sge, op->count * sizeof(*op->sge));

	spin_lock_bh(&srq->lock);
	err = link_tag(srq->tags, tag);
	*handle = tag->order;
	if (!err)
		conclude(srq, op, 0);
	spin_unlock_bh(&srq->lock);
	if (err)
		kfree(tag);
	return err;
}

/* A SYNC is like a DEL that names no tag. */
static void delete_or_sync(struct skiff_srq *srq, const struct skiff_tag_op *op)
{
	struct skiff_tag *tag;

	spin_lock_bh(&srq->lock);
	tag = op->opcode == SKIFF_TAG_DEL ? find_handle(srq->tags, op->handle) : NULL;
	if (tag)
		unlink_tag(srq->tags, tag);
	conclude(srq, op, op->opcode == SKIFF_TAG_DEL && !tag ? SKIFF_WC_TAG_ERR : 0);
	spin_unlock_bh(&srq->lock);
	kfree(tag);
}

static int UVERBS_HANDLER(SKIFF_METHOD_SRQ_TAG_OP)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_srq *srq = to_skiff_srq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	struct skiff_tag_op op;
	u32 handle = 0;
	int err = uverbs_copy_from(&op, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (op.opcode > SKIFF_TAG_SYNC || (op.flags & ~(SKIFF_TAG_SIGNALED | SKIFF_TAG_WITH_COUNT)))
		return -EOPNOTSUPP;
	if (!srq->tags || op.reserved ||
	    (op.opcode == SKIFF_TAG_ADD && op.count > SKIFF_MAX_TAG_SGE))
		return -EINVAL;
	if (op.opcode == SKIFF_TAG_ADD)
		err = add_tag(srq, &op, &handle);
	else
		delete_or_sync(srq, &op);
	return err ?: uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &handle, sizeof(handle));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_SRQ_TAG_OP,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_SRQ, READ),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, struct skiff_tag_op),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, u32));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_QUEUES, &UVERBS_METHOD(SKIFF_METHOD_SRQ_TAG_OP));
SKIFF_DEFINE_METHODS(skiff_tag_methods, SKIFF_OBJECT_QUEUES);
