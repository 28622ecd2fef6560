# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs skiffctl capture, and reads its file by the pcapng specification."""
import contextlib
import ipaddress
import itertools
import os
import re
import signal
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import roce
from endpoint import Endpoint
from tap import PATIENCE, expect

A, B = os.environ["A_DEV"], os.environ["B_DEV"]
SCRATCH = Path(os.environ["SCRATCH"])
FIRST_PSN = 0xfffff0  # so that it wraps
PACKET_BLOCK, STATISTICS_BLOCK = 6, 5
EPB_FLAGS, EPB_DROPCOUNT, ISB_IFRECV, ISB_IFDROP = 2, 4, 4, 5
numbers = itertools.count()


class Seen(NamedTuple):
    ip: bytes
    inbound: bool
    dropped_before: int

    @property
    def ipv4(self):
        return self.ip[0] >> 4 == 4

    @property
    def source(self):
        return str(ipaddress.ip_address(self.ip[12:16] if self.ipv4 else self.ip[8:24]))

    @property
    def transport(self):
        return self.ip[28 if self.ipv4 else 48:]

    @property
    def roce(self):
        return roce.parse(self.transport)


def options(data):
    found = {}
    while data[:2] != bytes(2):
        code, length = struct.unpack_from("HH", data)
        found[code] = int.from_bytes(data[4:4 + length], "little")
        data = data[4 + length + -length % 4:]
    return found


def blocks(data):
    at = 0
    while at < len(data):
        kind, length = struct.unpack_from("II", data, at)
        expect("a block's second length", struct.unpack_from("I", data, at + length - 4), (length,))
        yield kind, data[at + 8:at + length - 4]
        at += length


class Recorder:
    """Captures while its block runs. Every ICRC, and the counts, are checked at the end."""

    def __init__(self, device, *words, prefix=(), end=signal.SIGINT):
        self.path = SCRATCH / f"{next(numbers)}.pcapng"
        self.end = end
        with self.path.open("wb") as output:
            self.process = subprocess.Popen([*prefix, "skiffctl", "capture", device, *words],
                                            stdout=output, stderr=subprocess.PIPE, text=True)
        expect("the first line", self.process.stderr.readline(),
               f"skiffctl: capturing on {device}\n")

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error or self.end:
            self.process.send_signal(signal.SIGKILL if error else self.end)
        said = self.process.communicate(timeout=PATIENCE)[1]
        if not error:
            expect(f"the status after {said!r}", self.process.returncode, 0)
            self.read(said)

    def read(self, said):
        *rest, (kind, statistics) = blocks(self.path.read_bytes())
        expect("the last block's type", kind, STATISTICS_BLOCK)
        self.packets = []
        for body in (body for kind, body in rest if kind == PACKET_BLOCK):
            length, = struct.unpack_from("I", body, 12)
            extra = options(body[20 + length + -length % 4:])
            ip = body[20 + 14:20 + length]
            expect("an ICRC", ip[-4:], roce.icrc(ip[:-4]))
            self.packets.append(Seen(ip, extra[EPB_FLAGS] == 1, extra.get(EPB_DROPCOUNT, 0)))
        counts = options(statistics[12:])
        self.dropped = counts[ISB_IFDROP]
        expect("the packets that came", counts[ISB_IFRECV], len(self.packets) + self.dropped)
        expect("the report", [int(count) for count in re.findall(r"\d+", said)[:2]],
               [len(self.packets), self.dropped])


def configure(*words):
    for device in A, B:
        subprocess.check_call(["skiffctl", "set", device, *words])


@contextlib.contextmanager
def connection(size, ends="AB", family=4):
    with Endpoint(ends[0], family, size) as a, Endpoint(ends[1], family, size) as b:
        a.connect(b.address, b.qp.qp_num, FIRST_PSN, timeout=18)
        b.connect(a.address, a.qp.qp_num, FIRST_PSN, timeout=18)
        yield a, b
