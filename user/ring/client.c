// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opens and closes a client, calls the module's methods, and has the few general helpers. */

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ring.h"

#define MAX_ATTRS 8
#define SPINS_PER_YIELD 1000

/* It yields now and then, because in a guest or a container the holder may need this very CPU. */
void skiff_lock_contended(struct skiff_lock *lock)
{
	for (unsigned int spins = 1;
	     load_relaxed(&lock->held) || __atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
	     spins++)
		if (!(spins % SPINS_PER_YIELD))
			sched_yield();
}

void *skiff_alloc(size_t size)
{
	void *object;

	size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	object = aligned_alloc(CACHE_LINE, size);
	return object ? memset(object, 0, size) : NULL;
}

struct ib_uverbs_attr skiff_attr_object(uint16_t id, uint64_t handle)
{
	return (struct ib_uverbs_attr){
		.attr_id = id,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = handle,
	};
}

struct ib_uverbs_attr skiff_attr_out(uint16_t id, void *data, uint16_t size)
{
	struct ib_uverbs_attr attr = skiff_attr_object(id, (uintptr_t)data);

	attr.len = size;
	return attr;
}

/* uverbs takes input of up to eight bytes by value, in the field that otherwise points to it. */
struct ib_uverbs_attr skiff_attr_in(uint16_t id, const void *data, uint16_t size)
{
	struct ib_uverbs_attr attr = skiff_attr_out(id, (void *)data, size);

	if (size <= sizeof(attr.data)) {
		attr.data = 0;
		memcpy(&attr.data, data, size);
	}
	return attr;
}

int skiff_call(int command_fd, uint16_t object, uint16_t method, struct ib_uverbs_attr *attrs,
	       size_t count)
{
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attrs[MAX_ATTRS];
	} request;

	if (count > MAX_ATTRS)
		return E2BIG;
	request.header = (struct ib_uverbs_ioctl_hdr){
		.length = sizeof(request.header) + count * sizeof(*attrs),
		.object_id = object,
		.method_id = method,
		.num_attrs = count,
		.driver_id = SKIFF_DRIVER_ID,
	};
	memcpy(request.attrs, attrs, count * sizeof(*attrs));
	/* uverbs says EPROTONOSUPPORT if the module does not have the method. */
	if (ioctl(command_fd, RDMA_VERBS_IOCTL, &request))
		return errno == EPROTONOSUPPORT ? EOPNOTSUPP : errno;
	memcpy(attrs, request.attrs, count * sizeof(*attrs));
	return 0;
}

static int open_kick_fd(struct skiff_client *client)
{
	struct ib_uverbs_attr fd = skiff_attr_object(SKIFF_ATTR_KICK_OPEN_FD, 0);
	int err = skiff_call(client->command_fd, SKIFF_OBJECT_KICK, SKIFF_METHOD_KICK_OPEN, &fd, 1);

	if (!err)
		client->kick_fd = fd.data;
	return err;
}

int skiff_client_open(struct skiff_client *client, int command_fd,
		      const struct skiff_alloc_context_resp *offer)
{
	void *page = mmap(NULL, offer->doorbell_mmap_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			  command_fd, offer->doorbell_mmap_offset);
	int err;

	if (page == MAP_FAILED)
		return errno;
	client->page = page;
	client->page_size = offer->doorbell_mmap_size;
	client->command_fd = command_fd;
	client->kick_fd = -1;
	pthread_mutex_init(&client->arenas.lock, NULL);
	err = skiff_tail_table_init(&client->tails) ?: open_kick_fd(client);
	if (err)
		skiff_client_close(client);
	return err;
}

void skiff_client_close(struct skiff_client *client)
{
	skiff_arenas_free(&client->arenas);
	skiff_tail_table_free(&client->tails);
	if (client->kick_fd >= 0)
		close(client->kick_fd);
	munmap(client->page, client->page_size);
}
