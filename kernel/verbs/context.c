// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A process's context, and what it is told when its device is removed. */

#include <linux/cpu.h>

#include "engine/poller.h"
#include "verbs/verbs.h"

/* Enough turns to flush the deepest queues. */
#define FLUSH_TURNS (2 * SKIFF_MAX_WR * SKIFF_FLUSH_COST / SKIFF_TURN_BUDGET)

/*
 * Reads a command's driver data into @command, which is zeroed and keeps what is not given. Any
 * more must be zero, as it would ask for what this module does not know.
 */
int skiff_read_udata(struct ib_udata *udata, void *command, size_t size, size_t response_size)
{
	if (!udata)
		return 0;
	if (udata->inlen > size && !ib_is_udata_cleared(udata, size, udata->inlen - size))
		return -EOPNOTSUPP;
	if (udata->outlen < response_size)
		return -EINVAL;
	return size ? ib_copy_from_udata(command, udata, min(size, udata->inlen)) : 0;
}

static int join_device(struct skiff_device *device, struct skiff_context *context)
{
	int err = -EIO;

	/* The job's engine threads may have to be started. */
	cpus_read_lock();
	mutex_lock(&device->lock);
	if (!device->removing)
		err = skiff_pollers_add_context(device, context);
	if (!err)
		list_add_tail(&context->in_device, &device->contexts);
	mutex_unlock(&device->lock);
	cpus_read_unlock();
	return err;
}

static int open_account(struct skiff_context *context)
{
	int err = skiff_account_open(&context->account);

	if (err)
		return err;
	err = skiff_object_charge(to_skiff_device(context->ib.device), &context->account,
				  SKIFF_KIND_CONTEXT);
	if (err)
		skiff_account_close(&context->account);
	return err;
}

static void close_account(struct skiff_context *context)
{
	skiff_object_uncharge(to_skiff_device(context->ib.device), &context->account,
			      SKIFF_KIND_CONTEXT);
	skiff_account_close(&context->account);
}

/* What a process needs to use the context, whether it has made it or imports it. */
int skiff_context_offer(struct skiff_context *context, struct skiff_alloc_context_resp *response)
{
	*response = (struct skiff_alloc_context_resp){
		.features = SKIFF_FEATURE_TOOLKIT | SKIFF_FEATURE_QUEUE_IDS | SKIFF_FEATURE_ARENAS |
			    SKIFF_FEATURE_ATTACHMENTS,
		.doorbell_mmap_size = context->memory.size,
	};
	return skiff_memory_offer(context, &context->memory, &response->doorbell_mmap_offset);
}

static int alloc_ucontext(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct skiff_context *context = to_skiff_context(ib);
	struct skiff_alloc_context_resp response;
	int err;

	context->uid = current_euid();
	context->net_cookie = current->nsproxy->net_ns->net_cookie;
	mutex_init(&context->mmap_lock);
	spin_lock_init(&context->feed_lock);
	spin_lock_init(&context->deferred_lock);
	INIT_LIST_HEAD(&context->deferred_cntrs);
	skiff_table_init(&context->qps);
	err = skiff_check_udata(udata, sizeof(response)) ?: open_account(context);
	if (err)
		return err;

	err = skiff_shared_alloc(&context->memory, sizeof(*context->page));
	context->page = context->memory.addr;
	if (!err)
		err = skiff_context_offer(context, &response);
	if (!err)
		err = ib_copy_to_udata(udata, &response, sizeof(response)) ?:
			      join_device(to_skiff_device(ib->device), context);
	if (err) {
		skiff_memory_destroy(context, &context->memory);
		close_account(context);
	}
	return err;
}

/* Its QPs and kick files are gone. */
static void dealloc_ucontext(struct ib_ucontext *ib)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_context *context = to_skiff_context(ib);

	mutex_lock(&device->lock);
	skiff_pollers_remove_context(device, context);
	list_del(&context->in_device);
	mutex_unlock(&device->lock);
	close_account(context);

	WRITE_ONCE(context->page->dead, 1);
	skiff_memory_destroy(context, &context->memory);
}

/* Having it lets the core remove the device without waiting. Mappings just keep their pages. */
static void disassociate_ucontext(struct ib_ucontext *ib)
{
}

/* Having it lets the core tell an importer its part. The rest is SKIFF_METHOD_CONTEXT_IMPORT. */
static int query_ucontext(struct ib_ucontext *ib, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

const struct ib_device_ops skiff_context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = skiff_mmap,
	.mmap_free = skiff_mmap_free,
	.query_ucontext = query_ucontext,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, skiff_context, ib),
};

/* Returns whether there may be more to flush. */
static bool flush_some(struct skiff_context *context, u32 slot)
{
	struct skiff_qp *qp;
	bool more = false;

	skiff_hold_begin();
	qp = skiff_table_find(&context->qps, slot);
	if (qp) {
		spin_lock(&qp->requester_lock);
		more = skiff_state(&qp->transport) != IB_QPS_RESET &&
		       skiff_transport_fail(&qp->transport);
		spin_unlock(&qp->requester_lock);
		more |= skiff_qp_run(qp) > 0;
	}
	skiff_hold_end();
	cond_resched();
	return more;
}

static void flush_context(struct skiff_context *context)
{
	for (u32 slot = 0; slot < atomic_read(&context->slots); slot++)
		for (int turn = 0; turn < FLUSH_TURNS && flush_some(context, slot); turn++)
			;
	/* A poller that sees this also sees the flushed work. Pairs with its acquire. */
	smp_store_release(&context->page->dead, 1);
}

static int device_came(struct ib_device *ib)
{
	struct skiff_device *device = to_skiff_device(ib);

	if (ib->ops.driver_id != SKIFF_RDMA_DRIVER)
		return -EOPNOTSUPP;
	/* It comes again after a move to another namespace. */
	mutex_lock(&device->lock);
	device->removing = false;
	mutex_unlock(&device->lock);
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
