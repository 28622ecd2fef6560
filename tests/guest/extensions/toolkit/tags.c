// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Which tag a message takes, and what becomes of one that finds none. */

#include "fixture.h"

#define TAG 0xfedcba9876543210
#define MAX_MASKS 256

/* A tag-matching SRQ at the far end, and a sender with one small message that it sends again. */
struct bench {
	struct matcher *matcher;
	struct end *end;
	struct slice message, inbox, spare;
};

static struct bench new_bench(uint32_t tags)
{
	struct bench bench = { .matcher = new_matcher(&far, tags) };

	bench.end = new_sender(bench.matcher);
	bench.message = eager_message(&near, 0, 8);
	bench.inbox = memory(&far, 8);
	bench.spare = memory(&far, bench.message.length);
	return bench;
}

static struct ibv_ops_wr add(struct bench *bench, uint64_t tag, uint64_t mask)
{
	return add_tag(bench->matcher, tag, mask, bench->inbox);
}

static void send_tag(struct bench *bench, uint64_t tag)
{
	scramble(bench->message);
	write_tag_header(bench->message, IBV_TMH_EAGER, tag);
	send_message(bench->end, bench->message);
}

static void expect_match(struct bench *bench, uint64_t tag, struct ibv_ops_wr added)
{
	struct tagged_wc found;

	send_tag(bench, tag);
	found = expect_tagged(bench->matcher, added.tm.add.recv_wr_id, IBV_WC_TM_RECV, MATCHED);
	CHECK_EQUAL(found.info.tag, tag);
	CHECK_EQUAL(found.info.priv, context_for(tag));
	model_copy(bench->inbox, payload_of(bench->message));
	check_memory(bench->inbox);
}

static void expect_unexpected(struct bench *bench, uint64_t tag)
{
	uint64_t id = receive(bench->end->peer, bench->spare);

	send_tag(bench, tag);
	CHECK_EQUAL(expect_tagged(bench->matcher, id, IBV_WC_TM_RECV, 0).wc.byte_len,
		    bench->message.length);
	model_copy(bench->spare, bench->message);
	check_memory(bench->spare);
}

/* Returns whether the device asks for synchronisation. */
static bool operate(struct bench *bench, struct ibv_ops_wr *wr, enum ibv_wc_status status)
{
	struct tagged_wc found;

	wr->wr_id = new_id();
	wr->flags |= status ? 0 : IBV_OPS_SIGNALED;
	CHECK_OK(try_tag_op(bench->matcher, wr));
	found = next_tagged(bench->matcher);
	CHECK_EQUAL(found.wc.wr_id, wr->wr_id);
	CHECK_EQUAL(found.wc.status, status);
	CHECK_EQUAL(found.wc.opcode, IBV_WC_TM_ADD + wr->opcode);
	return found.wc.wc_flags & IBV_WC_TM_SYNC_REQ;
}

static bool report_count(struct bench *bench, uint32_t count)
{
	struct ibv_ops_wr wr = { .opcode = IBV_WR_TAG_SYNC, .tm.unexpected_cnt = count };

	return operate(bench, &wr, IBV_WC_SUCCESS);
}

static void delete_tag(struct bench *bench, struct ibv_ops_wr added, enum ibv_wc_status status)
{
	struct ibv_ops_wr wr = { .opcode = IBV_WR_TAG_DEL, .tm.handle = added.tm.handle };

	operate(bench, &wr, status);
}

static void eager_exchange(struct matcher *matcher, struct end *end, size_t length)
{
	struct slice message = eager_message(&near, TAG, length), inbox = memory(&far, length + 9);
	uint64_t id = add_tag(matcher, TAG, EXACT, inbox).tm.add.recv_wr_id;
	bool whole = message.length <= mtu_bytes(end->setup.mtu);
	struct tagged_wc found;

	step("%zu bytes", length);
	send_message(end, message);
	found = expect_tagged(matcher, id, IBV_WC_TM_RECV, whole ? MATCHED : IBV_WC_TM_MATCH);
	CHECK_EQUAL(found.info.tag, TAG);
	if (!whole)
		found = expect_tagged(matcher, id, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID);
	CHECK_EQUAL(found.wc.byte_len, length);
	CHECK_EQUAL(found.wc.qp_num, end->peer->qp->qp_num);
	model_copy(inbox, payload_of(message));
	check_guarded(inbox);
}

