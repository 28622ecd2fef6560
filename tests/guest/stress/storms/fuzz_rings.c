// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Scribbles on rings while posting to them: on each carrier, with and without an engine thread. */
#include "storm.h"

#define VICTIMS 10

unsigned int fuzz_rings_round(unsigned int number)
{
	bool engine = number & 1, direct = !(number & 2);
	void *mark = allocate(1);
	unsigned int posts = 0;
	struct side *side;
	struct slice arena;

	configure(direct, engine);
	side = new_side();
	arena = scribble_arena(side);
	for (int i = 0; i < VICTIMS; i++)
		posts += scribble_while_posting(side, arena, random_bits());
	scribble_check_arena(arena);
	configure(true, false);
	release_down_to(mark);
	return posts;
}
