// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Maps a dma-buf for an MR. The core's ib_umem_dmabuf gives DMA addresses, which mean nothing to a
 * device that copies with the CPU. So this asks the exporter for a mapping in the kernel instead.
 */

#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/module.h>

#include "verbs/verbs.h"

/* MODULE_IMPORT_NS() wants its argument in quotes on some kernels, and bare on others. */
MODULE_INFO(import_ns, "DMA_BUF");

/* An MR's hold on a dma-buf, all of which is pinned and mapped. It never changes. */
struct skiff_dmabuf {
	struct skiff_account *account;
	struct dma_buf *buffer;
	struct dma_buf_attachment *attachment;
	struct iosys_map map;
	enum dma_data_direction direction;
};

/* Exporters copy their list of pages for each attachment, outside any cgroup. */
static long attachment_bytes(const struct dma_buf *buffer)
{
	return sizeof(struct dma_buf_attachment) +
	       PFN_UP(buffer->size) * sizeof(struct scatterlist);
}

static int charge_dmabuf(struct skiff_account *account, const struct dma_buf *buffer)
{
	int err = skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, buffer->size);

	if (err)
		return err;
	err = skiff_memcg_charge(account, attachment_bytes(buffer));
	if (err)
		skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -(s64)buffer->size);
	return err;
}

static void uncharge_dmabuf(struct skiff_account *account, const struct dma_buf *buffer)
{
	skiff_memcg_uncharge(account->memcg, attachment_bytes(buffer));
	skiff_quota_charge(account, SKIFF_RESOURCE_PINNED_BYTES, -(s64)buffer->size);
}

/* A pinned buffer does not move, but older kernels insist on this function. */
static __maybe_unused void ignore_move(struct dma_buf_attachment *attachment)
{
}

static const struct dma_buf_attach_ops importer_ops = { SKIFF_INIT_MOVE_NOTIFY(ignore_move) };

/*
 * An exporter that can move its buffers is asked to pin this one, and any other does that when it
 * is attached. The attachment is of the exporter's own kind, because otherwise older kernels would
 * map the buffer for DMA, which the device cannot do.
 */
static struct dma_buf_attachment *attach_pinned(struct dma_buf *buffer, struct device *dev)
{
	struct dma_buf_attachment *attachment;
	int err;

	if (!dma_buf_is_dynamic(buffer))
		return dma_buf_attach(buffer, dev);
	attachment = dma_buf_dynamic_attach(buffer, dev, &importer_ops, NULL);
	if (IS_ERR(attachment))
		return attachment;
	dma_resv_lock(buffer->resv, NULL);
	err = dma_buf_pin(attachment);
	dma_resv_unlock(buffer->resv);
	if (!err)
		return attachment;
	dma_buf_detach(buffer, attachment);
	return ERR_PTR(err);
}

static void detach_pinned(struct dma_buf *buffer, struct dma_buf_attachment *attachment)
{
	if (dma_buf_is_dynamic(buffer)) {
		dma_resv_lock(buffer->resv, NULL);
		dma_buf_unpin(attachment);
		dma_resv_unlock(buffer->resv);
	}
	dma_buf_detach(buffer, attachment);
}

/*
 * The udmabuf of Linux 6.12 maps a huge page's first page in the place of each of the others, so
 * data would go to the wrong place. In a sound mapping a head page has a tail page beside it.
 */
static bool maps_wrong_pages(const struct skiff_dmabuf *dmabuf, u64 offset, u64 length)
{
	u64 end = min_t(u64, offset + length + PAGE_SIZE, dmabuf->buffer->size);
	bool head = false;

	if (strcmp(dmabuf->buffer->exp_name, "udmabuf"))
		return false;
	for (u64 at = PAGE_ALIGN_DOWN(offset ? offset - 1 : 0); at < end; at += PAGE_SIZE) {
		struct page *page = vmalloc_to_page(dmabuf->map.vaddr + at);

		if (PageTail(page))
			return false;
		head |= PageHead(page);
		cond_resched();
	}
	return head;
}

