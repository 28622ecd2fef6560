// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The kick fd, whose ioctl is the one system call of the data path: it has the device run a QP.
 * Mappings of it are a process's arenas. It may outlive its context and device.
 */

#include <linux/module.h>
#include <rdma/uverbs_types.h>

#include "admin/method.h"
#include "ext/counter/counter.h"
#include "verbs/verbs.h"

struct kick_file {
	struct ib_uobject object;
	struct skiff_context *context; /* read in a read-side section; NULL once it is going */
};

/* A process that has found a CQ empty does some of the work that is waiting for the worker. */
static void help(struct skiff_context *context)
{
	bool more;

	skiff_doorbells_ask_for_help(context, false);
	/*
	 * Pairs with skiff_doorbell_ring(). Either we see the bell, or its ringer sets the flag
	 * again.
	 */
	smp_mb();
	more = skiff_has(COUNTER) && skiff_cntrs_serve_queued(context);
	if (skiff_doorbells_serve_some(context) == SKIFF_SERVED_SOME || more)
		skiff_doorbells_ask_for_help(context, true);
}

/* Returns an error, or else whether end_kick() must follow. */
static long kick(struct skiff_context *context, unsigned int request, unsigned long doorbell)
{
	struct skiff_thread *thread = READ_ONCE(context->thread);
	struct skiff_qp *qp;

	skiff_stat_add(to_skiff_device(context->ib.device)->nic.stats, SKIFF_KICKS, 1);
	if (thread)
		skiff_thread_wake(thread);

	if (request == SKIFF_KICK_QP || request == SKIFF_KICK_BURST) {
		qp = doorbell < SKIFF_DOORBELLS ? skiff_doorbell_qp(context, doorbell) : NULL;
		if (!qp)
			return -EINVAL;
		return skiff_qp_kick(qp, request == SKIFF_KICK_BURST);
	}
	if (request != SKIFF_KICK_HELP && request != SKIFF_KICK_ALL)
		return -ENOTTY;
	if (doorbell)
		return -EINVAL;
	if (request == SKIFF_KICK_HELP)
		help(context);
	return 0;
}

/* The kick's read-side section has ended, and with it the softirqs that its packets have raised. */
static noinline long end_kick(struct kick_file *file, u32 doorbell)
{
	struct skiff_context *context;
	struct skiff_qp *qp;

	skiff_read_lock();
	context = READ_ONCE(file->context);
	qp = context ? skiff_doorbell_qp(context, doorbell) : NULL;
	if (qp)
		skiff_qp_end_kick(qp);
	skiff_read_unlock();
	return 0;
}

static long kick_ioctl(struct file *filp, unsigned int request, unsigned long argument)
{
	struct kick_file *file = container_of(filp->private_data, struct kick_file, object);
	struct skiff_context *context;
	long err;

	skiff_read_lock();
	context = READ_ONCE(file->context);
	err = context ? kick(context, request, argument) : -EIO;
	skiff_read_unlock();
	if (err > 0)
		return end_kick(file, argument);
	/* This may take long, so each QP gets a read-side section of its own. */
	if (request == SKIFF_KICK_ALL && !err)
		skiff_doorbells_serve_all(&file->context);
	return err;
}

/* An arena has no fault handler: SKIFF_METHOD_CONTEXT_INSERT gives it its pages. */
static int map_arena(struct file *filp, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_MIXEDMAP | VM_DONTEXPAND);
	return 0;
}

static const struct file_operations kick_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = kick_ioctl,
	.compat_ioctl = kick_ioctl,
	.mmap = map_arena,
	.release = uverbs_uobject_fd_release,
};

bool skiff_is_arena(const struct vm_area_struct *vma)
{
	return vma->vm_file && vma->vm_file->f_op == &kick_operations;
}

static void destroy_kick_file(struct ib_uobject *object, enum rdma_remove_reason why)
{
	WRITE_ONCE(container_of(object, struct kick_file, object)->context, NULL);
	skiff_synchronize();
}

static int UVERBS_HANDLER(SKIFF_METHOD_KICK_OPEN)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, SKIFF_ATTR_KICK_OPEN_FD);
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);

	if (IS_ERR(context))
		return PTR_ERR(context);
	container_of(object, struct kick_file, object)->context = to_skiff_context(context);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_KICK_OPEN,
			    UVERBS_ATTR_FD(SKIFF_ATTR_KICK_OPEN_FD, SKIFF_OBJECT_KICK,
					   UVERBS_ACCESS_NEW, UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(SKIFF_OBJECT_KICK,
			    UVERBS_TYPE_ALLOC_FD(sizeof(struct kick_file), destroy_kick_file,
						 &kick_operations, "[skiff-kick]", O_RDWR),
			    &UVERBS_METHOD(SKIFF_METHOD_KICK_OPEN));

SKIFF_DEFINE_METHODS(skiff_kick_methods, SKIFF_OBJECT_KICK);
