// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps the pages of an on-demand region in step with the process's page table. */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/hmm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "ext/odp/odp.h"

/* The xarray tag of a page that the device may write. */
#define WRITABLE 1
#define FILL_BATCH 64
/*
 * A cursor covers at most 64 KiB, in up to 32 ranges. A CPU has up to three cursors open at once,
 * and the room for one more may be wasted where the scratch ring wraps.
 */
#define CURSOR_PAGES (SZ_64K / PAGE_SIZE + 2 * SKIFF_MAX_SGE)
#define SCRATCH_PAGES (5 * CURSOR_PAGES)

#define TLB_ENTRIES 64

/* The result of a lookup, which holds for as long as its umem has that generation. */
struct translation {
	u64 generation;
	unsigned long index;
	void *entry;
};

/*
 * What a CPU has to itself within a read-side section.
 *
 * @pages is a ring that holds the page lists of open ranges. An entry is needed only within one
 * section, and the ring is large enough not to come round to it meanwhile. @tlb has the latest
 * lookups, because the xarray of a whole address space is six levels deep.
 */
struct scratch {
	u32 used;
	u8 *pages[SCRATCH_PAGES];
	struct translation tlb[TLB_ENTRIES];
};

static struct scratch __percpu *scratches;
static atomic64_t last_generation;

int skiff_odp_umems_init(void)
{
	scratches = alloc_percpu(struct scratch);
	return scratches ? 0 : -ENOMEM;
}

void skiff_odp_umems_exit(void)
{
	free_percpu(scratches);
}

/* Returns the kernel address of the page in @entry, or NULL if it cannot be used in this way. */
static u8 *usable(void *entry, bool write)
{
	if (write)
		return xa_pointer_tag(entry) == WRITABLE ? xa_untag_pointer(entry) : NULL;
	/* A lookup that races with a change of the tree reports the page absent, and is retried. */
	return xa_is_internal(entry) ? NULL : xa_untag_pointer(entry);
}

/* Lists the pages of @range after its first, from @index on. Returns false if one is absent. */
static noinline bool open_rest(struct skiff_odp_umem *umem, unsigned long index, bool write,
			       struct skiff_range *range)
{
	u32 count = DIV_ROUND_UP(range->length - range->contig, PAGE_SIZE);
	struct scratch *scratch = this_cpu_ptr(scratches);
	XA_STATE(walk, &umem->pages, index);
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

static noinline bool has_pages(struct skiff_odp_umem *umem, u64 position, u32 length, bool write)
{
	for (u64 index = position >> PAGE_SHIFT; index <= (position + length - 1) >> PAGE_SHIFT;
	     index++)
		if (!usable(xa_load(&umem->pages, index), write))
			return false;
	return true;
}

static noinline u8 *translate(struct skiff_odp_umem *umem, struct translation *cached,
			      u64 generation, unsigned long index, bool write)
{
	XA_STATE(walk, &umem->pages, index);

	*cached = (struct translation){ generation, index, xas_load(&walk) };
	return usable(cached->entry, write);
}

/* A page that was absent or read-only may have been faulted in since, with no new generation. */
static u8 *find_page(struct skiff_odp_umem *umem, unsigned long index, bool write)
{
	/* Pairs with the release in new_generation(). */
	u64 generation = atomic64_read_acquire(&umem->generation);
	struct translation *cached =
		&this_cpu_ptr(scratches)->tlb[(index + generation) % TLB_ENTRIES];
	u8 *page = cached->generation == generation && cached->index == index ?
			   usable(cached->entry, write) :
			   NULL;

	return page ?: translate(umem, cached, generation, index, write);
}

/* No two generations are alike, even of different umems, so this flushes every CPU's TLB. */
static void new_generation(struct skiff_odp_umem *umem)
{
	/* Whoever sees the new one must not find a page that has been erased. */
	atomic64_set_release(&umem->generation, atomic64_inc_return(&last_generation));
}

/* The pager's open(). With a NULL @range it only says whether the pages are present. */
static bool open_pages(struct skiff_pager *pager, u64 position, u32 length, u32 access,
		       struct skiff_range *range)
{
	struct skiff_odp_umem *umem = container_of(pager, struct skiff_odp_umem, pager);
	bool write = skiff_access_writes(access);
	u32 within = offset_in_page(position);
	u8 *page;

