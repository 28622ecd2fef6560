// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connects through rdma_cm, writes to a region of a new size and disconnects, over and over. */
#include <netdb.h>

#include <rdma/rdma_cma.h>

#include "storm.h"

#define CONNECTIONS 10
#define LARGEST_REGION MIB

struct target {
	uint64_t address;
	uint32_t rkey;
};

/* Returns the ID that the event is about. @target gets its private data. */
static struct rdma_cm_id *expect_cm_event(struct rdma_event_channel *channel,
					  enum rdma_cm_event_type type, struct target *target)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK_OK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fail("got %s (status %d), not %s", rdma_event_str(event->event), event->status,
		     rdma_event_str(type));
	if (target)
		memcpy(target, event->param.conn.private_data, sizeof(*target));
	id = event->id;
	CHECK_OK(rdma_ack_cm_event(event));
	return id;
}

static struct rdma_cm_id *bound_id(struct rdma_event_channel *channel, const struct place *place)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *address;
	struct rdma_cm_id *id;

	CHECK_OK(getaddrinfo(place->side->source, NULL, &hints, &address));
	enter_namespace(place->namespace);
	CHECK_OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	CHECK_OK(rdma_bind_addr(id, address->ai_addr));
	freeaddrinfo(address);
	return id;
}

static struct slice equip(struct rdma_cm_id *id, size_t length)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	CHECK_OK(rdma_create_qp(id, NULL, &attr));
	return memory_in(id->pd, length, FULL_ACCESS);
}

static void dismantle(struct rdma_cm_id *id, struct slice slice)
{
	check_memory(slice);
	release(slice.buffer->mr);
	release(slice.buffer);
	rdma_destroy_qp(id);
	CHECK_OK(rdma_destroy_id(id));
}

static void write_to(struct rdma_cm_id *id, struct slice source, const struct target *target)
{
	struct ibv_sge sge = sge_of(source);
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { target->address, target->rkey },
	};
	struct ibv_wc wc;

	CHECK_OK(ibv_post_send(id->qp, &wr, &bad));
	WAIT_UNTIL(poll_cq(id->send_cq, 1, &wc));
	CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
}

static struct rdma_cm_id *resolve(struct rdma_event_channel *channel, struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id = bound_id(channel, &places[0]);
	int milliseconds = patience_seconds * 1000;

	CHECK_OK(rdma_resolve_addr(id, NULL, rdma_get_local_addr(listener), milliseconds));
	expect_cm_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
	CHECK_OK(rdma_resolve_route(id, milliseconds));
	expect_cm_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
	return id;
}

static void disconnect(struct rdma_cm_id *first, struct rdma_cm_id *second)
{
	CHECK_OK(rdma_disconnect(first));
	expect_cm_event(second->channel, RDMA_CM_EVENT_DISCONNECTED, NULL);
	CHECK_OK(rdma_disconnect(second));
	expect_cm_event(first->channel, RDMA_CM_EVENT_DISCONNECTED, NULL);
}

static void connect_once(struct rdma_event_channel *channel, struct rdma_cm_id *listener)
{
	struct rdma_conn_param parameters = { .retry_count = 7 };
	struct rdma_cm_id *client = resolve(channel, listener), *server;
	struct slice source = equip(client, any_size(LARGEST_REGION)), sink;
	struct target offered, heard;

	CHECK_OK(rdma_connect(client, &parameters));
	server = expect_cm_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, NULL);
	sink = equip(server, source.length);
	offered = (struct target){ address_of(sink), sink.buffer->mr->rkey };
	parameters.private_data = &offered;
	parameters.private_data_len = sizeof(offered);
	CHECK_OK(rdma_accept(server, &parameters));
	expect_cm_event(channel, RDMA_CM_EVENT_ESTABLISHED, &heard);
	expect_cm_event(listener->channel, RDMA_CM_EVENT_ESTABLISHED, NULL);

	write_to(client, source, &heard);
	model_copy(sink, source);
	if (one_in(2))
		disconnect(client, server);
	else
		disconnect(server, client);
	dismantle(client, source);
	dismantle(server, sink);
}

static void connect_often(void)
{
	struct rdma_event_channel *channel = MUST(rdma_create_event_channel());
	struct rdma_cm_id *listener = bound_id(MUST(rdma_create_event_channel()), &places[1]);

	CHECK_OK(rdma_listen(listener, 1));
	for (int i = 0; i < CONNECTIONS; i++)
		connect_once(channel, listener);
}

/* In a child, because librdmacm keeps its devices open until the process ends. */
unsigned int reconnect_round(unsigned int number)
{
	in_child(connect_often);
	return CONNECTIONS;
}
