// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A process's context: its life, its mappings, and skiff's own methods on it. */

#include <linux/cpu.h>

#include "admin/method.h"
#include "device/failure.h"
#include "ext/counter/counter.h"
#include "ext/job/job.h"
#include "verbs/verbs.h"

static int join_device(struct skiff_device *device, struct skiff_context *context)
{
	int err = -EIO;

	/* Its quota's engine threads may have to be started, so CPUs must not come or go. */
	cpus_read_lock();
	mutex_lock(&device->lock);
	if (!device->removing)
		err = skiff_threads_add_context(device, context);
	if (!err)
		list_add_tail(&context->in_device, &device->contexts);
	mutex_unlock(&device->lock);
	cpus_read_unlock();
	return err;
}

/* What a process needs to use the context, whether it has made it or imports it. */
static int offer(struct skiff_context *context, struct skiff_alloc_context_resp *response)
{
	*response = (struct skiff_alloc_context_resp){
		.features = SKIFF_FEATURE_QUEUE_IDS | SKIFF_FEATURE_ARENAS |
			    SKIFF_FEATURE_ATTACHMENTS,
		.doorbell_mmap_size = context->memory.size,
	};
	if (skiff_has(ATOMIC) && skiff_has(COUNTER) && skiff_has(TAG))
		response->features |= SKIFF_FEATURE_TOOLKIT;
	response->features |= (skiff_has(ALIAS) ? SKIFF_FEATURE_ALIASES : 0) |
			      (skiff_has(COUNTER) ? SKIFF_FEATURE_COUNTING : 0) |
			      (skiff_has(TAG) ? SKIFF_FEATURE_TAG_RINGS : 0);
	return skiff_shared_offer(context, &context->memory, &response->doorbell_mmap_offset);
}

/* It also undoes a creation that has failed at any point after the context was charged. */
static void free_context(struct skiff_context *context)
{
	kfree(context->cntrs);
	skiff_shared_free(context, &context->memory);
	skiff_uncharge(context->account, SKIFF_KIND_CONTEXT);
	skiff_account_put(context->account);
}

static int alloc_ucontext(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_context *context = to_skiff_context(ib);
	struct skiff_alloc_context_resp response;
	int err = skiff_check_udata(udata, sizeof(response));

	if (err)
		return err;
	context->account = skiff_account_create(device);
	if (!context->account)
		return -ENOMEM;
	if (skiff_has(JOB))
		context->account->quota = skiff_job_enter();
	err = skiff_charge(context->account, SKIFF_KIND_CONTEXT);
	if (err) {
		skiff_account_put(context->account);
		return err;
	}

	mutex_init(&context->mmap_lock);
	err = skiff_has(COUNTER) ? skiff_cntrs_open(context) : 0;
	err = err ?: skiff_doorbells_create(context);
	err = err ?: offer(context, &response);
	err = err ?: ib_copy_to_udata(udata, &response, sizeof(response));
	err = err ?: join_device(device, context);
	if (err)
		free_context(context);
	return err;
}

/* Its QPs and kick files are gone. */
static void dealloc_ucontext(struct ib_ucontext *ib)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_context *context = to_skiff_context(ib);

	mutex_lock(&device->lock);
	skiff_threads_remove_context(device, context);
	list_del(&context->in_device);
	mutex_unlock(&device->lock);
	skiff_doorbells_set_dead(context);
	free_context(context);
}

static int map(struct ib_ucontext *ib, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND);
	return skiff_shared_map(to_skiff_context(ib), vma->vm_pgoff, vma, vma->vm_start,
				vma->vm_end - vma->vm_start);
}

/*
 * The core removes a device without waiting for its processes only if this operation exists. There
 * is nothing to do, as mappings keep their pages.
 */
static void disassociate_ucontext(struct ib_ucontext *ib)
{
}

/*
 * The core answers a process that imports a context only if this operation exists. The driver's
 * part of the answer comes from SKIFF_METHOD_CONTEXT_IMPORT.
 */
