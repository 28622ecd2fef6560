// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues. Each is a list of the operations that have ended, and so cannot fill up. */

#include <stdio.h>

#include "fabric.h"

#define DEFAULT_SIZE 1024
#define to_cq(fid) ((struct cq *)(fid))

/* Each format is the start of the next. */
static void *write_entry(const struct cq *cq, void *to, const struct fi_cq_tagged_entry *entry)
{
	switch (cq->format) {
	case FI_CQ_FORMAT_TAGGED:
		return mempcpy(to, entry, sizeof(struct fi_cq_tagged_entry));
	case FI_CQ_FORMAT_DATA:
		return mempcpy(to, entry, sizeof(struct fi_cq_data_entry));
	case FI_CQ_FORMAT_MSG:
		return mempcpy(to, entry, sizeof(struct fi_cq_msg_entry));
	default:
		return mempcpy(to, entry, sizeof(struct fi_cq_entry));
	}
}

static void drop_first(struct cq *cq)
{
	struct op *op = TAILQ_FIRST(&cq->done);
	struct ep *ep;

	TAILQ_REMOVE(&cq->done, op, node);
	op_free(cq->domain, op);
	/* The program may make no further call, and the thread would not know. */
	if (unlikely(cq->count-- == cq->size))
		LIST_FOREACH(ep, &cq->domain->eps, in_domain)
			buffers_unpark(ep);
}

static ssize_t take_entries(struct cq *cq, void *to, size_t count, fi_addr_t *senders)
{
	size_t taken = 0;
	struct op *op;

	/*
	 * An empty poll of the device would send the ACK that is waiting for the program's reply.
	 */
	if (!cq->count || !count)
		domain_progress(cq->domain);
	cq->domain->polls++;
	while ((op = TAILQ_FIRST(&cq->done)) && !op->error && taken < count) {
		to = write_entry(cq, to, &op->entry);
		if (senders)
			senders[taken] = op->sender;
		taken++;
		drop_first(cq);
	}
	if (taken)
		return taken;
	if (op)
		return op->error ? -FI_EAVAIL : 0;
	if (skiff_is_dead(cq->domain->client->page))
		return -FI_EIO;
	return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
}

static __flatten ssize_t read_from(struct fid_cq *fid, void *to, size_t count, fi_addr_t *senders)
{
	struct cq *cq = to_cq(fid);

	domain_lock(cq->domain);
	return unlock_with(cq->domain, take_entries(cq, to, count, senders));
}

static __flatten ssize_t read_cq(struct fid_cq *fid, void *to, size_t count)
{
	return read_from(fid, to, count, NULL);
}

/* The struct has grown twice, and the program's has only what its version of the API had. */
static void write_error(struct fi_cq_err_entry *to, const struct op *op, uint32_t version)
{
	memcpy(to, &op->entry, sizeof(op->entry));
	to->olen = op->lost;
	to->err = op->error;
	to->prov_errno = op->status;
	if (version < FI_VERSION(1, 5) || !to->err_data_size)
		to->err_data = NULL;
	if (version >= FI_VERSION(1, 5))
		to->err_data_size = 0;
	if (version >= FI_VERSION(1, 20))
		memcpy((char *)to + offsetof(struct fi_cq_err_entry, err_data_size) +
			       sizeof(size_t),
		       &op->sender, sizeof(op->sender));
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *to, uint64_t flags)
{
	struct cq *cq = to_cq(fid);
	struct op *op;

	domain_lock(cq->domain);
	/* A counter may have told the program of an error that is still in the device's CQ. */
	if (!cq->count)
		domain_progress(cq->domain);
	op = TAILQ_FIRST(&cq->done);
	if (!op || !op->error)
		return unlock_with(cq->domain, -FI_EAGAIN);
	write_error(to, op, cq->domain->fabric->fid.api_version);
	drop_first(cq);
	return unlock_with(cq->domain, 1);
}

