/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Telling the device about work, with as few system calls as will do. */
#ifndef SKIFF_PROVIDER_DOORBELL_H
#define SKIFF_PROVIDER_DOORBELL_H

#include "provider.h"

int skiff_kick(struct skiff_context *context, unsigned long request, uint32_t doorbell);
int skiff_doorbell_ring_and_unlock(struct skiff_qp *qp, uint64_t weight);
bool skiff_doorbell_serve_waiting(struct skiff_cq *cq);
void skiff_doorbell_progress(struct skiff_context *context);
void skiff_doorbell_cq_armed(struct skiff_context *context);
void skiff_doorbell_cq_disarmed(struct skiff_context *context);

/* For a poll that found nothing. Returns whether it has kicked, so that a second look may pay. */
static inline bool skiff_doorbell_help(struct skiff_cq *cq)
{
	return (load_relaxed(&cq->deferred) || load_relaxed(&cq->context->page->work_waiting)) &&
	       skiff_doorbell_serve_waiting(cq);
}

#endif
