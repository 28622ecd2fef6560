// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Injected faults. */
#include <time.h>

#include "support.h"

#define BURST 64
#define STATUS(name)                           \
	{                                      \
		"IBV_WC_" #name, IBV_WC_##name \
	}

static void clear_faults(void *side)
{
	skiffctl("fault clear %s", ((struct side *)side)->device->name);
}

/* They last until the case ends, or releases the side. */
static void inject(struct side *side, const char *faults)
{
	skiffctl("fault set %s %s", side->device->name, faults);
	own(side, NULL, clear_faults);
}

/* They last as long as the QP. */
static void inject_into(const struct end *end, const char *faults)
{
	skiffctl("fault set %s qp %u %s", end->side->device->name, end->qp->qp_num, faults);
}

static struct end *roomy_pair(enum ibv_qp_type type)
{
	struct setup setup = defaults(type);

	setup.cap.max_send_wr = BURST;
	setup.cap.max_recv_wr = BURST;
	return pair_with(setup);
}

/* Packets */

static void one_qp_loses_all(void)
{
	struct end *end = pair_with(impatient(IBV_QPT_RC)), *bystander = pair(IBV_QPT_RC);
	int64_t before = counter(&near, "fault_lost_pkts");

	inject_into(end, "lose 100%");
	exchange(bystander, IBV_WR_SEND, 70 * KIB);
	CHECK_EQUAL(counter(&near, "fault_lost_pkts"), before);
	post_in_vain(end, IBV_WR_RDMA_WRITE);
	CHECK(counter(&near, "fault_lost_pkts") >= before + 3);
}

/* The peer has no fault of its own, and would take its answers by a function call. */
static void answers_are_lost(void)
{
	struct end *end = pair_with(impatient(IBV_QPT_RC));
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

	inject_into(end->peer, "lose 100%");
	post(end, &write, 1);
	expect_send(end, write.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	model_effect(&write);
	WAIT_UNTIL(matches_model(write.remote));
}

/* Sends numbered datagrams, and returns how many came. @order gets their numbers. */
static int send_burst(const char *faults, uint8_t order[BURST])
{
	struct end *end = roomy_pair(IBV_QPT_UD);
	struct request *sends = many(end, IBV_WR_SEND_WITH_IMM, 0, BURST);
	int64_t before = counter(&near, "fault_lost_pkts");
	int count;

	inject_into(end, faults);
	for (int i = 0; i < BURST; i++)
		sends[i].wr.imm_data = i;
	prepare(end, sends, BURST);
	post(end, sends, BURST);
	for (int i = 0; i < BURST; i++)
		expect_sent(end, &sends[i]);
	count = BURST - (counter(&near, "fault_lost_pkts") - before);
	for (int i = 0; i < count; i++) {
		order[i] = expect_receive(end->peer, sends[i].receive_id, IBV_WC_SUCCESS).imm_data;
		model_accept(sends[i].remote);
	}
	return count;
}

static uint64_t survivors(const char *faults)
{
	uint8_t order[BURST];
	uint64_t mask = 0;

	for (int count = send_burst(faults, order); count--;)
		mask |= 1ULL << order[count];
	return mask;
}

static void seed_repeats_losses(void)
{
	uint64_t mask = survivors("lose 25% seed 7");

	CHECK_RANGE(__builtin_popcountll(mask), 40, 56);
	CHECK_EQUAL(survivors("lose 25% seed 7"), mask);
	CHECK(survivors("lose 25% seed 8") != mask);
}

static void corruption_is_noticed(void)
{
	int64_t made = counter(&near, "fault_corrupted_pkts"),
		seen = counter(&far, "drop_bad_icrc");
	struct end *end = roomy_pair(IBV_QPT_UC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 2 * mtu_bytes(end->setup.mtu), 8);

	inject(&near, "corrupt 100%");
	post(end, writes, 8);
	for (int i = 0; i < 8; i++)
		expect_sent(end, &writes[i]);
	CHECK_EQUAL(counter(&near, "fault_corrupted_pkts") - made, 16);
	WAIT_UNTIL(counter(&far, "drop_bad_icrc") - seen == 16);
}

static int64_t milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void delay_holds_back(void)
{
	int64_t before = counter(&near, "fault_delayed_pkts"), start;
	struct end *end = pair(IBV_QPT_UD);
	struct request *sends = many(end, IBV_WR_SEND, KIB, 4);

	inject(&near, "delay 0.4s");
	start = milliseconds();
	run(end, sends, 4);
	CHECK(milliseconds() - start >= 400);
	CHECK_EQUAL(counter(&near, "fault_delayed_pkts") - before, 4);
}

static void delay_reorders(void)
{
	uint8_t order[BURST];
	int overtaken = 0;

	CHECK_EQUAL(send_burst("delay 300ms delay-chance 50%", order), BURST);
	for (int i = 1; i < BURST; i++)
		overtaken += order[i] < order[i - 1];
	CHECK(overtaken);
}

static void reliable_data_survives(void)
{
	static const char faults[] = "lose 4% corrupt 4% delay 2ms delay-chance 4%";
	int64_t before = counter(&far, "fault_lost_pkts");
	struct end *end = pair(IBV_QPT_RC);

	exchange(end, IBV_WR_SEND, 8);
	inject(&near, faults);
	inject(&far, faults);
	exchange(end, IBV_WR_SEND, 400 * KIB);
	exchange(end, IBV_WR_RDMA_READ, 400 * KIB);
	run(end, many(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 16), 16);
	CHECK(counter(&far, "fault_lost_pkts") > before);
}

static bool goes_direct(struct end *end)
{
	int64_t before = counter(&near, "direct_pkts");

	exchange(end, IBV_WR_SEND, 8);
	return counter(&near, "direct_pkts") > before;
}

static void direct_carrier_returns(void)
{
	struct end *end = pair(IBV_QPT_RC), *victim = new_end(&far, defaults(IBV_QPT_RC));

	CHECK(goes_direct(end));
	inject_into(victim, "lose 1%");
	CHECK(!goes_direct(end));
	release(victim->qp);
	CHECK(goes_direct(end));
	skiffctl_says("No faults", "fault");
}

/* Requests */

static void second_fails(enum ibv_wr_opcode opcode)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	int64_t before = counter(&near, "fault_failed_requests");

	inject_into(scene.end, "fail 2 status rem_access_err");
	expect_local_fault(&scene, sized(scene.end, opcode, 24), IBV_WC_REM_ACCESS_ERR);
	CHECK_EQUAL(counter(&near, "fault_failed_requests") - before, 1);
}

