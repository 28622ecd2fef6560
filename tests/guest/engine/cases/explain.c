// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each failure that a program can cause: what skiffctl qp says of it, and which counter rises. */
#include <dlfcn.h>
#include <inttypes.h>

#include <infiniband/skiffdv.h>

#include "support.h"

#define WRONG_KEY 0xabcdef12
#define SIZE 64

/* One failure of one end. */
struct verdict {
	const struct end *end;
	const char *counter;
	int64_t before;
};

static struct verdict await(const struct end *end, const char *name)
{
	return (struct verdict){ end, name, counter(end->side, name) };
}

static const char *account_of(const struct end *end, const char *options)
{
	return output_of("exec skiffctl qp %s %u %s", end->side->device->name, end->qp->qp_num,
			 options);
}

static const char *told(struct verdict verdict)
{
	CHECK_EQUAL(counter(verdict.end->side, verdict.counter) - verdict.before, 1);
	return account_of(verdict.end, "");
}

static void fail_with(struct end *end, struct request bad, enum ibv_wc_status status)
{
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, status);
}

static const char *refused_here(struct end *end, struct request bad, enum ibv_wc_status status,
				const char *counter_name)
{
	struct verdict verdict = await(end, counter_name);

	fail_with(end, bad, status);
	return told(verdict);
}

static const char *access_refused(struct end *end, struct request bad)
{
	struct verdict verdict = await(end->peer, "resp_access_err");

	fail_with(end, bad, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	return told(verdict);
}

static const char *found_invalid(struct end *end, struct request bad)
{
	struct verdict verdict = await(end->peer, "resp_invalid_err");

	fail_with(end, bad, IBV_WC_REM_INV_REQ_ERR);
	expect_event(&far, IBV_EVENT_QP_REQ_ERR, end->peer->qp);
	return told(verdict);
}

static const char *right_for(enum ibv_wr_opcode opcode)
{
	if (is_atomic(opcode))
		return "remote atomics";
	return opcode == IBV_WR_RDMA_READ ? "remote read" : "remote write";
}

static struct request aimed_at(struct end *end, enum ibv_wr_opcode opcode, struct slice target)
{
	return request(end, opcode, memory(&near, target.length), target);
}

/* Keys */

static void rkey_unknown(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, SIZE);
	struct verdict sender = await(end, "req_remote_access_err");

	set_rkey(&bad, WRONG_KEY);
	expect_words(access_refused(end, bad), "receiving: rkey 0xabcdef12 names no region");
	expect_words(told(sender),
		     "WRITE (REM_ACCESS_ERR): the peer refused rkey %#x for 64 bytes at %#" PRIx64,
		     WRONG_KEY, address_of(bad.remote));
}

static void rkey_of_other_pd(void)
{
	struct slice target = memory_in(new_pd(&far), SIZE, FULL_ACCESS);
	struct end *end = pair(IBV_QPT_RC);

	expect_words(access_refused(end, aimed_at(end, IBV_WR_RDMA_WRITE, target)),
		     "rkey %#x belongs to another protection domain", target.buffer->mr->rkey);
}

static void rkey_rights(enum ibv_wr_opcode opcode)
{
	struct slice target = memory_in(far.pd, 8, IBV_ACCESS_LOCAL_WRITE);
	struct end *end = pair(IBV_QPT_RC);

	expect_words(access_refused(end, aimed_at(end, opcode, target)),
		     "rkey %#x does not allow %s\n", target.buffer->mr->rkey, right_for(opcode));
}

static void rkey_range(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_READ, SIZE);
	uint64_t address = address_of(bad.remote) + 1;
	uint32_t rkey = bad.remote.buffer->mr->rkey;
	const char *json;

	set_remote_address(&bad, address);
	expect_words(access_refused(end, bad), "rkey %#x does not cover 64 bytes at %#" PRIx64 "\n",
		     rkey, address);
	json = account_of(end->peer, "--json | jq -c '.[0].failures[] | del(.reason) | [.[]]'");
	expect_words(json, "[\"responder\",\"key-range\",null,null,%u,\"%#" PRIx64 "\",64,null]\n",
		     rkey, address);
}

static void destroy_mw(void *mw)
{
	CHECK_OK(ibv_dealloc_mw(mw));
}

