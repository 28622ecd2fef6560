// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What completion counters count, and what they refuse. */
#include "fixture.h"

#define KINDS 8
#define ANY_REQUEST (COPIES | ATOMICS)

/* A pair with a counter for each kind of operation at each end, and what each should say. */
struct census {
	struct end *end;
	bool bytes;
	struct skiffdv_cntr *cntrs[2][KINDS];
	uint64_t successes[2][KINDS], errors[2][KINDS];
};

enum {
	NEAR,
	FAR
};

static int kind_of(enum skiffdv_cntr_ops op)
{
	return __builtin_ctz(op);
}

/* At the sender. The next kind is the target's. */
static int kind_for(enum ibv_wr_opcode opcode)
{
	if (is_send(opcode))
		return kind_of(SKIFFDV_COUNT_SEND);
	if (is_atomic(opcode))
		return kind_of(SKIFFDV_COUNT_ATOMIC);
	return kind_of(opcode == IBV_WR_RDMA_READ ? SKIFFDV_COUNT_READ : SKIFFDV_COUNT_WRITE);
}

static struct census *new_census(struct setup setup, uint32_t flags)
{
	struct census *census = allocate(sizeof(*census));

	census->bytes = flags & SKIFFDV_CNTR_BYTES;
	for (int kind = 0; kind < KINDS; kind++) {
		census->cntrs[NEAR][kind] = own_cntr(skiffdv_create_cntr(near.context, flags));
		census->cntrs[FAR][kind] = own_cntr(skiffdv_create_cntr(far.context, flags));
	}
	census->end = idle_pair(setup);
	for (int kind = 0; kind < KINDS; kind++) {
		CHECK_OK(skiffdv_attach_cntr(census->end->qp, census->cntrs[NEAR][kind],
					     BIT(kind)));
		CHECK_OK(skiffdv_attach_cntr(census->end->peer->qp, census->cntrs[FAR][kind],
					     BIT(kind)));
	}
	start_pair(census->end);
	return census;
}

