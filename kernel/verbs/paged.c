// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registering memory on demand, and prefetching it. */

#include "mem/paged.h"
#include "verbs/verbs.h"

#define PAGED_ACCESS                                                            \
	(IB_ACCESS_ON_DEMAND | IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | \
	 IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_HUGETLB |  \
	 IB_ACCESS_FLUSH_GLOBAL | IB_ZERO_BASED | IB_ACCESS_OPTIONAL)
#define TWO_SIDED (IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV)
#define ONE_SIDED (IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ | IB_ODP_SUPPORT_ATOMIC)

void skiff_paged_describe(struct ib_device_attr *attr)
{
	if (!IS_ENABLED(CONFIG_HMM_MIRROR))
		return;
	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	attr->odp_caps.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	attr->odp_caps.per_transport_caps.rc_odp_caps = TWO_SIDED | ONE_SIDED;
	attr->odp_caps.per_transport_caps.ud_odp_caps = TWO_SIDED;
	attr->odp_caps.per_transport_caps.xrc_odp_caps = (TWO_SIDED & ~IB_ODP_SUPPORT_RECV) |
							 ONE_SIDED;
	/* What arrives for an absent page is lost. */
	attr->odp_caps.per_transport_caps.uc_odp_caps = IB_ODP_SUPPORT_SEND;
}

/* Fills in the mirror and the grant, all but its key. */
int skiff_paged_prepare(struct skiff_region *region, u64 start, u64 length, u64 iova, int access)
{
	struct skiff_mirror *mirror;

	if (access & ~PAGED_ACCESS)
		return -EOPNOTSUPP;
	/* The implicit kind: all of the process. */
	if (!start && !iova && length == U64_MAX)
		length = TASK_SIZE_MAX;
	if (!length || start > TASK_SIZE_MAX || length > TASK_SIZE_MAX - start ||
	    iova + length - 1 < iova)
		return -EINVAL;
	mirror = skiff_mirror_create(PAGE_ALIGN_DOWN(start),
				     PAGE_ALIGN(offset_in_page(start) + length));
	if (IS_ERR(mirror))
		return PTR_ERR(mirror);
	region->mirror = mirror;
	region->grant = (struct skiff_grant){
		.access = access,
		.iova = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.offset = offset_in_page(start),
		.valid = true,
	};
	return 0;
}

static int check_advice(const struct skiff_region *region, const struct ib_sge *sge, u32 access)
{
	if (!region || region->grant.key != sge->lkey)
		return -ENOENT;
	if (region->kind != SKIFF_REGION_PAGED)
		return -EINVAL;
	if (access & ~region->grant.access)
		return -EPERM;
	return skiff_grant_covers(&region->grant, sge->addr, sge->length) ? 0 : -EFAULT;
}

/* Returns it with a reference. */
static struct skiff_mirror *find_mirror(struct ib_pd *pd, const struct ib_sge *sge, u32 access,
					u64 *position)
{
	struct skiff_scope scope = { .keys = &to_skiff_device(pd->device)->keys, .pd = pd };
	const struct skiff_region *region;
	struct skiff_mirror *mirror;

	skiff_hold_begin();
	region = skiff_region_find(&scope, sge->lkey);
	mirror = ERR_PTR(check_advice(region, sge, access));
	if (!mirror) {
		mirror = region->mirror;
		*position = skiff_grant_position(&region->grant, sge->addr);
		kref_get(&mirror->references);
	}
	skiff_hold_end();
	return mirror;
}

/* The caller does the work even if it has not asked to wait, so that it also pays for it. */
static int advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *list, u32 count, struct uverbs_attr_bundle *attrs)
{
	static const unsigned int fills[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = SKIFF_FILL_FAULT,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] = SKIFF_FILL_FAULT | SKIFF_FILL_WRITE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] = SKIFF_FILL_WRITE,
	};
	u32 access = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IB_ACCESS_LOCAL_WRITE :
									   0;

	if ((unsigned int)advice >= ARRAY_SIZE(fills))
		return -EOPNOTSUPP;
	for (const struct ib_sge *sge = list; sge < list + count; sge++) {
		u64 position;
		struct skiff_mirror *mirror = find_mirror(pd, sge, access, &position);
		int err = 0;

		if (IS_ERR(mirror))
			return PTR_ERR(mirror);
		if (sge->length)
			err = skiff_mirror_fill(mirror, position, sge->length, fills[advice]);
		skiff_mirror_put(mirror);
		if (err == -EINTR || (err && (flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH)))
			return err;
	}
	return 0;
}

const struct ib_device_ops skiff_paged_ops = {
	.advise_mr = advise_mr,
};
