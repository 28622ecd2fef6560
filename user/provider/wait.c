// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waiting for one counter. Each thread that sleeps has an eventfd, with a threshold of its own. */

#include <poll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "doorbell.h"
#include "wait.h"

int skiff_watch_cntr(struct skiffdv_cntr *cntr, int eventfd, uint64_t threshold, uint32_t flags)
{
	struct skiff_watch watch = { .threshold = threshold, .eventfd = eventfd, .flags = flags };
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_cntr(cntr),
		skiff_attr_in(SKIFF_ATTR_REQUEST, &watch, sizeof(watch)),
	};

	return SKIFF_CALL(cntr->context, SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_WATCH, attrs);
}

int skiff_cntr_verdict(const struct skiffdv_cntr *cntr, uint64_t threshold)
{
	/* Successes that came before an error are seen with it. */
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

int64_t skiff_deadline(int64_t timeout_ns)
{
	int64_t deadline;

	if (timeout_ns <= 0)
		return timeout_ns;
	return __builtin_add_overflow(now_ns(), timeout_ns, &deadline) ? -1 : deadline;
}

int skiff_sleep(int eventfd, int64_t deadline)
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

static int look(const struct skiffdv_cntr *cntr, uint64_t threshold)
{
	bool dead = skiff_is_dead(to_context(cntr->context));
	int verdict = skiff_cntr_verdict(cntr, threshold);

	return verdict && dead ? EIO : verdict;
}

static int sleep_on(struct skiffdv_cntr *cntr, int eventfd, uint64_t threshold, int64_t deadline)
{
	eventfd_t signals;
	int err;

	for (;;) {
		err = look(cntr, threshold);
		if (err != ETIMEDOUT)
			return err;
		err = skiff_sleep(eventfd, deadline);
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
	err = skiff_watch_cntr(cntr, fd, threshold, 0);
	if (!err) {
		err = sleep_on(cntr, fd, threshold, deadline);
		skiff_watch_cntr(cntr, fd, 0, SKIFF_WATCH_END);
	}
	__atomic_sub_fetch(&to_cntr(cntr)->users, 1, __ATOMIC_ACQ_REL);
	close(fd);
	return err;
}

int skiffdv_wait_cntr(struct skiffdv_cntr *cntr, uint64_t threshold, int64_t timeout_ns)
{
	int err;

	skiff_doorbell_progress(to_context(cntr->context));
	err = look(cntr, threshold);
	if (err != ETIMEDOUT || !timeout_ns)
		return err;
	return watch_and_sleep(cntr, threshold, skiff_deadline(timeout_ns));
}
