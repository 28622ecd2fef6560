// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The link type by which "rdma link add" makes a device, and the events of the netdevs under one.
 */

#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/inetdevice.h>
#include <linux/module.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>
#include <rdma/rdma_netlink.h>

#include "link/mcast.h"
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

/* Updates or removes the device on @netdev, if there is one. */
static void follow_netdev(struct net_device *netdev)
{
	struct ib_device *device = ib_device_get_by_netdev(netdev, SKIFF_RDMA_DRIVER);

	ASSERT_RTNL();
	if (!device)
		return;
	/* A netdev that is only moving to another namespace stays registered. */
	if (netdev->reg_state == NETREG_REGISTERED)
		skiff_port_follow_netdev(to_skiff_device(device), true);
	else
		ib_unregister_device_queued(device);
	ib_device_put(device);
}

static void rescan_devices(struct work_struct *work)
{
	struct skiff_device *device;

	for (unsigned long index = 0; (device = skiff_device_get_next(&index)); index++) {
		if (device->nic.netdev->type == ARPHRD_LOOPBACK)
			rdma_roce_rescan_device(&device->ib);
		ib_device_put(&device->ib);
	}
}

/* A scan takes RTNL, but addresses are announced under it or in softirq, so a worker scans. */
static DECLARE_WORK(rescan_work, rescan_devices);

/*
 * The RDMA core follows the addresses of Ethernet netdevs alone, so a device on lo has to ask it to
 * look again. That adds GIDs; a driver has no way to take one away.
 */
static void rescan_lo(struct net_device *netdev)
{
	struct ib_device *device;

	if (netdev->type != ARPHRD_LOOPBACK)
		return;
	/* A scan is expensive, and any user can have a namespace with a lo of its own. */
	device = ib_device_get_by_netdev(netdev, SKIFF_RDMA_DRIVER);
	if (device) {
		schedule_work(&rescan_work);
		ib_device_put(device);
	}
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

	/*
	 * The device's GIDs will keep the UDP sockets open, but the core does not pass on a failure
	 * to add a GID. So the sockets are opened here first, where a failure reaches the user.
	 */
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

	/* Catches up on events from before the notifiers could find the device. */
	rtnl_lock();
	follow_netdev(netdev);
	rtnl_unlock();
	rescan_lo(netdev);
	if (netdev->type == ARPHRD_LOOPBACK)
		netdev_notice(netdev,
			      "rdma_cm cannot use a device here; it can on a dummy netdev\n");
	return 0;
}

struct rdma_link_ops skiff_link_ops = {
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
		/*
		 * Even a netdev with no device may have GIDs, as an upper netdev of one that has.
		 */
		skiff_netdev_changed(netdev);
		follow_netdev(netdev);
		fallthrough;
	case NETDEV_REGISTER:
		skiff_mcast_follow_netdev(netdev);
	}
	return NOTIFY_DONE;
}

static int ipv4_event(struct notifier_block *block, unsigned long event, void *info)
{
	const struct in_ifaddr *address = info;

	if (event == NETDEV_UP)
		rescan_lo(address->ifa_dev->dev);
	return NOTIFY_DONE;
}

static int ipv6_event(struct notifier_block *block, unsigned long event, void *info)
{
	const struct inet6_ifaddr *address = info;

	if (event == NETDEV_UP)
		rescan_lo(address->idev->dev);
	return NOTIFY_DONE;
}

static struct notifier_block ipv4_notifier = { .notifier_call = ipv4_event };
static struct notifier_block ipv6_notifier = { .notifier_call = ipv6_event };
static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int skiff_netdevs_init(void)
{
	int err = register_netdevice_notifier(&netdev_notifier);

	if (err)
		return err;
	err = register_inetaddr_notifier(&ipv4_notifier);
	if (!err && IS_ENABLED(CONFIG_IPV6))
		err = register_inet6addr_notifier(&ipv6_notifier);
	/* It does no harm to unregister an address notifier that is not registered. */
	if (err)
		skiff_netdevs_exit();
	return err;
}

/* No more devices can be added by now. */
void skiff_netdevs_exit(void)
{
	if (IS_ENABLED(CONFIG_IPV6))
		unregister_inet6addr_notifier(&ipv6_notifier);
	unregister_inetaddr_notifier(&ipv4_notifier);
	cancel_work_sync(&rescan_work);
	/* The devices that are left go while their netdevs' events still arrive. */
	ib_unregister_driver(SKIFF_RDMA_DRIVER);
	/* AHs are freed by RCU callbacks, which are code of this module. */
	rcu_barrier();
	unregister_netdevice_notifier(&netdev_notifier);
}
