// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues, read through either interface into the same struct ibv_wc. */
#include <inttypes.h>

#include "harness.h"

static void audit_cq(void *cq)
{
	expect_empty(cq);
}

static void destroy_cq(void *cq)
{
	CHECK_OK(ibv_destroy_cq(cq));
}

struct ibv_cq *try_create_cq(struct side *side, int entries, struct ibv_comp_channel *channel,
			     int vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.cq_context = side,
		.channel = channel,
		.comp_vector = vector,
		.wc_flags = IBV_WC_STANDARD_FLAGS,
	};
	struct ibv_cq *cq = extended ? ibv_cq_ex_to_cq(ibv_create_cq_ex(side->context, &attr)) :
				       ibv_create_cq(side->context, entries, side, channel, vector);

	return cq ? own(cq, audit_cq, destroy_cq) : NULL;
}

struct ibv_cq *new_cq(struct side *side, int entries, struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq = MUST(try_create_cq(side, entries, channel, 0));

	CHECK(cq->cqe >= entries);
	return cq;
}

static void read_current(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	*wc = (struct ibv_wc){
		.wr_id = cq->wr_id,
		.status = cq->status,
		.vendor_err = ibv_wc_read_vendor_err(cq),
		.qp_num = ibv_wc_read_qp_num(cq),
	};
	if (wc->status != IBV_WC_SUCCESS)
		return;
	wc->opcode = ibv_wc_read_opcode(cq);
	wc->byte_len = ibv_wc_read_byte_len(cq);
	wc->wc_flags = ibv_wc_read_wc_flags(cq);
	wc->src_qp = ibv_wc_read_src_qp(cq);
	wc->slid = ibv_wc_read_slid(cq);
	wc->sl = ibv_wc_read_sl(cq);
	wc->dlid_path_bits = ibv_wc_read_dlid_path_bits(cq);
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		wc->imm_data = ibv_wc_read_imm_data(cq);
	if (wc->wc_flags & IBV_WC_WITH_INV)
		wc->invalidated_rkey = ibv_wc_read_invalidated_rkey(cq);
}

static int poll_extended(struct ibv_cq_ex *cq, int count, struct ibv_wc *wc)
{
	struct ibv_poll_cq_attr attr = {};
	int error = ibv_start_poll(cq, &attr);
	int found = 0;

	if (error == ENOENT)
		return 0;
	while (!error) {
		read_current(cq, &wc[found++]);
		error = found < count ? ibv_next_poll(cq) : ENOENT;
	}
	CHECK_EQUAL(error, ENOENT);
	ibv_end_poll(cq);
	return found;
}

int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	int found = extended ? poll_extended((struct ibv_cq_ex *)cq, count, wc) :
			       ibv_poll_cq(cq, count, wc);

	CHECK(found >= 0 && found <= count);
	return found;
}

void expect_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (poll_cq(cq, 1, &wc))
		fail("unexpected completion of %#" PRIx64 " on the %s side: %s", wc.wr_id,
		     cq->context == near.context ? "near" : "far", ibv_wc_status_str(wc.status));
}

static struct ibv_wc expect(struct end *end, struct ibv_cq *cq, const char *what, uint64_t id,
			    enum ibv_wc_status status)
{
	struct wait wait = {};
	struct ibv_wc wc;

	while (!poll_cq(cq, 1, &wc))
		wait_more(&wait, what);
	if (wc.wr_id != id)
		fail("%s is for %#" PRIx64 " (%s), not %#" PRIx64 " (%s)", what, wc.wr_id,
		     ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	if (wc.status != status)
		fail("%s says '%s', not '%s'", what, ibv_wc_status_str(wc.status),
		     ibv_wc_status_str(status));
	CHECK_EQUAL(wc.qp_num, end->qp->qp_num);
	return wc;
}

struct ibv_wc expect_send(struct end *end, uint64_t id, enum ibv_wc_status status)
{
	return expect(end, end->setup.send_cq, "a send completion", id, status);
}

struct ibv_wc expect_receive(struct end *end, uint64_t id, enum ibv_wc_status status)
{
	return expect(end, end->setup.recv_cq, "a receive completion", id, status);
}
