// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * rma LABEL EVEN_HOST ODD_HOST [PATTERN...]
 *
 * Runs the cases of libskiff-rma whose names hold a pattern. Ranks take turns at the two hosts.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cases.h"

#define CASE_SECONDS 180
#define PATIENT_MS 120000
#define NAP_MICROSECONDS 5000

struct shared *shared;
struct skiff_rma_config config;
struct skiff_rma *rma;
struct skiff_rma_window *window;
uint64_t words[WINDOW_BYTES / sizeof(uint64_t)];
int rank, ranks, left, right;

void expect(const char *file, int line, const char *what, long long got, long long wanted)
{
	if (got == wanted)
		return;
	printf("# %s:%d: rank %d: %s is %lld, not %lld\n", file, line, rank, what, got, wanted);
	exit(1);
}

void open_team(void)
{
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	OK(skiff_rma_window_create(rma, words, sizeof(words), 0, &window));
}

void close_team(void)
{
	OK(skiff_rma_window_destroy(window));
	OK(skiff_rma_close(rma));
}

/* Nobody leaves before all have their errors, which therefore come from the victim alone. */
void survive(void)
{
	/* A collective that fails does not wait for all the living, who may be using the window. */
	meet();
	EXPECT(skiff_rma_window_destroy(window) != 0, true);
	meet();
	EXPECT(skiff_rma_close(rma) != 0, true);
}

void die(void)
{
	shared->victims[rank] = true;
	__atomic_store_n(&shared->steps[rank], INT32_MAX, __ATOMIC_SEQ_CST);
	raise(SIGKILL);
}

void step(void)
{
	__atomic_add_fetch(&shared->steps[rank], 1, __ATOMIC_SEQ_CST);
}

void await_steps(int other, int steps)
{
	while (__atomic_load_n(&shared->steps[other], __ATOMIC_SEQ_CST) < steps)
		usleep(NAP_MICROSECONDS);
}

void meet(void)
{
	step();
	for (int other = 0; other < ranks; other++)
		await_steps(other, shared->steps[rank]);
}

/* As /proc gives it: S for asleep, T for stopped. */
void await_state(int other, char state)
{
	char path[32], now = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", shared->pids[other]);
	while (now != state) {
		FILE *file = fopen(path, "r");

		EXPECT(file && fscanf(file, "%*d %*s %c", &now) == 1, true);
		fclose(file);
		usleep(NAP_MICROSECONDS);
	}
}

uint64_t fetch_add(int target, int word, uint64_t amount)
{
	uint64_t old;

	OK(skiff_rma_fetch_op(window, target, word * sizeof(*words), SKIFFDV_ATOMIC_SUM,
			      SKIFFDV_UINT64, 1, &amount, &old));
	OK(skiff_rma_flush(window, target));
	return old;
}

int put_word(int target, int word, uint64_t value)
{
	static uint64_t values[1024];
	static unsigned int next;
	uint64_t *source = &values[next++ % 1024];

	*source = value;
	return skiff_rma_put(window, target, word * sizeof(*words), source, sizeof(*source));
}

static void run_rank(const struct rma_case *test)
{
	alarm(CASE_SECONDS);
	shared->pids[rank] = getpid();
	config.rank = rank;
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	if (!test->bare)
		open_team();
	test->run();
	if (!test->bare)
		test->fatal ? survive() : close_team();
	exit(0);
}

/* The first rank to fail takes the others with it. */
static bool reap(pid_t *pids)
{
	bool passed = true;
	int status;

	for (int count = 0; count < ranks; count++) {
		pid_t pid = wait(&status);
		int ended = 0;

		while (pids[ended] != pid)
			ended++;
		pids[ended] = 0;
		if (!passed || status == (shared->victims[ended] ? SIGKILL : 0))
			continue;
		printf("# rank %d ended with wait status %#x\n", ended, status);
		passed = false;
		for (int other = 0; other < ranks; other++)
			if (pids[other])
				kill(pids[other], SIGKILL);
	}
	return passed;
}

static bool run_case(const struct rma_case *test, char **hosts)
{
	static int port = 20000;
	pid_t pids[MAX_RANKS];
	char addresses[512];
	size_t length = 0;

	ranks = test->ranks;
	*shared = (struct shared){};
	for (rank = 0; rank < ranks; rank++)
		length += sprintf(addresses + length, "%s%.64s:%d", rank ? "," : "",
				  hosts[rank % 2], port++);
	config = (struct skiff_rma_config){ addresses,
					    .timeout_ms = test->timeout_ms ?: PATIENT_MS };
	for (rank = 0; rank < ranks; rank++) {
		pids[rank] = fork();
		if (pids[rank] < 0)
			err(1, "fork");
		if (!pids[rank])
			run_rank(test);
	}
	return reap(pids);
}

static bool is_chosen(const struct rma_case *test, char **patterns)
{
	for (char **pattern = patterns; *pattern; pattern++)
		if (strstr(test->name, *pattern))
			return test->cuts_link ? !strcmp(test->name, *pattern) : true;
	return !*patterns && !test->cuts_link;
}

int main(int argc, char **argv)
{
	const struct rma_case *topics[] = { team_cases, access_cases, epoch_cases,
					    lock_cases, death_cases,  NULL };
	int failures = 0;

	if (argc < 4)
		errx(2, "usage: LABEL EVEN_HOST ODD_HOST [PATTERN...]");
	setlinebuf(stdout);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(1, "mmap");
	for (const struct rma_case **topic = topics; *topic; topic++) {
		for (const struct rma_case *test = *topic; test->name; test++) {
			bool passed;

			if (!is_chosen(test, argv + 4))
				continue;
			passed = run_case(test, argv + 2);
			printf("%s - %s: %s\n", passed ? "ok" : "not ok", argv[1], test->name);
			failures += !passed;
		}
	}
	return failures > 0;
}
