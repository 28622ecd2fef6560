// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The port counters, for sysfs, `rdma statistic` and skiffctl. */

#include "verbs/settings.h"
#include "verbs/verbs.h"

/* Those that rxe has too keep its names. */
static const struct rdma_stat_desc descriptions[] = {
	[SKIFF_SENT_PKTS].name = "sent_pkts",
	[SKIFF_RCVD_PKTS].name = "rcvd_pkts",
	[SKIFF_DUPLICATE_REQUEST].name = "duplicate_request",
	[SKIFF_OUT_OF_SEQ_REQUEST].name = "out_of_seq_request",
	[SKIFF_RCVD_RNR_ERR].name = "rcvd_rnr_err",
	[SKIFF_SEND_RNR_ERR].name = "send_rnr_err",
	[SKIFF_RCVD_SEQ_ERR].name = "rcvd_seq_err",
	[SKIFF_RETRY_EXCEEDED_ERR].name = "retry_exceeded_err",
	[SKIFF_RETRY_RNR_EXCEEDED_ERR].name = "retry_rnr_exceeded_err",
	[SKIFF_COMPLETER_RETRY_ERR].name = "completer_retry_err",
	[SKIFF_SEND_ERR].name = "send_err",
	[SKIFF_LINK_DOWNED].name = "link_downed",
	[SKIFF_RDMA_SENDS].name = "rdma_sends",
	[SKIFF_RDMA_RECVS].name = "rdma_recvs",
	[SKIFF_DIRECT_PKTS].name = "direct_pkts",
	[SKIFF_KICKS].name = "kicks",
	[SKIFF_SENT_TRAINS].name = "sent_trains",
	[SKIFF_SENT_ACKS].name = "sent_acks",
	[SKIFF_ROUTE_LOOKUPS].name = "route_lookups",
	[SKIFF_SENT_PROBES].name = "sent_probes",
	[SKIFF_ACK_TIMEOUTS].name = "ack_timeouts",
	[SKIFF_WINDOW_CUTS].name = "window_cuts",
	[SKIFF_SENT_CNPS].name = "sent_cnps",
	[SKIFF_RCVD_CNPS].name = "rcvd_cnps",
	[SKIFF_REQ_LENGTH_ERR].name = "req_length_err",
	[SKIFF_REQ_OPERATION_ERR].name = "req_operation_err",
	[SKIFF_REQ_LKEY_ERR].name = "req_lkey_err",
	[SKIFF_REQ_KEY_CHANGE_ERR].name = "req_key_change_err",
	[SKIFF_REQ_BAD_RESPONSE_ERR].name = "req_bad_response_err",
	[SKIFF_REQ_REMOTE_INVALID_ERR].name = "req_remote_invalid_err",
	[SKIFF_REQ_REMOTE_ACCESS_ERR].name = "req_remote_access_err",
	[SKIFF_REQ_REMOTE_OPERATION_ERR].name = "req_remote_operation_err",
	[SKIFF_RESP_INVALID_ERR].name = "resp_invalid_err",
	[SKIFF_RESP_ACCESS_ERR].name = "resp_access_err",
	[SKIFF_RESP_LENGTH_ERR].name = "resp_length_err",
	[SKIFF_RESP_RECV_ERR].name = "resp_recv_err",
	[SKIFF_BAD_RING_ERR].name = "bad_ring_err",
	[SKIFF_CQ_OVERRUN_ERR].name = "cq_overrun_err",
	[SKIFF_PAGE_FAULTS].name = "page_faults",
	[SKIFF_PAGE_FAULT_ERR].name = "page_fault_err",
	[SKIFF_DROP_ABSENT_PAGE].name = "drop_absent_page",
	[SKIFF_DROP_EARLY].name = "drop_early",
	[SKIFF_DROP_BAD_ICRC].name = "drop_bad_icrc",
	[SKIFF_DROP_MALFORMED].name = "drop_malformed",
	[SKIFF_DROP_NO_QP].name = "drop_no_qp",
	[SKIFF_DROP_BAD_PKEY].name = "drop_bad_pkey",
	[SKIFF_DROP_BAD_QKEY].name = "drop_bad_qkey",
	[SKIFF_DROP_WRONG_PEER].name = "drop_wrong_peer",
	[SKIFF_DROP_QP_STATE].name = "drop_qp_state",
	[SKIFF_DROP_NO_RECV].name = "drop_no_recv",
	[SKIFF_DROP_NO_ROUTE].name = "drop_no_route",
	[SKIFF_DROP_NO_ACCESS].name = "drop_no_access",
	[SKIFF_DROP_STALE_RESPONSE].name = "drop_stale_response",
	[SKIFF_DROP_NO_GID].name = "drop_no_gid",
	[SKIFF_DROP_BACKLOG].name = "drop_backlog",
	[SKIFF_JOB_LIMIT_ERR].name = "job_limit_err",
	[SKIFF_FAULT_LOST_PKTS].name = "fault_lost_pkts",
	[SKIFF_FAULT_CORRUPTED_PKTS].name = "fault_corrupted_pkts",
	[SKIFF_FAULT_DELAYED_PKTS].name = "fault_delayed_pkts",
	[SKIFF_FAULT_OVERFLOW_PKTS].name = "fault_overflow_pkts",
	[SKIFF_FAULT_FAILED_REQUESTS].name = "fault_failed_requests",
	[SKIFF_FAULT_RNR_NAKS].name = "fault_rnr_naks",
	[SKIFF_FAULT_PORT_DOWN_PKTS].name = "fault_port_down_pkts",
};

static_assert(ARRAY_SIZE(descriptions) == SKIFF_COUNTERS);

const char *skiff_counter_name(unsigned int counter)
{
	return descriptions[counter].name;
}

u64 skiff_counter_read(struct skiff_device *device, unsigned int counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(device->nic.counters, cpu)->value[counter]);
	return sum;
}

static struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *device, u32 port)
{
	/* Reading is cheap, so nothing is cached. */
	return rdma_alloc_hw_stats_struct(descriptions, SKIFF_COUNTERS, 0);
}

static int get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port, int index)
{
	for (unsigned int counter = 0; counter < SKIFF_COUNTERS; counter++)
		stats->value[counter] = skiff_counter_read(to_skiff_device(device), counter);
	return SKIFF_COUNTERS;
}

const struct ib_device_ops skiff_counter_ops = {
	.alloc_hw_port_stats = alloc_hw_port_stats,
	.get_hw_stats = get_hw_stats,
};
