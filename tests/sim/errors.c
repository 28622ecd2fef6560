// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each error status: who is told, and what becomes of the requests before and after. */

#include "scene.h"

#define NO_EVENT SIM_EVENT_TYPES

/* Seeds choose the carrier and the budget. */
static struct scene begin_with(u8 service, u8 extras)
{
	struct settings settings = default_settings;

	settings.service = service;
	settings.extras = extras;
	world.link.direct = below(2) * 100;
	run_budget = chance(50) ? 1 : FULL_BUDGET;
	return scene_create(&settings);
}

static struct scene begin(u8 service)
{
	return begin_with(service, chance(50) ? WITH_COUNTERS : 0);
}

static void fails_with(const struct scene *scene, const union send_entry *entry,
		       enum ib_wc_status status)
{
	const struct log *log = &scene->qp->sent;
	union send_entry faulty = *entry;

	faulty.wqe.flags &= ~SKIFF_WR_SIGNALED;
	scene_post(scene, SKIFF_WR_READ, 600);
	scene_post(scene, SKIFF_WR_WRITE, 600);
	qp_post_send(scene->qp, &faulty);
	scene_post(scene, SKIFF_WR_WRITE, 600);
	run_until_idle();
	check_equal(log->count, 4);
	check_equal(log->entries[0].status, IB_WC_SUCCESS);
	check_equal(log->entries[1].status, IB_WC_SUCCESS);
	check_equal(log->entries[2].status, status);
	check_equal(log->entries[3].status, IB_WC_WR_FLUSH_ERR);
	check_equal(scene->qp->transport->state, IB_QPS_ERR);
}

/* The peer learns of it once: from a receive, or else from an event. */
static void peer_failed(const struct scene *scene, enum ib_wc_status status, int event)
{
	check_equal(scene->peer->transport->state, IB_QPS_ERR);
	check_equal(scene->peer->received.count, !!status);
	check_equal(scene->peer->received.entries[0].status, status);
	for (int type = 0; type < SIM_EVENT_TYPES; type++)
		check_equal(scene->peer->events[type], type == event);
}

static void local_length_error(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry =
		chance(50) ? scene_request(&scene, SKIFF_WR_FETCH_ADD, 4) :
			     scene_request(&scene, SKIFF_WR_WRITE, SKIFF_MAX_MESSAGE + 1);

	fails_with(&scene, &entry, IB_WC_LOC_LEN_ERR);
}

static void local_operation_error(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_WRITE, 8);

	if (chance(50))
		entry.wqe.opcode = chance(50) ? SKIFF_WR_REG_MR : 10;
	else if (chance(50))
		entry.wqe.count = MAX_SGE + 1;
	else
		entry.wqe.flags |= 0x80;
	fails_with(&scene, &entry, IB_WC_LOC_QP_OP_ERR);
}

static void local_protection_error(void)
{
	struct scene scene = begin(SKIFF_RC);
	bool read = chance(50);
	union send_entry entry =
		scene_request(&scene, read ? SKIFF_WR_READ : SKIFF_WR_WRITE, SCENE_BYTES);

	if (chance(50))
		entry.wqe.sge[0].addr++;
	else
		entry.wqe.sge[0] = whole(memory_create(read ? scene.qp : scene.peer, 8, 0));
	fails_with(&scene, &entry, IB_WC_LOC_PROT_ERR);
	check_equal(scene.peer->transport->state, IB_QPS_RTS);
}

static void bind_error(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_BIND_MW, 0);
	u32 key = region_create(scene.qp, SKIFF_REGION_WINDOW_1)->attr.key;

	entry.wqe.bind = (struct skiff_wqe_bind){
		scene.local->iova, SCENE_BYTES + 1, scene.local->key, key, key, REMOTE_ACCESS
	};
	fails_with(&scene, &entry, IB_WC_MW_BIND_ERR);
}

