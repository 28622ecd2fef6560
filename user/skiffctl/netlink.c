// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Requests to the module, and its replies and errors. */
#include <errno.h>
#include <sys/socket.h>

#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>

#include "skiffctl.h"

#define DEVICE_NAME_MAX 63

struct exchange {
	struct replies *replies;
	bool finished;
	const char *error;
};

static const struct nla_policy reply_policy[SKIFF_ATTR_MAX + 1] = {
	[SKIFF_ATTR_DEVICE_INDEX] = { .type = NLA_U32 },
	[SKIFF_ATTR_DEVICE_NAME] = { .type = NLA_STRING },
	[SKIFF_ATTR_NETDEV_INDEX] = { .type = NLA_U32 },
	[SKIFF_ATTR_NETDEV_NAME] = { .type = NLA_STRING },
	[SKIFF_ATTR_DIRECT] = { .type = NLA_U8 },
	[SKIFF_ATTR_TRAINS] = { .type = NLA_U32 },
	[SKIFF_ATTR_IDLE_US] = { .type = NLA_U32 },
	[SKIFF_ATTR_GROUP] = { .type = NLA_U32 },
	[SKIFF_ATTR_ECN] = { .type = NLA_U8 },
	[SKIFF_ATTR_NATIVE] = { .type = NLA_U8 },
	[SKIFF_ATTR_INTEGRITY] = { .type = NLA_U32 },
	[SKIFF_ATTR_CAPTURE_FD] = { .type = NLA_U32 },
};

static struct nl_sock *connection;

static int must(int result)
{
	if (result < 0)
		fail(EXIT_FAILURE, "netlink: %s", nl_geterror(result));
	return result;
}

