// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Waiting for a counter, or for any member of a set of counters and CQs. The waiter sleeps on an
 * eventfd, which it has asked the device to signal: that request is a watch. A thread that waits
 * for one counter has an eventfd and a threshold of its own. A set has one eventfd for all.
 */

#include <poll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "provider.h"

static int watch_cntr(struct skiffdv_cntr *cntr, int eventfd, uint64_t threshold, uint32_t flags)
{
	struct skiff_watch watch = { .threshold = threshold, .eventfd = eventfd, .flags = flags };
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &watch, sizeof(watch)),
	};

	return SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_WATCH, attrs);
}

/* Returns 0 if @threshold is reached, or else ECANCELED after an error, or else ETIMEDOUT. */
static int cntr_status(const struct skiffdv_cntr *cntr, uint64_t threshold)
{
	/* Errors are read first, so that every success that came before one is seen too. */
	bool failed = skiffdv_read_cntr_error(cntr);

	if (skiffdv_read_cntr(cntr) >= threshold)
		return 0;
	return failed ? ECANCELED : ETIMEDOUT;
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* A negative deadline never comes, and a deadline of 0 has always passed. */
static int64_t deadline_after(int64_t timeout_ns)
{
	int64_t deadline;

	if (timeout_ns <= 0)
		return timeout_ns;
	return __builtin_add_overflow(now_ns(), timeout_ns, &deadline) ? -1 : deadline;
}

/* Returns ETIMEDOUT if the deadline has passed, and 0 if the caller should look again. */
static int sleep_until(int eventfd, int64_t deadline)
{
	int64_t left = deadline > 0 ? deadline - now_ns() : 0;
	struct timespec timeout = { left / NS_PER_SECOND, left % NS_PER_SECOND };
	struct pollfd waiter = { .fd = eventfd, .events = POLLIN };

	if (deadline >= 0 && left <= 0)
		return ETIMEDOUT;
	return ppoll(&waiter, 1, deadline < 0 ? NULL : &timeout, NULL) >= 0 || errno == EINTR ?
		       0 :
		       errno;
}

static int check_cntr(const struct skiffdv_cntr *cntr, uint64_t threshold)
{
	bool dead = skiff_is_dead(to_client(cntr->context)->page);
	int status = cntr_status(cntr, threshold);

	return status && dead ? EIO : status;
}

static int sleep_on(struct skiffdv_cntr *cntr, int eventfd, uint64_t threshold, int64_t deadline)
{
	eventfd_t signals;
	int err;

	for (;;) {
		err = check_cntr(cntr, threshold);
		if (err != ETIMEDOUT)
			return err;
		err = sleep_until(eventfd, deadline);
		if (err)
			return err;
		eventfd_read(eventfd, &signals);
	}
}

static int watch_and_sleep(struct skiffdv_cntr *cntr, uint64_t threshold, int64_t deadline)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), err;

	if (fd < 0)
		return errno;
	__atomic_add_fetch(&to_cntr(cntr)->users, 1, __ATOMIC_ACQ_REL);
	err = watch_cntr(cntr, fd, threshold, 0);
	if (!err) {
		err = sleep_on(cntr, fd, threshold, deadline);
		watch_cntr(cntr, fd, 0, SKIFF_WATCH_END);
	}
	__atomic_sub_fetch(&to_cntr(cntr)->users, 1, __ATOMIC_ACQ_REL);
	close(fd);
	return err;
}

int skiffdv_wait_cntr(struct skiffdv_cntr *cntr, uint64_t threshold, int64_t timeout_ns)
{
	int err;

	skiff_doorbell_progress(to_client(cntr->context));
	err = check_cntr(cntr, threshold);
	if (err != ETIMEDOUT || !timeout_ns)
		return err;
	return watch_and_sleep(cntr, threshold, deadline_after(timeout_ns));
}

/* A counter with its threshold, or else a CQ. A wait returns the @cookie of one that is ready. */
struct member {
	struct skiffdv_cntr *cntr;
	struct ibv_cq *cq;
	uint64_t threshold;
	void *cookie;
};

struct skiffdv_set {
	/* Fixed. */
	struct ibv_context *context;
	int eventfd;

	pthread_mutex_t lock; /* guards the rest; nobody sleeps under it */
	struct member *members;
	size_t count;
	size_t room; /* how many @members are allocated */
	size_t next; /* where the next search starts, so that no member is starved */
};

struct skiffdv_set *skiffdv_create_set(struct ibv_context *context, uint32_t flags)
{
	struct skiffdv_set *set;

	if (flags || skiff_check_toolkit(context))
		return skiff_fail(NULL, EOPNOTSUPP);
	set = calloc(1, sizeof(*set));
	if (!set)
		return NULL;
	set->context = context;
	set->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (set->eventfd < 0)
		return skiff_fail(set, errno);
	pthread_mutex_init(&set->lock, NULL);
	return set;
}

static int watch(const struct skiffdv_set *set, const struct member *member, uint32_t flags)
{
	struct skiff_watch request = { .eventfd = set->eventfd, .flags = flags };
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_object(SKIFF_ATTR_QUEUE, member->cq ? member->cq->handle : 0),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &request, sizeof(request)),
	};

	if (member->cntr)
		return watch_cntr(member->cntr, set->eventfd, member->threshold, flags);
	return SKIFF_CALL(set->context, SKIFF_OBJECT_QUEUES, SKIFF_METHOD_CQ_WATCH, attrs);
}

