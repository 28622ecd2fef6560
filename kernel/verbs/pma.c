// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The port's performance management agent. The RDMA core makes the files in ports/1/counters, which
 * monitoring programs read, by sending it MADs.
 */

#include <rdma/ib_pma.h>

#include "verbs/verbs.h"

/* InfiniBand counts data in words of this size. */
#define DATA_WORD_BYTES 4

#define read_stat(name) skiff_stat_read(stats, SKIFF_##name)

static void get_class_port_info(struct ib_class_port_info *info)
{
	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = 1;
	/* The counters of data and packets have 64 bits, and do not tell multicast from unicast. */
	info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF;
}

/* As InfiniBand requires, each of these stops at its largest value. */
static void get_port_counters(struct skiff_stats __percpu *stats,
			      struct ib_pma_portcounters *counters)
{
	u64 errors = read_stat(DROP_BAD_ICRC) + read_stat(DROP_BAD_CRC) + read_stat(DROP_MALFORMED);
	u64 discards = read_stat(SEND_ERR) + read_stat(DROP_NO_ROUTE);

	counters->port_select = SKIFF_PORT;
	counters->link_downed_counter = min_t(u64, read_stat(LINK_DOWNED), U8_MAX);
	counters->port_rcv_errors = cpu_to_be16(min_t(u64, errors, U16_MAX));
	counters->port_xmit_discards = cpu_to_be16(min_t(u64, discards, U16_MAX));
	counters->port_rcv_constraint_errors = min_t(u64, read_stat(DROP_BAD_PKEY), U8_MAX);
}

static void get_extended_counters(struct skiff_stats __percpu *stats,
				  struct ib_pma_portcounters_ext *counters)
{
	counters->port_select = SKIFF_PORT;
	counters->port_xmit_data = cpu_to_be64(read_stat(SENT_BYTES) / DATA_WORD_BYTES);
	counters->port_rcv_data = cpu_to_be64(read_stat(RCVD_BYTES) / DATA_WORD_BYTES);
	counters->port_xmit_packets = cpu_to_be64(read_stat(SENT_PKTS));
	counters->port_rcv_packets = cpu_to_be64(read_stat(RCVD_PKTS));
}

/* IB_MAD_RESULT_SUCCESS alone passes a MAD on to the core's agents, such as the CM. */
static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	struct skiff_stats __percpu *stats = to_skiff_device(ib)->nic.stats;
	struct ib_pma_mad *reply = (struct ib_pma_mad *)out;
	__be16 attribute = in->mad_hdr.attr_id;

	/* One with a completion has come from the network, where anybody could ask. */
	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	*reply = (struct ib_pma_mad){ .mad_hdr = in->mad_hdr };
	reply->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	if (attribute == IB_PMA_CLASS_PORT_INFO)
		get_class_port_info((void *)reply->data);
	else if (attribute == IB_PMA_PORT_COUNTERS)
		get_port_counters(stats, (void *)reply->data);
	else if (attribute == IB_PMA_PORT_COUNTERS_EXT)
		get_extended_counters(stats, (void *)reply->data);
	else
		return IB_MAD_RESULT_SUCCESS;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops skiff_pma_ops = {
	.process_mad = process_mad,
};
