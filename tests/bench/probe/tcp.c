// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* TCP connections with the kernel's defaults, and the two ends of one between hosts. */
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "probe.h"

#define CHUNK 65536
#define ECHOES 1000

/* Fills in the port, if it was 0. */
int tcp_listen(struct sockaddr_in *address)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t length = sizeof(*address);

	must(bind(listener, address, length), "bind");
	must(listen(listener, 1), "listen");
	must(getsockname(listener, address, &length), "find the port");
	return listener;
}

int tcp_connect(const struct sockaddr_in *from, const struct sockaddr_in *to)
{
	int sender = socket(AF_INET, SOCK_STREAM, 0);

	must(bind(sender, from, sizeof(*from)), "bind");
	must(connect(sender, to, sizeof(*to)), "connect");
	return sender;
}

int tcp_accept(int listener)
{
	int receiver = accept(listener, NULL, NULL);

	if (receiver < 0)
		err(1, "cannot accept");
	return receiver;
}

void tcp_send_at_once(int socket)
{
	int on = 1;

	must(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "set NODELAY");
}

/* The amount is milliseconds. */
void measure_tcp_source(const struct job *job)
{
	struct sockaddr_in to = job->to;
	char *buffer = allocate(CHUNK);
	int sender;

	to.sin_port = htons(job->port);
	sender = tcp_connect(&job->from, &to);
	for (double end = now() + job->amount * 1e6; now() < end;)
		if (send(sender, buffer, CHUNK, MSG_NOSIGNAL) < 0)
			err(1, "cannot send");
}

/* The amount is the port. Takes one stream to its end, and reports MB/s. */
void measure_tcp_sink(const struct job *job)
{
	struct sockaddr_in to = job->to;
	char *buffer = allocate(CHUNK);
	double start, bytes = 0;
	ssize_t got;
	int receiver;

	to.sin_port = htons(job->amount);
	receiver = tcp_accept(tcp_listen(&to));
	start = now();
	while ((got = recv(receiver, buffer, CHUNK, 0)) > 0)
		bytes += got;
	if (got < 0)
		err(1, "cannot receive");
	report(job, NULL, 1e3 * bytes / (now() - start));
}

/* Spins, as perftest does. Returns false at the end of the stream. */
static bool take_word(int socket, uint64_t *word)
{
	for (size_t have = 0; have < sizeof(*word);) {
		ssize_t got = recv(socket, (char *)word + have, sizeof(*word) - have, MSG_DONTWAIT);

		if (!got)
			return false;
		if (got < 0 && errno != EAGAIN)
			err(1, "cannot receive");
		have += got < 0 ? 0 : got;
	}
	return true;
}

static void give_word(int socket, uint64_t word)
{
	if (send(socket, &word, sizeof(word), MSG_NOSIGNAL) != sizeof(word))
		err(1, "cannot send");
}

/* The amount is the port. Sends back each 8 bytes of one connection. */
void measure_tcp_echo(const struct job *job)
{
	struct sockaddr_in to = job->to;
	uint64_t word;
	int socket;

	to.sin_port = htons(job->amount);
	socket = tcp_accept(tcp_listen(&to));
	tcp_send_at_once(socket);
	while (take_word(socket, &word))
		give_word(socket, word);
}

static int compare_times(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;

	return (a > b) - (a < b);
}

/* The amount is the port of an echo. Reports the median of half a round trip, in microseconds. */
void measure_tcp_latency(const struct job *job)
{
	struct sockaddr_in to = job->to;
	double times[ECHOES];
	int socket;

	to.sin_port = htons(job->amount);
	socket = tcp_connect(&job->from, &to);
	tcp_send_at_once(socket);
	for (uint64_t turn = 0, word; turn < ECHOES; turn++) {
		double start = now();

		give_word(socket, turn);
		if (!take_word(socket, &word) || word != turn)
			errx(1, "the echo is wrong");
		times[turn] = now() - start;
	}
	qsort(times, ECHOES, sizeof(*times), compare_times);
	report(job, NULL, times[ECHOES / 2] / 2 / 1000);
}
