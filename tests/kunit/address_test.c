// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A change in one network namespace should not outdate the routes of another. */

#include <kunit/test.h>
#include <linux/cookie.h>

#include "link/address.h"

#define NAMESPACES 32

static void first_namespaces_of_two_cpus_share_no_generation(struct kunit *test)
{
	for (u64 a = 1; a <= NAMESPACES; a++) {
		for (u64 b = 1; b <= NAMESPACES; b++) {
			KUNIT_ASSERT_PTR_NE(test, skiff_generation_of(a),
					    skiff_generation_of(COOKIE_LOCAL_BATCH + b));
			KUNIT_ASSERT_EQ(test, skiff_generation_of(a) == skiff_generation_of(b),
					a == b);
		}
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(first_namespaces_of_two_cpus_share_no_generation),
	{},
};

static struct kunit_suite address_suite = {
	.name = "skiff_address",
	.test_cases = cases,
};

kunit_test_suite(address_suite);
