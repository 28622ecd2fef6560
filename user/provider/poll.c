// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Turns the device's completions into those of ibv_poll_cq() and of the extended CQ. */

#include "provider.h"

static unsigned int wc_flags(const struct skiff_completion *completion)
{
	SAME_VALUE(SKIFF_WC_GRH, IBV_WC_GRH);
	SAME_VALUE(SKIFF_WC_WITH_IMM, IBV_WC_WITH_IMM);
	return (completion->flags & ~SKIFF_WC_WITH_INV) |
	       (completion->flags & SKIFF_WC_WITH_INV ? IBV_WC_WITH_INV : 0);
}

int skiff_poll_cq(struct ibv_cq *ibv, int wanted, struct ibv_wc *wc)
{
	struct skiff_cq *cq = &to_cq(ibv)->queue;
	const struct skiff_cqe *entry;
	int count = 0, err = skiff_cq_begin_poll(cq, &entry);

	if (err)
		return err == ENOENT ? 0 : -err;

	/* The first entry is already in hand, and each later one is looked for. */
	while (count < wanted && (!count || (entry = skiff_cq_peek(cq)))) {
		const struct skiff_completion *completion = &entry->completion;

		wc[count++] = (struct ibv_wc){
			.wr_id = completion->wr_id,
			.status = completion->status,
			.opcode = completion->opcode,
			.vendor_err = completion->src_qpn >> SKIFF_CAUSE_SHIFT,
			.byte_len = completion->byte_len,
			.imm_data = completion->imm_data,
			.qp_num = completion->qpn,
			.src_qp = completion->src_qpn & SKIFF_SRC_QPN_MASK,
			.wc_flags = wc_flags(completion),
			.sl = completion->sl,
		};
		skiff_cq_consume(cq, entry);
	}
	skiff_cq_end_poll(cq);
	return count;
}

/* The entry is copied out, so that its place is free while the program looks at it. */
static inline int make_current(struct skiff_verbs_cq *cq, const struct skiff_cqe *entry, bool timed)
{
	if (timed) {
		cq->current_device_clock = entry->device_clock;
		cq->current_wall_clock = (uint64_t)entry->wall_seconds * NS_PER_SECOND +
					 entry->wall_nanoseconds;
	}
	cq->current = entry->completion;
	if (unlikely(cq->current.flags & SKIFF_WC_TAG_MATCH)) {
		cq->current_tag.tag = entry->tag;
		cq->current_tag.priv = entry->tag_context;
	}
	cq->ex.wr_id = cq->current.wr_id;
	cq->ex.status = cq->current.status;
	skiff_cq_consume(&cq->queue, entry);
	return 0;
}

static int next_poll(struct ibv_cq_ex *ex)
{
	const struct skiff_cqe *entry = skiff_cq_peek(&to_cq(ex)->queue);

	return entry ? make_current(to_cq(ex), entry, false) : ENOENT;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	const struct skiff_cqe *entry;
	int err;

	if (attr && attr->comp_mask)
		return EINVAL;
	err = skiff_cq_begin_poll(&to_cq(ex)->queue, &entry);
	return err ?: make_current(to_cq(ex), entry, false);
}

/* A CQ with timestamps has calls of its own, so that other CQs pay nothing for them. */
static int next_timed_poll(struct ibv_cq_ex *ex)
{
	const struct skiff_cqe *entry = skiff_cq_peek(&to_cq(ex)->queue);

	return entry ? make_current(to_cq(ex), entry, true) : ENOENT;
}

static int start_timed_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	const struct skiff_cqe *entry;
	int err;

	if (attr && attr->comp_mask)
		return EINVAL;
	err = skiff_cq_begin_poll(&to_cq(ex)->queue, &entry);
	return err ?: make_current(to_cq(ex), entry, true);
}

static void end_poll(struct ibv_cq_ex *ex)
{
	skiff_cq_end_poll(&to_cq(ex)->queue);
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.opcode;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.qpn;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.src_qpn & SKIFF_SRC_QPN_MASK;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.src_qpn >> SKIFF_CAUSE_SHIFT;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	return wc_flags(&to_cq(ex)->current);
}

static uint8_t read_sl(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current.sl;
}

static void read_tm_info(struct ibv_cq_ex *ex, struct ibv_wc_tm_info *info)
{
	const struct skiff_verbs_cq *cq = to_cq(ex);

	*info = cq->current.flags & SKIFF_WC_TAG_MATCH ? cq->current_tag :
							 (struct ibv_wc_tm_info){};
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current_device_clock;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current_wall_clock;
}

/* RoCE has no LIDs. */
static uint32_t read_slid(struct ibv_cq_ex *ex)
{
	return 0;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ex)
{
	return 0;
}

void skiff_set_poll_ops(struct ibv_cq_ex *cq, bool timestamps)
{
	cq->start_poll = timestamps ? start_timed_poll : start_poll;
	cq->next_poll = timestamps ? next_timed_poll : next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
	cq->read_tm_info = read_tm_info;
	cq->read_dlid_path_bits = read_dlid_path_bits;
}
