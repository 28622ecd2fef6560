// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion counters, through skiffdv and through the verbs of rdma-core 65. */

#include "cntr.h"
#include "doorbell.h"

int skiff_check_toolkit(struct ibv_context *context)
{
	return skiffdv_is_supported(context->device) ? 0 : EOPNOTSUPP;
}

static int destroy_in_device(const struct skiffdv_cntr *cntr)
{
	struct ib_uverbs_attr attrs[] = { skiff_attr_cntr(cntr) };

	return SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_DESTROY, attrs);
}

static int create_in_device(struct skiff_cntr *cntr, uint32_t flags)
{
	struct skiff_create_cntr_resp response;
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(&cntr->dv),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &flags, sizeof(flags)),
		skiff_attr_out(SKIFF_ATTR_RESPONSE, &response, sizeof(response)),
	};
	int err = SKIFF_CALL(cntr->dv.context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_CREATE, attrs);

	if (err)
		return err;
	cntr->dv.handle = attrs[0].data;
	err = skiff_map(to_context(cntr->dv.context), &cntr->mapping, response.mmap_offset,
			response.mmap_size);
	cntr->dv.values = cntr->mapping.addr;
	if (err)
		destroy_in_device(&cntr->dv);
	return err;
}

struct skiffdv_cntr *skiffdv_create_cntr(struct ibv_context *context, uint32_t flags)
{
	int err = skiff_check_toolkit(context);
	struct skiff_cntr *cntr;

	if (err)
		return skiff_fail(NULL, err);
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return NULL;
	cntr->dv.context = context;
	err = create_in_device(cntr, flags);
	return err ? skiff_fail(cntr, err) : &cntr->dv;
}

int skiffdv_destroy_cntr(struct skiffdv_cntr *cntr)
{
	int err = load_acquire(&to_cntr(cntr)->users) ? EBUSY : destroy_in_device(cntr);

	/* A device that was removed has destroyed it. */
	if (err && err != EIO)
		return err;
	skiff_unmap(to_context(cntr->context), &to_cntr(cntr)->mapping);
	free(cntr);
	return 0;
}

int skiffdv_attach_cntr(struct ibv_qp *qp, struct skiffdv_cntr *cntr, uint32_t ops)
{
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(cntr),
		skiff_attr_object(SKIFF_ATTR_QUEUE, qp->handle),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &ops, sizeof(ops)),
	};

	if (qp->context != cntr->context)
		return skiff_check_toolkit(qp->context) ?: EINVAL;
	return SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_ATTACH, attrs);
}

int skiff_describe_update(enum skiffdv_cntr_update kind, uint64_t value,
			  struct skiff_cntr_update *update)
{
	SAME_VALUE(SKIFFDV_CNTR_SET, SKIFF_UPDATE_SET);
	SAME_VALUE(SKIFFDV_CNTR_ADD_ERROR, SKIFF_UPDATE_ERROR);
	*update = (struct skiff_cntr_update){ .value = value, .flags = kind };
	return (unsigned int)kind > SKIFFDV_CNTR_SET_ERROR ? EOPNOTSUPP : 0;
}

int skiffdv_update_cntr(struct skiffdv_cntr *cntr, enum skiffdv_cntr_update kind, uint64_t value)
{
	struct skiff_cntr_update update;
	int err = skiff_describe_update(kind, value, &update);
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &update, sizeof(update)),
	};

	return err ?: SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_UPDATE, attrs);
}

#if HAVE_COMP_CNTR
#define STANDARD_OPS (SKIFFDV_COUNT_ATOMIC - 1)

static int query_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps, size_t size)
{
	if (size < offsetof(typeof(*caps), supported_qp_attach_ops) + sizeof(uint32_t))
		return EINVAL;
	caps->max_value = UINT64_MAX;
	caps->max_counters = SKIFF_MAX_CNTRS;
	caps->supported_qp_attach_ops = STANDARD_OPS;
	return skiff_check_toolkit(context);
}

static struct ibv_comp_cntr *create(struct ibv_context *context,
				    struct ibv_comp_cntr_init_attr *attr)
{
	if (attr->comp_mask || attr->flags || (unsigned int)attr->type > IBV_COMP_CNTR_TYPE_BYTES)
		return skiff_fail(NULL, EINVAL);
	return (struct ibv_comp_cntr *)skiffdv_create_cntr(context,
							   attr->type == IBV_COMP_CNTR_TYPE_BYTES ?
								   SKIFFDV_CNTR_BYTES :
								   0);
}

static int destroy(struct ibv_comp_cntr *cntr)
{
	return skiffdv_destroy_cntr(skiffdv_cntr_of(cntr));
}

static int attach(struct ibv_qp *qp, struct ibv_comp_cntr *cntr,
		  struct ibv_qp_attach_comp_cntr_attr *attr)
{
	if (attr->comp_mask)
		return EINVAL;
	if (attr->op_mask & ~STANDARD_OPS)
		return EOPNOTSUPP;
	return skiffdv_attach_cntr(qp, skiffdv_cntr_of(cntr), attr->op_mask);
}

/* These verbs have no wait, so a program spins on this as it would on a CQ. */
static int read_success(struct ibv_comp_cntr *cntr, uint64_t *value)
{
	skiff_doorbell_progress(to_context(cntr->context));
	*value = skiffdv_read_cntr(skiffdv_cntr_of(cntr));
	return 0;
}

static int read_error(struct ibv_comp_cntr *cntr, uint64_t *value)
{
	*value = skiffdv_read_cntr_error(skiffdv_cntr_of(cntr));
	return 0;
}

static int add_success(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(skiffdv_cntr_of(cntr), SKIFFDV_CNTR_ADD, value);
}

static int add_error(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(skiffdv_cntr_of(cntr), SKIFFDV_CNTR_ADD_ERROR, value);
}

static int set_success(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(skiffdv_cntr_of(cntr), SKIFFDV_CNTR_SET, value);
}

static int set_error(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(skiffdv_cntr_of(cntr), SKIFFDV_CNTR_SET_ERROR, value);
}
#endif

void skiff_set_cntr_ops(struct verbs_context_ops *ops)
{
#if HAVE_COMP_CNTR
	ops->create_comp_cntr = create;
	ops->destroy_comp_cntr = destroy;
	ops->inc_comp_cntr = add_success;
	ops->inc_err_comp_cntr = add_error;
	ops->qp_attach_comp_cntr = attach;
	ops->query_comp_cntr_caps = query_caps;
	ops->read_comp_cntr = read_success;
	ops->read_err_comp_cntr = read_error;
	ops->set_comp_cntr = set_success;
	ops->set_err_comp_cntr = set_error;
#endif
}
