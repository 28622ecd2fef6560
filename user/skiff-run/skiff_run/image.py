# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Unpacks the kernel on the host. In the guest that takes a second for zstd, and more for xz.

QEMU can start the ELF file that is inside a bzImage, if that has the entry point of CONFIG_PVH.
"""

import struct
from pathlib import Path

from .build import Kernel, cache_folder, digest_of, locked
from .modules import decompress

# From Linux's Documentation/arch/x86/boot.rst.
SETUP_SECTS, PAYLOAD_OFFSET, SECTOR_BYTES = 0x1f1, 0x248, 512
# Kbuild appends the unpacked size to these formats.
SUFFIXES, SIZE_BYTES = {"CONFIG_KERNEL_XZ 1": ".xz", "CONFIG_KERNEL_ZSTD 1": ".zst"}, 4


def payload(image: bytes) -> bytes:
    offset, length = struct.unpack_from("<II", image, PAYLOAD_OFFSET)
    start = (image[SETUP_SECTS] + 1) * SECTOR_BYTES + offset
    return image[start:start + length - SIZE_BYTES]


def fastest(kernel: Kernel) -> Path:
    """The file that boots this kernel soonest."""
    config = (kernel.build / "include/generated/autoconf.h").read_text()
    suffix = next((suffix for option, suffix in SUFFIXES.items() if option in config), None)
    if not suffix or "CONFIG_PVH 1" not in config:
        return kernel.image
    unpacked = cache_folder() / "images" / f"{kernel.release}-{digest_of({'': kernel.image})}"
    if not unpacked.exists():
        with locked(unpacked.parent):
            partial = unpacked.with_name(".partial")
            partial.write_bytes(decompress(payload(kernel.image.read_bytes()), suffix))
            partial.rename(unpacked)
    return unpacked
