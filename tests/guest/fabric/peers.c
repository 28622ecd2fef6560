// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connecting, and peers that are stopped, gone or back. */

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

#define LONG_MESSAGE (200 * KIB)

static void exchange(struct end *from, fi_addr_t addr, struct end *to)
{
	char byte = 0;

	POST(fi_recv(to->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, &byte));
	POST(fi_send(from->ep, "e", 1, NULL, addr, NULL));
	expect_completion(from->tx, NULL, 0);
	expect_completion(to->rx, &byte, 0);
	EXPECT(byte, 'e');
}

static void both_ends_dial_at_once(void)
{
	for (int round = 0; round < 6; round++) {
		char at_a = 0, at_b = 0;

		open_pair((struct options){});
		POST(fi_inject(a->ep, "a", 1, a->peer));
		usleep(round * 300);
		POST(fi_inject(b->ep, "b", 1, b->peer));
		POST(fi_recv(a->ep, &at_a, 1, NULL, a->peer, NULL));
		POST(fi_recv(b->ep, &at_b, 1, NULL, b->peer, NULL));
		expect_completion(a->rx, NULL, 0);
		expect_completion(b->rx, NULL, 0);
		EXPECT(at_a << 8 | at_b, 'b' << 8 | 'a');
		close_end(a);
		expect_none(b->tx);
		close_end(b);
	}
}

static void an_endpoint_sends_to_itself(void)
{
	char *data = pattern(LONG_MESSAGE, 3), *buffer = malloc(LONG_MESSAGE);

	a = open_end((struct options){});
	a->peer = meet(a, a->name);
	POST(fi_tsend(a->ep, data, LONG_MESSAGE, NULL, a->peer, 1, data));
	exchange(a, a->peer, a);
	POST(fi_trecv(a->ep, buffer, LONG_MESSAGE, NULL, a->peer, 1, 0, buffer));
	expect_completion(a->rx, buffer, 0);
	expect_completion(a->tx, data, 0);
	expect_pattern(buffer, LONG_MESSAGE, 3);
	close_end(a);
}