static void eager(void)
{
	size_t fits = mtu_bytes(largest_mtu()) - sizeof(struct ibv_tmh);
	const size_t lengths[] = { 0, 1, fits, fits + 1, 150 * KIB };
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);

	for (int i = 0; i < COUNT_OF(lengths); i++)
		eager_exchange(matcher, end, lengths[i]);
}

static void lossy_eager(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);

	for (int i = 0; i < 40; i++)
		eager_exchange(matcher, end, i % 2 ? 8 : 20 * KIB);
}

/* The SRQ's own receives have room for only one piece. */
static void scattered_with_immediate(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);
	struct slice message = eager_message(&near, TAG, 400), inbox = memory(&far, 800);
	struct request send = request(end, IBV_WR_SEND_WITH_IMM, message, message);
	struct ibv_sge sges[4], pieces[] = { sge_of(part(message, 0, 5)),
					     sge_of(part(message, 5, message.length - 5)) };
	struct ibv_ops_wr wr = tag_addition(TAG, EXACT, sges);
	struct tagged_wc found;

	for (int i = 0; i < COUNT_OF(sges); i++) {
		sges[i] = sge_of(part(inbox, 600 - 200 * i, 100));
		model_copy(part(inbox, 600 - 200 * i, 100),
			   part(payload_of(message), 100 * i, 100));
	}
	wr.tm.add.num_sge = COUNT_OF(sges);
	CHECK_OK(try_tag_op(matcher, &wr));
	send.wr.sg_list = pieces;
	send.wr.num_sge = COUNT_OF(pieces);
	post(end, &send, 1);
	expect_sent(end, &send);
	found = expect_tagged(matcher, wr.tm.add.recv_wr_id, IBV_WC_TM_RECV,
			      MATCHED | IBV_WC_WITH_IMM);
	CHECK_EQUAL(found.wc.imm_data, send.wr.imm_data);
}

static void every_bit(void)
{
	struct bench bench = new_bench(2);

	for (int bit = 0; bit < 64; bit++) {
		struct ibv_ops_wr exact = add(&bench, TAG, EXACT);
		struct ibv_ops_wr lenient = add(&bench, TAG, ~(1ULL << bit));

		step("bit %d", bit);
		expect_match(&bench, TAG ^ 1ULL << bit, lenient);
		expect_match(&bench, TAG, exact);
	}
}

static int first_match(const struct ibv_ops_wr *list, int count, uint64_t tag)
{
	int i = 0;

	while (i < count && ((list[i].tm.add.tag ^ tag) & list[i].tm.add.mask))
		i++;
	return i;
}

/* Few values and masks, so that many tags are alike and many would do for one message. */
static void like_a_list(void)
{
	struct ibv_ops_wr list[24];
	struct bench bench = new_bench(COUNT_OF(list));
	unsigned int seed = 1, unexpected = 0;
	int count = 0;

	for (int move = 0; move < 600; move++) {
		unsigned int choice = rand_r(&seed) % 8, tag = rand_r(&seed) % 8;
		int gone = count;

		step("move %d", move);
		if (choice < 4 && count < COUNT_OF(list)) {
			list[count++] = add(&bench, tag, choice < 2 ? EXACT : rand_r(&seed) % 8U);
			continue;
		}
		if (choice == 4 && count) {
			gone = rand_r(&seed) % count;
			delete_tag(&bench, list[gone], IBV_WC_SUCCESS);
		} else if (first_match(list, count, tag) < count) {
			gone = first_match(list, count, tag);
			expect_match(&bench, tag, list[gone]);
		} else {
			expect_unexpected(&bench, tag);
			CHECK(!report_count(&bench, ++unexpected));
		}
		if (gone < count)
			memmove(list + gone, list + gone + 1, (--count - gone) * sizeof(*list));
	}
}

static void new_tags_wait_for_sync(void)
{
	struct bench bench = new_bench(8);
	struct ibv_ops_wr early = add(&bench, 1, EXACT), late;

	expect_unexpected(&bench, 2);
	late = add(&bench, 2, EXACT);
	expect_match(&bench, 1, early);
	expect_unexpected(&bench, 2);
	CHECK(report_count(&bench, 1));
	expect_unexpected(&bench, 2);
	CHECK(!report_count(&bench, 3));
	expect_match(&bench, 2, late);
}

