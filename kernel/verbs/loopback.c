// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The RDMA core follows the addresses of Ethernet netdevs alone, so a device on lo asks it to look
 * again. That adds GIDs; a driver has no way to take one away.
 */

#include <linux/if_arp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "verbs/loopback.h"
#include "verbs/settings.h"
#include "verbs/verbs.h"

static void rescan_devices(struct work_struct *work)
{
	struct skiff_device *device;

	for (unsigned long index = 0; (device = skiff_device_get_next(&index)); index++) {
		if (device->nic.netdev->type == ARPHRD_LOOPBACK)
			rdma_roce_rescan_device(&device->ib);
		ib_device_put(&device->ib);
	}
}

/* A scan takes RTNL, and addresses are announced under it or in softirq. */
static DECLARE_WORK(rescan_work, rescan_devices);

void skiff_loopback_rescan(struct net_device *netdev)
{
	struct ib_device *device;

	if (netdev->type != ARPHRD_LOOPBACK)
		return;
	/* A scan is dear, and any user can have a namespace with a lo of its own. */
	device = ib_device_get_by_netdev(netdev, SKIFF_RDMA_DRIVER);
	if (device) {
		schedule_work(&rescan_work);
		ib_device_put(device);
	}
}

static int ipv4_event(struct notifier_block *block, unsigned long event, void *info)
{
	const struct in_ifaddr *address = info;

	if (event == NETDEV_UP)
		skiff_loopback_rescan(address->ifa_dev->dev);
	return NOTIFY_DONE;
}

static int ipv6_event(struct notifier_block *block, unsigned long event, void *info)
{
	const struct inet6_ifaddr *address = info;

	if (event == NETDEV_UP)
		skiff_loopback_rescan(address->idev->dev);
	return NOTIFY_DONE;
}

static struct notifier_block ipv4_notifier = { .notifier_call = ipv4_event };
static struct notifier_block ipv6_notifier = { .notifier_call = ipv6_event };

int skiff_loopback_init(void)
{
	int err = register_inetaddr_notifier(&ipv4_notifier);

	if (err || !IS_ENABLED(CONFIG_IPV6))
		return err;
	err = register_inet6addr_notifier(&ipv6_notifier);
	if (err) {
		unregister_inetaddr_notifier(&ipv4_notifier);
		cancel_work_sync(&rescan_work);
	}
	return err;
}

void skiff_loopback_exit(void)
{
	if (IS_ENABLED(CONFIG_IPV6))
		unregister_inet6addr_notifier(&ipv6_notifier);
	unregister_inetaddr_notifier(&ipv4_notifier);
	cancel_work_sync(&rescan_work);
}
