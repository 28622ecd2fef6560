/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the tests of both CRCs share: results, guarded memory, and a bitwise reference. */
#ifndef SKIFF_TEST_CRC_CHECK_H
#define SKIFF_TEST_CRC_CHECK_H

#define AREA (2 << 20)

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)

/* AREA random, read-only bytes between two inaccessible pages. */
extern u8 *source;
extern bool this_failed, any_failed;

bool expect(bool holds, const char *condition, const char *file, int line);
void report(const char *subject, const char *claim);
u32 bitwise_crc(u32 polynomial, u32 crc, const u8 *data, size_t length);
u8 *map_guarded(void);
void make_source(void);

/* crc32c_test.c */
void test_crc32c(void);

#endif
