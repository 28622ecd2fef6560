// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reads a device's counters from sysfs. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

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
