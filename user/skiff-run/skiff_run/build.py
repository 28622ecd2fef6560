# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Gets the guest's kernel, and builds skiff for it."""

import fcntl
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

from .failure import Failure
from .lifetime import signal_at_our_death

SOURCE = Path(__file__).resolve().parents[3]
BUILD_INPUTS = ("Makefile", "Kbuild", "dkms.conf", "include", "kernel", "scripts", "user")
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


def source_version() -> str:
    return str(re.findall(r'^PACKAGE_VERSION="(.*)"', (SOURCE / "dkms.conf").read_text(), re.M)[0])


def run(command: list[str], problem: str) -> str:
    """Returns a command's stdout. The end of skiff-run ends all that the command started."""
    environment = {k: v for k, v in os.environ.items() if k not in MAKE_VARIABLES}
    if not shutil.which(command[0]):
        raise Failure(f"{command[0]} is not installed")
    with subprocess.Popen([*GROUP_LEADER, *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, env=environment, start_new_session=True,
                          preexec_fn=signal_at_our_death(signal.SIGTERM)) as process:
        try:
            output = os.fsdecode(process.communicate()[0])
        except BaseException:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        sys.stderr.write(output)
        raise Failure(problem)
    return output


def find_kernel(name: str) -> Kernel:
    output = run([str(SOURCE / "scripts/kernel"), name], "there is no kernel to boot")
    fields = dict(line.split(" ", 1) for line in output.splitlines())
    return Kernel(fields["release"], Path(fields["image"]), Path(fields["modules"]),
                  Path(fields["build"]))


def find_busybox() -> Path:
    return Path(run([str(SOURCE / "scripts/static-busybox")], "there is no busybox").rstrip("\n"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached_copy() -> Path:
    """Copies the sources into the cache, once for each version of them."""
    files = sorted(path for name in BUILD_INPUTS
                   for path in (SOURCE / name, *(SOURCE / name).rglob("*"))
                   if path.is_file() and "__pycache__" not in path.parts)
    digest = hashlib.sha256()
    for path in files:
        digest.update(bytes(path.relative_to(SOURCE)) + b"\0" + path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
    copy = cache / "skiff/sources" / digest.hexdigest()[:16]
    with locked(copy.parent):
        if not copy.exists():
            partial = copy.with_name(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            for path in files:
                target = partial / path.relative_to(SOURCE)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)
            partial.rename(copy)
    return copy


def build_skiff(kernel: Kernel, rebuild: bool) -> Path:
    """Brings the module, provider and tools up to date, and returns the build folder."""
    in_place = not (SOURCE / ".installed").exists() and os.access(SOURCE, os.W_OK)
    tree = SOURCE if in_place else cached_copy()
    folder = os.environ.get("SKIFF_BUILD") or "build"
    if rebuild:
        with locked(tree / folder):
            run(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C", str(tree),
                 f"BUILD={folder}", f"KDIR={kernel.build}", "user", "module"],
                f"skiff does not build for Linux {kernel.release}; "
                "--no-build runs the guest with what was built before")
    return tree / folder