static int map_for_cpu(struct skiff_dmabuf *dmabuf, u64 offset, u64 length)
{
	struct ib_device *ib = &dmabuf->account->device->ib;
	struct dma_buf *buffer = dmabuf->buffer;
	int err = dma_buf_vmap_unlocked(buffer, &dmabuf->map);

	if (err)
		return skiff_refuse(ib, err == -ENOMEM ? err : -EOPNOTSUPP,
				    "%s has not mapped its dma-buf: %d", buffer->exp_name, err);
	/* Plain copies and atomics do not work on I/O memory. */
	if (dmabuf->map.is_iomem)
		err = skiff_refuse(ib, -EOPNOTSUPP, "a dma-buf of %s is in I/O memory",
				   buffer->exp_name);
	else if (maps_wrong_pages(dmabuf, offset, length))
		err = skiff_refuse(ib, -EOPNOTSUPP, "this kernel's udmabuf cannot map huge pages");
	if (err)
		dma_buf_vunmap_unlocked(buffer, &dmabuf->map);
	return err;
}

/*
 * Returns the kernel address of the buffer's @length bytes at @offset, and a hold on it in @hold.
 * The data path cannot sleep, so one CPU access lasts for as long as the hold.
 */
u8 *skiff_dmabuf_map(struct skiff_account *account, struct dma_buf *buffer, u64 offset, u64 length,
		     bool writable, struct skiff_dmabuf **hold)
{
	struct ib_device *ib = &account->device->ib;
	struct skiff_dmabuf *dmabuf;
	int err;

	if (offset > buffer->size || length > buffer->size - offset)
		return ERR_PTR(skiff_refuse(ib, -EINVAL, "an MR exceeds its dma-buf of %zu bytes",
					    buffer->size));
	if (writable && !(buffer->file->f_mode & FMODE_WRITE))
		return ERR_PTR(skiff_refuse(ib, -EACCES, "an MR's dma-buf is read-only"));
	if (!buffer->ops->vmap)
		return ERR_PTR(skiff_refuse(ib, -EOPNOTSUPP, "the CPU cannot map a dma-buf of %s",
					    buffer->exp_name));

	dmabuf = kzalloc(sizeof(*dmabuf), GFP_KERNEL_ACCOUNT);
	if (!dmabuf)
		return ERR_PTR(-ENOMEM);
	dmabuf->account = account;
	dmabuf->buffer = buffer;
	dmabuf->direction = writable ? DMA_BIDIRECTIONAL : DMA_FROM_DEVICE;
	err = charge_dmabuf(account, buffer);
	if (err)
		goto free;
	dmabuf->attachment = attach_pinned(buffer, &ib->dev);
	if (IS_ERR(dmabuf->attachment)) {
		err = skiff_refuse(ib, PTR_ERR(dmabuf->attachment), "%s has not pinned its dma-buf",
				   buffer->exp_name);
		goto uncharge;
	}
	err = dma_buf_begin_cpu_access(buffer, dmabuf->direction);
	if (err)
		goto detach;
	err = map_for_cpu(dmabuf, offset, length);
	if (err)
		goto end_access;
	get_dma_buf(buffer);
	*hold = dmabuf;
	return dmabuf->map.vaddr + offset;

end_access:
	dma_buf_end_cpu_access(buffer, dmabuf->direction);
detach:
	detach_pinned(buffer, dmabuf->attachment);
uncharge:
	uncharge_dmabuf(account, buffer);
free:
	kfree(dmabuf);
	return ERR_PTR(err);
}

void skiff_dmabuf_unmap(struct skiff_dmabuf *dmabuf)
{
	struct dma_buf *buffer = dmabuf->buffer;

	dma_buf_vunmap_unlocked(buffer, &dmabuf->map);
	dma_buf_end_cpu_access(buffer, dmabuf->direction);
	detach_pinned(buffer, dmabuf->attachment);
	uncharge_dmabuf(dmabuf->account, buffer);
	dma_buf_put(buffer);
	kfree(dmabuf);
}
