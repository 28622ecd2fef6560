// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module, and the link type that makes its devices. */

#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <rdma/ib_addr.h>
#include <rdma/rdma_netlink.h>

#include "atomic/apply.h"
#include "engine/poller.h"
#include "net/mcast.h"
#include "net/socket.h"
#include "transport/packet.h"
#include "verbs/loopback.h"
#include "verbs/netlink.h"
#include "verbs/verbs.h"

static bool direct = true;
module_param(direct, bool, 0644);
MODULE_PARM_DESC(direct, "Whether new devices use the direct carrier (default: yes)");

/* Keeps two devices off one netdev. */
static DEFINE_MUTEX(newlink_lock);

static int check_netdev(struct net_device *netdev)
{
	const char *reason = NULL;

	/* This is the type of WireGuard and tun. The RDMA core gives GIDs only to Ethernet. */
	if (netdev->type == ARPHRD_NONE) {
		netdev_err(netdev, "skiff cannot use it: %s: %s dev %s remote PEER\n",
			   "it is an IP tunnel; put the device on a VXLAN inside it",
			   "ip link add vx0 up type vxlan id 1 dstport 4789", netdev->name);
		return -EINVAL;
	}
	if (netdev->type != ARPHRD_ETHER && netdev->type != ARPHRD_LOOPBACK)
		reason = "it is neither Ethernet nor loopback";
	else if (is_vlan_dev(netdev))
		reason = "it is a VLAN; a device on its parent serves its addresses too";
	else if (!iboe_get_mtu(READ_ONCE(netdev->mtu)))
		reason = "its MTU is too small for a RoCE packet";
	if (!reason)
		return 0;
	netdev_err(netdev, "skiff cannot use it: %s\n", reason);
	return -EINVAL;
}

/* Under RTNL. */
static void follow_netdev(struct net_device *netdev)
{
	struct ib_device *device = ib_device_get_by_netdev(netdev, SKIFF_RDMA_DRIVER);

	if (!device)
		return;
	/* A netdev that is only moving to another namespace stays registered. */
	if (netdev->reg_state == NETREG_REGISTERED)
		skiff_port_follow_netdev(to_skiff_device(device), true);
	else
		ib_unregister_device_queued(device);
	ib_device_put(device);
}

static int add_link(const char *name, struct net_device *netdev)
{
	struct ib_device *existing = ib_device_get_by_netdev(netdev, SKIFF_RDMA_DRIVER);
	struct net *net;
	int err;

	if (existing) {
		netdev_err(netdev, "it already has the skiff device %s\n",
			   dev_name(&existing->dev));
		ib_device_put(existing);
		return -EEXIST;
	}

	rcu_read_lock();
	net = maybe_get_net(dev_net(netdev));
	rcu_read_unlock();
	if (!net)
		return -ENODEV;

	/* The GIDs will keep the port open, but the core does not pass on their failure. */
	err = skiff_sockets_get(net);
	if (!err) {
		err = skiff_device_add(name, netdev, net, READ_ONCE(direct));
		skiff_sockets_put(net);
	}
	put_net(net);
	return err;
}

static int newlink(const char *name, struct net_device *netdev)
{
	int err = check_netdev(netdev);

	if (err)
		return err;
	mutex_lock(&newlink_lock);
	err = add_link(name, netdev);
	mutex_unlock(&newlink_lock);
	if (err)
		return err;

	/* Until now the notifiers could not find the device. */
	rtnl_lock();
	follow_netdev(netdev);
	rtnl_unlock();
	skiff_loopback_rescan(netdev);
	if (netdev->type == ARPHRD_LOOPBACK)
		netdev_notice(netdev,
			      "rdma_cm cannot use a device here; it can on a dummy netdev\n");
	return 0;
}

static struct rdma_link_ops link_ops = {
	.type = "skiff",
	.newlink = newlink,
};

static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);

	switch (event) {
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
	case NETDEV_CHANGEUPPER:
	case NETDEV_UNREGISTER:
		/* Any netdev may be an upper one that has GIDs. */
		skiff_link_changed(netdev);
		follow_netdev(netdev);
		fallthrough;
	case NETDEV_REGISTER:
		skiff_mcast_follow_netdev(netdev);
	}
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = {
	.notifier_call = netdev_event,
};

static int __init skiff_init(void)
{
	int err;

	skiff_atomic_init();
	skiff_packet_init();
	skiff_icrc_init();
	skiff_impair_init();
	err = skiff_crc_init() ?: skiff_engine_init();
	if (err)
		return err;
	err = skiff_pollers_init();
	if (err)
		goto exit_engine;
	err = skiff_addresses_init();
	if (err)
		goto exit_pollers;
	err = skiff_removal_init();
	if (err)
		goto exit_addresses;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		goto exit_removal;
	err = skiff_loopback_init();
	if (err)
		goto exit_notifier;
	err = skiff_netlink_init();
	if (err)
		goto exit_loopback;
	rdma_link_register(&link_ops);
	return 0;

exit_loopback:
	skiff_loopback_exit();
exit_notifier:
	unregister_netdevice_notifier(&netdev_notifier);
exit_removal:
	skiff_removal_exit();
exit_addresses:
	skiff_addresses_exit();
exit_pollers:
	skiff_pollers_exit();
exit_engine:
	skiff_engine_exit();
	return err;
}

static void __exit skiff_exit(void)
{
	rdma_link_unregister(&link_ops);
	skiff_netlink_exit();
	skiff_loopback_exit();
	ib_unregister_driver(SKIFF_RDMA_DRIVER);
	/* AHs are freed by RCU. */
	rcu_barrier();
	unregister_netdevice_notifier(&netdev_notifier);
	skiff_removal_exit();
	skiff_addresses_exit();
	skiff_impair_exit();
	skiff_jobs_exit();
	skiff_pollers_exit();
	skiff_engine_exit();
}

module_init(skiff_init);
module_exit(skiff_exit);

MODULE_DESCRIPTION("Software RDMA NIC that speaks RoCEv2");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION(SKIFF_VERSION);
MODULE_ALIAS_RDMA_LINK("skiff");
