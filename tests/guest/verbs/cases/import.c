// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Using a context, and its PDs, MRs and device memory, from somewhere other than its maker. */
#include <sys/wait.h>
#include <unistd.h>

#include "../../harness/harness.h"

#define NO_SUCH_HANDLE 0x7fffff

static void close_import(void *object)
{
	struct side *side = object;

	ibv_unimport_pd(side->pd);
	CHECK_OK(ibv_close_device(side->context));
	free(side);
}

static struct side *import_side(const struct side *original)
{
	struct side *side = MUST(malloc(sizeof(*side)));

	*side = *original;
	side->context = MUST(ibv_import_device(dup(original->context->cmd_fd)));
	side->pd = MUST(ibv_import_pd(side->context, original->pd->handle));
	CHECK_EQUAL(side->context->num_comp_vectors, original->context->num_comp_vectors);
	return own(side, NULL, close_import);
}

static void unimport_mr(void *mr)
{
	ibv_unimport_mr(mr);
}

static struct slice import_slice(struct side *side, struct slice slice)
{
	struct buffer *buffer = allocate(sizeof(*buffer));

	*buffer = *slice.buffer;
	buffer->mr = own(MUST(ibv_import_mr(side->pd, buffer->mr->handle)), NULL, unimport_mr);
	CHECK_EQUAL(buffer->mr->length, buffer->length);
	slice.buffer = buffer;
	return slice;
}

static struct end *join_sides(struct side *one, struct side *other)
{
	return join(new_end(one, defaults(IBV_QPT_RC)), new_end(other, defaults(IBV_QPT_RC)));
}

/* The two share a doorbell page, and each defers its own bursts. */
static void side_by_side(void)
{
	struct end *original = pair(IBV_QPT_RC);
	struct side *side = import_side(&near);
	struct end *ends[] = { original, join_sides(side, &far) };
	struct request *sends[2];

	for (int i = 0; i < 2; i++) {
		sends[i] = many(ends[i], IBV_WR_SEND, 8, 12);
		prepare(ends[i], sends[i], 12);
	}
	for (int i = 0; i < 2 * 12; i++)
		post(ends[i % 2], &sends[i % 2][i / 2], 1);
	for (int i = 0; i < 2; i++)
		finish(ends[i], sends[i], 12);

	step("after the importer has gone");
	release_down_to(side);
	exchange(original, IBV_WR_SEND, 8);
}

static _Noreturn void write_as_importer(struct slice source, struct slice target, uint32_t handle)
{
	void *mark = allocate(1);
	struct side *one = import_side(&near), *other = import_side(&far);
	struct ibv_dm *dm = MUST(ibv_import_dm(one->context, handle));
	struct end *end = join_sides(one, other);
	struct request write = request(end, IBV_WR_RDMA_WRITE, import_slice(one, source),
				       import_slice(other, target));

	post(end, &write, 1);
	expect_sent(end, &write);
	CHECK_OK(ibv_memcpy_to_dm(dm, 0, bytes_of(source), source.length));
	ibv_unimport_dm(dm);
	release_down_to(mark);
	_exit(EXIT_SUCCESS);
}

static void another_process(void)
{
	struct slice source = memory(&near, 9000), target = memory(&far, 9000);
	struct slice copy = unregistered(9000, 0);
	struct ibv_alloc_dm_attr attr = { .length = 9000 };
	struct ibv_dm *dm = MUST(ibv_alloc_dm(near.context, &attr));
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child)
		write_as_importer(source, target, dm->handle);
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
	model_copy(target, source);
	model_copy(copy, source);
	CHECK_OK(ibv_memcpy_from_dm(bytes_of(copy), dm, 0, copy.length));
	CHECK_OK(ibv_free_dm(dm));
}

static void outlives_its_maker(void)
{
	struct side maker = { .device = near.device, .source = near.source }, *side;

	side_open(&maker);
	side = import_side(&maker);
	ibv_unimport_pd(maker.pd);
	CHECK_OK(ibv_close_device(maker.context));
	exchange(join_sides(side, &far), IBV_WR_SEND, 8);
}

static void importer_destroys(void)
{
	struct ibv_alloc_dm_attr attr = { .length = 64 };
	struct ibv_context *context = import_side(&near)->context;
	struct ibv_pd *pd = MUST(ibv_alloc_pd(near.context));
	struct ibv_dm *dm = MUST(ibv_alloc_dm(near.context, &attr));
	struct ibv_mr *mr = MUST(ibv_reg_dm_mr(pd, dm, 8, 24, IBV_ACCESS_ZERO_BASED));
	struct ibv_pd *imported_pd = MUST(ibv_import_pd(context, pd->handle));
	struct ibv_mr *imported_mr = MUST(ibv_import_mr(imported_pd, mr->handle));

	CHECK(imported_mr->length == 24 && imported_mr->rkey == mr->rkey);
	CHECK_EQUAL(ibv_dealloc_pd(imported_pd), EBUSY);
	CHECK_OK(ibv_dereg_mr(imported_mr));
	CHECK_OK(ibv_free_dm(MUST(ibv_import_dm(context, dm->handle))));
	CHECK_OK(ibv_dealloc_pd(imported_pd));
	CHECK_REFUSED(ibv_import_pd(context, pd->handle), ENOENT);
	ibv_unimport_mr(mr);
	ibv_unimport_dm(dm);
	ibv_unimport_pd(pd);
}

/* free() writes over the start of what it takes, so a PD that went too soon would show. */
static void unimport_in_any_order(void)
{
	struct ibv_context *context = import_side(&near)->context;
	struct ibv_mr *original = memory(&near, 8).buffer->mr;
	struct ibv_pd *pd = MUST(ibv_import_pd(context, near.pd->handle));
	struct ibv_mr *mr = MUST(ibv_import_mr(pd, original->handle));

	ibv_unimport_pd(pd);
	CHECK(mr->pd->context == context && mr->pd->handle == near.pd->handle);
	ibv_unimport_mr(mr);
}

static void bad_handles(void)
{
	CHECK_REFUSED(ibv_import_pd(near.context, NO_SUCH_HANDLE), ENOENT);
	CHECK_REFUSED(ibv_import_mr(near.pd, NO_SUCH_HANDLE), ENOENT);
	CHECK_REFUSED(ibv_import_dm(near.context, NO_SUCH_HANDLE), ENOENT);
	CHECK_REFUSED(ibv_import_dm(near.context, near.pd->handle), EINVAL);
}

static const struct test_case cases[] = {
	CASE(side_by_side, CLASSIC),	      CASE(another_process, CLASSIC),
	CASE(outlives_its_maker, EXTENDED),   CASE(importer_destroys, CLASSIC),
	CASE(unimport_in_any_order, CLASSIC), CASE(bad_handles, CLASSIC),
};

TOPIC(import, cases)
