// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SplitMix64, so that a seed means the same with every C library. */

#include "sim.h"

u64 random_word(void)
{
	u64 word = world.random += 0x9e3779b97f4a7c15;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

u32 below(u32 limit)
{
	return (random_word() >> 32) * limit >> 32;
}

bool chance(u32 percent)
{
	return percent && below(100) < percent;
}

void random_fill(void *buffer, size_t length)
{
	u64 word = random_word();
	u8 *at = buffer;

	for (; length >= sizeof(word); length -= sizeof(word), at += sizeof(word)) {
		memcpy(at, &word, sizeof(word));
		word = (word ^ word >> 29) * 0xbf58476d1ce4e5b9 + 1;
	}
	memcpy(at, &word, length);
}
