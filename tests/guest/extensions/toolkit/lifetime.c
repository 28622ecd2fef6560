// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A target process that is stopped, and then killed; and a device that is removed. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

#define BYTES (100 * KIB)
#define HEADER_BYTES sizeof(struct tag_headers)
#define TAG 7

/* The child writes it before it stops. */
struct card {
	uint32_t qpn, rkey;
	uint64_t address;
};

/*
 * Takes half of its buffer by a WRITE and half by a rendezvous, and then writes it all back. It
 * also has a tag, triggers and a set that are never used.
 */
static _Noreturn void be_target(struct end *peer, struct slice answer, struct card *card)
{
	struct skiffdv_cntr *arrived, *relay;
	struct matcher *matcher;
	struct request write;
	struct slice buffer;
	struct end *end;

	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	side_open(&far);
	matcher = new_matcher(&far, 2);
	end = new_end(&far, matching_setup(matcher));
	/* They are newer than their QP, so the kernel comes to them first at the exit. */
	arrived = new_cntr(&far);
	relay = new_cntr(&far);
	buffer = memory(&far, 2 * BYTES);
	CHECK_OK(skiffdv_attach_cntr(end->qp, arrived, ALL_OPS));
	introduce(end, peer);
	raise_to(end, IBV_QPS_RTS);
	add_tag(matcher, TAG, EXACT, part(buffer, BYTES, BYTES));
	add_tag(matcher, TAG + 1, EXACT, buffer);
	write = request(end, IBV_WR_RDMA_WRITE_WITH_IMM, buffer, answer);
	update_at(relay, SKIFFDV_CNTR_ADD, 1, arrived, 2);
	update_at(arrived, SKIFFDV_CNTR_ADD, 1, relay, 100);
	post_at(end, &write, relay, 1);
	post_at(end, &write, arrived, 100);
	CHECK_OK(skiffdv_set_add_cntr(new_set(&far), relay, 100, NULL));
	CHECK_OK(skiffdv_set_add_cq(new_set(&far), matcher->cq, NULL));
	*card = (struct card){ end->qp->qp_num, buffer.buffer->mr->rkey, address_of(buffer) };
	for (;;)
		raise(SIGSTOP);
}

static pid_t start_target(struct end *end, struct slice answer, struct card *card)
{
	struct card *shared = mmap(NULL, sizeof(*card), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_qp qp = {};
	struct end stand_in = { .side = &far, .qp = &qp, .setup = defaults(IBV_QPT_RC) };
	pid_t child = fork();
	int status;

	if (!child)
		be_target(end, answer, shared);
	CHECK_EQUAL(waitpid(child, &status, WUNTRACED), child);
	CHECK(WIFSTOPPED(status));
	*card = *shared;
	CHECK_OK(munmap(shared, sizeof(*card)));
	qp.qp_num = card->qpn;
	end->peer = &stand_in;
	raise_to(end, IBV_QPS_RTS);
	end->peer = NULL;
	return child;
}

static void stopped_then_killed(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct slice data = memory(&near, 2 * BYTES), answer = memory(&near, 2 * BYTES);
	struct slice header = memory(&near, HEADER_BYTES), reply = memory(&near, HEADER_BYTES);
	struct request write = request(end, IBV_WR_RDMA_WRITE, part(data, 0, BYTES), answer);
	struct card card;
	pid_t child = start_target(end, answer, &card);
	uint64_t ids[] = { receive(end, reply), receive(end, reply) };

	set_rkey(&write, card.rkey);
	set_remote_address(&write, card.address);
	post(end, &write, 1);
	expect_sent(end, &write);
	write_rendezvous(header, TAG, part(data, BYTES, BYTES));
	send_message(end, header);
	CHECK_EQUAL(expect_receive(end, ids[0], IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	CHECK_EQUAL(expect_receive(end, ids[1], IBV_WC_SUCCESS).opcode, IBV_WC_RECV_RDMA_WITH_IMM);
	model_accept(reply);
	model_copy(answer, data);
	check_memory(answer);

	step("after the kill");
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQUAL(waitpid(child, NULL, 0), child);
	move_to(end, IBV_QPS_SQD);
	CHECK_OK(ibv_modify_qp(end->qp,
			       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD, .timeout = 8 },
			       IBV_QP_STATE | IBV_QP_TIMEOUT));
	move_to(end, IBV_QPS_RTS);
	post(end, &write, 1);
	expect_send(end, write.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
}

static void device_removed(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *attached = new_cntr(&near);
	struct skiffdv_set *of_cq = new_set(&near), *of_cntr = new_set(&near);
	struct matcher *matcher = new_matcher(&near, 1);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct skiffdv_trigger trigger = post_at(end, &write, cntr, 9);
	struct ibv_ops_wr wr = { .opcode = IBV_WR_TAG_SYNC };
	struct waiter wanted[] = {
		{ .cntr = cntr, .threshold = 2 },
		{ .cntr = attached, .threshold = 1 },
		{ .set = of_cq },
		{ .set = of_cntr },
	};
	struct waiter *waiters[3 * COUNT_OF(wanted)];

	CHECK_OK(skiffdv_attach_cntr(end->qp, attached, ALL_OPS));
	CHECK_OK(skiffdv_set_add_cq(of_cq, matcher->cq, NULL));
	CHECK_OK(skiffdv_set_add_cntr(of_cntr, cntr, 2, NULL));
	start_pair(end);
	add_tag(matcher, TAG, EXACT, write.local);
	count_up(cntr, 1);
	for (int i = 0; i < COUNT_OF(waiters); i++)
		waiters[i] = start_waiter(wanted[i % COUNT_OF(wanted)]);
	run_tool((const char *[]){ "rdma", "link", "del", near.device->name, NULL });
	for (int i = 0; i < COUNT_OF(waiters); i++)
		CHECK_EQUAL(join_waiter(waiters[i]), EIO);

	CHECK_OK(skiffdv_wait_cntr(cntr, 1, FOREVER));
	CHECK_EQUAL(skiffdv_wait_cntr(cntr, 2, FOREVER), EIO);
	CHECK_EQUAL(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD, 1), EIO);
	CHECK_EQUAL(skiffdv_cancel_trigger(&trigger), EIO);
	CHECK_EQUAL(try_post_at(end, &write, &trigger), EIO);
	CHECK_EQUAL(try_tag_op(matcher, &wr), EIO);
	CHECK_REFUSED(skiffdv_create_cntr(near.context, 0), EIO);
	release(of_cq);
	release(of_cntr);
	release(cntr);
	release(attached);
	pass_and_exit();
}

static const struct test_case cases[] = {
	CASE(stopped_then_killed, CLASSIC),
	CASE(device_removed, CLASSIC | FINAL),
};

TOPIC(lifetime, cases)
