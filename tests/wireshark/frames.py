# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds frames, greetings and RoCE packets, from docs/native.md alone."""

import struct

QPN = 17
SOLICITED, ACK_REQUEST, MORE, RESERVED = 0x8000, 0x4000, 0x2000, 0x1000
HELLO, PROBE, ANSWER = 1, 2, 3
DETH = struct.pack("!II", 0x80010000, 1)


def shift_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (crc & 1) * 0x82f63b78
    return crc


CRC_TABLE = [shift_byte(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[crc & 0xff ^ byte]
    return crc ^ 0xffffffff


def record(opcode, psn=5, headers=b"", payload=b"", flags=0, offset=0, length=None):
    length = len(payload) if length is None else length
    return (struct.pack("!IHH", opcode << 24 | psn, flags | offset, length) + headers + payload +
            bytes(-len(payload) % 4))


def frame(*records, crc=True, size=0, filler=b"\0", mtu=3, version=1, count=None, qpn=QPN):
    count = len(records) if count is None else count
    data = struct.pack("!BBHI", 0xd0, (not crc) << 7 | mtu << 4 | version, 0xffff,
                       count << 24 | qpn) + b"".join(records)
    data = data.ljust(size - 4 * crc, filler)
    return data + struct.pack("<I", crc32c(data)) if crc else data


def reth(length):
    return struct.pack("!QII", 0x1122334455667788, 0xabcd, length)


def aeth(syndrome=0x1f):
    return struct.pack("!I", syndrome << 24 | 9)


def selective_ack(psn, *counts, syndrome=0x60):
    return record(0x11, psn, aeth(syndrome), struct.pack(f"!{len(counts)}H", *counts))


def greeting(kind, size=0, features=1, version=1, magic=b"skiff"):
    nonce = 0 if kind == HELLO else 0x0102030405060708
    return struct.pack("!BBBB4xQH6x8sIIII208x", 1, 0x0d, version, 3, nonce, kind, magic, 16, QPN,
                       features, size)


def greeting_frame(mad, size=0):
    return frame(record(0x64, 0, DETH, mad), qpn=1, mtu=1, size=size)


def roce(opcode, rest, qpn=QPN):
    """Wireshark does not check the ICRC."""
    return struct.pack("!BBHII", opcode, 0x40, 0xffff, qpn, 5) + rest + b"ICRC"


def roce_mad(mad):
    return roce(0x64, DETH + mad, qpn=1)


def write_frames(payload, size, crc=True):
    """One WRITE from PSN 100, at a path MTU of 1024, in frames of at most this size."""
    frames, done, last_packet = [], 0, (len(payload) - 1) // 1024 * 1024
    while done < len(payload):
        headers = reth(len(payload)) if done < 1024 else b""
        part = payload[done:done + (size - 16 - 4 * crc - len(headers)) // 8 * 8]
        last, more = done + len(part) > last_packet, done + len(part) < len(payload)
        opcode = (0x0a if last else 0x06) if headers else (0x08 if last else 0x07)
        frames.append(frame(record(opcode, 100 + done // 1024, headers, part,
                                   MORE if last and more else 0, done % 1024),
                            crc=crc, size=size if more else 0))
        done += len(part)
    return frames


def datagram(payload, family=4, port=4791):
    udp = struct.pack("!HHHH", 49152, port, 8 + len(payload), 1) + payload
    if family == 6:
        prefix = bytes.fromhex("20010db8").ljust(15, b"\0")
        return struct.pack("!IHBB", 6 << 28, len(udp), 17, 64) + b"\1".join(
            (prefix, prefix)) + b"\2" + udp
    return struct.pack("!BxHIBBH8B", 0x45, 20 + len(udp), 0, 64, 17, 0,
                       192, 0, 2, 1, 192, 0, 2, 2) + udp
