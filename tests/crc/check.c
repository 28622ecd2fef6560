// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The functions that check.h promises. */
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

u8 *source;
bool this_failed, any_failed;

bool expect(bool holds, const char *condition, const char *file, int line)
{
	if (!holds && !this_failed)
		printf("# %s:%d: %s\n", file, line, condition);
	this_failed |= !holds;
	return holds;
}

void report(const char *subject, const char *claim)
{
	printf("%s - crc: %s %s\n", this_failed ? "not ok" : "ok", subject, claim);
	any_failed |= this_failed;
	this_failed = false;
}

static u32 reflect(u32 value)
{
	u32 result = 0;

	for (int bit = 0; bit < 32; bit++)
		result = result << 1 | (value >> bit & 1);
	return result;
}

/* Long division with the polynomial as standards write it: nothing is shared with the module. */
u32 bitwise_crc(u32 polynomial, u32 crc, const u8 *data, size_t length)
{
	u32 remainder = reflect(crc);

	for (size_t bit = 0; bit < 8 * length; bit++) {
		u32 carry = (remainder >> 31 ^ data[bit / 8] >> bit % 8) & 1;

		remainder = remainder << 1 ^ carry * polynomial;
	}
	return reflect(remainder);
}

u8 *map_guarded(void)
{
	size_t page = sysconf(_SC_PAGESIZE);
	u8 *area = mmap(NULL, AREA + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED || mprotect(area + page, AREA, PROT_READ | PROT_WRITE)) {
		perror("mmap");
		exit(1);
	}
	return area + page;
}

void make_source(void)
{
	source = map_guarded();
	for (size_t i = 0; i < AREA; i++)
		source[i] = random();
	EXPECT(!mprotect(source, AREA, PROT_READ));
}
