// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cgroup.h>
#include <linux/hashtable.h>

#include "engine/job.h"

/* Guards both tables. No other lock of ours is held with it. */
static DEFINE_MUTEX(jobs_lock);
/* A deleted job stays here, or a new one with its key would reach the processes that are left. */
static DEFINE_XARRAY(by_key);
/* A cgroup's ID is never used again, so a job need not keep its cgroup. */
static DEFINE_HASHTABLE(by_cgroup, 8);

static struct skiff_job *find_by_cgroup(u64 id)
{
	struct skiff_job *job;

	lockdep_assert_held(&jobs_lock);
	hash_for_each_possible(by_cgroup, job, by_cgroup, id)
		if (job->terms.cgroup_id == id)
			return job;
	return NULL;
}

static bool is_deleted(const struct skiff_job *job)
{
	return hlist_unhashed(&job->by_cgroup);
}

static void free_job(struct skiff_job *job)
{
	free_cpumask_var(job->cpus);
	kfree(job);
}

static void free_if_over(struct skiff_job *job)
{
	lockdep_assert_held(&jobs_lock);
	if (is_deleted(job) && !job->users)
		free_job(xa_erase(&by_key, job->terms.key));
}

static int insert(struct skiff_job *job)
{
	struct skiff_job *holder = xa_load(&by_key, job->terms.key);
	int err;

	if (holder)
		return is_deleted(holder) ? -EBUSY : -EEXIST;
	if (find_by_cgroup(job->terms.cgroup_id))
		return -EALREADY;
	err = xa_insert(&by_key, job->terms.key, job, GFP_KERNEL);
	if (!err)
		hash_add(by_cgroup, &job->by_cgroup, job->terms.cgroup_id);
	return err;
}

/* Fails with EEXIST if a job has the key, EBUSY if a deleted one has, EALREADY for the cgroup. */
int skiff_job_add(const struct skiff_job_terms *terms, const struct cpumask *cpus)
{
	struct skiff_job *job = kzalloc(sizeof(*job), GFP_KERNEL);
	int err;

	if (!job || !zalloc_cpumask_var(&job->cpus, GFP_KERNEL)) {
		kfree(job);
		return -ENOMEM;
	}
	job->terms = *terms;
	cpumask_copy(job->cpus, cpus);

	mutex_lock(&jobs_lock);
	err = insert(job);
	mutex_unlock(&jobs_lock);
	if (err)
		free_job(job);
	return err;
}

int skiff_job_delete(u16 key)
{
	struct skiff_job *job;
	int err = -ENOENT;

	mutex_lock(&jobs_lock);
	job = xa_load(&by_key, key);
	if (job && !is_deleted(job)) {
		hash_del(&job->by_cgroup);
		free_if_over(job);
		err = 0;
	}
	mutex_unlock(&jobs_lock);
	return err;
}

/* Copies the first job at or after @key, if there is one. */
bool skiff_job_read_next(unsigned long *key, struct skiff_job_state *state, struct cpumask *cpus)
{
	struct skiff_job *job;

	mutex_lock(&jobs_lock);
	job = xa_find(&by_key, key, ULONG_MAX, XA_PRESENT);
	if (job) {
		state->terms = job->terms;
		for (unsigned int i = 0; i < ARRAY_SIZE(job->used); i++)
			state->used[i] = atomic64_read(&job->used[i]);
		state->refusals = atomic64_read(&job->refusals);
		state->deleted = is_deleted(job);
		cpumask_copy(cpus, job->cpus);
	}
	mutex_unlock(&jobs_lock);
	return job;
}

/* No context is left. */
void skiff_jobs_exit(void)
{
	struct skiff_job *job;
	unsigned long key;

	xa_for_each(&by_key, key, job)
		free_job(job);
	xa_destroy(&by_key);
}

static struct skiff_job *find_current(void)
{
	struct skiff_job *job = NULL;
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup;

	rcu_read_lock();
	for (cgroup = task_dfl_cgroup(current); cgroup && !job; cgroup = cgroup_parent(cgroup))
		job = find_by_cgroup(cgroup_id(cgroup));
	rcu_read_unlock();
#endif
	return job;
}

/* Counts a context into the job of the caller's cgroup or its nearest ancestor. NULL if none. */
struct skiff_job *skiff_job_enter(void)
{
	struct skiff_job *job;

	mutex_lock(&jobs_lock);
	job = find_current();
	if (job)
		job->users++;
	mutex_unlock(&jobs_lock);
	return job;
}

/* Counts one more user of a job that has one. */
struct skiff_job *skiff_job_share(struct skiff_job *job)
{
	mutex_lock(&jobs_lock);
	if (job)
		job->users++;
	mutex_unlock(&jobs_lock);
	return job;
}

void skiff_job_leave(struct skiff_job *job)
{
	if (!job)
		return;
	mutex_lock(&jobs_lock);
	job->users--;
	free_if_over(job);
	mutex_unlock(&jobs_lock);
}

/* It never overshoots for a moment, which would make others in the job fail for no reason. */
int skiff_job_debit(struct skiff_job *job, struct skiff_device *device,
		    enum skiff_resource resource, u64 amount)
{
	s64 used;

	if (!job)
		return 0;
	used = atomic64_read(&job->used[resource]);
	while (amount <= job->terms.limits[resource] - used)
		if (atomic64_try_cmpxchg(&job->used[resource], &used, used + amount))
			return 0;
	atomic64_inc(&job->refusals);
	skiff_count(device->nic.counters, SKIFF_JOB_LIMIT_ERR, 1);
	return -EDQUOT;
}

void skiff_job_credit(struct skiff_job *job, enum skiff_resource resource, u64 amount)
{
	if (job)
		atomic64_sub(amount, &job->used[resource]);
}
