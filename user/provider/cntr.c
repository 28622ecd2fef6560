// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Completion counters, through skiffdv and through the verbs of rdma-core 65, and triggers:
 * operations that wait in the device until a counter reaches a threshold.
 */

#include "post.h"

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
	err = skiff_map(to_client(cntr->dv.context), &cntr->mapping, response.mmap_offset,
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

	/* If the device was removed, it destroyed the counter then. */
	if (err && err != EIO)
		return err;
	skiff_unmap(to_client(cntr->context), &to_cntr(cntr)->mapping);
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

static int describe_update(enum skiffdv_cntr_update kind, uint64_t value,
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
	int err = describe_update(kind, value, &update);
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &update, sizeof(update)),
	};

	return err ?: SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_UPDATE, attrs);
}

static int add_trigger(struct skiffdv_trigger *trigger, struct ibv_context *context,
		       uint16_t method, struct ib_uverbs_attr target,
		       struct ib_uverbs_attr operation)
{
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(trigger->cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &trigger->threshold, sizeof(trigger->threshold)),
		skiff_attr_out(SKIFF_ATTR_RESPONSE, &trigger->ticket, sizeof(trigger->ticket)),
		target,
		operation,
	};

	if (trigger->flags)
		return EOPNOTSUPP;
	if (context != trigger->cntr->context)
		return EINVAL;
	return SKIFF_CALL(context, SKIFF_OBJECT_CNTR, method, attrs);
}

/* Hands the device a send request, which it posts to @qp when @trigger fires. */
int skiff_post_trigger(struct skiff_qp *qp, const struct skiff_send_wqe *wqe,
		       struct skiffdv_trigger *trigger)
{
	size_t data = wqe->count * (wqe->flags & SKIFF_WR_INLINE ? 1 : sizeof(struct skiff_sge));

	return add_trigger(trigger, qp->verbs.qp.context, SKIFF_METHOD_CNTR_TRIGGER_POST,
			   skiff_attr_object(SKIFF_ATTR_QUEUE, qp->verbs.qp.handle),
			   skiff_attr_in(SKIFF_ATTR_OPERATION, wqe, sizeof(*wqe) + data));
}

int skiffdv_post_triggered(struct ibv_qp *qp, const struct ibv_send_wr *wr,
			   struct skiffdv_trigger *trigger)
{
	int err = skiff_check_toolkit(qp->context);
	union skiff_wqe_buffer entry;
	struct skiff_mw *bound = NULL;
	struct skiff_batch batch = {};

	if (err)
		return err;
	if (wr->next)
		return EINVAL;
	skiff_build_detached(to_qp(qp), &batch, &bound, &entry.wqe, wr);
	err = batch.error ?: skiff_post_trigger(to_qp(qp), &entry.wqe, trigger);
	skiff_release_windows(&bound, !err);
	return err;
}

int skiffdv_post_triggered_update(struct skiffdv_cntr *target, enum skiffdv_cntr_update kind,
				  uint64_t value, struct skiffdv_trigger *trigger)
{
	struct skiff_cntr_update update;

	return describe_update(kind, value, &update) ?:
		       add_trigger(trigger, target->context, SKIFF_METHOD_CNTR_TRIGGER_UPDATE,
				   skiff_attr_object(SKIFF_ATTR_TARGET_CNTR, target->handle),
				   skiff_attr_in(SKIFF_ATTR_OPERATION, &update, sizeof(update)));
}

int skiffdv_cancel_trigger(const struct skiffdv_trigger *trigger)
{
	struct skiff_trigger_name name = { trigger->threshold, trigger->ticket };
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(trigger->cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &name, sizeof(name)),
	};

	return SKIFF_CALL(trigger->cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_CANCEL,
			  attrs);
}

int skiffdv_cancel_triggers(struct skiffdv_cntr *cntr)
{
	struct ib_uverbs_attr attrs[] = { skiff_attr_cntr(cntr) };

	return SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_CANCEL, attrs);
}

#define STANDARD_OPS (SKIFFDV_COUNT_ATOMIC - 1)
#define to_dv(cntr) ((struct skiffdv_cntr *)(cntr))

static int query_caps(struct ibv_context *context, struct verbs_cntr_caps *caps, size_t size)
{
	if (size < offsetof(typeof(*caps), attach_ops) + sizeof(uint32_t))
		return EINVAL;
	caps->max_value = UINT64_MAX;
	caps->max_counters = SKIFF_MAX_CNTRS;
	caps->attach_ops = STANDARD_OPS;
	return skiff_check_toolkit(context);
}

static struct ibv_comp_cntr *create(struct ibv_context *context, struct verbs_cntr_init_attr *attr)
{
	if (attr->comp_mask || attr->flags || attr->type > VERBS_CNTR_BYTES)
		return skiff_fail(NULL, EINVAL);
	return (struct ibv_comp_cntr *)skiffdv_create_cntr(context, attr->type == VERBS_CNTR_BYTES ?
									    SKIFFDV_CNTR_BYTES :
									    0);
}

static int destroy(struct ibv_comp_cntr *cntr)
{
	return skiffdv_destroy_cntr(to_dv(cntr));
}

static int attach(struct ibv_qp *qp, struct ibv_comp_cntr *cntr,
		  struct verbs_cntr_attach_attr *attr)
{
	if (attr->comp_mask)
		return EINVAL;
	if (attr->ops & ~STANDARD_OPS)
		return EOPNOTSUPP;
	return skiffdv_attach_cntr(qp, to_dv(cntr), attr->ops);
}

/* These verbs have no call that waits, so a program spins on this one as it would on a CQ. */
static int read_success(struct ibv_comp_cntr *cntr, uint64_t *value)
{
	skiff_doorbell_progress(to_client(to_dv(cntr)->context));
	*value = skiffdv_read_cntr(to_dv(cntr));
	return 0;
}

static int read_error(struct ibv_comp_cntr *cntr, uint64_t *value)
{
	*value = skiffdv_read_cntr_error(to_dv(cntr));
	return 0;
}

static int add_success(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(to_dv(cntr), SKIFFDV_CNTR_ADD, value);
}

static int add_error(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(to_dv(cntr), SKIFFDV_CNTR_ADD_ERROR, value);
}

static int set_success(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(to_dv(cntr), SKIFFDV_CNTR_SET, value);
}

static int set_error(struct ibv_comp_cntr *cntr, uint64_t value)
{
	return skiffdv_update_cntr(to_dv(cntr), SKIFFDV_CNTR_SET_ERROR, value);
}

void skiff_set_cntr_ops(struct verbs_context_ops *ops)
{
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
}
