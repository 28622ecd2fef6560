// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Engine threads. The guest needs a CPU 1. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define AWAKE "10s"
#define CPU_SWITCH "/sys/devices/system/cpu/cpu1/online"
#define PROC_TEXT 4096
#define SMALL_PAIRS 3
/* More than any guest copies while the small messages go round. */
#define BULK_WRITES 16384

/* Returns its process ID, or 0. */
static int engine_on(int cpu)
{
	char wanted[32], name[32];
	glob_t found;
	int id = 0;

	snprintf(wanted, sizeof(wanted), "skiff_engine/%d\n", cpu);
	CHECK_OK(glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc && !id; i++)
		if (try_read_file(found.gl_pathv[i], name, sizeof(name)) && !strcmp(name, wanted))
			id = atoi(found.gl_pathv[i] + strlen("/proc/"));
	globfree(&found);
	return id;
}

static const char *status_field(int id, const char *name)
{
	static char text[PROC_TEXT];
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", id);
	CHECK(try_read_file(path, text, sizeof(text)));
	return (char *)MUST(strstr(text, name)) + strlen(name);
}

static bool is_asleep(int id)
{
	return *status_field(id, "State:\t") == 'I';
}

static long times_slept(int id)
{
	return atol(status_field(id, "\nvoluntary_ctxt_switches:"));
}

static void stream_makes_no_kick(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *kinds[] = { many(end, IBV_WR_SEND, 8, 16),
				    many(end, IBV_WR_RDMA_READ, 8, 16),
				    many(end, IBV_WR_RDMA_WRITE, 16 * KIB, 16) };
	int64_t before;

	start_engine("1", AWAKE);
	wake_engine(end);
	before = kicks();
	for (int round = 0; round < 30; round++)
		repeat(end, kinds[round % COUNT_OF(kinds)], round % 2 ? 1 : 16);
	CHECK_EQUAL(kicks() - before, 0);
}

/* The thread sets its state a moment before it leaves the CPU. */
static bool stays_asleep(int id)
{
	long slept = times_slept(id);

	for (int i = 0; i < 20; i++) {
		if (!is_asleep(id))
			return false;
		linger();
	}
	return times_slept(id) == slept;
}

static void sleeps_when_idle(void)
{
	struct end *end = pair(IBV_QPT_RC);
	int64_t before;
	long slept;
	int id;

	start_engine("1", AWAKE);
	id = engine_on(1);
	CHECK(!strncmp(status_field(id, "Cpus_allowed_list:\t"), "1\n", 2));
	wake_engine(end);
	step("with bells that have no QP");
	memset(doorbell_page(&near)->bells, 0xff, sizeof(doorbell_page(&near)->bells));
	set_engine("1", "2ms");
	WAIT_UNTIL(stays_asleep(id));
	CHECK(!is_polled(&near));
	memset(doorbell_page(&near)->bells, 0, sizeof(doorbell_page(&near)->bells));

	step("waking it");
	slept = times_slept(id);
	before = kicks();
	exchange(end, IBV_WR_SEND, 8);
	CHECK_EQUAL(kicks() - before, 1);
	WAIT_UNTIL(times_slept(id) > slept && stays_asleep(id));
}

static void spin_a_while(void)
{
	for (long turns = random() % (1L << random() % 15); turns; turns--)
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* The first post wakes the thread, and the second races with its going back to sleep. */
static void loses_no_wake_up(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 2);
	int left_to_engine = 0;

	start_engine("1", "0");
	for (int round = 0; round < 400 || !left_to_engine; round++) {
		step("round %d", round);
		scramble(writes[1].local);
		post(end, &writes[0], 1);
		spin_a_while();
		left_to_engine += is_polled(&near);
		post(end, &writes[1], 1);
		await_effect(&writes[1]);
		finish(end, writes, 2);
		spin_a_while();
	}
}

static void exchange_on_several_pairs(void)
{
	struct request *sends[SMALL_PAIRS];
	struct end *ends[SMALL_PAIRS];

	for (int i = 0; i < SMALL_PAIRS; i++) {
		ends[i] = pair(IBV_QPT_RC);
		sends[i] = many(ends[i], IBV_WR_SEND, 8, 2);
	}
	for (int turn = 0; turn < 10 * SMALL_PAIRS; turn++)
		repeat(ends[turn % SMALL_PAIRS], sends[turn % SMALL_PAIRS], 2);
}

