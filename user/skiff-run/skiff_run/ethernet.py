# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Joins the nodes' NICs by socket pairs, on which QEMU puts a length before each frame."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress

LENGTH_BYTES = 4
ADDRESS_BYTES = 6
READ_BYTES = 1 << 18
QUEUE_BYTES = 4 << 20


def address(number: int) -> bytes:
    """The Ethernet address of a node."""
    return bytes((0x02, 0, 0, 0, 0, number))


class Port:
    def __init__(self, cable: socket.socket) -> None:
        cable.setblocking(False)
        self.cable = cable
        self.arrived = bytearray()
        self.queue = bytearray()

    def frames(self) -> Iterator[bytes]:
        """Takes the whole frames that have arrived, each with its length."""
        while len(self.arrived) >= (
                size := LENGTH_BYTES + int.from_bytes(self.arrived[:LENGTH_BYTES], "big")):
            yield bytes(self.arrived[:size])
            del self.arrived[:size]


class Switch(threading.Thread):
    """A learning switch. It drops at a full queue, so that a stuck node holds up no other.

    It ends when any cable is pulled, because the run is over then.
    """

    def __init__(self, cables: list[socket.socket]) -> None:
        super().__init__(daemon=True)
        self.ports = {cable: Port(cable) for cable in cables}
        self.places: dict[bytes, Port] = {}

    def forward(self, frame: bytes, source: Port) -> None:
        addresses = frame[LENGTH_BYTES:LENGTH_BYTES + 2 * ADDRESS_BYTES]
        self.places[addresses[ADDRESS_BYTES:]] = source
        known = self.places.get(addresses[:ADDRESS_BYTES])
        for port in [known] if known else self.ports.values():
            if port is not source and len(port.queue) < QUEUE_BYTES:
                port.queue += frame

    def run(self) -> None:
        with suppress(ConnectionError):
            while True:
                waiting = [port.cable for port in self.ports.values() if port.queue]
                readable, writable, _ = select.select(self.ports, waiting, [])
                for port in (self.ports[cable] for cable in writable):
                    del port.queue[:port.cable.send(port.queue)]
                for port in (self.ports[cable] for cable in readable):
                    if not (data := port.cable.recv(READ_BYTES)):
                        return
                    port.arrived += data
                    for frame in port.frames():
                        self.forward(frame, port)


def join(count: int) -> tuple[list[socket.socket], Switch | None]:
    """Returns a cable for each node, and the switch to start. Two nodes need none."""
    if count == 2:
        return list(socket.socketpair()), None
    pairs = [socket.socketpair() for _ in range(count)]
    return [pair[0] for pair in pairs], Switch([pair[1] for pair in pairs])
