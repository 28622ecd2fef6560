// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory regions and windows: a process's pinned or on-demand pages or its dma-buf, a kernel
 * client's DMA key, and fast registration. Fast MRs and windows get only their keys here; requests
 * on a QP register, bind and invalidate them.
 */

#include <linux/dma-buf.h>
#include <linux/ioport.h>
#include <rdma/ib_umem.h>
#include <rdma/iter.h>

#include "ext/alias/alias.h"
#include "ext/counter/counter.h"
#include "ext/odp/odp.h"
#include "verbs/verbs.h"

#define USER_ACCESS                                                                        \
	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |          \
	 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND | IB_ZERO_BASED | IB_ACCESS_HUGETLB | \
	 IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_FLUSH_PERSISTENT | IB_ACCESS_OPTIONAL)
#define DMABUF_ACCESS (USER_ACCESS & ~(IB_ZERO_BASED | IB_ACCESS_FLUSH_PERSISTENT))

#define LARGEST_BLOCK_SHIFT 31

struct skiff_mw {
	struct ib_mw ib;
	struct skiff_region region; /* has its own lock */
};

/* Undoes publish(). When it returns, no byte is touched through the region any more. */
static void withdraw(struct skiff_account *account, enum skiff_kind kind,
		     struct skiff_region *region)
{
	skiff_table_release(&account->device->keys, SKIFF_KEY_INDEX(READ_ONCE(region->attr.key)));
	skiff_uncharge(account, kind);
}

/* Charges for a region that is otherwise complete, and gives it a key by which it can be found. */
static int publish(struct skiff_account *account, enum skiff_kind kind, struct skiff_region *region)
{
	struct skiff_table *keys = &account->device->keys;
	int index, err = skiff_charge(account, kind);

	if (err)
		return err;
	/* Key 0 never works, and the highest are left to aliases. */
	index = skiff_table_reserve_next(keys, 1, SKIFF_KEY_INDEX(SKIFF_FIRST_ALIAS) - 1);
	if (index < 0) {
		skiff_uncharge(account, kind);
		return index;
	}
	region->attr.key = (u32)index << 8 | get_random_u8();
	err = skiff_table_publish(keys, index, region);
	if (err)
		withdraw(account, kind, region);
	return err;
}

static void free_pages_of(struct skiff_mr *mr)
{
	if (mr->umem)
		skiff_pages_unpin(mr->context->account, mr->umem);
	if (mr->dmabuf)
		skiff_dmabuf_unmap(mr->dmabuf);
	kvfree(mr->blocks);
	if (skiff_has(ODP) && mr->region.pager)
		skiff_odp_umem_put(skiff_odp_umem_of(&mr->region));
}

static struct skiff_mr *new_mr(struct ib_pd *pd, enum skiff_region_kind kind)
{
	struct skiff_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);

	if (mr)
		skiff_region_init(&mr->region, kind, pd);
	return mr;
}

/* Publishes an MR, or frees it if that or an earlier step has failed. */
static struct ib_mr *finish_mr(struct ib_pd *pd, struct skiff_mr *mr, int err)
{
	mr->region.attr.blocks = mr->blocks;
	err = err ?: publish(skiff_account_of(pd->device, mr->context), SKIFF_KIND_MR, &mr->region);
	if (err) {
		free_pages_of(mr);
		kfree(mr);
		return ERR_PTR(err);
	}
	mr->ib.lkey = mr->region.attr.key;
	mr->ib.rkey = mr->region.attr.key;
	return &mr->ib;
}

/* A key to all memory. Only a kernel client has this PD, so no process can use it. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	struct skiff_mr *mr;

	if (access & IB_ACCESS_FLUSH_PERSISTENT)
		return ERR_PTR(-EINVAL);
	mr = new_mr(pd, SKIFF_REGION_DMA);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->region.attr =
		(struct skiff_mr_attr){ .access = access, .length = U64_MAX, .valid = true };
	return finish_mr(pd, mr, 0);
}

/* Fills in the MR's blocks and all its attributes but the key, for contiguous kernel addresses. */
static int cover_range(struct skiff_mr *mr, u8 *start, u64 length, u64 iova, int access)
{
	size_t count = (length >> LARGEST_BLOCK_SHIFT) + 1;

	mr->blocks = kmalloc_array(count, sizeof(*mr->blocks), GFP_KERNEL_ACCOUNT);
	if (!mr->blocks)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		mr->blocks[i] = start + (i << LARGEST_BLOCK_SHIFT);
	mr->ib.iova = iova;
	mr->ib.length = length;
	mr->region.attr = (struct skiff_mr_attr){
		.access = access,
		.iova = iova,
		.length = length,
		.block_shift = LARGEST_BLOCK_SHIFT,
		.valid = true,
	};
	return 0;
}

