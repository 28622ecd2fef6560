// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * How a reliable link comes to send native frames, and how it goes back to RoCE.
 *
 * A link that has traffic sends a hello, which is a MAD that other RoCE devices drop. A skiff peer
 * replies with a probe: a frame of the largest size that it would like to send. The answer to that
 * shows it that such frames get through, and that they reach the same peer, since it repeats the
 * probe's nonce. Each direction has its own probes. docs/native.md has the formats.
 *
 * A link takes any frame that its device's settings allow, so this decides only what is sent.
 */

#include <linux/random.h>
#include <rdma/ib_mad.h>

#include "link/capture.h"
#include "link/link.h"

#define GREETING_CLASS 0x0d /* one of the vendor classes that need no OUI */
#define GREETING_VERSION 1
#define GREETING_MAGIC "skiff\0\0"

#define FIRST_WAIT_MS 4
#define WAIT_GROWTH 4
#define MAX_TRIES 6 /* after these a stranger is left alone, and a skiff peer is tried rarely */
#define FULL_SIZE_TRIES 2
#define REST (4 * HZ)
/* How often loss may have a link check its frames' size, and a silent peer may be greeted. */
#define PAUSE (HZ / 10)
/* So many probes in a row have to go unanswered before the format comes under suspicion. */
#define SILENT_PROBES 3
/* The same while other QPs get answers, and this one may only be waiting for its turn. */
#define PATIENT_PROBES 8

/* What is left for a frame, over IPv6, of Ethernet's MTU and of the least that IPv6 allows. */
#define ETHERNET_FRAME_BYTES 1452
#define MODEST_FRAME_BYTES 1232

enum kind {
	HELLO = 1,
	PROBE,
	ANSWER,
};

/* On the wire. The nonce is the MAD's transaction ID, and the kind is its attribute ID. */
struct greeting {
	struct ib_mad_hdr mad;
	char magic[8];
	__be32 source_qpn;
	__be32 dest_qpn;
	__be32 features;
	__be32 frame_bytes; /* of the probe */
	u8 reserved[IB_MGMT_MAD_SIZE - 48];
};

static_assert(sizeof(struct greeting) == IB_MGMT_MAD_SIZE);

/* The link has a new path, or is about to be connected. Under both locks. */
void skiff_greeting_reset(struct skiff_link *link)
{
	struct skiff_wire *wire = link->wire;

	wire->greeting = (struct skiff_greeting){
		.due_at = jiffies,
		.announced = READ_ONCE(link->nic->features),
		.refused_at = jiffies - 1,
		.resent_at = jiffies - PAUSE,
	};
	wire->silent = false;
	wire->framed = false;
	wire->unanswered = true;
}

static void send(struct skiff_cpu *cpu, struct skiff_link *link, enum kind kind, u64 nonce,
		 u32 frame_bytes)
{
	struct skiff_route *route = &link->wire->response_route;
	struct skiff_span *span = &cpu->response;
	struct greeting greeting = {
		.mad.base_version = IB_MGMT_BASE_VERSION,
		.mad.mgmt_class = GREETING_CLASS,
		.mad.class_version = GREETING_VERSION,
		.mad.method = IB_MGMT_METHOD_SEND,
		.mad.tid = cpu_to_be64(nonce),
		.mad.attr_id = cpu_to_be16(kind),
		.magic = GREETING_MAGIC,
		.source_qpn = cpu_to_be32(skiff_qpn(&link->transport)),
		.dest_qpn = cpu_to_be32(skiff_dest_qpn(&link->transport)),
		.features = cpu_to_be32(READ_ONCE(link->nic->features)),
		.frame_bytes = cpu_to_be32(frame_bytes),
	};

	skiff_route_resolve(route, link->nic, &link->path);
	if (!route->local)
		return;
	*span = (struct skiff_span){
		.service = SKIFF_UD,
		.op = SKIFF_OP_SEND,
		.flags = SKIFF_ONLY,
		.pkey = skiff_pkey(&link->transport),
		.segment = sizeof(greeting),
		.dest_qpn = SKIFF_GSI_QPN,
		.packets = 1,
		.length = sizeof(greeting),
		.qkey = IB_QP1_QKEY,
		.src_qpn = SKIFF_GSI_QPN,
	};
	skiff_cursor_init(&span->payload, &greeting, sizeof(greeting));
	skiff_capture_wire(link, route, span);
	if (kind == HELLO) {
		skiff_train_add(&cpu->train, route, &link->path, span);
	} else {
		skiff_frames_begin(&cpu->train, route, &link->path, frame_bytes, true);
		/* Frames without a CRC can be 4 bytes longer than the train would make this one. */
		if (kind == PROBE)
			cpu->train.frame_bytes = frame_bytes;
		skiff_frames_add(&cpu->train, span);
		if (kind == PROBE)
			skiff_frames_pad(&cpu->train);
	}
	skiff_train_end(&cpu->train);
	skiff_stat_add(link->nic->stats, SKIFF_SENT_GREETINGS, 1);
}

