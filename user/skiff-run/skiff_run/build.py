# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Gets the guest's kernel, and builds skiff for it."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import progress
from .failure import Failure
from .lifetime import signal_at_our_death

SOURCE = Path(__file__).resolve().parents[3]
# In an installed copy this is a link to the provider, libraries and tools.
PREBUILT = SOURCE / "prebuilt"
BUILD_INPUTS = ("Makefile", "Kbuild", "dkms.conf", "include", "kernel", "scripts", "user")
KERNEL_INPUTS = ("Module.symvers", "include/generated/autoconf.h")
# What a calling make leaves in the environment is meant for the user's project, not for skiff.
MAKE_VARIABLES = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")
# A parent's death signals only its child, so this shell passes that on to the whole group.
GROUP_LEADER = ("/bin/sh", "-c", 'trap "trap - TERM; kill 0" TERM; "$@" & wait $!', "sh")


@dataclass
class Kernel:
    release: str
    image: Path
    modules: Path
    build: Path


@dataclass
class Build:
    module: Path
    user: Path  # the folder that has bin and lib


def source_version() -> str:
    return str(re.findall(r'^PACKAGE_VERSION="(.*)"', (SOURCE / "dkms.conf").read_text(), re.M)[0])


def run(command: list[str], doing: str, problem: str) -> str:
    """Returns a command's stdout. The end of skiff-run ends all that the command started."""
    environment = {k: v for k, v in os.environ.items() if k not in MAKE_VARIABLES}
    if not shutil.which(command[0]):
        raise Failure(f"{command[0]} is not installed")
    with subprocess.Popen([*GROUP_LEADER, *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, env=environment, start_new_session=True,
                          preexec_fn=signal_at_our_death(signal.SIGTERM)) as process:
        try:
            output = os.fsdecode(progress.wait_for(process, doing))
        except BaseException:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        sys.stderr.write(output)
        raise Failure(problem)
    return output


def find_kernel(name: str) -> Kernel:
    output = run([str(SOURCE / "scripts/kernel"), name], "getting the kernel",
                 "there is no kernel to boot")
    fields = dict(line.split(" ", 1) for line in output.splitlines())
    return Kernel(fields["release"], Path(fields["image"]), Path(fields["modules"]),
                  Path(fields["build"]))


def find_busybox() -> Path:
    return Path(run([str(SOURCE / "scripts/static-busybox")], "getting busybox",
                    "there is no busybox").rstrip("\n"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "wb") as lock:
        progress.lock(lock.fileno())
        yield


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "skiff"


def digest_of(files: dict[str, Path]) -> str:
    """Times are left out, because a checkout or a restored cache has new ones."""
    digest = hashlib.sha256()
    for name, path in files.items():
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def cached_copy() -> Path:
    """Copies the sources into the cache, once for each version of them and of the system."""
    files = {str(path.relative_to(SOURCE)): path for name in BUILD_INPUTS
             for path in (SOURCE / name, *sorted((SOURCE / name).rglob("*")))
             if path.is_file() and "__pycache__" not in path.parts}
    copy = cache_folder() / "sources" / digest_of({**files, "": Path("/etc/os-release")})
    with locked(copy.parent):
        if not copy.exists():
            partial = copy.with_name(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            for name, path in files.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, partial / name)
            partial.rename(copy)
    return copy


def make(tree: Path, folder: str, kernel: Kernel, what: str, *goals: str) -> None:
    run(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C", str(tree), f"BUILD={folder}",
         f"KDIR={kernel.build}", *goals], f"building {what}",
        f"skiff does not build for Linux {kernel.release}; "
        "--no-build runs the guest with what was built before")


def module_in(folder: Path, kernel: Kernel) -> Path:
    return folder / "module" / kernel.release / "rdma_skiff.ko"


def build_in_place(kernel: Kernel, rebuild: bool) -> Build:
    folder = os.environ.get("SKIFF_BUILD") or "build"
    if rebuild:
        with locked(SOURCE / folder):
            make(SOURCE, folder, kernel, "skiff", "user", "module")
    return Build(module_in(SOURCE / folder, kernel), SOURCE / folder)


def build_in_cache(kernel: Kernel, rebuild: bool) -> Build:
    """What exists here is up to date, as its path depends on all that it was made from."""
    tree = cached_copy()
    headers = digest_of({name: kernel.build / name for name in KERNEL_INPUTS})
    module = tree / "modules" / f"{kernel.release}-{headers}.ko"
    user_is_built = tree / "build/.user"
    if rebuild:
        with locked(tree):
            if not PREBUILT.exists() and not user_is_built.exists():
                progress.say("building the provider, libraries and tools")
                make(tree, "build", kernel, "the provider, libraries and tools", "user")
                user_is_built.touch()
            if not module.exists():
                make(tree, "build", kernel, "the module", "module")
                module.parent.mkdir(exist_ok=True)
                module_in(tree / "build", kernel).rename(module)
                # The objects would be most of a cache that CI has to store and fetch.
                shutil.rmtree(tree / "build/module")
    if PREBUILT.exists():
        # Without its module, the provider would only hide one that the host has installed.
        return Build(module, PREBUILT.resolve() if module.exists() else tree / "build")
    return Build(module, tree / "build")


def build_skiff(kernel: Kernel, rebuild: bool, cached: bool) -> Build:
    """Brings the module, provider and tools up to date."""
    if cached or PREBUILT.is_symlink() or not os.access(SOURCE, os.W_OK):
        return build_in_cache(kernel, rebuild)
    return build_in_place(kernel, rebuild)
