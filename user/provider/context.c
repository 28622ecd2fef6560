// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening or importing a device: the doorbell page, the kick fd, and the table of verbs. */

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "log.h"
#include "method.h"

#define NEEDED_FEATURES                                                           \
	(SKIFF_FEATURE_TOOLKIT | SKIFF_FEATURE_QUEUE_IDS | SKIFF_FEATURE_ARENAS | \
	 SKIFF_FEATURE_ATTACHMENTS)

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t attr_size)
{
	int err = ibv_cmd_query_device_any(context, input, attr, attr_size, NULL, NULL);

	if (!err)
		snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%s",
			 SKIFF_VERSION);
	return err;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_cmd_query_port(context, port, attr, COMMAND, SIZE_OF(query_port));
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	uint64_t now = 0;
	struct ib_uverbs_attr attr = skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &now, sizeof(now));
	int err;

	if (values->comp_mask != IBV_VALUES_MASK_RAW_CLOCK)
		return values->comp_mask ? EINVAL : 0;
	err = skiff_call(context, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_READ_CLOCK, &attr, 1);
	if (err)
		return err;
	/* Programs for ConnectX cards look for all of the ticks in tv_nsec. */
	values->raw_clock.tv_sec = sizeof(long) < sizeof(now) ? now / NS_PER_SECOND : 0;
	values->raw_clock.tv_nsec = now - (uint64_t)values->raw_clock.tv_sec * NS_PER_SECOND;
	return 0;
}

/* It takes a context in any state. */
static void free_context(struct ibv_context *ibv)
{
	struct skiff_context *context = to_context(ibv);

	skiff_arenas_free(&context->arenas);
	skiff_queue_table_free(&context->queues);
	if (context->kick_fd >= 0)
		close(context->kick_fd);
	if (context->page)
		munmap(context->page, context->page_size);
	verbs_uninit_context(&context->verbs);
	free(context);
}

static int open_kick_fd(struct skiff_context *context)
{
	struct ib_uverbs_attr fd = skiff_attr_object(SKIFF_ATTR_KICK_OPEN_FD, 0);
	int err = skiff_call(&context->verbs.context, SKIFF_OBJECT_KICK, SKIFF_METHOD_KICK_OPEN,
			     &fd, 1);

	if (!err)
		context->kick_fd = fd.data;
	return err;
}

static int attach(struct skiff_context *context, const struct skiff_alloc_context_resp *offer)
{
	void *page;

	if ((offer->features & NEEDED_FEATURES) != NEEDED_FEATURES) {
		fprintf(stderr, "skiff: the module is older than provider %s; reload rdma_skiff\n",
			SKIFF_VERSION);
		return EPROTONOSUPPORT;
	}
	page = mmap(NULL, offer->doorbell_mmap_size, PROT_READ | PROT_WRITE, MAP_SHARED,
		    context->verbs.context.cmd_fd, offer->doorbell_mmap_offset);
	if (page == MAP_FAILED)
		return errno;
	context->page = page;
	context->page_size = offer->doorbell_mmap_size;
	pthread_mutex_init(&context->arenas.lock, NULL);
	return skiff_queue_table_init(&context->queues) ?: open_kick_fd(context);
}

static int connect_to_device(struct skiff_context *context)
{
	struct {
		struct ib_uverbs_get_context_resp core;
		struct skiff_alloc_context_resp skiff;
	} response = {};

	return verbs_get_context(&context->verbs, &response, sizeof(response)) ?:
		       attach(context, &response.skiff);
}

static int connect_to_context(struct skiff_context *context)
{
	struct skiff_alloc_context_resp offer = {};
	struct ib_uverbs_attr attr =
		skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &offer, sizeof(offer));
	struct ibv_context *ibv = &context->verbs.context;
	int err = ibv_cmd_query_context(ibv, NULL);

	if (!err)
		err = skiff_call(ibv, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_IMPORT, &attr, 1);
	return err ?: attach(context, &offer);
}

static struct verbs_context *new_context(struct ibv_device *device, int fd, bool imported)
{
	struct verbs_context_ops ops = {
		.free_context = free_context,
		.query_device_ex = query_device,
		.query_port = query_port,
		.query_rt_values = query_rt_values,
	};
	struct skiff_context *context;
	int err;

	context = _verbs_init_and_alloc_context(device, fd, sizeof(*context),
						(void *)offsetof(struct skiff_context, verbs),
						SKIFF_DRIVER_ID);
	if (!context)
		return NULL;
	context->kick_fd = -1;
	err = imported ? connect_to_context(context) : connect_to_device(context);
	log_result(DEVICE, &context->verbs.context, err, "%s_device(provider %s)",
		   imported ? "import" : "open", SKIFF_VERSION);
	if (err) {
		free_context(&context->verbs.context);
		return skiff_fail(NULL, err);
	}

	skiff_set_domain_ops(&ops);
	skiff_set_mr_ops(&ops);
	skiff_set_dm_ops(&ops);
	skiff_set_import_ops(&ops);
	skiff_set_cq_ops(&ops);
	skiff_set_cntr_ops(&ops);
	skiff_set_srq_ops(&ops);
	skiff_set_qp_ops(&ops);
	context->unlogged = ops;
	skiff_log_objects(&ops);
	skiff_log_queues(&ops);
	skiff_log_posts(&ops);
	verbs_set_ops(&context->verbs, &ops);
	return &context->verbs;
}

struct verbs_context *skiff_alloc_context(struct ibv_device *device, int fd, void *data)
{
	return new_context(device, fd, false);
}

struct verbs_context *skiff_import_context(struct ibv_device *device, int fd)
{
	return new_context(device, fd, true);
}
