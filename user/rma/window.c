// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Windows. A rank puts their keys on its board, where a peer reads them at first need. */

#include "window.h"

static void free_window(struct skiff_rma_window *window)
{
	if (window->mr)
		ibv_dereg_mr(window->mr);
	if (window->control_mr)
		ibv_dereg_mr(window->control_mr);
	free(window->control);
	free(window->targets);
	free(window->used.ranks);
	free(window->origins.ranks);
	free(window);
}

static int fill_window(struct skiff_rma_window *window, void *base, size_t size)
{
	struct skiff_rma *rma = window->rma;
	size_t control_size = MAILBOX_OFFSET(rma->ranks, posts);

	window->control = calloc(1, control_size);
	window->targets = calloc(rma->ranks, sizeof(*window->targets));
	window->used.ranks = calloc(rma->ranks, sizeof(int));
	window->origins.ranks = calloc(rma->ranks, sizeof(int));
	if (!window->control || !window->targets || !window->used.ranks || !window->origins.ranks)
		return ENOMEM;
	for (int rank = 0; rank < rma->ranks; rank++)
		window->targets[rank].peer = &rma->peers[rank];
	window->control_mr = ibv_reg_mr(rma->pd, window->control, control_size, REMOTE_ACCESS);
	if (!window->control_mr)
		return errno;
	window->mr = size ? ibv_reg_mr(rma->pd, base, size, REMOTE_ACCESS) : NULL;
	return size && !window->mr ? errno : 0;
}

/* All ranks make and destroy windows in one order, so they choose the same slot. */
static int publish(struct skiff_rma_window *window, size_t size)
{
	struct skiff_rma *rma = window->rma;

	while (window->slot < MAX_WINDOWS && rma->windows[window->slot])
		window->slot++;
	if (window->slot == MAX_WINDOWS)
		return ENOSPC;
	rma->board.windows[window->slot] =
		(struct window_keys){ place_of(window->mr), place_of(window->control_mr), size };
	return 0;
}

int skiff_rma_window_create(struct skiff_rma *rma, void *base, size_t size, uint32_t flags,
			    struct skiff_rma_window **result)
{
	struct skiff_rma_window *window = calloc(1, sizeof(*window));
	int err;

	if (!window)
		return team_agree(rma, ENOMEM);
	window->rma = rma;
	err = flags ? EOPNOTSUPP : fill_window(window, base, size);
	err = team_agree(rma, err ?: publish(window, size));
	if (err) {
		free_window(window);
		return err;
	}
	rma->windows[window->slot] = window;
	if (window->slot == rma->window_slots)
		rma->window_slots++;
	*result = window;
	return 0;
}

/* An access to another window may still be using this one's memory as its local buffer. */
static void drain_all(struct skiff_rma *rma)
{
	for (int rank = 0; rank < rma->ranks; rank++)
		if (load_acquire(&rma->peers[rank].connected))
			link_drain(&rma->peers[rank]);
}

int skiff_rma_window_destroy(struct skiff_rma_window *window)
{
	struct skiff_rma *rma = window->rma;
	int err;

	if (window->exposed || window->epoch > EPOCH_FENCE)
		return EBUSY;
	drain_all(rma);
	err = team_agree(rma, epoch_end(window));
	rma->windows[window->slot] = NULL;
	while (rma->window_slots && !rma->windows[rma->window_slots - 1])
		rma->window_slots--;
	free_window(window);
	return err;
}

/* Sees to it that the rank is connected and its keys are known. */
int window_reach(struct skiff_rma_window *window, int rank)
{
	size_t offset = offsetof(struct board, windows) + window->slot * sizeof(struct window_keys);
	struct target *target = &window->targets[rank];
	struct peer *peer = target->peer;
	int err = peer_connect(peer);

	if (err || target->has_keys)
		return err;
	err = link_read(peer, place_at(peer->board, offset), &target->keys, sizeof(target->keys),
			NULL);
	if (!err)
		err = link_drain(peer);
	target->has_keys = !err;
	return err;
}

int skiff_rma_window_size(struct skiff_rma_window *window, int rank, size_t *size)
{
	int err = is_rank(window, rank) ? window_reach(window, rank) : EINVAL;

	if (!err)
		*size = window->targets[rank].keys.size;
	return err;
}

/* A buffer that lies in a window is registered already. Returns NULL for any other. */
const uint32_t *find_lkey(const struct skiff_rma *rma, const void *buffer, size_t size)
{
	for (int slot = 0; slot < rma->window_slots; slot++) {
		const struct ibv_mr *mr = rma->windows[slot] ? rma->windows[slot]->mr : NULL;

		if (mr && size <= mr->length &&
		    (uintptr_t)buffer - (uintptr_t)mr->addr <= mr->length - size)
			return &mr->lkey;
	}
	return NULL;
}
