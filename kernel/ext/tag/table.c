// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The table of an SRQ's posted tags, and the method by which a program changes it.
 *
 * Tags are hashed by value, mask and scope, so a match costs one lookup for each mask that is in
 * use. Of the tags that are alike in those only the oldest is hashed, and the rest queue behind it.
 *
 * The newest tag is hashed only when another follows it. A program that waits for a message has
 * often just posted its tag, and that one then costs only a comparison.
 */

#include <linux/jhash.h>

#include "admin/method.h"
#include "ext/tag/tag.h"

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

void skiff_tags_destroy(struct skiff_srq *srq)
{
	struct skiff_tags *tags = srq->tags;
	struct hlist_node *next;
	struct skiff_tag *tag;

	if (!tags)
		return;
	for (u32 i = 0; i <= tags->bucket_mask; i++) {
		hlist_for_each_entry_safe(tag, next, &tags->buckets[i].by_handle, by_handle)
			skiff_tag_free(tag);
		cond_resched();
	}
	skiff_tag_ring_free(srq, tags->ring);
	kvfree(tags);
}

static struct hlist_head *value_bucket(struct skiff_tags *tags, u64 value, u64 mask, u32 scope)
{
	u32 hash =
		jhash_3words(value, value >> 32, hash_64(mask ^ (u64)scope << 20, 32), tags->seed);

	return &tags->buckets[hash & tags->bucket_mask].by_value;
}

static struct hlist_head *handle_bucket(struct skiff_tags *tags, u32 handle)
{
	return &tags->buckets[jhash_1word(handle, tags->seed) & tags->bucket_mask].by_handle;
}

static struct skiff_tag *find_oldest(struct hlist_head *bucket, u64 value, u64 mask, u32 scope)
{
	struct skiff_tag *tag;

	hlist_for_each_entry(tag, bucket, by_value)
		if (tag->value == value && tag->mask == mask && tag->scope == scope)
			return tag;
	return NULL;
}

static struct skiff_tag *find_handle(struct skiff_tags *tags, u32 handle)
{
	struct skiff_tag *tag;

	hlist_for_each_entry(tag, handle_bucket(tags, handle), by_handle)
		if (tag->handle == handle)
			return tag;
	return NULL;
}

/*
 * Returns the index of the tag's mask among those in use, or mask_count if it is not one of them.
 */
static u32 mask_index(const struct skiff_tags *tags, const struct skiff_tag *tag)
{
	bool directed = skiff_scope_source(tag->scope);
	u8 space = skiff_scope_space(tag->scope);
	u32 index = 0;

	while (index < tags->mask_count &&
	       (tags->masks[index].mask != tag->mask || tags->masks[index].space != space ||
		tags->masks[index].directed != directed))
		index++;
	return index;
}

/* There must be room for its mask. */
static noinline void hash_tag(struct skiff_tags *tags, struct skiff_tag *tag)
{
	struct hlist_head *bucket = value_bucket(tags, tag->value, tag->mask, tag->scope);
	struct skiff_tag *oldest = find_oldest(bucket, tag->value, tag->mask, tag->scope);
	u32 index = mask_index(tags, tag);

	if (index == tags->mask_count) {
		tags->mask_count++;
		tags->masks[index].mask = tag->mask;
		tags->masks[index].space = skiff_scope_space(tag->scope);
		tags->masks[index].directed = skiff_scope_source(tag->scope);
		tags->masks[index].users = 0;
	}
	tags->masks[index].users++;
	INIT_LIST_HEAD(&tag->alike);
	INIT_HLIST_NODE(&tag->by_value);
	if (oldest)
		list_add_tail(&tag->alike, &oldest->alike);
	else
		hlist_add_head(&tag->by_value, bucket);
}

static noinline void unhash_tag(struct skiff_tags *tags, struct skiff_tag *tag)
{
	u32 index = mask_index(tags, tag);

	if (!--tags->masks[index].users)
		tags->masks[index] = tags->masks[--tags->mask_count];
	if (!hlist_unhashed(&tag->by_value)) {
		if (!list_empty(&tag->alike))
			hlist_add_before(&list_next_entry(tag, alike)->by_value, &tag->by_value);
		hlist_del(&tag->by_value);
	}
	list_del(&tag->alike);
}

/* Adds a tag that has its value, mask, scope and handle. It goes into @by_handle too. */
int skiff_tags_link(struct skiff_tags *tags, struct skiff_tag *tag, struct hlist_head *by_handle)
{
	if (tags->newest)
		hash_tag(tags, tags->newest);
	tags->newest = NULL;
	if (tags->count == tags->capacity || (tags->mask_count == SKIFF_MAX_TAG_MASKS &&
					      mask_index(tags, tag) == SKIFF_MAX_TAG_MASKS))
		return -ENOMEM;
	tags->newest = tag;
	tags->count++;
	tag->order = tags->next_order++;
	hlist_add_head(&tag->by_handle, by_handle);
	return 0;
}

void skiff_tags_unlink(struct skiff_tags *tags, struct skiff_tag *tag)
{
	tags->count--;
	hlist_del(&tag->by_handle);
	if (tag == tags->newest)
		tags->newest = NULL;
	else
		unhash_tag(tags, tag);
}

static struct skiff_tag *find_newest(const struct skiff_tags *tags, u64 value, u32 scope)
{
	struct skiff_tag *tag = tags->newest;

	if (!tag || tag->order >= tags->matching_before || (value & tag->mask) != tag->value)
		return NULL;
	return tag->scope == scope || tag->scope == skiff_scope(skiff_scope_space(scope), 0) ? tag :
											       NULL;
}

static noinline struct skiff_tag *find_any(struct skiff_tags *tags, u64 value, u32 scope,
					   int *budget)
{
	u8 space = skiff_scope_space(scope);
	u64 before = tags->matching_before;
	struct skiff_tag *best = NULL;

	if (*budget > 0)
		*budget -= tags->mask_count * SKIFF_STEP_COST;
	for (u32 i = 0; i < tags->mask_count; i++) {
		u32 wanted = tags->masks[i].directed ? scope : skiff_scope(space, 0);
		u64 mask = tags->masks[i].mask;
		struct skiff_tag *tag;

		if (tags->masks[i].space != space)
			continue;
		tag = find_oldest(value_bucket(tags, value & mask, mask, wanted), value & mask,
				  mask, wanted);
		if (tag && tag->order < before) {
			best = tag;
			before = tag->order;
		}
	}
	return best ?: find_newest(tags, value, scope);
}

/* Returns the oldest tag that matches a message of @scope, or NULL. It charges @budget. */
struct skiff_tag *skiff_tags_find(struct skiff_tags *tags, u64 value, u32 scope, int *budget)
{
	return tags->mask_count ? find_any(tags, value, scope, budget) :
				  find_newest(tags, value, scope);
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
	if (!skiff_tags_check_sync(srq->tags))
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
	tag->value = op->tag & op->mask;
	tag->mask = op->mask;
	tag->wqe.request.wr_id = op->recv_wr_id;
	tag->wqe.request.num_sge = op->count;
	memcpy(tag->wqe.request.sge, op->sge, op->count * sizeof(*op->sge));

	spin_lock_bh(&srq->lock);
	while (find_handle(srq->tags, srq->tags->next_order))
		srq->tags->next_order++;
	tag->handle = srq->tags->next_order;
	*handle = tag->handle;
	err = skiff_tags_link(srq->tags, tag, handle_bucket(srq->tags, tag->handle));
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
		skiff_tags_unlink(srq->tags, tag);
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
	if (!srq->tags || srq->tags->ring || op.reserved ||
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
