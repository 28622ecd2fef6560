// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening, connecting, barriers and windows. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "cases.h"

#define MAX_WINDOWS 256

static int try_open(const char *addresses, int as)
{
	struct skiff_rma_config other = { addresses, .rank = as };
	struct skiff_rma *team;

	return skiff_rma_open(&other, sizeof(other), &team);
}

static int count_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void bad_configurations(void)
{
	const char *const malformed[] = { "",
					  "192.0.2.1",
					  ":5",
					  "192.0.2.1:0",
					  "192.0.2.1:65536",
					  "192.0.2.1:5x",
					  "192.0.2.1:5,",
					  "2001:db8::1:5",
					  NULL };
	struct {
		struct skiff_rma_config known;
		uint64_t unknown;
	} longer = { config, 1 };

	for (int i = 0; malformed[i]; i++)
		EXPECT(try_open(malformed[i], 0), EINVAL);
	EXPECT(try_open(config.addresses, 1), EINVAL);
	EXPECT(try_open(config.addresses, -1), EINVAL);
	EXPECT(try_open("[]:5", 0), ENXIO);
	EXPECT(try_open("192.0.2.1:5,[2001:db8::1]:5", 0), EAFNOSUPPORT);
	EXPECT(try_open("192.0.2.99:20000", 0), EADDRNOTAVAIL);
	EXPECT(try_open("0.0.0.0:20000", 0), ENODEV);
	EXPECT(skiff_rma_open(NULL, 0, &rma), EDESTADDRREQ);
	EXPECT(skiff_rma_open(&config, sizeof(config) - 1, &rma), EINVAL);
	EXPECT(skiff_rma_open(&longer.known, sizeof(longer), &rma), EOPNOTSUPP);
	longer.unknown = 0;
	OK(skiff_rma_open(&longer.known, sizeof(longer), &rma));
	EXPECT(try_open(config.addresses, 0), EADDRINUSE);
	OK(skiff_rma_close(rma));
}

static void alone_from_environment(void)
{
	char spaced[128];
	int files = 0;

	snprintf(spaced, sizeof(spaced), " %s\t", config.addresses);
	setenv("SKIFF_RMA_ADDRESSES", spaced, 1);
	setenv("SKIFF_RMA_RANK", "zero", 1);
	EXPECT(skiff_rma_open(NULL, 0, &rma), EINVAL);
	setenv("SKIFF_RMA_RANK", " 0 ", 1);
	config.addresses = NULL;
	for (int round = 1; round <= 2; round++) {
		files = count_files();
		open_team();
		EXPECT(skiff_rma_rank(rma), 0);
		EXPECT(skiff_rma_ranks(rma), 1);
		OK(skiff_rma_fence(window, 0));
		EXPECT(fetch_add(0, 0, 1), round - 1);
		close_team();
	}
	EXPECT(count_files(), files);
}

static void late_start(void)
{
	if (rank == 1) {
		await_steps(0, 1);
		await_state(0, 'S');
	}
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	step();
	OK(skiff_rma_barrier(rma));
	OK(skiff_rma_close(rma));
}

static void wrong_key(void)
{
	config.key = rank;
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	EXPECT(skiff_rma_barrier(rma), ECONNREFUSED);
	meet();
	EXPECT(skiff_rma_close(rma), ECONNREFUSED);
}

static void barriers(void)
{
	EXPECT(skiff_rma_rank(rma), rank);
	EXPECT(skiff_rma_ranks(rma), ranks);
	for (int round = 1; round <= 30; round++) {
		if (round % ranks == rank)
			usleep(10000);
		step();
		OK(skiff_rma_barrier(rma));
		for (int other = 0; other < ranks; other++)
			EXPECT(__atomic_load_n(&shared->steps[other], __ATOMIC_SEQ_CST) >= round,
			       true);
	}
}

/* Of six ranks, no barrier has connected any to the one three after it. */
static void connects_to_busy_ranks(void)
{
	int far = (rank + 3) % ranks;

	meet();
	if (rank < 2) {
		OK(skiff_rma_lock(window, far, SKIFF_RMA_EXCLUSIVE));
		OK(put_word(far, 0, 1));
		OK(skiff_rma_unlock(window, far));
	}
	while (rank == 3 && !__atomic_load_n(&words[0], __ATOMIC_ACQUIRE))
		;
	if (rank == 4)
		await_steps(1, 2);
	step();
	EXPECT(words[0], rank == 3 || rank == 4);
}

static void join_cgroup(const char *members_path)
{
	FILE *members = fopen(members_path, "w");

	EXPECT(members && fputs("0", members) >= 0 && !fclose(members), true);
}

/* Rank 3 can create no more queues when rank 0 first calls. */
static void target_without_room(void)
{
	/* A connection to a rank that has been waited for may still be in the making. */
	for (int other = 0; other < ranks; other++) {
		size_t size;

		if (other != (rank + 3) % ranks)
			OK(skiff_rma_window_size(window, other, &size));
	}
	meet();
	if (rank == 3)
		join_cgroup(getenv("FULL_CGROUP"));
	meet();
	if (!rank)
		EXPECT(skiff_rma_lock(window, 3, SKIFF_RMA_SHARED), EREMOTEIO);
	meet();
	if (rank == 3)
		join_cgroup("/sys/fs/cgroup/cgroup.procs");
}