static void remote_access_error(void)
{
	static const u8 opcodes[] = { SKIFF_WR_WRITE, SKIFF_WR_READ, SKIFF_WR_FETCH_ADD,
				      SKIFF_WR_COMPARE_SWAP, SKIFF_WR_ATOMIC_WRITE };
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, opcodes[below(sizeof(opcodes))], 8);

	if (chance(50)) {
		entry.wqe.remote.addr += chance(50) ? SCENE_BYTES : -8;
	} else {
		struct skiff_mr_attr *memory = memory_create(scene.peer, 16, 0);

		entry.wqe.remote.addr = (memory->iova + 7) & ~7ULL;
		entry.wqe.remote.rkey = memory->key;
	}
	fails_with(&scene, &entry, IB_WC_REM_ACCESS_ERR);
	peer_failed(&scene, IB_WC_SUCCESS, IB_EVENT_QP_ACCESS_ERR);
}

static void misaligned_atomic(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_FETCH_ADD, 8);

	entry.wqe.remote.addr += 1 + below(7);
	fails_with(&scene, &entry, IB_WC_REM_INV_REQ_ERR);
	peer_failed(&scene, IB_WC_SUCCESS, IB_EVENT_QP_REQ_ERR);
}

static void invalid_typed_atomic(void)
{
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	union send_entry entry = scene_typed(&scene, 4);
	struct skiff_wqe_remote *remote = &entry.wqe.remote;

	switch (1 + below(7)) {
	case 1:
		skiff_transport_extend(scene.qp->transport, 0, 0);
		break;
	case 2:
		remote->typed.op = SKIFF_ATOMIC_MSWAP + 1;
		break;
	case 3:
		remote->typed.type = SKIFF_TYPE_LONG_DOUBLE_COMPLEX + 1;
		break;
	case 4:
		remote->typed.op = SKIFF_ATOMIC_BOR;
		remote->typed.type = SKIFF_TYPE_FLOAT;
		break;
	case 5:
		remote->typed.op = SKIFF_ATOMIC_READ;
		remote->typed.flags = 0;
		break;
	case 6:
		remote->typed.flags |= 2 << below(7);
		break;
	default:
		remote->typed.reserved = 1;
	}
	fails_with(&scene, &entry, IB_WC_LOC_QP_OP_ERR);
}

static void typed_atomic_of_wrong_length(void)
{
	static const u32 counts[] = { 0, 256 / sizeof(u16) + 1, (1U << 31) + 4 };
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	bool bad_count = chance(50);
	union send_entry entry = scene_typed(&scene, bad_count ? counts[below(3)] : 4);

	if (!bad_count)
		entry.wqe.sge[0].length += chance(50) ? 1 : -1;
	fails_with(&scene, &entry, IB_WC_LOC_LEN_ERR);
}

static void typed_atomic_without_memory(void)
{
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	union send_entry entry = scene_typed(&scene, 4);
	struct skiff_mr_attr *read_only = memory_create(scene.qp, 8, 0);

	if (chance(30)) {
		entry.wqe.sge[0].lkey++;
	} else if (chance(50)) {
		entry.wqe.remote.typed.result_addr = scene.local->iova + SCENE_BYTES - 7;
	} else {
		entry.wqe.remote.typed.result_addr = read_only->iova;
		entry.wqe.remote.typed.result_lkey = read_only->key;
	}
	fails_with(&scene, &entry, IB_WC_LOC_PROT_ERR);
}

/* The end of the run finds any change to memory that lacks local write access. */
static void aim_at_fresh_memory(const struct scene *scene, union send_entry *entry, u32 access)
{
	struct skiff_mr_attr *memory = memory_create(scene->peer, 64, IB_ACCESS_REMOTE_ATOMIC);

	memory->access = access;
	entry->wqe.remote.addr = memory->iova;
	entry->wqe.remote.rkey = memory->key;
}

static void typed_atomic_without_access(void)
{
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	union send_entry entry = scene_typed(&scene, 4);
	bool beyond = chance(50);

	aim_at_fresh_memory(&scene, &entry,
			    beyond ? REMOTE_ACCESS : REMOTE_ACCESS & ~IB_ACCESS_REMOTE_ATOMIC);
	if (beyond)
		entry.wqe.remote.addr += 64 - 3 * sizeof(u16);
	fails_with(&scene, &entry, IB_WC_REM_ACCESS_ERR);
	peer_failed(&scene, IB_WC_SUCCESS, IB_EVENT_QP_ACCESS_ERR);
}

