// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks kernel/crc against a bitwise CRC, through the interface that the module uses. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"
#include "crc/crc.h"
#include "crc/routine.h"

#define EVERY_LENGTH (4096 + 528)
#define ALIGNMENTS 64
#define MARGIN 64
#define FILLER 0xa5

/* AREA bytes between two inaccessible pages. */
static u8 *target;

static u32 reference(u32 crc, const u8 *data, size_t length)
{
	return bitwise_crc(0x04c11db7, crc, data, length);
}

static int load(const char *routine)
{
	memcpy(crc_parameter, routine, strlen(routine) + 1);
	return skiff_crc_init();
}

/* With the FPU already claimed, short inputs reach the vector routine too. */
static void open_claimed(struct skiff_crc *section)
{
	*section = (struct skiff_crc){};
	skiff_crc_update(section, 0, source, SKIFF_CRC_CLAIM_MIN);
}

static bool untouched(const u8 *from, const u8 *to)
{
	while (from < to)
		if (*from++ != FILLER)
			return false;
	return true;
}

static void check(size_t from, size_t to, size_t length, u32 seed, u32 expected)
{
	u8 *low = target + to - min(to, MARGIN), *high = target + min(to + length + MARGIN, AREA);
	struct skiff_crc section;

	if (this_failed)
		return;
	memset(low, FILLER, high - low);
	open_claimed(&section);
	EXPECT(skiff_crc_update(&section, seed, source + from, length) == expected);
	EXPECT(skiff_crc_copy(&section, seed, target + to, source + from, length) == expected);
	skiff_crc_close(&section);
	EXPECT(!memcmp(target + to, source + from, length));
	EXPECT(untouched(low, target + to) && untouched(target + to + length, high));
	if (this_failed)
		printf("# %zu bytes from offset %zu to offset %zu\n", length, from, to);
}

/* The target's alignment moves with the length, so every pair of alignments occurs. */
static void test_lengths_and_alignments(void)
{
	for (size_t from = 0; from < ALIGNMENTS; from++) {
		u32 seed = from * 0x9e3779b9, expected = seed;

		for (size_t length = 0; length <= EVERY_LENGTH; length++) {
			check(from, (from + length + length / ALIGNMENTS) % ALIGNMENTS, length,
			      seed, expected);
			expected = reference(expected, source + from + length, 1);
		}
	}
}

static void test_guard_pages(void)
{
	for (size_t length = 0; length <= EVERY_LENGTH; length++) {
		size_t last = AREA - length;

		check(0, last, length, ~0U, reference(~0U, source, length));
		check(last, 0, length, ~0U, reference(~0U, source + last, length));
	}
}

static void test_long_inputs(void)
{
	static const size_t lengths[] = { 9000, 65535, 65536, 65537, 1000003, AREA };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t last = AREA - lengths[i];

		check(last, last / 2, lengths[i], i, reference(i, source + last, lengths[i]));
	}
}

static void test_pieces(void)
{
	u32 crc, expected = reference(~0U, source, 28 + 1024);
	struct skiff_crc section = {};

	for (size_t cut = 0; cut <= 1024; cut++) {
		crc = skiff_crc_update(&section, ~0U, source, 28);
		crc = skiff_crc_copy(&section, crc, target, source + 28, cut);
		crc = skiff_crc_copy(&section, crc, target + cut, source + 28 + cut, 1024 - cut);
		skiff_crc_close(&section);
		EXPECT(crc == expected);
	}
}

#define CHANGING_BYTES 640
static u8 changing[CHANGING_BYTES];
static atomic_bool keep_changing;
static atomic_uint changes;

static void *change_source(void *unused)
{
	while (keep_changing)
		memset(changing, ++changes, sizeof(changing));
	return unused;
}

/* Scheduling decides only how hard this tries: a sound routine passes under any. */
static void test_changing_source(void)
{
	unsigned int first = changes;
	struct skiff_crc section;
	pthread_t thread;

	keep_changing = true;
	if (!EXPECT(!pthread_create(&thread, NULL, change_source, NULL)))
		return;
	open_claimed(&section);
	for (size_t i = 0; i < 200000 || changes - first < 200000; i++) {
		size_t length = i % CHANGING_BYTES;
		u32 crc = skiff_crc_copy(&section, 1, target, changing, length);

		EXPECT(crc == skiff_crc_update(&section, 1, target, length));
	}
	skiff_crc_close(&section);
	keep_changing = false;
	pthread_join(thread, NULL);
}

