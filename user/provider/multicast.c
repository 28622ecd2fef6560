// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Attaching a QP to multicast groups. The device has an object for each attachment. */

#include "provider.h"

/* A QP's membership of one group. The QP's mutex guards @in_qp, and the rest is fixed. */
struct skiff_attachment {
	LIST_ENTRY(skiff_attachment) in_qp;
	union ibv_gid gid;
	uint16_t lid; /* RoCE has none, but a detach must name the one that was given */
	uint32_t handle; /* of the device's object */
};

static struct skiff_attachment *find(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct skiff_attachment *attachment;

	LIST_FOREACH(attachment, &to_qp(qp)->attachments, in_qp)
		if (attachment->lid == lid && !memcmp(&attachment->gid, gid, sizeof(*gid)))
			break;
	return attachment;
}

static int add(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct skiff_attachment *attachment = malloc(sizeof(*attachment));
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_object(SKIFF_ATTR_ATTACHMENT, 0),
		skiff_attr_object(SKIFF_ATTR_ATTACHMENT_QP, qp->handle),
		skiff_attr_in(SKIFF_ATTR_ATTACHMENT_GID, gid, sizeof(*gid)),
	};
	int err;

	if (!attachment)
		return ENOMEM;
	err = skiff_call(qp->context->cmd_fd, SKIFF_OBJECT_ATTACHMENT,
			 SKIFF_METHOD_ATTACHMENT_CREATE, attrs, sizeof(attrs) / sizeof(*attrs));
	if (err) {
		free(attachment);
		return err;
	}
	*attachment = (struct skiff_attachment){ .gid = *gid, .lid = lid, .handle = attrs[0].data };
	LIST_INSERT_HEAD(&to_qp(qp)->attachments, attachment, in_qp);
	return 0;
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err;

	pthread_mutex_lock(&qp->mutex);
	err = find(qp, gid, lid) ? 0 : add(qp, gid, lid);
	pthread_mutex_unlock(&qp->mutex);
	log_verb(QP, qp->context, err, "(QP %u, %s)", qp->qp_num, skiff_describe_gid(gid).text);
	return err;
}

static void forget(struct skiff_attachment *attachment)
{
	LIST_REMOVE(attachment, in_qp);
	free(attachment);
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct skiff_attachment *attachment;
	int err = EINVAL;

	pthread_mutex_lock(&qp->mutex);
	attachment = find(qp, gid, lid);
	if (attachment) {
		struct ib_uverbs_attr attr =
			skiff_attr_object(SKIFF_ATTR_ATTACHMENT, attachment->handle);

		err = skiff_call(qp->context->cmd_fd, SKIFF_OBJECT_ATTACHMENT,
				 SKIFF_METHOD_ATTACHMENT_DESTROY, &attr, 1);
		/* If the device was removed, it destroyed the attachment then. */
		if (err == EIO)
			err = 0;
		if (!err)
			forget(attachment);
	}
	pthread_mutex_unlock(&qp->mutex);
	log_verb(QP, qp->context, err, "(QP %u, %s)", qp->qp_num, skiff_describe_gid(gid).text);
	return err;
}

/* A destroyed QP still has attachments only if its device was removed, or it would be busy. */
void skiff_attachments_free(struct skiff_qp *qp)
{
	while (!LIST_EMPTY(&qp->attachments))
		forget(LIST_FIRST(&qp->attachments));
}

void skiff_set_multicast_ops(struct verbs_context_ops *ops)
{
	ops->attach_mcast = attach_mcast;
	ops->detach_mcast = detach_mcast;
}
