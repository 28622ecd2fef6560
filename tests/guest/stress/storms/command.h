/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the fuzzer's uverbs commands reach the kernel, and what is done to them on the way. */
#ifndef STORM_COMMAND_H
#define STORM_COMMAND_H

#include <rdma/skiff_toolkit.h>

#include "storm.h"

struct command {
	uint32_t number;
	const void *request;
	size_t size;
	/* Of the core's part. If there is one, the request starts with its address. */
	size_t response_size;
};

/* One of skiff_toolkit.h. It has the attributes whose pointers or sizes are set. */
struct method {
	uint16_t object, number;
	uint32_t *cntr; /* gets the handle of a new one */
	const uint32_t *target, *queue;
	void *request, *operation;
	size_t request_size, operation_size, response_size;
};

/* A handle has no size. An input of over 8 bytes has its address, and an output no value. */
struct argument {
	uint16_t id;
	uint64_t value;
	size_t size;
	bool output;
};

/* Each returns 0 or an errno value. */

/* @response gets RESPONSE_BYTES: the core's part, and then the driver's. */
int send_command(int file, const struct command *command, void *response);
int call_toolkit(int file, const struct method *method, void *response);
/* The handle of a new object comes back as its argument's value, and any output in @response. */
int send_method(int file, uint16_t object, uint16_t method, struct argument *arguments, int count,
		void *response);
/* Asks for a kick fd. */
int open_kick_file(int file, int *kick_file);
/* Calls a method with attributes of any kind. */
int call_any_method(int file);

#define RESPONSE_BYTES 512

#endif
