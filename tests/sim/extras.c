// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The program's part in counters, typed atomics and tag matching, and the other CPU of rival.h. */

#include "sim.h"

static void note_alarm(struct eventfd_ctx *eventfd)
{
	container_of(eventfd, struct counter, eventfd)->alarms++;
}

void extras_create(struct qp *qp)
{
	if (qp->settings.extras & WITH_TYPED_ATOMICS)
		check(!call_SKIFF_METHOD_QP_ENABLE_ATOMICS(&(struct uverbs_attr_bundle){
			&qp->driver.ib }));
	if (qp->settings.extras & WITH_TAGS)
		qp->matching.tags = allocate(MAX_TAGS * sizeof(*qp->matching.tags));
	if (!(qp->settings.extras & WITH_COUNTERS))
		return;
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++) {
		struct counter *counter = &qp->counters[kind];

		counter->qp = qp;
		counter->eventfd.signal = note_alarm;
		counter->driver.context = qp->driver.context;
		counter->driver.memory.addr = counter->values;
		counter->driver.bytes = chance(50);
		skiff_cntr_init(&counter->driver);
		check(!skiff_cntr_attach(&counter->driver, &qp->driver, BIT(kind)));
	}
}

void extras_destroy(struct qp *qp)
{
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS && qp->counters[kind].qp; kind++) {
		check_equal(qp->counters[kind].driver.attachments, 0);
		skiff_cntr_stop(&qp->counters[kind].driver);
	}
}

void counter_set_alarm(struct counter *counter, u64 threshold)
{
	check(!skiff_cntr_watch(&counter->driver, &counter->eventfd, threshold, 0));
}

u64 count_in_view(u64 amount, u64 *value)
{
	struct counter *counter = container_of((uintptr_t)value & ~15UL, struct counter, values);

	*value += amount;
	counter->counts++;
	if (world.watch_counter)
		world.watch_counter(counter);
	return *value;
}

bool rival_wins(void *place)
{
	return world.rival && world.rival(place);
}

/* It always puts back what it has found, and a streak may outlast the responder's retries. */
bool passing_rival(void *place)
{
	if (!world.races_to_lose && world.streaks && chance(5)) {
		world.streaks--;
		world.races_to_lose = below(400);
	}
	return world.races_to_lose && world.races_to_lose--;
}

/* Returns the handle of a tag that was added. */
static u32 operate(struct qp *qp, const struct skiff_tag_op *op)
{
	u32 handle;

	check(!call_SKIFF_METHOD_SRQ_TAG_OP(&(struct uverbs_attr_bundle){ &qp->srq->ib, op,
									  &handle }));
	return handle;
}

/* Its completions have its index as their wr_id. */
struct tag *tags_add(struct qp *qp, u64 value, u64 mask, const struct skiff_sge *list, u32 count)
{
	struct skiff_tag_op op = {
		.opcode = SKIFF_TAG_ADD, .count = count, .tag = value, .mask = mask
	};
	struct tag *tag = &qp->matching.tags[qp->matching.count];

	check(qp->matching.count < MAX_TAGS);
	op.recv_wr_id = qp->matching.count++;
	*tag = (struct tag){ .count = count };
	for (u32 i = 0; i < count; i++) {
		op.sge[i] = list[i];
		tag->sge[i] = list[i];
		tag->room += list[i].length;
	}
	tag->handle = operate(qp, &op);
	return tag;
}

static void acknowledge_unexpected(struct qp *qp, u8 flags)
{
	operate(qp, &(struct skiff_tag_op){ .opcode = SKIFF_TAG_SYNC,
					    .flags = flags,
					    .unexpected = qp->matching.unexpected });
}

/* A tag matches once, and then completes once. Returns false for the completion of an operation. */
bool tags_take_completion(struct qp *qp, const struct skiff_cqe *entry)
{
	const struct skiff_completion *completion = &entry->completion;
	u8 flags = completion->flags & (SKIFF_WC_TAG_MATCH | SKIFF_WC_TAG_DATA_VALID);
	struct tag *tag;

	if (!completion->qpn) {
		/* The device's count of unexpected messages must be what the program has seen. */
		check(!(completion->flags & SKIFF_WC_TAG_SYNC_REQ));
		return false;
	}
	if (!is_for_tag(completion)) {
		check(!flags);
		if (!completion->status && completion->opcode == SKIFF_WC_TAG_RECV) {
			qp->matching.unexpected++;
			acknowledge_unexpected(qp, 0);
		}
		return true;
	}

	check(completion->wr_id < qp->matching.count);
	tag = &qp->matching.tags[completion->wr_id];
	check(!tag->done);
	check_equal(completion->opcode, SKIFF_WC_TAG_RECV);
	check(completion->byte_len <= tag->room);
	if (flags & SKIFF_WC_TAG_MATCH) {
		check(!tag->matched);
		tag->matched = true;
		tag->value = entry->tag;
		tag->context = entry->tag_context;
	}
	check(completion->status || (flags && tag->matched));
	tag->done = completion->status || (flags & SKIFF_WC_TAG_DATA_VALID);
	qp->matching.done += tag->done;
	return true;
}

/* The QP has come to rest, so no message is under way. */
void tags_check_idle(struct qp *qp)
{
	if (!(qp->settings.extras & WITH_TAGS))
		return;
	acknowledge_unexpected(qp, SKIFF_TAG_SIGNALED);
	for (u32 i = 0; i < qp->matching.count; i++)
		check(qp->matching.tags[i].done || !qp->matching.tags[i].matched);
}

/* The QP has been reset, and has dropped the tags that it was filling. */
void tags_reset(struct qp *qp)
{
	for (u32 i = 0; i < qp->matching.count; i++)
		operate(qp, &(struct skiff_tag_op){ .opcode = SKIFF_TAG_DEL,
						    .handle = qp->matching.tags[i].handle });
	qp->matching.count = 0;
	tags_check_idle(qp);
}
