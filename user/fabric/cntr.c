// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counters. Each is one of the device's, so it counts and fires while the process is stopped. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric.h"

/* FI_CNTR_EVENTS_BYTES, which the header of 1.17 lacks. */
#define EVENTS_BYTES 1

/* For an operation that the device has not counted. */
void cntr_count(struct cntr *cntr, const struct op *op)
{
	if (op->error)
		skiffdv_update_cntr(cntr->device, SKIFFDV_CNTR_ADD_ERROR, 1);
	else
		skiffdv_update_cntr(cntr->device, SKIFFDV_CNTR_ADD, cntr->bytes ? op->size : 1);
}

/* What triggers compare with their thresholds. */
uint64_t cntr_level(const struct cntr *cntr)
{
	uint64_t level = skiffdv_read_cntr(cntr->device);

	return __builtin_add_overflow(level, skiffdv_read_cntr_error(cntr->device), &level) ?
		       UINT64_MAX :
		       level;
}

/* Has @eventfd signalled at so many successes, or at the next error. It needs no lock. */
int cntr_watch(struct cntr *cntr, int eventfd, uint64_t threshold, uint32_t flags)
{
	struct skiff_watch watch = { threshold, eventfd, flags | SKIFF_WATCH_NEW_ERRORS };

	return call_device(cntr->domain, CNTR, CNTR_WATCH, attr_cntr(cntr), attr_request(watch));
}

static void look(struct cntr *cntr)
{
	domain_lock(cntr->domain);
	domain_progress(cntr->domain);
	cntr->domain->polls++;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	struct cntr *cntr = to_cntr(fid);

	look(cntr);
	cntr->seen = skiffdv_read_cntr(cntr->device);
	return unlock_with(cntr->domain, cntr->seen);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	struct cntr *cntr = to_cntr(fid);

	look(cntr);
	cntr->errors_seen = skiffdv_read_cntr_error(cntr->device);
	return unlock_with(cntr->domain, cntr->errors_seen);
}

/* Receives that are due fire before a counter is set back, and those that this makes due, after. */
static int update(struct fid_cntr *fid, enum skiffdv_cntr_update kind, uint64_t value)
{
	struct cntr *cntr = to_cntr(fid);
	int err;

	domain_lock(cntr->domain);
	triggers_fire_receives(cntr->domain);
	err = skiffdv_update_cntr(cntr->device, kind, value);
	/* Clearing the errors is no news, and must not end the next wait. */
	if (!err && kind == SKIFFDV_CNTR_SET_ERROR && !value)
		cntr->errors_seen = 0;
	triggers_fire_receives(cntr->domain);
	return unlock_with(cntr->domain, -err);
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return update(fid, SKIFFDV_CNTR_ADD, value);
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return update(fid, SKIFFDV_CNTR_SET, value);
}

static int add_errors(struct fid_cntr *fid, uint64_t value)
{
	return update(fid, SKIFFDV_CNTR_ADD_ERROR, value);
}

static int set_errors(struct fid_cntr *fid, uint64_t value)
{
	return update(fid, SKIFFDV_CNTR_SET_ERROR, value);
}

/* Returns -FI_ETIMEDOUT if the wait is to go on. @errors is the error value that ends none. */
static int status(struct cntr *cntr, uint64_t threshold, uint64_t errors)
{
	uint64_t errors_now = skiffdv_read_cntr_error(cntr->device);

	if (skiffdv_read_cntr(cntr->device) >= threshold)
		return 0;
	if (errors_now == errors)
		return skiff_is_dead(cntr->domain->client->page) ? -FI_EIO : -FI_ETIMEDOUT;
	cntr->errors_seen = errors_now;
	return -FI_EAVAIL;
}

static int sleep_until(struct cntr *cntr, int eventfd, uint64_t threshold, uint64_t errors,
		       int64_t deadline)
{
	struct domain *domain = cntr->domain;
	eventfd_t signals;
	int err;

	for (;;) {
		domain_arm(domain);
		err = status(cntr, threshold, errors);
		if (err != -FI_ETIMEDOUT)
			return err;
		domain_unlock(domain);
		err = sleep_on(eventfd, domain->device_fd, deadline);
		eventfd_read(eventfd, &signals);
		domain_lock(domain);
		if (err)
			return err;
	}
}