static void connect_once(void)
{
	int on = 1;

	if (connection)
		return;
	connection = must_have(nl_socket_alloc());
	must(genl_connect(connection));
	nl_socket_enable_msg_peek(connection);
	/* Should these fail, errors only lose their explanations. */
	setsockopt(nl_socket_get_fd(connection), SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(nl_socket_get_fd(connection), SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
}

bool module_is_loaded(void)
{
	connect_once();
	return genl_ctrl_resolve(connection, SKIFF_GENL_NAME) >= 0;
}

/* Asked for each request: under --watch the module may be reloaded, and get another number. */
static int find_family(void)
{
	int family = genl_ctrl_resolve(connection, SKIFF_GENL_NAME);

	if (family == -NLE_OBJ_NOTFOUND)
		fail(EXIT_FAILURE, "the rdma_skiff module is not loaded");
	return must(family);
}

void put_attribute(struct nl_msg *request, int type, const void *data, size_t length)
{
	must(nla_put(request, type, length, data));
}

/* @flags is 0 or NLM_F_DUMP. Nothing is asked of the kernel yet. */
struct nl_msg *new_message(enum skiff_command command, int flags)
{
	struct nl_msg *request = must_have(nlmsg_alloc());

	must_have(genlmsg_put(request, NL_AUTO_PORT, NL_AUTO_SEQ, 0, 0, flags, command,
			      SKIFF_GENL_VERSION));
	return request;
}

void put_device(struct nl_msg *request, const char *device)
{
	if (strlen(device) > DEVICE_NAME_MAX)
		fail(EXIT_USAGE, "'%s' is too long for a device's name", device);
	put_attribute(request, SKIFF_ATTR_DEVICE_NAME, device, strlen(device) + 1);
}

/* Without a device, the request is a dump. */
struct nl_msg *new_request(enum skiff_command command, const char *device)
{
	struct nl_msg *request = new_message(command, device ? 0 : NLM_F_DUMP);

	if (device)
		put_device(request, device);
	return request;
}

static int on_reply(struct nl_msg *message, void *context)
{
	struct replies *replies = ((struct exchange *)context)->replies;
	struct reply reply = { .message = message };

	if (!replies)
		return NL_OK;
	must(genlmsg_parse(nlmsg_hdr(message), 0, reply.attrs, SKIFF_ATTR_MAX, reply_policy));
	if (reply.attrs[SKIFF_ATTR_DEVICE_INDEX] && reply.attrs[SKIFF_ATTR_DEVICE_NAME]) {
		reply.index = nla_get_u32(reply.attrs[SKIFF_ATTR_DEVICE_INDEX]);
		reply.name = nla_get_string(reply.attrs[SKIFF_ATTR_DEVICE_NAME]);
	}
	nlmsg_get(message);
	replies->devices =
		must_have(reallocarray(replies->devices, replies->count + 1, sizeof(reply)));
	replies->devices[replies->count++] = reply;
	return NL_OK;
}

/* The kernel's explanation, if there is one, follows @skip bytes of the message's payload. */
static int finish(struct exchange *exchange, struct nlmsghdr *header, int error, int skip)
{
	static char explanation[256];
	struct nlattr *text = NULL;

	exchange->finished = true;
	if (!error)
		return NL_STOP;
	if (header->nlmsg_flags & NLM_F_ACK_TLVS)
		text = nlmsg_find_attr(header, skip, NLMSGERR_ATTR_MSG);
	if (text)
		nla_strlcpy(explanation, text, sizeof(explanation));
	exchange->error = text ? explanation : strerror(-error);
	/* After an upgrade the old module stays loaded. */
	if (!text && error == -EOPNOTSUPP)
		exchange->error = "it is not supported by the loaded module, which may be too old";
	return NL_STOP;
}

static int on_error(struct sockaddr_nl *sender, struct nlmsgerr *error, void *context)
{
	struct nlmsghdr *header = (struct nlmsghdr *)error - 1;
	int skip = sizeof(*error);

	(void)sender;
	if (!(header->nlmsg_flags & NLM_F_CAPPED))
		skip += nlmsg_datalen(&error->msg);
	return finish(context, header, error->error, skip);
}

/* Both an acknowledgement and the end of a dump start with an error number. */
static int on_end(struct nl_msg *message, void *context)
{
	struct nlmsghdr *header = nlmsg_hdr(message);

	return finish(context, header, *(int *)nlmsg_data(header), sizeof(int));
}

/* Frees the request. Returns NULL, or why the kernel refused it. */
const char *send_request(struct nl_msg *request, struct replies *replies)
{
	struct nl_cb *callbacks = must_have(nl_cb_alloc(NL_CB_DEFAULT));
	struct exchange exchange = { .replies = replies };

	connect_once();
	nl_cb_set(callbacks, NL_CB_VALID, NL_CB_CUSTOM, on_reply, &exchange);
	nl_cb_set(callbacks, NL_CB_ACK, NL_CB_CUSTOM, on_end, &exchange);
	nl_cb_set(callbacks, NL_CB_FINISH, NL_CB_CUSTOM, on_end, &exchange);
	nl_cb_err(callbacks, NL_CB_CUSTOM, on_error, &exchange);
	nlmsg_hdr(request)->nlmsg_type = find_family();
	must(nl_send_auto(connection, request));
	while (!exchange.finished) {
		int result = nl_recvmsgs(connection, callbacks);

		if (!exchange.finished)
			must(result);
	}
	nl_cb_put(callbacks);
	nlmsg_free(request);
	return exchange.error;
}

/* Asks about one device, or all. Collecting first means that an error never cuts output short. */
struct replies query(enum skiff_command command, const char *device)
{
	struct replies replies = {};
	const char *error = send_request(new_request(command, device), &replies);

	if (error && device)
		fail(EXIT_FAILURE, "'%s': %s", device, error);
	if (error)
		fail(EXIT_FAILURE, "cannot list the devices: %s", error);
	return replies;
}

/* A dump of what one device has, or with no @device of what all have. */
struct nl_msg *new_dump(enum skiff_command command, const char *device)
{
	struct nl_msg *request = new_message(command, NLM_F_DUMP);

	if (device) {
		struct replies named = query(SKIFF_CMD_DEVICE_GET, device);

		put_attribute(request, SKIFF_ATTR_DEVICE_INDEX, &named.devices->index,
			      sizeof(named.devices->index));
		free_replies(&named);
	}
	return request;
}

void free_replies(struct replies *replies)
{
	for (size_t i = 0; i < replies->count; i++)
		nlmsg_free(replies->devices[i].message);
	free(replies->devices);
}
