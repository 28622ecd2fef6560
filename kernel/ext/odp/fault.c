// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Takes page faults on behalf of QPs. The data path cannot sleep, so a worker does it. */

#include <linux/cred.h>
#include <linux/hash.h>
#include <linux/memcontrol.h>
#include <linux/user_namespace.h>

#include "ext/odp/odp.h"

/*
 * A page fault can wait on a file for ever. So that one user cannot tie up all the workers, users
 * are hashed to lanes, each with its own share of them.
 */
#define LANE_BITS 5
#define LANE_WORKERS 16

/*
 * One page fault. It is fixed, but for @in_lane. It names its QP by number and holds references to
 * the device and the umem, so destroying any of them need not wait for it.
 */
struct fault {
	struct work_struct work;
	struct list_head in_lane;
	struct skiff_device *device;
	struct skiff_odp_umem *umem;
	u64 position; /* in the umem */
	u32 length;
	u32 spare; /* further bytes to read ahead; it is no error if that fails */
	u32 qpn;
	bool write;
	u8 role; /* which half of the QP waits for it */
};

static struct lane {
	spinlock_t lock; /* guards the rest; innermost, with softirqs off */
	unsigned int running; /* faults that have been handed to the workqueue */
	struct list_head waiting;
} lanes[1 << LANE_BITS];

/* Page faults allocate memory, so this queue cannot be WQ_MEM_RECLAIM. */
static struct workqueue_struct *fault_queue;

/* All IDs in a user's namespaces count as that user, who could otherwise fill every lane. */
static struct lane *lane_of(const struct fault *fault)
{
	const struct cred *owner = fault->umem->owner;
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

/* Takes the fault as the process, so that its memory cgroup and disk quotas are charged. */
static int fill(const struct fault *fault)
{
	unsigned int flags = SKIFF_FILL_FAULT | (fault->write ? SKIFF_FILL_WRITE : 0);
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(fault->umem->notifier.mm);
	const struct cred *own_rights = override_creds(fault->umem->owner);
	struct mem_cgroup *own_cgroup = set_active_memcg(payer);
	int err = skiff_odp_umem_fill(fault->umem, fault->position, fault->length, flags);

	if (!err && fault->spare)
		skiff_odp_umem_fill(fault->umem, fault->position + fault->length, fault->spare,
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
	skiff_read_lock();
	qp = skiff_qp_find(&fault->device->nic, fault->qpn);
	/* -EBUSY means that the pages kept changing. That is no failure: the QP will try again. */
	if (qp)
		skiff_odp_end_fault(qp, fault->role, err && err != -EBUSY);
	skiff_read_unlock();
	skiff_odp_umem_put(fault->umem);
	put_device(&fault->device->ib.dev);
	kfree(fault);
}

/* Starts a page fault, which ends with skiff_odp_end_fault(). Returns false if out of memory. */
bool skiff_odp_start_fault(struct skiff_qp *qp, enum skiff_role role,
			   const struct skiff_fault_range *missing)
{
	struct skiff_odp_umem *umem = skiff_odp_umem_of(missing->region);
	/* A page fault can outlast its QP, so the process is charged for the memory. */
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(umem->notifier.mm);
	struct mem_cgroup *own = set_active_memcg(payer);
	struct fault *fault = kmalloc(sizeof(*fault), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);

	set_active_memcg(own);
	mem_cgroup_put(payer);
	if (!fault)
		return false;
	*fault = (struct fault){
		.device = skiff_qp_device(qp),
		.umem = umem,
		.position = skiff_mr_position(&missing->region->attr, missing->iova),
		.length = missing->length,
		.spare = missing->spare,
		.qpn = qp->ib.qp_num,
		.write = missing->write,
		.role = role,
	};
	kref_get(&fault->umem->references);
	get_device(&fault->device->ib.dev);
	skiff_stat_add(qp->link.nic->stats, SKIFF_PAGE_FAULTS, 1);
	INIT_WORK(&fault->work, take_fault);
	join_lane(fault);
	return true;
}

int skiff_odp_init(void)
{
	int err = skiff_odp_umems_init();

	if (err)
		return err;
	for (struct lane *lane = lanes; lane < lanes + ARRAY_SIZE(lanes); lane++) {
		spin_lock_init(&lane->lock);
		INIT_LIST_HEAD(&lane->waiting);
	}
	fault_queue = alloc_workqueue("skiff_faults", WQ_UNBOUND, ARRAY_SIZE(lanes) * LANE_WORKERS);
	if (fault_queue)
		return 0;
	skiff_odp_umems_exit();
	return -ENOMEM;
}

void skiff_odp_exit(void)
{
	destroy_workqueue(fault_queue);
	skiff_odp_umems_exit();
}
