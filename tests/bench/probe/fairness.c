// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * How much of a huge WRITE is copied between the post of a small SEND on another QP and its
 * arrival. WRITEs land in order, so the answer can be read off the huge WRITE's target. It is time
 * spent waiting only if there is one CPU.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe.h"

#define SAMPLES 200
#define MAX_WRITES 8
#define PATTERN_SIZE (2UL << 20)
#define PATTERN 0xa5
#define KIB 1024

struct stream {
	struct pair pair;
	size_t size;
	int writes;
};

/* The same few pages, mapped again and again, spare the machine a second huge buffer. */
static void *map_pattern(size_t size)
{
	char *area = allocate(size);
	int file = memfd_create("pattern", 0);

	must(ftruncate(file, PATTERN_SIZE), "make the pattern");
	for (size_t offset = 0; offset < size; offset += PATTERN_SIZE)
		need(mmap(area + offset, PATTERN_SIZE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_FIXED, file, 0),
		     "a mapping");
	memset(area, PATTERN, PATTERN_SIZE);
	return area;
}

static unsigned char *mark(const struct stream *stream, size_t kib)
{
	return (unsigned char *)stream->pair.far.mr->addr + kib * KIB;
}

/* How many KiB have landed. */
static size_t progress(const struct stream *stream)
{
	size_t low = 0, high = stream->size / KIB;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (__atomic_load_n(mark(stream, middle), __ATOMIC_RELAXED) == PATTERN)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void start_write(struct stream *stream)
{
	if (++stream->writes > MAX_WRITES)
		errx(1, "the WRITEs end before SENDs can run beside them");
	for (size_t kib = 0; kib < stream->size / KIB; kib++)
		*mark(stream, kib) = 0;
	pair_post(&stream->pair, IBV_WR_RDMA_WRITE, stream->size, true);
}

/* Returns once the stream has moved by itself, so that no sample meets a stalled one. */
static void let_stream_run(struct stream *stream)
{
	size_t before = progress(stream);

	do {
		usleep(100);
		if (end_poll(&stream->pair.near))
			start_write(stream);
	} while (progress(stream) == before);
}

/* Returns false if the WRITE ended meanwhile, which may have cut the wait short. */
static bool sample(struct stream *stream, struct pair *small, size_t *copied)
{
	uint64_t *source = small->near.mr->addr, *sink = small->far.mr->addr;
	size_t before, after;

	scramble(source, sizeof(*source));
	end_post_receive(&small->far);
	before = progress(stream);
	pair_post(small, IBV_WR_SEND, sizeof(*source), true);
	/* No yielding: that would invite the stream's worker to take a whole time slice. */
	while (!end_poll(&small->far))
		;
	after = progress(stream);
	end_wait(&small->near);
	if (*sink != *source)
		errx(1, "a SEND's data is wrong");
	*copied = after - before;
	return after < stream->size / KIB;
}

static int compare_sizes(const void *left, const void *right)
{
	size_t a = *(const size_t *)left, b = *(const size_t *)right;

	return (a > b) - (a < b);
}

/* The amount is the size of the WRITEs. Results are in KiB. */
void measure_fairness(const struct job *job)
{
	struct stream stream = { .size = job->amount };
	size_t copied[SAMPLES];
	struct pair small;

	if (stream.size % PATTERN_SIZE)
		errx(2, "the size must be a multiple of %lu", PATTERN_SIZE);
	pair_open(&small, job, sizeof(uint64_t));
	pair_connect(&stream.pair, job);
	pair_register(&stream.pair, map_pattern(stream.size), allocate(stream.size), stream.size);

	start_write(&stream);
	for (int taken = 0; taken < SAMPLES;) {
		let_stream_run(&stream);
		taken += sample(&stream, &small, &copied[taken]);
	}
	qsort(copied, SAMPLES, sizeof(*copied), compare_sizes);
	report(job, "median", copied[SAMPLES / 2]);
	report(job, "p99", copied[SAMPLES * 99 / 100 - 1]);
	report(job, "worst", copied[SAMPLES - 1]);
}
