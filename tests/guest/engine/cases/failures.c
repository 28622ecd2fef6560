// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What skiffctl failures says once a QP or its process is gone, and to whom; and vendor_err. */
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/skiff_cause.h>

#include "support.h"

#define WRONG_KEY 0xabcdef12
#define OWNER_LIMIT 64
#define DEVICE_LIMIT 256
#define AS_USER "setpriv --regid 65534 --clear-groups --reuid %d "

/* Earlier cases have left failures too. */
static const char *newest(int count)
{
	const char *script = "{ all[NR] = $0 } END { while (n--) print all[NR - n] }";

	return output_of("skiffctl failures | awk -v RS= -v n=%d '%s'", count, script);
}

static struct side *side_of_user(uid_t uid)
{
	struct side *side;

	CHECK_OK(seteuid(uid));
	side = new_side();
	CHECK_OK(seteuid(0));
	return side;
}

/* A datagram QP fails alone, with no peer to fail too. */
static void fail_alone(struct end *end, uint64_t id)
{
	struct request bad = sized(end, IBV_WR_SEND, 8);

	bad.wr.wr_id = id;
	bad.sge.lkey = WRONG_KEY;
	post(end, &bad, 1);
	expect_send(end, id, IBV_WC_LOC_PROT_ERR);
}

static void fail_as(uid_t uid, int times)
{
	struct side *side = side_of_user(uid);
	struct end *end =
		join(new_end(side, defaults(IBV_QPT_UD)), new_end(&far, defaults(IBV_QPT_UD)));

	for (int id = 1; id <= times; id++) {
		fail_alone(end, id);
		CHECK_OK(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				       IBV_QP_STATE));
	}
}

static void both_ends(void)
{
	void *first = allocate(1);
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, 64);
	uint32_t qpn = end->qp->qp_num, peer_qpn = end->peer->qp->qp_num;
	uint64_t address = address_of(bad.remote);
	const char *text;

	set_rkey(&bad, WRONG_KEY);
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	release_down_to(first);

	text = newest(2);
	expect_words(text,
		     " %s QP %u: RC\n  owner    user 0, process %d (engine)\n  peer     QP %u at",
		     far.device->name, peer_qpn, getpid(), qpn);
	expect_words(text, "the peer's, for remote write of 64 bytes at %#" PRIx64 "\n", address);
	expect_words(text, "  failed   receiving: rkey 0xabcdef12 names no region");
	expect_words(strstr(text, "receiving"),
		     "WRITE, wr_id %#" PRIx64 "\n  failed   sending WRITE (REM_ACCESS_ERR)",
		     bad.wr.wr_id);
	text = output_of("skiffctl failures %s --json | jq -c '.[-1] | %s, %s'", near.device->name,
			 "(now - .time | fabs < 600)",
			 "[del(.time, .peer_address, .failure)[], .failure.wr_id]");
	expect_words(text, "true\n[\"%s\",%u,\"RC\",false,0,%d,\"engine\",%u,\"%#" PRIx64 "\"]",
		     near.device->name, qpn, getpid(), peer_qpn, bad.wr.wr_id);
	if (near.device != far.device)
		CHECK(!strstr(output_of("skiffctl failures %s", near.device->name),
			      text_of("%s QP", far.device->name)));
}

static void direct_dead_process(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		CHECK_OK(prctl(PR_SET_NAME, "odd\n\"name"));
		fail_alone(join(new_end(new_side(), defaults(IBV_QPT_UD)),
				new_end(new_side(), defaults(IBV_QPT_UD))),
			   7);
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && !status);
	expect_words(newest(1),
		     "process %d (odd\\x0a\"name)\n  request  SEND, wr_id 0x7\n"
		     "  failed   sending SEND (LOC_PROT_ERR): lkey 0xabcdef12",
		     child);
	expect_words(output_of("skiffctl failures -j | jq -r '.[-1].command'"), "odd\n\"name\n");
	step("from a PID namespace that cannot see the process");
	expect_words(output_of("unshare --pid --fork skiffctl failures -j | jq '.[-1].pid'"),
		     "null");
}

static const char *users_seen(const char *prefix)
{
	return output_of("%s skiffctl failures -j | jq -c '[.[].uid] | unique'", prefix);
}

static void direct_readers(void)
{
	fail_as(2001, 1);
	fail_as(2002, 1);
	expect_words(users_seen(""), "2001,2002");
	expect_words(users_seen("unshare --net"), "2001,2002");
	expect_words(users_seen(text_of(AS_USER, 2001)), "[2001]");
	step("a user with none");
	CHECK(!*output_of(AS_USER "skiffctl failures 2>&1", 2003));
	step("the root of a user namespace");
	expect_words(users_seen(text_of(AS_USER "unshare --user --map-root-user", 2003)), "[]");
	step("the same user in a container");
	expect_words(users_seen(text_of("unshare --net " AS_USER, 2001)), "[]");
}

