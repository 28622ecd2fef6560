// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Writes the scripts that a fuzzer starts from: correct use of each request, packet and service. */

#include <stdio.h>
#include <stdlib.h>

#include "input.h"

#define MTU 256
#define SERVICES 3

enum wire_opcode {
	SEND_FIRST = 0x00,
	WRITE_FIRST = 0x06,
	READ = 0x0c,
	RESPONSE_FIRST = 0x0d,
	RESPONSE_ONLY = 0x10,
	ACK = 0x11,
	ATOMIC_ACK = 0x12,
	CNP = 0x81,
};

static const char *folder;
static struct step script[MAX_SCRIPT_STEPS];
static u32 steps, scripts;

static struct step *add(enum step_kind kind, u8 side)
{
	struct step *step = memset(&script[steps++], 0, sizeof(*step));

	step->kind = kind;
	step->side = side;
	return step;
}

static void begin(u8 service, u8 options)
{
	struct setup *setup = &add(0, 0)->setup;

	setup->psn = SKIFF_PSN_MASK - 1;
	setup->options = options;
	setup->service = service;
	setup->depth_shift = 3;
	setup->max_rd_atomic = 2;
	setup->retries = 2 * 8 + 2;
}

static void end(void)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/seed-%03u", folder, scripts++);
	file = fopen(path, "w");
	if (!file || fwrite(script, sizeof(*script), steps, file) != steps || fclose(file)) {
		perror(path);
		exit(1);
	}
	steps = 0;
}

static void add_recv(u8 side)
{
	struct skiff_recv_wqe *wqe = &add(STEP_RECV, side)->recv.wqe;

	wqe->count = 2;
	wqe->sge[0].length = 100;
	wqe->sge[1] = (struct skiff_sge){ .addr = 100, .length = OPEN_REGION_BYTES - 100 };
}

static struct skiff_send_wqe *add_send(u8 side, u8 opcode, u32 length)
{
	struct skiff_send_wqe *wqe = &add(STEP_SEND, side)->send.wqe;

	wqe->opcode = opcode;
	wqe->flags = SKIFF_WR_SIGNALED;
	wqe->count = 1;
	wqe->sge[0].length = length;
	wqe->invalidate_rkey = REGION_FAST;
	if (opcode == SKIFF_WR_FLUSH) {
		wqe->count = 0;
		wqe->remote.flush.length = length;
		wqe->remote.flush.placement = SKIFF_FLUSH_GLOBAL;
	} else if (opcode == SKIFF_WR_BIND_MW) {
		wqe->bind = (struct skiff_wqe_bind){ .length = length,
						     .mw_rkey = REGION_WINDOW_2,
						     .access = REMOTE_ACCESS };
	}
	return wqe;
}

static void seed_requests(u8 service, u8 options)
{
	for (u8 opcode = 0; opcode <= SKIFF_WR_ATOMIC_WRITE; opcode++) {
		begin(service, options);
		add_recv(1);
		add_recv(1);
		add_send(0, opcode, 8);
		add(STEP_WAIT, 0)->wait_us = 20;
		add_send(0, opcode, opcode <= SKIFF_WR_READ ? 3 * MTU + 1 : 8);
		add_send(0, SKIFF_WR_SEND, 8)->flags = SKIFF_WR_INLINE;
		end();
	}
}

static void seed_windows(u8 options)
{
	for (u32 window = REGION_WINDOW_1; window <= REGION_WINDOW_2; window++) {
		begin(0, options);
		add_send(1, SKIFF_WR_BIND_MW, 4 * MTU)->bind.mw_rkey = window;
		add_send(0, SKIFF_WR_WRITE, 4 * MTU)->remote.rkey = window;
		add_send(0, SKIFF_WR_READ, 4 * MTU)->remote.rkey = window;
		add(STEP_WAIT, 0)->wait_us = 20;
		add_send(1, SKIFF_WR_LOCAL_INV, 0)->invalidate_rkey = window;
		end();
	}
}

static void seed_rings(void)
{
	for (u8 options = 0; options <= SETUP_DIRECT; options++) {
		for (u8 service = 0; service < SERVICES; service++)
			seed_requests(service, options);
		seed_windows(options);
	}
	for (u8 change = 0; change < CHANGES; change++) {
		begin(0, change ? SETUP_LOSSY : SETUP_LARGE);
		add_recv(1);
		add(STEP_INDEX, 1)->index = (struct index_step){ 3, true };
		add_send(0, SKIFF_WR_READ, change ? 8 * MTU : LARGE_REGION_BYTES);
		add_send(0, SKIFF_WR_SEND, 8 * MTU);
		add(STEP_CHANGE, 0)->change = change;
		add(STEP_INDEX, 0)->index.change = 3;
		end();
	}
}

/* For the second end. @extent is for a packet that has a RETH, and @syndrome for an AETH. */
static struct packet_step *add_packet(u8 opcode, u32 length, u32 extent, u8 syndrome)
{
	struct packet_step *packet = &add(STEP_PACKET, 1)->packet;
	bool flush = skiff_opcodes[opcode].op == SKIFF_OP_FLUSH;
	u8 *extensions = packet->header + SKIFF_BTH_BYTES;

	packet->header[0] = opcode;
	packet->length = length;
	extensions[0] = syndrome;
	extensions[3] = flush					? SKIFF_FLUSH_GLOBAL :
			skiff_opcodes[opcode].flags & SKIFF_INV ? REGION_FAST :
								  0;
	put_unaligned_be32(extent, extensions + (flush ? 16 : 12));
	return packet;
}