static void test_fpu_sections(void)
{
	struct skiff_crc section = {};

	fake = (struct fake_kernel){};
	skiff_crc_update(&section, 0, source, 76);
	skiff_crc_copy(&section, 0, target, source, 8);
	skiff_crc_close(&section);
	EXPECT(fake.fpu_sections == 0);

	for (unsigned int train = 1; train <= 2; train++) {
		fake.plain_bytes = 0;
		skiff_crc_copy(&section, 0, target, source, 1024);
		skiff_crc_update(&section, 0, source, 12);
		skiff_crc_update(&section, 0, source, 1024);
		EXPECT(fake.fpu_held && fake.fpu_sections == train && !fake.plain_bytes);
		skiff_crc_close(&section);
		EXPECT(!fake.fpu_held);
	}
}

static void test_without_fpu(void)
{
	fake = (struct fake_kernel){ .fpu_forbidden = true };
	check(1, 2, 4096, 3, reference(3, source + 1, 4096));
	EXPECT(!fake.fpu_sections && fake.plain_bytes >= 2 * 4096);
	fake.fpu_forbidden = false;
}

static void test_routine(const char *name, bool vector)
{
	EXPECT(!load(name));
	test_lengths_and_alignments();
	report(name, "is right at every length and alignment");
	test_guard_pages();
	report(name, "stays inside its buffers");
	test_long_inputs();
	report(name, "is right on long inputs");
	test_pieces();
	report(name, "is right on a packet in pieces");
	test_changing_source();
	report(name, "sums what it stored while the source changes");
	if (!vector)
		return;
	test_fpu_sections();
	report(name, "claims the FPU once a train, and not for a small packet");
	test_without_fpu();
	report(name, "falls back where the FPU is unusable");
}

/* Loading with "auto" must choose @wanted and say so. Only a vector routine may use the FPU. */
static void expect_choice(const char *wanted)
{
	EXPECT(!load("auto") && !strcmp(crc_parameter, wanted) && strstr(fake.log, wanted));
	EXPECT(!fake.fpu_sections && !fake.plain_bytes);
	check(0, 0, 4096, 0, reference(0, source, 4096));
	EXPECT(!fake.fpu_sections == !strcmp(wanted, "kernel"));
}

static void test_choice(const char *widest)
{
	fake = (struct fake_kernel){};
	expect_choice(widest);
	report("loading", "picks the widest routine without running any, and logs it");

	fake = (struct fake_kernel){};
	EXPECT(!load("kernel") && !strcmp(crc_parameter, "kernel"));
	check(0, 0, 4096, 0, reference(0, source, 4096));
	EXPECT(!fake.fpu_sections);
	report("loading", "uses no vectors when it is told not to");

	EXPECT(load("abacus") == -EINVAL && strstr(fake.log, "abacus"));
	report("loading", "refuses an unknown routine by name");
}

/* @usable is how many of the vector routines this CPU runs with no feature hidden. */
static void test_missing_features(size_t usable)
{
	static const char *const names[] = { "kernel", "pclmul", "pclmul-avx", "vpclmul-256" };
	/* Each feature, and the widest of those routines that does without it. */
	static const struct {
		const char *feature;
		size_t widest;
	} lacks[] = {
		{ "pclmul", 0 }, { "ssse3", 0 }, { "sse4.1", 0 },     { "avx", 1 },
		{ "xstate", 1 }, { "avx2", 2 },	 { "vpclmulqdq", 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lacks); i++) {
		fake = (struct fake_kernel){ .hidden_feature = lacks[i].feature };
		for (size_t wider = lacks[i].widest + 1; wider < ARRAY_SIZE(names); wider++)
			EXPECT(load(names[wider]) == (SKIFF_CRC_ROUTINES ? -EOPNOTSUPP : -EINVAL));
		expect_choice(names[min(lacks[i].widest, usable)]);
	}
	report("loading", "refuses a routine that the CPU lacks, and picks the widest that it has");
}

int main(void)
{
	const char *widest = "kernel";
	size_t usable = 0;

	setlinebuf(stdout);
	make_source();
	target = map_guarded();
	EXPECT(~reference(~0U, (const u8 *)"123456789", 9) == 0xcbf43926);
	report("the reference", "gives CRC-32's check value");

	test_routine("kernel", false);
	for (int i = 0; i < SKIFF_CRC_ROUTINES; i++) {
		if (!skiff_crc_routines[i].usable()) {
			printf("# this CPU cannot run %s\n", skiff_crc_routines[i].name);
			continue;
		}
		widest = skiff_crc_routines[i].name;
		usable++;
		test_routine(widest, true);
	}
	test_choice(widest);
	test_missing_features(usable);
	test_crc32c();
	return any_failed;
}
