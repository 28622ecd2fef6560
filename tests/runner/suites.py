# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Finds the suites and reads their headers."""

import itertools
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

HOST = "host"
DEFAULT_KERNEL = "6.12"
TIERS = ("quick", "ci", "full")
DEFAULT_TIER = "ci"
DEFAULT_TIMEOUT = "600"
KEYS = "kernels|full-kernels|matrix-kernels|tier|timeout|prepare|options|alone"


@dataclass
class Suite:
    path: Path  # from the top of the checkout
    places: list[str]  # HOST, or kernels
    full_places: list[str]  # more kernels, for the full tier
    matrix_places: list[str]  # its only places in the matrix
    tier: str
    timeout: int
    prepare: list[str]  # a command for the host, or nothing
    options: list[str]  # for skiff-run
    alone: bool  # nothing else may run meanwhile

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"


def read_suite(path: Path) -> Suite:
    lines = path.read_text(errors="replace").splitlines()
    header = "\n".join(itertools.takewhile(lambda line: line[:1] in ("#", ""), lines))
    fields = dict(re.findall(f"^# ({KEYS}): *(.*?) *$", header, re.M))
    timeout = fields.get("timeout", DEFAULT_TIMEOUT)
    tier = fields.get("tier", DEFAULT_TIER)
    places = fields.get("kernels", DEFAULT_KERNEL).replace(",", " ").split()
    if not timeout.isdecimal() or not int(timeout):
        raise ValueError(f"{path}: the timeout must be a number of seconds")
    if tier not in TIERS:
        raise ValueError(f"{path}: the tier must be one of {', '.join(TIERS)}")
    if not places:
        raise ValueError(f"{path}: the list of kernels is empty")
    return Suite(path, places if path.parent.name == "guest" else [HOST],
                 fields.get("full-kernels", "").replace(",", " ").split(),
                 fields.get("matrix-kernels", "").replace(",", " ").split(), tier,
                 int(timeout), shlex.split(fields.get("prepare", "")),
                 shlex.split(fields.get("options", "")), "alone" in fields)


def find(matrix: bool) -> list[Suite]:
    suites = [read_suite(path) for path in sorted(Path("tests").glob("*/*.test"))]
    if not matrix:
        return [suite for suite in suites if suite.path.parent.name != "matrix"]
    return [replace(suite, places=suite.matrix_places, full_places=[], tier=DEFAULT_TIER)
            for suite in suites if suite.matrix_places]


def select(names: list[str], tiers: list[str], matrix: bool) -> list[Suite]:
    """A suite asked for by its own name runs whatever its tier."""
    suites = find(matrix)

    def named(suite: Suite, name: str) -> bool:
        return name in (suite.name, suite.path.stem, suite.path.name, str(suite.path))

    def in_folder(suite: Suite, name: str) -> bool:
        return name in (suite.path.parent.name, str(suite.path.parent))

    names = [str(Path(name)) for name in names]
    for name in names:
        if not any(named(suite, name) or in_folder(suite, name) for suite in suites):
            raise ValueError(f"there is no suite {name!r}; --list shows them")
    for suite in suites:
        if "full" in tiers or any(named(suite, name) for name in names):
            suite.places += suite.full_places
    return [suite for suite in suites
            if any(named(suite, name) for name in names)
            or (suite.tier in tiers
                and (not names or any(in_folder(suite, name) for name in names)))]
