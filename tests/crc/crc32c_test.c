// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks the CRC-32C of native frames against a bitwise one, through the module's interface. */
#include "check.h"
#include "crc/crc32c.h"

/* A little more than the largest frame. */
#define EVERY_LENGTH (9216 + 64)
#define ALIGNMENTS 64
#define MAX_BUFFERS 10

static u32 reference(u32 crc, const u8 *data, size_t length)
{
	return bitwise_crc(0x1edc6f41, crc, data, length);
}

static void check(size_t from, size_t length, u32 seed, u32 expected)
{
	if (!this_failed && !EXPECT(skiff_crc32c(seed, source + from, length) == expected))
		printf("# %zu bytes from offset %zu\n", length, from);
}

static void test_lengths(size_t alignments)
{
	for (size_t from = 0; from < alignments; from++) {
		u32 seed = ~(from * 0x9e3779b9), expected = seed;

		for (size_t length = 0; length <= EVERY_LENGTH; length++) {
			check(from, length, seed, expected);
			expected = reference(expected, source + from + length, 1);
		}
	}
}

/*
 * The pieces of each input end at the guard page, and test_lengths() has started at the other. A
 * frame that lies in several pages is summed in this way.
 */
static void test_pieces(void)
{
	const u8 *start = source + AREA - EVERY_LENGTH;
	u32 expected = reference(~0U, start, EVERY_LENGTH), crc = ~0U;

	for (size_t cut = 0; cut < EVERY_LENGTH; cut++) {
		check(AREA - EVERY_LENGTH + cut, EVERY_LENGTH - cut, crc, expected);
		crc = reference(crc, start + cut, 1);
	}
	check(AREA, 0, crc, expected);
}

static void test_long_inputs(void)
{
	static const size_t lengths[] = { 65535, 65536, 65537, 1000003, AREA };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t last = AREA - lengths[i];

		check(last, lengths[i], i, reference(i, source + last, lengths[i]));
	}
}

/* The buffers differ in alignment, and the last of them ends at the guard page. */
static void test_several_buffers(void)
{
	for (u32 length = 0; length <= EVERY_LENGTH; length += 4) {
		u32 count = length / 4 % (MAX_BUFFERS + 1), crcs[MAX_BUFFERS + 1] = {};
		const u8 *buffers[MAX_BUFFERS] = {};

		for (u32 i = 0; i < count; i++)
			buffers[i] = source + AREA - length - (count - 1 - i) * 10007;
		skiff_crc32c_each(buffers, count, length, crcs);
		for (u32 i = 0; i < count; i++)
			EXPECT(crcs[i] == reference(~0U, buffers[i], length));
		EXPECT(!crcs[count]);
	}
}

void test_crc32c(void)
{
	EXPECT(~reference(~0U, (const u8 *)"123456789", 9) == 0xe3069283);
	report("the reference", "gives CRC-32C's check value");

	fake = (struct fake_kernel){};
	skiff_crc32c_init();
	test_lengths(ALIGNMENTS);
	report("CRC-32C", "is right at every length and alignment");
	test_pieces();
	report("CRC-32C", "goes on from any point of a frame, and stays inside it");
	test_long_inputs();
	report("CRC-32C", "is right on long inputs");
	test_several_buffers();
	report("CRC-32C", "is right on several frames at once");

	/* The instruction would run here all the same, so only the count shows that it has not. */
	fake = (struct fake_kernel){ .hidden_feature = "sse4.2" };
	skiff_crc32c_init();
	fake.plain_bytes = 0;
	test_lengths(1);
	EXPECT(fake.plain_bytes == EVERY_LENGTH * (EVERY_LENGTH + 1) / 2);
	report("CRC-32C", "is left to the kernel on a CPU without SSE 4.2");
}
