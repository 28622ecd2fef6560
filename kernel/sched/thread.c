// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Engine threads. On CPUs that the administrator has reserved they poll doorbells, so that
 * processes post without a system call. A thread that has been idle for a while sleeps until a kick
 * wakes it. A device has threads of its own, and so does each quota that names CPUs.
 */
#include <linux/cpu.h>
#include <linux/kthread.h>

#include "sched/sched.h"

#define NO_CPU (-1)

/* A context has one thread at most, so that one flag can say whether its bells are polled. */
struct skiff_thread {
	/* Fixed. */
	struct skiff_device *device;
	const struct cpumask *owner; /* the CPUs of the only quota that it serves, or NULL */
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

static int hotplug_state;

static void set_awake(struct skiff_thread *thread, bool awake)
{
	struct skiff_context *context;

	mutex_lock(&thread->lock);
	thread->awake = awake;
	list_for_each_entry(context, &thread->contexts, in_thread)
		skiff_doorbells_set_polled(context, awake);
	mutex_unlock(&thread->lock);
	/*
	 * Pairs with the barrier of whoever rings a bell and then reads the flag, such as
	 * skiff_doorbell_ring(). Either they see it cleared and kick, or the next sweep sees the
	 * bell.
	 */
	smp_mb();
}

/* Gives each context one budget, and returns whether any had work. */
static bool sweep(struct skiff_thread *thread)
{
	struct skiff_context *context;
	bool busy = false;

	mutex_lock(&thread->lock);
	list_for_each_entry(context, &thread->contexts, in_thread) {
		skiff_read_lock();
		busy |= skiff_doorbells_serve_some(context) != SKIFF_SERVED_NOTHING;
		skiff_read_unlock();
		cond_resched();
	}
	mutex_unlock(&thread->lock);
	cond_resched();
	return busy;
}

static void poll_until_idle(struct skiff_thread *thread)
{
	u64 last_work = ktime_get_ns();

	while (!kthread_should_stop()) {
		bool busy = sweep(thread);
		u64 now = ktime_get_ns();

		if (busy)
			last_work = now;
		else if (now - last_work >= (u64)READ_ONCE(thread->device->idle_us) * NSEC_PER_USEC)
			return;
	}
}

static int run(void *data)
{
	struct skiff_thread *thread = data;

	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		if (!READ_ONCE(thread->wanted)) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);

