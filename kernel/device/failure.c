// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps a bounded list of each device's recent failures, with who owned what has failed. */

#include <linux/sched/signal.h>

#include "device/failure.h"

#define MAX_FAILURES 256
/* An owner that has this many loses its own oldest, so that it cannot push all others out. */
#define MAX_OWNER_FAILURES 64

DEFINE_SPINLOCK(skiff_failures_lock);

static void free_failure(struct skiff_past_failure *past)
{
	hlist_del(&past->node);
	put_pid(past->pid);
	kfree(past);
}

/* Anybody can make network namespaces, so those do not tell owners apart. */
static bool has_same_owner(const struct skiff_past_failure *a, const struct skiff_past_failure *b)
{
	return a->kernel_client == b->kernel_client && uid_eq(a->uid, b->uid);
}

/* Drops one failure if @newest has made too many. */
static void trim_failures(struct skiff_device *device, const struct skiff_past_failure *newest)
{
	struct skiff_past_failure *past;
	unsigned int all = 0, own = 0;

	hlist_for_each_entry(past, &device->failures, node) {
		own += has_same_owner(past, newest);
		if (own > MAX_OWNER_FAILURES || ++all > MAX_FAILURES) {
			free_failure(past);
			return;
		}
	}
}

/* @task is any thread of the process, and may have exited. */
static void note_process(struct skiff_past_failure *past, struct task_struct *task)
{
	rcu_read_lock();
	past->pid = get_task_pid(task, PIDTYPE_TGID);
	task = pid_task(past->pid, PIDTYPE_TGID) ?: task;
	/* Some kernels' get_task_comm() takes a lock that is not safe in a softirq. */
	strscpy(past->command, task->comm, sizeof(past->command));
	rcu_read_unlock();
}

static void keep_failure(struct skiff_account *account, struct skiff_past_failure *past)
{
	struct skiff_device *device = account->device;

	past->kernel_client = account == &device->kernel_account;
	past->uid = account->uid;
	past->net_cookie = account->net_cookie;

	spin_lock_bh(&skiff_failures_lock);
	past->time = ktime_get_real_ns();
	past->number = device->failure_count;
	WRITE_ONCE(device->failure_count, past->number + 1);
	hlist_add_head(&past->node, &device->failures);
	trim_failures(device, past);
	spin_unlock_bh(&skiff_failures_lock);
}

/* Under one of the locks of @link, which is that of @qp. */
void skiff_failures_add(struct skiff_account *account, const struct ib_qp *qp,
			const struct skiff_link *link, enum skiff_failed_part part,
			const struct skiff_failure *failure)
{
	struct skiff_past_failure *past = kzalloc(sizeof(*past), GFP_ATOMIC | __GFP_NOWARN);

	if (!past)
		return;
	past->qpn = qp->qp_num;
	past->qp_type = qp->qp_type;
	past->part = part;
	past->failure = *failure;
	past->connected = skiff_service(&link->transport) != SKIFF_UD && link->path.net_cookie;
	if (past->connected) {
		past->peer_qpn = skiff_dest_qpn(&link->transport);
		past->peer_gid = link->path.destination;
	}
	/* The core holds a reference to the task until the QP is destroyed. */
	if (qp->res.task)
		note_process(past, qp->res.task);
	else if (qp->res.kern_name)
		strscpy(past->command, qp->res.kern_name, sizeof(past->command));
	keep_failure(account, past);
}

/* For the calling process. Whatever it claims is shown only as its own. */
int skiff_failures_add_refusal(struct skiff_account *account, const struct skiff_refusal *refusal)
{
	size_t length = strnlen(refusal->text, sizeof(refusal->text));
	struct skiff_past_failure *past;

	if (length == sizeof(refusal->text) || refusal->qpn > SKIFF_QPN_MASK)
		return -EINVAL;
	past = kzalloc(struct_size(past, text, length + 1), GFP_KERNEL);
	if (!past)
		return -ENOMEM;
	past->qpn = refusal->qpn;
	past->part = SKIFF_FAILED_VERB;
	past->failure.cause = SKIFF_CAUSE_VERB_REFUSED;
	memcpy(past->text, refusal->text, length);
	note_process(past, current);
	keep_failure(account, past);
	return 0;
}

/* The oldest failure that has at least this @number, or NULL. */
const struct skiff_past_failure *skiff_failures_next(const struct skiff_device *device,
						     unsigned long number)
{
	const struct skiff_past_failure *past, *oldest = NULL;

	lockdep_assert_held(&skiff_failures_lock);
	hlist_for_each_entry(past, &device->failures, node) {
		if (past->number < number)
			break;
		oldest = past;
	}
	return oldest;
}

/* Nothing can find the device any more. */
void skiff_failures_free(struct skiff_device *device)
{
	struct skiff_past_failure *past;
	struct hlist_node *next;

	hlist_for_each_entry_safe(past, next, &device->failures, node)
		free_failure(past);
}
