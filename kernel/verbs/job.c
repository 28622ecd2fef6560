// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tells a process of its job. */

#include "verbs/verbs.h"

#define UVERBS_MODULE_NAME skiff
#include <rdma/uverbs_named_ioctl.h>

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
	job = to_skiff_context(context)->account.job;
	if (!job)
		return -ENOENT;
	response.key = job->terms.key;
	response.flags = job->terms.isolated ? 0 : SKIFF_JOB_NOT_ISOLATED;
	response.refusals = atomic64_read(&job->refusals);
	response.qps = share_of(job, SKIFF_RESOURCE_QPS);
	response.cqs = share_of(job, SKIFF_RESOURCE_CQS);
	response.mrs = share_of(job, SKIFF_RESOURCE_MRS);
	response.pinned_bytes = share_of(job, SKIFF_RESOURCE_PINNED_BYTES);
	response.contexts = share_of(job, SKIFF_RESOURCE_CONTEXTS);
	response.objects = share_of(job, SKIFF_RESOURCE_OBJECTS);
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
