// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the same bytes cost without RDMA. */
#include <err.h>
#include <errno.h>
#include <string.h>

#include "probe.h"

struct transfer {
	char *source, *sink;
	size_t size;
	int sender, receiver;
};

/* In the same batches as a stream of WRITEs, after one to warm up. */
static void time_transfers(const struct job *job, struct transfer *transfer,
			   void (*move)(const struct transfer *))
{
	unsigned int batch = batch_size(job->amount), rounds = round_count(job->amount);
	double time = 0;

	if (job->amount % 8)
		errx(2, "the size must be a multiple of 8");
	transfer->size = job->amount;
	transfer->source = allocate(job->amount);
	transfer->sink = allocate(job->amount);
	for (unsigned int round = 0; round <= rounds; round++) {
		double start;

		scramble(transfer->source, transfer->size);
		start = window_open();
		for (unsigned int i = 0; i < batch; i++)
			move(transfer);
		if (round)
			time += window_close(start);
		else
			mark(MARK_FORGET);
		if (memcmp(transfer->source, transfer->sink, transfer->size))
			errx(1, "the data is wrong");
	}
	profile_row(job->label, rounds * batch);
	report(job, NULL, time / rounds / batch);
}

static size_t moved(ssize_t result)
{
	if (result < 0 && errno != EAGAIN)
		err(1, "TCP failed");
	return result < 0 ? 0 : result;
}

static void move_by_tcp(const struct transfer *t)
{
	size_t sent = 0, got = 0;

	while (got < t->size) {
		if (sent < t->size)
			sent += moved(send(t->sender, t->source + sent, t->size - sent,
					   MSG_DONTWAIT));
		got += moved(recv(t->receiver, t->sink + got, t->size - got, MSG_DONTWAIT));
	}
}

/* One message at a time through a kernel TCP connection between the same addresses. */
void measure_tcp(const struct job *job)
{
	struct sockaddr_in to = job->to;
	int listener = tcp_listen(&to);
	struct transfer transfer = { .sender = tcp_connect(&job->from, &to) };

	tcp_send_at_once(transfer.sender);
	transfer.receiver = tcp_accept(listener);
	time_transfers(job, &transfer, move_by_tcp);
}

/* A word at a time, as the kernel copies. libc's vector loops would be no floor for a driver. */
static void move_by_copy(const struct transfer *t)
{
#ifdef __x86_64__
	char *to = t->sink, *from = t->source;
	size_t words = t->size / 8;

	asm volatile("rep movsq" : "+c"(words), "+S"(from), "+D"(to) : : "memory");
#else
	memcpy(t->sink, t->source, t->size);
	asm volatile("" : : : "memory");
#endif
}

void measure_copy(const struct job *job)
{
	struct transfer transfer = {};

	time_transfers(job, &transfer, move_by_copy);
}
