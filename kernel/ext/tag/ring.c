// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The tag ring, through which a client adds and deletes tags with no system call. Nothing depends
 * on a tag until a message needs it, so the entries stay in the ring until then. The tags come from
 * a pool, because that is in a softirq. docs/ring-abi.md has the rules.
 */

#include <linux/nospec.h>

#include "admin/method.h"
#include "ext/tag/tag.h"

/* A matched rendezvous keeps its tag until its FIN has been sent, so the pool has some to spare. */
#define SPARE_TAGS 64
#define TAG_BYTES (sizeof(struct skiff_tag) + SKIFF_TAG_DATA_BYTES)

/* The SRQ's lock guards @next, and the taking of tags from @pool. */
struct skiff_tag_ring {
	struct skiff_ring ring;
	u32 next; /* the entry to take next */
	struct llist_head pool;
	void *tags; /* the memory of the pool */
	struct skiff_shared memory;
};

/* Returns -EAGAIN if the tag has to wait for room, and -EINVAL if it is malformed. */
static int add_tag(struct skiff_tags *tags, const struct skiff_tag_entry *entry, u32 handle,
		   u8 flags)
{
	u8 count = READ_ONCE(entry->count), space = READ_ONCE(entry->space);
	struct hlist_head *by_handle = &tags->buckets[handle].by_handle;
	u32 source = READ_ONCE(entry->source);
	struct llist_node *node;
	struct skiff_tag *tag;

	if ((flags & ~SKIFF_TAG_UNCOUNTED) || count > SKIFF_MAX_TAG_SGE ||
	    space >= SKIFF_TAG_SPACES || source > SKIFF_MAX_TAG_SOURCE ||
	    READ_ONCE(entry->reserved) || !hlist_empty(by_handle))
		return -EINVAL;
	node = llist_del_first(&tags->ring->pool);
	if (!node)
		return -EAGAIN;

	tag = container_of(node, struct skiff_tag, in_pool);
	tag->mask = READ_ONCE(entry->mask);
	tag->value = READ_ONCE(entry->tag) & tag->mask;
	tag->scope = skiff_scope(space, source);
	tag->handle = handle;
	tag->uncounted = flags;
	tag->wqe.request.wr_id = READ_ONCE(entry->wr_id);
	tag->wqe.request.num_sge = count;
	for (u32 i = 0; i < count; i++)
		tag->wqe.request.sge[i] = skiff_read_sge(&entry->sge[i]);
	if (!skiff_tags_link(tags, tag, by_handle))
		return 0;
	/* Each tag has a handle of its own, so it is the masks that have run out. */
	skiff_tag_free(tag);
	return -EINVAL;
}

/* Returns -ENOENT if a message has used the tag. */
static int delete_tag(struct skiff_tags *tags, u32 handle)
{
	struct hlist_node *node = tags->buckets[handle].by_handle.first;
	struct skiff_tag *tag;

	if (!node)
		return -ENOENT;
	tag = container_of(node, struct skiff_tag, by_handle);
	skiff_tags_unlink(tags, tag);
	skiff_tag_free(tag);
	return 0;
}

static noinline void report_entry(struct skiff_srq *srq, const struct skiff_tag_entry *entry,
				  u8 opcode, int err)
{
	struct skiff_recv_wc wc = { .opcode = opcode == SKIFF_TAG_DEL ? SKIFF_WC_TAG_DEL :
									SKIFF_WC_TAG_ADD };

	if (err)
		wc.status = err == -ENOENT ? SKIFF_WC_TAG_ERR : IB_WC_LOC_QP_OP_ERR;
	skiff_srq_report(srq, NULL, READ_ONCE(entry->wr_id), &wc, NULL);
}

/* Returns false if the entry has to stay in the ring for now. */
static bool take_entry(struct skiff_srq *srq, const struct skiff_tag_entry *entry)
{
	u8 opcode = READ_ONCE(entry->opcode), flags = READ_ONCE(entry->flags);
	u32 handle = READ_ONCE(entry->handle);
	int err = -EINVAL;

	if (handle < srq->tags->capacity) {
		handle = array_index_nospec(handle, srq->tags->capacity);
		if (opcode == SKIFF_TAG_ADD)
			err = add_tag(srq->tags, entry, handle, flags);
		else if (opcode == SKIFF_TAG_DEL && !(flags & ~SKIFF_TAG_SIGNALED))
			err = delete_tag(srq->tags, handle);
	}
	if (err == -EAGAIN)
		return false;
	if (err == -EINVAL || (flags & SKIFF_TAG_SIGNALED))
		report_entry(srq, entry, opcode, err);
	return true;
}

