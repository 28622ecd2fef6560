// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds devices, keeps each one's port in step with its netdev, and reads a command's own data. */

#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>

#include "device/device.h"

/* The registered devices by index. An entry goes before its device is freed. */
DEFINE_XARRAY(skiff_devices);

/* The first registered device at or after @index. Release it with ib_device_put(). */
struct skiff_device *skiff_device_get_next(unsigned long *index)
{
	struct skiff_device *device;

	xa_lock(&skiff_devices);
	device = xa_find(&skiff_devices, index, ULONG_MAX, XA_PRESENT);
	while (device && !ib_device_try_get(&device->ib))
		device = xa_find_after(&skiff_devices, index, ULONG_MAX, XA_PRESENT);
	xa_unlock(&skiff_devices);
	return device;
}

/* Takes the port's state and MTU from the netdev. With @report, clients hear of a new state. */
void skiff_port_follow_netdev(struct skiff_device *device, bool report)
{
	const struct net_device *netdev = device->nic.netdev;
	bool up = netif_running(netdev) && netif_carrier_ok(netdev) &&
		  !READ_ONCE(device->nic.held_down);
	struct ib_event event = {
		.device = &device->ib,
		.element.port_num = SKIFF_PORT,
		.event = up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	ASSERT_RTNL();
	WRITE_ONCE(device->nic.datagram_bytes,
		   ib_mtu_enum_to_int(iboe_get_mtu(READ_ONCE(netdev->mtu)) ?: IB_MTU_256));
	if (device->port_up == up)
		return;
	WRITE_ONCE(device->port_up, up);
	if (!report)
		return;
	if (!up)
		skiff_stat_add(device->nic.stats, SKIFF_LINK_DOWNED, 1);
	ib_dispatch_event(&event);
}

/* The same, for a caller that does not hold RTNL. */
void skiff_port_update(struct skiff_device *device, bool report)
{
	rtnl_lock();
	skiff_port_follow_netdev(device, report);
	rtnl_unlock();
}

/*
 * Reads a command's driver data into @command, which the caller has zeroed, as an older process may
 * give less than @size. Anything beyond @size must be zero, or it would ask for what this module
 * does not know. It also checks that the process has room for a response of @response_size.
 */
int skiff_read_udata(struct ib_udata *udata, void *command, size_t size, size_t response_size)
{
	if (!udata)
		return 0;
	if (udata->inlen > size && !ib_is_udata_cleared(udata, size, udata->inlen - size))
		return -EOPNOTSUPP;
	if (udata->outlen < response_size)
		return -EINVAL;
	return size ? ib_copy_from_udata(command, udata, min(size, udata->inlen)) : 0;
}
