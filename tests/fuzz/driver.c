// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What libFuzzer calls. Mutations keep a script's steps whole. */

#include <stdio.h>
#include <stdlib.h>

#include "driver.h"
#include "stage.h"

void fail(const char *file, int line, const char *what, u64 got, u64 wanted)
{
	fprintf(stderr, "%s:%d, at %llu ns: %s is %llu, not %llu\n", file, line, world.now, what,
		got, wanted);
	abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	stage_init();
	return 0;
}

static u32 whole_steps(size_t size)
{
	return min(size / sizeof(struct step), MAX_SCRIPT_STEPS);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (whole_steps(size))
		stage_play((const struct step *)data, whole_steps(size));
	return 0;
}

/* How much of a step means something. Most lists have one entry. */
static size_t live_bytes(const struct step *step, bool first)
{
	static const size_t sizes[STEP_KINDS] = {
		[STEP_SEND] = sizeof(struct skiff_send_wqe) + sizeof(struct skiff_sge),
		[STEP_RECV] = sizeof(struct skiff_recv_wqe) + sizeof(struct skiff_sge),
		[STEP_WAIT] = sizeof(step->wait_us),
		[STEP_CHANGE] = sizeof(step->change),
		[STEP_INDEX] = sizeof(step->index),
		[STEP_PACKET] = sizeof(step->packet),
		[STEP_GREETING] = sizeof(step->greeting),
	};

	if (chance(10))
		return sizeof(*step);
	return offsetof(struct step, setup) +
	       (first ? sizeof(step->setup) : sizes[step->kind % STEP_KINDS]);
}

/* A window of a few bytes, so that libFuzzer's insertions do not shift every later field. */
static void mutate_step(struct step *step, bool first)
{
	size_t live = live_bytes(step, first), start = below(live);
	size_t length = 1U << below(5);

	start -= start % min(length, 8);
	length = min(length, sizeof(*step) - start);
	if (chance(10))
		memset((u8 *)step + start, 0, length);
	else
		LLVMFuzzerMutate((u8 *)step + start, length, length);
}

size_t LLVMFuzzerCustomMutator(u8 *data, size_t size, size_t max_size, unsigned int seed)
{
	struct step *steps = (struct step *)data;
	u32 count = whole_steps(size), at;

	if (!count)
		return LLVMFuzzerMutate(data, size, max_size);
	world.random = seed;
	at = below(count);
	if (at && chance(8)) {
		memmove(steps + at, steps + at + 1, (--count - at) * sizeof(*steps));
	} else if (count < whole_steps(max_size) && chance(15)) {
		struct step added = steps[below(count)];

		if (chance(40))
			added = (struct step){ below(STEP_KINDS), below(2), .change = below(256) };
		memmove(steps + at + 2, steps + at + 1, (count++ - at - 1) * sizeof(*steps));
		steps[at + 1] = added;
	} else {
		mutate_step(steps + at, !at);
	}
	return count * sizeof(*steps);
}

/* The start of one script, and the end of another. */
size_t LLVMFuzzerCustomCrossOver(const u8 *first, size_t first_size, const u8 *second,
				 size_t second_size, u8 *out, size_t max_size, unsigned int seed)
{
	size_t head, skipped, tail;

	if (!whole_steps(first_size) || !whole_steps(second_size) || max_size < first_size)
		return 0;
	world.random = seed;
	head = (1 + below(whole_steps(first_size))) * sizeof(struct step);
	skipped = (1 + below(whole_steps(second_size))) * sizeof(struct step);
	tail = min(second_size - skipped, max_size - head);
	memcpy(out, first, head);
	memcpy(out + head, second + skipped, tail);
	return head + tail;
}
