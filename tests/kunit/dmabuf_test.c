// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Mapping the dma-bufs of exporters that a guest lacks, and what is left held after a refusal. */

#include <linux/dma-buf.h>
#include <linux/file.h>

#include "client.h"
#include "verbs/verbs.h"

#define BUFFER_BYTES (4 * PAGE_SIZE)

/* A GPU's driver, and the job that uses it. It belongs to the test's thread. */
struct exporter {
	struct dma_buf_ops ops;
	struct dma_buf *buffer;
	u8 *memory;
	bool in_io_memory;
	int pin_error, access_error;
	int attachments, pins, accesses, mappings;

	struct skiff_quota quota;
	struct skiff_account account;
	s64 charged, limit;
};

#define exporter_of(buffer) ((struct exporter *)(buffer)->priv)

static int attach(struct dma_buf *buffer, struct dma_buf_attachment *attachment)
{
	exporter_of(buffer)->attachments++;
	return 0;
}

static void detach(struct dma_buf *buffer, struct dma_buf_attachment *attachment)
{
	exporter_of(buffer)->attachments--;
}

static int pin(struct dma_buf_attachment *attachment)
{
	struct exporter *exporter = exporter_of(attachment->dmabuf);

	exporter->pins += !exporter->pin_error;
	return exporter->pin_error;
}

static void unpin(struct dma_buf_attachment *attachment)
{
	exporter_of(attachment->dmabuf)->pins--;
}

static int begin_access(struct dma_buf *buffer, enum dma_data_direction direction)
{
	exporter_of(buffer)->accesses += !exporter_of(buffer)->access_error;
	return exporter_of(buffer)->access_error;
}

static int end_access(struct dma_buf *buffer, enum dma_data_direction direction)
{
	exporter_of(buffer)->accesses--;
	return 0;
}

static int map_for_cpu(struct dma_buf *buffer, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, exporter_of(buffer)->memory);
	map->is_iomem = exporter_of(buffer)->in_io_memory;
	exporter_of(buffer)->mappings++;
	return 0;
}

static void unmap_for_cpu(struct dma_buf *buffer, struct iosys_map *map)
{
	exporter_of(buffer)->mappings--;
}

/* The device has no DMA to map for. */
static struct sg_table *map_for_dma(struct dma_buf_attachment *attachment,
				    enum dma_data_direction direction)
{
	return ERR_PTR(-EIO);
}

static void unmap_for_dma(struct dma_buf_attachment *attachment, struct sg_table *table,
			  enum dma_data_direction direction)
{
}

static void release(struct dma_buf *buffer)
{
}

static const struct dma_buf_ops movable_ops = {
	.attach = attach,
	.detach = detach,
	.pin = pin,
	.unpin = unpin,
	.begin_cpu_access = begin_access,
	.end_cpu_access = end_access,
	.vmap = map_for_cpu,
	.vunmap = unmap_for_cpu,
	.map_dma_buf = map_for_dma,
	.unmap_dma_buf = unmap_for_dma,
	.release = release,
};

static bool charge(struct skiff_quota *quota, enum skiff_resource resource, s64 amount)
{
	struct exporter *exporter = container_of(quota, struct exporter, quota);

	if (resource != SKIFF_RESOURCE_PINNED_BYTES || exporter->charged + amount > exporter->limit)
		return false;
	exporter->charged += amount;
	return true;
}

static int export(struct kunit *test)
{
	struct exporter *exporter = kunit_kzalloc(test, sizeof(*exporter), GFP_KERNEL);
	struct dma_buf_export_info info = {
		.exp_name = "test", .size = BUFFER_BYTES, .flags = O_RDWR, .priv = exporter
	};

	KUNIT_ASSERT_NOT_NULL(test, exporter);
	exporter->memory = kunit_kzalloc(test, BUFFER_BYTES, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, exporter->memory);
	exporter->ops = movable_ops;
	exporter->limit = BUFFER_BYTES;
	exporter->quota.charge = charge;
	exporter->account.quota = &exporter->quota;
	exporter->account.device = to_skiff_device(skiff_client_open(test, true)->device);
	info.ops = &exporter->ops;
	exporter->buffer = dma_buf_export(&info);
	test->priv = exporter;
	return PTR_ERR_OR_ZERO(exporter->buffer);
}

