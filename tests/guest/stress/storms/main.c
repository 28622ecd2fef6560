// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Runs the chosen storms in their lanes, once or for a time, and says how much each did. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#include "storm.h"

#define EXIT_USAGE 2
#define PATIENCE_SECONDS 180
/* For calls that never return. */
#define ROUND_SECONDS 900
#define TIMED_ROUNDS_FACTOR 2

/* A tally is written by its lane's processes, one at a time, and read when they have ended. */
struct tally {
	unsigned long bouts, units;
	bool failed;
};

static const struct storm storms[] = {
	{ "kill", kill_round, "rounds", 2, BOTH_CARRIERS },
	{ "deregister", deregister_round, "rounds", 2, BOTH_CARRIERS },
	{ "destroy", destroy_round, "rounds", 2, BOTH_CARRIERS },
	{ "reset", reset_round, "rounds", 2, BOTH_CARRIERS },
	{ "mtu", mtu_round, "rounds", 1, BOTH_CARRIERS },
	{ "format", format_round, "changes", 2, BIT(WIRE_LANE) },
	{ "reconnect", reconnect_round, "connections", 1, BOTH_CARRIERS },
	{ "fail_objects", fail_objects_round, "failures", 1, BIT(DIRECT_LANE), .injects = true },
	{ "fail_link", fail_link_round, "failures", 1, BIT(WIRE_LANE), .injects = true },
	{ "delete_link", delete_link_round, "rounds", 1, BOTH_CARRIERS, .removes = true },
	{ "delete_netdev", delete_netdev_round, "rounds", 1, BOTH_CARRIERS, .removes = true },
	{ "delete_namespace", delete_namespace_round, "rounds", 1, BOTH_CARRIERS, .removes = true,
	  .needs_namespace = true },
	{ "reload", reload_round, "rounds", 1, BOTH_CARRIERS, .removes = true, .alone = true },
	{ "paged", paged_round, "requests", 2, BOTH_CARRIERS },
	{ "toolkit", toolkit_round, "strikes", 1, BOTH_CARRIERS },
	{ "toolkit_removal", toolkit_removal_round, "rounds", 1, BOTH_CARRIERS, .removes = true },
	{ "fuzz_rings", fuzz_rings_round, "posts", 4, BIT(RING_LANE) },
	{ "fuzz_netlink", fuzz_netlink_round, "inputs", 2, BIT(CALL_LANE) },
	{ "fuzz_commands", fuzz_commands_round, "inputs", 4, BIT(CALL_LANE) },
};

static const char *const labels[LANES] = { "direct: ", "wire: ", "", "" };

struct board {
	/* Held for each bout; for writing, by one that runs alone. */
	pthread_rwlock_t turn;
	atomic_bool failed;
	struct tally tallies[LANES][COUNT_OF(storms)];
};

static struct board *shared;

static bool chosen[COUNT_OF(storms)];
static uint64_t first_seed, rounds_asked;
static time_t deadline;

bool extended;

static uint64_t number_from(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	uint64_t number;
	char *rest;

	if (!text || !*text)
		return otherwise;
	number = strtoull(text, &rest, 10);
	if (*rest || strchr(text, '-')) {
		fprintf(stderr, "storm: %s is '%s', not a whole number\n", name, text);
		exit(EXIT_USAGE);
	}
	return number;
}

static void choose(const char *pattern)
{
	bool found = false;

	for (int i = 0; i < COUNT_OF(storms); i++) {
		if (!fnmatch(pattern, storms[i].name, FNM_CASEFOLD)) {
			chosen[i] = true;
			found = true;
		}
	}
	if (found)
		return;
	fprintf(stderr, "storm: there is no storm '%s'; there are:", pattern);
	for (int i = 0; i < COUNT_OF(storms); i++)
		fprintf(stderr, " %s", storms[i].name);
	fputc('\n', stderr);
	exit(EXIT_USAGE);
}

static bool time_is_up(void)
{
	return shared->failed || (deadline && time(NULL) >= deadline);
}

