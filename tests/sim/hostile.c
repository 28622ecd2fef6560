// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Ring entries and packets that are nearly right, or plain noise. Memory that a QP has no right to
 * is poisoned or guarded, every request must still complete once, and a bystander must not notice.
 */

#include "proto/private.h"
#include "scene.h"

#define ROUNDS 30

/* The keys and addresses that an attacker may try. */
static const struct skiff_mr_attr *known[8];

static struct scene begin(void)
{
	static const u8 services[] = { SKIFF_RC, SKIFF_RC, SKIFF_RC, SKIFF_UC, SKIFF_UD };
	struct settings settings = default_settings;
	struct scene scene;

	settings.service = services[below(sizeof(services))];
	settings.rnr_retry = 2;
	settings.depth = 16;
	settings.signal_all = true;
	settings.extras = below(ALL_EXTRAS + 1) &
			  (settings.service == SKIFF_RC ? ALL_EXTRAS : WITH_COUNTERS);
	run_budget = chance(70) ? FULL_BUDGET : 1;
	scene = scene_create(&settings);
	known[0] = scene.local;
	known[1] = scene.remote;
	known[2] = memory_create(scene.qp, 500, IB_ACCESS_REMOTE_READ | IB_ACCESS_MW_BIND);
	known[3] = memory_create(scene.peer, 500, IB_ACCESS_REMOTE_READ);
	known[4] = &region_create(scene.qp, SKIFF_REGION_WINDOW_1)->attr;
	known[5] = &region_create(scene.qp, SKIFF_REGION_WINDOW_2)->attr;
	known[6] = &region_create(scene.qp, SKIFF_REGION_FAST)->attr;
	known[7] = memory_create(scene.peer, 512, ALL_ACCESS);
	container_of(known[7], struct skiff_region, attr)->pd = known;
	memory_forbid(known[7]);
	return scene;
}

static u32 odd_length(void)
{
	static const u32 lengths[] = {
		0, 1, 8, 256, 257, 500, SCENE_BYTES, SCENE_BYTES + 1, SKIFF_MAX_MESSAGE, -8, -1
	};

	return chance(70) ? lengths[below(ARRAY_SIZE(lengths))] : below(SCENE_BYTES);
}

static struct skiff_sge odd_range(void)
{
	const struct skiff_mr_attr *attr = known[below(ARRAY_SIZE(known))];
	struct skiff_sge sge = { attr->iova, odd_length(), attr->key };

	if (chance(50))
		sge.addr += (chance(50) ? attr->length - sge.length : 0) + below(3) - 1;
	return sge;
}

static void scramble(u8 *bytes, u32 length)
{
	if (chance(10))
		random_fill(bytes, length);
	while (chance(60))
		bytes[below(length)] ^= chance(50) ? 1 << below(8) : random_word();
}

static void spoil_entry(union send_entry *entry)
{
	struct skiff_sge range = odd_range();
	struct skiff_send_wqe *wqe = &entry->wqe;

	if (wqe->opcode == SKIFF_WR_BIND_MW) {
		wqe->bind = (struct skiff_wqe_bind){ range.addr, (s32)range.length, range.lkey,
						     known[4 + below(2)]->key };
		wqe->bind.access = below(256);
	} else if (chance(40)) {
		wqe->remote.addr = range.addr;
		wqe->remote.rkey = range.lkey;
	}
	wqe->invalidate_rkey = odd_range().lkey;
	if (chance(40)) {
		wqe->count = below(MAX_SGE + 2);
		for (int i = 0; i < MAX_SGE; i++)
			wqe->sge[i] = odd_range();
	}
	scramble(entry->bytes, sizeof(*wqe) + sizeof(*wqe->sge));
}

/* SENDs start with it. */
static void write_tag_header(const struct scene *scene)
{
	struct skiff_sge source = chance(50) ? whole(scene->local) : odd_range();
	u8 header[RENDEZVOUS_HEADER_BYTES];

	random_fill(header, sizeof(header));
	header[0] = below(TAG_EAGER + 2);
	put_unaligned_be64(source.addr, header + 16);
	put_unaligned_be32(source.lkey, header + 24);
	put_unaligned_be32(odd_length(), header + sizeof(header) - 4);
	memory_write(scene->local, 0, header, sizeof(header));
}

