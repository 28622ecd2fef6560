# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The clean root in which the parts of install.test run. Its changes are thrown away."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tap import ROOT, contains, equal, run

WORK = Path(os.environ["WORK"])
HERE = Path(__file__).resolve().parent
MODULES = Path("/lib/modules")
VERSION = re.findall('PACKAGE_VERSION="(.*)"', (ROOT / "dkms.conf").read_text())[0]
OLD_VERSION = "0.0.1"
JOBS = f"-j{len(os.sched_getaffinity(0))}"
NOT_COMPARED = {"/dev", "/proc", "/sys", "/tmp", "/run", "/var/log", str(ROOT),
                str(WORK.parent), os.environ["CONDA"]}
# DKMS's signing key, and the backups and locks of the package tools.
OTHERS = re.compile(r"/var/lib/dkms/mok\.(key|pub)|/var/(lib/dpkg|cache/debconf)/[^/]*(-old|lock.*)"
                    r"|/var/cache/(apt/.*\.bin|ldconfig/aux-cache)")
STUB = """#include <linux/module.h>
MODULE_DESCRIPTION("An earlier release");
MODULE_LICENSE("Dual BSD/GPL");
"""


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())


def output_of(*command, status=0):
    done = run(command, status=status)
    return done.stdout + done.stderr


def clone(folder):
    run(["git", "-c", "safe.directory=*", "clone", (WORK / "origin").as_uri(), folder])
    return Path(folder).resolve()


def clone_old_release(folder):
    """Its module is empty, which takes seconds to build and not minutes."""
    folder = clone(folder)
    for file in folder / "dkms.conf", folder / "debian/changelog":
        file.write_text(file.read_text().replace(VERSION, OLD_VERSION, 1))
    write(folder / "Kbuild", "obj-m := rdma_skiff.o\nrdma_skiff-y := kernel/stub.o\n")
    write(folder / "kernel/stub.c", STUB)
    return folder


def kernels():
    """The one that boots, and one that has only headers."""
    booting = next(Path("/boot").glob("vmlinuz-*")).name.removeprefix("vmlinuz-")
    return booting, next(name for name in os.listdir(MODULES) if name != booting)


def drop_unused_modules(release):
    """depmod would read them all, each time."""
    top = MODULES / release / "kernel"
    for folder in top / "sound", *(top / "drivers/net").glob("*/"), *(top / "drivers").glob("*/"):
        if folder.is_dir() and folder.name not in ("char", "infiniband", "net", "virtio"):
            shutil.rmtree(folder)
    run(["depmod", release])


def all_paths():
    found = set()
    for top, folders, files in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(top, name) not in NOT_COMPARED]
        found.update(os.path.join(top, name) for name in folders + files)
    return {path for path in found if not OTHERS.fullmatch(path)}


def assert_forgotten():
    equal(output_of("dkms", "status"), "")
    for index in *MODULES.glob("*/modules.dep"), *MODULES.glob("*/modules.alias"):
        assert "skiff" not in index.read_text(), index
    assert "skiff" not in output_of("ldconfig", "--print-cache")


def module_field(release, name):
    return run(["modinfo", "-k", release, "-F", name, "rdma_skiff"]).stdout.strip()


@contextmanager
def secure_boot():
    run(["mount", "-t", "tmpfs", "mock", "/sys/firmware"])
    write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c",
          b"\6\0\0\0\1")
    try:
        yield
    finally:
        run(["umount", "/sys/firmware"])


@contextmanager
def vendor_stack(release):
    core = Path(run(["modinfo", "-k", release, "-n", "ib_core"]).stdout.strip())
    copy = MODULES / release / "updates" / core.name
    write(copy, core.read_bytes())
    run(["depmod", release])
    try:
        yield
    finally:
        copy.unlink()
        if not os.listdir(copy.parent):
            copy.parent.rmdir()
        run(["depmod", release])


def boot(release, options, script, *arguments):
    """Runs a suite on this root's own files. With nothing built, skiff-run adds none of skiff."""
    command = ["skiff-run", "--kernel", release, "--no-build", "--no-device", *options, "--",
               HERE / script, *arguments]
    equal(subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL,
                         env={**os.environ, "XDG_CACHE_HOME": "/tmp/empty"}).returncode, 0)


def try_traffic(release, label):
    flags = run(["pkg-config", "--cflags", "--libs", "libskiff", "libskiff-rma"]).stdout.split()
    run(["cc", "-Wall", "-Werror", HERE / "linked.c", "-o", "/tmp/linked", *flags])
    # Counted, the clock is as steady as perftest demands, however busy the host is.
    boot(release, ["--count-instructions"], "traffic", label, "/tmp/linked")
    boot(release, ["--timeout", "20m"], "libraries", label, os.environ["CONDA"],
         os.environ["IMAGE"])


def try_skiff_run():
    """Both parts install the same sources, so the second finds them built."""
    done = run(["skiff-run", "--cpus", "1", "--", "sh", "-c",
                "LD_DEBUG=files ibv_devinfo 2>&1 | grep -E 'PORT_|calling init.*skiff'"],
               env={**os.environ, "XDG_CACHE_HOME": str(WORK / "cache")})
    contains(done.stdout, "PORT_ACTIVE", "/run/skiff/build/lib/libskiff")
