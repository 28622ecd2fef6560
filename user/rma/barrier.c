// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A dissemination barrier: in round r each rank signals the one 2^r after it. A signal holds the
 * barrier's number and the first error that its sender knows of. A rank goes through all rounds
 * whatever fails, so that nobody waits for a rank that is itself waiting for a dead one.
 */

#include "team.h"

#define ERROR_BITS 16
#define ERROR_MASK ((1U << ERROR_BITS) - 1)

static struct peer *peer_after(struct skiff_rma *rma, int distance)
{
	return &rma->peers[(rma->rank + rma->ranks + distance) % rma->ranks];
}

static int run_round(struct skiff_rma *rma, int round, int err)
{
	uint64_t *signal = &rma->board.signals[rma->barriers % 2][round], heard;
	size_t offset = (char *)signal - (char *)&rma->board;
	struct peer *next = peer_after(rma, 1 << round);
	uint64_t number = rma->barriers << ERROR_BITS;
	int failure;

	keep_first(&err, peer_connect(next) ?:
				 link_signal(next, place_at(next->board, offset), number | err));
	failure = peer_await(peer_after(rma, -(1 << round)), signal, number);
	if (err || failure)
		return err ?: failure;
	heard = load_acquire(signal);
	/* Only a rank whose barriers fail can be two ahead. */
	return heard >> ERROR_BITS == rma->barriers ? (int)(heard & ERROR_MASK) : ECONNRESET;
}

/* A barrier that fails on all ranks if any brings an error. */
int team_agree(struct skiff_rma *rma, int err)
{
	rma->barriers++;
	for (int round = 0; 1 << round < rma->ranks; round++)
		err = run_round(rma, round, err);
	/* Our caller may exit next. So may a peer that has its signal, so errors mean nothing. */
	for (int distance = 1; distance < rma->ranks; distance *= 2)
		if (load_acquire(&peer_after(rma, distance)->connected))
			link_drain(peer_after(rma, distance));
	return err;
}

int skiff_rma_barrier(struct skiff_rma *rma)
{
	return team_agree(rma, 0);
}
