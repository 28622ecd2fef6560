// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cpu.h>
#include <linux/kthread.h>
#include <linux/sched/clock.h>

#include "engine/doorbell.h"
#include "engine/job.h"
#include "engine/poller.h"
#include "mem/hold.h"

/* A context has one poller, so that one word can say whether its bells are being watched. */
struct skiff_poller {
	/* Fixed. */
	struct skiff_device *device;
	const struct skiff_job *owner; /* the only job that it serves, or NULL */
	struct task_struct *task;
	unsigned int cpu;

	/* Under the device's lock. */
	struct list_head node;
	unsigned int load; /* how many contexts it has */

	struct mutex lock; /* guards the next two, and nests inside the device's */
	struct list_head contexts;
	bool awake;

	bool wanted; /* set by a kick, and cleared by the thread */
};

static enum cpuhp_state hotplug_state;

static void set_polled(struct skiff_context *context, bool polled)
{
	WRITE_ONCE(context->polled, polled);
	WRITE_ONCE(context->page->polled, polled);
}

static void set_awake(struct skiff_poller *poller, bool awake)
{
	struct skiff_context *context;

	mutex_lock(&poller->lock);
	poller->awake = awake;
	list_for_each_entry(context, &poller->contexts, in_poller)
		set_polled(context, awake);
	mutex_unlock(&poller->lock);
	/* Whoever rings a bell then reads the word. Either they kick, or the next sweep sees it. */
	smp_mb();
}

/* Gives each context one turn, and returns whether any had work. */
static bool sweep(struct skiff_poller *poller)
{
	struct skiff_context *context;
	bool busy = false;

	mutex_lock(&poller->lock);
	list_for_each_entry(context, &poller->contexts, in_poller) {
		skiff_hold_begin();
		busy |= skiff_doorbells_serve_turn(context) != SKIFF_SERVED_NOTHING;
		skiff_hold_end();
		cond_resched();
	}
	mutex_unlock(&poller->lock);
	cond_resched();
	return busy;
}

static void poll_until_idle(struct skiff_poller *poller)
{
	u64 last_work = ktime_get_ns();

	while (!kthread_should_stop()) {
		bool busy = sweep(poller);
		u64 now = ktime_get_ns();

		if (busy)
			last_work = now;
		else if (now - last_work >= (u64)READ_ONCE(poller->device->idle_us) * NSEC_PER_USEC)
			return;
	}
}

static int run(void *data)
{
	struct skiff_poller *poller = data;

	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		if (!READ_ONCE(poller->wanted)) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);

		do {
			set_awake(poller, true);
			poll_until_idle(poller);
			WRITE_ONCE(poller->wanted, false);
			set_awake(poller, false);
		} while (sweep(poller) && !kthread_should_stop());
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

/* The kick that calls this serves its own work, so nothing depends on the thread waking. */
void skiff_poller_wake(struct skiff_poller *poller)
{
	if (READ_ONCE(poller->wanted))
		return;
	WRITE_ONCE(poller->wanted, true);
	wake_up_process(poller->task);
}

/* A job with CPUs has threads of its own on each device that it has open, and uses no others. */
static const struct skiff_job *owner_for(const struct skiff_context *context)
{
	return context->account.job && !cpumask_empty(context->account.job->cpus) ?
		       context->account.job :
		       NULL;
}

static void attach(struct skiff_device *device, struct skiff_context *context)
{
	struct skiff_poller *poller, *least = NULL;

	lockdep_assert_held(&device->lock);
	list_for_each_entry(poller, &device->pollers, node)
		if (poller->owner == owner_for(context) && (!least || poller->load < least->load))
			least = poller;
	if (!least)
		return;

	least->load++;
	mutex_lock(&least->lock);
	list_add_tail(&context->in_poller, &least->contexts);
	WRITE_ONCE(context->poller, least);
	set_polled(context, least->awake);
	mutex_unlock(&least->lock);
}

static void detach(struct skiff_context *context)
{
	struct skiff_poller *poller = context->poller;

	if (!poller)
		return;

	poller->load--;
	mutex_lock(&poller->lock);
	list_del(&context->in_poller);
	WRITE_ONCE(context->poller, NULL);
	set_polled(context, false);
	mutex_unlock(&poller->lock);
	/* As when the thread falls asleep; the hold has the barrier. */
	skiff_doorbells_serve(context);
}

static bool exists(struct list_head *list, const struct skiff_job *owner, unsigned int cpu)
{
	struct skiff_poller *poller;

	list_for_each_entry(poller, list, node)
		if (poller->owner == owner && poller->cpu == cpu)
			return true;
	return false;
}

static int start(struct skiff_device *device, const struct skiff_job *owner, unsigned int cpu,
		 struct list_head *list)
{
	struct skiff_poller *poller = kzalloc_node(sizeof(*poller), GFP_KERNEL, cpu_to_node(cpu));

	if (!poller)
		return -ENOMEM;
	poller->device = device;
	poller->owner = owner;
	poller->cpu = cpu;
	mutex_init(&poller->lock);
	INIT_LIST_HEAD(&poller->contexts);

	poller->task = kthread_create_on_cpu(run, poller, cpu, "skiff_engine/%u");
	if (IS_ERR(poller->task)) {
		int err = PTR_ERR(poller->task);

		kfree(poller);
		return err;
	}
	wake_up_process(poller->task);
	list_add_tail(&poller->node, list);
	return 0;
}

