// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loads and unloads the module. */

#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "crc/crc32c.h"
#include "ext/alias/alias.h"
#include "ext/atomic/atomic.h"
#include "ext/fault/fault.h"
#include "ext/job/job.h"
#include "ext/odp/odp.h"
#include "link/capture.h"
#include "proto/packet.h"
#include "verbs/verbs.h"

static int make_tables(void)
{
	skiff_stats_init();
	skiff_packet_init();
	skiff_icrc_init();
	skiff_crc32c_init();
	return 0;
}

static int init_receive(void)
{
	return skiff_receive_init(skiff_arrive);
}

/*
 * The parts of the module in the order of loading; unloading goes backwards. Each may rely on those
 * before it. An init that fails has undone its own work. Either function may be NULL.
 */
static const struct step {
	int (*init)(void);
	void (*exit)(void);
} steps[] = {
	{ PTR_IF(skiff_has(ALIAS), skiff_aliases_init) },
	{ PTR_IF(skiff_has(ATOMIC), skiff_atomics_init) },
	{ make_tables },
	{ skiff_crc_init },
	{ skiff_links_init, skiff_links_exit },
	{ NULL, skiff_captures_exit },
	{ skiff_workers_init, skiff_workers_exit },
	{ skiff_peers_init, skiff_peers_exit },
	{ PTR_IF(skiff_has(ODP), skiff_odp_init), PTR_IF(skiff_has(ODP), skiff_odp_exit) },
	{ init_receive, skiff_receive_exit },
	{ skiff_threads_init, skiff_threads_exit },
	{ PTR_IF(skiff_has(JOB), skiff_jobs_init), PTR_IF(skiff_has(JOB), skiff_jobs_exit) },
	{ PTR_IF(skiff_has(FAULT), skiff_faults_init),
	  PTR_IF(skiff_has(FAULT), skiff_faults_exit) },
	{ skiff_sockets_init, skiff_sockets_exit },
	{ skiff_removal_init, skiff_removal_exit },
	{ skiff_netdevs_init, skiff_netdevs_exit },
	{ skiff_netlink_init, skiff_netlink_exit },
};

static void undo_steps(unsigned int count)
{
	while (count--)
		if (steps[count].exit)
			steps[count].exit();
}

static int __init skiff_init(void)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(steps); i++) {
		int err = steps[i].init ? steps[i].init() : 0;

		if (err) {
			undo_steps(i);
			return err;
		}
	}
	rdma_link_register(&skiff_link_ops);
	return 0;
}

static void __exit skiff_exit(void)
{
	rdma_link_unregister(&skiff_link_ops);
	undo_steps(ARRAY_SIZE(steps));
}

module_init(skiff_init);
module_exit(skiff_exit);

MODULE_DESCRIPTION("Software RDMA NIC that speaks RoCEv2");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION(SKIFF_VERSION);
MODULE_ALIAS_RDMA_LINK("skiff");
