// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The nodes' ssh: takes OpenSSH's command line, and runs the command on another node. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "link.h"

#define OPTIONS "+1246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
/* These ask for something other than a command's streams, so ignoring them would mislead. */
#define REFUSED_OPTIONS "DGLNOQRsWw"
#define USAGE "usage: ssh [OPTION]... [USER@]NODE [COMMAND [ARGUMENT]...]"

static bool no_input, in_background;
static struct frame frame;
static int server;

/* Returns whether "--" ended the options. */
static bool parse_options(int argc, char **argv)
{
	int option, next = optind;

	while ((option = getopt(argc, argv, OPTIONS)) != -1) {
		if (option == '?')
			errx(EXIT_SSH, USAGE);
		if (strchr(REFUSED_OPTIONS, option))
			errx(EXIT_SSH, "skiff-run's ssh only runs commands, and has no -%c",
			     option);
		if (option == 'V')
			errx(EXIT_SUCCESS, "skiff-run's stand-in for OpenSSH");
		in_background |= option == 'f';
		no_input |= option == 'f' || option == 'n';
		next = optind;
	}
	return optind > next;
}

/* As with OpenSSH, options may follow the node's name too. */
static const char *parse_node(int argc, char **argv)
{
	bool ended = parse_options(argc, argv);
	const char *node, *at;

	if (optind >= argc)
		errx(EXIT_SSH, USAGE);
	node = argv[optind++];
	if (!ended)
		parse_options(argc, argv);
	at = strrchr(node, '@');
	return at ? at + 1 : node;
}

static void join_command(char **words)
{
	frame.kind = FRAME_COMMAND;
	for (; *words; words++) {
		frame.length += snprintf(frame.bytes + frame.length, FRAME_BYTES - frame.length,
					 "%s%s", *words, words[1] ? " " : "");
		if (frame.length >= FRAME_BYTES)
			errx(EXIT_SSH, "the command is longer than %d bytes", FRAME_BYTES - 1);
	}
}

static void connect_to(const char *node)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	int error, on = 1;
	char port[8];

	snprintf(port, sizeof(port), "%d", LINK_PORT);
	error = getaddrinfo(node, port, &hints, &found);
	if (error)
		errx(EXIT_SSH, "there is no node named '%s'", node);
	server = socket(found->ai_family, SOCK_STREAM, 0);
	if (server < 0 || connect(server, found->ai_addr, found->ai_addrlen))
		err(EXIT_SSH, "cannot connect to %s", node);
	setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	freeaddrinfo(found);
}

static void *send_input(void *unused)
{
	if (!no_input)
		copy_stream(STDIN_FILENO, server);
	shutdown(server, SHUT_WR);
	return unused;
}

/* Otherwise the connection could take the place of a closed standard stream. */
static int open_null_above_streams(void)
{
	int null;

	do {
		null = open("/dev/null", O_RDWR);
	} while (null >= 0 && null <= STDERR_FILENO);
	return null;
}

static int receive_result(const char *node, int null)
{
	while (receive_frame(server, &frame)) {
		int stream = frame.kind == FRAME_OUTPUT ? STDOUT_FILENO : STDERR_FILENO;

		if (frame.kind == FRAME_STATUS)
			return (uint8_t)frame.bytes[0];
		/* Our reader sees the end of the output then, though the command may run on. */
		if (!frame.length && stream == STDOUT_FILENO)
			dup2(null, stream);
		if (write_all(stream, frame.bytes, frame.length))
			continue;
		if (errno != EPIPE)
			warn("cannot write the command's output");
		return EXIT_SSH;
	}
	errx(EXIT_SSH, "the connection to %s was lost", node);
}

int main(int argc, char **argv)
{
	int null = open_null_above_streams();
	const char *node = parse_node(argc, argv);
	pthread_t sender;

	signal(SIGPIPE, SIG_IGN);
	join_command(argv + optind);
	connect_to(node);
	if (!send_frame(server, &frame))
		err(EXIT_SSH, "cannot send the command to %s", node);
	if (in_background && daemon(1, 1))
		err(EXIT_SSH, "cannot go to the background");
	errno = pthread_create(&sender, NULL, send_input, NULL);
	if (errno)
		err(EXIT_SSH, "cannot start a thread");
	return receive_result(node, null);
}
