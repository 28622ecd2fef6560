# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads kernel modules, so that the guest needs no depmod."""

import gzip
import lzma
import re
import struct
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .build import Kernel
from .failure import Failure

BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
GUEST_FOLDER = "/run/skiff/modules"


@dataclass
class Module:
    name: str
    release: str
    depends: list[str]
    aliases: list[str]
    image: bytes

    def modprobe_rules(self) -> str:
        load = f"insmod {GUEST_FOLDER}/{self.name}.ko $CMDLINE_OPTS"
        if self.depends:
            load = f"modprobe -a {' '.join(self.depends)} && {load}"
        rules = [f"alias {alias} {self.name}" for alias in self.aliases]
        return "\n".join([*rules, f"install {self.name} {load}", ""])


def read_image(path: Path) -> bytes:
    if path.suffix == ".zst":
        return subprocess.run(["zstd", "-dc", path], stdout=subprocess.PIPE, check=True).stdout
    data = path.read_bytes()
    if path.suffix == ".xz":
        return lzma.decompress(data)
    return gzip.decompress(data) if path.suffix == ".gz" else data


def read_modinfo(image: bytes) -> list[bytes]:
    """The strings of a 64-bit ELF file's .modinfo section; none if it is no such file."""
    with suppress(struct.error, IndexError, OverflowError):
        magic, table, entry_size, count, names = struct.unpack_from("<5s35xQ10x3H", image)
        if magic != b"\x7fELF\x02":
            return []
        sections = [struct.unpack_from("<I20xQQ", image, table + index * entry_size)
                    for index in range(count)]
        for name, offset, size in sections:
            if image.startswith(b".modinfo\0", sections[names][1] + name):
                return image[offset:offset + size].split(b"\0")
    return []


def read_module(path: Path, releases: Collection[str]) -> Module:
    """releases are those of the kernels in the run."""
    image = read_image(path)
    modinfo = [entry.partition(b"=") for entry in read_modinfo(image)]

    def field(name: bytes) -> list[str]:
        return [value.decode(errors="replace") for key, _, value in modinfo if key == name]

    names = field(b"name")
    if not names or not field(b"vermagic"):
        raise Failure(f"{path} is not a kernel module")
    release = field(b"vermagic")[0].split(" ")[0]
    if release not in releases:
        raise Failure(f"{path} was built for Linux {release}, "
                      f"but the guest runs {' or '.join(sorted(releases))}")
    depends = re.findall(r"[\w-]+", ",".join(field(b"depends")))
    return Module(names[0], release, depends, field(b"alias"), image)


def name_of(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].replace("-", "_")


def has_module(kernel: Kernel, name: str) -> bool:
    """Whether modprobe would succeed, which it does for what is built in too."""
    return any(name_of(line.partition(":")[0]) == name
               for index in ("modules.dep", "modules.builtin")
               for line in (kernel.modules / index).read_text().splitlines())


def boot_images(kernel: Kernel) -> list[bytes]:
    """The modules that the guest needs to reach the host's files, in the order of loading."""
    order: list[str] = []
    for line in (kernel.modules / "modules.dep").read_text().splitlines():
        path, _, depends = line.partition(":")
        if name_of(path) in BOOT_MODULES:
            order += [*reversed(depends.split()), path]
    return [read_image(kernel.modules / path) for path in dict.fromkeys(order)]