static int arm(struct cq *cq)
{
	domain_arm(cq->domain);
	if (cq->count || cq->overrun || skiff_is_dead(cq->domain->client->page))
		return -FI_EAGAIN;
	return waiter_arm(&cq->waiter);
}

static int prepare(struct waiter *waiter)
{
	struct cq *cq = owner_of(waiter, struct cq, waiter);
	bool signalled;

	domain_lock(cq->domain);
	signalled = cq->signalled;
	cq->signalled = false;
	return unlock_with(cq->domain, signalled ? -FI_EAGAIN : arm(cq));
}

/* A threshold in @condition is only a hint, so this returns as soon as there is one entry. */
static ssize_t wait_and_read_from(struct fid_cq *fid, void *to, size_t count, fi_addr_t *senders,
				  const void *condition, int timeout)
{
	int64_t deadline = deadline_after(timeout);
	struct cq *cq = to_cq(fid);
	ssize_t result;

	if (cq->waiter.kind == FI_WAIT_NONE)
		return refuse(CQ, FI_EINVAL, "the CQ has no wait object");
	domain_lock(cq->domain);
	while ((result = take_entries(cq, to, count, senders)) == -FI_EAGAIN) {
		int err;

		if (cq->signalled) {
			cq->signalled = false;
			break;
		}
		err = arm(cq);
		if (!err) {
			domain_unlock(cq->domain);
			err = sleep_on(cq->waiter.event_fd, cq->domain->device_fd, deadline);
			domain_lock(cq->domain);
		}
		if (err && err != -FI_EAGAIN)
			return unlock_with(cq->domain, err == -FI_ETIMEDOUT ? -FI_EAGAIN : err);
	}
	return unlock_with(cq->domain, result);
}

static ssize_t wait_and_read(struct fid_cq *fid, void *to, size_t count, const void *condition,
			     int timeout)
{
	return wait_and_read_from(fid, to, count, NULL, condition, timeout);
}

static int signal_cq(struct fid_cq *fid)
{
	struct cq *cq = to_cq(fid);

	domain_lock(cq->domain);
	cq->signalled = true;
	waiter_wake(&cq->waiter);
	return unlock_with(cq->domain, 0);
}

static const char *explain(struct fid_cq *fid, int status, const void *data, char *buffer,
			   size_t room)
{
	const char *words = status ? ibv_wc_status_str(status) : "the device has no more to say";

	if (buffer && room)
		snprintf(buffer, room, "%s", words);
	return words;
}

static int close_cq(struct fid *fid)
{
	struct cq *cq = to_cq(fid);

	domain_lock(cq->domain);
	if (cq->users)
		return unlock_with(cq->domain, -FI_EBUSY);
	while (cq->count)
		drop_first(cq);
	domain_unlock(cq->domain);
	waiter_cleanup(&cq->waiter);
	domain_hold(cq->domain, -1);
	free(cq);
	return 0;
}

static int control_cq(struct fid *fid, int command, void *argument)
{
	struct cq *cq = to_cq(fid);

	domain_lock(cq->domain);
	return unlock_with(cq->domain, waiter_control(&cq->waiter, command, argument));
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_cq,
	.bind = UNSUPPORTED,
	.control = control_cq,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = read_cq,
	.readfrom = read_from,
	.readerr = read_error,
	.sread = wait_and_read,
	.sreadfrom = wait_and_read_from,
	.signal = signal_cq,
	.strerror = explain,
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
{
	struct cq *cq;
	int err;

	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	if (attr->format > FI_CQ_FORMAT_TAGGED)
		return -FI_EINVAL;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->domain = (struct domain *)domain;
	cq->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	cq->size = attr->size ?: DEFAULT_SIZE;
	TAILQ_INIT(&cq->done);
	err = waiter_init(&cq->waiter, attr->wait_obj, attr->wait_set, cq->domain->device_fd,
			  prepare);
	if (err) {
		free(cq);
		return err;
	}
	attr->format = cq->format;
	domain_hold(cq->domain, 1);
	*fid = &cq->fid;
	return 0;
}