static void datagram_fails(void)
{
	struct end *end = pair(IBV_QPT_UD);

	inject_into(end, "fail 2");
	expect_send_queue_fault(end, sized(end, IBV_WR_SEND, 24), IBV_WC_GENERAL_ERR);
}

static void expect_failure(struct end *end, enum ibv_wc_status status)
{
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

	post(end, &write, 1);
	expect_send(end, write.wr.wr_id, status);
	expect_state(end, IBV_QPS_ERR);
}

static void device_counts_all_qps(void)
{
	struct end *first = pair(IBV_QPT_RC), *second = pair(IBV_QPT_RC), *apart = pair(IBV_QPT_RC);

	inject(&near, "fail 3");
	inject_into(apart, "fail 100");
	exchange(first, IBV_WR_SEND, 8);
	exchange(apart, IBV_WR_SEND, 8);
	exchange(second, IBV_WR_SEND, 8);
	expect_failure(first, IBV_WC_GENERAL_ERR);
	exchange(second, IBV_WR_SEND, 8);
}

static void direct_every_status(void)
{
	static const struct {
		const char *name;
		enum ibv_wc_status status;
	} statuses[] = {
		STATUS(LOC_LEN_ERR),	   STATUS(LOC_QP_OP_ERR),    STATUS(LOC_EEC_OP_ERR),
		STATUS(LOC_PROT_ERR),	   STATUS(WR_FLUSH_ERR),     STATUS(MW_BIND_ERR),
		STATUS(BAD_RESP_ERR),	   STATUS(LOC_ACCESS_ERR),   STATUS(REM_INV_REQ_ERR),
		STATUS(REM_ACCESS_ERR),	   STATUS(REM_OP_ERR),	     STATUS(RETRY_EXC_ERR),
		STATUS(RNR_RETRY_EXC_ERR), STATUS(LOC_RDD_VIOL_ERR), STATUS(REM_INV_RD_REQ_ERR),
		STATUS(REM_ABORT_ERR),	   STATUS(INV_EECN_ERR),     STATUS(INV_EEC_STATE_ERR),
		STATUS(FATAL_ERR),	   STATUS(RESP_TIMEOUT_ERR), STATUS(GENERAL_ERR),
	};
	struct end *end = pair(IBV_QPT_RC);
	char faults[64];

	for (int i = 0; i < COUNT_OF(statuses); i++) {
		step("%s", statuses[i].name);
		snprintf(faults, sizeof(faults), "fail 1 status %s", statuses[i].name);
		inject_into(end, faults);
		expect_failure(end, statuses[i].status);
		reconnect(end);
	}
}

/* Receives */