/* It starts when it reads a byte. */
static pid_t fork_second_process(int go)
{
	pid_t child = fork();
	char byte;

	CHECK(child >= 0);
	if (child)
		return child;
	step("in the second process");
	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	side_open(&near);
	side_open(&far);
	CHECK_EQUAL(read(go, &byte, 1), 1);
	exchange_on_several_pairs();
	_exit(EXIT_SUCCESS);
}

/* Only the first and the last are signalled. */
static struct end *start_bulk(void)
{
	struct end *end = deep_pair(BULK_WRITES);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 2 * MIB);

	wake_engine(end);
	for (int i = 0; i < BULK_WRITES; i++) {
		write.wr.send_flags = i && i < BULK_WRITES - 1 ? 0 : IBV_SEND_SIGNALED;
		post(end, &write, 1);
	}
	write.wr.send_flags = IBV_SEND_SIGNALED;
	finish(end, &write, 1);
	return end;
}

static void shares_beside_bulk(void)
{
	int go[2], status;
	struct end *bulk;
	int64_t before;
	pid_t child;

	start_engine("1", AWAKE);
	CHECK_OK(pipe(go));
	child = fork_second_process(go[0]);
	bulk = start_bulk();
	before = counter(&near, "kicks");
	CHECK_EQUAL(write(go[1], "", 1), 1);
	exchange_on_several_pairs();
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
	/* So it was the one thread that served them all, and the bulk is not over. */
	CHECK_EQUAL(counter(&near, "kicks") - before, 0);
	expect_empty(bulk->setup.send_cq);
	release(bulk->qp);
	close(go[0]);
	close(go[1]);
}

static void expect_engines(struct stream *stream, bool on_0, bool on_1)
{
	expect_progress(stream);
	CHECK_EQUAL(!!engine_on(0), on_0);
	CHECK_EQUAL(!!engine_on(1), on_1);
	WAIT_UNTIL(is_polled(&near) == (on_0 || on_1));
}

static void follows_hotplug(void)
{
	struct stream *stream = start_stream(IBV_WR_SEND);

	start_engine("1", AWAKE);
	expect_engines(stream, false, true);
	step("offline");
	CHECK(try_write_file(CPU_SWITCH, "0"));
	expect_engines(stream, false, false);
	step("online");
	CHECK(try_write_file(CPU_SWITCH, "1"));
	expect_engines(stream, false, true);
	stop_stream(stream);
}

static void follows_changes_of_cpus(void)
{
	struct stream *stream = start_stream(IBV_WR_SEND);

	start_engine("1", AWAKE);
	expect_engines(stream, false, true);
	set_engine("0-1", AWAKE);
	expect_engines(stream, true, true);
	set_engine("0", AWAKE);
	expect_engines(stream, true, false);
	set_engine("none", AWAKE);
	expect_engines(stream, false, false);
	stop_stream(stream);
}

static void *write_until_refused(void *argument)
{
	struct stream *stream = argument;
	struct ibv_cq *cq = stream->end->setup.send_cq;
	struct ibv_wc wc;
	int found, error;

	for (;; stream->rounds++) {
		error = try_post(stream->end, stream->requests, 1, NULL);
		if (error) {
			CHECK_EQUAL(error, EIO);
			break;
		}
		WAIT_UNTIL((found = ibv_poll_cq(cq, 1, &wc)));
		if (found < 0)
			break;
		CHECK(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR);
	}
	WAIT_UNTIL(ibv_poll_cq(cq, 1, &wc) == -EIO);
	return NULL;
}

static void survives_removal(void)
{
	struct stream stream = { .end = pair(IBV_QPT_RC) };

	stream.requests = many(stream.end, IBV_WR_RDMA_WRITE, 300 * KIB, 1);
	set_engine("1", AWAKE);
	wake_engine(stream.end);
	CHECK_OK(pthread_create(&stream.thread, NULL, write_until_refused, &stream));
	expect_progress(&stream);
	run_tool((const char *[]){ "rdma", "link", "del", near.device->name, NULL });
	stop_stream(&stream);
	CHECK_EQUAL(engine_on(1), 0);
	CHECK_EQUAL(try_kick(&near, SKIFF_KICK_HELP, 0), EIO);
	pass_and_exit();
}

static const struct test_case cases[] = {
	CASE(stream_makes_no_kick, 0),		 CASE(sleeps_when_idle, CLASSIC),
	CASE(loses_no_wake_up, CLASSIC),	 CASE(shares_beside_bulk, CLASSIC),
	CASE(follows_hotplug, CLASSIC),		 CASE(follows_changes_of_cpus, CLASSIC),
	CASE(survives_removal, CLASSIC | FINAL),
};

TOPIC(poller, cases)
