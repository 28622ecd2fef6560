// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/siphash.h>

#include "engine/inject.h"
#include "mem/hold.h"
#include "transport/requester.h"

enum kind {
	PACKETS,
	FAILURE,
	RNR,
	KINDS,
};

/* The draws that one packet takes. */
enum draw {
	DRAW_LOSS,
	DRAW_CORRUPTION,
	DRAW_SPOT,
	DRAW_DELAY,
};

/* The faults of one QP or of its device. Found in a hold, and fixed but for @chances. */
struct rule {
	struct hlist_node node;
	struct skiff_faults faults;
	const struct skiff_path *path; /* the QP's, by which all hooks know it; never followed */
	bool has[KINDS];
	atomic64_t chances[KINDS]; /* how many packets, requests and messages it has seen */
};

/* Guards each device's rules, and its nic's @impaired and @held_down. Outside the address lock. */
static DEFINE_MUTEX(rules_lock);

static struct rule *find_locked(struct skiff_device *device, u32 qpn)
{
	struct rule *rule;

	lockdep_assert_held(&rules_lock);
	hlist_for_each_entry(rule, &device->fault_rules, node)
		if (rule->faults.qpn == qpn)
			return rule;
	return NULL;
}

/* When it returns, routes follow the rules, and no hold has a rule that has left the list. */
static void take_effect(struct skiff_device *device)
{
	bool impaired = false, held_down = false;
	struct rule *rule;

	hlist_for_each_entry(rule, &device->fault_rules, node) {
		impaired |= rule->has[PACKETS];
		held_down |= rule->faults.port_down;
	}
	if (device->nic.impaired != impaired || device->nic.held_down != held_down) {
		WRITE_ONCE(device->nic.impaired, impaired);
		WRITE_ONCE(device->nic.held_down, held_down);
		skiff_addresses_changed();
	}
	skiff_holds_wait();
}

static void free_rule(struct rule *rule)
{
	if (!rule)
		return;
	kfree(rule);
	static_branch_slow_dec_deferred(&skiff_faults_key);
}

static struct rule *new_rule(const struct skiff_faults *faults)
{
	struct rule *rule = kzalloc(sizeof(*rule), GFP_KERNEL);

	if (!rule)
		return NULL;
	rule->faults = *faults;
	rule->has[PACKETS] = faults->loss || faults->corruption || faults->delay_us;
	rule->has[FAILURE] = faults->failing_request;
	rule->has[RNR] = faults->rnr_count;
	static_branch_deferred_inc(&skiff_faults_key);
	return rule;
}

static bool is_full(struct skiff_device *device)
{
	unsigned int count = 0;
	struct rule *rule;

	hlist_for_each_entry(rule, &device->fault_rules, node)
		count += !!rule->faults.qpn;
	return count == SKIFF_FAULT_QPS_MAX;
}

/* In one hold with the look-up, so that the QP's end either hides it from us or finds the rule. */
static int link(struct skiff_device *device, struct rule *rule, struct rule *old)
{
	if (rule->faults.qpn) {
		struct skiff_qp *qp = skiff_qp_find(&device->nic, rule->faults.qpn);

		if (!qp)
			return -ENOENT;
		if (rule->has[RNR] && !skiff_is_reliable(&qp->transport))
			return -EOPNOTSUPP;
		if (!old && is_full(device))
			return -ENOSPC;
		rule->path = &qp->path;
	}
	if (old)
		hlist_replace_rcu(&old->node, &rule->node);
	else
		hlist_add_head_rcu(&rule->node, &device->fault_rules);
	return 0;
}

/* Replaces the faults of the QP, or the device's own. The caller has checked the values. */
int skiff_faults_set(struct skiff_device *device, const struct skiff_faults *faults)
{
	struct rule *rule = new_rule(faults), *old;
	int err;

	if (!rule)
		return -ENOMEM;
	mutex_lock(&rules_lock);
	old = find_locked(device, faults->qpn);
	skiff_hold_begin();
	err = link(device, rule, old);
	skiff_hold_end();
	take_effect(device);
	mutex_unlock(&rules_lock);
	free_rule(err ? rule : old);
	return err;
}

static struct rule *first_rule(struct skiff_device *device)
{
	return hlist_entry_safe(device->fault_rules.first, struct rule, node);
}