/* After every case, nothing may be held. */
static void audit_and_free(struct kunit *test)
{
	struct exporter *exporter = test->priv;

	if (!exporter || IS_ERR(exporter->buffer))
		return;
	KUNIT_EXPECT_EQ(test, exporter->attachments, 0);
	KUNIT_EXPECT_EQ(test, exporter->pins, 0);
	KUNIT_EXPECT_EQ(test, exporter->accesses, 0);
	KUNIT_EXPECT_EQ(test, exporter->mappings, 0);
	KUNIT_EXPECT_EQ(test, exporter->charged, 0);
	KUNIT_EXPECT_EQ(test, file_count(exporter->buffer->file), 1);
	/* dma_buf_put() would release it later, when the exporter has been freed. */
	__fput_sync(exporter->buffer->file);
}

static void expect_mapped(struct kunit *test, int pins)
{
	struct exporter *exporter = test->priv;
	struct skiff_dmabuf *hold;
	u8 *start = skiff_dmabuf_map(&exporter->account, exporter->buffer, 100, 8, true, &hold);

	KUNIT_ASSERT_PTR_EQ(test, start, exporter->memory + 100);
	KUNIT_EXPECT_EQ(test, exporter->attachments, 1);
	KUNIT_EXPECT_EQ(test, exporter->pins, pins);
	KUNIT_EXPECT_EQ(test, exporter->accesses, 1);
	KUNIT_EXPECT_EQ(test, exporter->charged, BUFFER_BYTES);
	skiff_dmabuf_unmap(hold);
}

static void expect_refused(struct kunit *test, int err)
{
	struct exporter *exporter = test->priv;
	struct skiff_dmabuf *hold = NULL;
	u8 *start = skiff_dmabuf_map(&exporter->account, exporter->buffer, 0, 8, true, &hold);

	KUNIT_EXPECT_EQ(test, PTR_ERR(start), err);
	KUNIT_EXPECT_NULL(test, hold);
}

#define exporter_in(test) ((struct exporter *)(test)->priv)

static void movable_buffer_is_pinned(struct kunit *test)
{
	expect_mapped(test, 1);
}

static void fixed_buffer_is_attached(struct kunit *test)
{
	exporter_in(test)->ops.pin = NULL;
	exporter_in(test)->ops.unpin = NULL;
	expect_mapped(test, 0);
}

static void no_mapping_for_the_cpu(struct kunit *test)
{
	exporter_in(test)->ops.vmap = NULL;
	expect_refused(test, -EOPNOTSUPP);
}

static void io_memory(struct kunit *test)
{
	exporter_in(test)->in_io_memory = true;
	expect_refused(test, -EOPNOTSUPP);
}

static void pin_fails(struct kunit *test)
{
	exporter_in(test)->pin_error = -ENOSPC;
	expect_refused(test, -ENOSPC);
}

static void access_fails(struct kunit *test)
{
	exporter_in(test)->access_error = -EINTR;
	expect_refused(test, -EINTR);
}

static void over_the_jobs_limit(struct kunit *test)
{
	exporter_in(test)->limit--;
	expect_refused(test, -EDQUOT);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(movable_buffer_is_pinned),
	KUNIT_CASE(fixed_buffer_is_attached),
	KUNIT_CASE(no_mapping_for_the_cpu),
	KUNIT_CASE(io_memory),
	KUNIT_CASE(pin_fails),
	KUNIT_CASE(access_fails),
	KUNIT_CASE(over_the_jobs_limit),
	{},
};

static struct kunit_suite dmabuf_suite = {
	.name = "skiff_dmabuf",
	.init = export,
	.exit = audit_and_free,
	.test_cases = cases,
};

kunit_test_suite(dmabuf_suite);