static void seed_lone_packets(u8 service)
{
	for (u8 opcode = 0; opcode < 32; opcode++) {
		u8 op = skiff_opcodes[opcode].op;
		bool carries = op <= SKIFF_OP_WRITE || op == SKIFF_OP_ATOMIC_WRITE;

		if (skiff_op_is_response(op))
			continue;
		begin(service, SETUP_SEVERED);
		add_recv(1);
		add_packet(opcode, carries ? 8 : 0, 8, 0)->header[8] = 0x80;
		/* The same again. */
		put_unaligned_be32(SKIFF_PSN_MASK,
				   add_packet(opcode, carries ? 8 : 0, 8, 0)->header + 8);
		end();
	}
}

/* Packets that are like the one before take a short cut, which has its own check. */
static void seed_damaged_middle(void)
{
	struct packet_step *packet;

	begin(0, SETUP_SEVERED);
	add_recv(1);
	add_packet(SEND_FIRST, MTU, 0, 0)->options = PACKET_WAITS;
	packet = add_packet(SEND_FIRST + 1, 0, 0, 0);
	packet->options = PACKET_FULL | PACKET_WAITS;
	packet->repeats = 4;
	add_packet(SEND_FIRST + 2, 5, 0, 0)->train.bad_icrcs = 1 << 3;
	end();
}

/* The opcodes of a message's middle and end follow that of its start. */
static void seed_train(u8 service, u8 first, u8 middles, u16 fragment)
{
	u32 length = (1 + middles) * MTU + 5;
	struct packet_step *packet;

	begin(service, SETUP_SEVERED | (length > OPEN_REGION_BYTES ? SETUP_LARGE : 0));
	add_recv(1);
	if (first == RESPONSE_FIRST)
		add_send(1, SKIFF_WR_READ, length);
	add_packet(first, MTU, length, 0)->options = first == SEND_FIRST ? PACKET_WAITS : 0;
	packet = add_packet(first + 1, 0, 0, 0);
	packet->options = PACKET_FULL | PACKET_WAITS;
	packet->repeats = middles - 1;
	packet = add_packet(first + 2, 5, 0, 0);
	packet->train.ipv6 = middles;
	packet->train.head = fragment;
	packet->train.fragment = fragment;
	end();
}

static void seed_response(u8 request, u8 opcode, u32 length, u8 syndrome)
{
	begin(0, SETUP_SEVERED);
	add_send(1, request, 8);
	add_send(1, SKIFF_WR_WRITE, 3 * MTU);
	add_packet(opcode, length, 0, syndrome);
	add(STEP_WAIT, 1)->wait_us = 100;
	add_packet(ACK, 0, 0, SKIFF_ACK)->header[11] = 2;
	end();
}

/* A message whose first packet comes last. */
static void seed_overtaking(u8 first, u8 middles)
{
	u32 length = (2 + middles) * MTU;
	struct packet_step *packet;

	begin(0, SETUP_SEVERED | (length > OPEN_REGION_BYTES ? SETUP_LARGE : 0));
	add_recv(1);
	add_send(1, SKIFF_WR_READ, length);
	packet = add_packet(first + 1, MTU, 0, 0);
	packet->header[11] = 1;
	packet->repeats = middles - 1;
	put_unaligned_be16(1 + middles, add_packet(first + 2, MTU, 0, 0)->header + 10);
	add_packet(first, MTU, length, 0)->train.ecn = 3;
	add_packet(CNP, 0, 0, 0);
	end();
}

static void seed_packets(void)
{
	static const u8 syndromes[] = { SKIFF_ACK, SKIFF_RNR_NAK | 1, SKIFF_NAK_SEQUENCE,
					SKIFF_NAK_ACCESS };
	static const u16 fragments[] = { 0, 13, 1000 };

	for (u8 service = 0; service < SERVICES; service++)
		seed_lone_packets(service);
	for (u32 i = 0; i < ARRAY_SIZE(fragments); i++) {
		for (u8 service = 0; service < 2; service++) {
			seed_train(service, SEND_FIRST, 3, fragments[i]);
			seed_train(service, WRITE_FIRST, 4, fragments[i]);
		}
		seed_train(0, RESPONSE_FIRST, 3, fragments[i]);
	}
	seed_train(0, WRITE_FIRST, 200, 0);
	seed_train(0, WRITE_FIRST, 100, 50);
	seed_overtaking(SEND_FIRST, 1);
	seed_overtaking(RESPONSE_FIRST, 4);
	seed_overtaking(WRITE_FIRST, 255);
	for (u32 i = 0; i < sizeof(syndromes); i++)
		seed_response(SKIFF_WR_SEND, ACK, 0, syndromes[i]);
	seed_response(SKIFF_WR_READ, RESPONSE_ONLY, 8, SKIFF_ACK);
	seed_response(SKIFF_WR_FLUSH, RESPONSE_ONLY, 0, SKIFF_ACK);
	seed_response(SKIFF_WR_FETCH_ADD, ATOMIC_ACK, 0, SKIFF_ACK);

	/* More than a turn may answer. */
	begin(0, SETUP_SEVERED | SETUP_LARGE);
	script->setup.budget = 1;
	add_packet(READ, 0, LARGE_REGION_BYTES, 0);
	end();
	seed_damaged_middle();
}

int main(int argc, char **argv)
{
	if (argc != 3 || (strcmp(argv[1], "packets") && strcmp(argv[1], "rings"))) {
		fprintf(stderr, "usage: %s packets|rings FOLDER\n", argv[0]);
		return 2;
	}
	folder = argv[2];
	skiff_packet_init();
	if (!strcmp(argv[1], "packets"))
		seed_packets();
	else
		seed_rings();
	return 0;
}
