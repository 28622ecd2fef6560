// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The start and the end of one run, for the simulator and the fuzzers alike. */

#include "sim.h"

/* A small quarantine keeps the heap warm, and a leak check would need ptrace. */
const char *__asan_default_options(void)
{
	return "quarantine_size_mb=4:detect_leaks=0:malloc_context_size=2";
}

void compare(const char *file, int line, const char *what, u64 got, u64 wanted)
{
	if (got != wanted)
		fail(file, line, what, got, wanted);
}

void world_begin(u64 seed)
{
	world = (struct world){
		.now = 1, .random = seed, .budget = SKIFF_TURN_BUDGET, .link.max_train = 64
	};
}

void world_end(void)
{
	for (u32 i = 0; i < world.qp_count; i++) {
		link_forget(world.qps[i]->transport.scope.qpn);
		skiff_transport_drop_early(&world.qps[i]->transport);
	}
	check_equal(world.borrowed, 0);
	memory_release();
	world.qp_count = 0;
}
