// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory windows. Requests on a QP bind and invalidate them. */

#include "engine/doorbell.h"
#include "verbs/verbs.h"

struct skiff_mw {
	struct ib_mw ib;
	struct skiff_region region; /* has its own lock */
};

static int alloc_mw(struct ib_mw *ib, struct ib_udata *udata)
{
	struct skiff_region *region = &container_of(ib, struct skiff_mw, ib)->region;
	struct skiff_device *device = to_skiff_device(ib->device);
	const struct skiff_account *account = skiff_account_of(skiff_context_of(udata));
	int err = skiff_check_udata(udata, 0) ?:
						skiff_object_charge(device, account, SKIFF_KIND_MW);

	if (err)
		return err;
	skiff_region_init(region,
			  ib->type == IB_MW_TYPE_1 ? SKIFF_REGION_WINDOW_1 : SKIFF_REGION_WINDOW_2,
			  ib->pd);
	err = skiff_region_publish(device, region);
	if (err)
		skiff_object_uncharge(device, account, SKIFF_KIND_MW);
	ib->rkey = READ_ONCE(region->grant.key);
	return err;
}

static int dealloc_mw(struct ib_mw *ib)
{
	struct skiff_region *region = &container_of(ib, struct skiff_mw, ib)->region;
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_context *context = to_skiff_context(ib->uobject->context);

	skiff_doorbells_serve(context);
	skiff_region_withdraw(device, region);
	skiff_region_unbind(region);
	skiff_object_uncharge(device, &context->account, SKIFF_KIND_MW);
	return 0;
}

const struct ib_device_ops skiff_mw_ops = {
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,

	INIT_RDMA_OBJ_SIZE(ib_mw, skiff_mw, ib),
};
