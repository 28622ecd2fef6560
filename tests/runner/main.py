# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The command line, and the order in which things run."""

import argparse
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .execute import Executor
from .report import Report
from .suites import HOST, TIERS, Suite, select

Plan = dict[str, list[Suite]]
BATCH = 6


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Run skiff's test suites, as tests/suites.txt lists them.",
        epilog="What follows -- goes to the suite, where it usually picks cases.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE",
        help="a suite, or FOLDER/ for those in a folder (default: all)")
    add("-k", "--kernel", action="append", default=[], metavar="NAME",
        help="run only what is meant for this kernel, or for 'host'; may be repeated")
    add("-j", "--jobs", type=int, default=2, metavar="N",
        help="guests and host suites that run at once (default: 2)")
    add("-t", "--tier", action="append", choices=TIERS,
        help="run the suites of this tier; may be repeated (default: quick and ci)")
    add("--full", dest="tier", action="store_const", const=list(TIERS), help="run every tier")
    add("--make", action="append", default=[], metavar="GOAL",
        help="make this goal before any suite starts; may be repeated")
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
    # The debug kernel is the slowest, so it starts first.
    return dict(sorted(plan.items(), key=lambda item: (item[0] != "debug", item[0] == HOST)))


def batches(suites: list[Suite]) -> list[list[Suite]]:
    """Enough to be worth a boot, and few enough that no job is left with most of the work."""
    alike: dict[tuple[str, ...], list[Suite]] = {}
    for suite in suites:
        if not suite.alone:
            alike.setdefault(tuple(suite.options), []).append(suite)
    return [group[start:start + BATCH]
            for group in alike.values() for start in range(0, len(group), BATCH)]


def execute(plan: Plan, goals: list[str], jobs: int, report: Report) -> None:
    executor = Executor(report)
    kernels = [place for place in plan if place != HOST]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            # Kernels take longest, but one job is kept free so that host suites wait for none.
            early, late = kernels[:jobs - 1], kernels[jobs - 1:]
            ready = {pool.submit(executor.kernel_ready, kernel): kernel for kernel in early}
            if goals and not executor.programs_ready(goals):
                return
            runs = [pool.submit(executor.on_host, suite) for suite in plan.get(HOST, [])]
            ready |= {pool.submit(executor.kernel_ready, kernel): kernel for kernel in late}
            for future in as_completed(ready):
                if future.result():
                    runs += [pool.submit(executor.in_guests, ready[future], batch)
                             for batch in batches(plan[ready[future]])]
            for run in runs:
                run.result()
            for future, kernel in ready.items():
                if future.result():
                    executor.in_guests(kernel, [suite for suite in plan[kernel] if suite.alone])
        finally:
            executor.stop()


def main() -> int:
    parser = make_parser()
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    given, arguments = parser.parse_intermixed_args(words[:end]), words[end + 1:]
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    os.chdir(Path(__file__).resolve().parents[2])
    os.environ["SKIFF_BUILD"] = os.environ["BUILD"] = os.environ.get("BUILD") or "build"
    os.environ.pop("MAKEFLAGS", None)
    try:
        suites = select(given.suites, given.tier or ["quick", "ci"], given.matrix)
        plan = make_plan(suites, given.kernel)
    except ValueError as error:
        parser.error(str(error))
    if arguments:
        if len(suites) != 1:
            parser.error("arguments after -- need exactly one suite")
        suites[0].arguments = arguments
    if given.list:
        print(*(f"{suite.name} on {place}" for place in plan for suite in plan[place]), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = Report(given.verbose)
    try:
        execute(plan, given.make, given.jobs, report)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0 if report.summarise() else 1
