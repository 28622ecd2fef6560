// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "engine/doorbell.h"
#include "engine/engine.h"

#define WORDS_PER_LINE (SKIFF_BELLS_PER_LINE / 32)

static_assert(SKIFF_MAX_QP <= SKIFF_DOORBELLS);

int skiff_doorbell_reserve(struct skiff_qp *qp)
{
	struct skiff_context *context = qp->context;
	int slot = skiff_table_reserve(&context->qps, 0, SKIFF_DOORBELLS - 1), slots;

	if (slot < 0)
		return slot;
	qp->doorbell = slot % SKIFF_BELL_LINES * SKIFF_BELLS_PER_LINE + slot / SKIFF_BELL_LINES;

	slots = atomic_read(&context->slots);
	while (slots <= slot && !atomic_try_cmpxchg(&context->slots, &slots, slot + 1))
		;
	return 0;
}

/* A scan takes the first word of every line, then the second, for as far as slots are in use. */
static u32 words_in_use(const struct skiff_context *context)
{
	u32 slots = atomic_read(&context->slots);

	if (slots <= SKIFF_BELL_LINES)
		return slots;
	return DIV_ROUND_UP(slots, SKIFF_BELL_LINES * 32) * SKIFF_BELL_LINES;
}

/* Finds the first rung bell at or after @position in the scan, and moves @position past it. */
static bool find_rung(const struct skiff_context *context, u32 *position, u32 *doorbell)
{
	u32 words = words_in_use(context), mask = ~0U << *position % 32;

	for (u32 step = *position / 32; step < words; step++, mask = ~0U) {
		u32 word = step % SKIFF_BELL_LINES * WORDS_PER_LINE + step / SKIFF_BELL_LINES;
		u32 rung = READ_ONCE(context->page->bells[word]) & mask;

		if (rung) {
			*doorbell = word * 32 + __ffs(rung);
			*position = step * 32 + __ffs(rung) + 1;
			return true;
		}
	}
	return false;
}

/* Returns the cost. A process can ring a bell that has no QP. */
static int serve(struct skiff_context *context, u32 doorbell)
{
	struct skiff_qp *qp = skiff_doorbell_qp(context, doorbell);

	if (qp)
		return SKIFF_SPAN_COST + skiff_qp_run(qp);
	skiff_doorbell_answer(context, doorbell);
	return SKIFF_SPAN_COST;
}

/* Goes once round the bells, or as far as one turn's budget lasts. The next call goes on there. */
enum skiff_served skiff_doorbells_serve_turn(struct skiff_context *context)
{
	u32 start = READ_ONCE(context->next_bell), position = start, doorbell;
	bool wrapped = !start;
	int spent = 0;

	while (spent < SKIFF_TURN_BUDGET) {
		if (find_rung(context, &position, &doorbell)) {
			spent += serve(context, doorbell);
		} else if (!wrapped) {
			wrapped = true;
			position = 0;
		} else {
			if (start)
				WRITE_ONCE(context->next_bell, 0);
			return spent ? SKIFF_SERVED_ALL : SKIFF_SERVED_NOTHING;
		}
	}
	WRITE_ONCE(context->next_bell, position);
	return SKIFF_SERVED_SOME;
}

bool skiff_doorbells_serve_next(struct skiff_context *context, u32 *position)
{
	u32 doorbell;

	return find_rung(context, position, &doorbell) && serve(context, doorbell);
}

void skiff_doorbells_serve(struct skiff_context *context)
{
	u32 position = 0;
	bool more = context;

	while (more) {
		skiff_hold_begin();
		more = skiff_doorbells_serve_next(context, &position);
		skiff_hold_end();
		cond_resched();
	}
}
