// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps each device's rules for injected faults, and applies them to requests and receives. */

#include "ext/fault/fault.h"

/*
 * Guards each device's rules and its nic's @hooked and @held_down. Nests outside the address lock.
 */
DEFINE_MUTEX(skiff_faults_lock);

/* Returns the rule with the lowest QP number that is at least @qpn, or NULL. */
struct skiff_fault_rule *skiff_faults_next(struct skiff_device *device, u32 qpn)
{
	struct skiff_fault_rule *rule, *next = NULL;

	lockdep_assert_held(&skiff_faults_lock);
	hlist_for_each_entry(rule, &device->fault_rules, node)
		if (rule->qpn >= qpn && (!next || rule->qpn < next->qpn))
			next = rule;
	return next;
}

/*
 * Call this after changing the list. When it returns, routes reflect the new rules, and no
 * read-side section is still using a rule that was removed.
 */
static void take_effect(struct skiff_device *device)
{
	bool hooked = false, held_down = false;
	struct skiff_fault_rule *rule;

	hlist_for_each_entry(rule, &device->fault_rules, node) {
		hooked |= rule->affects[SKIFF_FAULT_ON_PACKETS];
		held_down |= rule->port_down;
	}
	if (device->nic.hooked != hooked || device->nic.held_down != held_down) {
		WRITE_ONCE(device->nic.hooked, hooked);
		WRITE_ONCE(device->nic.held_down, held_down);
		skiff_addresses_changed();
	}
	skiff_synchronize();
}

static void free_rule(struct skiff_fault_rule *rule)
{
	kfree(rule);
	static_branch_slow_dec_deferred(&skiff_hooks_key);
}

/* Whether as many QPs have rules as may. */
static bool is_full(struct skiff_device *device)
{
	unsigned int count = 0;
	struct skiff_fault_rule *rule;

	hlist_for_each_entry(rule, &device->fault_rules, node)
		count += !!rule->qpn;
	return count == SKIFF_FAULT_QPS_MAX;
}

/*
 * Finds the QP and publishes its rule in one read-side section. So a QP that is being destroyed is
 * either not found, or sees the rule after its skiff_synchronize() and clears it.
 */
static int publish(struct skiff_device *device, struct skiff_fault_rule *rule,
		   struct skiff_fault_rule *old)
{
	skiff_assert_read_locked();
	if (rule->qpn) {
		struct skiff_qp *qp = skiff_qp_find(&device->nic, rule->qpn);

		if (!qp)
			return -ENOENT;
		if (rule->affects[SKIFF_FAULT_ON_RECVS] && !skiff_is_reliable(&qp->link.transport))
			return -EOPNOTSUPP;
		if (!old && is_full(device))
			return -ENOSPC;
		rule->path = &qp->link.path;
	}
	if (old)
		hlist_replace_rcu(&old->node, &rule->node);
	else
		hlist_add_head_rcu(&rule->node, &device->fault_rules);
	return 0;
}

/*
 * Replaces the rule of a QP, or the device's own, with @rule, whose settings the caller has
 * checked. It takes over @rule even if it fails.
 */
int skiff_faults_set(struct skiff_device *device, struct skiff_fault_rule *rule)
{
	struct skiff_fault_rule *old;
	int err;

	rule->affects[SKIFF_FAULT_ON_PACKETS] = rule->loss || rule->corruption || rule->delay_us;
	rule->affects[SKIFF_FAULT_ON_REQUESTS] = rule->failing_request;
	rule->affects[SKIFF_FAULT_ON_RECVS] = rule->rnr_count;
	static_branch_deferred_inc(&skiff_hooks_key);

	mutex_lock(&skiff_faults_lock);
	old = skiff_faults_next(device, rule->qpn);
	if (old && old->qpn != rule->qpn)
		old = NULL;
	skiff_read_lock();
	err = publish(device, rule, old);
	skiff_read_unlock();
	take_effect(device);
	mutex_unlock(&skiff_faults_lock);
	if (err || old)
		free_rule(err ? rule : old);
	return err;
}

/* Removes the rule of one QP or, if @qpn is 0, all the rules of the device and its QPs. */
void skiff_faults_clear(struct skiff_device *device, u32 qpn)
{
	struct skiff_fault_rule *rule;

	mutex_lock(&skiff_faults_lock);
	while ((rule = skiff_faults_next(device, qpn)) && (!qpn || rule->qpn == qpn)) {
		hlist_del_rcu(&rule->node);
		take_effect(device);
		free_rule(rule);
	}
	mutex_unlock(&skiff_faults_lock);
}

/* Returns the QP's own rule if that affects this @kind, else the device's if that does, or NULL. */
struct skiff_fault_rule *skiff_faults_find(const struct skiff_nic *nic,
					   const struct skiff_path *path,
					   enum skiff_fault_kind kind)
{
	const struct skiff_device *device = container_of(nic, struct skiff_device, nic);
	struct skiff_fault_rule *rule, *found = NULL;

	skiff_assert_read_locked();
	hlist_for_each_entry_rcu(rule, &device->fault_rules, node) {
		if (rule->affects[kind] && rule->path == path)
			return rule;
		if (rule->affects[kind] && !rule->path)
			found = rule;
	}
	return found;
}

void skiff_faults_fail_request(struct skiff_link *link, struct skiff_request *request)
{
	struct skiff_fault_rule *rule;

	lockdep_assert_held(&link->requester_lock);
	rule = skiff_faults_find(link->nic, &link->path, SKIFF_FAULT_ON_REQUESTS);
	/* A user who asks for the Nth request does not count CM messages or flushed requests. */
	if (!rule || (!rule->path && skiff_qpn(&link->transport) == SKIFF_GSI_QPN) ||
	    skiff_state(&link->transport) >= IB_QPS_SQE)
		return;
	if (atomic64_inc_return(&rule->seen[SKIFF_FAULT_ON_REQUESTS]) != rule->failing_request)
		return;
	skiff_request_set_error(request, rule->status);
	skiff_stat_add(link->nic->stats, SKIFF_FAULT_FAILED_REQUESTS, 1);
}

/* Returns whether the QP is to answer RNR as if it had no receive. */
bool skiff_faults_deny_recv(struct skiff_link *link)
{
	struct skiff_fault_rule *rule =
		skiff_faults_find(link->nic, &link->path, SKIFF_FAULT_ON_RECVS);

	if (!rule || !skiff_is_reliable(&link->transport))
		return false;
	if (rule->rnr_count != SKIFF_FAULT_ALWAYS &&
	    atomic64_inc_return(&rule->seen[SKIFF_FAULT_ON_RECVS]) > rule->rnr_count)
		return false;
	skiff_stat_add(link->nic->stats, SKIFF_FAULT_RNR_NAKS, 1);
	return true;
}
