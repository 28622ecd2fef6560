// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Chooses cases and runs them in a worker process. A case that fails, crashes or hangs ends
 * its worker, and a new one goes on from the next case.
 */
#include <fnmatch.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

#define MAX_JOBS 2048
#define MAX_PATTERNS 64
#define EXIT_USAGE 2
/* A case may wait several times; the alarm is for calls that never return. */
#define ALARM_PATIENCES 6

struct job {
	char name[96];
	const struct test_case *test;
	enum ibv_wr_opcode opcode;
	bool extended;
};

struct patterns {
	const char *list[MAX_PATTERNS];
	int count;
};

static const char usage[] =
	"usage: verbs [OPTION]... NEAR_DEVICE NEAR_GID FAR_DEVICE FAR_GID [CASE]...\n"
	"       verbs [OPTION]... --list [CASE]...\n"
	"A GID is a table index or an IP address. A CASE is a name, its start up to a dot, or a\n"
	"glob. Names that end in .ex use ibv_wr_*() and the extended CQ.\n"
	"  --data          only the cases that move data, through one interface\n"
	"  --skip CASE     leave these out; may be repeated\n"
	"  --only CASE     leave out all but these; may be repeated\n"
	"  --greet NETNS   have skiff send native frames from each connection's first request;\n"
	"                  NETNS is the name of the near device's network namespace\n"
	"  --label TEXT    put this before each name\n"
	"  --patience N    seconds to wait for something that should happen (default 15)\n"
	"  --times         say how long each case took\n";

static const char *const opcode_names[] = {
	[IBV_WR_SEND] = ".send",
	[IBV_WR_SEND_WITH_IMM] = ".send_imm",
	[IBV_WR_RDMA_WRITE] = ".write",
	[IBV_WR_RDMA_WRITE_WITH_IMM] = ".write_imm",
	[IBV_WR_RDMA_READ] = ".read",
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = ".fetch_add",
	[IBV_WR_ATOMIC_CMP_AND_SWP] = ".compare_swap",
};

bool extended;

static struct job jobs[MAX_JOBS];
static int job_count;
static struct patterns skips, limits;
static const char *label = "";
static bool only_data, only_list, show_times;

static _Noreturn void refuse(const char *problem, const char *subject)
{
	fprintf(stderr, "verbs: %s: %s\n", problem, subject);
	exit(EXIT_USAGE);
}

static void add_job(const char *topic, const struct test_case *test, int opcode, bool extend)
{
	struct job *job = &jobs[job_count];

	if (job_count++ == MAX_JOBS)
		refuse("too many cases", topic);
	*job = (struct job){ .test = test, .opcode = opcode, .extended = extend };
	snprintf(job->name, sizeof(job->name), "%s.%s%s%s", topic, test->name,
		 test->run ? "" : opcode_names[opcode], extend ? ".ex" : "");
}

static void add_interfaces(const char *topic, const struct test_case *test, int opcode)
{
	if (!(test->traits & EXTENDED))
		add_job(topic, test, opcode, false);
	if (!(test->traits & CLASSIC))
		add_job(topic, test, opcode, true);
}

void add_topic(const char *topic, const struct test_case *cases, int count)
{
	for (const struct test_case *test = cases; test < cases + count; test++) {
		if (test->run)
			add_interfaces(topic, test, 0);
		for (int opcode = 0; opcode < COUNT_OF(opcode_names); opcode++)
			if (test->opcodes & BIT(opcode))
				add_interfaces(topic, test, opcode);
	}
}

static bool matches_any(const char *name, const char *const *patterns, int count)
{
	for (int i = 0; i < count; i++) {
		size_t length = strlen(patterns[i]);

		if (!fnmatch(patterns[i], name, FNM_CASEFOLD) ||
		    (!strncasecmp(patterns[i], name, length) && name[length] == '.'))
			return true;
	}
	return false;
}

static void require_match(const char *pattern)
{
	for (int i = 0; i < job_count; i++)
		if (matches_any(jobs[i].name, &pattern, 1))
			return;
	refuse("no such case (see --list)", pattern);
}

static bool is_data_job(const struct job *job)
{
	return (job->test->traits & DATA) && (!job->extended || (job->test->traits & EXTENDED));
}

static void put_final_job_last(void)
{
	for (int i = 0; i + 1 < job_count; i++) {
		struct job job = jobs[i];

		if (job.test->traits & FINAL) {
			jobs[i] = jobs[i + 1];
			jobs[i + 1] = job;
		}
	}
}

static void choose_jobs(const char *const *patterns, int count)
{
	int kept = 0;

	for (int i = 0; i < count; i++)
		require_match(patterns[i]);
	for (int i = 0; i < limits.count; i++)
		require_match(limits.list[i]);
	for (int i = 0; i < job_count; i++) {
		if ((count && !matches_any(jobs[i].name, patterns, count)) ||
		    (limits.count && !matches_any(jobs[i].name, limits.list, limits.count)) ||
		    matches_any(jobs[i].name, skips.list, skips.count))
			continue;
		if (!only_data || is_data_job(&jobs[i]))
			jobs[kept++] = jobs[i];
	}
	job_count = kept;
	if (!kept)
		refuse("nothing to run", "the options leave out every case");
	put_final_job_last();
}

