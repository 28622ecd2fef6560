// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A SEND with unlimited RNR retries, whose receive comes late or never. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

#define LATE_MICROSECONDS 100000
/* Far more than the 7 that a count would allow, and enough for the wait to have grown. */
#define MANY_NAKS 32

static int64_t naks(void)
{
	return counter(&near, "rcvd_rnr_err");
}

static int64_t milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Its responder asks for the shortest wait, 10 us. */
static struct end *eager_pair(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.rnr_timer = 1;
	return pair_with(setup);
}

static void receive_comes_late(void)
{
	struct end *end = eager_pair();
	struct request send = sized(end, IBV_WR_SEND, 5000);
	int64_t before = naks();

	post(end, &send, 1);
	usleep(LATE_MICROSECONDS);
	WAIT_UNTIL(naks() > before + MANY_NAKS);
	expect_empty(end->setup.send_cq);
	prepare(end, &send, 1);
	finish(end, &send, 1);
	exchange(end, IBV_WR_SEND, 8);
}

/* It stops itself once its post has returned. */
static _Noreturn void send_in_vain(void)
{
	struct request send;
	struct end *end;

	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	side_open(&near);
	side_open(&far);
	end = eager_pair();
	send = sized(end, IBV_WR_SEND, 8);
	post(end, &send, 1);
	raise(SIGSTOP);
	fail("the sender was woken");
}

/* A slow machine only makes fewer attempts, so it cannot fail by this. */
static void expect_leisure(void)
{
	int64_t start = milliseconds(), before = naks(), attempts;

	WAIT_UNTIL(naks() > before + MANY_NAKS);
	attempts = naks() - before;
	CHECK_RANGE(attempts, MANY_NAKS, milliseconds() - start);
}

static void sender_is_killed(void)
{
	int64_t before = naks();
	pid_t sender = fork();
	int status;

	if (!sender)
		send_in_vain();
	CHECK_EQUAL(waitpid(sender, &status, WUNTRACED), sender);
	CHECK(WIFSTOPPED(status));
	WAIT_UNTIL(naks() > before + MANY_NAKS);
	expect_leisure();
	CHECK_OK(kill(sender, SIGKILL));
	CHECK_EQUAL(waitpid(sender, &status, 0), sender);
	CHECK(WIFSIGNALED(status));
	before = naks();
	usleep(LATE_MICROSECONDS);
	CHECK_EQUAL(naks(), before);
}

static const struct test_case cases[] = {
	CASE(receive_comes_late, CLASSIC),
	CASE(sender_is_killed, CLASSIC),
};

TOPIC(unready, cases)
