// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * bench-probe FROM_ADDRESS TO_ADDRESS MEASUREMENT:AMOUNT[,OPTION=NUMBER]...
 *
 * Drives both ends of a connection, checks the data, and prints lines of "LABEL[/DETAIL] VALUE".
 * Times are nanoseconds, which are instructions under skiff-run --count-instructions.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "probe.h"

#define MAX_AMOUNT (1UL << 30)
#define TIME_LIMIT_SECONDS 300
#define SETTLE_MICROSECONDS 100000

static const struct measurement {
	const char *name;
	void (*run)(const struct job *job);
	struct job job;
} measurements[] = {
	{ "send", measure_sends, { .style = STYLE_PLAIN } },
	{ "send-inline", measure_sends, { .style = STYLE_INLINE } },
	{ "send-wr", measure_sends, { .style = STYLE_WR } },
	{ "pingpong", measure_pingpong, {} },
	{ "pingpong-quiet", measure_pingpong, { .quiet = true } },
	{ "write", measure_stream, { .opcode = IBV_WR_RDMA_WRITE } },
	{ "write-inline", measure_stream, { .opcode = IBV_WR_RDMA_WRITE, .style = STYLE_INLINE } },
	{ "write-wr", measure_stream, { .opcode = IBV_WR_RDMA_WRITE, .style = STYLE_WR } },
	{ "write-counted", measure_stream, { .opcode = IBV_WR_RDMA_WRITE, .counted = true } },
	{ "write-paged", measure_stream, { .opcode = IBV_WR_RDMA_WRITE, .on_demand = true } },
	{ "tags", measure_tags, { .tagged = true } },
	{ "read", measure_stream, { .opcode = IBV_WR_RDMA_READ } },
	{ "tcp", measure_tcp, {} },
	{ "tcp-pingpong", measure_tcp_pingpong, {} },
	{ "copy", measure_copy, {} },
	{ "scale", measure_scale, {} },
	{ "memory", measure_memory, {} },
	{ "one-pair", measure_parallel, { .threads = 1 } },
	{ "two-pairs", measure_parallel, { .threads = 2 } },
	{ "goodput", measure_goodput, {} },
	{ "writes", measure_streams, { .opcode = IBV_WR_RDMA_WRITE } },
	{ "reads", measure_streams, { .opcode = IBV_WR_RDMA_READ } },
	{ "ud", measure_unreliable, { .type = IBV_QPT_UD } },
	{ "uc", measure_unreliable, { .type = IBV_QPT_UC } },
	{ "remote-write", measure_remote, { .opcode = IBV_WR_RDMA_WRITE } },
	{ "remote-read", measure_remote, { .opcode = IBV_WR_RDMA_READ } },
	{ "target", measure_target, {} },
	{ "tcp-source", measure_tcp_source, {} },
	{ "tcp-sink", measure_tcp_sink, {} },
	{ "tcp-echo", measure_tcp_echo, {} },
	{ "tcp-latency", measure_tcp_latency, {} },
	{},
};

void *need(void *object, const char *what)
{
	if (!object || object == MAP_FAILED)
		err(1, "cannot get %s", what);
	return object;
}

/* Takes an error number, or -1 with errno set. */
void must(int error, const char *what)
{
	if (error)
		errx(1, "cannot %s: %s", what, strerror(error < 0 ? errno : error));
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* What is timed between these two is also what the profiler counts. */
double window_open(void)
{
	double start = now();

	mark(MARK_OPEN);
	return start;
}

double window_close(double start)
{
	mark(MARK_CLOSE);
	return now() - start;
}

/* Zeroed, and aligned to a page. */
void *allocate(size_t size)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	return need(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0), "memory");
}

/* Gives every word a value that it never had. The size is a multiple of 8. */
void scramble(void *buffer, size_t size)
{
	static _Thread_local uint64_t state;
	uint64_t *words = buffer;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = ++state * 0x9e3779b97f4a7c15;
}

void report(const struct job *job, const char *detail, double value)
{
	printf("%s%s%s %.4f\n", job->label, detail ? "/" : "", detail ?: "", value);
}

static struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		errx(2, "'%s' is not an IPv4 address", text);
	return address;
}

static void parse_option(struct job *job, const char *text)
{
	const struct {
		const char *name;
		size_t *value;
	} options[] = {
		{ "timeout", &job->timeout }, { "qps", &job->qps }, { "tcp", &job->tcp },
		{ "size", &job->size }, { "depth", &job->depth }, { "small", &job->small },
		{ "settle", &job->settle }, { "port", &job->port }, {},
	}, *found = options;
	char name[32];
	size_t value;

	if (sscanf(text, "%31[^=]=%zu", name, &value) != 2 || value > MAX_AMOUNT)
		errx(2, "'%s' is not OPTION=NUMBER, with a number up to 2^30", text);
	while (found->name && strcmp(found->name, name))
		found++;
	if (!found->name)
		errx(2, "no option is named '%s'", name);
	*found->value = value;
}

static void run(const char *from, const char *to, const char *label)
{
	const struct measurement *found = measurements;
	struct job job;
	size_t amount;
	char name[32];

	if (sscanf(label, "%31[^:]:%zu", name, &amount) != 2 || !amount || amount > MAX_AMOUNT)
		errx(2, "'%s' is not MEASUREMENT:AMOUNT, with an amount from 1 to 2^30", label);
	while (found->name && strcmp(found->name, name))
		found++;
	if (!found->name)
		errx(2, "no measurement is named '%s'", name);

	job = found->job;
	job.label = label;
	job.amount = amount;
	for (const char *comma = strchr(label, ','); comma; comma = strchr(comma + 1, ','))
		parse_option(&job, comma + 1);
	job.from = parse_address(from);
	job.to = parse_address(to);
	alarm(TIME_LIMIT_SECONDS);
	found->run(&job);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: FROM_ADDRESS TO_ADDRESS MEASUREMENT:AMOUNT[,OPTION=NUMBER]...");

	/* A process each: no measurement inherits objects, or pays for another's clean-up. */
	for (int i = 3; i < argc; i++) {
		pid_t child = fork();
		int status;

		if (!child) {
			run(argv[1], argv[2], argv[i]);
			return 0;
		}
		if (child < 0 || waitpid(child, &status, 0) < 0 || status)
			errx(1, "%s failed", argv[i]);
		usleep(SETTLE_MICROSECONDS);
	}
	return 0;
}
