// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The standard counters at values that no test's traffic reaches, and who may ask for them. */

#include <rdma/ib_pma.h>

#include "client.h"
#include "verbs/verbs.h"

#define REPLIED (IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY)

static int ask(struct client *client, __be16 attribute, const struct ib_wc *wc,
	       struct ib_pma_mad *reply)
{
	const struct ib_mad question = { .mad_hdr = { .mgmt_class = IB_MGMT_CLASS_PERF_MGMT,
						      .method = IB_MGMT_METHOD_GET,
						      .attr_id = attribute } };
	size_t size = sizeof(*reply);
	u16 pkey_index = 0;

	return client->device->ops.process_mad(client->device, 0, SKIFF_PORT, wc, NULL, &question,
					       (struct ib_mad *)reply, &size, &pkey_index);
}

static void add(struct client *client, enum skiff_stat stat, u64 amount)
{
	this_cpu_add(to_skiff_device(client->device)->nic.stats->value[stat], amount);
}

static void traffic_has_64_bits(struct kunit *test)
{
	struct client *client = skiff_client_open(test, true);
	struct ib_pma_mad reply;
	const struct ib_pma_portcounters_ext *counters = (void *)reply.data;

	add(client, SKIFF_SENT_BYTES, (1ULL << 50) + 7);
	add(client, SKIFF_RCVD_BYTES, 1ULL << 51);
	add(client, SKIFF_SENT_PKTS, 1ULL << 40);
	add(client, SKIFF_RCVD_PKTS, 1ULL << 41);
	KUNIT_ASSERT_EQ(test, ask(client, IB_PMA_PORT_COUNTERS_EXT, NULL, &reply), REPLIED);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(counters->port_xmit_data), (1ULL << 48) + 1);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(counters->port_rcv_data), 1ULL << 49);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(counters->port_xmit_packets), 1ULL << 40);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(counters->port_rcv_packets), 1ULL << 41);
}

static void errors_add_up_and_saturate(struct kunit *test)
{
	struct client *client = skiff_client_open(test, true);
	struct ib_pma_mad reply;
	const struct ib_pma_portcounters *counters = (void *)reply.data;

	add(client, SKIFF_DROP_BAD_ICRC, 1);
	add(client, SKIFF_DROP_BAD_CRC, 20);
	add(client, SKIFF_DROP_MALFORMED, 300);
	add(client, SKIFF_SEND_ERR, U16_MAX);
	add(client, SKIFF_DROP_NO_ROUTE, 2);
	add(client, SKIFF_DROP_BAD_PKEY, U8_MAX + 2);
	KUNIT_ASSERT_EQ(test, ask(client, IB_PMA_PORT_COUNTERS, NULL, &reply), REPLIED);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(counters->port_rcv_errors), 321);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(counters->port_xmit_discards), U16_MAX);
	KUNIT_EXPECT_EQ(test, counters->port_rcv_constraint_errors, U8_MAX);
}

static void the_network_gets_no_answer(struct kunit *test)
{
	struct client *client = skiff_client_open(test, true);
	const struct ib_wc arrival = {};
	struct ib_pma_mad reply;

	KUNIT_EXPECT_EQ(test, ask(client, IB_PMA_PORT_COUNTERS_EXT, &arrival, &reply),
			IB_MAD_RESULT_SUCCESS);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(traffic_has_64_bits),
	KUNIT_CASE(errors_add_up_and_saturate),
	KUNIT_CASE(the_network_gets_no_answer),
	{},
};

static struct kunit_suite pma_suite = { .name = "skiff_pma", .test_cases = cases };

kunit_test_suite(pma_suite);
