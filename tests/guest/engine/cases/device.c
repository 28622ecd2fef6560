// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reads a device's counters and changes its settings. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

bool try_read_file(const char *path, char *text, size_t size)
{
	int file = open(path, O_RDONLY);
	ssize_t length;

	if (file < 0)
		return false;
	length = read(file, text, size - 1);
	close(file);
	text[length < 0 ? 0 : length] = '\0';
	return length > 0;
}

bool try_write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY);
	bool written;

	if (file < 0)
		return false;
	written = write(file, text, strlen(text)) > 0;
	close(file);
	return written;
}

static const char *counter_path(char *path, const struct side *side, const char *name)
{
	snprintf(path, PATH_MAX, "%s/ports/%d/hw_counters/%s", side->device->ibdev_path, PORT,
		 name);
	return path;
}

static void await_tick(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &start);
	do {
		usleep(1000);
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (now.tv_nsec == start.tv_nsec);
}

int64_t counter(const struct side *side, const char *name)
{
	char path[PATH_MAX], text[32];

	/* The core answers from a cache, which at its shortest lasts until the next tick. */
	await_tick();
	CHECK(try_write_file(counter_path(path, side, "lifespan"), "0"));
	CHECK(try_read_file(counter_path(path, side, name), text, sizeof(text)));
	return strtoll(text, NULL, 10);
}

int64_t kicks(void)
{
	return counter(&near, "kicks") + (far.device == near.device ? 0 : counter(&far, "kicks"));
}

void run_tool(const char *const *arguments)
{
	pid_t child;
	int status;

	CHECK_OK(posix_spawnp(&child, arguments[0], NULL, NULL, (char **)arguments, environ));
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
}

void set_engine(const char *cpus, const char *idle)
{
	run_tool((const char *[]){ "skiffctl", "set", near.device->name, "cpus", cpus, "idle", idle,
				   NULL });
}

static void stop_engine(void *unused)
{
	set_engine("none", "0");
}

void start_engine(const char *cpus, const char *idle)
{
	set_engine(cpus, idle);
	own(NULL, NULL, stop_engine);
}

void wake_engine(struct end *end)
{
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	WAIT_UNTIL(is_polled(end->side));
}

void check_range_at(const char *file, int line, const char *text, int64_t got, int64_t least,
		    int64_t most)
{
	if (got < least || got > most)
		fail("%s:%d: %s is %" PRId64 ", not from %" PRId64 " to %" PRId64, basename(file),
		     line, text, got, least, most);
}
