// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The generic netlink family of <rdma/skiff_netlink.h>: who may see and change a device, and which
 * values are valid. It keeps no state, so requests run in parallel.
 */
#include <linux/cpu.h>
#include <linux/module.h>

#include "admin/netlink.h"
#include "sched/sched.h"

static struct genl_family family;

/* Finding devices */

/* Returns the first device from @index on that is visible in @net, with a reference. */
static struct skiff_device *get_next_device(const struct net *net, unsigned long *index)
{
	struct skiff_device *dev;

	for (; (dev = skiff_device_get_next(index)); ++*index) {
		if (rdma_dev_access_netns(&dev->ib, net))
			break;
		ib_device_put(&dev->ib);
	}
	return dev;
}

/* A device that is hidden from the caller's namespace gets the same answer as a missing one. */
struct skiff_device *skiff_genl_get_device(struct genl_info *info)
{
	struct nlattr *index = info->attrs[SKIFF_ATTR_DEVICE_INDEX];
	struct nlattr *name = info->attrs[SKIFF_ATTR_DEVICE_NAME];
	unsigned long next = 0;
	struct skiff_device *dev;

	if (!index && !name) {
		GENL_SET_ERR_MSG(info, "a device's name or index is needed");
		return ERR_PTR(-EINVAL);
	}
	for (; (dev = get_next_device(genl_info_net(info), &next)); next++) {
		if ((!index || nla_get_u32(index) == dev->ib.index) &&
		    (!name || !nla_strcmp(name, dev->ib.name)))
			return dev;
		ib_device_put(&dev->ib);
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

	/* A rename may be overwriting ib.name, but it would free the string of dev_name(). */
	strscpy(name, dev->ib.name, sizeof(name));
	if (nla_put_u32(skb, SKIFF_ATTR_DEVICE_INDEX, dev->ib.index))
		return -EMSGSIZE;
	return nla_put_string(skb, SKIFF_ATTR_DEVICE_NAME, name);
}

static int put_netdev(struct sk_buff *skb, const struct net_device *netdev, const struct net *net)
{
	char name[IFNAMSIZ];

	if (!net_eq(dev_net(netdev), net))
		return 0;
	strscpy(name, netdev->name, sizeof(name));
	return nla_put_u32(skb, SKIFF_ATTR_NETDEV_INDEX, netdev->ifindex) ?:
		       nla_put_string(skb, SKIFF_ATTR_NETDEV_NAME, name);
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
	bool full;

	mutex_lock(&dev->lock);
	full = nla_put_u8(skb, SKIFF_ATTR_DIRECT, dev->nic.direct) ||
	       nla_put_u32(skb, SKIFF_ATTR_TRAINS, dev->nic.trains) ||
	       nla_put_u8(skb, SKIFF_ATTR_NATIVE, !!dev->nic.features) ||
	       nla_put_u32(skb, SKIFF_ATTR_INTEGRITY, dev->nic.integrity) ||
	       nla_put_u8(skb, SKIFF_ATTR_ECN, dev->nic.ecn) ||
	       nla_put_u32(skb, SKIFF_ATTR_IDLE_US, dev->idle_us) ||
	       skiff_genl_put_cpus(skb, dev->cpus);
	mutex_unlock(&dev->lock);
	return full ? -EMSGSIZE : nla_put_u32(skb, SKIFF_ATTR_GROUP, skiff_nic_group(&dev->nic));
}

static int put_stats(struct sk_buff *skb, struct skiff_device *dev)
{
	for (unsigned int i = 0; i < SKIFF_STATS; i++) {
		struct nlattr *nest = nla_nest_start(skb, SKIFF_ATTR_COUNTER);

		if (!nest || nla_put_string(skb, SKIFF_COUNTER_ATTR_NAME, skiff_stat_name(i)) ||
		    nla_put_u64_64bit(skb, SKIFF_COUNTER_ATTR_VALUE,
				      skiff_stat_read(dev->nic.stats, i), SKIFF_COUNTER_ATTR_PAD))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

/* Room for any one reply. The default is ample for all but the list of statistics. */
static size_t reply_size(void)
{
	size_t size = nla_total_size(sizeof(u32)) + nla_total_size(IB_DEVICE_NAME_MAX);

	for (unsigned int i = 0; i < SKIFF_STATS; i++)
		size += nla_total_size(nla_total_size(strlen(skiff_stat_name(i)) + 1) +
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
		err = put_netdev(skb, dev->nic.netdev, sock_net(request_skb->sk)) ?:
			      put_settings(skb, dev);
	if (!err && command == SKIFF_CMD_STATS_GET)
		err = put_stats(skb, dev);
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
	/* Attributes are refused and not ignored, so that they can become filters later. */
	if (nlmsg_attrlen(cb->nlh, GENL_HDRLEN)) {
		NL_SET_ERR_MSG(cb->extack, "a dump takes no attributes");
		return -EINVAL;
	}
	/* A job's message also holds the path of its cgroup. */
	cb->min_dump_alloc = nlmsg_total_size(genlmsg_total_size(reply_size() + PATH_MAX));
	return 0;
}

/*
 * Calls @dump for each device that the reader may see. @dump keeps its place within a device in
 * @position, which starts at 0, and returns -EMSGSIZE when the batch is full. No reference is kept
 * between batches, so a slow reader cannot delay the removal of a device.
 */
int skiff_genl_dump_devices(struct sk_buff *skb, struct netlink_callback *cb,
			    int (*dump)(struct sk_buff *, struct netlink_callback *,
					struct skiff_device *, long *position))
{
	unsigned long index = cb->args[0];
	struct skiff_device *dev;
	int err = 0;

	for (; !err && (dev = get_next_device(sock_net(cb->skb->sk), &index)); index++) {
		/* The device that the last batch stopped in may have gone since. */
		long position = index == cb->args[0] ? cb->args[1] : 0;

		err = dump(skb, cb, dev, &position);
		ib_device_put(&dev->ib);
		cb->args[0] = index + !err;
		cb->args[1] = err ? position : 0;
	}
	return skiff_genl_dump_result(skb, err);
}

struct skiff_reader skiff_genl_reader(struct netlink_callback *cb)
{
	return (struct skiff_reader){
		.net = sock_net(cb->skb->sk),
		.user_ns = sk_user_ns(NETLINK_CB(cb->skb).sk),
		.uid = NETLINK_CREDS(cb->skb)->uid,
		.host_admin = netlink_capable(cb->skb, CAP_NET_ADMIN),
		.net_admin = netlink_net_capable(cb->skb, CAP_NET_ADMIN),
	};
}

static int dump_device(struct sk_buff *skb, struct netlink_callback *cb, struct skiff_device *dev,
		       long *position)
{
	return put_reply(skb, dev, cb->skb, cb->nlh, NLM_F_MULTI);
}

static int dump_all(struct sk_buff *skb, struct netlink_callback *cb)
{
	return skiff_genl_dump_devices(skb, cb, dump_device);
}

/* Changes */

/* Whether the sender of @skb has CAP_NET_ADMIN over the network namespace of @netdev. */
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

static int check_privilege(struct sk_buff *skb, struct genl_info *info, struct skiff_device *dev)
{
	struct nlattr **attrs = info->attrs;

	/*
	 * These settings use the host's CPUs outside any container's limits, or let traffic bypass
	 * its firewalls.
	 */
	if ((attrs[SKIFF_ATTR_CPUS] || attrs[SKIFF_ATTR_IDLE_US] || attrs[SKIFF_ATTR_GROUP]) &&
	    !netlink_capable(skb, CAP_NET_ADMIN))
		GENL_SET_ERR_MSG(info, "cpus, idle and group need CAP_NET_ADMIN on the host");
	else if (!administers(skb, dev->nic.netdev))
		GENL_SET_ERR_MSG(info, "changes need CAP_NET_ADMIN over the netdev's namespace");
	else
		return 0;
	return -EPERM;
}

/* Adds the CPUs of the request's SKIFF_ATTR_CPUS, which must be present, to @cpus. */
int skiff_genl_parse_cpus(struct genl_info *info, struct cpumask *cpus)
{
	const struct nlattr *attr = info->attrs[SKIFF_ATTR_CPUS];
	const u32 *words = nla_data(attr);

	if (nla_len(attr) % sizeof(u32)) {
		NL_SET_ERR_MSG_ATTR(info->extack, attr, "cpus is not made of 32-bit words");
		return -EINVAL;
	}
	for (unsigned int cpu = 0; cpu < nla_len(attr) * BITS_PER_BYTE; cpu++) {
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

/* The value of the integer attribute @type, or @otherwise if the request has none. */
static u32 value_or(struct genl_info *info, int type, u32 otherwise)
{
	const struct nlattr *attr = info->attrs[type];

	if (!attr)
		return otherwise;
	return nla_len(attr) == sizeof(u8) ? nla_get_u8(attr) : nla_get_u32(attr);
}

/*
 * The policy does not check these ranges: its message would name no value, and the core warns when
 * it has to describe an integer attribute that has a validation function.
 */
static int check_ranges(struct genl_info *info)
{
	u32 direct = value_or(info, SKIFF_ATTR_DIRECT, 0), ecn = value_or(info, SKIFF_ATTR_ECN, 0);
	u32 trains = value_or(info, SKIFF_ATTR_TRAINS, 0);
	u32 native = value_or(info, SKIFF_ATTR_NATIVE, 0);
	u32 integrity = value_or(info, SKIFF_ATTR_INTEGRITY, 0);
	u32 idle = value_or(info, SKIFF_ATTR_IDLE_US, 0);

	if (direct > 1)
		skiff_genl_explain(info, SKIFF_ATTR_DIRECT, "direct is neither 0 nor 1", direct);
	else if (ecn > 1)
		skiff_genl_explain(info, SKIFF_ATTR_ECN, "ecn is neither 0 nor 1", ecn);
	else if (native > 1)
		skiff_genl_explain(info, SKIFF_ATTR_NATIVE, "native is neither 0 nor 1", native);
	else if (integrity > SKIFF_INTEGRITY_CHECKSUM)
		skiff_genl_explain(info, SKIFF_ATTR_INTEGRITY, "integrity has no such mode",
				   integrity);
	else if (trains > SKIFF_TRAINS_AUTO)
		skiff_genl_explain(info, SKIFF_ATTR_TRAINS, "trains has no such mode", trains);
	else if (idle > SKIFF_IDLE_MAX_US)
		skiff_genl_explain(info, SKIFF_ATTR_IDLE_US,
				   "idle is above " __stringify(SKIFF_IDLE_MAX_US) " us", idle);
	else
		return 0;
	return -ERANGE;
}

/* Applies the settings that the request has, all or none. */
static int apply(struct genl_info *info, struct skiff_device *dev)
{
	struct skiff_nic *nic = &dev->nic;
	cpumask_var_t cpus;
	int err = 0;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	cpus_read_lock();
	mutex_lock(&dev->lock);
	if (info->attrs[SKIFF_ATTR_CPUS])
		err = skiff_genl_parse_cpus(info, cpus) ?: skiff_threads_set_cpus(dev, cpus);
	if (!err) {
		WRITE_ONCE(nic->direct, value_or(info, SKIFF_ATTR_DIRECT, nic->direct));
		WRITE_ONCE(nic->ecn, value_or(info, SKIFF_ATTR_ECN, nic->ecn));
		WRITE_ONCE(nic->trains, value_or(info, SKIFF_ATTR_TRAINS, nic->trains));
		skiff_nic_set_format(nic, value_or(info, SKIFF_ATTR_NATIVE, nic->features),
				     value_or(info, SKIFF_ATTR_INTEGRITY, nic->integrity));
		WRITE_ONCE(dev->idle_us, value_or(info, SKIFF_ATTR_IDLE_US, dev->idle_us));
	}
	mutex_unlock(&dev->lock);
	cpus_read_unlock();
	free_cpumask_var(cpus);

	if (!err && info->attrs[SKIFF_ATTR_DIRECT])
		skiff_addresses_changed();
	if (!err && info->attrs[SKIFF_ATTR_GROUP])
		skiff_nic_set_group(nic, value_or(info, SKIFF_ATTR_GROUP, 0));
	return err;
}

static int set(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr **attrs = info->attrs;
	struct skiff_device *dev;
	int err;

	if (!attrs[SKIFF_ATTR_DIRECT] && !attrs[SKIFF_ATTR_TRAINS] && !attrs[SKIFF_ATTR_IDLE_US] &&
	    !attrs[SKIFF_ATTR_ECN] && !attrs[SKIFF_ATTR_GROUP] && !attrs[SKIFF_ATTR_CPUS] &&
	    !attrs[SKIFF_ATTR_NATIVE] && !attrs[SKIFF_ATTR_INTEGRITY]) {
		GENL_SET_ERR_MSG(info, "a setting is needed");
		return -EINVAL;
	}
	dev = skiff_genl_get_device(info);
	if (IS_ERR(dev))
		return PTR_ERR(dev);
	err = check_privilege(skb, info, dev) ?: check_ranges(info) ?: apply(info, dev);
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
	[SKIFF_ATTR_NATIVE] = { .type = NLA_U8 },
	[SKIFF_ATTR_INTEGRITY] = { .type = NLA_U32 },
};

/*
 * Commands check privileges themselves, because the namespace that matters is usually the netdev's
 * and not the caller's.
 */
static struct genl_ops operations[SKIFF_CMD_MAX] __ro_after_init;

static struct genl_family family __ro_after_init = {
	.name = SKIFF_GENL_NAME,
	.version = SKIFF_GENL_VERSION,
	.netnsok = true,
	.parallel_ops = true,
	.ops = operations,
	.module = THIS_MODULE,
};

void skiff_genl_add(enum skiff_command command, const struct nla_policy *policy, u32 entries,
		    int (*doit)(struct sk_buff *, struct genl_info *),
		    int (*dumpit)(struct sk_buff *, struct netlink_callback *))
{
	operations[family.n_ops++] = (struct genl_ops){
		.cmd = command,
		.policy = policy ?: get_policy,
		.maxattr = (policy ? entries : ARRAY_SIZE(get_policy)) - 1,
		.doit = doit,
		.start = policy ? NULL : start_dump,
		.dumpit = dumpit,
	};
}

int skiff_netlink_init(void)
{
	skiff_genl_add(SKIFF_CMD_DEVICE_GET, NULL, 0, get_one, dump_all);
	skiff_genl_add(SKIFF_CMD_DEVICE_SET, set_policy, ARRAY_SIZE(set_policy), set, NULL);
	skiff_genl_add(SKIFF_CMD_STATS_GET, NULL, 0, get_one, dump_all);
	skiff_genl_add_qp_command();
	skiff_genl_add_failure_command();
	skiff_genl_add_capture_command();
	return genl_register_family(&family);
}

void skiff_netlink_exit(void)
{
	genl_unregister_family(&family);
}