/*
 * The device may count an error before the program starts to wait, so any error that the program
 * has not read yet ends the wait. Each thread has an eventfd of its own, for its own threshold.
 */
static int wait_for_count(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct cntr *cntr = to_cntr(fid);
	uint64_t errors;
	int err, fd;

	look(cntr);
	errors = cntr->errors_seen;
	err = status(cntr, threshold, errors);
	if (err != -FI_ETIMEDOUT || !timeout)
		return unlock_with(cntr->domain, err);
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return unlock_with(cntr->domain, -errno);
	err = cntr_watch(cntr, fd, threshold, 0);
	if (!err) {
		err = sleep_until(cntr, fd, threshold, errors, deadline_after(timeout));
		cntr_watch(cntr, fd, 0, SKIFF_WATCH_END);
	}
	close(fd);
	return unlock_with(cntr->domain, err);
}

/* News is any change since the program last read the counter, or was last told of one here. */
static int prepare(struct waiter *waiter)
{
	struct cntr *cntr = owner_of(waiter, struct cntr, waiter);
	uint64_t successes, errors;
	int err;

	domain_lock(cntr->domain);
	/* Another thread may be closing it, and have yet to take it out of its wait set. */
	if (!cntr->device)
		return unlock_with(cntr->domain, 0);
	domain_arm(cntr->domain);
	err = waiter_arm(waiter) ?: cntr_watch(cntr, waiter->event_fd, cntr->seen + 1, 0);
	successes = skiffdv_read_cntr(cntr->device);
	errors = skiffdv_read_cntr_error(cntr->device);
	if (!err && (successes != cntr->seen || errors != cntr->errors_seen))
		err = -FI_EAGAIN;
	cntr->seen = successes;
	cntr->errors_seen = errors;
	return unlock_with(cntr->domain, err);
}

static int close_cntr(struct fid *fid)
{
	struct cntr *cntr = to_cntr(fid);
	int err;

	domain_lock(cntr->domain);
	err = cntr->users ? -FI_EBUSY : triggers_release(cntr);
	domain_unlock(cntr->domain);
	if (err)
		return err;
	waiter_cleanup(&cntr->waiter);
	domain_hold(cntr->domain, -1);
	free(cntr);
	return 0;
}

static int control_cntr(struct fid *fid, int command, void *argument)
{
	struct cntr *cntr = to_cntr(fid);

	domain_lock(cntr->domain);
	return unlock_with(cntr->domain, waiter_control(&cntr->waiter, command, argument));
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_cntr,
	.bind = UNSUPPORTED,
	.control = control_cntr,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = read_successes,
	.readerr = read_errors,
	.add = add_successes,
	.set = set_successes,
	.wait = wait_for_count,
	.adderr = add_errors,
	.seterr = set_errors,
};

static int set_up(struct cntr *cntr, const struct fi_cntr_attr *attr)
{
	int err;

	cntr->bytes = attr->events == EVENTS_BYTES;
	TAILQ_INIT(&cntr->waiting);
	cntr->device =
		skiffdv_create_cntr(cntr->domain->context, cntr->bytes ? SKIFFDV_CNTR_BYTES : 0);
	if (!cntr->device)
		return -errno;
	err = waiter_init(&cntr->waiter, attr->wait_obj, attr->wait_set, cntr->domain->device_fd,
			  prepare);
	if (err)
		skiffdv_destroy_cntr(cntr->device);
	return err;
}

int cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
	      void *context)
{
	const struct fi_cntr_attr *wanted =
		attr ?: &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC };
	struct cntr *cntr;
	int err;

	if (wanted->flags)
		return -FI_EBADFLAGS;
	if ((unsigned int)wanted->events > EVENTS_BYTES)
		return -FI_EINVAL;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = (struct domain *)domain;
	err = set_up(cntr, wanted);
	if (err) {
		free(cntr);
		return err;
	}
	domain_hold(cntr->domain, 1);
	*fid = &cntr->fid;
	return 0;
}
