// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/hmm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "mem/hold.h"
#include "mem/paged.h"
#include "transport/limits.h"

/* The tag of an entry. */
#define WRITABLE 1
#define FILL_BATCH 64
/* A cursor has at most 64 KiB, in up to 32 ranges. A CPU has three at once, and wastes one more. */
#define CURSOR_PAGES (SZ_64K / PAGE_SIZE + 2 * SKIFF_MAX_SGE)
#define SCRATCH_PAGES (5 * CURSOR_PAGES)

/* The block lists of this CPU's cursors, used in a hold. It goes round. */
struct scratch {
	u32 used;
	u8 *pages[SCRATCH_PAGES];
};

static struct scratch __percpu *scratches;

int skiff_paged_init(void)
{
	scratches = alloc_percpu(struct scratch);
	return scratches ? 0 : -ENOMEM;
}

void skiff_paged_exit(void)
{
	free_percpu(scratches);
}

static __always_inline u8 *usable(void *entry, bool write)
{
	if (write)
		return xa_pointer_tag(entry) == WRITABLE ? xa_untag_pointer(entry) : NULL;
	/* A walk that meets a change of the tree finds the page absent, and is made again. */
	return xa_is_internal(entry) ? NULL : xa_untag_pointer(entry);
}

static noinline bool open_rest(struct skiff_mirror *mirror, unsigned long index, bool write,
			       struct skiff_range *range)
{
	u32 count = DIV_ROUND_UP(range->length - range->run, PAGE_SIZE);
	struct scratch *scratch = this_cpu_ptr(scratches);
	XA_STATE(walk, &mirror->pages, index);
	u8 **pages;

	if (count > CURSOR_PAGES)
		return false;
	if (scratch->used + count > SCRATCH_PAGES)
		scratch->used = 0;
	pages = &scratch->pages[scratch->used];
	for (u32 i = 0; i < count; i++) {
		pages[i] = usable(xas_next(&walk), write);
		if (!pages[i])
			return false;
	}
	scratch->used += count;
	range->block = pages;
	range->block_size = PAGE_SIZE;
	return true;
}

/* In a hold. The grant covers the bytes, and there are some. Returns false if any is absent. */
bool skiff_paged_open(const struct skiff_region *region, u64 iova, u32 length, u32 access,
		      struct skiff_range *range)
{
	u64 position = skiff_grant_position(&region->grant, iova);
	XA_STATE(walk, &region->mirror->pages, position >> PAGE_SHIFT);
	bool write = skiff_access_writes(access);
	u8 *page = usable(xas_load(&walk), write);
	u32 within = offset_in_page(position);

	if (!page)
		return false;
	skiff_range_init(range, page + within, length);
	if (length <= PAGE_SIZE - within)
		return true;
	range->run = PAGE_SIZE - within;
	return open_rest(region->mirror, (position >> PAGE_SHIFT) + 1, write, range);
}

bool skiff_paged_has(const struct skiff_region *region, u64 iova, u32 length, u32 access)
{
	u64 position = skiff_grant_position(&region->grant, iova);

	for (u64 index = position >> PAGE_SHIFT; index <= (position + length - 1) >> PAGE_SHIFT;
	     index++)
		if (!usable(xa_load(&region->mirror->pages, index), skiff_access_writes(access)))
			return false;
	return true;
}

