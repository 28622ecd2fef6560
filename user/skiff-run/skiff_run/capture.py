# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Joins the guests' pcapng streams into one file, with an interface for each guest.

Only whole blocks are written, as they come, so the file can be read while it grows and after a
guest has crashed.
"""

import struct
import threading

from .streams import write_all

SECTION, INTERFACE, STATISTICS, PACKET = 0x0a0d0d0a, 1, 5, 6
OPTION_IF_NAME = 2
HEADER = struct.Struct("<II")  # the type, and the length, which also ends the block
OPTION = struct.Struct("<HH")
INTERFACE_FIELDS = 8


def block(kind: int, body: bytes) -> bytes:
    length = HEADER.size + len(body) + 4
    return HEADER.pack(kind, length) + body + struct.pack("<I", length)


def renamed(body: bytes, name: bytes) -> bytes:
    """An interface's description, with another name."""
    result, rest = body[:INTERFACE_FIELDS], body[INTERFACE_FIELDS:]
    result += OPTION.pack(OPTION_IF_NAME, len(name)) + name + bytes(-len(name) % 4)
    while rest:
        code, length = OPTION.unpack_from(rest)
        end = OPTION.size + length + -length % 4
        if code != OPTION_IF_NAME:
            result += rest[:end]
        rest = rest[end:]
    return result


class File:
    """lock guards the other fields, and writes to the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.lock = threading.Lock()
        self.descriptor = descriptor
        self.has_section = False
        self.interfaces = 0


class Stream:
    """One guest's, which only that guest's thread feeds. An empty name keeps the device's."""

    def __init__(self, file: File, name: str) -> None:
        self.file = file
        self.name = name
        self.pending = b""
        self.interface = 0

    def translate(self, kind: int, body: bytes) -> bytes:
        if kind == SECTION:
            if self.file.has_section:
                return b""
            self.file.has_section = True
        elif kind == INTERFACE:
            self.interface = self.file.interfaces
            self.file.interfaces += 1
            body = renamed(body, self.name.encode()) if self.name else body
        elif kind in (PACKET, STATISTICS):
            body = struct.pack("<I", self.interface) + body[4:]
        return block(kind, body)

    def feed(self, data: bytes) -> None:
        data, start, blocks = self.pending + data, 0, []
        with self.file.lock:
            while len(data) - start >= HEADER.size:
                kind, length = HEADER.unpack_from(data, start)
                if length < HEADER.size + 4:
                    raise OSError("the guest's capture is damaged")
                if start + length > len(data):
                    break
                blocks.append(self.translate(kind, data[start + HEADER.size:start + length - 4]))
                start += length
            write_all(self.file.descriptor, b"".join(blocks))
        self.pending = data[start:]
