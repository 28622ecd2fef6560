// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Writes a pcapng file of one Ethernet interface, in this machine's byte order. */
#include "capture.h"

enum block_type {
	INTERFACE_DESCRIPTION = 1,
	INTERFACE_STATISTICS = 5,
	ENHANCED_PACKET = 6,
	SECTION_HEADER = 0x0a0d0d0a,
};

/* Each type of block has its own numbers. */
enum option {
	END_OF_OPTIONS = 0,
	SHB_USERAPPL = 4,
	IF_NAME = 2,
	IF_TSRESOL = 9,
	EPB_FLAGS = 2,
	EPB_DROPCOUNT = 4,
	ISB_IFRECV = 4,
	ISB_IFDROP = 5,
};

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define LINKTYPE_ETHERNET 1
#define NANOSECONDS 9
#define INBOUND 1
#define OUTBOUND 2

/* A block's body, which is put together first because its length goes in front. */
struct block {
	uint32_t length;
	uint8_t bytes[MAX_FRAME_BYTES + 128];
};

static void put(struct block *block, const void *data, size_t length)
{
	memcpy(block->bytes + block->length, data, length);
	for (block->length += length; block->length % 4; block->length++)
		block->bytes[block->length] = 0;
}

static void put_word(struct block *block, uint32_t word)
{
	put(block, &word, sizeof(word));
}

static void put_halves(struct block *block, uint16_t first, uint16_t second)
{
	put(block, (uint16_t[]){ first, second }, 4);
}

static void put_option(struct block *block, enum option option, const void *value, size_t length)
{
	put_halves(block, option, length);
	put(block, value, length);
}

static void start_with_time(struct block *block, uint64_t time)
{
	block->length = 0;
	put_word(block, 0); /* the interface */
	put_word(block, time >> 32);
	put_word(block, time);
}

static void write_block(FILE *file, enum block_type type, struct block *block)
{
	uint32_t total = block->length + 4 * sizeof(uint32_t);

	put_halves(block, END_OF_OPTIONS, 0);
	put_word(block, total);
	fwrite((uint32_t[]){ type, total }, sizeof(uint32_t), 2, file);
	fwrite(block->bytes, 1, block->length, file);
	block->length = 0;
}

void pcapng_begin(FILE *file, const char *device)
{
	static const char program[] = "skiffctl " SKIFF_VERSION;
	struct block block = {};

	put_word(&block, BYTE_ORDER_MAGIC);
	put_halves(&block, 1, 0); /* the version */
	put(&block, &(int64_t){ -1 }, sizeof(int64_t)); /* the section's length is not known */
	put_option(&block, SHB_USERAPPL, program, strlen(program));
	write_block(file, SECTION_HEADER, &block);

	put_halves(&block, LINKTYPE_ETHERNET, 0);
	put_word(&block, 0); /* packets are not cut short */
	put_option(&block, IF_NAME, device, strlen(device));
	put_option(&block, IF_TSRESOL, &(uint8_t){ NANOSECONDS }, 1);
	write_block(file, INTERFACE_DESCRIPTION, &block);
}

void pcapng_add(FILE *file, const uint8_t *frame, size_t length, uint64_t time, bool inbound,
		uint64_t dropped_before)
{
	uint32_t flags = inbound ? INBOUND : OUTBOUND;
	struct block block;

	start_with_time(&block, time);
	put_word(&block, length);
	put_word(&block, length);
	put(&block, frame, length);
	put_option(&block, EPB_FLAGS, &flags, sizeof(flags));
	if (dropped_before)
		put_option(&block, EPB_DROPCOUNT, &dropped_before, sizeof(dropped_before));
	write_block(file, ENHANCED_PACKET, &block);
}

void pcapng_end(FILE *file, uint64_t time, uint64_t written, uint64_t dropped)
{
	uint64_t received = written + dropped;
	struct block block;

	start_with_time(&block, time);
	put_option(&block, ISB_IFRECV, &received, sizeof(received));
	put_option(&block, ISB_IFDROP, &dropped, sizeof(dropped));
	write_block(file, INTERFACE_STATISTICS, &block);
}
