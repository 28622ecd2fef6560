// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A tag-matching SRQ that a case owns, and the messages for it. */
#include <endian.h>

#include "fixture.h"

#define CQ_ENTRIES 256
#define RECEIVES 32

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

struct ibv_srq *try_create_tag_srq(struct side *side, struct ibv_cq *cq, uint32_t tags)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = RECEIVES, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = side->pd,
		.cq = cq,
		.tm_cap = { .max_num_tags = tags, .max_ops = 16 },
	};
	struct ibv_srq *srq = ibv_create_srq_ex(side->context, &attr);

	return srq ? own(srq, NULL, destroy_srq) : NULL;
}

static void audit_cq(void *cq)
{
	expect_empty(cq);
}

static void destroy_cq(void *cq)
{
	CHECK_OK(ibv_destroy_cq(cq));
}

struct matcher *new_matcher(struct side *side, uint32_t tags)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = CQ_ENTRIES,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO,
	};
	struct matcher *matcher = allocate(sizeof(*matcher));

	matcher->side = side;
	matcher->cq = own(MUST(ibv_create_cq_ex(side->context, &attr)), audit_cq, destroy_cq);
	matcher->srq = MUST(try_create_tag_srq(side, matcher->cq, tags));
	return matcher;
}

struct setup matching_setup(const struct matcher *matcher)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.srq = matcher->srq;
	setup.send_cq = matcher->cq;
	setup.recv_cq = matcher->cq;
	return setup;
}

struct end *idle_sender(struct matcher *matcher)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));

	introduce(end, new_end(matcher->side, matching_setup(matcher)));
	return end;
}

struct end *new_sender(struct matcher *matcher)
{
	return start_pair(idle_sender(matcher));
}

int try_tag_op(struct matcher *matcher, struct ibv_ops_wr *wr)
{
	struct ibv_ops_wr *refused = NULL;
	int error = ibv_post_srq_ops(matcher->srq, wr, &refused);

	CHECK(!error || refused == wr);
	return error;
}

struct ibv_ops_wr tag_addition(uint64_t tag, uint64_t mask, struct ibv_sge *sge)
{
	return (struct ibv_ops_wr){
		.wr_id = new_id(),
		.opcode = IBV_WR_TAG_ADD,
		.tm.add = { new_id(), sge, 1, tag, mask },
	};
}

struct ibv_ops_wr add_tag(struct matcher *matcher, uint64_t tag, uint64_t mask, struct slice buffer)
{
	struct ibv_sge sge = sge_of(buffer);
	struct ibv_ops_wr wr = tag_addition(tag, mask, &sge);

	CHECK_OK(try_tag_op(matcher, &wr));
	wr.tm.add.sg_list = NULL;
	return wr;
}

struct tagged_wc next_tagged(struct matcher *matcher)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)matcher->cq;
	struct ibv_poll_cq_attr attr = {};
	struct tagged_wc found;
	int error;

	WAIT_UNTIL((error = ibv_start_poll(cq, &attr)) != ENOENT);
	CHECK_OK(error);
	found.wc = (struct ibv_wc){
		.wr_id = cq->wr_id,
		.status = cq->status,
		.opcode = ibv_wc_read_opcode(cq),
		.byte_len = ibv_wc_read_byte_len(cq),
		.imm_data = ibv_wc_read_imm_data(cq),
		.qp_num = ibv_wc_read_qp_num(cq),
		.wc_flags = ibv_wc_read_wc_flags(cq),
	};
	ibv_wc_read_tm_info(cq, &found.info);
	ibv_end_poll(cq);
	return found;
}

struct tagged_wc expect_tagged(struct matcher *matcher, uint64_t id, enum ibv_wc_opcode opcode,
			       unsigned int flags)
{
	struct tagged_wc found = next_tagged(matcher);

	CHECK_EQUAL(found.wc.status, IBV_WC_SUCCESS);
	CHECK_EQUAL(found.wc.opcode, opcode);
	CHECK_EQUAL(found.wc.wc_flags, flags);
	CHECK_EQUAL(found.wc.wr_id, id);
	return found;
}

uint32_t context_for(uint64_t tag)
{
	return 0x01020304 + tag;
}

static void write_bytes(struct slice slice, const void *bytes)
{
	memcpy(bytes_of(slice), bytes, slice.length);
	model_accept(slice);
}

void write_tag_header(struct slice message, enum ibv_tmh_op opcode, uint64_t tag)
{
	struct ibv_tmh header = {
		.opcode = opcode,
		.app_ctx = htobe32(context_for(tag)),
		.tag = htobe64(tag),
	};

	write_bytes(part(message, 0, sizeof(header)), &header);
}

void write_rendezvous(struct slice message, uint64_t tag, struct slice data)
{
	struct ibv_rvh header = {
		.va = htobe64(address_of(data)),
		.rkey = htobe32(data.buffer->mr->rkey),
		.len = htobe32(data.length),
	};

	write_tag_header(message, IBV_TMH_RNDV, tag);
	write_bytes(part(message, sizeof(struct ibv_tmh), sizeof(header)), &header);
}

struct slice eager_message(struct side *side, uint64_t tag, size_t payload_bytes)
{
	struct slice message = memory(side, sizeof(struct ibv_tmh) + payload_bytes);

	write_tag_header(message, IBV_TMH_EAGER, tag);
	return message;
}

struct slice payload_of(struct slice message)
{
	return part(message, sizeof(struct ibv_tmh), message.length - sizeof(struct ibv_tmh));
}

void send_message(struct end *end, struct slice message)
{
	struct request send = request(end, IBV_WR_SEND, message, message);

	post(end, &send, 1);
	expect_sent(end, &send);
}
