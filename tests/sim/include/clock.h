/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Time, timers and work items. The last two are events on the simulated clock of clock.c. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "containers.h"

struct event {
	struct list_head node; /* zeroed unless it is pending */
	u64 time;
	void (*run)(struct event *event);
};

void event_schedule(struct event *event, u64 time);
void event_schedule_soon(struct event *event);
void event_cancel(struct event *event);

struct timespec64 {
	u64 tv_sec, tv_nsec;
};

u64 ktime_get_ns(void);
#define ktime_t u64
#define ktime_get ktime_get_ns
#define ktime_to_ns(time) (time)
#define ktime_mono_to_real(time) (time)
#define ktime_to_timespec64(time) \
	((struct timespec64){ (time) / NSEC_PER_SEC, (time) % NSEC_PER_SEC })
#define nsecs_to_jiffies(time) ((unsigned long)((time) / NSEC_PER_MSEC))
#define jiffies nsecs_to_jiffies(ktime_get_ns())
#define HZ 1000
#define msecs_to_jiffies(time) (time)
#define time_after(a, b) ((long)((b) - (a)) < 0)
#define time_before(a, b) time_after(b, a)
#define time_after_eq(a, b) (!time_before(a, b))

enum hrtimer_restart {
	HRTIMER_NORESTART
};

struct hrtimer {
	struct event event;
	enum hrtimer_restart (*function)(struct hrtimer *timer);
};

#define HRTIMER_MODE_ABS_SOFT 0
#define HRTIMER_MODE_REL_SOFT 1
void hrtimer_start_range_ns(struct hrtimer *timer, u64 time, u64 slack, bool relative);
#define hrtimer_setup(timer, handler, ...) ((timer)->function = (handler))
#define hrtimer_start(timer, time, mode) hrtimer_start_range_ns(timer, time, 0, mode)
#define hrtimer_cancel(timer) event_cancel(&(timer)->event)
#define hrtimer_try_to_cancel hrtimer_cancel

struct work_struct {
	struct event event;
	void (*function)(struct work_struct *work);
};

struct workqueue_struct;
void queue_work(struct workqueue_struct *queue, struct work_struct *work);
#define INIT_WORK(work, handler) ((work)->function = (handler))
#define cancel_work_sync(work) event_cancel(&(work)->event)
#define flush_work(work) assert(!(work)->event.node.next)
#define alloc_workqueue(...) kzalloc(1, GFP_KERNEL)
#define destroy_workqueue kfree

#endif