static void run_job(const struct job *job)
{
	extended = job->extended;
	step("%s", "");
	if (job->test->run)
		job->test->run();
	else
		job->test->run_with(job->opcode);
	step("looking for leftovers");
	audit_owned();
	expect_no_event(&near);
	expect_no_event(&far);
	step("cleaning up");
	release_owned();
}

static long milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static _Noreturn void work(int *current)
{
	/* Page faults dominate under emulation, so let the cases reuse one heap. */
	mallopt(M_MMAP_THRESHOLD, 16 * MIB);
	mallopt(M_TRIM_THRESHOLD, 256 * MIB);
	alarm(ALARM_PATIENCES * patience_seconds);
	side_open(&near);
	side_open(&far);
	for (; *current < job_count; ++*current) {
		long start = milliseconds();

		alarm(ALARM_PATIENCES * patience_seconds);
		run_job(&jobs[*current]);
		if (show_times)
			printf("# %ld ms\n", milliseconds() - start);
		printf("ok - %s%s\n", label, jobs[*current].name);
	}
	exit(EXIT_SUCCESS);
}

static bool succeeds(pid_t child, int *status)
{
	if (child < 0 || waitpid(child, status, 0) < 0)
		refuse("cannot run a worker", strerror(errno));
	return !*status;
}

/* Returns whether the job that ended its worker counts as a failure. */
static bool report_end(const char *name, int status)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED) {
		printf("ok - %s%s # SKIP\n", label, name);
		return false;
	}
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_PASSED) {
		printf("ok - %s%s\n", label, name);
		return false;
	}
	if (WIFSIGNALED(status))
		printf("# %s\n",
		       WTERMSIG(status) == SIGALRM ? "Hung" : strsignal(WTERMSIG(status)));
	printf("not ok - %s%s\n", label, name);
	return true;
}

static int supervise(void)
{
	/* The worker writes this; the supervisor touches it only while there is no worker. */
	int *current = mmap(NULL, sizeof(*current), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int failures = 0, status;

	if (current == MAP_FAILED)
		refuse("cannot map memory", strerror(errno));
	for (; *current < job_count; ++*current) {
		pid_t worker = fork();

		if (!worker)
			work(current);
		if (!succeeds(worker, &status))
			failures += report_end(*current < job_count ? jobs[*current].name : "exit",
					       status);
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A wrong GID would otherwise fail every case with the same message. */
static void find_side(struct side *side, struct ibv_device **devices, char **arguments)
{
	pid_t probe;
	int status;

	while (devices && *devices && strcmp(ibv_get_device_name(*devices), arguments[0]))
		devices++;
	if (!devices || !*devices)
		refuse("no such RDMA device, or no provider for it", arguments[0]);
	side->device = *devices;
	side->source = arguments[1];
	probe = fork();
	if (!probe) {
		alarm(ALARM_PATIENCES * patience_seconds);
		side_open(side);
		exit(EXIT_SUCCESS);
	}
	if (!succeeds(probe, &status))
		refuse("cannot use device", arguments[0]);
}

static unsigned int parse_seconds(const char *text)
{
	char *rest;
	long seconds = strtol(text, &rest, 10);

	if (*rest || seconds < 1 || seconds > 3600)
		refuse("--patience takes 1 to 3600 seconds", text);
	return seconds;
}

static void add_pattern(struct patterns *patterns, const char *pattern)
{
	if (patterns->count == MAX_PATTERNS)
		refuse("too many --skip or --only options", pattern);
	patterns->list[patterns->count++] = pattern;
}

static void take_option(int option)
{
	switch (option) {
	case 'd':
		only_data = true;
		break;
	case 'g':
		greet_from(optarg);
		break;
	case 'l':
		only_list = true;
		break;
	case 't':
		show_times = true;
		break;
	case 'n':
		label = optarg;
		break;
	case 'p':
		patience_seconds = parse_seconds(optarg);
		break;
	case 's':
		add_pattern(&skips, optarg);
		break;
	case 'o':
		add_pattern(&limits, optarg);
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	default:
		fputs(usage, stderr);
		exit(EXIT_USAGE);
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "data", no_argument, NULL, 'd' },
		{ "list", no_argument, NULL, 'l' },
		{ "times", no_argument, NULL, 't' },
		{ "greet", required_argument, NULL, 'g' },
		{ "label", required_argument, NULL, 'n' },
		{ "patience", required_argument, NULL, 'p' },
		{ "skip", required_argument, NULL, 's' },
		{ "only", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1)
		take_option(option);
	if (!only_list && argc - optind < 4)
		take_option('?');
}

int main(int argc, char **argv)
{
	struct ibv_device **devices;
	int first_pattern;

	setlinebuf(stdout);
	parse_options(argc, argv);
	first_pattern = only_list ? optind : optind + 4;
	choose_jobs((const char *const *)argv + first_pattern, argc - first_pattern);
	if (only_list) {
		for (int i = 0; i < job_count; i++)
			puts(jobs[i].name);
		return EXIT_SUCCESS;
	}
	devices = ibv_get_device_list(NULL);
	find_side(&near, devices, argv + optind);
	find_side(&far, devices, argv + optind + 2);
	return supervise();
}
