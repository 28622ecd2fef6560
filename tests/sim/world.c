// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The start and the end of one run, for the simulator and the fuzzers alike. */

#include "ext/xrc/xrc.h"
#include "sim.h"

struct world world;
struct skiff_device device;
int run_budget;

/* A small quarantine keeps the heap warm, and a leak check would need ptrace. */
const char *__asan_default_options(void)
{
	return "quarantine_size_mb=4:detect_leaks=0:malloc_context_size=2";
}

void compare(const char *file, int line, const char *what, u64 got, u64 wanted)
{
	if (got != wanted)
		fail(file, line, what, got, wanted);
}

static void arrive(struct skiff_arrival *arrival)
{
	if (world.receiver)
		world.receiver(arrival);
	else
		host_arrive(arrival);
}

/* Once, as when the module is loaded. */
void world_init(void)
{
	check(!skiff_atomics_init());
	skiff_stats_init();
	skiff_packet_init();
	skiff_icrc_init();
	check(!skiff_receive_init(arrive));
	check(!skiff_links_init() && !skiff_workers_init() && !skiff_peers_init());
	memory_init();
}

static void open_context(struct skiff_context *context, struct skiff_account *account)
{
	context->account = account;
	check(!skiff_doorbells_create(context) && !skiff_cntrs_open(context));
}

void world_begin(u64 seed)
{
	world = (struct world){ .now = 1, .random = seed, .link.max_train = 64 };
	run_budget = FULL_BUDGET;
	memset(__start_per_cpu, 0, __stop_per_cpu - __start_per_cpu);
	memset(skiff_cpus, 0, sizeof(*skiff_cpus));

	device.nic = (struct skiff_nic){ .stats = &world.stats, .ecn = true };
	world.ends[0] = device.nic;
	world.ends[1] = device.nic;
	skiff_table_init(&device.nic.links);
	device.nic.links.next = FIRST_QPN;
	skiff_table_init(&device.xrc_srqs);
	open_context(&world.process, &world.account);
	open_context(&world.kernel_client, &device.kernel_account);
	world.xrcd = allocate(skiff_xrc_ops.size_ib_xrcd);
	check(!skiff_xrc_ops.alloc_xrcd(world.xrcd, &(struct ib_udata){ &world.process.ib }));
}

/* At both ends. A world begins with none, and so with RoCE alone. */
void world_offer(u8 features)
{
	world.ends[0].features = features;
	world.ends[1].features = features;
}

static void close_context(struct skiff_context *context)
{
	skiff_shared_free(context, &context->memory);
	kfree(context->cntrs);
}

/* Destroys everything, in whatever state it is. No memory, timer or work may be left. */
void world_end(void)
{
	/* To destroy a QP runs it once more, which is no part of the test. */
	world.watch_counter = NULL;
	world.link.severed = true;
	for (u32 i = 0; i < world.qp_count; i++)
		world.qps[i]->flow = NULL;
	for (u32 i = 0; i < world.qp_count; i++)
		qp_destroy(world.qps[i]);
	world.qp_count = 0;
	link_forget(0);
	skiff_pool_free(&skiff_cpus->train.pool);
	close_context(&world.process);
	close_context(&world.kernel_client);
	check_equal(device.nic.ooo_bytes, 0);
	check_equal(world.allocations, 0);
	check(clock_is_idle());
	memory_release();
}