static void count_rides_on_flagged_operations(void)
{
	struct bench bench = new_bench(8);
	struct ibv_sge sge = sge_of(bench.inbox);
	struct ibv_ops_wr plain = tag_addition(1, EXACT, &sge), flagged = plain;
	struct ibv_ops_wr removal = { .opcode = IBV_WR_TAG_DEL, .flags = IBV_OPS_TM_SYNC };

	expect_unexpected(&bench, 1);
	plain.tm.unexpected_cnt = 1;
	CHECK(operate(&bench, &plain, IBV_WC_SUCCESS));
	flagged.flags = IBV_OPS_TM_SYNC;
	flagged.tm.unexpected_cnt = 1;
	CHECK(!operate(&bench, &flagged, IBV_WC_SUCCESS));
	expect_match(&bench, 1, plain);
	expect_unexpected(&bench, 2);
	removal.tm.handle = flagged.tm.handle;
	removal.tm.unexpected_cnt = 2;
	CHECK(!operate(&bench, &removal, IBV_WC_SUCCESS));
	expect_match(&bench, 3, add(&bench, 3, EXACT));
}

/* They pass a tag that takes anything, and do not count as unexpected. */
static void untagged(void)
{
	static const struct {
		uint8_t opcode;
		size_t length;
	} kinds[] = {
		{ IBV_TMH_NO_TAG, 40 }, { IBV_TMH_NO_TAG, 5000 },
		{ IBV_TMH_FIN, 32 },	{ 4, 40 },
		{ IBV_TMH_EAGER, 0 },	{ IBV_TMH_EAGER, 15 },
		{ IBV_TMH_RNDV, 31 },	{ IBV_TMH_RNDV, 65 },
		{ IBV_TMH_RNDV, 5000 },
	};
	struct slice whole = memory(&near, 5000), spare = memory(&far, 5000);
	struct bench bench = new_bench(1);
	struct ibv_ops_wr any = add(&bench, 0, 0);

	for (int i = 0; i < COUNT_OF(kinds); i++) {
		struct slice message = part(whole, 0, kinds[i].length);
		uint64_t id = receive(bench.end->peer, spare);

		step("opcode %d in %zu bytes", kinds[i].opcode, message.length);
		write_tag_header(whole, kinds[i].opcode, TAG);
		send_message(bench.end, message);
		CHECK_EQUAL(expect_tagged(bench.matcher, id, IBV_WC_TM_NO_TAG, 0).wc.byte_len,
			    message.length);
		model_copy(spare, message);
		check_memory(spare);
	}
	exchange(bench.end, IBV_WR_RDMA_WRITE_WITH_IMM, 24);
	CHECK(!report_count(&bench, 0));
	expect_match(&bench, TAG, any);
}

static void cancel(void)
{
	struct bench bench = new_bench(2);
	struct ibv_ops_wr first = add(&bench, 1, EXACT), second = add(&bench, 1, EXACT), third;

	delete_tag(&bench, first, IBV_WC_SUCCESS);
	third = add(&bench, 1, EXACT);
	delete_tag(&bench, first, IBV_WC_TM_ERR);
	expect_match(&bench, 1, second);
	delete_tag(&bench, second, IBV_WC_TM_ERR);
	expect_match(&bench, 1, third);
}

/* A message that was turned back for want of a receive has not been counted. */
static void tag_comes_late(void)
{
	struct bench bench = new_bench(1);
	struct request send = request(bench.end, IBV_WR_SEND, bench.message, bench.message);
	int64_t refusals = counter(&far, "send_rnr_err");

	post(bench.end, &send, 1);
	WAIT_UNTIL(counter(&far, "send_rnr_err") > refusals);
	expect_tagged(bench.matcher, add(&bench, 0, EXACT).tm.add.recv_wr_id, IBV_WC_TM_RECV,
		      MATCHED);
	expect_sent(bench.end, &send);
	model_copy(bench.inbox, payload_of(bench.message));
}

