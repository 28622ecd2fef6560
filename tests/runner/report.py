# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Counts results and prints them."""

import re
import sys
import threading
import time
from itertools import groupby

TIMED_OUT = (124, 137)  # what timeout(1) returns after SIGTERM, and after SIGKILL
MAX_DETAILS = 12


class Outcome:
    """One suite in one place. It belongs to the thread that runs the suite."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.lines: list[str] = []
        self.failures: list[str] = []
        self.passed = 0
        self.skipped = 0
        self.start = time.monotonic()

    def add_line(self, line: str) -> None:
        self.lines.append(line)
        if re.match(r"not ok( |$)", line):
            self.failures.append(line)
        elif re.match(r"ok .*# *skip", line, re.I):
            self.skipped += 1
        elif re.match(r"ok( |$)", line):
            self.passed += 1

    def explained_failures(self) -> list[str]:
        """Each failure with the detail lines next to it, which may come before or after."""
        lines = []
        for is_result, group in groupby(self.lines, lambda line: bool(re.match(r"ok( |$)", line))):
            stretch = [] if is_result else list(group)
            if any(line in self.failures for line in stretch):
                details = [line for line in stretch if line not in self.failures]
                lines += [f"{self.title}: {line}" for line in stretch if line in self.failures]
                lines += [f"    {line}" for line in details[-MAX_DETAILS:]]
        return lines

    def fail(self, why: str) -> None:
        self.add_line(f"not ok - {why}")

    def end(self, status: int) -> None:
        if status in TIMED_OUT:
            self.fail("the suite ran out of time or was killed")
        elif status and not self.failures:
            self.fail(f"the suite ended with status {status}")
        elif not (self.passed or self.skipped or self.failures):
            self.fail("the suite printed no result")


class Report:
    """lock guards outcomes, and keeps one suite's lines together on stdout."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.lock = threading.Lock()
        self.outcomes: list[Outcome] = []

    def say(self, line: str) -> None:
        with self.lock:
            print(line, flush=True)

    def add(self, outcome: Outcome) -> None:
        with self.lock:
            self.outcomes.append(outcome)
            print(f"{'FAIL' if outcome.failures else 'pass'}  {outcome.title}: {outcome.passed} ok,"
                  f" {len(outcome.failures)} not ok ({time.monotonic() - outcome.start:.0f} s)")
            for line in outcome.lines if outcome.failures or self.verbose else []:
                print(f"      {line}")
            sys.stdout.flush()

    def summarise(self) -> bool:
        """Returns whether the run is a success."""
        failures = sum(len(outcome.failures) for outcome in self.outcomes)
        passed = sum(outcome.passed for outcome in self.outcomes)
        print("", *(line for o in self.outcomes for line in o.explained_failures()), sep="\n")
        if skipped := sum(outcome.skipped for outcome in self.outcomes):
            print(f"{skipped} skipped")
        print(f"{passed} passed, {failures} failed")
        return passed > 0 and not failures
