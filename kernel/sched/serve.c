// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Runs the QPs of a context whose doorbells have been rung. */

#include "sched/sched.h"

/* Runs one QP and returns the cost. A process can ring a bell that has no QP. */
static int serve(struct skiff_context *context, u32 doorbell)
{
	struct skiff_qp *qp = skiff_doorbell_qp(context, doorbell);

	if (qp)
		return SKIFF_SPAN_COST + skiff_qp_run(qp);
	skiff_doorbell_answer(context, doorbell);
	return SKIFF_SPAN_COST;
}

/* Goes once round the bells, or as far as one budget lasts. The next call starts there. */
enum skiff_served skiff_doorbells_serve_some(struct skiff_context *context)
{
	u32 start = READ_ONCE(context->next_bell), position = start, doorbell;
	bool wrapped = !start;
	int spent = 0;

	skiff_assert_read_locked();
	while (spent < SKIFF_RUN_BUDGET) {
		if (skiff_doorbell_find(context, &position, &doorbell)) {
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

/*
 * Runs each QP whose bell is rung once, in a read-side section of its own. The context is read from
 * @pointer anew in each section, and the walk ends if it has become NULL.
 */
void skiff_doorbells_serve_all(struct skiff_context *const *pointer)
{
	u32 position = 0, doorbell;
	bool more;

	do {
		struct skiff_context *context;

		skiff_read_lock();
		context = READ_ONCE(*pointer);
		more = context && skiff_doorbell_find(context, &position, &doorbell);
		if (more)
			serve(context, doorbell);
		skiff_read_unlock();
		cond_resched();
	} while (more);
}

/*
 * A process may put off its kick, so a verb that destroys or changes an object calls this first to
 * let earlier posts take effect. @context is NULL for a kernel client, which has no doorbells.
 */
void skiff_doorbells_serve(struct skiff_context *context)
{
	if (context)
		skiff_doorbells_serve_all(&context);
}
