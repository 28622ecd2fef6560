# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The command line, and the order in which things run."""

import argparse
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .execute import Executor
from .report import Outcome, Report
from .suites import HOST, Suite, select

Plan = dict[str, list[Suite]]
BATCH = 6


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run skiff's test suites.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="a suite, or a folder of them (default: all)")
    add("-k", "--kernel", action="append", default=[], metavar="NAME",
        help="run only what is meant for this kernel, or for 'host'; may be repeated")
    add("-j", "--jobs", type=int, default=2, metavar="N",
        help="guests and host suites that run at once (default: 2)")
    add("--full", action="store_true", help="include the slow suites")
    add("--matrix", action="store_true",
        help="choose among the suites of the kernel and rdma-core matrix instead")
    add("-l", "--list", action="store_true", help="show what would run")
    add("-v", "--verbose", action="store_true", help="show the output of suites that pass too")
    return parser


def make_plan(suites: list[Suite], kernels: list[str]) -> Plan:
    wanted = " ".join(kernels).replace(",", " ").lower().split()
    plan: Plan = {}
    for suite in suites:
        for place in suite.places:
            if not wanted or place in wanted:
                plan.setdefault(place, []).append(suite)
    for place in wanted:
        if place not in plan:
            raise ValueError(f"none of the chosen suites runs on {place!r}")
    # The debug kernel is the slowest, so it starts first; short host suites fill in at the end.
    return dict(sorted(plan.items(), key=lambda item: (item[0] != "debug", item[0] == HOST)))


def kernel_ready(kernel: str, report: Report) -> bool:
    """Done before any suite starts, so that downloads and builds show their progress."""
    outcome = Outcome(f"kernel {kernel}")
    commands = [["scripts/kernel", kernel], ["env", f"KVER={kernel}", "KDIR=", "make", "module"]]
    if all(subprocess.call(command, stdout=subprocess.DEVNULL) == 0 for command in commands):
        return True
    outcome.fail("the kernel, or the module for it, could not be built")
    report.add(outcome)
    return False


def batches(suites: list[Suite]) -> list[list[Suite]]:
    """Enough to be worth a boot, and few enough that no job is left with most of the work."""
    shared = [suite for suite in suites if not suite.alone]
    return [shared[start:start + BATCH] for start in range(0, len(shared), BATCH)]


def execute(plan: Plan, jobs: int, report: Report) -> None:
    executor = Executor(report)
    kernels = [place for place in plan if place != HOST and kernel_ready(place, report)]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            futures = [pool.submit(executor.in_guests, kernel, batch)
                       for kernel in kernels for batch in batches(plan[kernel])]
            futures += [pool.submit(executor.on_host, suite) for suite in plan.get(HOST, [])]
            for future in futures:
                future.result()
            for kernel in kernels:
                executor.in_guests(kernel, [suite for suite in plan[kernel] if suite.alone])
        finally:
            executor.stop()


def main() -> int:
    parser = make_parser()
    given = parser.parse_intermixed_args()
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    os.chdir(Path(__file__).resolve().parents[2])
    os.environ["SKIFF_BUILD"] = os.environ["BUILD"] = os.environ.get("BUILD") or "build"
    os.environ.pop("MAKEFLAGS", None)
    try:
        plan = make_plan(select(given.suites, given.full, given.matrix), given.kernel)
    except ValueError as error:
        parser.error(str(error))
    if given.list:
        print(*(f"{suite.name} on {place}" for place in plan for suite in plan[place]), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = Report(given.verbose)
    try:
        execute(plan, given.jobs, report)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0 if report.summarise() else 1
