/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A job is a cgroup's partition key, limits and engine CPUs, on all devices. A context belongs for
 * life to the job that its process was in when it opened the device.
 */
#ifndef SKIFF_ENGINE_JOB_H
#define SKIFF_ENGINE_JOB_H

#include "engine/device.h"
#include "transport/span.h"

#define SKIFF_PKEY_FULL_MEMBER 0x8000

/* What the administrator chose. */
struct skiff_job_terms {
	u64 cgroup_id;
	u64 limits[__SKIFF_RESOURCE_COUNT]; /* U64_MAX for none */
	u16 key;
	bool isolated; /* if not, the key only names it */
};

struct skiff_job {
	/* Fixed. */
	struct skiff_job_terms terms;
	cpumask_var_t cpus;

	/* Under the jobs' lock. Once deleted it is unhashed, and lasts until it has no users. */
	struct hlist_node by_cgroup;
	unsigned int users; /* contexts and XRC domains */

	atomic64_t used[__SKIFF_RESOURCE_COUNT];
	atomic64_t refusals;
};

/* A copy, which nobody shares. */
struct skiff_job_state {
	struct skiff_job_terms terms;
	u64 used[__SKIFF_RESOURCE_COUNT];
	u64 refusals;
	bool deleted;
};

int skiff_job_add(const struct skiff_job_terms *terms, const struct cpumask *cpus);
int skiff_job_delete(u16 key);
bool skiff_job_read_next(unsigned long *key, struct skiff_job_state *state, struct cpumask *cpus);
void skiff_jobs_exit(void);

struct skiff_job *skiff_job_enter(void);
struct skiff_job *skiff_job_share(struct skiff_job *job);
void skiff_job_leave(struct skiff_job *job);

/* These take a NULL job. */
int skiff_job_debit(struct skiff_job *job, struct skiff_device *device,
		    enum skiff_resource resource, u64 amount);
void skiff_job_credit(struct skiff_job *job, enum skiff_resource resource, u64 amount);

static inline u16 skiff_job_pkey(const struct skiff_job *job)
{
	return job && job->terms.isolated ? job->terms.key | SKIFF_PKEY_FULL_MEMBER :
					    SKIFF_DEFAULT_PKEY;
}

#endif
