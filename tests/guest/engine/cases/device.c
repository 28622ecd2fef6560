// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counts a device's kicks and changes its settings. */
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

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
