/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The provider's log. */
#ifndef SKIFF_PROVIDER_LOG_H
#define SKIFF_PROVIDER_LOG_H

#include "provider.h"

/* The numbers are those of rdma-core's VERBS_LOG_LEVEL. */
enum skiff_log_level {
	SKIFF_LOG_NONE,
	SKIFF_LOG_ERROR, /* a verb failed */
	SKIFF_LOG_WARNING, /* a post was refused, or a path MTU does not fit the port */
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
	SKIFF_LOG_DV,
	SKIFF_LOG_SUBSYSTEMS,
};

/* log.c */

bool skiff_log_wanted(enum skiff_log_level level, enum skiff_log_subsystem subsystem);
/* Writes a line if it is wanted, with the words for @err unless that is 0. It keeps errno. */
[[gnu::format(printf, 5, 6)]] void skiff_log(enum skiff_log_level level,
					     enum skiff_log_subsystem subsystem,
					     const struct ibv_device *device, int err,
					     const char *format, ...);

/*
 * The verbs know nothing of the log. For each subsystem that is logged, these put a wrapper in the
 * place of its verbs in @ops, so that a log that is off costs not even a test.
 */
void skiff_log_objects(struct verbs_context_ops *ops);
void skiff_log_queues(struct verbs_context_ops *ops);
void skiff_log_posts(struct verbs_context_ops *ops);
void skiff_log_extended_posts(struct ibv_qp *qp);

/* For the wrappers */

#define UNLOGGED(context) (to_context(context)->unlogged)

#define log_result(subsystem, context, err, ...)                                   \
	skiff_log((err) ? SKIFF_LOG_ERROR : SKIFF_LOG_INFO, SKIFF_LOG_##subsystem, \
		  (context)->device, err, __VA_ARGS__)

/* A wrapper has its verb's name. */
#define log_verb(subsystem, context, err, format, ...) \
	log_result(subsystem, context, err, "%s" format, __func__, ##__VA_ARGS__)

/* @result is a format for @name, which is evaluated only if there is an @object. */
#define log_made(subsystem, context, object, result, name, format, ...)                         \
	((object) ? log_verb(subsystem, context, 0, format " = " result, ##__VA_ARGS__, name) : \
		    log_verb(subsystem, context, errno, format, ##__VA_ARGS__))

#endif
