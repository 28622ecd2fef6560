// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whole reads and writes. They wait even on a stream that its owner has made non-blocking. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "link.h"

#define HEADER_BYTES offsetof(struct frame, bytes)

static bool can_retry(int descriptor, short event)
{
	struct pollfd wanted = { .fd = descriptor, .events = event };

	return errno == EAGAIN && poll(&wanted, 1, -1) > 0;
}

bool write_all(int to, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = write(to, bytes + done, length - done);

		if (count >= 0)
			done += count;
		else if (!can_retry(to, POLLOUT))
			return false;
	}
	return true;
}

static size_t read_some(int from, void *bytes, size_t room)
{
	ssize_t count;

	while ((count = read(from, bytes, room)) < 0)
		if (!can_retry(from, POLLIN))
			return 0;
	return count;
}

static bool read_all(int from, void *bytes, size_t length)
{
	for (size_t done = 0, count; done < length; done += count) {
		count = read_some(from, bytes + done, length - done);
		if (!count)
			return false;
	}
	return true;
}

void copy_stream(int from, int to)
{
	char bytes[FRAME_BYTES];
	size_t count;

	do {
		count = read_some(from, bytes, sizeof(bytes));
	} while (count && write_all(to, bytes, count));
}

bool send_frame(int link, const struct frame *frame)
{
	return write_all(link, frame, HEADER_BYTES + frame->length);
}

bool receive_frame(int link, struct frame *frame)
{
	return read_all(link, frame, HEADER_BYTES) && frame->length <= FRAME_BYTES &&
	       read_all(link, frame->bytes, frame->length);
}
