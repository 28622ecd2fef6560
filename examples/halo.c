// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Heat spreads round a ring of cells, of which each rank has a stretch. Before each step a rank
 * puts its edges into its neighbours' halos, in an epoch that involves nobody else.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <skiff-rma.h>

#define CELLS 4
#define STEPS 50
#define must(call) check(call, #call)

/* The first and the last are the halo. */
static double cells[CELLS + 2];

static void check(int error, const char *call)
{
	if (error)
		errx(1, "%s: %s", call, strerror(error));
}

static void exchange(struct skiff_rma_window *window, int left, int right)
{
	int neighbours[] = { left, right }, count = left == right ? 1 : 2;
	size_t cell = sizeof(*cells);

	must(skiff_rma_post(window, neighbours, count));
	must(skiff_rma_start(window, neighbours, count));
	must(skiff_rma_put(window, left, (CELLS + 1) * cell, &cells[1], cell));
	must(skiff_rma_put(window, right, 0, &cells[CELLS], cell));
	must(skiff_rma_complete(window));
	must(skiff_rma_wait(window));
}

static void diffuse(void)
{
	double next[CELLS];

	for (int i = 0; i < CELLS; i++)
		next[i] = (cells[i] + 2 * cells[i + 1] + cells[i + 2]) / 4;
	memcpy(&cells[1], next, sizeof(next));
}

int main(void)
{
	struct skiff_rma_window *window;
	struct skiff_rma *rma;
	int rank, ranks;

	must(skiff_rma_open(NULL, 0, &rma));
	rank = skiff_rma_rank(rma);
	ranks = skiff_rma_ranks(rma);
	cells[1] = rank ? 0 : 1000;
	must(skiff_rma_window_create(rma, cells, sizeof(cells), 0, &window));
	for (int step = 0; step < STEPS; step++) {
		exchange(window, (rank + ranks - 1) % ranks, (rank + 1) % ranks);
		diffuse();
	}
	printf("rank %d: %.4f %.4f %.4f %.4f\n", rank, cells[1], cells[2], cells[3], cells[4]);
	must(skiff_rma_window_destroy(window));
	must(skiff_rma_close(rma));
	return 0;
}
