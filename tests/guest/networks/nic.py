#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Two tap netdevs joined by a NIC that segments UDP, and gives each packet the same IPv4 ID.

ixgbe and igb do that to the inner header of a tunnel. Arguments: the names of the two netdevs.
"""
import fcntl
import os
import select
import struct
import sys

TUNSETIFF, TUNSETOFFLOAD = 0x400454ca, 0x400454d0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x0002, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_USO4, TUN_F_USO6 = 0x01, 0x20, 0x40
VNET_HEADER = struct.Struct("BBHHHH")
ETHERNET, IPV4, UDP = 14, 20, 8


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF,
                struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_USO4 | TUN_F_USO6)
    return tap


def checksum(header):
    total = sum(struct.unpack(f"!{len(header) // 2}H", header))
    return 0xffff - (total - 1) % 0xffff - 1


def segments(buffer):
    size = VNET_HEADER.unpack_from(buffer)[3]
    if not size:
        yield buffer
        return
    frame = buffer[VNET_HEADER.size:]
    start = ETHERNET + IPV4 + UDP
    for at in range(start, len(frame), size):
        packet = bytearray(frame[:start] + frame[at:at + size])
        struct.pack_into("!H", packet, ETHERNET + 2, len(packet) - ETHERNET)
        struct.pack_into("!H", packet, ETHERNET + 10, 0)
        struct.pack_into("!H", packet, ETHERNET + 10, checksum(packet[ETHERNET:ETHERNET + IPV4]))
        struct.pack_into("!HH", packet, ETHERNET + IPV4 + 4, len(packet) - ETHERNET - IPV4, 0)
        yield bytes(VNET_HEADER.size) + packet


def main():
    taps = [open_tap(name) for name in sys.argv[1:]]
    other = dict(zip(taps, reversed(taps)))
    while True:
        for tap in select.select(taps, [], [])[0]:
            for packet in segments(os.read(tap, 1 << 17)):
                try:
                    os.write(other[tap], packet)
                except OSError:  # The other end is down.
                    pass


main()
