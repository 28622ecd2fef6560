/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device's limits: both what it reports and what it enforces. */
#ifndef SKIFF_LIB_LIMITS_H
#define SKIFF_LIB_LIMITS_H

#define SKIFF_MAX_MESSAGE (1U << 31)
#define SKIFF_MAX_SGE 32
#define SKIFF_MAX_SGE_READ 16 /* above this, NFS takes it for the pages in an MR */
#define SKIFF_MAX_INLINE 512
#define SKIFF_MAX_WR 32768
#define SKIFF_MAX_CQE (1 << 22)
#define SKIFF_MAX_RD_ATOMIC 128
#define SKIFF_MAX_FAST_REG_PAGES 512
#define SKIFF_BLOCK_SIZES 0x7ffff000UL /* each power of two from 4 KiB to 1 GiB */

#define SKIFF_WINDOW_BYTES (16 << 20) /* unacknowledged, to one peer */
#define SKIFF_MAX_OOO_BYTES (16 << 20) /* for packets that have overtaken others */
#define SKIFF_OOO_REACH_BYTES (4 << 20) /* how far ahead such a packet may be */
#define SKIFF_MAX_DM_BYTES (16 << 20) /* all of a device's memory, in whole pages */

#define SKIFF_MAX_PD (1 << 23)
#define SKIFF_MAX_QP (1 << 17)
#define SKIFF_MAX_CQ (1 << 20)
#define SKIFF_MAX_SRQ (1 << 20)
#define SKIFF_MAX_MR (1 << 22)
#define SKIFF_MAX_MW (1 << 22)
#define SKIFF_MAX_AH (1 << 22)

#define SKIFF_MAX_GROUPS 8192
#define SKIFF_MAX_GROUP_QPS 64
#define SKIFF_MAX_MEMBERSHIPS 65536
#define SKIFF_MAX_JOINS 65536 /* groups times the netdevs that they are joined on */
#define SKIFF_MAX_GIDS 256

#define SKIFF_MAX_TRIGGERS 65536 /* of a context */
#define SKIFF_MAX_WATCHES 1024 /* of a counter: sets, and threads that sleep on it */
#define SKIFF_MAX_TAGS 32768
#define SKIFF_MAX_RING_TAGS 2048 /* bounds the work of a message that finds their ring full */
#define SKIFF_MAX_TAG_MASKS 256 /* different ones, in one SRQ at one time */
#define SKIFF_MAX_RENDEZVOUS_HEADER 64

#define SKIFF_FAULT_BYTES (1024 * 1024) /* the most that one page fault brings in */

/* The most payload that the transport puts in one span. */
#define SKIFF_SPAN_BYTES (64 * 1024)

/*
 * Work is measured in bytes copied. These are the budget for one run of a QP, and what the steps
 * that are not copies count for.
 */
#define SKIFF_RUN_BUDGET (2 * SKIFF_SPAN_BYTES)
#define SKIFF_SPAN_COST 256
#define SKIFF_STEP_COST 32 /* an element of a vector, or a lookup */
#define SKIFF_FLUSH_COST 64

#endif