static int query_ucontext(struct ib_ucontext *ib, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

const struct ib_device_ops skiff_context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = map,
	.mmap_free = skiff_mmap_free,
	.query_ucontext = query_ucontext,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, skiff_context, ib),
};

/*
 * Maps offered memory into an arena: one large mapping that holds many rings, so that they do not
 * each need their own. After a failure some of the pages may be there, and the offer stays open.
 */
static int insert(struct skiff_context *context, const struct skiff_insert *request)
{
	struct vm_area_struct *vma;
	int err = -EINVAL;

	if (!PAGE_ALIGNED(request->mmap_offset | request->addr))
		return -EINVAL;
	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, request->addr);
	if (vma && skiff_is_arena(vma))
		err = skiff_shared_map(context, request->mmap_offset >> PAGE_SHIFT, vma,
				       request->addr, request->mmap_size);
	mmap_read_unlock(current->mm);
	return err;
}

static int respond(struct uverbs_attr_bundle *attrs, const void *response, size_t size)
{
	return uverbs_copy_to_struct_or_zero(attrs, SKIFF_ATTR_CONTEXT_RESPONSE, response, size);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_IMPORT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_alloc_context_resp response;

	if (IS_ERR(context))
		return PTR_ERR(context);
	return offer(to_skiff_context(context), &response) ?:
		       respond(attrs, &response, sizeof(response));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_IMPORT,
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_CONTEXT_RESPONSE,
						UVERBS_ATTR_STRUCT(struct skiff_alloc_context_resp,
								   reserved),
						UA_MANDATORY));

/* It only tells the process whether the handle is a PD, which the core has checked by now. */
static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_IMPORT_PD)(struct uverbs_attr_bundle *attrs)
{
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_IMPORT_PD,
			    SKIFF_TAKES(SKIFF_ATTR_CONTEXT_HANDLE, UVERBS_OBJECT_PD, READ));

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_MAP_DM)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_map_dm_resp response;

	return skiff_dm_offer(uverbs_attr_get_obj(attrs, SKIFF_ATTR_CONTEXT_HANDLE), &response) ?:
		       respond(attrs, &response, sizeof(response));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_MAP_DM,
			    SKIFF_TAKES(SKIFF_ATTR_CONTEXT_HANDLE, UVERBS_OBJECT_DM, READ),
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_CONTEXT_RESPONSE,
						UVERBS_ATTR_STRUCT(struct skiff_map_dm_resp,
								   length),
						UA_MANDATORY));

/*
 * Reads the clock of completions' timestamps. A process's own CLOCK_MONOTONIC would not do, as a
 * time namespace shifts it.
 */
static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_READ_CLOCK)(struct uverbs_attr_bundle *attrs)
{
	u64 now = ktime_get_ns();

	return respond(attrs, &now, sizeof(now));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_READ_CLOCK,
			    SKIFF_WRITES(SKIFF_ATTR_CONTEXT_RESPONSE, u64));

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_INSERT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_insert request;

	if (IS_ERR(context))
		return PTR_ERR(context);
	return uverbs_copy_from(&request, attrs, SKIFF_ATTR_CONTEXT_REQUEST) ?:
		       insert(to_skiff_context(context), &request);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_INSERT,
			    SKIFF_READS(SKIFF_ATTR_CONTEXT_REQUEST, struct skiff_insert));

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_REFUSAL)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_refusal refusal;

	if (IS_ERR(context))
		return PTR_ERR(context);
	return uverbs_copy_from(&refusal, attrs, SKIFF_ATTR_CONTEXT_REQUEST) ?:
		       skiff_failures_add_refusal(to_skiff_context(context)->account, &refusal);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_REFUSAL,
			    SKIFF_READS(SKIFF_ATTR_CONTEXT_REQUEST, struct skiff_refusal));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_CONTEXT, &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_IMPORT),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_IMPORT_PD),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_MAP_DM),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_READ_CLOCK),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_INSERT),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_REFUSAL));

SKIFF_DEFINE_METHODS(skiff_context_methods, SKIFF_OBJECT_CONTEXT);