static void expect_overrun(struct bench *bench, uint64_t id)
{
	struct end *end = new_sender(bench->matcher);
	struct request send = request(end, IBV_WR_SEND, bench->message, bench->message);

	post(end, &send, 1);
	expect_send(end, send.wr.wr_id, IBV_WC_REM_INV_REQ_ERR);
	expect_receive(end->peer, id, IBV_WC_LOC_LEN_ERR);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
}

/* It ends its own QP, and leaves the count and the other QPs alone. */
static void too_long(void)
{
	struct bench bench = new_bench(2);
	struct slice small = part(bench.inbox, 0, 7);

	expect_overrun(&bench, add_tag(bench.matcher, 0, EXACT, small).tm.add.recv_wr_id);
	expect_overrun(&bench, receive(bench.end->peer, small));
	expect_match(&bench, 1, add(&bench, 1, EXACT));
}

/* Without them, the program could never again agree with the device's count. */
static void completions_outlast_their_queue_pair(void)
{
	struct bench bench = new_bench(2);
	struct end *end = new_sender(bench.matcher);
	uint64_t tagged = add(&bench, 0, EXACT).tm.add.recv_wr_id;
	uint64_t spare = receive(end->peer, bench.spare);

	send_message(end, bench.message);
	send_message(end, bench.message);
	release(end->peer->qp);
	expect_tagged(bench.matcher, tagged, IBV_WC_TM_RECV, MATCHED);
	expect_tagged(bench.matcher, spare, IBV_WC_TM_RECV, 0);
	model_copy(bench.inbox, payload_of(bench.message));
	model_copy(bench.spare, bench.message);
	CHECK(!report_count(&bench, 1));
}

static void direct_ten_thousand(void)
{
	const int count = 10000;
	struct ibv_ops_wr *list = allocate(count * sizeof(*list)), *refused;
	struct bench bench = new_bench(count);
	struct ibv_sge sge = sge_of(bench.inbox);
	struct ibv_ops_wr extra = tag_addition(0, EXACT, &sge);

	for (int i = 0; i < count; i++) {
		list[i] = tag_addition((uint64_t)i << 32, EXACT, &sge);
		list[i].next = i + 1 < count ? &list[i + 1] : &extra;
	}
	CHECK_EQUAL(ibv_post_srq_ops(bench.matcher->srq, list, &refused), ENOMEM);
	CHECK(refused == &extra);
	for (int i = count - 1; i >= 0; i -= 101)
		expect_match(&bench, (uint64_t)i << 32, list[i]);
	CHECK_OK(try_tag_op(bench.matcher, &extra));
}

static void limit_of_masks(void)
{
	struct bench bench = new_bench(2 * MAX_MASKS);
	struct ibv_sge sge = sge_of(bench.inbox);
	struct ibv_ops_wr first = add(&bench, 1, 1), extra = tag_addition(0, EXACT, &sge);

	for (int i = 1; i < MAX_MASKS; i++)
		add(&bench, 1, 2 * i + 1);
	CHECK_EQUAL(try_tag_op(bench.matcher, &extra), ENOMEM);
	add(&bench, 1, 3);
	expect_match(&bench, 1, first);
	CHECK_OK(try_tag_op(bench.matcher, &extra));
	expect_match(&bench, 0, extra);
}

static void refused_queues(void)
{
	struct ibv_pd *other_pd = new_pd(&far);
	struct matcher *matcher = new_matcher(&far, 1);
	struct setup setup = matching_setup(matcher);
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(far.context, NULL, &attr));
	CHECK_EQUAL(attr.tm_caps.flags, IBV_TM_CAP_RC);
	CHECK_EQUAL(attr.tm_caps.max_sge, 4);
	CHECK_EQUAL(attr.tm_caps.max_rndv_hdr_size, 64);
	MUST(try_create_tag_srq(&far, matcher->cq, attr.tm_caps.max_num_tags));
	CHECK_REFUSED(try_create_tag_srq(&far, matcher->cq, attr.tm_caps.max_num_tags + 1), EINVAL);
	CHECK_REFUSED(try_create_tag_srq(&far, matcher->cq, 0), EINVAL);
	CHECK_REFUSED(try_create_tag_srq(&far, NULL, 1), EINVAL);
	CHECK_EQUAL(ibv_destroy_cq(matcher->cq), EBUSY);
	setup.pd = other_pd;
	CHECK_REFUSED(try_create_qp(&far, &setup), EINVAL);
	setup.pd = far.pd;
	setup.type = IBV_QPT_UD;
	CHECK_REFUSED(try_create_qp(&far, &setup), EINVAL);
}

