// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* TCP connections with the kernel's defaults, and the two ends of a stream between hosts. */
#include <err.h>

#include "probe.h"

#define CHUNK 65536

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
