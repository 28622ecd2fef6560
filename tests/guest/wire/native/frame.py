# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Native frames, written from docs/native.md so as to share nothing with the driver."""
import struct
from typing import NamedTuple

from roce import Op
from tap import expect

OPCODE = 0xd0
LARGEST = 9216
HEADER_SIZE = 8
CRC_SIZE = 4

SOLICITED, ACK_REQUEST, MORE, RESERVED = 8, 4, 2, 1
UD_SEND_ONLY = 0x64

# The sizes of the headers that follow a BTH.
EXTENSIONS = {
    Op.SEND_LAST_IMM: 4, Op.SEND_ONLY_IMM: 4,
    Op.WRITE_FIRST: 16, Op.WRITE_LAST_IMM: 4, Op.WRITE_ONLY: 16, Op.WRITE_ONLY_IMM: 20,
    Op.READ_REQUEST: 16, Op.READ_FIRST: 4, Op.READ_LAST: 4, Op.READ_ONLY: 4,
    Op.ACK: 4, Op.ATOMIC_ACK: 12, Op.COMPARE_SWAP: 28, Op.FETCH_ADD: 28,
    UD_SEND_ONLY: 8,
}


class Kind(NamedTuple):
    """The opcodes of a message that may have several packets."""
    first: int
    middle: int
    last: int
    only: int


SEND = Kind(Op.SEND_FIRST, Op.SEND_MIDDLE, Op.SEND_LAST, Op.SEND_ONLY)
SEND_IMM = SEND._replace(last=Op.SEND_LAST_IMM, only=Op.SEND_ONLY_IMM)
WRITE = Kind(Op.WRITE_FIRST, Op.WRITE_MIDDLE, Op.WRITE_LAST, Op.WRITE_ONLY)
WRITE_IMM = WRITE._replace(last=Op.WRITE_LAST_IMM, only=Op.WRITE_ONLY_IMM)
RESPONSE = Kind(Op.READ_FIRST, Op.READ_MIDDLE, Op.READ_LAST, Op.READ_ONLY)


class Record(NamedTuple):
    opcode: int
    psn: int
    headers: bytes = b""
    payload: bytes = b""
    flags: int = 0
    offset: int = 0

    def pack(self, length=None):
        length = len(self.payload) if length is None else length
        header = struct.pack("!IHH", self.opcode << 24 | self.psn, self.flags << 12 | self.offset,
                             length)
        return header + self.headers + self.payload + bytes(-len(self.payload) % 4)


class Frame(NamedTuple):
    qpn: int
    path_mtu: int
    has_crc: bool
    records: list
    size: int
    padding: int

    def ends_inside_packet(self):
        last = self.records[-1]
        goes_on = last.opcode in (*SEND[:2], *WRITE[:2], *RESPONSE[:2])
        return last.flags & MORE or goes_on and (last.offset + len(last.payload)) % self.path_mtu


def divide(value):
    for _ in range(8):
        value = value >> 1 ^ 0x82f63b78 * (value & 1)
    return value


REMAINDERS = [divide(byte) for byte in range(256)]


def crc32c(data):
    value = 0xffffffff
    for byte in data:
        value = value >> 8 ^ REMAINDERS[(value ^ byte) & 0xff]
    return struct.pack("<I", value ^ 0xffffffff)


assert crc32c(b"123456789") == struct.pack("<I", 0xe3069283)


def build(qpn, path_mtu, records, *, size=0, fill=b"\0", has_crc=True, version=1, pkey=0xffff,
          count=None):
    """A record may also be given as bytes. The frame is padded to size."""
    flags = (not has_crc) << 7 | (path_mtu.bit_length() - 8) << 4 | version
    count = len(records) if count is None else count
    data = struct.pack("!BBHI", OPCODE, flags, pkey, count << 24 | qpn)
    data += b"".join(each.pack() if isinstance(each, Record) else each for each in records)
    data = data.ljust(size - CRC_SIZE * has_crc, fill)
    return data + crc32c(data) if has_crc else data


def is_frame(datagram):
    return datagram[0] == OPCODE


def parse_record(data, start):
    word, place, length = struct.unpack_from("!IHH", data, start)
    opcode, headers = word >> 24, start + HEADER_SIZE
    payload = headers + EXTENSIONS.get(opcode, 0)
    end = payload + length + -length % 4
    expect("the record's padding", data[payload + length:end], bytes(-length % 4))
    assert end <= len(data), "a record runs past its frame"
    return Record(opcode, word & 0xffffff, data[headers:payload], data[payload:payload + length],
                  place >> 12, place & 0xfff), end


def parse(datagram, check_crc=True):
    """Fails unless the frame is as a sender must make it. The CRC is slow to check."""
    _, flags, pkey, word = struct.unpack_from("!BBHI", datagram)
    has_crc, path_mtu = not flags >> 7, 128 << (flags >> 4 & 7)
    data = datagram[:-CRC_SIZE] if has_crc else datagram
    assert len(datagram) % 4 == 0 and len(datagram) <= LARGEST, f"{len(datagram)} bytes"
    assert 256 <= path_mtu <= 4096 and word >> 24, f"a header of {datagram[:HEADER_SIZE].hex()}"
    expect("the version and partition key", (flags & 15, pkey), (1, 0xffff))
    if has_crc and check_crc:
        expect("the CRC", datagram[-CRC_SIZE:], crc32c(data))
    records, end = [], HEADER_SIZE
    for _ in range(word >> 24):
        record, end = parse_record(data, end)
        assert not record.flags & RESERVED and record.offset % 8 == 0 and record.offset < path_mtu
        records.append(record)
    expect("the frame's padding", data[end:], bytes(len(data) - end))
    return Frame(word & 0xffffff, path_mtu, has_crc, records, len(datagram), len(data) - end)


class Message(NamedTuple):
    kind: Kind
    psn: int
    path_mtu: int
    data: bytes
    first_headers: bytes = b""
    last_headers: bytes = b""

    def record(self, start, end, flags=0):
        """The record for these bytes."""
        last_packet = max(len(self.data) - 1, 0) // self.path_mtu
        is_first = start < self.path_mtu
        is_last = max(end - 1, 0) // self.path_mtu == last_packet
        opcode = [self.kind.middle, self.kind.first, self.kind.last,
                  self.kind.only][is_first + 2 * is_last]
        headers = self.first_headers * is_first + self.last_headers * is_last
        if is_last and end < len(self.data):
            flags |= MORE
        # A READ response that is both first and last still has one AETH.
        return Record(opcode, (self.psn + start // self.path_mtu) & 0xffffff,
                      headers[:EXTENSIONS.get(opcode, 0)], self.data[start:end], flags,
                      start % self.path_mtu)

    def cut(self, *places):
        """Records that begin at 0 and at each place. The last asks for an ACK."""
        ends = [*places, len(self.data)]
        asks = ACK_REQUEST * (self.kind != RESPONSE)
        return [self.record(start, end, asks * (end == len(self.data)))
                for start, end in zip([0, *places], ends)]


def expect_full(frames, size):
    """A packet is cut only to fill a frame, and only at a multiple of 8 bytes."""
    for each in frames:
        assert each.size <= size, f"a frame has {each.size} bytes"
        assert each.size > size - 8 or not each.ends_inside_packet(), f"cut at {each.size} bytes"
