// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Writes the log's lines, and reads the environment variables that choose them.
 *
 * libibverbs has a log for providers too. But it hides its level, so that every verb would have to
 * call it, and it buffers, so that a crash loses the last lines and a fork repeats them. This one
 * takes the same variables, and writes each line by one system call.
 */

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "log.h"

#define LINE_BYTES 512
#define SEPARATORS ", \t"

static const char *const level_names[SKIFF_LOG_LEVELS] = {
	"none", "error", "warning", "info", "debug",
};

static const char *const subsystem_names[SKIFF_LOG_SUBSYSTEMS] = {
	[SKIFF_LOG_DEVICE] = "device", [SKIFF_LOG_PD] = "pd",	  [SKIFF_LOG_AH] = "ah",
	[SKIFF_LOG_MR] = "mr",	       [SKIFF_LOG_CQ] = "cq",	  [SKIFF_LOG_SRQ] = "srq",
	[SKIFF_LOG_QP] = "qp",	       [SKIFF_LOG_POST] = "post", [SKIFF_LOG_DV] = "dv",
};

unsigned char skiff_log_levels[SKIFF_LOG_SUBSYSTEMS];
static int log_fd = STDERR_FILENO; /* fixed once the library is loaded */

/* A line that is being put together. What does not fit is cut off. */
struct line {
	char text[LINE_BYTES];
	size_t length; /* leaves room for the newline */
};

static void add_list(struct line *line, const char *format, va_list values)
{
	size_t room = sizeof(line->text) - line->length;
	int wanted = vsnprintf(line->text + line->length, room, format, values);

	if (wanted > 0)
		line->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

[[gnu::format(printf, 2, 3)]] static void add(struct line *line, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	add_list(line, format, values);
	va_end(values);
}

/* Control characters are replaced, so that a device's name cannot forge a line of its own. */
static void send_line(struct line *line, int fd)
{
	for (size_t i = 0; i < line->length; i++)
		if ((unsigned char)line->text[i] < ' ' || line->text[i] == 0x7f)
			line->text[i] = '?';
	line->text[line->length++] = '\n';
	while (write(fd, line->text, line->length) < 0 && errno == EINTR)
		;
}

/* What an error means when it comes from this device, where its usual words mislead. */
static const char *meaning_of(int err)
{
	switch (err) {
	case EDQUOT:
		return " (the job is at its limit)";
	case EAGAIN:
		return " (the rdma cgroup may be at its limit)";
	case EIO:
		return " (the device has been removed)";
	default:
		return "";
	}
}

void skiff_log(enum skiff_log_level level, enum skiff_log_subsystem subsystem,
	       const struct ibv_device *device, int err, const char *format, ...)
{
	struct line line = {};
	int saved = errno;
	struct timespec now;
	va_list values;

	clock_gettime(CLOCK_REALTIME, &now);
	add(&line, "%lld.%06ld skiff[%d:%ld] %s %s %s: ", (long long)now.tv_sec, now.tv_nsec / 1000,
	    getpid(), syscall(SYS_gettid), level_names[level], subsystem_names[subsystem],
	    device->name);
	va_start(values, format);
	add_list(&line, format, values);
	va_end(values);
	if (err) {
		errno = err;
		add(&line, ": %m%s", meaning_of(err));
	}
	send_line(&line, log_fd);
	errno = saved;
}

/* Returns the index of the first name that begins with the word, or -1. */
static int look_up(const char *const *names, int count, const char *word, size_t length)
{
	for (int i = 0; i < count; i++)
		if (!strncasecmp(names[i], word, length))
			return i;
	return -1;
}

static void complain(const char *variable, const char *word, size_t length,
		     const char *const *names, int count)
{
	struct line line = {};

	add(&line, "skiff: %s has '%.*s', which is not one of:", variable, (int)length, word);
	for (int i = 0; i < count; i++)
		add(&line, " %s", names[i]);
	send_line(&line, STDERR_FILENO);
}

static enum skiff_log_level read_level(const char *text)
{
	size_t length;
	long level;
	char *end;

	text += strspn(text, SEPARATORS);
	length = strcspn(text, SEPARATORS);
	level = strtol(text, &end, 0);
	if (end == text + length)
		return level < 0	       ? SKIFF_LOG_NONE :
		       level > SKIFF_LOG_DEBUG ? SKIFF_LOG_DEBUG :
						 level;
	level = look_up(level_names, SKIFF_LOG_LEVELS, text, length);
	if (level >= 0)
		return level;
	complain("VERBS_LOG_LEVEL", text, length, level_names, SKIFF_LOG_LEVELS);
	return SKIFF_LOG_NONE;
}

/* A list that names no subsystem means all of them. */
static void choose_subsystems(const char *list, enum skiff_log_level level)
{
	int chosen = 0;

	for (size_t length; *(list += strspn(list, SEPARATORS)); list += length) {
		int subsystem;

		length = strcspn(list, SEPARATORS);
		subsystem = look_up(subsystem_names, SKIFF_LOG_SUBSYSTEMS, list, length);
		if (subsystem < 0) {
			complain("SKIFF_LOG_SUBSYSTEMS", list, length, subsystem_names,
				 SKIFF_LOG_SUBSYSTEMS);
			continue;
		}
		skiff_log_levels[subsystem] = level;
		chosen++;
	}
	if (!chosen)
		memset(skiff_log_levels, level, sizeof(skiff_log_levels));
}

static void open_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
	struct line line = {};

	if (fd >= 0) {
		log_fd = fd;
		return;
	}
	add(&line, "skiff: logging here, because VERBS_LOG_FILE '%s' cannot be opened: %m", path);
	send_line(&line, STDERR_FILENO);
}

/* secure_getenv() keeps a set-user-ID program from writing to a file of its caller's choice. */
static __attribute__((constructor)) void start_log(void)
{
	enum skiff_log_level level = read_level(secure_getenv("VERBS_LOG_LEVEL") ?: "");
	const char *path = secure_getenv("VERBS_LOG_FILE");

	if (level == SKIFF_LOG_NONE)
		return;
	if (path && *path)
		open_file(path);
	choose_subsystems(secure_getenv("SKIFF_LOG_SUBSYSTEMS") ?: "", level);
}
