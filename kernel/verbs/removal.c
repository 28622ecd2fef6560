// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Flushes every process's QPs, and tells it, and ends captures, before a device is removed. */

#include "link/capture.h"
#include "verbs/verbs.h"

/* Enough runs to flush the deepest queues. */
#define FLUSH_RUNS (2 * SKIFF_MAX_WR * SKIFF_FLUSH_COST / SKIFF_RUN_BUDGET)

/* Puts the QP in @slot in error, and runs it once. Returns whether there may be more to flush. */
static bool flush_some(struct skiff_context *context, u32 slot)
{
	struct skiff_qp *qp;
	bool more = false;

	skiff_read_lock();
	qp = skiff_table_find(&context->qps, slot);
	if (qp) {
		spin_lock(&qp->link.requester_lock);
		more = skiff_qp_state(qp) != IB_QPS_RESET &&
		       skiff_transport_fail(&qp->link.transport);
		spin_unlock(&qp->link.requester_lock);
		more |= skiff_qp_run(qp) > 0;
	}
	skiff_read_unlock();
	cond_resched();
	return more;
}

static void flush_context(struct skiff_context *context)
{
	for (u32 slot = 0; slot < atomic_read(&context->slots); slot++)
		for (int run = 0; run < FLUSH_RUNS && flush_some(context, slot); run++)
			;
	skiff_doorbells_set_dead(context);
}

static int device_came(struct ib_device *ib)
{
	struct skiff_device *device = to_skiff_device(ib);

	if (ib->ops.driver_id != SKIFF_RDMA_DRIVER)
		return -EOPNOTSUPP;
	/* A device leaves and comes again when it moves to another namespace. */
	mutex_lock(&device->lock);
	device->removing = false;
	mutex_unlock(&device->lock);
	skiff_captures_allow(&device->nic, true);
	return 0;
}

static void device_leaves(struct ib_device *ib, void *data)
{
	struct skiff_device *device = to_skiff_device(ib);
	struct skiff_context *context;

	mutex_lock(&device->lock);
	device->removing = true;
	list_for_each_entry(context, &device->contexts, in_device)
		flush_context(context);
	mutex_unlock(&device->lock);
	skiff_captures_allow(&device->nic, false);
}

/*
 * The core tells a driver of a removal only when all objects are destroyed. It tells clients
 * first, newest first, so this one hears of it before uverbs tears the contexts down.
 */
static struct ib_client removal_client = {
	.name = "skiff",
	.add = device_came,
	.remove = device_leaves,
};

int skiff_removal_init(void)
{
	return ib_register_client(&removal_client);
}

void skiff_removal_exit(void)
{
	ib_unregister_client(&removal_client);
}
