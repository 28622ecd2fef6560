// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Describes a work request once, and posts it through either interface. */
#include <stdatomic.h>

#include "harness.h"

uint64_t new_id(void)
{
	/* The high half shows an identifier that was cut to 32 bits. */
	static _Atomic uint64_t next = 0xa1d0000000000000;

	return next++;
}

bool is_atomic(enum ibv_wr_opcode opcode)
{
	return BIT(opcode) & ATOMICS;
}

bool is_send(enum ibv_wr_opcode opcode)
{
	return BIT(opcode) & (SENDS | BIT(IBV_WR_SEND_WITH_INV));
}

void set_rkey(struct request *request, uint32_t rkey)
{
	if (is_atomic(request->wr.opcode))
		request->wr.wr.atomic.rkey = rkey;
	else
		request->wr.wr.rdma.rkey = rkey;
}

void set_remote_address(struct request *request, uint64_t address)
{
	if (is_atomic(request->wr.opcode))
		request->wr.wr.atomic.remote_addr = address;
	else
		request->wr.wr.rdma.remote_addr = address;
}

/* Operands with which either atomic changes its target. */
static void choose_operands(struct request *request)
{
	bool adds = request->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	request->wr.wr.atomic.compare_add = adds ? new_id() : model_word(request->remote);
	request->wr.wr.atomic.swap = adds ? 0 : new_id();
}

struct request request(struct end *end, enum ibv_wr_opcode opcode, struct slice local,
		       struct slice remote)
{
	struct request made = {
		.wr = { .wr_id = new_id(), .num_sge = 1, .opcode = opcode },
		.sge = sge_of(local),
		.local = local,
		.remote = remote,
		.datagram = end->setup.type == IBV_QPT_UD,
	};

	made.wr.send_flags = IBV_SEND_SIGNALED;
	made.wr.imm_data = 0xc0de0000 + (uint32_t)made.wr.wr_id;
	if (end->setup.type == IBV_QPT_XRC_SEND)
		CHECK_OK(ibv_get_srq_num(end->peer->setup.srq, &made.wr.qp_type.xrc.remote_srqn));
	if (made.datagram) {
		made.wr.wr.ud.ah = end->ah;
		made.wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		made.wr.wr.ud.remote_qkey = QKEY;
	} else if (!is_send(opcode)) {
		set_remote_address(&made, address_of(remote));
		set_rkey(&made, remote.buffer->mr->rkey);
		if (is_atomic(opcode))
			choose_operands(&made);
	}
	return made;
}

struct request *many(struct end *end, enum ibv_wr_opcode opcode, size_t length, int count)
{
	size_t size = is_atomic(opcode) ? sizeof(uint64_t) : length;
	size_t room = size + (end->setup.type == IBV_QPT_UD ? GRH_BYTES : 0);
	struct request *requests = allocate(count * sizeof(*requests));
	struct slice local = memory(end->side, count * size);
	struct slice remote = memory(end->peer->side, count * room);

	for (int i = 0; i < count; i++)
		requests[i] = request(end, opcode, part(local, i * size, size),
				      part(remote, i * room, room));
	return requests;
}

struct request sized(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
	return *many(end, opcode, length, 1);
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_WRITE:
		ibv_wr_atomic_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
				    (void *)(uintptr_t)wr->sg_list->addr);
		break;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		break;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, wr->invalidate_rkey);
		break;
	default:
		fail("opcode %d has no builder", wr->opcode);
	}
}

static void build_inline(struct ibv_qp_ex *qp, const struct ibv_sge *sges, int count)
{
	struct ibv_data_buf pieces[8] = {};

	CHECK(count <= COUNT_OF(pieces));
	for (int i = 0; i < count; i++)
		pieces[i] =
			(struct ibv_data_buf){ (void *)(uintptr_t)sges[i].addr, sges[i].length };
	if (count == 1)
		ibv_wr_set_inline_data(qp, pieces->addr, pieces->length);
	else
		ibv_wr_set_inline_data_list(qp, count, pieces);
}

static struct ibv_send_wr plain_wr(struct request *request)
{
	struct ibv_send_wr wr = request->wr;

	if (!wr.sg_list && wr.num_sge)
		wr.sg_list = &request->sge;
	return wr;
}

void build(struct end *end, struct request *request)
{
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));
	struct ibv_send_wr wr = plain_wr(request);

	qp->wr_id = wr.wr_id;
	/* Here the choice of setter, not a flag, makes a request inline. */
	qp->wr_flags = wr.send_flags & ~IBV_SEND_INLINE;
	build_operation(qp, &wr);
	if (end->setup.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
	if (end->setup.type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, wr.qp_type.xrc.remote_srqn);
	if (!is_send(wr.opcode) && !(BIT(wr.opcode) & (COPIES | ATOMICS)))
		return;
	if (wr.send_flags & IBV_SEND_INLINE)
		build_inline(qp, wr.sg_list, wr.num_sge);
	else if (wr.num_sge == 1)
		ibv_wr_set_sge(qp, wr.sg_list->lkey, wr.sg_list->addr, wr.sg_list->length);
	else
		ibv_wr_set_sge_list(qp, wr.num_sge, wr.sg_list);
}

static int post_extended(struct end *end, struct request *requests, int count)
{
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));

	ibv_wr_start(qp);
	for (int i = 0; i < count; i++)
		build(end, &requests[i]);
	return ibv_wr_complete(qp);
}

static int post_classic(struct end *end, struct request *requests, int count, int *bad)
{
	struct ibv_send_wr *chain = MUST(calloc(count, sizeof(*chain))), *refused = NULL;
	int error;

	for (int i = 0; i < count; i++) {
		chain[i] = plain_wr(&requests[i]);
		chain[i].next = i + 1 < count ? &chain[i + 1] : NULL;
	}
	error = ibv_post_send(end->qp, chain, &refused);
	CHECK(!error || (refused >= chain && refused < chain + count));
	if (error && bad)
		*bad = refused - chain;
	free(chain);
	return error;
}

int try_post(struct end *end, struct request *requests, int count, int *bad)
{
	return extended ? post_extended(end, requests, count) :
			  post_classic(end, requests, count, bad);
}

void post(struct end *end, struct request *requests, int count)
{
	CHECK_OK(try_post(end, requests, count, NULL));
}

int try_receive(struct end *end, uint64_t id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count }, *refused = NULL;
	int error = end->setup.srq ? ibv_post_srq_recv(end->setup.srq, &wr, &refused) :
				     ibv_post_recv(end->qp, &wr, &refused);

	CHECK(!error || refused == &wr);
	return error;
}

uint64_t receive(struct end *end, struct slice slice)
{
	struct ibv_sge sge = sge_of(slice);
	uint64_t id = new_id();

	CHECK_OK(try_receive(end, id, &sge, 1));
	return id;
}
