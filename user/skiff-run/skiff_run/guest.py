# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs QEMU and decides how the run went. Nothing here has a name in any file system."""

import ctypes
import math
import os
import select
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from . import qemu, streams
from .console import Console
from .failure import Failure, Status
from .options import Options

PR_SET_PDEATHSIG = 1
POLL_SECONDS = 0.1
STALL_REPORT_SECONDS = 5
SYSRQ_SECONDS = 1.5
DRAIN_SECONDS = 2


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Guest:
    def __init__(self, options: Options, token: str) -> None:
        self.options = options
        self.console = Console(token)
        self.partial_line = b""
        self.pairs = {name: socket.socketpair() for name in ("console", *qemu.PORTS)}
        self.stdout = streams.Output(self.pairs["stdout"][0], 1)
        self.stderr = streams.Output(self.pairs["stderr"][0], 2)
        self.stdin = streams.Input(self.pairs["stdin"][0])

    def start(self, image: Path, initramfs: bytes) -> "subprocess.Popen[bytes]":
        sockets = {name: pair[1].fileno() for name, pair in self.pairs.items()}
        memory_file = os.memfd_create("initramfs")
        streams.write_all(memory_file, initramfs)
        try:
            # QEMU's own messages join the console's, to be shown only if the run fails.
            return subprocess.Popen(
                qemu.command(self.options, image, memory_file, sockets), stdin=subprocess.DEVNULL,
                stdout=sockets["console"], stderr=sockets["console"], start_new_session=True,
                pass_fds=[memory_file, *sockets.values()], preexec_fn=die_with_parent)
        except FileNotFoundError:
            raise Failure(f"{qemu.PROGRAM} is needed; on Debian, install qemu-system-x86") from None
        finally:
            os.close(memory_file)
            for _, far_end in self.pairs.values():
                far_end.close()

    def read_console(self) -> bool:
        """Waits a moment for the console. Returns false once QEMU has gone."""
        source = self.pairs["console"][0]
        if not select.select([source], [], [], POLL_SECONDS)[0]:
            return True
        try:
            data = source.recv(streams.CHUNK)
        except ConnectionResetError:
            return False
        *lines, self.partial_line = (self.partial_line + data.replace(b"\r", b"")).split(b"\n")
        for line in lines:
            self.console.add_line(line.decode(errors="replace"))
            if self.options.verbose:
                streams.write_all(2, line + b"\n")
        return bool(data)

    def finished(self) -> bool:
        """Output can still be in the guest's buffers when the command has ended."""
        result = self.console.result
        return (result is not None and self.stdout.copied >= result.stdout_bytes
                and self.stderr.copied >= result.stderr_bytes)

    def watch(self) -> bool:
        """Returns false if the time ran out."""
        deadline = time.monotonic() + (self.options.timeout or math.inf)
        while not self.finished() and self.read_console():
            if error := self.stdout.error or self.stderr.error:
                raise error
            # Until now another boot can take this one's place, so no input may be used up.
            if self.console.started and self.stdin.ident is None:
                self.stdin.start()
            if self.console.stalled:
                deadline = min(deadline, time.monotonic() + STALL_REPORT_SECONDS)
            if time.monotonic() > deadline:
                return self.finished()
        return True

    def ask_what_hangs(self) -> None:
        """Has the kernel print the stacks of its blocked tasks and of its CPUs."""
        for key in (b"w", b"l"):
            with suppress(OSError):
                self.pairs["console"][0].sendall(qemu.SYSRQ + key)
            deadline = time.monotonic() + SYSRQ_SECONDS
            while time.monotonic() < deadline and self.read_console():
                pass

    def failure(self, message: str, status: Status) -> Failure:
        excerpt = self.console.excerpt()
        return Failure(f"{message}; the console says:\n{excerpt}" if excerpt else message, status)

    def verdict(self, in_time: bool) -> int:
        if self.console.panicked and self.console.started:
            raise self.failure("the guest's kernel crashed", Status.CRASH)
        if self.console.found_bug() and self.console.started:
            raise self.failure("the guest's kernel reported a bug", Status.KERNEL_WARNING)
        if not in_time:
            what = "the command did not end" if self.console.started else "the guest did not boot"
            raise self.failure(f"{what} within {self.options.timeout:g} s", Status.TIMEOUT)
        if not self.console.started:
            raise self.failure("the guest did not boot", Status.SETUP)
        if not self.console.result or not self.finished():
            raise self.failure("the guest stopped before the command ended", Status.CRASH)
        return self.console.result.status

    def run(self, image: Path, initramfs: bytes) -> int:
        process = self.start(image, initramfs)
        try:
            for thread in (self.stdout, self.stderr):
                thread.start()
            in_time = self.watch()
            if not in_time and self.console.started:
                self.ask_what_hangs()
        finally:
            process.kill()
            process.wait()
        for output in (self.stdout, self.stderr):
            output.join(timeout=DRAIN_SECONDS)
        return self.verdict(in_time)