/* No context points to these any more. */
static void stop_all(struct list_head *list)
{
	struct skiff_poller *poller, *next;

	/* A kick may still be about to wake one. */
	skiff_holds_wait();
	list_for_each_entry_safe(poller, next, list, node) {
		kthread_stop(poller->task);
		kfree(poller);
	}
}

static bool is_wanted(unsigned int cpu, const struct cpumask *cpus, int leaving)
{
	return cpumask_test_cpu(cpu, cpus) && cpu_online(cpu) && cpu != leaving;
}

/* Adds the threads that @owner lacks to @started. A failure stops all that are there. */
static int start_missing(struct skiff_device *device, const struct skiff_job *owner,
			 const struct cpumask *cpus, int leaving, struct list_head *started)
{
	unsigned int cpu;

	lockdep_assert_held(&device->lock);
	for_each_cpu(cpu, cpus) {
		int err = 0;

		if (is_wanted(cpu, cpus, leaving) && !exists(&device->pollers, owner, cpu) &&
		    !exists(started, owner, cpu))
			err = start(device, owner, cpu, started);
		if (err) {
			stop_all(started);
			return err;
		}
	}
	return 0;
}

int skiff_pollers_add_context(struct skiff_device *device, struct skiff_context *context)
{
	const struct skiff_job *owner = owner_for(context);
	LIST_HEAD(started);
	int err = owner ? start_missing(device, owner, owner->cpus, -1, &started) : 0;

	if (err)
		return err;
	list_splice_tail(&started, &device->pollers);
	attach(device, context);
	return 0;
}

/* A job's threads stop with the last context that it has on the device. */
void skiff_pollers_remove_context(struct skiff_device *device, struct skiff_context *context)
{
	const struct skiff_job *owner = owner_for(context);
	struct skiff_poller *poller, *next;
	LIST_HEAD(stopped);

	detach(context);
	if (!owner)
		return;
	list_for_each_entry(poller, &device->pollers, node)
		if (poller->owner == owner && poller->load)
			return;
	list_for_each_entry_safe(poller, next, &device->pollers, node)
		if (poller->owner == owner)
			list_move(&poller->node, &stopped);
	stop_all(&stopped);
}

/*
 * Makes the device's threads match @cpus, and the jobs' theirs, and deals the contexts out anew. A
 * failure changes nothing.
 */
static int rearrange(struct skiff_device *device, const struct cpumask *cpus, int leaving)
{
	struct skiff_poller *poller, *next;
	struct skiff_context *context;
	LIST_HEAD(started);
	LIST_HEAD(stopped);
	int err = start_missing(device, NULL, cpus, leaving, &started);

	list_for_each_entry(context, &device->contexts, in_device)
		if (!err && owner_for(context))
			err = start_missing(device, context->account.job,
					    context->account.job->cpus, leaving, &started);
	if (err)
		return err;

	list_for_each_entry(context, &device->contexts, in_device)
		detach(context);
	list_for_each_entry_safe(poller, next, &device->pollers, node)
		if (!is_wanted(poller->cpu, poller->owner ? poller->owner->cpus : cpus, leaving))
			list_move(&poller->node, &stopped);
	list_splice_tail(&started, &device->pollers);
	list_for_each_entry(context, &device->contexts, in_device)
		attach(device, context);
	stop_all(&stopped);
	return 0;
}

int skiff_pollers_set_cpus(struct skiff_device *device, const struct cpumask *cpus)
{
	int err = rearrange(device, cpus, -1);

	if (!err)
		cpumask_copy(device->cpus, cpus);
	return err;
}

static bool is_reserved(struct skiff_device *device, unsigned int cpu)
{
	struct skiff_context *context;

	list_for_each_entry(context, &device->contexts, in_device)
		if (context->account.job && cpumask_test_cpu(cpu, context->account.job->cpus))
			return true;
	return cpumask_test_cpu(cpu, device->cpus);
}

static int follow_hotplug(struct hlist_node *node, unsigned int cpu, int leaving)
{
	struct skiff_device *device = hlist_entry(node, struct skiff_device, hotplug);
	int err = 0;

	mutex_lock(&device->lock);
	if (is_reserved(device, cpu))
		err = rearrange(device, device->cpus, leaving);
	mutex_unlock(&device->lock);
	return err;
}

static int cpu_came(unsigned int cpu, struct hlist_node *node)
{
	return follow_hotplug(node, cpu, -1);
}

static int cpu_leaves(unsigned int cpu, struct hlist_node *node)
{
	return follow_hotplug(node, cpu, cpu);
}

int skiff_pollers_open(struct skiff_device *device)
{
	return cpuhp_state_add_instance_nocalls(hotplug_state, &device->hotplug);
}

/* The device has no contexts left. It may never have been opened. */
void skiff_pollers_close(struct skiff_device *device)
{
	if (hlist_unhashed(&device->hotplug))
		return;
	cpuhp_state_remove_instance_nocalls(hotplug_state, &device->hotplug);
	stop_all(&device->pollers);
}

int skiff_pollers_init(void)
{
	int state = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "rdma/skiff:online", cpu_came,
					    cpu_leaves);

	if (state < 0)
		return state;
	hotplug_state = state;
	return 0;
}

void skiff_pollers_exit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}