static void model_count(struct census *census, const struct request *request)
{
	uint64_t amount = census->bytes ? request->local.length : 1;
	int kind = kind_for(request->wr.opcode);

	census->successes[NEAR][kind] += amount;
	census->successes[FAR][kind + 1] += amount;
	if (request->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		census->successes[FAR][kind_of(SKIFFDV_COUNT_RECV)] += amount;
}

static void check_census(const struct census *census)
{
	for (int end = NEAR; end <= FAR; end++) {
		for (int kind = 0; kind < KINDS; kind++) {
			step("kind %d at the %s end", kind, end == NEAR ? "near" : "far");
			expect_counts(census->cntrs[end][kind], census->successes[end][kind],
				      census->errors[end][kind]);
		}
	}
}

/* Nothing is signalled, and neither end polls until all has been counted. */
static void run_counted(struct census *census, struct request *requests, int count)
{
	for (int i = 0; i < count; i++) {
		requests[i].wr.send_flags = 0;
		model_count(census, &requests[i]);
	}
	prepare(census->end, requests, count);
	post(census->end, requests, count);
	check_census(census);
	finish(census->end, requests, count);
}

static void count_all_opcodes(struct census *census, unsigned int opcodes, size_t length)
{
	for (enum ibv_wr_opcode opcode = 0; opcodes >> opcode; opcode++)
		if (opcodes & BIT(opcode))
			run_counted(census, many(census->end, opcode, length, 2), 2);
}

static void count_all_sizes(uint32_t flags)
{
	struct census *census = new_census(defaults(IBV_QPT_RC), flags);

	count_all_opcodes(census, COPIES, 0);
	count_all_opcodes(census, ANY_REQUEST, 24);
	/* A READ of this length is asked for in three pieces. */
	count_all_opcodes(census, COPIES, 130 * KIB + 1);
}

static void requests(void)
{
	count_all_sizes(0);
}

static void bytes(void)
{
	count_all_sizes(SKIFFDV_CNTR_BYTES);
}

static void reads_of_whole_pieces(void)
{
	struct census *census = new_census(defaults(IBV_QPT_RC), 0);

	for (size_t length = 64 * KIB - 1; length <= 64 * KIB + 1; length++)
		count_all_opcodes(census, READS, length);
	count_all_opcodes(census, READS, 128 * KIB);
}

static void unreliable(void)
{
	count_all_opcodes(new_census(defaults(IBV_QPT_UC), SKIFFDV_CNTR_BYTES), SENDS | WRITES,
			  3000);
	count_all_opcodes(new_census(defaults(IBV_QPT_UD), 0), SENDS, 200);
}

static void lossy_each_counts_once(void)
{
	for (uint32_t flags = 0; flags <= SKIFFDV_CNTR_BYTES; flags++) {
		struct setup setup = defaults(IBV_QPT_RC);
		struct census *census;

		setup.timeout = 16;
		census = new_census(setup, flags);
		for (int round = 0; round < 8; round++)
			count_all_opcodes(census, ANY_REQUEST, 3000);
		count_all_opcodes(census, PLAIN_COPIES, 130 * KIB + 1);
	}
}

static void errors_and_flushes(void)
{
	struct census *census = new_census(defaults(IBV_QPT_RC), SKIFFDV_CNTR_BYTES);
	struct end *end = census->end;
	struct request chain[] = {
		sized(end, IBV_WR_RDMA_WRITE, 24), sized(end, IBV_WR_RDMA_WRITE, 24),
		sized(end, IBV_WR_RDMA_READ, 24),  sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8),
		sized(end, IBV_WR_SEND, 24),	   sized(end, IBV_WR_SEND, 24),
	};
	uint64_t waiting[] = { receive(end, chain[0].local), receive(end->peer, chain[4].remote) };

	set_rkey(&chain[1], chain[1].wr.wr.rdma.rkey ^ 1);
	chain[2].wr.send_flags |= IBV_SEND_FENCE;
	model_count(census, &chain[0]);
	for (int i = 1; i < COUNT_OF(chain); i++)
		census->errors[NEAR][kind_for(chain[i].wr.opcode)]++;
	census->errors[NEAR][kind_of(SKIFFDV_COUNT_RECV)] = 1;
	census->errors[FAR][kind_of(SKIFFDV_COUNT_RECV)] = 1;
	census->errors[FAR][kind_of(SKIFFDV_COUNT_REMOTE_WRITE)] = 1;
	post(end, chain, COUNT_OF(chain));
	check_census(census);

	finish(end, chain, 1);
	for (int i = 1; i < COUNT_OF(chain); i++)
		expect_send(end, chain[i].wr.wr_id,
			    i == 1 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_WR_FLUSH_ERR);
	expect_receive(end, waiting[NEAR], IBV_WC_WR_FLUSH_ERR);
	expect_receive(end->peer, waiting[FAR], IBV_WC_WR_FLUSH_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
}

static void local_error(void)
{
	struct census *census = new_census(defaults(IBV_QPT_RC), 0);
	struct request send = sized(census->end, IBV_WR_SEND, 24);

	send.sge.lkey ^= 1;
	post(census->end, &send, 1);
	expect_send(census->end, send.wr.wr_id, IBV_WC_LOC_PROT_ERR);
	census->errors[NEAR][kind_of(SKIFFDV_COUNT_SEND)] = 1;
	check_census(census);
}

static void one_for_many_queue_pairs(void)
{
	struct skiffdv_cntr *sent = new_cntr(&near), *arrived = new_cntr(&far);

	for (int i = 0; i < 3; i++) {
		struct end *end = idle_pair(defaults(IBV_QPT_RC));

		CHECK_OK(skiffdv_attach_cntr(end->qp, sent,
					     SKIFFDV_COUNT_SEND | SKIFFDV_COUNT_READ));
		CHECK_OK(skiffdv_attach_cntr(end->peer->qp, arrived, ALL_OPS));
		exchange(start_pair(end), IBV_WR_SEND, 8);
		exchange(end, IBV_WR_RDMA_WRITE, 8);
		exchange(end, IBV_WR_RDMA_READ, 8);
	}
	expect_counts(sent, 6, 0);
	expect_counts(arrived, 9, 0);
}

/* @seen is the only field that changes while the thread runs. */
struct lookout {
	struct skiffdv_cntr *cntr;
	struct request *requests;
	int count;
	atomic_int seen;
};

static void *check_at_each_count(void *argument)
{
	struct lookout *lookout = argument;

	for (int i = 0; i < lookout->count; lookout->seen = ++i) {
		struct request *request = &lookout->requests[i];
		struct slice landing = request->wr.opcode == IBV_WR_RDMA_READ ? request->local :
										request->remote;

		while (skiffdv_read_cntr(lookout->cntr) <= (uint64_t)i)
			sched_yield();
		check_memory(part(landing, landing.length - 64, 64));
		check_memory(landing);
	}
	return NULL;
}

static void follows_data(enum ibv_wr_opcode opcode)
{
	bool reads = opcode == IBV_WR_RDMA_READ;
	struct lookout lookout = { .cntr = new_cntr(reads ? &near : &far), .count = 3 };
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	pthread_t thread;

	CHECK_OK(skiffdv_attach_cntr(reads ? end->qp : end->peer->qp, lookout.cntr, ALL_OPS));
	lookout.requests = many(start_pair(end), opcode, 150 * KIB, lookout.count);
	for (int i = 0; i < lookout.count; i++)
		model_effect(&lookout.requests[i]);
	CHECK_OK(pthread_create(&thread, NULL, check_at_each_count, &lookout));
	run(end, lookout.requests, lookout.count);
	WAIT_UNTIL(lookout.seen == lookout.count);
	CHECK_OK(pthread_join(thread, NULL));
}

static void updates(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);

	expect_counts(cntr, 0, 0);
	count_up(cntr, 1ULL << 40);
	count_up(cntr, 2);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD_ERROR, 1ULL << 50));
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD_ERROR, 3));
	expect_counts(cntr, (1ULL << 40) + 2, (1ULL << 50) + 3);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET, UINT64_MAX));
	expect_counts(cntr, UINT64_MAX, (1ULL << 50) + 3);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET_ERROR, 7));
	count_up(cntr, 5);
	expect_counts(cntr, 4, 7);
	CHECK_EQUAL(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET_ERROR + 1, 1), EOPNOTSUPP);
	expect_counts(cntr, 4, 7);
}

