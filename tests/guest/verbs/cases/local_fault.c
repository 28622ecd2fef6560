// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* RC requests whose own buffers are wrong. */
#include "../../harness/harness.h"

#define FAULTY (PLAIN_COPIES | BIT(IBV_WR_ATOMIC_FETCH_AND_ADD))

static struct request candidate(struct scene *scene, enum ibv_wr_opcode opcode)
{
	struct request made;

	*scene = scene_with(defaults(IBV_QPT_RC));
	made = sized(scene->end, opcode, 8);
	/* An atomic may be executed before its result turns out to have nowhere to go. */
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		made.wr.wr.atomic.compare_add = 0;
	else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		made.wr.wr.atomic.swap = made.wr.wr.atomic.compare_add;
	return made;
}

static void unknown_lkey(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge.lkey ^= 0x5a5a0000;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void zero_lkey(void)
{
	struct scene scene;
	struct request bad = candidate(&scene, IBV_WR_SEND);

	bad.sge.lkey = 0;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void before_start(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge.addr--;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void past_end(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge.addr++;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void address_wraps(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge.addr = -4ULL;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void other_pd(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge = sge_of(memory_in(new_pd(&near), 8, FULL_ACCESS));
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void deregistered(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	/* Used first, so that a cached translation would be caught. */
	exchange_between(scene.end, opcode, bad.local, bad.remote);
	release(bad.local.buffer->mr);
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void no_local_write(enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);

	bad.sge = sge_of(memory_in(near.pd, 8, IBV_ACCESS_REMOTE_READ));
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void second_sge(void)
{
	struct scene scene;
	struct request bad = candidate(&scene, IBV_WR_SEND);
	struct ibv_sge sges[] = { bad.sge, bad.sge };

	sges[1].length++;
	bad.wr.sg_list = sges;
	bad.wr.num_sge = 2;
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

/* No guest can register this much, so these rely on lengths being judged before keys. */
static void expect_too_long(enum ibv_wr_opcode opcode, uint32_t first, uint32_t second)
{
	struct scene scene;
	struct request bad = candidate(&scene, opcode);
	struct ibv_sge sges[] = { bad.sge, bad.sge };

	sges[0].length = first;
	sges[1].length = second;
	bad.wr.sg_list = sges;
	bad.wr.num_sge = 2;
	expect_local_fault(&scene, bad, IBV_WC_LOC_LEN_ERR);
}

static void over_max_message(enum ibv_wr_opcode opcode)
{
	expect_too_long(opcode, near.port.max_msg_sz, 1);
}

static void length_wraps(enum ibv_wr_opcode opcode)
{
	expect_too_long(opcode, UINT32_MAX, 9);
}

static void atomic_length(enum ibv_wr_opcode opcode)
{
	static const uint32_t lengths[] = { 0, 4, 16 };

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		struct scene scene;
		struct request bad = candidate(&scene, opcode);

		step("%u bytes", lengths[i]);
		bad.sge = sge_of(part(memory(&near, 16), 0, lengths[i]));
		expect_local_fault(&scene, bad, IBV_WC_LOC_LEN_ERR);
	}
}

/* The fault must wait its turn behind a request that cannot finish yet. */
static void behind_waiting_request(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 2);

	sends[1].sge.addr += 8;
	post(end, sends, 2);
	linger();
	expect_empty(end->setup.send_cq);
	prepare(end, sends, 1);
	finish(end, sends, 1);
	expect_send(end, sends[1].wr.wr_id, IBV_WC_LOC_PROT_ERR);
}

/* No receive is posted: it could meet a retry that left while the MR was still there. */
static void deregistered_while_waiting(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 9000);

	post(end, &send, 1);
	linger();
	release(send.local.buffer->mr);
	expect_send(end, send.wr.wr_id, IBV_WC_LOC_PROT_ERR);
	expect_state(end, IBV_QPS_ERR);
}

static const struct test_case cases[] = {
	EACH(unknown_lkey, FAULTY, 0),
	CASE(zero_lkey, CLASSIC),
	EACH(before_start, FAULTY, CLASSIC),
	EACH(past_end, FAULTY, CLASSIC),
	EACH(address_wraps, PLAIN_COPIES, CLASSIC),
	EACH(other_pd, FAULTY, CLASSIC),
	EACH(deregistered, PLAIN_COPIES, CLASSIC),
	EACH(no_local_write, READS | ATOMICS, CLASSIC),
	CASE(second_sge, 0),
	EACH(over_max_message, PLAIN_COPIES, 0),
	EACH(length_wraps, PLAIN_COPIES, 0),
	EACH(atomic_length, ATOMICS, 0),
	CASE(behind_waiting_request, CLASSIC),
	CASE(deregistered_while_waiting, CLASSIC),
};

TOPIC(local_fault, cases)
