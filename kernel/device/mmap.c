// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory that a process maps. A mapping holds references to the pages, so it stays valid when the
 * object or the device goes. An offset is good for one mapping each time that it is offered, and is
 * then closed: the core searches its open offsets linearly, so there must be few.
 */

#include <linux/vmalloc.h>

#include "device/device.h"

/* An open offset. The core counts references to it, so it may outlive the memory. */
struct skiff_mmap_entry {
	struct rdma_user_mmap_entry rdma;
	/* Under the context's mmap_lock. */
	struct skiff_shared *memory; /* NULL once it is closed */
	u64 offers; /* how many more mappings it allows */
};

#define to_entry(entry) container_of(entry, struct skiff_mmap_entry, rdma)

/* The client chooses the size, so its cgroup pays and a failure is not worth a warning. */
#define SHARED_FLAGS (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)

/* Its mmap entry will point back to @memory, so only skiff_shared_swap() may move that. */
int skiff_shared_alloc(struct skiff_shared *memory, size_t size)
{
	memory->size = PAGE_ALIGN(size);
	if (memory->size == PAGE_SIZE)
		memory->addr = (void *)__get_free_page(SHARED_FLAGS);
	else
		memory->addr = __vmalloc(memory->size, SHARED_FLAGS | __GFP_RETRY_MAYFAIL);
	return memory->addr ? 0 : -ENOMEM;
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
int skiff_shared_offer(struct skiff_context *context, struct skiff_shared *memory, u64 *mmap_offset)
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

/* @memory may be zeroed and never have been allocated. @context is NULL for a kernel client. */
void skiff_shared_free(struct skiff_context *context, struct skiff_shared *memory)
{
	if (context) {
		mutex_lock(&context->mmap_lock);
		close_entry(memory);
		mutex_unlock(&context->mmap_lock);
	}
	if (is_vmalloc_addr(memory->addr))
		vfree(memory->addr);
	else
		free_page((unsigned long)memory->addr);
}

void skiff_shared_swap(struct skiff_context *context, struct skiff_shared *a,
		       struct skiff_shared *b)
{
	mutex_lock(&context->mmap_lock);
	swap(*a, *b);
	if (a->entry)
		a->entry->memory = a;
	if (b->entry)
		b->entry->memory = b;
	mutex_unlock(&context->mmap_lock);
}

static int insert_pages(struct skiff_shared *memory, struct vm_area_struct *vma,
			unsigned long start, u64 size)
{
	if (!memory || size != memory->size || size > vma->vm_end - start)
		return -EINVAL;

	for (size_t offset = 0; offset < size; offset += PAGE_SIZE) {
		void *addr = memory->addr + offset;
		struct page *page = is_vmalloc_addr(addr) ? vmalloc_to_page(addr) :
							    virt_to_page(addr);
		int err = vm_insert_page(vma, start + offset, page);

		if (err)
			return err;
	}
	if (!--memory->entry->offers)
		close_entry(memory);
	return 0;
}

/* Maps the memory that is offered at @pgoff at the address @start, which lies in @vma. */
int skiff_shared_map(struct skiff_context *context, unsigned long pgoff, struct vm_area_struct *vma,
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

void skiff_mmap_free(struct rdma_user_mmap_entry *entry)
{
	kfree(to_entry(entry));
}
