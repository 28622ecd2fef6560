// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Runs each test over its seeds in a process of its own, so that a crash is one failure. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim.h"

/* No single seed comes near this, so it means a loop that never ends. */
#define SEED_SECONDS 120

static const struct test *const suites[] = {
	error_tests,	recovery_tests,	  repair_tests,	 greeting_tests, selective_tests,
	ack_tests,	congestion_tests, flush_tests,	 typed_tests,	 counter_tests,
	ordering_tests, workload_tests,	  hostile_tests,
};

/* Shared with the child, which may die at any point. */
static u64 *current_seed;

void fail(const char *file, int line, const char *what, u64 got, u64 wanted)
{
	printf("# %s:%d, at %llu ns: %s is %llu, not %llu\n", file, line, world.now, what, got,
	       wanted);
	exit(1);
}

static void run_seed(const struct test *test, u64 seed)
{
	*current_seed = seed;
	alarm(SEED_SECONDS);
	world_begin(seed);
	world_offer(test->features);
	test->run();
	world_end();
}

static bool run_test(const char *program, const struct test *test, u64 first, u64 count)
{
	pid_t child = fork();
	int status = 1;

	if (!child) {
		for (u64 i = 0; i < count; i++)
			run_seed(test, first + i);
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		perror("# cannot run the test");
	printf("%sok - %s\n", status ? "not " : "", test->name);
	if (status)
		printf("# replay with: %s %s %llu\n", program, test->name, *current_seed);
	return !status;
}

static bool parse_number(const char *text, u64 *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && !errno;
}

int main(int argc, char **argv)
{
	u64 first = 1, count = argc > 2;
	bool found = false, passed = true;

	if (argc > 4 || (argc > 2 && !parse_number(argv[2], &first)) ||
	    (argc > 3 && (!parse_number(argv[3], &count) || !count))) {
		fprintf(stderr, "usage: %s [TEST [FIRST_SEED [SEEDS]]]\n", argv[0]);
		return 2;
	}
	current_seed = mmap(NULL, sizeof(*current_seed), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(current_seed != MAP_FAILED);
	setlinebuf(stdout);
	world_init();

	for (size_t i = 0; i < ARRAY_SIZE(suites); i++) {
		for (const struct test *test = suites[i]; test->name; test++) {
			if (argc > 1 && strcmp(argv[1], test->name))
				continue;
			found = true;
			passed &= run_test(argv[0], test, first, count ?: test->seeds);
		}
	}
	if (!found) {
		fprintf(stderr, "%s: no test is called %s\n", argv[0], argv[1]);
		return 2;
	}
	return !passed;
}
