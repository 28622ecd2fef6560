// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiff's own methods on a context: what an importer needs, mapping, and the device's clock. */

#include "verbs/toolkit.h"

static int respond(struct uverbs_attr_bundle *attrs, const void *response, size_t size)
{
	return uverbs_copy_to_struct_or_zero(attrs, SKIFF_ATTR_CONTEXT_RESPONSE, response, size);
}

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_IMPORT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_alloc_context_resp response;

	if (IS_ERR(context))
		return PTR_ERR(context);
	return skiff_context_offer(to_skiff_context(context), &response) ?:
		       respond(attrs, &response, sizeof(response));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_IMPORT,
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_CONTEXT_RESPONSE,
						UVERBS_ATTR_STRUCT(struct skiff_alloc_context_resp,
								   reserved),
						UA_MANDATORY));

/* The core has looked the handle up. */
static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_IMPORT_PD)(struct uverbs_attr_bundle *attrs)
{
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_IMPORT_PD,
			    SKIFF_TAKES(SKIFF_ATTR_CONTEXT_HANDLE, UVERBS_OBJECT_PD));

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_MAP_DM)(struct uverbs_attr_bundle *attrs)
{
	struct skiff_map_dm_resp response;

	return skiff_dm_offer(uverbs_attr_get_obj(attrs, SKIFF_ATTR_CONTEXT_HANDLE), &response) ?:
		       respond(attrs, &response, sizeof(response));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_MAP_DM,
			    SKIFF_TAKES(SKIFF_ATTR_CONTEXT_HANDLE, UVERBS_OBJECT_DM),
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_CONTEXT_RESPONSE,
						UVERBS_ATTR_STRUCT(struct skiff_map_dm_resp,
								   length),
						UA_MANDATORY));

/* A process's own CLOCK_MONOTONIC would not do, as a time namespace shifts it. */
static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_READ_CLOCK)(struct uverbs_attr_bundle *attrs)
{
	u64 now = ktime_get_ns();

	return respond(attrs, &now, sizeof(now));
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_READ_CLOCK,
			    UVERBS_ATTR_PTR_OUT(SKIFF_ATTR_CONTEXT_RESPONSE, UVERBS_ATTR_TYPE(u64),
						UA_MANDATORY));

static int UVERBS_HANDLER(SKIFF_METHOD_CONTEXT_INSERT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct skiff_insert request;

	if (IS_ERR(context))
		return PTR_ERR(context);
	return uverbs_copy_from(&request, attrs, SKIFF_ATTR_CONTEXT_REQUEST) ?:
		       skiff_memory_insert(to_skiff_context(context), &request);
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_CONTEXT_INSERT,
			    UVERBS_ATTR_PTR_IN(SKIFF_ATTR_CONTEXT_REQUEST,
					       UVERBS_ATTR_TYPE(struct skiff_insert),
					       UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(SKIFF_OBJECT_CONTEXT, &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_IMPORT),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_IMPORT_PD),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_MAP_DM),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_READ_CLOCK),
			      &UVERBS_METHOD(SKIFF_METHOD_CONTEXT_INSERT));

const struct uapi_definition skiff_context_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SKIFF_OBJECT_CONTEXT),
	{},
};
