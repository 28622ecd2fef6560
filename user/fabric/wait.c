// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Wait objects and wait sets. The fd of a CQ, a counter or an EQ is an epoll instance that holds an
 * eventfd of its own and the domain's. A wait set is an epoll instance that holds its members'.
 */

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "fabric.h"

struct wait_set {
	struct fid_wait fid;
	struct fabric *fabric; /* fixed, as is the next */
	int epoll_fd;
	pthread_mutex_t lock; /* guards @members, and nests outside their owners' locks */
	LIST_HEAD(, waiter) members;
};

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* The clock is read in whole milliseconds, so one more makes sure that no wait is too short. */
int64_t deadline_after(int timeout)
{
	return timeout < 0 ? NEVER : timeout ? now_ms() + timeout + 1 : 0;
}

/* With no lock. Returns -FI_ETIMEDOUT if the deadline has passed, and else 0 to look again. */
int sleep_on(int fd, int other_fd, int64_t deadline)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { other_fd, POLLIN, 0 } };
	int64_t left = deadline == NEVER ? -1 : deadline - now_ms();

	if (deadline != NEVER && left <= 0)
		return -FI_ETIMEDOUT;
	return poll(fds, ARRAY_SIZE(fds), MIN(left, INT32_MAX)) >= 0 || errno == EINTR ? 0 : -errno;
}

static int add_to_epoll(int epoll_fd, int fd)
{
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) ?
		       -errno :
		       0;
}

static void close_fds(struct waiter *waiter)
{
	if (waiter->epoll_fd >= 0)
		close(waiter->epoll_fd);
	if (waiter->event_fd >= 0)
		close(waiter->event_fd);
	waiter->epoll_fd = -1;
	waiter->event_fd = -1;
}

static int open_fds(struct waiter *waiter)
{
	int err;

	if (waiter->epoll_fd >= 0)
		return 0;
	waiter->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (waiter->event_fd >= 0)
		waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = waiter->epoll_fd < 0 ? -errno : add_to_epoll(waiter->epoll_fd, waiter->event_fd);
	if (!err && waiter->device_fd >= 0)
		err = add_to_epoll(waiter->epoll_fd, waiter->device_fd);
	if (err)
		close_fds(waiter);
	return err;
}

static int join(struct waiter *waiter, struct wait_set *set)
{
	int err = open_fds(waiter) ?: add_to_epoll(set->epoll_fd, waiter->epoll_fd);

	if (err) {
		close_fds(waiter);
		return err;
	}
	waiter->set = set;
	/* A thread may be asleep on the set, and has to prepare this member too. */
	eventfd_write(waiter->event_fd, 1);
	pthread_mutex_lock(&set->lock);
	LIST_INSERT_HEAD(&set->members, waiter, in_set);
	pthread_mutex_unlock(&set->lock);
	return 0;
}

/* With no lock, once its owner is otherwise ready. */
int waiter_init(struct waiter *waiter, enum fi_wait_obj kind, struct fid_wait *set, int device_fd,
		int (*prepare)(struct waiter *waiter))
{
	*waiter = (struct waiter){ .kind = kind,
				   .device_fd = device_fd,
				   .prepare = prepare,
				   .event_fd = -1,
				   .epoll_fd = -1 };
	switch (kind) {
	case FI_WAIT_NONE:
	case FI_WAIT_UNSPEC:
	case FI_WAIT_FD:
	case FI_WAIT_YIELD:
		return 0;
	case FI_WAIT_SET:
		return set ? join(waiter, (struct wait_set *)set) : -FI_EINVAL;
	default:
		return refuse(CORE, FI_ENOSYS, "a wait object can only be an fd or a wait set");
	}
}

/* With no lock. */
void waiter_cleanup(struct waiter *waiter)
{
	if (waiter->set) {
		pthread_mutex_lock(&waiter->set->lock);
		LIST_REMOVE(waiter, in_set);
		pthread_mutex_unlock(&waiter->set->lock);
		epoll_ctl(waiter->set->epoll_fd, EPOLL_CTL_DEL, waiter->epoll_fd, NULL);
	}
	close_fds(waiter);
}

