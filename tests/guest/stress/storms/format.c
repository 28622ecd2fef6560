// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Changes the format that a busy connection has on the wire. The traffic must never notice. */
#include <rdma/skiff_netlink.h>

#include "storm.h"

#define CHANGES 24
#define LONGEST_DELAY_MICROSECONDS 50000

static void set_format(const struct place *place, bool native, enum skiff_integrity integrity)
{
	struct message message;
	int socket;

	enter_namespace(place->namespace);
	socket = netlink_open(NETLINK_GENERIC);
	enter_namespace("");
	message_start_skiff(&message, SKIFF_CMD_DEVICE_SET);
	message_put_string(&message, SKIFF_ATTR_DEVICE_NAME, place->device);
	message_put(&message, SKIFF_ATTR_NATIVE, &(uint8_t){ native }, 1);
	message_put(&message, SKIFF_ATTR_INTEGRITY, &(uint32_t){ integrity }, 4);
	CHECK_OK(netlink_send(socket, &message));
	CHECK_OK(netlink_verdict(socket));
	close(socket);
}

static enum skiff_integrity any_integrity(void)
{
	return one_in(3) ? SKIFF_INTEGRITY_CRC : SKIFF_INTEGRITY_CHECKSUM;
}

void choose_format(const struct place *place)
{
	bool native = !one_in(5);

	set_format(place, native, any_integrity());
}

/* It errs on the low side, because a hello is a greeting but no frame. */
static int64_t data_frames(const struct side *side)
{
	int64_t frames = counter(side, "sent_native_pkts");

	return frames - counter(side, "sent_greetings");
}

static void expect_frames(const struct side *side)
{
	int64_t before = data_frames(side);

	AWAIT(data_frames(side) > before + CHANGES);
}

static bool sends_frames(struct flow *flow)
{
	int64_t before = data_frames(flow->end->side);

	expect_flowing(flow);
	return data_frames(flow->end->side) > before;
}

unsigned int format_round(unsigned int number)
{
	struct flow *flows[2];

	flow_start_pair(flows, 0);
	for (int i = 0; i < CHANGES; i++) {
		choose_format(&ANY_OF(places));
		/* Most changes come while the greetings of the last may still be on their way. */
		if (one_in(4))
			expect_flowing(ANY_OF(flows));
		else
			usleep(any_size(LONGEST_DELAY_MICROSECONDS));
	}

	set_format(&places[number % 2], false, any_integrity());
	set_format(&places[!(number % 2)], true, any_integrity());
	AWAIT(!sends_frames(flows[0]) && !sends_frames(flows[1]));
	set_format(&places[number % 2], true, any_integrity());
	for (int i = 0; i < 2; i++) {
		expect_frames(places[i].side);
		expect_flowing(flows[i]);
	}
	flow_close(flows[0]);
	flow_close(flows[1]);
	return CHANGES;
}