static void not_ready_thrice(enum ibv_wr_opcode opcode)
{
	int64_t made = counter(&far, "fault_rnr_naks"), seen = counter(&near, "rcvd_rnr_err");
	struct end *end = pair(IBV_QPT_RC);

	inject(&far, "rnr 3");
	exchange(pair(IBV_QPT_UD), IBV_WR_SEND, 8);
	exchange(end, opcode, 8);
	CHECK_EQUAL(counter(&far, "fault_rnr_naks") - made, 3);
	/* A probe that crosses a NAK on the wire can make one of them stale. */
	CHECK_RANGE(counter(&near, "rcvd_rnr_err") - seen, 1, 3);
}

static void never_ready(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request send;
	struct end *end;

	setup.rnr_retry = 2;
	end = pair_with(setup);
	send = sized(end, IBV_WR_SEND, 8);
	inject_into(end->peer, "rnr always");
	prepare(end, &send, 1);
	post(end, &send, 1);
	expect_send(end, send.wr.wr_id, IBV_WC_RNR_RETRY_EXC_ERR);
	move_to(end->peer, IBV_QPS_ERR);
	expect_receive(end->peer, send.receive_id, IBV_WC_WR_FLUSH_ERR);
	skiffctl_says("only an RC QP", "fault set %s qp %u rnr 1", near.device->name,
		      pair(IBV_QPT_UD)->qp->qp_num);
}

/* The port */

static bool takes_event(struct side *side, enum ibv_event_type type)
{
	struct ibv_async_event event;

	if (ibv_get_async_event(side->context, &event))
		return false;
	ibv_ack_async_event(&event);
	return event.event_type == type && event.element.port_num == PORT;
}

static void expect_port(struct side *side, enum ibv_event_type event, enum ibv_port_state state)
{
	struct ibv_port_attr port;

	WAIT_UNTIL(takes_event(side, event));
	WAIT_UNTIL(!ibv_query_port(side->context, PORT, &port) && port.state == state);
}

static void port_goes_down(void)
{
	struct end *inward = pair_with(impatient(IBV_QPT_RC)), *patient = pair(IBV_QPT_RC);
	struct end *outward = connect_sides(&far, &near, impatient(IBV_QPT_RC));
	struct end *loop = connect_sides(&far, &far, impatient(IBV_QPT_RC));
	struct end *sender = pair(IBV_QPT_UD);
	int64_t before = counter(&far, "fault_port_down_pkts"),
		downs = counter(&far, "link_downed");
	struct request multicast = to_group(sender), send = sized(patient, IBV_WR_SEND, 8);

	receive(new_member(&far, sender), memory(&far, 256));
	exchange(patient, IBV_WR_SEND, 8);
	inject(&far, "port down");
	expect_port(&far, IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	post(sender, &multicast, 1);
	expect_sent(sender, &multicast);
	WAIT_UNTIL(counter(&far, "fault_port_down_pkts") > before);
	post_in_vain(inward, IBV_WR_RDMA_WRITE);
	post_in_vain(outward, IBV_WR_RDMA_WRITE);
	post_in_vain(loop, IBV_WR_RDMA_WRITE);
	WAIT_UNTIL(counter(&far, "fault_port_down_pkts") >= before + 4);

	step("coming back");
	move_to(inward->peer, IBV_QPS_ERR);
	release(&far);
	expect_port(&far, IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
	run(patient, &send, 1);
	CHECK_EQUAL(counter(&far, "link_downed") - downs, 1);
}

/* It leaves packets waiting, for the suite to pull the netdev from under. */
static void delayed_memory_is_bounded(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, MIB);

	/* Whatever gets through is refused. */
	move_to(end->peer, IBV_QPS_ERR);
	skiffctl("fault set %s delay 10s", near.device->name);
	for (int round = 0; !counter(&near, "fault_overflow_pkts"); round++) {
		CHECK(round < 64);
		post(end, &write, 1);
		expect_sent(end, &write);
	}
}

static const struct test_case cases[] = {
	CASE(one_qp_loses_all, CLASSIC),
	CASE(answers_are_lost, CLASSIC),
	CASE(seed_repeats_losses, CLASSIC),
	CASE(corruption_is_noticed, CLASSIC),
	CASE(delay_holds_back, CLASSIC),
	CASE(delay_reorders, CLASSIC),
	CASE(direct_carrier_returns, CLASSIC),
	EACH(second_fails, PLAIN_COPIES, CLASSIC),
	CASE(datagram_fails, CLASSIC),
	CASE(device_counts_all_qps, CLASSIC),
	CASE(direct_every_status, CLASSIC),
	EACH(not_ready_thrice, BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE_WITH_IMM), CLASSIC),
	CASE(never_ready, CLASSIC),
	CASE(port_goes_down, CLASSIC),
	CASE(reliable_data_survives, CLASSIC),
};

static const struct test_case floods[] = { CASE(delayed_memory_is_bounded, CLASSIC) };

TOPIC(fault, cases)
TOPIC(flood, floods)
