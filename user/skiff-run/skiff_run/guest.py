# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One QEMU, with its console and streams. Nothing here has a name in any file system."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import capture, qemu, streams
from .console import Console
from .failure import Failure
from .lifetime import signal_at_our_death
from .options import Node, Options


@dataclass
class Boot:
    node: Node
    image: Path
    initramfs: bytes


class Guest:
    def __init__(self, options: Options, boot: Boot, token: str, file: capture.File | None) -> None:
        self.options = options
        self.boot = boot
        self.name = boot.node.name if options.networked else "the guest"
        self.console = Console(token)
        self.partial_line = b""
        self.gone = False
        self.pairs = {name: socket.socketpair() for name in ("console", *qemu.PORTS)}
        self.outputs = [streams.Output(self.pairs[name][0], partial(streams.write_all, descriptor))
                        for name, descriptor in (("stdout", 1), ("stderr", 2))]
        if file:
            stream = capture.Stream(file, boot.node.name if options.networked else "")
            self.outputs.append(streams.Output(self.pairs["capture"][0], stream.feed))

    def start(self, cable: socket.socket | None, cleanup: ExitStack) -> None:
        """QEMU gets the cable, and runs until the cleanup."""
        far_ends = [pair[1] for pair in self.pairs.values()]
        sockets = {name: pair[1].fileno() for name, pair in self.pairs.items()}
        memory_file = os.memfd_create("initramfs")
        streams.write_all(memory_file, self.boot.initramfs)
        command = qemu.command(self.options, self.boot.image, memory_file, sockets)
        if cable:
            command += qemu.nic(self.boot.node, cable.fileno())
            far_ends.append(cable)
        try:
            # QEMU's own messages join the console's, to be shown only if the run fails.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=sockets["console"],
                stderr=sockets["console"], start_new_session=True,
                pass_fds=[memory_file, *(end.fileno() for end in far_ends)],
                preexec_fn=signal_at_our_death(signal.SIGKILL))
        except FileNotFoundError:
            raise Failure(f"{qemu.PROGRAM} is needed; on Debian, install qemu-system-x86") from None
        finally:
            os.close(memory_file)
            for end in far_ends:
                end.close()
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)

    def fileno(self) -> int:
        """Lets select() wait for the console."""
        return self.pairs["console"][0].fileno()

    def read_console(self) -> None:
        try:
            data = self.pairs["console"][0].recv(streams.CHUNK)
        except ConnectionResetError:
            data = b""
        self.gone = not data
        *lines, self.partial_line = (self.partial_line + data.replace(b"\r", b"")).split(b"\n")
        prefix = f"{self.name}: ".encode() if self.options.networked else b""
        for line in lines:
            self.console.add_line(line.decode(errors="replace"))
            if self.options.verbose:
                streams.write_all(2, prefix + line + b"\n")

    def send(self, port: str, data: bytes) -> None:
        """If QEMU has gone, the console will tell."""
        with suppress(OSError):
            self.pairs[port][0].sendall(data)

    def finished(self) -> bool:
        """Output can still be in the guest's buffers when the command has ended."""
        result = self.console.result
        return result is not None and all(
            output.copied >= written for output, written in zip(self.outputs, result.written))
