// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory: kernel pages that a process pays for, maps for its copies, and registers. */

#include "verbs/verbs.h"

#define DM_ACCESS                                                                               \
	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |               \
	 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND | IB_ZERO_BASED | IB_ACCESS_FLUSH_GLOBAL | \
	 IB_ACCESS_OPTIONAL)

/* One allocation of device memory. It never changes. */
struct skiff_dm {
	struct ib_dm ib;
	struct skiff_context *context;
	struct skiff_shared memory;
};

#define to_skiff_dm(dm) container_of(dm, struct skiff_dm, ib)

/* Counts @bytes against the account's quota and against the device's total. */
static int charge_bytes(struct skiff_account *account, int bytes)
{
	int err = skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	int used = atomic_read(&account->device->dm_bytes);

	if (err)
		return err;
	while (bytes <= SKIFF_MAX_DM_BYTES - used)
		if (atomic_try_cmpxchg(&account->device->dm_bytes, &used, used + bytes))
			return 0;
	skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -bytes);
	return skiff_refuse(&account->device->ib, -ENOMEM, "its device memory is used up");
}

/* Gives back one object of @bytes. */
static void uncharge(struct skiff_account *account, int bytes)
{
	atomic_sub(bytes, &account->device->dm_bytes);
	skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -bytes);
	skiff_uncharge(account, SKIFF_KIND_DM);
}

/* The memory starts on a page. Its MRs are zero-based, so a larger alignment cannot be seen. */
static struct ib_dm *alloc_dm(struct ib_device *device, struct ib_ucontext *ucontext,
			      struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct skiff_context *context = to_skiff_context(ucontext);
	struct skiff_dm *dm;
	int bytes, err;

	if (!attr->length || attr->length > SKIFF_MAX_DM_BYTES ||
	    attr->alignment > ilog2(SKIFF_MAX_DM_BYTES))
		return ERR_PTR(skiff_refuse(device, -EINVAL,
					    "device memory cannot have %llu bytes aligned to 2^%u",
					    attr->length, attr->alignment));
	bytes = PAGE_ALIGN(attr->length);
	err = skiff_charge(context->account, SKIFF_KIND_DM);
	if (err)
		return ERR_PTR(err);
	err = charge_bytes(context->account, bytes);
	if (err) {
		skiff_uncharge(context->account, SKIFF_KIND_DM);
		return ERR_PTR(err);
	}

	dm = kzalloc(sizeof(*dm), GFP_KERNEL_ACCOUNT);
	if (!dm || skiff_shared_alloc(&dm->memory, bytes)) {
		kfree(dm);
		uncharge(context->account, bytes);
		return ERR_PTR(-ENOMEM);
	}
	dm->context = context;
	return &dm->ib;
}

/* The core has seen to it that no MR is left. */
static int dealloc_dm(struct ib_dm *ib, struct uverbs_attr_bundle *attrs)
{
	struct skiff_dm *dm = to_skiff_dm(ib);

	skiff_shared_free(dm->context, &dm->memory);
	uncharge(dm->context->account, dm->memory.size);
	kfree(dm);
	return 0;
}

/* The core has checked the range, which may be empty, and that the MR is zero-based. */
static struct ib_mr *reg_dm_mr(struct ib_pd *pd, struct ib_dm *ib, struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *attrs)
{
	struct skiff_dm *dm = to_skiff_dm(ib);

	if (attr->access_flags & ~DM_ACCESS)
		return ERR_PTR(-EINVAL);
	return skiff_mr_on_block(pd, dm->context, dm->memory.addr + attr->offset, attr->length,
				 attr->access_flags);
}

int skiff_dm_offer(struct ib_dm *ib, struct skiff_map_dm_resp *response)
{
	struct skiff_dm *dm = to_skiff_dm(ib);

	response->mmap_size = dm->memory.size;
	response->length = ib->length;
	return skiff_shared_offer(dm->context, &dm->memory, &response->mmap_offset);
}

const struct ib_device_ops skiff_dm_ops = {
	.alloc_dm = alloc_dm,
	.dealloc_dm = dealloc_dm,
	.reg_dm_mr = reg_dm_mr,
};
