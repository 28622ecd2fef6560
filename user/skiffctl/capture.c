// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl capture: copies the kernel's records to a pcapng file until it is told to stop. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "capture.h"

#define BUFFER_BYTES (256 * 1024)

/* The records that have been read from the kernel and not yet taken. */
struct input {
	size_t start, end;
	uint8_t bytes[BUFFER_BYTES];
};

static int capture_fd;

static const char *parse_qpn(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t qpn;

	if (!read_integer(text, &qpn) || !qpn || qpn > LARGEST_QPN)
		return "use a QP's number, such as 17 or 0x11";
	put_attribute(request, attribute, &(uint32_t){ qpn }, sizeof(uint32_t));
	return NULL;
}

static const char *parse_buffer(struct nl_msg *request, int attribute, const char *text)
{
	double bytes;

	if (!read_size(text, &bytes) || bytes < SKIFF_CAPTURE_MIN_BYTES ||
	    bytes > SKIFF_CAPTURE_MAX_BYTES)
		return "use a size from 64K to 256M";
	put_attribute(request, attribute, &(uint32_t){ bytes }, sizeof(uint32_t));
	return NULL;
}

static const struct setting limits[] = {
	{ "qp", NULL, SKIFF_ATTR_QPN, parse_qpn, NULL },
	{ "buffer", NULL, SKIFF_ATTR_CAPTURE_BYTES, parse_buffer, NULL },
	{},
};

/* Adds the limits to @request. Returns the file's name, or NULL for standard output. */
static const char *read_words(const struct arguments *arguments, struct nl_msg *request)
{
	const char *path = NULL;

	for (int i = 1; i < arguments->count; i++) {
		const char *word = arguments->words[i];

		if (add_pair(request, limits, arguments, i)) {
			i++;
			continue;
		}
		if (strcasecmp(word, "file") && strcmp(word, "-"))
			fail(EXIT_USAGE, "unexpected '%s'; use qp NUMBER, file FILE or buffer SIZE",
			     word);
		if (path)
			fail(EXIT_USAGE, "file is given twice");
		if (strcmp(word, "-") && ++i == arguments->count)
			fail(EXIT_USAGE, "file needs a value");
		path = arguments->words[i];
	}
	return path && strcmp(path, "-") ? path : NULL;
}

static int open_capture(struct nl_msg *request, const char *device)
{
	struct replies replies = {};
	const char *error = send_request(request, &replies);
	int fd;

	if (!error && (!replies.count || !replies.devices->attrs[SKIFF_ATTR_CAPTURE_FD]))
		error = "the kernel's reply is malformed";
	if (error)
		fail(EXIT_FAILURE, "'%s': cannot capture: %s", device, error);
	fd = nla_get_u32(replies.devices->attrs[SKIFF_ATTR_CAPTURE_FD]);
	free_replies(&replies);
	return fd;
}

/* A capture holds every program's data and keys, so a new file is for its owner alone. */
static FILE *create_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0600);

	if (fd < 0)
		fail(EXIT_FAILURE, "cannot write '%s': %s", path, strerror(errno));
	return must_have(fdopen(fd, "w"));
}

static void flush_file(FILE *file)
{
	if (fflush(file) || ferror(file))
		fail(EXIT_FAILURE, "cannot write the capture: %s", strerror(errno));
}

/* The kernel then gives what it still has, and the end of the stream. */
static void stop_at_signal(int number)
{
	int saved = errno;
	uint64_t dropped;

	(void)number;
	ioctl(capture_fd, SKIFF_CAPTURE_STOP, &dropped);
	errno = saved;
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = stop_at_signal, .sa_flags = SA_RESTART }, old;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* Under nohup it goes on. */
	if (!sigaction(SIGHUP, NULL, &old) && old.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
}