/* After the BTH come the operation, the type, the flags, a reserved byte and a RETH. */
static bool spoil_typed_header(u8 *packet, u32 *bytes)
{
	static const u8 changes[][2] = {
		{ 0, SKIFF_ATOMIC_MSWAP + 1 },
		{ 0, SKIFF_ATOMIC_CSWAP },
		{ 1, 0xff },
		{ 2, 3 },
		{ 3, 1 },
		{ 16, 0x80 },
		{ 19, 0 },
		{ 19, 9 },
		{ 19, 10 },
	};
	const u8 *change = changes[below(ARRAY_SIZE(changes))];

	if (packet[0] == TYPED_OPCODE)
		packet[SKIFF_BTH_BYTES + change[0]] = change[1];
	return true;
}

static void typed_atomic_refused_by_peer(void)
{
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	union send_entry entry = scene_typed(&scene, 4);
	struct skiff_mr_attr *memory = memory_create(scene.peer, 64, REMOTE_ACCESS);
	u32 way = below(8);

	entry.wqe.remote.rkey = memory->key;
	/* The first two are aligned either as an iova or as an address. */
	if (way < 2)
		memory->iova = 1;
	entry.wqe.remote.addr = memory->iova + (way == 1);
	if (way == 2) {
		skiff_transport_extend(scene.peer->transport, 0, 0);
		pair_reconnect(scene.qp);
	} else if (way == 3) {
		qp_set_access(scene.peer, REMOTE_ACCESS & ~IB_ACCESS_REMOTE_ATOMIC);
	} else if (way > 3) {
		world.link.direct = 0;
		world.link.filter = spoil_typed_header;
	}
	fails_with(&scene, &entry, IB_WC_REM_INV_REQ_ERR);
	peer_failed(&scene, IB_WC_SUCCESS, IB_EVENT_QP_REQ_ERR);
}

static bool ask_for_other_results(u8 *packet, u32 *bytes)
{
	if (packet[0] == TYPED_OPCODE)
		packet[SKIFF_BTH_BYTES + 2] ^= SKIFF_ATOMIC_FETCH;
	return true;
}

static void typed_response_of_wrong_length(void)
{
	struct scene scene = begin_with(SKIFF_RC, WITH_TYPED_ATOMICS);
	union send_entry entry = scene_typed(&scene, 4);

	entry.wqe.remote.typed.flags = below(2);
	world.link.direct = 0;
	world.link.filter = ask_for_other_results;
	fails_with(&scene, &entry, IB_WC_BAD_RESP_ERR);
}

static void short_receive(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND, 1000);

	scene_post_recv(&scene, whole(memory_create(scene.peer, 999, ALL_ACCESS)));
	fails_with(&scene, &entry, IB_WC_REM_INV_REQ_ERR);
	peer_failed(&scene, IB_WC_LOC_LEN_ERR, NO_EVENT);
}

static void read_only_receive(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND, 1000);

	scene_post_recv(&scene, whole(memory_create(scene.peer, 1000, 0)));
	fails_with(&scene, &entry, IB_WC_REM_OP_ERR);
	peer_failed(&scene, IB_WC_LOC_PROT_ERR, NO_EVENT);
}

static void broken_receive_queue(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND, 8);
	union recv_entry recv = { .wqe.count = chance(50) ? MAX_SGE + 1 : 0 };
	bool malformed = chance(50);

	recv.wqe.reserved = !recv.wqe.count;
	qp_post_recv(scene.peer, &recv);
	if (!malformed)
		scene.peer->rq->ring.header->client_index += MAX_RECVS;
	fails_with(&scene, &entry, IB_WC_REM_OP_ERR);
	if (malformed)
		peer_failed(&scene, IB_WC_LOC_QP_OP_ERR, NO_EVENT);
	else
		peer_failed(&scene, IB_WC_SUCCESS, IB_EVENT_QP_FATAL);
}

