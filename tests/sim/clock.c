// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The clock, which jumps to whatever is due next: a packet's arrival, a timer, work or a kick. */

#include "sim.h"

#define MAX_STEPS 2000000

/* In order of time. */
static struct list_head pending = LIST_HEAD_INIT(pending);

u64 ktime_get_ns(void)
{
	return world.now;
}

void event_cancel(struct event *event)
{
	if (event->node.next)
		list_del(&event->node);
}

void event_schedule(struct event *event, u64 time)
{
	struct list_head *later;

	event_cancel(event);
	event->time = time;
	for (later = pending.next; later != &pending; later = later->next)
		if (container_of(later, struct event, node)->time > time)
			break;
	list_add_tail(&event->node, later);
}

/* As a thread that has been woken, it waits a little for the CPU. */
void event_schedule_soon(struct event *event)
{
	if (!event->node.next)
		event_schedule(event, world.now + below(2 * US));
}

static void fire(struct event *event)
{
	struct hrtimer *timer = container_of(event, struct hrtimer, event);

	timer->function(timer);
}

void hrtimer_start_range_ns(struct hrtimer *timer, u64 time, u64 slack, bool relative)
{
	timer->event.run = fire;
	if (world.late_timers)
		time += random_word() % (slack + 1);
	event_schedule(&timer->event, relative ? world.now + time : time);
}

static void do_work(struct event *event)
{
	struct work_struct *work = container_of(event, struct work_struct, event);

	work->function(work);
}

void queue_work(struct workqueue_struct *queue, struct work_struct *work)
{
	work->event.run = do_work;
	event_schedule_soon(&work->event);
}

/* Does the earliest thing that is due by @limit, and returns whether there was one. */
static bool step(u64 limit)
{
	struct event *event = list_first_entry_or_null(&pending, struct event, node);
	u64 arrival = link_next_arrival(), next = event ? min(event->time, arrival) : arrival;

	if (next == NEVER || next > limit)
		return false;
	world.now = max(world.now, next);
	if (next == arrival) {
		link_deliver_train();
	} else {
		event_cancel(event);
		event->run(event);
	}
	return true;
}

void run_until(u64 time)
{
	for (u32 steps = 0; step(time); steps++)
		check(steps < MAX_STEPS);
	if (time != NEVER)
		world.now = time;
}

void run_until_idle(void)
{
	run_until(NEVER);
}

/* To come to rest before @log has @count completions is a stall. */
void run_until_logged(const struct log *log, u32 count)
{
	for (u32 steps = 0; log->count < count; steps++)
		check(steps < MAX_STEPS && step(NEVER));
}

bool clock_is_idle(void)
{
	return list_empty(&pending);
}