static void count_use(const struct member *member, int change)
{
	__atomic_add_fetch(member->cntr ? &to_cntr(member->cntr)->users : &to_cq(member->cq)->sets,
			   change, __ATOMIC_ACQ_REL);
}

/* Ending the watch fails only if the device has been removed, which ended it too. */
static void release_member(const struct skiffdv_set *set, const struct member *member)
{
	watch(set, member, SKIFF_WATCH_END);
	count_use(member, -1);
}

int skiffdv_destroy_set(struct skiffdv_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		release_member(set, &set->members[i]);
	close(set->eventfd);
	free(set->members);
	free(set);
	return 0;
}

static size_t index_of(const struct skiffdv_set *set, const struct member *member)
{
	size_t i = 0;

	while (i < set->count &&
	       (set->members[i].cntr != member->cntr || set->members[i].cq != member->cq))
		i++;
	return i;
}

static int make_room(struct skiffdv_set *set)
{
	size_t room = 2 * set->room + 4;
	struct member *members;

	if (set->count < set->room)
		return 0;
	members = reallocarray(set->members, room, sizeof(*members));
	if (!members)
		return ENOMEM;
	set->members = members;
	set->room = room;
	return 0;
}

static int add_member(struct skiffdv_set *set, struct member member, struct ibv_context *context)
{
	size_t index;
	int err;

	if (context != set->context)
		return skiff_check_toolkit(context) ?: EINVAL;
	pthread_mutex_lock(&set->lock);
	index = index_of(set, &member);
	err = make_room(set);
	if (!err && (member.cntr || index == set->count))
		err = watch(set, &member, 0);
	if (!err) {
		set->members[index] = member;
		if (index == set->count) {
			count_use(&member, 1);
			set->count++;
		}
		/* The device will not signal what the CQ already holds, and a thread may sleep. */
		if (member.cq && skiff_cq_is_ready(&to_cq(member.cq)->queue, true))
			eventfd_write(set->eventfd, 1);
	}
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int remove_member(struct skiffdv_set *set, struct member member)
{
	size_t index;
	bool found;

	pthread_mutex_lock(&set->lock);
	index = index_of(set, &member);
	found = index < set->count;
	if (found) {
		release_member(set, &member);
		memmove(&set->members[index], &set->members[index + 1],
			(--set->count - index) * sizeof(member));
		set->next -= index < set->next;
	}
	pthread_mutex_unlock(&set->lock);
	return found ? 0 : ENOENT;
}

int skiffdv_set_add_cntr(struct skiffdv_set *set, struct skiffdv_cntr *cntr, uint64_t threshold,
			 void *cookie)
{
	return add_member(set,
			  (struct member){ .cntr = cntr, .threshold = threshold, .cookie = cookie },
			  cntr->context);
}

int skiffdv_set_remove_cntr(struct skiffdv_set *set, struct skiffdv_cntr *cntr)
{
	return remove_member(set, (struct member){ .cntr = cntr });
}

int skiffdv_set_add_cq(struct skiffdv_set *set, struct ibv_cq *cq, void *cookie)
{
	return add_member(set, (struct member){ .cq = cq, .cookie = cookie }, cq->context);
}

int skiffdv_set_remove_cq(struct skiffdv_set *set, struct ibv_cq *cq)
{
	return remove_member(set, (struct member){ .cq = cq });
}

static bool find_ready(struct skiffdv_set *set, bool arm, void **cookie)
{
	bool found = false;

	pthread_mutex_lock(&set->lock);
	for (size_t i = 0; i < set->count && !found; i++) {
		size_t index = (set->next + i) % set->count;
		const struct member *member = &set->members[index];

		found = member->cq ? skiff_cq_is_ready(&to_cq(member->cq)->queue, arm) :
				     cntr_status(member->cntr, member->threshold) != ETIMEDOUT;
		if (found) {
			*cookie = member->cookie;
			set->next = index + 1;
		}
	}
	pthread_mutex_unlock(&set->lock);
	return found;
}

/* Clears the eventfd, watches the CQs, and looks once more. Returns 0, EIO or ETIMEDOUT. */
static int look_before_sleeping(struct skiffdv_set *set, void **cookie)
{
	eventfd_t signals;
	bool signalled = !eventfd_read(set->eventfd, &signals);
	bool dead = skiff_is_dead(to_client(set->context)->page);
	bool found = find_ready(set, true, cookie);

	if (!found && !dead)
		return ETIMEDOUT;
	/* Other threads that wait on the set need the signal that this one has cleared. */
	if (signalled)
		eventfd_write(set->eventfd, 1);
	return found ? 0 : EIO;
}

int skiffdv_wait_set(struct skiffdv_set *set, int64_t timeout_ns, void **cookie)
{
	int64_t deadline = deadline_after(timeout_ns);
	int err;

	skiff_doorbell_progress(to_client(set->context));
	while (!find_ready(set, false, cookie)) {
		err = look_before_sleeping(set, cookie);
		if (err != ETIMEDOUT)
			return err;
		err = sleep_until(set->eventfd, deadline);
		if (err)
			return err;
	}
	return 0;
}

int skiffdv_set_fd(struct skiffdv_set *set)
{
	return set->eventfd;
}
