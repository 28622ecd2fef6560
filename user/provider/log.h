/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The provider's log. While it is off, a call site costs one test and evaluates no argument. */
#ifndef SKIFF_PROVIDER_LOG_H
#define SKIFF_PROVIDER_LOG_H

#include <infiniband/verbs.h>

/* The numbers are those of rdma-core's VERBS_LOG_LEVEL. */
enum skiff_log_level {
	SKIFF_LOG_NONE,
	SKIFF_LOG_ERROR, /* a verb failed */
	SKIFF_LOG_WARNING, /* a post was refused */
	SKIFF_LOG_INFO, /* an object was made, changed or destroyed */
	SKIFF_LOG_DEBUG, /* the attributes of a change */
	SKIFF_LOG_LEVELS,
};

enum skiff_log_subsystem {
	SKIFF_LOG_DEVICE,
	SKIFF_LOG_PD,
	SKIFF_LOG_AH,
	SKIFF_LOG_MR,
	SKIFF_LOG_CQ,
	SKIFF_LOG_SRQ,
	SKIFF_LOG_QP,
	SKIFF_LOG_POST,
	SKIFF_LOG_SUBSYSTEMS,
};

/* Fixed once the library is loaded. */
extern unsigned char skiff_log_levels[SKIFF_LOG_SUBSYSTEMS];

/* Adds the words for @err unless it is 0. It keeps errno. */
[[gnu::cold, gnu::format(printf, 5, 6)]] void skiff_log_write(enum skiff_log_level level,
							      enum skiff_log_subsystem subsystem,
							      const struct ibv_device *device,
							      int err, const char *format, ...);

#define skiff_log_wanted(level, subsystem) \
	__builtin_expect(skiff_log_levels[SKIFF_LOG_##subsystem] >= SKIFF_LOG_##level, 0)

/* As in skiff_log(INFO, QP, qp->context, 0, "destroyed QP %u", qp->qp_num). */
#define skiff_log(level, subsystem, context, err, ...)                            \
	do {                                                                      \
		if (skiff_log_wanted(level, subsystem))                           \
			skiff_log_write(SKIFF_LOG_##level, SKIFF_LOG_##subsystem, \
					(context)->device, err, __VA_ARGS__);     \
	} while (0)

#endif