/* The largest frame that this host would send, or 0 if the peer is not reached by wire. */
static u32 route_limit(struct skiff_link *link)
{
	struct skiff_route *route = &link->wire->response_route;
	struct dst_entry *dst;

	skiff_route_resolve(route, link->nic, &link->path);
	dst = route->local ? skiff_route_dst(route, &link->path) : NULL;
	return dst ? skiff_frame_limit(dst, &link->path) : 0;
}

static void start_probing(struct skiff_greeting *greeting)
{
	if (greeting->probing)
		return;
	greeting->probing = true;
	greeting->tries = 0;
	greeting->nonce = get_random_u64();
}

static void fall_back(struct skiff_link *link)
{
	struct skiff_greeting *greeting = &link->wire->greeting;

	if (greeting->features)
		skiff_stat_add(link->nic->stats, SKIFF_NATIVE_FALLBACKS, 1);
	WRITE_ONCE(greeting->features, 0);
}

/*
 * Notes a try, and waits longer after each for its answer. With the last the link gives up frames,
 * whether that try was due or a peer's hello has brought it on. A burst of hellos is no reason,
 * because it leaves no time for the answers.
 */
static void await_answer(struct skiff_link *link)
{
	struct skiff_greeting *greeting = &link->wire->greeting;
	unsigned long wait =
		max(msecs_to_jiffies(FIRST_WAIT_MS),
		    nsecs_to_jiffies(2ULL * READ_ONCE(link->wire->peer->congestion.pto_ns)));

	for (u8 try = 0; try < greeting->tries; try++)
		wait *= WAIT_GROWTH;
	if (greeting->tries >= MAX_TRIES - 1 && time_after(jiffies, greeting->sent_at + PAUSE))
		fall_back(link);
	greeting->tries = min(greeting->tries + 1, MAX_TRIES);
	greeting->sent_at = jiffies;
	/* The present jiffy may be nearly over. */
	WRITE_ONCE(greeting->due_at, jiffies + 1 + min_t(unsigned long, wait, 4 * REST));
}

/* A path that drops large frames says nothing, so later probes try smaller ones. */
static void probe(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_greeting *greeting = &link->wire->greeting;
	u32 bytes = route_limit(link);

	if (greeting->tries == FULL_SIZE_TRIES && bytes > ETHERNET_FRAME_BYTES)
		bytes = ETHERNET_FRAME_BYTES;
	else if (greeting->tries >= FULL_SIZE_TRIES)
		bytes = min_t(u32, bytes, MODEST_FRAME_BYTES);
	if (bytes)
		send(cpu, link, PROBE, greeting->nonce, bytes);
}

/*
 * Greetings are outside the window, and a thousand QPs may start at once. So the links to one peer
 * greet it no faster than it acknowledges their traffic.
 */
static bool take_turn(struct skiff_peer *peer)
{
	u32 answers = READ_ONCE(peer->congestion.answers);
	unsigned long greeted_at = READ_ONCE(peer->greeted_at);

	if (answers == READ_ONCE(peer->greeted_after) && greeted_at &&
	    time_before(jiffies, greeted_at + PAUSE))
		return false;
	WRITE_ONCE(peer->greeted_after, answers);
	WRITE_ONCE(peer->greeted_at, jiffies);
	return true;
}

static bool wants_to_probe(struct skiff_link *link)
{
	const struct skiff_greeting *greeting = &link->wire->greeting;

	if (greeting->probing)
		return greeting->tries < MAX_TRIES || greeting->answered;
	return !greeting->features || greeting->frame_bytes != route_limit(link);
}

/* Does what skiff_greeting_is_due() has found due, under the responder's lock. */
void skiff_greet(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_greeting *greeting = &link->wire->greeting;
	u8 features = READ_ONCE(link->nic->features);
	bool changed = greeting->announced != features;

	lockdep_assert_held(&link->responder_lock);
	WRITE_ONCE(greeting->announced, features);
	if (!features || !skiff_is_reliable(&link->transport) ||
	    !skiff_state_receives(skiff_state(&link->transport)) ||
	    !(changed || wants_to_probe(link))) {
		WRITE_ONCE(greeting->due_at, jiffies + REST);
		return;
	}
	if (!take_turn(link->wire->peer) && !changed)
		return;

	greeting->probing &= !changed;
	start_probing(greeting);
	send(cpu, link, HELLO, 0, 0);
	if (greeting->greeted)
		probe(cpu, link);
	await_answer(link);
}

