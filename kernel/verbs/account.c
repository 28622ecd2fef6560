// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <rdma/ib_umem.h>
#include <rdma/skiff_toolkit.h>

#include "verbs/memcg.h"
#include "verbs/verbs.h"

#define CONTEXTS BIT(SKIFF_RESOURCE_CONTEXTS)
#define OBJECTS BIT(SKIFF_RESOURCE_OBJECTS)

/*
 * @uncharged_bytes is a little more than Linux allocates for one outside any cgroup: the handle,
 * the object and its index entries, and for AHs and attachments a route or an IP membership.
 */
static const struct kind {
	int device_limit;
	unsigned long job_resources;
	u32 uncharged_bytes;
} kinds[SKIFF_KINDS] = {
	[SKIFF_KIND_CONTEXT] = { INT_MAX, CONTEXTS, 8192 },
	[SKIFF_KIND_PD] = { SKIFF_MAX_PD, OBJECTS, 384 },
	[SKIFF_KIND_XRCD] = { SKIFF_MAX_PD, OBJECTS, 640 },
	[SKIFF_KIND_AH] = { SKIFF_MAX_AH, OBJECTS, 640 },
	[SKIFF_KIND_MR] = { SKIFF_MAX_MR, OBJECTS | BIT(SKIFF_RESOURCE_MRS), 384 },
	[SKIFF_KIND_MW] = { SKIFF_MAX_MW, OBJECTS, 384 },
	[SKIFF_KIND_DM] = { INT_MAX, OBJECTS, 256 },
	[SKIFF_KIND_CQ] = { SKIFF_MAX_CQ, OBJECTS | BIT(SKIFF_RESOURCE_CQS), 1024 },
	[SKIFF_KIND_SRQ] = { SKIFF_MAX_SRQ, OBJECTS, 1024 },
	[SKIFF_KIND_QP] = { SKIFF_MAX_QP, OBJECTS | BIT(SKIFF_RESOURCE_QPS), 2048 },
	[SKIFF_KIND_CNTR] = { SKIFF_MAX_CNTRS, OBJECTS, 256 },
	[SKIFF_KIND_ATTACHMENT] = { INT_MAX, OBJECTS, 1024 },
	/* These two are the device's, whoever has attached. */
	[SKIFF_KIND_GROUP] = { SKIFF_MAX_GROUPS },
	[SKIFF_KIND_MEMBERSHIP] = { SKIFF_MAX_MEMBERSHIPS },
};

/* Of the calling process. */
int skiff_account_open(struct skiff_account *account)
{
	account->memcg = skiff_memcg_get_current();
	if (IS_ERR(account->memcg))
		return PTR_ERR(account->memcg);
	account->job = skiff_job_enter();
	return 0;
}

void skiff_account_copy(struct skiff_account *account, const struct skiff_account *from)
{
	account->memcg = skiff_memcg_get(from->memcg);
	account->job = skiff_job_share(from->job);
}

void skiff_account_close(struct skiff_account *account)
{
	skiff_job_leave(account->job);
	skiff_memcg_put(account->memcg);
}

int skiff_kind_limit(enum skiff_kind kind)
{
	return kinds[kind].device_limit;
}

/* Gives back those of the kind's resources that come before @end. */
static void credit_job(struct skiff_job *job, const struct kind *kind, unsigned int end)
{
	unsigned int resource;

	for_each_set_bit(resource, &kind->job_resources, end)
		skiff_job_credit(job, resource, 1);
}

static int charge_memcg(struct skiff_device *device, struct skiff_memcg *memcg, long bytes)
{
	if (skiff_memcg_try_charge(memcg, bytes))
		return 0;
	return skiff_refuse(&device->ib, -ENOMEM, "the memory cgroup has all the objects it may");
}

static int charge_account(struct skiff_device *device, const struct skiff_account *account,
			  const struct kind *kind)
{
	unsigned int resource;
	int err = 0;

	for_each_set_bit(resource, &kind->job_resources, __SKIFF_RESOURCE_COUNT) {
		err = skiff_job_debit(account->job, device, resource, 1);
		if (err)
			break;
	}
	if (!err)
		err = charge_memcg(device, account->memcg, kind->uncharged_bytes);
	if (err)
		credit_job(account->job, kind, resource);
	return err;
}

int skiff_object_charge(struct skiff_device *device, const struct skiff_account *account,
			enum skiff_kind kind)
{
	int limit = kinds[kind].device_limit, err;

	if (!atomic_add_unless(&device->in_use[kind], 1, limit))
		return skiff_refuse(&device->ib, -ENOMEM, "it has its %d objects of that kind",
				    limit);
	err = account ? charge_account(device, account, &kinds[kind]) : 0;
	if (err)
		atomic_dec(&device->in_use[kind]);
	return err;
}

void skiff_object_uncharge(struct skiff_device *device, const struct skiff_account *account,
			   enum skiff_kind kind)
{
	atomic_dec(&device->in_use[kind]);
	if (!account)
		return;
	credit_job(account->job, &kinds[kind], __SKIFF_RESOURCE_COUNT);
	skiff_memcg_uncharge(account->memcg, kinds[kind].uncharged_bytes);
}

static unsigned long pinned_bytes(unsigned long start, size_t length)
{
	return PAGE_ALIGN(start + length) - PAGE_ALIGN_DOWN(start);
}

/* The core's list of the pages. The same pages can be registered again and again. */
static long list_bytes(const struct ib_umem *umem)
{
	return (long)umem->sgt_append.total_nents * sizeof(struct scatterlist);
}

/* The job pays first, so that it cannot pin more than its limit even for a moment. */
struct ib_umem *skiff_pages_pin(struct skiff_context *context, u64 start, u64 length, int access)
{
	struct skiff_device *device = to_skiff_device(context->ib.device);
	const struct skiff_account *account = &context->account;
	unsigned long bytes;
	struct ib_umem *umem;
	int err;

	if (start + length < start || start + length > ULONG_MAX - PAGE_SIZE)
		return ERR_PTR(-EINVAL);
	bytes = pinned_bytes(start, length);
	err = skiff_job_debit(account->job, device, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	if (err)
		return ERR_PTR(err);
	umem = ib_umem_get_va(&device->ib, start, length, access);
	if (!IS_ERR(umem) && charge_memcg(device, account->memcg, list_bytes(umem))) {
		ib_umem_release(umem);
		umem = ERR_PTR(-ENOMEM);
	}
	if (IS_ERR(umem))
		skiff_job_credit(account->job, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	return umem;
}

void skiff_pages_unpin(struct skiff_context *context, struct ib_umem *umem)
{
	unsigned long bytes;

	if (!umem)
		return;
	bytes = pinned_bytes(umem->address, umem->length);
	skiff_memcg_uncharge(context->account.memcg, list_bytes(umem));
	ib_umem_release(umem);
	skiff_job_credit(context->account.job, SKIFF_RESOURCE_PINNED_BYTES, bytes);
}
