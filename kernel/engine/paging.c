// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/cred.h>
#include <linux/hash.h>
#include <linux/memcontrol.h>
#include <linux/user_namespace.h>

#include "engine/engine.h"
#include "engine/paging.h"
#include "mem/paged.h"

/* A fault can wait on a file for ever, so users are spread over lanes that do not share workers. */
#define LANE_BITS 5
#define LANE_WORKERS 16

/* Fixed. It names its QP by number and counts the rest, so nothing has to wait for it. */
struct fault {
	struct work_struct work;
	struct list_head in_lane;
	struct skiff_device *device;
	struct skiff_mirror *mirror;
	u64 position;
	u32 length;
	u32 spare;
	u32 qpn;
	bool write;
	bool responder;
};

static struct lane {
	spinlock_t lock; /* guards the rest; innermost, with softirqs off */
	unsigned int running;
	struct list_head waiting;
} lanes[1 << LANE_BITS];

/* Faults allocate, so it has no rescuer. */
static struct workqueue_struct *fault_queue;

/* All the IDs in a user's namespaces count as that user, who could otherwise fill every lane. */
static struct lane *lane_of(const struct fault *fault)
{
	const struct cred *owner = fault->mirror->owner;
	kuid_t user = owner->uid;

	for (const struct user_namespace *ns = owner->user_ns; ns->parent; ns = ns->parent)
		user = ns->owner;
	return &lanes[hash_32(__kuid_val(user), LANE_BITS)];
}

static void join_lane(struct fault *fault)
{
	struct lane *lane = lane_of(fault);

	spin_lock(&lane->lock);
	if (lane->running < LANE_WORKERS) {
		lane->running++;
		queue_work(fault_queue, &fault->work);
	} else {
		list_add_tail(&fault->in_lane, &lane->waiting);
	}
	spin_unlock(&lane->lock);
}

static void leave_lane(struct lane *lane)
{
	struct fault *next;

	spin_lock_bh(&lane->lock);
	next = list_first_entry_or_null(&lane->waiting, struct fault, in_lane);
	if (next) {
		list_del(&next->in_lane);
		queue_work(fault_queue, &next->work);
	} else {
		lane->running--;
	}
	spin_unlock_bh(&lane->lock);
}

static void resume(struct skiff_qp *qp, bool responder, bool failed)
{
	if (responder) {
		spin_lock(&qp->responder_lock);
		skiff_responder_paged_in(&qp->transport, failed);
		spin_unlock(&qp->responder_lock);
	} else {
		spin_lock(&qp->requester_lock);
		skiff_requester_paged_in(&qp->transport, failed);
		spin_unlock(&qp->requester_lock);
	}
	if (failed)
		skiff_count(qp->transport.counters, SKIFF_PAGE_FAULT_ERR, 1);
	skiff_qp_run(qp);
}

/* The process pays, with its memory cgroup and its disk quotas. */
static int fill(const struct fault *fault)
{
	unsigned int flags = SKIFF_FILL_FAULT | (fault->write ? SKIFF_FILL_WRITE : 0);
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(fault->mirror->notifier.mm);
	const struct cred *own_rights = override_creds(fault->mirror->owner);
	struct mem_cgroup *own_cgroup = set_active_memcg(payer);
	int err = skiff_mirror_fill(fault->mirror, fault->position, fault->length, flags);

	if (!err && fault->spare)
		skiff_mirror_fill(fault->mirror, fault->position + fault->length, fault->spare,
				  flags);
	set_active_memcg(own_cgroup);
	revert_creds(own_rights);
	mem_cgroup_put(payer);
	return err;
}

static void take_fault(struct work_struct *work)
{
	struct fault *fault = container_of(work, struct fault, work);
	int err = fill(fault);
	struct skiff_qp *qp;

	leave_lane(lane_of(fault));
	skiff_hold_begin();
	qp = skiff_table_find(&fault->device->qps, fault->qpn);
	/* Pages that keep changing are tried again. */
	if (qp)
		resume(qp, fault->responder, err && err != -EBUSY);
	skiff_hold_end();
	skiff_mirror_put(fault->mirror);
	put_device(&fault->device->ib.dev);
	kfree(fault);
}

/* A fault outlasts its QP, so the process is charged for it. */
static struct fault *alloc_fault(const struct skiff_mirror *mirror)
{
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(mirror->notifier.mm);
	struct mem_cgroup *own = set_active_memcg(payer);
	struct fault *fault = kmalloc(sizeof(*fault), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);

	set_active_memcg(own);
	mem_cgroup_put(payer);
	return fault;
}

bool skiff_host_page_in(struct skiff_transport *transport, bool responder,
			const struct skiff_absence *absence)
{
	struct fault *fault = absence->length ? alloc_fault(absence->region->mirror) : NULL;
	struct skiff_qp *qp = skiff_qp_of(transport);

	if (!fault) {
		skiff_qp_defer(qp);
		return false;
	}
	*fault = (struct fault){
		.device = skiff_qp_device(qp),
		.mirror = absence->region->mirror,
		.position = skiff_grant_position(&absence->region->grant, absence->iova),
		.length = absence->length,
		.spare = absence->spare,
		.qpn = transport->scope.qpn,
		.write = absence->write,
		.responder = responder,
	};
	kref_get(&fault->mirror->references);
	get_device(&fault->device->ib.dev);
	skiff_count(transport->counters, SKIFF_PAGE_FAULTS, 1);
	INIT_WORK(&fault->work, take_fault);
	join_lane(fault);
	return true;
}

int skiff_paging_init(void)
{
	int err = skiff_paged_init();

	if (err)
		return err;
	for (struct lane *lane = lanes; lane < lanes + ARRAY_SIZE(lanes); lane++) {
		spin_lock_init(&lane->lock);
		INIT_LIST_HEAD(&lane->waiting);
	}
	fault_queue = alloc_workqueue("skiff_faults", WQ_UNBOUND, ARRAY_SIZE(lanes) * LANE_WORKERS);
	if (fault_queue)
		return 0;
	skiff_paged_exit();
	return -ENOMEM;
}

void skiff_paging_exit(void)
{
	destroy_workqueue(fault_queue);
	skiff_paged_exit();
}
