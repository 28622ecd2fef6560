// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The fuzzer of packets, frames and greetings. This makes each as nearly right as a step says. */

#include "wire.h"

#define MAX_LENGTH (SKIFF_MAX_PAYLOAD_BYTES + 16)
#define MAX_RECORD_LENGTH (MAX_FRAME + 16)
#define PAD_SHIFT 4
#define BTH_SOLICITED 0x80 /* in its second byte */
#define BTH_ACK_REQUEST 0x80 /* in its ninth */

/* The packets that wait for the rest of their train. None outlives its script. */
static struct datagram datagram;
/* The last of them, if it is a frame that may take another record, and where its records end. */
static u8 *open_frame;
static u32 open_bytes;

static void change_word(u8 *at, u32 difference)
{
	put_unaligned_be32(get_unaligned_be32(at) ^ difference, at);
}

/* An address and a key lie like this in both the RETH and the AtomicETH. */
static void resolve_range(const struct flow *flow, u8 *at)
{
	u64 address = get_unaligned_be64(at);
	u32 key = get_unaligned_be32(at + 8);

	resolve(flow, &key, &address);
	put_unaligned_be64(address, at);
	put_unaligned_be32(key, at + 8);
}

static void resolve_extensions(const struct flow *flow, u8 opcode, u8 *at)
{
	const struct skiff_opcode *row = &skiff_opcodes[opcode];
	u32 key = get_unaligned_be32(at);

	if (opcode >> SKIFF_SERVICE_SHIFT == SKIFF_UD) {
		change_word(at, QKEY);
	} else if (row->flags & SKIFF_INV) {
		resolve(flow, &key, NULL);
		put_unaligned_be32(key, at);
	} else if (row->op == SKIFF_OP_FLUSH || row->op == SKIFF_OP_TYPED_ATOMIC) {
		resolve_range(flow, at + 4);
	} else if (row->op != SKIFF_OP_SEND && !skiff_op_is_response(row->op) &&
		   (row->flags & SKIFF_FIRST)) {
		resolve_range(flow, at);
	}
}

static void resolve_header(const struct flow *flow, u8 *header, u32 length)
{
	const struct skiff_transport *transport = flow->qp->transport;
	u32 word = get_unaligned_be32(header + 8), psn = word + flow->lined_up;

	header[0] ^= transport->service << SKIFF_SERVICE_SHIFT;
	header[1] ^= (-length & 3) << PAD_SHIFT;
	change_word(header, transport->pkey);
	change_word(header + 4, transport->pd_ctx.qpn);
	psn += skiff_op_is_response(skiff_opcodes[header[0]].op) ? transport->requester.acked_psn :
								   transport->responder.psn;
	put_unaligned_be32((word & ~SKIFF_PSN_MASK) | (psn & SKIFF_PSN_MASK), header + 8);
	if (header[0] >> SKIFF_SERVICE_SHIFT == SKIFF_XRC &&
	    !skiff_op_is_response(skiff_opcodes[header[0]].op))
		change_word(header + SKIFF_BTH_BYTES, srqn_of(flow->qp));
	resolve_extensions(flow, header[0],
			   header + SKIFF_BTH_BYTES +
				   (header[0] >> SKIFF_SERVICE_SHIFT == SKIFF_XRC ? 4 : 0));
}

/* An address and a key follow the tag header of a rendezvous, for the READ that it starts. */
static void resolve_rendezvous(const struct flow *flow, u8 *payload, u32 length)
{
	if (length >= RENDEZVOUS_HEADER_BYTES && payload[0] == TAG_RENDEZVOUS)
		resolve_range(flow->qp->peer->flow, payload + TAG_HEADER_BYTES);
}

/* The datagram's newest packet or frame starts at @start. */
static void end_at(const u8 *start, u32 size)
{
	if (start == datagram.bytes)
		datagram.segment = size;
	datagram.size = start + size - datagram.bytes;
}

static void line_up_packet(struct flow *flow, const struct packet_step *step)
{
	u32 length = step->options & PACKET_FULL ? 1U << flow->qp->settings.mtu_shift :
						   step->length % MAX_LENGTH;
	u8 header[SKIFF_MAX_HEADER_BYTES], *packet = datagram.bytes + datagram.size;
	u32 header_bytes, size;

	memcpy(header, step->header, sizeof(header));
	resolve_header(flow, header, length);
	header_bytes = max(skiff_opcodes[header[0]].header_bytes, SKIFF_BTH_BYTES);
	size = header_bytes + (length + 3) / 4 * 4 + SKIFF_ICRC_BYTES;
	if (size > MAX_TRAIN_BYTES - datagram.size)
		return;

	memcpy(packet, header, header_bytes);
	random_fill(packet + header_bytes, size - header_bytes);
	memcpy(packet + header_bytes, step->payload, min(length, sizeof(step->payload)));
	resolve_rendezvous(flow, packet + header_bytes, length);
	end_at(packet, size - step->cut % size);
	open_frame = NULL;
	flow->lined_up++;
}

