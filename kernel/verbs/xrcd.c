// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains. Processes share them, so one belongs to a job and not to a context. */

#include "engine/job.h"
#include "verbs/verbs.h"

static int alloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	int err = udata ? skiff_check_udata(udata, 0) : -EOPNOTSUPP;
	const struct skiff_context *context = skiff_context_of(udata);
	struct skiff_xrcd *xrcd = to_skiff_xrcd(ib);

	if (!err)
		err = skiff_quota_take(to_skiff_device(ib->device), SKIFF_QUOTA_PD);
	if (err)
		return err;
	xrcd->job = skiff_job_share(context->job);
	xrcd->uid = context->uid;
	xrcd->net_cookie = context->net_cookie;
	return 0;
}

static int dealloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	skiff_job_leave(to_skiff_xrcd(ib)->job);
	skiff_quota_give_back(to_skiff_device(ib->device), SKIFF_QUOTA_PD);
	return 0;
}

const struct ib_device_ops skiff_xrcd_ops = {
	.alloc_xrcd = alloc_xrcd,
	.dealloc_xrcd = dealloc_xrcd,
	INIT_RDMA_OBJ_SIZE(ib_xrcd, skiff_xrcd, ib),
};
