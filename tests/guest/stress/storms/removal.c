// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Storms that take devices, or the whole module, from under a busy connection. */
#include <sys/syscall.h>

#include "storm.h"

#define MODULE "rdma_skiff"

static bool has_fatal_event(struct side *side)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(side->context, &event)) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			return true;
	}
	return false;
}

static void expect_removed(const struct place *place)
{
	AWAIT(has_fatal_event(place->side));
	AWAIT(!device_exists(place->device));
}

/* Makes the background traffic as busy as it can be, and picks the end to strike. */
static const struct place *take_aim(void)
{
	flow_close(background[0]);
	flow_close(background[1]);
	flow_start_pair(background, 0);
	return &ANY_OF(places);
}

static unsigned int expect_both_told(void)
{
	expect_told(background[0]);
	expect_told(background[1]);
	end_scene();
	return 1;
}

unsigned int delete_link_round(unsigned int number)
{
	const struct place *place = take_aim();
	struct ibv_alloc_dm_attr attr = { .length = 12 * KIB };
	struct ibv_dm *dm = MUST(ibv_alloc_dm(place->side->context, &attr));
	struct ibv_mr *mr = MUST(ibv_reg_dm_mr(place->side->pd, dm, 0, KIB, IBV_ACCESS_ZERO_BASED));

	delete_link(place->device);
	expect_removed(place);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, 0, &number, sizeof(number)), EIO);
	CHECK_OK(ibv_dereg_mr(mr));
	CHECK_OK(ibv_free_dm(dm));
	return expect_both_told();
}

unsigned int toolkit_removal_round(unsigned int number)
{
	const struct place *place = &places[(lane + number) % 2];
	struct works *works = works_start();

	delete_link(place->device);
	expect_removed(place);
	works_expect_end(works);
	return expect_both_told();
}

/* A veth takes its other end along. */
unsigned int delete_netdev_round(unsigned int number)
{
	const struct place *place = take_aim();

	shell_at(place, "ip link del", place->netdev);
	expect_removed(&places[0]);
	expect_removed(&places[1]);
	return expect_both_told();
}

unsigned int delete_namespace_round(unsigned int number)
{
	take_aim();
	shell("ip netns del %s", places[1].namespace);
	expect_removed(&places[0]);
	expect_removed(&places[1]);
	return expect_both_told();
}

static int try_unload(void)
{
	return syscall(SYS_delete_module, MODULE, 0) ? errno : 0;
}

static bool module_is_unused(void)
{
	char count[16];

	CHECK(try_read_file("/sys/module/" MODULE "/refcnt", count, sizeof(count)));
	return !atoi(count);
}

/* It must go at the first try. */
static void reload(void)
{
	AWAIT(module_is_unused());
	CHECK_OK(try_unload());
	CHECK(!device_exists(places[0].device) && !device_exists(places[1].device));
	shell("modprobe " MODULE);
}

/* Once after traffic, with the devices still there, and once having done nothing. */
unsigned int reload_round(unsigned int number)
{
	take_aim();
	CHECK_EQUAL(try_unload(), EWOULDBLOCK);
	expect_flowing(background[0]);
	end_scene();
	reload();
	reload();
	return 1;
}
