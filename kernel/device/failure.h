/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A device's recent failures, which it keeps when their QPs and processes are gone. */
#ifndef SKIFF_DEVICE_FAILURE_H
#define SKIFF_DEVICE_FAILURE_H

#include <linux/sched.h>

#include "device/device.h"

/* One failure. It is fixed once it is on its device's list. */
struct skiff_past_failure {
	struct hlist_node node; /* under skiff_failures_lock */
	unsigned long number; /* how many the device had before it */
	u64 time; /* CLOCK_REALTIME, in nanoseconds */

	/* The owner. The first three are as in its account. */
	bool kernel_client;
	kuid_t uid;
	u64 net_cookie;
	struct pid *pid; /* counted, as each reader's PID namespace has its own number for it */
	char command[TASK_COMM_LEN];

	u32 qpn;
	u32 peer_qpn; /* this and the next if it is @connected */
	struct in6_addr peer_gid;
	bool connected;
	u8 qp_type;
	u8 part; /* of enum skiff_failed_part */
	struct skiff_failure failure;
	char text[]; /* only for SKIFF_FAILED_VERB */
};

/* Guards every device's list. It is innermost, and is taken with softirqs off. */
extern spinlock_t skiff_failures_lock;

void skiff_failures_add(struct skiff_account *account, const struct ib_qp *qp,
			const struct skiff_link *link, enum skiff_failed_part part,
			const struct skiff_failure *failure);
int skiff_failures_add_refusal(struct skiff_account *account, const struct skiff_refusal *refusal);
const struct skiff_past_failure *skiff_failures_next(const struct skiff_device *device,
						     unsigned long number);
void skiff_failures_free(struct skiff_device *device);

#endif
