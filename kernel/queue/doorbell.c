// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A context's doorbell page: numbers its bells, finds those that are rung, and sets its flags. */
#include "queue/doorbell.h"

#define WORDS_PER_LINE (SKIFF_BELLS_PER_LINE / 32)

static_assert(SKIFF_MAX_QP <= SKIFF_DOORBELLS);

int skiff_doorbells_create(struct skiff_context *context)
{
	skiff_table_init(&context->qps);
	return skiff_shared_alloc(&context->memory, sizeof(struct skiff_doorbell_page));
}

/* Gives the QP the lowest free slot. The context's count of slots only ever grows. */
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
bool skiff_doorbell_find(const struct skiff_context *context, u32 *position, u32 *doorbell)
{
	u32 words = words_in_use(context), mask = ~0U << *position % 32;

	for (u32 step = *position / 32; step < words; step++, mask = ~0U) {
		u32 word = step % SKIFF_BELL_LINES * WORDS_PER_LINE + step / SKIFF_BELL_LINES;
		u32 rung = READ_ONCE(skiff_doorbell_page(context)->bells[word]) & mask;

		if (rung) {
			*doorbell = word * 32 + __ffs(rung);
			*position = step * 32 + __ffs(rung) + 1;
			return true;
		}
	}
	return false;
}

/* Says whether an engine thread will see a rung bell, so that the process need not kick. */
void skiff_doorbells_set_polled(struct skiff_context *context, bool polled)
{
	WRITE_ONCE(context->polled, polled);
	WRITE_ONCE(skiff_doorbell_page(context)->polled, polled);
}

/* Says whether a process that finds a CQ empty should do the work that waits for the worker. */
void skiff_doorbells_ask_for_help(struct skiff_context *context, bool wanted)
{
	WRITE_ONCE(skiff_doorbell_page(context)->work_waiting, wanted);
}

/* Tells the process that its device is gone, so that its later calls fail. */
void skiff_doorbells_set_dead(struct skiff_context *context)
{
	/*
	 * A process that sees this also sees the flushed work. Pairs with the provider's acquire.
	 */
	smp_store_release(&skiff_doorbell_page(context)->dead, 1);
}
