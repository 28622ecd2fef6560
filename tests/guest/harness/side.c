// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An open device with its address and its asynchronous events. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>

#include "harness.h"

struct side near, far;

static bool parse_address(const char *text, union ibv_gid *gid)
{
	*gid = (union ibv_gid){ .raw = { [10] = 0xff, [11] = 0xff } };
	return inet_pton(AF_INET, text, &gid->raw[12]) || inet_pton(AF_INET6, text, gid->raw);
}

static int find_gid(struct side *side, const union ibv_gid *gid)
{
	struct ibv_gid_entry entry;

	for (int i = 0; i < side->port.gid_tbl_len; i++)
		if (!ibv_query_gid_ex(side->context, PORT, i, &entry, 0) &&
		    entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
		    !memcmp(&entry.gid, gid, sizeof(*gid)))
			return i;
	return -1;
}

static void choose_gid(struct side *side)
{
	struct ibv_gid_entry entry;
	char *rest;
	long index;

	if (parse_address(side->source, &side->gid)) {
		/* The RDMA core fills the table from a workqueue, after the address appears. */
		step("looking for a GID with address %s", side->source);
		WAIT_UNTIL(find_gid(side, &side->gid) >= 0);
		side->gid_index = find_gid(side, &side->gid);
		return;
	}
	index = strtol(side->source, &rest, 10);
	if (rest == side->source || *rest)
		fail("'%s' is neither a GID index nor an IP address", side->source);
	if (index < 0 || index >= side->port.gid_tbl_len ||
	    ibv_query_gid_ex(side->context, PORT, index, &entry, 0))
		fail("there is no GID at index %ld", index);
	side->gid = entry.gid;
	side->gid_index = index;
}

void side_open(struct side *side)
{
	side->context = MUST(ibv_open_device(side->device));
	side->pd = MUST(ibv_alloc_pd(side->context));
	CHECK_OK(ibv_query_device(side->context, &side->limits));
	CHECK_OK(ibv_query_port(side->context, PORT, &side->port));
	CHECK_OK(fcntl(side->context->async_fd, F_SETFL, O_NONBLOCK));
	choose_gid(side);
}

bool over_ipv4(void)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&near.gid);
}

enum ibv_mtu largest_mtu(void)
{
	return near.port.active_mtu < far.port.active_mtu ? near.port.active_mtu :
							    far.port.active_mtu;
}

size_t mtu_bytes(enum ibv_mtu mtu)
{
	return 256 << (mtu - IBV_MTU_256);
}

static void destroy_pd(void *pd)
{
	CHECK_OK(ibv_dealloc_pd(pd));
}

struct ibv_pd *new_pd(struct side *side)
{
	return own(MUST(ibv_alloc_pd(side->context)), NULL, destroy_pd);
}

struct ibv_ah_attr path_to(const struct side *from, const union ibv_gid *gid)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = *gid, .sgid_index = from->gid_index, .hop_limit = HOP_LIMIT },
		.is_global = 1,
		.port_num = PORT,
	};
}

static void destroy_ah(void *ah)
{
	CHECK_OK(ibv_destroy_ah(ah));
}

struct ibv_ah *own_ah(struct ibv_ah *ah)
{
	return own(MUST(ah), NULL, destroy_ah);
}

/* The set-up of the link may still be echoing when the first case runs. */
static bool is_background(enum ibv_event_type type)
{
	return type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_PORT_ACTIVE;
}

static void collect_events(struct side *side)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(side->context, &event)) {
		ibv_ack_async_event(&event);
		if (is_background(event.event_type))
			continue;
		CHECK(side->event_count < COUNT_OF(side->events));
		side->events[side->event_count++] = event;
	}
	CHECK_EQUAL(errno, EAGAIN);
}

static bool take_event(struct side *side, enum ibv_event_type type, const void *object)
{
	collect_events(side);
	for (int i = 0; i < side->event_count; i++) {
		/* The union's CQ, QP and SRQ pointers share their place. */
		if (side->events[i].event_type == type && side->events[i].element.qp == object) {
			side->events[i] = side->events[--side->event_count];
			return true;
		}
	}
	return false;
}

void expect_event(struct side *side, enum ibv_event_type type, const void *object)
{
	struct wait wait = {};
	char what[160];

	while (!take_event(side, type, object)) {
		snprintf(what, sizeof(what), "the event '%s' (got %s)", ibv_event_type_str(type),
			 side->event_count ? ibv_event_type_str(side->events[0].event_type) :
					     "none");
		wait_more(&wait, what);
	}
}

void expect_no_event(struct side *side)
{
	collect_events(side);
	if (side->event_count)
		fail("unexpected event '%s' on the %s side",
		     ibv_event_type_str(side->events[0].event_type),
		     side == &near ? "near" : "far");
}
