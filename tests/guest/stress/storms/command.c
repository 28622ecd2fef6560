// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sends a command by write() or by ioctl(), whole or spoilt, with driver data of any length. */
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/mman.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "command.h"

#define REQUEST_BYTES 256
#define DRIVER_BYTES 64
#define MAX_ATTRIBUTES 8
#define OUTPUT_BYTES (256 * KIB)

/* A command as it is about to leave. The driver's data follows the core's. */
struct parcel {
	struct ib_uverbs_cmd_hdr header;
	uint8_t request[REQUEST_BYTES + DRIVER_BYTES];
	size_t core_in, driver_in, core_out, driver_out;
	uint8_t *output;
};

struct call {
	struct ib_uverbs_ioctl_hdr header;
	struct ib_uverbs_attr attributes[MAX_ATTRIBUTES];
};

/* All that the kernel is ever told to write to. A page that cannot be touched follows. */
static uint8_t *output_area(void)
{
	static uint8_t *area;

	if (!area) {
		area = shared_memory(OUTPUT_BYTES + getpagesize());
		CHECK_OK(mprotect(area + OUTPUT_BYTES, getpagesize(), PROT_NONE));
	}
	return area;
}

static uint8_t *any_output(void)
{
	if (!one_in(16))
		return output_area();
	return one_in(4) ? NULL : output_area() + OUTPUT_BYTES - dice(96);
}

static struct call new_call(uint16_t object, uint16_t method)
{
	return (struct call){ .header = { .length = sizeof(struct ib_uverbs_ioctl_hdr),
					  .object_id = object,
					  .method_id = method,
					  .driver_id = SKIFF_DRIVER_ID } };
}

static void add_attribute(struct call *call, uint16_t id, uint64_t data, size_t size)
{
	call->attributes[call->header.num_attrs++] =
		(struct ib_uverbs_attr){ .attr_id = id, .len = size, .data = data };
	call->header.length += sizeof(struct ib_uverbs_attr);
}

/* Input of up to 8 bytes travels in the place of its address. */
static void add_input(struct call *call, uint16_t id, const void *bytes, size_t size)
{
	uint64_t data = (uintptr_t)bytes;

	if (size <= sizeof(data)) {
		data = 0;
		memcpy(&data, bytes, size);
	}
	add_attribute(call, id, data, size);
}

static int make_call(int file, struct call *call)
{
	if (one_in(32))
		mutate(&call->header.reserved1, sizeof(call->header) - 8);
	if (one_in(32) && call->header.num_attrs)
		mutate(&call->attributes[dice(call->header.num_attrs)].len, 6);
	return ioctl(file, RDMA_VERBS_IOCTL, call) ? errno : 0;
}

static int send_by_ioctl(int file, const struct parcel *parcel)
{
	struct call call = new_call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	uintptr_t output = (uintptr_t)parcel->output;

	add_attribute(&call, UVERBS_ATTR_WRITE_CMD, parcel->header.command, sizeof(uint64_t));
	add_input(&call, UVERBS_ATTR_CORE_IN, parcel->request, parcel->core_in);
	if (parcel->core_out)
		add_attribute(&call, UVERBS_ATTR_CORE_OUT, output, parcel->core_out);
	if (parcel->driver_in)
		add_input(&call, UVERBS_ATTR_UHW_IN, parcel->request + parcel->core_in,
			  parcel->driver_in);
	if (parcel->driver_out)
		add_attribute(&call, UVERBS_ATTR_UHW_OUT, output + parcel->core_out,
			      parcel->driver_out);
	return make_call(file, &call);
}

static int send_by_write(int file, struct parcel *parcel)
{
	size_t size = sizeof(parcel->header) + parcel->core_in + parcel->driver_in;

	if (one_in(32))
		size = 4 * dice(size / 4);
	parcel->header.in_words = size / 4;
	parcel->header.out_words = (parcel->core_out + parcel->driver_out) / 4;
	if (one_in(32))
		mutate(&parcel->header.in_words, 4);
	return write(file, parcel, size) < 0 ? errno : 0;
}

