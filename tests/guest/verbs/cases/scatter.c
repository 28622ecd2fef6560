// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Scatter lists on both sides. */
#include "../../harness/harness.h"

#define MAX_PIECES 64

struct list {
	struct slice pieces[MAX_PIECES];
	struct ibv_sge sges[MAX_PIECES];
	int count;
	size_t length;
};

/* Each piece has an MR and guards of its own. */
static struct list *new_list(struct side *side, const size_t *lengths, int count)
{
	struct list *list = allocate(sizeof(*list));

	CHECK(count <= MAX_PIECES);
	list->count = count;
	for (int i = 0; i < count; i++) {
		list->pieces[i] = skewed_memory(side, lengths[i], i % 8);
		list->sges[i] = sge_of(list->pieces[i]);
		list->length += lengths[i];
	}
	return list;
}

static void model_gather(struct slice flat, const struct list *list)
{
	size_t done = 0;

	for (int i = 0; i < list->count; done += list->pieces[i++].length)
		model_copy(part(flat, done, list->pieces[i].length), list->pieces[i]);
	memcpy(bytes_of(flat), flat.buffer->model, done);
}

static void model_scatter(const struct list *list, struct slice flat)
{
	for (int i = 0; i < list->count; i++) {
		size_t room = list->pieces[i].length;
		size_t length = room < flat.length ? room : flat.length;

		model_copy(list->pieces[i], part(flat, 0, length));
		flat = part(flat, length, flat.length - length);
	}
}

/* The request's slices stand for the lists, so the usual checks of a completion apply. */
static void move(struct end *end, enum ibv_wr_opcode opcode, struct list *local,
		 struct list *remote)
{
	struct slice flat = unregistered(local->length, 0);
	struct request one = request(end, opcode, flat, remote->pieces[0]);

	one.wr.sg_list = local->sges;
	one.wr.num_sge = local->count;
	if (is_send(opcode)) {
		one.receive_id = new_id();
		CHECK_OK(try_receive(end->peer, one.receive_id, remote->sges, remote->count));
	} else {
		prepare(end, &one, 1);
	}
	post(end, &one, 1);
	expect_sent(end, &one);
	if (BIT(opcode) & TWO_SIDED)
		expect_arrived(end->peer, &one);
	if (opcode == IBV_WR_RDMA_READ) {
		model_scatter(local, remote->pieces[0]);
	} else {
		model_gather(flat, local);
		model_scatter(remote, flat);
	}
}

static void move_lengths(struct end *end, enum ibv_wr_opcode opcode, const size_t *local_lengths,
			 const size_t *receive_lengths, int count)
{
	struct list *local = new_list(&near, local_lengths, count);

	move(end, opcode, local,
	     is_send(opcode) ? new_list(&far, receive_lengths, count) :
			       new_list(&far, &local->length, 1));
}

static void within_a_packet(enum ibv_wr_opcode opcode)
{
	static const size_t local[] = { 1, 2, 3, 50, 7 }, remote[] = { 9, 1, 40, 5, 8 };

	move_lengths(pair(IBV_QPT_RC), opcode, local, remote, COUNT_OF(local));
}

static void across_packets(enum ibv_wr_opcode opcode)
{
	size_t mtu = mtu_bytes(largest_mtu());
	size_t local[] = { mtu, 1, mtu - 2, 3 * mtu + 2, 5, 70 * KIB };
	size_t remote[] = { mtu - 1, 1, 2 * mtu, 70 * KIB, 3 * mtu, 100 };

	move_lengths(pair(IBV_QPT_RC), opcode, local, remote, COUNT_OF(local));
}

static void empty_pieces(enum ibv_wr_opcode opcode)
{
	size_t mtu = mtu_bytes(largest_mtu());
	size_t local[] = { 0, mtu, 0, 0, 9, 0 }, remote[] = { 0, 0, 4, 0, mtu + 5, 0 };

	move_lengths(pair(IBV_QPT_RC), opcode, local, remote, COUNT_OF(local));
}

static void longest_list(enum ibv_wr_opcode opcode)
{
	int count = near.limits.max_sge < far.limits.max_sge ? near.limits.max_sge :
							       far.limits.max_sge;
	struct setup setup = defaults(IBV_QPT_RC);
	size_t local[MAX_PIECES], remote[MAX_PIECES];

	if (opcode == IBV_WR_RDMA_READ)
		count = near.limits.max_sge_rd;
	CHECK(count <= MAX_PIECES);
	for (int i = 0; i < count; i++) {
		local[i] = 1 + 37 * i;
		remote[count - 1 - i] = local[i];
	}
	setup.cap.max_send_sge = count;
	setup.cap.max_recv_sge = count;
	move_lengths(pair_with(setup), opcode, local, remote, count);
}

static const struct test_case cases[] = {
	EACH(within_a_packet, COPIES, DATA),
	EACH(across_packets, PLAIN_COPIES, DATA),
	EACH(empty_pieces, PLAIN_COPIES, DATA),
	EACH(longest_list, PLAIN_COPIES, DATA),
};

TOPIC(scatter, cases)
