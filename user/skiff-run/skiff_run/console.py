# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads the guest's console: the kernel's bug reports, and the guest's last word."""

import re
from collections import deque
from dataclasses import dataclass

PREFIX = r"\[ *\d+\.\d+\](?:\[ *[TC]\d+\])? "
# After these the guest is unlikely to get any further.
STALLS = (r"watchdog: BUG: soft lockup", r"rcu: INFO: .*stall", r"INFO: task .* blocked for more",
          r"BUG: workqueue lockup", r"unregister_netdevice: waiting for")
WARNINGS = (r"-+\[ cut here \]", r"WARNING: ", r"BUG: ", r"kernel BUG at", r"Oops", r"UBSAN: ",
            r"general protection fault", r"INFO: trying to register non-static key",
            r"Kernel panic")
# The kernel's taint flags for a bad page, an oops, a warning and a soft lockup.
BUG_TAINTS = 1 << 5 | 1 << 7 | 1 << 9 | 1 << 14
NEWS = r" (?:started|ready|ended (\d+) (\d+)((?: \d+)+))$"
CONTEXT_LINES = 3
REPORT_LINES = 400
TAIL_LINES = 150


def starts_with(patterns: tuple[str, ...], line: str) -> bool:
    return re.search(f"{PREFIX}(?:{'|'.join(patterns)})", line) is not None


@dataclass
class Result:
    status: int
    taint: int
    written: list[int]  # bytes of stdout, of stderr, and of the capture if there is one


class Console:
    def __init__(self, token: str) -> None:
        self.token = token
        self.tail: deque[str] = deque(maxlen=TAIL_LINES)
        self.report: list[str] = []  # from the first bug on
        self.stalled = False
        self.panicked = False
        self.started = False
        self.ready = False
        self.result: Result | None = None

    def add_line(self, line: str) -> None:
        if match := re.search(self.token + NEWS, line):
            self.started = True
            self.ready |= line.endswith(" ready")
            if match[1]:
                self.result = Result(int(match[1]), int(match[2]), list(map(int, match[3].split())))
            return
        self.stalled |= starts_with(STALLS, line)
        self.panicked |= starts_with(("Kernel panic",), line)
        if not self.report and starts_with(STALLS + WARNINGS, line):
            self.report = [*list(self.tail)[-CONTEXT_LINES:], line]
        elif 0 < len(self.report) < REPORT_LINES:
            self.report.append(line)
        self.tail.append(line)

    def found_bug(self) -> bool:
        return bool(self.report or (self.result and self.result.taint & BUG_TAINTS))

    def crashed_before_any_module(self) -> bool:
        return not self.started and any(line.rstrip().endswith("Modules linked in:")
                                        for line in self.report)

    def excerpt(self) -> str:
        return "\n".join(self.report or self.tail)
