/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an object costs its context's job. A kernel client's context is NULL. */
#ifndef SKIFF_VERBS_JOB_H
#define SKIFF_VERBS_JOB_H

#include <rdma/uverbs_ioctl.h>

#include "engine/job.h"

struct ib_umem;

extern const struct uapi_definition skiff_job_definitions[];

/* For a QP, CQ or MR: both the device's quota and the job's limit. */
int skiff_object_admit(struct skiff_device *device, struct skiff_job *job, enum skiff_quota quota);
void skiff_object_dismiss(struct skiff_device *device, struct skiff_job *job,
			  enum skiff_quota quota);

struct ib_umem *skiff_pages_pin(struct skiff_context *context, u64 start, u64 length, int access);
void skiff_pages_unpin(struct skiff_context *context, struct ib_umem *umem);

#endif
