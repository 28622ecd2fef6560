// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SKIFF_CMD_CAPTURE_OPEN: who may capture what. */

#include <linux/file.h>
#include <rdma/skiff_capture.h>

#include "admin/netlink.h"
#include "link/capture.h"

static const struct nla_policy capture_policy[] = {
	SKIFF_DEVICE_POLICY,
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
	[SKIFF_ATTR_CAPTURE_BYTES] = { .type = NLA_U32 },
};

static bool is_present_in(const struct skiff_nic *nic, const struct net *net)
{
	bool present = net_eq(dev_net(nic->netdev), net);
	const struct skiff_address *address;

	skiff_read_lock();
	hlist_for_each_entry_rcu(address, &nic->addresses, in_nic)
		present |= address->net_cookie == net->net_cookie;
	skiff_read_unlock();
	return present;
}

/*
 * As with a packet socket, CAP_NET_RAW reaches one network namespace, even if it is the host's
 * capability, which containers are commonly given. Whoever could enter the others sees them too.
 */
static int choose_namespaces(struct sk_buff *skb, struct genl_info *info,
			     const struct skiff_nic *nic, struct skiff_capture_filter *filter)
{
	if (!netlink_net_capable(skb, CAP_NET_RAW)) {
		GENL_SET_ERR_MSG(info, "a capture needs CAP_NET_RAW");
		return -EPERM;
	}
	filter->net_cookie = genl_info_net(info)->net_cookie;
	filter->every_namespace = netlink_capable(skb, CAP_SYS_ADMIN) &&
				  netlink_capable(skb, CAP_NET_RAW);
	if (filter->every_namespace || is_present_in(nic, genl_info_net(info)))
		return 0;
	GENL_SET_ERR_MSG(info, "the device has no address in this network namespace");
	return -EPERM;
}

static int read_limits(struct genl_info *info, struct skiff_capture_filter *filter, u32 *bytes)
{
	const struct nlattr *size = info->attrs[SKIFF_ATTR_CAPTURE_BYTES];
	const struct nlattr *qpn = info->attrs[SKIFF_ATTR_QPN];

	filter->qpn = qpn ? nla_get_u32(qpn) : 0;
	*bytes = size ? nla_get_u32(size) : SKIFF_CAPTURE_DEFAULT_BYTES;
	if (qpn && (!filter->qpn || filter->qpn > SKIFF_QPN_MASK))
		skiff_genl_explain(info, SKIFF_ATTR_QPN, "no QP can have this number", filter->qpn);
	else if (*bytes < SKIFF_CAPTURE_MIN_BYTES || *bytes > SKIFF_CAPTURE_MAX_BYTES)
		skiff_genl_explain(info, SKIFF_ATTR_CAPTURE_BYTES,
				   "the buffer is not from 64 KiB to 256 MiB", *bytes);
	else
		return 0;
	return -ERANGE;
}

static int reply_with_fd(struct sk_buff *skb, struct genl_info *info, struct skiff_device *device,
			 int fd)
{
	struct sk_buff *reply = genlmsg_new(GENLMSG_DEFAULT_SIZE, GFP_KERNEL);
	void *header = reply ? skiff_genl_begin(reply, skb, info->nlhdr, 0) : NULL;

	if (!header || skiff_genl_put_device(reply, device) ||
	    nla_put_u32(reply, SKIFF_ATTR_CAPTURE_FD, fd)) {
		nlmsg_free(reply);
		return -ENOMEM;
	}
	genlmsg_end(reply, header);
	return genlmsg_reply(reply, info);
}

/* A request runs in the process that has sent it. That gets the file only if it gets its number. */
static int give_file(struct sk_buff *skb, struct genl_info *info, struct skiff_device *device,
		     struct file *file)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	int err = fd < 0 ? fd : reply_with_fd(skb, info, device, fd);

	if (!err) {
		fd_install(fd, file);
		return 0;
	}
	if (fd >= 0)
		put_unused_fd(fd);
	fput(file);
	return err;
}

static int open_capture(struct sk_buff *skb, struct genl_info *info)
{
	struct skiff_device *device = skiff_genl_get_device(info);
	struct skiff_capture_filter filter;
	struct file *file;
	u32 bytes;
	int err;

	if (IS_ERR(device))
		return PTR_ERR(device);
	err = choose_namespaces(skb, info, &device->nic, &filter) ?:
		      read_limits(info, &filter, &bytes);
	if (!err) {
		file = skiff_capture_open(&device->nic, &filter, roundup_pow_of_two(bytes));
		err = IS_ERR(file) ? PTR_ERR(file) : give_file(skb, info, device, file);
	}
	if (err == -EBUSY)
		GENL_SET_ERR_MSG(info, "the device has too many captures already");
	ib_device_put(&device->ib);
	return err;
}

void skiff_genl_add_capture_command(void)
{
	skiff_genl_add(SKIFF_CMD_CAPTURE_OPEN, capture_policy, ARRAY_SIZE(capture_policy),
		       open_capture, NULL);
}
