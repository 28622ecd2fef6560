// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The job that a context is in. */

#include <string.h>

#include <infiniband/skiffdv.h>

#include "method.h"

static struct skiffdv_job_share share(struct skiff_job_share from)
{
	return (struct skiffdv_job_share){ .limit = from.limit, .used = from.used };
}

int skiffdv_query_job(struct ibv_context *context, struct skiffdv_job *job, size_t size)
{
	struct skiff_query_job_resp response = {};
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_out(SKIFF_ATTR_JOB_QUERY_RESP, &response, sizeof(response)),
	};
	struct skiffdv_job whole;
	int err;

	if (!skiffdv_is_supported(context->device))
		return EOPNOTSUPP;
	/* The struct first ended there. */
	if (size < offsetof(struct skiffdv_job, contexts))
		return EINVAL;
	err = SKIFF_CALL(context, SKIFF_OBJECT_JOB, SKIFF_METHOD_JOB_QUERY, attrs);
	if (err)
		return err;
	whole = (struct skiffdv_job){
		.key = response.key,
		.flags = response.flags & SKIFF_JOB_NOT_ISOLATED ? SKIFFDV_JOB_NOT_ISOLATED : 0,
		.refusals = response.refusals,
		.qps = share(response.qps),
		.cqs = share(response.cqs),
		.mrs = share(response.mrs),
		.pinned_bytes = share(response.pinned_bytes),
		.contexts = share(response.contexts),
		.objects = share(response.objects),
	};
	memset(job, 0, size);
	memcpy(job, &whole, size < sizeof(whole) ? size : sizeof(whole));
	return 0;
}
