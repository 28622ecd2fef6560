// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The fuzzer of ring entries and indices. The stage has the entries, and this moves the indices. */

#include "stage.h"

void play_own_step(struct flow *flow, const struct step *step)
{
	const struct skiff_ring *ring = step->index.receive % 2 ? &flow->qp->rq->ring :
								  &flow->qp->driver.sq.ring;

	if (step->kind % STEP_KINDS == STEP_INDEX)
		ring->header->client_index += step->index.change;
}
