// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_query_qp_data_in_order(). */
#include "harness/harness.h"

/* A copy by the CPU stores a message's last byte last, but the others in no promised order. */
static void not_promised(enum ibv_wr_opcode opcode)
{
	CHECK_EQUAL(ibv_query_qp_data_in_order(pair(IBV_QPT_RC)->qp, opcode, 0), 0);
}

static const struct test_case cases[] = {
	EACH(not_promised, PLAIN_COPIES, CLASSIC),
};

TOPIC(in_order, cases)
