# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the guests side by side, and decides how the run went.

With --nodes, each guest says when it is ready and then waits for a cue. The first gets its cue once
all are ready, and runs the command. The others get theirs when that has ended, and then report as
the first does, so that a late kernel bug or an unwritten file of theirs is not missed.

The cue FAILED has a guest end the command, if it still runs, and print its devices' failures.
"""

import math
import select
import time
from collections.abc import Callable
from contextlib import ExitStack

from . import capture, ethernet, qemu, streams
from .failure import Failure, Status
from .guest import Boot, Guest
from .options import Options

POLL_SECONDS = 0.1
STALL_REPORT_SECONDS = 5
SYSRQ_SECONDS = 1.5
DRAIN_SECONDS = 2
LAST_WORDS_SECONDS = 20
GO, FAILED = b"go\n", b"failed\n"


def failure(message: str, status: Status, guests: list[Guest]) -> Failure:
    reports = [f"{f'the console of {guest.name}' if guest.options.networked else 'the console'} "
               f"says:\n{excerpt}" for guest in guests if (excerpt := guest.console.excerpt())]
    return Failure(f"{message}; " + "\n".join(reports) if reports else message, status)


class Cluster:
    def __init__(self, options: Options, boots: list[Boot], token: str,
                 file: capture.File | None) -> None:
        self.options = options
        self.guests = [Guest(options, boot, token, file) for boot in boots]
        self.first = self.guests[0]
        self.stdin = streams.Input(self.first.pairs["stdin"][0])
        self.outputs = [output for guest in self.guests for output in guest.outputs]
        self.begun = False
        self.ending = False

    def read_consoles(self) -> bool:
        """Waits a moment for the consoles. Returns false once a QEMU has gone."""
        for guest in select.select(self.guests, [], [], POLL_SECONDS)[0]:
            guest.read_console()
        return not any(guest.gone for guest in self.guests)

    def not_set_up(self) -> list[Guest]:
        """A node that reports without having been ready has explained itself on stderr."""
        return [guest for guest in self.guests
                if self.options.networked and guest.finished() and not guest.console.ready]

    def finished(self) -> bool:
        return all(guest.finished() for guest in self.guests) or bool(self.not_set_up())

    def can_begin(self) -> bool:
        if self.options.networked:
            return all(guest.console.ready for guest in self.guests)
        return self.first.console.started

    def give_cues(self) -> None:
        # Until now another boot can take this one's place, so no input may be used up.
        if not self.begun and self.can_begin():
            self.begun = True
            self.first.send("cue", GO)
            self.stdin.start()
        if not self.ending and self.first.console.result:
            self.ending = True
            for guest in self.guests[1:]:
                guest.send("cue", FAILED if self.first.console.result.status else GO)

    def watch(self) -> bool:
        """Returns false if the time ran out."""
        deadline = time.monotonic() + (self.options.timeout or math.inf)
        while not self.finished() and self.read_consoles():
            for output in self.outputs:
                if output.error:
                    raise output.error
            self.give_cues()
            if any(guest.console.stalled for guest in self.guests):
                deadline = min(deadline, time.monotonic() + STALL_REPORT_SECONDS)
            if time.monotonic() > deadline:
                return self.finished()
        return True

    def ask_what_hangs(self) -> None:
        """Has the kernels print the stacks of their blocked tasks and of their CPUs."""
        asked = self.those(lambda guest: guest.console.started)
        for key in (b"w", b"l") if asked else ():
            for guest in asked:
                guest.send("console", qemu.SYSRQ + key)
            deadline = time.monotonic() + SYSRQ_SECONDS
            while time.monotonic() < deadline and self.read_consoles():
                pass

    def hear_last_words(self) -> None:
        """A command often hangs because of a failure that it did not notice."""
        if not self.begun or self.those(lambda guest: guest.console.stalled):
            return
        for guest in self.guests:
            guest.send("cue", FAILED)
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        while not self.finished() and time.monotonic() < deadline and self.read_consoles():
            pass

    def those(self, condition: Callable[[Guest], bool]) -> list[Guest]:
        return [guest for guest in self.guests if condition(guest)]

    def timeout(self) -> Failure:
        if late := self.those(lambda guest: not guest.console.started):
            what = f"{late[0].name} did not boot"
        elif not self.begun:
            late = self.those(lambda guest: not guest.console.ready) or self.guests
            what = f"{late[0].name} was not ready"
        else:
            late = self.those(lambda guest: not guest.finished()) or self.guests
            what = f"{late[0].name} did not stop" if self.first.finished() else (
                "the command did not end")
        return failure(f"{what} within {self.options.timeout:g} s", Status.TIMEOUT, late)

    def verdict(self, timeout: Failure | None) -> int:
        if bad := self.those(lambda guest: guest.console.started and guest.console.panicked):
            raise failure(f"{bad[0].name}'s kernel crashed", Status.CRASH, bad)
        if bad := self.those(lambda guest: guest.console.started and guest.console.found_bug()):
            raise failure(f"{bad[0].name}'s kernel reported a bug", Status.KERNEL_WARNING, bad)
        if timeout:
            raise timeout
        if self.not_set_up():
            return Status.SETUP
        if bad := self.those(lambda guest: guest.gone and not guest.console.started):
            raise failure(f"{bad[0].name} did not boot", Status.SETUP, bad)
        if not self.first.console.result or not self.finished():
            bad = self.those(lambda guest: guest.gone)
            raise failure(f"{bad[0].name} stopped before the command ended", Status.CRASH, bad)
        return self.first.console.result.status

    def may_boot_again(self) -> bool:
        return any(guest.console.crashed_before_any_module() for guest in self.guests)

    def run(self) -> int:
        cables, switch = ethernet.join(len(self.guests)) if self.options.networked else ([], None)
        with ExitStack() as cleanup:
            # Threads start afterwards, because a fork among them is not safe.
            for index, guest in enumerate(self.guests):
                guest.start(cables[index] if cables else None, cleanup)
            for output in self.outputs:
                output.start()
            if switch:
                switch.start()
            timeout = None
            if not self.watch():
                self.ask_what_hangs()
                timeout = self.timeout()
                self.hear_last_words()
        for output in self.outputs:
            output.join(timeout=DRAIN_SECONDS)
        return self.verdict(timeout)
