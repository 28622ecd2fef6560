# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""make deb, with nothing but the declared build dependencies."""

import re
import shutil
from pathlib import Path

from machine import VERSION, WORK, clone, clone_old_release, output_of
from tap import contains, equal, main, run

PACKAGES = {"libskiff1", "libskiff-rma1", "libskiff-dev", "skiff-dkms", "skiff-examples",
            "skiff-run", "skiff-tools", "libskiff-fi"}


def test_make_deb_builds_the_packages_and_leaves_the_checkout_clean(_):
    checkout = clone("a b,c")
    run(["make", "-C", checkout, "deb"])
    shutil.copytree(checkout / "build/deb", WORK / "new")
    equal({tuple(path.name.split("_")[:2]) for path in WORK.glob("new/*.deb")},
          {(name, VERSION) for name in PACKAGES})
    equal(output_of("git", "-C", checkout, "status", "--short"), "")


def test_every_package_has_the_changelog(_):
    for name in PACKAGES:
        contains(output_of("dpkg-deb", "--contents", next(WORK.glob(f"new/{name}_*.deb"))),
                 f"./usr/share/doc/{name}/CHANGELOG.md\n")


def test_the_dissector_is_packaged_where_wireshark_looks(_):
    contains(output_of("dpkg-deb", "--contents", next(WORK.glob("new/skiff-tools_*.deb"))),
             "./usr/lib/x86_64-linux-gnu/wireshark/plugins/skiff.lua\n")


def test_lintian_finds_no_error_and_no_warning(_):
    run(["lintian", "--allow-root", "--fail-on", "error,warning",
         next(WORK.glob("new/*.changes"))])


def test_an_earlier_release_builds(_):
    run(["make", "-C", clone_old_release("old"), "deb"])
    shutil.copytree("old/build/deb", WORK / "old")


def test_versions_that_disagree_are_refused(_):
    file = Path(clone("skiff"), "dkms.conf")
    file.write_text(re.sub('PACKAGE_VERSION=".*"', 'PACKAGE_VERSION="99"', file.read_text()))
    contains(run(["make", "-C", "skiff", "deb"], status=2).stderr, "give different versions")


main(globals())
