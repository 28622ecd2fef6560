// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The kick fd: the one system call of the data path, and the file behind a process's arenas. It may
 * outlive its context and device.
 */

#include <linux/module.h>
#include <rdma/uverbs_std_types.h>
#include <rdma/uverbs_types.h>

#include "engine/cntr.h"
#include "engine/doorbell.h"
#include "engine/poller.h"
#include "verbs/verbs.h"

#define UVERBS_MODULE_NAME skiff
#include <rdma/uverbs_named_ioctl.h>

struct kick_file {
	struct ib_uobject object;
	struct skiff_context *context; /* read in a hold; NULL once the context is going */
};

static void help(struct skiff_context *context)
{
	bool more;

	/* Either we see a bell that is rung from now on, or its ringer sets the word again. */
	smp_store_mb(context->page->work_waiting, 0);
	more = skiff_cntrs_serve_deferred(context);
	if (skiff_doorbells_serve_turn(context) == SKIFF_SERVED_SOME || more)
		WRITE_ONCE(context->page->work_waiting, 1);
}

static long kick(struct skiff_context *context, unsigned int request, unsigned long doorbell)
{
	struct skiff_poller *poller = READ_ONCE(context->poller);
	struct skiff_qp *qp;

	skiff_count(to_skiff_device(context->ib.device)->nic.counters, SKIFF_KICKS, 1);
	if (poller)
		skiff_poller_wake(poller);

	if (request == SKIFF_KICK_QP || request == SKIFF_KICK_BURST) {
		qp = doorbell < SKIFF_DOORBELLS ? skiff_doorbell_qp(context, doorbell) : NULL;
		if (!qp)
			return -EINVAL;
		skiff_qp_kick(qp, request == SKIFF_KICK_BURST);
		return 0;
	}
	if (request != SKIFF_KICK_HELP && request != SKIFF_KICK_ALL)
		return -ENOTTY;
	if (doorbell)
		return -EINVAL;
	if (request == SKIFF_KICK_HELP)
		help(context);
	return 0;
}

static noinline void serve_all(struct kick_file *file)
{
	u32 position = 0;
	bool more;

	do {
		struct skiff_context *context;

		cond_resched();
		skiff_hold_begin();
		context = READ_ONCE(file->context);
		more = context && skiff_doorbells_serve_next(context, &position);
		skiff_hold_end();
	} while (more);
}

static long kick_ioctl(struct file *filp, unsigned int request, unsigned long argument)
{
	struct kick_file *file = container_of(filp->private_data, struct kick_file, object);
	struct skiff_context *context;
	long err;

	skiff_hold_begin();
	context = READ_ONCE(file->context);
	err = context ? kick(context, request, argument) : -EIO;
	skiff_hold_end();
	if (request == SKIFF_KICK_ALL && !err)
		serve_all(file);
	return err;
}

/* An arena has no fault handler: skiff_memory_insert() gives it its pages. */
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
	skiff_holds_wait();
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

const struct uapi_definition skiff_kick_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_KICK),
	UAPI_DEF_CHAIN(skiff_attachment_definitions),
	UAPI_DEF_CHAIN(skiff_context_definitions),
	UAPI_DEF_CHAIN(skiff_job_definitions),
	UAPI_DEF_CHAIN(skiff_toolkit_definitions),
	{},
};
