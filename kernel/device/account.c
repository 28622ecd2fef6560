// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Charges objects and pinned pages. Every object counts against its device's limit, and against its
 * account: the quota if there is one, and the memory cgroup.
 */
#include <rdma/ib_umem.h>
#include <rdma/skiff_toolkit.h>

#include "device/device.h"

#define CONTEXTS BIT(SKIFF_RESOURCE_CONTEXTS)
#define OBJECTS BIT(SKIFF_RESOURCE_OBJECTS)

/*
 * What one object of each kind costs. @device_limit is how many a device may have, and @resources
 * has a bit for each limit of a quota that it counts against. @uncharged_bytes is a little more
 * than Linux allocates for it outside any cgroup: the handle, the object and its index entries, and
 * for AHs and attachments a route or an IP membership.
 */
static const struct kind {
	int device_limit;
	unsigned long resources;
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
	/* These two count against the device alone, whoever has attached. */
	[SKIFF_KIND_GROUP] = { SKIFF_MAX_GROUPS },
	[SKIFF_KIND_MEMBERSHIP] = { SKIFF_MAX_MEMBERSHIPS },
};

/* Makes an account for the calling process, with one reference and no quota yet. */
struct skiff_account *skiff_account_create(struct skiff_device *device)
{
	struct skiff_account *account = kzalloc(sizeof(*account), GFP_KERNEL_ACCOUNT);

	if (account)
		account->memcg = skiff_memcg_get_current();
	if (!account || IS_ERR(account->memcg)) {
		kfree(account);
		return NULL;
	}
	kref_init(&account->kref);
	account->device = device;
	account->uid = current_euid();
	account->net_cookie = current->nsproxy->net_ns->net_cookie;
	return account;
}

static void release(struct kref *kref)
{
	struct skiff_account *account = container_of(kref, struct skiff_account, kref);

	if (account->quota)
		account->quota->put(account->quota);
	skiff_memcg_put(account->memcg);
	kfree(account);
}

void skiff_account_put(struct skiff_account *account)
{
	kref_put(&account->kref, release);
}

int skiff_kind_limit(enum skiff_kind kind)
{
	return kinds[kind].device_limit;
}

/* A negative @amount gives back, and never fails. */
int skiff_quota_charge(struct skiff_account *account, enum skiff_resource resource, s64 amount)
{
	if (!account->quota || account->quota->charge(account->quota, resource, amount))
		return 0;
	skiff_stat_add(account->device->nic.stats, SKIFF_JOB_LIMIT_ERR, 1);
	return -EDQUOT;
}

/* Gives back the device's count, and those of the kind's resources that come before @end. */
static void give_back(struct skiff_account *account, enum skiff_kind kind, unsigned int end)
{
	unsigned int resource;

	atomic_dec(&account->device->in_use[kind]);
	for_each_set_bit(resource, &kinds[kind].resources, end)
		skiff_quota_charge(account, resource, -1);
}

int skiff_charge(struct skiff_account *account, enum skiff_kind kind)
{
	int limit = kinds[kind].device_limit, err = 0;
	unsigned int resource;

	if (!atomic_add_unless(&account->device->in_use[kind], 1, limit))
		return skiff_refuse(&account->device->ib, -ENOMEM,
				    "it has its %d objects of that kind", limit);
	for_each_set_bit(resource, &kinds[kind].resources, __SKIFF_RESOURCE_COUNT) {
		err = skiff_quota_charge(account, resource, 1);
		if (err)
			break;
	}
	err = err ?: skiff_memcg_charge(account, kinds[kind].uncharged_bytes);
	if (err)
		give_back(account, kind, resource);
	return err;
}

void skiff_uncharge(struct skiff_account *account, enum skiff_kind kind)
{
	give_back(account, kind, __SKIFF_RESOURCE_COUNT);
	skiff_memcg_uncharge(account->memcg, kinds[kind].uncharged_bytes);
}

static unsigned long pinned_bytes(unsigned long start, size_t length)
{
	return PAGE_ALIGN(start + length) - PAGE_ALIGN_DOWN(start);
}

/*
 * The size of the core's list of the pages. It is counted because the same pages can be registered
 * again and again, which makes more lists but pins no more memory.
 */
static long list_bytes(const struct ib_umem *umem)
{
	return (long)umem->sgt_append.total_nents * sizeof(struct scatterlist);
}

/* The quota is charged first, so that no more than its limit is pinned even for a moment. */
struct ib_umem *skiff_pages_pin(struct skiff_account *account, u64 start, u64 length, int access)
{
	struct ib_umem *umem;
	long bytes;
	int err;

	if (start + length < start || start + length > ULONG_MAX - PAGE_SIZE)
		return ERR_PTR(-EINVAL);
	/* No process has this much memory, and a larger amount could turn negative. */
	bytes = min_t(unsigned long, pinned_bytes(start, length), LONG_MAX / 2);
	err = skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, bytes);
	if (err)
		return ERR_PTR(err);
	umem = ib_umem_get_va(&account->device->ib, start, length, access);
	if (!IS_ERR(umem) && skiff_memcg_charge(account, list_bytes(umem))) {
		ib_umem_release(umem);
		umem = ERR_PTR(-ENOMEM);
	}
	if (IS_ERR(umem))
		skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -bytes);
	return umem;
}

void skiff_pages_unpin(struct skiff_account *account, struct ib_umem *umem)
{
	long bytes = pinned_bytes(umem->address, umem->length);

	skiff_memcg_uncharge(account->memcg, list_bytes(umem));
	ib_umem_release(umem);
	skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -bytes);
}
