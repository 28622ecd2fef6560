/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every object counts against its device's limit, and against its account: a job's limits and a
 * memory cgroup's. A kernel client's account is NULL.
 */
#ifndef SKIFF_VERBS_ACCOUNT_H
#define SKIFF_VERBS_ACCOUNT_H

#include "engine/job.h"

struct ib_umem;

int skiff_account_open(struct skiff_account *account);
void skiff_account_copy(struct skiff_account *account, const struct skiff_account *from);
void skiff_account_close(struct skiff_account *account);

static inline const struct skiff_account *skiff_account_of(const struct skiff_context *context)
{
	return context ? &context->account : NULL;
}

int skiff_kind_limit(enum skiff_kind kind);
int skiff_object_charge(struct skiff_device *device, const struct skiff_account *account,
			enum skiff_kind kind);
void skiff_object_uncharge(struct skiff_device *device, const struct skiff_account *account,
			   enum skiff_kind kind);

struct ib_umem *skiff_pages_pin(struct skiff_context *context, u64 start, u64 length, int access);
void skiff_pages_unpin(struct skiff_context *context, struct ib_umem *umem);

#endif
