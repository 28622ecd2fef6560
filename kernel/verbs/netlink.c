// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The generic netlink family of <rdma/skiff_netlink.h>: who may see and change a device, and which
 * values are valid. It keeps no state, so requests run in parallel.
 */
#include <linux/cpumask.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <net/genetlink.h>
#include <rdma/ib_verbs.h>
#include <rdma/skiff_netlink.h>

#include "engine/device.h"
#include "verbs/netlink.h"
#include "verbs/netlink_fault.h"
#include "verbs/netlink_job.h"
#include "verbs/netlink_qp.h"
#include "verbs/settings.h"

#define HOST_SETTINGS (SKIFF_SET_CPUS | SKIFF_SET_IDLE | SKIFF_SET_GROUP)

static struct genl_family family;

/* Finding devices */

struct skiff_device *skiff_genl_get_next_device(const struct net *net, unsigned long *index)
{
	struct skiff_device *dev;

	for (; (dev = skiff_device_get_next(index)); ++*index) {
		if (rdma_dev_access_netns(&dev->ib, net))
			break;
		ib_device_put(&dev->ib);
	}
	return dev;
}

/* A rename frees the string behind dev_name(), but only overwrites ib.name. */
static void copy_name(struct skiff_device *dev, char name[IB_DEVICE_NAME_MAX])
{
	strscpy(name, dev->ib.name, IB_DEVICE_NAME_MAX);
}

static bool matches(struct skiff_device *dev, struct nlattr *index, struct nlattr *name)
{
	char own_name[IB_DEVICE_NAME_MAX];

	if (index && nla_get_u32(index) != dev->ib.index)
		return false;
	copy_name(dev, own_name);
	return !name || !nla_strcmp(name, own_name);
}

/* A hidden device gets the same answer as a missing one. */
struct skiff_device *skiff_genl_get_device(struct genl_info *info)
{
	struct nlattr *index = info->attrs[SKIFF_ATTR_DEVICE_INDEX];
	struct nlattr *name = info->attrs[SKIFF_ATTR_DEVICE_NAME];
	unsigned long next = index ? nla_get_u32(index) : 0;
	struct skiff_device *dev;

	if (!index && !name) {
		GENL_SET_ERR_MSG(info, "a device's name or index is needed");
		return ERR_PTR(-EINVAL);
	}
	for (; (dev = skiff_genl_get_next_device(genl_info_net(info), &next)); next++) {
		if (matches(dev, index, name))
			return dev;
		ib_device_put(&dev->ib);
		if (index)
			break;
	}
	NL_SET_ERR_MSG_ATTR(info->extack, name ?: index, "no such skiff device");
	return ERR_PTR(-ENODEV);
}

/* Replies */

/* Begins a message in answer to @request. Returns NULL if there is no room. */
void *skiff_genl_begin(struct sk_buff *skb, struct sk_buff *request_skb,
		       const struct nlmsghdr *request, int flags)
{
	return genlmsg_put(skb, NETLINK_CB(request_skb).portid, request->nlmsg_seq, &family, flags,
			   ((struct genlmsghdr *)nlmsg_data(request))->cmd);
}

int skiff_genl_put_device(struct sk_buff *skb, struct skiff_device *dev)
{
	char name[IB_DEVICE_NAME_MAX];

	copy_name(dev, name);
	if (nla_put_u32(skb, SKIFF_ATTR_DEVICE_INDEX, dev->ib.index))
		return -EMSGSIZE;
	return nla_put_string(skb, SKIFF_ATTR_DEVICE_NAME, name);
}

static int put_netdev(struct sk_buff *skb, struct skiff_device *dev, const struct net *net)
{
	struct net_device *netdev = skiff_device_get_netdev(dev);
	char name[IFNAMSIZ];
	int err = 0;

	if (netdev && net_eq(dev_net(netdev), net)) {
		strscpy(name, netdev->name, sizeof(name));
		if (nla_put_u32(skb, SKIFF_ATTR_NETDEV_INDEX, netdev->ifindex) ||
		    nla_put_string(skb, SKIFF_ATTR_NETDEV_NAME, name))
			err = -EMSGSIZE;
	}
	dev_put(netdev);
	return err;
}

int skiff_genl_put_cpus(struct sk_buff *skb, const struct cpumask *cpus)
{
	struct nlattr *attr;

	attr = nla_reserve(skb, SKIFF_ATTR_CPUS, BITS_TO_U32(nr_cpu_ids) * sizeof(u32));
	if (!attr)
		return -EMSGSIZE;
	bitmap_to_arr32(nla_data(attr), cpumask_bits(cpus), nr_cpu_ids);
	return 0;
}

