/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A context's doorbells. A QP has a slot, and its doorbell number is its bit in the page.
 * Neighbouring slots lie on different cache lines, so that QPs do not share one until they must.
 */
#ifndef SKIFF_ENGINE_DOORBELL_H
#define SKIFF_ENGINE_DOORBELL_H

#include "engine/qp.h"

#define SKIFF_BELLS_PER_LINE 512
#define SKIFF_BELL_LINES (SKIFF_DOORBELLS / SKIFF_BELLS_PER_LINE)

static inline u32 skiff_doorbell_slot(u32 doorbell)
{
	return doorbell % SKIFF_BELLS_PER_LINE * SKIFF_BELL_LINES + doorbell / SKIFF_BELLS_PER_LINE;
}

/* In a hold. */
static inline struct skiff_qp *skiff_doorbell_qp(const struct skiff_context *context, u32 doorbell)
{
	return skiff_table_find(&context->qps, skiff_doorbell_slot(doorbell));
}

static inline atomic_t *skiff_doorbell_word(const struct skiff_context *context, u32 doorbell)
{
	return (atomic_t *)&context->page->bells[doorbell / 32];
}

/* A full barrier. */
static inline void skiff_doorbell_ring(struct skiff_context *context, u32 doorbell)
{
	atomic_fetch_or(BIT(doorbell % 32), skiff_doorbell_word(context, doorbell));
}

/* Clears the bell before its work is looked at, and returns whether it was rung. */
static inline bool skiff_doorbell_answer(struct skiff_context *context, u32 doorbell)
{
	atomic_t *word = skiff_doorbell_word(context, doorbell);

	if (!(atomic_read(word) & BIT(doorbell % 32)))
		return false;
	atomic_fetch_andnot(BIT(doorbell % 32), word);
	return true;
}

int skiff_doorbell_reserve(struct skiff_qp *qp);

enum skiff_served {
	SKIFF_SERVED_NOTHING,
	SKIFF_SERVED_ALL,
	SKIFF_SERVED_SOME,
};

/* In a hold. */
enum skiff_served skiff_doorbells_serve_turn(struct skiff_context *context);
bool skiff_doorbells_serve_next(struct skiff_context *context, u32 *position);

/* Gives each rung bell a turn. Outside a hold; @context may be NULL. */
void skiff_doorbells_serve(struct skiff_context *context);

#endif
