/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Engine threads: on CPUs that the administrator has reserved, they poll doorbells. */
#ifndef SKIFF_ENGINE_POLLER_H
#define SKIFF_ENGINE_POLLER_H

#include "engine/device.h"

int skiff_pollers_init(void);
void skiff_pollers_exit(void);
int skiff_pollers_open(struct skiff_device *device);
void skiff_pollers_close(struct skiff_device *device);

/* Under the device's lock and, for the first two, the CPU hotplug lock. */
int skiff_pollers_set_cpus(struct skiff_device *device, const struct cpumask *cpus);
int skiff_pollers_add_context(struct skiff_device *device, struct skiff_context *context);
void skiff_pollers_remove_context(struct skiff_device *device, struct skiff_context *context);

/* In a hold. */
void skiff_poller_wake(struct skiff_poller *poller);

#endif