static void post_requests(const struct scene *scene, bool spoiled)
{
	for (u32 count = 1 + below(6); count; count--) {
		u8 opcode = below(spoiled && chance(10) ? SKIFF_WR_REG_MR + 1 : 7);
		struct skiff_sge buffer = chance(90) ? whole(scene->remote) : odd_range();
		union send_entry entry;

		if (chance(20))
			opcode = spoiled ? SKIFF_WR_LOCAL_INV + below(9) : SKIFF_WR_ATOMIC_WRITE;
		if (scene->qp->settings.service != SKIFF_RC && chance(80))
			opcode = scene->qp->settings.service == SKIFF_UD ? 2 + below(2) : below(4);
		entry = scene_request(scene, opcode,
				      opcode > SKIFF_WR_READ ? 8 : below(chance(30) ? 70 : 1100));
		if ((scene->qp->settings.extras & WITH_TYPED_ATOMICS) && chance(20))
			entry = scene_typed(scene, 1 + below(128));
		if (spoiled && chance(60))
			spoil_entry(&entry);
		qp_post_send(scene->qp, &entry);
		scene_post_recv(scene, buffer);
		/* Any odd tag matches. */
		if (scene->qp->settings.extras & WITH_TAGS)
			tags_add(scene->peer, 1, 1, &buffer, 1);
	}
}

static void end_round(const struct scene *scene, u32 first_index)
{
	struct qp *qp = scene->qp, *peer = scene->peer;

	run_until_idle();
	check_equal(qp->sent.count, qp->driver.sq.ring.header->client_index - first_index);
	qp_set_state(peer, IB_QPS_ERR);
	run_until_idle();
	check_equal(peer->received.count, qp_recvs_due(peer));
	tags_check_idle(peer);
	qp->sent.count = 0;
	peer->received.count = 0;
	pair_reconnect(qp);
}

static bool spoil_packet(u8 *packet, u32 *bytes)
{
	u32 header = skiff_opcodes[packet[0]].header_bytes;
	u32 qpn = get_unaligned_be32(packet + 4);
	struct skiff_sge range = odd_range();

	/* The bystander is the second pair. */
	if (qp_find(qpn) != world.qps[0] && qp_find(qpn) != world.qps[1])
		return true;
	if (chance(10))
		link_send_bytes(packet, *bytes, below(4 * LATENCY));
	if (chance(75))
		return true;
	if (header >= SKIFF_BTH_BYTES + 16 && chance(50)) {
		u8 *reth = packet + SKIFF_BTH_BYTES + (packet[0] == TYPED_OPCODE ? 4 : 0);

		put_unaligned_be64(range.addr, reth);
		put_unaligned_be32(range.lkey, reth + 8);
		put_unaligned_be32(range.length, reth + 12);
	}
	if (chance(30))
		packet[0] = (packet[0] & 0xe0) | below(32);
	if (chance(30))
		*bytes = SKIFF_BTH_BYTES + (chance(50) ? below(12) * 4 : below(1100));
	scramble(packet, header);
	put_unaligned_be32(qpn, packet + 4);
	return true;
}

static void run_rounds(bool spoiled_entries)
{
	struct settings settings = default_settings;
	struct scene scene = begin(), bystander;

	/* Its keys stay unknown, and out of reach of a flipped bit. */
	settings.own_pd = true;
	bystander = scene_create(&settings);
	for (int round = 0; round < ROUNDS; round++) {
		u32 first_index = scene.qp->driver.sq.ring.header->client_index;

		write_tag_header(&scene);
		post_requests(&scene, spoiled_entries);
		scene_post(&bystander, SKIFF_WR_WRITE, 600);
		end_round(&scene, first_index);
	}
	check_all_succeeded(bystander.qp, ROUNDS);
}

static void hostile_ring_entries(void)
{
	world.link.direct = below(2) * 100;
	run_rounds(true);
}

