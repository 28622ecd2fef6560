/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The tracepoints. Each finds its device's name in the statistics that it is given. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM skiff

#if !defined(SKIFF_PROTO_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define SKIFF_PROTO_TRACE_H

#include <linux/tracepoint.h>

#include "proto/stats.h"

struct skiff_failure;
struct skiff_request;

/* clang-format off */
TRACE_EVENT(skiff_post,
	TP_PROTO(struct skiff_stats __percpu *stats, u32 qpn, const struct skiff_request *request),
	TP_ARGS(stats, qpn, request),
	TP_STRUCT__entry(__string(device, skiff_stats_device(stats))
			 __field(u64, wr_id)
			 __field(u32, qpn)
			 __field(u32, psn)
			 __field(u32, length)
			 __field(u8, opcode)
			 __field(u8, flags)),
	TP_fast_assign(copy_name(device, skiff_stats_device(stats));
		       __entry->wr_id = request->wr_id;
		       __entry->qpn = qpn;
		       __entry->psn = request->first_psn & SKIFF_PSN_MASK;
		       __entry->length = request->packets ? request->length : 0;
		       __entry->opcode = request->opcode;
		       __entry->flags = request->flags;),
	TP_printk("%s qpn=%u wr_id=%llu opcode=%s flags=0x%x length=%u psn=%u", __get_str(device),
		  __entry->qpn, __entry->wr_id,
		  __print_symbolic(__entry->opcode, { 0, "write" }, { 1, "write_imm" },
				   { 2, "send" }, { 3, "send_imm" }, { 4, "read" },
				   { 5, "compare_swap" }, { 6, "fetch_add" }, { 7, "local_inv" },
				   { 8, "bind_mw" }, { 9, "send_inv" }, { 14, "flush" },
				   { 15, "atomic_write" }, { 31, "typed_atomic" },
				   { 32, "reg_mr" }),
		  __entry->flags, __entry->length, __entry->psn));

/* For each span that a QP is handed, by either carrier. */
TRACE_EVENT(skiff_span,
	TP_PROTO(struct skiff_stats __percpu *stats, u32 qpn, u8 op, u32 psn, u32 packets,
		 u32 length, u8 syndrome),
	TP_ARGS(stats, qpn, op, psn, packets, length, syndrome),
	TP_STRUCT__entry(__string(device, skiff_stats_device(stats))
			 __string(op, skiff_operations[op].name)
			 __field(u32, qpn)
			 __field(u32, psn)
			 __field(u32, packets)
			 __field(u32, length)
			 __field(u8, syndrome)),
	TP_fast_assign(copy_name(device, skiff_stats_device(stats));
		       copy_name(op, skiff_operations[op].name);
		       __entry->qpn = qpn;
		       __entry->psn = psn & SKIFF_PSN_MASK;
		       __entry->packets = packets;
		       __entry->length = length;
		       __entry->syndrome = op == SKIFF_OP_ACK ? syndrome : 0;),
	TP_printk("%s qpn=%u op=%s psn=%u packets=%u length=%u syndrome=0x%x", __get_str(device),
		  __entry->qpn, __get_str(op), __entry->psn, __entry->packets, __entry->length,
		  __entry->syndrome));

TRACE_EVENT(skiff_completion,
	TP_PROTO(struct skiff_stats __percpu *stats, u32 qpn, u64 wr_id, u8 opcode, u8 status,
		 u32 length),
	TP_ARGS(stats, qpn, wr_id, opcode, status, length),
	TP_STRUCT__entry(__string(device, skiff_stats_device(stats))
			 __field(u64, wr_id)
			 __field(u32, qpn)
			 __field(u32, length)
			 __field(u8, opcode)
			 __field(u8, status)),
	TP_fast_assign(copy_name(device, skiff_stats_device(stats));
		       __entry->wr_id = wr_id;
		       __entry->qpn = qpn;
		       __entry->length = length;
		       __entry->opcode = opcode;
		       __entry->status = status;),
	TP_printk("%s qpn=%u wr_id=%llu opcode=%u status=%u length=%u", __get_str(device),
		  __entry->qpn, __entry->wr_id, __entry->opcode, __entry->status, __entry->length));

/*
 * An event whose reason is the name of the statistic that has gone up, and which has one number
 * besides. Users filter by the name of that @field, so these events cannot share a class.
 */
#define SKIFF_REASON_EVENT(event, field) \
TRACE_EVENT(event, \
	TP_PROTO(struct skiff_stats __percpu *stats, u32 qpn, enum skiff_stat stat, u32 field), \
	TP_ARGS(stats, qpn, stat, field), \
	TP_STRUCT__entry(__string(device, skiff_stats_device(stats)) \
			 __string(reason, skiff_stat_name(stat)) \
			 __field(u32, qpn) \
			 __field(u32, field)), \
	TP_fast_assign(copy_name(device, skiff_stats_device(stats)); \
		       copy_name(reason, skiff_stat_name(stat)); \
		       __entry->qpn = qpn; \
		       __entry->field = field;), \
	TP_printk("%s qpn=%u reason=%s " #field "=%u", __get_str(device), __entry->qpn, \
		  __get_str(reason), __entry->field))

SKIFF_REASON_EVENT(skiff_retry, psn);
SKIFF_REASON_EVENT(skiff_drop, packets);

TRACE_EVENT(skiff_failure,
	TP_PROTO(struct skiff_stats __percpu *stats, u32 qpn, enum skiff_stat stat,
		 const struct skiff_failure *failure),
	TP_ARGS(stats, qpn, stat, failure),
	TP_STRUCT__entry(__string(device, skiff_stats_device(stats))
			 __string(reason, skiff_stat_name(stat))
			 __field(u32, qpn)
			 __field(u32, key)
			 __field(u32, length)
			 __field(u8, cause)
			 __field(u8, status)),
	TP_fast_assign(copy_name(device, skiff_stats_device(stats));
		       copy_name(reason, skiff_stat_name(stat));
		       __entry->qpn = qpn;
		       __entry->key = failure->key;
		       __entry->length = failure->length;
		       __entry->cause = failure->cause;
		       __entry->status = failure->status;),
	TP_printk("%s qpn=%u reason=%s cause=%u status=%u key=0x%x length=%u", __get_str(device),
		  __entry->qpn, __get_str(reason), __entry->cause, __entry->status, __entry->key,
		  __entry->length));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH proto
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
