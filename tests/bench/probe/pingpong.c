// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The cost of half a round trip, when each end replies to the other's message. */
#include <err.h>
#include <sched.h>
#include <string.h>

#include "probe.h"

#define ROUND_TRIPS 500
#define WARM_ROUND_TRIPS 64
#define QUIET_SPACING 16 /* of the signalled SENDs, where most are not */

/* One direction of a connection. It has either a pair or sockets. */
struct way {
	struct pair pair;
	int sender, receiver;
	void *source, *sink;
	size_t size;
	bool signalled;
};

/* Send completions are taken on the way. */
static void await_receive(struct end *end)
{
	bool received = false;

	while (!received) {
		struct ibv_wc wc[2];
		int count = ibv_poll_cq(end->cq, 2, wc);

		if (count < 0)
			errx(1, "cannot poll");
		if (!count)
			sched_yield();
		while (count--) {
			if (wc[count].status != IBV_WC_SUCCESS)
				errx(1, "a request ended with: %s",
				     ibv_wc_status_str(wc[count].status));
			received |= wc[count].opcode == IBV_WC_RECV;
		}
	}
}

static void pass_by_verbs(struct way *way)
{
	end_post_receive(&way->pair.far);
	pair_post(&way->pair, IBV_WR_SEND, way->size, way->signalled);
	await_receive(&way->pair.far);
}

static void pass_by_tcp(struct way *way)
{
	if (send(way->sender, way->source, way->size, 0) != (ssize_t)way->size ||
	    recv(way->receiver, way->sink, way->size, MSG_WAITALL) != (ssize_t)way->size)
		err(1, "TCP failed");
}

static double play(const struct job *job, struct way ways[2], void (*pass)(struct way *),
		   unsigned int round_trips)
{
	double start = window_open();

	for (unsigned int turn = 0; turn < 2 * round_trips; turn++) {
		struct way *way = &ways[turn % 2];

		scramble(way->source, way->size);
		way->signalled = !job->quiet || turn / 2 % QUIET_SPACING == 0;
		pass(way);
		if (memcmp(way->source, way->sink, way->size))
			errx(1, "the data is wrong");
	}
	return window_close(start);
}

static void measure(const struct job *job, struct way ways[2], void (*pass)(struct way *))
{
	double time;

	if (job->amount % 8)
		errx(2, "the size must be a multiple of 8");
	ways[0].size = job->amount;
	ways[1].size = job->amount;
	ways[1].source = ways[0].sink;
	ways[1].sink = ways[0].source;
	play(job, ways, pass, WARM_ROUND_TRIPS);
	mark(MARK_FORGET);
	time = play(job, ways, pass, ROUND_TRIPS);
	profile_row(job->label, 2 * ROUND_TRIPS);
	report(job, NULL, time / ROUND_TRIPS / 2);
}

void measure_pingpong(const struct job *job)
{
	struct way ways[2] = {};

	pair_open(&ways[0].pair, job, job->amount);
	ways[0].source = ways[0].pair.near.mr->addr;
	ways[0].sink = ways[0].pair.far.mr->addr;
	ways[1].pair = (struct pair){ .near = ways[0].pair.far, .far = ways[0].pair.near };
	measure(job, ways, pass_by_verbs);
}

void measure_tcp_pingpong(const struct job *job)
{
	struct sockaddr_in to = job->to;
	int listener = tcp_listen(&to), near = tcp_connect(&job->from, &to);
	int far = tcp_accept(listener);
	struct way ways[2] = {
		{ .sender = near, .receiver = far },
		{ .sender = far, .receiver = near },
	};

	tcp_send_at_once(near);
	tcp_send_at_once(far);
	ways[0].source = allocate(job->amount);
	ways[0].sink = allocate(job->amount);
	measure(job, ways, pass_by_tcp);
}
