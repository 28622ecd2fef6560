# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A capture of the datagrams for UDP port 4791 that pass one end's netdev, in both directions."""
import socket
import struct
from typing import NamedTuple

import frame
import host
import roce

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86dd
SO_RCVBUFFORCE = 33


class Datagram(NamedTuple):
    is_outgoing: bool
    source_port: int
    ip_and_udp: bytes
    payload: bytes

    def is_frame(self):
        return frame.is_frame(self.payload)

    def is_greeting(self):
        return self.payload[5:8] == b"\0\0\1"

    def is_standard(self):
        """Whether it is an RC or UD packet of RoCEv2 with a good ICRC."""
        opcode, flags = self.payload[:2]
        packet = self.ip_and_udp + self.payload
        return (opcode <= roce.Op.FETCH_ADD or opcode == frame.UD_SEND_ONLY) and \
            flags & 15 == 0 and roce.icrc(packet[:-roce.ICRC_SIZE]) == packet[-roce.ICRC_SIZE:]


class Sniffer:
    def __init__(self, end="A"):
        with host.inside(end):
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 28)
        self.socket.bind((host.netdev(end), ETH_P_ALL))
        self.socket.setblocking(False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def take(self):
        """Return what has passed since the last call."""
        datagrams = []
        while True:
            try:
                packet, (_, protocol, direction, *_) = self.socket.recvfrom(65536)
            except BlockingIOError:
                return datagrams
            if protocol not in (ETH_P_IP, ETH_P_IPV6):
                continue
            udp, next_header = (20, packet[9]) if protocol == ETH_P_IP else (40, packet[6])
            source, destination = struct.unpack_from("!HH", packet, udp)
            if (next_header, destination) == (socket.IPPROTO_UDP, roce.PORT):
                datagrams.append(Datagram(direction == socket.PACKET_OUTGOING, source,
                                          packet[:udp + 8], packet[udp + 8:]))