/* Returns false at the end of the stream. Before it waits, it lets a reader of @file catch up. */
static bool take_bytes(struct input *input, void *to, size_t length, FILE *file)
{
	while (length) {
		size_t step = input->end - input->start;
		ssize_t got;

		step = step < length ? step : length;
		to = mempcpy(to, input->bytes + input->start, step);
		input->start += step;
		length -= step;
		if (!length)
			break;
		flush_file(file);
		got = read(capture_fd, input->bytes, sizeof(input->bytes));
		if (got < 0)
			fail(EXIT_FAILURE, "cannot read the capture: %s", strerror(errno));
		if (!got)
			return false;
		input->start = 0;
		input->end = got;
	}
	return true;
}

static bool take_packet(struct input *input, struct packet *packet, FILE *file)
{
	const struct skiff_capture_record *record = &packet->record;

	if (!take_bytes(input, &packet->record, sizeof(*record), file))
		return false;
	if (record->header_bytes < BTH_BYTES || record->header_bytes > MAX_HEADER_BYTES ||
	    record->header_bytes % 4 || record->offset + record->length > MAX_PAYLOAD_BYTES ||
	    !take_bytes(input, packet->header, record->header_bytes, file) ||
	    !take_bytes(input, packet->payload + record->offset, record->length, file))
		fail(EXIT_FAILURE, "the kernel's record of a packet is malformed");
	return true;
}

/* Returns how many it has written. */
static uint64_t copy_packets(FILE *file)
{
	static struct input input;
	uint64_t written = 0, dropped = 0;
	uint8_t frame[MAX_FRAME_BYTES];
	struct packet packet = {};

	while (take_packet(&input, &packet, file)) {
		dropped += packet.record.dropped;
		if (!join_parts(&packet))
			continue;
		pcapng_add(file, frame, build_frame(&packet, frame), packet.record.time,
			   packet.record.flags & SKIFF_CAPTURE_INBOUND, dropped);
		dropped = 0;
		written++;
	}
	return written;
}

static void finish_file(FILE *file, uint64_t written)
{
	uint64_t dropped, incomplete = count_incomplete();
	struct timespec now;

	if (ioctl(capture_fd, SKIFF_CAPTURE_STOP, &dropped))
		fail(EXIT_FAILURE, "cannot stop the capture: %s", strerror(errno));
	clock_gettime(CLOCK_REALTIME, &now);
	pcapng_end(file, now.tv_sec * 1000000000ULL + now.tv_nsec, written, dropped);
	flush_file(file);
	if (file != stdout && fclose(file))
		fail(EXIT_FAILURE, "cannot write the capture: %s", strerror(errno));
	fprintf(stderr, "skiffctl: %" PRIu64 " packet%s captured, %" PRIu64 " dropped", written,
		written == 1 ? "" : "s", dropped);
	if (incomplete)
		fprintf(stderr, ", %" PRIu64 " seen only in part", incomplete);
	fputc('\n', stderr);
}

void run_capture(const struct arguments *arguments)
{
	static char output[BUFFER_BYTES];
	const char *device = arguments->words[0], *path;
	struct nl_msg *request;
	FILE *file;

	if (!arguments->count)
		fail(EXIT_USAGE, "a device is needed; see skiffctl --help");
	request = new_request(SKIFF_CMD_CAPTURE_OPEN, device);
	path = read_words(arguments, request);
	if (!path && isatty(STDOUT_FILENO))
		fail(EXIT_USAGE, "a capture is not text; add file FILE, or pipe it to tshark -r -");

	/* The file comes second, so that a capture which is refused does not empty it. */
	capture_fd = open_capture(request, device);
	file = path ? create_file(path) : stdout;
	setvbuf(file, output, _IOFBF, sizeof(output));
	catch_signals();
	pcapng_begin(file, device);
	flush_file(file);
	fputs("skiffctl: capturing on ", stderr);
	print_text(stderr, device);
	fputc('\n', stderr);
	finish_file(file, copy_packets(file));
}
