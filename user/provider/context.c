// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opens or imports a device, fills in its table of verbs, and answers queries about it. */

#include <stdio.h>

#include "provider.h"

#define NEEDED_FEATURES (SKIFF_CLIENT_FEATURES | SKIFF_FEATURE_ATTACHMENTS)

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ib_uverbs_ex_query_device_resp response = {};
	size_t size = sizeof(response);
	uint64_t version;
	int err;

	err = verbs_cmd(context)->query_device_any(context, input, attr, attr_size, &response,
						   &size);
	if (err) {
		log_verb(DEVICE, context, err, "()");
		return err;
	}
	/* The module is this device's firmware. */
	version = response.base.fw_ver;
	snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%u.%u.%u",
		 (uint16_t)(version >> 32), (uint16_t)(version >> 16), (uint16_t)version);
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	int err = verbs_cmd(context)->query_port(context, port, attr, COMMAND, SIZE_OF(query_port));

	if (err)
		log_verb(DEVICE, context, err, "(%u)", port);
	return err;
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	uint64_t now = 0;
	struct ib_uverbs_attr attr = skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &now, sizeof(now));
	int err;

	if (values->comp_mask != IBV_VALUES_MASK_RAW_CLOCK)
		return values->comp_mask ? EINVAL : 0;
	err = skiff_call(context->cmd_fd, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_READ_CLOCK,
			 &attr, 1);
	if (err)
		return err;
	/* Programs for ConnectX cards look for all of the ticks in tv_nsec. */
	values->raw_clock.tv_sec = sizeof(long) < sizeof(now) ? now / NS_PER_SECOND : 0;
	values->raw_clock.tv_nsec = now - (uint64_t)values->raw_clock.tv_sec * NS_PER_SECOND;
	return 0;
}

static struct skiffdv_job_share share(struct skiff_job_share from)
{
	return (struct skiffdv_job_share){ .limit = from.limit, .used = from.used };
}

int skiffdv_query_job(struct ibv_context *context, struct skiffdv_job *job, size_t size)
{
	struct skiff_query_job_resp response = {};
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_out(SKIFF_ATTR_JOB_QUERY_RESP, &response, sizeof(response)),
	};
	struct skiffdv_job whole;
	int err;

	if (!skiffdv_is_supported(context->device))
		return EOPNOTSUPP;
	/* The struct can grow, so the program says how much of it there is room for. */
	if (size < offsetof(struct skiffdv_job, contexts))
		return EINVAL;
	err = SKIFF_CALL(context, SKIFF_OBJECT_JOB, SKIFF_METHOD_JOB_QUERY, attrs);
	if (err)
		return err;
	whole = (struct skiffdv_job){
		.key = response.key,
		.flags = response.flags & SKIFF_JOB_NOT_ISOLATED ? SKIFFDV_JOB_NOT_ISOLATED : 0,
		.refusals = response.refusals,
		.qps = share(response.qps),
		.cqs = share(response.cqs),
		.mrs = share(response.mrs),
		.pinned_bytes = share(response.pinned_bytes),
		.contexts = share(response.contexts),
		.objects = share(response.objects),
	};
	memset(job, 0, size);
	memcpy(job, &whole, size < sizeof(whole) ? size : sizeof(whole));
	return 0;
}

static void free_context(struct ibv_context *ibv)
{
	struct skiff_context *context = to_context(ibv);

	log_result(DEVICE, ibv, 0, "close_device()");
	skiff_client_close(&context->client);
	verbs_release_context(ibv);
	free(context);
}

static int attach(struct skiff_context *context, const struct skiff_alloc_context_resp *offer)
{
	if ((offer->features & NEEDED_FEATURES) != NEEDED_FEATURES) {
		fprintf(stderr, "skiff: the module is older than provider %s; reload rdma_skiff\n",
			SKIFF_VERSION);
		return EPROTONOSUPPORT;
	}
	context->features = offer->features;
	return skiff_client_open(&context->client, context->verbs.context.cmd_fd, offer);
}

static int open_context(struct skiff_context *context)
{
	struct {
		struct ib_uverbs_get_context_resp core;
		struct skiff_alloc_context_resp skiff;
	} response = {};

	return verbs_get_context(&context->verbs.context, &response, sizeof(response)) ?:
		       attach(context, &response.skiff);
}

/* The context already exists in the device, and its fd has come from whoever opened it. */
static int import_context(struct skiff_context *context)
{
	struct skiff_alloc_context_resp offer = {};
	struct ib_uverbs_attr attr =
		skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &offer, sizeof(offer));
	struct ibv_context *ibv = &context->verbs.context;
	int err = verbs_cmd(ibv)->query_context(ibv, NULL);

	if (!err)
		err = skiff_call(ibv->cmd_fd, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_IMPORT,
				 &attr, 1);
	return err ?: attach(context, &offer);
}

static struct verbs_context *new_context(struct ibv_device *device, int fd, bool imported)
{
	struct verbs_context_ops ops = {
		.free_context = free_context,
		.query_device_ex = query_device_ex,
		.query_port = query_port,
		.query_rt_values = query_rt_values,
	};
	struct skiff_context *context;
	int err;

	context = verbs_alloc_context(device, fd, sizeof(*context),
				      offsetof(struct skiff_context, verbs), SKIFF_DRIVER_ID);
	if (!context)
		return NULL;
	err = imported ? import_context(context) : open_context(context);
	log_result(DEVICE, &context->verbs.context, err, "%s_device(provider %s)",
		   imported ? "import" : "open", SKIFF_VERSION);
	if (err) {
		verbs_release_context(&context->verbs.context);
		return skiff_fail(context, err);
	}

	skiff_set_domain_ops(&ops);
	skiff_set_mr_ops(&ops);
	skiff_set_dm_ops(&ops);
	skiff_set_cq_ops(&ops);
	skiff_set_cntr_ops(&ops);
	skiff_set_srq_ops(&ops);
	skiff_set_qp_ops(&ops);
	skiff_set_post_ops(&ops);
	skiff_set_multicast_ops(&ops);
	skiff_set_xrc_ops(&ops);
	verbs_set_context_ops(&context->verbs.context, &ops);
	return verbs_context_of(&context->verbs.context);
}

struct verbs_context *skiff_alloc_context(struct ibv_device *device, int fd, void *data)
{
	return new_context(device, fd, false);
}

struct verbs_context *skiff_import_context(struct ibv_device *device, int fd)
{
	return new_context(device, fd, true);
}
