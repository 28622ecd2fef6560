// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The library that a program links with is the provider that libibverbs loads. */
#include <infiniband/skiffdv.h>

#include "../../harness/harness.h"

static void knows_its_devices(void)
{
	CHECK(skiffdv_is_supported(near.device));
	CHECK(skiffdv_is_supported(far.device));
}

static const struct test_case cases[] = {
	CASE(knows_its_devices, CLASSIC),
};

TOPIC(library, cases)