static void hostile_packets(void)
{
	world.link.filter = spoil_packet;
	run_rounds(false);
}

static void forge_with_imm(const struct scene *scene, bool write)
{
	u8 message[TAG_HEADER_BYTES + 1] = { TAG_EAGER };
	struct skiff_span span;

	skiff_span_begin(scene->qp->transport, &span, write ? SKIFF_OP_WRITE : SKIFF_OP_SEND,
			 default_settings.psn);
	span.flags |= SKIFF_IMM;
	span.iova = scene->remote->iova;
	span.rkey = scene->remote->key;
	span.extent = sizeof(message);
	span.length = sizeof(message);
	skiff_cursor_init(&span.payload, message, sizeof(message));
	link_send(&span);
	run_until_idle();
}

/* The first request keeps its receive while it waits for a page, and another comes in its place. */
static void changed_retry_keeps_the_unexpected_count(void)
{
	struct settings settings = default_settings;
	bool write_first = chance(50);
	struct scene scene;

	settings.extras = WITH_TAGS;
	scene = scene_create(&settings);
	paging_adopt(scene.remote);
	scene_post_recv(&scene, whole(scene.remote));
	forge_with_imm(&scene, write_first);
	check_equal(scene.peer->received.count, 0);
	forge_with_imm(&scene, !write_first);
	check_equal(scene.peer->received.count, 1);
	check_equal(scene.peer->transport->state, write_first ? IB_QPS_RTS : IB_QPS_ERR);
	tags_check_idle(scene.peer);
}

static void write_cannot_use_a_matched_tag(void)
{
	struct settings settings = default_settings;
	struct skiff_sge buffer;
	struct scene scene;

	settings.extras = WITH_TAGS;
	scene = scene_create(&settings);
	paging_adopt(scene.remote);
	buffer = whole(scene.remote);
	tags_add(scene.peer, 0, 0, &buffer, 1);
	forge_with_imm(&scene, false);
	check_equal(scene.peer->matching.done, 0);
	forge_with_imm(&scene, true);
	check_equal(scene.peer->matching.done, 1);
	check_equal(scene.peer->transport->state, IB_QPS_ERR);
}

static struct expected_read {
	const u8 *wanted;
	u32 left;
	u32 psn;
} long_read;

static bool check_response(u8 *packet, u32 *bytes)
{
	struct skiff_span span;

	check(skiff_packet_parse(packet, *bytes, &span));
	if (span.op != SKIFF_OP_READ_RESPONSE)
		return true;
	check_equal(span.psn, long_read.psn++ & SKIFF_PSN_MASK);
	check(span.length <= long_read.left);
	check(!memcmp(packet + skiff_opcodes[*packet].header_bytes, long_read.wanted, span.length));
	long_read.wanted += span.length;
	long_read.left -= span.length;
	check_equal(!!(span.flags & SKIFF_LAST), !long_read.left);
	return false;
}

/* Other devices ask for a whole message at once, which skiff's requester never does. */
static void read_of_several_spans(void)
{
	u32 length = SKIFF_SPAN_BYTES + 1 + below(3 * SKIFF_SPAN_BYTES);
	struct qp *qp = pair_create(&default_settings);
	struct skiff_mr_attr *memory = memory_create(qp->peer, length, ALL_ACCESS);
	u8 *bytes = allocate(length);
	struct skiff_span request;

	random_fill(bytes, length);
	memory_write(memory, 0, bytes, length);
	long_read = (struct expected_read){ bytes, length, default_settings.psn };
	world.link.filter = check_response;

	skiff_span_begin(qp->transport, &request, SKIFF_OP_READ, default_settings.psn);
	request.iova = memory->iova;
	request.rkey = memory->key;
	request.extent = length;
	link_send(&request);
	run_until_idle();
	check_equal(long_read.left, 0);
}

const struct test hostile_tests[] = {
	TEST(hostile_ring_entries, 1000),
	TEST(hostile_packets, 1000),
	TEST(changed_retry_keeps_the_unexpected_count, 10),
	TEST(write_cannot_use_a_matched_tag, 10),
	TEST(read_of_several_spans, 10),
	{},
};