static const char *ids_of(uid_t uid)
{
	return output_of(AS_USER "skiffctl failures -j | jq -c '%s'", uid,
			 "[length, .[0, -1].failure.wr_id]");
}

static void direct_bounds(void)
{
	fail_as(3000, 1);
	fail_as(3001, DEVICE_LIMIT + 1);
	expect_words(ids_of(3001), "[%d,\"%#x\",\"%#x\"]", OWNER_LIMIT,
		     DEVICE_LIMIT + 2 - OWNER_LIMIT, DEVICE_LIMIT + 1);
	expect_words(ids_of(3000), "[1,");
	for (int user = 0; user < DEVICE_LIMIT / OWNER_LIMIT; user++)
		fail_as(3002 + user, OWNER_LIMIT);
	expect_words(output_of("skiffctl failures -j | jq -c '[length, .[0, -1].uid]'"),
		     "[%d,3002,3005]", DEVICE_LIMIT);
}

static void long_datagram(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct request send = sized(end, IBV_WR_SEND, 64);
	uint64_t id = receive(end->peer, memory(&far, 64));

	post(end, &send, 1);
	CHECK_EQUAL(expect_send(end, send.wr.wr_id, IBV_WC_SUCCESS).vendor_err, 0);
	CHECK_EQUAL(expect_receive(end->peer, id, IBV_WC_LOC_LEN_ERR).vendor_err,
		    SKIFF_CAUSE_RECV_TOO_SHORT);
	expect_words(newest(1), "a receive, wr_id %#" PRIx64 "\n", id);
	expect_words(newest(1), "at least 104 bytes does not fit a receive of 64 bytes");
}

static void vendor_err_of_sends(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_RDMA_WRITE, 8, 2);
	uint64_t id = receive(end, memory(&near, 8));

	sends[0].sge.addr--;
	sends[0].sge.length = MIB;
	post(end, sends, 2);
	CHECK_EQUAL(expect_send(end, sends[0].wr.wr_id, IBV_WC_LOC_PROT_ERR).vendor_err,
		    SKIFF_CAUSE_KEY_RANGE);
	CHECK_EQUAL(expect_send(end, sends[1].wr.wr_id, IBV_WC_WR_FLUSH_ERR).vendor_err,
		    SKIFF_CAUSE_KEY_RANGE);
	CHECK_EQUAL(expect_receive(end, id, IBV_WC_WR_FLUSH_ERR).vendor_err, SKIFF_CAUSE_KEY_RANGE);

	step("a flush that the program has asked for");
	reconnect(end);
	id = receive(end, memory(&near, 8));
	move_to(end, IBV_QPS_ERR);
	CHECK_EQUAL(expect_receive(end, id, IBV_WC_WR_FLUSH_ERR).vendor_err, SKIFF_CAUSE_NONE);

	step("the same, after a send queue has failed and recovered");
	end = pair(IBV_QPT_UC);
	sends = many(end, IBV_WR_RDMA_WRITE, 8, 1);
	sends->sge.addr--;
	post(end, sends, 1);
	expect_send(end, sends->wr.wr_id, IBV_WC_LOC_PROT_ERR);
	move_to(end, IBV_QPS_RTS);
	id = receive(end, memory(&near, 8));
	move_to(end, IBV_QPS_ERR);
	CHECK_EQUAL(expect_receive(end, id, IBV_WC_WR_FLUSH_ERR).vendor_err, SKIFF_CAUSE_NONE);
}

static void vendor_err_of_receives(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);
	uint64_t bad = receive(end->peer, memory_in(far.pd, 8, 0));
	uint64_t next = receive(end->peer, memory(&far, 8));

	post(end, &send, 1);
	CHECK_EQUAL(expect_send(end, send.wr.wr_id, IBV_WC_REM_OP_ERR).vendor_err,
		    SKIFF_CAUSE_STATUS);
	CHECK_EQUAL(expect_receive(end->peer, bad, IBV_WC_LOC_PROT_ERR).vendor_err,
		    SKIFF_CAUSE_KEY_RIGHTS);
	CHECK_EQUAL(expect_receive(end->peer, next, IBV_WC_WR_FLUSH_ERR).vendor_err,
		    SKIFF_CAUSE_KEY_RIGHTS);
}

static const struct test_case cases[] = {
	CASE(both_ends, CLASSIC),	 CASE(direct_dead_process, CLASSIC),
	CASE(direct_readers, CLASSIC),	 CASE(direct_bounds, CLASSIC),
	CASE(long_datagram, 0),		 CASE(vendor_err_of_sends, 0),
	CASE(vendor_err_of_receives, 0),
};

TOPIC(failures, cases)