/*
 * Frames have come that the device's settings no longer allow. A hello makes the peer stop sending
 * them. Under the responder's lock.
 */
void skiff_link_refuse_frames(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_greeting *greeting = &link->wire->greeting;

	if (!greeting->greeted || !time_after(jiffies, greeting->refused_at))
		return;
	greeting->refused_at = jiffies;
	send(cpu, link, HELLO, 0, 0);
}

/* Anybody can forge a hello or a probe, so those may take features away but never add one. */
static void take_claim(struct skiff_cpu *cpu, struct skiff_link *link, enum kind kind, u8 features)
{
	struct skiff_greeting *greeting = &link->wire->greeting;
	bool first = !greeting->greeted;

	if (!(features & SKIFF_FEATURE_FRAMES)) {
		/* A probe is a frame too, so the peer gets none until it has offered them again. */
		greeting->greeted = false;
		greeting->refused_at = jiffies;
		fall_back(link);
		return;
	}
	WRITE_ONCE(greeting->features, greeting->features & features);
	greeting->greeted = true;
	if (kind == PROBE && !first && (greeting->features || greeting->tries < MAX_TRIES))
		return;
	/* The tries so far were hellos, or were made while the peer could not answer. */
	greeting->probing &= !first && greeting->tries < MAX_TRIES;
	start_probing(greeting);
	/* A probe is many times the size of a hello, so a flood must not get one for each. */
	if (!time_after(jiffies, first ? greeting->refused_at : greeting->sent_at)) {
		WRITE_ONCE(greeting->due_at, jiffies + 1);
		return;
	}
	probe(cpu, link);
	await_answer(link);
}

static void take_answer(struct skiff_link *link, u64 nonce, u8 features, u32 frame_bytes)
{
	struct skiff_greeting *greeting = &link->wire->greeting;

	if (!greeting->probing || nonce != greeting->nonce || !(features & SKIFF_FEATURE_FRAMES))
		return;
	greeting->probing = false;
	greeting->answered = true;
	WRITE_ONCE(greeting->frame_bytes, frame_bytes);
	/* Whoever sees the features sees a size. Pairs with skiff_link_features(). */
	smp_store_release(&greeting->features, features);
	WRITE_ONCE(greeting->due_at, jiffies + REST);
}

/* Returns the counter of the reason for which it is dropped, or SKIFF_RCVD_GREETINGS. */
static enum skiff_stat take(struct skiff_cpu *cpu, struct skiff_link *link,
			    const struct skiff_arrival *arrival, const struct skiff_span *span,
			    const struct greeting *greeting)
{
	u8 features = be32_to_cpu(greeting->features) &
		      (SKIFF_FEATURE_FRAMES | SKIFF_FEATURE_NO_CRC);
	u32 frame_bytes = be32_to_cpu(greeting->frame_bytes);
	struct skiff_transport *transport = &link->transport;
	u16 kind = be16_to_cpu(greeting->mad.attr_id);
	u64 nonce = be64_to_cpu(greeting->mad.tid);

	if (!skiff_is_reliable(transport) || !skiff_state_receives(skiff_state(transport)) ||
	    !link->wire->peer || be32_to_cpu(greeting->dest_qpn) != skiff_qpn(transport))
		return SKIFF_RCVD_GREETINGS;
	if (!skiff_link_hears(link, arrival->local, &arrival->source) ||
	    be32_to_cpu(greeting->source_qpn) != skiff_dest_qpn(transport))
		return SKIFF_DROP_WRONG_PEER;
	if (!skiff_span_has_pkey(transport, span))
		return SKIFF_DROP_BAD_PKEY;
	if (kind != HELLO && ((kind != PROBE && kind != ANSWER) || !arrival->format ||
			      frame_bytes < SKIFF_MIN_FRAME_BYTES ||
			      frame_bytes > SKIFF_MAX_FRAME_BYTES || frame_bytes % 4))
		return SKIFF_DROP_MALFORMED;
	if (!READ_ONCE(link->nic->features))
		return SKIFF_RCVD_GREETINGS;

	if (kind == PROBE)
		send(cpu, link, ANSWER, nonce, frame_bytes);
	if (kind == ANSWER)
		take_answer(link, nonce, features, frame_bytes);
	else
		take_claim(cpu, link, kind, features);
	return SKIFF_RCVD_GREETINGS;
}