/* A request keeps its place in the ring until it has completed. */
static void overfull_send_queue(void)
{
	struct scene scene = begin(SKIFF_RC);

	qp_set_state(scene.peer, IB_QPS_ERR);
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	qp_kick_now(scene.qp);
	scene.qp->driver.sq.ring.header->client_index += default_settings.depth;
	run_until_idle();
	check_equal(scene.qp->events[IB_EVENT_QP_FATAL], 1);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_WR_FLUSH_ERR);
}

static void invalidating_a_plain_key(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND_WITH_INV, 8);

	entry.wqe.invalidate_rkey = scene.remote->key;
	scene_post_recv(&scene, whole(scene.remote));
	fails_with(&scene, &entry, IB_WC_REM_ACCESS_ERR);
	peer_failed(&scene, IB_WC_LOC_ACCESS_ERR, NO_EVENT);
}

/* Only the last packet tells of the immediate, so a longer WRITE is refused as any other is. */
static void write_with_imm_and_bad_key(void)
{
	struct scene scene = begin(SKIFF_RC);
	bool one_packet = chance(50), posted = chance(75);
	union send_entry entry =
		scene_request(&scene, SKIFF_WR_WRITE_WITH_IMM, 1 + below(256) + !one_packet * 256);

	entry.wqe.remote.rkey++;
	if (posted)
		scene_post_recv(&scene, whole(scene.remote));
	fails_with(&scene, &entry, IB_WC_REM_ACCESS_ERR);
	if (one_packet && posted)
		peer_failed(&scene, IB_WC_LOC_ACCESS_ERR, NO_EVENT);
	else
		peer_failed(&scene, posted ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS,
			    IB_EVENT_QP_ACCESS_ERR);
}

/* The sender hears of exactly those messages that the receiver does. */
static void receive_completion_is_lost(void)
{
	struct scene scene = begin(SKIFF_RC);
	u8 opcode = chance(50) ? SKIFF_WR_SEND : SKIFF_WR_WRITE_WITH_IMM;
	u32 room = 1 + below(3), length = below(700);

	qp_limit_recv_cq(scene.peer, room);
	for (u32 i = 0; i < room + 2; i++) {
		scene_post_recv(&scene, whole(scene.remote));
		scene_post(&scene, opcode, length);
	}
	run_until_idle();
	check_equal(scene.qp->sent.count, room + 2);
	for (u32 i = 0; i < room; i++)
		check_equal(scene.qp->sent.entries[i].status, IB_WC_SUCCESS);
	check_equal(scene.qp->sent.entries[room].status, IB_WC_REM_OP_ERR);
	check_equal(scene.qp->sent.entries[room + 1].status, IB_WC_WR_FLUSH_ERR);
	check_equal(scene.peer->events[IB_EVENT_QP_FATAL], 1);
}

/* The WRITE keeps its receive while it waits for a page. */
static void key_lost_during_a_fault(void)
{
	struct scene scene = begin(SKIFF_RC);

	paging_adopt(scene.remote);
	scene_post_recv(&scene, whole(memory_create(scene.peer, 8, IB_ACCESS_LOCAL_WRITE)));
	scene_post(&scene, SKIFF_WR_WRITE_WITH_IMM, 8);
	while (!world.faults)
		run_until(world.now + US);
	memory_deregister(scene.remote->key);
	run_until_idle();
	check_equal(scene.qp->sent.entries[0].status, IB_WC_REM_ACCESS_ERR);
	peer_failed(&scene, IB_WC_LOC_ACCESS_ERR, NO_EVENT);
}

static bool make_atomic_ack_a_read_response(u8 *packet, u32 *bytes)
{
	if (packet[0] == 0x12)
		packet[0] = 0x10;
	return true;
}

static void bad_response(void)
{
	struct scene scene = begin(SKIFF_RC);
	union send_entry entry = scene_request(&scene, SKIFF_WR_FETCH_ADD, 8);

	world.link.direct = 0;
	world.link.filter = make_atomic_ack_a_read_response;
	fails_with(&scene, &entry, IB_WC_BAD_RESP_ERR);
}

