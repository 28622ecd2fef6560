// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Runs the commands that the nodes' ssh sends, in its own folder and environment. It asks for no
 * key, because only the guests of one run can reach it. It goes to the background once it listens.
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link.h"

#define STREAMS 3

static struct frame frame;

static pid_t must_fork(void)
{
	pid_t child = fork();

	if (child < 0)
		err(EXIT_SSH, "fork");
	return child;
}

/* Fills @ends with our end of each standard stream. With no command, the shell reads its input. */
static pid_t start_shell(const char *command, int ends[STREAMS])
{
	int theirs[STREAMS];
	pid_t shell;

	for (int stream = 0; stream < STREAMS; stream++) {
		int pair[2];

		if (pipe2(pair, O_CLOEXEC))
			err(EXIT_SSH, "pipe");
		ends[stream] = pair[stream == STDIN_FILENO];
		theirs[stream] = pair[stream != STDIN_FILENO];
	}
	shell = must_fork();
	if (!shell) {
		setsid();
		for (int stream = 0; stream < STREAMS; stream++)
			dup2(theirs[stream], stream);
		execl("/bin/bash", "bash", *command ? "-c" : NULL, command, NULL);
		err(EXIT_SSH, "/bin/bash");
	}
	for (int stream = 0; stream < STREAMS; stream++)
		close(theirs[stream]);
	return shell;
}

/* A process of its own, so that input which the command does not read holds up no output. */
static pid_t start_feeder(int client, const int ends[STREAMS])
{
	pid_t feeder = must_fork();

	if (!feeder) {
		close(ends[STDOUT_FILENO]);
		close(ends[STDERR_FILENO]);
		copy_stream(client, ends[STDIN_FILENO]);
		_exit(EXIT_SUCCESS);
	}
	close(ends[STDIN_FILENO]);
	return feeder;
}

/* Returns once every process has closed both outputs, as sshd waits for, or the client has gone. */
static void send_outputs(int client, const int ends[STREAMS])
{
	struct pollfd outputs[] = { { .fd = ends[STDOUT_FILENO], .events = POLLIN },
				    { .fd = ends[STDERR_FILENO], .events = POLLIN } };

	while ((outputs[0].fd >= 0 || outputs[1].fd >= 0) && poll(outputs, 2, -1) > 0) {
		for (int i = 0; i < 2; i++) {
			ssize_t count;

			if (!outputs[i].revents)
				continue;
			count = read(outputs[i].fd, frame.bytes, FRAME_BYTES);
			frame.kind = i ? FRAME_ERRORS : FRAME_OUTPUT;
			frame.length = count > 0 ? count : 0;
			if (!send_frame(client, &frame))
				return;
			if (!frame.length)
				outputs[i].fd = -1;
		}
	}
}

static void serve(int client)
{
	int ends[STREAMS], status, on = 1;
	pid_t shell, feeder;

	setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (!receive_frame(client, &frame) || frame.kind != FRAME_COMMAND ||
	    frame.length == FRAME_BYTES)
		return;
	frame.bytes[frame.length] = '\0';
	signal(SIGCHLD, SIG_DFL);
	shell = start_shell(frame.bytes, ends);
	signal(SIGPIPE, SIG_IGN);
	feeder = start_feeder(client, ends);
	send_outputs(client, ends);
	close(ends[STDOUT_FILENO]);
	close(ends[STDERR_FILENO]);
	waitpid(shell, &status, 0);
	kill(feeder, SIGKILL);

	frame.kind = FRAME_STATUS;
	frame.length = 1;
	frame.bytes[0] = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SSH;
	send_frame(client, &frame);
	/* Closing with input unread would reset the connection, and lose what is still unsent. */
	copy_stream(client, STDOUT_FILENO);
}

int main(void)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(LINK_PORT) };
	int listener = socket(AF_INET6, SOCK_STREAM, 0);

	if (listener < 0 || bind(listener, (struct sockaddr *)&any, sizeof(any)) ||
	    listen(listener, SOMAXCONN))
		err(EXIT_FAILURE, "cannot listen on port %d", LINK_PORT);
	if (daemon(1, 0))
		err(EXIT_FAILURE, "cannot go to the background");
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (client < 0)
			continue;
		if (!fork()) {
			close(listener);
			serve(client);
			return EXIT_SUCCESS;
		}
		close(client);
	}
}