/* Takes a datagram that has come for QP 1, if it is a greeting. Returns whether it was. */
bool skiff_greeting_receive(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
			    const struct skiff_span *span)
{
	enum skiff_stat outcome = SKIFF_RCVD_GREETINGS;
	struct skiff_nic *nic = arrival->local->nic;
	struct skiff_cursor payload = span->payload;
	struct skiff_link *link = NULL;
	struct greeting greeting;

	if (span->length != sizeof(greeting) || span->qkey != IB_QP1_QKEY)
		return false;
	skiff_cursor_read(&payload, &greeting, offsetof(struct greeting, reserved));
	if (greeting.mad.base_version != IB_MGMT_BASE_VERSION ||
	    greeting.mad.mgmt_class != GREETING_CLASS ||
	    greeting.mad.method != IB_MGMT_METHOD_SEND ||
	    memcmp(greeting.magic, GREETING_MAGIC, sizeof(greeting.magic)))
		return false;

	/* A later version is no fault, and nor is a greeting that comes before or after its QP. */
	if (greeting.mad.class_version == GREETING_VERSION)
		link = skiff_table_find(&nic->links, be32_to_cpu(greeting.dest_qpn));
	if (link) {
		spin_lock(&link->responder_lock);
		outcome = take(cpu, link, arrival, span, &greeting);
		spin_unlock(&link->responder_lock);
	}
	if (outcome == SKIFF_RCVD_GREETINGS)
		skiff_stat_add(nic->stats, outcome, 1);
	else
		skiff_stat_drop(nic->stats, be32_to_cpu(greeting.dest_qpn), outcome, 1);
	return true;
}

/*
 * Has the next traffic check which frames get through, though not too often. A path that drops them
 * has the timer resend again and again. A lone resend is more likely due to a full queue, which the
 * probes of many QPs would only keep full. So would the checks of many QPs, so they share a pause.
 */
static void check_soon(struct skiff_greeting *greeting, const struct skiff_peer *peer)
{
	unsigned long greeted_at = READ_ONCE(peer->greeted_at);
	bool again = time_before(jiffies, greeting->resent_at + PAUSE);

	greeting->resent_at = jiffies;
	if (greeting->probing || !again ||
	    (time_after(greeted_at, greeting->sent_at) && time_before(jiffies, greeted_at + PAUSE)))
		return;
	start_probing(greeting);
	WRITE_ONCE(greeting->due_at, greeting->sent_at + PAUSE);
}

/* Frames fit a path whose MTU is below the QP's. Where that may be so, the formats take turns. */
static bool roce_fits(struct skiff_link *link)
{
	u32 bytes = (1U << skiff_mtu_shift(&link->transport)) + SKIFF_MAX_HEADER_BYTES;

	return bytes <= min_t(u32, link->wire->greeting.frame_bytes, route_limit(link));
}

/*
 * The timer has had a packet sent again. The cause may be a path that drops large frames, or all
 * frames, or all packets with this source port. Under the requester's lock.
 */
void skiff_link_resent(struct skiff_link *link)
{
	struct skiff_transport *transport = &link->transport;
	u8 enough = skiff_congestion_silent(transport) ? SILENT_PROBES : PATIENT_PROBES;
	struct skiff_wire *wire = link->wire;
	__be16 port;

	spin_lock(&link->responder_lock);
	if (wire->greeting.features)
		check_soon(&wire->greeting, wire->peer);
	if (wire->greeting.answered &&
	    (skiff_requester_retries(transport) || skiff_requester_probes(transport) >= enough)) {
		wire->silent = roce_fits(link) || !wire->silent;
		port = htons(get_random_u32() | IB_ROCE_UDP_ENCAP_VALID_PORT_MIN);
		skiff_route_forget(&link->request_route);
		skiff_route_forget(&wire->response_route);
		link->request_route.source_port = port;
		wire->response_route.source_port = port;
	}
	spin_unlock(&link->responder_lock);
}

/*
 * The requester has made progress after a silence. A peer answers in the format that it was asked
 * in, so a frame means that it was only slow. Under the requester's lock.
 */
void skiff_link_end_silence(struct skiff_link *link, const struct skiff_arrival *arrival)
{
	struct skiff_greeting *greeting = &link->wire->greeting;

	link->wire->silent = false;
	if (arrival->format)
		return;
	spin_lock(&link->responder_lock);
	if (greeting->features) {
		fall_back(link);
		greeting->probing = false;
		WRITE_ONCE(greeting->due_at, jiffies);
	}
	spin_unlock(&link->responder_lock);
}
