/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What ssh and its server say to each other on one TCP connection.
 *
 * ssh sends a COMMAND frame and then its bare input, whose end is a half-close. The server answers
 * with OUTPUT and ERRORS frames, where an empty one ends its stream, and last with STATUS.
 */
#ifndef SKIFF_RUN_LINK_H
#define SKIFF_RUN_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Not 22, which is left for a real server. */
#define LINK_PORT 1022
/* Linux's limit on one argument, which the command becomes. */
#define FRAME_BYTES (128 * 1024)
/* ssh's status for its own failures, and for a command that a signal ended. */
#define EXIT_SSH 255

enum frame_kind {
	FRAME_COMMAND,
	FRAME_OUTPUT,
	FRAME_ERRORS,
	FRAME_STATUS
};

struct frame {
	uint32_t kind;
	uint32_t length;
	char bytes[FRAME_BYTES];
};

bool write_all(int to, const void *bytes, size_t length);
/* Returns at the end of @from, or once @to takes no more. */
void copy_stream(int from, int to);
bool send_frame(int link, const struct frame *frame);
bool receive_frame(int link, struct frame *frame);

#endif
