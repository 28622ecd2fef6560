// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Adapts the provider to one copy of libibverbs. This is the only file that knows how the releases
 * of rdma-core differ.
 *
 * A library does not tell its release, and the private ABI has changed several times without a
 * change of its number. So the versions of its symbols suggest a layout, and the library is then
 * made to show that it has that layout, which a vendor's fork or a later release may not.
 */

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "rdma_core.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define SLOT(name) (offsetof(struct verbs_context_ops, name) / sizeof(void *))
#define SLOTS (sizeof(struct verbs_context_ops) / sizeof(void *))
#define VERBS_QP_EXTENDED (1U << 1)

/* More than any library will write to a context or read from a table, even an unknown one. */
#define TRIAL_BYTES 4096

/* A run of releases that differ at most in struct ibv_qp_ex. */
struct verbs_release {
	unsigned int first;
	struct verbs_versions versions;
	unsigned int extensions; /* the words of struct verbs_context before its ibv_context */
};

static const struct verbs_release releases[] = {
	{ 39, { 34, 14 }, 40 }, { 57, { 57, 14 }, 40 }, { 59, { 59, 15 }, 43 },
	{ 62, { 59, 16 }, 44 }, { 64, { 64, 17 }, 46 }, { 65, { 65, 18 }, 46 },
};

_Static_assert(sizeof(((struct verbs_context_room *)NULL)->extensions) >= 46 * sizeof(uint64_t),
	       "a context has room for the newest release's");

/* The release that added each slot. Those that are not listed are in all. */
static const uint8_t slot_since[SLOTS] = {
	[SLOT(alloc_buf)] = 64,
	[SLOT(alloc_dmah)] = 59,
	[SLOT(create_comp_cntr)] = 65,
	[SLOT(dealloc_dmah)] = 59,
	[SLOT(destroy_comp_cntr)] = 65,
	[SLOT(dm_export_dmabuf_fd)] = 62,
	[SLOT(free_buf)] = 64,
	[SLOT(inc_comp_cntr)] = 65,
	[SLOT(inc_err_comp_cntr)] = 65,
	[SLOT(qp_attach_comp_cntr)] = 65,
	[SLOT(query_comp_cntr_caps)] = 65,
	[SLOT(query_port_speed)] = 62,
	[SLOT(read_comp_cntr)] = 65,
	[SLOT(read_err_comp_cntr)] = 65,
	[SLOT(reg_mr_ex)] = 59,
	[SLOT(set_comp_cntr)] = 65,
	[SLOT(set_err_comp_cntr)] = 65,
};

#define CALL(member, symbol)                                   \
	{                                                      \
		symbol, offsetof(struct verbs_library, member) \
	}
#define CMD(name) CALL(commands.name, "ibv_cmd_" #name)

static const struct {
	const char *symbol;
	size_t offset;
} calls[] = {
	CALL(alloc_context, "_verbs_init_and_alloc_context"),
	CALL(create_cq_ex, "ibv_cmd_create_cq_ex"),
	CALL(get_context, "ibv_cmd_get_context"),
	CALL(qp_to_qp_ex, "ibv_qp_to_qp_ex"),
	CALL(set_ops, "verbs_set_ops"),
	CALL(unimport_pd, "ibv_unimport_pd"),
	CALL(uninit_context, "verbs_uninit_context"),
	CMD(advise_mr),
	CMD(alloc_dm),
	CMD(alloc_mw),
	CMD(alloc_pd),
	CMD(close_xrcd),
	CMD(create_ah),
	CMD(create_qp_ex),
	CMD(create_srq_ex),
	CMD(dealloc_mw),
	CMD(dealloc_pd),
	CMD(dereg_mr),
	CMD(destroy_ah),
	CMD(destroy_cq),
	CMD(destroy_qp),
	CMD(destroy_srq),
	CMD(free_dm),
	CMD(modify_cq),
	CMD(modify_qp),
	CMD(modify_srq),
	CMD(open_qp),
	CMD(open_xrcd),
	CMD(query_context),
	CMD(query_device_any),
	CMD(query_mr),
	CMD(query_port),
	CMD(query_qp),
	CMD(query_srq),
	CMD(reg_dm_mr),
	CMD(reg_dmabuf_mr),
	CMD(reg_mr),
	CMD(rereg_mr),
	CMD(resize_cq),
};

_Static_assert(ARRAY_SIZE(calls) == 7 + sizeof(struct verbs_commands) / sizeof(void *),
	       "every command is looked up");

static size_t extension_bytes(const struct ibv_device *device)
{
	/* One of the words is a uint64_t even where pointers are smaller. */
	return (verbs_library_of(device)->release->extensions - 1) * sizeof(void *) +
	       sizeof(uint64_t);
}

struct verbs_context *verbs_context_of(struct ibv_context *context)
{
	return (void *)((char *)context - extension_bytes(context->device));
}