static struct ibv_mw *new_window(void)
{
	return own(MUST(ibv_alloc_mw(far.pd, IBV_MW_TYPE_2)), NULL, destroy_mw);
}

static struct request local_request(enum ibv_wr_opcode opcode)
{
	return (struct request){
		.wr = { .wr_id = new_id(), .opcode = opcode, .send_flags = IBV_SEND_SIGNALED },
	};
}

static void window_not_bound(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, SIZE);
	uint32_t rkey = new_window()->rkey;

	set_rkey(&bad, rkey);
	expect_words(access_refused(end, bad), "rkey %#x has been invalidated, or was never", rkey);
}

static void window_of_other_qp(void)
{
	struct slice target = memory_in(far.pd, SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct end *end = pair(IBV_QPT_RC), *binder = pair(IBV_QPT_RC)->peer;
	struct request bad = aimed_at(end, IBV_WR_RDMA_WRITE, target);
	struct request bind = local_request(IBV_WR_BIND_MW);

	bind.wr.bind_mw.mw = new_window();
	bind.wr.bind_mw.rkey = ibv_inc_rkey(bind.wr.bind_mw.mw->rkey);
	bind.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ target.buffer->mr,
							       address_of(target), SIZE,
							       REMOTE_ACCESS };
	post(binder, &bind, 1);
	expect_sent(binder, &bind);
	set_rkey(&bad, bind.wr.bind_mw.rkey);
	expect_words(access_refused(end, bad), "rkey %#x is a window that another QP has bound",
		     bind.wr.bind_mw.rkey);
}

static void lkey_unknown(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_SEND, SIZE);

	bad.sge.lkey = WRONG_KEY;
	expect_words(refused_here(end, bad, IBV_WC_LOC_PROT_ERR, "req_lkey_err"),
		     "sending SEND (LOC_PROT_ERR): lkey 0xabcdef12 names no region");
}

static void lkey_rights(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad =
		request(end, IBV_WR_RDMA_READ, memory_in(near.pd, SIZE, 0), memory(&far, SIZE));

	expect_words(refused_here(end, bad, IBV_WC_LOC_PROT_ERR, "req_lkey_err"),
		     "lkey %#x does not allow local write", bad.sge.lkey);
}

static void local_invalidation(void)
{
	struct request bad = local_request(IBV_WR_LOCAL_INV);

	bad.wr.invalidate_rkey = WRONG_KEY;
	expect_words(refused_here(pair(IBV_QPT_RC), bad, IBV_WC_MW_BIND_ERR, "req_key_change_err"),
		     "sending LOCAL_INV (MW_BIND_ERR): rkey 0xabcdef12 cannot be");
}

/* Requests */

static void qp_rights(enum ibv_wr_opcode opcode)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct verdict sender;
	struct end *end;

	setup.access = 0;
	end = pair_with(setup);
	sender = await(end, "req_remote_invalid_err");
	expect_words(found_invalid(end, sized(end, opcode, SIZE)),
		     "qp_access_flags do not allow %s\n", right_for(opcode));
	expect_words(told(sender), "(REM_INV_REQ_ERR): the peer refused it as invalid");
}

static void misaligned(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice target = part(memory(&far, SIZE), 4, 8);

	expect_words(found_invalid(end, aimed_at(end, IBV_WR_ATOMIC_FETCH_AND_ADD, target)),
		     "the target of an atomic is not aligned");
}

/* This program reaches the provider only through libibverbs. */
#define EXTENSION(name) ((typeof(name) *)MUST(dlsym(dlopen("libskiff.so.1", RTLD_NOW), #name)))

static void typed_atomic_unasked(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct slice target = memory(&far, 8);
	struct ibv_sge operand = sge_of(memory(&near, 8));
	struct skiffdv_atomic_wr sum = {
		.op = SKIFFDV_ATOMIC_SUM,
		.type = SKIFFDV_UINT64,
		.count = 1,
		.num_sge = 1,
		.sg_list = &operand,
		.rkey = target.buffer->mr->rkey,
		.remote_addr = address_of(target),
	};

	CHECK_OK(EXTENSION(skiffdv_enable_atomics)(end->qp));
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	CHECK_OK(EXTENSION(skiffdv_post_atomic)(end->qp, &sum));
	expect_send(end, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_event(&far, IBV_EVENT_QP_REQ_ERR, end->peer->qp);
	expect_words(account_of(end->peer, ""), "a typed atomic, and this QP has not opted in");
	expect_words(account_of(end, ""), "sending TYPED_ATOMIC (REM_INV_REQ_ERR)");
}

static void different_mtus(void)
{
	struct setup small = defaults(IBV_QPT_RC);
	struct end *end;

	small.mtu = IBV_MTU_256;
	end = join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, small));
	expect_words(found_invalid(end, sized(end, IBV_WR_RDMA_WRITE, 512)),
		     "does not fit this QP's path MTU");
}

