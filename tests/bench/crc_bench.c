// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Times the module's CRC routines beside ISA-L and libdeflate, and prints a Markdown table. Rounds
 * are short and interleaved, and each contender's best one counts, so a busy host matters little.
 */
#include <isa-l/crc.h>
#include <libdeflate.h>
#include <time.h>

#include "crc/crc.h"
#include "crc/routine.h"

#define ROUNDS 2000
#define TRAIN_BYTES 65536
#define TRAINS 4
#define PACKET_OVERHEAD 16 /* a BTH and an ICRC lie between payloads */
#define TARGET 0.85
#define SIZES 2
#define LIBRARIES 2

static const size_t sizes[SIZES] = { 1024, 4096 };

struct contender {
	const char *name;
	const char *work;
	const struct skiff_crc_routine *routine;
	u32 (*run)(u8 *to, const u8 *from, size_t length);
	u64 best[SIZES]; /* nanoseconds a round */
};

static struct contender contenders[LIBRARIES + 2 * SKIFF_CRC_ROUTINES];
static int count;
static struct skiff_crc section;
static _Alignas(64) u8 source[TRAIN_BYTES], train[2 * TRAIN_BYTES];

static u32 run_isal(u8 *to, const u8 *from, size_t length)
{
	(void)to;
	return crc32_gzip_refl(0, from, length);
}

static u32 run_libdeflate(u8 *to, const u8 *from, size_t length)
{
	(void)to;
	return libdeflate_crc32(0, from, length);
}

static u32 run_update(u8 *to, const u8 *from, size_t length)
{
	(void)to;
	return ~skiff_crc_update(&section, ~0U, from, length);
}

static u32 run_copy(u8 *to, const u8 *from, size_t length)
{
	return ~skiff_crc_copy(&section, ~0U, to, from, length);
}

static void enter(const char *name, const char *work, const struct skiff_crc_routine *routine,
		  u32 (*run)(u8 *, const u8 *, size_t))
{
	contenders[count++] = (struct contender){ name, work, routine, run, { U64_MAX, U64_MAX } };
}

/* Returns the sum of the packets' CRCs. Payloads land where they would in a train: unaligned. */
static u32 run_train(const struct contender *contender, size_t size)
{
	u8 *to = train + 12;
	u32 sum = 0;

	for (size_t offset = 0; offset < TRAIN_BYTES; offset += size) {
		sum += contender->run(to, source + offset, size);
		to += size + PACKET_OVERHEAD;
	}
	skiff_crc_close(&section);
	return sum;
}

static u64 now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void time_round(struct contender *contender, int size, u32 expected)
{
	u64 start;

	skiff_crc_use(contender->routine);
	start = now_ns();
	for (int i = 0; i < TRAINS; i++) {
		if (run_train(contender, sizes[size]) != expected) {
			fprintf(stderr, "crc-bench: %s disagrees with ISA-L\n", contender->name);
			exit(1);
		}
	}
	contender->best[size] = min(contender->best[size], now_ns() - start);
}

static double ratio(const struct contender *contender, int size)
{
	return (double)min(contenders[0].best[size], contenders[1].best[size]) /
	       contender->best[size];
}

static void print_table(void)
{
	puts("| Routine | Work | 1 KiB, GB/s | 1 KiB, ratio | 4 KiB, GB/s | 4 KiB, ratio |");
	puts("|---|---|--:|--:|--:|--:|");
	for (const struct contender *row = contenders; row < contenders + count; row++) {
		printf("| %s | %s |", row->name, row->work);
		for (int size = 0; size < SIZES; size++)
			printf(" %.1f | %.2f |", (double)TRAINS * TRAIN_BYTES / row->best[size],
			       ratio(row, size));
		putchar('\n');
	}
	puts("\nRatios are speeds relative to the faster library's CRC alone.");
}

static void print_verdict(void)
{
	for (const struct contender *row = contenders; row < contenders + count; row++) {
		if (row->run != run_copy || strcmp(row->name, crc_parameter))
			continue;
		printf("The module picks %s here. Fused, it %s the target of %.2f.\n", row->name,
		       ratio(row, 0) >= TARGET && ratio(row, 1) >= TARGET ? "meets" : "misses",
		       TARGET);
		return;
	}
	puts("The module picks the kernel's own CRC here, which this program cannot time.");
}

int main(void)
{
	if (skiff_crc_init())
		return 1;
	for (size_t i = 0; i < TRAIN_BYTES; i++)
		source[i] = random();
	enter("ISA-L", "CRC", NULL, run_isal);
	enter("libdeflate", "CRC", NULL, run_libdeflate);
	for (int i = 0; i < SKIFF_CRC_ROUTINES; i++) {
		const struct skiff_crc_routine *routine = &skiff_crc_routines[i];

		if (routine->usable()) {
			enter(routine->name, "CRC", routine, run_update);
			enter(routine->name, "CRC and copy", routine, run_copy);
		}
	}

	for (int size = 0; size < SIZES; size++) {
		u32 expected = run_train(&contenders[0], sizes[size]);

		for (int round = 0; round < ROUNDS; round++)
			for (int i = 0; i < count; i++)
				time_round(&contenders[i], size, expected);
	}
	print_table();
	print_verdict();
	return 0;
}
