// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Event queues. The provider has no events of its own, so they hold what the program writes. */

#include <stdio.h>

#include "fabric.h"

/* It is fixed, but for @node. */
struct event {
	STAILQ_ENTRY(event) node;
	uint32_t kind;
	size_t length;
	char data[];
};

struct eq {
	struct fid_eq fid;
	struct fabric *fabric; /* fixed */
	pthread_mutex_t lock; /* guards the rest */

	STAILQ_HEAD(, event) events;
	struct waiter waiter;
};

#define to_eq(fid) ((struct eq *)(fid))

struct waiter *eq_waiter(struct fid *fid)
{
	return &to_eq(fid)->waiter;
}

static ssize_t take_event(struct eq *eq, uint32_t *kind, void *buffer, size_t room, uint64_t flags)
{
	struct event *event = STAILQ_FIRST(&eq->events);
	size_t length;

	if (!event)
		return -FI_EAGAIN;
	length = event->length;
	if (length > room)
		return -FI_ETOOSMALL;
	*kind = event->kind;
	memcpy(buffer, event->data, length);
	if (!(flags & FI_PEEK)) {
		STAILQ_REMOVE_HEAD(&eq->events, node);
		free(event);
	}
	return length;
}

static ssize_t read_eq(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room,
		       uint64_t flags)
{
	struct eq *eq = to_eq(fid);
	ssize_t result;

	pthread_mutex_lock(&eq->lock);
	result = take_event(eq, kind, buffer, room, flags);
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t write_eq(struct fid_eq *fid, uint32_t kind, const void *data, size_t length,
			uint64_t flags)
{
	struct event *event = length <= INT32_MAX ? malloc(sizeof(*event) + length) : NULL;
	struct eq *eq = to_eq(fid);

	if (!event)
		return -FI_ENOMEM;
	event->kind = kind;
	event->length = length;
	memcpy(event->data, data, length);
	pthread_mutex_lock(&eq->lock);
	STAILQ_INSERT_TAIL(&eq->events, event, node);
	waiter_wake(&eq->waiter);
	pthread_mutex_unlock(&eq->lock);
	return length;
}

static int prepare(struct waiter *waiter)
{
	struct eq *eq = owner_of(waiter, struct eq, waiter);
	int err;

	pthread_mutex_lock(&eq->lock);
	err = STAILQ_EMPTY(&eq->events) ? waiter_arm(waiter) : -FI_EAGAIN;
	pthread_mutex_unlock(&eq->lock);
	return err;
}

static ssize_t wait_and_read(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room,
			     int timeout, uint64_t flags)
{
	struct waiter *waiter = &to_eq(fid)->waiter;
	int64_t deadline = deadline_after(timeout);
	ssize_t result;

	while ((result = read_eq(fid, kind, buffer, room, flags)) == -FI_EAGAIN) {
		int err = prepare(waiter) ?: sleep_on(waiter->event_fd, -1, deadline);

		if (err && err != -FI_EAGAIN)
			return err == -FI_ETIMEDOUT ? -FI_EAGAIN : err;
	}
	return result;
}

static const char *explain(struct fid_eq *fid, int status, const void *data, char *buffer,
			   size_t room)
{
	if (buffer && room)
		snprintf(buffer, room, "%s", fi_strerror(status));
	return fi_strerror(status);
}

static int close_eq(struct fid *fid)
{
	struct eq *eq = to_eq(fid);
	struct event *event;

	waiter_cleanup(&eq->waiter);
	while ((event = STAILQ_FIRST(&eq->events))) {
		STAILQ_REMOVE_HEAD(&eq->events, node);
		free(event);
	}
	fabric_hold(eq->fabric, -1);
	free(eq);
	return 0;
}

static int control_eq(struct fid *fid, int command, void *argument)
{
	struct eq *eq = to_eq(fid);
	int err;

	pthread_mutex_lock(&eq->lock);
	err = waiter_control(&eq->waiter, command, argument);
	pthread_mutex_unlock(&eq->lock);
	return err;
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_eq,
	.bind = UNSUPPORTED,
	.control = control_eq,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = read_eq,
	.readerr = read_error,
	.write = write_eq,
	.sread = wait_and_read,
	.strerror = explain,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
	struct eq *eq;
	int err;

	if (attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EBADFLAGS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &eq_ops };
	eq->fabric = (struct fabric *)fabric;
	pthread_mutex_init(&eq->lock, NULL);
	STAILQ_INIT(&eq->events);
	err = waiter_init(&eq->waiter, attr->wait_obj, attr->wait_set, -1, prepare);
	if (err) {
		free(eq);
		return err;
	}
	fabric_hold(eq->fabric, 1);
	*fid = &eq->fid;
	return 0;
}
