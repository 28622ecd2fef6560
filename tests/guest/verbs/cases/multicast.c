// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* UD multicast, in the address family of the two GIDs. */
#include <arpa/inet.h>

#include "../../harness/harness.h"

#define MULTICAST_QPN 0xffffff

struct member {
	struct end *end;
	union ibv_gid group;
};

static union ibv_gid group_gid(uint8_t number)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, over_ipv4() ? "::ffff:239.1.2.0" : "ff0e::1:200", gid.raw);
	gid.raw[15] = number;
	return gid;
}

static void detach(void *object)
{
	struct member *member = object;

	CHECK_OK(ibv_detach_mcast(member->end->qp, &member->group, 0));
	free(member);
}

static struct member *attach(struct end *end, uint8_t number)
{
	struct member *member = MUST(malloc(sizeof(*member)));

	*member = (struct member){ end, group_gid(number) };
	CHECK_OK(ibv_attach_mcast(end->qp, &member->group, 0));
	return own(member, NULL, detach);
}

static struct end *listener(struct side *side, struct end *sender)
{
	struct end *end = new_end(side, defaults(IBV_QPT_UD));

	raise_to(end, IBV_QPS_RTS);
	end->peer = sender;
	return end;
}

static struct request to_group(struct end *end, uint8_t number, size_t length)
{
	union ibv_gid gid = group_gid(number);
	struct ibv_ah_attr path = path_to(end->side, &gid);
	struct request send = sized(end, IBV_WR_SEND_WITH_IMM, length);

	send.wr.wr.ud.ah = own_ah(ibv_create_ah(end->setup.pd, &path));
	send.wr.wr.ud.remote_qpn = MULTICAST_QPN;
	return send;
}

static void check_destination(struct slice grh, uint8_t number)
{
	union ibv_gid gid = group_gid(number);
	size_t length = over_ipv4() ? 4 : 16;

	/* Either kind of header ends with its destination address. */
	CHECK(!memcmp(bytes_of(grh) + GRH_BYTES - length, gid.raw + 16 - length, length));
}

static void broadcast(struct end *end, uint8_t number, size_t length, struct end **members,
		      int count)
{
	struct request send = to_group(end, number, length);
	struct request *copies = allocate((count + 1) * sizeof(*copies));

	for (int i = 0; i < count; i++) {
		copies[i] = send;
		copies[i].remote = memory(members[i]->side, GRH_BYTES + length);
		copies[i].receive_id = receive(members[i], copies[i].remote);
	}
	post(end, &send, 1);
	expect_sent(end, &send);
	for (int i = 0; i < count; i++) {
		expect_arrived(members[i], &copies[i]);
		check_destination(copies[i].remote, number);
		model_effect(&copies[i]);
	}
}

/* The receive that waits here is taken by a datagram sent to the QP itself, and by no other. */
static void expect_left_out(struct end *end, uint8_t number, struct end **members, int count)
{
	struct request unicast = sized(end, IBV_WR_SEND, 64);

	prepare(end, &unicast, 1);
	broadcast(end, number, 8, members, count);
	linger();
	post(end, &unicast, 1);
	finish(end, &unicast, 1);
}

static void every_member_gets_a_copy(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct end *members[] = { end->peer, listener(&far, end), listener(&far, end) };

	for (int i = 0; i < COUNT_OF(members); i++)
		attach(members[i], 1);
	broadcast(end, 1, 0, members, COUNT_OF(members));
	broadcast(end, 1, 101, members, COUNT_OF(members));
	broadcast(end, 1, mtu_bytes(largest_mtu()), members, COUNT_OF(members));
}

static void member_on_senders_device(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct end *members[] = { end->peer, listener(&near, end) };

	attach(members[0], 1);
	attach(members[1], 1);
	broadcast(end, 1, 8, members, 2);
	/* A second copy of the first datagram would take these receives. */
	broadcast(end, 1, 9, members, 2);
}

static void groups_are_separate(void)
{
	struct end *end = pair(IBV_QPT_UD), *both = listener(&far, end);
	struct end *members[] = { both, end->peer };

	attach(end->peer, 1);
	attach(both, 1);
	attach(both, 2);
	expect_left_out(end, 2, &both, 1);
	broadcast(end, 1, 8, members, 2);
}

static void detach_and_return(void)
{
	struct end *end = pair(IBV_QPT_UD), *stays = listener(&far, end);
	struct member *leaving = attach(end->peer, 1), *staying = attach(stays, 1);

	release(leaving);
	expect_left_out(end, 1, &stays, 1);
	release(staying);
	expect_left_out(end, 1, NULL, 0);
	attach(end->peer, 1);
	broadcast(end, 1, 8, &end->peer, 1);
}

static void attached_twice_gets_one_copy(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct member *member = attach(end->peer, 1);

	CHECK_OK(ibv_attach_mcast(end->peer->qp, &member->group, 0));
	for (size_t length = 8; length < 11; length++)
		broadcast(end, 1, length, &end->peer, 1);
}

static void misuse(void)
{
	struct end *end = pair(IBV_QPT_UD);
	union ibv_gid group = group_gid(1);

	CHECK(near.limits.max_mcast_grp > 0 && near.limits.max_mcast_qp_attach > 0);
	CHECK_EQUAL(ibv_attach_mcast(pair(IBV_QPT_RC)->qp, &group, 0), EINVAL);
	CHECK_EQUAL(ibv_attach_mcast(end->qp, &far.gid, 0), EINVAL);
	CHECK_EQUAL(ibv_detach_mcast(end->qp, &group, 0), EINVAL);
	attach(end, 1);
	CHECK_EQUAL(ibv_destroy_qp(end->qp), EBUSY);
}

static const struct test_case cases[] = {
	CASE(every_member_gets_a_copy, DATA),	     CASE(member_on_senders_device, DATA | CLASSIC),
	CASE(groups_are_separate, DATA | CLASSIC),   CASE(detach_and_return, DATA | CLASSIC),
	CASE(attached_twice_gets_one_copy, CLASSIC), CASE(misuse, CLASSIC),
};

TOPIC(multicast, cases)
