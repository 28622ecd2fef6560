// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Triggered operations. They wait in the device, so each is a system call. */

#include "builder.h"
#include "cntr.h"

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
	union skiff_loose_entry entry;
	struct skiff_batch batch = {};

	if (err)
		return err;
	if (wr->next)
		return EINVAL;
	skiff_build_loose(to_qp(qp), &batch, &entry.wqe, wr);
	err = batch.error ?: skiff_post_trigger(to_qp(qp), &entry.wqe, trigger);
	skiff_batch_release_windows(&batch, !err);
	return err;
}

int skiffdv_post_triggered_update(struct skiffdv_cntr *target, enum skiffdv_cntr_update kind,
				  uint64_t value, struct skiffdv_trigger *trigger)
{
	struct skiff_cntr_update update;

	return skiff_describe_update(kind, value, &update) ?:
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
