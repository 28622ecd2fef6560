// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Puts, gets and atomics. */

#include "cases.h"

#define HALF (WINDOW_BYTES / 2)
#define ELEMENTS 700

static unsigned char *const bytes = (unsigned char *)words;

static unsigned char pattern(int owner, size_t size, size_t at)
{
	return 1 + (owner * 31 + size + at * 7 + at / 251) % 255;
}

static void expect_pattern(const unsigned char *buffer, int owner, size_t size)
{
	for (size_t at = 0; at < size; at++)
		if (buffer[at] != pattern(owner, size, at))
			EXPECT(at, size);
	EXPECT(buffer[size], 0);
}

static void transfer(unsigned char *buffer, size_t size)
{
	memset(bytes, 0, size + 4);
	for (size_t at = 0; at < size; at++)
		buffer[at] = pattern(rank, size, at);
	OK(skiff_rma_fence(window, 0));
	OK(skiff_rma_put(window, right, 3, buffer, size));
	OK(skiff_rma_fence(window, 0));
	expect_pattern(bytes + 3, left, size);
	memset(buffer, 0, size + 1);
	OK(skiff_rma_get(window, right, 3, buffer, size));
	OK(skiff_rma_fence(window, SKIFF_RMA_FENCE_LAST));
	expect_pattern(buffer, rank, size);
}

static void transfers(void)
{
	static const size_t sizes[] = { 0, 1, 4097, 65536, 100001 };
	static unsigned char unregistered[HALF];

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		transfer(unregistered, sizes[i]);
		transfer(bytes + HALF, sizes[i]);
	}
}

static void long_runs(void)
{
	static uint64_t got[ELEMENTS];

	OK(skiff_rma_lock_all(window));
	for (int i = 0; i < ELEMENTS; i++)
		OK(put_word(right, i, i + 1));
	OK(skiff_rma_flush(window, right));
	for (int i = 0; i < ELEMENTS; i++)
		OK(skiff_rma_get(window, right, i * sizeof(*got), &got[i], sizeof(*got)));
	OK(skiff_rma_flush_all(window));
	for (int i = 0; i < ELEMENTS; i++)
		EXPECT(got[i], i + 1);
	OK(skiff_rma_unlock_all(window));
}

/* The vectors are many requests long. */
static void vector_atomics(void)
{
	static int32_t operands[ELEMENTS], compares[ELEMENTS], old[ELEMENTS], now[ELEMENTS];
	static double addends[ELEMENTS];
	const double *sums = (double *)(bytes + HALF);

	for (int i = 0; i < ELEMENTS; i++) {
		addends[i] = i + rank / 4.0;
		operands[i] = -i;
		compares[i] = i % 2 ? -i : 1;
	}
	OK(skiff_rma_fence(window, 0));
	OK(skiff_rma_accumulate(window, 0, HALF, SKIFFDV_ATOMIC_SUM, SKIFFDV_DOUBLE, ELEMENTS,
				addends));
	OK(skiff_rma_accumulate(window, right, 0, SKIFFDV_ATOMIC_MIN, SKIFFDV_INT32, ELEMENTS,
				operands));
	OK(skiff_rma_flush(window, right));
	for (int i = 0; i < ELEMENTS; i++)
		operands[i] = 3 * i;
	OK(skiff_rma_compare_swap(window, right, 0, SKIFFDV_ATOMIC_CSWAP, SKIFFDV_INT32, ELEMENTS,
				  operands, compares, old));
	OK(skiff_rma_fetch_op(window, right, 0, SKIFFDV_ATOMIC_READ, SKIFFDV_INT32, ELEMENTS, NULL,
			      now));
	OK(skiff_rma_fence(window, 0));
	for (int i = 0; i < ELEMENTS; i++) {
		EXPECT(old[i], -i);
		EXPECT(now[i], i % 2 ? 3 * i : -i);
		EXPECT(sums[i] == (rank ? 0 : 3 * i + 0.75), true);
	}
}

