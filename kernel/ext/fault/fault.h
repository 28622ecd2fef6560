/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Injected faults, for a device or one QP: lost, corrupted and delayed packets, failing requests,
 * missing receives and a port that is down. They act through struct skiff_hooks.
 * docs/skiffctl.md has the behaviour.
 */
#ifndef SKIFF_EXT_FAULT_FAULT_H
#define SKIFF_EXT_FAULT_FAULT_H

#include "admin/netlink.h"
#include "queue/qp.h"

/* The things that a rule can affect. */
enum skiff_fault_kind {
	SKIFF_FAULT_ON_PACKETS,
	SKIFF_FAULT_ON_REQUESTS,
	SKIFF_FAULT_ON_RECVS,
	SKIFF_FAULT_KINDS,
};

/*
 * The injected faults of one QP, or of a whole device. Once it has been added only @seen changes,
 * and the hooks find it in a read-side section.
 */
struct skiff_fault_rule {
	struct hlist_node node; /* in the device's fault_rules, under skiff_faults_lock */
	const struct skiff_path *path; /* identifies the QP to the hooks; never dereferenced */
	bool affects[SKIFF_FAULT_KINDS];
	atomic64_t seen[SKIFF_FAULT_KINDS]; /* how many of each kind it has been asked about */

	/* The settings. Chances are in parts per million, and zero means no fault. */
	u32 qpn; /* 0 for the whole device */
	u32 loss;
	u32 corruption;
	u32 delay_chance;
	u32 delay_us;
	u64 seed;
	u32 failing_request; /* counted from 1 */
	u32 status; /* with which that request completes */
	u32 rnr_count;
	bool port_down;
};

/* For the verbs. */
int skiff_faults_init(void);
void skiff_faults_exit(void);
void skiff_faults_clear(struct skiff_device *device, u32 qpn);

/* rule.c */
extern struct mutex skiff_faults_lock;
int skiff_faults_set(struct skiff_device *device, struct skiff_fault_rule *rule);
struct skiff_fault_rule *skiff_faults_next(struct skiff_device *device, u32 qpn);
struct skiff_fault_rule *skiff_faults_find(const struct skiff_nic *nic,
					   const struct skiff_path *path,
					   enum skiff_fault_kind kind);
void skiff_faults_fail_request(struct skiff_link *link, struct skiff_request *request);
bool skiff_faults_deny_recv(struct skiff_link *link);

/* netlink.c */
void skiff_faults_add_commands(void);

#endif
