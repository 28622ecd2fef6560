// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The fuzzer of ring entries and indices. The stage has the entries, and this moves the indices. */

#include "stage.h"

const enum step_kind own_kind = STEP_INDEX;

void play_own_step(struct flow *flow, const struct step *step)
{
	const struct skiff_ring *ring = step->index.receive % 2 ? &flow->qp->rq->ring :
								  &flow->qp->driver.sq.ring;

	ring->header->client_index += step->index.change;
}