/* Returns @size bytes with a struct verbs_context_room at @room_offset. Takes @fd over. */
void *verbs_alloc_context(struct ibv_device *device, int fd, size_t size, size_t room_offset,
			  uint32_t driver_id)
{
	size_t offset = room_offset + offsetof(struct verbs_context_room, context) -
			extension_bytes(device);

	return verbs_library_of(device)->alloc_context(device, fd, size, offset, driver_id);
}

void verbs_set_context_ops(struct ibv_context *context, const struct verbs_context_ops *ops)
{
	const struct verbs_library *library = verbs_library_of(context->device);
	void *slots[TRIAL_BYTES / sizeof(void *)] = {};
	size_t count = 0;

	for (size_t i = 0; i < SLOTS; i++)
		if (slot_since[i] <= library->release->first)
			memcpy(&slots[count++], (void *const *)ops + i, sizeof(*slots));
	library->set_ops(verbs_context_of(context), slots);
}

void verbs_release_context(struct ibv_context *context)
{
	verbs_library_of(context->device)->uninit_context(verbs_context_of(context));
}

int verbs_get_context(struct ibv_context *context, void *response, size_t size)
{
	const struct verbs_library *library = verbs_library_of(context->device);
	struct verbs_context *whole = verbs_context_of(context);

	if (library->release->first >= 57)
		return library->get_context_57(whole, COMMAND, SIZE_OF(get_context), NULL, response,
					       size);
	return library->get_context(whole, COMMAND, SIZE_OF(get_context), response, size);
}

int verbs_create_cq(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
		    struct ibv_cq_ex *cq, void *response, size_t size)
{
	const struct verbs_library *library = verbs_library_of(context->device);
	size_t command_size = SIZE_OF_EXTENDED(create_cq);

	if (library->release->first >= 59)
		return library->create_cq_ex_59(context, attr, NULL, cq, COMMAND, command_size,
						response, size, 0);
	return library->create_cq_ex(context, attr, cq, COMMAND, command_size, response, size, 0);
}

static void set_mask(void *qp, size_t qp_ex_size)
{
	*(uint32_t *)((char *)qp + qp_ex_size) |= VERBS_QP_EXTENDED;
}

/* Lets ibv_qp_to_qp_ex() accept the QP. */
void verbs_set_extended(struct verbs_qp *qp)
{
	set_mask(qp, verbs_library_of(qp->qp.context->device)->qp_ex_size);
}

/* The mask lies right after struct ibv_qp_ex, so the place where it is noticed gives the size. */
static bool measure_qp(struct verbs_library *library)
{
	for (size_t size = offsetof(struct verbs_qp, wr_atomic_write);
	     size <= offsetof(struct verbs_qp, mask); size += sizeof(void *)) {
		union {
			struct ibv_qp qp;
			char room[TRIAL_BYTES];
		} trial = { .room = {} };

		set_mask(&trial, size);
		if (library->qp_to_qp_ex(&trial.qp)) {
			library->qp_ex_size = size;
			return true;
		}
	}
	return false;
}

static void note_the_call(struct ibv_pd *pd)
{
	pd->handle++;
}

/*
 * Makes a context with no device behind it. The library must put its public part where it is
 * expected, and must call the last slot of the table, which moves if any slot is added.
 */
static int try_context(struct verbs_library *library)
{
	struct verbs_device device = { .ops = &library->device_ops, .references = 1 };
	struct verbs_context_room *room;
	struct ibv_pd pd = {};

	room = verbs_alloc_context(&device.device, -1, TRIAL_BYTES, 0, 0);
	if (!room)
		return ENOMEM;
	pd.context = &room->context;
	if (pd.context->device == &device.device) {
		verbs_set_context_ops(pd.context,
				      &(struct verbs_context_ops){ .unimport_pd = note_the_call });
		library->unimport_pd(&pd);
	}
	library->uninit_context((void *)((char *)pd.context - extension_bytes(&device.device)));
	free(room);
	return pd.handle ? 0 : EPROTONOSUPPORT;
}

static bool look_up_calls(struct verbs_library *library, void *handle)
{
	char name[sizeof("verbs_register_driver_4294967295")];

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		void *function = dlsym(handle, calls[i].symbol);

		if (!function)
			return false;
		memcpy((char *)library + calls[i].offset, &function, sizeof(function));
	}
	snprintf(name, sizeof(name), "verbs_register_driver_%u",
		 library->release->versions.private_abi);
	library->register_driver = dlsym(handle, name);
	return library->register_driver;
}

/* Fills in all but the device_ops. Returns EPROTONOSUPPORT if the library's ABI is unknown. */
int verbs_bind(struct verbs_library *library, void *handle, struct verbs_versions versions)
{
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++)
		if (releases[i].versions.private_abi == versions.private_abi &&
		    releases[i].versions.level == versions.level)
			library->release = &releases[i];
	if (!library->release || !look_up_calls(library, handle) || !measure_qp(library))
		return EPROTONOSUPPORT;
	return try_context(library);
}
