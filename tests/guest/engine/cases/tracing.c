// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's tracepoints, through tracefs, and its messages under dynamic debug. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "support.h"

#define TRACING "/sys/kernel/tracing/"
#define DYNAMIC_DEBUG "/sys/kernel/debug/dynamic_debug/control"
#define FAILURES 100
/* The kernel's default. */
#define BURST 10
#define INTERVAL_NS 5000000000

static void stop_tracing(void *unused)
{
	CHECK(try_write_file(TRACING "events/skiff/enable", "0"));
}

static void start_tracing(void)
{
	CHECK_OK(close(open(TRACING "trace", O_WRONLY | O_TRUNC)));
	CHECK(try_write_file(TRACING "events/skiff/enable", "1"));
	own(NULL, NULL, stop_tracing);
}

static const char *event(const char *name, const struct end *end)
{
	return text_of("skiff_%s: %s qpn=%u", name, end->side->device->name, end->qp->qp_num);
}

static void transfer(size_t length, int packets)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, length);
	const char *trace;

	start_tracing();
	run(end, &send, 1);
	trace = content_of(TRACING "trace");
	expect_words(trace, "%s wr_id=%" PRIu64 " opcode=send flags=0x2 length=%zu psn=%u\n",
		     event("post", end), send.wr.wr_id, length, end->setup.psn);
	expect_words(trace, "%s op=send psn=%u packets=%d ", event("span", end->peer),
		     end->setup.psn, packets);
	expect_words(trace, "%s wr_id=%" PRIu64 " opcode=%d status=0 length=%zu\n",
		     event("completion", end->peer), send.receive_id, IBV_WC_RECV, length);
	expect_words(trace, "%s wr_id=%" PRIu64 " opcode=%d status=0 ", event("completion", end),
		     send.wr.wr_id, IBV_WC_SEND);
	CHECK_EQUAL(occurrences(trace, "skiff_post:"), 1);
	CHECK_EQUAL(occurrences(trace, "skiff_completion:"), 2);
}

static void small_send(void)
{
	transfer(8, 1);
}

static void direct_large_send(void)
{
	transfer(3 * mtu_bytes(largest_mtu()), 3);
}

static void drop_retry_and_failure(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request lost;
	const char *trace;
	struct end *end;

	setup.timeout = 10;
	setup.retry_count = 1;
	end = pair_with(setup);
	lost = sized(end, IBV_WR_RDMA_WRITE, 8);
	move_to(end->peer, IBV_QPS_ERR);
	start_tracing();
	post(end, &lost, 1);
	expect_send(end, lost.wr.wr_id, IBV_WC_RETRY_EXC_ERR);

	trace = content_of(TRACING "trace");
	expect_words(trace, "%s reason=drop_qp_state packets=1\n", event("drop", end->peer));
	expect_words(trace, "%s reason=ack_timeouts psn=%u\n", event("retry", end), setup.psn);
	expect_words(trace, "%s reason=retry_exceeded_err cause=8 status=%d key=%#x length=8\n",
		     event("failure", end), IBV_WC_RETRY_EXC_ERR, lost.wr.wr.rdma.rkey);
}

/* Dynamic debug */

static void stop_debugging(void *unused)
{
	CHECK(try_write_file(DYNAMIC_DEBUG, "module rdma_skiff -p"));
}

static void start_debugging(void)
{
	CHECK(try_write_file(DYNAMIC_DEBUG, "module rdma_skiff +p"));
	own(NULL, NULL, stop_debugging);
}

static int follow_log(void)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);

	CHECK_OK(lseek(log, 0, SEEK_END));
	return log;
}

/* Closes the log. Other lines may be the kernel's own business, such as a slow timer. */
static const char *lines_with(int log, const char *words)
{
	const char *lines = "";
	char record[2048];
	ssize_t length;

	while ((length = read(log, record, sizeof(record) - 1)) > 0) {
		record[length] = '\0';
		if (strstr(record, words))
			lines = text_of("%s%s", lines, record);
	}
	close(log);
	return lines;
}

static void fail_often(struct end *end)
{
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, 8);

	set_rkey(&bad, 0xabcdef12);
	for (int i = 0; i < FAILURES; i++) {
		post(end, &bad, 1);
		expect_send(end, bad.wr.wr_id, IBV_WC_REM_ACCESS_ERR);
		expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
		reconnect(end);
	}
}

static void be_refused_often(struct end *end)
{
	struct ibv_qp_attr attr = { .timeout = 32 };

	for (int i = 0; i < FAILURES; i++)
		CHECK_EQUAL(ibv_modify_qp(end->qp, &attr, IBV_QP_TIMEOUT), EINVAL);
}

/* Returns what @provoke has logged about the device: nothing until asked, and then little. */
static const char *logged_by(void (*provoke)(struct end *), struct end *end)
{
	int64_t start = nanoseconds();
	int log = follow_log();
	const char *lines;

	provoke(end);
	CHECK_EQUAL(strlen(lines_with(log, near.device->name)), 0);
	start_debugging();
	log = follow_log();
	provoke(end);
	lines = lines_with(log, near.device->name);
	CHECK_RANGE(occurrences(lines, ",-;"), 1,
		    BURST * ((nanoseconds() - start) / INTERVAL_NS + 2));
	return lines;
}

static void direct_failures_logged(void)
{
	struct end *end = pair(IBV_QPT_RC);

	expect_words(logged_by(fail_often, end), "%s: QP %u failed: resp_access_err, cause 1,",
		     far.device->name, end->peer->qp->qp_num);
}

static void direct_refusals_logged(void)
{
	struct end *end = pair(IBV_QPT_RC);

	expect_words(logged_by(be_refused_often, end), "QP %u: timeout is out of range",
		     end->qp->qp_num);
}

static const struct test_case cases[] = {
	CASE(small_send, CLASSIC),
	CASE(direct_large_send, CLASSIC),
	CASE(drop_retry_and_failure, CLASSIC),
	CASE(direct_failures_logged, CLASSIC),
	CASE(direct_refusals_logged, CLASSIC),
};

TOPIC(tracing, cases)
