// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The provider's end of the tag ring, whose rules are in docs/ring-abi.md. */

#include "fabric.h"

int tags_open(struct ep *ep)
{
	struct tags *tags = &ep->tags;
	struct skiff_ring_layout layout;
	int err = call_device(ep->domain, TAG_RING, SRQ_OPEN_TAG_RING, attr_queue(ep->srq),
			      skiff_attr_out(SKIFF_ATTR_RESPONSE, &layout, sizeof(layout)));

	for (tags->free_count = 0; tags->free_count < DEVICE_TAGS; tags->free_count++)
		tags->free_handles[tags->free_count] = DEVICE_TAGS - 1 - tags->free_count;
	return err ?: -skiff_ring_map(ep->domain->client, &tags->ring, &tags->mapping, &layout);
}

static noinline int drain(struct ep *ep)
{
	return call_device(ep->domain, TAG_RING, SRQ_DRAIN_TAG_RING, attr_queue(ep->srq));
}

/* A DEL cannot wait, so the ring keeps room for one for each tag, and for a new tag's too. */
static bool has_spare(const struct tags *tags)
{
	uint32_t used = tags->ring.index - load_acquire(&tags->ring.header->device_index);

	return used + (DEVICE_TAGS - tags->free_count) + 2 <= tags->ring.mask + 1;
}

static bool make_spare(struct ep *ep)
{
	return likely(has_spare(&ep->tags)) || (!drain(ep) && has_spare(&ep->tags));
}

static uint32_t kind_of(const struct op *op)
{
	return space_of(op->entry.flags) << 1 | !!op->peer;
}

/* Returns mask_count if no tag in the device has the receive's mask. */
static uint32_t mask_index(const struct tags *tags, const struct op *op)
{
	uint32_t index = 0, kind = kind_of(op);

	while (index < tags->mask_count &&
	       (tags->masks[index].mask != op->mask || tags->masks[index].kind != kind))
		index++;
	return index;
}

static void write_add(struct tags *tags, const struct op *op)
{
	struct skiff_tag_entry *entry = skiff_ring_entry(&tags->ring, tags->ring.index);

	entry->wr_id = (uintptr_t)op;
	entry->opcode = SKIFF_TAG_ADD;
	entry->flags = op->device_counts ? 0 : SKIFF_TAG_UNCOUNTED;
	entry->count = op->sge_count;
	entry->space = space_of(op->entry.flags);
	entry->handle = op->handle;
	entry->source = op->peer ? op->peer->address->number : 0;
	entry->tag = op->entry.tag;
	entry->mask = op->mask;
	skiff_copy_sges(entry->sge, op->sge, op->sge_count);
	skiff_ring_advance(&tags->ring, tags->ring.index + 1);
}

/* Returns false if the device has no room for it now. */
bool tag_add(struct op *op)
{
	struct tags *tags = &op->ep->tags;
	uint32_t index = mask_index(tags, op);

	if (unlikely(!tags->free_count || index == DEVICE_MASKS || !make_spare(op->ep)))
		return false;
	if (index == tags->mask_count) {
		tags->mask_count++;
		tags->masks[index].mask = op->mask;
		tags->masks[index].kind = kind_of(op);
		tags->masks[index].users = 0;
	}
	tags->masks[index].users++;
	op->handle = tags->free_handles[--tags->free_count];
	op->order = tags->next_order++;
	op->tag_state = TAG_ADDED;
	op->device_counts = op->cntr == op->ep->cntrs[RECEIVES] && !op->work_cntr;
	tags->ops[op->handle] = op;
	write_add(tags, op);
	return true;
}

/* For a tag that the device has used or deleted, or will delete before it takes another entry. */
void tag_release(struct op *op)
{
	struct tags *tags = &op->ep->tags;
	uint32_t index = mask_index(tags, op);

	if (!--tags->masks[index].users)
		tags->masks[index] = tags->masks[--tags->mask_count];
	tags->ops[op->handle] = NULL;
	tags->free_handles[tags->free_count++] = op->handle;
	op->tag_state = TAG_NONE;
}

static void write_del(struct op *op, uint8_t flags)
{
	struct skiff_ring *ring = &op->ep->tags.ring;
	struct skiff_tag_entry *entry = skiff_ring_entry(ring, ring->index);

	entry->wr_id = op->order << 32 | op->handle;
	entry->opcode = SKIFF_TAG_DEL;
	entry->flags = flags;
	entry->handle = op->handle;
	skiff_ring_advance(ring, ring->index + 1);
}

/* For a tag that the device is known not to use meanwhile. */
void tag_delete(struct op *op)
{
	if (op->tag_state != TAG_CANCELLED)
		write_del(op, 0);
	tag_release(op);
}

/*
 * A DEL may lie behind an ADD that waits for a rendezvous to give the device its tag back. Nothing
 * says when that has happened, so the thread calls this until the ring is empty.
 */
void tags_push_cancels(struct ep *ep)
{
	const struct skiff_ring *ring = &ep->tags.ring;

	ep->tags.is_cancelling = !drain(ep) &&
				 load_acquire(&ring->header->device_index) != ring->index;
}

/* A completion says whether the DEL came in time. */
void tag_cancel(struct op *op)
{
	write_del(op, SKIFF_TAG_SIGNALED);
	op->tag_state = TAG_CANCELLED;
	tags_push_cancels(op->ep);
	if (op->ep->tags.is_cancelling)
		thread_wake(op->ep->domain);
}

void tags_count_unexpected(struct ep *ep)
{
	/* Pairs with the device's acquire, so that it sees the DEL that the message has led to. */
	store_release(&ep->tags.ring.header->unexpected, ++ep->tags.unexpected);
}

struct op *tag_owner(const struct ep *ep, uint32_t handle)
{
	return ep->tags.ops[handle % DEVICE_TAGS];
}

/* Returns the latest order that has these low bits. */
uint64_t tag_order(const struct ep *ep, uint32_t low_bits)
{
	return ep->tags.next_order - (uint32_t)(ep->tags.next_order - low_bits);
}