/* A process's zero-based MR, on kernel memory that will outlive it. */
struct ib_mr *skiff_mr_on_block(struct ib_pd *pd, struct skiff_context *context, u8 *block,
				u32 length, int access)
{
	struct skiff_mr *mr = new_mr(pd, SKIFF_REGION_USER);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = context;
	return finish_mr(pd, mr, cover_range(mr, block, length, 0, access));
}

static bool extent_lies_in(struct scatterlist *sg, unsigned long resource)
{
	return region_intersects(sg_phys(sg), sg->length, IORESOURCE_MEM, resource) ==
	       REGION_INTERSECTS;
}

static bool extent_is_persistent(struct scatterlist *sg)
{
	/* An NVDIMM that was given to the page allocator is ordinary memory. */
	return is_zone_device_page(sg_page(sg)) &&
	       (extent_lies_in(sg, IORES_DESC_PERSISTENT_MEMORY) ||
		extent_lies_in(sg, IORES_DESC_PERSISTENT_MEMORY_LEGACY));
}

/* An MR may allow flushes to persistence only if all of its pages are persistent memory. */
static int check_persistence(struct ib_umem *umem, int access)
{
	struct scatterlist *sg;
	unsigned int i;

	if (!(access & IB_ACCESS_FLUSH_PERSISTENT))
		return 0;
	if (!IS_ENABLED(CONFIG_ARCH_HAS_PMEM_API))
		return -EOPNOTSUPP;
	for_each_sgtable_sg(&umem->sgt_append.sgt, sg, i) {
		if (!extent_is_persistent(sg))
			return skiff_refuse(umem->ibdev, -EINVAL, "an MR is not all persistent");
		cond_resched();
	}
	return 0;
}

/* Pins a process's pages, and fills in the MR's blocks and all its attributes but the key. */
static int pin(struct skiff_mr *mr, u64 start, u64 length, u64 iova, int access)
{
	struct ib_device *device = mr->context->ib.device;
	struct ib_block_iter iter;
	unsigned long block_size;
	struct ib_umem *umem;
	u8 **block;
	int err;

	if (access & ~USER_ACCESS)
		return skiff_refuse(device, -EOPNOTSUPP, "an MR cannot have access %#x", access);
	if (length && iova + length - 1 < iova)
		return skiff_refuse(device, -EINVAL, "an MR's iova wraps round");
	mr->region.attr = (struct skiff_mr_attr){
		.access = access,
		.iova = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.valid = true,
	};
	/* An empty MR has no pages, whatever its address, and covers no byte. */
	if (!length)
		return 0;
	umem = skiff_pages_pin(mr->context->account, start, length, access);
	if (IS_ERR(umem))
		return skiff_refuse(device, PTR_ERR(umem), "cannot lock %llu bytes: %pe", length,
				    umem);
	mr->umem = umem;
	err = check_persistence(umem, access);
	if (err)
		return err;

	/*
	 * Huge pages make few, large blocks. With no DMA device, a DMA address is a kernel address.
	 */
	block_size = ib_umem_find_best_pgsz(umem, SKIFF_BLOCK_SIZES, iova);
	if (!block_size)
		return skiff_refuse(device, -EINVAL, "an MR's iova and address differ in a page");
	mr->blocks = kvmalloc_array(ib_umem_num_dma_blocks(umem, block_size), sizeof(*mr->blocks),
				    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!mr->blocks)
		return -ENOMEM;
	block = mr->blocks;
	rdma_umem_for_each_dma_block(umem, &iter, block_size)
		*block++ = (u8 *)(uintptr_t)rdma_block_iter_dma_address(&iter);

	mr->region.attr.blocks = mr->blocks;
	mr->region.attr.offset = ib_umem_dma_offset(umem, block_size);
	mr->region.attr.block_shift = ilog2(block_size);
	return 0;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 SKIFF_DMAH_AND(struct ib_udata *udata))
{
	bool paged = skiff_has(ODP) && (access & IB_ACCESS_ON_DEMAND) && length;
	int err = udata ? skiff_check_udata(udata, 0) : -EOPNOTSUPP;
	struct skiff_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = new_mr(pd, paged ? SKIFF_REGION_ODP : SKIFF_REGION_USER);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = skiff_context_of(udata);
	if (paged)
		err = skiff_odp_prepare(&mr->region, start, length, iova, access);
	else
		err = pin(mr, start, length, iova, length ? access : access & ~IB_ACCESS_ON_DEMAND);
	return finish_mr(pd, mr, err);
}

