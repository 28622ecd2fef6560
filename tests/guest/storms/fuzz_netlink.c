// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sends skiff's netlink family random requests, and good ones with a few bytes changed. */
#include <linux/genetlink.h>

#include <rdma/skiff_netlink.h>

#include "storm.h"

#define INPUTS 500

static void put_good_attribute(struct message *message, uint16_t type)
{
	uint32_t words[3] = { dice(3) };

	if (type == SKIFF_ATTR_DEVICE_NAME)
		message_put_string(message, type, places[0].device);
	else if (type == SKIFF_ATTR_DEVICE_INDEX)
		message_put(message, type, &(uint32_t){ ibv_get_device_index(near.device) }, 4);
	else if (type == SKIFF_ATTR_DIRECT)
		message_put(message, type, words, 1);
	else
		message_put(message, type, words, type == SKIFF_ATTR_CPUS ? 4 * dice(4) : 4);
}

static void put_any_attribute(struct message *message, bool setting)
{
	static const uint16_t types[] = { SKIFF_ATTR_DEVICE_INDEX, SKIFF_ATTR_DEVICE_NAME,
					  SKIFF_ATTR_DIRECT,	   SKIFF_ATTR_TRAINS,
					  SKIFF_ATTR_IDLE_US,	   SKIFF_ATTR_CPUS };
	uint8_t bytes[KIB] = {};
	size_t size = any_size(sizeof(bytes)) - 1;

	if (!one_in(6)) {
		put_good_attribute(message, types[dice(setting ? COUNT_OF(types) : 2)]);
		return;
	}
	mutate(bytes, size);
	message_put(message, dice(SKIFF_ATTR_MAX + 3) | (one_in(8) ? dice(4) << 14 : 0), bytes,
		    size);
}

static void make_request(struct message *message)
{
	uint8_t command = one_in(16) ? dice(256) : 1 + dice(SKIFF_CMD_MAX);
	bool setting = command == SKIFF_CMD_DEVICE_SET;
	uint32_t fixed;

	message_start_skiff(message, command);
	/* An index must agree with the name, so no other lane's device is ever changed. */
	if (setting)
		put_good_attribute(message, SKIFF_ATTR_DEVICE_NAME);
	fixed = message->header.nlmsg_len;
	for (int count = dice(5); count; count--)
		put_any_attribute(message, setting);

	if (one_in(2))
		mutate((uint8_t *)message + fixed, message->header.nlmsg_len - fixed);
	if (one_in(16))
		mutate(message->payload + 1, GENL_HDRLEN - 1);
	if (one_in(16))
		message->header.nlmsg_len = NLMSG_HDRLEN + dice(message->header.nlmsg_len - 15);
	if (one_in(6))
		message->header.nlmsg_flags |= one_in(2) ? NLM_F_DUMP : dice(0x10000);
}

unsigned int fuzz_netlink_round(unsigned int number)
{
	int socket = netlink_open(NETLINK_GENERIC);
	unsigned int accepted = 0;

	for (int i = 0; i < INPUTS; i++) {
		struct message message;
		int verdict;

		make_request(&message);
		CHECK_OK(netlink_send(socket, &message));
		verdict = netlink_verdict(socket);
		CHECK(verdict >= 0 && verdict != ENOMSG && strerrorname_np(verdict));
		accepted += !verdict;
	}
	close(socket);
	configure(true, false);
	/* A fuzzer that is always refused, or never, is testing little. */
	CHECK_RANGE(accepted, INPUTS / 20, INPUTS - INPUTS / 20);
	return INPUTS;
}
