# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Packs the guest's first file system: busybox, the scripts in guest/, modules and the job."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from . import modules
from .build import Kernel, find_busybox
from .failure import Failure
from .options import NICS, Node, Options

GUEST_SCRIPTS = Path(__file__).resolve().parents[1] / "guest"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INHERITED = ("HOME", "LANG", "LC_ALL", "TERM", "TZ")


def cpio(files: dict[str, bytes]) -> bytes:
    """An archive in the "newc" format, with the folders that the files need."""
    folders = sorted({str(parent) for name in files for parent in PurePosixPath(name).parents})
    entries: list[tuple[str, int, bytes]] = [(name, stat.S_IFDIR, b"") for name in folders]
    entries += [(name, stat.S_IFREG, data) for name, data in files.items()]
    archive = bytearray()
    for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")]):
        header = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        archive += b"070701" + b"%08x" * len(header) % header
        for part in (name.encode() + b"\0", data):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)


def word_list(words: Iterable[str]) -> bytes:
    """No shell parses the user's text: the guest reads it as NUL-terminated words."""
    return b"".join(os.fsencode(word) + b"\0" for word in words)


def environment(options: Options) -> list[str]:
    path = ["/run/skiff/build/bin", *os.get_exec_path(), *SYSTEM_PATH.split(":")]
    if options.networked:
        path.insert(0, "/run/skiff/bin")
    inherited = [f"{name}={os.environ[name]}" for name in INHERITED if name in os.environ]
    return ["PATH=" + ":".join(dict.fromkeys(path)), *inherited, *options.environment]


def module_files(kernel: Kernel, build: Path, others: list[modules.Module],
                 needs_skiff: bool) -> dict[str, bytes]:
    skiff = build / "module" / kernel.release / "rdma_skiff.ko"
    ours = [modules.read_module(skiff, [kernel.release])] if skiff.exists() else []
    # A later module replaces an earlier one of the same name.
    known = {m.name: m for m in ours + others if m.release == kernel.release}
    if needs_skiff and "rdma_skiff" not in known:
        raise Failure(f"{skiff} has not been built")
    files = {f"skiff/modules/{name}.ko": module.image for name, module in known.items()}
    files["skiff/modprobe.conf"] = "".join(m.modprobe_rules() for m in known.values()).encode()
    for index, image in enumerate(modules.boot_images(kernel)):
        files[f"boot/{index:02}.ko"] = image
    return files


def ssh_files(build: Path) -> dict[str, bytes]:
    try:
        return {"skiff/bin/ssh": (build / "nodes/ssh-client").read_bytes(),
                "skiff/ssh-server": (build / "nodes/ssh-server").read_bytes()}
    except FileNotFoundError as error:
        raise Failure(f"{error.filename} has not been built") from None


def pack(options: Options, node: Node, kernel: Kernel, build: Path, others: list[modules.Module],
         token: str) -> bytes:
    """others are the modules of --module, of which the node gets those for its kernel."""
    provider = any(build.glob("lib/libskiff-rdmav*.so"))
    job = {
        "settings": [token, os.getcwd(), str(build), str(kernel.modules),
                     "yes" if provider else "", node.driver if options.device else "",
                     "yes" if options.count_instructions else "", str(options.mtu),
                     str(node.number), str(len(options.nodes)),
                     NICS[node.nic].module if options.networked else ""],
        "command": options.command,
        "environment": environment(options),
        "writable": [str(folder) for folder in sorted(options.writable)],
    }
    return cpio({
        "init": (GUEST_SCRIPTS / "init").read_bytes(),
        "skiff/busybox": find_busybox().read_bytes(),
        "skiff/run": (GUEST_SCRIPTS / "run").read_bytes(),
        **{f"skiff/{name}": word_list(words) for name, words in job.items()},
        **module_files(kernel, build, others, options.device and node.driver == "skiff"),
        **(ssh_files(build) if options.networked else {}),
    })
