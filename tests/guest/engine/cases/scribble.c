// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A short run of the scribbler, with fixed seeds. The storms run it for as long as is wanted. */
#include "support.h"

#define ROUNDS 12

static void while_posting(void)
{
	struct end *bystander = pair(IBV_QPT_RC);
	struct request errand = sized(bystander, IBV_WR_SEND, 24);
	struct side *side = new_side();
	struct slice arena = scribble_arena(side);

	for (int round = 0; round < ROUNDS; round++) {
		step("round %d", round);
		scribble_while_posting(side, arena, round);
		repeat(bystander, &errand, 1);
	}
	scribble_check_arena(arena);
}

static const struct test_case cases[] = {
	CASE(while_posting, CLASSIC),
};

TOPIC(scribble, cases)
