/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The generic netlink family, and what the files that implement its commands share. */
#ifndef SKIFF_ADMIN_NETLINK_H
#define SKIFF_ADMIN_NETLINK_H

#include <net/genetlink.h>
#include <rdma/skiff_netlink.h>

#include "device/device.h"

/* Says why the request's attribute @type is refused. @reason is a literal, @value a u32. */
#define skiff_genl_explain(info, type, reason, value)                 \
	do {                                                          \
		skiff_set_err_msg((info)->extack, reason, value);     \
		NL_SET_BAD_ATTR((info)->extack, (info)->attrs[type]); \
	} while (0)

/* The part of a command's policy that names a device. */
#define SKIFF_DEVICE_POLICY                                                           \
	[SKIFF_ATTR_DEVICE_INDEX] = { .type = NLA_U32 }, [SKIFF_ATTR_DEVICE_NAME] = { \
		.type = NLA_NUL_STRING, .len = IB_DEVICE_NAME_MAX - 1                 \
	}

/* The credentials of the process that has asked for a dump. They are private to that call. */
struct skiff_reader {
	struct net *net;
	struct user_namespace *user_ns;
	kuid_t uid;
	bool host_admin; /* it has CAP_NET_ADMIN in the initial user namespace */
	bool net_admin; /* it has CAP_NET_ADMIN over its own namespace */
};

/*
 * Whether the reader may know the private affairs of an account with this namespace and user. That
 * of kernel clients has no namespace.
 */
static inline bool skiff_reader_is_trusted(const struct skiff_reader *reader, u64 net_cookie,
					   kuid_t uid)
{
	return reader->host_admin || (net_cookie == reader->net->net_cookie &&
				      (reader->net_admin || uid_eq(uid, reader->uid)));
}

/*
 * Adds a command to the family, which must not have been registered yet. A command without a
 * @policy takes only the name or index of a device, and its dump takes no attributes.
 */
void skiff_genl_add(enum skiff_command command, const struct nla_policy *policy, u32 entries,
		    int (*doit)(struct sk_buff *skb, struct genl_info *info),
		    int (*dumpit)(struct sk_buff *skb, struct netlink_callback *cb));
void skiff_genl_add_qp_command(void);
void skiff_genl_add_failure_command(void);
void skiff_genl_add_capture_command(void);
int skiff_netlink_init(void);
void skiff_netlink_exit(void);

/* Returns the device that the request names, with a reference for ib_device_put(). */
struct skiff_device *skiff_genl_get_device(struct genl_info *info);
int skiff_genl_dump_devices(struct sk_buff *skb, struct netlink_callback *cb,
			    int (*dump)(struct sk_buff *, struct netlink_callback *,
					struct skiff_device *, long *position));
struct skiff_reader skiff_genl_reader(struct netlink_callback *cb);

int skiff_genl_parse_cpus(struct genl_info *info, struct cpumask *cpus);

void *skiff_genl_begin(struct sk_buff *skb, struct sk_buff *request_skb,
		       const struct nlmsghdr *request, int flags);
int skiff_genl_put_device(struct sk_buff *skb, struct skiff_device *dev);
int skiff_genl_put_cpus(struct sk_buff *skb, const struct cpumask *cpus);
int skiff_genl_put_failure(struct sk_buff *skb, int type, const struct skiff_failure *failure,
			   bool trusted, bool kernel_client);

/* Ends the message that skiff_genl_begin() began, or takes it back if there is an error. */
static inline int skiff_genl_end(struct sk_buff *skb, void *header, int err)
{
	if (err)
		genlmsg_cancel(skb, header);
	else
		genlmsg_end(skb, header);
	return err;
}

/*
 * What a dump returns at the end of a batch. A batch that is @full is followed by another, unless
 * not even one message has fitted.
 */
static inline int skiff_genl_dump_result(const struct sk_buff *skb, bool full)
{
	return full && !skb->len ? -EMSGSIZE : skb->len;
}

#endif