/* The first WRITE puts the two in step, which is when the direct carrier takes its short cut. */
static void failed_peer_takes_nothing(void)
{
	struct scene scene = begin(SKIFF_RC);

	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	qp_set_state(scene.peer, IB_QPS_ERR);
	scene_post(&scene, SKIFF_WR_WRITE, 8);
	run_until_idle();
	check_equal(scene.qp->sent.count, 2);
	check_equal(scene.qp->sent.entries[0].status, IB_WC_SUCCESS);
	check_equal(scene.qp->sent.entries[1].status, IB_WC_RETRY_EXC_ERR);
}

/* Only the send queue fails, and it can be restarted. */
static void unreliable_send_error(void)
{
	struct scene scene = begin(chance(50) ? SKIFF_UC : SKIFF_UD);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND, 8);
	static const u8 statuses[] = { IB_WC_SUCCESS, IB_WC_LOC_PROT_ERR, IB_WC_WR_FLUSH_ERR,
				       IB_WC_SUCCESS };

	for (int i = 0; i < 3; i++)
		scene_post_recv(&scene, whole(scene.remote));
	entry.wqe.sge[0].lkey++;
	scene_post(&scene, SKIFF_WR_SEND, 8);
	qp_post_send(scene.qp, &entry);
	scene_post(&scene, SKIFF_WR_SEND, 8);
	run_until_idle();
	check_equal(scene.qp->transport->state, IB_QPS_SQE);
	qp_set_state(scene.qp, IB_QPS_RTS);
	scene_post(&scene, SKIFF_WR_SEND, 8);
	run_until_idle();
	check_equal(scene.qp->sent.count, sizeof(statuses));
	for (size_t i = 0; i < sizeof(statuses); i++)
		check_equal(scene.qp->sent.entries[i].status, statuses[i]);
	check_equal(scene.peer->received.count, 2);
}

/* It is dropped and counted, and the receive stays for the next message. */
static void wrong_partition_or_queue_key(void)
{
	struct scene scene = begin(SKIFF_UD);
	union send_entry entry = scene_request(&scene, SKIFF_WR_SEND, 8);
	bool partition = chance(50);

	scene_post_recv(&scene, whole(scene.remote));
	if (partition)
		scene.qp->transport->pkey ^= 1 << below(15);
	else
		entry.wqe.datagram.qkey ^= 1 << below(31);
	qp_post_send(scene.qp, &entry);
	run_until_idle();
	check_equal(scene.peer->received.count, 0);
	check_equal(world.stats.value[partition ? SKIFF_DROP_BAD_PKEY : SKIFF_DROP_BAD_QKEY], 1);

	scene.qp->transport->pkey = SKIFF_DEFAULT_PKEY;
	scene_post(&scene, SKIFF_WR_SEND, 8);
	run_until_idle();
	check_equal(scene.peer->received.count, 1);
}

const struct test error_tests[] = {
	TEST(local_length_error, 40),
	TEST(local_operation_error, 40),
	TEST(local_protection_error, 40),
	TEST(bind_error, 20),
	TEST(remote_access_error, 100),
	TEST(misaligned_atomic, 20),
	TEST(invalid_typed_atomic, 80),
	TEST(typed_atomic_of_wrong_length, 60),
	TEST(typed_atomic_without_memory, 40),
	TEST(typed_atomic_without_access, 20),
	TEST(typed_atomic_refused_by_peer, 150),
	TEST(typed_response_of_wrong_length, 20),
	TEST(short_receive, 20),
	TEST(read_only_receive, 20),
	TEST(broken_receive_queue, 40),
	TEST(overfull_send_queue, 10),
	TEST(invalidating_a_plain_key, 20),
	TEST(write_with_imm_and_bad_key, 60),
	TEST(receive_completion_is_lost, 100),
	TEST(key_lost_during_a_fault, 20),
	TEST(bad_response, 20),
	TEST(failed_peer_takes_nothing, 20),
	TEST(unreliable_send_error, 40),
	TEST(wrong_partition_or_queue_key, 20),
	{},
};
