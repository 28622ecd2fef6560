# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Copies the standard streams to and from the guest, each in a thread so that none blocks another.

The threads use bare descriptors and are daemons: one that is stuck never delays the exit.
"""

import os
import select
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

CHUNK = 65536


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data):]
        except BlockingIOError:
            select.select([], [descriptor], [])


class Output(threading.Thread):
    """Only this thread writes copied and error; others just read them."""

    def __init__(self, source: socket.socket, deliver: Callable[[bytes], None]) -> None:
        super().__init__(daemon=True)
        self.source = source
        self.deliver = deliver
        self.copied = 0
        self.error: OSError | None = None

    def run(self) -> None:
        try:
            while data := self.source.recv(CHUNK):
                self.deliver(data)
                self.copied += len(data)
        except OSError as error:
            self.error = error


class Input(threading.Thread):
    def __init__(self, target: socket.socket) -> None:
        super().__init__(daemon=True)
        self.target = target

    def run(self) -> None:
        # In the background, reading the terminal then fails rather than stopping the whole run.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
        with suppress(OSError):
            while select.select([0], [], []) and (data := os.read(0, CHUNK)):
                self.target.sendall(data)
        # On a full close QEMU would drop what the guest has not read yet.
        with suppress(OSError):
            self.target.shutdown(socket.SHUT_WR)
