// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <string.h>
#include <sys/ioctl.h>

#include "method.h"

#define MAX_ATTRS 8

struct ib_uverbs_attr skiff_attr_object(uint16_t id, uint64_t handle)
{
	return (struct ib_uverbs_attr){
		.attr_id = id,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = handle,
	};
}

struct ib_uverbs_attr skiff_attr_out(uint16_t id, void *data, uint16_t size)
{
	struct ib_uverbs_attr attr = skiff_attr_object(id, (uintptr_t)data);

	attr.len = size;
	return attr;
}

/* Input that fits in the place of its address goes there. */
struct ib_uverbs_attr skiff_attr_in(uint16_t id, const void *data, uint16_t size)
{
	struct ib_uverbs_attr attr = skiff_attr_out(id, (void *)data, size);

	if (size <= sizeof(attr.data)) {
		attr.data = 0;
		memcpy(&attr.data, data, size);
	}
	return attr;
}

int skiff_call(struct ibv_context *context, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count)
{
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attrs[MAX_ATTRS];
	} request;

	if (count > MAX_ATTRS)
		return E2BIG;
	request.header = (struct ib_uverbs_ioctl_hdr){
		.length = sizeof(request.header) + count * sizeof(*attrs),
		.object_id = object,
		.method_id = method,
		.num_attrs = count,
		.driver_id = SKIFF_DRIVER_ID,
	};
	memcpy(request.attrs, attrs, count * sizeof(*attrs));
	/* An older module does not know the method. */
	if (ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &request))
		return errno == EPROTONOSUPPORT ? EOPNOTSUPP : errno;
	memcpy(attrs, request.attrs, count * sizeof(*attrs));
	return 0;
}
