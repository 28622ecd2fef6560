// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps the jobs, finds a process's job by its cgroup, and enforces the job's limits. */
#include <linux/cgroup.h>
#include <linux/hashtable.h>

#include "admin/method.h"
#include "ext/job/job.h"

/* Guards both tables. No other lock of ours nests inside it. */
DEFINE_MUTEX(skiff_jobs_lock);
/*
 * By key. A deleted job stays here while it has users, because a new job with the same key would
 * share a partition with the processes that are left.
 */
DEFINE_XARRAY(skiff_jobs);
/* A cgroup's ID is never reused, so a job needs no reference to its cgroup. */
static DEFINE_HASHTABLE(by_cgroup, 8);

static struct skiff_job *find_by_cgroup(u64 id)
{
	struct skiff_job *job;

	lockdep_assert_held(&skiff_jobs_lock);
	hash_for_each_possible(by_cgroup, job, by_cgroup, id)
		if (job->cgroup_id == id)
			return job;
	return NULL;
}

static void free_if_unused(struct skiff_job *job)
{
	lockdep_assert_held(&skiff_jobs_lock);
	if (skiff_job_is_deleted(job) && !job->users)
		kfree(xa_erase(&skiff_jobs, job->key));
}

#define job_of(pointer) container_of(pointer, struct skiff_job, quota)

static void leave(struct skiff_quota *quota)
{
	mutex_lock(&skiff_jobs_lock);
	job_of(quota)->users--;
	free_if_unused(job_of(quota));
	mutex_unlock(&skiff_jobs_lock);
}

/*
 * Adding first and undoing on failure would exceed the limit for a moment, and could make another
 * process of the job fail for no reason. Hence the cmpxchg loop.
 */
static bool charge(struct skiff_quota *quota, enum skiff_resource resource, s64 amount)
{
	struct skiff_job *job = job_of(quota);
	s64 used = atomic64_read(&job->used[resource]);

	while (amount < 0 || amount <= job->limits[resource] - used)
		if (atomic64_try_cmpxchg(&job->used[resource], &used, used + amount))
			return true;
	atomic64_inc(&job->refusals);
	return false;
}

/*
 * Publishes @job, whose settings the caller has filled in. Fails with -EEXIST if a job has the key,
 * -EBUSY if a deleted one still has it, and -EALREADY if the cgroup has a job.
 */
int skiff_job_add(struct skiff_job *job)
{
	struct skiff_job *holder;
	int err;

	job->quota.pkey = job->isolated ? job->key | SKIFF_PKEY_FULL_MEMBER : SKIFF_DEFAULT_PKEY;
	job->quota.cpus = cpumask_empty(&job->cpus) ? NULL : &job->cpus;
	job->quota.charge = charge;
	job->quota.put = leave;

	mutex_lock(&skiff_jobs_lock);
	holder = xa_load(&skiff_jobs, job->key);
	if (holder)
		err = skiff_job_is_deleted(holder) ? -EBUSY : -EEXIST;
	else if (find_by_cgroup(job->cgroup_id))
		err = -EALREADY;
	else
		err = xa_insert(&skiff_jobs, job->key, job, GFP_KERNEL);
	if (!err)
		hash_add(by_cgroup, &job->by_cgroup, job->cgroup_id);
	mutex_unlock(&skiff_jobs_lock);
	return err;
}

int skiff_job_delete(u16 key)
{
	struct skiff_job *job;
	int err = -ENOENT;

	mutex_lock(&skiff_jobs_lock);
	job = xa_load(&skiff_jobs, key);
	if (job && !skiff_job_is_deleted(job)) {
		hash_del(&job->by_cgroup);
		free_if_unused(job);
		err = 0;
	}
	mutex_unlock(&skiff_jobs_lock);
	return err;
}

/* The module is being unloaded, so no job has users. */
void skiff_jobs_exit(void)
{
	struct skiff_job *job;
	unsigned long key;

	xa_for_each(&skiff_jobs, key, job)
		kfree(job);
	xa_destroy(&skiff_jobs);
}

/* Returns the job of the caller's cgroup or its nearest ancestor, with one more user, or NULL. */
struct skiff_quota *skiff_job_enter(void)
{
	struct skiff_job *job = NULL;
	struct cgroup *cgroup;

	mutex_lock(&skiff_jobs_lock);
	rcu_read_lock();
	for (cgroup = task_dfl_cgroup(current); cgroup && !job; cgroup = cgroup_parent(cgroup))
		job = find_by_cgroup(cgroup_id(cgroup));
	rcu_read_unlock();
	if (job)
		job->users++;
	mutex_unlock(&skiff_jobs_lock);
	return job ? &job->quota : NULL;
}

static struct skiff_job_share share_of(const struct skiff_job *job, enum skiff_resource resource)
{
	return (struct skiff_job_share){
		.limit = job->limits[resource],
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
	if (!to_skiff_context(context)->account->quota)
		return -ENOENT;
	job = job_of(to_skiff_context(context)->account->quota);
	response.key = job->key;
	response.flags = job->isolated ? 0 : SKIFF_JOB_NOT_ISOLATED;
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

SKIFF_DEFINE_METHODS(skiff_job_methods, SKIFF_OBJECT_JOB);
