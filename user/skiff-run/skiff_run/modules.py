# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads kernel modules, so that the guest needs no depmod."""

import gzip
import lzma
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .build import Kernel, run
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


def decompress(data: bytes, suffix: str) -> bytes:
    if suffix == ".zst":
        if not shutil.which("zstd"):
            raise Failure("zstd is needed to unpack this kernel; install it")
        return subprocess.run(["zstd", "-dc"], input=data, stdout=subprocess.PIPE,
                              check=True).stdout
    if suffix == ".xz":
        return lzma.decompress(data)
    return gzip.decompress(data) if suffix == ".gz" else data


def read_image(path: Path) -> bytes:
    return decompress(path.read_bytes(), path.suffix)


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


def read_module(path: Path, releases: Collection[str], strip: bool = False) -> Module:
    """releases are those of the kernels in the run."""
    image = without_debug_sections(path) if strip else read_image(path)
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


def without_debug_sections(path: Path) -> bytes:
    """They are most of the file, which the guest would have to copy three times."""
    with open(os.memfd_create("module"), "rb") as copy:
        run(["objcopy", "--strip-debug", str(path), f"/proc/{os.getpid()}/fd/{copy.fileno()}"],
            "stripping the module", f"{path} is damaged")
        return copy.read()


class Loader:
    """Finds modules on the host, where unpacking them takes a tenth of the guest's time."""

    def __init__(self, kernel: Kernel, others: dict[str, Module]) -> None:
        self.kernel = kernel
        self.others = others
        lines = (kernel.modules / "modules.dep").read_text().splitlines()
        self.index = {name_of(line.partition(":")[0]): line for line in lines}
        self.taken: set[str] = set()

    def take(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each module comes once, after those that it needs. What is built in is left out."""
        for name in map(name_of, names):
            if name in self.taken:
                continue
            self.taken.add(name)
            if name in self.others:
                yield from self.take(self.others[name].depends)
                yield name, self.others[name].image
            elif name in self.index:
                path, _, depends = self.index[name].partition(":")
                yield from self.take(reversed(depends.split()))
                yield name, read_image(self.kernel.modules / path)


def parameters(name: str, kernel_arguments: list[str]) -> str:
    """The words MODULE.PARAMETER=VALUE for this module, which modprobe would have passed on."""
    words = re.findall(r'(?:[^\s"]|"[^"]*")+', " ".join(kernel_arguments))
    parts = (word.partition(".") for word in words)
    return " ".join(rest for module, _, rest in parts if name_of(module) == name and rest)
