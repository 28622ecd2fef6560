// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define MULTICAST_QPN 0xffffff

static char output[4 * KIB];

/* Returns its status, and leaves what it printed in @output. */
static int spawn_skiffctl(const char *format, va_list arguments)
{
	char line[256], *rest = line, *words[32] = { "skiffctl" };
	posix_spawn_file_actions_t actions;
	int ends[2], count = 1, status;
	FILE *stream;
	pid_t child;

	vsnprintf(line, sizeof(line), format, arguments);
	while (rest && count + 1 < COUNT_OF(words))
		words[count++] = strsep(&rest, " ");
	CHECK_OK(pipe2(ends, O_CLOEXEC));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	CHECK_OK(posix_spawnp(&child, words[0], &actions, NULL, words, environ));
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	stream = MUST(fdopen(ends[0], "r"));
	output[fread(output, 1, sizeof(output) - 1, stream)] = '\0';
	fclose(stream);
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	return status;
}

void skiffctl(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (spawn_skiffctl(format, arguments))
		fail("%s %s: %s", __func__, format, output);
	va_end(arguments);
}

void skiffctl_says(const char *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	spawn_skiffctl(format, arguments);
	va_end(arguments);
	if (!strstr(output, text))
		fail("skiffctl %s does not say '%s', but: %s", format, text, output);
}

struct setup impatient(enum ibv_qp_type type)
{
	struct setup setup = defaults(type);

	setup.timeout = 8;
	setup.retry_count = 2;
	return setup;
}

struct end *connect_sides(struct side *one, struct side *other, struct setup setup)
{
	struct end *end = new_end(one, setup);

	return join(end, new_end(other, setup));
}

/* The audit at the end of the case shows that no byte moved and no receive completed. */
void post_in_vain(struct end *end, enum ibv_wr_opcode opcode)
{
	struct request request = sized(end, opcode, 64);

	prepare(end, &request, 1);
	post(end, &request, 1);
	expect_send(end, request.wr.wr_id,
		    end->setup.type == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

static union ibv_gid group_gid(void)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, over_ipv4() ? "::ffff:239.1.2.9" : "ff0e::1:209", gid.raw);
	return gid;
}

struct request to_group(struct end *end)
{
	union ibv_gid gid = group_gid();
	struct ibv_ah_attr path = path_to(end->side, &gid);
	struct request send = sized(end, IBV_WR_SEND, 64);

	send.wr.wr.ud.ah = own_ah(ibv_create_ah(end->setup.pd, &path));
	send.wr.wr.ud.remote_qpn = MULTICAST_QPN;
	return send;
}

static void leave_group(void *qp)
{
	union ibv_gid gid = group_gid();

	CHECK_OK(ibv_detach_mcast(qp, &gid, 0));
}

struct end *new_member(struct side *side, struct end *sender)
{
	struct end *end = new_end(side, defaults(IBV_QPT_UD));
	union ibv_gid gid = group_gid();

	raise_to(end, IBV_QPS_RTS);
	end->peer = sender;
	CHECK_OK(ibv_attach_mcast(end->qp, &gid, 0));
	own(end->qp, NULL, leave_group);
	return end;
}
