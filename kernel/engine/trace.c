// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The bodies of the tracepoints. */

#include "transport/transport.h"

static const char *const op_names[SKIFF_OPS] = {
	[SKIFF_OP_NONE] = "none",
	[SKIFF_OP_SEND] = "send",
	[SKIFF_OP_WRITE] = "write",
	[SKIFF_OP_READ] = "read",
	[SKIFF_OP_COMPARE_SWAP] = "compare_swap",
	[SKIFF_OP_FETCH_ADD] = "fetch_add",
	[SKIFF_OP_FLUSH] = "flush",
	[SKIFF_OP_ATOMIC_WRITE] = "atomic_write",
	[SKIFF_OP_TYPED_ATOMIC] = "typed_atomic",
	[SKIFF_OP_READ_RESPONSE] = "read_response",
	[SKIFF_OP_ATOMIC_ACK] = "atomic_ack",
	[SKIFF_OP_ACK] = "ack",
	[SKIFF_OP_CNP] = "cnp",
};

static u32 size_of(const char *name)
{
	return strlen(name) + 1;
}

static const char *device_of(struct skiff_counters __percpu *counters)
{
	return raw_cpu_ptr(counters)->device_name;
}

/* A device may be renamed between measuring its name and copying it. */
#define copy_name(field, name) strscpy(__get_str(field), name, __get_dynamic_array_len(field))

#define CREATE_TRACE_POINTS
#include "transport/trace.h"