static void evict(struct skiff_mirror *mirror, unsigned long first, unsigned long last,
		  bool may_sleep)
{
	unsigned long index;
	bool any = false;
	void *entry;

	lockdep_assert_held(&mirror->eviction_lock);
	xa_for_each_range(&mirror->pages, index, entry, first, last) {
		xa_erase(&mirror->pages, index);
		/* The page table missed our writes. Nothing cleans the page until we return. */
		if (xa_pointer_tag(entry) == WRITABLE)
			set_page_dirty(virt_to_head_page(xa_untag_pointer(entry)));
		any = true;
		if (may_sleep)
			cond_resched();
	}
	if (any && may_sleep)
		skiff_holds_wait();
	else if (any)
		skiff_holds_spin();
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct skiff_mirror *mirror = container_of(notifier, struct skiff_mirror, notifier);
	unsigned long start = notifier->interval_tree.start;
	bool may_sleep = mmu_notifier_range_blockable(range);

	if (may_sleep)
		mutex_lock(&mirror->eviction_lock);
	else if (!mutex_trylock(&mirror->eviction_lock))
		return false;
	xa_lock(&mirror->pages);
	mmu_interval_set_seq(notifier, sequence);
	xa_unlock(&mirror->pages);
	evict(mirror, (max(range->start, start) - start) >> PAGE_SHIFT,
	      (range->end - 1 - start) >> PAGE_SHIFT, may_sleep);
	mutex_unlock(&mirror->eviction_lock);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

/* Of the calling process, in whole pages. */
struct skiff_mirror *skiff_mirror_create(unsigned long start, unsigned long length)
{
	struct skiff_mirror *mirror;
	int err;

	if (!IS_ENABLED(CONFIG_HMM_MIRROR))
		return ERR_PTR(-EOPNOTSUPP);
	mirror = kzalloc(sizeof(*mirror), GFP_KERNEL_ACCOUNT);
	if (!mirror)
		return ERR_PTR(-ENOMEM);
	kref_init(&mirror->references);
	mutex_init(&mirror->eviction_lock);
	xa_init_flags(&mirror->pages, XA_FLAGS_ACCOUNT);
	err = mmu_interval_notifier_insert(&mirror->notifier, current->mm, start, length,
					   &notifier_ops);
	if (err) {
		kfree(mirror);
		return ERR_PTR(err);
	}
	mirror->owner = get_current_cred();
	return mirror;
}

static void release(struct kref *references)
{
	struct skiff_mirror *mirror = container_of(references, struct skiff_mirror, references);

	/* Its pages are known to exist only for as long as the notifier does. */
	mutex_lock(&mirror->eviction_lock);
	evict(mirror, 0, ULONG_MAX, true);
	mutex_unlock(&mirror->eviction_lock);
	mmu_interval_notifier_remove(&mirror->notifier);
	xa_destroy(&mirror->pages);
	put_cred(mirror->owner);
	kfree(mirror);
}

void skiff_mirror_put(struct skiff_mirror *mirror)
{
	if (IS_ENABLED(CONFIG_HMM_MIRROR) && mirror)
		kref_put(&mirror->references, release);
}

/* NULL for a page that the kernel must not touch: a device's, or a process's secret. */
static void *entry_for(unsigned long pfn, bool write)
{
	struct page *page = hmm_pfn_to_page(pfn);
	u8 byte;

	if (is_pci_p2pdma_page(page) || copy_from_kernel_nofault(&byte, page_address(page), 1))
		return NULL;
	return xa_tag_pointer(page_address(page), write ? WRITABLE : 0);
}

static int store_locked(struct xa_state *walk, unsigned long first, const struct hmm_range *range,
			bool write)
{
	if (mmu_interval_read_retry(range->notifier, range->notifier_seq))
		return -EBUSY;
	for (u32 i = 0; i < (range->end - range->start) >> PAGE_SHIFT && !xas_error(walk); i++) {
		void *entry;

		if (!(range->hmm_pfns[i] & HMM_PFN_VALID))
			continue;
		entry = entry_for(range->hmm_pfns[i],
				  write && (range->hmm_pfns[i] & HMM_PFN_WRITE));
		if (!entry)
			return -EFAULT;
		xas_set(walk, first + i);
		if (xa_pointer_tag(xas_load(walk)) != WRITABLE)
			xas_store(walk, entry);
	}
	return 0;
}

/* Returns -EBUSY if the pages have changed since they were found. */
static int store(struct skiff_mirror *mirror, const struct hmm_range *range, bool write)
{
	unsigned long first = (range->start - mirror->notifier.interval_tree.start) >> PAGE_SHIFT;
	XA_STATE(walk, &mirror->pages, first);
	int err;

	/* Reclaim calls the notifier, so no memory is waited for under the lock. */
	do {
		xas_lock(&walk);
		err = store_locked(&walk, first, range, write);
		xas_unlock(&walk);
	} while (xas_nomem(&walk, GFP_KERNEL));
	return err ?: xas_error(&walk);
}

/* A write to a frozen file system waits for the thaw, and would do so with the mmap lock. */
static void wait_for_thaw(struct mm_struct *mm, unsigned long addr)
{
	const struct vm_area_struct *vma = vma_lookup(mm, addr);
	struct file *file = vma && (vma->vm_flags & VM_SHARED) ? vma->vm_file : NULL;

	if (!file || READ_ONCE(file_inode(file)->i_sb->s_writers.frozen) == SB_UNFROZEN)
		return;
	get_file(file);
	mmap_read_unlock(mm);
	sb_start_pagefault(file_inode(file)->i_sb);
	sb_end_pagefault(file_inode(file)->i_sb);
	fput(file);
	mmap_read_lock(mm);
}

/*
 * Faults in the pages that @range lacks, and returns -EBUSY if there were any. hmm_range_fault()
 * could, but it keeps the mmap lock while it waits for a disk, and that stops the whole process.
 */
static int fault_in_absent(struct mm_struct *mm, const struct hmm_range *range, bool write)
{
	unsigned long wanted = HMM_PFN_VALID | (write ? HMM_PFN_WRITE : 0);
	const unsigned long *pfn = range->hmm_pfns;
	int result = 0;

	for (unsigned long addr = range->start; addr < range->end; addr += PAGE_SIZE, pfn++) {
		bool unlocked;
		int err;

		if (*pfn & HMM_PFN_ERROR)
			return -EFAULT;
		if ((*pfn & wanted) == wanted)
			continue;
		if (write)
			wait_for_thaw(mm, addr);
		err = fixup_user_fault(mm, addr, FAULT_FLAG_REMOTE | (write ? FAULT_FLAG_WRITE : 0),
				       &unlocked);
		if (err)
			return err == -EINTR ? err : -EFAULT;
		result = -EBUSY;
	}
	return result;
}

static int fill_batch(struct skiff_mirror *mirror, struct hmm_range *range, unsigned int flags)
{
	unsigned long deadline = jiffies + 10 * msecs_to_jiffies(HMM_RANGE_DEFAULT_TIMEOUT);
	struct mm_struct *mm = mirror->notifier.mm;
	bool write = flags & SKIFF_FILL_WRITE, late = false;
	int err;

	for (;;) {
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
		range->notifier_seq = mmu_interval_read_begin(&mirror->notifier);
		mmap_read_lock(mm);
		err = hmm_range_fault(range);
		if (!err && (flags & SKIFF_FILL_FAULT))
			err = fault_in_absent(mm, range, write);
		mmap_read_unlock(mm);
		if (!err)
			err = store(mirror, range, write);
		if (err != -EBUSY || late)
			return err;
		/* A slow fault may use up the time, and its pages still deserve one more look. */
		late = time_after(jiffies, deadline);
	}
}

/* Brings in @length bytes, not zero, from @position of the mirror's range. */
int skiff_mirror_fill(struct skiff_mirror *mirror, u64 position, u64 length, unsigned int flags)
{
	const struct interval_tree_node *extent = &mirror->notifier.interval_tree;
	u64 size = extent->last - extent->start + 1;
	unsigned long pfns[FILL_BATCH], end;
	struct hmm_range range = { .notifier = &mirror->notifier, .hmm_pfns = pfns };
	int err = 0;

	if (!IS_ENABLED(CONFIG_HMM_MIRROR) || position > size || length > size - position ||
	    !mmget_not_zero(mirror->notifier.mm))
		return -EFAULT;
	end = PAGE_ALIGN(extent->start + position + length);
	for (range.end = PAGE_ALIGN_DOWN(extent->start + position); !err && range.end < end;) {
		range.start = range.end;
		range.end = min(end, range.start + FILL_BATCH * PAGE_SIZE);
		err = fill_batch(mirror, &range, flags);
	}
	mmput(mirror->notifier.mm);
	return err;
}