static void long_datagram(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request bad = sized(end, IBV_WR_SEND, mtu_bytes(largest_mtu()) + 1);
	const char *account = refused_here(end, bad, IBV_WC_LOC_LEN_ERR, "req_length_err");

	expect_words(account, "UD, SQE\n");
	expect_words(account, "sending SEND (LOC_LEN_ERR): it is longer than");
}

static void unknown_opcode(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end, "req_operation_err");
	struct request send = sized(end, IBV_WR_SEND, SIZE);
	struct forgery entry = entry_for(&send);

	entry.wqe.opcode = 0xee;
	post_entry(end, &entry);
	expect_send(end, send.wr.wr_id, IBV_WC_LOC_QP_OP_ERR);
	expect_words(told(verdict), "sending unknown (LOC_QP_OP_ERR): its opcode");
}

static void silent_peer(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	const char *account;
	struct end *end;

	setup.timeout = 10;
	setup.retry_count = 2;
	end = pair_with(setup);
	move_to(end->peer, IBV_QPS_ERR);
	account = refused_here(end, sized(end, IBV_WR_RDMA_WRITE, SIZE), IBV_WC_RETRY_EXC_ERR,
			       "retry_exceeded_err");
	expect_words(account, "(RETRY_EXC_ERR): the peer never answered");
	expect_words(account, " 2 timeouts");
	CHECK(!strstr(account, " 0 resends"));
	expect_words(account_of(end->peer, ""), "no failure: its owner moved it to ERR");
}

static void no_receive(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	const char *account;
	struct end *end;

	setup.rnr_retry = 2;
	end = pair_with(setup);
	account = refused_here(end, sized(end, IBV_WR_SEND, SIZE), IBV_WC_RNR_RETRY_EXC_ERR,
			       "retry_rnr_exceeded_err");
	expect_words(account, "(RNR_RETRY_EXC_ERR): the peer had no receive posted");
	expect_words(account_of(end, "--json | jq '.[0].rnr_waits >= 2'"), "true");

	step("after a reset");
	reconnect(end);
	account = account_of(end, "");
	expect_words(account, "0 resends, 0 timeouts, 0 RNR waits");
	CHECK(!strstr(account, "failed"));
}

/* Receives */

static void short_receive(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end->peer, "resp_length_err");
	uint64_t id = receive(end->peer, memory(&far, SIZE - 1));

	fail_with(end, sized(end, IBV_WR_SEND, SIZE), IBV_WC_REM_INV_REQ_ERR);
	expect_receive(end->peer, id, IBV_WC_LOC_LEN_ERR);
	expect_words(told(verdict), "at least 64 bytes does not fit a receive of 63 bytes\n");
}

static void receive_lkey(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end->peer, "resp_recv_err");
	struct verdict sender = await(end, "req_remote_operation_err");
	struct slice closed = memory_in(far.pd, SIZE, 0);
	uint64_t id = receive(end->peer, closed);

	fail_with(end, sized(end, IBV_WR_SEND, SIZE), IBV_WC_REM_OP_ERR);
	expect_receive(end->peer, id, IBV_WC_LOC_PROT_ERR);
	expect_words(told(verdict), "receiving (LOC_PROT_ERR): lkey %#x does not allow local write",
		     closed.buffer->mr->lkey);
	expect_words(told(sender), "(REM_OP_ERR): the peer's receive was faulty");
}

static void receive_malformed(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end->peer, "resp_recv_err");
	struct skiff_ring *ring = &to_qp(end->peer->qp)->rq.ring;
	struct skiff_recv_wqe *entry = skiff_ring_entry(ring, ring->index);
	uint64_t id = receive(end->peer, memory(&far, SIZE));

	entry->count = UINT32_MAX;
	fail_with(end, sized(end, IBV_WR_SEND, SIZE), IBV_WC_REM_OP_ERR);
	expect_receive(end->peer, id, IBV_WC_LOC_QP_OP_ERR);
	expect_words(told(verdict), "a receive has more SGEs than its queue allows");
}

