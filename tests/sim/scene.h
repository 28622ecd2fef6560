/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One connection with memory at both ends, for tests that script what happens. */
#ifndef SIM_SCENE_H
#define SIM_SCENE_H

#include "sim.h"

#define SCENE_BYTES 2048

struct scene {
	struct qp *qp;
	struct qp *peer;
	struct skiff_mr_attr *local;
	struct skiff_mr_attr *remote;
};

static inline struct scene scene_create(const struct settings *settings)
{
	struct qp *qp = pair_create(settings);
	struct skiff_mr_attr *local = memory_create(qp, SCENE_BYTES, ALL_ACCESS);

	return (struct scene){ qp, qp->peer, local,
			       memory_create(qp->peer, SCENE_BYTES, ALL_ACCESS) };
}

/* From the start of one memory to the start of the other. */
static inline union send_entry scene_request(const struct scene *scene, u8 opcode, u32 length)
{
	union send_entry entry = {
		.wqe = { .opcode = opcode,
			 .flags = SKIFF_WR_SIGNALED,
			 .count = 1,
			 .remote = { .addr = scene->remote->iova, .rkey = scene->remote->key } },
	};

	entry.wqe.sge[0] = whole(scene->local);
	entry.wqe.sge[0].length = length;
	if (opcode == SKIFF_WR_FETCH_ADD)
		entry.wqe.remote.atomic.swap_add = 1;
	if (scene->qp->settings.service == SKIFF_UD)
		entry.wqe.datagram =
			(struct skiff_wqe_datagram){ scene->qp->number, qpn_of(scene->peer), QKEY };
	return entry;
}

/* Adds @count 16-bit numbers, and fetches the old ones to the second half of the local memory. */
static inline union send_entry scene_typed(const struct scene *scene, u32 count)
{
	union send_entry entry = scene_request(scene, SKIFF_WR_TYPED_ATOMIC, count * sizeof(u16));

	entry.wqe.elements = count;
	entry.wqe.remote.typed.op = SKIFF_ATOMIC_SUM;
	entry.wqe.remote.typed.type = SKIFF_TYPE_UINT16;
	entry.wqe.remote.typed.flags = SKIFF_ATOMIC_FETCH;
	entry.wqe.remote.typed.result_addr = scene->local->iova + SCENE_BYTES / 2;
	entry.wqe.remote.typed.result_lkey = scene->local->key;
	return entry;
}

static inline void scene_post(const struct scene *scene, u8 opcode, u32 length)
{
	union send_entry entry = scene_request(scene, opcode, length);

	qp_post_send(scene->qp, &entry);
}

static inline void scene_post_recv(const struct scene *scene, struct skiff_sge sge)
{
	union recv_entry entry = { .wqe.count = 1 };

	entry.wqe.sge[0] = sge;
	qp_post_recv(scene->peer, &entry);
}

static inline void check_all_succeeded(const struct qp *qp, u32 count)
{
	check_equal(qp->sent.count, count);
	for (u32 i = 0; i < min(count, LOG_ENTRIES); i++)
		check_equal(qp->sent.entries[i].status, IB_WC_SUCCESS);
	check_equal(qp->transport->state, IB_QPS_RTS);
	check_equal(qp->peer->transport->state, IB_QPS_RTS);
}

/* Gives both ends new memory. */
static inline void scene_enlarge(struct scene *scene, u32 length)
{
	scene->local = memory_create(scene->qp, length, ALL_ACCESS);
	scene->remote = memory_create(scene->peer, length, ALL_ACCESS);
}

/* Has both ends change over to frames and learn their round trip, and then clears the counts. */
static inline void scene_change_over(const struct scene *scene)
{
	struct scene back = { scene->peer, scene->qp, scene->remote, scene->local };

	scene_post(scene, SKIFF_WR_WRITE, 0);
	run_until_idle();
	scene_post(&back, SKIFF_WR_READ, 0);
	run_until_idle();
	check(features_of(scene->qp) && features_of(scene->peer));
	scene->qp->sent.count = 0;
	scene->peer->sent.count = 0;
	world.stats = (struct skiff_stats){};
	memset(world.packets, 0, sizeof(world.packets));
}

/* WRITEs or READs new data, checks it, and returns how long that took. */
static inline u64 scene_move(const struct scene *scene, u8 opcode, u32 length)
{
	static u8 data[1 << 20];
	bool read = opcode == SKIFF_WR_READ;
	u64 start = world.now;

	check(length <= sizeof(data));
	random_fill(data, length);
	memory_write(read ? scene->remote : scene->local, 0, data, length);
	scene->qp->sent.count = 0;
	scene_post(scene, opcode, length);
	run_until_logged(&scene->qp->sent, 1);
	check_equal(scene->qp->sent.entries[0].status, IB_WC_SUCCESS);
	check(memory_holds(read ? scene->local : scene->remote, 0, data, length));
	return world.now - start;
}

static inline u64 counted(enum skiff_stat stat)
{
	return world.stats.value[stat];
}

#endif