static int cover_dmabuf(struct skiff_mr *mr, int fd, u64 offset, u64 length, u64 iova, int access)
{
	struct ib_device *device = mr->context->ib.device;
	struct dma_buf *buffer;
	u8 *start;

	if (access & ~DMABUF_ACCESS)
		return skiff_refuse(device, -EOPNOTSUPP, "an MR cannot have access %#x", access);
	if (length && iova + length - 1 < iova)
		return skiff_refuse(device, -EINVAL, "an MR's iova wraps round");
	/* An atomic that is aligned in the MR must be so in memory. */
	if (offset_in_page(iova ^ offset))
		return skiff_refuse(device, -EINVAL, "an MR's iova and offset differ in a page");
	buffer = dma_buf_get(fd);
	if (IS_ERR(buffer))
		return skiff_refuse(device, PTR_ERR(buffer), "descriptor %d is no dma-buf", fd);
	start = skiff_dmabuf_map(mr->context->account, buffer, offset, length,
				 ib_access_writable(access), &mr->dmabuf);
	dma_buf_put(buffer);
	return PTR_ERR_OR_ZERO(start) ?: cover_range(mr, start, length, iova, access);
}

static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
					int access,
					SKIFF_DMAH_AND(struct skiff_reg_dmabuf_data *data))
{
	struct skiff_mr *mr = new_mr(pd, SKIFF_REGION_USER);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = to_skiff_context(pd->uobject->context);
	return finish_mr(pd, mr, cover_dmabuf(mr, fd, offset, length, iova, access));
}

/* Makes @next what the MR is to become. It pins pages only if the old ones will not do. */
static int prepare_change(struct skiff_mr *mr, struct skiff_mr *next, int flags, u64 start,
			  u64 length, u64 iova, int access)
{
	struct ib_umem *umem = mr->umem;

	if (mr->region.pager || mr->dmabuf || mr->ib.type == IB_MR_TYPE_DM)
		return -EOPNOTSUPP;
	if (mr->alias && (flags & IB_MR_REREG_PD))
		return skiff_refuse(mr->ib.device, -EBUSY, "an MR with an alias stays in its PD");
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->region.attr.access;
	if (flags & IB_MR_REREG_TRANS)
		return pin(next, start, length, iova, access);
	if (!umem)
		return pin(next, 0, 0, mr->ib.iova, access);
	if (ib_access_writable(access) && !umem->writable)
		return pin(next, umem->address, umem->length, umem->iova, access);
	if (access & ~USER_ACCESS)
		return -EOPNOTSUPP;

	next->region.attr = mr->region.attr;
	next->region.attr.access = access;
	next->region.attr.iova = access & IB_ZERO_BASED ? 0 : umem->iova;
	return check_persistence(umem, access);
}

/* Exchanges the MR's attributes and pages for those of @next, which gets the pages to be freed. */
static void commit_change(struct skiff_mr *mr, struct skiff_mr *next, struct ib_pd *pd)
{
	struct skiff_mr_attr *old = &mr->region.attr, *new = &next->region.attr;
	bool moved = next->umem || new->iova != old->iova || new->length != old->length;

	/* No lookup finds a region that has no PD. */
	WRITE_ONCE(mr->region.pd, NULL);
	skiff_synchronize();
	new->version = old->version + moved;
	new->key = mr->ib.lkey;
	*old = *new;
	if (next->umem || !new->length) {
		swap(mr->umem, next->umem);
		swap(mr->blocks, next->blocks);
	}
	atomic_set(&mr->region.windows, 0);
	/* Pairs with the acquire in skiff_region_find(). */
	smp_store_release(&mr->region.pd, pd);
}

