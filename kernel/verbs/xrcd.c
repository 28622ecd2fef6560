// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains. Processes share them, so one belongs to an account and not to a context. */

#include "engine/job.h"
#include "verbs/verbs.h"

static int alloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	int err = udata ? skiff_check_udata(udata, 0) : -EOPNOTSUPP;
	const struct skiff_context *context = skiff_context_of(udata);
	struct skiff_xrcd *xrcd = to_skiff_xrcd(ib);

	if (!err)
		err = skiff_object_charge(to_skiff_device(ib->device), &context->account,
					  SKIFF_KIND_XRCD);
	if (err)
		return err;
	skiff_account_copy(&xrcd->account, &context->account);
	xrcd->uid = context->uid;
	xrcd->net_cookie = context->net_cookie;
	return 0;
}

static int dealloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	struct skiff_account *account = &to_skiff_xrcd(ib)->account;

	skiff_object_uncharge(to_skiff_device(ib->device), account, SKIFF_KIND_XRCD);
	skiff_account_close(account);
	return 0;
}

const struct ib_device_ops skiff_xrcd_ops = {
	.alloc_xrcd = alloc_xrcd,
	.dealloc_xrcd = dealloc_xrcd,
	INIT_RDMA_OBJ_SIZE(ib_xrcd, skiff_xrcd, ib),
};