static void remote_invalidation(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end->peer, "resp_access_err");
	struct request bad = sized(end, IBV_WR_SEND_WITH_INV, SIZE);
	uint64_t id = receive(end->peer, bad.remote);

	bad.wr.invalidate_rkey = WRONG_KEY;
	fail_with(end, bad, IBV_WC_REM_ACCESS_ERR);
	expect_receive(end->peer, id, IBV_WC_LOC_ACCESS_ERR);
	model_accept(bad.remote);
	expect_words(told(verdict), "the peer asked to invalidate rkey 0xabcdef12");
}

/* Queues */

static void spoil(struct skiff_ring *ring)
{
	store_release(&ring->header->client_index, ring->index + BIT(31));
}

static void send_ring(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end, "bad_ring_err");

	spoil(&to_qp(end->qp)->sq.ring);
	kick(end);
	expect_event(&near, IBV_EVENT_QP_FATAL, end->qp);
	expect_words(told(verdict), "queueing: the program has overwritten the send ring's index");
}

static void receive_ring(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct verdict verdict = await(end->peer, "bad_ring_err");

	spoil(&to_qp(end->peer->qp)->rq.ring);
	fail_with(end, sized(end, IBV_WR_SEND, SIZE), IBV_WC_REM_OP_ERR);
	expect_event(&far, IBV_EVENT_QP_FATAL, end->peer->qp);
	expect_words(told(verdict), "overwritten the receive ring's index");
}

/* Each completion that is lost counts, also once the QP has failed. */
static void cq_overrun(void)
{
	int64_t lost = counter(&near, "cq_overrun_err");
	struct setup sender = defaults(IBV_QPT_RC);
	struct request *writes;
	struct ibv_wc kept[4];
	struct end *end;

	sender.send_cq = new_cq(&near, COUNT_OF(kept), NULL);
	end = join(new_end(&near, sender), new_end(&far, defaults(IBV_QPT_RC)));
	writes = many(end, IBV_WR_RDMA_WRITE, 8, COUNT_OF(kept) + 3);
	post(end, writes, COUNT_OF(kept) + 3);
	expect_event(&near, IBV_EVENT_CQ_ERR, sender.send_cq);
	expect_event(&near, IBV_EVENT_QP_FATAL, end->qp);
	WAIT_UNTIL(counter(&near, "cq_overrun_err") - lost == 3);
	expect_words(account_of(end, ""), "queueing: its CQ overran");
	CHECK_EQUAL(poll_cq(sender.send_cq, COUNT_OF(kept), kept), COUNT_OF(kept));
	linger();
	for (int i = 0; i < COUNT_OF(kept) + 3; i++)
		model_accept(writes[i].remote);
}

static const struct test_case cases[] = {
	CASE(rkey_unknown, CLASSIC),
	CASE(rkey_of_other_pd, CLASSIC),
	EACH(rkey_rights, ONE_SIDED, CLASSIC),
	CASE(rkey_range, CLASSIC),
	CASE(window_not_bound, CLASSIC),
	CASE(window_of_other_qp, CLASSIC),
	CASE(lkey_unknown, CLASSIC),
	CASE(lkey_rights, CLASSIC),
	CASE(local_invalidation, CLASSIC),
	EACH(qp_rights, ONE_SIDED, CLASSIC),
	CASE(misaligned, CLASSIC),
	CASE(typed_atomic_unasked, CLASSIC),
	CASE(different_mtus, CLASSIC),
	CASE(long_datagram, CLASSIC),
	CASE(unknown_opcode, CLASSIC),
	CASE(silent_peer, CLASSIC),
	CASE(no_receive, CLASSIC),
	CASE(short_receive, CLASSIC),
	CASE(receive_lkey, CLASSIC),
	CASE(receive_malformed, CLASSIC),
	CASE(remote_invalidation, CLASSIC),
	CASE(send_ring, CLASSIC),
	CASE(receive_ring, CLASSIC),
	CASE(cq_overrun, CLASSIC),
};

TOPIC(explain, cases)
