// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cpu.h>

#include "engine/poller.h"
#include "verbs/settings.h"

void skiff_settings_get(struct skiff_device *device, struct skiff_settings *settings,
			struct cpumask *cpus)
{
	mutex_lock(&device->lock);
	settings->direct = device->nic.direct;
	settings->ecn = device->nic.ecn;
	settings->trains = device->nic.trains;
	settings->idle_us = device->idle_us;
	cpumask_copy(cpus, device->cpus);
	mutex_unlock(&device->lock);
	settings->group = skiff_nic_group(&device->nic);
}

/* Applies the settings in @which, all or none. The caller has checked them. */
int skiff_settings_set(struct skiff_device *device, unsigned int which,
		       const struct skiff_settings *settings, const struct cpumask *cpus)
{
	int err = 0;

	cpus_read_lock();
	mutex_lock(&device->lock);
	if (which & SKIFF_SET_CPUS)
		err = skiff_pollers_set_cpus(device, cpus);
	if (err)
		which = 0;
	if (which & SKIFF_SET_DIRECT)
		WRITE_ONCE(device->nic.direct, settings->direct);
	if (which & SKIFF_SET_ECN)
		WRITE_ONCE(device->nic.ecn, settings->ecn);
	if (which & SKIFF_SET_TRAINS)
		WRITE_ONCE(device->nic.trains, settings->trains);
	if (which & SKIFF_SET_IDLE)
		WRITE_ONCE(device->idle_us, settings->idle_us);
	mutex_unlock(&device->lock);
	cpus_read_unlock();

	if (which & SKIFF_SET_DIRECT)
		skiff_addresses_changed();
	if (which & SKIFF_SET_GROUP)
		skiff_nic_set_group(&device->nic, settings->group);
	return err;
}
