# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RoCEv2 packets, written from the specification so as to share nothing with the driver."""
import enum
import ipaddress
import socket
import struct
import zlib
from typing import NamedTuple

PORT = 4791
BTH_SIZE = 12
ICRC_SIZE = 4

NAK_SEQUENCE = 0x60
NAK_INVALID_REQUEST = 0x61
NAK_ACCESS = 0x62
ACK_UNLIMITED = 0x1f

Op = enum.IntEnum("Op", """
    SEND_FIRST SEND_MIDDLE SEND_LAST SEND_LAST_IMM SEND_ONLY SEND_ONLY_IMM
    WRITE_FIRST WRITE_MIDDLE WRITE_LAST WRITE_LAST_IMM WRITE_ONLY WRITE_ONLY_IMM
    READ_REQUEST READ_FIRST READ_MIDDLE READ_LAST READ_ONLY
    ACK ATOMIC_ACK COMPARE_SWAP FETCH_ADD""", start=0)
FLUSH = 0x1c
UD = 0x60
CNP = 0x81
BECN = 0x40 << 24  # beside the QP's number


class Packet(NamedTuple):
    opcode: int
    qpn: int
    psn: int
    body: bytes  # extension headers and payload, without the pad


def build(opcode, qpn, psn, body, ack=True, migreq=1, version=0, pkey=0xffff):
    """The UDP payload up to the ICRC."""
    pad = -len(body) % 4
    flags = migreq << 6 | pad << 4 | version
    return struct.pack("!BBHII", opcode, flags, pkey, qpn, ack << 31 | psn) + body + bytes(pad)


def parse(datagram):
    opcode, flags, _, qpn, psn = struct.unpack_from("!BBHII", datagram)
    end = len(datagram) - ICRC_SIZE - (flags >> 4 & 3)
    return Packet(opcode, qpn & 0xffffff, psn & 0xffffff, datagram[BTH_SIZE:end])


def reth(address, key, length):
    return struct.pack("!QII", address, key, length)


def feth(placement, selectivity):
    return struct.pack(">I", selectivity << 4 | placement)


def atomic_eth(address, key, swap_or_add, compare=0):
    return struct.pack("!QIQQ", address, key, swap_or_add, compare)


def aeth(syndrome=ACK_UNLIMITED, msn=1):
    return struct.pack("!I", syndrome << 24 | msn)


def ip_and_udp(source, source_port, destination, ip_id, payload_size):
    """The fields that an ICRC covers of the headers that Linux puts before a UDP payload."""
    addresses = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    udp_size = 8 + payload_size
    if len(addresses) == 8:
        dont_fragment = 0x4000
        ip = struct.pack("!BxHHHxBxx", 0x45, 20 + udp_size, ip_id, dont_fragment,
                         socket.IPPROTO_UDP)
    else:
        ip = struct.pack("!BxxxHBx", 0x60, udp_size, socket.IPPROTO_UDP)
    return ip + addresses + struct.pack("!HHHxx", source_port, PORT, udp_size)


def icrc(packet):
    """The ICRC of an IP packet, which is given without its last four bytes."""
    masked = bytearray(packet)
    if masked[0] >> 4 == 4:
        udp, variant = 20, [1, 8, 10, 11]  # type of service, time to live, checksum
    else:
        udp, variant = 40, [1, 2, 3, 7]  # traffic class, flow label, hop limit
        masked[0] |= 0x0f
    for offset in variant + [udp + 6, udp + 7, udp + 12]:  # UDP checksum, congestion bits
        if offset < len(masked):
            masked[offset] = 0xff
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))
