// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ICRC seeds and the CRC routines, against the kernel's crc32_le() and crc32c(). */

#include <kunit/test.h>
#include <linux/crc32.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/prandom.h>
#include <linux/udp.h>

#include "crc/crc.h"
#include "crc/crc32c.h"
#include "crc/routine.h"
#include "link/icrc.h"
#include "proto/frame.h"

#define MAX_LENGTH 4200

static void fill(void *buffer, size_t length)
{
	struct rnd_state state;

	prandom_seed_state(&state, length);
	prandom_bytes_state(&state, buffer, length);
}

static u32 packet_bytes(u32 id)
{
	return 16 + id / 257 * 16;
}

/* The CRC as far as the BTH's variant byte, which is zero in the packet. */
static u32 start_of(const void *ip, bool ipv4, u32 bytes, u16 id)
{
	struct skiff_icrc_seed seed;

	skiff_icrc_compute_seed(&seed, ip, ipv4, bytes);
	return crc32_le(skiff_icrc_start(&seed, id), (u8[]){ 1, 2, 3, 4, 0 }, 5);
}

/* The same by the standard's rule, from headers whose variant fields are all ones. */
static u32 standard_start_of(const void *headers, size_t size)
{
	return crc32_le(crc32_le(~0U, headers, size), (u8[]){ 1, 2, 3, 4, 0xff }, 5);
}

static void ipv4_seeds(struct kunit *test)
{
	struct {
		u8 route_header[8];
		struct iphdr ip;
		struct udphdr udp;
	} headers, sent;

	fill(&headers, sizeof(headers));
	sent = headers;
	memset(headers.route_header, 0xff, 8);
	headers.ip.tos = 0xff;
	headers.ip.ttl = 0xff;
	headers.ip.check = CSUM_MANGLED_0;
	headers.udp.check = CSUM_MANGLED_0;
	for (u32 id = 0; id <= U16_MAX; id += 257) {
		headers.ip.id = htons(id ^ 0x5a);
		headers.ip.tot_len = htons(28 + packet_bytes(id));
		headers.udp.len = htons(8 + packet_bytes(id));
		KUNIT_ASSERT_EQ(test, start_of((u8 *)&sent + 8, true, packet_bytes(id), id ^ 0x5a),
				standard_start_of(&headers, sizeof(headers)));
	}
}

static void ipv6_seeds(struct kunit *test)
{
	struct {
		u8 route_header[8];
		struct ipv6hdr ip;
		struct udphdr udp;
	} headers, sent;

	fill(&headers, sizeof(headers));
	headers.ip.version = 6;
	sent = headers;
	memset(headers.route_header, 0xff, 8);
	memset(headers.ip.flow_lbl, 0xff, 3);
	headers.ip.priority = 0xf;
	headers.ip.hop_limit = 0xff;
	headers.udp.check = CSUM_MANGLED_0;
	for (u32 id = 0; id <= U16_MAX; id += 257) {
		headers.udp.len = htons(8 + packet_bytes(id));
		headers.ip.payload_len = headers.udp.len;
		KUNIT_ASSERT_EQ(test, start_of((u8 *)&sent + 8, false, packet_bytes(id), 0),
				standard_start_of(&headers, sizeof(headers)));
	}
}

/* With no routine it goes through a section, and so through whichever was chosen at load. */
static void compute(const struct skiff_crc_routine *routine, u8 *to, const u8 *from, u32 length,
		    u32 *crcs)
{
	struct skiff_crc section = {};

	local_bh_disable();
	if (!routine) {
		crcs[0] = skiff_crc_update(&section, length, from, length);
		crcs[1] = skiff_crc_copy(&section, length, to, from, length);
		skiff_crc_close(&section);
	} else if (skiff_fpu_try_begin()) {
		crcs[0] = routine->update(length, from, length);
		crcs[1] = routine->copy(length, to, from, length);
		skiff_fpu_end();
	}
	local_bh_enable();
}

static void check_lengths(struct kunit *test, const struct skiff_crc_routine *routine, u32 length)
{
	u8 *source = kunit_kmalloc(test, MAX_LENGTH + 8, GFP_KERNEL);
	u8 *to = kunit_kzalloc(test, MAX_LENGTH + 1, GFP_KERNEL);

	KUNIT_ASSERT_TRUE(test, source && to);
	fill(source, MAX_LENGTH + 8);
	for (; length <= MAX_LENGTH; length += length < 300 ? 1 : 61) {
		const u8 *from = source + length % 7;
		u32 wanted = crc32_le(length, from, length), crcs[2] = { ~wanted, ~wanted };

		compute(routine, to, from, length, crcs);
		KUNIT_ASSERT_EQ_MSG(test, crcs[0], wanted, "%u bytes", length);
		KUNIT_ASSERT_EQ_MSG(test, crcs[1], wanted, "%u bytes", length);
		KUNIT_ASSERT_EQ(test, memcmp(to, from, length), 0);
		KUNIT_ASSERT_EQ(test, to[length], 0);
	}
}

static void sections(struct kunit *test)
{
	check_lengths(test, NULL, 0);
}

static void vector_routines(struct kunit *test)
{
	bool any = false;

	for (int i = 0; i < SKIFF_CRC_ROUTINES; i++) {
		if (!skiff_crc_routines[i].usable())
			continue;
		check_lengths(test, &skiff_crc_routines[i], SKIFF_CRC_VECTOR_MIN);
		any = true;
	}
	if (!any)
		kunit_skip(test, "this CPU runs none");
}

/* This uses the tables that the module made when it was loaded. */
static void crc32c_of_frames(struct kunit *test)
{
	u8 *source = kunit_kmalloc(test, SKIFF_MAX_FRAME_BYTES, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, source);
	KUNIT_EXPECT_EQ(test, ~skiff_crc32c(~0U, "123456789", 9), 0xe3069283);
	fill(source, SKIFF_MAX_FRAME_BYTES);
	for (u32 length = 0; length <= SKIFF_MAX_FRAME_BYTES; length += length < 1500 ? 1 : 61) {
		const u8 *from = source + SKIFF_MAX_FRAME_BYTES - length;

		KUNIT_ASSERT_EQ_MSG(test, skiff_crc32c(~length, from, length),
				    crc32c(~length, from, length), "%u bytes", length);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ipv4_seeds),	     KUNIT_CASE(ipv6_seeds),	   KUNIT_CASE(sections),
	KUNIT_CASE(vector_routines), KUNIT_CASE(crc32c_of_frames), {},
};

static struct kunit_suite crc_suite = { .name = "skiff_crc", .test_cases = cases };

kunit_test_suite(crc_suite);