int send_command(int file, const struct command *command, void *response)
{
	struct parcel parcel = {
		.header.command = command->number,
		.core_in = command->size,
		.driver_in = one_in(6) ? 4 * dice(DRIVER_BYTES / 4) : 0,
		.core_out = command->response_size,
		.driver_out = one_in(8) ? 4 * dice(DRIVER_BYTES / 4) : DRIVER_BYTES,
		.output = any_output(),
	};
	/* An extended command has no address in it, and write() would want another header. */
	bool plain = !(command->number & IB_USER_VERBS_CMD_FLAG_EXTENDED);
	size_t fixed = plain && command->response_size ? sizeof(parcel.output) : 0;
	int error;

	memcpy(parcel.request, command->request, command->size);
	memcpy(parcel.request, &parcel.output, fixed);
	if (one_in(3))
		mutate(parcel.request + fixed, command->size - fixed);
	if (one_in(2))
		mutate(parcel.request + command->size, parcel.driver_in);
	memset(output_area(), 0, RESPONSE_BYTES);
	error = plain && one_in(2) ? send_by_write(file, &parcel) : send_by_ioctl(file, &parcel);
	memcpy(response, output_area(), RESPONSE_BYTES);
	return error;
}

int send_method(int file, uint16_t object, uint16_t method, struct argument *arguments, int count,
		void *response)
{
	struct call call = new_call(object, method);
	int error;

	for (struct argument *next = arguments; next < arguments + count; next++) {
		if (next->output)
			next->value = (uintptr_t)any_output();
		else if (one_in(16))
			mutate(&next->value,
			       MIN(next->size, sizeof(next->value)) ?: sizeof(uint32_t));
		add_attribute(&call, next->id, next->value, next->size);
	}
	memset(output_area(), 0, RESPONSE_BYTES);
	error = make_call(file, &call);
	memcpy(response, output_area(), RESPONSE_BYTES);
	for (int i = 0; i < count; i++)
		arguments[i].value = call.attributes[i].data;
	return error;
}

int open_kick_file(int file, int *kick_file)
{
	struct call call = new_call(SKIFF_OBJECT_KICK, SKIFF_METHOD_KICK_OPEN);
	int error;

	add_attribute(&call, SKIFF_ATTR_KICK_OPEN_FD, 0, 0);
	error = make_call(file, &call);
	*kick_file = call.attributes[0].data;
	return error;
}

static void add_spoilt_input(struct call *call, uint16_t id, void *bytes, size_t size)
{
	if (!bytes)
		return;
	if (one_in(4))
		mutate(bytes, size);
	add_input(call, id, bytes, one_in(32) ? dice(size) : size);
}

int call_toolkit(int file, const struct method *method, void *response)
{
	struct call call = new_call(method->object, method->number);
	int error;

	if (method->cntr)
		add_attribute(&call, SKIFF_ATTR_CNTR, *method->cntr, 0);
	if (method->target)
		add_attribute(&call, SKIFF_ATTR_TARGET_CNTR, *method->target, 0);
	if (method->queue)
		add_attribute(&call, SKIFF_ATTR_QUEUE, *method->queue, 0);
	add_spoilt_input(&call, SKIFF_ATTR_REQUEST, method->request, method->request_size);
	add_spoilt_input(&call, SKIFF_ATTR_OPERATION, method->operation, method->operation_size);
	if (method->response_size)
		add_attribute(&call, SKIFF_ATTR_RESPONSE, (uintptr_t)any_output(),
			      method->response_size);
	error = make_call(file, &call);
	if (method->cntr)
		*method->cntr = call.attributes[0].data;
	memcpy(response, output_area(), RESPONSE_BYTES);
	return error;
}

/* Small numbers stand for handles and sizes; as addresses, they only fault. */
int call_any_method(int file)
{
	struct call call = new_call(one_in(8) ? SKIFF_OBJECT_KICK : dice(UVERBS_OBJECT_MW + 1),
				    one_in(8) ? SKIFF_METHOD_KICK_OPEN + dice(2) : dice(8));
	unsigned int count = dice(MAX_ATTRIBUTES + 1);

	for (unsigned int i = 0; i < count; i++) {
		uint16_t id = one_in(6) ? UVERBS_ATTR_UHW_IN + dice(2) : i;

		if (one_in(4))
			add_attribute(&call, id, (uintptr_t)any_output(), any_size(256));
		else
			add_attribute(&call, id, dice(16), i ? 4 * dice(3) : 0);
	}
	return make_call(file, &call);
}
