// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What objects, addresses and unrelated events must not cost. */
#include <stdio.h>

#include "support.h"

#define QUEUE_PAIRS 256
#define ROUNDS 20

static int mappings(void)
{
	FILE *maps = MUST(fopen("/proc/self/maps", "r"));
	int count = 0;

	for (int next; (next = getc(maps)) != EOF;)
		count += next == '\n';
	fclose(maps);
	return count;
}

/* Linux allows about 65,000, and a process may have twice as many QPs, each with its CQs. */
static void rings_share_mappings(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	void *mark = allocate(1);
	int before = mappings();

	for (int i = 0; i < QUEUE_PAIRS; i++)
		new_end(&near, setup);
	CHECK_RANGE(mappings() - before, 1, QUEUE_PAIRS / 8);
	release_down_to(mark);
	CHECK_RANGE(mappings() - before, INT32_MIN, 1);
}

static void wire_addresses_keep_their_routes(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct ibv_ah_attr path = path_to(&near, &far.gid);
	struct ibv_ah *handles[2] = { end->ah };
	int64_t before = counter(&near, "route_lookups");

	path.grh.traffic_class = 32;
	handles[1] = own_ah(ibv_create_ah(near.pd, &path));
	for (int round = 0; round < ROUNDS; round++) {
		end->ah = handles[round % 2];
		exchange(end, IBV_WR_SEND, 8);
	}
	CHECK_EQUAL(counter(&near, "route_lookups") - before, 2);
}

static void remove_stranger(void *unused)
{
	output_of("rdma link del stranger && ip netns del stranger");
}

static void wire_routes_ignore_other_namespaces(void)
{
	struct end *end = pair(IBV_QPT_RC);
	int64_t before;

	output_of("ip netns add stranger && ip -n stranger link add d0 up type dummy");
	output_of("ip netns exec stranger rdma link add stranger type skiff netdev d0");
	own(NULL, NULL, remove_stranger);
	exchange(end, IBV_WR_SEND, 8);
	before = counter(&near, "route_lookups");
	CHECK(before > 0);
	output_of("ip -n stranger address add 198.51.100.1/24 dev d0");
	output_of("ip -n stranger link set d0 down");
	exchange(end, IBV_WR_SEND, 8);
	CHECK_EQUAL(counter(&near, "route_lookups"), before);
}

static const struct test_case cases[] = {
	CASE(rings_share_mappings, CLASSIC),
	CASE(wire_addresses_keep_their_routes, CLASSIC),
	CASE(wire_routes_ignore_other_namespaces, CLASSIC),
};

TOPIC(overhead, cases)