static void begin_frame(const struct qp *qp, const u8 *bth, const struct framing *framing)
{
	open_frame = datagram.bytes + datagram.size;
	open_bytes = frame_begin(open_frame, dest_qpn_in(bth), qp->settings.mtu_shift);
	memcpy(open_frame + 2, bth + 2, sizeof(u16));
	if (framing->options & FRAMING_NO_CRC)
		open_frame[1] |= NO_CRC_BIT;
	for (u32 i = 0; i < sizeof(framing->difference); i++)
		open_frame[i] ^= framing->difference[i];
}

/* Returns the offset of a record that would go on from it. */
static u32 line_up_record(struct flow *flow, const struct packet_step *step, u32 offset)
{
	static u8 payload[MAX_RECORD_LENGTH];
	u32 mtu = 1U << flow->qp->settings.mtu_shift, size, padding = 4 * step->framing.padding;
	u8 header[SKIFF_MAX_HEADER_BYTES];
	struct record record = {
		.length = step->options & PACKET_FULL ? mtu : step->length % MAX_RECORD_LENGTH,
		.offset = offset,
		.extensions = header + SKIFF_BTH_BYTES,
		.payload = payload,
	};
	struct frame frame = { .mtu = mtu };

	if (2 * sizeof(header) + record.length + padding > MAX_TRAIN_BYTES - datagram.size)
		return offset;
	memcpy(header, step->header, sizeof(header));
	resolve_header(flow, header, 0);
	record.opcode = header[0];
	record.psn = get_unaligned_be32(header + 8);
	record.flags = step->framing.flags | (header[1] & BTH_SOLICITED ? RECORD_SOLICITED : 0) |
		       (header[8] & BTH_ACK_REQUEST ? RECORD_ACK_REQUEST : 0);
	random_fill(payload, record.length);
	memcpy(payload, step->payload, sizeof(step->payload));
	resolve_rendezvous(flow, payload, record.length);

	/* A frame that has been cut short takes no more. */
	if (!open_frame || !(step->framing.options & FRAMING_SHARED) ||
	    open_frame + open_bytes > datagram.bytes + datagram.size)
		begin_frame(flow->qp, header, &step->framing);
	open_bytes = frame_add(open_frame, open_bytes, &record);
	random_fill(open_frame + open_bytes, padding + sizeof(u32));
	size = open_bytes + padding + (open_frame[1] & NO_CRC_BIT ? 0 : sizeof(u32));
	end_at(open_frame, size - step->cut % size);
	flow->lined_up += record_packets(&frame, &record);
	return skiff_opcodes[record.opcode].flags & SKIFF_LAST ? 0 : (offset + record.length) % mtu;
}

static void line_up(struct flow *flow, const struct packet_step *step)
{
	u32 offset = step->framing.offset % SKIFF_MAX_PAYLOAD_BYTES;

	for (u32 i = 0; i <= step->repeats; i++) {
		if (step->framing.options & FRAMING_ON)
			offset = line_up_record(flow, step, offset);
		else
			line_up_packet(flow, step);
	}
}

/* It has the nonce that an answer needs, as if the attacker had seen the probe. */
static void line_up_greeting(const struct qp *qp, const struct greeting_step *step)
{
	u8 mad[GREETING_BYTES], *start = datagram.bytes + datagram.size;
	bool framed = (step->kind != HELLO) ^ (step->other_way % 2);
	u32 size;

	if (datagram.size > MAX_TRAIN_BYTES - GREETING_DATAGRAM_BYTES)
		return;
	greeting_write(mad, qp, step->kind, qp->driver.link.wire->greeting.nonce, step->features,
		       step->size);
	size = greeting_wrap(start, mad, framed);
	end_at(start, framed ? frame_end(start, size) : size);
	start[step->flaw_at] ^= step->flaw;
	open_frame = NULL;
}

void play_own_step(struct flow *flow, const struct step *step)
{
	enum step_kind kind = step->kind % STEP_KINDS;
	struct flow *peer = flow->qp->peer->flow;

	if (kind != STEP_PACKET && kind != STEP_GREETING)
		return;
	if (!flow->waits && !peer->waits) {
		datagram.size = 0;
		open_frame = NULL;
	}
	if (kind == STEP_GREETING)
		line_up_greeting(flow->qp, &step->greeting);
	else
		line_up(flow, &step->packet);
	flow->waits = kind == STEP_PACKET && (step->packet.options & PACKET_WAITS);
	if (flow->waits)
		return;
	wire_deliver(&datagram, kind == STEP_PACKET ? &step->packet.train : &step->greeting.train);
	flow->lined_up = 0;
	peer->lined_up = 0;
	peer->waits = false;
}