static void refused_operations(void)
{
	struct bench bench = new_bench(1);
	struct ibv_sge sges[5] = {};
	struct ibv_ops_wr good = tag_addition(1, EXACT, sges), bad = good;
	struct matcher plain = {
		.srq = MUST(ibv_create_srq(far.pd,
					   &(struct ibv_srq_init_attr){ .attr = { 4, 1 } })),
	};

	CHECK_EQUAL(try_tag_op(&plain, &good), EINVAL);
	CHECK_OK(ibv_destroy_srq(plain.srq));
	bad.tm.add.num_sge = COUNT_OF(sges);
	CHECK_EQUAL(try_tag_op(bench.matcher, &bad), EINVAL);
	bad = good;
	bad.flags = IBV_OPS_TM_SYNC << 1;
	CHECK_EQUAL(try_tag_op(bench.matcher, &bad), EINVAL);
	bad = good;
	bad.opcode = IBV_WR_TAG_SYNC + 1;
	CHECK_EQUAL(try_tag_op(bench.matcher, &bad), EINVAL);
	expect_match(&bench, 1, add(&bench, 1, EXACT));
}

static void injected_rnr(void)
{
	struct bench bench = new_bench(1);
	int64_t refusals = counter(&far, "fault_rnr_naks");

	run_tool((const char *[]){ "skiffctl", "fault", "set", far.device->name, "rnr", "2",
				   NULL });
	expect_match(&bench, 1, add(&bench, 1, EXACT));
	run_tool((const char *[]){ "skiffctl", "fault", "clear", far.device->name, NULL });
	CHECK_EQUAL(counter(&far, "fault_rnr_naks") - refusals, 2);
}

static int fill_with_receives(struct matcher *matcher, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = 7, .sg_list = &sge, .num_sge = 1 }, *bad;
	int count = 0;

	while (!ibv_post_srq_recv(matcher->srq, &wr, &bad))
		count++;
	return count;
}

/* A message that matches a tag frees no receive, and another does once it has been polled. */
static void receives_count_until_polled(void)
{
	struct matcher *matcher = new_matcher(&far, 4);
	struct end *end = new_sender(matcher);
	struct slice buffer = memory(&far, 64), tagged = memory(&far, 8);
	uint64_t id = add_tag(matcher, 1, EXACT, tagged).tm.add.recv_wr_id;

	CHECK(fill_with_receives(matcher, sge_of(buffer)) > 0);
	send_message(end, eager_message(&near, 1, 8));
	send_message(end, eager_message(&near, 2, 8));
	expect_tagged(matcher, id, IBV_WC_TM_RECV, MATCHED);
	CHECK_EQUAL(fill_with_receives(matcher, sge_of(buffer)), 0);
	expect_tagged(matcher, 7, IBV_WC_TM_RECV, 0);
	CHECK_EQUAL(fill_with_receives(matcher, sge_of(buffer)), 1);
	model_accept(buffer);
	model_accept(tagged);
}

static const struct test_case cases[] = {
	CASE(receives_count_until_polled, EXTENDED),
	CASE(eager, CLASSIC),
	CASE(lossy_eager, CLASSIC),
	CASE(scattered_with_immediate, CLASSIC),
	CASE(every_bit, CLASSIC),
	CASE(like_a_list, CLASSIC),
	CASE(new_tags_wait_for_sync, CLASSIC),
	CASE(count_rides_on_flagged_operations, CLASSIC),
	CASE(untagged, CLASSIC),
	CASE(cancel, CLASSIC),
	CASE(tag_comes_late, CLASSIC),
	CASE(too_long, CLASSIC),
	CASE(completions_outlast_their_queue_pair, CLASSIC),
	CASE(direct_ten_thousand, CLASSIC),
	CASE(limit_of_masks, CLASSIC),
	CASE(refused_queues, CLASSIC),
	CASE(refused_operations, CLASSIC),
	CASE(injected_rnr, CLASSIC),
};

TOPIC(tags, cases)
