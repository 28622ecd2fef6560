# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Packs the guest's first file system: busybox, the scripts in guest/, modules and the job."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from . import modules
from .build import Build, Kernel, find_busybox
from .failure import Failure
from .options import NICS, Node, Options

GUEST_SCRIPTS = Path(__file__).resolve().parents[1] / "guest"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INHERITED = ("HOME", "LANG", "LC_ALL", "TERM", "TZ")
GUEST_BUILD = "/run/skiff/build"
# The command is root, and has fewer CPUs than most jobs have ranks.
MPI_IN_A_GUEST = ("OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                  "OMPI_MCA_rmaps_base_oversubscribe=1")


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


def mpi_variables(build: Build) -> list[str]:
    text = (build.user / "share/skiff/mpi.env").read_text()
    return [*re.findall(r"^export (\w+=.*)$", text, re.M), *MPI_IN_A_GUEST]


def has_provider(build: Build) -> bool:
    return any(build.user.glob("lib/libskiff-rdmav*.so"))


def environment(options: Options, build: Build) -> list[str]:
    """Of two values for one name, the later counts."""
    path = [f"{GUEST_BUILD}/bin", *os.get_exec_path(), *SYSTEM_PATH.split(":")]
    if options.networked:
        path.insert(0, "/run/skiff/bin")
    inherited = [f"{name}={os.environ[name]}" for name in INHERITED if name in os.environ]
    given = dict(variable.split("=", 1) for variable in options.environment)
    packages = filter(None, [given.get("PKG_CONFIG_PATH"), f"{GUEST_BUILD}/lib/pkgconfig"])
    # The libibverbs of a conda environment or a wheel does not read /etc/libibverbs.d.
    drivers = [f"RDMAV_DRIVERS={GUEST_BUILD}/lib/libskiff",
               f"FI_PROVIDER_PATH={GUEST_BUILD}/lib/libfabric"] * has_provider(build)
    return ["PATH=" + ":".join(dict.fromkeys(path)), *inherited, *drivers,
            *(mpi_variables(build) if options.mpi else []), *options.environment,
            "PKG_CONFIG_PATH=" + ":".join(packages)]


def wanted_modules(options: Options, node: Node) -> list[str]:
    """Those that the guest loads before the command."""
    netdev = [NICS[node.nic].module] if options.networked else ["dummy"] * options.device
    return netdev + ["rdma_ucm", "ib_uverbs", f"rdma_{node.driver}"] * options.device


def module_files(options: Options, node: Node, kernel: Kernel, build: Build,
                 others: list[modules.Module]) -> dict[str, bytes]:
    ours = [modules.read_module(build.module, [kernel.release], strip=True)
            ] if build.module.exists() else []
    # A later module replaces an earlier one of the same name.
    known = {m.name: m for m in ours + others if m.release == kernel.release}
    wanted = wanted_modules(options, node)
    if "rdma_skiff" in wanted and "rdma_skiff" not in known:
        raise Failure(f"{build.module} has not been built")
    files = {f"skiff/modules/{name}.ko": module.image for name, module in known.items()}
    files["skiff/modprobe.conf"] = "".join(m.modprobe_rules() for m in known.values()).encode()
    loader = modules.Loader(kernel, known)
    for index, (_, image) in enumerate(loader.take(modules.BOOT_MODULES)):
        files[f"boot/{index:02}.ko"] = image
    loads = []
    for name, image in loader.take(wanted):
        files[f"skiff/modules/{name}.ko"] = image
        loads += [name, modules.parameters(name, ["dummy.numdummies=0", *options.kernel_arguments])]
    return {**files, "skiff/loads": word_list(loads)}


def ssh_files(build: Path) -> dict[str, bytes]:
    try:
        return {"skiff/bin/ssh": (build / "nodes/ssh-client").read_bytes(),
                "skiff/ssh-server": (build / "nodes/ssh-server").read_bytes()}
    except FileNotFoundError as error:
        raise Failure(f"{error.filename} has not been built") from None


def pack(options: Options, node: Node, kernel: Kernel, build: Build, others: list[modules.Module],
         token: str) -> bytes:
    """others are the modules of --module, of which the node gets those for its kernel."""
    job = {
        "settings": [token, os.getcwd(), str(build.user), str(kernel.modules),
                     "yes" if has_provider(build) else "", node.driver if options.device else "",
                     "yes" if options.count_instructions else "", str(options.mtu),
                     str(node.number), str(len(options.nodes)),
                     "yes" if options.networked else "",
                     "yes" if options.capture and node.driver == "skiff" else ""],
        "command": options.command,
        "environment": environment(options, build),
        "writable": [str(folder) for folder in sorted(options.writable)],
    }
    return cpio({
        "init": (GUEST_SCRIPTS / "init").read_bytes(),
        "skiff/busybox": find_busybox().read_bytes(),
        "skiff/run": (GUEST_SCRIPTS / "run").read_bytes(),
        **{f"skiff/{name}": word_list(words) for name, words in job.items()},
        **module_files(options, node, kernel, build, others),
        **(ssh_files(build.user) if options.networked else {}),
    })
