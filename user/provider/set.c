// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waiting for any of a set of counters and CQs, which share one eventfd. */

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "doorbell.h"
#include "wait.h"

struct member {
	struct skiffdv_cntr *cntr; /* or else */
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
	size_t room;
	size_t next; /* the first to be looked at */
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
		return skiff_watch_cntr(member->cntr, set->eventfd, member->threshold, flags);
	return SKIFF_CALL(set->context, SKIFF_OBJECT_QUEUES, SKIFF_METHOD_CQ_WATCH, attrs);
}

static void count_use(const struct member *member, int change)
{
	__atomic_add_fetch(member->cntr ? &to_cntr(member->cntr)->users : &to_cq(member->cq)->sets,
			   change, __ATOMIC_ACQ_REL);
}

/* The watch fails to end only if the device has gone, and taken it along. */
static void let_go(const struct skiffdv_set *set, const struct member *member)
{
	watch(set, member, SKIFF_WATCH_END);
	count_use(member, -1);
}

int skiffdv_destroy_set(struct skiffdv_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		let_go(set, &set->members[i]);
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

static int add(struct skiffdv_set *set, struct member member, struct ibv_context *context)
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
		/* A thread may be asleep on the set. */
		if (member.cq && skiff_cq_is_ready(to_cq(member.cq), true))
			eventfd_write(set->eventfd, 1);
	}
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int take_out(struct skiffdv_set *set, struct member member)
{
	size_t index;
	bool found;

	pthread_mutex_lock(&set->lock);
	index = index_of(set, &member);
	found = index < set->count;
	if (found) {
		let_go(set, &member);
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
	return add(set, (struct member){ .cntr = cntr, .threshold = threshold, .cookie = cookie },
		   cntr->context);
}

int skiffdv_set_remove_cntr(struct skiffdv_set *set, struct skiffdv_cntr *cntr)
{
	return take_out(set, (struct member){ .cntr = cntr });
}

int skiffdv_set_add_cq(struct skiffdv_set *set, struct ibv_cq *cq, void *cookie)
{
	return add(set, (struct member){ .cq = cq, .cookie = cookie }, cq->context);
}

int skiffdv_set_remove_cq(struct skiffdv_set *set, struct ibv_cq *cq)
{
	return take_out(set, (struct member){ .cq = cq });
}

static bool find_ready(struct skiffdv_set *set, bool arm, void **cookie)
{
	bool found = false;

	pthread_mutex_lock(&set->lock);
	for (size_t i = 0; i < set->count && !found; i++) {
		size_t index = (set->next + i) % set->count;
		const struct member *member = &set->members[index];

		found = member->cq ?
				skiff_cq_is_ready(to_cq(member->cq), arm) :
				skiff_cntr_verdict(member->cntr, member->threshold) != ETIMEDOUT;
		if (found) {
			*cookie = member->cookie;
			set->next = index + 1;
		}
	}
	pthread_mutex_unlock(&set->lock);
	return found;
}

/* What becomes ready after this signals the eventfd anew. Returns 0, EIO or ETIMEDOUT. */
static int look_before_sleeping(struct skiffdv_set *set, void **cookie)
{
	eventfd_t signals;
	bool signalled = !eventfd_read(set->eventfd, &signals);
	bool dead = skiff_is_dead(to_context(set->context));
	bool found = find_ready(set, true, cookie);

	if (!found && !dead)
		return ETIMEDOUT;
	/* The signal was meant for the other threads too. */
	if (signalled)
		eventfd_write(set->eventfd, 1);
	return found ? 0 : EIO;
}

int skiffdv_wait_set(struct skiffdv_set *set, int64_t timeout_ns, void **cookie)
{
	int64_t deadline = skiff_deadline(timeout_ns);
	int err;

	skiff_doorbell_progress(to_context(set->context));
	while (!find_ready(set, false, cookie)) {
		err = look_before_sleeping(set, cookie);
		if (err != ETIMEDOUT)
			return err;
		err = skiff_sleep(set->eventfd, deadline);
		if (err)
			return err;
	}
	return 0;
}

int skiffdv_set_fd(struct skiffdv_set *set)
{
	return set->eventfd;
}
