# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The greeting, written from docs/native.md so as to share nothing with the driver."""
import struct
from typing import NamedTuple

from tap import expect

HELLO, PROBE, ANSWER = 1, 2, 3
FRAMES, NO_CRC = 1, 2

GSI_QPN = 1
GSI_QKEY = 0x80010000
MAD_SIZE = 256
LAYOUT = struct.Struct("!BBBB4xQH6x8sIIII")


class Greeting(NamedTuple):
    base_version: int = 1
    mad_class: int = 0x0d
    class_version: int = 1
    method: int = 3
    nonce: int = 0
    kind: int = HELLO
    magic: bytes = b"skiff\0\0\0"
    source: int = 0
    destination: int = 0
    features: int = FRAMES
    size: int = 0

    def pack(self):
        return LAYOUT.pack(*self).ljust(MAD_SIZE, b"\0")


def deth(qkey=GSI_QKEY, source=GSI_QPN):
    return struct.pack("!II", qkey, source)


def parse(headers, mad):
    """Fails unless the greeting is as a sender must make it."""
    greeting = Greeting(*LAYOUT.unpack_from(mad))
    expect("the DETH", headers, deth())
    expect("the MAD", mad, greeting.pack())
    expect("the fixed fields", (*greeting[:4], greeting.magic), (*Greeting()[:4], Greeting().magic))
    return greeting
