// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Post, start, complete and wait. Each pair of ranks numbers the epochs between them, and signals
 * those numbers. A dead member does not keep the others from theirs.
 */

#include "window.h"

static int check_group(struct skiff_rma_window *window, const int *ranks, size_t count)
{
	size_t good = 0;

	if (count && !ranks)
		return EINVAL;
	while (good < count && is_rank(window, ranks[good]) && !window->targets[ranks[good]].marked)
		window->targets[ranks[good++]].marked = true;
	for (size_t i = 0; i < good; i++)
		window->targets[ranks[i]].marked = false;
	return good == count ? 0 : EINVAL;
}

static int signal_rank(struct skiff_rma_window *window, int rank, size_t offset, uint64_t value)
{
	struct target *target = &window->targets[rank];

	return window_reach(window, rank) ?:
		       link_signal(target->peer, place_at(target->keys.control, offset), value);
}

int skiff_rma_post(struct skiff_rma_window *window, const int *origins, size_t count)
{
	int err = window->exposed || window->epoch == EPOCH_FENCE ?
			  EBUSY :
			  check_group(window, origins, count);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		window->origins.ranks[i] = origins[i];
		peer_want(window->targets[origins[i]].peer);
	}
	window->origins.count = count;
	window->exposed = true;
	/* A signal fails only with its peer, which the wait reports. */
	for (size_t i = 0; i < count; i++)
		signal_rank(window, origins[i], MAILBOX_OFFSET(window->rma->rank, posts),
			    ++window->targets[origins[i]].posts);
	return 0;
}

int skiff_rma_start(struct skiff_rma_window *window, const int *targets, size_t count)
{
	int err = window->epoch != EPOCH_NONE ? EBUSY : check_group(window, targets, count);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		mark_used(window, targets[i]);
		window->targets[targets[i]].starts++;
		peer_want(window->targets[targets[i]].peer);
	}
	window->epoch = EPOCH_GROUP;
	return 0;
}

int group_await_post(struct skiff_rma_window *window, int rank)
{
	struct target *target = &window->targets[rank];

	/* Nobody else could post for this rank, once it waits. */
	if (rank == window->rma->rank && target->posts < target->starts)
		return EDEADLK;
	return peer_await(target->peer, &window->control->mailboxes[rank].posts, target->starts);
}

int skiff_rma_complete(struct skiff_rma_window *window)
{
	size_t offset = MAILBOX_OFFSET(window->rma->rank, completes);
	int err = 0;

	if (window->epoch != EPOCH_GROUP)
		return EPERM;
	/* A target that was not accessed may not have posted yet, and will find the signal then. */
	for (size_t i = 0; i < window->used.count; i++) {
		int rank = window->used.ranks[i];

		keep_first(&err, signal_rank(window, rank, offset, window->targets[rank].starts));
	}
	keep_first(&err, epoch_end(window));
	return err;
}

static int end_exposure(struct skiff_rma_window *window,
			int (*ask)(struct peer *peer, const uint64_t *signal, uint64_t least))
{
	bool pending = false;
	int first = 0;

	if (!window->exposed)
		return EPERM;
	for (size_t i = 0; i < window->origins.count; i++) {
		int rank = window->origins.ranks[i], err;
		struct target *origin = &window->targets[rank];

		err = ask(origin->peer, &window->control->mailboxes[rank].completes, origin->posts);
		pending |= err == EAGAIN;
		keep_first(&first, err);
	}
	window->exposed = pending;
	return pending ? EAGAIN : first;
}

int skiff_rma_wait(struct skiff_rma_window *window)
{
	const struct target *self = &window->targets[window->rma->rank];

	/* This rank is one of the origins, and has yet to complete. */
	if (window->exposed &&
	    self->posts > self->starts - (window->epoch == EPOCH_GROUP && self->used))
		return EDEADLK;
	return end_exposure(window, peer_await);
}

int skiff_rma_test(struct skiff_rma_window *window)
{
	return end_exposure(window, peer_look);
}
