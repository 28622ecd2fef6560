// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Writes the scripts that a fuzzer starts from: correct use of each request, packet and service. */

#include <stdio.h>
#include <stdlib.h>

#include "input.h"

#define MTU 256
#define SERVICES 4
#define XRC 3

enum wire_opcode {
	SEND_FIRST = 0x00,
	SEND_ONLY = 0x04,
	WRITE_FIRST = 0x06,
	WRITE_ONLY = 0x0a,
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
/* Those of the scripts that are being written. With frames, each packet becomes a record. */
static u8 formats;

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
	setup->extras = scripts % 2 ? WITH_COUNTERS : 0;
	setup->formats = formats;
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

/* Both ends fault, and then lose their pages or their mappings and fault again. */
static void seed_paging(u8 service, u8 options)
{
	for (u8 opcode = 0; opcode <= SKIFF_WR_FETCH_ADD; opcode++) {
		begin(service, options);
		for (u32 round = 0; round < 2; round++) {
			struct skiff_send_wqe *wqe;

			add_recv(1);
			script[steps - 1].recv.wqe.sge[0].lkey = REGION_PAGED;
			wqe = add_send(0, opcode, opcode <= SKIFF_WR_READ ? MTU : 8);
			wqe->sge[0].lkey = REGION_PAGED;
			wqe->remote.rkey = service == 2 ? 0 : REGION_PAGED;
			add(STEP_WAIT, 0)->wait_us = 2000;
			add(STEP_CHANGE, 0)->change = CHANGE_EVICT;
			if (options)
				add(STEP_CHANGE, 0)->change = CHANGE_MAPPING;
		}
		end();
	}
}

static void begin_with_extras(u8 options)
{
	begin(0, options);
	script->setup.extras = ALL_EXTRAS;
}

/* Returns the bytes of its operands. */
static u32 add_typed(u8 side, u8 op, u8 type, u32 elements)
{
	u32 bytes = skiff_atomic_vectors(op) * elements * skiff_atomic_size(op, type);
	struct skiff_send_wqe *wqe = add_send(side, SKIFF_WR_TYPED_ATOMIC, bytes);

	wqe->elements = elements;
	wqe->remote.typed.op = op;
	wqe->remote.typed.type = type;
	wqe->remote.typed.flags = SKIFF_ATOMIC_FETCH;
	wqe->remote.typed.result_addr = MTU;
	if (elements == 1) {
		wqe->flags |= SKIFF_WR_INLINE;
		wqe->count = bytes;
	}
	return bytes;
}

static void seed_typed_requests(u8 type)
{
	begin_with_extras(type % 2 * SETUP_DIRECT | (type % 3 ? SETUP_CONTENDED : SETUP_LOSSY));
	for (u8 op = 0; op <= SKIFF_ATOMIC_MSWAP; op++) {
		if (!skiff_atomic_size(op, type))
			continue;
		add_typed(0, op, type, op % 2 ? 1 : skiff_atomic_max_count(op, type, MTU));
		add(STEP_WAIT, 0)->wait_us = 100;
	}
	end();
}

static const struct tagged {
	u8 opcode;
	u8 tag; /* the odd ones match */
	u16 length;
	u16 wanted; /* by a rendezvous */
} tagged_sends[] = {
	{ TAG_EAGER, 1, 40 },
	{ TAG_EAGER, 1, 2 * MTU },
	{ TAG_EAGER, 0, 2 * MTU },
	{ TAG_EAGER, 1, TAG_HEADER_BYTES - 1 },
	{ TAG_RENDEZVOUS, 1, 32, 100 },
	{ TAG_RENDEZVOUS, 0, 64, 100 },
	{ TAG_RENDEZVOUS, 1, 40, OPEN_REGION_BYTES + 1 },
	{ TAG_RENDEZVOUS, 1, 65 },
	{ TAG_FINISHED, 1, 32 },
};

static void write_tag_header(const struct tagged *tagged, u8 *header)
{
	memset(header, 0, RENDEZVOUS_HEADER_BYTES);
	header[0] = tagged->opcode;
	header[TAG_HEADER_BYTES - 1] = tagged->tag;
	put_unaligned_be32(tagged->wanted, header + RENDEZVOUS_HEADER_BYTES - 4);
}

/* The receiver first writes the header into the sender's memory. */
static void seed_tagged_request(const struct tagged *tagged)
{
	struct skiff_send_wqe *wqe;

	begin_with_extras(scripts % 2 * SETUP_DIRECT);
	wqe = add_send(1, SKIFF_WR_WRITE, 0);
	wqe->flags = SKIFF_WR_INLINE;
	wqe->count = RENDEZVOUS_HEADER_BYTES;
	write_tag_header(tagged, (u8 *)wqe->sge);
	add(STEP_WAIT, 0)->wait_us = 20;
	add_recv(1);
	add_send(0, SKIFF_WR_SEND, tagged->length);
	add_send(0, SKIFF_WR_SEND_WITH_IMM, tagged->length);
	add(STEP_WAIT, 0)->wait_us = 15;
	add_recv(1);
	end();
}

/* Each change comes between two messages in frames, the first of which may be unanswered. */
static void seed_format_changes(void)
{
	for (u8 change = CHANGE_FRAMES; change <= CHANGE_ROUTE; change++) {
		for (u8 side = 0; side < 2; side++) {
			formats = FORMATS_FRAMES | side * FORMATS_AGREED;
			begin(0, side ? SETUP_LOSSY : 0);
			for (u32 round = 0; round < 3; round++) {
				add_recv(1);
				add_send(0, SKIFF_WR_READ, 8 * MTU);
				add_send(0, SKIFF_WR_SEND, 8 * MTU)->flags = 0;
				add(STEP_WAIT, 0)->wait_us = 20 * round;
				add(STEP_CHANGE, side)->change = change;
			}
			end();
		}
	}
}

static void seed_rings(void)
{
	for (u8 type = 0; type <= SKIFF_TYPE_LONG_DOUBLE_COMPLEX; type++)
		seed_typed_requests(type);
	for (u32 i = 0; i < ARRAY_SIZE(tagged_sends); i++)
		seed_tagged_request(&tagged_sends[i]);
	for (u8 options = 0; options <= SETUP_DIRECT; options++) {
		for (u8 service = 0; service < SERVICES; service++) {
			seed_requests(service, options);
			seed_paging(service, options);
		}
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
	formats = FORMATS_FRAMES | FORMATS_AGREED;
	seed_requests(0, 0);
	seed_requests(XRC, SETUP_LOSSY);
	seed_format_changes();
}

/* For the second end. @extent is for a packet that has a RETH, and @syndrome for an AETH. */
static struct packet_step *add_packet(u8 opcode, u32 length, u32 extent, u8 syndrome)
{
	struct packet_step *packet = &add(STEP_PACKET, 1)->packet;
	bool flush = skiff_opcodes[opcode].op == SKIFF_OP_FLUSH;
	u8 *extensions = packet->header + SKIFF_BTH_BYTES + (script->setup.service == XRC ? 4 : 0);

	packet->header[0] = opcode;
	packet->length = length;
	if (formats)
		packet->framing.options = FRAMING_ON |
					  (formats & FORMATS_NO_CRC ? FRAMING_NO_CRC : 0);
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
	add_packet(SEND_FIRST + 2, 5, 0, 0)->train.bad_crcs = 1 << 3;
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

static void seed_typed_packets(u8 type)
{
	begin_with_extras(SETUP_SEVERED | (type % 2 ? SETUP_CONTENDED : 0));
	for (u8 op = 0; op <= SKIFF_ATOMIC_MSWAP; op++) {
		u32 extent = (1 + op % 4) * skiff_atomic_size(op, type);
		struct packet_step *packet;

		if (!extent)
			continue;
		packet = add_packet(TYPED_OPCODE, skiff_atomic_vectors(op) * extent, 0, 0);
		memcpy(packet->header + SKIFF_BTH_BYTES, (u8[]){ op, type, SKIFF_ATOMIC_FETCH }, 3);
		put_unaligned_be32(extent, packet->header + SKIFF_BTH_BYTES + 16);
	}
	/* The last again, and then a request of our own with its response. */
	script[steps] = script[steps - 1];
	put_unaligned_be32(SKIFF_PSN_MASK, script[steps++].packet.header + 8);
	add_packet(RESPONSE_ONLY, add_typed(1, SKIFF_ATOMIC_SUM, type, 2), 0, SKIFF_ACK);
	end();
}

static void seed_tagged_packets(const struct tagged *tagged)
{
	bool only = tagged->length <= MTU;

	begin_with_extras(SETUP_SEVERED);
	add_recv(1);
	write_tag_header(tagged,
			 add_packet(only ? SEND_ONLY : SEND_FIRST, min(tagged->length, MTU), 0, 0)
				 ->payload);
	if (!only)
		add_packet(SEND_FIRST + 2, tagged->length - MTU, 0, 0);
	end();
}

static void seed_standard_packets(void)
{
	static const u8 syndromes[] = { SKIFF_ACK, SKIFF_RNR_NAK | 1, SKIFF_NAK_SEQUENCE,
					SKIFF_NAK_ACCESS };
	static const u16 fragments[] = { 0, 13, 1000 };

	for (u8 service = 0; service < SERVICES; service += formats ? XRC : 1)
		seed_lone_packets(service);
	for (u32 i = 0; i < ARRAY_SIZE(fragments); i++) {
		for (u8 service = 0; service < 2; service++) {
			seed_train(service, SEND_FIRST, 3, fragments[i]);
			seed_train(service, WRITE_FIRST, 4, fragments[i]);
		}
		seed_train(XRC, WRITE_FIRST, 4, fragments[i]);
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
	seed_paging(0, 0);
	for (u8 type = 0; type <= SKIFF_TYPE_LONG_DOUBLE_COMPLEX; type++)
		seed_typed_packets(type);
	for (u32 i = 0; i < ARRAY_SIZE(tagged_sends); i++)
		seed_tagged_packets(&tagged_sends[i]);
}

static struct packet_step *add_part(u8 opcode, u32 psn, u32 offset, u32 length, u32 extent)
{
	struct packet_step *packet = add_packet(opcode, length, extent, SKIFF_ACK);

	packet->header[11] = psn;
	packet->framing.offset = offset;
	return packet;
}

/* A message of three packets, cut inside each. Its parts come together, apart or last first. */
static void seed_cut_message(u8 first, u8 options, bool backwards)
{
	static const struct {
		u8 position;
		u16 start;
		u16 end;
	} parts[] = {
		{ 0, 0, 64 }, { 0, 64, 400 }, { 1, 400, 480 }, { 2, 480, 560 }, { 2, 560, 601 }
	};

	begin(0, SETUP_SEVERED);
	add_recv(1);
	if (first == RESPONSE_FIRST)
		add_send(1, SKIFF_WR_READ, 601);
	else
		add_packet(WRITE_ONLY, 0, 0, 0);
	for (u32 i = 0; i < ARRAY_SIZE(parts); i++) {
		u32 index = backwards ? ARRAY_SIZE(parts) - 1 - i : i, start = parts[index].start;
		struct packet_step *packet = add_part(first + parts[index].position,
						      backwards ? start / MTU : 0, start % MTU,
						      parts[index].end - start, 601);

		/* A request for an ACK may come with any part. */
		packet->framing.flags = index == 3 ? RECORD_MORE :
					index == 2 ? RECORD_ACK_REQUEST :
						     0;
		packet->framing.options |= FRAMING_SHARED;
		packet->options = i + 1 < ARRAY_SIZE(parts) ? options : 0;
	}
	end();
}

/* Frames of one size, most of which take the receiver's short cut. */
static void seed_full_frames(u8 first, u32 bad_crcs, u16 fragment)
{
	u32 full = 504, start = full - (first == WRITE_FIRST ? 16 : 0),
	    end_of_middle = start + 12 * full;
	struct packet_step *packet;

	begin(0, SETUP_SEVERED);
	add_recv(1);
	add_part(first, 0, 0, start, end_of_middle + 301)->options = PACKET_WAITS;
	packet = add_part(first + 1, 0, start % MTU, full, 0);
	packet->options = PACKET_WAITS;
	packet->repeats = 11;
	packet = add_part(first + 2, 0, end_of_middle % MTU, 301, 0);
	packet->train.bad_crcs = bad_crcs;
	packet->train.fragment = fragment;
	packet->train.head = fragment;
	end();
}

/* More records than a batch has spans, in one frame. */
static void seed_crowded_frame(void)
{
	struct packet_step *packet;

	begin(0, SETUP_SEVERED);
	packet = add_packet(WRITE_ONLY, 5, 5, 0);
	packet->framing.options |= FRAMING_SHARED;
	packet->framing.padding = 3;
	packet->repeats = 200;
	end();
}

/* One thing is wrong with each: a field of the frame's header, of the record's, or the size. */
static void seed_flawed_frames(void)
{
	static const struct framing flaws[] = {
		{ .difference = { 0, 0x03 } },
		{ .difference = { 0, 0x10 } },
		{ .difference = { 0, 0x70 } },
		{ .difference = { 0, 0, 0, 1 } },
		{ .difference = { [4] = 0xff } },
		{ .difference = { [4] = 1 } },
		{ .offset = 4 },
		{ .offset = MTU },
		{ .flags = RECORD_RESERVED },
		{ .flags = RECORD_MORE },
	};
	static const u8 opcodes[] = { SEND_FIRST, SEND_ONLY, READ, ACK, TYPED_OPCODE };
	static const u16 lengths[] = { 0, 4, MTU, MTU + 8, MAX_FRAME };

	for (u32 i = 0; i < ARRAY_SIZE(opcodes); i++) {
		for (u32 j = 0; j < ARRAY_SIZE(lengths); j++) {
			begin(0, SETUP_SEVERED);
			for (u32 k = 0; k < ARRAY_SIZE(flaws); k++) {
				struct framing *framing =
					&add_packet(opcodes[i], lengths[j], 0, 0)->framing;
				u8 options = framing->options;

				*framing = flaws[k];
				framing->options = options;
			}
			add_packet(opcodes[i], lengths[j], 0, 0)->cut = 4 + j % 2;
			add_packet(opcodes[i], lengths[j], 0, 0)->train.oddity = ODDITY_NO_CHECKSUM;
			add_packet(opcodes[i], lengths[j], 0, 0)->train.bad_crcs = 1;
			add_packet(opcodes[i], lengths[j], 0, 0);
			end();
		}
	}
}

/* Both ends of it: the second end gets a list of gaps, and is polled while it has a gap itself. */
static void seed_selective_acks(void)
{
	static const u8 gaps[] = { 0, 1, 0, 3, 0, 2, 0, 4, 0, 3, 0, 1 };

	begin(0, SETUP_SEVERED);
	add_send(1, SKIFF_WR_WRITE, 6 * MTU);
	add_send(1, SKIFF_WR_READ, 4 * MTU);
	add_send(1, SKIFF_WR_WRITE, 6 * MTU);
	for (u32 length = 4; length <= sizeof(gaps); length += 4)
		memcpy(add_packet(ACK, length, 0, SKIFF_NAK_SEQUENCE)->payload, gaps, length);
	add_packet(ACK, 0, 0, SKIFF_ACK)->header[11] = 2;
	for (u8 psn = 0; psn < 8; psn += 2)
		add_part(WRITE_ONLY, psn, 0, 0, 0)->framing.flags = RECORD_ACK_REQUEST;
	add_part(SEND_MIDDLE, 9, 0, 0, 0)->framing.flags = RECORD_ACK_REQUEST;
	end();
}

/* The formats take turns within one train, and so within one message. */
static void seed_mixed_train(void)
{
	begin(0, SETUP_SEVERED);
	add_recv(1);
	for (u32 i = 0; i < 6; i++) {
		struct packet_step *packet = add_packet(SEND_FIRST + !!i + (i == 5), MTU, 0, 0);

		packet->options = i < 5 ? PACKET_WAITS : 0;
		if (i % 2)
			packet->framing.options = 0;
		else
			packet->framing.options = FRAMING_ON | (i < 4 ? FRAMING_NO_CRC : 0);
	}
	end();
}

static void add_greeting(u8 kind, u8 features)
{
	add(STEP_GREETING, 1)->greeting =
		(struct greeting_step){ kind, features, kind == HELLO ? 0 : 1024 };
}

/* The second end is talked into frames, sends some, and is talked out of them. */
static void seed_greetings(u8 service, u8 features)
{
	begin(service, SETUP_SEVERED);
	for (u8 kind = HELLO; kind <= ANSWER; kind++)
		add_greeting(kind, features);
	add_send(1, SKIFF_WR_WRITE, 8 * MTU);
	add_packet(READ, 0, 8 * MTU, 0)->train.port = 1;
	add(STEP_WAIT, 1)->wait_us = 10000;
	add_packet(ACK, 0, 0, SKIFF_ACK)->framing.options = scripts % 2 * FRAMING_ON;
	add_greeting(HELLO, 0);
	add(STEP_CHANGE, 1)->change = CHANGE_FRAMES;
	add_packet(WRITE_ONLY, 0, 0, 0);
	end();
}

static void seed_frames(void)
{
	static const u8 firsts[] = { SEND_FIRST, WRITE_FIRST, RESPONSE_FIRST };

	for (u32 i = 0; i < ARRAY_SIZE(firsts); i++) {
		seed_cut_message(firsts[i], PACKET_WAITS, false);
		seed_cut_message(firsts[i], 0, false);
		seed_cut_message(firsts[i], 0, true);
	}
	seed_full_frames(WRITE_FIRST, 0, 0);
	seed_full_frames(SEND_FIRST, 1 << 5, 0);
	seed_full_frames(SEND_FIRST, 0, 1500);
	seed_full_frames(SEND_FIRST, 0, 13);
	seed_crowded_frame();
	seed_flawed_frames();
	seed_selective_acks();
	seed_mixed_train();
}

static void seed_packets(void)
{
	seed_standard_packets();
	formats = FORMATS_FRAMES | FORMATS_AGREED;
	seed_standard_packets();
	seed_frames();
	formats |= FORMATS_NO_CRC;
	seed_frames();
	formats &= ~FORMATS_AGREED;
	for (u8 service = 0; service < SERVICES; service++) {
		seed_greetings(service, SKIFF_FEATURE_FRAMES);
		seed_greetings(service, ALL_FEATURES);
	}
	seed_format_changes();
}

void fail(const char *file, int line, const char *what, u64 got, u64 wanted)
{
	abort();
}

int main(int argc, char **argv)
{
	if (argc != 3 || (strcmp(argv[1], "packets") && strcmp(argv[1], "rings"))) {
		fprintf(stderr, "usage: %s packets|rings FOLDER\n", argv[0]);
		return 2;
	}
	folder = argv[2];
	world_init();
	if (!strcmp(argv[1], "packets"))
		seed_packets();
	else
		seed_rings();
	return 0;
}
