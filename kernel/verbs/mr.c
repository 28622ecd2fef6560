// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions: a process's pinned pages, a kernel client's DMA key, and fast registration. */

#include <linux/ioport.h>
#include <rdma/ib_umem.h>
#include <rdma/iter.h>

#include "engine/doorbell.h"
#include "mem/paged.h"
#include "verbs/verbs.h"

#define USER_ACCESS                                                                        \
	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |          \
	 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND | IB_ZERO_BASED | IB_ACCESS_HUGETLB | \
	 IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_FLUSH_PERSISTENT | IB_ACCESS_OPTIONAL)

/* Gives the region a key. It is otherwise complete. */
int skiff_region_publish(struct skiff_device *device, struct skiff_region *region)
{
	/* Keys 0 and ~0 never work. */
	int index = skiff_table_reserve_next(&device->keys, 1, SKIFF_KEY_INDEX(U32_MAX) - 1), err;

	if (index < 0)
		return index;
	region->grant.key = (u32)index << 8 | get_random_u8();
	err = skiff_table_publish(&device->keys, index, region);
	if (err)
		skiff_table_release(&device->keys, index);
	return err;
}

/* When this returns, no byte is touched through the region any more. */
void skiff_region_withdraw(struct skiff_device *device, struct skiff_region *region)
{
	skiff_table_release(&device->keys, SKIFF_KEY_INDEX(READ_ONCE(region->grant.key)));
}

static void free_pages_of(struct skiff_mr *mr)
{
	skiff_pages_unpin(mr->context, mr->umem);
	kvfree(mr->blocks);
	skiff_mirror_put(mr->region.mirror);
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
	struct skiff_device *device = to_skiff_device(pd->device);

	if (!err)
		err = skiff_object_charge(device, skiff_account_of(mr->context), SKIFF_KIND_MR);
	if (!err) {
		mr->region.grant.blocks = mr->blocks;
		err = skiff_region_publish(device, &mr->region);
		if (err)
			skiff_object_uncharge(device, skiff_account_of(mr->context), SKIFF_KIND_MR);
	}
	if (err) {
		free_pages_of(mr);
		kfree(mr);
		return ERR_PTR(err);
	}
	mr->ib.lkey = mr->region.grant.key;
	mr->ib.rkey = mr->region.grant.key;
	return &mr->ib;
}

/* Only a kernel client has this PD, so no process can use the key. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	struct skiff_mr *mr;

	if (access & IB_ACCESS_FLUSH_PERSISTENT)
		return ERR_PTR(-EINVAL);
	mr = new_mr(pd, SKIFF_REGION_DMA);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->region.grant =
		(struct skiff_grant){ .access = access, .length = U64_MAX, .valid = true };
	return finish_mr(pd, mr, 0);
}

/* A process's zero-based MR, on up to 2 GiB of kernel memory that will outlive it. */
struct ib_mr *skiff_mr_on_block(struct ib_pd *pd, struct skiff_context *context, u8 *block,
				u32 length, int access)
{
	struct skiff_mr *mr = new_mr(pd, SKIFF_REGION_USER);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = context;
	mr->ib.length = length;
	mr->blocks = kmemdup(&block, sizeof(block), GFP_KERNEL_ACCOUNT);
	mr->region.grant = (struct skiff_grant){
		.access = access, .length = length, .block_shift = 31, .valid = true
	};
	return finish_mr(pd, mr, mr->blocks ? 0 : -ENOMEM);
}

static bool run_lies_in(struct scatterlist *run, unsigned long resource)
{
	return region_intersects(sg_phys(run), run->length, IORESOURCE_MEM, resource) ==
	       REGION_INTERSECTS;
}

static bool run_is_persistent(struct scatterlist *run)
{
	/* An NVDIMM that was given to the page allocator is ordinary memory. */
	return is_zone_device_page(sg_page(run)) &&
	       (run_lies_in(run, IORES_DESC_PERSISTENT_MEMORY) ||
		run_lies_in(run, IORES_DESC_PERSISTENT_MEMORY_LEGACY));
}

/* A key may promise persistence only if all of its pages can keep the promise. */
static int check_persistence(struct ib_umem *umem, int access)
{
	struct scatterlist *run;
	unsigned int i;

	if (!(access & IB_ACCESS_FLUSH_PERSISTENT))
		return 0;
	if (!IS_ENABLED(CONFIG_ARCH_HAS_PMEM_API))
		return -EOPNOTSUPP;
	for_each_sgtable_sg(&umem->sgt_append.sgt, run, i) {
		if (!run_is_persistent(run))
			return skiff_refuse(umem->ibdev, -EINVAL, "an MR is not all persistent");
		cond_resched();
	}
	return 0;
}

