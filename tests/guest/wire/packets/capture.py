# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Capture every kind of packet between two real queue pairs, and check each one's ICRC."""
import os
import random
import socket
import struct
import sys

import pyverbs.enums as verbs
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP

import roce
from endpoint import BLANK, MTU, Endpoint, counter
from tap import check, expect, wait_for

LARGE = 70 * MTU + 5  # more than one train holds
SIZES = [*range(1, 8), MTU, 2 * MTU + 1]
GRH_SIZE = 40

SENDS = (verbs.IBV_WR_SEND, verbs.IBV_WR_SEND_WITH_IMM)
WRITES = (verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_WRITE_WITH_IMM)
ATOMICS = (verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WR_ATOMIC_CMP_AND_SWP)

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86dd
SO_RCVBUFFORCE = 33


def transfer(a, b, opcode, size):
    source, sink = (b, a) if opcode == verbs.IBV_WR_RDMA_READ else (a, b)
    takes_receive = opcode in (*SENDS, verbs.IBV_WR_RDMA_WRITE_WITH_IMM)
    data = random.randbytes(size)
    source.write(0, data)
    sink.write(0, BLANK * size)
    if takes_receive:
        b.post_receive(0, size)
    a.post(opcode, size, b.mr.buf, b.mr.rkey)
    a.completion()
    if takes_receive:
        b.completion()
    expect(f"the data of opcode {opcode}, {size} bytes", sink.read(0, size), data)


def write_burst(a, b, count):
    """One post of many small requests, which can share a train."""
    requests = [a.request(verbs.IBV_WR_RDMA_WRITE, 7, b.mr.buf, b.mr.rkey) for _ in range(count)]
    for request, following in zip(requests, requests[1:]):
        request.next_wr = following
    a.qp.post_send(requests[0])
    for _ in requests:
        a.completion()


def connected_traffic(family):
    with Endpoint("A", family, LARGE) as a, Endpoint("B", family, LARGE) as b:
        a.connect(b.address, b.qp.qp_num, 1)
        b.connect(a.address, a.qp.qp_num, 1)
        for opcode in (*SENDS, *WRITES, verbs.IBV_WR_RDMA_READ):
            for size in SIZES:
                transfer(a, b, opcode, size)
        for opcode in (verbs.IBV_WR_SEND, verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_READ):
            transfer(a, b, opcode, LARGE)
        for opcode in ATOMICS:
            a.post(opcode, 8, b.mr.buf, b.mr.rkey)
            a.completion()
        write_burst(a, b, 16)


def datagram_traffic(family):
    with (Endpoint("A", family, MTU, verbs.IBV_QPT_UD) as a,
          Endpoint("B", family, GRH_SIZE + MTU, verbs.IBV_QPT_UD) as b):
        a.open_datagrams()
        b.open_datagrams()
        for opcode in SENDS:
            for size in (*range(1, 8), MTU):
                a.write(0, random.randbytes(size))
                b.post_receive(0, b.size)
                a.post_datagram(opcode, size, b)
                a.completion()
                b.completion()
                expect("the datagram", b.read(GRH_SIZE, size), a.read(0, size))


def total(name):
    return sum(counter(os.environ[end], name) for end in ("A_DEV", "B_DEV"))


class Capture:
    """The RoCE packets of one IP version that pass A's netdev, in either direction."""

    def __init__(self, family):
        self.family = family
        self.udp = 20 if family == 4 else 40
        self.packets = []

    def is_roce(self, packet, ethertype):
        wanted, protocol = (ETH_P_IP, 9) if self.family == 4 else (ETH_P_IPV6, 6)
        return (ethertype == wanted and packet[protocol] == socket.IPPROTO_UDP and
                packet[self.udp + 2:self.udp + 4] == struct.pack("!H", roce.PORT))

    def drain(self, tap):
        while True:
            try:
                packet, (_, ethertype, *_) = tap.recvfrom(1 << 17, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return len(self.packets)
            if self.is_roce(packet, ethertype):
                self.packets.append(packet)

    def record(self):
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0) as tap:
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
            tap.bind((os.environ["A_NETDEV"], ETH_P_ALL))
            before = total("sent_pkts")
            connected_traffic(self.family)
            datagram_traffic(self.family)
            wait_for("the capture to hold as many packets as were sent",
                     lambda: self.drain(tap) == total("sent_pkts") - before)
        print(f"# {len(self.packets)} packets")

    def check_coverage(self):
        headers = [packet[self.udp + 8:] for packet in self.packets]
        wanted = {*roce.Op, roce.UD | roce.Op.SEND_ONLY, roce.UD | roce.Op.SEND_ONLY_IMM}
        expect("the set of missing opcodes", wanted - {header[0] for header in headers}, set())
        expect("the set of pad counts", {header[1] >> 4 & 3 for header in headers}, {0, 1, 2, 3})

    def check_icrcs(self, compute):
        for index, packet in enumerate(self.packets):
            name = f"packet {index}, opcode {packet[self.udp + 8]}"
            expect(f"the ICRC of {name}", packet[-4:], compute(packet))
        spoilt = bytearray(self.packets[0])
        spoilt[-5] ^= 1
        expect("a spoilt packet's passing", compute(bytes(spoilt)) == spoilt[-4:], False)


def by_scapy(packet):
    return IP(packet)[BTH].compute_icrc(b"")


def by_zlib(packet):
    return roce.icrc(packet[:-4])


def expect_trains(trains, packets):
    sent = total("sent_trains") - trains
    if not 0 < sent < packets:
        raise AssertionError(f"{packets} packets went in {sent} trains")


def check_family(family, references):
    capture = Capture(family)
    skiff = os.environ["DRIVER"] == "skiff"
    trains = skiff and total("sent_trains")
    yield check(f"IPv{family}: every packet that was sent is captured", capture.record)
    yield check(f"IPv{family}: the capture has every opcode and pad", capture.check_coverage)
    if skiff:
        yield check(f"IPv{family}: packets left in trains", expect_trains, trains,
                    len(capture.packets))
    for name, compute in references.items():
        yield check(f"IPv{family}: {name} agrees with every ICRC", capture.check_icrcs, compute)


def main():
    random.seed(1)
    # scapy knows only IPv4. Agreeing with it there vouches for the zlib computation.
    return not all([*check_family(4, {"scapy": by_scapy, "zlib": by_zlib}),
                    *check_family(6, {"zlib": by_zlib})])


if __name__ == "__main__":
    sys.exit(main())