static void tickets(void)
{
	uint16_t one = 1, drawn[50], *counts = (uint16_t *)words;

	OK(skiff_rma_fence(window, 0));
	for (int i = 0; i < 50; i++)
		OK(skiff_rma_fetch_op(window, 0, 0, SKIFFDV_ATOMIC_SUM, SKIFFDV_UINT16, 1, &one,
				      &drawn[i]));
	OK(skiff_rma_flush(window, 0));
	for (int i = 0; i < 50; i++)
		OK(skiff_rma_accumulate(window, 1, drawn[i] * sizeof(one), SKIFFDV_ATOMIC_SUM,
					SKIFFDV_UINT16, 1, &one));
	OK(skiff_rma_fence(window, 0));
	for (int i = 0; rank == 1 && i <= 50 * ranks; i++)
		EXPECT(counts[i], i < 50 * ranks);
}

static void refusals(void)
{
	const enum skiffdv_atomic_op sum = SKIFFDV_ATOMIC_SUM, swap = SKIFFDV_ATOMIC_CSWAP;
	const enum skiffdv_atomic_type type = SKIFFDV_UINT64;
	uint64_t word[2] = { 1, 1 };

	OK(skiff_rma_fence(window, 0));
	EXPECT(put_word(-1, 0, 1), EINVAL);
	EXPECT(put_word(ranks, 0, 1), EINVAL);
	EXPECT(skiff_rma_flush(window, ranks), EINVAL);
	EXPECT(skiff_rma_put(window, right, 0, NULL, 1), EINVAL);
	EXPECT(skiff_rma_get(window, right, 0, NULL, 1), EINVAL);
	EXPECT(skiff_rma_put(window, right, WINDOW_BYTES - 7, word, 8), ERANGE);
	EXPECT(skiff_rma_get(window, right, SIZE_MAX, word, 2), ERANGE);
	EXPECT(skiff_rma_accumulate(window, right, WINDOW_BYTES - 8, sum, type, 2, word), ERANGE);
	EXPECT(skiff_rma_accumulate(window, right, 0, sum, type, SIZE_MAX / 8 + 2, word), ERANGE);
	EXPECT(skiff_rma_accumulate(window, right, 4, sum, type, 1, word), EINVAL);
	EXPECT(skiff_rma_accumulate(window, right, 0, sum, type, 1, NULL), EINVAL);
	EXPECT(skiff_rma_accumulate(window, right, 0, swap, type, 1, word), EINVAL);
	EXPECT(skiff_rma_accumulate(window, right, 0, SKIFFDV_ATOMIC_READ, type, 1, word), EINVAL);
	EXPECT(skiff_rma_accumulate(window, right, 0, SKIFFDV_ATOMIC_BOR, SKIFFDV_DOUBLE, 1, word),
	       EOPNOTSUPP);
	EXPECT(skiff_rma_fetch_op(window, right, 0, swap, type, 1, word, word), EINVAL);
	EXPECT(skiff_rma_fetch_op(window, right, 0, sum, type, 1, word, NULL), EINVAL);
	EXPECT(skiff_rma_compare_swap(window, right, 0, sum, type, 1, word, word, word), EINVAL);
	EXPECT(skiff_rma_compare_swap(window, right, 0, swap, type, 1, word, NULL, word), EINVAL);
	OK(skiff_rma_put(window, right, WINDOW_BYTES - 8, word, 8));
	OK(skiff_rma_fence(window, 0));
	EXPECT(words[0] | words[1], 0);
	EXPECT(words[WINDOW_BYTES / 8 - 1], 1);
}

const struct rma_case access_cases[] = {
	{ "puts and gets, from any memory", transfers, .ranks = 3 },
	{ "more requests than a queue holds", long_runs, .ranks = 3 },
	{ "accumulate, fetch and compare-swap on vectors", vector_atomics, .ranks = 3 },
	{ "no two ranks fetch the same ticket", tickets, .ranks = 4 },
	{ "a refused access changes nothing", refusals, .ranks = 3 },
	{},
};
