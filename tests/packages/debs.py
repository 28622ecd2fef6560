# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The life of the packages on one machine. Each test starts from what the one before left."""

import os
import shutil
from pathlib import Path

from machine import (MODULES, OLD_VERSION, VERSION, WORK, all_paths, assert_forgotten, boot, clone,
                     drop_unused_modules, kernels, module_field, output_of, secure_boot,
                     try_skiff_run, try_traffic, vendor_stack, write)
from tap import contains, equal, main, run, script

KERNEL, NEW_KERNEL = kernels()
PACKAGES = [path.name.split("_")[0] for path in WORK.glob("new/*.deb")]
UNFIT_KERNELS = "5.10.0-old", "6.5.0-bare"

drop_unused_modules(KERNEL)
run(["depmod", NEW_KERNEL])
BEFORE = all_paths()
shutil.move(MODULES / NEW_KERNEL, "/tmp/new-kernel")
shutil.move(MODULES / KERNEL / "build", "/tmp/headers")


def install(release, running):
    """The running kernel decides which ones DKMS builds for, so the host's must not show."""
    uname = Path("/usr/local/bin/uname")
    script(uname, f'[[ $* == -r ]] && echo {running} || /bin/uname "$@"')
    try:
        return output_of("dpkg", "--install", *WORK.glob(f"{release}/*.deb"))
    finally:
        uname.unlink()


def set_up_headers(release):
    """Runs the scripts that their installation runs."""
    return output_of("dpkg-reconfigure", "--frontend=noninteractive", f"linux-headers-{release}")


def test_kernels_that_get_no_module_are_explained(_):
    for release in UNFIT_KERNELS:
        write(MODULES / release / "build/Makefile", "")
        write(MODULES / release / "build/include/empty.h", "")
        write(MODULES / release / "build/.config", "CONFIG_INET=y\n")
    output = install("old", running="4.0.0-elsewhere")
    for release in UNFIT_KERNELS:
        shutil.rmtree(MODULES / release)
    contains(output, f"sudo apt-get install linux-headers-{KERNEL}",
             "5.10.0-old, which is too old", "6.5.0-bare lacks the RDMA core")
    equal(output_of("dkms", "status"), f"skiff/{OLD_VERSION}: added\n")


def test_late_headers_get_a_module_and_a_vendor_stack_is_explained(_):
    shutil.move("/tmp/headers", MODULES / KERNEL / "build")
    with vendor_stack(KERNEL):
        contains(set_up_headers(KERNEL), "vendor's OFED stack", "ofed_uninstall.sh")
    equal(module_field(KERNEL, "description"), "An earlier release")


def test_dkms_builds_for_a_new_kernel(_):
    shutil.move("/tmp/new-kernel", MODULES / NEW_KERNEL)
    set_up_headers(NEW_KERNEL)
    equal(module_field(NEW_KERNEL, "vermagic").split()[0], NEW_KERNEL)


def test_an_upgrade_replaces_the_module_and_secure_boot_is_explained(_):
    run(["systemctl", "enable", "skiff@kept0"])
    with secure_boot():
        contains(install("new", running=KERNEL), "sudo mokutil --import /var/lib/dkms/mok.pub")
    equal(output_of("dkms", "status"), f"skiff/{VERSION}, {KERNEL}, x86_64: installed\n")
    equal(module_field(KERNEL, "alias"), "rdma-link-skiff")
    equal(module_field(KERNEL, "version"), VERSION)
    equal(module_field(KERNEL, "signer"), "DKMS module signing key")
    equal([path for path in all_paths() - BEFORE if OLD_VERSION in path], [])
    equal(output_of("systemctl", "is-enabled", "skiff@kept0"), "enabled\n")


def test_the_provider_stays_when_rdma_core_is_upgraded(_):
    for version, fits in ("38.9-1", False), ("44.9-3", True), ("65.0-1", True), ("99.0-1", True):
        write("library/DEBIAN/control", f"Package: libibverbs1\nVersion: {version}\n"
              "Architecture: amd64\nMaintainer: None <none@skiff.invalid>\nDescription: A mock\n")
        run(["dpkg-deb", "--build", "library", "library.deb"])
        output = output_of("apt-get", "--simulate", "--allow-downgrades", "install",
                           "./library.deb", "libskiff1", status=0 if fits else 100)
        assert fits or "libskiff1 : Depends: libibverbs1" in output, output


def test_a_checkout_leaves_the_packages_alone(_):
    checkout = clone("skiff")
    for goal in "install-dkms", "uninstall":
        contains(output_of("make", "-C", checkout, goal, status=2), "installed from packages")
    equal(output_of("dpkg", "--verify", *PACKAGES), "")


def test_a_checkout_in_the_place_of_the_sources_is_spared(folder):
    checkout = clone(f"usr/src/skiff-{VERSION}")
    contains(output_of("make", "-C", checkout, "install-dkms-module", f"DESTDIR={folder}",
                       status=2), "Move that checkout")
    equal(output_of("git", "-C", checkout, "status", "--short"), "")


def test_the_unit_passes_verification_under_any_prefix(folder):
    run(["make", "-C", clone("skiff"), "install-unit", f"PREFIX={folder}/a&b c"])
    for prefix in "/usr", "a&b c":
        equal(output_of("systemd-analyze", "verify", "--man=no",
                        f"{prefix}/lib/systemd/system/skiff@.service"), "")


def test_the_packages_carry_traffic(_):
    try_traffic(KERNEL, "packages")


def test_the_packaged_unit_works_under_systemd(_):
    boot(KERNEL, ["--cpus", "1"], "unit")


def test_the_packaged_skiff_run_works(_):
    try_skiff_run()


def test_removal_leaves_nothing(_):
    run(["dpkg", "--remove", *PACKAGES])
    assert_forgotten()
    assert not os.path.lexists("/etc/libibverbs.d/skiff.driver")
    run(["dpkg", "--purge", *PACKAGES])
    equal(sorted(all_paths() ^ BEFORE), [])
    assert "skiff" not in Path("/var/lib/dpkg/status").read_text()


main(globals())
