// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/memcontrol.h>

#include "engine/engine.h"
#include "engine/paging.h"
#include "mem/paged.h"

/* Fixed. It names its QP by number and counts the rest, so nothing has to wait for it. */
struct fault {
	struct work_struct work;
	struct skiff_device *device;
	struct skiff_mirror *mirror;
	u64 position;
	u32 length;
	u32 qpn;
	bool write;
	bool responder;
};

/* A fault may wait for a disk or for memory, so it has a work item to itself, and no rescuer. */
static struct workqueue_struct *fault_queue;

static void resume(struct skiff_qp *qp, bool responder, bool failed)
{
	spinlock_t *lock = responder ? &qp->responder_lock : &qp->requester_lock;

	spin_lock(lock);
	if (responder)
		skiff_responder_paged_in(&qp->transport, &this_cpu_ptr(skiff_cpus)->turn, failed);
	else
		skiff_requester_paged_in(&qp->transport, failed);
	spin_unlock(lock);
	if (failed)
		skiff_count(qp->transport.counters, SKIFF_PAGE_FAULT_ERR, 1);
	skiff_qp_run(qp);
}

static int fill(const struct fault *fault)
{
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(fault->mirror->notifier.mm);
	struct mem_cgroup *own = set_active_memcg(payer);
	int err = skiff_mirror_fill(fault->mirror, fault->position, fault->length,
				    SKIFF_FILL_FAULT | (fault->write ? SKIFF_FILL_WRITE : 0));

	set_active_memcg(own);
	mem_cgroup_put(payer);
	return err;
}

static void take_fault(struct work_struct *work)
{
	struct fault *fault = container_of(work, struct fault, work);
	int err = fill(fault);
	struct skiff_qp *qp;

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

bool skiff_host_page_in(struct skiff_transport *transport, bool responder,
			const struct skiff_absence *absence)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct fault *fault = absence->length ? kmalloc(sizeof(*fault), GFP_ATOMIC | __GFP_NOWARN) :
						NULL;

	if (!fault) {
		skiff_qp_defer(qp);
		return false;
	}
	*fault = (struct fault){
		.device = skiff_qp_device(qp),
		.mirror = absence->region->mirror,
		.position = skiff_grant_position(&absence->region->grant, absence->iova),
		.length = absence->length,
		.qpn = transport->scope.qpn,
		.write = absence->write,
		.responder = responder,
	};
	kref_get(&fault->mirror->references);
	get_device(&fault->device->ib.dev);
	skiff_count(transport->counters, SKIFF_PAGE_FAULTS, 1);
	INIT_WORK(&fault->work, take_fault);
	queue_work(fault_queue, &fault->work);
	return true;
}

int skiff_paging_init(void)
{
	int err = skiff_paged_init();

	if (err)
		return err;
	fault_queue = alloc_workqueue("skiff_faults", WQ_UNBOUND, 0);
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
