/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the fuzzer's uverbs commands reach the kernel, and what is done to them on the way. */
#ifndef STORM_COMMAND_H
#define STORM_COMMAND_H

#include "storm.h"

struct command {
	uint32_t number;
	const void *request;
	size_t size;
	/* Of the core's part. If there is one, the request starts with its address. */
	size_t response_size;
};

/* Each returns 0 or an errno value. */

/* @response gets RESPONSE_BYTES: the core's part, and then the driver's. */
int send_command(int file, const struct command *command, void *response);
/* Asks for a kick fd. */
int open_kick_file(int file, int *kick_file);
/* Calls a method with attributes of any kind. */
int call_any_method(int file);

#define RESPONSE_BYTES 512

#endif
