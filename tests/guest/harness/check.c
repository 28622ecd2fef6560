// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Verdicts, bounded waits, and the list of objects that a case owns. */
#include <dlfcn.h>
#include <execinfo.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

#define YIELDS_BEFORE_SLEEPING 20
#define NAP_MICROSECONDS 100
#define LINGER_MICROSECONDS 5000

/* Only a case's main thread creates and destroys objects. */
struct owned {
	struct owned *older;
	void *object;
	void (*audit)(void *object);
	void (*destroy)(void *object);
};

unsigned int patience_seconds = 15;

static struct owned *newest;
static _Thread_local char current_step[128];

/* Most checks sit in shared helpers, so their own line does not tell which call failed. */
static void print_callers(void)
{
	void *frames[12];
	int count = backtrace(frames, COUNT_OF(frames));
	Dl_info self, frame;

	if (!dladdr(&newest, &self))
		return;
	printf("# callers: addr2line -ipfse %s", self.dli_fname);
	for (int i = 1; i < count; i++)
		if (dladdr(frames[i], &frame) && frame.dli_fbase == self.dli_fbase)
			printf(" %tx", (char *)frames[i] - (char *)self.dli_fbase - 1);
	putchar('\n');
}

void fail(const char *format, ...)
{
	va_list arguments;

	flockfile(stdout);
	printf("# %s%s", current_step, *current_step ? ": " : "");
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	print_callers();
	_exit(EXIT_FAILURE);
}

void skip(const char *reason)
{
	printf("# %s\n", reason);
	_exit(EXIT_SKIPPED);
}

void pass_and_exit(void)
{
	_exit(EXIT_PASSED);
}

void step(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(current_step, sizeof(current_step), format, arguments);
	va_end(arguments);
}

void check_at(const char *file, int line, const char *text, bool holds)
{
	if (!holds)
		fail("%s:%d: %s is false", basename(file), line, text);
}

void check_equal_at(const char *file, int line, const char *text, int64_t got, int64_t wanted)
{
	if (got != wanted)
		fail("%s:%d: %s is %" PRId64 ", not %" PRId64, basename(file), line, text, got,
		     wanted);
}

void check_refused_at(const char *file, int line, const char *text, const void *made, int error)
{
	if (made || errno != error)
		fail("%s:%d: %s gives %s, not %s", basename(file), line, text,
		     made ? "an object" : strerrorname_np(errno), strerrorname_np(error));
}

void *must_at(const char *file, int line, const char *text, void *made)
{
	if (!made)
		fail("%s:%d: %s: %s", basename(file), line, text, strerror(errno));
	return made;
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

void wait_more(struct wait *wait, const char *what)
{
	if (wait->rounds++ < YIELDS_BEFORE_SLEEPING) {
		sched_yield();
		return;
	}
	if (!wait->deadline)
		wait->deadline = seconds() + patience_seconds;
	else if (seconds() > wait->deadline)
		fail("waited %u s for %s", patience_seconds, what);
	usleep(NAP_MICROSECONDS);
}

void linger(void)
{
	usleep(LINGER_MICROSECONDS);
}

void *own(void *object, void (*audit)(void *), void (*destroy)(void *))
{
	struct owned *entry = MUST(malloc(sizeof(*entry)));

	*entry = (struct owned){ newest, object, audit, destroy };
	newest = entry;
	return object;
}

void *allocate(size_t bytes)
{
	return own(MUST(calloc(1, bytes)), NULL, free);
}

void release(void *object)
{
	struct owned **link = &newest, *entry;

	while (*link && (*link)->object != object)
		link = &(*link)->older;
	entry = *link;
	if (!entry)
		fail("the case releases an object that it does not own");
	*link = entry->older;
	entry->destroy(object);
	free(entry);
}

void release_down_to(void *object)
{
	while (newest->object != object)
		release(newest->object);
	release(object);
}

void audit_owned(void)
{
	for (struct owned *entry = newest; entry; entry = entry->older)
		if (entry->audit)
			entry->audit(entry->object);
}

void release_owned(void)
{
	while (newest)
		release(newest->object);
}
