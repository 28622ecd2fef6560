// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "engine/inject.h"
#include "verbs/netlink_fault.h"
#include "verbs/verbs.h"

const struct nla_policy skiff_fault_set_policy[] = {
	SKIFF_DEVICE_POLICY,
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_LOSS] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_CORRUPTION] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_DELAY_US] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_DELAY_CHANCE] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_SEED] = { .type = NLA_U64 },
	[SKIFF_ATTR_FAULT_REQUEST] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_STATUS] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_RNR] = { .type = NLA_U32 },
	[SKIFF_ATTR_FAULT_PORT_DOWN] = { .type = NLA_FLAG },
};

const struct nla_policy skiff_fault_clear_policy[] = {
	SKIFF_DEVICE_POLICY,
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
};

#define NUMBER(type, member, least, most)                                             \
	{                                                                             \
		SKIFF_ATTR_##type, offsetof(struct skiff_faults, member), least, most \
	}

/* The attributes that are 32-bit numbers. */
static const struct number {
	u16 type;
	u16 offset;
	u32 least;
	u32 most;
} numbers[] = {
	NUMBER(QPN, qpn, 1, SKIFF_QPN_MASK),
	NUMBER(FAULT_LOSS, loss, 0, SKIFF_FAULT_CERTAIN),
	NUMBER(FAULT_CORRUPTION, corruption, 0, SKIFF_FAULT_CERTAIN),
	NUMBER(FAULT_DELAY_US, delay_us, 0, SKIFF_FAULT_DELAY_MAX_US),
	NUMBER(FAULT_DELAY_CHANCE, delay_chance, 1, SKIFF_FAULT_CERTAIN),
	NUMBER(FAULT_REQUEST, failing_request, 1, U32_MAX),
	NUMBER(FAULT_STATUS, status, IB_WC_LOC_LEN_ERR, IB_WC_GENERAL_ERR),
	NUMBER(FAULT_RNR, rnr_count, 0, U32_MAX),
};

static u32 *place_of(struct skiff_faults *faults, const struct number *number)
{
	return (void *)faults + number->offset;
}

/* Changes */

static int parse_number(struct genl_info *info, const struct number *number,
			struct skiff_faults *faults)
{
	u32 value;

	if (!info->attrs[number->type])
		return 0;
	value = nla_get_u32(info->attrs[number->type]);
	if (value < number->least || value > number->most) {
		skiff_genl_explain(info, number->type, "a value is out of range", value);
		return -ERANGE;
	}
	*place_of(faults, number) = value;
	return 0;
}

static int check_consistency(struct genl_info *info, const struct skiff_faults *faults)
{
	if (faults->port_down && faults->qpn)
		GENL_SET_ERR_MSG(info, "the port is the device's, and not one QP's");
	else if (faults->status && !faults->failing_request)
		GENL_SET_ERR_MSG(info, "a status needs a request to fail");
	else if (faults->delay_chance && !faults->delay_us)
		GENL_SET_ERR_MSG(info, "a chance of delay needs a delay");
	else
		return 0;
	return -EINVAL;
}

static int parse_faults(struct genl_info *info, struct skiff_faults *faults)
{
	struct nlattr **attrs = info->attrs;

	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++)
		if (parse_number(info, &numbers[i], faults))
			return -ERANGE;
	if (attrs[SKIFF_ATTR_FAULT_SEED])
		faults->seed = nla_get_u64(attrs[SKIFF_ATTR_FAULT_SEED]);
	faults->port_down = nla_get_flag(attrs[SKIFF_ATTR_FAULT_PORT_DOWN]);

	if (faults->failing_request && !faults->status)
		faults->status = IB_WC_GENERAL_ERR;
	if (faults->delay_us && !faults->delay_chance)
		faults->delay_chance = SKIFF_FAULT_CERTAIN;
	return check_consistency(info, faults);
}

/* Faults hold the host's memory, and slow its other devices a little. */
static struct skiff_device *get_as_admin(struct sk_buff *skb, struct genl_info *info)
{
	if (netlink_capable(skb, CAP_NET_ADMIN))
		return skiff_genl_get_device(info);
	GENL_SET_ERR_MSG(info, "faults need CAP_NET_ADMIN on the host");
	return ERR_PTR(-EPERM);
}

static void update_port(struct skiff_device *dev)
{
	rtnl_lock();
	skiff_port_follow_netdev(dev, true);
	rtnl_unlock();
}

int skiff_genl_fault_set(struct sk_buff *skb, struct genl_info *info)
{
	struct skiff_device *dev = get_as_admin(skb, info);
	struct skiff_faults faults = {};
	int err;

	if (IS_ERR(dev))
		return PTR_ERR(dev);
	err = parse_faults(info, &faults) ?: skiff_faults_set(dev, &faults);
	if (!err)
		update_port(dev);
	ib_device_put(&dev->ib);

	if (err == -ENOENT)
		skiff_genl_explain(info, SKIFF_ATTR_QPN, "no such QP", faults.qpn);
	else if (err == -EOPNOTSUPP)
		GENL_SET_ERR_MSG(info, "only an RC QP can answer RNR");
	else if (err == -ENOSPC)
		GENL_SET_ERR_MSG(info, __stringify(SKIFF_FAULT_QPS_MAX) " QPs have faults already");
	return err;
}

int skiff_genl_fault_clear(struct sk_buff *skb, struct genl_info *info)
{
	struct skiff_device *dev = get_as_admin(skb, info);
	struct skiff_faults faults = {};
	int err;

	if (IS_ERR(dev))
		return PTR_ERR(dev);
	/* The first is the QP's number. */
	err = parse_number(info, &numbers[0], &faults);
	if (!err) {
		skiff_faults_clear(dev, faults.qpn);
		update_port(dev);
	}
	ib_device_put(&dev->ib);
	return err;
}

/* Replies */

static int put_faults(struct sk_buff *skb, struct skiff_device *dev, struct skiff_faults *faults)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++) {
		u32 value = *place_of(faults, &numbers[i]);

		if (value && nla_put_u32(skb, numbers[i].type, value))
			return -EMSGSIZE;
	}
	if ((faults->seed &&
	     nla_put_u64_64bit(skb, SKIFF_ATTR_FAULT_SEED, faults->seed, SKIFF_ATTR_PAD)) ||
	    (faults->port_down && nla_put_flag(skb, SKIFF_ATTR_FAULT_PORT_DOWN)))
		return -EMSGSIZE;
	return skiff_genl_put_device(skb, dev);
}

static int dump_device(struct sk_buff *skb, struct netlink_callback *cb, struct skiff_device *dev)
{
	struct skiff_faults faults;

	/* A device that has gone since the last batch must not pass its place on to the next. */
	if (cb->args[0] != dev->ib.index)
		cb->args[1] = 0;
	cb->args[0] = dev->ib.index;
	while (skiff_faults_read_next(dev, cb->args[1], &faults)) {
		void *header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);

		if (!header || skiff_genl_end(skb, header, put_faults(skb, dev, &faults)))
			return -EMSGSIZE;
		cb->args[1] = faults.qpn + 1;
	}
	return 0;
}

int skiff_genl_fault_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	unsigned long index = cb->args[0];
	struct skiff_device *dev;
	int err = 0;

	for (; !err && (dev = skiff_genl_get_next_device(sock_net(cb->skb->sk), &index)); index++) {
		err = dump_device(skb, cb, dev);
		ib_device_put(&dev->ib);
	}
	return skiff_genl_dump_result(skb, err);
}
