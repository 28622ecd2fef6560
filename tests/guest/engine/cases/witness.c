// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the rest of a machine with one CPU sees of a case: its waits for the CPU, and its memory. */
#include <stdio.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "../../harness/proc.h"
#include "support.h"

#define NAP_MICROSECONDS 1000
/* In instructions. Copying 2 GiB at one go would take ten times as many. */
#define LONGEST_WAIT 50000000

int64_t nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *watch(void *argument)
{
	struct witness *witness = argument;

	for (int64_t last = nanoseconds(), now; !witness->stop; last = now) {
		witness->turns++;
		usleep(NAP_MICROSECONDS);
		now = nanoseconds();
		if (now - last > witness->longest_wait)
			witness->longest_wait = now - last;
	}
	return NULL;
}

struct witness *call_witness(void)
{
	struct witness *witness = allocate(sizeof(*witness));

	CHECK_EQUAL(get_nprocs(), 1);
	CHECK_OK(pthread_create(&witness->thread, NULL, watch, witness));
	WAIT_UNTIL(witness->turns);
	return witness;
}

void dismiss_witness(struct witness *witness)
{
	witness->stop = true;
	CHECK_OK(pthread_join(witness->thread, NULL));
	printf("# another task ran %u times, and waited %.1f ms at most\n", witness->turns,
	       witness->longest_wait / 1e6);
	CHECK_RANGE(witness->longest_wait, 0, LONGEST_WAIT);
}

int64_t kernel_memory(void)
{
	static const char *const keys[] = { "MemFree:", "AnonPages:", "Cached:" };
	int64_t others;

	CHECK(try_write_file("/proc/sys/vm/stat_refresh", "1"));
	/* MemFree leaves out the pages on the CPUs' free lists. */
	others = sum_of("/proc/zoneinfo", "count:") * getpagesize();
	for (int i = 0; i < COUNT_OF(keys); i++)
		others += sum_of("/proc/meminfo", keys[i]) * KIB;
	return sum_of("/proc/meminfo", "MemTotal:") * KIB - others;
}

static void share_the_cpu(void *unused)
{
	CHECK_OK(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){}));
}

void hog_the_cpu(void)
{
	CHECK_EQUAL(get_nprocs(), 1);
	CHECK_OK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }));
	own(NULL, NULL, share_the_cpu);
}
