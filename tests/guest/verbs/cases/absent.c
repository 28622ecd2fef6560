// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Verbs that skiff does not have say so, and are not advertised. */
#include "../../harness/harness.h"

static struct ibv_device_attr_ex abilities(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	return attr;
}

static void raw_packets(void)
{
	struct setup setup = defaults(IBV_QPT_RAW_PACKET);

	CHECK_EQUAL(abilities().raw_packet_caps, 0);
	CHECK_REFUSED(try_create_qp(&near, &setup), EOPNOTSUPP);
}

static void send_operations(void)
{
	struct setup setup = defaults(IBV_QPT_UD);

	CHECK_EQUAL(abilities().tso_caps.max_tso, 0);
	setup.send_ops = IBV_QP_EX_WITH_TSO;
	CHECK_REFUSED(try_create_qp(&near, &setup), EOPNOTSUPP);
	setup.send_ops = IBV_QP_EX_WITH_RDMA_WRITE;
	CHECK_REFUSED(try_create_qp(&near, &setup), EOPNOTSUPP);
}

static const struct test_case cases[] = {
	CASE(raw_packets, 0),
	CASE(send_operations, EXTENDED),
};

TOPIC(absent, cases)
