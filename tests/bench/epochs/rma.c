// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* libskiff-rma's side of the comparison. */
#include <err.h>
#include <string.h>

#include <skiff-rma.h>

#include "epochs.h"

static struct skiff_rma_window *window;
static struct skiff_rma *rma;

static void must(int error)
{
	if (error)
		errx(1, "libskiff-rma failed: %s", strerror(error));
}

int start(struct memory **memory)
{
	static struct memory mine;

	*memory = &mine;
	must(skiff_rma_open(NULL, 0, &rma));
	must(skiff_rma_window_create(rma, &mine, sizeof(mine), 0, &window));
	return skiff_rma_rank(rma);
}

void stop(void)
{
	must(skiff_rma_window_destroy(window));
	must(skiff_rma_close(rma));
}

void barrier(void)
{
	must(skiff_rma_barrier(rma));
}

uint32_t locked_fetch_add(uint32_t amount)
{
	uint32_t old;

	must(skiff_rma_lock(window, 1, SKIFF_RMA_EXCLUSIVE));
	must(skiff_rma_fetch_op(window, 1, offsetof(struct memory, count), SKIFFDV_ATOMIC_SUM,
				SKIFFDV_UINT32, 1, &amount, &old));
	must(skiff_rma_unlock(window, 1));
	return old;
}

void put_word(const uint64_t *word)
{
	must(skiff_rma_put(window, 1, offsetof(struct memory, word), word, sizeof(*word)));
}

void fence(void)
{
	must(skiff_rma_fence(window, 0));
}

/* It pays for all its waiting. */
double idle_time(void)
{
	return 0;
}