		/*
		 * The last sweep is for bells that were rung without a kick, just before the flags
		 * were cleared.
		 */
		do {
			set_awake(thread, true);
			poll_until_idle(thread);
			WRITE_ONCE(thread->wanted, false);
			set_awake(thread, false);
		} while (sweep(thread) && !kthread_should_stop());
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

/* The kick that calls this serves its own work, so nothing depends on the thread waking. */
void skiff_thread_wake(struct skiff_thread *thread)
{
	skiff_assert_read_locked();
	if (READ_ONCE(thread->wanted))
		return;
	WRITE_ONCE(thread->wanted, true);
	wake_up_process(thread->task);
}

/* A quota with CPUs has threads of its own on each device that it has open, and uses no others. */
static const struct cpumask *owner_for(const struct skiff_context *context)
{
	return context->account->quota ? context->account->quota->cpus : NULL;
}

/* Gives the context to the least loaded of the threads that may serve it, if there is any. */
static void attach(struct skiff_device *device, struct skiff_context *context)
{
	struct skiff_thread *thread, *least = NULL;

	lockdep_assert_held(&device->lock);
	list_for_each_entry(thread, &device->threads, node)
		if (thread->owner == owner_for(context) && (!least || thread->load < least->load))
			least = thread;
	if (!least)
		return;

	least->load++;
	mutex_lock(&least->lock);
	list_add_tail(&context->in_thread, &least->contexts);
	WRITE_ONCE(context->thread, least);
	skiff_doorbells_set_polled(context, least->awake);
	mutex_unlock(&least->lock);
}

static void detach(struct skiff_context *context)
{
	struct skiff_thread *thread = context->thread;

	if (!thread)
		return;

	thread->load--;
	mutex_lock(&thread->lock);
	list_del(&context->in_thread);
	WRITE_ONCE(context->thread, NULL);
	skiff_doorbells_set_polled(context, false);
	mutex_unlock(&thread->lock);
	/*
	 * Serves the bells that were rung without a kick, as when the thread falls asleep. The
	 * barrier after the cleared flag is the one in skiff_read_lock().
	 */
	skiff_doorbells_serve(context);
}

/* Starts a thread for @owner on @cpu, unless it has one there. */
static int start(struct skiff_device *device, const struct cpumask *owner, unsigned int cpu)
{
	struct skiff_thread *thread;
	struct task_struct *task;

	list_for_each_entry(thread, &device->threads, node)
		if (thread->owner == owner && thread->cpu == cpu)
			return 0;

	thread = kzalloc_node(sizeof(*thread), GFP_KERNEL, cpu_to_node(cpu));
	if (!thread)
		return -ENOMEM;
	task = kthread_create_on_cpu(run, thread, cpu, "skiff_engine/%u");
	if (IS_ERR(task)) {
		kfree(thread);
		return PTR_ERR(task);
	}
	thread->device = device;
	thread->owner = owner;
	thread->task = task;
	thread->cpu = cpu;
	mutex_init(&thread->lock);
	INIT_LIST_HEAD(&thread->contexts);
	list_add_tail(&thread->node, &device->threads);
	wake_up_process(task);
	return 0;
}

/* No context points to the thread any more. */
static void stop(struct skiff_thread *thread)
{
	list_del(&thread->node);
	/* A kick that read the pointer earlier may still be about to wake the thread. */
	skiff_synchronize();
	kthread_stop(thread->task);
	kfree(thread);
}

/* Stops the threads after @last in the device's list, which are those that were started since. */
static void stop_after(struct skiff_device *device, struct list_head *last)
{
	while (device->threads.prev != last)
		stop(list_last_entry(&device->threads, struct skiff_thread, node));
}

/* Gives @owner a thread on each online CPU in @cpus where it has none, except on @leaving. */
static int start_missing(struct skiff_device *device, const struct cpumask *owner,
			 const struct cpumask *cpus, int leaving)
{
	int cpu, err = 0;

	lockdep_assert_held(&device->lock);
	for_each_cpu(cpu, cpus)
		if (!err && cpu_online(cpu) && cpu != leaving)
			err = start(device, owner, cpu);
	return err;
}

int skiff_threads_add_context(struct skiff_device *device, struct skiff_context *context)
{
	const struct cpumask *owner = owner_for(context);
	struct list_head *last = device->threads.prev;
	int err = owner ? start_missing(device, owner, owner, NO_CPU) : 0;

	if (err)
		stop_after(device, last);
	else
		attach(device, context);
	return err;
}

/* A quota's threads stop with the last context that it has on the device. */
void skiff_threads_remove_context(struct skiff_device *device, struct skiff_context *context)
{
	const struct cpumask *owner = owner_for(context);
	struct skiff_thread *thread, *next;

	lockdep_assert_held(&device->lock);
	detach(context);
	if (!owner)
		return;
	list_for_each_entry(thread, &device->threads, node)
		if (thread->owner == owner && thread->load)
			return;
	list_for_each_entry_safe(thread, next, &device->threads, node)
		if (thread->owner == owner)
			stop(thread);
}

/*
 * Makes the device's own threads match @cpus, and each quota's match its CPUs, with none on a CPU
 * that is @leaving. Then it deals the contexts out anew. A failure changes nothing.
 */
static int rearrange(struct skiff_device *device, const struct cpumask *cpus, int leaving)
{
	struct list_head *last = device->threads.prev;
	struct skiff_thread *thread, *next;
	struct skiff_context *context;
	int err = start_missing(device, NULL, cpus, leaving);

	list_for_each_entry(context, &device->contexts, in_device)
		if (!err && owner_for(context))
			err = start_missing(device, owner_for(context), owner_for(context),
					    leaving);
	if (err) {
		stop_after(device, last);
		return err;
	}

	list_for_each_entry(context, &device->contexts, in_device)
		detach(context);
	list_for_each_entry_safe(thread, next, &device->threads, node)
		if (thread->cpu == leaving || !cpumask_test_cpu(thread->cpu, thread->owner ?: cpus))
			stop(thread);
	list_for_each_entry(context, &device->contexts, in_device)
		attach(device, context);
	return 0;
}

int skiff_threads_set_cpus(struct skiff_device *device, const struct cpumask *cpus)
{
	int err = rearrange(device, cpus, NO_CPU);

	if (!err)
		cpumask_copy(device->cpus, cpus);
	return err;
}

static bool is_reserved(struct skiff_device *device, unsigned int cpu)
{
	struct skiff_context *context;

	list_for_each_entry(context, &device->contexts, in_device)
		if (owner_for(context) && cpumask_test_cpu(cpu, owner_for(context)))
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
	return follow_hotplug(node, cpu, NO_CPU);
}

static int cpu_leaves(unsigned int cpu, struct hlist_node *node)
{
	return follow_hotplug(node, cpu, cpu);
}

int skiff_threads_open(struct skiff_device *device)
{
	return cpuhp_state_add_instance_nocalls(hotplug_state, &device->hotplug);
}

/* The device has no contexts left. skiff_threads_open() may have failed, or not been called. */
void skiff_threads_close(struct skiff_device *device)
{
	if (hlist_unhashed(&device->hotplug))
		return;
	cpuhp_state_remove_instance_nocalls(hotplug_state, &device->hotplug);
	stop_after(device, &device->threads);
}

int skiff_threads_init(void)
{
	hotplug_state = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "rdma/skiff:online", cpu_came,
						cpu_leaves);
	return min(hotplug_state, 0);
}

void skiff_threads_exit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}