/* The key stays, and does not work while the MR changes. A failure leaves the MR as it was. */
static struct ib_mr *rereg_user_mr(struct ib_mr *ib, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *pd, struct ib_udata *udata)
{
	struct skiff_mr *mr = to_skiff_mr(ib), next = { .context = mr->context };
	int err = skiff_check_udata(udata, 0);

	err = err ?: prepare_change(mr, &next, flags, start, length, iova, access);
	skiff_doorbells_serve(skiff_context_of(udata));
	if (!err && !skiff_region_refuse_windows(&mr->region))
		err = -EBUSY;
	if (!err)
		commit_change(mr, &next, pd);
	free_pages_of(&next);
	return ERR_PTR(err);
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_blocks)
{
	struct skiff_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_blocks || max_blocks > SKIFF_MAX_FAST_REG_PAGES)
		return ERR_PTR(-EINVAL);
	mr = new_mr(pd, SKIFF_REGION_FAST);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->max_blocks = max_blocks;
	mr->blocks = kvcalloc(max_blocks, sizeof(*mr->blocks), GFP_KERNEL);
	return finish_mr(pd, mr, mr->blocks ? 0 : -ENOMEM);
}

static int add_block(struct ib_mr *ib, u64 addr)
{
	struct skiff_mr *mr = to_skiff_mr(ib);

	if (mr->block_count == mr->max_blocks)
		return -ENOMEM;
	mr->blocks[mr->block_count++] = (u8 *)(uintptr_t)addr;
	return 0;
}

static int map_mr_sg(struct ib_mr *ib, struct scatterlist *sg, int count, unsigned int *offset)
{
	if (!is_power_of_2(ib->page_size) || !(ib->page_size & SKIFF_BLOCK_SIZES))
		return -EINVAL;
	to_skiff_mr(ib)->block_count = 0;
	return ib_sg_to_pages(ib, sg, count, offset, add_block);
}

static int dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct skiff_mr *mr = to_skiff_mr(ib);

	skiff_doorbells_serve(mr->context);
	if (!skiff_region_refuse_windows(&mr->region))
		return skiff_refuse(ib->device, -EBUSY, "a window is still bound to the MR");
	if (skiff_has(ALIAS))
		skiff_alias_remove(mr);
	withdraw(skiff_account_of(ib->device, mr->context), SKIFF_KIND_MR, &mr->region);
	if (skiff_has(COUNTER))
		skiff_cntr_detach_region(&mr->region);
	free_pages_of(mr);
	kfree(mr);
	return 0;
}

static int alloc_mw(struct ib_mw *ib, struct ib_udata *udata)
{
	struct skiff_region *region = &container_of(ib, struct skiff_mw, ib)->region;
	int err = skiff_check_udata(udata, 0);

	skiff_region_init(region,
			  ib->type == IB_MW_TYPE_1 ? SKIFF_REGION_WINDOW_1 : SKIFF_REGION_WINDOW_2,
			  ib->pd);
	err = err ?: publish(skiff_context_of(udata)->account, SKIFF_KIND_MW, region);
	ib->rkey = READ_ONCE(region->attr.key);
	return err;
}

static int dealloc_mw(struct ib_mw *ib)
{
	struct skiff_region *region = &container_of(ib, struct skiff_mw, ib)->region;
	struct skiff_context *context = to_skiff_context(ib->uobject->context);

	skiff_doorbells_serve(context);
	withdraw(context->account, SKIFF_KIND_MW, region);
	skiff_region_unbind(region);
	return 0;
}

const struct ib_device_ops skiff_mr_ops = {
	.alloc_mr = alloc_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.dereg_mr = dereg_mr,
	.get_dma_mr = get_dma_mr,
	.map_mr_sg = map_mr_sg,
	.reg_user_mr = reg_user_mr,
	.reg_user_mr_dmabuf = reg_user_mr_dmabuf,
	.rereg_user_mr = rereg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_mw, skiff_mw, ib),
};