static void closing_delivers_what_was_injected(void)
{
	char byte = 0;

	open_pair((struct options){});
	POST(fi_inject(a->ep, "i", 1, a->peer));
	close_end(a);
	POST(fi_recv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(b->rx, NULL, 0);
	EXPECT(byte, 'i');
}

/* B makes no call while A waits, so its thread has to fetch the message that was too long. */
static void automatic_progress(void)
{
	char *data = pattern(LONG_MESSAGE, 4), buffer[100];
	struct fi_cq_tagged_entry entry;

	open_pair((struct options){ .progress = FI_PROGRESS_AUTO });
	/* Any domain's thread makes progress when it probes, but too seldom for so many. */
	for (int round = 0; round < 30; round++) {
		POST(fi_recv(b->ep, buffer, sizeof(buffer), NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_send(a->ep, data, LONG_MESSAGE, NULL, a->peer, NULL));
		EXPECT(fi_cq_sread(a->tx, &entry, 1, NULL, -1), 1);
	}
	expect_pattern(buffer, sizeof(buffer), 4);
}

/* The child is B. It runs @prepare once A's name is in its AV, and exits when that returns. */
static pid_t fork_peer(void (*prepare)(void))
{
	int down[2], up[2];
	char name[sizeof(a->name)];
	pid_t child;

	MUST(pipe(down) || pipe(up));
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		b = open_end((struct options){ .second = true, .counted = true });
		EXPECT(write(up[1], b->name, sizeof(name)), sizeof(name));
		EXPECT(read(down[0], name, sizeof(name)), sizeof(name));
		b->peer = meet(b, name);
		prepare();
		exit(0);
	}
	a = open_end((struct options){});
	EXPECT(write(down[1], a->name, sizeof(name)), sizeof(name));
	EXPECT(read(up[0], name, sizeof(name)), sizeof(name));
	a->peer = meet(a, name);
	return child;
}

static void connect_and_stop(void)
{
	POST(fi_send(b->ep, NULL, 0, NULL, b->peer, NULL));
	expect_completion(b->tx, NULL, 0);
	raise(SIGSTOP);
}

static void await_stop(pid_t child)
{
	int status;

	POST(fi_recv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(a->rx, NULL, 0);
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

/* After two remote writes, it sends back what those have left in its memory. */
static void serve_asleep(void)
{
	struct fi_triggered_context context = { FI_TRIGGER_THRESHOLD,
						{ { b->cntrs[REMOTE_WRITES], 2 } } };
	static uint64_t cells[2] = { 100 };
	char *buffer = malloc(LONG_MESSAGE);

	expose(b, cells, sizeof(cells), 1);
	POST(fi_trecv(b->ep, buffer, LONG_MESSAGE, NULL, b->peer, 1, 0, buffer));
	MUST(fi_sendmsg(b->ep,
			&(struct fi_msg){ &(struct iovec){ cells, sizeof(cells) }, NULL, 1, b->peer,
					  &context, 0 },
			FI_TRIGGER));
	connect_and_stop();
	expect_completion(b->rx, buffer, 0);
	expect_pattern(buffer, LONG_MESSAGE, 5);
}

static void a_stopped_peer_serves_all_the_same(void)
{
	pid_t child = fork_peer(serve_asleep);
	uint64_t word = 5, old, echo[2];
	int status;

	await_stop(child);
	POST(fi_tsend(a->ep, pattern(LONG_MESSAGE, 5), LONG_MESSAGE, NULL, a->peer, 1, NULL));
	expect_completion(a->tx, NULL, 0);
	POST(fi_fetch_atomic(a->ep, &word, 1, NULL, &old, NULL, a->peer, 0, 1, FI_UINT64, FI_SUM,
			     NULL));
	expect_completion(a->tx, NULL, 0);
	EXPECT(old, 100);
	POST(fi_recv(a->ep, echo, sizeof(echo), NULL, a->peer, echo));
	POST(fi_inject_write(a->ep, &word, sizeof(word), a->peer, 8, 1));
	POST(fi_inject_atomic(a->ep, &word, 1, a->peer, 0, 1, FI_UINT64, FI_PROD));
	expect_completion(a->rx, echo, 0);
	EXPECT(echo[0] + echo[1], 530);
	MUST(kill(child, SIGCONT));
	CHECK(waitpid(child, &status, 0) == child && !status);
}

static void a_dead_peer_fails_only_its_own_requests(void)
{
	pid_t child = fork_peer(connect_and_stop);
	struct end *c = open_end((struct options){});
	char *data = pattern(LONG_MESSAGE, 6), *buffer = malloc(LONG_MESSAGE),
	     name[sizeof(a->name)];
	fi_addr_t of_c = meet(a, c->name);

	await_stop(child);
	POST(fi_tsend(a->ep, data, LONG_MESSAGE, NULL, of_c, 1, c));
	POST(fi_tsend(a->ep, data, LONG_MESSAGE, NULL, a->peer, 1, data));
	expect_none(a->tx);
	MUST(kill(child, SIGKILL));
	CHECK(waitpid(child, NULL, 0) == child);
	expect_completion(a->tx, data, FI_ECONNRESET);
	POST(fi_trecv(c->ep, buffer, LONG_MESSAGE, NULL, FI_ADDR_UNSPEC, 1, 0, buffer));
	expect_completion(a->tx, c, 0);

	POST(fi_send(a->ep, data, 1, NULL, a->peer, data));
	expect_completion(a->tx, data, FI_ECONNREFUSED);
	MUST(fi_av_lookup(a->av, a->peer, name, &(size_t){ sizeof(name) }));
	exchange(a, a->peer, open_end((struct options){ .second = true, .name = name }));
}

static void *remove_device(void *unused)
{
	usleep(30000);
	MUST(system("rdma link del \"$B_DEV\""));
	return NULL;
}

/* It has to be the last case. */
static void removing_the_device_wakes_a_sleeper(void)
{
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	b = open_end((struct options){ .second = true });
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	MUST(pthread_create(&thread, NULL, remove_device, NULL));
	EXPECT(fi_cq_sread(b->rx, &entry, 1, NULL, -1), -FI_EIO);
	EXPECT(fi_send(b->ep, NULL, 0, NULL, meet(b, b->name), NULL), -FI_EIO);
	close_end(b);
	MUST(pthread_join(thread, NULL));
}

static void unfit_hints_get_nothing(void)
{
	struct fi_info *hints = hints_for((struct options){ .caps = FI_MSG | FI_MULTICAST }), *info;

	EXPECT(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), -FI_ENODATA);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	EXPECT(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), -FI_ENODATA);
	hints->ep_attr->type = FI_EP_RDM;
	MUST(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &info));
	EXPECT(info->caps & (FI_TAGGED | FI_RMA | FI_DIRECTED_RECV), 0);
	EXPECT(info->mode | info->domain_attr->mr_mode, 0);
}

const struct test peer_tests[] = {
	TEST(both_ends_dial_at_once),
	TEST(an_endpoint_sends_to_itself),
	TEST(closing_delivers_what_was_injected),
	TEST(automatic_progress),
	TEST(a_stopped_peer_serves_all_the_same),
	TEST(a_dead_peer_fails_only_its_own_requests),
	TEST(unfit_hints_get_nothing),
	TEST(removing_the_device_wakes_a_sleeper),
	{},
};
