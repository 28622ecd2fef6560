// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Passive-target epochs. A lock is a word at the target: its upper half is 1 more than the rank
 * that has it exclusively, and its lower half counts those who share it or are about to. They also
 * say so in their mailboxes, so that whoever is kept waiting can tell whether a holder is dead.
 *
 * Sharers go first. If they queued behind those who want it exclusively, two lock-all epochs that
 * reach ranks in different orders could deadlock.
 */

#include <sched.h>

#include "window.h"

#define OWNER_SHIFT 32
#define FIRST_PAUSE_NS 50000
#define DOUBLINGS 6
/* A waiter asks who holds the lock once in so many tries. */
#define TRIES_PER_CHECK 64

static uint64_t claim_of(const struct skiff_rma_window *window, enum skiff_rma_lock_kind kind)
{
	return kind == SKIFF_RMA_SHARED ? 1 : (window->rma->rank + 1ULL) << OWNER_SHIFT;
}

/* Returns the old value in @word. */
static int operate(struct target *target, enum skiffdv_atomic_op op, const uint64_t *operand,
		   uint64_t *word)
{
	static const uint64_t unlocked;
	struct atomic atomic = { op, SKIFFDV_UINT64, 1, operand, .results = word };

	atomic.compares = op == SKIFFDV_ATOMIC_CSWAP ? &unlocked : NULL;
	return link_atomic(target->peer, target->keys.control, &atomic) ?: link_drain(target->peer);
}

static int say_sharing(struct skiff_rma_window *window, struct target *target, uint64_t sharing)
{
	struct place mine =
		place_at(target->keys.control, MAILBOX_OFFSET(window->rma->rank, sharing));

	return link_write(target->peer, mine, &sharing, sizeof(sharing), NULL);
}

/* It follows the epoch's accesses. The caller drains the link, which reports any failure. */
static void release(struct skiff_rma_window *window, struct target *target,
		    enum skiff_rma_lock_kind kind)
{
	uint64_t change = -claim_of(window, kind);
	struct atomic atomic = { SKIFFDV_ATOMIC_SUM, SKIFFDV_UINT64, 1, &change, .fenced = true };

	if (!link_atomic(target->peer, target->keys.control, &atomic) && kind == SKIFF_RMA_SHARED)
		say_sharing(window, target, 0);
	target->held = 0;
}

static bool holds(const struct control *control, int rank)
{
	uint64_t owner = control->lock >> OWNER_SHIFT;

	return owner ? owner == rank + 1U : control->lock && control->mailboxes[rank].sharing;
}

/* Only a rank that was dead before the lock was read is known not to have let go in between. */
static int check_holders(struct skiff_rma_window *window, struct target *target)
{
	struct skiff_rma *rma = window->rma;
	size_t size = window->control_mr->length;
	bool *dead = calloc(rma->ranks, sizeof(*dead));
	struct control *control = malloc(size);
	int err = dead && control ? 0 : ENOMEM;

	for (int rank = 0; !err && rank < rma->ranks; rank++)
		dead[rank] = load_acquire(&rma->peers[rank].error);
	if (!err)
		err = link_read(target->peer, target->keys.control, control, size, NULL) ?:
			      link_drain(target->peer);
	for (int rank = 0; !err && rank < rma->ranks; rank++) {
		if (rank == rma->rank || !holds(control, rank))
			continue;
		if (dead[rank])
			err = ENOTRECOVERABLE;
		else
			peer_watch(&rma->peers[rank]);
	}
	free(dead);
	free(control);
	return err;
}

static int back_off(struct skiff_rma_window *window, struct target *target, unsigned long tries)
{
	struct timespec pause = { .tv_nsec = FIRST_PAUSE_NS
					     << (tries < DOUBLINGS ? tries : DOUBLINGS) };

	if (tries)
		nanosleep(&pause, NULL);
	else
		sched_yield();
	return (tries + 1) % TRIES_PER_CHECK ? 0 : check_holders(window, target);
}

static int take_exclusive(struct skiff_rma_window *window, struct target *target)
{
	uint64_t claim = claim_of(window, SKIFF_RMA_EXCLUSIVE), word;
	int err = operate(target, SKIFFDV_ATOMIC_CSWAP, &claim, &word);

	for (unsigned long tries = 0; !err && word; tries++)
		err = back_off(window, target, tries) ?:
			      operate(target, SKIFFDV_ATOMIC_CSWAP, &claim, &word);
	return err;
}

static int take_shared(struct skiff_rma_window *window, struct target *target)
{
	uint64_t claim = claim_of(window, SKIFF_RMA_SHARED), word;
	int err = say_sharing(window, target, 1);

	if (!err)
		err = operate(target, SKIFFDV_ATOMIC_SUM, &claim, &word);
	if (err)
		return err;
	for (unsigned long tries = 0; !err && word >> OWNER_SHIFT; tries++)
		err = back_off(window, target, tries) ?:
			      operate(target, SKIFFDV_ATOMIC_READ, NULL, &word);
	if (err) {
		release(window, target, SKIFF_RMA_SHARED);
		link_drain(target->peer);
	}
	return err;
}

/* The rank has been reached. */
int lock_take(struct skiff_rma_window *window, int rank, enum skiff_rma_lock_kind kind)
{
	struct target *target = &window->targets[rank];
	int err = kind == SKIFF_RMA_SHARED ? take_shared(window, target) :
					     take_exclusive(window, target);

	if (err)
		return err;
	target->held = kind;
	mark_used(window, rank);
	return 0;
}

int skiff_rma_lock(struct skiff_rma_window *window, int rank, enum skiff_rma_lock_kind kind)
{
	int err;

	if (!is_rank(window, rank) || (kind != SKIFF_RMA_SHARED && kind != SKIFF_RMA_EXCLUSIVE))
		return EINVAL;
	if ((window->epoch != EPOCH_NONE && window->epoch != EPOCH_LOCKS) ||
	    window->targets[rank].held)
		return EBUSY;
	err = window_reach(window, rank) ?: lock_take(window, rank, kind);
	if (!err)
		window->epoch = EPOCH_LOCKS;
	return err;
}

static void forget(struct skiff_rma_window *window, int rank)
{
	struct rank_list *used = &window->used;
	size_t i = used->count - 1;

	while (used->ranks[i] != rank)
		i--;
	used->ranks[i] = used->ranks[--used->count];
	window->targets[rank].used = false;
	if (!used->count)
		window->epoch = EPOCH_NONE;
}

int skiff_rma_unlock(struct skiff_rma_window *window, int rank)
{
	struct target *target;

	if (!is_rank(window, rank))
		return EINVAL;
	target = &window->targets[rank];
	if (window->epoch != EPOCH_LOCKS || !target->held)
		return EPERM;
	release(window, target, target->held);
	forget(window, rank);
	return link_drain(target->peer);
}

int skiff_rma_lock_all(struct skiff_rma_window *window)
{
	if (window->epoch != EPOCH_NONE)
		return EBUSY;
	window->epoch = EPOCH_LOCK_ALL;
	return 0;
}

int skiff_rma_unlock_all(struct skiff_rma_window *window)
{
	if (window->epoch != EPOCH_LOCK_ALL)
		return EPERM;
	for (size_t i = 0; i < window->used.count; i++)
		release(window, &window->targets[window->used.ranks[i]], SKIFF_RMA_SHARED);
	return epoch_end(window);
}