/* Takes the entries, and charges any @run for them. Returns -EIO if the index is impossible. */
int skiff_tag_ring_drain(struct skiff_srq *srq, struct skiff_run *run)
{
	struct skiff_tag_ring *ring = srq->tags->ring;
	/*
	 * The count holds only once the DELs that came before it have been taken, so it is first.
	 */
	u32 unexpected = skiff_ring_unexpected(&ring->ring);
	u32 end = skiff_ring_client_index(&ring->ring);

	lockdep_assert_held(&srq->lock);
	if (end - ring->next > skiff_ring_depth(&ring->ring))
		return -EIO;
	if (run)
		run->drained += end - ring->next;
	if (run && run->request_budget > 0)
		run->request_budget -= (end - ring->next) * (srq->tags->mask_count + 1) *
				       SKIFF_STEP_COST;
	while (ring->next != end && take_entry(srq, skiff_ring_entry(&ring->ring, ring->next)))
		ring->next++;
	skiff_ring_consume(&ring->ring, ring->next);
	if (ring->next == end) {
		srq->tags->acknowledged = unexpected;
		skiff_tags_check_sync(srq->tags);
	}
	return 0;
}

/* @ring may be NULL, or only partly made. */
void skiff_tag_ring_free(struct skiff_srq *srq, struct skiff_tag_ring *ring)
{
	if (!ring)
		return;
	skiff_shared_free(srq->context, &ring->memory);
	kvfree(ring->tags);
	kfree(ring);
}

static int make_pool(struct skiff_tag_ring *ring, u32 count)
{
	ring->tags = kvzalloc(count * TAG_BYTES, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!ring->tags)
		return -ENOMEM;
	for (u32 i = 0; i < count; i++) {
		struct skiff_tag *tag = ring->tags + i * TAG_BYTES;

		tag->pool = &ring->pool;
		skiff_tag_free(tag);
	}
	return 0;
}

static int UVERBS_HANDLER(SKIFF_METHOD_SRQ_OPEN_TAG_RING)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_srq *srq = to_skiff_srq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	struct skiff_tags *tags = srq->tags;
	struct skiff_ring_layout layout;
	struct skiff_tag_ring *ring;
	int err;

	if (!tags || tags->capacity > SKIFF_MAX_RING_TAGS)
		return -EINVAL;
	if (tags->ring || tags->next_order || atomic_read(&srq->ib.usecnt))
		return -EBUSY;
	ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (!ring)
		return -ENOMEM;
	/* There is room to add each tag, and to delete it. */
	skiff_ring_shape(&ring->ring, 2 * tags->capacity, sizeof(struct skiff_tag_entry));
	err = make_pool(ring, tags->capacity + SPARE_TAGS);
	err = err ?: skiff_ring_create(srq->context, &ring->ring, &ring->memory, 0, &layout);
	err = err ?: uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &layout, sizeof(layout));
	if (err)
		skiff_tag_ring_free(srq, ring);
	else
		tags->ring = ring;
	return err;
}

/* Write access keeps out the other methods, and the creation of QPs. */
DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_SRQ_OPEN_TAG_RING,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_SRQ, WRITE),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, struct skiff_ring_layout));

static int UVERBS_HANDLER(SKIFF_METHOD_SRQ_DRAIN_TAG_RING)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_srq *srq = to_skiff_srq(uverbs_attr_get_obj(attrs, SKIFF_ATTR_QUEUE));
	int err;

	if (!srq->tags || !srq->tags->ring)
		return -EINVAL;
	spin_lock_bh(&srq->lock);
	err = skiff_tag_ring_drain(srq, NULL);
	spin_unlock_bh(&srq->lock);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_SRQ_DRAIN_TAG_RING,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_SRQ, READ));

static int UVERBS_HANDLER(SKIFF_METHOD_QP_SET_TAG_SOURCE)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	u32 source;
	int err = uverbs_copy_from(&source, attrs, SKIFF_ATTR_REQUEST);

	if (err)
		return err;
	if (!qp || source > SKIFF_MAX_TAG_SOURCE)
		return -EINVAL;
	skiff_link_lock(&qp->link);
	qp->tag_source = source;
	skiff_link_unlock(&qp->link);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_QP_SET_TAG_SOURCE,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, READ),
			    SKIFF_READS(SKIFF_ATTR_REQUEST, u32));

static int UVERBS_HANDLER(SKIFF_METHOD_QP_IS_RECEIVING)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_qp *qp = skiff_method_qp(attrs);
	u32 receiving;

	if (!qp)
		return -EINVAL;
	skiff_link_lock(&qp->link);
	receiving = skiff_responder_holds_recv(&qp->link.transport);
	skiff_link_unlock(&qp->link);
	return uverbs_copy_to(attrs, SKIFF_ATTR_RESPONSE, &receiving, sizeof(receiving));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_QP_IS_RECEIVING,
			    SKIFF_TAKES(SKIFF_ATTR_QUEUE, UVERBS_OBJECT_QP, READ),
			    SKIFF_WRITES(SKIFF_ATTR_RESPONSE, u32));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_TAG_RING, &UVERBS_METHOD(SKIFF_METHOD_SRQ_OPEN_TAG_RING),
			      &UVERBS_METHOD(SKIFF_METHOD_SRQ_DRAIN_TAG_RING),
			      &UVERBS_METHOD(SKIFF_METHOD_QP_SET_TAG_SOURCE),
			      &UVERBS_METHOD(SKIFF_METHOD_QP_IS_RECEIVING));
SKIFF_DEFINE_METHODS(skiff_tag_ring_methods, SKIFF_OBJECT_TAG_RING);
