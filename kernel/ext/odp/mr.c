// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registers on-demand memory regions, and prefetches their pages for ibv_advise_mr(). */

#include "ext/odp/odp.h"

#define ODP_ACCESS                                                              \
	(IB_ACCESS_ON_DEMAND | IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | \
	 IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_HUGETLB |  \
	 IB_ACCESS_FLUSH_GLOBAL | IB_ZERO_BASED | IB_ACCESS_OPTIONAL)
#define TWO_SIDED (IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV)
#define ONE_SIDED (IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ | IB_ODP_SUPPORT_ATOMIC)

void skiff_odp_describe(struct ib_device_attr *attr)
{
	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	attr->odp_caps.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	attr->odp_caps.per_transport_caps.rc_odp_caps = TWO_SIDED | ONE_SIDED;
	attr->odp_caps.per_transport_caps.ud_odp_caps = TWO_SIDED;
	attr->odp_caps.per_transport_caps.xrc_odp_caps = (TWO_SIDED & ~IB_ODP_SUPPORT_RECV) |
							 ONE_SIDED;
	/* UC cannot ask for a retransmission, so data for an absent page would be lost. */
	attr->odp_caps.per_transport_caps.uc_odp_caps = IB_ODP_SUPPORT_SEND;
}

/* Gives @region an ODP umem, and fills in its MR attributes except for the key. */
int skiff_odp_prepare(struct skiff_region *region, u64 start, u64 length, u64 iova, int access)
{
	struct skiff_odp_umem *umem;

	if (access & ~ODP_ACCESS)
		return -EOPNOTSUPP;
	/* An implicit MR covers the whole address space. */
	if (!start && !iova && length == U64_MAX)
		length = TASK_SIZE_MAX;
	if (!length || start > TASK_SIZE_MAX || length > TASK_SIZE_MAX - start ||
	    iova + length - 1 < iova)
		return -EINVAL;
	umem = skiff_odp_umem_create(PAGE_ALIGN_DOWN(start),
				     PAGE_ALIGN(offset_in_page(start) + length));
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	region->pager = &umem->pager;
	region->attr = (struct skiff_mr_attr){
		.access = access,
		.iova = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.offset = offset_in_page(start),
		.valid = true,
	};
	return 0;
}

/* Returns the umem that @sge lies in, with a reference, and the SGE's @position in it. */
static struct skiff_odp_umem *get_umem(struct ib_pd *pd, const struct ib_sge *sge, bool write,
				       u64 *position)
{
	struct skiff_pd_ctx pd_ctx = { .keys = &to_skiff_device(pd->device)->keys, .pd = pd };
	const struct skiff_region *region = skiff_region_find(&pd_ctx, sge->lkey);

	skiff_assert_read_locked();
	if (!region || region->attr.key != sge->lkey)
		return ERR_PTR(-ENOENT);
	if (region->kind != SKIFF_REGION_ODP)
		return ERR_PTR(-EINVAL);
	if (write && !(region->attr.access & IB_ACCESS_LOCAL_WRITE))
		return ERR_PTR(-EPERM);
	if (!skiff_mr_covers(&region->attr, sge->addr, sge->length))
		return ERR_PTR(-EFAULT);
	*position = skiff_mr_position(&region->attr, sge->addr);
	kref_get(&skiff_odp_umem_of(region)->references);
	return skiff_odp_umem_of(region);
}

/* The calling thread does the work even without the flush flag, so that it is charged for it. */
static int advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *list, u32 count, struct uverbs_attr_bundle *attrs)
{
	static const unsigned int fills[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = SKIFF_FILL_FAULT,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] = SKIFF_FILL_FAULT | SKIFF_FILL_WRITE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] = SKIFF_FILL_WRITE,
	};
	bool write = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;

	if ((unsigned int)advice >= ARRAY_SIZE(fills))
		return -EOPNOTSUPP;
	for (const struct ib_sge *sge = list; sge < list + count; sge++) {
		struct skiff_odp_umem *umem;
		u64 position;
		int err = 0;

		skiff_read_lock();
		umem = get_umem(pd, sge, write, &position);
		skiff_read_unlock();
		if (IS_ERR(umem))
			return PTR_ERR(umem);
		if (sge->length)
			err = skiff_odp_umem_fill(umem, position, sge->length, fills[advice]);
		skiff_odp_umem_put(umem);
		if (err == -EINTR || (err && (flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH)))
			return err;
	}
	return 0;
}

const struct ib_device_ops skiff_odp_ops = {
	.advise_mr = advise_mr,
};