/* The verbs give EAGAIN there, which must not pass for a peer that is yet to signal. */
static void caller_at_cgroup_limit(void)
{
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	if (!rank)
		join_cgroup(getenv("FULL_CGROUP"));
	meet();
	if (!rank)
		EXPECT(skiff_rma_barrier(rma), EDQUOT);
	meet();
	if (rank)
		EXPECT(skiff_rma_barrier(rma), ECONNRESET);
	meet();
	EXPECT(skiff_rma_close(rma), rank ? ECONNRESET : EDQUOT);
}

/* Sleeping on a counter takes a descriptor. */
static void no_descriptors(void)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	if (rank) {
		await_steps(0, 1);
		await_state(0, 'S');
	} else {
		OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, limit.rlim_max }));
		step();
	}
	OK(skiff_rma_barrier(rma));
	OK(setrlimit(RLIMIT_NOFILE, &limit));
}

/* The ranks that are niced are still closing when the others call again. */
static void reopening(void)
{
	OK(setpriority(PRIO_PROCESS, 0, rank % 2 ? 19 : 0));
	for (int round = 0; round < 10; round++) {
		open_team();
		close_team();
	}
}

static void simultaneous_connects(void)
{
	OK(skiff_rma_open(&config, sizeof(config), &rma));
	meet();
	OK(skiff_rma_window_create(rma, words, sizeof(words), 0, &window));
	OK(skiff_rma_fence(window, 0));
	for (int other = 0; other < ranks; other++)
		OK(put_word(other, rank, rank + 1));
	OK(skiff_rma_fence(window, 0));
	for (int other = 0; other < ranks; other++)
		EXPECT(words[other], other + 1);
	close_team();
}

static void windows(void)
{
	struct skiff_rma_window *second;
	char memory[MAX_RANKS] = {};
	size_t size;

	EXPECT(skiff_rma_window_create(rma, memory, 1, rank == 1, &second), EOPNOTSUPP);
	EXPECT(skiff_rma_window_create(rma, rank == 2 ? NULL : memory, 1, 0, &second), EFAULT);
	OK(skiff_rma_window_create(rma, rank ? memory : NULL, rank, 0, &second));
	for (int other = 0; other < ranks; other++) {
		OK(skiff_rma_window_size(second, other, &size));
		EXPECT(size, other);
	}
	EXPECT(skiff_rma_window_size(second, ranks, &size), EINVAL);
	EXPECT(skiff_rma_close(rma), EBUSY);

	/* A new window takes the first one's place, and must not get its keys. */
	OK(skiff_rma_window_destroy(window));
	EXPECT(skiff_rma_close(rma), EBUSY);
	OK(skiff_rma_window_create(rma, &words[1], sizeof(*words), 0, &window));
	OK(skiff_rma_fence(window, 0));
	OK(skiff_rma_fence(second, 0));
	OK(put_word(right, 0, 7));
	EXPECT(skiff_rma_put(second, 0, 0, "x", 1), ERANGE);
	if (!rank)
		OK(skiff_rma_put(second, 2, 1, "x", 1));
	OK(skiff_rma_window_destroy(second));
	OK(skiff_rma_fence(window, 0));
	EXPECT(words[0] * 10 + words[1], 7);
	EXPECT(memory[1], rank == 2 ? 'x' : 0);
}

static void most_windows(void)
{
	struct skiff_rma_window *more[MAX_WINDOWS];

	for (int i = 1; i < MAX_WINDOWS; i++)
		OK(skiff_rma_window_create(rma, NULL, 0, 0, &more[i]));
	EXPECT(skiff_rma_window_create(rma, NULL, 0, 0, &more[0]), ENOSPC);
	for (int i = 1; i < MAX_WINDOWS; i++)
		OK(skiff_rma_window_destroy(more[i]));
}

const struct rma_case team_cases[] = {
	{ "bad configurations are refused", bad_configurations, 1, .bare = true },
	{ "one rank opens from the environment, and leaks no file", alone_from_environment, 1,
	  .bare = true },
	{ "a rank may start late", late_start, 3, .bare = true },
	{ "ranks with different keys refuse each other", wrong_key, 2, .bare = true },
	{ "nobody leaves a barrier early", barriers, .ranks = 5 },
	{ "a rank is connected to while it computes or sleeps", connects_to_busy_ranks,
	  .ranks = 6 },
	{ "a target that cannot accept says so", target_without_room, .ranks = 6 },
	{ "a caller at its cgroup's limit is told so", caller_at_cgroup_limit, 2, .bare = true },
	{ "a rank that has no descriptors left still waits", no_descriptors, .ranks = 2 },
	{ "a team is opened again on the same addresses", reopening, 4, .bare = true },
	{ "all ranks connect to each other at once", simultaneous_connects, 4, .bare = true },
	{ "windows differ in size, fail together and are replaced", windows, .ranks = 3 },
	{ "the window after the last is refused", most_windows, .ranks = 1 },
	{},
};