static int put_settings(struct sk_buff *skb, struct skiff_device *dev)
{
	struct skiff_settings settings;
	cpumask_var_t cpus;
	int err = 0;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	skiff_settings_get(dev, &settings, cpus);
	if (nla_put_u8(skb, SKIFF_ATTR_DIRECT, settings.direct) ||
	    nla_put_u32(skb, SKIFF_ATTR_TRAINS, settings.trains) ||
	    nla_put_u8(skb, SKIFF_ATTR_ECN, settings.ecn) ||
	    nla_put_u32(skb, SKIFF_ATTR_GROUP, settings.group) ||
	    nla_put_u32(skb, SKIFF_ATTR_IDLE_US, settings.idle_us) ||
	    skiff_genl_put_cpus(skb, cpus))
		err = -EMSGSIZE;
	free_cpumask_var(cpus);
	return err;
}

static int put_counters(struct sk_buff *skb, struct skiff_device *dev)
{
	struct nlattr *nest;
	unsigned int i;

	for (i = 0; i < SKIFF_COUNTERS; i++) {
		nest = nla_nest_start(skb, SKIFF_ATTR_COUNTER);
		if (!nest || nla_put_string(skb, SKIFF_COUNTER_ATTR_NAME, skiff_counter_name(i)) ||
		    nla_put_u64_64bit(skb, SKIFF_COUNTER_ATTR_VALUE, skiff_counter_read(dev, i),
				      SKIFF_COUNTER_ATTR_PAD))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

/* Room for any one reply. The default is ample for all but the counters, which keep growing. */
static size_t reply_size(void)
{
	size_t size = nla_total_size(sizeof(u32)) + nla_total_size(IB_DEVICE_NAME_MAX);
	unsigned int i;

	for (i = 0; i < SKIFF_COUNTERS; i++)
		size += nla_total_size(nla_total_size(strlen(skiff_counter_name(i)) + 1) +
				       nla_total_size_64bit(sizeof(u64)));
	return max_t(size_t, size, GENLMSG_DEFAULT_SIZE);
}

/* Appends a whole message about @dev in answer to @request, or nothing. */
static int put_reply(struct sk_buff *skb, struct skiff_device *dev, struct sk_buff *request_skb,
		     const struct nlmsghdr *request, int flags)
{
	u8 command = ((struct genlmsghdr *)nlmsg_data(request))->cmd;
	void *header = skiff_genl_begin(skb, request_skb, request, flags);
	int err;

	if (!header)
		return -EMSGSIZE;
	err = skiff_genl_put_device(skb, dev);
	if (!err && command == SKIFF_CMD_DEVICE_GET)
		err = put_netdev(skb, dev, sock_net(request_skb->sk)) ?: put_settings(skb, dev);
	if (!err && command == SKIFF_CMD_STATS_GET)
		err = put_counters(skb, dev);
	return skiff_genl_end(skb, header, err);
}

static int get_one(struct sk_buff *skb, struct genl_info *info)
{
	struct skiff_device *dev = skiff_genl_get_device(info);
	struct sk_buff *reply;
	int err;

	if (IS_ERR(dev))
		return PTR_ERR(dev);
	reply = genlmsg_new(reply_size(), GFP_KERNEL);
	err = reply ? put_reply(reply, dev, skb, info->nlhdr, 0) : -ENOMEM;
	ib_device_put(&dev->ib);
	if (err) {
		nlmsg_free(reply);
		return err;
	}
	return genlmsg_reply(reply, info);
}

static int start_dump(struct netlink_callback *cb)
{
	/* Refused, not ignored, so that attributes can become filters one day. */
	if (nlmsg_attrlen(cb->nlh, GENL_HDRLEN)) {
		NL_SET_ERR_MSG(cb->extack, "a dump takes no attributes");
		return -EINVAL;
	}
	/* The path is that of a job's cgroup. */
	cb->min_dump_alloc = nlmsg_total_size(genlmsg_total_size(reply_size() + PATH_MAX));
	return 0;
}

/* Only an index is kept between batches, so a slow reader delays no device's removal. */
static int dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	unsigned long index = cb->args[0];
	struct skiff_device *dev;
	int err = 0;

	for (; (dev = skiff_genl_get_next_device(sock_net(cb->skb->sk), &index)); index++) {
		err = put_reply(skb, dev, cb->skb, cb->nlh, NLM_F_MULTI);
		ib_device_put(&dev->ib);
		if (err)
			break;
		cb->args[0] = index + 1;
	}
	return skiff_genl_dump_result(skb, err);
}

/* Changes */

static unsigned int named_settings(struct nlattr **attrs)
{
	return (attrs[SKIFF_ATTR_DIRECT] ? SKIFF_SET_DIRECT : 0) |
	       (attrs[SKIFF_ATTR_TRAINS] ? SKIFF_SET_TRAINS : 0) |
	       (attrs[SKIFF_ATTR_IDLE_US] ? SKIFF_SET_IDLE : 0) |
	       (attrs[SKIFF_ATTR_ECN] ? SKIFF_SET_ECN : 0) |
	       (attrs[SKIFF_ATTR_GROUP] ? SKIFF_SET_GROUP : 0) |
	       (attrs[SKIFF_ATTR_CPUS] ? SKIFF_SET_CPUS : 0);
}

static bool administers(struct sk_buff *skb, struct net_device *netdev)
{
	struct net *net;
	bool allowed;

	/* The netdev may be leaving a namespace that is about to be freed. */
	rcu_read_lock();
	net = maybe_get_net(dev_net(netdev));
	rcu_read_unlock();
	if (!net)
		return false;
	allowed = netlink_ns_capable(skb, net->user_ns, CAP_NET_ADMIN);
	put_net(net);
	return allowed;
}

static int check_privilege(struct sk_buff *skb, struct genl_info *info, struct skiff_device *dev,
			   unsigned int which)
{
	struct net_device *netdev;
	bool allowed;

	/* These spend the host's CPUs, outside any container's limits, or pass its firewalls. */
	if (which & HOST_SETTINGS && !netlink_capable(skb, CAP_NET_ADMIN)) {
		GENL_SET_ERR_MSG(info, "cpus, idle and group need CAP_NET_ADMIN on the host");
		return -EPERM;
	}
	netdev = skiff_device_get_netdev(dev);
	if (!netdev) {
		GENL_SET_ERR_MSG(info, "the device has lost its netdev");
		return -ENODEV;
	}
	allowed = administers(skb, netdev);
	dev_put(netdev);
	if (!allowed) {
		GENL_SET_ERR_MSG(info, "changes need CAP_NET_ADMIN over the netdev's namespace");
		return -EPERM;
	}
	return 0;
}

int skiff_genl_parse_cpus(struct genl_info *info, struct cpumask *cpus)
{
	const struct nlattr *attr = info->attrs[SKIFF_ATTR_CPUS];
	const u32 *words = nla_data(attr);
	unsigned int cpu;

	if (nla_len(attr) % sizeof(u32)) {
		NL_SET_ERR_MSG_ATTR(info->extack, attr, "cpus is not made of 32-bit words");
		return -EINVAL;
	}
	for (cpu = 0; cpu < nla_len(attr) * BITS_PER_BYTE; cpu++) {
		if (!(words[cpu / 32] & BIT(cpu % 32)))
			continue;
		if (cpu >= nr_cpu_ids || !cpu_online(cpu)) {
			skiff_genl_explain(info, SKIFF_ATTR_CPUS, "CPU is not online", cpu);
			return -EINVAL;
		}
		cpumask_set_cpu(cpu, cpus);
	}
	return 0;
}

/*
 * The policy does not check these ranges: its message would name no value, and the core warns when
 * it has to describe an integer attribute that has a validation function.
 */
static int parse_settings(struct genl_info *info, struct skiff_settings *settings,
			  struct cpumask *cpus)
{
	struct nlattr **attrs = info->attrs;
	u32 direct = attrs[SKIFF_ATTR_DIRECT] ? nla_get_u8(attrs[SKIFF_ATTR_DIRECT]) : 0;
	u32 ecn = attrs[SKIFF_ATTR_ECN] ? nla_get_u8(attrs[SKIFF_ATTR_ECN]) : 0;
	u32 trains = attrs[SKIFF_ATTR_TRAINS] ? nla_get_u32(attrs[SKIFF_ATTR_TRAINS]) : 0;
	u32 idle = attrs[SKIFF_ATTR_IDLE_US] ? nla_get_u32(attrs[SKIFF_ATTR_IDLE_US]) : 0;

	if (direct > 1) {
		skiff_genl_explain(info, SKIFF_ATTR_DIRECT, "direct is neither 0 nor 1", direct);
		return -ERANGE;
	}
	if (ecn > 1) {
		skiff_genl_explain(info, SKIFF_ATTR_ECN, "ecn is neither 0 nor 1", ecn);
		return -ERANGE;
	}
	if (trains > SKIFF_TRAINS_AUTO) {
		skiff_genl_explain(info, SKIFF_ATTR_TRAINS, "trains has no such mode", trains);
		return -ERANGE;
	}
	if (idle > SKIFF_IDLE_MAX_US) {
		skiff_genl_explain(info, SKIFF_ATTR_IDLE_US,
				   "idle is above " __stringify(SKIFF_IDLE_MAX_US) " us", idle);
		return -ERANGE;
	}
	*settings = (struct skiff_settings){
		.direct = direct,
		.ecn = ecn,
		.trains = trains,
		.idle_us = idle,
	};
	if (attrs[SKIFF_ATTR_GROUP])
		settings->group = nla_get_u32(attrs[SKIFF_ATTR_GROUP]);
	return attrs[SKIFF_ATTR_CPUS] ? skiff_genl_parse_cpus(info, cpus) : 0;
}

static int apply(struct genl_info *info, struct skiff_device *dev, unsigned int which)
{
	struct skiff_settings settings;
	cpumask_var_t cpus;
	int err;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	err = parse_settings(info, &settings, cpus);
	if (!err)
		err = skiff_settings_set(dev, which, &settings, cpus);
	free_cpumask_var(cpus);
	return err;
}

static int set(struct sk_buff *skb, struct genl_info *info)
{
	unsigned int which = named_settings(info->attrs);
	struct skiff_device *dev;
	int err;

	if (!which) {
		GENL_SET_ERR_MSG(info, "a setting is needed");
		return -EINVAL;
	}
	dev = skiff_genl_get_device(info);
	if (IS_ERR(dev))
		return PTR_ERR(dev);
	err = check_privilege(skb, info, dev, which) ?: apply(info, dev, which);
	ib_device_put(&dev->ib);
	return err;
}

/* The family */

static const struct nla_policy get_policy[] = {
	SKIFF_DEVICE_POLICY,
};

static const struct nla_policy set_policy[] = {
	SKIFF_DEVICE_POLICY,
	[SKIFF_ATTR_DIRECT] = { .type = NLA_U8 },
	[SKIFF_ATTR_TRAINS] = { .type = NLA_U32 },
	[SKIFF_ATTR_IDLE_US] = { .type = NLA_U32 },
	[SKIFF_ATTR_CPUS] = { .type = NLA_BINARY },
	[SKIFF_ATTR_GROUP] = { .type = NLA_U32 },
	[SKIFF_ATTR_ECN] = { .type = NLA_U8 },
};

#define COMMAND(name, rules) \
	.cmd = SKIFF_CMD_##name, .policy = rules, .maxattr = ARRAY_SIZE(rules) - 1

/* Commands check privileges themselves: the namespace that counts is mostly the netdev's. */
static const struct genl_ops operations[] = {
	{ COMMAND(DEVICE_GET, get_policy), .doit = get_one, .start = start_dump, .dumpit = dump },
	{ COMMAND(DEVICE_SET, set_policy), .doit = set },
	{ COMMAND(STATS_GET, get_policy), .doit = get_one, .start = start_dump, .dumpit = dump },
	{ COMMAND(JOB_ADD, skiff_job_add_policy), .doit = skiff_genl_job_add },
	{ COMMAND(JOB_DEL, skiff_job_key_policy), .doit = skiff_genl_job_del },
	{ COMMAND(JOB_GET, get_policy), .start = start_dump, .dumpit = skiff_genl_job_dump },
	{ COMMAND(FAULT_SET, skiff_fault_set_policy), .doit = skiff_genl_fault_set },
	{ COMMAND(FAULT_CLEAR, skiff_fault_clear_policy), .doit = skiff_genl_fault_clear },
	{ COMMAND(FAULT_GET, get_policy), .start = start_dump, .dumpit = skiff_genl_fault_dump },
	{ COMMAND(QP_GET, skiff_qp_policy), .dumpit = skiff_qp_dump },
};

static struct genl_family family __ro_after_init = {
	.name = SKIFF_GENL_NAME,
	.version = SKIFF_GENL_VERSION,
	.netnsok = true,
	.parallel_ops = true,
	.ops = operations,
	.n_ops = ARRAY_SIZE(operations),
	.module = THIS_MODULE,
};

int skiff_netlink_init(void)
{
	return genl_register_family(&family);
}

void skiff_netlink_exit(void)
{
	genl_unregister_family(&family);
}
