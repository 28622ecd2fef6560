/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The provider's log. Each verb has one line that logs its arguments and its result. While the log
 * is off that line only tests a byte, and a post reaches it only when it is refused.
 */
#ifndef SKIFF_PROVIDER_LOG_H
#define SKIFF_PROVIDER_LOG_H

#include <infiniband/verbs.h>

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

/* The level of each subsystem, which is fixed once the library is loaded. */
extern unsigned char skiff_log_levels[SKIFF_LOG_SUBSYSTEMS];

/* Writes a line, which ends with the words for @err unless that is 0. It preserves errno. */
[[gnu::format(printf, 5, 6)]] void skiff_log(enum skiff_log_level level,
					     enum skiff_log_subsystem subsystem,
					     const struct ibv_device *device, int err,
					     const char *format, ...);

#define log_wants(level, subsystem) (skiff_log_levels[SKIFF_LOG_##subsystem] >= (level))

/* The format's arguments are evaluated only if the line is wanted. */
#define log_at(level, subsystem, context, err, ...)                                             \
	(log_wants(level, subsystem) ?                                                          \
		 skiff_log(level, SKIFF_LOG_##subsystem, (context)->device, err, __VA_ARGS__) : \
		 (void)0)

#define log_result(subsystem, context, err, ...) \
	log_at((err) ? SKIFF_LOG_ERROR : SKIFF_LOG_INFO, subsystem, context, err, __VA_ARGS__)

/* Logs the calling function, which must have its verb's name. @format is for the arguments. */
#define log_verb(subsystem, context, err, format, ...) \
	log_result(subsystem, context, err, "%s" format, __func__, ##__VA_ARGS__)

/* The same for a verb that makes an object. On success it adds @name, in the format @result. */
#define log_create(subsystem, context, err, result, name, format, ...)      \
	((err) ? log_verb(subsystem, context, err, format, ##__VA_ARGS__) : \
		 log_verb(subsystem, context, 0, format " = " result, ##__VA_ARGS__, name))

/* explain.c */

/* A string that is returned by value, and so lasts until the line that uses it is written. */
struct skiff_phrase {
	char text[128];
};

struct skiff_phrase skiff_describe_gid(const union ibv_gid *gid);
struct skiff_phrase skiff_describe_qp(enum ibv_qp_type type, const struct ibv_qp_cap *cap);
const char *skiff_why_not_registered(int err, int access);

/* Each ends a refused post: logs the reason, puts any @wr in @bad, and returns @err. */
[[gnu::cold]] int skiff_refuse_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad, int err);
[[gnu::cold]] int skiff_refuse_batch(struct ibv_qp *qp, const struct ibv_mw *mw, int err);
[[gnu::cold]] int skiff_refuse_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
				    struct ibv_recv_wr **bad, int err);
[[gnu::cold]] int skiff_refuse_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
					struct ibv_recv_wr **bad, int err);

/* explain_qp.c. If there is an @err, the last two also add the reason to the device's failures. */

const char *skiff_why_no_path(const struct ibv_ah_attr *attr);
void skiff_log_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask, int err);
void skiff_report_refused_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr, int err);

#endif
