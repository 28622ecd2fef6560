// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Goes wrong on request as it loads, so that tests can see a guest notice. */

#include <linux/completion.h>
#include <linux/module.h>

static bool warn;
module_param(warn, bool, 0444);
static bool crash;
module_param(crash, bool, 0444);
static bool hang;
module_param(hang, bool, 0444);

static DECLARE_COMPLETION(never);

static int __init misbehave_init(void)
{
	WARN(warn, "asked to warn\n");
	if (crash)
		panic("asked to crash\n");
	if (hang)
		wait_for_completion(&never);
	return 0;
}
module_init(misbehave_init);

MODULE_DESCRIPTION("Misbehaves for the tests of skiff-run");
MODULE_LICENSE("Dual BSD/GPL");
