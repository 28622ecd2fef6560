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
	int err;

	if (!skiffdv_is_supported(context->device))
		return EOPNOTSUPP;
	if (size < sizeof(*job))
		return EINVAL;
	err = SKIFF_CALL(context, SKIFF_OBJECT_JOB, SKIFF_METHOD_JOB_QUERY, attrs);
	if (err)
		return err;
	memset(job, 0, size);
	job->key = response.key;
	job->refusals = response.refusals;
	job->qps = share(response.qps);
	job->cqs = share(response.cqs);
	job->mrs = share(response.mrs);
	job->pinned_bytes = share(response.pinned_bytes);
	return 0;
}