static void refusals(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *other = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));

	CHECK_REFUSED(skiffdv_create_cntr(near.context, SKIFFDV_CNTR_BYTES << 1), EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, cntr, 0), EINVAL);
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, cntr, ALL_OPS + 2), EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_attach_cntr(end->peer->qp, cntr, SKIFFDV_COUNT_SEND), EINVAL);
	move_to(end, IBV_QPS_INIT);
	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_SEND));
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_SEND), EBUSY);
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, other, SKIFFDV_COUNT_SEND | SKIFFDV_COUNT_WRITE),
		    EBUSY);
	move_to(end, IBV_QPS_RTR);
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, other, SKIFFDV_COUNT_WRITE), EINVAL);
	move_to(end, IBV_QPS_RTS);
	CHECK_EQUAL(skiffdv_attach_cntr(end->qp, other, SKIFFDV_COUNT_WRITE), EINVAL);

	step("with traffic");
	raise_to(end->peer, IBV_QPS_RTS);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	exchange(end, IBV_WR_SEND, 8);
	expect_counts(cntr, 1, 0);
	expect_counts(other, 0, 0);
	release(other);
}

static void attached_until_destroyed(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));

	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, ALL_OPS));
	exchange(start_pair(end), IBV_WR_SEND, 8);
	reconnect(end);
	CHECK_EQUAL(skiffdv_destroy_cntr(cntr), EBUSY);
	exchange(end, IBV_WR_SEND, 8);
	expect_counts(cntr, 2, 0);
	release(end->qp);
	release(cntr);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static void shared_receives(void)
{
	struct skiffdv_cntr *cntrs[] = { new_cntr(&far), new_cntr(&far) };
	struct setup setup = defaults(IBV_QPT_RC);

	setup.srq = ibv_create_srq(far.pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1 } });
	own(MUST(setup.srq), NULL, destroy_srq);
	for (int i = 0; i < COUNT_OF(cntrs); i++) {
		struct end *target = new_end(&far, setup);

		CHECK_OK(skiffdv_attach_cntr(target->qp, cntrs[i], SKIFFDV_COUNT_RECV));
		exchange(join(new_end(&near, defaults(IBV_QPT_RC)), target), IBV_WR_SEND, 8);
		expect_counts(cntrs[0], 1, 0);
		expect_counts(cntrs[1], i, 0);
	}
}

static void destroy_window(void *window)
{
	CHECK_OK(ibv_dealloc_mw(window));
}

static void local_requests_do_not_count(void)
{
	struct census *census = new_census(defaults(IBV_QPT_RC), 0);
	struct slice bindable = memory_in(near.pd, 8, IBV_ACCESS_MW_BIND);
	struct ibv_mw *window =
		own(MUST(ibv_alloc_mw(near.pd, IBV_MW_TYPE_1)), NULL, destroy_window);
	struct ibv_mw_bind bind = {
		.wr_id = new_id(),
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { bindable.buffer->mr, address_of(bindable), 8,
			       IBV_ACCESS_REMOTE_READ },
	};

	CHECK_OK(ibv_bind_mw(census->end->qp, window, &bind));
	expect_send(census->end, bind.wr_id, IBV_WC_SUCCESS);
	check_census(census);
}

static const struct test_case cases[] = {
	CASE(requests, CLASSIC),
	CASE(bytes, EXTENDED),
	CASE(reads_of_whole_pieces, CLASSIC),
	CASE(unreliable, CLASSIC),
	CASE(lossy_each_counts_once, CLASSIC),
	CASE(errors_and_flushes, CLASSIC),
	CASE(local_error, CLASSIC),
	CASE(one_for_many_queue_pairs, CLASSIC),
	EACH(follows_data, PLAIN_COPIES, CLASSIC),
	CASE(updates, CLASSIC),
	CASE(refusals, CLASSIC),
	CASE(attached_until_destroyed, CLASSIC),
	CASE(shared_receives, CLASSIC),
	CASE(local_requests_do_not_count, CLASSIC),
};

TOPIC(cntr, cases)
