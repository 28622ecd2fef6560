/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Calls to the module's own uverbs methods. */
#ifndef SKIFF_PROVIDER_METHOD_H
#define SKIFF_PROVIDER_METHOD_H

#include <rdma/rdma_user_ioctl_cmds.h>

#include "log.h"

/* An object's handle, an fd, or a number that the method takes as a constant. */
struct ib_uverbs_attr skiff_attr_object(uint16_t id, uint64_t handle);
struct ib_uverbs_attr skiff_attr_in(uint16_t id, const void *data, uint16_t size);
struct ib_uverbs_attr skiff_attr_out(uint16_t id, void *data, uint16_t size);

/* The handle or fd of an object that it makes comes back in its attribute's data. */
int skiff_call(struct ibv_context *context, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count);

static inline int skiff_log_call(struct ibv_context *context, const char *method, int err)
{
	if (unlikely(err))
		log_result(DV, context, err, "%s", method);
	return err;
}

#define SKIFF_CALL(context, object, method, attrs)                \
	skiff_log_call(context, #method,                          \
		       skiff_call(context, object, method, attrs, \
				  sizeof(attrs) / sizeof(*(attrs))))

#endif
