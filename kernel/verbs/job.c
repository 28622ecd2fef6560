// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <rdma/ib_umem.h>

#include "verbs/verbs.h"

#define UVERBS_MODULE_NAME skiff
#include <rdma/uverbs_named_ioctl.h>

static const enum skiff_resource resources[] = {
	[SKIFF_QUOTA_QP] = SKIFF_RESOURCE_QPS,
	[SKIFF_QUOTA_CQ] = SKIFF_RESOURCE_CQS,
	[SKIFF_QUOTA_MR] = SKIFF_RESOURCE_MRS,
};

int skiff_object_admit(struct skiff_device *device, struct skiff_job *job, enum skiff_quota quota)
{
	int err = skiff_job_debit(job, device, resources[quota], 1);

	if (err)
		return err;
	err = skiff_quota_take(device, quota);
	if (err)
		skiff_job_credit(job, resources[quota], 1);
	return err;
}

void skiff_object_dismiss(struct skiff_device *device, struct skiff_job *job,
			  enum skiff_quota quota)
{
	skiff_quota_give_back(device, quota);
	skiff_job_credit(job, resources[quota], 1);
}

static unsigned long pinned_bytes(unsigned long start, size_t length)
{
	return PAGE_ALIGN(start + length) - PAGE_ALIGN_DOWN(start);
}

/* The job pays first, so that it cannot pin more than its limit even for a moment. */
struct ib_umem *skiff_pages_pin(struct skiff_context *context, u64 start, u64 length, int access)
{
	unsigned long bytes;
	struct ib_umem *umem;
	int err;

	if (start + length < start || start + length > ULONG_MAX - PAGE_SIZE)
		return ERR_PTR(-EINVAL);
	bytes = pinned_bytes(start, length);
	err = skiff_job_charge(context, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	if (err)
		return ERR_PTR(err);
	umem = ib_umem_get_va(context->ib.device, start, length, access);
	if (IS_ERR(umem))
		skiff_job_refund(context, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	return umem;
}

void skiff_pages_unpin(struct skiff_context *context, struct ib_umem *umem)
{
	unsigned long bytes;

	if (!umem)
		return;
	bytes = pinned_bytes(umem->address, umem->length);
	ib_umem_release(umem);
	skiff_job_refund(context, SKIFF_RESOURCE_PINNED_BYTES, bytes);
}

static struct skiff_job_share share_of(const struct skiff_job *job, enum skiff_resource resource)
{
	return (struct skiff_job_share){
		.limit = job->terms.limits[resource],
		.used = atomic64_read(&job->used[resource]),
	};
}

static int UVERBS_HANDLER(SKIFF_METHOD_JOB_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_query_job_resp response = {};
	const struct skiff_job *job;

	if (IS_ERR(context))
		return PTR_ERR(context);
	job = to_skiff_context(context)->job;
	if (!job)
		return -ENOENT;
	response.key = job->terms.key;
	response.refusals = atomic64_read(&job->refusals);
	response.qps = share_of(job, SKIFF_RESOURCE_QPS);
	response.cqs = share_of(job, SKIFF_RESOURCE_CQS);
	response.mrs = share_of(job, SKIFF_RESOURCE_MRS);
	response.pinned_bytes = share_of(job, SKIFF_RESOURCE_PINNED_BYTES);
	return uverbs_copy_to_struct_or_zero(attrs, SKIFF_ATTR_JOB_QUERY_RESP, &response,
					     sizeof(response));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_JOB_QUERY,
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_JOB_QUERY_RESP,
						UVERBS_ATTR_STRUCT(struct skiff_query_job_resp,
								   pinned_bytes),
						UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_JOB, &UVERBS_METHOD(SKIFF_METHOD_JOB_QUERY));

const struct uapi_definition skiff_job_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_JOB),
	{},
};
