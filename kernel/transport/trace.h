/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The tracepoints. Each finds its device's name in the port counters that it is given. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM skiff

#if !defined(SKIFF_TRANSPORT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define SKIFF_TRANSPORT_TRACE_H

#include <linux/tracepoint.h>

#include "transport/counters.h"

struct skiff_completion;
struct skiff_failure;
struct skiff_request;

/* clang-format off */
TRACE_EVENT(skiff_post,
	TP_PROTO(struct skiff_counters __percpu *port, u32 qpn,
		 const struct skiff_request *request),
	TP_ARGS(port, qpn, request),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __field(u64, wr_id)
			 __field(u32, qpn)
			 __field(u32, psn)
			 __field(u32, length)
			 __field(u8, opcode)
			 __field(u8, flags)),
	TP_fast_assign(copy_name(device, device_of(port));
		       __entry->wr_id = request->wqe.wr_id;
		       __entry->qpn = qpn;
		       __entry->psn = request->first_psn & SKIFF_PSN_MASK;
		       __entry->length = request->packets ? request->length : 0;
		       __entry->opcode = request->wqe.opcode;
		       __entry->flags = request->wqe.flags;),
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
	TP_PROTO(struct skiff_counters __percpu *port, u32 qpn, u8 op, u32 psn, u32 packets,
		 u32 length, u8 syndrome),
	TP_ARGS(port, qpn, op, psn, packets, length, syndrome),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __dynamic_array(char, op, size_of(op_names[op]))
			 __field(u32, qpn)
			 __field(u32, psn)
			 __field(u32, packets)
			 __field(u32, length)
			 __field(u8, syndrome)),
	TP_fast_assign(copy_name(device, device_of(port));
		       copy_name(op, op_names[op]);
		       __entry->qpn = qpn;
		       __entry->psn = psn & SKIFF_PSN_MASK;
		       __entry->packets = packets;
		       __entry->length = length;
		       __entry->syndrome = op == SKIFF_OP_ACK ? syndrome : 0;),
	TP_printk("%s qpn=%u op=%s psn=%u packets=%u length=%u syndrome=0x%x", __get_str(device),
		  __entry->qpn, __get_str(op), __entry->psn, __entry->packets, __entry->length,
		  __entry->syndrome));

TRACE_EVENT(skiff_completion,
	TP_PROTO(struct skiff_counters __percpu *port, const struct skiff_completion *completion),
	TP_ARGS(port, completion),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __field(u64, wr_id)
			 __field(u32, qpn)
			 __field(u32, length)
			 __field(u8, opcode)
			 __field(u8, status)),
	TP_fast_assign(copy_name(device, device_of(port));
		       __entry->wr_id = completion->wr_id;
		       __entry->qpn = completion->qpn;
		       __entry->length = completion->byte_len;
		       __entry->opcode = completion->opcode;
		       __entry->status = completion->status;),
	TP_printk("%s qpn=%u wr_id=%llu opcode=%u status=%u length=%u", __get_str(device),
		  __entry->qpn, __entry->wr_id, __entry->opcode, __entry->status, __entry->length));

/* The reason is the name of the counter that has gone up. */
TRACE_EVENT(skiff_retry,
	TP_PROTO(struct skiff_counters __percpu *port, u32 qpn, enum skiff_counter counter,
		 u32 psn),
	TP_ARGS(port, qpn, counter, psn),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __dynamic_array(char, reason, size_of(skiff_counter_name(counter)))
			 __field(u32, qpn)
			 __field(u32, psn)),
	TP_fast_assign(copy_name(device, device_of(port));
		       copy_name(reason, skiff_counter_name(counter));
		       __entry->qpn = qpn;
		       __entry->psn = psn & SKIFF_PSN_MASK;),
	TP_printk("%s qpn=%u reason=%s psn=%u", __get_str(device), __entry->qpn, __get_str(reason),
		  __entry->psn));

/* The QP number is 0 if it is not known. */
TRACE_EVENT(skiff_drop,
	TP_PROTO(struct skiff_counters __percpu *port, u32 qpn, enum skiff_counter counter,
		 u32 packets),
	TP_ARGS(port, qpn, counter, packets),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __dynamic_array(char, reason, size_of(skiff_counter_name(counter)))
			 __field(u32, qpn)
			 __field(u32, packets)),
	TP_fast_assign(copy_name(device, device_of(port));
		       copy_name(reason, skiff_counter_name(counter));
		       __entry->qpn = qpn;
		       __entry->packets = packets;),
	TP_printk("%s qpn=%u reason=%s packets=%u", __get_str(device), __entry->qpn,
		  __get_str(reason), __entry->packets));

TRACE_EVENT(skiff_failure,
	TP_PROTO(struct skiff_counters __percpu *port, u32 qpn, enum skiff_counter counter,
		 const struct skiff_failure *failure),
	TP_ARGS(port, qpn, counter, failure),
	TP_STRUCT__entry(__dynamic_array(char, device, size_of(device_of(port)))
			 __dynamic_array(char, reason, size_of(skiff_counter_name(counter)))
			 __field(u32, qpn)
			 __field(u32, key)
			 __field(u32, length)
			 __field(u8, cause)
			 __field(u8, status)),
	TP_fast_assign(copy_name(device, device_of(port));
		       copy_name(reason, skiff_counter_name(counter));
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
#define TRACE_INCLUDE_PATH transport
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
