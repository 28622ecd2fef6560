// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sends skiff's netlink family random requests, and good ones with a few bytes changed. */
#include <fcntl.h>
#include <linux/genetlink.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <rdma/skiff_capture.h>
#include <rdma/skiff_netlink.h>

#include "storm.h"

#define INPUTS 500

/* Faults and jobs get a device and a cgroup that nothing uses, so that other traffic runs on. */
#define FAULTY_DEVICE "faulty"
#define CGROUP "/sys/fs/cgroup/fuzz_netlink"

static const uint16_t device_types[] = { SKIFF_ATTR_DEVICE_INDEX, SKIFF_ATTR_DEVICE_NAME, 0 };
static const uint16_t setting_types[] = {
	SKIFF_ATTR_DEVICE_INDEX, SKIFF_ATTR_DEVICE_NAME, SKIFF_ATTR_DIRECT,
	SKIFF_ATTR_TRAINS,	 SKIFF_ATTR_IDLE_US,	 SKIFF_ATTR_CPUS,
	SKIFF_ATTR_NATIVE,	 SKIFF_ATTR_INTEGRITY,	 0
};
static const uint16_t job_types[] = { SKIFF_ATTR_JOB_KEY, SKIFF_ATTR_JOB_LIMITS, SKIFF_ATTR_CPUS,
				      0 };
static const uint16_t key_types[] = { SKIFF_ATTR_JOB_KEY, 0 };
static const uint16_t fault_types[] = { SKIFF_ATTR_QPN,
					SKIFF_ATTR_FAULT_LOSS,
					SKIFF_ATTR_FAULT_CORRUPTION,
					SKIFF_ATTR_FAULT_DELAY_US,
					SKIFF_ATTR_FAULT_DELAY_CHANCE,
					SKIFF_ATTR_FAULT_SEED,
					SKIFF_ATTR_FAULT_REQUEST,
					SKIFF_ATTR_FAULT_STATUS,
					SKIFF_ATTR_FAULT_RNR,
					SKIFF_ATTR_FAULT_PORT_DOWN,
					0 };
static const uint16_t qp_types[] = { SKIFF_ATTR_QPN, 0 };
static const uint16_t index_types[] = { SKIFF_ATTR_DEVICE_INDEX, 0 };
static const uint16_t capture_types[] = { SKIFF_ATTR_DEVICE_INDEX, SKIFF_ATTR_QPN,
					  SKIFF_ATTR_CAPTURE_BYTES, 0 };

static const uint16_t *const types_of[256] = {
	[SKIFF_CMD_DEVICE_SET] = setting_types,	  [SKIFF_CMD_JOB_ADD] = job_types,
	[SKIFF_CMD_JOB_DEL] = key_types,	  [SKIFF_CMD_FAULT_SET] = fault_types,
	[SKIFF_CMD_FAULT_CLEAR] = qp_types,	  [SKIFF_CMD_FAILURE_GET] = index_types,
	[SKIFF_CMD_CAPTURE_OPEN] = capture_types,
};

static uint64_t cgroup_id;

static void put_limit(struct message *message)
{
	uint32_t nest[3];
	struct nlattr header = { sizeof(nest), 1 + dice(SKIFF_RESOURCE_MAX + 1) };

	fill_randomly(nest, sizeof(nest));
	memcpy(nest, &header, sizeof(header));
	message_put(message, SKIFF_ATTR_JOB_LIMITS | NLA_F_NESTED, nest, sizeof(nest));
}

static void put_good_attribute(struct message *message, uint16_t type)
{
	uint32_t words[3] = { dice(3) };

	if (type == SKIFF_ATTR_DEVICE_NAME)
		message_put_string(message, type, places[0].device);
	else if (type == SKIFF_ATTR_DEVICE_INDEX)
		message_put(message, type, &(uint32_t){ ibv_get_device_index(near.device) }, 4);
	else if (type == SKIFF_ATTR_DIRECT || type == SKIFF_ATTR_NATIVE)
		message_put(message, type, words, 1);
	else if (type == SKIFF_ATTR_JOB_LIMITS)
		put_limit(message);
	else if (type == SKIFF_ATTR_CAPTURE_BYTES)
		message_put(message, type, &(uint32_t){ dice(8 * SKIFF_CAPTURE_MIN_BYTES) }, 4);
	else if (type == SKIFF_ATTR_FAULT_SEED)
		message_put(message, type, words, 8);
	else if (type == SKIFF_ATTR_FAULT_PORT_DOWN)
		message_put(message, type, words, 0);
	else
		message_put(message, type, words, type == SKIFF_ATTR_CPUS ? 4 * dice(4) : 4);
}

static void put_any_attribute(struct message *message, const uint16_t *types)
{
	uint8_t bytes[KIB] = {};
	size_t size = any_size(sizeof(bytes)) - 1;
	int count = 0;

	while (types[count])
		count++;
	if (!one_in(6)) {
		put_good_attribute(message, types[dice(count)]);
		return;
	}
	mutate(bytes, size);
	message_put(message, dice(SKIFF_ATTR_MAX + 3) | (one_in(8) ? dice(4) << 14 : 0), bytes,
		    size);
}

/* Returns the last of that type, which is the one that counts. */
static struct nlattr *find_attribute(struct message *message, uint16_t type)
{
	uint8_t *at = message->payload + GENL_HDRLEN;
	uint8_t *end = (uint8_t *)message + message->header.nlmsg_len;
	struct nlattr *found = NULL;

	while (at + NLA_HDRLEN <= end) {
		struct nlattr *attr = (struct nlattr *)at;

		if (attr->nla_len < NLA_HDRLEN || at + attr->nla_len > end)
			break;
		if ((attr->nla_type & NLA_TYPE_MASK) == type)
			found = attr;
		at += NLA_ALIGN(attr->nla_len);
	}
	return found;
}

