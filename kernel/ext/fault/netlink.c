// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The netlink commands that set, clear and list injected faults. */
#include "ext/fault/fault.h"

static const struct nla_policy set_policy[] = {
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

static const struct nla_policy clear_policy[] = {
	SKIFF_DEVICE_POLICY,
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
};

#define NUMBER(type, member, least, most)                                                 \
	{                                                                                 \
		SKIFF_ATTR_##type, offsetof(struct skiff_fault_rule, member), least, most \
	}

/*
 * The attributes that are 32-bit numbers, with their places in a rule and their ranges. The QP
 * number must come first, for clear().
 */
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

static u32 *place_of(struct skiff_fault_rule *rule, const struct number *number)
{
	return (void *)rule + number->offset;
}

/* Changes */

/* Leaves @value as it is if the request does not have the attribute. */
static int parse_number(struct genl_info *info, const struct number *number, u32 *value)
{
	if (!info->attrs[number->type])
		return 0;
	*value = nla_get_u32(info->attrs[number->type]);
	if (*value >= number->least && *value <= number->most)
		return 0;
	skiff_genl_explain(info, number->type, "a value is out of range", *value);
	return -ERANGE;
}

static int parse_rule(struct genl_info *info, struct skiff_fault_rule *rule)
{
	struct nlattr **attrs = info->attrs;

	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++)
		if (parse_number(info, &numbers[i], place_of(rule, &numbers[i])))
			return -ERANGE;
	if (attrs[SKIFF_ATTR_FAULT_SEED])
		rule->seed = nla_get_u64(attrs[SKIFF_ATTR_FAULT_SEED]);
	rule->port_down = nla_get_flag(attrs[SKIFF_ATTR_FAULT_PORT_DOWN]);

	if (rule->failing_request && !rule->status)
		rule->status = IB_WC_GENERAL_ERR;
	if (rule->delay_us && !rule->delay_chance)
		rule->delay_chance = SKIFF_FAULT_CERTAIN;

	if (rule->port_down && rule->qpn)
		GENL_SET_ERR_MSG(info, "the port is the device's, and not one QP's");
	else if (rule->status && !rule->failing_request)
		GENL_SET_ERR_MSG(info, "a status needs a request to fail");
	else if (rule->delay_chance && !rule->delay_us)
		GENL_SET_ERR_MSG(info, "a chance of delay needs a delay");
	else
		return 0;
	return -EINVAL;
}

static int set(struct genl_info *info, struct skiff_device *dev)
{
	struct skiff_fault_rule *rule = kzalloc(sizeof(*rule), GFP_KERNEL);
	int err = rule ? parse_rule(info, rule) : -ENOMEM;

	if (err) {
		kfree(rule);
		return err;
	}
	err = skiff_faults_set(dev, rule);
	if (err == -ENOENT)
		skiff_genl_explain(info, SKIFF_ATTR_QPN, "no such QP",
				   nla_get_u32(info->attrs[SKIFF_ATTR_QPN]));
	else if (err == -EOPNOTSUPP)
		GENL_SET_ERR_MSG(info, "only an RC QP can answer RNR");
	else if (err == -ENOSPC)
		GENL_SET_ERR_MSG(info, __stringify(SKIFF_FAULT_QPS_MAX) " QPs have faults already");
	return err;
}

static int clear(struct genl_info *info, struct skiff_device *dev)
{
	u32 qpn = 0;
	int err = parse_number(info, &numbers[0], &qpn);

	if (!err)
		skiff_faults_clear(dev, qpn);
	return err;
}

static int change(struct sk_buff *skb, struct genl_info *info)
{
	struct skiff_device *dev;
	int err;

	/* Delayed packets use the host's memory, and the hooks slow its other devices a little. */
	if (!netlink_capable(skb, CAP_NET_ADMIN)) {
		GENL_SET_ERR_MSG(info, "faults need CAP_NET_ADMIN on the host");
		return -EPERM;
	}
	dev = skiff_genl_get_device(info);
	if (IS_ERR(dev))
		return PTR_ERR(dev);
	err = info->genlhdr->cmd == SKIFF_CMD_FAULT_SET ? set(info, dev) : clear(info, dev);
	if (!err)
		skiff_port_update(dev, true);
	ib_device_put(&dev->ib);
	return err;
}

/* Replies */

static int put_rule(struct sk_buff *skb, struct skiff_device *dev, struct skiff_fault_rule *rule)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++) {
		u32 value = *place_of(rule, &numbers[i]);

		if (value && nla_put_u32(skb, numbers[i].type, value))
			return -EMSGSIZE;
	}
	if ((rule->seed &&
	     nla_put_u64_64bit(skb, SKIFF_ATTR_FAULT_SEED, rule->seed, SKIFF_ATTR_PAD)) ||
	    (rule->port_down && nla_put_flag(skb, SKIFF_ATTR_FAULT_PORT_DOWN)))
		return -EMSGSIZE;
	return skiff_genl_put_device(skb, dev);
}

static int dump_device(struct sk_buff *skb, struct netlink_callback *cb, struct skiff_device *dev,
		       long *next_qpn)
{
	struct skiff_fault_rule *rule;
	void *header;

	mutex_lock(&skiff_faults_lock);
	while ((rule = skiff_faults_next(dev, *next_qpn))) {
		header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);
		if (!header || skiff_genl_end(skb, header, put_rule(skb, dev, rule)))
			break;
		*next_qpn = rule->qpn + 1;
	}
	mutex_unlock(&skiff_faults_lock);
	return rule ? -EMSGSIZE : 0;
}

static int dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	return skiff_genl_dump_devices(skb, cb, dump_device);
}

void skiff_faults_add_commands(void)
{
	skiff_genl_add(SKIFF_CMD_FAULT_SET, set_policy, ARRAY_SIZE(set_policy), change, NULL);
	skiff_genl_add(SKIFF_CMD_FAULT_CLEAR, clear_policy, ARRAY_SIZE(clear_policy), change, NULL);
	skiff_genl_add(SKIFF_CMD_FAULT_GET, NULL, 0, NULL, dump);
}
