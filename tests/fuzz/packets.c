// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The fuzzer of packets and trains. This makes packets that are as nearly right as a step says. */

#include "wire.h"

#define MAX_LENGTH (SKIFF_MAX_PAYLOAD_BYTES + 16)
#define PAD_SHIFT 4

const enum step_kind own_kind = STEP_PACKET;

/* The packets that wait for the rest of their train. None outlives its script. */
static struct datagram datagram;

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

static void line_up(struct flow *flow, const struct packet_step *step)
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
	size -= step->cut % size;
	if (!datagram.size)
		datagram.segment = size;
	datagram.size += size;
	flow->lined_up++;
}

void play_own_step(struct flow *flow, const struct step *step)
{
	struct flow *peer = flow->qp->peer->flow;

	if (!flow->lined_up && !peer->lined_up)
		datagram.size = 0;
	for (u32 i = 0; i <= step->packet.repeats; i++)
		line_up(flow, &step->packet);
	if (step->packet.options & PACKET_WAITS)
		return;
	wire_deliver(&datagram, &step->packet.train);
	flow->lined_up = 0;
	peer->lined_up = 0;
}
