// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Transport headers, against bytes spelt out from the wire format. */

#include <kunit/test.h>

#include "proto/packet.h"

#define BTH(opcode, flags, ack) opcode flags "ffff00123456" ack "abcdef"
#define ADDRESS "0102030405060708090a0b0c"
#define RETH ADDRESS "00000405"
#define REMOTE .iova = 0x0102030405060708, .rkey = 0x090a0b0c, .extent = 0x405

static const struct vector {
	const char *name;
	const char *hex;
	struct skiff_span span;
} vectors[] = {
	{ "SEND only",
	  BTH("04", "f0", "80"),
	  { .op = SKIFF_OP_SEND,
	    .flags = SKIFF_ONLY | SKIFF_SOLICITED | SKIFF_ACK_REQUEST,
	    .length = 5 } },
	{ "SEND last with invalidate",
	  BTH("16", "60", "00") "deadbeef",
	  { .op = SKIFF_OP_SEND,
	    .flags = SKIFF_LAST | SKIFF_INV,
	    .length = 2,
	    .invalidate_rkey = 0xdeadbeef } },
	{ "UC WRITE first",
	  BTH("26", "40", "00") RETH,
	  { .service = SKIFF_UC,
	    .op = SKIFF_OP_WRITE,
	    .flags = SKIFF_FIRST,
	    .length = 1024,
	    REMOTE } },
	{ "WRITE only with immediate",
	  BTH("0b", "50", "00") RETH "deadbeef",
	  { .op = SKIFF_OP_WRITE,
	    .flags = SKIFF_ONLY | SKIFF_IMM,
	    .length = 0x403,
	    .imm_data = cpu_to_be32(0xdeadbeef),
	    REMOTE } },
	{ "READ",
	  BTH("0c", "40", "00") RETH,
	  { .op = SKIFF_OP_READ, .flags = SKIFF_ONLY, REMOTE } },
	{ "READ response middle",
	  BTH("0e", "40", "00"),
	  { .op = SKIFF_OP_READ_RESPONSE, .length = 4096 } },
	{ "RNR NAK",
	  BTH("11", "40", "00") "2c010203",
	  { .op = SKIFF_OP_ACK,
	    .flags = SKIFF_ONLY,
	    .syndrome = SKIFF_RNR_NAK | 12,
	    .msn = 0x010203 } },
	{ "atomic ACK",
	  BTH("12", "40", "00") "1f0000091112131415161718",
	  { .op = SKIFF_OP_ATOMIC_ACK,
	    .flags = SKIFF_ONLY,
	    .syndrome = SKIFF_ACK,
	    .msn = 9,
	    .original = 0x1112131415161718 } },
	{ "compare and swap",
	  BTH("13", "40", "00") ADDRESS "11121314151617182122232425262728",
	  { .op = SKIFF_OP_COMPARE_SWAP,
	    .flags = SKIFF_ONLY,
	    REMOTE,
	    .swap_add = 0x1112131415161718,
	    .compare = 0x2122232425262728 } },
	{ "FLUSH",
	  BTH("1c", "40", "00") "00000011" RETH,
	  { .op = SKIFF_OP_FLUSH,
	    .flags = SKIFF_ONLY,
	    .feth = SKIFF_FLUSH_GLOBAL | SKIFF_FLUSH_WHOLE_REGION,
	    REMOTE } },
	{ "ATOMIC WRITE",
	  BTH("1d", "40", "00") RETH,
	  { .op = SKIFF_OP_ATOMIC_WRITE, .flags = SKIFF_ONLY, .length = 8, REMOTE } },
	{ "UD SEND with immediate",
	  BTH("65", "40", "00") "8001000000000011deadbeef",
	  { .service = SKIFF_UD,
	    .op = SKIFF_OP_SEND,
	    .flags = SKIFF_ONLY | SKIFF_IMM,
	    .imm_data = cpu_to_be32(0xdeadbeef),
	    .qkey = 0x80010000,
	    .src_qpn = 0x11 } },
};

KUNIT_ARRAY_PARAM_DESC(vector, vectors, name);

static void expect_written(struct kunit *test, const struct skiff_span *span, const u8 *wanted)
{
	u8 header[SKIFF_MAX_HEADER_BYTES] = {};

	skiff_packet_write(span, 0, skiff_packet_opcode(span, 0), span->length, header);
	KUNIT_EXPECT_MEMEQ(test, header, wanted, sizeof(header));
}

/* Once writing is known to be right, it shows what parsing has read. */
static void written_and_parsed(struct kunit *test)
{
	const struct vector *vector = test->param_value;
	struct skiff_span span = vector->span, parsed = {};
	u8 wanted[SKIFF_MAX_HEADER_BYTES] = {};
	u32 bytes = strlen(vector->hex) / 2;

	KUNIT_ASSERT_EQ(test, hex2bin(wanted, vector->hex, bytes), 0);
	KUNIT_EXPECT_EQ(test, skiff_opcodes[wanted[0]].header_bytes, bytes);
	span.pkey = SKIFF_DEFAULT_PKEY;
	span.dest_qpn = 0x123456;
	span.psn = 0x77abcdef;
	span.packets = 1;
	expect_written(test, &span, wanted);

	bytes += ALIGN(span.length, 4) + SKIFF_ICRC_BYTES;
	KUNIT_ASSERT_TRUE(test, skiff_packet_parse(wanted, bytes, &parsed));
	KUNIT_EXPECT_EQ(test, parsed.length, span.length);
	expect_written(test, &parsed, wanted);
}

static bool parses(u8 opcode, u8 second_byte, u32 bytes)
{
	u8 header[SKIFF_MAX_HEADER_BYTES] = { opcode, second_byte };
	struct skiff_span span;

	return skiff_packet_parse(header, bytes, &span);
}

static void malformed_packets(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, parses(0x04, 0, 16));
	KUNIT_EXPECT_TRUE(test, parses(0x04, 0, 16 + 4096));
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x04, 0, 20 + 4096), "too long");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x04, 0, 12), "no ICRC");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x04, 0, 17), "not padded");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x04, 0x10, 16), "padding without payload");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x04, 0x01, 16), "unknown version");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x11, 0, 24), "an ACK with payload");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x2c, 0, 32), "a UC READ");
	KUNIT_EXPECT_FALSE_MSG(test, parses(0x15, 0, 16), "a reserved opcode");
}

static void joined_across_psn_wrap(struct kunit *test)
{
	struct skiff_span span = { .op = SKIFF_OP_SEND,
				   .flags = SKIFF_FIRST | SKIFF_ACK_REQUEST,
				   .segment = 256,
				   .psn = SKIFF_PSN_MASK,
				   .packets = 1,
				   .length = 256 };
	struct skiff_span last = {
		.op = SKIFF_OP_SEND, .flags = SKIFF_LAST, .psn = 1, .length = 9
	};

	KUNIT_EXPECT_FALSE(test, skiff_span_join(&span, &last));
	last.psn = 0;
	KUNIT_EXPECT_TRUE(test, skiff_span_join(&span, &last));
	KUNIT_EXPECT_EQ(test, span.length, 265);
	KUNIT_EXPECT_EQ(test, span.flags, SKIFF_ONLY | SKIFF_ACK_REQUEST);
	last.psn = 1;
	KUNIT_EXPECT_FALSE(test, skiff_span_join(&span, &last));
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(written_and_parsed, vector_gen_params),
	KUNIT_CASE(malformed_packets),
	KUNIT_CASE(joined_across_psn_wrap),
	{},
};

static struct kunit_suite packet_suite = { .name = "skiff_packet", .test_cases = cases };

kunit_test_suite(packet_suite);