/* Fills in the pages and the grant, all but its key. */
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
	mr->region.grant = (struct skiff_grant){
		.access = access,
		.iova = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.valid = true,
	};
	/* An empty MR has no pages, wherever it is, and its grant covers no byte. */
	if (!length)
		return 0;
	umem = skiff_pages_pin(mr->context, start, length, access);
	if (IS_ERR(umem))
		return skiff_refuse(device, PTR_ERR(umem), "cannot lock %llu bytes: %pe", length,
				    umem);
	mr->umem = umem;
	err = check_persistence(umem, access);
	if (err)
		return err;

	/* Huge pages make few, large blocks. With no DMA device, they have kernel addresses. */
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

	mr->region.grant.blocks = mr->blocks;
	mr->region.grant.offset = ib_umem_dma_offset(umem, block_size);
	mr->region.grant.block_shift = ilog2(block_size);
	return 0;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 SKIFF_DMAH_AND(struct ib_udata *udata))
{
	bool paged = (access & IB_ACCESS_ON_DEMAND) && length;
	int err = udata ? skiff_check_udata(udata, 0) : -EOPNOTSUPP;
	struct skiff_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = new_mr(pd, paged ? SKIFF_REGION_PAGED : SKIFF_REGION_USER);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = skiff_context_of(udata);
	return finish_mr(pd, mr,
			 paged ? skiff_paged_prepare(&mr->region, start, length, iova, access) :
				 pin(mr, start, length, iova, access & ~IB_ACCESS_ON_DEMAND));
}

/* Makes @next what the MR is to become. It has pages of its own only if the old will not do. */
static int prepare_change(struct skiff_mr *mr, struct skiff_mr *next, int flags, u64 start,
			  u64 length, u64 iova, int access)
{
	struct ib_umem *umem = mr->umem;

	if (mr->region.mirror || mr->ib.type == IB_MR_TYPE_DM)
		return -EOPNOTSUPP;
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->region.grant.access;
	if (flags & IB_MR_REREG_TRANS)
		return pin(next, start, length, iova, access);
	if (!umem)
		return pin(next, 0, 0, mr->ib.iova, access);
	if (ib_access_writable(access) && !umem->writable)
		return pin(next, umem->address, umem->length, umem->iova, access);
	if (access & ~USER_ACCESS)
		return -EOPNOTSUPP;

	next->region.grant = mr->region.grant;
	next->region.grant.access = access;
	next->region.grant.iova = access & IB_ZERO_BASED ? 0 : umem->iova;
	return check_persistence(umem, access);
}

/* The key stays, and does not work while the MR changes. A failure leaves the MR as it was. */
static struct ib_mr *rereg_user_mr(struct ib_mr *ib, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *pd, struct ib_udata *udata)
{
	struct skiff_mr *mr = to_skiff_mr(ib), next = { .context = mr->context };
	int err;

	err = skiff_check_udata(udata, 0) ?:
		      prepare_change(mr, &next, flags, start, length, iova, access);
	skiff_doorbells_serve(skiff_context_of(udata));
	if (!err && !skiff_region_refuse_windows(&mr->region))
		err = -EBUSY;
	if (!err) {
		/* A region without a PD is found by nobody. */
		WRITE_ONCE(mr->region.pd, NULL);
		skiff_holds_wait();
		next.region.grant.version = mr->region.grant.version +
					    (next.umem ||
					     next.region.grant.iova != mr->region.grant.iova ||
					     next.region.grant.length != mr->region.grant.length);
		mr->region.grant = next.region.grant;
		mr->region.grant.key = ib->lkey;
		if (next.umem || !next.region.grant.length) {
			swap(mr->umem, next.umem);
			swap(mr->blocks, next.blocks);
		}
		atomic_set(&mr->region.windows, 0);
		/* Pairs with skiff_region_find(). */
		smp_store_release(&mr->region.pd, pd);
	}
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
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_mr *mr = to_skiff_mr(ib);

	skiff_doorbells_serve(mr->context);
	if (!skiff_region_refuse_windows(&mr->region))
		return skiff_refuse(ib->device, -EBUSY, "a window is still bound to the MR");
	skiff_region_withdraw(device, &mr->region);
	skiff_object_uncharge(device, skiff_account_of(mr->context), SKIFF_KIND_MR);
	free_pages_of(mr);
	kfree(mr);
	return 0;
}

const struct ib_device_ops skiff_mr_ops = {
	.alloc_mr = alloc_mr,
	.dereg_mr = dereg_mr,
	.get_dma_mr = get_dma_mr,
	.map_mr_sg = map_mr_sg,
	.reg_user_mr = reg_user_mr,
	.rereg_user_mr = rereg_user_mr,
};