/* A cgroup's ID is small, and a job on the root cgroup would take in every lane. */
static void spare_other_cgroups(struct message *message)
{
	struct nlattr *attr = find_attribute(message, SKIFF_ATTR_JOB_CGROUP_ID);
	uint64_t id;

	if (!attr || attr->nla_len != NLA_HDRLEN + sizeof(id))
		return;
	memcpy(&id, attr + 1, sizeof(id));
	if (id <= UINT32_MAX)
		memcpy(attr + 1, &cgroup_id, sizeof(id));
}

static void put_target(struct message *message, uint8_t command)
{
	/* An index must agree with the name, so no other lane's device is ever changed. */
	if (command == SKIFF_CMD_DEVICE_SET || command == SKIFF_CMD_CAPTURE_OPEN)
		put_good_attribute(message, SKIFF_ATTR_DEVICE_NAME);
	if (command == SKIFF_CMD_FAULT_SET || command == SKIFF_CMD_FAULT_CLEAR)
		message_put_string(message, SKIFF_ATTR_DEVICE_NAME, FAULTY_DEVICE);
	if (command == SKIFF_CMD_JOB_ADD)
		message_put(message, SKIFF_ATTR_JOB_CGROUP_ID, &cgroup_id, sizeof(cgroup_id));
}

static void make_request(struct message *message)
{
	uint8_t command = one_in(16) ? dice(256) : 1 + dice(SKIFF_CMD_MAX);
	uint32_t fixed;

	message_start_skiff(message, command);
	put_target(message, command);
	fixed = message->header.nlmsg_len;
	for (int count = dice(5); count; count--)
		put_any_attribute(message, types_of[command] ?: device_types);

	if (one_in(2))
		mutate((uint8_t *)message + fixed, message->header.nlmsg_len - fixed);
	if (one_in(16))
		mutate(message->payload + 1, GENL_HDRLEN - 1);
	if (one_in(16))
		message->header.nlmsg_len = NLMSG_HDRLEN + dice(message->header.nlmsg_len - 15);
	if (one_in(command == SKIFF_CMD_FAILURE_GET ? 2 : 6))
		message->header.nlmsg_flags |= one_in(2) ? NLM_F_DUMP : dice(0x10000);
	spare_other_cgroups(message);
}

/* The lane's traffic goes into it meanwhile. */
static void use_capture(int file)
{
	static uint8_t bytes[8 * KIB];
	uint64_t dropped;

	CHECK_OK(fcntl(file, F_SETFL, O_NONBLOCK));
	for (int count = dice(8); count; count--) {
		CHECK(poll(&(struct pollfd){ file, POLLIN, 0 }, 1, dice(10)) >= 0);
		if (read(file, one_in(8) ? NULL : bytes, dice(sizeof(bytes))) < 0)
			CHECK(errno == EAGAIN || errno == EFAULT);
		if (one_in(4) &&
		    ioctl(file, SKIFF_CAPTURE_STOP + one_in(4), one_in(4) ? NULL : &dropped))
			CHECK(errno == ENOTTY || errno == EFAULT);
	}
	CHECK_OK(close(file));
}

static int lowest_free_file(int open_file)
{
	int file = dup(open_file);

	CHECK_OK(close(file));
	return file;
}

static void prepare_targets(void)
{
	struct stat status;

	CHECK(!mkdir(CGROUP, 0755) || errno == EEXIST);
	CHECK_OK(stat(CGROUP, &status));
	cgroup_id = status.st_ino;
	/* The lane has one device, so the other end of its veth pair is free. */
	if (!device_exists(FAULTY_DEVICE))
		shell("rdma link add %s type skiff netdev %s", FAULTY_DEVICE, places[1].netdev);
}

static void remove_targets(int socket, uint32_t key)
{
	struct message message;

	message_start_skiff(&message, SKIFF_CMD_JOB_DEL);
	message_put(&message, SKIFF_ATTR_JOB_KEY, &key, sizeof(key));
	CHECK_OK(netlink_send(socket, &message));
	/* It may have been deleted already. */
	netlink_verdict(socket);
	CHECK_OK(rmdir(CGROUP));
	delete_link(FAULTY_DEVICE);
}

unsigned int fuzz_netlink_round(unsigned int number)
{
	int socket = netlink_open(NETLINK_GENERIC);
	unsigned int accepted = 0, captures = 0;
	uint32_t key = 1;

	prepare_targets();
	for (int i = 0; i < INPUTS; i++) {
		int next_file = lowest_free_file(socket), verdict;
		struct message message;

		make_request(&message);
		CHECK_OK(netlink_send(socket, &message));
		verdict = netlink_verdict(socket);
		CHECK(verdict >= 0 && verdict != ENOMSG && strerrorname_np(verdict));
		accepted += !verdict;
		if (!verdict && message.payload[0] == SKIFF_CMD_CAPTURE_OPEN &&
		    lowest_free_file(socket) != next_file) {
			use_capture(next_file);
			captures++;
		}
		CHECK_EQUAL(lowest_free_file(socket), next_file);
		if (!verdict && message.payload[0] == SKIFF_CMD_JOB_ADD &&
		    find_attribute(&message, SKIFF_ATTR_JOB_KEY))
			key = *(uint32_t *)(find_attribute(&message, SKIFF_ATTR_JOB_KEY) + 1);
	}
	remove_targets(socket, key);
	close(socket);
	configure(true, false);
	/* A fuzzer that is always refused, or never, is testing little. */
	CHECK_RANGE(accepted, INPUTS / 20, INPUTS - INPUTS / 20);
	CHECK(captures);
	return INPUTS;
}
