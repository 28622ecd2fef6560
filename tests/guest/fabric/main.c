// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Runs each case, or those that are named, in a process of its own, and prints its result.
 * A_IP and B_IP hold the two addresses, B_DEV is the second's device, and LABEL starts each line.
 * If CUT_NETDEV is set, the cases are instead those that cut that netdev's link.
 */

#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

static bool is_wanted(const char *name, char **names)
{
	for (char **wanted = names; *wanted; wanted++)
		if (!strcmp(*wanted, name))
			return true;
	return !*names;
}

static bool passes(const struct test *test)
{
	pid_t child = fork();
	int status;

	if (!child) {
		alarm(PATIENCE_MS / 1000);
		test->run();
		exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child);
	if (WIFSIGNALED(status))
		printf("# %s\n", strsignal(WTERMSIG(status)));
	printf("%s - %s: %s\n", status ? "not ok" : "ok", getenv("LABEL"), test->name);
	return !status;
}

/* Returns whether any has failed. */
static bool run_topic(const struct test *tests, char **names)
{
	bool failed = false;

	for (const struct test *test = tests; test->name; test++)
		if (is_wanted(test->name, names))
			failed |= !passes(test);
	return failed;
}

int main(int argc, char **argv)
{
	const struct test *topics[] = { message_tests, memory_tests, counter_tests, peer_tests };
	struct fi_param *parameters;
	bool failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (getenv("CUT_NETDEV"))
		return run_topic(silence_tests, argv + 1);
	/* These go first, because loading the providers opens the devices, which fixes the job. */
	failed = run_topic(job_tests, argv + 1);
	/* This has the library load its providers once, and not in each child. */
	MUST(fi_getparams(&parameters, &(int){ 0 }));
	for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
		failed |= run_topic(topics[i], argv + 1);
	return failed;
}
