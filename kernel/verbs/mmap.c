// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory that a process maps. It gets counted pages, which stay as they are when the device goes.
 * An offset works once for each time that it is given out: the core searches its open offsets in a
 * line, so few may stay open.
 */

#include <linux/vmalloc.h>

#include "verbs/verbs.h"

struct skiff_mmap_entry {
	struct rdma_user_mmap_entry rdma;
	/* Under the context's mmap_lock. */
	struct skiff_shared *memory; /* NULL once it is closed */
	u64 offers;
};

static struct skiff_mmap_entry *to_entry(struct rdma_user_mmap_entry *entry)
{
	return container_of(entry, struct skiff_mmap_entry, rdma);
}

static void close_entry(struct skiff_shared *memory)
{
	if (!memory->entry)
		return;
	memory->entry->memory = NULL;
	rdma_user_mmap_entry_remove(&memory->entry->rdma);
	memory->entry = NULL;
}

static int open_entry(struct skiff_context *context, struct skiff_shared *memory)
{
	struct skiff_mmap_entry *entry = kzalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	int err;

	if (!entry)
		return -ENOMEM;
	/* One page of offsets is enough to name it, whatever its size. */
	err = rdma_user_mmap_entry_insert(&context->ib, &entry->rdma, PAGE_SIZE);
	if (err) {
		kfree(entry);
	} else {
		entry->memory = memory;
		memory->entry = entry;
	}
	return err;
}

/* Allows one more mapping. Processes that share a context may ask at once, and share the offset. */
int skiff_memory_offer(struct skiff_context *context, struct skiff_shared *memory, u64 *mmap_offset)
{
	int err;

	mutex_lock(&context->mmap_lock);
	err = memory->entry ? 0 : open_entry(context, memory);
	if (!err) {
		memory->entry->offers++;
		*mmap_offset = rdma_user_mmap_get_offset(&memory->entry->rdma);
	}
	mutex_unlock(&context->mmap_lock);
	return err;
}

/* @context is NULL for a kernel client. @memory must stay where it is, but for a swap. */
int skiff_memory_create(struct skiff_context *context, struct skiff_shared *memory, size_t size,
			u64 *mmap_offset)
{
	int err = skiff_shared_alloc(memory, size);

	*mmap_offset = 0;
	if (err || !context)
		return err;
	err = skiff_memory_offer(context, memory, mmap_offset);
	if (err)
		skiff_memory_destroy(NULL, memory);
	return err;
}

/* It may never have been created. */
void skiff_memory_destroy(struct skiff_context *context, struct skiff_shared *memory)
{
	if (context) {
		mutex_lock(&context->mmap_lock);
		close_entry(memory);
		mutex_unlock(&context->mmap_lock);
	}
	skiff_shared_free(memory);
	memory->addr = NULL;
}

void skiff_memory_swap(struct skiff_context *context, struct skiff_shared *a,
		       struct skiff_shared *b)
{
	if (context)
		mutex_lock(&context->mmap_lock);
	swap(*a, *b);
	if (a->entry)
		a->entry->memory = a;
	if (b->entry)
		b->entry->memory = b;
	if (context)
		mutex_unlock(&context->mmap_lock);
}

void skiff_ring_place(struct skiff_ring *ring, const struct skiff_shared *memory, u32 offset,
		      u64 mmap_offset, struct skiff_ring_layout *layout)
{
	ring->header = memory->addr + offset;
	*layout = (struct skiff_ring_layout){
		.mmap_offset = mmap_offset,
		.mmap_size = memory->size,
		.offset = offset,
		.depth = skiff_ring_depth(ring),
		.stride = ring->stride,
	};
}

/* Gives a ring that has its shape a memory of its own. */
int skiff_ring_create(struct skiff_context *context, struct skiff_ring *ring,
		      struct skiff_shared *memory, struct skiff_ring_layout *layout)
{
	u64 mmap_offset;
	int err = skiff_memory_create(context, memory, skiff_ring_bytes(ring), &mmap_offset);

	if (!err)
		skiff_ring_place(ring, memory, 0, mmap_offset, layout);
	return err;
}

static int insert_pages(struct skiff_shared *memory, struct vm_area_struct *vma,
			unsigned long start, u64 size)
{
	if (!memory || size != memory->size || size > vma->vm_end - start)
		return -EINVAL;

	for (size_t offset = 0; offset < size; offset += PAGE_SIZE) {
		void *addr = memory->addr + offset;
		int err = vm_insert_page(vma, start + offset,
					 is_vmalloc_addr(addr) ? vmalloc_to_page(addr) :
								 virt_to_page(addr));

		if (err)
			return err;
	}
	if (!--memory->entry->offers)
		close_entry(memory);
	return 0;
}

/* Puts the memory that is offered at @pgoff into @vma, which holds @start. */
static int map_offer(struct skiff_context *context, unsigned long pgoff, struct vm_area_struct *vma,
		     unsigned long start, u64 size)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get_pgoff(&context->ib, pgoff);
	int err;

	if (!entry)
		return -EINVAL;
	mutex_lock(&context->mmap_lock);
	err = insert_pages(to_entry(entry)->memory, vma, start, size);
	mutex_unlock(&context->mmap_lock);
	rdma_user_mmap_entry_put(entry);
	return err;
}

int skiff_mmap(struct ib_ucontext *ib, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND);
	return map_offer(to_skiff_context(ib), vma->vm_pgoff, vma, vma->vm_start,
			 vma->vm_end - vma->vm_start);
}

/* After a failure some of the pages may be in the arena, and the offer stands. */
int skiff_memory_insert(struct skiff_context *context, const struct skiff_insert *request)
{
	struct vm_area_struct *vma;
	int err = -EINVAL;

	if (!PAGE_ALIGNED(request->mmap_offset | request->addr))
		return -EINVAL;
	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, request->addr);
	if (vma && skiff_is_arena(vma))
		err = map_offer(context, request->mmap_offset >> PAGE_SHIFT, vma, request->addr,
				request->mmap_size);
	mmap_read_unlock(current->mm);
	return err;
}

void skiff_mmap_free(struct rdma_user_mmap_entry *entry)
{
	kfree(to_entry(entry));
}
