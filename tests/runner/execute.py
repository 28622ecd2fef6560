# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds what suites need, and runs them on the host or one after another in a guest."""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

from .report import Outcome, Report
from .suites import DEFAULT_KERNEL, HOST, Suite

SKIFF_RUN = "user/skiff-run/skiff-run"
GUEST_PATH = "/run/skiff/build/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MARK = "@@ suite ended with "  # printed by in-guest
SUITE_VARIABLES = ("PASSES", "TIMES")  # of tests/guest/harness/passes.sh
BOOT_SECONDS = 300
GRACE_SECONDS = 10


class Executor:
    """lock guards running and stopped."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.lock = threading.Lock()
        self.running: set[int] = set()
        self.stopped = False

    def stop(self) -> None:
        with self.lock:
            self.stopped = True
            for group in self.running:
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGTERM)

    def run(self, command: list[str], add_line: Callable[[str], None]) -> int:
        """Passes each line of output on as it comes. The command's leftovers are killed."""
        # Unlike a pipe, a file cannot be held open by a process that the suite forgot.
        with tempfile.NamedTemporaryFile("ab") as log, open(log.name, "rb") as reader:
            with self.lock:
                if self.stopped:
                    raise InterruptedError
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log,
                                           stderr=log, start_new_session=True)
                self.running.add(process.pid)
            partial, status = b"", None
            while status is None:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(timeout=0.5)
                *lines, partial = (partial + reader.read()).split(b"\n")
                for line in lines if status is None or not partial else [*lines, partial]:
                    add_line(line.decode(errors="replace"))
        with self.lock, suppress(ProcessLookupError):
            self.running.remove(process.pid)
            os.killpg(process.pid, signal.SIGKILL)
        if self.stopped:
            raise InterruptedError
        return status if status >= 0 else 128 - status

    def step(self, title: str, command: list[str]) -> bool:
        """Shows the lines in which our scripts announce their steps, and the rest on failure."""
        outcome = Outcome(title)

        def add_line(line: str) -> None:
            outcome.lines.append(line)
            if line.startswith("skiff: "):
                self.report.say(line)

        if not (status := self.run(command, add_line)):
            return True
        outcome.fail(f"{shlex.join(command)} ended with status {status}")
        self.report.add(outcome)
        return False

    def programs_ready(self, goals: list[str]) -> bool:
        self.report.say("skiff: building the provider, the tools and the test programs")
        return self.step("programs", ["make", "-s", f"-j{len(os.sched_getaffinity(0))}",
                                      f"BUILD={os.environ['BUILD']}", *goals])

    def kernel_ready(self, kernel: str) -> bool:
        """Other kernels' own headers may not be free of warnings at W=1."""
        strict = ["--strict"] if kernel == DEFAULT_KERNEL else []
        return (self.step(f"kernel {kernel}", ["scripts/kernel", kernel])
                and self.step(f"module for {kernel}",
                              ["env", f"KVER={kernel}", "KDIR=", "MAKEFLAGS=s",
                               "scripts/build-module", *strict]))

    def prepared(self, suite: Suite, place: str) -> bool:
        outcome = Outcome(f"{suite.name} on {place}")
        if not suite.prepare or not self.run(["env", *suite.prepare], outcome.lines.append):
            return True
        outcome.fail("the suite could not be prepared")
        self.report.add(outcome)
        return False

    def on_host(self, suite: Suite) -> None:
        if self.prepared(suite, HOST):
            outcome = Outcome(f"{suite.name} on {HOST}")
            outcome.end(self.run(["timeout", f"--kill-after={GRACE_SECONDS}", str(suite.timeout),
                                  *suite.command], outcome.add_line))
            self.report.add(outcome)

    def one_boot(self, kernel: str, suites: list[Suite]) -> int:
        """Returns how many of the suites now have an outcome."""
        outcomes = [Outcome(f"{suites[0].name} on {kernel}")]
        ended = False

        # An outcome stays open until the next suite begins, so that a kernel warning, after which
        # none begins, falls to the suite that caused it.
        def add_line(line: str) -> None:
            nonlocal ended
            before, mark, status = line.partition(MARK)
            if line == "@@ next suite":
                self.report.add(outcomes[-1])
                outcomes.append(Outcome(f"{suites[len(outcomes)].name} on {kernel}"))
                ended = False
            elif before or not mark:
                outcomes[-1].add_line(before)
            if mark:
                outcomes[-1].end(int(status))
                ended = True

        limit = BOOT_SECONDS + sum(suite.timeout for suite in suites)
        status = self.run(
            [SKIFF_RUN, "--no-device", "--kernel", kernel, "--timeout", str(limit),
             *suites[0].options, "--env", "BUILD", "--env", f"PATH={GUEST_PATH}",
             *(f"--env={name}" for name in SUITE_VARIABLES if name in os.environ),
             "--", "tests/runner/in-guest",
             *(word for suite in suites
               for word in (str(suite.timeout), shlex.join(suite.command)))],
            add_line)
        if status or not ended:
            outcomes[-1].fail(f"the guest failed: skiff-run ended with status {status}")
        self.report.add(outcomes[-1])
        return len(outcomes)

    def in_guests(self, kernel: str, suites: list[Suite]) -> None:
        suites = [suite for suite in suites if self.prepared(suite, kernel)]
        while suites:
            alike = [suite for suite in suites if suite.options == suites[0].options]
            done = alike[:self.one_boot(kernel, alike)]
            suites = [suite for suite in suites if suite not in done]
