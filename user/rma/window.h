/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Windows and their epochs. All here is the caller's, except the control block. */
#ifndef SKIFF_RMA_WINDOW_H
#define SKIFF_RMA_WINDOW_H

#include "team.h"

/* Each rank writes its own, in the control block of another. */
struct mailbox {
	uint64_t posts; /* epochs in which it has let the owner in */
	uint64_t completes; /* epochs that it has ended at the owner */
	uint64_t sharing; /* 1 while it may be counted in the owner's lock */
};

/* Registered beside a window. Only the device writes it. */
struct control {
	uint64_t lock;
	struct mailbox mailboxes[];
};

#define MAILBOX_OFFSET(rank, field) \
	(sizeof(struct control) + (rank) * sizeof(struct mailbox) + offsetof(struct mailbox, field))

enum epoch {
	EPOCH_NONE,
	EPOCH_FENCE,
	EPOCH_LOCKS,
	EPOCH_LOCK_ALL,
	EPOCH_GROUP,
};

/* What this rank knows of another's side of a window. */
struct target {
	struct peer *peer;
	struct window_keys keys; /* read on first use */
	bool has_keys;
	bool marked; /* while a group is checked */
	bool used; /* it is in the window's list */
	enum skiff_rma_lock_kind held;
	uint64_t starts; /* our epochs with it as a target */
	uint64_t posts; /* our epochs with it as an origin */
};

struct rank_list {
	int *ranks;
	size_t count;
};

struct skiff_rma_window {
	struct skiff_rma *rma;
	int slot;
	struct ibv_mr *mr; /* NULL if it is empty */
	struct control *control;
	struct ibv_mr *control_mr;
	struct target *targets;
	enum epoch epoch; /* of our accesses */
	struct rank_list used; /* the targets at which that has to be ended */
	bool exposed;
	struct rank_list origins; /* to which it is exposed */
};

static inline bool is_rank(const struct skiff_rma_window *window, int rank)
{
	return rank >= 0 && rank < window->rma->ranks;
}

static inline void mark_used(struct skiff_rma_window *window, int rank)
{
	if (!window->targets[rank].used)
		window->used.ranks[window->used.count++] = rank;
	window->targets[rank].used = true;
}

/* window.c */
int window_reach(struct skiff_rma_window *window, int rank);
const uint32_t *find_lkey(const struct skiff_rma *rma, const void *buffer, size_t size);

/* epoch.c */
int epoch_enter(struct skiff_rma_window *window, int rank);
int epoch_end(struct skiff_rma_window *window);

/* lock.c */
int lock_take(struct skiff_rma_window *window, int rank, enum skiff_rma_lock_kind kind);

/* group.c */
int group_await_post(struct skiff_rma_window *window, int rank);

#endif
