# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""make install from a clone. Each test starts from what the one before left."""

import os

from machine import (JOBS, MODULES, OLD_VERSION, all_paths, assert_forgotten, clone,
                     clone_old_release, drop_unused_modules, kernels, module_field, output_of,
                     secure_boot, try_skiff_run, try_traffic, vendor_stack)
from tap import contains, equal, main, run

KERNEL, _ = kernels()

drop_unused_modules(KERNEL)
BEFORE = all_paths()


def make(*goals, status=0, checkout="/tmp/skiff"):
    return output_of("make", JOBS, "-C", checkout, f"KVER={KERNEL}", *goals, status=status)


def test_a_clone_builds_and_a_vendor_stack_stops_its_installation(_):
    make(checkout=clone("/tmp/skiff"))
    with vendor_stack(KERNEL):
        contains(make("install-module", status=2), "vendor's OFED stack")
    equal(list(MODULES.rglob("rdma_skiff*")), [])


def test_a_clone_installs_and_secure_boot_is_explained(_):
    # Root's umask must not close the files to others.
    previous = os.umask(0o077)
    with secure_boot():
        contains(make("install"), "Secure Boot", "sudo make install-dkms")
    os.umask(previous)
    equal([path for path in all_paths() - BEFORE if not os.stat(path).st_mode & 0o004], [])
    os.rename("/tmp/skiff", "/tmp/moved")


def test_what_a_clone_installed_carries_traffic(_):
    try_traffic(KERNEL, "clone")


def test_the_skiff_run_that_a_clone_installed_works(_):
    try_skiff_run()


def test_dkms_takes_over_the_module(_):
    os.rename("/tmp/moved", "/tmp/skiff")
    make("install-dkms-module", checkout=clone_old_release("old"))
    equal(output_of("dkms", "status"), f"skiff/{OLD_VERSION}, {KERNEL}, x86_64: installed\n")
    equal(module_field(KERNEL, "description"), "An earlier release")
    equal(len(list(MODULES.rglob("rdma_skiff*"))), 1)
    contains(make("install-module", status=2), "DKMS looks after the module")


def test_make_uninstall_leaves_only_shared_folders(_):
    run(["systemctl", "enable", "skiff@kept0"])
    make("uninstall")
    assert_forgotten()
    after = all_paths()
    equal(BEFORE - after, set())
    equal([path for path in after - BEFORE if "skiff" in path or not os.path.isdir(path)], [])


main(globals())