static _Noreturn void play_bout(const struct storm *storm, unsigned int rounds, struct tally *tally)
{
	if (storm->needs_namespace)
		site_enclose();
	for (unsigned int round = 0; round < rounds && !(round && time_is_up()); round++) {
		alarm(ROUND_SECONDS);
		step("%s%s, round %u", labels[lane], storm->name, round);
		if (!round || storm->removes)
			begin_scene();
		tally->units += storm->round(round);
		if (!storm->removes) {
			expect_flowing(background[0]);
			expect_flowing(background[1]);
		}
	}
	if (!storm->removes)
		end_scene();
	exit(EXIT_SUCCESS);
}

static void run_bout(const struct storm *storm, struct tally *tally)
{
	unsigned int rounds = rounds_asked ?: storm->rounds * (deadline ? TIMED_ROUNDS_FACTOR : 1);
	uint64_t seed = first_seed + tally->bouts++;
	time_t start = time(NULL);
	pid_t bout = fork_child();
	int status;

	if (!bout) {
		seed_dice(seed * COUNT_OF(storms) * LANES + (storm - storms) * LANES + lane);
		play_bout(storm, rounds, tally);
	}
	CHECK_EQUAL(waitpid(bout, &status, 0), bout);
	printf("# %s%s, seed %" PRIu64 ": %s after %ld s\n", labels[lane], storm->name, seed,
	       !status		   ? "passed" :
	       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) :
				     "failed",
	       (long)(time(NULL) - start));
	if (!status)
		return;
	printf("# replay: make storm STORMS=%s STORM_SEED=%" PRIu64 " STORM_ROUNDS=%u\n",
	       storm->name, seed, rounds);
	tally->failed = true;
	/* A timed run is for finding one fault, and more would only bury its report. */
	if (deadline)
		shared->failed = true;
}

static bool is_in_lane(int storm, enum lane which)
{
	return chosen[storm] && (storms[storm].lanes & BIT(which));
}

/* Returns whether the lane has any storm. */
static bool run_each_storm(void)
{
	bool any = false;

	for (int i = 0; i < COUNT_OF(storms); i++) {
		struct tally *tally = &shared->tallies[lane][i];

		if (!is_in_lane(i, lane))
			continue;
		any = true;
		CHECK_OK(storms[i].alone ? pthread_rwlock_wrlock(&shared->turn) :
					   pthread_rwlock_rdlock(&shared->turn));
		/* However short the time, each storm has one bout. */
		if (!shared->failed && !(tally->bouts && time_is_up()))
			run_bout(&storms[i], tally);
		CHECK_OK(pthread_rwlock_unlock(&shared->turn));
	}
	return any;
}

static _Noreturn void run_lane(enum lane which)
{
	site_name(which);
	while (run_each_storm() && deadline && !time_is_up())
		;
	site_remove();
	exit(EXIT_SUCCESS);
}

static bool report(void)
{
	bool passed = true;

	for (enum lane which = 0; which < LANES; which++) {
		for (int i = 0; i < COUNT_OF(storms); i++) {
			const struct tally *tally = &shared->tallies[which][i];
			bool good = !tally->failed && tally->units;

			if (!tally->bouts)
				continue;
			printf("# %lu %s\n%s - %s%s\n", tally->units, storms[i].unit,
			       good ? "ok" : "not ok", labels[which], storms[i].name);
			passed &= good;
		}
	}
	return passed;
}

static void share_state(void)
{
	pthread_rwlockattr_t attributes;

	shared = shared_memory(sizeof(*shared));
	pthread_rwlockattr_init(&attributes);
	pthread_rwlockattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
	CHECK_OK(pthread_rwlock_init(&shared->turn, &attributes));
}

int main(int argc, char **argv)
{
	uint64_t seconds = number_from("STORM_SECONDS", 0);
	bool passed = true;
	int status;

	setlinebuf(stdout);
	first_seed = number_from("STORM_SEED", 1);
	rounds_asked = number_from("STORM_ROUNDS", 0);
	deadline = seconds ? time(NULL) + seconds : 0;
	patience_seconds = PATIENCE_SECONDS;
	for (int i = 1; i < argc; i++)
		choose(argv[i]);
	for (int i = 0; argc == 1 && i < COUNT_OF(storms); i++)
		chosen[i] = !storms[i].injects || !access("/proc/self/fail-nth", F_OK);
	/* Lets libibverbs free the objects of a device that has gone. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", true);

	share_state();
	for (enum lane which = 0; which < LANES; which++)
		if (!fork_child())
			run_lane(which);
	while (wait(&status) > 0)
		passed &= !status;
	return report() && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
