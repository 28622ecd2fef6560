// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Built from the installed files alone. Prints the name of the first device, if it is skiff's. */
#include <stdio.h>

#include <infiniband/skiffdv.h>
#include <skiff-rma.h>

/* So that the second library must be found too. */
int (*rma_barrier)(struct skiff_rma *rma) = skiff_rma_barrier;

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !devices[0] || !skiffdv_is_supported(devices[0]))
		return 1;
	puts(ibv_get_device_name(devices[0]));
	return 0;
}
