// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * bench-profiler start | stop LABEL
 *
 * All that the guest does between the two becomes one row, unless a program that runs meanwhile
 * sets marks of its own.
 */
#include <err.h>
#include <string.h>
#include <unistd.h>

#include "marks.h"

/* QEMU drops its translations only when each CPU has left the one that it is running. */
#define ATTACH_MICROSECONDS 20000

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "start")) {
		mark(MARK_ATTACH);
		usleep(ATTACH_MICROSECONDS);
		mark(MARK_OPEN);
	} else if (argc == 3 && !strcmp(argv[1], "stop")) {
		profile_row(argv[2], 1);
		mark(MARK_DETACH);
	} else {
		errx(2, "usage: start | stop LABEL");
	}
	return 0;
}