	skiff_assert_read_locked();
	if (!range)
		return has_pages(umem, position, length, write);
	page = find_page(umem, position >> PAGE_SHIFT, write);
	if (!page)
		return false;
	skiff_range_init(range, page + within, length);
	if (length <= PAGE_SIZE - within)
		return true;
	range->contig = PAGE_SIZE - within;
	return open_rest(umem, (position >> PAGE_SHIFT) + 1, write, range);
}

/* Removes the pages from @first to @last, and waits until the data path has stopped using them. */
static void evict(struct skiff_odp_umem *umem, unsigned long first, unsigned long last,
		  bool may_sleep)
{
	unsigned long index;
	bool any = false;
	void *entry;

	lockdep_assert_held(&umem->eviction_lock);
	xa_for_each_range(&umem->pages, index, entry, first, last) {
		xa_erase(&umem->pages, index);
		/*
		 * Our writes did not set the PTE's dirty bit. Marking the page before they have
		 * stopped is safe, because it cannot be cleaned until the notifier returns.
		 */
		if (xa_pointer_tag(entry) == WRITABLE)
			set_page_dirty(virt_to_head_page(xa_untag_pointer(entry)));
		any = true;
		if (may_sleep)
			cond_resched();
	}
	if (!any)
		return;
	new_generation(umem);
	if (may_sleep)
		skiff_synchronize();
	else
		skiff_synchronize_atomic();
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct skiff_odp_umem *umem = container_of(notifier, struct skiff_odp_umem, notifier);
	unsigned long start = notifier->interval_tree.start;
	bool may_sleep = mmu_notifier_range_blockable(range);

	if (may_sleep)
		mutex_lock(&umem->eviction_lock);
	else if (!mutex_trylock(&umem->eviction_lock))
		return false;
	xa_lock(&umem->pages);
	mmu_interval_set_seq(notifier, sequence);
	xa_unlock(&umem->pages);
	evict(umem, (max(range->start, start) - start) >> PAGE_SHIFT,
	      (range->end - 1 - start) >> PAGE_SHIFT, may_sleep);
	mutex_unlock(&umem->eviction_lock);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

/* Creates a umem for a page-aligned range of the calling process. It starts with no pages. */
struct skiff_odp_umem *skiff_odp_umem_create(unsigned long start, unsigned long length)
{
	struct skiff_odp_umem *umem = kzalloc(sizeof(*umem), GFP_KERNEL_ACCOUNT);
	int err;

	if (!umem)
		return ERR_PTR(-ENOMEM);
	umem->pager = (struct skiff_pager){ .open = open_pages, .page_in = skiff_odp_page_in };
	kref_init(&umem->references);
	new_generation(umem);
	mutex_init(&umem->eviction_lock);
	xa_init_flags(&umem->pages, XA_FLAGS_ACCOUNT);
	err = mmu_interval_notifier_insert(&umem->notifier, current->mm, start, length,
					   &notifier_ops);
	if (err) {
		kfree(umem);
		return ERR_PTR(err);
	}
	umem->owner = get_current_cred();
	return umem;
}

static void release(struct kref *references)
{
	struct skiff_odp_umem *umem = container_of(references, struct skiff_odp_umem, references);

	/* Evict first, because without the notifier nothing would keep the pages valid. */
	mutex_lock(&umem->eviction_lock);
	evict(umem, 0, ULONG_MAX, true);
	mutex_unlock(&umem->eviction_lock);
	mmu_interval_notifier_remove(&umem->notifier);
	xa_destroy(&umem->pages);
	put_cred(umem->owner);
	kfree(umem);
}

void skiff_odp_umem_put(struct skiff_odp_umem *umem)
{
	kref_put(&umem->references, release);
}

/* Returns the xarray entry for a page, or NULL if it is device memory or memfd_secret() memory. */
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
static int store(struct skiff_odp_umem *umem, const struct hmm_range *range, bool write)
{
	unsigned long first = (range->start - umem->notifier.interval_tree.start) >> PAGE_SHIFT;
	XA_STATE(walk, &umem->pages, first);
	int err;

	/* Reclaim calls the notifier, which takes this lock, so allocate outside it. */
	do {
		xas_lock(&walk);
		err = store_locked(&walk, first, range, write);
		xas_unlock(&walk);
	} while (xas_nomem(&walk, GFP_KERNEL));
	return err ?: xas_error(&walk);
}

/*
 * A write fault on a frozen file system would wait for the thaw with the mmap lock held. This waits
 * for it with the lock dropped.
 */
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

static int fill_batch(struct skiff_odp_umem *umem, struct hmm_range *range, unsigned int flags)
{
	unsigned long deadline = jiffies + 10 * msecs_to_jiffies(HMM_RANGE_DEFAULT_TIMEOUT);
	struct mm_struct *mm = umem->notifier.mm;
	bool write = flags & SKIFF_FILL_WRITE, late = false;
	int err;

	for (;;) {
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
		range->notifier_seq = mmu_interval_read_begin(&umem->notifier);
		mmap_read_lock(mm);
		err = hmm_range_fault(range);
		if (!err && (flags & SKIFF_FILL_FAULT))
			err = fault_in_absent(mm, range, write);
		mmap_read_unlock(mm);
		if (!err)
			err = store(umem, range, write);
		if (err != -EBUSY || late)
			return err;
		/* A slow fault may use up the time, and its pages still deserve one more look. */
		late = time_after(jiffies, deadline);
	}
}

/* Makes @length bytes at @position in the umem available to the device. @length is not zero. */
int skiff_odp_umem_fill(struct skiff_odp_umem *umem, u64 position, u64 length, unsigned int flags)
{
	const struct interval_tree_node *extent = &umem->notifier.interval_tree;
	u64 size = extent->last - extent->start + 1;
	unsigned long pfns[FILL_BATCH], end;
	struct hmm_range range = { .notifier = &umem->notifier, .hmm_pfns = pfns };
	int err = 0;

	if (position > size || length > size - position || !mmget_not_zero(umem->notifier.mm))
		return -EFAULT;
	end = PAGE_ALIGN(extent->start + position + length);
	for (range.end = PAGE_ALIGN_DOWN(extent->start + position); !err && range.end < end;) {
		range.start = range.end;
		range.end = min(end, range.start + FILL_BATCH * PAGE_SIZE);
		err = fill_batch(umem, &range, flags);
	}
	mmput(umem->notifier.mm);
	return err;
}
