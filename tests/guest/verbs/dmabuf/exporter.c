// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Two exporters that need no hardware: udmabuf, and vgem, which exports as a GPU's driver does. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exporter.h"

/* The DRM's headers do not come with the C library's, and these are all that is needed of them. */
struct dumb_buffer {
	uint32_t height, width, bits_per_pixel, flags, handle, pitch;
	uint64_t size;
};

struct prime_handle {
	uint32_t handle, flags;
	int32_t fd;
};

#define CREATE_DUMB _IOWR('d', 0xb2, struct dumb_buffer)
#define PRIME_HANDLE_TO_FD _IOWR('d', 0x2d, struct prime_handle)
#define ROW_BYTES 4096

bool exporter_is(const char *name)
{
	return !strcmp(MUST(getenv("EXPORTER")), name);
}

int udmabuf_of(int memfd, size_t offset, size_t bytes)
{
	struct udmabuf_create create = { .memfd = memfd, .offset = offset, .size = bytes };
	int device = open("/dev/udmabuf", O_RDWR), fd;

	CHECK(device >= 0);
	CHECK_OK(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(device, UDMABUF_CREATE, &create);
	CHECK(fd >= 0);
	close(device);
	return fd;
}

int vgem_dmabuf(size_t bytes, int open_mode)
{
	struct dumb_buffer dumb = { bytes / ROW_BYTES, ROW_BYTES, .bits_per_pixel = 8 };
	struct prime_handle prime = { .flags = open_mode };
	int device = open("/dev/dri/card0", O_RDWR);

	CHECK(device >= 0);
	CHECK_OK(ioctl(device, CREATE_DUMB, &dumb));
	CHECK_EQUAL(dumb.size, bytes);
	prime.handle = dumb.handle;
	CHECK_OK(ioctl(device, PRIME_HANDLE_TO_FD, &prime));
	close(device);
	return prime.fd;
}

int new_dmabuf(size_t bytes)
{
	int memfd, fd;

	if (exporter_is("vgem"))
		return vgem_dmabuf(bytes, O_RDWR);
	memfd = memfd_create("dmabuf", MFD_ALLOW_SEALING);
	CHECK_OK(ftruncate(memfd, bytes));
	fd = udmabuf_of(memfd, 0, bytes);
	close(memfd);
	return fd;
}
