/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A job is a cgroup's partition key, limits and engine CPUs, on all devices. A context belongs for
 * life to the job that its process was in when it opened the device.
 */
#ifndef SKIFF_EXT_JOB_JOB_H
#define SKIFF_EXT_JOB_JOB_H

#include "device/device.h"

struct skiff_job {
	/* Fixed once the job has been added. */
	struct skiff_quota quota; /* what the accounts of its processes point to */
	u64 cgroup_id;
	u64 limits[__SKIFF_RESOURCE_COUNT]; /* U64_MAX for none */
	u16 key;
	bool isolated; /* its QPs are in the partition @key; otherwise the key is only a name */
	struct cpumask cpus; /* for engine threads of its own; may be empty */

	/* Under skiff_jobs_lock. A deleted job is unhashed, and lasts until it has no users. */
	struct hlist_node by_cgroup;
	unsigned int users; /* how many accounts point to it */

	atomic64_t used[__SKIFF_RESOURCE_COUNT];
	atomic64_t refusals; /* how many calls have failed at a limit */
};

/* For the verbs. */
extern const struct uapi_definition skiff_job_methods[];
int skiff_jobs_init(void);
void skiff_jobs_exit(void);
struct skiff_quota *skiff_job_enter(void);

/* job.c */
extern struct mutex skiff_jobs_lock;
extern struct xarray skiff_jobs;
int skiff_job_add(struct skiff_job *job);
int skiff_job_delete(u16 key);

#define skiff_job_is_deleted(job) hlist_unhashed(&(job)->by_cgroup)

#endif
