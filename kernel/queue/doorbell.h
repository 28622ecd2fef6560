/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A context's doorbells: a page with one bit for each QP, which is set when the QP has work. A QP
 * has a slot in the context's table, and a doorbell number, which is its bit in the page.
 * Neighbouring slots lie on different cache lines, so that QPs do not share one until they must.
 */
#ifndef SKIFF_QUEUE_DOORBELL_H
#define SKIFF_QUEUE_DOORBELL_H

#include "queue/qp.h"

#define SKIFF_BELLS_PER_LINE 512
#define SKIFF_BELL_LINES (SKIFF_DOORBELLS / SKIFF_BELLS_PER_LINE)

static inline u32 skiff_doorbell_slot(u32 doorbell)
{
	return doorbell % SKIFF_BELLS_PER_LINE * SKIFF_BELL_LINES + doorbell / SKIFF_BELLS_PER_LINE;
}

/* The QP that has this doorbell, or NULL. It lasts until the read-side section ends. */
static inline struct skiff_qp *skiff_doorbell_qp(const struct skiff_context *context, u32 doorbell)
{
	return skiff_table_find(&context->qps, skiff_doorbell_slot(doorbell));
}

static inline struct skiff_doorbell_page *skiff_doorbell_page(const struct skiff_context *context)
{
	return context->memory.addr;
}

static inline atomic_t *skiff_doorbell_word(const struct skiff_context *context, u32 doorbell)
{
	return (atomic_t *)&skiff_doorbell_page(context)->bells[doorbell / 32];
}

/*
 * A full barrier, which pairs with those in set_awake() and help(): either they see the bell, or
 * the caller sees the flag that they have cleared.
 */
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

int skiff_doorbells_create(struct skiff_context *context);
int skiff_doorbell_reserve(struct skiff_qp *qp);
bool skiff_doorbell_find(const struct skiff_context *context, u32 *position, u32 *doorbell);
void skiff_doorbells_set_polled(struct skiff_context *context, bool polled);
void skiff_doorbells_ask_for_help(struct skiff_context *context, bool wanted);
void skiff_doorbells_set_dead(struct skiff_context *context);

#endif