/* For an owner that has no news: makes its fd readable at the next. */
int waiter_arm(struct waiter *waiter)
{
	int err = open_fds(waiter);
	eventfd_t signals;

	if (!err)
		eventfd_read(waiter->event_fd, &signals);
	waiter->armed = !err;
	return err;
}

void waiter_wake(struct waiter *waiter)
{
	if (!waiter->armed)
		return;
	waiter->armed = false;
	eventfd_write(waiter->event_fd, 1);
}

static int give_wait_object(int command, void *argument, int fd)
{
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = FI_WAIT_FD;
	else if (command == FI_GETWAIT)
		*(int *)argument = fd;
	else
		return -FI_ENOSYS;
	return 0;
}

int waiter_control(struct waiter *waiter, int command, void *argument)
{
	if (waiter->kind == FI_WAIT_NONE || waiter->kind == FI_WAIT_YIELD)
		return -FI_ENODATA;
	return open_fds(waiter) ?: give_wait_object(command, argument, waiter->epoll_fd);
}

/* Every member is prepared, even after one has had news, as another thread may be asleep. */
static int prepare_set(struct wait_set *set)
{
	struct waiter *waiter;
	int result = 0;

	pthread_mutex_lock(&set->lock);
	LIST_FOREACH(waiter, &set->members, in_set)
		result = waiter->prepare(waiter) ?: result;
	pthread_mutex_unlock(&set->lock);
	return result;
}

static int prepare_fid(struct fid *fid)
{
	struct waiter *waiter;

	switch (fid->fclass) {
	case FI_CLASS_WAIT:
		return prepare_set((struct wait_set *)fid);
	case FI_CLASS_CQ:
		waiter = &((struct cq *)fid)->waiter;
		break;
	case FI_CLASS_CNTR:
		waiter = &to_cntr(fid)->waiter;
		break;
	case FI_CLASS_EQ:
		waiter = eq_waiter(fid);
		break;
	default:
		return -FI_EINVAL;
	}
	return waiter->kind == FI_WAIT_NONE ? -FI_EINVAL : waiter->prepare(waiter);
}

int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; i < count && !err; i++)
		err = prepare_fid(fids[i]);
	return err;
}

static int wait_for_set(struct fid_wait *fid, int timeout)
{
	struct wait_set *set = (struct wait_set *)fid;
	int64_t deadline = deadline_after(timeout);
	int err;

	do {
		err = prepare_set(set);
		if (err)
			return err == -FI_EAGAIN ? 0 : err;
		err = sleep_on(set->epoll_fd, -1, deadline);
	} while (!err);
	return err;
}

static int close_set(struct fid *fid)
{
	struct wait_set *set = (struct wait_set *)fid;

	if (!LIST_EMPTY(&set->members))
		return -FI_EBUSY;
	fabric_hold(set->fabric, -1);
	close(set->epoll_fd);
	free(set);
	return 0;
}

static int control_set(struct fid *fid, int command, void *argument)
{
	return give_wait_object(command, argument, ((struct wait_set *)fid)->epoll_fd);
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_set,
	.bind = UNSUPPORTED,
	.control = control_set,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_wait set_ops = {
	.size = sizeof(set_ops),
	.wait = wait_for_set,
};

int wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid)
{
	struct wait_set *set;

	if (attr->flags)
		return -FI_EBADFLAGS;
	if (attr->wait_obj != FI_WAIT_UNSPEC && attr->wait_obj != FI_WAIT_FD)
		return refuse(FABRIC, FI_ENOSYS, "a wait set's object can only be an fd");
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (set->epoll_fd < 0) {
		free(set);
		return -errno;
	}
	set->fid = (struct fid_wait){ { FI_CLASS_WAIT, NULL, &fid_ops }, &set_ops };
	set->fabric = (struct fabric *)fabric;
	pthread_mutex_init(&set->lock, NULL);
	fabric_hold(set->fabric, 1);
	*fid = &set->fid;
	return 0;
}
