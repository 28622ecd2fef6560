// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Writes rings and kicks as any process could, with none of the provider's checks. */
#include <sys/ioctl.h>

#include "support.h"

struct skiff_doorbell_page *doorbell_page(const struct side *side)
{
	return to_client(side->context)->page;
}

bool is_polled(const struct side *side)
{
	return load_ordered(&doorbell_page(side)->polled);
}

bool is_rung(const struct end *end)
{
	uint32_t doorbell = to_qp(end->qp)->sq.doorbell;

	return load_ordered(&doorbell_page(end->side)->bells[doorbell / 32]) & BIT(doorbell % 32);
}

int try_kick(const struct side *side, unsigned long request, unsigned long argument)
{
	return ioctl(to_client(side->context)->kick_fd, request, argument) ? errno : 0;
}

void kick(const struct end *end)
{
	CHECK_OK(try_kick(end->side, SKIFF_KICK_QP, to_qp(end->qp)->sq.doorbell));
}

struct forgery entry_for(const struct request *request)
{
	const struct ibv_send_wr *wr = &request->wr;
	struct forgery entry = {
		.wqe = { .wr_id = wr->wr_id, .opcode = wr->opcode, .flags = wr->send_flags },
		.sge = { request->sge.addr, request->sge.length, request->sge.lkey },
	};

	entry.wqe.count = 1;
	if (request->datagram) {
		entry.wqe.datagram.ah = to_ah(wr->wr.ud.ah)->number;
		entry.wqe.datagram.qpn = wr->wr.ud.remote_qpn;
		entry.wqe.datagram.qkey = wr->wr.ud.remote_qkey;
	} else {
		entry.wqe.remote.addr = wr->wr.rdma.remote_addr;
		entry.wqe.remote.rkey = wr->wr.rdma.rkey;
	}
	return entry;
}

void post_entry(struct end *end, const struct forgery *entry)
{
	struct skiff_ring *ring = &to_qp(end->qp)->sq.ring;

	memcpy(skiff_ring_entry(ring, ring->index), entry, sizeof(*entry));
	skiff_ring_advance(ring, ring->index + 1);
	kick(end);
}

void reconnect(struct end *end)
{
	move_to(end, IBV_QPS_RESET);
	move_to(end->peer, IBV_QPS_RESET);
	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTS);
}

static void close_side(void *object)
{
	struct side *side = object;

	CHECK_OK(ibv_dealloc_pd(side->pd));
	CHECK_OK(ibv_close_device(side->context));
	free(side);
}

struct side *new_side(void)
{
	struct side *side = MUST(malloc(sizeof(*side)));

	*side = (struct side){ .device = near.device, .source = near.source };
	side_open(side);
	return own(side, NULL, close_side);
}
