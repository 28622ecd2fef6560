// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Netlink by hand, so that a request can be wrong, and so that sending it is one system call. */
#include <linux/genetlink.h>
#include <sys/socket.h>

#include <rdma/skiff_netlink.h>

#include "storm.h"

void message_start(struct message *message, uint16_t type)
{
	message->header = (struct nlmsghdr){ .nlmsg_len = NLMSG_HDRLEN,
					     .nlmsg_type = type,
					     .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK };
}

static void append(struct message *message, const void *data, size_t size)
{
	uint8_t *end = message->payload + message->header.nlmsg_len - NLMSG_HDRLEN;

	CHECK(message->header.nlmsg_len + NLA_ALIGN(size) <= sizeof(*message));
	memset(end, 0, NLA_ALIGN(size));
	memcpy(end, data, size);
	message->header.nlmsg_len += NLA_ALIGN(size);
}

void message_put(struct message *message, uint16_t type, const void *data, size_t size)
{
	append(message, &(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	append(message, data, size);
}

void message_put_string(struct message *message, uint16_t type, const char *text)
{
	message_put(message, type, text, strlen(text) + 1);
}

int netlink_open(int protocol)
{
	int file = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol), on = 1;

	CHECK(file >= 0);
	CHECK_OK(bind(file, (void *)&(struct sockaddr_nl){ .nl_family = AF_NETLINK },
		      sizeof(struct sockaddr_nl)));
	CHECK_OK(setsockopt(file, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on)));
	return file;
}

int netlink_send(int socket, const struct message *message)
{
	return send(socket, message, message->header.nlmsg_len, 0) < 0 ? errno : 0;
}

/* The kernel answers before send() returns, and goes on with a dump inside recv(). */
int netlink_verdict(int socket)
{
	static struct message answers[4];
	int verdict = ENOMSG;
	ssize_t left;

	while ((left = recv(socket, answers, sizeof(answers), MSG_DONTWAIT)) > 0)
		for (struct nlmsghdr *answer = &answers->header; NLMSG_OK(answer, left);
		     answer = NLMSG_NEXT(answer, left))
			if (answer->nlmsg_type == NLMSG_ERROR || answer->nlmsg_type == NLMSG_DONE)
				verdict = -*(int *)NLMSG_DATA(answer);
	return errno == EAGAIN ? verdict : errno;
}

static void start_generic(struct message *message, uint16_t family, uint8_t command)
{
	message_start(message, family);
	append(message, &(struct genlmsghdr){ .cmd = command, .version = 1 }, GENL_HDRLEN);
}

static uint16_t look_up_family(void)
{
	int socket = netlink_open(NETLINK_GENERIC);
	struct message message;
	uint8_t *at, *end;

	start_generic(&message, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	message_put_string(&message, CTRL_ATTR_FAMILY_NAME, SKIFF_GENL_NAME);
	CHECK_OK(netlink_send(socket, &message));
	CHECK(recv(socket, &message, sizeof(message), 0) > 0);
	CHECK_EQUAL(message.header.nlmsg_type, GENL_ID_CTRL);
	close(socket);
	end = (uint8_t *)&message + message.header.nlmsg_len;
	for (at = message.payload + GENL_HDRLEN; at < end;
	     at += NLA_ALIGN(((struct nlattr *)at)->nla_len))
		if (((struct nlattr *)at)->nla_type == CTRL_ATTR_FAMILY_ID)
			return *(uint16_t *)(at + NLA_HDRLEN);
	fail("skiff's netlink family has no number");
}

void message_start_skiff(struct message *message, uint8_t command)
{
	/* No bout that asks outlives the module. */
	static uint16_t family;

	family = family ?: look_up_family();
	start_generic(message, family, command);
}

void settings_request(struct message *message, bool direct, bool engine)
{
	message_start_skiff(message, SKIFF_CMD_DEVICE_SET);
	message_put_string(message, SKIFF_ATTR_DEVICE_NAME, places[0].device);
	message_put(message, SKIFF_ATTR_DIRECT, &(uint8_t){ direct }, 1);
	message_put(message, SKIFF_ATTR_TRAINS, &(uint32_t){ SKIFF_TRAINS_ON }, 4);
	message_put(message, SKIFF_ATTR_IDLE_US, &(uint32_t){ 1000 }, 4);
	message_put(message, SKIFF_ATTR_CPUS, &(uint32_t){ engine }, 4);
}

void configure(bool direct, bool engine)
{
	int socket = netlink_open(NETLINK_GENERIC);
	struct message message;

	settings_request(&message, direct, engine);
	CHECK_OK(netlink_send(socket, &message));
	CHECK_OK(netlink_verdict(socket));
	close(socket);
}