/* Of one QP, or with 0 of the device and all its QPs. */
void skiff_faults_clear(struct skiff_device *device, u32 qpn)
{
	struct rule *rule;

	mutex_lock(&rules_lock);
	while ((rule = qpn ? find_locked(device, qpn) : first_rule(device))) {
		hlist_del_rcu(&rule->node);
		take_effect(device);
		free_rule(rule);
	}
	mutex_unlock(&rules_lock);
}

/* Copies the faults that have the lowest QP number from @qpn on, if there are any. */
bool skiff_faults_read_next(struct skiff_device *device, u32 qpn, struct skiff_faults *faults)
{
	struct rule *rule, *next = NULL;

	mutex_lock(&rules_lock);
	hlist_for_each_entry(rule, &device->fault_rules, node)
		if (rule->faults.qpn >= qpn && (!next || rule->faults.qpn < next->faults.qpn))
			next = rule;
	if (next)
		*faults = next->faults;
	mutex_unlock(&rules_lock);
	return next;
}

/* The hooks, all in a hold */

/* The QP's own rule if that has this kind of fault, and else the device's. */
static struct rule *find(const struct skiff_nic *nic, const struct skiff_path *path, enum kind kind)
{
	struct rule *rule, *found = NULL;

	hlist_for_each_entry_rcu(rule, &container_of(nic, struct skiff_device, nic)->fault_rules,
				 node) {
		if (rule->has[kind] && rule->path == path)
			return rule;
		if (rule->has[kind] && !rule->path)
			found = rule;
	}
	return found;
}

/* It depends on nothing else, so a seed gives the same faults on any machine. */
static u32 draw(const struct rule *rule, u64 packet, enum draw which)
{
	const siphash_key_t key = { { rule->faults.seed } };

	return siphash_2u64(packet, which, &key);
}

static bool befalls(const struct rule *rule, u64 packet, enum draw which, u32 chance)
{
	return reciprocal_scale(draw(rule, packet, which), SKIFF_FAULT_CERTAIN) < chance;
}

struct skiff_fate skiff_engine_fate(const struct skiff_nic *nic, const struct skiff_path *path)
{
	struct rule *rule = find(nic, path, PACKETS);
	struct skiff_fate fate = {};
	u64 packet;

	if (!rule)
		return fate;
	packet = atomic64_inc_return(&rule->chances[PACKETS]);
	fate.lost = befalls(rule, packet, DRAW_LOSS, rule->faults.loss);
	fate.corrupted = befalls(rule, packet, DRAW_CORRUPTION, rule->faults.corruption);
	fate.spot = draw(rule, packet, DRAW_SPOT);
	if (befalls(rule, packet, DRAW_DELAY, rule->faults.delay_chance))
		fate.delay_us = rule->faults.delay_us;
	return fate;
}

void __skiff_inject_failure(struct skiff_qp *qp)
{
	struct rule *rule = find(&skiff_qp_device(qp)->nic, &qp->path, FAILURE);
	struct skiff_requester *requester = &qp->transport.requester;
	struct skiff_request *request = skiff_request_at(requester, requester->tail - 1);

	lockdep_assert_held(&qp->requester_lock);
	/* Neither the connection manager's messages nor flushed requests are what a user counts. */
	if (!rule || (!rule->path && qp->ib.qp_type == IB_QPT_GSI) ||
	    skiff_state(&qp->transport) >= IB_QPS_SQE)
		return;
	if (atomic64_inc_return(&rule->chances[FAILURE]) != rule->faults.failing_request)
		return;
	request->status = rule->faults.status;
	request->plain = false;
	skiff_count(qp->transport.counters, SKIFF_FAULT_FAILED_REQUESTS, 1);
}

bool __skiff_inject_rnr(struct skiff_qp *qp)
{
	struct rule *rule = find(&skiff_qp_device(qp)->nic, &qp->path, RNR);

	/* A flush must get its receives. */
	if (!rule || !skiff_is_reliable(&qp->transport) ||
	    !skiff_state_receives(skiff_state(&qp->transport)))
		return false;
	if (rule->faults.rnr_count != SKIFF_FAULT_ALWAYS &&
	    atomic64_inc_return(&rule->chances[RNR]) > rule->faults.rnr_count)
		return false;
	skiff_count(qp->transport.counters, SKIFF_FAULT_RNR_NAKS, 1);
	return true;
}
